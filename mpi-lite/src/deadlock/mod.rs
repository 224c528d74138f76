//! Proof that a job can never go on, and a table that says why.
//!
//! Like the engine, the proof has no clock and does no I/O. A report reads the program's files for its lines.

mod cause;
mod describe;
mod detector;
mod ranks;
mod stacks;
mod state;
mod table;
mod tree;
mod windows;

pub(crate) use describe::{Call, add_stack, add_tracer, describe};
pub(crate) use detector::{Detector, Standing, Subject, Verdict};
use mpi_lite_bootstrap::MAX_VALUE;
use state::State;

#[cfg(any(test, fuzzing))]
pub(crate) mod internals {
    pub use super::detector::{Detector, Standing, Subject, Verdict};
}

/// The exit status of a job that was ended for a deadlock.
pub const STATUS: i32 = 86;

/// What each rank is doing, from the description that it gave its launcher. `None` is a rank that did not answer.
pub fn table(states: &[Option<Vec<u8>>]) -> String {
    with_causes("", parse(states), None)
}

/// The [`table()`] of a proven deadlock, with its likely causes. It fits in an abort message.
pub fn report(states: &[Option<Vec<u8>>]) -> String {
    const HEADLINE: &str = "deadlock: every rank is blocked or finished, and no message is in flight\n\n";
    let states = parse(states);
    // A sender that was refused memory would have gone on, so the tags of its messages are not to blame.
    let causes = cause::lack_of_memory(&states).map_or_else(|| cause::likely(&states), |cause| vec![cause]);
    with_causes(HEADLINE, states, causes)
}

/// The [`table()`] of a job that has long been silent, although that proves nothing.
pub(crate) fn suspicion(states: &[Option<Vec<u8>>]) -> String {
    const HEADLINE: &str = "this job may be stuck: every rank waits or polls, and no message has moved for a \
        minute. A polling loop or another thread could still send one, so the job goes on.\n\n";
    let states = parse(states);
    let cause = cause::lack_of_memory(&states);
    with_causes(HEADLINE, states, cause)
}

/// The ranks to which a debugger is attached, such as `ranks 1-2`, if there are any.
pub(crate) fn traced_ranks(states: &[Option<Vec<u8>>]) -> Option<String> {
    let is_traced =
        |&rank: &usize| states[rank].as_deref().and_then(State::parse).is_some_and(|it| it.is_traced);
    let ranks = Vec::from_iter((0..states.len()).filter(is_traced));
    (!ranks.is_empty()).then(|| stacks::name(&ranks))
}

fn with_causes(
    headline: &str,
    mut states: Vec<Option<State>>,
    causes: impl IntoIterator<Item = String>,
) -> String {
    let causes: String = causes.into_iter().map(|cause| format!("\nLikely cause: {cause}.")).collect();
    let stacks = stacks::render(&mut states);
    let table = table::render(&states, MAX_VALUE - headline.len() - stacks.len() - causes.len());
    [headline, &table, &stacks, &causes].concat()
}

fn parse(states: &[Option<Vec<u8>>]) -> Vec<Option<State>> {
    states.iter().map(|state| State::parse(state.as_ref()?)).collect()
}
