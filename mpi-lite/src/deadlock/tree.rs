//! The tree that waves travel. Each subtree is a range of ranks, so most of its edges stay within a host.

use mpi_lite_transport::Peer;

/// Each child costs a rank a connection that it may have no other use for.
const CHILDREN: u32 = 4;

/// One rank's neighbours in the tree.
#[derive(Default)]
pub(super) struct Node {
    pub parent: Option<Peer>,
    pub children: Vec<Peer>,
}

impl Node {
    /// A subtree's first rank is its root, and the others are shared evenly among its children.
    pub fn of(me: Peer, size: u32) -> Self {
        let (mut parent, mut root, mut end) = (None, 0, size.max(me.0 + 1));
        loop {
            let width = (end - root - 1).div_ceil(CHILDREN).max(1);
            if root == me.0 {
                return Self {
                    parent,
                    children: (root + 1..end).step_by(width as usize).map(Peer).collect(),
                };
            }
            let child = me.0 - (me.0 - root - 1) % width;
            (parent, root, end) = (Some(Peer(root)), child, end.min(child + width));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rank_but_the_first_is_a_child_of_its_parent_alone() {
        for size in 1..200 {
            let nodes = Vec::from_iter((0..size).map(|rank| Node::of(Peer(rank), size)));
            let edges = (0..)
                .zip(&nodes)
                .flat_map(|(rank, node)| node.children.iter().map(move |&child| (rank, child)));
            assert!(edges.clone().all(|(rank, child)| nodes[child.index()].parent == Some(Peer(rank))));
            assert_eq!(edges.count(), size as usize - 1);
        }
    }

    #[test]
    fn each_host_has_a_few_edges_to_others() {
        let (hosts, each) = (1000, 128);
        let crosses = |&rank: &u32| {
            Node::of(Peer(rank), hosts * each).parent.is_some_and(|parent| parent.0 / each != rank / each)
        };
        assert!((0..hosts * each).filter(crosses).count() < 8 * hosts as usize);
    }
}
