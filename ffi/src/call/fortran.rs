//! What the library takes Fortran's types to be: those of gfortran with no flags. A program cannot change that.

use crate::entry::anytime_calls;
use crate::object::info::Entries;
use crate::prelude::*;

const SIZES: [(&str, usize); 4] = [("logical", 4), ("integer", 4), ("real", 4), ("double_precision", 8)];
const OPTIONAL_TYPES: &str = "logical1 logical2 logical4 logical8 logical16 integer1 integer2 integer4 integer8 \
    integer16 real2 real4 real8 real16 complex4 complex8 complex16 complex32 double_complex";

fn logical_size(size: c_int) -> Result<usize> {
    ensure!(matches!(size, 1 | 2 | 4 | 8 | 16), ERR_ARG, "no LOGICAL has {size} bytes");
    Ok(size as usize)
}

fn already_set() -> Result {
    Err(failure!(
        ERR_ABI,
        "mpi-lite has Fortran bindings of its own, which fix the properties of Fortran's types"
    ))
}

anytime_calls!(
    fn Abi_get_fortran_info(info: Out<Info>) {
        let mut entries = Entries::default();
        SIZES.iter().for_each(|(name, size)| entries.set(&format!("mpi_{name}_size"), size));
        OPTIONAL_TYPES.split(' ').for_each(|name| entries.set(&format!("mpi_{name}_supported"), true));
        info.checked()?.set(Info::new(entries))
    }

    fn Abi_get_fortran_booleans(size: c_int, yes: ArrayOut<u8>, no: ArrayOut<u8>, is_set: Out<c_int>) {
        let size = logical_size(size)?;
        yes.slice(size)?.copy_from_slice(&1u128.to_le_bytes()[..size]);
        no.slice(size)?.fill(0);
        is_set.set(1)
    }

    fn Abi_set_fortran_info(_info: Info) {
        already_set()
    }

    fn Abi_set_fortran_booleans(size: c_int, _yes: Memory, _no: Memory) {
        logical_size(size)?;
        already_set()
    }
);
