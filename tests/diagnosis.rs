//! What reports say about optimised programs: the lines of deadlocks and crashes, profiles, and debuggers.
//! `tests/rust_programs.rs` does the same for Rust.

mod support;

use std::path::Path;
use std::sync::OnceLock;

use mpi_lite::deadlock::STATUS;
use support::shell::{assert_fails, cluster, lacks_cluster_with, shell};
use support::{Outcome, ROOT, SCRATCH, command, lacks, marked_line, prefix, run, skipped_without};

const SOURCE: &str = "tests/c/diagnosis.c";
/// The ways to start four ranks on two hosts, each with its lab.
const TWO_HOSTS: [(&str, &str, &str); 2] =
    [("--ssh", "sshd", "mpi-lite run -H node1:2,node2:2"), ("--slurm", "slurmd", "srun -N2 -n4 --mpi=pmi2")];

/// Builds `source` with `-O2`, and gives the program's path in quotes.
fn optimised(compiler: &str, source: &str, name: &str, flags: &[&str]) -> String {
    let (program, source) = (Path::new(SCRATCH).join(name), Path::new(ROOT).join(source));
    let mut compiler = command(prefix().join("bin").join(compiler));
    compiler.args(["-O2", "-Wall", "-Wextra", "-Werror", "-pthread"]).args(flags).current_dir(SCRATCH);
    run(compiler.arg(source).arg("-o").arg(&program)).success();
    format!("'{}'", program.display())
}

fn program() -> &'static str {
    static PROGRAM: OnceLock<String> = OnceLock::new();
    PROGRAM.get_or_init(|| optimised("mpicc", SOURCE, "diagnosis", &["-g"]))
}

fn without_lines() -> &'static str {
    static PROGRAM: OnceLock<String> = OnceLock::new();
    PROGRAM.get_or_init(|| optimised("mpicc", SOURCE, "no-lines", &[]))
}

/// `function at FILE:LINE`, for the line with that mark.
fn frame(function: &str, mark: &str) -> String {
    format!("{function} at {}", marked_line(SOURCE, mark))
}

fn job(arguments: &str) -> Outcome {
    shell(&format!("ulimit -c 0; mpi-lite run {arguments}"))
}

#[track_caller]
fn assert_once(text: &str, parts: &[impl AsRef<str>]) {
    for part in parts.iter().map(AsRef::as_ref) {
        assert_eq!(text.matches(part).count(), 1, "{part:?} in:\n{text}");
    }
}

fn deadlock_stacks() -> [String; 2] {
    let sum = [frame("sum", "sum"), frame("step", "step"), frame("main", "main")].join("\n  ");
    [
        format!("\nranks 0,2-3 in MPI_Allreduce:\n  {sum}\n\n"),
        format!("\nrank 1 in MPI_Recv:\n  {}\n  main at", frame("receive", "receive")),
    ]
}

fn crash_stack() -> String {
    let frames = [frame("store", "store"), frame("crash", "crash")].join("\n  ");
    format!("signal 11 (SIGSEGV)\nfault address 0x10: no memory is mapped there\n  {frames}\n  main at")
}

/// Checks the counts and the late rank of a profile of four ranks.
#[track_caller]
fn assert_profile(text: &str) {
    // A row without its time and share.
    let rows =
        Vec::from_iter(text.lines().map(|row| Vec::from_iter(row.split_whitespace().skip(3)).join(" ")));
    for row in [
        "40 20.2 kB MPI_Send".to_owned(),
        format!("20 20.0 kB {}", frame("waste_time", "long send")),
        format!("20 200 B {}", frame("waste_time", "short send")),
        "40 20.2 kB MPI_Recv".to_owned(),
    ] {
        assert!(rows.contains(&row), "{row:?} in:\n{text}");
    }
    assert_once(text, &["profile: 4 ranks ran for", &frame("sum", "sum")]);
    let late = text.split_once("The others waited for these ranks").and_then(|(_, rest)| rest.lines().nth(1));
    assert!(late.is_some_and(|line| line.starts_with("  rank 3 on ")), "{text}");
}

#[test]
fn a_deadlock_report_groups_the_ranks_by_stack() {
    let outcome = job(&format!("-n 4 {} deadlock", program()));
    assert_fails(&outcome, STATUS, &[]);
    assert_once(&outcome.stderr, &deadlock_stacks());
}

#[test]
fn each_blocked_thread_has_its_stack() {
    let outcome = job(&format!("-n 3 {} threads", program()));
    let receive = format!("ranks 0-2 in MPI_Recv:\n  {}\n\n", frame("receive", "receive"));
    assert_fails(&outcome, STATUS, &[&receive, "ranks 1-2 in MPI_Allreduce:\n  sum at"]);
}

