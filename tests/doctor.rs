//! `mpi-lite doctor` on a host, as a job and on real binaries; and the command's help, man pages and completions.

mod support;

use serde_json::{Value, json};
use support::shell::{assert_fails, cluster, lacks_cluster, lacks_cluster_with, shell};
use support::{Outcome, peer_home, prefix, skipped_without};

/// `main.c` makes one call outside the subset, and `solver.c` another.
const SOURCES: &str = r#"
set -e
printf '#include <mpi.h>\nint solve(void) { return MPI_Close_port(0); }\n' >solver.c
printf '#include <mpi.h>\nint main(void) { MPI_Init(0, 0); MPI_Barrier(MPI_COMM_WORLD);
    return PMPI_Pready(0, MPI_REQUEST_NULL); }\n' >main.c
"#;

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}

#[track_caller]
fn report(outcome: &Outcome, status: i32) -> Value {
    assert_eq!(outcome.status, Some(status), "{outcome:#?}");
    serde_json::from_str(&outcome.stdout).unwrap()
}

/// One field of each entry of a list.
fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|entry| entry[field].clone()).collect()
}

/// Runs a script after [`SOURCES`], with the installed tree first on `PATH`.
fn with_sources(script: &str) -> Outcome {
    shell(&format!("PATH='{}/bin':$PATH; unset LD_LIBRARY_PATH{SOURCES}{script}", prefix().display()))
}

/// Shell words that set `$home` to one of conda-forge's MPIs, and make its wrappers use `cc`.
fn peer(name: &str) -> Option<String> {
    let home = peer_home(name);
    (!skipped_without(name, home.exists()))
        .then(|| format!("export home='{}' MPICH_CC=cc OMPI_CC=cc", home.display()))
}

#[test]
fn a_host_shows_its_real_cpus_limits_and_settings() {
    let script = "cpu=$(sed -n 's/^Cpus_allowed_list:.*[^0-9]//p' /proc/self/status); echo $cpu >&2
        ulimit -n 200; MPI_LITE_TRANSPORT=shm taskset -c $cpu mpi-lite doctor --json";
    let outcome = shell(script);
    let report = report(&outcome, 0);
    let host = &report["hosts"][0];
    assert_eq!(report["launcher"], "none");
    assert_eq!(host["cpus"].to_string(), format!("[{}]", outcome.stderr.trim()));
    assert_eq!(host["limits"][0]["hard"], 200);
    assert_eq!(host["settings"]["MPI_LITE_TRANSPORT"]["value"], "shm");
    assert_eq!(each(&host["transports"], "used"), json!([true, false, false, false]));
    assert_has(&report["findings"].to_string(), &["Only 200 files", "ulimit -Hn"]);
}

#[test]
fn what_would_stop_a_job_is_a_problem_with_a_remedy() {
    for (setup, parts) in [
        ("export MPI_LITE_PORTS=low", ["MPI_LITE_PORTS=low", "such as 4100-4199"]),
        (
            "export MPI_LITE_TRANSPORT=verbs MPI_LITE_INTERFACES=absent0",
            ["verbs does not work", "unset that"],
        ),
        ("ulimit -f 1", ["shm does not work", "`ulimit -f`"]),
    ] {
        let outcome = shell(&format!("{setup}; mpi-lite doctor"));
        assert_eq!(outcome.status, Some(1), "{outcome:#?}");
        assert_has(&outcome.stdout[outcome.stdout.find("problem on").unwrap()..], &parts);
    }
    assert_has(&shell("MPI_LITE_TIMEOUTS=3 mpi-lite doctor").success(), &["did you mean MPI_LITE_TIMEOUT?"]);
}

#[test]
fn a_job_on_one_host_prints_once() {
    let text = shell("mpi-lite run -n 3 mpi-lite doctor").success();
    assert_has(&text, &["mpi-lite run (PMI-1)", "ranks 0-2"]);
    assert!(!text.contains("other MPIs"), "{text}");
    assert_eq!((text.matches("launcher").count(), text.matches("shm  latency").count()), (1, 1), "{text}");
    assert_eq!(shell("mpi-lite run -n 3 mpi-lite doctor sh").success().matches("built for").count(), 1);
}

