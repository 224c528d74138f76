//! The PMIx client, for `srun --mpi=pmix` and Open MPI's `prterun`.

mod library;

use std::ffi::{CStr, CString, c_int};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{env, slice};

use crate::process::{self, Stall, spawn_thread};
use crate::{Bootstrap, Error, Notice, Result, Settings, check_entry, exit_status};
use library::{
    Api, BYTE_OBJECT, Bytes, Data, GLOBAL, Handled, Info, LOST_CONNECTION, Opaque, Process, UINT32, Value,
    WILDCARD,
};

const STALL_ADVICE: &str =
    "A rank is slow to get there, or PMIx is stuck; `srun --mpi=pmi2` and `mpi-lite run` do without it.";
/// How long the launcher may take to acknowledge an abort.
const ABORTING: Duration = Duration::from_secs(2);

/// libpmix is one per process, and gives its handlers no context.
static SERVER_LOST: AtomicBool = AtomicBool::new(false);

pub(crate) struct Client {
    api: Api,
    me: Process,
    size: u32,
    app_number: u32,
    stall: Stall,
    finalized: AtomicBool,
}

impl Client {
    pub fn connect(rank: u32, settings: &Settings) -> Result<Self> {
        // The shared-memory stores are made for far more data than ours, and have hung large jobs.
        if env::var_os("PMIX_MCA_gds").is_none() {
            // SAFETY: libpmix takes this from the environment alone, and `PMIx_Init` itself changes the
            // environment, so no program that starts under PMIx may use that from another thread now.
            unsafe { env::set_var("PMIX_MCA_gds", "hash") };
        }
        let (api, stall) = (Api::open()?, Stall::new(rank, settings, STALL_ADVICE));
        let step = "connecting to the launcher's PMIx server";
        let (status, me) = watched(Some(stall), step, move || {
            let mut me = Process { namespace: [0; _], rank };
            // SAFETY: `me` is writable, and the array of codes outlives the registration, which copies it.
            unsafe {
                let status = (api.init)(&mut me, null(), 0);
                if status == 0 {
                    (api.register)(
                        LOST_CONNECTION.as_ptr(),
                        LOST_CONNECTION.len(),
                        null(),
                        0,
                        note_loss,
                        null_mut(),
                        null_mut(),
                    );
                }
                (status, me)
            }
        })?;
        let mut client = Self { api, me, size: 0, app_number: 0, stall, finalized: AtomicBool::new(false) };
        client.check(status, step)?;
        client.size = client.number(WILDCARD, c"pmix.job.size")?;
        client.app_number = client.number(me.rank, c"pmix.appnum").unwrap_or(0);
        Ok(client)
    }

    fn check(&self, status: c_int, step: &str) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: every status has a static string.
        let name = unsafe { CStr::from_ptr((self.api.error_string)(status)) }.to_string_lossy();
        Err(Error::Pmix { step: step.to_owned(), status: name.into() })
    }

    fn number(&self, rank: u32, key: &CStr) -> Result<u32> {
        // SAFETY: `fetch` has checked the kind.
        self.fetch(rank, key, UINT32, |data| unsafe { data.number })
    }

    /// Gives `take` a value of this `kind`, and what it points to.
    fn fetch<T>(&self, rank: u32, key: &CStr, kind: u16, take: impl FnOnce(&Data) -> T) -> Result<T> {
        let (api, owner, name) = (self.api, Process { rank, ..self.me }, key.to_owned());
        let step = format!("fetching {key:?} of rank {rank}");
        // No `pmix.immediate`: with it, version 5 finds nothing from other hosts, even after a fence.
        let (status, value) = watched(Some(self.stall), &step, move || {
            let mut value = null_mut();
            // SAFETY: all arguments outlive the call.
            let status = unsafe { (api.get)(&owner, name.as_ptr(), null(), 0, &mut value) };
            (status, AtomicPtr::new(value))
        })?;
        self.check(status, &step)?;
        let value = value.into_inner();
        // SAFETY: on success the value is ours, from `malloc`.
        let taken =
            unsafe { value.as_ref() }.filter(|value| value.kind == kind).map(|value| take(&value.data));
        // SAFETY: as above, and it is not used again.
        unsafe { libc::free(value.cast()) };
        taken.ok_or_else(|| Error::Protocol(format!("PMIx gave {key:?} of rank {rank} another type")))
    }
}

