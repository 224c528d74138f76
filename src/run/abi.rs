//! `--abi`: making programs that were built for another MPI load mpi-lite.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use mpi_lite::Failure;
use mpi_lite_launcher::Job;

use crate::doctor::{REDIRECTOR, installed};

/// With an auditor, the loader sizes static thread-local storage before it has seen the program's libraries.
/// Its usual reserve is too small for some, such as jemalloc. Every thread's stack pays for this one.
const STATIC_TLS: &str = "glibc.rtld.optional_static_tls=8192";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Abi {
    /// libmpi.so.12 and libmpifort.so.12
    Mpich,
}

impl Abi {
    /// Makes the redirector one of the loader's auditors.
    pub fn apply_to(self, job: &mut Job) -> Result<(), Failure> {
        let redirector = installed(REDIRECTOR).ok_or_else(|| {
            format!(
                "--abi mpich needs PREFIX/{REDIRECTOR}: run `make install`, and use the mpiexec in PREFIX/bin"
            )
        })?;
        // The loader would skip such a name in silence, and the program would run on its own MPI.
        let name = redirector.as_os_str().as_bytes();
        if name.contains(&b':') || name.len() >= 255 {
            let path = redirector.display();
            return Err(format!(
                "--abi mpich: the loader cannot take {path}. Move mpi-lite to a short path with no colon"
            )
            .into());
        }
        add(job, "LD_AUDIT", redirector.as_os_str());
        add(job, "GLIBC_TUNABLES", STATIC_TLS.as_ref());
        Ok(())
    }
}

/// Puts `entry` first in the list that each program would have had. Of two tunables, the later one prevails.
fn add(job: &mut Job, variable: &str, entry: &OsStr) {
    for program in &mut job.programs {
        let chosen = job.environment.iter().chain(&program.environment).rfind(|(name, _)| name == variable);
        let given =
            chosen.map(|(_, list)| list.clone()).or_else(|| env::var_os(variable)).unwrap_or_default();
        let mut list = entry.to_owned();
        for other in env::split_paths(&given).filter(|other| other != entry && other != "") {
            list.extend([":".as_ref(), other.as_os_str()]);
        }
        program.environment.push((variable.into(), list));
    }
}
