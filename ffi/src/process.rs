//! The one runtime of a C program: starting it, ending it, and what it knows.

use std::sync::atomic::AtomicI32;

use crate::prelude::*;

#[inline(always)]
pub fn require_running() -> Result {
    Ok(())
}

pub fn abort(status: i32, message: &str) -> ! {
    eprintln!("mpi-lite: {message}");
    std::process::exit(status)
}

pub fn predefined_attribute(key: c_int) -> Option<&'static AtomicI32> {
    (key == abi::LASTUSEDCODE).then_some(&crate::error_code::LAST_USED)
}

pub fn job_size() -> Option<usize> {
    None
}

pub fn thread_level_name() -> Option<&'static str> {
    None
}
