//! Short collectives along the tree of teams: one message up from each rank, and one down to it.

use smallvec::SmallVec;

use super::cluster::Cluster;
use super::operands::Items;
use super::partials::{Areas, Partials};
use super::pattern::wait_all;
use super::port::Port;
use super::team::Team;
use super::tuning::FLAT_RANKS;
use crate::buffer::Buffer;

type Sends<Pending> = SmallVec<[Pending; FLAT_RANKS]>;

/// Passes `data` down from the top of `teams`. `port` numbers the ranks by position.
pub(super) async fn pass_down(port: &impl Port, teams: &[Team], data: &Buffer) {
    let (me, mut sends) = (port.rank(), Sends::new());
    for team in teams.iter().rev() {
        if team.leader == me {
            // The largest subtree first.
            sends.extend(team.others(me).map(|member| port.start_send(member.position, data.clone())));
        } else {
            port.receive(team.leader, data.clone()).await;
        }
    }
    wait_all(port, sends).await;
}

/// Ends on no rank before every rank has begun it.
pub(super) async fn barrier(cluster: &Cluster<'_, impl Port>) {
    let (port, me, mut teams) = (&cluster.everyone(), cluster.me, cluster.teams(0, 0));
    let top = teams.pop_if(|team| team.is_flat_top);
    for team in teams.iter().chain(&top) {
        let sends = team.others(me).filter(|member| team.is_flat_top || member.position == team.leader);
        let sends = Sends::from_iter(sends.map(|member| port.start_send(member.position, Buffer::EMPTY)));
        for member in team.others(me).filter(|_| team.is_flat_top || team.leader == me) {
            port.receive(member.position, Buffer::EMPTY).await;
        }
        wait_all(port, sends).await;
    }
    pass_down(port, &teams, &Buffer::EMPTY).await;
}

/// A copy of this rank's input, as a partial result.
fn own<'a>(port: &impl Port, input: Items<'a>, areas: &'a Areas) -> Partials<'a> {
    Partials::of(port.rank(), port.size(), input).copy(areas)
}

/// Receives the partials of the other members, and gives those of all in order.
async fn receive_all<'a>(
    port: &impl Port,
    team: &Team,
    mine: &Partials<'a>,
    like: Items<'a>,
    areas: &'a Areas,
) -> Vec<Partials<'a>> {
    let mut all = Vec::with_capacity(team.members.len());
    for member in &team.members {
        if member.position == port.rank() {
            all.push(mine.clone());
        } else {
            all.push(Partials::blank(member.range.clone(), port.size(), like, areas));
            all[all.len() - 1].receive(port, member.position, areas).await;
        }
    }
    all
}

fn merged<'a>(size: usize, parts: impl IntoIterator<Item = Partials<'a>>) -> Partials<'a> {
    let mut all = Partials::none(size);
    parts.into_iter().for_each(|part| all.append(part));
    all
}

/// Gives the position `root`, or else every rank, all ranks' input, combined.
pub(super) async fn reduce(
    cluster: &Cluster<'_, impl Port>,
    input: Items<'_>,
    output: Items<'_>,
    root: Option<usize>,
) {
    let (port, me, areas) = (&cluster.everyone(), cluster.me, &Areas::new());
    let (mut teams, mut mine) = (cluster.teams(root.unwrap_or(0), input.bytes()), own(port, input, areas));
    let top = teams.pop_if(|team| team.is_flat_top && root.is_none());
    for team in &teams {
        if team.leader == me {
            mine = merged(port.size(), receive_all(port, team, &mine, input, areas).await);
        } else {
            port.wait(mine.start_send(port, team.leader, areas)).await;
        }
    }
    if let Some(team) = &top {
        let sends =
            Sends::from_iter(team.others(me).map(|member| mine.start_send(port, member.position, areas)));
        let all = receive_all(port, team, &mine, input, areas).await;
        wait_all(port, sends).await;
        mine = merged(port.size(), all);
    }
    if teams.iter().all(|team| team.leader == me) {
        mine.fold_into(output);
    }
    if root.is_none() {
        pass_down(port, &teams, &output.buffer()).await;
    }
}

/// Gives each rank the input of the ranks below it, combined, and with its own if the scan `is_inclusive`.
/// Partials go up the tree, and each member gets back those of all positions before its range.
pub(super) async fn scan(
    cluster: &Cluster<'_, impl Port>,
    input: Items<'_>,
    output: Items<'_>,
    is_inclusive: bool,
) {
    let (port, me, areas) = (&cluster.everyone(), cluster.me, &Areas::new());
    let (size, mut teams, own) = (port.size(), cluster.teams(0, input.bytes()), own(port, input, areas));
    let (mut mine, mut before, mut led) = (own.clone(), Partials::none(size), Vec::new());
    for team in &mut teams {
        // No rank comes after the last member's range if that ends the communicator.
        let ends_all = team.members.last().is_some_and(|member| member.range.end == size);
        let last = ends_all.then(|| team.members.pop()).flatten();
        if team.leader == me {
            let all = receive_all(port, team, &mine, input, areas).await;
            mine = merged(size, all.iter().map(|part| part.copy(areas)));
            led.push(all);
        } else {
            if last.as_ref().is_none_or(|last| last.position != me) {
                port.wait(mine.start_send(port, team.leader, areas)).await;
            }
            before = Partials::blank(0..me, size, input, areas);
            before.receive(port, team.leader, areas).await;
        }
        team.members.extend(last);
    }
    let mut sends = Vec::new();
    for (team, parts) in teams.iter().zip(led).rev() {
        let mut prefix = before.clone();
        for (part, next) in parts.iter().zip(&team.members[1..]) {
            prefix.append(part.copy(areas));
            sends.push(prefix.start_send(port, next.position, areas));
        }
    }
    wait_all(port, sends).await;
    if is_inclusive {
        before.append(own);
    }
    if is_inclusive || me > 0 {
        before.fold_into(output);
    }
}
