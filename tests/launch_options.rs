//! `mpi-lite run`: flags, hostfiles, placement and binding.

mod support;

use mpi_lite_launcher::{Level, Topology};
use support::shell::{assert_fails, shell, sorted};
use support::skipped_without;

/// In an allocation no name is looked up, and `--dry-run` contacts nobody.
const ALLOCATION: &str = "export SLURM_JOB_ID=1 SLURM_JOB_NODELIST=b,a SLURM_TASKS_PER_NODE=1,3";

/// The host of each rank, as a letter.
fn placement(setup: &str, options: &str) -> String {
    let rows = shell(&format!("{ALLOCATION}\n{setup}\nmpi-lite run --dry-run {options} true")).success();
    rows.lines().map(|row| row.split([' ', ',']).nth(3).unwrap()).collect()
}

#[test]
fn both_launchers_spellings_place_ranks() {
    for (options, expected) in [
        ("", "baaa"),
        ("-H a:2,b", "aab"),
        ("--host a,b,a", "aab"),
        ("-hosts a,b,a", "aba"),
        ("-hosts a,b -np 4", "abab"),
        ("-hosts a,b -ppn 2", "aabb"),
        ("--host=a:4,b:4 -N 1", "ab"),
        ("-host a:4,b:4 -n3 --allow-run-as-root --oversubscribe", "aaa"),
        ("-H a,b --display-map --do-not-launch --report-state-on-timeout -print-rank-map", "ab"),
        ("-H a:1,b:3 -map-by node", "abbb"),
        ("-H a,b --map-by ppr:3:node -n 4", "aaab"),
        ("-H a:2,b:2 -n 1 true : -n 2", "aab"),
        ("-H b -n 2 true : -H a", "bba"),
        ("-H a:2,b:2 --rank-by node", "abab"),
        ("-H a:2,b:2 --map-by node --rank-by slot", "aabb"),
        ("-H a:2,b:2 --map-by node -rank-by core -n 1 true : -n 3", "aabb"),
        ("-H a:2,b:2 --map-by slot:NOOVERSUBSCRIBE -n 4", "aabb"),
    ] {
        assert_eq!(placement("", options), expected, "{options}");
    }
}

#[test]
fn hostfiles_give_one_placement_however_they_were_saved() {
    for (flag, text) in [
        ("--hostfile", r"a slots=2\nb slots=1\n"),
        ("-f", r"a:2\nb"),
        ("-machinefile", r"\xef\xbb\xbf# rack 1\r\na\r\n\r\na\r\n\tme@b\tslots=1 max_slots=1 # old\r\n"),
    ] {
        assert_eq!(
            placement(&format!("printf \"{text}\" >hosts"), &format!("{flag} hosts")),
            "aab",
            "{text}"
        );
    }
}

#[test]
fn ranks_follow_the_order_of_a_file() {
    for (lines, options, expected) in [
        ("a b a b", "", "abab"),
        ("a b a b", "-n 3", "aba"),
        ("a b:2 a:2 b", "-n 8", "abbaabab"),
        ("a b a b", "-n 1 true : -n 2 true : -n 2", "ababa"),
        ("a b a b", "-ppn 2", "aabb"),
        ("a:2 b a b", "--map-by node", "ababa"),
        ("a b a b", "--rank-by slot", "aabb"),
    ] {
        let setup = format!(r"printf '%s\n' {lines} >hosts");
        assert_eq!(
            placement(&setup, &format!("-machinefile hosts {options}")),
            expected,
            "{lines} {options}"
        );
    }
    for variable in ["LSB_DJOB_HOSTFILE=hosts", "LSB_AFFINITY_HOSTFILE=hosts", "LSB_MCPU_HOSTS='a 1 b 2 a 1'"]
    {
        let setup = format!(r"unset SLURM_JOB_ID; printf '%s\n' a b b a >hosts; export {variable}");
        assert_eq!(placement(&setup, ""), "abba", "{variable}");
    }
}

#[test]
fn hosts_go_on_taking_turns_from_one_program_to_the_next() {
    for hosts in ["a:2,b:2,c:2", "a:1,b:3,c:2"] {
        let whole = placement("", &format!("-H {hosts} --map-by node -n 9"));
        assert!(whole.starts_with("abc"), "{whole}");
        for parts in ["-n 1 true : -n 8", "-n 2 true : -n 5 true : -n 2", "-n 4 true : -n 1 true : -n 4"] {
            assert_eq!(placement("", &format!("-H {hosts} --map-by node {parts}")), whole, "{hosts} {parts}");
        }
    }
    assert_eq!(placement("", "-H a:2 --map-by node -n 1 true : -H a:4,b:4 -n 3"), "abab");
}