#[test]
fn without_debug_information_a_report_has_functions_and_then_offsets() {
    let outcome = job(&format!("-n 2 {} deadlock", without_lines()));
    assert_fails(&outcome, STATUS, &["rank 1 in MPI_Recv:\n  receive (no-lines+0x", "\n  main (no-lines+0x"]);

    // The offset is one that other tools understand.
    let script = format!(
        "strip -o bare {0}; mpi-lite run -n 2 ./bare deadlock 2>log
        addr2line -e {0} $(grep -A1 'in MPI_Recv:' log | sed -n 's/^  bare+//p')",
        program()
    );
    assert!(shell(&script).success().starts_with(&marked_line(SOURCE, "receive")));
}

#[test]
fn names_in_cpp_are_demangled_and_compressed_lines_are_read() {
    const SOURCE: &str = "tests/c/diagnosis.cpp";
    let program = optimised("mpicxx", SOURCE, "diagnosis-cpp", &["-g", "-gz"]);
    let frame = format!(
        "in MPI_Recv:\n  core::Halo<int>::fetch(int, std::nothrow_t) at {}\n",
        marked_line(SOURCE, "receive")
    );
    assert_fails(&job(&format!("-n 2 {program}")), STATUS, &[&frame]);
}

#[test]
fn fortran_gets_its_own_lines_and_not_those_of_the_bindings() {
    const SOURCE: &str = "tests/fortran/diagnosis.f90";
    if !skipped_without("gfortran", prefix().join("include/mpi_f08.mod").exists()) {
        let program = optimised("mpifort", SOURCE, "diagnosis-fortran", &["-g", "-fno-inline"]);
        let [receive, main, barrier] = ["receive", "main", "barrier"].map(|mark| marked_line(SOURCE, mark));
        let stack = format!("ranks 0-1 in MPI_Recv:\n  halo::fetch at {receive}\n  solver at {main}\n");
        assert_fails(&job(&format!("-n 2 {program}")), STATUS, &[&stack]);
        assert_fails(&job(&format!("-n 2 --profile {program} go")), 0, &[&format!("solver at {barrier}\n")]);
    }
}

#[test]
fn python_gets_its_own_lines() {
    let script = format!(
        "printf '%s\\n' 'import ctypes, sys' 'mpi = ctypes.CDLL(sys.argv[1])' 'mpi.MPI_Init(None, None)' \
            'def listen():' '    mpi.MPI_Probe(0, 0, ctypes.c_void_p(0x101), None)' 'listen()' >hang.py
        mpi-lite run -n 2 /usr/bin/python3 hang.py '{}/lib/libmpi_lite.so'",
        prefix().display()
    );
    if !lacks("/usr/bin/python3") {
        assert_fails(
            &shell(&script),
            STATUS,
            &["ranks 0-1 in MPI_Probe:\n  listen at hang.py:5\n  <module> at hang.py:6"],
        );
    }
}

#[test]
fn the_table_of_a_running_job_has_stacks() {
    let script = format!(
        "mpi-lite run -n 3 {} poll >out 2>log & await has_lines 3 out
        shown() {{ kill -QUIT $!; sleep 1.2; grep -q '0,2 in' log && grep -q 'rank 1 in' log; }}
        await shown; kill -TERM $!; wait $!; cat log",
        program()
    );
    let log = shell(&script).success();
    assert!(log.contains(&format!("ranks 0,2 in MPI_Allreduce:\n  {}", frame("sum", "sum"))), "{log}");
    assert!(
        log.contains(&format!("rank 1 in a test or a probe:\n  {}", frame("poll_for_ever", "poll"))),
        "{log}"
    );
}

#[test]
fn a_crash_is_shown_once_with_its_address_and_stack() {
    let crash = |ranks: &str, how: &str| job(&format!("-n 4 {} {ranks} {how}", program()));
    assert_fails(&crash("last", "store"), 139, &["rank 3 on ", &crash_stack()]);
    assert_fails(&crash("all", "store"), 139, &[&crash_stack()]);
    assert_fails(
        &crash("last", "overflow"),
        139,
        &["probably a stack overflow", "recurse at", "again and again"],
    );
    assert_fails(&crash("last", "corrupt"), 134, &["called abort()", &frame("corrupt", "corrupt")]);
    assert_fails(&crash("last", "call"), 139, &["fault address 0x0:", &frame("crash", "call")]);
    assert_fails(&crash("last", "buffer"), 139, &["\n  MPI_Send ", &frame("crash", "buffer")]);
    let outcome = job(&format!("-n 2 {} last store", without_lines()));
    assert_fails(&outcome, 139, &["\n  store (no-lines+0x", "\n  crash (no-lines+0x"]);
}

#[test]
fn a_program_keeps_its_own_handler() {
    let outcome = job(&format!("-n 2 {} last handled", program()));
    assert_fails(&outcome, 41, &["exited with status 41"]);
    assert!(!outcome.stderr.contains("fault address"), "{outcome:#?}");
}

#[test]
fn a_handler_that_signal_has_restored_invents_no_cause() {
    let outcome = job(&format!("-n 1 {} last restored", program()));
    assert_fails(&outcome, 139, &["killed by signal 11"]);
    assert!(outcome.stderr.trim_end().ends_with("(SIGSEGV)"), "{outcome:#?}");
}

