//! Error handlers, and the way of a failure to one.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::prelude::*;
use crate::unwind::abort_on_panic;
use crate::{error_code, process};

type Callback = unsafe extern "C-unwind" fn(*mut Comm, *mut c_int, ...);

pub struct Handler {
    /// `None` for a predefined handler.
    callback: Option<Callback>,
    /// The program's copies of the handle, and the communicators that use it. The last one frees the handle.
    users: AtomicUsize,
}

impl Object for Handler {
    fn predefined(handle: usize) -> Option<Self> {
        let known =
            [abi::ERRORS_ARE_FATAL, abi::ERRORS_ABORT, abi::ERRORS_RETURN].contains(&Errhandler(handle));
        known.then(|| Self { callback: None, users: AtomicUsize::new(1) })
    }
}

impl Errhandler {
    fn retain(self) -> Result<Self> {
        self.peek()?.users.fetch_add(1, Ordering::Relaxed);
        Ok(self)
    }

    fn release(self) -> Result {
        if self.peek()?.users.fetch_sub(1, Ordering::AcqRel) == 1 && !self.is_predefined() {
            self.unregister()?;
        }
        Ok(())
    }
}

/// The handler that the program chose for a communicator, if it chose one.
#[derive(Default)]
pub struct HandlerSlot(Mutex<Option<Errhandler>>);

/// The handlers of freed communicators, whose requests may still fail, by index in the table.
static RETIRED: Mutex<BTreeMap<usize, HandlerSlot>> = Mutex::new(BTreeMap::new());

impl HandlerSlot {
    pub fn inherit(&self, parent: &Self) {
        let inherited = lock(&parent.0).and_then(|handler| handler.retain().ok());
        *lock(&self.0) = inherited;
    }

    /// Keeps the handler of a communicator that is about to be freed.
    pub fn retire(&self, comm: Comm) {
        let kept = Self::default();
        kept.inherit(self);
        lock(&RETIRED).insert(Comm::table().index_of(comm.0), kept);
    }

    fn chosen(&self) -> Option<Errhandler> {
        *lock(&self.0)
    }
}

impl Drop for HandlerSlot {
    fn drop(&mut self) {
        // This fails only if the program freed the handle too often, which it has been told.
        drop(self.chosen().map(Errhandler::release));
    }
}

impl Comm {
    /// The half of the handle that a request has room for.
    #[inline(always)]
    pub fn abridged(self) -> u32 {
        self.0 as u32
    }

    /// The communicator at that place now. If there is none, errors on the result go to the last one's handler.
    pub fn from_abridged(abridged: u32) -> Self {
        let table = Self::table();
        Self(table.handle_at(table.index_of(abridged as usize)).unwrap_or(abridged as usize))
    }
}

/// The communicator that an error belongs to, and its handler.
fn route(comm: Option<Comm>) -> (Comm, Errhandler) {
    if !process::is_running() {
        return (abi::COMM_NULL, abi::ERRORS_ARE_FATAL);
    }
    let chosen = |comm: Comm| comm.get().ok().map(|object| (comm, object.handler.chosen()));
    let retired = |comm: Comm| {
        let index = comm.is_predefined().then(|| Comm::table().index_of(comm.0))?;
        Some((abi::COMM_NULL, lock(&RETIRED).get(&index)?.chosen()))
    };
    // The standard gives other errors to MPI_COMM_SELF. Programs older than MPI 4 expect MPI_COMM_WORLD to get them.
    let (comm, handler) = comm
        .and_then(|comm| chosen(comm).or_else(|| retired(comm)))
        .or_else(|| chosen(abi::COMM_SELF).filter(|(_, handler)| handler.is_some()))
        .or_else(|| chosen(abi::COMM_WORLD))
        .unwrap_or((abi::COMM_NULL, None));
    (comm, handler.unwrap_or(abi::ERRORS_ARE_FATAL))
}

/// Calls the handler for a failure of `call`. If that returns, it gives the error code.
#[cold]
#[inline(never)]
pub fn raise(call: &str, comm: Option<Comm>, failure: Failure) -> c_int {
    let (comm, handler) = abort_on_panic(call, || route(failure.0.comm.or(comm)));
    invoke(handler, comm, call, failure)
}

/// The program's handler may leave by `longjmp`, so no caller holds a lock or a value with a destructor.
pub fn invoke(handler: Errhandler, mut comm: Comm, call: &str, failure: Failure) -> c_int {
    let (code, returned) = (failure.0.code, failure.0.returned.unwrap_or(failure.0.code));
    let callback = abort_on_panic(call, move || {
        let detail = format!("{call}: {}", failure.0.message);
        drop(failure);
        error_code::remember(code, &detail);
        error_code::remember(returned, &detail);
        let callback = handler.peek().ok().and_then(|handler| handler.callback);
        if callback.is_none() && handler != abi::ERRORS_RETURN {
            let status = if (1..126).contains(&code) { code } else { 1 };
            process::abort(status, &format!("{detail} ({})", error_code::name(code)));
        }
        callback
    });
    if let Some(callback) = callback {
        // SAFETY: the program registered the callback for these parameters.
        unsafe { callback(&mut comm, &mut { code }) };
    }
    returned
}

calls!(
    fn Comm_create_errhandler(callback: Option<Callback>, handler: Out<Errhandler>) {
        ensure!(callback.is_some(), ERR_ARG, "the function is null");
        handler.set(Errhandler::register(Handler { callback, users: AtomicUsize::new(1) }))
    }

    fn Comm_set_errhandler(comm: Comm, handler: Errhandler) {
        let previous = lock(&comm.peek()?.handler.0).replace(handler.retain()?);
        previous.map_or(Ok(()), Errhandler::release)
    }

    fn Comm_get_errhandler(comm: Comm, handler: Out<Errhandler>) {
        let chosen = lock(&comm.peek()?.handler.0);
        handler.set(chosen.unwrap_or(abi::ERRORS_ARE_FATAL).retain()?)
    }

    fn Comm_call_errhandler(comm: Comm, code: c_int) {
        comm.peek()?;
        Err(Failure::new(code, || error_code::meaning(code)).returning(abi::SUCCESS))
    }
);

anytime_calls!(
    fn Errhandler_free(handler: Out<Errhandler>) {
        handler.get()?.release()?;
        handler.set(abi::ERRHANDLER_NULL)
    }
);
