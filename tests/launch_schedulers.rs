//! `mpi-lite run` and `doctor` with the files and variables of PBS, Grid Engine and others.
//!
//! The hosts are addresses, so no name is looked up, and `--dry-run` contacts nobody.

mod support;

use support::Outcome;
use support::shell::{assert_fails, shell};

/// Runs `command` with `variables`, and a file `hosts` of `text` in which `<1>` is the first host.
fn with(variables: &str, text: &str, command: &str) -> Outcome {
    let text = text.replace('<', "198.51.100.").replace('>', "");
    shell(&format!("unset KUBERNETES_SERVICE_HOST; printf '{text}' >hosts; {variables} mpi-lite {command}"))
}

/// The number of each rank's host.
fn placement(variables: &str, text: &str, options: &str) -> String {
    let outcome = with(variables, text, &format!("run --dry-run {options} true"));
    assert_eq!(outcome.stderr, "");
    outcome.success().lines().filter_map(|row| row.split(',').next()?.chars().last()).collect()
}

#[test]
fn each_schedulers_file_places_ranks() {
    const OPEN_MPI: &str = "K_MPI_JOB_ROLE=launcher OMPI_MCA_orte_default_hostfile=hosts";
    const INTEL: &str = "K_MPI_JOB_ROLE=launcher I_MPI_HYDRA_HOST_FILE=hosts";
    for (variables, text, expected) in [
        ("PBS_NODEFILE=hosts", r"<1>\n<1>\n<2>\n<1>\n", "1121"),
        ("PBS_NODEFILE=hosts", r"\xef\xbb\xbf<1>\r\n\r\n<2>\r\n", "12"),
        (
            "PE_HOSTFILE=hosts",
            r"<1> 2 all.q@a UNDEFINED\n<2> 1 all.q@b 0,0:0,1\n<1> 1 b.q@a UNDEFINED\n",
            "1121",
        ),
        ("PE_HOSTFILE=hosts", r"\xef\xbb\xbf<1>\t2\tall.q\r\n\r\n<2> 1\r\n", "112"),
        (&format!("{OPEN_MPI} OMPI_MCA_orte_set_default_slots=3"), r"<1> slots=2\n<2> slots=2\n", "1122"),
        (&format!("{OPEN_MPI} OMPI_MCA_orte_set_default_slots=3"), r"<1>\n<2>\n", "111222"),
        (&format!("{INTEL} I_MPI_PERHOST=2"), r"<1>:2\n<2>:2\n", "1122"),
        (&format!("{INTEL} I_MPI_PERHOST=2"), r"<1>\n<2>\n", "1122"),
        ("K_MPI_JOB_ROLE=launcher HYDRA_HOST_FILE=hosts", r"<1>:1\n<2>:2\n", "122"),
    ] {
        assert_eq!(placement(variables, text, ""), expected, "{variables} {text}");
        let summary = format!("(hosts: 2, slots: {})", expected.len());
        assert!(with(variables, text, "doctor").stdout.contains(&summary), "{variables} {text}");
    }
}

/// A stand-in for ssh, which runs `script` and contacts nobody.
fn with_ssh(script: &str, variables: &str, options: &str) -> Outcome {
    let setup =
        format!("printf '#!/bin/bash\\n%s\\n' '{script}' >ssh; chmod +x ssh; PATH=$PWD:$PATH {variables}");
    with(&setup, "<1>", &format!("run {options} true"))
}

#[test]
fn ssh_gets_the_arguments_of_the_mpi_operator() {
    let show = r#"echo "[$*]" >&2"#;
    for (file, arguments) in [
        ("OMPI_MCA_orte_default_hostfile", "OMPI_MCA_plm_rsh_args"),
        ("I_MPI_HYDRA_HOST_FILE", "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS"),
        ("HYDRA_HOST_FILE", "HYDRA_LAUNCH_EXTRA_ARGS"),
    ] {
        let pod = format!("K_MPI_JOB_ROLE=launcher {file}=hosts {arguments}='-o ConnectionAttempts=10'");
        assert_fails(&with_ssh(show, &pod, ""), 70, &[" -o ConnectionAttempts=10 198.51.100.1 "]);
        assert_fails(&with_ssh(show, &pod, "--launcher-exec ssh"), 70, &["[198.51.100.1 "]);
        assert_fails(&with_ssh(show, &format!("{pod}\\'"), ""), 1, &[arguments, "quote"]);
    }
}

#[test]
fn an_agent_names_both_versions_if_they_differ() {
    let outcome = with_ssh("mpi-lite --agent 0.1.0 30000", "", "-f hosts");
    let parts =
        ["198.51.100.1: cannot start an agent", "+protocol.", "the launcher is 0.1.0: install the same"];
    assert!(
        outcome.status == Some(70) && parts.iter().all(|part| outcome.stderr.contains(part)),
        "{outcome:?}"
    );
}

#[test]
fn options_and_slurm_come_before_the_file() {
    let placement =
        |variables, options| placement(&format!("PBS_NODEFILE=hosts {variables}"), r"<1>\n<1>\n<2>", options);
    assert_eq!(placement("", "-N 1"), "12");
    assert_eq!(placement("", "-H 198.51.100.2:2"), "22");
    assert_eq!(placement("SLURM_JOB_ID=1 SLURM_JOB_NODELIST=n[7-8]", ""), "78");
}

#[test]
fn a_broken_file_is_named_with_its_variable_and_line() {
    for (variables, text, cause) in [
        ("PBS_NODEFILE=hosts", r"<1>\n-oProxyCommand=x\n", "PBS_NODEFILE: hosts:2: "),
        ("PE_HOSTFILE=hosts", r"<1> all.q\n", "PE_HOSTFILE: hosts:1: its slots: `all.q`"),
        (
            "K_MPI_JOB_ROLE=launcher I_MPI_HYDRA_HOST_FILE=hosts I_MPI_PERHOST=all",
            "<1>",
            "I_MPI_PERHOST: `all`",
        ),
    ] {
        assert_fails(&with(variables, text, "run --dry-run true"), 1, &[cause]);
        let doctor = with(variables, text, "doctor");
        assert!(doctor.status == Some(1) && doctor.stdout.contains(cause), "{doctor:?}");
    }
}

#[test]
fn hosts_that_are_not_read_earn_a_line_that_says_what_to_do() {
    for (variables, parts) in [
        ("OAR_NODEFILE=hosts", ["OAR are not supported", "-f \"$OAR_NODEFILE\""]),
        ("FLUX_URI=local://none", ["Flux", "`flux run`"]),
        ("_CONDOR_NPROCS=2", ["HTCondor", "-H or -f"]),
        ("PBS_NODEFILE=absent", ["absent (PBS_NODEFILE) is missing", "-H or -f"]),
        ("HYDRA_HOST_FILE=hosts", ["All ranks run on this host", "-f \"$HYDRA_HOST_FILE\""]),
    ] {
        let job = with(variables, "<1>", "run -n 2 echo ran");
        assert_fails(&job, 0, &parts);
        assert_eq!(job.stdout, "ran\nran\n");
        let advice = job.stderr.trim().trim_start_matches("mpi-lite: ");
        assert!(with(variables, "<1>", "doctor").stdout.contains(advice), "{variables}");
        assert_eq!(placement(variables, "<1>", "-f hosts -n 2"), "11");
    }
    for variables in ["_CONDOR_NPROCS=1", "OAR_NODEFILE=hosts MPI_LITE_RANK=0"] {
        assert_eq!(with(variables, "<1>", "run -n 2 true").stderr, "");
    }
}
