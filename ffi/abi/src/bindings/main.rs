//! Writes `mpi.h`, and the sources of the Fortran bindings and of MPICH's ABI, into a folder.
//!
//! | File | Makes |
//! |---|---|
//! | `parameter.rs`, `roles.txt` | What each parameter means |
//! | `wrapper.rs` | The parts that every C wrapper has |
//! | `mpich.rs`, `mpich.txt` | The wrappers of `libmpi.so.12` |
//! | `fortran.rs` | The wrappers that Fortran calls |
//! | `modules.rs` | `mpif.h`, `mpi` and `mpi_f08` |
//!
//! The wrappers only convert each argument. The conversions are in `ffi/glue`, `ffi/mpich` and `ffi/fortran`.

mod fortran;
mod modules;
mod mpich;
mod parameter;
mod wrapper;

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let folder = PathBuf::from(env::args_os().nth(1).ok_or_else(|| io::Error::other("name a folder"))?);
    let calls = parameter::calls();
    for (name, text) in [
        ("standard/mpi.h", mpi_lite_abi::header()),
        ("mpich/mpi.h", mpich::header()),
        ("conversions.h", mpich::conversions(&calls)),
        ("mpich_calls.c", mpich::wrappers(&calls)),
        ("mpich_constants.c", mpich::fortran_constants()),
        ("fortran_calls.c", fortran::wrappers(&calls)),
        ("mpif.h", modules::header()),
        ("modules.f90", modules::modules(&calls)),
    ] {
        let file = folder.join(name);
        // A file that keeps its time is not compiled again.
        if fs::read_to_string(&file).ok().as_ref() != Some(&text) {
            fs::create_dir_all(file.parent().unwrap_or(&folder))?;
            fs::write(file, text)?;
        }
    }
    Ok(())
}
