//! The table of ranks, in which like ranks share a row.

use std::fmt::Write;

use super::ranks::{group, ranges};
use super::state::{Action, Entry, State};

/// About two screens. Further ranks are shown by their call alone.
const MOST_ROWS: usize = 16;
/// Fewer ranks than this are clearer on rows of their own than as a pattern.
const LEAST_PATTERN: usize = 3;

/// A row's lines, each a call, a communicator and a detail.
type Row = Vec<[String; 3]>;

/// How peers are written, from the plainest way to that which makes the most ranks alike.
#[derive(Clone, Copy, PartialEq)]
enum Style {
    Absolute,
    /// Such as `rank+1`, round the ends of the job.
    Relative,
    /// Without the peers within collective calls, which are the algorithm's choice.
    AbsoluteOutsideCollectives,
    RelativeOutsideCollectives,
}

struct Writer {
    rank: usize,
    size: usize,
    style: Style,
}

/// At most `max_len` bytes, in whole lines.
pub fn render(states: &[Option<State>], max_len: usize) -> String {
    const CUT: &str = "(cut short)\n";
    let mut lines = vec![["ranks", "call", "communicator", "detail"].map(str::to_owned)];
    for (row, ranks) in fold(states) {
        let mut ranks = Some(ranges(&ranks));
        lines.extend(
            row.into_iter().map(|[call, on, detail]| [ranks.take().unwrap_or_default(), call, on, detail]),
        );
    }
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    let (first, second, third, mut text) = (width(0), width(1), width(2), String::new());
    for [ranks, call, communicator, detail] in &lines {
        let line = format!("{ranks:first$}  {call:second$}  {communicator:third$}  {detail}");
        if text.len() + line.len() + CUT.len() >= max_len {
            return text + CUT;
        }
        let _ = writeln!(text, "{}", line.trim_end());
    }
    text
}

/// The rows, each with its ranks. A rank is written in the style that lets the most ranks share its row.
fn fold(states: &[Option<State>]) -> Vec<(Row, Vec<usize>)> {
    use Style::*;
    let row = |rank: usize, style| Writer { rank, size: states.len(), style }.row(states[rank].as_ref());
    let mut best = vec![(0, Absolute); states.len()];
    for style in [Absolute, Relative, AbsoluteOutsideCollectives, RelativeOutsideCollectives] {
        for (_, ranks) in group((0..states.len()).map(|rank| (rank, row(rank, style)))) {
            for &rank in ranks.iter().filter(|_| style == Absolute || ranks.len() >= LEAST_PATTERN) {
                if ranks.len() > best[rank].0 {
                    best[rank] = (ranks.len(), style);
                }
            }
        }
    }
    let rows = group((0..states.len()).map(|rank| (rank, row(rank, best[rank].1))));
    if rows.len() > MOST_ROWS { shortened(&rows) } else { rows }
}

/// Each call keeps at least one row in full, since the odd rank out is often the one at fault.
fn shortened(rows: &[(Row, Vec<usize>)]) -> Vec<(Row, Vec<usize>)> {
    let by_call = group(rows.iter().enumerate().map(|(place, (row, _))| (place, row[0][0].clone())));
    let each = (MOST_ROWS / by_call.len()).max(1);
    let mut kept = Vec::new();
    for (call, places) in by_call {
        let (shown, rest) = places.split_at(each.min(places.len()));
        kept.extend(shown.iter().map(|&place| rows[place].clone()));
        let mut rest: Vec<_> = rest.iter().flat_map(|&place| rows[place].1.clone()).collect();
        rest.sort_unstable();
        kept.extend((!rest.is_empty()).then(|| (note(&call, "each with details of its own"), rest)));
    }
    kept
}

fn note(call: &str, detail: &str) -> Row {
    vec![[call, "", detail].map(str::to_owned)]
}

impl Writer {
    fn row(&self, state: Option<&State>) -> Row {
        let Some(state) = state else {
            return note("outside MPI", "computing, stopped, or communicating without a pause");
        };
        let mut row = match state.threads {
            0 => note("polling", "in MPI_Test, MPI_Iprobe or the like"),
            _ if state.has_finalized() => note(&state.label, "finished"),
            _ if state.awaited.entries.is_empty() => note(&state.label, ""),
            _ => Vec::new(),
        };
        let call = match state.threads {
            0 | 1 => state.label.clone(),
            threads => format!("{} ({threads} threads)", state.label),
        };
        let lists =
            [(&*call, &state.awaited), ("  pending", &state.pending), ("  unmatched", &state.unmatched)];
        for (label, list) in lists.into_iter().skip(usize::from(state.has_finalized())) {
            let mut label = Some(label.to_owned());
            for entry in &list.entries {
                row.push([label.take().unwrap_or_default(), entry.communicator.clone(), self.detail(entry)]);
            }
            if list.more > 0 {
                row.extend(note("", &format!("and {} more", list.more)));
            }
        }
        row
    }

    fn detail(&self, entry: &Entry) -> String {
        let (peer, tag, bytes) = (self.peer(entry), entry.tag_text(), entry.bytes);
        if let Some((kind, number)) = entry.collective {
            let counted = if kind.is_persistent() { "persistent collective" } else { "collective call" };
            let call = format!("{}, {counted} {}", kind.name(), number + 1);
            return match (self.style, entry.action) {
                (Style::AbsoluteOutsideCollectives | Style::RelativeOutsideCollectives, _) => call,
                (_, Action::Unmatched) => format!("{call}, from {peer}"),
                _ => format!("{call}, waits for {peer}"),
            };
        }
        match entry.action {
            Action::Receive => format!("receive from {peer}, {tag}"),
            Action::Probe => format!("probe from {peer}, {tag}"),
            Action::Send => format!("send to {peer}, {tag}, {bytes} bytes"),
            Action::SynchronousSend => format!("synchronous send to {peer}, {tag}, {bytes} bytes"),
            Action::Unmatched => format!("from {peer}, {tag}, {bytes} bytes"),
            Action::Lock => format!("waits for {} on {peer}", entry.lock_text()),
            Action::Hold if entry.peer.is_none() => "holds a shared lock on every rank".to_owned(),
            Action::Hold => format!("holds {} on {peer}", entry.lock_text()),
            Action::AwaitPost => format!("waits for MPI_Win_post on {peer}"),
            Action::AwaitComplete => format!("waits for MPI_Win_complete on {peer}"),
            Action::Flush => format!("waits for its accesses to {peer}"),
        }
    }

    fn peer(&self, entry: &Entry) -> String {
        let relative = matches!(self.style, Style::Relative | Style::RelativeOutsideCollectives);
        match entry.peer.filter(|_| relative).map(|peer| (peer + self.size - self.rank) % self.size) {
            None => entry.peer_text(),
            Some(0) => "itself".to_owned(),
            Some(ahead) if ahead <= self.size / 2 => format!("rank+{ahead}"),
            Some(ahead) => format!("rank-{}", self.size - ahead),
        }
    }
}
