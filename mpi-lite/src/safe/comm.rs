//! Communicators, and how they are made and shared.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::Result;
use crate::error::AtCaller;
use crate::raw::collective::Operation;
use crate::raw::{Communicator, Runtime};

/// A group of ranks with a message space of its own. It cannot outlive the job, and stays on one
/// thread unless it is [shared](Self::share). For `tokio::spawn` there is [`share_owned`](Self::share_owned).
///
/// All ranks make a communicator's collective calls, those that make new ones included, in the same order.
///
/// ```
/// mpi_lite::testing::run(2, |world| {
///     if world.rank() == 0 {
///         world.send(&[1.0, 2.0], 1, 0)?;
///     } else {
///         assert_eq!(world.receive_vec::<f64>(0, 0)?.0, [1.0, 2.0]);
///     }
///     Ok(())
/// });
/// ```
#[doc(alias = "MPI_Comm", alias = "Communicator")]
pub struct Comm<'job> {
    pub(super) raw: Arc<Communicator>,
    /// Borrowed, except in an [`OwnedComm`], so that a request need not count a reference.
    pub(super) runtime: Cow<'job, Arc<Runtime>>,
    /// A deadlock can be proved only while it is known which threads may send.
    one_thread: PhantomData<*const ()>,
}

impl<'job> Comm<'job> {
    pub(super) fn new(runtime: &'job Arc<Runtime>, raw: Communicator) -> Self {
        Self { raw: Arc::new(raw), runtime: Cow::Borrowed(runtime), one_thread: PhantomData }
    }

    /// Another communicator of the same rank.
    pub(super) fn sibling(&self, raw: Communicator) -> Self {
        Self { raw: Arc::new(raw), runtime: self.runtime.clone(), one_thread: PhantomData }
    }

    /// Takes part in a collective call.
    #[inline(always)]
    #[track_caller]
    pub(super) fn run(&self, operation: impl Operation) -> Result<()> {
        self.raw.run(operation).at_caller()
    }

    /// This rank's number, from 0.
    #[inline]
    #[doc(alias = "MPI_Comm_rank")]
    pub fn rank(&self) -> usize {
        self.raw.rank()
    }

    /// The number of ranks.
    #[inline]
    #[doc(alias = "MPI_Comm_size")]
    pub fn size(&self) -> usize {
        self.raw.size()
    }

