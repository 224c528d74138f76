//! Setting up shared memory among the ranks of a host.

use std::io;
use std::sync::Arc;

use mpi_lite_bootstrap::{Bootstrap, TransportKind};

use super::attach::Attachment;
use super::segment::{Member, Plan, Segment, size_limit};
use super::wake_up::WakeUpSocket;
use super::{Heap, Placement, Shm};
use crate::{Error, Fence, Job, Peer, Result};

/// The ranks that found each other on this host, before any memory is mapped.
pub struct Host {
    attachment: Attachment,
    sockets: [WakeUpSocket; 2],
    roster: Vec<(Peer, Member)>,
}

impl Host {
    /// Every rank calls it, whether or not it will use shared memory. `None` if this rank could
    /// not attach, and so counts as a host of its own. The placement is useful with any transport.
    pub fn discover(job: &Job, bootstrap: &dyn Bootstrap) -> Result<Option<(Self, Placement)>> {
        let enrolled = Attachment::new(job).and_then(|attachment| {
            let socket = WakeUpSocket::new()?;
            let member = Member {
                socket_name: socket.name,
                size_limit: size_limit(),
                asymmetric_fence: job.fence.is_asymmetric().into(),
                process: std::process::id(),
                padding: 0,
                cpu: 0,
                rank: job.me.0,
                index: 0,
            };
            let mapped = member.enrol(&attachment.memory, job.size)?;
            Ok((attachment, mapped, [WakeUpSocket::named(WakeUpSocket::progress_name(socket.name))?, socket]))
        });
        let enrolled = enrolled.map_err(|error| failure(job, error));
        if let Err(error) = &enrolled {
            if job.settings.names(TransportKind::Shm) {
                return Err(error.clone());
            }
            log::info!("{error}");
        }
        bootstrap.barrier("waiting for the ranks of each host to share memory")?;
        let Ok((attachment, mapped, sockets)) = enrolled else { return Ok(None) };
        let roster =
            Member::roster(&attachment.memory, &mapped, job.size).map_err(|error| failure(job, error))?;
        let placement = Placement::new(mapped, &roster, job.me);
        Ok(Some((Self { attachment, sockets, roster }, placement)))
    }

    /// The memory that these ranks can allocate and share, whichever transport carries their frames.
    pub fn heap(&self, job: &Job) -> Result<Heap> {
        let start = Plan::new(job.size, self.roster.len()).total();
        Heap::new(Arc::clone(&self.attachment.memory), start).map_err(|error| failure(job, error))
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
    /// Maps the host's memory. It waits for no one. If the mapping would exceed a
    /// resource limit of any rank of the host, all of them get `None`.
    pub(crate) fn open(job: &Job, host: Host) -> Result<Option<Self>> {
        let plan = Plan::new(job.size, host.roster.len());
        if let Some((peer, member)) =
            host.roster.iter().find(|(_, member)| member.size_limit < plan.total() as u64)
        {
            let (needed, limit) = (plan.total(), member.size_limit);
            let cause = format!("it needs {needed} bytes, and `ulimit -f` and `-v` of {peer} leave {limit}");
            let error = failure(job, io::Error::other(cause));
            if job.settings.names(TransportKind::Shm) {
                return Err(error);
            }
            if host.roster[0].0 == job.me {
                mpi_lite_bootstrap::say(&format!("{error}. Using the network instead, which is slower."));
            }
            return Ok(None);
        }
        let me = host.roster.partition_point(|(peer, _)| *peer < job.me);
        let segment = Segment::map(&host.attachment.memory, plan, me).map_err(|error| failure(job, error))?;
        let all_asymmetric = host.roster.iter().all(|(_, member)| member.asymmetric_fence != 0);
        let fence = if all_asymmetric { job.fence } else { Fence::SYMMETRIC };
        let names: Vec<_> = host.roster.iter().map(|(peer, member)| (*peer, member.socket_name)).collect();
        log::info!("{} reaches {} ranks by shm: they share memory on {}", job.me, names.len() - 1, job.host);
        Ok(Some(Self::new(job.me, &job.host, &names, segment, host.sockets, fence)))
    }
}
