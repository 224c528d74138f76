//! Info objects.

use std::borrow::Cow;
use std::sync::Mutex;

use crate::ordered::OrderedMap;
use crate::prelude::*;
use crate::startup;

/// The kinds of memory that messages may use: no GPU's.
pub const MEMORY_KINDS: &str = "mpi,system";

/// Keys with their values, in the order in which they were first set.
#[derive(Clone, Default)]
pub struct Entries(OrderedMap<String, String>);

impl Entries {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn set(&mut self, key: &str, value: impl ToString) {
        self.0.insert(key.to_owned(), value.to_string());
    }
}

pub struct InfoObject(Mutex<Entries>);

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

    /// Looks `key` up, and tells the program whether it is there.
    fn value(self, key: Text, found: Out<c_int>) -> Result<Option<String>> {
        let key = checked_key(key)?;
        let value = self.with(|info| info.get(&key).map(String::from))?;
        found.set(value.is_some().into()).map(|()| value)
    }
}

/// How the process was started. An empty `command` stands for its own.
fn environment(command: &[String]) -> Entries {
    let startup = startup::get();
    let command = if command.is_empty() { &startup.command } else { command };
    let entries = [
        ("command", command.first().cloned()),
        ("argv", command.get(1..).map(|arguments| arguments.join(" "))),
        ("maxprocs", startup.job_size.map(|size| size.to_string())),
        ("host", Some(startup.host.clone())),
        ("arch", Some(std::env::consts::ARCH.to_owned())),
        ("wdir", startup.directory.clone()),
        ("mpi_memory_alloc_kinds", Some(MEMORY_KINDS.to_owned())),
    ];
    let mut info = Entries::default();
    for (key, value) in entries {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            info.set(key, &value[..value.floor_char_boundary(abi::MAX_INFO_VAL as usize - 1)]);
        }
    }
    info
}

fn checked_key<'call>(key: Text) -> Result<Cow<'call, str>> {
    let (len, limit) = (key.bytes()?.len(), abi::MAX_INFO_KEY as usize - 1);
    ensure!((1..=limit).contains(&len), ERR_INFO_KEY, "a key has 1 to {limit} bytes, not {len}");
    key.lossy()
}

anytime_calls!(
    fn Info_create(info: Out<Info>) {
        info.set(Info::new(Entries::default()))
    }

    fn Info_create_env(count: c_int, words: Array<Text>, info: Out<Info>) {
        let given = words.slice(length(count)?).unwrap_or_default();
        let command = given.iter().map(|word| word.lossy().map(String::from)).collect::<Result<Vec<_>>>()?;
        info.set(Info::new(environment(&command)))
    }

    fn Info_dup(info: Info, copy: Out<Info>) {
        copy.set(Info::new(info.with(|info| info.clone())?))
    }

    fn Info_free(info: Out<Info>) {
        info.get()?.unregister()?;
        info.set(abi::INFO_NULL)
    }

    fn Info_set(info: Info, key: Text, value: Text) {
        let (key, len, limit) = (checked_key(key)?, value.bytes()?.len(), abi::MAX_INFO_VAL as usize);
        ensure!(len <= limit, ERR_INFO_VALUE, "the value of {key} has {len} bytes; the limit is {limit}");
        let value = value.lossy()?;
        info.with(|info| info.set(&key, value))
    }

    fn Info_delete(info: Info, key: Text) {
        let key = checked_key(key)?;
        ensure!(info.with(|info| info.0.remove(&*key))?.is_some(), ERR_INFO_NOKEY, "there is no key {key}");
        Ok(())
    }

    fn Info_get_string(info: Info, key: Text, capacity: Out<c_int>, value: TextOut, found: Out<c_int>) {
        let Some(stored) = info.value(key, found)? else { return Ok(()) };
        value.set(&stored, capacity.get()?)?;
        capacity.set(stored.len() as c_int + 1)
    }

    fn Info_get(info: Info, key: Text, max_len: c_int, value: TextOut, found: Out<c_int>) {
        ensure!(max_len >= 0, ERR_ARG, "length {max_len} is negative");
        let Some(stored) = info.value(key, found)? else { return Ok(()) };
        value.set(stored, max_len.saturating_add(1)).map(drop)
    }

    fn Info_get_valuelen(info: Info, key: Text, len: Out<c_int>, found: Out<c_int>) {
        info.value(key, found)?.map_or(Ok(()), |stored| len.set(stored.len() as c_int))
    }

    fn Info_get_nkeys(info: Info, count: Out<c_int>) {
        count.set(info.with(|info| info.0.len())? as c_int)
    }

    fn Info_get_nthkey(info: Info, index: c_int, key: TextOut) {
        let nth = info.with(|info| info.0.nth(index as usize).map(|(key, _)| key.clone()))?;
        let nth = nth.ok_or_else(|| failure!(ERR_ARG, "there is no key number {index}"))?;
        key.set(nth, abi::MAX_INFO_KEY).map(drop)
    }
);
