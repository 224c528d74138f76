//! Error classes, codes and strings.
//!
//! A call returns the bare class, since many programs compare its result with one. The string of a class
//! then tells of the thread's latest error in it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering};

use crate::abi;
use crate::failure::{Result, ensure, failure};
use crate::sync::lock;

/// The attribute `MPI_LASTUSEDCODE`.
pub static LAST_USED: AtomicI32 = AtomicI32::new(abi::ERR_LASTCODE);

pub static ADDED: Mutex<Added> = Mutex::new(Added { codes: BTreeMap::new(), classes: BTreeMap::new() });

/// The program's own classes and codes.
pub struct Added {
    /// A class is a code too.
    codes: BTreeMap<c_int, Code>,
    /// How many other codes each class has.
    classes: BTreeMap<c_int, usize>,
}

pub struct Code {
    class: c_int,
    pub text: Option<Vec<u8>>,
}

thread_local! {
    static LATEST: RefCell<BTreeMap<c_int, String>> = const { RefCell::new(BTreeMap::new()) };
}

/// Keeps the detail of an error for `MPI_Error_string`.
pub fn remember(code: c_int, detail: &str) {
    if code != abi::SUCCESS && predefined_name(code).is_some() {
        // In an `atexit` handler the thread's storage is gone.
        let _ = LATEST.try_with(|latest| latest.borrow_mut().insert(code, detail.to_owned()));
    }
}

fn predefined_name(code: c_int) -> Option<&'static str> {
    abi::ERROR_NAMES.iter().find(|(class, _)| *class == code).map(|(_, name)| *name)
}

pub fn name(code: c_int) -> String {
    predefined_name(code).map_or_else(|| format!("error code {code}"), String::from)
}

/// What a code means in general.
pub fn meaning(code: c_int) -> String {
    let text = match code {
        abi::SUCCESS => "no error",
        abi::ERR_BUFFER => "invalid buffer",
        abi::ERR_COUNT => "invalid count",
        abi::ERR_TYPE => "invalid datatype",
        abi::ERR_TAG => "invalid tag",
        abi::ERR_COMM => "invalid communicator",
        abi::ERR_RANK => "invalid rank",
        abi::ERR_REQUEST => "invalid request",
        abi::ERR_ROOT => "invalid root",
        abi::ERR_GROUP => "invalid group",
        abi::ERR_OP => "invalid operation",
        abi::ERR_TOPOLOGY => "invalid topology",
        abi::ERR_DIMS => "invalid dimensions",
        abi::ERR_ARG => "invalid argument",
        abi::ERR_TRUNCATE => "message truncated",
        abi::ERR_INTERN => "internal error",
        abi::ERR_PENDING => "the request is still pending",
        abi::ERR_IN_STATUS => "the error codes are in the statuses",
        abi::ERR_ACCESS => "permission denied",
        abi::ERR_AMODE => "invalid access mode",
        abi::ERR_BAD_FILE => "invalid file name",
        abi::ERR_FILE_EXISTS => "the file exists",
        abi::ERR_FILE_IN_USE => "the file is in use",
        abi::ERR_FILE => "invalid file handle",
        abi::ERR_IO => "input or output failed",
        abi::ERR_NOT_SAME => "the ranks differ in an argument",
        abi::ERR_NO_SPACE => "no space left",
        abi::ERR_NO_SUCH_FILE => "no such file",
        abi::ERR_QUOTA => "disk quota exceeded",
        abi::ERR_READ_ONLY => "the file is read-only",
        abi::ERR_UNSUPPORTED_DATAREP => "unsupported data representation",
        abi::ERR_INFO_KEY => "invalid info key",
        abi::ERR_INFO_NOKEY => "no such info key",
        abi::ERR_INFO_VALUE => "invalid info value",
        abi::ERR_INFO => "invalid info object",
        abi::ERR_KEYVAL => "invalid attribute key",
        abi::ERR_NO_MEM => "out of memory",
        abi::ERR_UNSUPPORTED_OPERATION => "unsupported operation",
        abi::ERR_VALUE_TOO_LARGE => "value too large for its type",
        abi::ERR_ERRHANDLER => "invalid error handler",
        _ if predefined_name(code).is_some() => "the call failed",
        _ => return String::from_utf8_lossy(&added_text(code)).into_owned(),
    };
    text.to_owned()
}

/// The program's own string for a code, which need not be UTF-8.
fn added_text(code: c_int) -> Vec<u8> {
    lock(&ADDED).codes.get(&code).and_then(|added| added.text.clone()).unwrap_or_default()
}

pub fn class_of(code: c_int) -> Result<c_int> {
    let class = predefined_name(code).map(|_| code).or_else(|| Some(lock(&ADDED).codes.get(&code)?.class));
    class.ok_or_else(|| failure!(ERR_ARG, "{code} is not an error code"))
}

impl Added {
    /// Adds a code to `class`, or else a new class.
    pub fn add(&mut self, class: Option<c_int>) -> c_int {
        let code = self.codes.last_key_value().map_or(abi::ERR_LASTCODE, |(last, _)| *last) + 1;
        self.codes.insert(code, Code { class: class.unwrap_or(code), text: None });
        match class {
            Some(class) => _ = self.classes.entry(class).and_modify(|members| *members += 1),
            None => _ = self.classes.insert(code, 0),
        }
        self.publish_last_class();
        code
    }

    pub fn find(&mut self, code: c_int) -> Result<&mut Code> {
        let found = self.codes.get_mut(&code);
        found.ok_or_else(|| failure!(ERR_ARG, "{code} is not an error code that the program added"))
    }

    pub fn remove(&mut self, code: c_int, is_class: bool) -> Result {
        let &mut Code { class, ref text } = self.find(code)?;
        let wanted = if is_class { "class" } else { "code" };
        ensure!((class == code) == is_class, ERR_ARG, "{code} was not added as an error {wanted}");
        ensure!(text.is_none(), ERR_ARG, "error {wanted} {code} still has a string");
        if is_class {
            ensure!(self.classes[&class] == 0, ERR_ARG, "error class {code} still has codes");
            self.classes.remove(&class);
        } else {
            self.classes.entry(class).and_modify(|members| *members = members.saturating_sub(1));
        }
        self.codes.remove(&code);
        self.publish_last_class();
        Ok(())
    }

    fn publish_last_class(&self) {
        let last = self.classes.last_key_value().map_or(abi::ERR_LASTCODE, |(class, _)| *class);
        LAST_USED.store(last, Ordering::Relaxed);
    }
}

/// What `MPI_Error_string` says of a code.
pub fn string(code: c_int) -> Vec<u8> {
    let latest = LATEST.try_with(|latest| latest.borrow().get(&code).cloned()).ok().flatten();
    match (predefined_name(code), latest) {
        (Some(name), Some(detail)) => format!("{name}: {}; latest: {detail}", meaning(code)).into(),
        (Some(name), None) => format!("{name}: {}", meaning(code)).into(),
        (None, _) => added_text(code),
    }
}
