//! Errors, in MPI's classes.

/// The kind of an [`Error`]. The numbers are those of the standard ABI's `MPI_ERR_*`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorClass {
    /// An unusable buffer.
    Buffer = 1,
    /// A negative or mismatched count.
    Count = 2,
    /// An unusable datatype.
    Type = 3,
    /// A negative tag.
    Tag = 4,
    /// A communicator of the wrong kind.
    Comm = 5,
    /// A rank outside the communicator.
    Rank = 6,
    /// An unusable request.
    Request = 7,
    /// A root outside the communicator.
    Root = 8,
    /// An unusable group.
    Group = 9,
    /// An operation that is not defined on the datatype.
    Op = 10,
    /// A communicator without the needed topology.
    Topology = 11,
    /// Unusable dimensions.
    Dims = 12,
    /// Any other bad argument.
    Arg = 13,
    /// A message longer than the buffer that received it.
    Truncate = 15,
    /// A failure of the launcher, the network or the system.
    Other = 16,
    /// No permission for a file.
    Access = 20,
    /// An unusable access mode for a file.
    AccessMode = 21,
    /// An unusable file name.
    BadFile = 23,
    /// An address at which no memory is attached.
    Base = 24,
    /// A negative displacement.
    Disp = 26,
    /// A file that must not exist does.
    FileExists = 28,
    /// Another process is using the file.
    FileInUse = 29,
    /// Any other failure to read or write a file.
    Io = 35,
    /// No memory.
    NoMemory = 39,
    /// The ranks of a collective call disagree on an argument.
    NotSame = 40,
    /// The file system is full.
    NoSpace = 41,
    /// A file or a directory is missing.
    NoSuchFile = 42,
    /// The user's disk quota is used up.
    Quota = 44,
    /// The file or its file system cannot be written.
    ReadOnly = 45,
    /// Memory that cannot be attached to a window.
    RmaAttach = 46,
    /// An access outside a window.
    RmaRange = 48,
    /// Ranks that cannot share memory.
    RmaShared = 49,
    /// A one-sided call that the window's epoch does not allow.
    RmaSync = 50,
    /// An unknown data representation.
    UnsupportedDatarep = 54,
    /// A call outside the subset.
    Unsupported = 55,
    /// A window of the wrong kind.
    RmaFlavour = 57,
}

/// What went wrong, with the value that caused it.
#[derive(Clone, thiserror::Error)]
#[error("{}", .0.1)]
pub struct Error(Box<(ErrorClass, String)>); // One word, so that a `Result` travels in registers.

/// The result of an MPI call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An error of `class`. The message names the offending value.
    #[cold]
    pub fn new(class: ErrorClass, message: impl Into<String>) -> Self {
        Self(Box::new((class, message.into())))
    }

    /// The kind of error.
    pub fn class(&self) -> ErrorClass {
        self.0.0
    }
}

/// Reads as a sentence, since this is what a `main` that returns it prints.
impl std::fmt::Debug for Error {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{self} (error class {:?})", self.class())
    }
}

impl From<mpi_lite_transport::Error> for Error {
    fn from(error: mpi_lite_transport::Error) -> Self {
        Self::new(ErrorClass::Other, error.to_string())
    }
}

impl From<mpi_lite_bootstrap::Error> for Error {
    fn from(error: mpi_lite_bootstrap::Error) -> Self {
        Self::new(ErrorClass::Other, error.to_string())
    }
}
