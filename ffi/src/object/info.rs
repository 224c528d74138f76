//! Info objects.

use std::sync::Mutex;

use crate::handle::handle_kind;
use crate::ordered::OrderedMap;
use crate::prelude::*;
use crate::startup;

/// The kinds of memory that messages may use: no GPU's.
pub const MEMORY_KINDS: &str = "mpi,system";

/// Keys with their values, in the order in which they were first set.
#[derive(Clone, Default)]
pub struct Entries(OrderedMap<String, String>);

impl Entries {
    /// What the library tells of an object: `pairs`, cut to the longest value, and then the kinds of memory.
    pub fn report<'a>(pairs: impl IntoIterator<Item = (&'a str, impl AsRef<str>)>) -> Self {
        let mut entries = Self::default();
        for (key, value) in pairs {
            let value = value.as_ref();
            entries.set(key, &value[..value.floor_char_boundary(abi::MAX_INFO_VAL as usize - 1)]);
        }
        entries.set("mpi_memory_alloc_kinds", MEMORY_KINDS);
        entries
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn set(&mut self, key: &str, value: impl ToString) {
        self.0.insert(key.to_owned(), value.to_string());
    }

    pub fn remove(&mut self, key: &str) -> Option<String> {
        self.0.remove(key)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn nth_key(&self, position: usize) -> Option<&str> {
        self.0.nth(position).map(|(key, _)| key.as_str())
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
pub fn environment(command: &[String]) -> Entries {
    let startup = startup::get();
    let command = if command.is_empty() { &startup.command } else { command };
    let entries = [
        ("command", command.first().cloned()),
        ("argv", command.get(1..).map(|arguments| arguments.join(" "))),
        ("maxprocs", startup.job_size.map(|size| size.to_string())),
        ("host", Some(startup.host.clone())),
        ("arch", Some(std::env::consts::ARCH.to_owned())),
        ("wdir", startup.directory.clone()),
    ];
    let entries = entries.into_iter().filter_map(|(key, value)| Some((key, value?)));
    Entries::report(entries.filter(|(_, value)| !value.is_empty()))
}
