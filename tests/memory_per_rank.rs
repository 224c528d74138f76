//! A rank's memory in a nearest-neighbour job of 10, 100 and 1,000 hosts of 128 ranks.
//!
//! One whole host runs, and so do four ranks of other hosts. They are real processes with real transports, but
//! their bootstrap gives them the ranks that they would have in the large job. Run with `--nocapture` for the figures.

mod support;

use std::sync::Arc;
use std::{env, fs, process};

use mpi_lite::raw::collective::Barrier;
use mpi_lite::{Comm, Failure};
use mpi_lite_bootstrap::{Bootstrap, Notice, Result, Settings};
use mpi_lite_transport::Router;
use support::shell::{cluster, lacks_cluster};

const EACH: u32 = 128;
/// The process that is measured, and its six neighbours: two on its host, and four on others.
/// It is not rank 0, which would ask absent ranks about a deadlock if it had to wait.
const MEASURED: usize = 1;
const NEIGHBOURS: [usize; 6] = [2, 3, 128, 129, 130, 131];

/// A launcher's small job, shown as a part of a large one.
struct Enlarged {
    launcher: Arc<dyn Bootstrap>,
    size: u32,
    /// Each process's rank in the large job.
    ranks: Vec<u32>,
}

impl Bootstrap for Enlarged {
    fn rank(&self) -> u32 {
        self.ranks[self.launcher.rank() as usize]
    }

    fn size(&self) -> u32 {
        self.size
    }

    /// Rank 0 asks the lowest rank of each host about that host. None of those runs, and all hosts are like the first.
    fn get(&self, rank: u32, key: &str) -> Result<Vec<u8>> {
        self.launcher.get(self.ranks.iter().position(|&runs| runs == rank).unwrap_or(0) as u32, key)
    }

    fn app_number(&self) -> u32 {
        self.launcher.app_number()
    }

    fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        self.launcher.put(key, value)
    }

    fn barrier(&self, step: &str) -> Result<()> {
        self.launcher.barrier(step)
    }

    fn notice(&self) -> Option<Notice> {
        self.launcher.notice()
    }

    fn describe(&self, state: &[u8]) {
        self.launcher.describe(state);
    }

    fn finalize(&self) -> Result<()> {
        self.launcher.finalize()
    }

    fn abort(&self, status: i32, message: &str) -> ! {
        self.launcher.abort(status, message)
    }
}

/// The KiB of this process's pages that are private, or of the host's shared segment. That leaves out only code.
fn resident() -> u64 {
    let (mut total, mut field) = (0, "");
    for line in fs::read_to_string("/proc/self/smaps").unwrap().lines() {
        let words = Vec::from_iter(line.split_whitespace());
        if !words[0].ends_with(':') {
            field = if line.contains("/memfd:") { "Rss:" } else { "Anonymous:" };
        } else if words[0] == field {
            total += words[1].parse::<u64>().unwrap();
        }
    }
    total
}

fn exchange_halos(world: &Comm, ranks: &[u32], me: usize) -> std::result::Result<(), Failure> {
    let partners = if me == MEASURED { &NEIGHBOURS[..] } else { &[MEASURED] };
    let (edge, mut halo) = ([me as u64; 1024], [0_u64; 1024]);
    for &partner in partners.iter().cycle().take(20 * partners.len()) {
        let rank = ranks[partner] as usize;
        world.send_receive(&edge, rank, &mut halo, rank, 0)?;
        assert_eq!(halo, [partner as u64; 1024]);
    }
    Ok(())
}

fn be_a_rank(hosts: u32, is_round_robin: bool) -> ! {
    let rank = |host, index| if is_round_robin { index * hosts + host } else { host * EACH + index };
    let remote = [1, hosts / 3, 2 * hosts / 3, hosts - 1].map(|host| rank(host, MEASURED as u32));
    let ranks = Vec::from_iter((0..EACH).map(|index| rank(0, index)).chain(remote));
    let settings = Settings::from_env().unwrap();
    let launcher = mpi_lite_bootstrap::join(&settings).unwrap();
    let enlarged = Enlarged { launcher: Arc::clone(&launcher), size: hosts * EACH, ranks: ranks.clone() };
    let me = launcher.rank() as usize;
    let failure = mpi_lite::run_with::<()>(Arc::new(enlarged), settings, Router::open, |world| {
        if me == MEASURED {
            // It cannot finish, but it makes what a communicator needs for collectives.
            // SAFETY: the call has no buffer, and no other collective follows.
            unsafe { world.raw() }.start(Barrier {})?;
        }
        if me == MEASURED || NEIGHBOURS.contains(&me) {
            exchange_halos(world, &ranks, me)?;
        }
        if me == MEASURED {
            println!("\nKiB {}", resident());
        }
        // MPI_Finalize would wait for the absent ranks.
        launcher.barrier("measuring")?;
        launcher.finalize()?;
        process::exit(0)
    });
    panic!("{failure:?}")
}

#[test]
fn memory_grows_by_less_than_1_mib_from_10_to_1000_hosts() {
    if let Ok(hosts) = env::var("LARGE_JOB_HOSTS") {
        be_a_rank(hosts.parse().unwrap(), env::var("ROUND_ROBIN").unwrap() == "true");
    }
    if lacks_cluster() {
        return;
    }
    let program = format!("RANK_PROGRAM={}", env::current_exe().unwrap().display());
    for is_round_robin in [false, true] {
        let script = format!(
            r#"set -e; for hosts in 10 100 1000; do
                LARGE_JOB_HOSTS=$hosts ROUND_ROBIN={is_round_robin} mpi-lite run --no-pty --launcher-exec on \
                    -H node1:{EACH},node2:4 "$RANK_PROGRAM" --nocapture | sed -n 's/^KiB //p'
            done"#
        );
        let output = cluster(&[&program], &script).success();
        let kib = Vec::from_iter(output.lines().map(|line| line.parse::<u64>().unwrap()));
        println!("KiB on 10, 100 and 1,000 hosts, round-robin {is_round_robin}: {kib:?}");
        assert!(kib[1].max(kib[2]) < kib[0] + 1024);
    }
}
