//! `mpi-lite bench`, with few iterations.

mod support;

use std::fs;
use std::path::Path;

use serde_json::Value;
use support::shell::{assert_fails, shell};
use support::{MPI_LITE, Outcome, SCRATCH, command, job, run};

fn bench(words: &str) -> Outcome {
    run(command(MPI_LITE).arg("bench").args(words.split(' ')).current_dir(SCRATCH))
}

fn rows(table: &str) -> Vec<Vec<&str>> {
    table
        .lines()
        .filter(|line| !line.starts_with('#'))
        .map(|line| line.split_whitespace().collect())
        .collect()
}

#[test]
fn the_table_runs_from_1_byte_to_4_mib() {
    let table = bench("latency -i 2 -x 0").success();
    assert!(table.contains("# Transport: shm\n# Size          Latency (us)\n1   "), "{table}");
    let sizes: Vec<usize> = rows(&table).iter().map(|row| row[0].parse().unwrap()).collect();
    assert_eq!(sizes, Vec::from_iter((0..=22).map(|power| 1 << power)));
    assert!(rows(&table).iter().all(|row| row[1].parse::<f64>().unwrap() > 0.0), "{table}");
}

#[test]
fn every_benchmark_validates_on_both_transports() {
    let names = "latency bw bibw msgrate bcast reduce allreduce allgather alltoall put get acc fop put-bw get-bw overlap crowd";
    for name in names.split(' ') {
        let table =
            bench(&format!("{name} -n 5 -m 2501:5002 -i 1 -x 1 --validate --tail -t shm,tcp")).success();
        assert!(
            table.contains("# Ranks: 5\n# Transport: shm, tcp\n") && table.contains("tcp P99"),
            "{table}"
        );
        assert_eq!(rows(&table).iter().map(|row| row[row.len() - 1]).collect::<Vec<_>>(), ["Pass"; 2]);
    }
    for name in ["reduce", "allreduce"] {
        assert_eq!(rows(&bench(&format!("{name} -n 3 -m 0:8 -i 1 -x 0 -c")).success()).len(), 5);
    }
}

#[test]
fn it_joins_the_job_that_it_was_launched_in() {
    let table = run(job(3, "tcp", MPI_LITE).args(["bench", "barrier", "-i", "5", "-x", "1"])).success();
    assert!(table.contains("# Ranks: 3\n# Transport: tcp\n"), "{table}");
    assert_eq!(rows(&table).len(), 1);
}

#[test]
fn json_and_csv_have_a_record_for_each_transport_and_size() {
    let json = bench("msgrate -m 8:16 -i 4 -x 0 -t shm,tcp --tail --json").success();
    let json: Value = serde_json::from_str(&json).unwrap();
    let (last, results) = (&json["results"][3], json["results"].as_array().unwrap());
    assert_eq!(
        (results.len(), last["transport"].as_str(), last["size"].as_u64()),
        (4, Some("tcp"), Some(16))
    );
    let figure = |key: &str| last[key].as_f64().unwrap();
    assert!((figure("messages_s") * 16e-6 - figure("bandwidth_mb_s")).abs() < 1e-3, "{last}");
    assert!(figure("p50_us") <= figure("p99_us"), "{last}");

    let csv = bench("init -n 3 -t shm,tcp --csv").success();
    assert!(csv.starts_with("transport,avg_ms,min_ms,max_ms\nshm,") && csv.lines().count() == 3, "{csv}");
}

#[test]
fn memory_leaves_out_the_buffers() {
    // Each rank has 128 MiB of them.
    let table = bench("memory -n 2 -m 32M:32M").success();
    assert!((0.1..64.0).contains(&rows(&table)[0][1].parse::<f64>().unwrap()), "{table}");
}

#[test]
fn a_plot_has_a_line_for_each_transport() {
    bench("bw -m 0:2K -i 1 -x 0 -t shm,tcp --plot bandwidth.svg").success();
    let svg = fs::read_to_string(Path::new(SCRATCH).join("bandwidth.svg")).unwrap();
    assert!(["shm", "tcp", "Bandwidth (MB/s)", "2 KiB"].iter().all(|text| svg.contains(text)), "{svg}");
    assert_eq!(svg.matches("<circle").count(), 2 * 12);
}

#[test]
fn a_terminal_shows_progress_and_then_the_table() {
    let mut script = command("script");
    script.args(["-qec", r#""$PROGRAM" bench latency -m 4 -i 2"#, "/dev/null"]);
    let screen = run(script.env("PROGRAM", MPI_LITE).env("TERM", "xterm")).success();
    let (bar, table) = screen.rsplit_once("\x1b[K").unwrap();
    assert!(bar.contains("] 3/3") && table.starts_with("# mpi-lite latency"), "{screen:?}");
}

#[test]
fn a_crash_is_shown_once_by_the_launcher() {
    let script = r#"mpi-lite run -n 2 sh -c 'echo $$ >pid$MPI_LITE_RANK; exec mpi-lite bench barrier -x 100000000' &
        catches_abort() { (( 0x$(awk '/^SigCgt/ { print $2 }' /proc/$1/status) & 1 << 5 )); }
        await has_lines 1 pid1; await catches_abort $(<pid1); kill -ABRT $(<pid1); wait $!"#;
    assert_fails(&shell(script), 134, &["rank 1 on ", "killed by signal 6", "sent by process"]);
}

#[test]
fn bad_requests_are_refused_with_their_cause() {
    for (words, cause) in [
        ("latency -n 1", "at least 2 ranks"),
        ("latency -m 8:4", "8 is above 4"),
        ("latency -i 0", "--iterations"),
        ("latency --plot no/such/folder.svg", "cannot write no/such/folder.svg"),
        ("latency --plot plot.png", "must end in .svg"),
        ("barrier -m 8", "no message sizes"),
        ("alltoall -m 9000000G", "lower the largest size"),
    ] {
        let outcome = bench(words);
        assert!(outcome.status != Some(0) && outcome.stderr.contains(cause), "{words}: {outcome:?}");
    }
}
