//! Collective calls whose ranks first tell each other how much is coming.

use std::mem;
use std::sync::Arc;

use parking_lot::Mutex;

use super::collective::check_count;
use super::element::typed;
use super::plain::{lend, lend_mut, zeroed};
use super::{Comm, Plain, Request};
use crate::Result;
use crate::raw::collective::{Allgather, Alltoall, Blocks, Broadcast, Gather, Operation, Rooted, Scatter};

/// Makes a call from the parts that this rank sends and those that it receives. It is used twice: for the
/// lengths of the parts, and then for their values.
pub(super) trait Call<O>: Fn(Blocks, Blocks) -> O + Send + 'static {}

impl<O, F: Fn(Blocks, Blocks) -> O + Send + 'static> Call<O> for F {}

/// What a rank sends and receives in one call.
pub(super) struct Parts<T, P = Vec<T>> {
    sent: Vec<P>,
    sent_lengths: Vec<usize>,
    received_lengths: Vec<usize>,
    pub received: Vec<Vec<T>>,
}

impl<T: Plain, P: AsRef<[T]>> Parts<T, P> {
    fn new(sent: Vec<P>, sources: usize) -> Self {
        let sent_lengths = sent.iter().map(|part| part.as_ref().len()).collect();
        Self { sent, sent_lengths, received_lengths: zeroed(sources), received: Vec::new() }
    }

    /// # Safety
    /// As for [`lend`].
    unsafe fn lend_lengths<O>(&mut self, call: &impl Call<O>) -> O {
        let blocks = |lengths: &mut Vec<usize>| Blocks::Even {
            // SAFETY: the caller's promise.
            whole: unsafe { lend_mut(lengths) },
            len: size_of::<usize>(),
        };
        call(blocks(&mut self.sent_lengths), blocks(&mut self.received_lengths))
    }

    /// # Safety
    /// As for [`lend`], and the lengths have arrived.
    unsafe fn lend_values<O>(&mut self, call: &impl Call<O>) -> O {
        self.received = self.received_lengths.iter().copied().map(zeroed).collect();
        // SAFETY: the caller's promise.
        let sent = self.sent.iter().map(|part| unsafe { lend(part.as_ref()) }).collect();
        // SAFETY: the caller's promise.
        let received = self.received.iter_mut().map(|part| unsafe { lend_mut(part) }).collect();
        call(Blocks::Uneven(sent), Blocks::Uneven(received))
    }
}

impl<'job> Comm<'job> {
    /// Sends the parts `sent`, and gives the part that comes from each of so many `sources`.
    #[track_caller]
    pub(super) fn run_uneven<T: Plain, O: Operation>(
        &self,
        sent: Vec<&[T]>,
        sources: usize,
        call: impl Call<O>,
    ) -> Result<Vec<Vec<T>>> {
        let mut parts = Parts::new(sent, sources);
        // SAFETY: the calls block.
        unsafe {
            self.run(parts.lend_lengths(&call))?;
            self.run(typed::<T, _>(parts.lend_values(&call)))?;
        }
        Ok(parts.received)
    }

    /// Starts [`run_uneven`](Self::run_uneven).
    #[track_caller]
    pub(super) fn start_uneven<T: Plain, O: Operation>(
        &self,
        sent: Vec<Vec<T>>,
        sources: usize,
        call: impl Call<O>,
    ) -> Result<Request<'job, Parts<T>>> {
        // SAFETY: the request keeps the parts, which are on the heap, and nothing else uses them until it is complete.
        let request = unsafe {
            Request::start(self, Arc::new(Mutex::new(Parts::new(sent, sources))), |parts| {
                let (lengths, parts) = (parts.lock().lend_lengths(&call), Arc::clone(parts));
                self.raw.start_both(lengths, move || typed::<T, _>(parts.lock().lend_values(&call)))
            })
        };
        Ok(request?.map(|parts| Ok(mem::replace(&mut *parts.lock(), Parts::new(Vec::new(), 0)))))
    }
}

pub(super) fn slices<T>(parts: &[impl AsRef<[T]>]) -> Vec<&[T]> {
    parts.iter().map(AsRef::as_ref).collect()
}

/// One rank's role in a gather or a scatter. `own` has one block.
fn role(is_root: bool, all: Blocks, own: Blocks) -> Rooted {
    match own {
        _ if is_root => Rooted::Root { all, own: Some(own.block(0)) },
        Blocks::Even { whole, .. } => Rooted::Even(whole),
        Blocks::Uneven(_) => Rooted::Uneven(own.block(0)),
    }
}

fn gather(is_root: bool, root: usize) -> impl Call<Gather> {
    move |own, all| Gather { role: role(is_root, all, own), root }
}

fn scatter(is_root: bool, root: usize) -> impl Call<Scatter> {
    move |all, own| Scatter { role: role(is_root, all, own), root }
}

fn allgather(own: Blocks, all: Blocks) -> Allgather {
    Allgather { own: Some(own.block(0)), all }
}

fn alltoall(data: Blocks, into: Blocks) -> Alltoall {
    Alltoall { data: Some(data), into }
}

