//! Finding out what started this process, and joining its job.

use std::env;
use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::io::{FdFlags, fcntl_setfd};

use crate::{Bootstrap, Error, Result, Settings, pmi, pmix, stdio, threads};

/// The variables that make a process a rank. A rank sets them to [`TAKEN`] for its children.
const IDENTITY: [&str; 2] = ["PMI_FD", "PMIX_NAMESPACE"];
const TAKEN: &str = "-1";

/// A variable that `mpi-lite run` gives to ranks, so that Open MPI's `MPI_Init` fails instead of running alone.
///
/// It selects a component that does not exist, and Open MPI prints that name. A comma would end the name.
/// This long form of the variable takes precedence over a user's `OMPI_MCA_pml`.
pub const OPEN_MPI_GUARD: (&str, &str) = (
    "OMPI_MCA_ompi_pml",
    "(mpi-lite started this program but it uses Open MPI: each rank would run alone. Rebuild it with \
     mpi-lite's mpicc or start it with Open MPI's mpirun. To run alone unset OMPI_MCA_ompi_pml)",
);

/// Variables in which launchers give the number of ranks, and what to do if they offer no way to join.
const SIZES: [(&str, &str); 7] = [
    ("MPI_LITE_SIZE", "keep PMI_FD in the environment of the program"),
    ("PMI_SIZE", "keep PMI_FD in the environment, or use `mpi-lite run` or `srun --mpi=pmi2`"),
    ("OMPI_COMM_WORLD_SIZE", "keep the PMIX_* variables, or use `mpi-lite run`"),
    ("MV2_COMM_WORLD_SIZE", "use `mpi-lite run`"),
    ("JSM_NAMESPACE_SIZE", "use `mpi-lite run`"),
    ("FLUX_JOB_SIZE", "use `flux run -o pmi=simple`"),
    ("SLURM_STEP_NUM_TASKS", "use `srun --mpi=pmi2`, `srun --mpi=pmix` or `mpi-lite run`"),
];

/// What started this process, as its environment tells.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Launcher {
    /// Nothing did, or a rank did: this is a job of one rank.
    None,
    /// `mpi-lite run`, Hydra or `srun --mpi=pmi2`.
    Pmi {
        /// The inherited socket.
        descriptor: RawFd,
        /// This process's number.
        rank: u32,
        /// The number of processes.
        size: u32,
    },
    /// `srun --mpi=pmix` or `prterun`.
    Pmix {
        /// This process's number.
        rank: u32,
    },
}

impl Launcher {
    /// Looks at the environment. One of several processes that have no way to meet is an error.
    pub fn detect() -> Result<Self> {
        Self::from_variables(|name| env::var(name).ok())
    }

    fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let refusal = |variable, message| Error::Environment { variable, message };
        let number = |name: &'static str| {
            let value = variable(name).unwrap_or_default();
            let number = value.parse().ok().filter(|&number| i32::try_from(number).is_ok());
            number.ok_or_else(|| {
                refusal(name, format!("the launcher set {name} to {value:?}, which is not a number"))
            })
        };
        let [pmi, pmix] = IDENTITY.map(|name| variable(name).map(|value| value != TAKEN));
        if pmi == Some(true) {
            let (rank, size): (u32, u32) = (number("PMI_RANK")?, number("PMI_SIZE")?);
            if rank >= size {
                return Err(refusal(
                    "PMI_RANK",
                    format!("the launcher set PMI_RANK={rank} but PMI_SIZE={size}"),
                ));
            }
            return Ok(Self::Pmi { descriptor: number("PMI_FD")? as RawFd, rank, size });
        }
        if pmix == Some(true) {
            return Ok(Self::Pmix { rank: number("PMIX_RANK")? });
        }
        let child_of_rank = pmi.or(pmix).is_some();
        // In this mode Hydra does not tell the size.
        if !child_of_rank && variable("PMI_PORT").and(variable("PMI_ID")).is_some() {
            return Err(refusal(
                "PMI_PORT",
                "the launcher offers PMI only on a port (PMI_PORT), so each process would run alone as rank 0: \
                 use Hydra without -pmi-port, or `mpi-lite run`. To run alone, unset PMI_PORT"
                    .to_owned(),
            ));
        }
        // `srun --pty` gives one shell, however many tasks the step has.
        let is_shell = |name: &str| name.starts_with("SLURM") && variable("SLURM_PTY_PORT").is_some();
        for (name, remedy) in SIZES {
            if let Ok(size @ 2..) = number(name)
                && !child_of_rank
                && !is_shell(name)
            {
                return Err(refusal(
                    name,
                    format!(
                        "this is one of {size} processes ({name}={size}), but their launcher offers neither PMI \
                     nor PMIx, so each would run alone as rank 0: {remedy}. To run alone, unset {name}"
                    ),
                ));
            }
        }
        Ok(Self::None)
    }
}