/// Starts a call that may hang on a thread of its own. Threads that libpmix starts inherit its blocked signals.
fn in_background<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> Result<Receiver<T>> {
    let (done, result) = mpsc::channel();
    let started = spawn_thread("pmix", move || drop(done.send(call())));
    started.map(|_| result).map_err(|source| Error::Io { what: "cannot start a thread for PMIx", source })
}

/// Makes a call that may hang, and waits for it. If that takes long, `stall` tells the user about `step`.
fn watched<T: Send + 'static>(
    stall: Option<Stall>,
    step: &str,
    call: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    let result = in_background(call)?;
    if let Some(stall) = stall {
        match result.recv_timeout(stall.patience) {
            Ok(result) => return Ok(result),
            Err(_) => stall.report(step),
        }
    }
    result.recv().map_err(|_| Error::Protocol(format!("{step}: the call did not return")))
}

extern "C" fn note_loss(
    _: usize,
    _: c_int,
    _: Opaque,
    _: Opaque,
    _: usize,
    _: Opaque,
    _: usize,
    handled: Option<Handled>,
    context: Opaque,
) {
    SERVER_LOST.store(true, Ordering::Relaxed);
    if let Some(handled) = handled {
        // SAFETY: a handler must hand its context back once, here with success and no results.
        unsafe { handled(0, null_mut(), 0, null_mut(), null_mut(), context) };
    }
}

fn full_key(key: &str) -> CString {
    CString::new(format!("mpi-lite.{key}")).unwrap_or_default()
}

impl Bootstrap for Client {
    fn rank(&self) -> u32 {
        self.me.rank
    }

    fn size(&self) -> u32 {
        self.size
    }

    fn app_number(&self) -> u32 {
        self.app_number
    }

    fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        check_entry(key, value)?;
        let value = Value {
            kind: BYTE_OBJECT,
            data: Data { bytes: Bytes { start: value.as_ptr(), len: value.len() } },
        };
        // SAFETY: the call copies the key and the value.
        self.check(unsafe { (self.api.put)(GLOBAL, full_key(key).as_ptr(), &value) }, "publishing an address")
    }

    fn barrier(&self, step: &str) -> Result<()> {
        let api = self.api;
        // SAFETY: no processes means the whole job, and the directive outlives the call.
        let fence = move || unsafe {
            match (api.commit)() {
                0 => (api.fence)(null(), 0, &Info::enabled(c"pmix.collect"), 1),
                status => status,
            }
        };
        self.check(watched(self.stall.in_barrier(), step, fence)?, step)
    }

    fn get(&self, rank: u32, key: &str) -> Result<Vec<u8>> {
        check_entry(key, &[])?;
        // SAFETY: `fetch` has checked the kind. The bytes are ours, from `malloc`, and null if there are none.
        self.fetch(rank, &full_key(key), BYTE_OBJECT, |data| unsafe {
            let Bytes { start, len } = data.bytes;
            let bytes = if start.is_null() { Vec::new() } else { slice::from_raw_parts(start, len).to_vec() };
            libc::free(start.cast_mut().cast());
            bytes
        })
    }

    fn notice(&self) -> Option<Notice> {
        (SERVER_LOST.load(Ordering::Relaxed) && !self.finalized.load(Ordering::Relaxed))
            .then_some(Notice::Ended)
    }

    fn describe(&self, _state: &[u8]) {}

    fn finalize(&self) -> Result<()> {
        self.finalized.store(true, Ordering::Relaxed);
        let (api, step) = (self.api, "leaving the launcher's PMIx server");
        // SAFETY: there are no directives.
        self.check(watched(Some(self.stall), step, move || unsafe { (api.finalize)(null(), 0) })?, step)
    }

    fn abort(&self, status: i32, message: &str) -> ! {
        process::announce_foreign_abort(self.me.rank, status, message);
        let (api, code) = (self.api, exit_status(status).into());
        // SAFETY: no processes means the whole job, and the message is static.
        let _ = in_background(move || unsafe { (api.abort)(code, c"".as_ptr(), null(), 0) })
            .map(|done| done.recv_timeout(ABORTING));
        process::exit(status)
    }
}
