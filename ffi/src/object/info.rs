//! Info objects.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::sync::Mutex;

use crate::handle::handle_kind;
use crate::ordered::OrderedMap;
use crate::prelude::*;
use crate::startup;

/// The kinds of memory that messages may use: no GPU's.
pub const MEMORY_KINDS: &str = "mpi,system";

/// Keys with their values, in the order in which they were first set. Neither need be UTF-8.
#[derive(Clone, Default)]
pub struct Entries(OrderedMap<OsString, OsString>);

impl Entries {
    /// What the library tells of an object: `pairs`, cut to the longest value, and then the kinds of memory.
    pub fn report<'a>(pairs: impl IntoIterator<Item = (&'a str, impl AsRef<OsStr>)>) -> Self {
        let mut entries = Self::default();
        for (key, value) in pairs {
            let (value, longest) = (value.as_ref(), abi::MAX_INFO_VAL as usize - 1);
            let len =
                value.to_str().map_or(value.len().min(longest), |text| text.floor_char_boundary(longest));
            entries.insert(key.as_ref(), OsStr::from_bytes(&value.as_bytes()[..len]));
        }
        entries.set("mpi_memory_alloc_kinds", MEMORY_KINDS);
        entries
    }

    pub fn value(&self, key: &OsStr) -> Option<&OsStr> {
        self.0.get(key).map(OsString::as_os_str)
    }

    pub fn insert(&mut self, key: &OsStr, value: &OsStr) {
        self.0.insert(key.to_owned(), value.to_owned());
    }

    /// A hint that the library reads. It ignores a value that is not UTF-8.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.value(key.as_ref())?.to_str()
    }

    pub fn set(&mut self, key: &str, value: impl ToString) {
        self.0.insert(key.into(), value.to_string().into());
    }

    pub fn remove(&mut self, key: impl AsRef<OsStr>) -> Option<OsString> {
        self.0.remove(key.as_ref())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn nth_key(&self, position: usize) -> Option<&OsStr> {
        self.0.nth(position).map(|(key, _)| key.as_os_str())
    }
}

pub struct InfoObject(Mutex<Entries>);

handle_kind!(Info: InfoObject, INFO_NULL, "info object", ERR_INFO);

impl Object for InfoObject {
    fn predefined(handle: usize) -> Option<Self> {
        (handle == abi::INFO_ENV.0).then(|| Self(Mutex::new(environment(&[]))))
    }
}

impl Info {
    pub fn new(info: Entries) -> Self {
        Self::register(InfoObject(Mutex::new(info)))
    }

    /// A copy of the contents, in a call where `MPI_INFO_NULL` means no hints.
    pub fn hints(self) -> Result<Entries> {
        if self == abi::INFO_NULL { Ok(Entries::default()) } else { self.with(|info| info.clone()) }
    }

    pub fn with<R>(self, action: impl FnOnce(&mut Entries) -> R) -> Result<R> {
        Ok(action(&mut lock(&self.peek()?.0)))
    }
}

/// How the process was started. An empty `command` stands for its own.
pub fn environment(command: &[OsString]) -> Entries {
    let startup = startup::get();
    let command = if command.is_empty() { &startup.command } else { command };
    let entries = [
        ("command", command.first().cloned()),
        ("argv", command.get(1..).map(|arguments| arguments.join(OsStr::new(" ")))),
        ("maxprocs", startup.job_size.map(|size| size.to_string().into())),
        ("host", Some(startup.host.clone().into())),
        ("arch", Some(std::env::consts::ARCH.into())),
        ("wdir", startup.directory.clone()),
    ];
    let entries = entries.into_iter().filter_map(|(key, value)| Some((key, value?)));
    Entries::report(entries.filter(|(_, value)| !value.is_empty()))
}
