//! A collective call as a value, which a communicator runs to its end, starts as a request or makes persistent.

use std::fmt::Display;
use std::sync::Arc;

use parking_lot::Mutex;

use super::allgather::allgather;
use super::allreduce::allreduce;
use super::alltoall::alltoall;
use super::barrier::barrier;
use super::blocks::{Blocks, Rooted};
use super::broadcast::broadcast;
use super::channel::Channel;
use super::gather::gather;
use super::nonblocking::start_on;
use super::operands::Operands;
use super::port::Regroup;
use super::reduce::reduce;
use super::reduce_scatter::reduce_scatter;
use super::scan::{exclusive_scan, scan};
use super::scatter::scatter;
use crate::buffer::Buffer;
use crate::collective_kind::Collective;
use crate::engine::{Lane, Outcome, RequestId, Status};
use crate::error::{Error, ErrorClass, Result};
use crate::raw::communicator::Communicator;
use crate::raw::datatype::Primitive;
use crate::raw::group::Group;
use crate::runtime::{Runtime, Waiter};
use crate::signature::{Numbers, Signature};

impl Communicator {
    /// Takes part in a collective call.
    #[inline(always)]
    pub fn run(&self, operation: impl Operation) -> Result<()> {
        let (kind, setting) = operation.check(self)?;
        let port = self.signed_collective(kind, operation.signature(kind));
        port.run(operation.run(&port, setting))
    }

    /// Starts to take part in a collective call.
    pub fn start(&self, operation: impl Operation) -> Result<RequestId> {
        let (kind, setting) = operation.check(self)?;
        let _span = self.runtime().span(kind.name());
        let channel = Channel::next(self, kind, operation.signature(kind), self.group().clone(), self.rank());
        Ok(start(self.runtime(), channel, operation, setting.clone()))
    }

    /// Starts two calls as one request. The second is made once the first is complete, and keeps its place
    /// ahead of the communicator's later calls.
    pub(crate) fn start_both<O: Operation>(
        self: &Arc<Self>,
        first: impl Operation,
        second: impl FnOnce() -> O + Send + 'static,
    ) -> Result<RequestId> {
        let (first, number, comm) = (self.start(first)?, self.history.reserve(), Arc::clone(self));
        let start_second = move || {
            let operation = second();
            let (kind, setting) = operation.check(&comm)?;
            let (tag, signature) = (kind.tag(number), operation.signature(kind));
            let channel =
                Channel::new(&comm, Lane::Collective, tag, signature, comm.group().clone(), comm.rank());
            Ok(start(comm.runtime(), channel, operation, setting.clone()))
        };
        let steps = async move |waiter: Waiter| {
            let outcome = waiter.wait(first).await;
            match outcome.into_result().and_then(|_| start_second()) {
                Ok(second) => waiter.wait(second).await,
                Err(error) => Outcome { status: Status::EMPTY, error: Some(error) },
            }
        };
        // SAFETY: the task borrows nothing, and all that it holds is `Send`.
        Ok(unsafe { self.runtime().spawn(self.context(), false, steps) })
    }

    /// Makes a persistent collective: a function that starts the call anew, once its last start is complete.
    ///
    /// All ranks prepare their calls in the same order, and may then start them in any. The function does
    /// not depend on the communicator.
    pub fn prepare<O: Operation>(
        &self,
        operation: O,
    ) -> Result<impl Fn() -> RequestId + Send + Sync + use<O>> {
        let (kind, setting) = operation.check(self)?;
        let tag = kind.persistent().tag(self.count_persistent_collective());
        let channel = Channel::new(
            self,
            Lane::Collective,
            tag,
            operation.signature(kind),
            self.group().clone(),
            self.rank(),
        );
        let (runtime, originals) =
            (Arc::clone(self.runtime()), Mutex::new((channel, operation, setting.clone())));
        Ok(move || {
            // A start may call the program's function, so the lock is let go first.
            let (channel, operation, setting) = {
                let (channel, operation, setting) = &*originals.lock();
                (channel.among(channel.peers.clone(), channel.rank), operation.clone(), setting.clone())
            };
            start(&runtime, channel, operation, setting)
        })
    }

    /// Checks that `root` is one of the ranks.
    #[inline(always)]
    pub fn root(&self, root: impl TryInto<usize> + Display + Copy) -> Result<usize> {
        root.try_into().ok().filter(|&rank| rank < self.size()).ok_or_else(|| bad_root(root, self.size()))
    }
}

