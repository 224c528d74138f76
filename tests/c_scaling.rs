//! Many attributes, keys, codes, handles and levels of nesting. The program is `tests/c/scaling.c`.

mod support;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use support::{SCRATCH, build_c, command, lacks, run};

/// Instructions are counted rather than seconds, so load does not matter.
#[test]
fn no_step_takes_quadratic_time() {
    const COUNTS: [&str; 2] = ["250", "1000"];
    // Four times the count costs about 5 times as much at n log n, and up to 16 times at n squared.
    const MOST_GROWTH: u64 = 7;
    if lacks("valgrind") {
        return;
    }
    let dumps = Path::new(SCRATCH).join("scaling.callgrind");
    let mut callgrind = command("valgrind");
    callgrind.args(["-q", "--tool=callgrind", "--combine-dumps=yes"]);
    callgrind.arg(format!("--callgrind-out-file={}", dumps.display()));
    assert_eq!(run(callgrind.arg(build_c("tests/c/scaling.c")).args(COUNTS)).success(), "ok\n");

    let dumps = fs::read_to_string(dumps).unwrap();
    let mut steps = BTreeMap::<_, Vec<u64>>::new();
    for dump in dumps.split("Trigger: Client Request: ").skip(1) {
        let (step, _count) = dump.lines().next().unwrap().rsplit_once(' ').unwrap();
        let total = dump.lines().find_map(|line| line.strip_prefix("totals: ")).unwrap();
        steps.entry(step).or_default().push(total.parse().unwrap());
    }
    steps.remove("start").expect("the program was built with valgrind/callgrind.h");
    steps.retain(|_, instructions| instructions[1] > MOST_GROWTH * instructions[0]);
    assert!(steps.is_empty(), "instructions for {COUNTS:?} things: {steps:#?}");
}

/// Even the smallest frame for each level of nesting would overflow this stack.
#[test]
fn deep_nesting_fits_a_small_stack() {
    let mut shell = command("sh");
    shell.args(["-c", r#"ulimit -s 256; exec "$0" 20000"#]).arg(build_c("tests/c/scaling.c"));
    assert_eq!(run(&mut shell).success(), "ok\n");
}
