//! Operations in flight.

use std::fmt;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::sync::Arc;

use super::address::sealed::Tag as _;
use super::ledger::Entry;
use super::plain::{item_size, lend, lend_mut};
use super::{Comm, Destination, Plain, Source, Status, Tag, TagPattern};
use crate::Result;
use crate::raw::{self, Outcome, Patience, RequestId, Runtime, SendMode};

/// An operation in flight. It holds its buffer, and [`wait`](Self::wait) hands that back as part of `T`.
///
/// Dropping it never blocks. A receive that owns its buffer is withdrawn unless a message has matched it;
/// any other operation goes on. An owned buffer is freed once its operation is complete, and
/// leaks if the request is forgotten. For a borrowed one, the [`Scope`](super::Scope) waits.
///
/// ```
/// # mpi_lite::testing::run(2, |world| {
/// let other = 1 - world.rank();
/// let incoming = world.start_receive(vec![0.0; 1000], other, 0)?;
/// let outgoing = world.start_send(vec![1.5; 1000], other, 0)?;
/// // Other work goes here.
/// let (values, status) = incoming.wait()?;
/// let reusable = outgoing.wait()?;
/// assert_eq!(values[..status.count], reusable);
/// # Ok(()) });
/// ```
#[must_use = "wait for a request to learn how it ended"]
#[doc(alias = "MPI_Request")]
pub struct Request<'a, T> {
    runtime: &'a Arc<Runtime>,
    id: RequestId,
    /// Initialised. The wrapper keeps moves of the request from asserting unique access to the lent buffer.
    held: MaybeUninit<T>,
    /// For a receive: puts the status in `held`.
    record: Option<Record<T>>,
    /// For a borrowed buffer: where the scope keeps the operation.
    entry: Option<Entry<'a>>,
}

type Record<T> = fn(&mut T, raw::Status) -> Result<()>;

impl<'a, T> Request<'a, T> {
    /// Calls `start`, which lends out a buffer that `held` points to.
    ///
    /// # Safety
    /// The buffer is not inside `held` itself, and `held` may be dropped on any thread. Either `held` owns
    /// the buffer, or the request goes to [`within`](Self::within) a scope that the buffer outlives.
    #[inline(always)]
    pub(super) unsafe fn start(
        comm: &Comm<'a>,
        held: T,
        start: impl FnOnce(&mut T) -> Result<RequestId>,
    ) -> Result<Self> {
        let held = MaybeUninit::new(held);
        let mut request =
            Self { runtime: comm.runtime, id: RequestId::SENT, held, record: None, entry: None };
        // SAFETY: it was just initialised.
        request.id = start(unsafe { request.held.assume_init_mut() })?;
        Ok(request)
    }

    /// Hands the operation to a scope, which `enter` tells.
    #[inline(always)]
    pub(super) fn within(mut self, enter: impl FnOnce(RequestId) -> Option<Entry<'a>>) -> Self {
        self.entry = enter(self.id);
        self
    }

    /// Waits until the operation is complete.
    #[inline]
    #[doc(alias = "MPI_Wait")]
    pub fn wait(self) -> Result<T> {
        self.wait_in("MPI_Wait")
    }

    #[inline(always)]
    fn wait_in(self, call: &'static str) -> Result<T> {
        let outcome = self.runtime.wait(call, self.id);
        let mut request = ManuallyDrop::new(self);
        if let Some(entry) = request.entry.take() {
            entry.strike();
        }
        // SAFETY: the operation is complete, and the request is not dropped.
        let mut held = unsafe { request.held.assume_init_read() };
        let status = outcome.into_result()?;
        request.record.map_or(Ok(()), |record| record(&mut held, status)).map(|()| held)
    }

    /// Makes some progress, and says whether [`wait`](Self::wait) would return at once.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let everyone = world.start_barrier()?;
    /// while !everyone.test() {
    ///     // Other work goes here.
    /// }
    /// everyone.wait()?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Test")]
    pub fn test(&self) -> bool {
        self.runtime.test_all([Some(self.id)].into_iter())
    }

    /// Waits for all, and gives their results in order. The first error drops the rest.
    ///
    /// ```
    /// # mpi_lite::testing::run(1, |world| {
    /// let receives = [world.start_receive(vec![0], 0, 1)?, world.start_receive(vec![0], 0, 2)?];
    /// world.send(&[20], 0, 2)?;
    /// world.send(&[10], 0, 1)?;
    /// assert_eq!(mpi_lite::Request::wait_all(receives)?[0].0, [10]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Waitall")]
    pub fn wait_all(requests: impl IntoIterator<Item = Self>) -> Result<Vec<T>> {
        // A lazy iterator starts its operations only now, and all must have started before one is awaited.
        let requests: Vec<_> = requests.into_iter().collect();
        requests.into_iter().map(|request| request.wait_in("MPI_Waitall")).collect()
    }

