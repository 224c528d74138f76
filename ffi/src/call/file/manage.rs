//! The calls on a file that move no data.

use std::path::Path;

use mpi_lite_io::raw::{self as io, Mode, Representation, Whence};

use crate::call::datatype::contents::handed_back;
use crate::entry::{self, calls, export};
use crate::object::info::Entries;
use crate::prelude::*;
use crate::process;
use crate::unwind::abort_on_panic;

/// `MPI_DISPLACEMENT_CURRENT`.
const DISPLACEMENT_CURRENT: Offset = -1;

fn path<'call>(name: Text) -> Result<&'call Path> {
    name.os_str().map(Path::new)
}

fn whence(constant: c_int) -> Result<Whence> {
    match constant {
        abi::SEEK_SET => Ok(Whence::Start),
        abi::SEEK_CUR => Ok(Whence::Current),
        abi::SEEK_END => Ok(Whence::End),
        _ => Err(failure!(ERR_ARG, "{constant} is not MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END")),
    }
}

/// For the calls that have no file yet, whose errors go to the handler of `MPI_FILE_NULL`.
fn without_file(body: impl FnOnce() -> Result) -> Result {
    body().map_err(|failure| failure.on(abi::FILE_NULL))
}

// The handle is freed last, since a failure goes to the file's own handler, which may use the handle.
export!("File_close", extern "C-unwind" fn(file: Out<File>) -> c_int {
    let mut closed = None;
    let code = entry::run("MPI_File_close", None, || {
        let _span = process::enter("MPI_File_close")?;
        let handle = file.get().map_err(|failure| failure.on(abi::FILE_NULL))?;
        let object = handle.get().map_err(|failure| failure.on(handle))?;
        file.set(abi::FILE_NULL)?;
        closed = Some(handle);
        object.raw.close().map_err(|error| Failure::from(error).on(handle))
    });
    // This fails only if the handler has closed the file again.
    abort_on_panic("MPI_File_close", || drop(closed.map(File::unregister)));
    code
});

calls!(
    fn File_open(comm: Comm, name: Text, mode: c_int, hints: Info, file: Out<File>) {
        without_file(|| {
            file.set(abi::FILE_NULL)?;
            let hints = hints.hints()?;
            let opened = io::File::open(&comm.get()?.raw, path(name)?, Mode(mode), |key| hints.get(key))?;
            file.set(File::new(opened))
        })
    }

    fn File_delete(name: Text, hints: Info) {
        without_file(|| hints.hints().and_then(|_| Ok(io::delete(path(name)?)?)))
    }

    fn File_sync(file: File) {
        Ok(file.get()?.raw.sync()?)
    }

    fn File_get_size(file: File, size: Out<Offset>) {
        size.set(file.get()?.raw.size()? as Offset)
    }

    fn File_set_size(file: File, size: Offset) {
        Ok(file.get()?.raw.set_size(size)?)
    }

    fn File_preallocate(file: File, size: Offset) {
        Ok(file.get()?.raw.preallocate(size)?)
    }

    fn File_get_group(file: File, group: Out<Group>) {
        let members = file.peek()?.raw.group().clone();
        group.checked()?.set(Group::new(members))
    }

    fn File_get_amode(file: File, mode: Out<c_int>) {
        mode.set(file.peek()?.raw.mode().0)
    }

    fn File_get_info(file: File, hints: Out<Info>) {
        let in_use = Entries::report(file.peek()?.raw.hints());
        hints.checked()?.set(Info::new(in_use))
    }

    fn File_set_info(file: File, hints: Info) {
        let hints = hints.hints()?;
        Ok(file.get()?.raw.set_hints(|key| hints.get(key))?)
    }

    fn File_get_atomicity(file: File, flag: Out<c_int>) {
        flag.set(file.peek()?.raw.is_atomic().into())
    }

    fn File_set_atomicity(file: File, flag: c_int) {
        Ok(file.get()?.raw.set_atomic(flag != 0)?)
    }

    fn File_set_view(
        file: File,
        displacement: Offset,
        etype: Datatype,
        filetype: Datatype,
        name: Text,
        hints: Info,
    ) {
        let (file, hints) = (file.get()?, hints.hints()?);
        let types = [etype.committed()?.clone(), filetype.committed()?.clone()];
        let displacement = Some(displacement).filter(|&given| given != DISPLACEMENT_CURRENT);
        let representation = Representation::named(&name.lossy()?)?;
        Ok(file.raw.set_view(displacement, types, representation, |key| hints.get(key))?)
    }

    fn File_get_view(
        file: File,
        displacement: Out<Offset>,
        etype: Out<Datatype>,
        filetype: Out<Datatype>,
        name: TextOut,
    ) {
        let (view, etype, filetype) = (file.peek()?.raw.view(), etype.checked()?, filetype.checked()?);
        displacement.set(view.displacement as Offset)?;
        name.set(view.representation.name(), abi::MAX_DATAREP_STRING)?;
        etype.set(handed_back(&view.etype))?;
        filetype.set(handed_back(&view.filetype))
    }

    fn File_get_type_extent<C>(file: File, datatype: Datatype, extent: Out<Aint>) {
        let _both_forms_are_alike: C;
        extent.set(file.peek()?.raw.view().representation.layout(datatype.raw()?)?.extent() as Aint)
    }

    fn File_get_byte_offset(file: File, offset: Offset, bytes: Out<Offset>) {
        bytes.set(file.peek()?.raw.byte_offset(offset)? as Offset)
    }

    fn File_get_position(file: File, offset: Out<Offset>) {
        offset.set(file.peek()?.raw.position()?)
    }

    fn File_get_position_shared(file: File, offset: Out<Offset>) {
        offset.set(file.get()?.raw.shared_position()?)
    }

    fn File_seek(file: File, offset: Offset, origin: c_int) {
        Ok(file.get()?.raw.seek(offset, whence(origin)?)?)
    }

    fn File_seek_shared(file: File, offset: Offset, origin: c_int) {
        Ok(file.get()?.raw.seek_shared(offset, whence(origin)?)?)
    }
);
