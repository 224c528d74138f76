//! The C examples are clean under memcheck, with no suppressions: users can trust what it says of their own.

mod support;

use std::fs;

use support::{ROOT, build_c, job, lacks, run};

fn examples_are_clean(transport: &str) {
    if lacks("valgrind") {
        return;
    }
    let files = fs::read_dir(format!("{ROOT}/examples")).unwrap();
    let names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    let examples: Vec<_> = names.filter(|name| name.ends_with(".c")).collect();
    assert!(!examples.is_empty());
    for example in examples {
        // Four ranks make a grid, which sends columns as well as rows.
        let mut job = job(4, transport, "valgrind");
        job.args([
            "-q",
            "--error-exitcode=99",
            "--leak-check=full",
            "--errors-for-leak-kinds=definite,possible",
        ]);
        // A small plate and a few steps, for the example that takes them.
        let outcome = run(job.arg(build_c(&format!("examples/{example}"))).args(["16", "5"]));
        assert!(outcome.stderr.is_empty(), "{example}:\n{}", outcome.stderr);
        assert!(!outcome.success().is_empty());
    }
}

#[test]
fn over_shm() {
    examples_are_clean("shm");
}

#[test]
fn over_tcp() {
    examples_are_clean("tcp");
}
