//! Launcher tests are shell scripts, as job scripts are.

use std::path::Path;
use std::process::{self, Command};
use std::{env, fs, thread};

use super::{MPI_LITE, Outcome, ROOT, SCRATCH, build_c, command, run, skipped_without};

/// What every script can use.
const PRELUDE: &str = r#"
set -u -o pipefail
export LC_ALL=C
# A wait this long means that the job has died. What is left of it would hold the script's output open.
await() { local end=$((SECONDS + 90)); until "$@"; do
    if ((SECONDS > end)); then echo "gave up waiting for: $*" >&2; kill -KILL $(jobs -p) 2>/dev/null; exit 99; fi
    sleep 0.02; done; }
has_lines() { [[ -e $2 && $(wc -l <"$2") -ge $1 ]]; }
is_stopped() { grep -q '^State:.T' "/proc/$1/status"; }
# Every process of a job started as `marked ...`, on any node, carries the mark in its environment.
marked() { exec env "MARK=$PWD" "$@"; }
no_survivors() { ! grep -qszxF "MARK=$PWD" /proc/[0-9]*/environ; }
# The process that ssh or srun started on a node of the lab.
agent_on() { for pid in $(grep -lsz -e '^--agent$' /proc/[0-9]*/cmdline | cut -d/ -f3); do
    if grep -qsx mpi-lite /proc/$pid/comm && [[ $(nsenter -t $pid -u hostname) == "$1" ]]; then echo $pid; fi; done; }
"#;

/// A script, with `mpi-lite` on PATH, in an empty directory. `$PROGRAM` is `tests/c/launch.c`, built.
pub fn shell(script: &str) -> Outcome {
    run_script(command("bash"), script)
}

/// As [`shell`], on node1 of `tests/labs/cluster`. `setup` is variables for the lab, then its options.
pub fn cluster(setup: &[&str], script: &str) -> Outcome {
    let (options, variables): (Vec<&str>, _) = setup.iter().partition(|word| !word.contains('='));
    let mut lab = command("env");
    lab.args(variables).arg(Path::new(ROOT).join("tests/labs/cluster")).args(options).arg("bash");
    run_script(lab, script)
}

/// Whether the test must be skipped because [`cluster`] cannot be built.
#[must_use]
pub fn lacks_cluster() -> bool {
    let unshare = run(command("unshare").args(["--net", "--mount", "--pid", "--fork", "true"]));
    skipped_without("root, for namespaces", unshare.status == Some(0))
}

/// The same for a cluster that runs `daemon`.
#[must_use]
pub fn lacks_cluster_with(daemon: &str) -> bool {
    lacks_cluster() || skipped_without(daemon, Path::new("/usr/sbin").join(daemon).exists())
}

fn run_script(mut bash: Command, script: &str) -> Outcome {
    let test = thread::current().name().unwrap_or_default().to_owned();
    let directory = Path::new(SCRATCH).join(format!("{test}-{}", process::id()));
    fs::create_dir_all(&directory).unwrap();
    let path = format!("{}:{}", Path::new(MPI_LITE).parent().unwrap().display(), env::var("PATH").unwrap());
    // Even for a script that does not use it: the first build replaces `mpi-lite`, which no job may be running then.
    bash.env("PROGRAM", build_c("tests/c/launch.c"));
    let outcome =
        run(bash.args(["-c", &format!("{PRELUDE}{script}")]).env("PATH", path).current_dir(&directory));
    fs::remove_dir_all(directory).unwrap();
    outcome
}

/// The lines of `text`, sorted.
pub fn sorted(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}

/// Asserts a failure with `status`, explained in one message that holds each of `words`.
#[track_caller]
pub fn assert_fails(outcome: &Outcome, status: i32, words: &[&str]) {
    assert_eq!(outcome.status, Some(status), "{outcome:#?}");
    assert_eq!(outcome.stderr.matches("mpi-lite: ").count(), 1, "{outcome:#?}");
    assert!(words.iter().all(|word| outcome.stderr.contains(word)), "{words:?} in {outcome:#?}");
}
