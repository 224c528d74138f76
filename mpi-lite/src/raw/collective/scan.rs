//! Prefix reductions.

use super::cluster::Cluster;
use super::operands::{Items, Merge, Operands, Side};
use super::pattern::send_and_receive;
use super::port::Port;
use super::scratch::Scratch;
use super::{tree, tuning};
use crate::raw::placement::Placement;

/// Gives each rank the input of the ranks up to and including itself, combined.
pub async fn scan(port: &impl Port, operands: &Operands) {
    let [input, output] = operands.items();
    let Some(segment) = segment(input, port.size()) else {
        return along_the_tree(port, input, output, true).await;
    };
    for range in input.segments(segment) {
        along_the_chain(port, input.part(range.clone()), output.part(range)).await;
    }
}

/// Gives each rank the input of the ranks below it, combined. The output of rank 0 is not touched.
pub async fn exclusive_scan(port: &impl Port, operands: &Operands) {
    let (rank, [input, output], mut scratch) = (port.rank(), operands.items(), Scratch::new());
    let Some(segment) = segment(input, port.size()) else {
        return along_the_tree(port, input, output, false).await;
    };
    for range in input.segments(segment) {
        let (input, output) = (input.part(range.clone()), output.part(range));
        let inclusive = input.like(&mut scratch);
        inclusive.assign(input);
        if rank > 0 {
            port.receive(rank - 1, output.buffer()).await;
            inclusive.combine(output, inclusive);
        }
        send_and_receive(port, (rank + 1 < port.size()).then(|| (rank + 1, inclusive.buffer())), None).await;
    }
}

/// The bytes in a segment, if a pipeline along the ranks pays. Filling it takes a step for each rank,
/// so it needs at least as many segments.
fn segment(input: Items, size: usize) -> Option<usize> {
    let share = input.bytes() / size;
    (share > tuning::SHORT_BLOCK && input.count() >= size).then(|| share.min(tuning::SEGMENT))
}

async fn along_the_tree(port: &impl Port, input: Items<'_>, output: Items<'_>, is_inclusive: bool) {
    let one_host = Placement::one_host(port.size());
    tree::scan(&Cluster::new(port, port.placement(false).unwrap_or(&one_host)), input, output, is_inclusive)
        .await;
}

async fn along_the_chain(port: &impl Port, input: Items<'_>, output: Items<'_>) {
    let (rank, mut mine, mut scratch) = (port.rank(), input, Scratch::new());
    if rank > 0 {
        let merge = Merge::on_arrival(input, output, Side::Left, &mut scratch);
        port.receive(rank - 1, merge.buffer()).await;
        merge.finish();
        mine = output;
    }
    if rank + 1 < port.size() {
        port.send(rank + 1, mine.buffer()).await;
    }
    output.assign(mine);
}
