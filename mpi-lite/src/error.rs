//! Errors, in MPI's classes.

use std::fmt;
use std::panic::Location;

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

/// What went wrong, with the value that caused it and the line of the program that made the call.
///
/// ```
/// # mpi_lite::testing::run(1, |world| {
/// let (error, line) = (world.send(&[1.0], 5, 0).unwrap_err(), line!());
/// assert_eq!(error.location().unwrap().line(), line);
/// assert!(error.to_string().contains(&format!("{}:{line}", file!())));
/// # Ok(()) });
/// ```
#[derive(Clone)]
pub struct Error(Box<Details>); // One word, so that a `Result` travels in registers.

#[derive(Clone)]
struct Details {
    class: ErrorClass,
    message: String,
    location: Option<&'static Location<'static>>,
}

/// The result of an MPI call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An error of `class`. The message names the offending value.
    #[cold]
    pub fn new(class: ErrorClass, message: impl Into<String>) -> Self {
        Self(Box::new(Details { class, message: message.into(), location: None }))
    }

    /// The kind of error.
    pub fn class(&self) -> ErrorClass {
        self.0.class
    }

    /// Where the program made the call that failed. For a request, that is where it was started.
    pub fn location(&self) -> Option<&'static Location<'static>> {
        self.0.location
    }

    /// The same error, as that of a call at `location`.
    #[cold]
    pub fn at(mut self, location: &'static Location<'static>) -> Self {
        self.0.location = Some(location);
        self
    }

    /// An error of the program's call, if every function on the way has `#[track_caller]`.
    #[cold]
    #[track_caller]
    pub(crate) fn of_caller(class: ErrorClass, message: impl Into<String>) -> Self {
        Self::new(class, message).at(Location::caller())
    }
}

/// Gives an error from a lower layer the location of the program's call.
pub(crate) trait AtCaller {
    #[track_caller]
    fn at_caller(self) -> Self;
}

impl<T> AtCaller for Result<T> {
    #[inline(always)]
    fn at_caller(self) -> Self {
        let caller = Location::caller();
        self.map_err(|error| error.at(caller))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.message)?;
        self.0.location.map_or(Ok(()), |location| write!(out, ", at {location}"))
    }
}

/// Reads as a sentence, since this is what a `main` that returns it prints.
impl fmt::Debug for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{self} (error class {:?})", self.class())
    }
}

impl std::error::Error for Error {}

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