#[test]
fn only_a_job_that_fills_its_allocation_is_bound() {
    let cpus = Topology::of_this_host().unwrap().cpus();
    if skipped_without("two CPUs", cpus.len() >= 2) {
        return;
    }
    let unbound = |ranks: u32| {
        let rows = shell(&format!(
            "export SLURM_JOB_ID=1 SLURM_JOB_NODELIST=a SLURMD_NODENAME=a
            export SLURM_TASKS_PER_NODE=2 SLURM_JOB_CPUS_PER_NODE=2 SLURM_CPUS_PER_TASK=1
            taskset -c {},{} mpi-lite run --dry-run -n {ranks} true",
            cpus[0], cpus[1]
        ));
        rows.success().matches("not bound").count()
    };
    assert_eq!([unbound(1), unbound(2)], [1, 0]);
}

#[test]
fn cores_decide_where_a_hostfile_gives_no_count_or_too_many() {
    let cores = Topology::of_this_host().unwrap().parts(Level::Core).len();
    let names = r"printf 'a\nb\n' >hosts";
    assert_eq!(placement(names, "-f hosts"), "a".repeat(cores) + &"b".repeat(cores));
    assert_eq!(placement(names, "-f hosts -n 3"), "aba");
    assert_eq!(placement(names, "-f hosts -ppn 1"), "ab");
    assert_eq!(placement(r"printf 'a\na\nb\n' >hosts", "-f hosts"), "aab");
    assert_eq!(placement("", &format!("-H a:2,b:2 --map-by slot:PE={cores}")), "ab");
    assert_eq!(placement("", &format!("-H a:2,b:2 --map-by slot:PE={cores} -n 2")), "ab");
}

#[test]
fn hydras_fork_lists_and_interface_are_understood() {
    let output = shell(&format!(
        r#"{ALLOCATION}; export A=1 B=2 C=3
        mpi-lite run -launcher fork -genvall -genvlist A,B -envlist C -iface lo \
            sh -c 'echo $MPI_LITE_LOCAL_RANK $A$B$C $MPI_LITE_INTERFACES'"#
    ));
    assert_eq!(sorted(&output.success()), ["0 123 lo", "1 123 lo", "2 123 lo", "3 123 lo"]);
}

#[test]
fn bad_requests_name_their_cause() {
    for (script, words) in [
        (r"printf 'a\n\nb slots=x\n' >hosts; mpi-lite run -f hosts true", &["hosts:3: ", "`x`"][..]),
        ("echo '# none' >hosts; mpi-lite run -f hosts true", &["hosts names no host"]),
        ("mpi-lite run -f missing true", &["missing", "No such file"]),
        ("mpi-lite run -f /dev/zero true", &["larger than"]),
        ("mpi-lite run --host=-oProxyCommand=x true", &["--host", "is not a name"]),
        ("echo localhost max_slots=2 >hosts; mpi-lite run -f hosts -n 3 true", &["max_slots allow 2"]),
        ("mpi-lite run -n 4000000000 true", &["from 1 to"]),
        ("mpi-lite run -n 1 --map-by slot:PE=9000 true", &["9000 cores"]),
        ("mpi-lite run -H localhost:2 -n 3 --map-by slot:NOOVERSUBSCRIBE true", &["do not fit in 2 slots"]),
        ("mpi-lite run -n 9000 -nooversubscribe true", &["NOOVERSUBSCRIBE"]),
        ("mpi-lite run -n 9000 --map-by slot:PE=1 true", &["would share cores", ":OVERSUBSCRIBE"]),
        ("mpi-lite run -iface 10.0.0.0/33 true", &["MPI_LITE_INTERFACES=10.0.0.0/33"]),
        ("mpi-lite run -n 2 --stdin 2 true", &["--stdin 2", "last rank is 1"]),
        ("touch log; mpi-lite run --output-filename log true", &["log/1/rank.0", "Not a directory"]),
        ("MPI_LITE_PORTS=9-1 mpi-lite run -n 4 true", &["MPI_LITE_PORTS=9-1"]),
        ("mpi-lite run true : -env MPI_LITE_PORTS 9-1 true", &["MPI_LITE_PORTS=9-1"]),
        ("ulimit -n 100; mpi-lite run -n 200 true", &["need 1032 open files", "100 are allowed"]),
    ] {
        assert_fails(&shell(script), 1, words);
    }
    assert_fails(&shell("mpi-lite run -n 3 ./missing"), 127, &["rank 0 on ", "./missing"]);
    assert_fails(&shell("mpi-lite run -wdir nowhere true"), 127, &["no directory", "nowhere"]);
}

