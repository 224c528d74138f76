//! Verbs, and libfabric's verbs provider, on a real kernel with a Soft-RoCE device: see `tests/labs/rdma-vm`.
//!
//! One test boots the guest, and runs all those under `guest` in it. `RDMA_GUEST_TESTS` picks some by name.
//! Emulating a debug build is slow, so CI sets `RELEASE`.

#[path = "rdma/common.rs"]
#[allow(dead_code)] // The tests on the host use the rest.
mod common;
mod support;

use std::env;
use std::path::Path;

use support::{ROOT, run, skipped_without};

#[test]
fn all_checks_pass_in_the_guest() {
    let needs = ["/usr/bin/qemu-system-x86_64", "/usr/include/rdma/fabric.h"];
    let met = cfg!(target_arch = "x86_64") && needs.iter().all(|file| Path::new(file).exists());
    if skipped_without("QEMU and libfabric-dev on x86-64", met) {
        return;
    }
    common::build_programs();
    let chosen = env::var("RDMA_GUEST_TESTS").unwrap_or("guest::".to_owned());
    let mut guest = std::process::Command::new(Path::new(ROOT).join("tests/labs/rdma-vm"));
    guest
        .arg("env")
        .args(env::var_os("RELEASE").map(|_| "RELEASE=1"))
        .arg(env::current_exe().unwrap())
        .args(["--ignored", "--test-threads=1", "--nocapture"])
        .args(chosen.split(' '));
    // A second CPU would mostly spin.
    let report = run(guest.envs([("RDMA_VM_TIMEOUT", "2400"), ("RDMA_VM_CPUS", "1")])).success();
    assert!(report.contains("test result: ok.") && !report.contains(" 0 passed"), "{report}");
    println!("{report}");
}

mod guest {
    use std::cell::Cell;
    use std::fs;
    use std::process::Command;

    use crate::common::*;
    use crate::support::{command, prefix_path, run};

    const VERBS: &str = "by verbs: rxe0 port 1 (RoCE v2 over IPv4, GID 1 is 10.78.0.1";
    const OFI: &str = "by ofi: rxe0 (10.78.0.1) through verbs";

    fn over(transport: &str, ranks: usize) -> Command {
        let mut job = launch(&[], ranks);
        job.env("MPI_LITE_TRANSPORT", transport);
        job
    }

    fn shell(script: &str) {
        run(command("sh").args(["-ec", script])).success();
    }

