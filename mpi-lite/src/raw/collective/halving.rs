//! Recursive halving and doubling, in the order of a balanced tree over the positions.

use std::ops::Range;

use super::blocks::even_cut;
use super::cluster::Cluster;
use super::operands::Items;
use super::partials::{Areas, Partials};
use super::pattern::{doublings, send_and_receive, transfer_all};
use super::port::Port;
use super::scratch::Scratch;
use super::tuning;

/// Combines long data, for the position `root` or else for every rank. Each host cuts the data into lanes. The
/// owner of a lane gets it from the host's ranks, and combines it with the owners on the other hosts.
pub(super) async fn in_lanes(
    cluster: &Cluster<'_, impl Port>,
    input: Items<'_>,
    output: Items<'_>,
    root: Option<usize>,
) {
    let (placement, local, size) = (cluster.placement, &cluster.local, cluster.everyone().size());
    let hosts = (0..placement.hosts()).map(|host| placement.on(host).len());
    let lanes = tuning::lanes(input.bytes(), hosts.clone().min().unwrap_or(1), hosts.max().unwrap_or(1));
    let (cut, areas) = (even_cut(input.count(), lanes), &Areas::new());
    let items = |lane: usize| cut(lane)..cut(lane + 1);

    let slots_for = |lane| input.part(items(lane)).several_like(local.len(), areas.alloc(Scratch::new()));
    let slots = Vec::from_iter(cluster.own_lanes(lanes).map(slots_for));
    let slot = |lane: usize, position: usize| slots[lane / local.len()](position - local.start);
    let from_each =
        |lane, position| if position == cluster.me { input.part(items(lane)) } else { slot(lane, position) };
    cluster.collect(lanes, |lane, position| Some(from_each(lane, position).buffer())).await;

    let is_wanted = |position| root.is_none_or(|root| root == position);
    let mut results = Vec::new();
    for lane in cluster.own_lanes(lanes) {
        slot(lane, cluster.me).assign(input.part(items(lane)));
        let mut mine = Partials::none(size);
        local.clone().for_each(|position| mine.append(Partials::of(position, size, slot(lane, position))));
        let out = output.part(items(lane));
        let out = if is_wanted(cluster.me) { out } else { out.like(areas.alloc(Scratch::new())) };
        let owners = cluster.across(|host| placement.owner(host, lane));
        let butterfly = Butterfly { size, halves: true, root: root.map(|root| placement.host(root)) };
        butterfly.run(&owners, |hosts| placement.span(hosts), mine, out, areas).await;
        results.push(out);
    }
    let to_each = |lane: usize, position| {
        if position == cluster.me { output.part(items(lane)) } else { results[lane / local.len()] }
    };
    cluster
        .spread(lanes, |lane, position| is_wanted(position).then(|| to_each(lane, position).buffer()))
        .await;
}

/// Gives every rank of one host all ranks' input, combined, in about log P steps of whole arrays.
pub(super) async fn by_doubling(port: &impl Port, input: Items<'_>, output: Items<'_>) {
    let (size, areas) = (port.size(), &Areas::new());
    let mine = Partials::of(port.rank(), size, input).copy(areas);
    Butterfly { size, halves: false, root: None }.run(port, |ranks| ranks, mine, output, areas).await;
}

/// In each of log N steps, two adjacent ranges of a port's N ranks merge their partials. Unless N is a power of two,
/// the first ranks pair up beforehand, so that the number of *virtual ranks* is.
struct Butterfly {
    /// The number of positions.
    size: usize,
    /// Each step halves the items that a rank works on, and as many steps put the results together again.
    halves: bool,
    /// The one rank that needs the result.
    root: Option<usize>,
}

impl Butterfly {
    /// `positions` gives those whose input a range of the port's ranks has.
    async fn run<'a>(
        &self,
        port: &impl Port,
        positions: impl Fn(Range<usize>) -> Range<usize>,
        mut mine: Partials<'a>,
        output: Items<'a>,
        areas: &'a Areas,
    ) {
        let (rank, virtual_size) = (port.rank(), 1 << port.size().ilog2());
        let pairs = port.size() - virtual_size;
        let (rank_at, virtual_of) = (
            |virtual_rank: usize| virtual_rank + virtual_rank.min(pairs),
            |rank: usize| rank - pairs.min(rank.div_ceil(2)),
        );
        let is_wanted = |rank| self.root.is_none_or(|root| root == rank);
        let is_paired = rank < 2 * pairs;
        if is_paired && rank % 2 == 1 {
            swap(port, rank - 1, &mine, &Partials::none(self.size)).await;
            return send_and_receive(port, None, is_wanted(rank).then(|| (rank - 1, output.buffer()))).await;
        }
        if is_paired {
            let theirs = Partials::blank(positions(rank + 1..rank + 2), self.size, output, areas);
            swap(port, rank + 1, &Partials::none(self.size), &theirs).await;
            mine.append(theirs);
        }

        let (virtual_rank, mut held, mut handed) = (virtual_of(rank), 0..output.count(), Vec::new());
        for width in doublings(virtual_size) {
            let (is_lower, first) = (virtual_rank & width == 0, (virtual_rank ^ width) & !(width - 1));
            let (all, half) = (0..held.len(), held.len() / 2);
            let [kept, given] = match (self.halves, is_lower) {
                (false, _) => [all.clone(), all],
                (true, true) => [0..half, half..all.end],
                (true, false) => [half..all.end, 0..half],
            };
            handed.push(held.start + given.start..held.start + given.end);
            held = held.start + kept.start..held.start + kept.end;
            let theirs = positions(rank_at(first)..rank_at(first + width));
            let theirs = Partials::blank(theirs, self.size, output.part(held.clone()), areas);
            swap(port, rank_at(virtual_rank ^ width), &mine.part(given), &theirs).await;
            let [mut lower, upper] =
                if is_lower { [mine.part(kept), theirs] } else { [theirs, mine.part(kept)] };
            lower.append(upper);
            mine = lower;
        }
        mine.fold_into(output.part(held.clone()));

        for (width, other) in
            doublings(virtual_size).rev().zip(handed.into_iter().rev()).filter(|_| self.halves)
        {
            // A virtual rank is on the way to the root while their numbers agree in all bits that have had their step.
            let is_on_the_way = |virtual_rank: usize, width| {
                self.root.is_none_or(|root| virtual_rank ^ virtual_of(root) < width)
            };
            let transfer = |to, items: &Range<usize>| {
                is_on_the_way(to, width)
                    .then(|| (rank_at(virtual_rank ^ width), output.part(items.clone()).buffer()))
            };
            send_and_receive(port, transfer(virtual_rank ^ width, &held), transfer(virtual_rank, &other))
                .await;
            held = held.start.min(other.start)..held.end.max(other.end);
        }
        if is_paired && is_wanted(rank + 1) {
            port.send(rank + 1, output.buffer()).await;
        }
    }
}

async fn swap(port: &impl Port, partner: usize, mine: &Partials<'_>, theirs: &Partials<'_>) {
    let with_partner = |buffer| Some((partner, buffer));
    transfer_all(port, mine.buffers().map(with_partner), theirs.buffers().map(with_partner)).await;
}
