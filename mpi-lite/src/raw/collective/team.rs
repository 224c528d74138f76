//! The tree that short messages take: first within each host, then between hosts.
//!
//! Every subtree is a range of positions, so operands stay in order.

use std::ops::Range;

use smallvec::SmallVec;

use super::cluster::Cluster;
use super::port::Port;
use super::tuning;

/// A rank that speaks for a range of positions.
#[derive(Clone)]
pub(super) struct Member {
    pub position: usize,
    pub range: Range<usize>,
}

/// The ranks that meet at one node of the tree, in order. One of them leads it, and goes on to the next.
pub(super) struct Team {
    pub members: SmallVec<[Member; tuning::FLAT_RANKS]>,
    pub leader: usize,
    /// It is the top of the tree, and so small or so close together that each member may as well tell all others.
    pub is_flat_top: bool,
}

impl Team {
    /// The members other than the one at `me`.
    pub fn others(&self, me: usize) -> impl DoubleEndedIterator<Item = &Member> + Clone {
        self.members.iter().filter(move |member| member.position != me)
    }
}

impl<P: Port> Cluster<'_, P> {
    /// This rank's teams, from the bottom up, in the tree that has the position `root` at its top and suits messages
    /// of `bytes`. It leads each but the last, and that one too if it is the root.
    pub fn teams(&self, root: usize, bytes: usize) -> Vec<Team> {
        let (placement, local) = (self.placement, &self.local);
        let mut teams = Vec::new();
        let local_root = if local.contains(&root) { root - local.start } else { 0 };
        let within = Levels {
            units: local.len(),
            me: self.me - local.start,
            root: local_root,
            radix: tuning::radix(bytes, false),
        };
        let ranks = |units: Range<usize>| local.start + units.start..local.start + units.end;
        if within
            .climb(&mut teams, |unit, units| Member { position: local.start + unit, range: ranks(units) })
        {
            let root_host = placement.host(root);
            let between = Levels {
                units: placement.hosts(),
                me: self.host,
                root: root_host,
                radix: tuning::radix(bytes, true),
            };
            let leader = |host| if host == root_host { root } else { placement.on(host).start };
            between.climb(&mut teams, |host, hosts| Member {
                position: leader(host),
                range: placement.span(hosts),
            });
        }
        let everyone = placement.span(0..placement.hosts());
        if let Some(team) = teams.last_mut() {
            let range = team.members[0].range.start..team.members[team.members.len() - 1].range.end;
            team.is_flat_top = range == everyone && (team.members.len() == 2 || placement.hosts() == 1);
        }
        teams
    }
}

/// A tree over the ranks of a host, or over the hosts. A range of units is led by the root if it holds
/// the root, and otherwise by its first.
struct Levels {
    units: usize,
    me: usize,
    root: usize,
    radix: usize,
}

impl Levels {
    /// Adds this unit's teams, and says whether it leads them all.
    fn climb(&self, teams: &mut Vec<Team>, member: impl Fn(usize, Range<usize>) -> Member) -> bool {
        let range = |first: usize, width: usize| first..self.units.min(first + width);
        let leader = |units: &Range<usize>| if units.contains(&self.root) { self.root } else { units.start };
        let mut width = 1;
        while width < self.units {
            let whole = range(self.me - self.me % (width * self.radix), width * self.radix);
            if whole.len() > width {
                let parts = whole.clone().step_by(width).map(|first| range(first, width));
                let members = parts.map(|units| member(leader(&units), units)).collect();
                teams.push(Team {
                    members,
                    leader: member(leader(&whole), whole.clone()).position,
                    is_flat_top: false,
                });
            }
            if leader(&whole) != self.me {
                return false;
            }
            width *= self.radix;
        }
        true
    }
}
