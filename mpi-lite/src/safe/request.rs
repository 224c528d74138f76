//! Operations in flight.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;
use std::mem::{self, ManuallyDrop, MaybeUninit};
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::outstanding::Entry;
use super::{Comm, Plain, Status};
use crate::Result;
use crate::engine::Stage;
use crate::error::AtCaller;
use crate::raw::{self, Communicator, Outcome, Patience, RequestId, Runtime};
use crate::runtime::Waiter;

const SPENT: &str = "the request has already given its result";

/// An operation in flight. [`wait`](Self::wait) blocks until it is complete, and `.await` suspends until then.
/// It holds its buffer, and both hand that back as part of `T`.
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
///
/// As a future it works with any executor. The rank's progress thread sleeps until the operation is
/// complete, and then wakes the task.
///
/// ```
/// async fn mean(world: &mpi_lite::Comm<'_>, value: f64) -> mpi_lite::Result<f64> {
///     let sum = world.start_allreduce(vec![value], mpi_lite::Op::SUM)?.await?;
///     Ok(sum[0] / world.size() as f64)
/// }
///
/// let means = mpi_lite::testing::run(2, |world| Ok(pollster::block_on(mean(world, world.rank() as f64))?));
/// assert_eq!(means, [0.5; 2]);
/// ```
///
/// # Dropping
/// Dropping it never blocks and loses no message, so it may lose a `select!` or run into a timeout. A receive
/// that owns its buffer is withdrawn. If a message has matched it, the next receive gets that message, unless it
/// was too long or [`test`](Self::test) has reported it. The message keeps its place among its sender's
/// waiting messages. Any other operation goes on.
///
/// ```
/// # mpi_lite::testing::run(1, |world| {
/// world.send(&[1], 0, 0)?;
/// world.send(&[2], 0, 0)?;
/// # world.probe::<i32>(0, 0)?;
/// drop(world.start_receive_vec::<i32>(0, 0)?);
/// assert_eq!([world.receive_value::<i32>(0, 0)?.0, world.receive_value(0, 0)?.0], [1, 2]);
/// # Ok(()) });
/// ```
///
/// An owned buffer is freed once its operation is complete, and leaks if the request is forgotten.
/// For a borrowed one, the [`Scope`](super::Scope) waits.
#[must_use = "wait for a request, or await it, to learn how it ended"]
#[doc(alias = "MPI_Request")]
pub struct Request<'a, T> {
    runtime: Cow<'a, Arc<Runtime>>,
    id: RequestId,
    /// `None` once the result has been given.
    held: Option<Held<T>>,
    on_drop: OnDrop<'a>,
    /// Where the program started it.
    caller: &'static Location<'static>,
    /// The runtime may have a waker for it.
    is_awaited: Cell<bool>,
    /// A test has found it complete.
    is_seen: Cell<bool>,
}

/// What keeps an operation's memory alive, and makes its result.
enum Held<T> {
    /// The result itself, and what puts the status in it.
    Value(Lent<T>, fn(&mut T, raw::Status) -> Result<()>),
    /// A closure that owns the memory, and makes the result from it.
    Maker(Box<dyn FnOnce(raw::Status) -> Result<T> + Send>),
}

impl<T> Held<T> {
    #[inline(always)]
    fn finish(self, status: raw::Status) -> Result<T> {
        match self {
            Self::Value(lent, record) => {
                // SAFETY: it is initialised, and is not dropped here.
                let mut value = unsafe { ManuallyDrop::new(lent).0.assume_init_read() };
                record(&mut value, status).map(|()| value)
            }
            Self::Maker(make) => make(status),
        }
    }
}

/// An initialised value. The wrapper keeps a move from asserting unique access to the buffer that it points to.
struct Lent<T>(MaybeUninit<T>);

impl<T> Drop for Lent<T> {
    fn drop(&mut self) {
        // SAFETY: it is initialised, and is not used again.
        unsafe { self.0.assume_init_drop() }
    }
}

enum OnDrop<'a> {
    /// The operation goes on, and a task keeps its buffer until it is complete.
    GoOn,
    /// For a receive. One from any source keeps its communicator, to find the sender of a message that it puts back.
    Withdraw(Option<Arc<Communicator>>),
    /// For a borrowed buffer: the scope waits.
    LeaveTo(Entry<'a>),
}

impl<'a, T> Request<'a, T> {
    /// Calls `start`, which lends out a buffer that `held` points to.
    ///
    /// # Safety
    /// The buffer is not inside `held` itself, and `held` may be dropped on any thread. Either `held` owns
    /// the buffer, or the request goes [`within`](Self::within) a scope that the buffer outlives.
    #[inline(always)]
    #[track_caller]
    pub(super) unsafe fn start(
        comm: &Comm<'a>,
        held: T,
        start: impl FnOnce(&mut T) -> Result<RequestId>,
    ) -> Result<Self> {
        let mut lent = Lent(MaybeUninit::new(held));
        // SAFETY: it was just initialised.
        let id = start(unsafe { lent.0.assume_init_mut() }).at_caller()?;
        Ok(Self {
            runtime: comm.runtime.clone(),
            id,
            held: Some(Held::Value(lent, |_, _| Ok(()))),
            on_drop: OnDrop::GoOn,
            caller: Location::caller(),
            is_awaited: Cell::new(false),
            is_seen: Cell::new(false),
        })
    }

    pub(super) fn id(&self) -> RequestId {
        self.id
    }

    /// Hands the operation to a scope, unless it needs no entry there.
    #[inline(always)]
    pub(super) fn within(mut self, entry: Option<Entry<'a>>) -> Self {
        self.on_drop = entry.map_or(OnDrop::GoOn, OnDrop::LeaveTo);
        self
    }

