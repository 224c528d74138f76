//! A file that a group of ranks has opened, and its collective calls. It knows nothing of file pointers.

use std::mem;
use std::path::Path;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use mpi_lite::raw::Communicator;
use mpi_lite::{Error, ErrorClass, Result};
use parking_lot::Mutex;

use crate::call::{Call, Extremes};
use crate::direct;
use crate::disk::{self, Disk};
use crate::hints::{Ballot, Hints};
use crate::merge::{self, Plan, Tuning, choose_aggregators};
use crate::mode::Mode;
use crate::queue::Queue;
use crate::transfer::Transfer;

pub struct Opened {
    pub comm: Arc<Communicator>,
    pub disk: Disk,
    pub mode: Mode,
    /// Non-blocking collective calls. In one order on all ranks, they can share the communicator.
    pub collective: Queue,
    /// The other non-blocking calls, which must not wait for other ranks.
    pub independent: Queue,
    merger: Mutex<Merger>,
}

struct Merger {
    tuning: Tuning,
    /// Most files never need them.
    aggregators: Option<Arc<[usize]>>,
    /// This rank's buffer as an aggregator, kept for the next call.
    space: Vec<u8>,
}

impl Opened {
    /// Collective: it succeeds on all ranks or on none. Also gives the position at which the file pointers start.
    pub fn new(parent: &Communicator, path: &Path, mode: Mode, hints: Ballot) -> Result<(Self, usize)> {
        const NAME: &str = "MPI_File_open";
        if parent.remote_group().is_some() {
            return Err(Error::new(ErrorClass::Comm, "an intercommunicator cannot open a file"));
        }
        let comm = Arc::new(parent.unfinished_duplicate());
        parent.runtime().wait(NAME, parent.start_duplicate(Arc::clone(&comm))).into_result()?;
        comm.set_name(&path.file_name().unwrap_or_default().to_string_lossy());
        let (disk, tuning, start) =
            Call::run(&comm, NAME, async |call| open_on_all(call, path, mode, hints).await)?;
        let (collective, independent) = Default::default();
        let merger = Mutex::new(Merger { tuning, aggregators: None, space: Vec::new() });
        Ok((Self { comm, disk, mode, collective, independent, merger }, start))
    }

