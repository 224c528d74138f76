//! The way out: a frame goes straight to the socket, and only what that refuses waits in the peer's outbox.

use std::collections::HashMap;
use std::{io, mem};

use bytes::{Buf, BytesMut};
use socket2::Socket;

use super::frame::{self, prefix_len};
use super::socket::send;
use crate::{Header, Payload, Peer};

/// A longer payload is cheaper to hand to the kernel in place than to copy behind its prefix.
const MAX_COPIED: usize = 2 << 10;
/// With this much waiting for a connection to be made, further frames are refused.
const MAX_UNCONNECTED: usize = 63 << 10;

/// Bytes that have been accepted for a peer, and have yet to reach the kernel.
pub(super) type Outbox = BytesMut;

/// Writes frames, and keeps the memory for that.
#[derive(Default)]
pub(super) struct Sender {
    /// The outboxes of the peers that have no connection, or one that is closing.
    pub(super) unconnected: HashMap<Peer, Outbox>,
    /// Where a short or packed payload joins its prefix.
    staging: Vec<u8>,
    /// The memory of an outbox that has drained, so that idle peers keep none.
    spare: Outbox,
}

impl Sender {
    /// Writes a frame with `len` bytes of `payload` in one system call. `outbox` is empty, and takes the rest.
    #[inline]
    pub(super) fn write(
        &mut self,
        socket: &Socket,
        outbox: &mut Outbox,
        header: Header,
        payload: Payload<'_>,
        len: usize,
    ) -> io::Result<()> {
        let prefix = &frame::encode(header, len)[..prefix_len(len)];
        let [first, second] = parts(&mut self.staging, prefix, payload, len);
        let mut rest = first.chain(second);
        rest.advance(send(socket, first, second)?);
        if rest.has_remaining() {
            *outbox = mem::take(&mut self.spare);
            outbox.extend_from_slice(rest.first_ref());
            outbox.extend_from_slice(rest.last_ref());
        }
        Ok(())
    }

    /// Keeps a frame until there is a connection, unless too much waits for that already.
    pub(super) fn hold(
        &mut self,
        to: Peer,
        header: Header,
        payload: Payload<'_>,
        len: usize,
    ) -> Option<usize> {
        let outbox = Some(self.unconnected.entry(to).or_default()).filter(|it| it.len() < MAX_UNCONNECTED)?;
        let prefix = &frame::encode(header, len)[..prefix_len(len)];
        parts(&mut self.staging, prefix, payload, len).iter().for_each(|part| outbox.extend_from_slice(part));
        Some(len)
    }

    /// Offers the socket what waits in `outbox`.
    pub(super) fn drain(&mut self, socket: &Socket, outbox: &mut Outbox) -> io::Result<()> {
        if !outbox.is_empty() {
            outbox.advance(send(socket, outbox, &[])?);
            if outbox.is_empty() {
                self.spare = mem::take(outbox);
            }
        }
        Ok(())
    }
}

/// A frame's bytes in two parts, of which the second may be empty.
#[inline]
fn parts<'a>(staging: &'a mut Vec<u8>, prefix: &'a [u8], payload: Payload<'a>, len: usize) -> [&'a [u8]; 2] {
    if let Some(bytes) = payload.as_bytes().filter(|_| len > MAX_COPIED) {
        return [prefix, &bytes[..len]];
    }
    let end = prefix.len() + len;
    staging.resize(end.max(staging.len()), 0);
    staging[..prefix.len()].copy_from_slice(prefix);
    payload.copy_to(&mut staging[prefix.len()..end]);
    [&staging[..end], &[]]
}