    /// Says that it is a receive that can be withdrawn. `senders` is needed if it takes any source.
    #[inline(always)]
    pub(super) fn withdrawable(mut self, senders: Option<Arc<Communicator>>) -> Self {
        self.on_drop = OnDrop::Withdraw(senders);
        self
    }

    /// The same operation, with the result that `convert` makes.
    pub(super) fn map<U>(self, convert: impl FnOnce(T) -> Result<U> + Send + 'static) -> Request<'a, U>
    where
        T: Send + 'static,
    {
        self.map_with_status(|value, _| convert(value))
    }

    pub(super) fn map_with_status<U>(
        mut self,
        convert: impl FnOnce(T, raw::Status) -> Result<U> + Send + 'static,
    ) -> Request<'a, U>
    where
        T: Send + 'static,
    {
        let held = self.held.take().expect(SPENT);
        Request {
            runtime: self.runtime.clone(),
            id: self.id,
            held: Some(Held::Maker(Box::new(move |status| convert(held.finish(status)?, status)))),
            on_drop: mem::replace(&mut self.on_drop, OnDrop::GoOn),
            caller: self.caller,
            is_awaited: self.is_awaited.clone(),
            is_seen: self.is_seen.clone(),
        }
    }

    /// Waits until the operation is complete.
    #[inline]
    #[doc(alias = "MPI_Wait")]
    pub fn wait(self) -> Result<T> {
        self.wait_in("MPI_Wait")
    }

    #[inline(always)]
    fn wait_in(mut self, call: &'static str) -> Result<T> {
        self.prepare_to_block();
        let outcome = self.runtime.wait(call, self.id);
        self.finish(outcome)
    }

    #[inline(always)]
    fn prepare_to_block(&self) {
        assert!(self.held.is_some(), "{SPENT}");
        // A request may have come from the thread of its communicator, which can then still send.
        self.runtime.note_thread();
        self.forget_waker();
    }

    #[inline(always)]
    fn forget_waker(&self) {
        if self.is_awaited.take() {
            self.runtime.forget_waker(self.id);
        }
    }

    #[inline(always)]
    fn finish(&mut self, outcome: Outcome) -> Result<T> {
        if let OnDrop::LeaveTo(entry) = &self.on_drop {
            entry.remove();
        }
        let held = self.held.take().expect(SPENT);
        outcome.into_result().and_then(|status| held.finish(status)).map_err(|error| error.at(self.caller))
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
        self.is_seen.set(self.held.is_none() || self.runtime.test_all([Some(self.id)].into_iter()));
        self.is_seen.get()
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
            requests.iter().all(|request| Arc::ptr_eq(&request.runtime, &first.runtime)),
            "requests of two jobs"
        );
        requests.iter().for_each(Self::prepare_to_block);
        let ids = requests.iter().map(|request| Some(request.id));
        let index = first.runtime.find_any(Patience::Wait(NAME), ids).expect("the wait has ended");
        Ok(Some((index, requests.remove(index).wait_in(NAME)?)))
    }
}

impl<B> Request<'_, (B, Status)> {
    /// Has the result describe a message of `T`s.
    #[inline(always)]
    pub(super) fn with_status_of<T: Plain>(mut self) -> Self {
        if let Some(Held::Value(_, record)) = &mut self.held {
            *record = |held, status| Status::of::<T>(status).map(|status| held.1 = status);
        }
        self
    }
}

impl<T> Future for Request<'_, T> {
    type Output = Result<T>;

    fn poll(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Result<T>> {
        let request = self.get_mut();
        assert!(request.held.is_some(), "{SPENT}");
        let polled = request.runtime.poll_request(request.id, task.waker());
        request.is_awaited.set(polled.is_pending());
        if let (Poll::Pending, OnDrop::LeaveTo(entry)) = (&polled, &request.on_drop) {
            entry.note_waker();
        }
        let outcome = ready!(polled).map_err(|error| error.at(request.caller))?;
        Poll::Ready(request.finish(outcome))
    }
}

/// The buffer is never inside the request.
impl<T> Unpin for Request<'_, T> {}

impl<T> Drop for Request<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(held) = self.held.take() {
            self.abandon(held);
        }
    }
}

impl<T> Request<'_, T> {
    /// Does what [`OnDrop`] says, for an operation whose result has not been taken.
    #[inline(never)]
    fn abandon(&self, held: Held<T>) {
        self.forget_waker();
        let (id, mut locked) = (self.id, self.runtime.lock());
        let stand_in = match &self.on_drop {
            OnDrop::LeaveTo(_) => return,
            OnDrop::Withdraw(senders) if !self.is_seen.get() => {
                locked.withdraw_receive(id, |rank| senders.as_ref()?.group().get(rank))
            }
            _ => None,
        };
        let context = locked.engine().requests()[id].envelope.context();
        if locked.take(id).is_some() {
            if let Some(stand_in) = stand_in {
                locked.engine().fill(stand_in);
            }
            return;
        }
        drop(locked);
        let keep = async move |waiter: Waiter| {
            waiter.wait(id).await;
            if let Some(stand_in) = stand_in {
                waiter.runtime().lock_within_call().engine().fill(stand_in);
            }
            drop(held);
            Outcome::from(raw::Status::EMPTY)
        };
        // SAFETY: outside a scope `held` owns its buffer, and any thread may drop it.
        let keeper = unsafe { self.runtime.spawn(context, false, keep) };
        self.runtime.lock().detach(keeper);
    }
}

impl<T> fmt::Debug for Request<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stage = self.held.as_ref().map(|_| self.runtime.lock().engine().requests().stage(self.id));
        out.debug_tuple("Request").field(&stage.unwrap_or(Stage::Done)).finish()
    }
}
