//! An endpoint address, which the launcher and handshake packets carry.

use super::beacon;
use super::packet::split;

/// What a peer needs to know of an endpoint.
pub struct EndpointAddress<'a> {
    pub longest_packet: u32,
    pub longest_put: u32,
    pub beacon: beacon::Address,
    /// For messages.
    pub host: &'a [u8],
    pub device: &'a [u8],
}

impl<'a> EndpointAddress<'a> {
    pub fn encode(&self) -> Vec<u8> {
        let sizes = [self.longest_packet, self.longest_put, self.host.len() as u32];
        [bytemuck::bytes_of(&sizes), bytemuck::bytes_of(&self.beacon), self.host, self.device].concat()
    }

    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let ([longest_packet, longest_put, host_len], rest) = split::<[u32; 3]>(bytes)?;
        let (beacon, rest) = split(rest)?;
        let (host, device) = rest.split_at_checked(host_len as usize)?;
        Some(Self { longest_packet, longest_put, beacon, host, device })
    }
}
