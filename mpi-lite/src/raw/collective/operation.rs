//! A collective call as a value, which a communicator runs to its end or starts as a request.

use std::fmt::Display;

use super::allgather::allgather;
use super::allreduce::allreduce;
use super::alltoall::alltoall;
use super::barrier::barrier;
use super::blocks::{Blocks, Rooted};
use super::broadcast::broadcast;
use super::gather::gather;
use super::operands::Operands;
use super::port::Port;
use super::reduce::reduce;
use super::reduce_scatter::reduce_scatter;
use super::scan::{exclusive_scan, scan};
use super::scatter::scatter;
use crate::buffer::Buffer;
use crate::collective_kind::Collective;
use crate::engine::RequestId;
use crate::error::{Error, ErrorClass, Result};
use crate::raw::communicator::Communicator;

impl Communicator {
    /// Takes part in a collective call.
    #[inline(always)]
    pub fn run(&self, operation: impl Operation) -> Result<()> {
        let port = self.collective(operation.check(self.for_collectives()?)?);
        port.run(operation.run(&port))
    }

    /// Starts to take part in a collective call.
    pub fn start(&self, operation: impl Operation) -> Result<RequestId> {
        let kind = operation.check(self.for_collectives()?)?;
        // SAFETY: the operation borrows nothing, and the algorithms keep nothing that is tied to a thread.
        Ok(unsafe {
            self.start_collective_among(
                kind,
                self.group().clone(),
                self.rank(),
                operation.has_callback(),
                async move |port| operation.run(port).await,
            )
        })
    }

    /// This communicator, unless it is an intercommunicator.
    #[inline(always)]
    pub fn for_collectives(&self) -> Result<&Self> {
        const REFUSAL: &str =
            "not supported by mpi-lite: its subset leaves out collectives on intercommunicators";
        self.remote_group().map_or(Ok(self), |_| Err(Error::new(ErrorClass::Unsupported, REFUSAL)))
    }

    /// Checks that `root` is one of the ranks.
    #[inline(always)]
    pub fn root(&self, root: impl TryInto<usize> + Display + Copy) -> Result<usize> {
        root.try_into().ok().filter(|&rank| rank < self.size()).ok_or_else(|| bad_root(root, self.size()))
    }
}

#[cold]
fn bad_root(root: impl Display, size: usize) -> Error {
    Error::new(
        ErrorClass::Root,
        format!("root {root} is not in the communicator, whose ranks are 0 to {}", size - 1),
    )
}

/// One rank's arguments to a collective call.
#[allow(private_bounds)] // The algorithms are not public, and `start` relies on what they hold while they wait.
pub trait Operation: Algorithm + Send + 'static {}

pub(crate) trait Algorithm {
    /// Checks the arguments against the communicator, and says which call this is.
    fn check(&self, comm: &Communicator) -> Result<Collective>;

    /// Whether it runs a function of the program's.
    fn has_callback(&self) -> bool;

    async fn run(self, port: &impl Port);
}

macro_rules! operations {
    ($($name:ident { $($field:ident: $type:ty),* }
        |$comm:ident| $check:expr, $algorithm:ident $arguments:tt;)*) => {$(
        #[doc = concat!("The arguments of the collective call `", stringify!($algorithm), "`.")]
        #[allow(missing_docs)] // They are MPI's.
        pub struct $name { $(pub $field: $type),* }

        impl Operation for $name {}

        #[allow(unused_variables)] // Each method needs only some of the fields.
        impl Algorithm for $name {
            #[inline(always)]
            fn check(&self, $comm: &Communicator) -> Result<Collective> {
                let Self { $($field),* } = self;
                $check
            }

            fn has_callback(&self) -> bool {
                let Self { $($field),* } = self;
                false $(|| operations!(@has_callback $field $field))*
            }

            #[inline(always)]
            async fn run(self, port: &impl Port) {
                let Self { $($field),* } = self;
                operations!(@call $algorithm port $arguments).await;
            }
        }
    )*};
    (@has_callback operands $operands:ident) => {
        $operands.has_callback()
    };
    (@has_callback $other:ident $value:ident) => {
        false
    };
    (@call $algorithm:ident $port:ident ($($argument:expr),*)) => {
        $algorithm($port, $($argument),*)
    };
}

use Collective as Kind;

