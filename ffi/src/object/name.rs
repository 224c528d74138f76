//! The names of communicators, datatypes and windows.

use std::sync::Mutex;

use crate::prelude::*;

/// What the program has called one object.
#[derive(Default)]
pub struct Name(Mutex<Option<Vec<u8>>>);

impl Name {
    /// Gives the name as it is kept: the standard drops spaces at its end.
    pub fn set<'call>(&self, name: Text) -> Result<&'call [u8]> {
        let name = name.bytes()?.trim_ascii_end();
        *lock(&self.0) = Some(name.to_vec());
        Ok(name)
    }

    pub fn get(&self) -> Option<Vec<u8>> {
        lock(&self.0).clone()
    }
}