    /// Waits for one, removes it, and gives the index that it had with its result. `None` if there are none.
    ///
    /// ```
    /// # mpi_lite::testing::run(1, |world| {
    /// let mut receives = vec![world.start_receive(vec![0], 0, 1)?, world.start_receive(vec![0], 0, 2)?];
    /// world.send(&[20], 0, 2)?;
    /// let (index, (values, _)) = mpi_lite::Request::wait_any(&mut receives)?.unwrap();
    /// assert_eq!((index, values[0], receives.len()), (1, 20, 1));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Waitany")]
    pub fn wait_any(requests: &mut Vec<Self>) -> Result<Option<(usize, T)>> {
        const NAME: &str = "MPI_Waitany";
        let Some(first) = requests.first() else { return Ok(None) };
        // Ranks that are threads could have swapped requests, and an id means nothing to another rank.
        assert!(
            requests.iter().all(|request| Arc::ptr_eq(request.runtime, first.runtime)),
            "requests of two jobs"
        );
        let ids = requests.iter().map(|request| Some(request.id));
        let index = first.runtime.find_any(Patience::Wait(NAME), ids).expect("the wait has ended");
        Ok(Some((index, requests.remove(index).wait_in(NAME)?)))
    }
}

impl<'a, B> Request<'a, (B, Status)> {
    /// # Safety
    /// As for [`start`](Self::start).
    #[inline(always)]
    pub(super) unsafe fn receiving<T: Plain>(
        comm: &Comm<'a>,
        into: B,
        from: impl Source,
        tag: impl TagPattern,
    ) -> Result<Self>
    where
        B: AsMut<[T]>,
    {
        // SAFETY: the caller's promise.
        let mut request = unsafe {
            Self::start(comm, (into, Status::FROM_NOBODY), |(into, _)| {
                comm.raw.start_receive(lend_mut(into.as_mut()), from.raw_rank()?, tag.raw_tag()?)
            })
        }?;
        request.record =
            Some(|held, status| Status::counting(status, item_size::<T>()).map(|it| held.1 = it));
        Ok(request)
    }
}

impl<T> Drop for Request<'_, T> {
    fn drop(&mut self) {
        if self.entry.is_some() {
            return;
        }
        let (id, mut locked) = (self.id, self.runtime.lock());
        if self.record.is_some() {
            locked.cancel(id);
        }
        let (context, is_complete) =
            (locked.engine().requests()[id].envelope.context(), locked.take(id).is_some());
        drop(locked);
        // SAFETY: it is initialised, and the request is not used again.
        let held = unsafe { self.held.assume_init_read() };
        if !is_complete {
            let keep = async move |waiter: crate::runtime::Waiter| {
                waiter.wait(id).await;
                drop(held);
                Outcome::from(raw::Status::EMPTY)
            };
            // SAFETY: outside a scope `held` owns its buffer, and any thread may drop it.
            let keeper = unsafe { self.runtime.spawn(context, false, keep) };
            self.runtime.lock().detach(keeper);
        }
    }
}

impl<T> fmt::Debug for Request<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Request").field(&self.runtime.lock().engine().requests().stage(self.id)).finish()
    }
}

/// # Non-blocking messages
///
/// These own their buffers: see [`Request`] for an example. To borrow buffers, open a [`scope`](Self::scope).
impl<'job> Comm<'job> {
    /// Starts to send `data`.
    #[inline]
    #[doc(alias = "isend", alias = "MPI_Isend")]
    pub fn start_send<T: Plain>(
        &self,
        data: Vec<T>,
        to: impl Destination,
        tag: Tag,
    ) -> Result<Request<'job, Vec<T>>> {
        // SAFETY: the request owns the vector, whose values are on the heap.
        unsafe { Request::start(self, data, |data| self.start_sending(data, to, tag)) }
    }

    /// Starts to receive into the start of `into`, whose length stays as it is.
    #[inline]
    #[doc(alias = "irecv", alias = "MPI_Irecv")]
    pub fn start_receive<T: Plain>(
        &self,
        into: Vec<T>,
        from: impl Source,
        tag: impl TagPattern,
    ) -> Result<Request<'job, (Vec<T>, Status)>> {
        // SAFETY: the request owns the vector, whose values are on the heap.
        unsafe { Request::receiving(self, into, from, tag) }
    }

    /// # Safety
    /// As for [`lend`].
    #[inline(always)]
    pub(super) unsafe fn start_sending<T: Plain>(
        &self,
        data: &[T],
        to: impl Destination,
        tag: Tag,
    ) -> Result<RequestId> {
        // SAFETY: the caller's promise.
        self.raw.start_send(unsafe { lend(data) }, to.raw_rank()?, tag.raw_tag()?, SendMode::Standard)
    }
}
