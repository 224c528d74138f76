//! How the process was started, as `MPI_INFO_ENV` and `MPI_Info_create_env` report it.

use std::env;
use std::ffi::OsString;
use std::sync::LazyLock;

use mpi_lite_bootstrap::{Launcher, host_name};

/// PMIx tells the size only once it is connected. The launchers that use it also set one of these.
const PMIX_SIZES: [&str; 2] = ["OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"];

pub struct Startup {
    pub command: Vec<OsString>,
    pub job_size: Option<u32>,
    pub host: String,
    pub directory: Option<OsString>,
}

/// The first call records the answer, so it is the same before, during and after MPI.
/// `MPI_Init` calls it before joining the job, which hides the launcher's variables.
pub fn get() -> &'static Startup {
    static STARTUP: LazyLock<Startup> = LazyLock::new(|| Startup {
        command: env::args_os().collect(),
        job_size: job_size(),
        host: host_name(),
        directory: env::current_dir().ok().map(OsString::from),
    });
    &STARTUP
}

fn job_size() -> Option<u32> {
    match Launcher::detect().ok()? {
        Launcher::None => Some(1),
        Launcher::Pmi { size, .. } => Some(size),
        Launcher::Pmix { .. } => PMIX_SIZES.iter().find_map(|name| env::var(name).ok()?.parse().ok()),
    }
}