/// # Collective calls that size themselves
///
/// Ranks may give different numbers of values, and need not know what they will get.
impl Comm<'_> {
    /// [`broadcast`](Self::broadcast), with each rank's vector taking the length of the root's.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let mut input = if world.rank() == 0 { b"steps = 10".to_vec() } else { Vec::new() };
    /// world.broadcast_vec(&mut input, 0)?;
    /// assert_eq!(input, b"steps = 10");
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn broadcast_vec<T: Plain>(&self, values: &mut Vec<T>, root: usize) -> Result<()> {
        let mut len = [values.len()];
        self.broadcast(&mut len, root)?;
        values.resize(len[0], T::zeroed());
        self.broadcast(values, root)
    }

    /// Gives `root` every rank's `data`. See [`allgather_vecs`](Self::allgather_vecs) for an example.
    #[doc(alias = "MPI_Gatherv")]
    #[track_caller]
    pub fn gather_vecs<T: Plain>(&self, data: &[T], root: usize) -> Result<Option<Vec<Vec<T>>>> {
        let is_root = self.rank() == root;
        let all =
            self.run_uneven(vec![data], if is_root { self.size() } else { 0 }, gather(is_root, root))?;
        Ok(is_root.then_some(all))
    }

    /// Gives every rank every rank's `data`.
    ///
    /// ```
    /// # mpi_lite::testing::run(3, |world| {
    /// let all = world.allgather_vecs(&vec![7; world.rank()])?;
    /// assert_eq!(all, [vec![], vec![7], vec![7, 7]]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Allgatherv")]
    #[track_caller]
    pub fn allgather_vecs<T: Plain>(&self, data: &[T]) -> Result<Vec<Vec<T>>> {
        self.run_uneven(vec![data], self.size(), allgather)
    }

    /// Gives each rank its part out of the root's. Only the root's `parts` are used.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let parts = if world.rank() == 0 { vec![vec![1], vec![2, 3]] } else { Vec::new() };
    /// assert_eq!(world.scatter_vecs(&parts, 0)?.len(), world.rank() + 1);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Scatterv")]
    #[track_caller]
    pub fn scatter_vecs<T: Plain>(&self, parts: &[impl AsRef<[T]>], root: usize) -> Result<Vec<T>> {
        let is_root = self.rank() == root;
        if is_root {
            check_count("all ranks", parts.len(), self.size())?;
        }
        Ok(self.run_uneven(slices(parts), 1, scatter(is_root, root))?.remove(0))
    }

    /// Sends each rank its part, and gives the part that came from each.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let (even, odd): (Vec<u32>, Vec<u32>) = (0..5).partition(|key| key % 2 == 0);
    /// let mine = world.alltoall_vecs(&[even, odd])?.concat();
    /// assert!(mine.iter().all(|&key| key as usize % 2 == world.rank()));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Alltoallv")]
    #[track_caller]
    pub fn alltoall_vecs<T: Plain>(&self, parts: &[impl AsRef<[T]>]) -> Result<Vec<Vec<T>>> {
        check_count("all ranks", parts.len(), self.size())?;
        self.run_uneven(slices(parts), self.size(), alltoall)
    }
}

/// # Non-blocking collective calls that size themselves
///
/// ```
/// # mpi_lite::testing::run(3, |world| pollster::block_on(async {
/// let all = world.start_allgather_vecs(vec![7; world.rank()])?.await?;
/// assert_eq!(all, [vec![], vec![7], vec![7, 7]]);
/// # Ok(()) }));
/// ```
impl<'job> Comm<'job> {
    /// Starts [`broadcast_vec`](Self::broadcast_vec). Only the root's `values` are used.
    #[track_caller]
    pub fn start_broadcast_vec<T: Plain>(
        &self,
        values: Vec<T>,
        root: usize,
    ) -> Result<Request<'job, Vec<T>>> {
        let is_root = self.rank() == root;
        let call = move |sent: Blocks, received: Blocks| Broadcast {
            data: if is_root { sent } else { received }.block(0),
            root,
        };
        let request = self.start_uneven(vec![values], 1, call)?;
        Ok(request.map(move |parts| Ok(if is_root { parts.sent } else { parts.received }.remove(0))))
    }

    /// Starts [`gather_vecs`](Self::gather_vecs).
    #[doc(alias = "MPI_Igatherv")]
    #[allow(clippy::type_complexity)] // It is that of the blocking call, in a request.
    #[track_caller]
    pub fn start_gather_vecs<T: Plain>(
        &self,
        data: Vec<T>,
        root: usize,
    ) -> Result<Request<'job, Option<Vec<Vec<T>>>>> {
        let is_root = self.rank() == root;
        let request =
            self.start_uneven(vec![data], if is_root { self.size() } else { 0 }, gather(is_root, root))?;
        Ok(request.map(move |parts| Ok(is_root.then_some(parts.received))))
    }

    /// Starts [`allgather_vecs`](Self::allgather_vecs).
    #[doc(alias = "MPI_Iallgatherv")]
    #[track_caller]
    pub fn start_allgather_vecs<T: Plain>(&self, data: Vec<T>) -> Result<Request<'job, Vec<Vec<T>>>> {
        Ok(self.start_uneven(vec![data], self.size(), allgather)?.map(|parts| Ok(parts.received)))
    }

    /// Starts [`scatter_vecs`](Self::scatter_vecs).
    #[doc(alias = "MPI_Iscatterv")]
    #[track_caller]
    pub fn start_scatter_vecs<T: Plain>(
        &self,
        parts: Vec<Vec<T>>,
        root: usize,
    ) -> Result<Request<'job, Vec<T>>> {
        let is_root = self.rank() == root;
        if is_root {
            check_count("all ranks", parts.len(), self.size())?;
        }
        Ok(self.start_uneven(parts, 1, scatter(is_root, root))?.map(|mut parts| Ok(parts.received.remove(0))))
    }

    /// Starts [`alltoall_vecs`](Self::alltoall_vecs).
    #[doc(alias = "MPI_Ialltoallv")]
    #[track_caller]
    pub fn start_alltoall_vecs<T: Plain>(&self, parts: Vec<Vec<T>>) -> Result<Request<'job, Vec<Vec<T>>>> {
        check_count("all ranks", parts.len(), self.size())?;
        Ok(self.start_uneven(parts, self.size(), alltoall)?.map(|parts| Ok(parts.received)))
    }
}
