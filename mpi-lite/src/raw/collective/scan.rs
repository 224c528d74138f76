//! Prefix reductions.

use super::operands::{Items, Merge, Side};
use super::pattern::{doublings, send_and_receive};
use super::port::Port;
use super::scratch::Scratch;
use super::{Operands, tuning};

/// Gives each rank the input of the ranks up to and including itself, combined.
pub async fn scan(port: &impl Port, operands: &Operands) {
    let [input, output] = operands.items();
    scan_among(port, port.size(), input, output).await;
}

/// Gives each rank the input of the ranks below it, combined. The output of rank 0 is not touched.
pub async fn exclusive_scan(port: &impl Port, operands: &Operands) {
    let (rank, last, [input, output]) = (port.rank(), port.size() - 1, operands.items());
    let mut scratch = Scratch::new();
    for slab in input.pieces(tuning::SLAB) {
        let (input, output, mut send) = (input.part(slab.clone()), output.part(slab), None);
        if rank < last {
            let inclusive = input.like(&mut scratch);
            scan_among(port, last, input, inclusive).await;
            send = Some((rank + 1, inclusive.buffer()));
        }
        send_and_receive(port, send, rank.checked_sub(1).map(|from| (from, output.buffer()))).await;
    }
}

/// A scan among the first `size` ranks.
async fn scan_among(port: &impl Port, size: usize, input: Items<'_>, output: Items<'_>) {
    // Filling a pipeline takes a step for each rank, so it needs at least as many segments.
    let segment = input.bytes() / size;
    if segment > tuning::SHORT_BLOCK && input.count() >= size {
        for range in input.pieces(segment.min(tuning::SEGMENT)) {
            along_the_chain(port, size, input.part(range.clone()), output.part(range)).await;
        }
    } else {
        by_doubling(port, size, input, output).await;
    }
}

async fn along_the_chain(port: &impl Port, size: usize, input: Items<'_>, output: Items<'_>) {
    let (rank, mut mine, mut scratch) = (port.rank(), input, Scratch::new());
    if rank > 0 {
        let merge = Merge::on_arrival(input, output, Side::Left, &mut scratch);
        port.receive(rank - 1, merge.buffer()).await;
        merge.finish();
        mine = output;
    }
    if rank + 1 < size {
        port.send(rank + 1, mine.buffer()).await;
    }
    output.assign(mine);
}

/// After each round, a rank's result covers twice as many of the ranks below it.
async fn by_doubling(port: &impl Port, size: usize, input: Items<'_>, output: Items<'_>) {
    let (rank, mut mine, mut scratch) = (port.rank(), input, Scratch::new());
    for distance in doublings(size) {
        let send = (rank + distance < size).then(|| (rank + distance, mine.buffer()));
        if let Some(from) = rank.checked_sub(distance) {
            let merge = Merge::afterwards(mine, output, Side::Left, &mut scratch);
            send_and_receive(port, send, Some((from, merge.buffer()))).await;
            merge.finish();
            mine = output;
        } else {
            send_and_receive(port, send, None).await;
        }
    }
    output.assign(mine);
}
