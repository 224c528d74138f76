//! `mpi-lite run`: what ranks print and read, and where it goes.

mod support;

use support::shell::{assert_fails, cluster, lacks_cluster_with, shell, sorted};
use support::skipped_without;

/// Ranks that print without flushing, say so in the file `up`, and hang.
const PYTHON: &str = r#"python3 -c 'import time; print("reached"); print(file=open("up", "a"), flush=True); time.sleep(1000)'"#;
const PERL: &str = r#"perl -e 'print "reached\n"; open F, ">>up"; print F "\n"; close F; sleep 1000'"#;

fn lacks_interpreters() -> bool {
    skipped_without("python3 and perl", shell("type python3 perl").status == Some(0))
}

#[test]
fn what_a_rank_printed_is_shown_however_the_job_ends() {
    if lacks_interpreters() {
        return;
    }
    let job = format!("unset PYTHONUNBUFFERED; mpi-lite run {PYTHON} : {PERL}");
    for (script, status) in [
        (format!("{job} & await has_lines 2 up; kill -TERM $!; wait $!"), 143),
        (format!(r#"export -f await has_lines; {job} : bash -c 'await has_lines 2 up; exit 3'"#), 3),
    ] {
        let outcome = shell(&script);
        assert_eq!((outcome.status, &*outcome.stdout), (Some(status), "reached\nreached\n"), "{outcome:?}");
    }
}

#[test]
fn what_python_printed_is_shown_after_an_abort_or_a_deadlock() {
    if lacks_interpreters() {
        return;
    }
    let library = support::prefix().join("lib/libmpi_lite.so");
    // The numbers are the standard ABI's MPI_COMM_WORLD and MPI_BYTE.
    for (call, status) in [("Abort(world, 7)", 7), ("Recv(None, 0, byte, 1 - rank, 0, world, None)", 86)] {
        let outcome = shell(&format!(
            r#"unset PYTHONUNBUFFERED; mpi-lite run -n 2 python3 -c 'import ctypes, os
mpi, rank = ctypes.CDLL("{}"), int(os.environ["MPI_LITE_RANK"])
world, byte = ctypes.c_void_p(0x101), ctypes.c_void_p(0x247)
mpi.MPI_Init(None, None); print("reached"); mpi.MPI_Barrier(world); mpi.MPI_{call}'"#,
            library.display()
        ));
        assert_eq!((outcome.status, &*outcome.stdout), (Some(status), "reached\nreached\n"), "{outcome:?}");
    }
}

#[test]
fn remote_ranks_show_their_output_and_share_the_input() {
    if lacks_interpreters() || lacks_cluster_with("sshd") {
        return;
    }
    let script = format!(
        r#"unset PYTHONUNBUFFERED; set -e; head -c 500000 /dev/urandom >data
        mpi-lite run -H node1,node2:2 --stdin all --output-filename log:nocopy cat <data
        for rank in 0 1 2; do cmp data log/1/rank.$rank/stdout; done
        mpi-lite run -H node1,node2 --stdin 1 cat <data | cmp - data
        mpi-lite run -H node2 {PYTHON} & await has_lines 1 up; kill -TERM $!; wait $!"#
    );
    let outcome = cluster(&["--ssh"], &script);
    assert_eq!((outcome.status, &*outcome.stdout), (Some(143), "reached\n"), "{outcome:?}");
}

#[test]
fn output_is_exact_and_complete_through_terminals_and_pipes() {
    for (option, is_terminal) in [("", "0"), ("--no-pty", "1")] {
        let script = format!(
            r#"set -e; head -c 40000 /dev/urandom >data
            mpi-lite run {option} -n 1 cat data | cmp - data
            mpi-lite run {option} -n 130 cat data | wc -c
            mpi-lite run {option} -n 1 sh -c 'test -t 1; echo $?'"#
        );
        assert_eq!(shell(&script).success(), format!("{}\n{is_terminal}\n", 130 * 40000));
    }
}

#[test]
fn ranks_get_pipes_once_the_terminals_run_out() {
    let few = "unshare --mount sh -c 'mount -t devpts -o newinstance,max=2 devpts /dev/pts && exec \"$@\"' -";
    if skipped_without("root", shell(&format!("{few} true")).status == Some(0)) {
        return;
    }
    let outcome = shell(&format!("{few} mpi-lite run -l -n 4 sh -c 'test -t 1; echo $?'"));
    assert_fails(&outcome, 0, &["no pseudo-terminal for the ranks from 2 on", "--no-pty"]);
    assert_eq!(sorted(&outcome.stdout), ["[0] 0", "[1] 0", "[2] 1", "[3] 1"]);
}

#[test]
fn our_own_commands_put_no_colours_in_a_jobs_log() {
    let log = shell("env -u NO_COLOR TERM=xterm mpi-lite run -n 1 mpi-lite doctor $PROGRAM").stdout;
    assert!(log.contains("standard ABI") && !log.contains('\x1b'), "{log}");
}

#[test]
fn a_line_that_keeps_changing_shows_before_it_ends() {
    // The rank goes on drawing until it sees that it was shown.
    for (frame, descriptor) in [(r"\r50", 1), (r"50\r", 2), (".", 1)] {
        let script = format!(
            r#"mpi-lite run -n 1 sh -c 'until test -s shown; do printf "{frame}" >&{descriptor}; sleep 0.02; done' &>shown
            cat shown"#
        );
        let (shown, frame) = (shell(&script).success(), frame.replace(r"\r", "\r"));
        assert!(!shown.is_empty() && shown.replace(&frame, "").is_empty(), "{shown:?}");
    }
}

#[test]
fn a_rank_that_uses_the_terminal_ends_the_job_with_the_reason() {
    for (rank, status, signal) in [("cat /dev/tty", 149, "SIGTTIN"), ("stty -echo </dev/tty", 150, "SIGTTOU")]
    {
        let outcome = shell(&format!(r#"script -qec "mpi-lite run -n 1 sh -c '{rank}; true'" /dev/null"#));
        assert_eq!(outcome.status, Some(status), "{outcome:?}");
        assert!(
            ["rank 0 on ", signal, "/dev/tty"].iter().all(|word| outcome.stdout.contains(word)),
            "{outcome:?}"
        );
    }
}

#[test]
fn input_goes_to_the_ranks_that_were_chosen() {
    for (choice, expected) in
        [("1", &["[1] text"][..]), ("all", &["[0] text", "[1] text", "[2] text"]), ("none", &["left: text"])]
    {
        let script =
            format!("echo text | {{ mpi-lite run -l -n 3 --stdin {choice} cat; sed 's/^/left: /'; }}");
        assert_eq!(sorted(&shell(&script).success()), expected);
    }
}

#[test]
fn a_rank_that_reads_late_or_never_holds_up_no_other() {
    let script = r#"head -c 3000000 /dev/urandom >data; export -f await
        mpi-lite run --stdin all bash -c 'cmp - data && echo same >first' \
            : bash -c 'await test -s first; cmp - data && cat first' : true <data"#;
    assert_eq!(shell(script).success(), "same\n");
}

#[test]
fn each_ranks_output_is_saved_in_its_own_files() {
    let job = |option: &str| {
        shell(&format!(
            r#"for run in old new; do
                mpi-lite run -n 2 --output-filename {option} sh -c 'echo $0 $PMI_RANK; printf oops >&2' $run &>copy
            done; grep -c new copy; rm copy; grep -r '' | sort"#
        ))
        .success()
    };
    let files = |path: &str| {
        let rank = |rank| format!("{path}/rank.{rank}/stderr:oops\n{path}/rank.{rank}/stdout:new {rank}\n");
        rank(0) + &rank(1)
    };
    assert_eq!(job("logs/12:30"), format!("2\n{}", files("logs/12:30/1")));
    assert_eq!(job("logs:NOCOPY,nojobid"), format!("0\n{}", files("logs")));

    let padded = shell("mpi-lite run -n 11 --output-filename logs true; ls logs/1 | sed -n '1p; $p'");
    assert_eq!(padded.success(), "rank.00\nrank.10\n");
    let misspelt = shell("mpi-lite run --output-filename logs:nocpy true");
    assert!(misspelt.status == Some(2) && misspelt.stderr.contains("not `nocpy`"), "{misspelt:?}");
    let full = "mkdir -p logs/1/rank.0; ln -s /dev/full logs/1/rank.0/stdout
        mpi-lite run -n 1 --output-filename logs echo result";
    assert_fails(&shell(full), 1, &["logs/1/rank.0/stdout", "No space left"]);
}
