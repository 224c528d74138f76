//! Reads and writes: with any way to position them, alone or together, blocking or not.

use std::sync::Arc;

use mpi_lite::raw::{Buffer, Datatype, Outcome, RequestId, Status};
use mpi_lite::{Error, ErrorClass, Result};

use super::File;
use crate::call::Call;
use crate::direct;
use crate::external::Converted;
use crate::mode::Mode;
use crate::transfer::{Direction, Transfer};
use crate::view::Representation;
use crate::warning::warn_of_failed_write;

/// Where in the view an access begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// So many etypes in.
    At(i64),
    /// At this rank's file pointer, which moves on.
    Individual,
    /// At the shared file pointer, which moves on. In a collective access, the ranks follow one another in order.
    Shared,
}

/// A read or a write.
pub struct Access {
    /// That of the call, for deadlock reports.
    pub name: &'static str,
    /// Which of the two it is.
    pub direction: Direction,
    /// Where it begins.
    pub position: Position,
    /// Whether all ranks of the file make it together.
    pub is_collective: bool,
    /// The program's memory.
    pub buffer: Buffer,
    /// The memory holds whole items of this type.
    pub datatype: Datatype,
}

/// An access that has its place in the file.
struct Placed {
    transfer: Transfer,
    converted: Option<Converted>,
}

impl Placed {
    fn finish(self, moved: Result<usize>) -> Result<Status> {
        let bytes = match (&self.converted, moved?) {
            (None, moved) => moved,
            (Some(converted), moved) => {
                if self.transfer.direction == Direction::Read {
                    converted.import(moved)?;
                }
                converted.native_len(moved)
            }
        };
        Ok(Status { bytes, ..Status::EMPTY })
    }
}

fn warn_if_write_failed<T>(direction: Direction, result: Result<T>) -> Result<T> {
    if direction == Direction::Write { result.inspect_err(warn_of_failed_write) } else { result }
}

fn outcome(result: Result<Status>) -> Outcome {
    result.map_or_else(|error| Outcome { status: Status::EMPTY, error: Some(error) }, Outcome::from)
}

impl File {
    /// Reads or writes. The status counts fewer bytes than the buffer has only if a read meets the end of the file.
    pub fn run(&self, access: Access) -> Result<Status> {
        let Access { name, direction, is_collective, .. } = access;
        let _span = self.opened.comm.runtime().span(name);
        let result = self.place(access).and_then(|placed| {
            let (opened, transfer) = (&self.opened, &placed.transfer);
            let moved = match (is_collective, self.is_atomic()) {
                (false, _) => self.transfer_alone(transfer),
                (true, false) => opened.call(name, async |call| opened.transfer(call, transfer).await),
                // The ranks still meet, so that this call follows all of the last one, as it does when it may merge.
                (true, true) => opened
                    .call(name, async |call| call.agree_on_success(Ok(())).await)
                    .and_then(|()| self.transfer_alone(transfer)),
            };
            placed.finish(moved)
        });
        warn_if_write_failed(direction, result)
    }

    /// Starts a [`run`](Self::run). Only in atomic mode, or for a collective access at the shared file pointer,
    /// does it wait for the disk or for other ranks.
    pub fn start(&self, access: Access) -> Result<RequestId> {
        let Access { direction, is_collective, .. } = access;
        let (placed, opened) =
            (warn_if_write_failed(direction, self.place(access))?, Arc::clone(&self.opened));
        // A task cannot wait for the lock of atomic mode.
        let done = self.is_atomic().then(|| self.transfer_alone(&placed.transfer));
        let is_together = is_collective && done.is_none();
        let task = async move |waiter| {
            let moved = match done {
                Some(moved) => moved,
                None if is_together => {
                    opened.transfer(&Call::in_task(&opened.comm, waiter), &placed.transfer).await
                }
                None => direct::transfer(&opened.disk, &placed.transfer),
            };
            outcome(warn_if_write_failed(direction, placed.finish(moved)))
        };
        let queue = if is_together { &self.opened.collective } else { &self.opened.independent };
        // SAFETY: the task holds buffers, datatypes and the file, none of which is tied to a thread.
        Ok(unsafe { queue.start(&self.opened.comm, task) })
    }

    /// Begins a split collective access. It does all of the work, and [`end`](Self::end) only reports.
    pub fn begin(&self, access: Access) -> Result<()> {
        if matches!(self.state.lock().split, Some(Ok(_))) {
            let error =
                Error::new(ErrorClass::Io, "a split collective call on this file has begun, and not ended");
            return warn_if_write_failed(access.direction, Err(error));
        }
        let result = self.run(access);
        self.state.lock().split = Some(result.clone());
        result.map(drop)
    }

    /// Ends a split collective access.
    pub fn end(&self) -> Result<Status> {
        let split = self.state.lock().split.take();
        split.unwrap_or_else(|| {
            Err(Error::new(ErrorClass::Io, "no split collective call on this file has begun"))
        })
    }

    fn transfer_alone(&self, transfer: &Transfer) -> Result<usize> {
        let work = || direct::transfer(&self.opened.disk, transfer);
        if self.is_atomic() && !transfer.range.is_empty() {
            self.shared.locked(transfer.direction, work)
        } else {
            work()
        }
    }

    /// Checks the access, and moves its file pointer on.
    fn place(&self, access: Access) -> Result<Placed> {
        let Access { name, direction, position, is_collective, mut buffer, datatype } = access;
        match direction {
            Direction::Write => self.opened.require_writable()?,
            Direction::Read if self.mode().has(Mode::WRITE_ONLY) => {
                let message = format!("{:?} was opened write-only", self.opened.disk.path);
                return Err(Error::new(ErrorClass::Access, message));
            }
            Direction::Read => {}
        }
        if position != Position::Shared {
            self.require_random_access()?;
        }
        let view = self.view();
        let is_external = view.representation == Representation::External32;
        let converted = is_external.then(|| Converted::new(buffer.clone(), &datatype)).transpose()?;
        if let Some(converted) = &converted {
            if direction == Direction::Write {
                converted.export();
            }
            // SAFETY: `Placed` keeps both, and is finished only once the transfer is over.
            buffer = unsafe { converted.external() };
        }
        let len = view.accept(buffer.len())?;
        self.opened.comm.runtime().count_bytes(len);
        let range = match position {
            Position::At(offset) => view.range(view.position(0, offset)?, len)?,
            Position::Individual => {
                let pointer = &mut self.state.lock().pointer;
                view.range(*pointer, len).inspect(|range| *pointer = range.end)?
            }
            Position::Shared if is_collective => view.range(self.advance_in_order(name, len)?, len)?,
            Position::Shared => view.range(self.shared.advance(len)?, len)?,
        };
        Ok(Placed { transfer: Transfer { direction, view, range, buffer }, converted })
    }

    /// Collective: moves the shared file pointer past `len` bytes of each rank, and says where this rank's begin.
    fn advance_in_order(&self, name: &'static str, len: usize) -> Result<usize> {
        self.opened.call(name, async |call| {
            let end = call.sum_so_far(len as i64).await? as usize;
            // The last rank has the total, and knows that all ranks are in the call.
            let is_last = call.comm.rank() + 1 == call.comm.size();
            let start = if is_last { self.shared.advance(end) } else { Ok(0) };
            let start = call.agree(start.map(|start| start as i64)).await?;
            Ok((start as usize).wrapping_add(end - len))
        })
    }
}
