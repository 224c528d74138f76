//! Two real handshakes and their patience, in virtual time, with either end stopped at every step.

use std::time::{Duration, Instant};

use mpi_lite_bootstrap::Verdict;

use crate::rdma::beacon::Sign;
use crate::rdma::watch::{Absence, Patience};

type Handshake = super::Handshake<&'static str>;
type Message = super::Message<&'static str>;

const STEP: Duration = Duration::from_millis(250);
/// The ends start within this many steps, and a stop begins at each of them.
const OPENING: u32 = 12;
/// In steps. It is many times the patience of any end.
const LONG_STOP: u32 = 300;

/// What the fabric does to the messages in one direction.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Path {
    /// It delays, reorders and repeats them, and loses the first few.
    Works,
    /// It also loses most of the others.
    Lossy,
    Cut,
}

#[derive(Clone, Copy, Debug)]
struct Case {
    seed: u64,
    /// Towards each end.
    paths: [Path; 2],
    /// Ends give up at random moments, as if their set-up had failed or their clocks were wrong.
    is_hasty: bool,
    stopped: usize,
    stop_at: u32,
}

#[derive(Default)]
struct End {
    handshake: Handshake,
    absence: Absence,
    /// The step from which it has frames for the other end.
    wants_from: Option<u32>,
    inbox: Vec<Message>,
    losses_left: u64,
    has_sent_frame: bool,
}

/// Checks agreement after every step, and gives the ends once all that have frames are final.
fn run(case: Case) -> [End; 2] {
    let mut generator = fastrand::Rng::with_seed(case.seed);
    let mut random = |bound: u64| generator.u64(..bound);
    let mut ends = [End::default(), End::default()];
    let silent = random(4) as usize;
    for (index, end) in ends.iter_mut().enumerate() {
        end.wants_from = (index != silent).then(|| random(OPENING.into()) as u32 / 2);
        end.losses_left = random(3);
    }
    let patience = Patience { running: 40 * STEP, unreachable: 40 * STEP };
    let stop = case.stop_at..case.stop_at + [1, 3, LONG_STOP][random(3) as usize];
    // Far ahead of the real clock, which then has no say.
    let start = Instant::now() + Duration::from_secs(1 << 20);
    for step in 0..10 * LONG_STOP {
        let is_stopped = |index| index == case.stopped && stop.contains(&step);
        for me in (0..2).filter(|&me| !is_stopped(me)) {
            let (end, mut said) = (&mut ends[me], Vec::new());
            while !end.inbox.is_empty() && random(4) != 0 {
                let message = end.inbox.swap_remove(random(end.inbox.len() as u64) as usize);
                said.extend(end.handshake.receive(message, me == 0));
            }
            let wants = end.wants_from.is_some_and(|from| step >= from);
            if wants && !end.handshake.is_final() {
                said.extend(end.handshake.ask());
                let sign = if is_stopped(1 - me) { Sign::Stopped } else { Sign::Running };
                if end.absence.judge(sign, start + step * STEP, patience) == Verdict::Lost {
                    said.extend(end.handshake.give_up("no answer"));
                }
            }
            if case.is_hasty && random(12) == 0 {
                said.extend(end.handshake.give_up("haste"));
            }
            let falls_back = wants && matches!(end.handshake, Handshake::Refused(_));
            if falls_back && !std::mem::replace(&mut end.has_sent_frame, true) {
                ends[1 - me].inbox.push(Message::Refusal("a frame came by TCP"));
            }
            let other = &mut ends[1 - me];
            for message in said {
                let copies = match case.paths[1 - me] {
                    _ if message == Message::Confirmation => 1,
                    Path::Cut => 0,
                    Path::Lossy => u64::from(random(8) == 0),
                    Path::Works if other.losses_left > 0 => {
                        other.losses_left -= 1;
                        0
                    }
                    Path::Works => 1 + random(4) / 3,
                };
                other.inbox.extend((0..copies).map(|_| message.clone()));
            }
            let [one, two] = [&ends[0].handshake, &ends[1].handshake];
            let at_odds = one.is_final() && two.is_final() && one.is_ready() != two.is_ready();
            assert!(!at_odds, "{one:?} and {two:?} at step {step} of {case:?}");
        }
        let is_done =
            |end: &End| end.handshake.is_final() || end.wants_from.is_none() && end.inbox.is_empty();
        if ends.iter().all(is_done) {
            return ends;
        }
    }
    panic!("no end to {case:?}");
}

/// Runs each seed with each end stopped at each step of the opening.
fn explore(paths: [Path; 2], is_hasty: bool, mut check: impl FnMut(Case, [Handshake; 2])) {
    for (seed, stopped) in (0..100).flat_map(|seed| [(seed, 0), (seed, 1)]) {
        for stop_at in 0..OPENING {
            let case = Case { seed, paths, is_hasty, stopped, stop_at };
            check(case, run(case).map(|end| end.handshake));
        }
    }
}

#[test]
fn a_pair_takes_a_working_fabric_whenever_either_end_is_stopped() {
    explore([Path::Works; 2], false, |case, ends| {
        assert_eq!(ends, [Handshake::Ready, Handshake::Ready], "{case:?}");
    });
}

#[test]
fn a_fabric_that_is_cut_in_either_direction_is_taken_by_neither_end() {
    for paths in [[Path::Cut, Path::Works], [Path::Works, Path::Cut], [Path::Cut; 2]] {
        explore(paths, false, |case, ends| {
            assert!(ends.iter().all(|end| matches!(end, Handshake::Refused(_))), "{ends:?} in {case:?}");
        });
    }
}

#[test]
fn the_ends_agree_whatever_is_lost_and_whenever_they_give_up() {
    for paths in [[Path::Works; 2], [Path::Lossy; 2], [Path::Works, Path::Lossy], [Path::Lossy, Path::Works]]
    {
        let mut seen = [false; 2];
        explore(paths, true, |_, ends| seen[usize::from(ends[0].is_ready())] = true);
        assert_eq!(seen, [true; 2], "{paths:?} must lead to both outcomes");
    }
}
