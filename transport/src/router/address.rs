//! What a rank publishes so that other hosts can reach it.

use mpi_lite_bootstrap::{Bootstrap, Error};
use serde::{Deserialize, Serialize};

use crate::{Peer, Result};

/// The launcher's key for a rank's [`Addresses`].
const KEY: &str = "addresses";

/// A rank's host name and its endpoint addresses.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Addresses {
    host: String,
    /// Each with the name of its transport.
    endpoints: Vec<(String, Vec<u8>)>,
}

impl Addresses {
    pub fn new<'a>(host: &str, entries: impl Iterator<Item = (&'a str, Vec<u8>)>) -> Self {
        Self { host: host.into(), endpoints: entries.map(|(name, address)| (name.into(), address)).collect() }
    }

    /// The launcher refuses more than 16 KiB.
    pub fn publish(&self, bootstrap: &dyn Bootstrap) -> Result<()> {
        Ok(bootstrap.put(KEY, &postcard::to_stdvec(self).expect("strings and bytes can be encoded"))?)
    }

    /// Reads what [`publish`](Self::publish) wrote.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }

    pub fn fetch(bootstrap: &dyn Bootstrap, peer: Peer) -> Result<Self> {
        let garbled = || Error::Other(format!("the launcher garbled the address of {peer}").into());
        Ok(Self::decode(&bootstrap.get(peer.0, KEY)?).ok_or_else(garbled)?)
    }

    pub fn host(&self) -> String {
        self.host.clone()
    }

    /// The endpoint address for the transport with this name.
    pub fn of(&self, transport: &str) -> Option<&[u8]> {
        self.endpoints.iter().find(|(name, _)| name == transport).map(|(_, address)| &address[..])
    }
}
