//! Setting up shared memory among the ranks of a host.

use std::io;
use std::sync::Arc;

use mpi_lite_bootstrap::{Bootstrap, TransportKind};

use super::alarm::Alarm;
use super::attach::Attachment;
use super::segment::{Mapping, Member, Plan, Segment, room};
use super::{Seats, Shm};
use crate::{Error, Fence, Job, Peer, Result};

/// The ranks that found each other on this host, before any memory is mapped.
pub struct Host {
    attachment: Attachment,
    alarms: [Alarm; 2],
    roster: Vec<(Peer, Member)>,
}

impl Host {
    /// Every rank calls it, whether or not it will use shared memory. `None` if this rank could
    /// not attach, and so counts as a host of its own.
    pub fn meet(job: &Job, bootstrap: &dyn Bootstrap) -> Result<Option<Self>> {
        let enrolled = Attachment::new(job).and_then(|attachment| {
            let alarm = Alarm::new()?;
            let member = Member {
                alarm: alarm.name,
                room: room(),
                asymmetric_fence: job.fence.is_asymmetric().into(),
                seat: 0,
            };
            member.enrol(&attachment.memory, job.me)?;
            Ok((attachment, [Alarm::named(Alarm::twin(alarm.name))?, alarm]))
        });
        let enrolled = enrolled.map_err(|error| failure(job, error));
        if let Err(error) = &enrolled {
            if job.settings.names(TransportKind::Shm) {
                return Err(error.clone());
            }
            log::info!("{error}");
        }
        bootstrap.barrier("waiting for the ranks of each host to share memory")?;
        let Ok((attachment, alarms)) = enrolled else { return Ok(None) };
        let roster = Member::roster(&attachment.memory, job.size).map_err(|error| failure(job, error))?;
        Ok(Some(Self { attachment, alarms, roster }))
    }

    /// The record of where the ranks here run, which helps whichever transport they use.
    pub fn seats(&self, job: &Job) -> Result<Seats> {
        let roster = Mapping::new(&self.attachment.memory, job.size as usize * size_of::<Member>());
        Ok(Seats::new(roster.map_err(|error| failure(job, error))?, self.ranks(), job.me))
    }

    /// The ranks here, this one included, in order.
    pub fn ranks(&self) -> Vec<Peer> {
        self.roster.iter().map(|(peer, _)| *peer).collect()
    }
}

fn failure(job: &Job, cause: io::Error) -> Error {
    Error::Open { here: job.location(), transport: "shared memory", cause: Arc::new(cause) }
}

impl Shm {
    /// Maps the host's memory. It touches no page, and waits for no one. `None`, on all ranks of the
    /// host alike, if that would break the limits of one of them.
    pub(crate) fn open(job: &Job, host: Host) -> Result<Option<Self>> {
        let plan = Plan::new(job.size, host.roster.len());
        if let Some((peer, member)) = host.roster.iter().find(|(_, member)| member.room < plan.total() as u64)
        {
            let (needed, room) = (plan.total(), member.room);
            let cause = format!("it needs {needed} bytes, and `ulimit -f` and `-v` of {peer} leave {room}");
            let error = failure(job, io::Error::other(cause));
            if job.settings.names(TransportKind::Shm) {
                return Err(error);
            }
            if host.roster[0].0 == job.me {
                mpi_lite_bootstrap::say(&format!("{error}. Using the network instead, which is slower."));
            }
            return Ok(None);
        }
        let segment = Segment::map(&host.attachment.memory, plan).map_err(|error| failure(job, error))?;
        let all_asymmetric = host.roster.iter().all(|(_, member)| member.asymmetric_fence != 0);
        let fence = if all_asymmetric { job.fence } else { Fence::SYMMETRIC };
        let alarms: Vec<_> = host.roster.iter().map(|(peer, member)| (*peer, member.alarm)).collect();
        log::info!("{} reaches {} ranks by shm: they share memory on {}", job.me, alarms.len() - 1, job.host);
        Ok(Some(Self::new(job.me, &job.host, &alarms, segment, host.alarms, fence)))
    }
}
