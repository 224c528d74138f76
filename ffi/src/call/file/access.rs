//! Reading and writing files. The calls differ in where they begin, whether they are collective, and how they end.

use mpi_lite_io::raw::Direction::{self, Read, Write};
use mpi_lite_io::raw::Position::{self, At, Individual, Shared};
use mpi_lite_io::raw::{Access, warn_of_failed_write};

use crate::entry::calls;
use crate::object::file::FileObject;
use crate::prelude::*;
use crate::table::Held;

const INDEPENDENT: bool = false;
const COLLECTIVE: bool = true;

/// The arguments that all of the calls have.
struct Arguments {
    name: &'static str,
    direction: Direction,
    position: Position,
    is_collective: bool,
    file: File,
    data: (Memory, Count, Datatype),
}

impl Arguments {
    fn checked(self) -> Result<(Held<FileObject>, Access)> {
        let Self { name, direction, position, is_collective, file, data: (memory, count, datatype) } = self;
        let checked = file.get().and_then(|file| {
            let buffer = memory.buffer(count, datatype)?;
            let datatype = if buffer.is_empty() { raw::Datatype::BYTE } else { datatype.raw()?.clone() };
            Ok((file, Access { name, direction, position, is_collective, buffer, datatype }))
        });
        if let (Write, Err(failure)) = (direction, &checked) {
            warn_of_failed_write(&format_args!("{name}: {}", failure.0.message));
        }
        checked
    }

    fn run(self, status: Out<Status>) -> Result {
        // After a failure the status counts nothing.
        status.store(raw::Status::EMPTY);
        let (file, access) = self.checked()?;
        status.store(file.raw.run(access)?);
        Ok(())
    }

    fn start(self, request: Out<Request>) -> Result {
        request.set(abi::REQUEST_NULL)?;
        let (handle, (file, access)) = (self.file, self.checked()?);
        request.set(Request::on_file(file.raw.start(access)?, handle))
    }

    fn begin(self) -> Result {
        let (file, access) = self.checked()?;
        Ok(file.raw.begin(access)?)
    }
}

/// Exports a read and a write for each line.
macro_rules! accesses {
    ($($read:ident $write:ident $rest:tt)*) => {
        $(accesses!(@one $read Read $rest); accesses!(@one $write Write $rest);)*
    };
    (@one $name:ident $direction:ident
        [$position:ident $(($offset:ident))?, $is_collective:ident, $finish:ident($($result:ident: $type:ty)?)]) => {
        calls!(
            fn $name<C>(file: File, $($offset: Offset,)? memory: Memory, count: C, datatype: Datatype, $($result: $type)?) {
                let (name, position) = (concat!("MPI_", stringify!($name)), $position $(($offset))?);
                let data = (memory, count.into(), datatype);
                Arguments { name, direction: $direction, position, is_collective: $is_collective, file, data }
                    .$finish($($result)?)
            }
        );
    };
}

accesses! {
    File_read_at           File_write_at           [At(offset), INDEPENDENT, run(status: Out<Status>)]
    File_read_at_all       File_write_at_all       [At(offset), COLLECTIVE,  run(status: Out<Status>)]
    File_iread_at          File_iwrite_at          [At(offset), INDEPENDENT, start(request: Out<Request>)]
    File_iread_at_all      File_iwrite_at_all      [At(offset), COLLECTIVE,  start(request: Out<Request>)]
    File_read_at_all_begin File_write_at_all_begin [At(offset), COLLECTIVE,  begin()]

    File_read           File_write           [Individual, INDEPENDENT, run(status: Out<Status>)]
    File_read_all       File_write_all       [Individual, COLLECTIVE,  run(status: Out<Status>)]
    File_iread          File_iwrite          [Individual, INDEPENDENT, start(request: Out<Request>)]
    File_iread_all      File_iwrite_all      [Individual, COLLECTIVE,  start(request: Out<Request>)]
    File_read_all_begin File_write_all_begin [Individual, COLLECTIVE,  begin()]

    File_read_shared        File_write_shared        [Shared, INDEPENDENT, run(status: Out<Status>)]
    File_read_ordered       File_write_ordered       [Shared, COLLECTIVE,  run(status: Out<Status>)]
    File_iread_shared       File_iwrite_shared       [Shared, INDEPENDENT, start(request: Out<Request>)]
    File_read_ordered_begin File_write_ordered_begin [Shared, COLLECTIVE,  begin()]
}

macro_rules! ends {
    ($($name:ident)*) => {
        calls!($(
            fn $name(file: File, _memory: Memory, status: Out<Status>) {
                status.store(file.peek()?.raw.end()?);
                Ok(())
            }
        )*);
    };
}

ends! {
    File_read_at_all_end File_write_at_all_end
    File_read_all_end File_write_all_end
    File_read_ordered_end File_write_ordered_end
}
