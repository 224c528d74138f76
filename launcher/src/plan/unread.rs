//! What to tell a user whose job has hosts that the launcher does not read.

/// Variables that name a file which is read if it is there and lists a host.
const READ_FILES: [&str; 2] = ["PBS_NODEFILE", "PE_HOSTFILE"];
/// Schedulers that list the job's hosts in a file, and the variable that names it.
const OTHER_FILES: [(&str, &str); 4] = [
    ("OAR", "OAR_NODEFILE"),
    ("Cobalt", "COBALT_NODEFILE"),
    ("LoadLeveler", "LOADL_HOSTFILE"),
    ("Fujitsu's PJM", "PJM_O_NODEINF"),
];
/// Schedulers that give no such file, and the variable with the job's number of nodes.
const NODE_COUNTS: [(&str, &str); 2] =
    [("HTCondor", "_CONDOR_NPROCS"), ("AWS Batch", "AWS_BATCH_JOB_NUM_NODES")];
/// The default hostfiles of other launchers.
const FOREIGN_FILES: [&str; 4] = [
    "OMPI_MCA_orte_default_hostfile",
    "PRTE_MCA_prte_default_hostfile",
    "I_MPI_HYDRA_HOST_FILE",
    "HYDRA_HOST_FILE",
];

/// For an environment in which no allocation was found: why all ranks stay on this host, and what to do.
pub fn advice(variable: &dyn Fn(&str) -> Option<String>) -> Option<String> {
    const LIST_THEM: &str = "List the hosts with -H or -f";
    let is_set = |name: &&str| variable(name).is_some();
    let has_several = |name| variable(name).and_then(|count| count.trim().parse().ok()) > Some(1_u32);
    let unsupported = |scheduler| format!("the allocations of {scheduler} are not supported");
    let pass = |name| format!("Add -f \"${name}\"");
    let (cause, remedy) = if let Some(name) = READ_FILES.into_iter().find(is_set) {
        (format!("the file {:.200} ({name}) is missing or empty", variable(name)?), LIST_THEM.to_owned())
    } else if let Some((scheduler, name)) = OTHER_FILES.into_iter().find(|(_, name)| is_set(name)) {
        (unsupported(scheduler), pass(name))
    } else if let Some((scheduler, _)) = NODE_COUNTS.into_iter().find(|(_, name)| has_several(name)) {
        (unsupported(scheduler), LIST_THEM.to_owned())
    } else if is_set(&"FLUX_URI") {
        (unsupported("Flux"), format!("{LIST_THEM}, or start the program with `flux run`"))
    } else {
        let name = FOREIGN_FILES.into_iter().find(is_set)?;
        (format!("no hosts are taken from {name}"), pass(name))
    };
    Some(format!("All ranks run on this host, since {cause}. {remedy}."))
}
