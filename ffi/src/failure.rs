//! An error on its way to an error handler.

use std::ffi::c_int;

use crate::abi::{self, Comm, File, Win};

/// The object whose handler gets an error.
#[derive(Clone, Copy, Debug)]
pub enum Subject {
    Comm(Comm),
    Win(Win),
    File(File),
}

/// What went wrong. It is one word, so that a `Result` travels in registers.
#[derive(Debug)]
pub struct Failure(pub Box<Details>);

#[derive(Debug)]
pub struct Details {
    /// An error class, or a code that the program's own callback gave.
    pub code: c_int,
    /// Names the offending value.
    pub message: String,
    /// Whose handler is called, where that is not a parameter of the call.
    pub subject: Option<Subject>,
    /// What the call returns, where that is not the code that the handler gets.
    pub returned: Option<c_int>,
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
            return Err($crate::failure::failure!($($failure)+));
        }
    };
}

pub(crate) use {ensure, failure};

impl Failure {
    #[cold]
    #[inline(never)]
    pub fn new(code: c_int, message: impl FnOnce() -> String) -> Self {
        Self(Box::new(Details { code, message: message(), subject: None, returned: None }))
    }

    /// Sends the failure to the handler of `subject`.
    #[cold]
    pub fn on(mut self, subject: impl Into<Subject>) -> Self {
        self.0.subject = Some(subject.into());
        self
    }

    /// Has the call return `code`. The handler still gets the failure's own.
    #[cold]
    pub fn returning(mut self, code: c_int) -> Self {
        self.0.returned = Some(code);
        self
    }
}

impl From<Win> for Subject {
    fn from(window: Win) -> Self {
        Self::Win(window)
    }
}

impl From<Comm> for Subject {
    fn from(comm: Comm) -> Self {
        Self::Comm(comm)
    }
}

impl From<File> for Subject {
    fn from(file: File) -> Self {
        Self::File(file)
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
