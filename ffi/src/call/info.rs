//! The calls on info objects.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::entry::anytime_calls;
use crate::object::info::{Entries, environment};
use crate::prelude::*;

impl Info {
    /// Looks `key` up, and tells the program whether it is there.
    fn value(self, key: Text, found: Out<c_int>) -> Result<Option<OsString>> {
        let key = checked_key(key)?;
        let value = self.with(|info| info.value(key).map(OsString::from))?;
        found.set(value.is_some().into()).map(|()| value)
    }
}

fn checked_key<'call>(key: Text) -> Result<&'call OsStr> {
    let (len, limit) = (key.bytes()?.len(), abi::MAX_INFO_KEY as usize - 1);
    ensure!((1..=limit).contains(&len), ERR_INFO_KEY, "a key has 1 to {limit} bytes, not {len}");
    key.os_str()
}

anytime_calls!(
    fn Info_create(info: Out<Info>) {
        info.checked()?.set(Info::new(Entries::default()))
    }

    fn Info_create_env(count: c_int, words: Array<Text>, info: Out<Info>) {
        let given = words.slice(length(count)?).unwrap_or_default();
        let command =
            given.iter().map(|word| word.os_str().map(OsString::from)).collect::<Result<Vec<_>>>()?;
        info.checked()?.set(Info::new(environment(&command)))
    }

    fn Info_dup(info: Info, copy: Out<Info>) {
        copy.checked()?.set(Info::new(info.with(|info| info.clone())?))
    }

    fn Info_free(info: Out<Info>) {
        info.get()?.unregister()?;
        info.set(abi::INFO_NULL)
    }

    fn Info_set(info: Info, key: Text, value: Text) {
        let (key, value) = (checked_key(key)?, value.os_str()?);
        let (shown, len, limit) = (key.display(), value.len(), abi::MAX_INFO_VAL as usize);
        ensure!(len <= limit, ERR_INFO_VALUE, "the value of {shown} has {len} bytes; the limit is {limit}");
        info.with(|info| info.insert(key, value))
    }

    fn Info_delete(info: Info, key: Text) {
        let key = checked_key(key)?;
        ensure!(
            info.with(|info| info.remove(key))?.is_some(),
            ERR_INFO_NOKEY,
            "there is no key {}",
            key.display()
        );
        Ok(())
    }

    fn Info_get_string(info: Info, key: Text, capacity: Out<c_int>, value: TextOut, found: Out<c_int>) {
        let Some(stored) = info.value(key, found)? else { return Ok(()) };
        value.set(stored.as_bytes(), capacity.get()?)?;
        capacity.set(stored.len() as c_int + 1)
    }

    fn Info_get(info: Info, key: Text, max_len: c_int, value: TextOut, found: Out<c_int>) {
        ensure!(max_len >= 0, ERR_ARG, "length {max_len} is negative");
        let Some(stored) = info.value(key, found)? else { return Ok(()) };
        value.set(stored.as_bytes(), max_len.saturating_add(1)).map(drop)
    }

    fn Info_get_valuelen(info: Info, key: Text, len: Out<c_int>, found: Out<c_int>) {
        info.value(key, found)?.map_or(Ok(()), |stored| len.set(stored.len() as c_int))
    }

    fn Info_get_nkeys(info: Info, count: Out<c_int>) {
        count.set(info.with(|info| info.len())? as c_int)
    }

    fn Info_get_nthkey(info: Info, index: c_int, key: TextOut) {
        let nth = info.with(|info| info.nth_key(index as usize).map(OsString::from))?;
        let nth = nth.ok_or_else(|| failure!(ERR_ARG, "there is no key number {index}"))?;
        key.set(nth.as_bytes(), abi::MAX_INFO_KEY).map(drop)
    }
);
