//! Opening and closing epochs, and flushing.

use raw::window::{Completion, LockKind};

use crate::entry::calls;
use crate::prelude::*;

/// Programs assert what the standard does not list for a call, and other libraries ignore that.
fn check_assertions(assertions: c_int) -> Result {
    let known =
        abi::MODE_NOCHECK | abi::MODE_NOPRECEDE | abi::MODE_NOPUT | abi::MODE_NOSTORE | abi::MODE_NOSUCCEED;
    ensure!(
        assertions & !known == 0,
        ERR_ASSERT,
        "{assertions} is not a sum of the MPI_MODE constants for windows"
    );
    Ok(())
}

calls!(
    fn Win_fence(assertions: c_int, window: Win) {
        check_assertions(assertions)?;
        Ok(window.get()?.raw.fence(assertions & abi::MODE_NOSUCCEED == 0)?)
    }

    fn Win_post(origins: Group, assertions: c_int, window: Win) {
        check_assertions(assertions)?;
        Ok(window.get()?.raw.post(origins.peek()?)?)
    }

    fn Win_start(targets: Group, assertions: c_int, window: Win) {
        check_assertions(assertions)?;
        Ok(window.get()?.raw.start(&*targets.get()?)?)
    }

    fn Win_complete(window: Win) {
        Ok(window.get()?.raw.complete()?)
    }

    fn Win_wait(window: Win) {
        Ok(window.get()?.raw.wait()?)
    }

    fn Win_test(window: Win, is_over: Out<c_int>) {
        is_over.checked()?.set(window.get()?.raw.test()?.into())
    }

    fn Win_lock(kind: c_int, rank: c_int, assertions: c_int, window: Win) {
        let window = window.get()?;
        let kind = match kind {
            abi::LOCK_EXCLUSIVE => LockKind::Exclusive,
            abi::LOCK_SHARED => LockKind::Shared,
            _ => return Err(failure!(ERR_LOCKTYPE, "{kind} is neither MPI_LOCK_EXCLUSIVE nor MPI_LOCK_SHARED")),
        };
        check_assertions(assertions)?;
        Ok(window.raw.lock(kind, rank, assertions & abi::MODE_NOCHECK == 0)?)
    }

    fn Win_unlock(rank: c_int, window: Win) {
        Ok(window.get()?.raw.unlock(rank)?)
    }

    fn Win_lock_all(assertions: c_int, window: Win) {
        check_assertions(assertions)?;
        Ok(window.get()?.raw.lock_all(assertions & abi::MODE_NOCHECK == 0)?)
    }

    fn Win_unlock_all(window: Win) {
        Ok(window.get()?.raw.unlock_all()?)
    }

    fn Win_flush(rank: c_int, window: Win) {
        Ok(window.get()?.raw.flush(rank, Completion::Remote)?)
    } fast_path {
        window.known()?.raw.flush_plain(rank).map(Ok)
    }

    fn Win_flush_local(rank: c_int, window: Win) {
        Ok(window.get()?.raw.flush(rank, Completion::Local)?)
    } fast_path {
        window.known()?.raw.flush_plain(rank).map(Ok)
    }

    fn Win_flush_all(window: Win) {
        Ok(window.get()?.raw.flush_all(Completion::Remote)?)
    }

    fn Win_flush_local_all(window: Win) {
        Ok(window.get()?.raw.flush_all(Completion::Local)?)
    }

    fn Win_sync(window: Win) {
        window.peek().map(|window| window.raw.sync())
    }
);
