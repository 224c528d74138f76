//! Making a window.

use std::io;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use mpi_lite_transport::shm::{Block, Heap};

use super::epoch::Epochs;
use super::extents::Extents;
use super::part::{Local, Part};
use super::state::{Flavour, Window};
use crate::engine::{ADDRESS_BITS, Control, Exposed};
use crate::raw::collective::{Operands, Port, allreduce};
use crate::raw::{Buffer, Collective, Communicator, Operator, Primitive, Reduction};
use crate::{Error, ErrorClass, Result};

/// Where the parts of a shared window lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spacing {
    /// Each begins where the last rank's ends.
    Contiguous,
    /// Each begins on a page of its own, which its rank's first touch puts on its own NUMA node.
    Paged,
}

/// Where a rank's memory is to come from.
#[derive(Clone, Copy)]
enum Source {
    Program(*mut u8),
    Library(Spacing),
}

/// The constructors are collective. Displacements count in the target's `unit` of bytes.
impl Window {
    /// A window on `size` bytes of the program's.
    ///
    /// # Safety
    /// As for [`allocate`](Self::allocate), and the memory stays valid until the window is freed.
    pub unsafe fn create(comm: &Communicator, base: *mut u8, size: usize, unit: usize) -> Result<Self> {
        if size > 1 << ADDRESS_BITS {
            return Err(Error::new(
                ErrorClass::Arg,
                format!("a window of {size} bytes exceeds 2^{ADDRESS_BITS}"),
            ));
        }
        Self::new(comm, Flavour::Created, Source::Program(base), size, unit)
    }

    /// A window on `size` zeroed bytes, aligned to a page.
    ///
    /// # Safety
    /// No two accesses to the window conflict, loads and stores included, unless both are atomic updates.
    pub unsafe fn allocate(comm: &Communicator, size: usize, unit: usize) -> Result<Self> {
        Self::new(comm, Flavour::Allocated, Source::Library(Spacing::Paged), size, unit)
    }

    /// As [`allocate`](Self::allocate), for ranks of one host. Every part has a [`base`](Self::base).
    ///
    /// # Safety
    /// As for [`allocate`](Self::allocate).
    pub unsafe fn allocate_shared(
        comm: &Communicator,
        size: usize,
        unit: usize,
        spacing: Spacing,
    ) -> Result<Self> {
        Self::new(comm, Flavour::Shared, Source::Library(spacing), size, unit)
    }

    /// A window with no memory until some is [attached](Self::attach).
    ///
    /// # Safety
    /// As for [`allocate`](Self::allocate).
    pub unsafe fn dynamic(comm: &Communicator) -> Result<Self> {
        Self::new(comm, Flavour::Dynamic, Source::Program(ptr::null_mut()), 0, 1)
    }

    fn new(
        parent: &Communicator,
        flavour: Flavour,
        source: Source,
        size: usize,
        unit: usize,
    ) -> Result<Self> {
        let runtime = parent.intra()?.runtime();
        let (extents, context) = Extents::gather(parent, size, unit)?;
        let comm = Communicator::new(Arc::clone(runtime), context, parent.group().clone(), None);
        comm.set_name(&format!("window #{}", context.0));

        let local = map_and_expose(&comm, &extents, source, flavour)?;
        if let Some(memory) = local.memory() {
            // SAFETY: it is released when the window is freed, and is valid until then.
            unsafe { runtime.lock().engine().fabric.retain(memory) };
        }
        let is_all_mapped = local.parts.len() == comm.size() && flavour != Flavour::Dynamic;
        Ok(Self {
            comm,
            local,
            extents,
            flavour,
            is_all_mapped,
            polls: 0.into(),
            locking: Default::default(),
        })
    }
}

/// Gives every rank its memory and has the engines serve it, or fails on all ranks.
fn map_and_expose(
    comm: &Communicator,
    extents: &Extents,
    source: Source,
    flavour: Flavour,
) -> Result<Arc<Local>> {
    let (runtime, context) = (comm.runtime(), comm.context());
    let mut neighbours =
        Vec::from_iter(runtime.neighbours().iter().filter_map(|&peer| comm.group().rank_of(peer)));
    neighbours.sort_unstable();
    if flavour == Flavour::Shared && neighbours.len() < comm.size() {
        let message = format!(
            "only {} of the {} ranks can share memory with this one; make the communicator with \
             MPI_Comm_split_type and MPI_COMM_TYPE_SHARED",
            neighbours.len(),
            comm.size()
        );
        return Err(Error::new(ErrorClass::RmaShared, message));
    }
    let attempt = |heap: Option<Arc<Heap>>| -> Result<Result<Arc<Local>, String>> {
        let ranks = if heap.is_some() { &neighbours[..] } else { &[comm.rank()] };
        let local = map(comm, extents, heap.as_ref(), ranks, source, flavour)?.map(Arc::new);
        if let Ok(local) = &local {
            runtime.lock().engine().expose(context, Arc::<Local>::clone(local));
        }
        // Also a barrier: no frame for the window comes before this rank can serve it.
        let Some(failed) = lowest_that_failed(comm, local.is_err())? else {
            return Ok(Ok(local.expect("no rank has failed")));
        };
        runtime.lock().engine().withdraw(context);
        let size = |rank| extents.of(rank).size;
        Ok(Err(match local {
            Err(cause) => format!("cannot allocate {} bytes for the window: {cause}", size(comm.rank())),
            Ok(_) => format!("rank {failed} cannot allocate {} bytes for the window", size(failed)),
        }))
    };
    let shares = flavour == Flavour::Shared || flavour == Flavour::Allocated && runtime.uses_shared_memory();
    let mut local = attempt(runtime.heap().filter(|_| shares && neighbours.len() > 1))?;
    if local.is_err() && flavour == Flavour::Allocated {
        // Limits that leave no space for the whole host's memory may leave enough for one rank's.
        local = attempt(None)?;
    }
    local.map_err(|message| Error::new(ErrorClass::NoMemory, message))
}

