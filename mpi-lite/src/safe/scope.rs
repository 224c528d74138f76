//! Non-blocking messages on borrowed buffers.

use std::marker::PhantomData;

use super::job::abort_on_panic;
use super::outstanding::Outstanding;
use super::plain::{lend, lend_mut};
use super::{Comm, Destination, Plain, Request, Source, Status, Tag, TagPattern, View, ViewMut};
use crate::Result;
use crate::error::AtCaller;
use crate::raw::{Buffer, RequestId, SendMode};

impl Comm<'_> {
    /// Lets `body` start transfers on borrowed buffers, and waits for all of them before it returns.
    ///
    /// If `body` fails, the transfers that have not been matched are withdrawn, which for a send takes
    /// an answer from its receiver. If `body` panics, the job ends.
    ///
    /// ```
    /// # mpi_lite::testing::run(3, |world| {
    /// let line = world.grid([0], [false])?;
    /// let [left, right] = line.neighbours(0)?;
    /// let mut cells = [world.rank() as f64; 10];
    /// let (left_halo, rest) = cells.split_at_mut(1);
    /// let (inner, right_halo) = rest.split_at_mut(8);
    /// line.scope(|scope| {
    ///     scope.receive(left_halo, left, 0)?;
    ///     scope.receive(right_halo, right, 0)?;
    ///     scope.send(&inner[..1], left, 0)?;
    ///     scope.send(&inner[7..], right, 0)
    /// })?;
    /// assert_eq!(cells[0], left.unwrap_or(0) as f64);
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn scope<'env, R>(
        &'env self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<R>,
    ) -> Result<R> {
        let outstanding = Outstanding::new(&self.runtime);
        let scope = Scope { comm: self, outstanding: &outstanding, lifetimes: PhantomData };
        let result = abort_on_panic(&self.runtime, || body(&scope));
        let completed = outstanding.wait_all(result.is_err());
        result.and_then(|value| completed.map(|()| value))
    }
}

/// Starts transfers whose buffers stay borrowed until the scope ends. See [`Comm::scope`].
pub struct Scope<'scope, 'env: 'scope> {
    comm: &'env Comm<'env>,
    outstanding: &'scope Outstanding<'env>,
    /// Invariant, so that neither can shrink to admit a buffer that dies inside the scope.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

impl<'scope> Scope<'scope, '_> {
    /// Starts a send, which is complete when the scope ends.
    #[inline]
    #[track_caller]
    pub fn send<T: Plain>(&'scope self, data: &'scope [T], to: impl Destination, tag: Tag) -> Result<()> {
        // SAFETY: the scope, which the data outlives, waits for its outstanding operations.
        self.outstanding.add::<u8>(self.post_send::<T>(unsafe { lend(data) }, to, tag)?);
        Ok(())
    }

    /// [`send`](Self::send) for strided data.
    #[track_caller]
    pub fn send_view<T: Plain>(
        &'scope self,
        data: impl Into<View<'scope, T>>,
        to: impl Destination,
        tag: Tag,
    ) -> Result<()> {
        // SAFETY: the scope, which the data outlives, waits for its outstanding operations.
        self.outstanding.add::<u8>(self.post_send::<T>(unsafe { data.into().lend() }, to, tag)?);
        Ok(())
    }

    /// Starts a receive, which is complete when the scope ends. The scope gives its error, if it has one.
    #[inline]
    #[track_caller]
    pub fn receive<T: Plain>(
        &'scope self,
        into: &'scope mut [T],
        from: impl Source,
        tag: impl TagPattern,
    ) -> Result<()> {
        // SAFETY: the scope, which the buffer outlives, waits for its outstanding operations.
        self.outstanding.add::<T>(self.post_receive::<T>(unsafe { lend_mut(into) }, from, tag)?);
        Ok(())
    }

    /// [`receive`](Self::receive) for strided data.
    #[track_caller]
    pub fn receive_view<T: Plain>(
        &'scope self,
        into: impl Into<ViewMut<'scope, T>>,
        from: impl Source,
        tag: impl TagPattern,
    ) -> Result<()> {
        // SAFETY: the scope, which the buffer outlives, waits for its outstanding operations.
        self.outstanding.add::<T>(self.post_receive::<T>(unsafe { into.into().lend() }, from, tag)?);
        Ok(())
    }

    /// As [`send`](Self::send), with a request to wait for it sooner.
    #[inline]
    #[track_caller]
    pub fn start_send<T: Plain>(
        &'scope self,
        data: &'scope [T],
        to: impl Destination,
        tag: Tag,
    ) -> Result<Request<'scope, ()>> {
        // SAFETY: the request goes to the scope, which the data outlives.
        let request =
            unsafe { Request::start(self.comm, (), |()| self.post_send::<T>(lend(data), to, tag)) }?;
        let entry = self.outstanding.add::<u8>(request.id());
        Ok(request.within(entry))
    }

    /// As [`receive`](Self::receive), with a request that gives the buffer back inside the scope.
    ///
    /// ```
    /// # mpi_lite::testing::run(1, |world| {
    /// let mut buffer = [0; 4];
    /// world.scope(|scope| {
    ///     let incoming = scope.start_receive(&mut buffer, 0, 0)?;
    ///     scope.send(&[1, 2], 0, 0)?;
    ///     let (buffer, status) = incoming.wait()?;
    ///     assert_eq!(buffer[..status.count], [1, 2]);
    ///     Ok(())
    /// })?;
    /// # Ok(()) });
    /// ```
    #[inline]
    #[track_caller]
    pub fn start_receive<T: Plain>(
        &'scope self,
        into: &'scope mut [T],
        from: impl Source,
        tag: impl TagPattern,
    ) -> Result<Request<'scope, (&'scope mut [T], Status)>> {
        // SAFETY: the request goes to the scope, which the buffer outlives.
        let request = unsafe {
            Request::start(self.comm, (into, Status::FROM_NOBODY), |(into, _)| {
                self.post_receive::<T>(lend_mut(into), from, tag)
            })
        }?;
        let entry = self.outstanding.add::<T>(request.id());
        Ok(request.with_status_of::<T>().within(entry))
    }

    #[inline(always)]
    #[track_caller]
    fn post_send<T: Plain>(&self, data: Buffer, to: impl Destination, tag: Tag) -> Result<RequestId> {
        self.comm.start_send_buffer::<T>(data, to, tag, SendMode::Standard)
    }

    #[inline(always)]
    #[track_caller]
    fn post_receive<T>(&self, into: Buffer, from: impl Source, tag: impl TagPattern) -> Result<RequestId> {
        self.comm.raw.start_receive(into, from.raw_rank()?, tag.signed::<T>()?).at_caller()
    }
}
