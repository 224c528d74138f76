//! An open port: its address, its limits, and the objects made from it.

use std::ffi::c_int;
use std::io;
use std::os::fd::BorrowedFd;
use std::ptr::{self, NonNull};

use bytemuck::{Pod, Zeroable};

use super::sys::*;
use crate::Job;
use crate::rdma::ports::{FULL_MEMBER, Fabric, Gid, Port};
use crate::rdma::{DeviceError, Result, failed_call, raise_lock_limit, text, zeroed};

const LIBRARY: &str = "libibverbs.so.1";

/// Judges a call that returns an error number, or -1 with `errno`.
pub fn check(step: &'static str, code: c_int) -> Result<()> {
    if code == 0 { Ok(()) } else { Err(failure(step, code)) }
}

pub fn never_block(descriptor: BorrowedFd<'_>) -> Result<()> {
    check(
        "FIONBIO",
        rustix::io::ioctl_fionbio(descriptor, true).err().map_or(0, |error| error.raw_os_error()),
    )
}

#[cold]
fn failure(step: &'static str, code: c_int) -> DeviceError {
    let error =
        if code == -1 { io::Error::last_os_error() } else { io::Error::from_raw_os_error(code.abs()) };
    failed_call(step, error.to_string(), error.raw_os_error().unwrap_or(0))
}

/// An object of the library, destroyed when dropped. It must go before what it was made from.
pub struct Owned<T>(NonNull<T>, unsafe extern "C" fn(*mut T) -> c_int);

// SAFETY: libibverbs may be called from any thread.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: the same.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Owned<T> {
    /// # Safety
    /// `object` is null, with `errno` set, or new and for `destroy` to destroy.
    pub unsafe fn new(
        step: &'static str,
        object: *mut T,
        destroy: unsafe extern "C" fn(*mut T) -> c_int,
    ) -> Result<Self> {
        NonNull::new(object).map(|object| Self(object, destroy)).ok_or_else(|| failure(step, -1))
    }

    #[inline]
    pub fn raw(&self) -> *mut T {
        self.0.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the promise of `new`.
        unsafe { self.1(self.raw()) };
    }
}

/// Registered memory.
pub struct Region {
    pub local_key: u32,
    pub remote_key: u32,
    _registration: Owned<ibv_mr>,
}

/// How peers reach a rank.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Address {
    gid: [u8; 16],
    /// The queue pair that takes handshake packets.
    pub datagram_pair: u32,
    lid: u16,
    partition: u16,
    pub mtu: u8,
    /// How many reads it serves at once on one connection.
    pub reads: u8,
    /// An index into [`KINDS`].
    kind: u8,
    /// Packets need a global routing header.
    global: u8,
}

/// The most reads in flight on one connection. Mellanox's adapters serve no more.
const READS: c_int = 16;
/// Ports reach each other only if they are of one kind.
const KINDS: [&str; 4] = ["InfiniBand", "RoCE v1", "RoCE v2 over IPv4", "RoCE v2 over IPv6"];
const INFINIBAND: u8 = 0;
const ROCE_V1: u8 = 1;
const ROCE_IPV4: u8 = 2;
const ROCE_IPV6: u8 = 3;

impl Address {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let address = bytemuck::try_pod_read_unaligned::<Self>(bytes).ok();
        let address = address.filter(|address| usize::from(address.kind) < KINDS.len());
        address.ok_or(DeviceError::GarbledAddress)
    }

    /// Gives the same answer with the two swapped.
    pub fn compatible(&self, other: &Self) -> Result<()> {
        let (ours, theirs) = (self.partition, other.partition);
        let kind = |address: &Self| KINDS[usize::from(address.kind)].to_owned();
        Err(if self.kind != other.kind {
            DeviceError::OtherKind(kind(self), kind(other))
        } else if self.kind == INFINIBAND && self.gid[..8] != other.gid[..8] {
            DeviceError::OtherSubnet(self.gid.into(), other.gid.into())
        } else if (ours ^ theirs) & !FULL_MEMBER != 0 || (ours | theirs) & FULL_MEMBER == 0 {
            DeviceError::OtherPartition(ours, theirs)
        } else {
            return Ok(());
        })
    }
}