/// Joins the job that this process was started in. With no launcher, that is a job of one rank.
pub fn join(settings: &Settings) -> Result<Arc<dyn Bootstrap>> {
    static JOINED: AtomicBool = AtomicBool::new(false);
    stdio::occupy_closed_descriptors();
    let launcher = Launcher::detect()?;
    let launched = launcher != Launcher::None;
    if JOINED.fetch_or(launched, Ordering::SeqCst) {
        return Err(Error::AlreadyJoined);
    }
    let bootstrap: Arc<dyn Bootstrap> = match launcher {
        Launcher::None => threads::singleton(),
        Launcher::Pmi { descriptor, rank, size } => {
            Arc::new(pmi::Client::connect(adopt(descriptor)?, rank, size, settings)?)
        }
        Launcher::Pmix { rank } => Arc::new(pmix::Client::connect(rank, settings)?),
    };
    if launched {
        hide_identity_from_children();
        stdio::buffer_stdout_by_line();
    }
    if bootstrap.rank() == 0 {
        settings.warnings.iter().for_each(|warning| stdio::say(warning));
    }
    Ok(bootstrap)
}

fn adopt(descriptor: RawFd) -> Result<OwnedFd> {
    // SAFETY: the number is not negative, and if it is not open the calls merely fail.
    let socket = unsafe { BorrowedFd::borrow_raw(descriptor) };
    rustix::net::getsockname(socket)
        .and_then(|_| fcntl_setfd(socket, FdFlags::CLOEXEC))
        .map_err(|error| Error::PmiDescriptor { descriptor, source: error.into() })?;
    // SAFETY: the launcher opened it for this one use, and `join` gets here once.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor) })
}

fn hide_identity_from_children() {
    let taken = IDENTITY.into_iter().filter(|name| env::var_os(name).is_some());
    // A rank's children are no ranks, so they may use Open MPI.
    let (guard, refusal) = OPEN_MPI_GUARD;
    let lifted = env::var_os(guard)
        .filter(|value| value == refusal)
        .map(|_| (guard, env::var_os("OMPI_MCA_pml").unwrap_or_default()));
    for (name, value) in taken.map(|name| (name, TAKEN.into())).chain(lifted) {
        // SAFETY: replacing an inherited variable swaps one pointer and frees nothing, so a thread
        // that reads the environment meanwhile sees the old value or the new.
        unsafe { env::set_var(name, value) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn detect(environment: &str) -> Result<Launcher> {
        let pairs = || environment.split(' ').filter_map(|pair| pair.split_once('='));
        Launcher::from_variables(|name| pairs().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned()))
    }

    #[test]
    fn launchers_are_told_apart() {
        let pmi = Launcher::Pmi { descriptor: 5, rank: 1, size: 2 };
        assert_eq!(detect("PMI_FD=5 PMI_RANK=1 PMI_SIZE=2 PMIX_NAMESPACE=outer").unwrap(), pmi);
        assert_eq!(detect("PMI_FD=-1 PMIX_NAMESPACE=job PMIX_RANK=3").unwrap(), Launcher::Pmix { rank: 3 });
        assert!(detect("PMI_FD=5 PMI_RANK=2 PMI_SIZE=2").is_err());
    }

    #[test]
    fn shells_and_children_of_ranks_run_alone() {
        for environment in [
            "SLURM_NTASKS=4 SLURM_PROCID=0",
            "SLURM_STEP_NUM_TASKS=1",
            "SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=4000",
            "PMI_FD=-1 PMI_SIZE=4 SLURM_STEP_NUM_TASKS=4",
        ] {
            assert_eq!(detect(environment).unwrap(), Launcher::None, "{environment}");
        }
    }

    #[test]
    fn a_launcher_without_pmi_is_refused() {
        assert!(detect("SLURM_STEP_NUM_TASKS=4").unwrap_err().to_string().contains("srun --mpi=pmi2"));
        assert!(
            detect("PMI_PORT=node1:4000 PMI_ID=1").unwrap_err().to_string().contains("without -pmi-port")
        );
        assert!(detect("OMPI_COMM_WORLD_SIZE=2").unwrap_err().to_string().contains("mpi-lite run"));
    }
}