#[test]
fn two_hosts_show_their_interfaces_and_each_path() {
    if lacks_cluster_with("slurmd") {
        return;
    }
    for start in
        ["mpi-lite run --launcher-exec on -H node1:2,node2:2", "srun -N2 --ntasks-per-node=2 --mpi=pmix"]
    {
        let setup: &[&str] = if start.starts_with("srun") { &["--slurm"] } else { &[] };
        let report = report(&cluster(setup, &format!("{start} mpi-lite doctor --json")), 0);
        assert_eq!(each(&report["hosts"], "ranks"), json!([[0, 1], [2, 3]]));
        let interfaces = &report["hosts"][1]["interfaces"];
        assert_eq!(
            (&interfaces[0]["address"], &interfaces[0]["used"]),
            (&json!("10.77.0.2/24"), &json!(true))
        );
        assert_has(interfaces[1]["verdict"].as_str().unwrap(), &["skipped", "bridge"]);
        let paths = &report["paths"];
        assert_eq!(each(paths, "from"), json!(["node1", "node1", "node2"]));
        assert_eq!(each(paths, "to"), json!(["node1", "node2", "node2"]));
        assert_eq!(each(paths, "transport"), json!(["shm", "tcp", "shm"]));
        let figures = ["latency_us", "bandwidth_mb_per_s", "bandwidth_back_mb_per_s"];
        assert!(figures.iter().all(|figure| paths[1][figure].as_f64() > Some(0.0)));
        assert_eq!(each(&paths[1]["checks"], "fault"), Value::from(vec![Value::Null; 8]));
        assert_eq!(each(&paths[1]["links"][1], "name"), json!(["eth0"]));
    }
}

#[test]
fn each_link_that_a_rank_uses_is_tested() {
    if lacks_cluster() {
        return;
    }
    let script = "mpi-lite run --launcher-exec on -H node1:2,node2:2 mpi-lite doctor --json";
    let report = report(&cluster(&["--links", "2"], script), 0);
    let between = report["paths"].as_array().unwrap().iter().filter(|path| path["within_host"] == false);
    let links = Value::from_iter(between.map(|path| each(&path["links"][0], "name")));
    assert_eq!(links, json!([["eth0"], ["eth1"]]));
}

#[test]
fn every_pair_of_hosts_is_tested_once() {
    if lacks_cluster() {
        return;
    }
    // A rank that cannot share memory is a host of its own.
    let script = "mpi-lite run -n 4 unshare --uts sh -c \
        'hostname h$MPI_LITE_RANK; ulimit -f 0; exec mpi-lite doctor --json'";
    let report = report(&cluster(&[], script), 1);
    let name = |path: &Value| ["from", "to"].map(|end| path[end].as_str().unwrap()).concat();
    let mut pairs: Vec<_> = report["paths"].as_array().unwrap().iter().map(name).collect();
    pairs.sort();
    assert_eq!(pairs, ["h0h1", "h0h2", "h0h3", "h1h2", "h1h3", "h2h3"]);
    assert_eq!(report["findings"][0]["hosts"], json!(["h0", "h1", "h2", "h3"]));
}

#[test]
fn a_broken_path_is_named_once_after_the_hosts() {
    if lacks_cluster() {
        return;
    }
    let script = "on node2 ip link set eth0 down
        MPI_LITE_TIMEOUT=2 mpi-lite run --launcher-exec on -H node1,node2 mpi-lite doctor";
    let outcome = cluster(&[], script);
    assert_fails(&outcome, 70, &["cannot reach"]);
    assert_has(&outcome.stdout, &["node2, rank 1", "link is down"]);
    assert_eq!(outcome.stderr.matches("rank 0 on node1").count(), 1, "{outcome:#?}");
}

#[test]
fn calls_outside_the_subset_are_found_also_in_libraries() {
    let script = r#"mkdir bin; mpicc -shared -fPIC solver.c -o libsolver.so
        mpicc -s main.c -Wl,--no-as-needed,-rpath,'$ORIGIN/..' -L. -lsolver -o bin/app
        PATH=$PWD/bin:$PATH mpi-lite doctor --json app"#;
    let report = report(&with_sources(script), 0);
    assert_eq!(report["built_for"], "standard-abi");
    assert_eq!(each(&report["mpi_libraries"], "is_mpi_lite"), json!([true]));
    assert_eq!(report["calls_in_subset"], json!(["MPI_Barrier", "MPI_Init"]));
    assert_eq!(each(&report["calls_outside_subset"], "name"), json!(["MPI_Close_port", "MPI_Pready"]));
    assert_eq!(each(&report["calls_outside_subset"], "called_by"), json!([["libsolver.so"], ["app"]]));
}

