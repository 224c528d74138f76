//! The program and the shared libraries in this process. Nothing here allocates, so a crashed process can use it.

use std::ffi::{CStr, c_int, c_void};
use std::slice;

use object::NativeEndian;
use object::elf::{ELF_NOTE_GNU, FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::NoteIterator;

/// How the names of the files begin that stand between a C or Fortran program and this code.
const LIBRARIES: [&str; 4] = ["libmpi_lite", "libmpi_abi.so", "libmpi.so", "libmpifort.so"];

/// Space for a path and its final zero.
pub type PathBuffer = [u8; libc::PATH_MAX as usize];

/// Whether the file is one of mpi-lite's shared libraries.
pub fn is_library(path: &[u8]) -> bool {
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    LIBRARIES.iter().any(|known| name.starts_with(known.as_bytes()))
}

/// The first bytes of a build id, which are enough to notice another build. Zero is none.
pub fn fingerprint(build_id: &[u8]) -> u32 {
    build_id.first_chunk().copied().map_or(0, u32::from_be_bytes)
}

/// A loaded ELF file.
pub struct Module<'a> {
    /// What the loader has added to the file's addresses.
    pub bias: usize,
    /// Empty for the program.
    name: &'a CStr,
    segments: &'a [libc::Elf64_Phdr],
}

impl Module<'_> {
    /// Shows `look` the module that holds `address`, if there is one. It cannot be unloaded meanwhile.
    pub fn with<R>(address: usize, look: impl FnOnce(&Module) -> R) -> Option<R> {
        type Visit<'a> = &'a mut dyn FnMut(&Module) -> bool;
        extern "C" fn each(info: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
            // SAFETY: the loader describes a module that stays for this call, and `visit` is the one below.
            unsafe {
                let info = &*info;
                let name = if info.dlpi_name.is_null() { c"" } else { CStr::from_ptr(info.dlpi_name) };
                let segments = slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
                (*visit.cast::<Visit>())(&Module { bias: info.dlpi_addr as usize, name, segments }).into()
            }
        }
        let (mut look, mut seen) = (Some(look), None);
        let mut visit: Visit = &mut |module| {
            seen = look.take_if(|_| module.holds(address)).map(|look| look(module));
            seen.is_some()
        };
        // SAFETY: `each` gets the pointer that it expects, and does not keep it.
        unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut visit).cast()) };
        seen
    }

    fn holds(&self, address: usize) -> bool {
        let offset = address.wrapping_sub(self.bias) as u64;
        let mut loaded = self.segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD);
        loaded.any(|segment| offset.wrapping_sub(segment.p_vaddr) < segment.p_memsz)
    }

    pub fn is_library(&self) -> bool {
        is_library(self.name.to_bytes())
    }

    /// A path that means the same file to another process.
    pub fn path<'a>(&'a self, buffer: &'a mut PathBuffer) -> &'a [u8] {
        let (name, start) = (self.name, buffer.as_mut_ptr().cast());
        if name.is_empty() {
            // SAFETY: the buffer has that length. Unlike `realpath`, this also names a program that has been deleted.
            let len = unsafe { libc::readlink(c"/proc/self/exe".as_ptr(), start, buffer.len()) };
            return &buffer[..len.max(0) as usize];
        }
        // SAFETY: the buffer has the `PATH_MAX` bytes that the call needs.
        let is_found = !unsafe { libc::realpath(name.as_ptr(), start) }.is_null();
        CStr::from_bytes_until_nul(buffer).ok().filter(|_| is_found).unwrap_or(name).to_bytes()
    }

    /// See [`fingerprint`].
    pub fn fingerprint(&self) -> u32 {
        let in_segment = |segment: &libc::Elf64_Phdr| {
            let start = self.bias.wrapping_add(segment.p_vaddr as usize);
            // SAFETY: the segment is read only if it lies in a loaded one, and no program writes its notes.
            let bytes = self
                .holds(start)
                .then(|| unsafe { slice::from_raw_parts(start as *const u8, segment.p_memsz as usize) })?;
            let notes = NoteIterator::<FileHeader64<_>>::new(NativeEndian, segment.p_align, bytes).ok()?;
            let mut notes = notes.map_while(Result::ok).filter(|note| note.name() == ELF_NOTE_GNU);
            notes.find(|note| note.n_type(NativeEndian) == NT_GNU_BUILD_ID).map(|note| note.desc())
        };
        let mut segments = self.segments.iter().filter(|segment| segment.p_type == libc::PT_NOTE);
        segments.find_map(in_segment).map_or(0, fingerprint)
    }
}