    /// The name of this rank's host.
    #[doc(alias = "MPI_Get_processor_name")]
    pub fn host(&self) -> &'job str {
        /// An [`OwnedComm`] promises the name for ever.
        static KEPT: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        if let Cow::Borrowed(runtime) = self.runtime {
            return &runtime.job().host;
        }
        let (host, mut kept) = (&self.runtime.job().host, KEPT.lock());
        let host = kept.get(host.as_str()).copied().unwrap_or_else(|| host.clone().leak());
        kept.insert(host);
        host
    }

    /// The transport that carries messages to `rank`, such as `shm` or `tcp`. Between hosts it is
    /// chosen by the first send.
    pub fn transport_to(&self, rank: usize) -> Option<&'static str> {
        let peer = self.raw.group().get(rank)?;
        self.runtime.transport_to(peer)
    }

    /// The adapters or network interfaces of this host that have carried messages to `rank`.
    pub fn links_to(&self, rank: usize) -> Vec<crate::transport::Link> {
        self.raw.group().get(rank).map(|peer| self.runtime.links_to(peer)).unwrap_or_default()
    }

    /// Sets what deadlock reports call this communicator. Each rank names its own.
    ///
    /// ```
    /// let error = mpi_lite::testing::try_run(2, |world| {
    ///     let halo = world.duplicate()?;
    ///     halo.set_name("halo");
    ///     Ok(halo.receive_value::<f64>(1 - halo.rank(), 0)?)
    /// });
    /// assert!(error.unwrap_err().to_string().contains("(MPI_Recv)  halo"));
    /// ```
    #[doc(alias = "MPI_Comm_set_name")]
    pub fn set_name(&self, name: &str) {
        self.raw.set_name(name);
    }

    /// Ends the whole job with `status`, and shows `message` as the cause.
    ///
    /// ```
    /// let error = mpi_lite::testing::try_run::<()>(1, |world| world.abort(3, "the mesh is torn"));
    /// assert_eq!(error.unwrap_err().to_string(), "rank 0: the mesh is torn");
    /// ```
    #[doc(alias = "MPI_Abort")]
    pub fn abort(&self, status: i32, message: &str) -> ! {
        self.runtime.abort(status, message)
    }

    /// The same ranks, with a message space of their own: one for each library or thread.
    ///
    /// ```
    /// # mpi_lite::testing::run(1, |world| {
    /// let private = world.duplicate()?;
    /// private.send(&[1], 0, 0)?;
    /// assert_eq!(world.try_probe::<i32>(0, 0)?, None);
    /// # private.receive_value::<i32>(0, 0)?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Comm_dup")]
    #[track_caller]
    pub fn duplicate(&self) -> Result<Self> {
        Ok(self.sibling(self.raw.duplicate().at_caller()?))
    }

    /// The ranks that give the same `colour`, in order of `key` and then of rank.
    ///
    /// ```
    /// # mpi_lite::testing::run(4, |world| {
    /// let row = world.split(world.rank() as u32 / 2, 0)?;
    /// assert_eq!((row.rank(), row.size()), (world.rank() % 2, 2));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Comm_split")]
    #[track_caller]
    pub fn split(&self, colour: u32, key: i32) -> Result<Self> {
        Ok(self.child(self.raw.split(Some(colour), key).at_caller()?))
    }

    /// The ranks that can share memory with this one.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let device = world.split_by_host()?.rank();
    /// # assert_eq!(device, world.rank());
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Comm_split_type")]
    #[track_caller]
    pub fn split_by_host(&self) -> Result<Self> {
        Ok(self.child(self.raw.split_by_host(true, 0).at_caller()?))
    }

    /// The communicator of the ranks that are a `member`, for them.
    ///
    /// ```
    /// # mpi_lite::testing::run(3, |world| {
    /// if let Some(workers) = world.subset(world.rank() != 0)? {
    ///     assert_eq!(workers.size(), 2);
    /// }
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Comm_create")]
    #[track_caller]
    pub fn subset(&self, member: bool) -> Result<Option<Self>> {
        Ok(self.raw.split(member.then_some(0), 0).at_caller()?.map(|raw| self.sibling(raw)))
    }

    /// A [`sibling`](Self::sibling), from a constructor that leaves no rank out.
    pub(super) fn child(&self, raw: Option<Communicator>) -> Self {
        self.sibling(raw.expect("a rank that takes part gets a communicator"))
    }

    /// A handle that other threads can use. Threads that make collective calls at the same time need a
    /// [`duplicate`](Self::duplicate) each.
    ///
    /// From here on, this rank counts as deadlocked only when all threads of its process are blocked.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let (world, other) = (world.share(), 1 - world.rank());
    /// let (got, _) = std::thread::scope(|threads| {
    ///     threads.spawn(|| world.send(&[7], other, 0).unwrap());
    ///     world.receive_value::<i32>(other, 0)
    /// })?;
    /// assert_eq!(got, 7);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_THREAD_MULTIPLE")]
    pub fn share(&self) -> Shared<'_> {
        self.runtime.allow_threads();
        self.runtime.allow_callbacks();
        Shared(self)
    }

    /// As [`share`](Self::share), but the handle is `'static`, as `tokio::spawn` and `std::thread::spawn` require.
    ///
    /// Join such tasks before the job's closure returns. After that, a pending request gives an error,
    /// and a call that has to wait ends the process.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let (comm, other) = (world.share_owned(), 1 - world.rank());
    /// let task = async move { comm.start_receive_vec::<i32>(other, 0)?.await };
    /// let thread = std::thread::spawn(|| pollster::block_on(task));
    /// world.send(&[7], other, 0)?;
    /// assert_eq!(thread.join().unwrap()?.0, [7]);
    /// # Ok(()) });
    /// ```
    pub fn share_owned(&self) -> OwnedComm {
        let Shared(Comm { raw, runtime, .. }) = self.share();
        OwnedComm(Comm {
            raw: Arc::clone(raw),
            runtime: Cow::Owned(Arc::clone(runtime)),
            one_thread: PhantomData,
        })
    }

    /// The layer below, with derived datatypes, groups and intercommunicators.
    ///
    /// # Safety
    /// The caller leaves alone the requests that this layer has started, and does not finalize.
    #[inline]
    pub unsafe fn raw(&self) -> &Communicator {
        &self.raw
    }
}

impl fmt::Debug for Comm<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Comm").field("rank", &self.rank()).field("size", &self.size()).finish()
    }
}

/// A [`Comm`] that any thread may use. See [`Comm::share`].
#[derive(Clone, Copy, Debug)]
pub struct Shared<'a>(&'a Comm<'a>);

// SAFETY: all that a `Comm` holds is `Sync`; its marker only makes the program announce its threads.
unsafe impl Send for Shared<'_> where Communicator: Sync {}
// SAFETY: as above.
unsafe impl Sync for Shared<'_> where Communicator: Sync {}

impl<'a> Deref for Shared<'a> {
    type Target = Comm<'a>;

    #[inline]
    fn deref(&self) -> &Comm<'a> {
        self.0
    }
}

/// A [`Comm`] that any thread or task may keep. A clone is the same communicator. See [`Comm::share_owned`].
#[derive(Debug)]
pub struct OwnedComm(Comm<'static>);

// SAFETY: as for `Shared`.
unsafe impl Send for OwnedComm where Communicator: Send + Sync {}
// SAFETY: as above.
unsafe impl Sync for OwnedComm where Communicator: Send + Sync {}

impl Clone for OwnedComm {
    fn clone(&self) -> Self {
        self.0.share_owned()
    }
}

impl Deref for OwnedComm {
    type Target = Comm<'static>;

    #[inline]
    fn deref(&self) -> &Comm<'static> {
        &self.0
    }
}