    /// Runs a blocking collective call, after the non-blocking ones that this rank has started.
    pub fn call<R>(&self, name: &'static str, steps: impl AsyncFnOnce(&Call<'_>) -> R) -> R {
        let _span = self.comm.runtime().span(name);
        self.independent.drain(&self.comm, name);
        self.collective.drain(&self.comm, name);
        Call::run(&self.comm, name, steps)
    }

    /// Collective: moves this rank's data, and says how many bytes that was.
    pub async fn transfer(&self, call: &Call<'_>, transfer: &Transfer) -> Result<usize> {
        let tuning = self.merger.lock().tuning;
        self.merger.lock().tuning.last_direction = Some(transfer.direction);
        let Some(span) = tuning.decide(call, transfer).await? else {
            return direct::transfer(&self.disk, transfer);
        };
        let plan = Plan::new(&tuning, self.aggregators(), span);
        let mut space = mem::take(&mut self.merger.lock().space);
        let moved = merge::transfer(call, &plan, &self.disk, transfer, &mut space).await;
        self.merger.lock().space = space;
        moved
    }

    fn aggregators(&self) -> Arc<[usize]> {
        let Merger { tuning, aggregators, .. } = &mut *self.merger.lock();
        Arc::clone(
            aggregators.get_or_insert_with(|| choose_aggregators(&self.comm, tuning.hints.aggregators)),
        )
    }

    /// What the program has asked for.
    pub fn hints(&self) -> Hints {
        self.merger.lock().tuning.hints
    }

    /// The same, with the defaults filled in.
    pub fn hints_in_use(&self) -> Hints {
        let (aggregators, tuning) = (self.aggregators().len(), self.merger.lock().tuning);
        let mut hints = tuning.hints;
        (hints.aggregators, hints.buffer_size) = (aggregators, tuning.buffer_size());
        hints
    }

    /// All ranks have agreed on the ballot.
    pub fn set_hints(&self, ballot: Ballot) {
        let (hints, merger) = (Hints::elected(ballot), &mut *self.merger.lock());
        if mem::replace(&mut merger.tuning.hints, hints).aggregators != hints.aggregators {
            merger.aggregators = None;
        }
    }

    /// Records what all ranks have just agreed about their new views.
    pub fn set_views(&self, block: usize, are_apart: bool) {
        let tuning = &mut self.merger.lock().tuning;
        (tuning.view_block, tuning.are_views_apart, tuning.last_direction) = (block, are_apart, None);
    }

    pub fn require_writable(&self) -> Result<()> {
        if self.mode.has(Mode::READ_ONLY) {
            return Err(Error::new(
                ErrorClass::ReadOnly,
                format!("{:?} was opened read-only", self.disk.path),
            ));
        }
        Ok(())
    }

    /// Collective: one rank makes the `change`, between all earlier and all later writes.
    pub fn resize(&self, name: &'static str, size: i64, change: fn(&Disk, u64) -> Result<()>) -> Result<()> {
        let negative = || Error::new(ErrorClass::Arg, format!("size {size} is negative"));
        let checked =
            self.require_writable().and_then(|()| if size < 0 { Err(negative()) } else { Ok(size) });
        self.call(name, async |call| {
            call.agree_on("the size", checked).await?;
            let changed = if self.comm.rank() == 0 { change(&self.disk, size as u64) } else { Ok(()) };
            call.agree_on_success(changed).await
        })
    }

    /// Collective. An aggregator's failure loses the data of others, so all ranks fail.
    pub fn sync(&self) -> Result<()> {
        self.call("MPI_File_sync", async |call| call.agree_on_written(self.disk.sync()).await)
    }

    /// Collective.
    pub fn close(&self) -> Result<()> {
        self.call("MPI_File_close", async |call| {
            let closed = call.agree_on_written(self.disk.close()).await;
            if !self.mode.has(Mode::DELETE_ON_CLOSE) {
                return closed;
            }
            let deleted = if self.comm.rank() == 0 { disk::delete(&self.disk.path) } else { Ok(()) };
            let deleted = match deleted {
                // Another handle may have removed it.
                Err(error) if error.class() == ErrorClass::NoSuchFile => Ok(()),
                result => result,
            };
            closed.and(call.agree_on_success(deleted).await)
        })
    }
}

/// What a rank tells the others before the file is opened. They take the greatest of each number.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct OpenBallot {
    mode: Extremes,
    hints: Ballot,
}

/// Collective: opens each rank's descriptor. Also gives the position at which the file pointers start.
async fn open_on_all(
    call: &Call<'_>,
    path: &Path,
    mode: Mode,
    hints: Ballot,
) -> Result<(Disk, Tuning, usize)> {
    // No rank looks for the file before all have called, since a late one may still delete or make it.
    let mine = mode.check().map(|()| OpenBallot { mode: Extremes::of(mode.0.into()), hints });
    let agreed = call.agree(mine).await?;
    agreed.mode.require_equal("the access mode")?;

    // One rank makes the file before the others open it, or an exclusive open would fail on all but one.
    let (is_first, spans_hosts) = (call.comm.rank() == 0, spans_hosts(call.comm));
    let open = || Disk::open(path, mode, is_first, spans_hosts);
    let early = (is_first || !mode.has(Mode::CREATE)).then(open).transpose();
    let mine = match &early {
        Ok(Some(disk)) => {
            let start = if mode.has(Mode::APPEND) { disk.size() } else { Ok(0) };
            start.map(|start| [start as i64, disk.block as i64])
        }
        Ok(None) => Ok([0, 1]),
        Err(error) => Err(error.clone()),
    };
    let [start, block] = call.agree(mine).await?;
    let disk = early?.map_or_else(open, Ok);
    if mode.has(Mode::CREATE) {
        call.agree_on_success(disk.as_ref().map(drop).map_err(Error::clone)).await?;
    }
    Ok((disk?, Tuning::new(Hints::elected(agreed.hints), block as usize, spans_hosts), start as usize))
}

fn spans_hosts(comm: &Communicator) -> bool {
    let mut hosts = comm.group().members().map(|peer| comm.runtime().hosts().host_of(peer));
    let first = hosts.next();
    comm.runtime().hosts().count() > 1 && hosts.any(|host| Some(host) != first)
}