/// Maps one block for `ranks`: their locks, and then any memory that is the library's to allocate.
/// The outer error is a failure to communicate.
fn map(
    comm: &Communicator,
    extents: &Extents,
    heap: Option<&Arc<Heap>>,
    ranks: &[usize],
    source: Source,
    flavour: Flavour,
) -> Result<io::Result<Local>> {
    let page = rustix::param::page_size();
    let mut len = (ranks.len() * size_of::<Control>()).next_multiple_of(page);
    let offsets = Vec::from_iter(ranks.iter().map(|&rank| {
        // No mapping is this long, and the sum cannot overflow.
        let (offset, size) = (len, extents.of(rank).size.min(1 << ADDRESS_BITS));
        len += match source {
            Source::Program(_) => 0,
            Source::Library(Spacing::Contiguous) => size,
            Source::Library(Spacing::Paged) => size.next_multiple_of(page),
        };
        offset
    }));
    // Every rank begins the call, so that all count it.
    let port = comm.collective(Collective::WinCreate);
    let block = match heap {
        Some(heap) => port.run(allocate_shared_block(&port, heap, ranks, len))?,
        None => Block::private(len),
    };
    Ok(block.map(|block| {
        let part = |(place, (&rank, offset)): (usize, (&usize, usize))| Part {
            rank,
            base: match source {
                Source::Program(base) => base,
                // As in other MPIs. Among contiguous parts, even an empty one has its place.
                Source::Library(Spacing::Paged)
                    if flavour == Flavour::Shared && extents.of(rank).size == 0 =>
                {
                    ptr::null_mut()
                }
                Source::Library(_) => block.base().wrapping_add(offset),
            },
            size: extents.of(rank).size,
            unit: extents.of(rank).unit,
            control: NonNull::new(block.base().cast::<Control>().wrapping_add(place))
                .expect("the block is mapped"),
            is_open: false.into(),
        };
        let parts = ranks.iter().zip(offsets).enumerate().map(part).collect();
        let own = ranks.partition_point(|&rank| rank < comm.rank());
        let is_dynamic = flavour == Flavour::Dynamic;
        Local { parts, own, is_dynamic, epochs: Epochs::new(), group: comm.group().clone(), _block: block }
    }))
}

/// The first of `ranks` allocates a block of the host's heap, and tells the others where it is.
async fn allocate_shared_block(
    port: &impl Port,
    heap: &Arc<Heap>,
    ranks: &[usize],
    len: usize,
) -> io::Result<Block> {
    const FAILED: u64 = u64::MAX;
    let block = (port.rank() == ranks[0]).then(|| heap.allocate(len));
    let mut offset = block.iter().flatten().next().map_or(FAILED, Block::offset);
    // SAFETY: `offset` outlives the transfers.
    let message = unsafe { Buffer::new((&raw mut offset).cast(), size_of::<u64>()) };
    if let Some(block) = block {
        for &rank in &ranks[1..] {
            port.send(rank, message.clone()).await;
        }
        return block;
    }
    port.receive(ranks[0], message).await;
    if offset == FAILED {
        return Err(io::Error::other(format!("rank {} found no space for the host's {len} bytes", ranks[0])));
    }
    heap.map(offset, len)
}

fn lowest_that_failed(comm: &Communicator, has_failed: bool) -> Result<Option<usize>> {
    let (port, mut lowest) =
        (comm.collective(Collective::WinCreate), if has_failed { comm.rank() as u32 } else { u32::MAX });
    let least = Reduction::new(&Operator::Min.into(), &Primitive::Uint32.into())?;
    // SAFETY: `lowest` is one such item, and outlives the call.
    let operands = unsafe { Operands::new(least, (&raw const lowest).cast(), (&raw mut lowest).cast(), 1) }?;
    port.run(allreduce(&port, &operands))?;
    Ok((lowest != u32::MAX).then_some(lowest as usize))
}
