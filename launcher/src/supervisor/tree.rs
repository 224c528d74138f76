//! Who starts the agent of each host. No I/O, no clock.

use std::collections::BTreeMap;

use crate::Host;

/// The hosts that another host's agent starts. The launcher starts all others.
#[derive(Default)]
pub struct Tree {
    parents: BTreeMap<usize, usize>,
}

impl Tree {
    /// The launcher gets the first `fan_out` of the `remote` hosts, the first of those gets the next, and so on.
    pub fn new(hosts: &[Host], remote: &[usize], fan_out: usize) -> Self {
        let families = remote.chunks(fan_out.max(1)).skip(1).zip(remote);
        let pairs =
            families.flat_map(|(children, &parent)| children.iter().map(move |&child| (child, parent)));
        // An agent would log in under its own user's name, or with that user's keys.
        Self { parents: pairs.filter(|&(child, parent)| hosts[child].user == hosts[parent].user).collect() }
    }

    pub fn has_parent(&self, host: usize) -> bool {
        self.parents.contains_key(&host)
    }

    pub fn children(&self, host: usize) -> impl Iterator<Item = usize> {
        self.parents.iter().filter(move |&(_, &parent)| parent == host).map(|(&child, _)| child)
    }

    /// The hosts that are reached through `host`, nearest first.
    pub fn behind(&self, host: usize) -> Vec<usize> {
        let (mut found, mut next) = (Vec::from_iter(self.children(host)), 0);
        while let Some(&child) = found.get(next) {
            found.extend(self.children(child));
            next += 1;
        }
        found
    }

    /// Leaves `host` to the launcher, with all that is behind it. Tells whether it had another parent.
    pub fn detach(&mut self, host: usize) -> bool {
        self.parents.remove(&host).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thousand_hosts_are_two_levels_with_no_crowded_parent() {
        let remote = Vec::from_iter(1..=1000);
        let tree = Tree::new(&vec![Host::default(); 1001], &remote, 32);
        let roots = Vec::from_iter(remote.iter().copied().filter(|&host| !tree.has_parent(host)));
        assert_eq!(roots, remote[..32]);
        assert!(roots.iter().all(|&root| tree.children(root).count() <= 32));
        assert!(roots.iter().flat_map(|&root| tree.children(root)).eq(33..=1000));
    }

    #[test]
    fn the_launcher_takes_another_users_host_and_a_detached_one() {
        let mut hosts = vec![Host::default(); 10];
        hosts[3].user = Some("guest".into());
        let mut tree = Tree::new(&hosts, &Vec::from_iter(0..10), 2);
        assert_eq!(tree.behind(0), [2, 6, 7]);
        assert_eq!((tree.detach(2), tree.detach(2)), (true, false));
        assert_eq!((tree.behind(0), tree.behind(2)), (vec![], vec![6, 7]));
    }
}