/// An open port with its protection domain.
pub struct Adapter {
    pub library: &'static Library,
    pub domain: Owned<ibv_pd>,
    pub context: Owned<ibv_context>,
    pub limits: ibv_device_attr,
    pub longest_message: usize,
    /// Its `datagram_pair` is not filled in.
    pub address: Address,
    pub description: String,
    /// The length of the description while the port has no trouble.
    plain_len: usize,
    pub port: u8,
    pub partition_index: u16,
    gid_index: u8,
    traffic_class: u8,
}

impl Adapter {
    pub fn open(port: &Port, job: &Job) -> Result<Self> {
        let (gid, (partition_index, partition)) = (port.gid(&job.settings.interfaces)?, port.partition()?);
        raise_lock_limit();
        // SAFETY: this is the library that the bindings describe.
        let library = unsafe { Library::load(LIBRARY) }?;
        let context = open_device(library, &port.device)?;
        // SAFETY: the context keeps its descriptor open.
        never_block(unsafe { BorrowedFd::borrow_raw((*context.raw()).async_fd) })?;
        let (mut limits, mut state) = (zeroed!(ibv_device_attr {}), zeroed!(ibv_port_attr {}));
        // SAFETY: the context is open, and the queries write no more than their structures.
        let domain = unsafe {
            check("ibv_query_device", (library.ibv_query_device)(context.raw(), &mut limits))?;
            let queried = (library.ibv_query_port)(context.raw(), port.number, (&raw mut state).cast());
            check("ibv_query_port", queried)?;
            Owned::new("ibv_alloc_pd", (library.ibv_alloc_pd)(context.raw()), library.ibv_dealloc_pd)?
        };
        let roce = port.fabric == Fabric::Roce;
        let kind = match gid.address.to_ipv4_mapped() {
            _ if !roce => INFINIBAND,
            _ if !gid.routed => ROCE_V1,
            Some(_) => ROCE_IPV4,
            None => ROCE_IPV6,
        };
        let global = roce || u32::from(state.flags) & IB_UVERBS_QPF_GRH_REQUIRED != 0;
        let (lid, mtu) = (state.lid, state.active_mtu as u8);
        let address = Address {
            gid: gid.address.octets(),
            datagram_pair: 0,
            lid,
            partition,
            mtu,
            reads: limits.max_qp_rd_atom.min(READS) as u8,
            kind,
            global: global.into(),
        };
        let traffic_class = if kind >= ROCE_IPV4 { port.traffic_class() } else { 0 };
        let description = describe(port, &gid, &address, traffic_class);
        Ok(Self {
            plain_len: description.len(),
            description,
            traffic_class,
            longest_message: limits.max_mr_size.min(state.max_msg_sz.into()) as usize,
            port: port.number,
            gid_index: gid.index,
            library,
            domain,
            context,
            limits,
            address,
            partition_index,
        })
    }

    /// Ends the description with `trouble`, in place of any earlier one.
    pub fn note_trouble(&mut self, trouble: &str) {
        self.description.replace_range(self.plain_len.., trouble);
    }

    pub fn path_to(&self, peer: &Address) -> ibv_ah_attr {
        let dgid = ibv_gid { raw: peer.gid };
        let grh = zeroed!(ibv_global_route {
            dgid,
            sgid_index: self.gid_index,
            hop_limit: u8::MAX,
            traffic_class: self.traffic_class
        });
        let is_global = self.address.global | peer.global;
        zeroed!(ibv_ah_attr { grh, dlid: peer.lid, is_global, port_num: self.port })
    }

