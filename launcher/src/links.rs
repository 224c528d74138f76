//! The agents that a process has started, and the way to each host behind them.

use std::collections::{BTreeSet, HashMap};

use crate::children::Lifeline;
use crate::protocol::{Addressed, Report};

/// The channel to a forked agent, or to the agents that one `ssh` or `srun` started.
/// Dropping it ends them, their ranks, and the agents that they started in turn.
pub struct Link {
    /// The first host that it leads to.
    pub id: usize,
    pub send: Box<dyn Fn(&Addressed)>,
    /// Ends the command that started remote agents.
    pub _lifeline: Option<Lifeline>,
}

/// What comes from a link.
pub enum LinkEvent {
    Report {
        link: usize,
        host: usize,
        report: Report,
    },
    /// Nothing more comes from this link.
    Closed(usize),
}

#[derive(Default)]
pub struct Links {
    open: HashMap<usize, Link>,
    /// The link that leads to each host.
    routes: HashMap<usize, usize>,
}

impl Links {
    pub fn add(&mut self, link: Link) {
        self.routes.insert(link.id, link.id);
        self.open.insert(link.id, link);
    }

    pub fn len(&self) -> usize {
        self.open.len()
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// Sends one copy on each link that leads to any of the hosts.
    pub fn send(&self, addressed: &Addressed) {
        let ids = BTreeSet::from_iter(addressed.hosts.iter().filter_map(|host| self.routes.get(&host)));
        ids.into_iter().filter_map(|id| self.open.get(id)).for_each(|link| (link.send)(addressed));
    }

    /// Takes note of an event, and gives the report in it with the host that it is about.
    pub fn note(&mut self, event: LinkEvent) -> Option<(usize, Report)> {
        match event {
            LinkEvent::Report { link, host, report } => {
                if matches!(report, Report::Hello(_)) {
                    self.routes.insert(host, link);
                }
                Some((host, report))
            }
            LinkEvent::Closed(link) => {
                self.open.remove(&link);
                None
            }
        }
    }
}
