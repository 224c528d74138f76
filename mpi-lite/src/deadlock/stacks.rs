//! Where in the program the ranks are. Ranks with the same stack share an entry.

use std::fmt::Write;

use super::ranks::{group, ranges};
use super::state::State;

const FRAMES_SHOWN: usize = 6;
/// In bytes: about two screens.
const LONGEST: usize = 6000;

/// Names the frames of all stacks, from the programs' files on this host. It also gives each state the name by
/// which the program knows its call.
pub fn render(states: &mut [Option<State>]) -> String {
    let stacks = states.iter().enumerate().flat_map(|(rank, state)| {
        state.iter().flat_map(|state| &state.stacks).map(move |stack| (rank, stack.clone()))
    });
    let distinct = group(stacks);
    let traces = mpi_lite_stack::resolve(&Vec::from_iter(distinct.iter().map(|(stack, _)| &*stack.frames)));

    // Stacks that differ only within the library, or beyond the frames that are shown, become one.
    let mut entries = Vec::new();
    for ((stack, ranks), trace) in distinct.iter().zip(traces) {
        let call = trace.call(&stack.call);
        let frames: String = trace.callers().take(FRAMES_SHOWN).map(|frame| format!("  {frame}\n")).collect();
        for &rank in ranks {
            if let Some(state) = states[rank].as_mut().filter(|state| state.call == stack.call) {
                state.label.clone_from(&call);
            }
        }
        entries.extend((!frames.is_empty()).then(|| (format!("in {call}:\n{frames}"), ranks)));
    }
    let mut entries =
        group(entries.iter().flat_map(|(text, ranks)| ranks.iter().map(move |&rank| (rank, text))));
    entries.sort_by_key(|(text, ranks)| (ranks[0], *text));

    let (mut all, mut left_out) = (String::new(), Vec::new());
    for (text, mut ranks) in entries {
        ranks.dedup();
        if all.len() + text.len() > LONGEST {
            left_out.extend(ranks);
        } else {
            let _ = write!(all, "\n{} {text}", name(&ranks));
        }
    }
    if !left_out.is_empty() {
        left_out.sort_unstable();
        left_out.dedup();
        let _ = writeln!(all, "\n{} elsewhere (cut short)", name(&left_out));
    }
    all
}

/// `rank 3` or `ranks 0-2,5`.
pub fn name(ranks: &[usize]) -> String {
    format!("rank{} {}", if ranks.len() == 1 { "" } else { "s" }, ranges(ranks))
}