    /// On RoCE, this waits while the kernel finds the next hop.
    pub fn handle_for(&self, peer: &Address) -> Result<Owned<ibv_ah>> {
        // SAFETY: the domain is open, and the path is read during the call.
        unsafe {
            let handle = (self.library.ibv_create_ah)(self.domain.raw(), &mut self.path_to(peer));
            Owned::new("ibv_create_ah", handle, self.library.ibv_destroy_ah)
        }
    }

    /// # Safety
    /// The device may use the memory as `access` says until the region is dropped.
    pub unsafe fn register(&self, memory: *mut [u8], access: ibv_access_flags) -> Result<Region> {
        // SAFETY: the domain is open, and the rest is the caller's promise.
        unsafe {
            let region =
                (self.library.ibv_reg_mr)(self.domain.raw(), memory.cast(), memory.len(), access as c_int);
            let _registration = Owned::new("ibv_reg_mr", region, self.library.ibv_dereg_mr)?;
            Ok(Region { local_key: (*region).lkey, remote_key: (*region).rkey, _registration })
        }
    }
}

/// Whether a fork leaves the device its pages, as from Linux 5.12. An older libibverbs lacks the call that tells.
fn kernel_copies_pinned_pages() -> bool {
    // SAFETY: the library is loaded already, and this is the function's type.
    unsafe {
        let Ok(library) = libloading::Library::new(LIBRARY) else { return false };
        let status = library.get::<unsafe extern "C" fn() -> ibv_fork_status>(b"ibv_is_fork_initialized");
        status.is_ok_and(|status| status() == IBV_FORK_UNNEEDED)
    }
}

fn open_device(library: &Library, name: &str) -> Result<Owned<ibv_context>> {
    // SAFETY: the list ends in null, and its devices are used only until it is freed.
    unsafe {
        // It costs two more system calls for each registration, and a child lacks those pages. It fails
        // only if the program has registered memory already, and then the choice was the program's.
        if !kernel_copies_pinned_pages() {
            (library.ibv_fork_init)();
        }
        let list = (library.ibv_get_device_list)(ptr::null_mut());
        if list.is_null() {
            return Err(failure("ibv_get_device_list", -1));
        }
        let mut devices = (0..).map(|index| *list.add(index)).take_while(|device| !device.is_null());
        let context = match devices.find(|&device| text((library.ibv_get_device_name)(device)) == name) {
            Some(device) => {
                Owned::new("ibv_open_device", (library.ibv_open_device)(device), library.ibv_close_device)
            }
            None => Err(DeviceError::NoDriver),
        };
        (library.ibv_free_device_list)(list);
        context
    }
}

fn describe(port: &Port, gid: &Gid, address: &Address, traffic_class: u8) -> String {
    let place = match port.fabric {
        Fabric::Roce => {
            format!("GID {} is {}, traffic class {traffic_class}", gid.index, gid.address.to_canonical())
        }
        _ => format!("LID {}, partition {:#06x}", address.lid, address.partition),
    };
    let (kind, mtu) = (KINDS[usize::from(address.kind)], 128 << address.mtu);
    format!("{} ({kind}, {place}, MTU {mtu}, {} Gb/s)", port.name(), port.gigabits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ends_judge_a_pair_of_addresses_alike() {
        let full = Address { partition: 0x8001, ..Address::zeroed() };
        let limited = Address { partition: 0x0001, ..full };
        for (one, other, reaches) in [
            (full, limited, true),
            (limited, limited, false),
            (full, Address { partition: 0x8002, ..full }, false),
            (full, Address { kind: ROCE_IPV4, ..full }, false),
            (full, Address { gid: [1; 16], ..full }, false),
            (Address { kind: ROCE_IPV6, ..full }, Address { kind: ROCE_IPV6, gid: [1; 16], ..full }, true),
        ] {
            assert_eq!([one.compatible(&other).is_ok(), other.compatible(&one).is_ok()], [reaches; 2]);
        }
    }
}
