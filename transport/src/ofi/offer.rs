//! The endpoints that libfabric offers.

use std::env;
use std::ffi::c_int;
use std::net::IpAddr;
use std::ptr::{self, NonNull};

use super::sys::*;
use crate::Link;
use crate::rdma::{DeviceError, Result, text};

/// The version of the interface that is asked for: 1.15, which Slingshot systems still ship.
const VERSION: u32 = 1 << 16 | 15;
/// The providers that reach other hosts with no fabric, best first.
pub const SOFTWARE: [&str; 4] = ["tcp", "net", "sockets", "udp"];

/// A list of descriptions that the library has allocated.
pub struct Info(NonNull<fi_info>, pub &'static Library);

// SAFETY: it is plain data, and belongs to no thread.
unsafe impl Send for Info {}

impl Info {
    /// A copy of one description, or a blank one.
    fn copy(library: &'static Library, of: Option<&fi_info>) -> Result<Self> {
        // SAFETY: the description is the library's own, or null.
        let copy = unsafe { (library.fi_dupinfo)(of.map_or(ptr::null(), ptr::from_ref)) };
        library.check("fi_dupinfo", if copy.is_null() { -libc::ENOMEM } else { 0 })?;
        Ok(Self(NonNull::new(copy).expect("it has just been checked"), library))
    }

    /// The offers that match this description, in the library's order.
    fn matches(&self) -> Result<Vec<Offer>> {
        let (library, mut first) = (self.1, ptr::null_mut());
        // SAFETY: the list is freed after it is copied.
        unsafe {
            let code = (library.fi_getinfo)(VERSION, ptr::null(), ptr::null(), 0, self.raw(), &mut first);
            library.check("fi_getinfo", code)?;
            let _list = NonNull::new(first).map(|first| Self(first, library));
            let all = std::iter::successors(first.as_ref(), |info| info.next.as_ref());
            all.map(|info| Self::copy(library, Some(info)).map(Offer::new)).collect()
        }
    }

    pub fn raw(&self) -> *mut fi_info {
        self.0.as_ptr()
    }
}

impl Drop for Info {
    fn drop(&mut self) {
        // SAFETY: the list is this value's alone.
        unsafe { (self.1.fi_freeinfo)(self.raw()) }
    }
}

/// One way to make an endpoint.
pub struct Offer {
    pub info: Info,
    /// With its layers, such as `verbs;ofi_rxm`.
    pub provider: String,
    pub name: String,
    pub domain_name: String,
    pub ip: Option<IpAddr>,
    pub address_format: u32,
    pub has_rma: bool,
    /// It reaches only this host.
    pub is_local: bool,
    pub link: Option<Link>,
    pub domain: fi_domain_attr,
    pub endpoint: fi_ep_attr,
    pub sends: fi_tx_attr,
    pub receives: fi_rx_attr,
}

// SAFETY: the pointers in the attributes lead into `info`.
unsafe impl Send for Offer {}

impl Offer {
    fn new(info: Info) -> Self {
        // SAFETY: the library fills in every attribute of a description that it returns.
        unsafe {
            let raw = *info.raw();
            let (provider, domain_name) = (text((*raw.fabric_attr).prov_name), text((*raw.domain_attr).name));
            let ip = match raw.addr_format {
                _ if raw.src_addr.is_null() => None,
                FI_SOCKADDR_IN => Some(raw.src_addr.byte_add(4).cast::<[u8; 4]>().read().into()),
                FI_SOCKADDR_IN6 => Some(raw.src_addr.byte_add(8).cast::<[u8; 16]>().read().into()),
                _ => None,
            };
            let place = ip.map(|ip: IpAddr| format!(" ({ip})")).unwrap_or_default();
            let reach = (raw.caps | (*raw.domain_attr).caps) & (FI_LOCAL_COMM | FI_REMOTE_COMM);
            Self {
                name: format!("{domain_name}{place} through {provider} of libfabric {}", info.1.version()),
                is_local: reach == FI_LOCAL_COMM,
                link: None,
                address_format: raw.addr_format,
                has_rma: raw.caps & u64::from(FI_RMA) != 0,
                domain: *raw.domain_attr,
                endpoint: *raw.ep_attr,
                sends: *raw.tx_attr,
                receives: *raw.rx_attr,
                info,
                provider,
                domain_name,
                ip,
            }
        }
    }

    /// The provider beneath any layers.
    pub fn core(&self) -> &str {
        self.provider.split(';').next().unwrap_or_default()
    }

    /// Whether its descriptor is worth sleeping on. That of `net`, which only 1.17 has, stays readable.
    pub fn has_sound_signal(&self) -> bool {
        self.core() != "net"
    }

    /// Whether a long send from any memory completes with no call by its receiver, as far as the sockets take it.
    pub fn sends_without_peer(&self) -> bool {
        // By default, this layer has a rendezvous of its own.
        let is_eager = !self.provider.contains("ofi_rxm") || env::var_os("FI_OFI_RXM_EAGER_LIMIT").is_some();
        let takes_any_memory = self.domain.mr_mode as u32 & FI_MR_LOCAL == 0 && self.sends.iov_limit > 1;
        self.core() == "tcp" && is_eager && takes_any_memory
    }

    /// Whether a layer makes up reliability over datagrams, which is a last resort.
    pub fn is_emulated(&self) -> bool {
        self.provider.contains("ofi_rxd")
    }

    pub fn is_hardware(&self) -> bool {
        !SOFTWARE.contains(&self.core()) && !self.is_emulated() && !self.is_local
    }
}

/// The offers that can do what the device needs, in the library's order.
pub fn ask(library: &'static Library) -> Result<Vec<Offer>> {
    let hints = Info::copy(library, None)?;
    // SAFETY: a blank description has all its attributes.
    unsafe {
        let wanted = &mut *hints.raw();
        wanted.caps = (FI_MSG | FI_TAGGED | FI_RMA).into();
        wanted.mode = FI_CONTEXT | FI_CONTEXT2;
        (*wanted.ep_attr).type_ = FI_EP_RDM;
        let domain = &mut *wanted.domain_attr;
        domain.threading = FI_THREAD_DOMAIN;
        domain.data_progress = FI_PROGRESS_MANUAL;
        domain.resource_mgmt = FI_RM_ENABLED;
        domain.mr_mode =
            (FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT) as c_int;
    }
    let without_rma = |_| {
        // SAFETY: the description is this function's alone.
        unsafe { (*hints.raw()).caps &= !u64::from(FI_RMA) };
        hints.matches()
    };
    hints.matches().or_else(without_rma).map_err(|cause| {
        let chosen = env::var("FI_PROVIDER").map(|chosen| format!(" with FI_PROVIDER={chosen}"));
        DeviceError::NoProvider { setting: chosen.unwrap_or_default(), cause: cause.into() }
    })
}
