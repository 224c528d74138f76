//! Long data round the ring of hosts. There is a part for each position, and the parts of one host travel side by
//! side, each in a lane of its own. All links are busy in every step.

use super::cluster::Cluster;
use super::operands::{Items, Merge, Side};
use super::pattern::{ahead, behind, wait_all};
use super::port::Port;
use super::scratch::Scratch;
use super::tuning;
use crate::buffer::Buffer;

/// Whether [`reduce_parts`] is the way to combine `input` among `size` ranks.
pub(super) fn suits(input: Items, size: usize) -> bool {
    input.commutes() && input.bytes() >= tuning::LONG_REDUCTION.max(size * tuning::RING_PART)
}

/// Gives every rank each position's `part`, where each has its own to begin with.
pub(super) async fn share_parts(cluster: &Cluster<'_, impl Port>, part: impl Fn(usize) -> Buffer) {
    let (port, placement, hosts) = (cluster.everyone(), cluster.placement, cluster.placement.hosts());
    let (next, previous) = (ahead(cluster.host, 1, hosts), behind(cluster.host, 1, hosts));
    let filled = |position| Some(part(position)).filter(|part| !part.is_empty());
    for step in 0..hosts {
        let [here, coming] =
            [step, step + 1].map(|distance| placement.on(behind(cluster.host, distance, hosts)));
        let mut transfers = Vec::new();
        if step + 1 < hosts {
            for lane in cluster.own_lanes(coming.len()) {
                transfers.extend(
                    filled(coming.start + lane)
                        .map(|into| port.start_receive(placement.owner(previous, lane), into)),
                );
            }
            for lane in cluster.own_lanes(here.len()) {
                transfers.extend(
                    filled(here.start + lane).map(|data| port.start_send(placement.owner(next, lane), data)),
                );
            }
        }
        cluster.spread(here.len(), |lane, _| filled(here.start + lane)).await;
        wait_all(&port, transfers).await;
    }
}

/// Sets `out` to this rank's part of all ranks' input, combined by an operation that commutes.
/// `part` gives this rank's input for each position. `out` is that for its own position, or lies apart from all.
///
/// The operands of a part are folded from the left, round the ring, so that its own position comes last.
/// That order is the same on any number of hosts.
pub(super) async fn reduce_parts<'a>(
    cluster: &Cluster<'_, impl Port>,
    part: impl Fn(usize) -> Items<'a>,
    out: Items<'a>,
) {
    let (port, placement, local) = (cluster.everyone(), cluster.placement, &cluster.local);
    let hosts = placement.hosts();
    if hosts == 1 {
        return within_host(&port, part, out).await;
    }
    let (next, previous) = (ahead(cluster.host, 1, hosts), behind(cluster.host, 1, hosts));
    // For each of this rank's lanes: the host's operands, and the sums of this step and the last.
    let (mut areas, mut sends) = (Vec::<[Scratch; 3]>::new(), Vec::new());
    let most_lanes = (0..hosts).map(|host| cluster.own_lanes(placement.on(host).len()).count()).max();
    areas.resize_with(most_lanes.unwrap_or(0), || [(); 3].map(|()| Scratch::new()));
    for step in 0..=hosts {
        let home = placement.on(behind(cluster.host, step % hosts, hosts));
        // The positions here that add to a part in this step.
        let adding = |lane: usize| match step {
            0 => home.start + lane + 1..local.end,
            _ if step == hosts => local.start..home.start + lane + 1,
            _ => local.clone(),
        };
        let is_used = |lane: &usize| part(home.start + lane).bytes() > 0;
        let mut lanes = Vec::new();
        for (lane, [operands, sums @ ..]) in cluster.own_lanes(home.len()).zip(&mut areas) {
            let like = part(home.start + lane);
            let sum = like.like(&mut sums[step % 2]);
            // The last rank of a host leaves its part to the next host to begin.
            let is_begun = step > 1 || step == 1 && lane + 1 < home.len();
            let receive = (is_begun && is_used(&lane))
                .then(|| port.start_receive(placement.owner(previous, lane), sum.buffer()));
            lanes.push((lane, like.several_like(local.len(), operands), sum, receive));
        }
        let from_each = |lane: usize, position: usize| match position == cluster.me {
            true => part(home.start + lane).buffer(),
            false => lanes[lane / local.len()].1(position - local.start).buffer(),
        };
        let is_added = |lane, position| is_used(&lane) && adding(lane).contains(&position);
        cluster
            .collect(home.len(), |lane, position| is_added(lane, position).then(|| from_each(lane, position)))
            .await;

        let mut started = Vec::new();
        for (lane, slot, sum, receive) in lanes.into_iter().filter(|(lane, ..)| is_used(lane)) {
            let mut is_begun = receive.is_some();
            if let Some(receive) = receive {
                port.wait(receive).await;
            }
            for position in adding(lane) {
                let slot = slot(position - local.start);
                let operand = if position == cluster.me { part(home.start + lane) } else { slot };
                add(sum, operand, slot, is_begun);
                is_begun = true;
            }
            if step == hosts {
                out.assign(sum);
            } else if is_begun {
                started.push(port.start_send(placement.owner(next, lane), sum.buffer()));
            }
        }
        // The next step overwrites the sums that the last one sent.
        wait_all(&port, std::mem::replace(&mut sends, started)).await;
    }
}

/// Makes `sum` the `operand`, or if it `is_begun`, `sum op operand`. `spare` may be the operand, and is overwritten.
fn add(sum: Items, operand: Items, spare: Items, is_begun: bool) {
    if !is_begun {
        sum.assign(operand);
    } else if sum.spares_operands() {
        sum.combine(sum, operand);
    } else {
        spare.assign(operand);
        sum.combine(sum, spare);
    }
}

/// [`reduce_parts`] with an exchange for each other rank. Long data is combined as it arrives.
async fn within_host<'a>(port: &impl Port, part: impl Fn(usize) -> Items<'a>, out: Items<'a>) {
    let (rank, size) = (port.rank(), port.size());
    let (own, mut scratch, mut landing) = (part(rank), Scratch::new(), Scratch::new());
    if size == 2 {
        let merge = Merge::on_arrival(own, out, Side::Left, &mut landing);
        port.exchange(rank ^ 1, part(rank ^ 1).buffer(), rank ^ 1, merge.buffer()).await;
        return merge.finish();
    }
    let sum = own.like(&mut scratch);
    for distance in 1..size {
        let (to, from) = (behind(rank, distance, size), ahead(rank, distance, size));
        if distance == 1 {
            port.exchange(to, part(to).buffer(), from, sum.buffer()).await;
        } else {
            let merge = Merge::on_arrival(sum, sum, Side::Right, &mut landing);
            port.exchange(to, part(to).buffer(), from, merge.buffer()).await;
            merge.finish();
        }
    }
    out.combine(sum, own);
}
