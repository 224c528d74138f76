//! What a rank publishes so that other hosts can reach it.

use mpi_lite_bootstrap::{Bootstrap, Error};

use crate::{Peer, Result};

/// The launcher's key for a rank's [`Addresses`].
const KEY: &str = "addresses";

/// A rank's host name, and then a name and an endpoint address for each of its transports.
#[derive(Debug, PartialEq)]
pub struct Addresses(Vec<Vec<u8>>);

impl Addresses {
    pub fn new<'a>(host: &str, entries: impl Iterator<Item = (&'a str, Vec<u8>)>) -> Self {
        let entries = entries.flat_map(|(name, address)| [name.into(), address]);
        Self([host.into()].into_iter().chain(entries).collect())
    }

    /// Each field follows its length in two bytes. The launcher refuses more than 16 KiB in all.
    pub fn publish(&self, bootstrap: &dyn Bootstrap) -> Result<()> {
        let fields =
            self.0.iter().flat_map(|field| [&(field.len() as u16).to_le_bytes()[..], field].concat());
        Ok(bootstrap.put(KEY, &Vec::from_iter(fields))?)
    }

    /// Reads what [`publish`](Self::publish) wrote.
    pub fn decode(mut bytes: &[u8]) -> Option<Self> {
        let mut fields = Vec::new();
        while let Some((len, rest)) = bytes.split_first_chunk() {
            let (field, rest) = rest.split_at_checked(u16::from_le_bytes(*len).into())?;
            fields.push(field.to_vec());
            bytes = rest;
        }
        (bytes.is_empty() && fields.len() % 2 == 1).then_some(Self(fields))
    }

    pub fn fetch(bootstrap: &dyn Bootstrap, peer: Peer) -> Result<Self> {
        let garbled = || Error::Other(format!("the launcher garbled the address of {peer}").into());
        Ok(Self::decode(&bootstrap.get(peer.0, KEY)?).ok_or_else(garbled)?)
    }

    pub fn host(&self) -> String {
        String::from_utf8_lossy(&self.0[0]).into_owned()
    }

    /// The endpoint address for the transport with this name.
    pub fn of(&self, transport: &str) -> Option<&[u8]> {
        self.0[1..].chunks(2).find(|entry| entry[0] == transport.as_bytes()).map(|entry| &entry[1][..])
    }
}
