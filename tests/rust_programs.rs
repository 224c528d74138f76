//! The examples and other Rust programs as real processes, and the programs that must not compile.

mod support;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use serde_json::Value;
use support::shell::{assert_fails, shell, sorted};
use support::{MPI_LITE, ROOT, SCRATCH, build_c, command, job, marked_line, run};

/// The file that cargo makes for an example or a library.
fn artifact(name: &str) -> PathBuf {
    static MESSAGES: OnceLock<Vec<Value>> = OnceLock::new();
    let messages = MESSAGES.get_or_init(|| {
        let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
        let arguments = ["build", "--workspace", "--examples", "--message-format=json", "--profile", profile];
        let output = run(command(env!("CARGO")).args(arguments).current_dir(ROOT)).success();
        output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    });
    let is_wanted = |message: &&Value| {
        message["reason"] == "compiler-artifact"
            && message["target"]["name"] == name
            && ["lib", "example"].iter().any(|&kind| message["target"]["kind"][0] == kind)
    };
    messages.iter().find(is_wanted).unwrap()["filenames"][0].as_str().unwrap().into()
}

/// `rustc` or `rustdoc` on a file of the checkout, which sees `mpi_lite` and no other crate.
fn compile(tool: &str, file: &str) -> Command {
    let library = artifact("mpi_lite");
    let mut tool = command(Path::new(env!("CARGO")).with_file_name(tool));
    tool.current_dir(ROOT).args([
        "--edition=2024",
        file,
        "--extern",
        &format!("mpi_lite={}", library.display()),
    ]);
    tool.arg("-L").arg(library.parent().unwrap());
    tool
}

#[test]
fn hello_runs_alone_and_in_a_job() {
    let alone = run(&mut command(artifact("hello"))).success();
    assert!(alone.starts_with("hello from rank 0 of 1 on "), "{alone}");
    let output = run(&mut job(3, "shm", artifact("hello"))).success();
    let lines = sorted(&output);
    assert!((0..3).all(|rank| lines[rank].starts_with(&format!("hello from rank {rank} of 3"))), "{output}");
    assert_eq!(lines[3..], ["the ranks add up to 3"]);
}

#[test]
fn c_and_rust_programs_are_ranks_of_one_job() {
    let (c, rust) = (build_c("examples/ring.c"), artifact("ring"));
    for (transport, first, second) in [("shm", &c, &rust), ("shm", &rust, &c), ("tcp", &c, &rust)] {
        let output = run(job(2, transport, first).args([":", "-n", "2"]).arg(second)).success();
        assert_eq!(output, "the token went around 4 ranks and came back as 6\n");
    }
}

#[test]
fn both_heat_solvers_give_the_serial_answer_on_any_grid() {
    const SIDE: usize = 13;
    let mut plate = [[0.0; SIDE + 2]; SIDE + 2];
    plate[0] = [100.0; SIDE + 2];
    for _ in 0..40 {
        let old = plate;
        for (i, j) in (1..=SIDE).flat_map(|i| (1..=SIDE).map(move |j| (i, j))) {
            plate[i][j] = (old[i - 1][j] + old[i + 1][j] + old[i][j - 1] + old[i][j + 1]) / 4.0;
        }
    }
    let mean = plate[1..].iter().flatten().sum::<f64>() / (SIDE * SIDE) as f64;
    for program in [artifact("heat"), build_c("examples/heat.c")] {
        for ranks in [1, 3, 6] {
            let output = run(job(ranks, "shm", &program).args([&SIDE.to_string(), "40"])).success();
            assert_eq!(output, format!("after 40 steps the mean temperature is {mean:.6}\n"), "{program:?}");
        }
    }

    // Each run goes on from the checkpoint of the last, and the third has nothing left to do.
    let checkpoint = Path::new(SCRATCH).join("heat.checkpoint");
    let _ = fs::remove_file(&checkpoint);
    let outputs = [(6, "15"), (4, "40"), (1, "1")].map(|(ranks, steps)| {
        run(job(ranks, "shm", artifact("heat")).args([&SIDE.to_string(), steps]).arg(&checkpoint)).success()
    });
    assert_eq!(outputs[1], format!("after 40 steps the mean temperature is {mean:.6}\n"));
    assert_eq!(outputs[2], outputs[1]);
}

#[test]
fn the_histogram_counts_every_number_once() {
    for (ranks, transport) in [(1, "shm"), (4, "shm"), (3, "tcp")] {
        let counted = run(&mut job(ranks, transport, artifact("histogram"))).success();
        assert_eq!(counted, "20000 numbers, of which the slowest takes 278 steps\n");
    }
}

#[test]
fn the_farm_does_every_task_once() {
    for ranks in [1, 4] {
        assert_eq!(
            run(&mut job(ranks, "shm", artifact("farm"))).success(),
            "there are 9592 primes below 100000\n"
        );
    }
}

