//! Making and freeing windows, and asking about them.

use raw::window::{Flavour, Spacing};

use crate::entry::calls;
use crate::object::attribute::Attributed;
use crate::object::info::Entries;
use crate::object::window::{NONCONTIGUOUS, WindowObject};
use crate::prelude::*;

fn checked_size(size: Aint) -> Result<usize> {
    usize::try_from(size).map_err(|_| failure!(ERR_SIZE, "size {size} is negative"))
}

fn checked_unit(unit: impl Into<i64>) -> Result<usize> {
    let unit = unit.into();
    ensure!(unit > 0, ERR_DISP, "the displacement unit {unit} is not positive");
    Ok(unit as usize)
}

/// Registers what `make` gives, and returns this rank's memory.
fn make_window(
    hints: Info,
    comm: Comm,
    window: Out<Win>,
    make: impl FnOnce(&raw::Communicator, &Entries) -> mpi_lite::Result<raw::Window>,
) -> Result<*mut u8> {
    let (comm, hints, window) = (comm.get()?, hints.hints()?, window.checked()?);
    let raw = make(&comm.raw, &hints)?;
    let base = raw.base(raw.rank()).unwrap_or_default();
    window.set(Win::register(WindowObject::new(raw, &hints))).map(|()| base)
}

calls!(
    fn Win_create<C>(base: Memory, size: Aint, unit: C, hints: Info, comm: Comm, window: Out<Win>) {
        let (size, unit) = (checked_size(size)?, checked_unit(unit)?);
        ensure!(size == 0 || !base.address().is_null(), ERR_ARG, "the base of {size} bytes is null");
        // SAFETY: the standard has the program keep this memory valid, and forbids accesses that conflict.
        make_window(hints, comm, window, |comm, _| unsafe {
            raw::Window::create(comm, base.address(), size, unit)
        })
        .map(drop)
    }

    fn Win_allocate<C>(size: Aint, unit: C, hints: Info, comm: Comm, base: Out<*mut u8>, window: Out<Win>) {
        let (size, unit, base) = (checked_size(size)?, checked_unit(unit)?, base.checked()?);
        // SAFETY: the standard forbids accesses that conflict.
        base.set(make_window(hints, comm, window, |comm, _| unsafe {
            raw::Window::allocate(comm, size, unit)
        })?)
    }

    fn Win_allocate_shared<C>(
        size: Aint,
        unit: C,
        hints: Info,
        comm: Comm,
        base: Out<*mut u8>,
        window: Out<Win>,
    ) {
        let (size, unit, base) = (checked_size(size)?, checked_unit(unit)?, base.checked()?);
        base.set(make_window(hints, comm, window, |comm, hints| {
            let spacing =
                if hints.get(NONCONTIGUOUS) == Some("true") { Spacing::Paged } else { Spacing::Contiguous };
            // SAFETY: the standard forbids accesses that conflict.
            unsafe { raw::Window::allocate_shared(comm, size, unit, spacing) }
        })?)
    }

    fn Win_create_dynamic(hints: Info, comm: Comm, window: Out<Win>) {
        // SAFETY: the standard forbids accesses that conflict.
        make_window(hints, comm, window, |comm, _| unsafe { raw::Window::dynamic(comm) }).map(drop)
    }

    fn Win_attach(window: Win, base: Memory, size: Aint) {
        // SAFETY: the standard has the program keep this memory valid until it is detached.
        Ok(unsafe { window.peek()?.raw.attach(base.address(), checked_size(size)?) }?)
    }

    fn Win_detach(window: Win, base: Memory) {
        Ok(window.peek()?.raw.detach(base.address())?)
    }

    fn Win_free(window: Out<Win>) {
        let handle = window.get()?;
        let object = handle.get()?.share();
        let free = || -> Result {
            object.raw.require_no_epoch()?;
            object.attributes().delete_all(handle)?;
            // SAFETY: the handle is freed next.
            Ok(unsafe { object.raw.free() }?)
        };
        free().map_err(|failure| failure.on(handle))?;
        handle.unregister()?;
        window.set(abi::WIN_NULL)
    }

    /// A part that this rank cannot map has no size. `MPI_PROC_NULL` asks for the first that was given some.
    fn Win_shared_query<C>(window: Win, rank: c_int, size: Out<Aint>, unit: Out<C>, base: Out<*mut u8>) {
        let window = &window.peek()?.raw;
        ensure!(
            window.flavour() != Flavour::Dynamic,
            ERR_RMA_FLAVOR,
            "a dynamic window has no memory to share"
        );
        let first = || (0..window.group().size()).find(|&rank| window.extent(rank).0 > 0).unwrap_or(0);
        let rank = window.check_rank(rank)?.unwrap_or_else(first);
        size.set(window.base(rank).map_or(0, |_| window.extent(rank).0) as Aint)?;
        unit.set_or_undefined(Some(window.extent(rank).1))?;
        base.set(window.base(rank).unwrap_or_default())
    }

    fn Win_get_group(window: Win, group: Out<Group>) {
        let members = window.peek()?.raw.group().clone();
        group.checked()?.set(Group::new(members))
    }

    fn Win_set_info(window: Win, hints: Info) {
        let mut hints = hints.hints()?;
        // The memory is laid out already.
        hints.remove(NONCONTIGUOUS);
        window.peek().map(|window| window.update_hints(&hints))
    }

    fn Win_get_info(window: Win, hints: Out<Info>) {
        let in_use = window.peek()?.hints();
        hints.checked()?.set(Info::new(in_use))
    }
);