    /// Runs a script when dropped, so that a failed test leaves no device for the next to find.
    struct Cleanup(&'static str);

    impl Drop for Cleanup {
        fn drop(&mut self) {
            shell(self.0);
        }
    }

    /// The bytes that the device has carried can be no more than this.
    fn carried(device: &str) -> u64 {
        let counters = format!("/sys/class/infiniband/{device}/ports/1/hw_counters");
        fs::write(format!("{counters}/lifespan"), "0").unwrap();
        4096 * fs::read_to_string(format!("{counters}/sent_pkts")).unwrap().trim().parse::<u64>().unwrap()
    }

    fn the_device_carries_all_but(left_out: &[&str], transport: &str, path: &str) {
        let before = Cell::new(0);
        carries_all_but(left_out, path, |ranks| {
            before.set(carried("rxe0"));
            over(transport, ranks)
        });
        // The last job was the benchmark, which sends 64 messages.
        assert!(carried("rxe0") - before.get() >= 64 * (512 << 10), "the bytes went another way");
    }

    #[test]
    #[ignore = "runs in the guest"]
    fn verbs_carries_everything() {
        the_device_carries_all_but(&[], "verbs", VERBS);
    }

    #[test]
    #[ignore = "runs in the guest"]
    fn libfabric_carries_everything() {
        // These check the layers above the device. They run over verbs here, and over libfabric on the host.
        the_device_carries_all_but(&["order", "truncation", "requests", "threads"], "ofi", OFI);
    }

    #[test]
    #[ignore = "runs in the guest"]
    fn transfers_end_while_ranks_compute() {
        progresses_without_calls(VERBS, |ranks| over("verbs", ranks));
        overlaps("both_compute", OFI, &mut over("ofi", 3));
    }

    #[test]
    #[ignore = "runs in the guest"]
    fn ranks_that_share_no_memory_pick_verbs_and_others_load_nothing() {
        works_quietly_by(VERBS, apart(&mut launch(&[], 3)).arg("brief"));
        let outcome = run(launch(&[], 2).arg(traffic()).arg("brief").env("LD_DEBUG", "files"));
        assert!(outcome.status == Some(0) && outcome.stderr.contains("libmpi_abi"), "{}", outcome.stderr);
        assert!(!outcome.stderr.contains("libibverbs") && !outcome.stderr.contains("libfabric"));
    }

    #[test]
    #[ignore = "runs in the guest"]
    fn a_fabric_that_needs_libfabric_gets_it_unasked() {
        let script = r#"fake=$(mktemp -d -p /run); mkdir -p $fake/nic/device $fake/nic/ports/1
            echo '4: RNIC' >$fake/nic/node_type; echo '4: ACTIVE' >$fake/nic/ports/1/state
            ln -s "$(realpath /sys/class/infiniband/rxe0)" $fake/rxe0
            mount --bind $fake /sys/class/infiniband; exec "$@""#;
        let with_iwarp = || launch(&["unshare", "-m", "sh", "-ec", script, "-"], 2);
        works_quietly_by(OFI, apart(&mut with_iwarp()).arg("brief"));
        falls_back("fi_mr_reg failed", apart(&mut with_iwarp()).arg("brief").env("FAULT", "fi_mr_reg"));
    }

    #[test]
    #[ignore = "runs in the guest"]
    fn a_failed_step_ends_in_a_working_job_or_one_error() {
        let steps = "get_device_list open_device query_device query_port alloc_pd reg_mr create_comp_channel \
                     create_cq create_srq create_qp modify_qp create_ah";
        for step in steps.split(' ').map(|step| format!("ibv_{step}")) {
            let words = format!("rxe0 port 1: {step} failed: Input/output error");
            falls_back(&words, apart(&mut launch(&[], 2)).arg("brief").env("FAULT", &step));
        }
        let words = ["rxe0 port 1: ibv_create_cq failed: Input/output error"];
        fails_with(&words, apart(&mut over("verbs", 2)).env("FAULT", "ibv_create_cq"));
    }

    #[test]
    #[ignore = "runs in the guest"]
    fn a_device_without_a_shared_receive_queue_is_left_to_libfabric() {
        let unsupported = [("FAULT", "ibv_create_srq"), ("FAULT_ERRNO", "95")];
        works_quietly_by(OFI, apart(&mut launch(&[], 2)).arg("brief").envs(unsupported));
    }

    #[test]
    #[ignore = "runs in the guest"]
    fn a_pair_without_rank_0_reports_its_fallback() {
        // Opening takes two queue pairs, and the third is for rank 0.
        let fault = [("FAULT", "ibv_create_qp"), ("FAULT_AFTER", "3"), ("FAULT_RANK", "2")];
        let lines = works_by(" by ", apart(&mut launch(&[], 3)).arg("rank-0-first").envs(fault));
        let words = ["falling back", "rank 1", "rank 2", "ibv_create_qp"];
        assert!(lines.len() == 1 && words.iter().all(|word| lines[0].contains(word)), "{lines:?}");
    }

    #[test]
    #[ignore = "runs in the guest"]
    fn long_messages_are_striped_over_two_devices() {
        shell(
            "ip link add other mtu 9000 type dummy; ip address add 10.80.0.1/24 dev other; ip link set other up
             rdma link add rxe1 type rxe netdev other",
        );
        let _cleanup = Cleanup("rdma link delete rxe1; ip link delete other");
        let before = carried("rxe0");
        works_quietly_by(", and rxe1 port 1", over("verbs", 2).arg(traffic()).arg("striped"));
        // The messages come to 83 MB, and the window adds 5 on the first device.
        let shares = [carried("rxe0") - before, carried("rxe1")];
        println!("bytes on each device: {shares:?}");
        assert!(shares.iter().all(|&bytes| bytes > 10_000_000), "{shares:?}");
    }

    #[test]
    #[ignore = "runs in the guest"]
    fn both_ends_agree_when_one_fails_after_its_probe() {
        // As many calls as opening takes succeed. Without a route back, the path works one way only.
        for (step, after) in [("ibv_create_qp", "2"), ("ibv_modify_qp", "7"), ("ibv_create_ah", "1")] {
            let fault = [("FAULT", step), ("FAULT_AFTER", after), ("FAULT_RANK", "1"), SHORT_TIMEOUT];
            falls_back("rank 1", apart(&mut launch(&[], 2)).arg("brief").envs(fault));
            fails_with(&["cannot reach", "verbs: "], apart(&mut over("verbs", 2)).envs(fault));
        }
        // Only the pool can be registered at one end, so fragments are registered in vain, or not at all.
        let fault = [("FAULT", "ibv_reg_mr"), ("FAULT_AFTER", "1"), ("FAULT_RANK", "1")];
        works_quietly_by(VERBS, apart(&mut launch(&[], 2)).envs(fault));
    }

    #[test]
    #[ignore = "runs in the guest"]
    fn a_device_on_one_side_ends_in_a_working_job_or_one_error() {
        let hide = r#"[ "$MPI_LITE_RANK" != "$0" ] || mount -t tmpfs none /sys/class/infiniband; exec "$@""#;
        for rank in ["0", "1"] {
            let on_one_side = ["unshare", "-m", "sh", "-c", hide, rank];
            falls_back("has none", apart(launch(&[], 2).args(on_one_side)).arg("brief"));
        }
        let on_one_side = ["unshare", "-m", "sh", "-c", hide, "1"];
        fails_with(&["verbs", "no RDMA device"], apart(over("verbs", 2).args(on_one_side)));
    }

    #[test]
    #[ignore = "runs in the guest"]
    fn devices_on_fabrics_that_do_not_connect_end_in_a_working_job() {
        shell(
            "ip link add other type dummy; ip address add fd00:78::1/64 dev other nodad; ip link set other up
               rdma link add rxe1 type rxe netdev other",
        );
        let _cleanup = Cleanup("rdma link delete rxe1; ip link delete other");
        let choose = r#"export MPI_LITE_INTERFACES=^rxe$MPI_LITE_RANK; exec "$@""#;
        falls_back("RoCE v2 over IPv6", apart(launch(&[], 2).args(["sh", "-c", choose, "-"])).arg("brief"));
    }

    #[test]
    #[ignore = "runs in the guest"]
    fn a_small_limit_on_locked_memory_ends_in_a_working_job_or_one_error() {
        // The checkout may be closed to other users.
        for (file, name) in [
            (mpi_lite(), "mpi-lite"),
            (traffic(), "rdma-traffic"),
            (built("faults"), "rdma-faults"),
            (prefix_path().join("lib/libmpi_abi.so.1"), "libmpi_abi.so.1"),
        ] {
            fs::copy(file, format!("/tmp/{name}")).unwrap();
        }
        let limited = |limit: &str| {
            let mut job = command("prlimit");
            job.arg(format!("--memlock={limit}")).args([
                "setpriv",
                "--reuid=65534",
                "--regid=65534",
                "--clear-groups",
            ]);
            job.args([
                "/tmp/mpi-lite",
                "run",
                "-n",
                "2",
                "env",
                "LD_PRELOAD=/tmp/rdma-faults",
                "/tmp/rdma-traffic",
            ]);
            job.current_dir("/tmp").env("LD_LIBRARY_PATH", "/tmp").env("MPI_LITE_LOG", "info");
            job
        };
        works_quietly_by(VERBS, &mut limited("65536:65536"));
        // libibverbs has a warning of its own for 32 KiB or less.
        falls_back("limited to 33 KiB; the buffers alone need 36 KiB", &mut limited("33792:33792"));
        works_quietly_by(VERBS, &mut limited("4096:unlimited"));
        fails_with(
            &["rxe0", "limited to 64 KiB"],
            limited("65536:65536").env("MPI_LITE_TRANSPORT", "ofi").envs([SHORT_TIMEOUT]),
        );
    }

    /// Two devices at the ends of one cable.
    fn cable() -> Cleanup {
        shell(
            "ip link add end1 type veth peer name end2; echo 1 >/proc/sys/net/ipv4/conf/all/accept_local
             for n in 1 2; do
                 ip link set end$n address 2:0:0:0:0:$n up; ip address add 10.79.0.$n/24 dev end$n
                 rdma link add rxe$n type rxe netdev end$n
             done",
        );
        Cleanup("rdma link delete rxe1; rdma link delete rxe2; ip link delete end1")
    }

    fn over_the_cable() -> Command {
        let mut job = over("verbs", 2);
        job.arg(traffic()).env("MPI_LITE_INTERFACES", "^rxe0");
        job
    }

    #[test]
    #[ignore = "runs in the guest"]
    fn two_ranks_take_a_device_each() {
        let _cleanup = cable();
        let outcome = run(over_the_cable().arg("registered"));
        let paths = ["rank 1 on localhost by verbs: rxe1", "rank 0 on localhost by verbs: rxe2"];
        let is_spread = paths.iter().all(|path| outcome.stderr.contains(path));
        assert!(outcome.status == Some(0) && is_spread, "{}", outcome.stderr);
    }

    #[test]
    #[ignore = "runs in the guest"]
    fn a_link_that_goes_down_is_named() {
        let _cleanup = cable();
        let outcome = run(over_the_cable().args(["command", "ip link set end2 down"]).envs([SHORT_TIMEOUT]));
        let is_named = outcome.stderr.contains("whose link is down");
        assert!(![Some(0), Some(124)].contains(&outcome.status) && is_named, "{}", outcome.stderr);
    }

    #[test]
    #[ignore = "runs in the guest"]
    fn an_outage_shorter_than_the_timeout_is_outlived() {
        let _cleanup = cable();
        // Frames for a wrong hardware address are lost.
        let outage = "point() { for n in 1 2; do
                ip neighbour replace 10.79.0.$n lladdr 2:0:0:0:$1:$n dev end$((3 - n)); done; }
            point 9; (sleep 9; point 0) &";
        works_quietly_by(
            "is 10.79.0.",
            over_the_cable().args(["command", outage]).env("MPI_LITE_TIMEOUT", "25"),
        );
        let resends = |device| {
            let counter = format!("/sys/class/infiniband/{device}/ports/1/hw_counters/completer_retry_err");
            fs::read_to_string(counter).unwrap().trim().parse::<u64>().unwrap()
        };
        assert!(resends("rxe1") + resends("rxe2") > 0, "nothing was lost");
    }

    #[test]
    #[ignore = "runs in the guest"]
    fn absence_is_told_from_death() {
        tells_absence_from_death(VERBS, || over("verbs", 2));
        tells_absence_from_death(OFI, || over("ofi", 2));
    }
}