#[test]
fn tokio_serves_a_timer_and_a_channel_beside_messages() {
    for (ranks, transport) in [(1, "shm"), (3, "shm"), (2, "tcp")] {
        let output = run(job(ranks, transport, artifact("service")).arg("5")).success();
        assert_eq!(output, format!("{} readings add up to {}\n", 5 * ranks, 15 * ranks));
    }
}

#[test]
fn transports_work_without_mpi() {
    for transport in ["shm", "tcp"] {
        let output = run(&mut job(3, transport, artifact("frames"))).success();
        assert_eq!(sorted(&output), [0, 1, 2].map(|rank| format!("greetings from rank {rank}")));
    }
}

#[test]
fn mpi_runs_over_a_plugged_in_transport() {
    let output = run(command(MPI_LITE).args(["run", "-n", "3"]).arg(artifact("own_transport"))).success();
    assert_eq!(output, "counted 3 ranks over packets\n");
}

#[test]
fn a_failing_rank_ends_the_job_and_shows_why() {
    let program = Path::new(SCRATCH).join("failing");
    run(compile("rustc", "tests/rust/failing.rs").arg("-o").arg(&program)).success();
    for (how, status, cause) in [
        ("error", 1, "No such file or directory"),
        ("panic", 101, "panicked: the mesh is torn"),
        ("scope", 1, "destination rank 99"),
        ("reduction", 101, "panicked: overflow"),
    ] {
        let outcome = run(job(2, "shm", &program).arg(how));
        assert_eq!(outcome.status, Some(status), "{outcome:?}");
        assert!(
            outcome.stderr.lines().any(|line| line.contains("rank 1") && line.contains(cause)),
            "{outcome:?}"
        );
    }
}

#[test]
fn reports_on_an_optimised_program_name_its_methods_and_lines() {
    const SOURCE: &str = "tests/rust/diagnosis.rs";
    let (program, bare) = (Path::new(SCRATCH).join("rust-lines"), Path::new(SCRATCH).join("rust-no-lines"));
    run(compile("rustc", SOURCE).args(["-O", "-g", "-o"]).arg(&program)).success();
    run(command("strip").arg("--strip-debug").arg(&program).arg("-o").arg(&bare)).success();
    let start = |program: &Path, test: &str| {
        shell(&format!("ulimit -c 0; mpi-lite run -n 2 --profile '{}' {test}", program.display()))
    };
    let fetch = format!("diagnosis::fetch at {}\n", marked_line(SOURCE, "fetch"));
    let stack = format!("ranks 0-1 in Comm::receive_value (MPI_Recv):\n  {fetch}");
    assert_fails(
        &start(&program, "deadlock"),
        86,
        &[&stack, "Comm::receive_value (MPI_Recv)  MPI_COMM_WORLD"],
    );
    assert_fails(
        &start(&bare, "deadlock"),
        86,
        &["in Comm::receive (MPI_Recv):\n  diagnosis::fetch (rust-no-lines+0x"],
    );
    assert_fails(&start(&program, "crash"), 139, &["fault address 0x10", &marked_line(SOURCE, "crash")]);
    assert_fails(&start(&program, "overflow"), 134, &["has overflowed its stack", "diagnosis::recurse at"]);
    let calls = ["1 B  Comm::send (MPI_Send)", "1 B  Comm::receive_value (MPI_Recv)"];
    assert_fails(&start(&program, "profile"), 0, &[calls[0], calls[1], &fetch, &marked_line(SOURCE, "send")]);
}

#[test]
fn ranks_that_await_each_other_are_deadlocked_unless_a_timer_runs() {
    let program = Path::new(SCRATCH).join("awaiting");
    run(compile("rustc", "tests/rust/awaiting.rs").arg("-o").arg(&program)).success();
    let stuck = run(&mut job(2, "shm", &program));
    assert!(["deadlock", "await", "tag 7"].iter().all(|text| stuck.stderr.contains(text)), "{stuck:?}");
    let healthy = run(job(2, "shm", &program).arg("timer"));
    assert_eq!((healthy.status, &*healthy.stderr), (Some(0), ""));
}

#[test]
fn misuse_does_not_compile() {
    ["tests/rust/misuse.rs", "tests/rust/private.rs"].into_iter().for_each(has_the_marked_errors);
}

fn has_the_marked_errors(file: &str) {
    let flags = ["--crate-type=lib", "--emit=metadata", "--error-format=short", "-Awarnings"];
    let errors = run(compile("rustc", file).args(flags).args(["--out-dir", SCRATCH])).stderr;
    let source = fs::read_to_string(Path::new(ROOT).join(file)).unwrap();
    for (number, line) in (1..).zip(source.lines()) {
        let place = format!("{file}:{number}:");
        let found: String = errors.lines().filter(|error| error.starts_with(&place)).collect();
        let is_right =
            line.split_once("// error: ").map_or(found.is_empty(), |(_, text)| found.contains(text));
        assert!(is_right, "line {number} is `{line}`, but the errors are:\n{errors}");
    }
}

#[test]
fn the_code_in_the_manual_runs() {
    let output = run(compile("rustdoc", "docs/rust.md").arg("--test")).success();
    assert!(output.contains("test docs/rust.md"), "{output}");
}
