//! MPI's file handle: a view, the file pointers and atomic mode, on top of an opened file.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use mpi_lite::raw::{Communicator, Datatype, Group, Status};
use mpi_lite::{Error, ErrorClass, Result};
use parking_lot::Mutex;

use crate::call::{Call, Extremes};
use crate::disk::{Disk, path_in};
use crate::hints::{Ballot, Hints};
use crate::mode::Mode;
use crate::opened::Opened;
use crate::shared::Shared;
use crate::view::{Representation, View};
use crate::warning::warn_of_failed_write;

mod access;

pub use access::{Access, Position};

/// Where a seek counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whence {
    /// The start of the view.
    Start,
    /// The file pointer.
    Current,
    /// The end of the file.
    End,
}

/// An open file. Any thread may use it. Offsets count etypes of the view.
///
/// A call that takes `info` looks its hints up by key.
pub struct File {
    opened: Arc<Opened>,
    shared: Shared,
    name: PathBuf,
    state: Mutex<State>,
}

struct State {
    view: Arc<View>,
    /// The individual file pointer, as a position.
    pointer: usize,
    is_atomic: bool,
    /// The result of a split collective call that has not ended.
    split: Option<Result<Status>>,
}

/// What a rank tells the others when it sets its view. They take the greatest of each number.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ViewBallot {
    representation: Extremes,
    /// This and `tile_extent` are the answer of [`View::slicing`].
    first_slice: Extremes,
    tile_extent: Extremes,
    /// [`View::block_between_gaps`], negated so that the least wins.
    negated_block: i64,
    hints: Ballot,
}

impl ViewBallot {
    fn new(view: &View, comm: &Communicator, hints: Ballot) -> Self {
        // A view that is not a slice must match no other, so it gives a negative extent that differs by rank.
        let unmatched = [0, -1 - comm.rank() as i64];
        let [first_slice, tile_extent] = view.slicing(comm.rank(), comm.size()).unwrap_or(unmatched);
        Self {
            representation: Extremes::of(view.representation as i64),
            first_slice: Extremes::of(first_slice),
            tile_extent: Extremes::of(tile_extent),
            negated_block: -(view.block_between_gaps() as i64),
            hints,
        }
    }

    fn least_block(&self) -> usize {
        -self.negated_block as usize
    }

    fn are_views_apart(&self) -> bool {
        self.first_slice.are_equal() && self.tile_extent.are_equal()
    }
}

