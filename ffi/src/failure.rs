//! An error on its way to an error handler.

use std::any::Any;
use std::ffi::c_int;

use crate::abi;
use crate::handle::Comm;

/// What went wrong. It is one word, so that a `Result` travels in registers.
#[derive(Debug)]
pub struct Failure(pub Box<Details>);

#[derive(Debug)]
pub struct Details {
    /// An error class, or a code that the program's own callback gave.
    pub code: c_int,
    /// Names the offending value.
    pub message: String,
    /// The communicator whose handler is called, where that is not a parameter of the call.
    pub comm: Option<Comm>,
    /// The handler gets the code, but the call returns `MPI_ERR_IN_STATUS`.
    pub is_in_status: bool,
}

pub type Result<T = (), E = Failure> = std::result::Result<T, E>;

/// `failure!(ERR_RANK, "rank {rank} is ...")`. The text is formatted out of line, from moved values.
macro_rules! failure {
    ($class:ident, $($message:tt)+) => {
        $crate::failure::Failure::new($crate::abi::$class, move || format!($($message)+))
    };
}

/// Returns a `failure!` unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($failure:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(failure!($($failure)+));
        }
    };
}

impl Failure {
    #[cold]
    #[inline(never)]
    pub fn new(code: c_int, message: impl FnOnce() -> String) -> Self {
        Self(Box::new(Details { code, message: message(), comm: None, is_in_status: false }))
    }

    /// Sends the failure to the handler of `comm`.
    #[cold]
    pub fn on(mut self, comm: Comm) -> Self {
        self.0.comm = Some(comm);
        self
    }

    #[cold]
    pub fn in_status(mut self) -> Self {
        self.0.is_in_status = true;
        self
    }

    #[cold]
    pub fn from_panic(panic: Box<dyn Any + Send>) -> Self {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        failure!(ERR_INTERN, "a bug in mpi-lite: {}", text.unwrap_or("panic"))
    }
}

impl From<mpi_lite::Error> for Failure {
    #[cold]
    fn from(error: mpi_lite::Error) -> Self {
        Self::new(error.class() as c_int, || error.to_string())
    }
}

/// Turns what one of the program's callbacks returned into a result.
pub fn callback_result(code: c_int, callback: &'static str) -> Result {
    if code == abi::SUCCESS {
        return Ok(());
    }
    Err(Failure::new(code, || format!("the {callback} callback returned {code}")))
}