fn start<O: Operation>(
    runtime: &Arc<Runtime>,
    channel: Channel<Group>,
    operation: O,
    setting: O::Setting,
) -> RequestId {
    // SAFETY: the operation borrows nothing, and the algorithms keep nothing that is tied to a thread.
    unsafe {
        start_on(runtime, channel, operation.has_callback(), async move |port| {
            operation.run(port, &setting).await
        })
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
pub trait Operation: Algorithm + Clone + Send + 'static {}

pub(crate) trait Algorithm {
    /// What it needs of the communicator, beyond a port.
    type Setting: Clone + Send + 'static;

    /// Checks the arguments against the communicator, and says which call this is.
    fn check<'a>(&self, comm: &'a Communicator) -> Result<(Collective, &'a Self::Setting)>;

    /// The arguments that every rank of this `kind` of call must give alike.
    fn signature(&self, _kind: Collective) -> Signature {
        Signature::ANY
    }

    /// Whether it runs a function of the program's.
    fn has_callback(&self) -> bool;

    async fn run(self, port: &impl Regroup, setting: &Self::Setting);
}

macro_rules! operations {
    ($($name:ident { $($field:ident: $type:ty),* }
        |$comm:ident| $check:expr, $algorithm:ident $arguments:tt;)*) => {$(
        #[doc = concat!("The arguments of the collective call `", stringify!($algorithm), "` on an intracommunicator.")]
        #[derive(Clone)]
        #[allow(missing_docs)] // They are MPI's.
        pub struct $name { $(pub $field: $type),* }

        impl Operation for $name {}

        #[allow(unused_variables)] // Each method needs only some of the fields.
        impl Algorithm for $name {
            type Setting = ();

            #[inline(always)]
            fn check(&self, $comm: &Communicator) -> Result<(Collective, &'static ())> {
                let (Self { $($field),* }, $comm) = (self, $comm.intra()?);
                Result::map($check, |kind| (kind, &()))
            }

            #[inline(always)]
            fn signature(&self, kind: Collective) -> Signature {
                let Self { $($field),* } = self;
                let signature = Signature::ANY;
                $(let signature = operations!(@sign $name $field $field signature kind);)*
                signature
            }

            fn has_callback(&self) -> bool {
                let Self { $($field),* } = self;
                false $(|| operations!(@has_callback $field $field))*
            }

            #[inline(always)]
            async fn run(self, port: &impl Regroup, (): &()) {
                let Self { $($field),* } = self;
                operations!(@call $algorithm port $arguments).await;
            }
        }
    )*};
    (@sign Broadcast data $data:ident $signature:ident $kind:ident) => {
        Signature::of_length($data.len())
    };
    (@sign $name:ident operands $operands:ident $signature:ident $kind:ident) => {
        $operands.signature()
    };
    (@sign $name:ident root $root:ident $signature:ident $kind:ident) => {
        $signature.with_root($kind, *$root)
    };
    (@sign $name:ident $other:ident $value:ident $signature:ident $kind:ident) => {
        $signature
    };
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

/// A call that moves items of this type, if it moves any. The ranks then compare their types too.
#[derive(Clone)]
pub struct Typed<O>(pub O, pub Option<Primitive>);

impl<O: Operation> Operation for Typed<O> {}

impl<O: Operation> Algorithm for Typed<O> {
    type Setting = O::Setting;

    #[inline(always)]
    fn check<'a>(&self, comm: &'a Communicator) -> Result<(Collective, &'a Self::Setting)> {
        self.0.check(comm)
    }

    #[inline(always)]
    fn signature(&self, kind: Collective) -> Signature {
        self.0.signature(kind).with_numbers(self.1.map_or(Numbers::Any, Primitive::numbers))
    }

    fn has_callback(&self) -> bool {
        self.0.has_callback()
    }

    #[inline(always)]
    fn run(self, port: &impl Regroup, setting: &Self::Setting) -> impl Future<Output = ()> {
        self.0.run(port, setting)
    }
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
        |comm| check_blocks(comm.size(), all, [Kind::Allgather, Kind::Allgatherv]),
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
        |comm| check_shares(comm.size(), operands, counts.as_deref()),
        reduce_scatter(&operands, counts.as_deref());
    Scan { operands: Operands }
        |comm| Ok(Kind::Scan),
        scan(&operands);
    ExclusiveScan { operands: Operands }
        |comm| Ok(Kind::Exscan),
        exclusive_scan(&operands);
}

#[inline]
pub(super) fn check_blocks(size: usize, blocks: &Blocks, [even, uneven]: [Kind; 2]) -> Result<Kind> {
    match blocks {
        Blocks::Even { whole, len } if len.checked_mul(size) == Some(whole.len()) => Ok(even),
        Blocks::Uneven(blocks) if blocks.len() == size => Ok(uneven),
        _ => Err(unshared(size)),
    }
}

fn check_role(comm: &Communicator, role: &Rooted, root: usize, [even, uneven]: [Kind; 2]) -> Result<Kind> {
    match (role, comm.root(root)? == comm.rank()) {
        (Rooted::Root { all, .. }, true) => check_blocks(comm.size(), all, [even, uneven]),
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
    check_blocks(comm.size(), data.as_ref().unwrap_or(into), [Kind::Alltoall, uneven])?;
    check_blocks(comm.size(), into, [Kind::Alltoall, uneven])
}

pub(super) fn check_shares(size: usize, operands: &Operands, counts: Option<&[usize]>) -> Result<Kind> {
    let total = operands.items()[0].count();
    let left = |counts: &[usize]| counts.iter().try_fold(total, |left, &count| left.checked_sub(count));
    match counts {
        None if total.is_multiple_of(size) => Ok(Kind::ReduceScatterBlock),
        Some(counts) if counts.len() == size && left(counts) == Some(0) => Ok(Kind::ReduceScatter),
        _ => Err(unshared(size)),
    }
}

#[cold]
fn unshared(size: usize) -> Error {
    Error::new(ErrorClass::Count, format!("the data does not make one block for each of {size} ranks"))
}