impl File {
    /// Collective: opens the file with `name`, which may begin with one of ROMIO's prefixes.
    pub fn open<'a>(
        comm: &Communicator,
        name: &Path,
        mode: Mode,
        info: impl Fn(&str) -> Option<&'a str>,
    ) -> Result<Self> {
        let (opened, pointer) = Opened::new(comm, path_in(name), mode, Hints::default().ballot(info))?;
        let shared = Shared::new(&opened.comm, pointer)?;
        let state =
            Mutex::new(State { view: Arc::new(View::whole()), pointer, is_atomic: false, split: None });
        Ok(Self { opened: Arc::new(opened), shared, name: name.to_owned(), state })
    }

    /// Collective: completes this rank's non-blocking calls, and closes the file. It is closed even after a failure.
    pub fn close(&self) -> Result<()> {
        self.opened.close().inspect_err(warn_of_failed_write).and(self.shared.free())
    }

    /// Collective: waits until all that any rank has written is on the disk.
    pub fn sync(&self) -> Result<()> {
        self.opened.sync().inspect_err(warn_of_failed_write)
    }

    /// The ranks that have opened it.
    pub fn group(&self) -> &Group {
        self.opened.comm.group()
    }

    /// How it was opened.
    pub fn mode(&self) -> Mode {
        self.opened.mode
    }

    /// Its length in bytes.
    pub fn size(&self) -> Result<u64> {
        self.opened.disk.size()
    }

    /// Collective: cuts or extends it to `size` bytes.
    pub fn set_size(&self, size: i64) -> Result<()> {
        self.opened.resize("MPI_File_set_size", size, Disk::set_size)
    }

    /// Collective: gives the first `size` bytes space on the disk.
    pub fn preallocate(&self, size: i64) -> Result<()> {
        self.opened.resize("MPI_File_preallocate", size, Disk::preallocate)
    }

    /// The keys and values of the hints in use.
    pub fn hints(&self) -> Vec<(&'static str, OsString)> {
        let hints = self.opened.hints_in_use().entries().into_iter().map(|(key, value)| (key, value.into()));
        hints.chain([("filename", self.name.clone().into())]).collect()
    }

    /// Collective: changes the hints that `info` has.
    pub fn set_hints<'a>(&self, info: impl Fn(&str) -> Option<&'a str>) -> Result<()> {
        let mine = self.opened.hints().ballot(info);
        let agreed = self.opened.call("MPI_File_set_info", async |call| call.agree(Ok(mine)).await);
        agreed.map(|ballot| self.opened.set_hints(ballot))
    }

    /// Whether each access takes effect as a whole.
    pub fn is_atomic(&self) -> bool {
        self.state.lock().is_atomic
    }

    /// Collective: turns atomic mode on or off.
    pub fn set_atomic(&self, is_atomic: bool) -> Result<()> {
        let agree = async |call: &Call<'_>| call.agree_on("the flag", Ok(is_atomic.into())).await;
        self.opened.call("MPI_File_set_atomicity", agree)?;
        self.state.lock().is_atomic = is_atomic;
        Ok(())
    }

    /// This rank's view.
    pub fn view(&self) -> Arc<View> {
        Arc::clone(&self.state.lock().view)
    }

    /// Collective: sets this rank's view, and puts both file pointers at its start. A sequential file, and no other,
    /// gives no `displacement`: its view begins at the shared file pointer.
    pub fn set_view<'a>(
        &self,
        displacement: Option<i64>,
        [etype, filetype]: [Datatype; 2],
        representation: Representation,
        info: impl Fn(&str) -> Option<&'a str>,
    ) -> Result<()> {
        let is_writable = !self.mode().has(Mode::READ_ONLY);
        let view = self.check_displacement(displacement);
        let view = view.and_then(|start| View::new(start, etype, filetype, representation, is_writable));
        let hints = self.opened.hints().ballot(info);
        self.opened.call("MPI_File_set_view", async |call| {
            let mine = view.as_ref().map(|view| ViewBallot::new(view, call.comm, hints));
            let agreed = call.agree(mine.map_err(Error::clone)).await?;
            agreed.representation.require_equal("the data representation")?;
            let (mut view, pointer) = (view?, self.move_shared(call, |_| Ok(0)).await?);
            if displacement.is_none() {
                view.displacement = self.offset_of(pointer)?;
            }
            self.opened.set_hints(agreed.hints);
            self.opened.set_views(agreed.least_block(), agreed.are_views_apart());
            let mut state = self.state.lock();
            (state.view, state.pointer) = (Arc::new(view), 0);
            Ok(())
        })
    }

    fn check_displacement(&self, displacement: Option<i64>) -> Result<u64> {
        let fault = match (displacement, self.mode().has(Mode::SEQUENTIAL)) {
            (None, true) => return Ok(0),
            (Some(start @ 0..), false) => return Ok(start as u64),
            (Some(start), false) => format!("displacement {start} is negative"),
            (None, false) => "the displacement MPI_DISPLACEMENT_CURRENT needs MPI_MODE_SEQUENTIAL".into(),
            (Some(_), true) => "MPI_MODE_SEQUENTIAL needs the displacement MPI_DISPLACEMENT_CURRENT".into(),
        };
        Err(Error::new(ErrorClass::Arg, fault))
    }

    /// Where in the file the etype at `offset` begins.
    pub fn byte_offset(&self, offset: i64) -> Result<u64> {
        self.offset_of(self.view().position(0, offset)?)
    }

    fn offset_of(&self, position: usize) -> Result<u64> {
        let view = self.view();
        view.range(position, 1).map(|_| view.offset(position))
    }

    fn require_random_access(&self) -> Result<()> {
        if self.mode().has(Mode::SEQUENTIAL) {
            let message =
                "with MPI_MODE_SEQUENTIAL, only the shared file pointer may be used, and not be moved";
            return Err(Error::new(ErrorClass::Unsupported, message));
        }
        Ok(())
    }

    /// The individual file pointer.
    pub fn position(&self) -> Result<i64> {
        let state = self.state.lock();
        self.require_random_access().map(|()| state.view.etypes(state.pointer))
    }

    /// The shared file pointer.
    pub fn shared_position(&self) -> Result<i64> {
        Ok(self.view().etypes(self.shared.advance(0)?))
    }

    /// Moves the individual file pointer.
    pub fn seek(&self, offset: i64, whence: Whence) -> Result<()> {
        self.require_random_access()?;
        let mut state = self.state.lock();
        state.pointer = self.seek_target(&state.view, state.pointer, offset, whence)?;
        Ok(())
    }

    /// Collective: moves the shared file pointer.
    pub fn seek_shared(&self, offset: i64, whence: Whence) -> Result<()> {
        self.require_random_access()?;
        self.opened.call("MPI_File_seek_shared", async |call| {
            let [offsets, origins] = call.agree(Ok([offset, whence as i64].map(Extremes::of))).await?;
            offsets.require_equal("the offset")?;
            origins.require_equal("where the offset counts from")?;
            let target = |pointer| self.seek_target(&self.view(), pointer, offset, whence);
            self.move_shared(call, target).await.map(drop)
        })
    }

    fn seek_target(&self, view: &View, pointer: usize, offset: i64, whence: Whence) -> Result<usize> {
        let origin = match whence {
            Whence::Start => 0,
            Whence::Current => pointer,
            Whence::End => view.end_of_file(self.size()?),
        };
        view.position(origin, offset)
    }

    /// Collective: replaces the shared file pointer, and gives its old value. All ranks are known to be in the call.
    async fn move_shared(&self, call: &Call<'_>, new: impl FnOnce(usize) -> Result<usize>) -> Result<usize> {
        let replace = || {
            let old = self.shared.advance(0)?;
            let distance = new(old)?.wrapping_sub(old);
            if distance == 0 { Ok(old) } else { self.shared.advance(distance) }
        };
        let old = if call.comm.rank() == 0 { replace() } else { Ok(0) };
        Ok(call.agree(old.map(|old| old as i64)).await? as usize)
    }
}
