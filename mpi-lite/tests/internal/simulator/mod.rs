//! The real matching, flow control, rendezvous, collectives and deadlock proof, on one thread, under
//! random schedules and with tiny buffers.
//!
//! A failure prints its seed. `SIMULATOR_SEEDS=17..18` runs just that program, and a wider range soaks.

mod collectives;
mod interpreter;
mod job;
mod model;
mod network;
mod one_sided;
mod program;

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::{env, thread};

use crate::deadlock;
use crate::raw::Collective;
use collectives::Joint;
use fastrand::Rng;
use interpreter::Interpreter;
use job::Job;
use model::History;
use network::Shape;
use program::Program;

const PROGRAMS: u64 = 10_000;
const MANY_RANKS: usize = 4096;

/// Says how to repeat a run that fails.
struct Case(u64, Shape, Option<Rc<Program>>);

impl Drop for Case {
    fn drop(&mut self) {
        if thread::panicking() {
            let Self(seed, shape, program) = self;
            eprintln!("failed with SIMULATOR_SEEDS={seed}..{}: {shape:?}", *seed + 1);
            for (rank, ops) in program.iter().flat_map(|program| &program.ranks).enumerate() {
                eprintln!("rank {rank}:");
                ops.iter().for_each(|op| eprintln!("    {op:?}"));
            }
        }
    }
}

fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(range) = env::var("SIMULATOR_SEEDS") else { return usual };
    let ends = range.split_once("..").and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
    ends.expect("SIMULATOR_SEEDS is a range, such as 0..100")
}

/// Whether the program finished.
fn run_program(seed: u64) -> bool {
    let random = &mut Rng::with_seed(seed);
    let shape = Shape::tiny(random);
    let program = Rc::new(Program::random(random, shape));
    let _case = Case(seed, shape, Some(Rc::clone(&program)));
    let history = Rc::new(RefCell::new(History::default()));
    let job = Job::run(program.ranks.len(), shape, random, |rank| {
        let ops = program.ranks[rank.me].clone();
        Interpreter::run(rank, Rc::clone(&history), ops, program.collectives)
    });
    assert!(job.is_finished() || !program.correct, "a correct program deadlocked");
    history.borrow_mut().check(&job, shape);
    if let Some(report) = job.states.as_deref().map(deadlock::report) {
        assert!(report.contains("Likely cause: ") && !report.contains("outside MPI"), "{report}");
        if env::var_os("SIMULATOR_SEEDS").is_some_and(|_| seeds(0..0).count() <= 100) {
            println!("{report}\n");
        }
    }
    job.is_finished()
}

#[test]
fn random_programs_keep_the_rules_and_exactly_the_deadlocked_ones_are_reported() {
    let seeds = seeds(0..PROGRAMS);
    let (all, deadlocked) = (seeds.clone().count(), seeds.filter(|&seed| !run_program(seed)).count());
    println!("{deadlocked} of {all} programs deadlocked");
    assert!(all < 1000 || (all / 10..all / 2).contains(&deadlocked), "both kinds are common");
}

/// Runs `calls`, each with a number of words, on every rank but `absent`.
fn run_collectives(seed: u64, size: usize, calls: &[(Collective, usize)], absent: Option<usize>) -> Job {
    let random = &mut Rng::with_seed(seed);
    let shape = Shape {
        eager_limit: 256,
        rts_payload: 128,
        zero_copy: random.bool(),
        credit_limit: 1024,
        memory: 0,
        ring: 2,
        grains: 256,
    };
    let _case = Case(seed, shape, None);
    let joints = calls.iter().zip(0..).map(|(&(kind, count), number)| Joint { kind, number, root: 0, count });
    let joints: Rc<[_]> = joints.collect();
    Job::run(size, shape, random, |rank| {
        let joints = Rc::clone(&joints);
        async move {
            for joint in joints.iter().filter(|_| absent != Some(rank.me)) {
                joint.run(Rc::clone(&rank)).await;
            }
            if absent.is_some() {
                Joint::finalize(0).run(rank).await;
            }
        }
    })
}

#[test]
fn collectives_work_on_thousands_of_ranks() {
    use Collective::*;
    let calls =
        [(Barrier, 0), (Bcast, 100), (Reduce, 40), (Allreduce, 40), (Exscan, 1), (Gather, 2), (Scatter, 2)];
    assert!(run_collectives(seeds(0..1).start, MANY_RANKS, &calls, None).is_finished());
}

#[test]
fn long_and_all_to_all_collectives_work_on_odd_numbers_of_ranks() {
    use Collective::*;
    let seed = seeds(0..1).start;
    assert!(run_collectives(seed, 300, &[(Allgather, 1), (Alltoall, 1), (Scan, 3)], None).is_finished());
    let long = [(Bcast, 9000), (Reduce, 5000), (Allreduce, 5000), (Allgather, 200), (Alltoall, 200)];
    assert!(run_collectives(seed, 21, &long, None).is_finished());
}

#[test]
fn one_rank_of_thousands_that_skips_a_collective_is_found() {
    let job = run_collectives(seeds(0..1).start, MANY_RANKS, &[(Collective::Reduce, 1)], Some(2731));
    let report = deadlock::report(job.states.as_ref().unwrap());
    let cause = "waits in MPI_Reduce for rank 2731, which has called MPI_Finalize instead";
    assert!(report.contains(cause) && report.lines().count() < 20, "{report}");
}
