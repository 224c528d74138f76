//! Memory for messages. The networks keep it registered, and the host's other ranks can map large blocks of it.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr;
use std::sync::Mutex;

use crate::entry::calls;
use crate::prelude::*;
use crate::process::runtime;

/// A cache line, which also suits every vector instruction.
const DEFAULT_ALIGNMENT: usize = 64;

/// The blocks that are not from `malloc`, with their lengths, by address.
static SHARED_BLOCKS: Mutex<BTreeMap<usize, (raw::SharedMemory, usize)>> = Mutex::new(BTreeMap::new());

calls!(
    fn Alloc_mem(size: Aint, hints: Info, address: Out<*mut c_void>) {
        ensure!(size >= 0, ERR_ARG, "size {size} is negative");
        let wanted = hints.hints()?.get("mpi_minimum_memory_alignment").and_then(|text| text.parse().ok());
        let alignment = wanted.filter(|&wanted: &usize| wanted.is_power_of_two()).unwrap_or(1);
        let (address, size) = (address.checked()?, size as usize);
        let memory = from_shared_heap(size, alignment).or_else(|| from_malloc(size, alignment));
        let memory = memory.ok_or_else(|| failure!(ERR_NO_MEM, "cannot allocate {size} bytes"))?;
        // SAFETY: the block is new, and `Free_mem` releases it first.
        unsafe { runtime().retain_memory(memory) };
        address.set(memory.cast())
    }

    fn Free_mem(memory: Memory) {
        let start = memory.address();
        let shared = lock(&SHARED_BLOCKS).remove(&start.addr());
        match shared {
            Some((_block, len)) => runtime().release_memory(ptr::slice_from_raw_parts_mut(start, len)),
            // SAFETY: the standard requires memory from `MPI_Alloc_mem`.
            None => unsafe {
                runtime().release_memory(block(start.cast()));
                libc::free(start.cast());
            },
        }
        Ok(())
    }
);

fn from_shared_heap(size: usize, alignment: usize) -> Option<*mut [u8]> {
    (alignment <= raw::SharedMemory::ALIGNMENT).then_some(())?;
    let block = raw::SharedMemory::new(runtime(), size)?;
    let memory = ptr::slice_from_raw_parts_mut(block.base(), size);
    lock(&SHARED_BLOCKS).insert(memory.addr(), (block, size));
    Some(memory)
}

fn from_malloc(size: usize, alignment: usize) -> Option<*mut [u8]> {
    let mut start = ptr::null_mut();
    // SAFETY: the call writes only `start`, and what it puts there is from `malloc`'s kin.
    unsafe {
        (libc::posix_memalign(&mut start, alignment.max(DEFAULT_ALIGNMENT), size) == 0).then(|| block(start))
    }
}

/// All of the allocator's block at `start`.
///
/// # Safety
/// `start` is null, or comes from `malloc` or its kin and has not been freed.
unsafe fn block(start: *mut c_void) -> *mut [u8] {
    // SAFETY: the caller's promise.
    ptr::slice_from_raw_parts_mut(start.cast(), unsafe { libc::malloc_usable_size(start) })
}