#[test]
fn programs_of_other_abis_need_a_flag_or_a_rebuild() {
    for (name, built_for, status, advice) in [
        ("mpich", "mpich", 0, ["no rebuild", "bin/mpiexec --abi mpich app"]),
        ("openmpi", "open-mpi", 1, ["Rebuild app", "bin/mpicc"]),
    ] {
        let Some(peer) = peer(name) else { continue };
        let outcome =
            with_sources(&format!("{peer}; $home/bin/mpicc main.c -o app; mpi-lite doctor --json app"));
        let report = report(&outcome, status);
        assert_eq!(report["built_for"], built_for);
        assert_eq!(each(&report["calls_outside_subset"], "name"), json!(["MPI_Pready"]));
        assert_has(&report["findings"].to_string(), &advice);
    }
}

#[test]
fn the_advice_for_a_standard_abi_program_makes_it_run_on_mpi_lite() {
    let Some(peer) = peer("mpich") else { return };
    let script = r#"
        for tags in enable disable; do
            $home/bin/mpicc_abi main.c -Wl,-rpath,$home/lib,--$tags-new-dtags -o app
            setting=$(mpi-lite doctor app | sed -n 's/.*another MPI. Run it with \([^ ]*\).*/\1/p')
            echo "${setting%%=*}"
            env "$setting" ./app 2>&1 | grep -o 'not supported by mpi-lite' || true
        done"#;
    let expected = "LD_LIBRARY_PATH\nnot supported by mpi-lite\nLD_PRELOAD\nnot supported by mpi-lite\n";
    assert_eq!(with_sources(&format!("{peer}{script}")).success(), expected);
}

#[test]
fn static_fortran_and_plain_programs_are_told_apart() {
    let script = r#"
        echo 'int PMPI_Init(void) { return 0; } int main(void) { return PMPI_Init(); }' | cc -static -xc - -o static
        echo 'void mpi_open_port_f08_(void); void work(void) { mpi_open_port_f08_(); }' >work.c
        cc -shared -fPIC work.c -o fortran.so -Wl,-soname,libmpi_abi.so.0
        cc -shared -fPIC work.c -o early.so -Wl,--no-as-needed ./fortran.so
        for program in static fortran.so early.so sh mpi-lite; do mpi-lite doctor $program || echo refused $program; done"#;
    let text = with_sources(script).success();
    assert_has(
        &text,
        &[
            "linked statically",
            "refused static",
            "MPI_Open_port",
            "mpifort",
            "MPICH 5.0.0 and 5.0.1",
            "refused fortran.so",
            "no MPI\n",
            "built in",
        ],
    );
}

#[test]
fn a_file_that_is_no_program_is_refused_with_the_cause() {
    for (making, cause) in [
        (":", "No such file"),
        ("mkfifo app", "not a file"),
        ("echo '#!/bin/sh' >app", "a script"),
        (": >app", "not an ELF"),
        ("head -c 200 /bin/sh >app", "damaged"),
    ] {
        assert_fails(&shell(&format!("{making}; mpi-lite doctor ./app")), 1, &["./app", cause]);
    }
}

#[test]
fn colours_are_for_terminals_and_yield_to_no_color() {
    for words in ["doctor", "--help"] {
        let shown = |variables: &str| {
            shell(&format!("env -u NO_COLOR TERM=xterm {variables} script -qec 'mpi-lite {words}' /dev/null"))
                .success()
        };
        assert!(shown("").contains('\x1b') && !shown("NO_COLOR=1").contains('\x1b'));
        assert!(!shell(&format!("mpi-lite {words}")).success().contains('\x1b'));
    }
}

#[test]
fn each_subcommand_has_examples_a_man_page_and_completions() {
    let share = prefix().join("share");
    for words in ["", "run", "bench", "doctor", "completions"] {
        assert_has(&shell(&format!("mpi-lite help {words}")).success(), &["Examples:"]);
        let page = format!("mpi-lite {words}").trim().replace(' ', "-");
        assert_has(
            &std::fs::read_to_string(share.join(format!("man/man1/{page}.1"))).unwrap(),
            &[".SH EXAMPLES"],
        );
    }
    let script = format!(
        r#"set +u; source '{}/bash-completion/completions/mpi-lite'; read -ra spec < <(complete -p mpi-lite)
        COMP_WORDS=(mpi-lite run --hostf) COMP_CWORD=2; "${{spec[-2]}}" mpi-lite --hostf run; echo "${{COMPREPLY[@]}}""#,
        share.display()
    );
    assert_eq!(shell(&script).success(), "--hostfile\n");
}