#[test]
fn an_unknown_option_gets_only_a_tip_that_helps() {
    for (option, tip) in [
        ("-nq", "`mpi-lite run --help` lists the options"),
        ("--enable-recovery", "`mpi-lite run --help` lists the options"),
        ("-q4", "`mpi-lite run --help` lists the options"),
        ("--hostfle", "did you mean --hostfile?"),
        ("-machinfile", "did you mean -machinefile?"),
        ("--bynode", "use --map-by node"),
        ("-genvnone", "unset the variables before mpiexec"),
    ] {
        let outcome = shell(&format!("mpi-lite run -n 1 {option} 2 true"));
        assert_eq!(outcome.stderr, format!("mpi-lite: unknown option {option}: {tip}\n"));
        assert_eq!(outcome.status, Some(2));
    }
}

#[test]
fn each_program_gets_its_own_words_variables_and_directory() {
    let outcome = shell(
        r#"ln -s "$(type -P mpi-lite)" mpiexec; mkdir sub
        show='echo "$MPI_LITE_RANK/$MPI_LITE_SIZE/$MPI_LITE_LOCAL_RANK $A|$B|$C|${D-}|$(ls)|$0 $*"'
        ./mpiexec --mca btl self -mca pml ob1 -x 'A=a b' -genv B -1 -genv C=c=d -l -np 1 sh -c "$show" -n --help \
            : -env D '$d' -wdir sub sh -c "$show" '' | tr '\n' ' '"#,
    );
    assert_eq!(outcome.stderr, "mpi-lite: ignoring --mca btl, pml: these are settings of Open MPI\n");
    for line in ["[0] 0/2/0 a b|-1|c=d||mpiexec [0] sub|-n --help", "[1] 1/2/1 a b|-1|c=d|$d||  "] {
        assert!(outcome.stdout.contains(line), "{outcome:?}");
    }
}

#[test]
fn a_later_programs_export_is_its_own() {
    let script = "mpi-lite run -l -x A=1 printenv A : -x A=2 printenv A : printenv A";
    assert_eq!(sorted(&shell(script).success()), ["[0] 1", "[1] 2", "[2] 1"]);
}

#[test]
fn programs_share_one_world() {
    let output = shell("cp $PROGRAM here; mpi-lite run -n 2 here : -n 1 here | sed 's/ on .*,//'").success();
    assert_eq!(sorted(&output), ["0 of 3 program 0", "1 of 3 program 0", "2 of 3 program 1"]);
}

#[test]
fn a_bare_name_is_found_here_although_the_search_of_path_was_denied() {
    let script = r#"mkdir bin; touch bin/solver; ln -s "$(type -P echo)" solver
        PATH=$PWD/bin:$PATH mpi-lite run -n 1 solver found"#;
    assert_eq!(shell(script).success(), "found\n");
}

#[test]
fn a_misspelt_setting_is_named_once() {
    let outcome = shell("MPI_LITE_TRANSPROT=tcp mpi-lite run -n 3 $PROGRAM");
    assert_fails(&outcome, 0, &["did you mean MPI_LITE_TRANSPORT?"]);
}

#[test]
fn ranks_get_the_cpus_that_lsf_names_and_no_others() {
    let cpus = Topology::of_this_host().unwrap().cpus();
    if skipped_without("two CPUs", cpus.len() >= 2) {
        return;
    }
    let (first, last) = (cpus[0], cpus[cpus.len() - 1]);
    let run = |start: &str| {
        shell(&format!(
            r#"printf '%s\n' "$HOSTNAME {last}" "$HOSTNAME {first} 0 1" >affinity
            {start} -l --report-bindings awk '/Cpus_allowed_list/ {{ print $2 }}' /proc/self/status"#
        ))
    };
    let bound = run("LSB_AFFINITY_HOSTFILE=affinity mpi-lite run");
    assert_eq!(sorted(&bound.stdout), [format!("[0] {last}"), format!("[1] {first}")]);
    assert!(bound.stderr.lines().next().unwrap().ends_with(&format!("CPUs {last}")), "{bound:?}");

    let confined = run(&format!("LSB_AFFINITY_HOSTFILE=affinity taskset -c {last} mpi-lite run"));
    assert_eq!(sorted(&confined.stdout), [format!("[0] {last}"), format!("[1] {last}")]);
    assert!(confined.stderr.contains(&format!("CPUs {first} of LSB_AFFINITY_HOSTFILE")), "{confined:?}");

    let asked = run(&format!("taskset -c {last} mpi-lite run -n 1 --bind-to core"));
    assert!(asked.stdout == format!("[0] {last}\n") && asked.stderr.ends_with(&format!("CPUs {last}\n")));
    assert!(run("mpi-lite run -n 1").stderr.ends_with("not bound\n"));
}
