//! What the ranks of a file share: a file pointer, and the lock of atomic mode.
//!
//! Both are a window on rank 0, which need not make any call for others to use them. The window is made when the
//! file is opened, since that takes all ranks and the first use may be by one.

use mpi_lite::raw::window::{LockKind, Target};
use mpi_lite::raw::{Communicator, Operator, Primitive, Window};
use mpi_lite::{Error, ErrorClass, Result};
use parking_lot::Mutex;

use crate::call::lend;
use crate::transfer::Direction;

const HOLDER: i32 = 0;

/// A rank can lock a window only once, so its threads take turns.
pub struct Shared(Mutex<State>);

struct State {
    /// `None` for a file of one rank, and once the file is closed.
    window: Option<Window>,
    /// The pointer is this plus the number in the window, which starts at zero.
    base: usize,
}

impl Shared {
    /// Collective.
    pub fn new(comm: &Communicator, pointer: usize) -> Result<Self> {
        let size = if comm.rank() == HOLDER as usize { size_of::<u64>() } else { 0 };
        // SAFETY: every access to the window is an atomic sum.
        let window = (comm.size() > 1).then(|| unsafe { Window::allocate(comm, size, 1) }).transpose()?;
        Ok(Self(Mutex::new(State { window, base: pointer })))
    }

    /// Adds `distance`, which wraps, to the pointer. Gives its old value.
    pub fn advance(&self, distance: usize) -> Result<usize> {
        let State { window, base } = &mut *self.0.lock();
        let Some(window) = window else { return Ok(std::mem::replace(base, base.wrapping_add(distance))) };
        let (mut operand, mut old, datatype) = ([distance as u64], [0u64], Primitive::Uint64.into());
        let target = Target { rank: HOLDER, displacement: 0, count: 1, datatype: &datatype };
        // A sum is atomic by itself, so it need not wait for a rank that holds the lock of atomic mode.
        window.lock(LockKind::Shared, HOLDER, false)?;
        // SAFETY: both are left alone until the unlock has completed the sum.
        let (operand, result) = unsafe { (lend(&mut operand), lend(&mut old)) };
        let summed = window.accumulate(Operator::Sum, operand, Some(result), target);
        window.unlock(HOLDER).and(summed)?;
        let pointer = base.wrapping_add(old[0] as usize);
        let overflow = || Error::new(ErrorClass::Arg, "the shared file pointer lies beyond the largest file");
        (pointer <= isize::MAX as usize).then_some(pointer).ok_or_else(overflow)
    }

    /// Runs `work` while no other rank writes, and while none reads either if this one writes.
    pub fn locked<R>(&self, direction: Direction, work: impl FnOnce() -> Result<R>) -> Result<R> {
        let state = self.0.lock();
        let Some(window) = &state.window else { return work() };
        let kind = if direction == Direction::Write { LockKind::Exclusive } else { LockKind::Shared };
        window.lock(kind, HOLDER, true)?;
        let result = work();
        window.unlock(HOLDER).and(result)
    }

    /// Collective.
    pub fn free(&self) -> Result<()> {
        // SAFETY: the window is dropped right after.
        self.0.lock().window.take().map_or(Ok(()), |window| unsafe { window.free() })
    }
}
