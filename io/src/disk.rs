//! One rank's descriptor of the file: all system calls, and the classes of their errors.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, SeekFrom};
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{self, Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use mpi_lite::{Error, ErrorClass, Result};
use parking_lot::RwLock;
use rustix::fs::{FallocateFlags, NFS_SUPER_MAGIC, OFlags};
use rustix::io::{Errno, retry_on_intr};

use crate::mode::Mode;

/// What ROMIO takes, before a colon, for the kind of file system.
const PREFIXES: [&str; 12] =
    ["ufs", "nfs", "xfs", "lustre", "gpfs", "beegfs", "panfs", "pvfs2", "daos", "ime", "quobyte", "testfs"];

/// The path in one of MPI's file names.
pub fn path_in(name: &Path) -> &Path {
    let mut parts = name.as_os_str().as_bytes().splitn(2, |&byte| byte == b':');
    match (parts.next(), parts.next()) {
        (Some(prefix), Some(rest))
            if PREFIXES.iter().any(|known| known.as_bytes().eq_ignore_ascii_case(prefix)) =>
        {
            Path::new(OsStr::from_bytes(rest))
        }
        _ => name,
    }
}

/// Removes the file with one of MPI's file names.
pub fn delete(name: &Path) -> Result<()> {
    let path = path_in(name);
    fs::remove_file(path).map_err(|error| failure("delete", path, &error))
}

fn failure(action: &str, path: &Path, error: &io::Error) -> Error {
    let class = match error.kind() {
        ErrorKind::NotFound => ErrorClass::NoSuchFile,
        ErrorKind::AlreadyExists => ErrorClass::FileExists,
        ErrorKind::PermissionDenied => ErrorClass::Access,
        ErrorKind::ReadOnlyFilesystem => ErrorClass::ReadOnly,
        ErrorKind::StorageFull => ErrorClass::NoSpace,
        ErrorKind::QuotaExceeded => ErrorClass::Quota,
        ErrorKind::ResourceBusy | ErrorKind::ExecutableFileBusy => ErrorClass::FileInUse,
        ErrorKind::InvalidFilename | ErrorKind::NotADirectory | ErrorKind::IsADirectory => {
            ErrorClass::BadFile
        }
        _ if error.raw_os_error() == Some(libc::ELOOP) => ErrorClass::BadFile,
        _ => ErrorClass::Io,
    };
    Error::new(class, format!("cannot {action} {path:?}: {error}"))
}

pub struct Disk {
    /// `None` once it is closed.
    file: RwLock<Option<File>>,
    /// It is absolute, since the program may change its directory.
    pub path: PathBuf,
    /// The size of a transfer that the file system prefers, such as a stripe.
    pub block: usize,
    /// This rank has changed the file since the last sync.
    is_dirty: AtomicBool,
}

impl Disk {
    /// It heeds [`Mode::CREATE`] only if it `may_create`. The file `spans_hosts` if ranks on several open it.
    pub fn open(path: &Path, mode: Mode, may_create: bool, spans_hosts: bool) -> Result<Self> {
        let creates = may_create && mode.has(Mode::CREATE);
        let open = || {
            let file = File::options()
                .read(!mode.has(Mode::WRITE_ONLY))
                .write(!mode.has(Mode::READ_ONLY))
                .create(creates)
                .create_new(creates && mode.has(Mode::EXCLUSIVE))
                .open(path)?;
            let status = file.metadata()?;
            if status.is_dir() {
                return Err(Errno::ISDIR.into());
            }
            // An NFS client may write a whole cached page back, over what another host has written there.
            let is_nfs = || rustix::fs::fstatfs(&file).is_ok_and(|system| system.f_type == NFS_SUPER_MAGIC);
            if spans_hosts && !mode.has(Mode::READ_ONLY) && is_nfs() {
                rustix::fs::fcntl_setfl(&file, OFlags::DIRECT)?;
            }
            let (path, block) = (path::absolute(path)?, status.blksize().max(1) as usize);
            Ok(Self { file: Some(file).into(), path, block, is_dirty: creates.into() })
        };
        open().map_err(|error| failure("open", path, &error))
    }

    fn with<R>(&self, action: &str, call: impl FnOnce(&File) -> io::Result<R>) -> Result<R> {
        let result = self.file.read().as_ref().map_or(Err(Errno::BADF.into()), call);
        result.map_err(|error| failure(action, &self.path, &error))
    }

    fn change(&self, action: &str, call: impl FnOnce(&File) -> io::Result<()>) -> Result<()> {
        let result = self.with(action, call);
        self.is_dirty.store(true, Ordering::Release);
        result
    }

    /// Fills `into`, or as much as the file holds, and says how much that is.
    pub fn read(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        self.with("read", |file| {
            let mut done = 0;
            while done < into.len() {
                match file.read_at(&mut into[done..], offset + done as u64) {
                    Ok(0) => break,
                    Ok(len) => done += len,
                    Err(error) if error.kind() == ErrorKind::Interrupted => {}
                    Err(error) => return Err(error),
                }
            }
            Ok(done)
        })
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.change("write", |file| file.write_all_at(bytes, offset))
    }

    /// Unlike `fstat`, a seek also gives the size of a block device.
    pub fn size(&self) -> Result<u64> {
        self.with("find the size of", |mut file| file.seek(SeekFrom::End(0)))
    }

    pub fn set_size(&self, size: u64) -> Result<()> {
        self.change("resize", |file| file.set_len(size))
    }

    /// Gives the first `size` bytes space on the disk. No one else may be writing.
    pub fn preallocate(&self, size: u64) -> Result<()> {
        self.change("allocate space for", |mut file| {
            let allocate = || rustix::fs::fallocate(file, FallocateFlags::empty(), 0, size);
            match if size == 0 { Ok(()) } else { retry_on_intr(allocate) } {
                Err(Errno::OPNOTSUPP) => {
                    let missing = size.saturating_sub(file.seek(SeekFrom::End(0))?);
                    let zeroes = &mut io::Read::take(io::repeat(0), missing);
                    io::copy(zeroes, &mut file).map(drop)
                }
                result => Ok(result?),
            }
        })
    }

    pub fn sync(&self) -> Result<()> {
        if !self.is_dirty.swap(false, Ordering::Acquire) {
            return Ok(());
        }
        self.with("sync", |file| match file.sync_data() {
            // A device such as /dev/null has nothing to sync.
            Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(()),
            result => result,
        })
    }

    /// A network file system may report only now that a write has failed, which dropping a `File` would hide.
    pub fn close(&self) -> Result<()> {
        let Some(file) = self.file.write().take() else { return Ok(()) };
        // SAFETY: the descriptor is ours, and is not used again.
        let error = (unsafe { libc::close(file.into_raw_fd()) } != 0).then(io::Error::last_os_error);
        // Linux closes the descriptor even when it is interrupted.
        let error = error.filter(|error| error.kind() != ErrorKind::Interrupted);
        error.map_or(Ok(()), |error| Err(failure("close", &self.path, &error)))
    }
}