#[test]
fn with_no_launcher_a_rank_reports_its_own_crash_even_on_a_corrupt_heap() {
    let alone = |how: &str| shell(&format!("ulimit -c 0; {} last {how}; exit $?", program()));
    assert_fails(&alone("store"), 139, &[&crash_stack()]);
    assert_fails(&alone("corrupt"), 134, &["crashed with signal 6 (SIGABRT)", "/diagnosis+0x"]);
}

#[test]
fn the_core_file_is_that_of_the_fault() {
    let can_dump =
        shell("ulimit -c unlimited && grep -v '[|/]' /proc/sys/kernel/core_pattern").status == Some(0);
    if skipped_without("core files in the working directory", can_dump) || lacks("gdb") {
        return;
    }
    let script = format!(
        "ulimit -c unlimited; {0} last store 2>/dev/null
        gdb -batch -nx -ex 'frame' -ex 'print $_siginfo._sifields._sigfault.si_addr' {0} *",
        program()
    );
    let output = shell(&script).success();
    assert!(output.contains("#0  store ()") || output.contains(" in store ()"), "{output}");
    assert!(output.contains("(void *) 0x10\n"), "{output}");
}

#[test]
fn a_deadlock_stops_a_rank_in_its_debugger() {
    if !lacks("gdb") {
        let debugger = "gdb -batch -nx -return-child-result -ex run -ex backtrace -ex continue --args";
        let outcome =
            job(&format!("-n 2 {0} deadlock : -n 1 {debugger} {0} deadlock : -n 1 {0} deadlock", program()));
        assert_eq!(outcome.status, Some(STATUS), "{outcome:#?}");
        assert_once(&outcome.stderr, &deadlock_stacks());
        assert_once(&outcome.stderr, &["Stopping rank 2 in the debugger"]);
        assert_once(&outcome.stdout, &["received signal SIGTRAP", " in MPI_Allreduce ()", " in sum ()"]);
    }
}

#[test]
fn valgrinds_stacks_name_the_call() {
    if !lacks("valgrind") {
        let outcome =
            shell(&format!("valgrind -q --num-callers=60 --read-inline-info=no {} overrun", program()));
        assert!(outcome.stderr.contains(": MPI_Allreduce (in "), "{outcome:#?}");
    }
}

#[test]
fn a_profile_counts_each_site_and_finds_the_late_rank() {
    let outcome = job(&format!("-n 4 --profile {} slow", program()));
    assert_eq!(outcome.status, Some(0));
    assert_profile(&outcome.stderr);
    assert_eq!(job(&format!("-n 2 {} slow", program())).stderr, "");

    // A rank without the variable still takes part in the merge.
    let outcome = job(&format!("-n 1 {0} slow : -n 2 -x MPI_LITE_PROFILE=1 {0} slow", without_lines()));
    assert_fails(&outcome, 0, &["2 of 3 ranks ran", "  step (no-lines+0x"]);
}

#[test]
fn the_page_has_the_matrix_and_keeps_names_as_text() {
    let script = format!(
        "cp {} '<b>&x'; mkdir other; mpi-lite run -n 3 --wdir other --profile run.html \"$PWD/<b>&x\" '<script>' $(seq 9999)
        cat run.html",
        without_lines()
    );
    let page = shell(&script).success();
    assert!(page.contains("(&lt;b&gt;&amp;x+0x") && page.contains("&lt;script&gt;"), "{page}");
    assert!(!page.contains("<b>") && !page.contains("<script") && !page.contains("http:"), "{page}");
    assert!(page.contains("...</p>") && !page.contains(" 9998 9999"), "{page}");
    assert!(page.contains("<title>rank 2 to rank 0: 5.") && page.contains("<title>rank 2: "), "{page}");

    let outcome = job(&format!("-n 2 --profile=missing/run.html {} slow", program()));
    assert!(
        outcome.status != Some(0) && outcome.stderr.contains("cannot write the profile to /"),
        "{outcome:#?}"
    );
}

#[test]
fn the_page_is_written_where_the_program_started() {
    shell(&format!("mkdir other; MPI_LITE_PROFILE=run.html {} chdir other && test -s run.html", program()))
        .success();
}

#[test]
fn two_hosts_give_the_same_reports_under_our_launcher_and_srun() {
    for (lab, daemon, start) in TWO_HOSTS {
        if lacks_cluster_with(daemon) {
            continue;
        }
        let script = format!(
            "ulimit -c 0; job() {{ {start} {} \"$@\" 2>&1; echo \"status $?\"; echo ====; }}
            job deadlock; job last store; job all store; MPI_LITE_PROFILE=1 job slow",
            program()
        );
        let output = cluster(&[lab], &script).success();
        let [deadlock, one, all, profile, _] = Vec::from_iter(output.split("====\n"))[..] else {
            panic!("{output}")
        };
        assert_once(deadlock, &deadlock_stacks());
        assert_once(one, &["rank 3 on node2: ", &crash_stack()]);
        assert!(all.contains(&crash_stack()) && !all.contains("status 0"), "{all}");
        assert_profile(profile);
    }
}