operations! {
    Barrier {}
        |comm| Ok(Kind::Barrier),
        barrier();
    Broadcast { data: Buffer, root: usize }
        |comm| comm.root(*root).map(|_| Kind::Bcast),
        broadcast(data, root);
    Gather { role: Rooted, root: usize }
        |comm| check_role(comm, role, *root, [Kind::Gather, Kind::Gatherv]),
        gather(role, root);
    Scatter { role: Rooted, root: usize }
        |comm| check_role(comm, role, *root, [Kind::Scatter, Kind::Scatterv]),
        scatter(role, root);
    Allgather { own: Option<Buffer>, all: Blocks }
        |comm| check_blocks(comm, all, [Kind::Allgather, Kind::Allgatherv]),
        allgather(own, all);
    Alltoall { data: Option<Blocks>, into: Blocks }
        |comm| check_alltoall(comm, data, into, Kind::Alltoallv),
        alltoall(data, into);
    Alltoallw { data: Option<Blocks>, into: Blocks }
        |comm| check_alltoall(comm, data, into, Kind::Alltoallw),
        alltoall(data, into);
    Reduce { operands: Operands, root: usize }
        |comm| comm.root(*root).map(|_| Kind::Reduce),
        reduce(&operands, root);
    Allreduce { operands: Operands }
        |comm| Ok(Kind::Allreduce),
        allreduce(&operands);
    ReduceScatter { operands: Operands, counts: Option<Vec<usize>> }
        |comm| check_shares(comm, operands.items()[0].count(), counts.as_deref()),
        reduce_scatter(&operands, counts.as_deref());
    Scan { operands: Operands }
        |comm| Ok(Kind::Scan),
        scan(&operands);
    ExclusiveScan { operands: Operands }
        |comm| Ok(Kind::Exscan),
        exclusive_scan(&operands);
}

#[inline]
fn check_blocks(comm: &Communicator, blocks: &Blocks, [even, uneven]: [Kind; 2]) -> Result<Kind> {
    match blocks {
        Blocks::Even { whole, len } if len.checked_mul(comm.size()) == Some(whole.len()) => Ok(even),
        Blocks::Uneven(blocks) if blocks.len() == comm.size() => Ok(uneven),
        _ => Err(unshared(comm)),
    }
}

fn check_role(comm: &Communicator, role: &Rooted, root: usize, [even, uneven]: [Kind; 2]) -> Result<Kind> {
    match (role, comm.root(root)? == comm.rank()) {
        (Rooted::Root { all, .. }, true) => check_blocks(comm, all, [even, uneven]),
        (Rooted::Even(_), false) => Ok(even),
        (Rooted::Uneven(_), false) => Ok(uneven),
        _ => Err(Error::new(
            ErrorClass::Root,
            format!("the root, {root}, and no other rank gives all the blocks"),
        )),
    }
}

#[inline]
fn check_alltoall(comm: &Communicator, data: &Option<Blocks>, into: &Blocks, uneven: Kind) -> Result<Kind> {
    if let (Some(Blocks::Even { whole: data, .. }), Blocks::Even { whole: into, .. }) = (data, into)
        && !data.is_empty()
        && data.contiguous().is_some_and(|start| into.contiguous() == Some(start))
    {
        return Err(Error::new(
            ErrorClass::Buffer,
            "the send and receive buffers are the same; use MPI_IN_PLACE",
        ));
    }
    check_blocks(comm, data.as_ref().unwrap_or(into), [Kind::Alltoall, uneven])?;
    check_blocks(comm, into, [Kind::Alltoall, uneven])
}

fn check_shares(comm: &Communicator, total: usize, counts: Option<&[usize]>) -> Result<Kind> {
    let left = |counts: &[usize]| counts.iter().try_fold(total, |left, &count| left.checked_sub(count));
    match counts {
        None if total.is_multiple_of(comm.size()) => Ok(Kind::ReduceScatterBlock),
        Some(counts) if counts.len() == comm.size() && left(counts) == Some(0) => Ok(Kind::ReduceScatter),
        _ => Err(unshared(comm)),
    }
}

#[cold]
fn unshared(comm: &Communicator) -> Error {
    Error::new(
        ErrorClass::Count,
        format!("the data does not make one block for each of {} ranks", comm.size()),
    )
}
