//! Remote memory, within the number of fragments that the device's queues hold.

use super::Endpoint;
use crate::rdma::Device;
use crate::{Peer, Put, RemoteKey, RemoteMemory, Token};

/// One peer's puts take this part of the queue at most, so that a stopped peer cannot hold all of it.
const SHARES: usize = 8;

// SAFETY: only the device touches lent memory, and it makes the same promise.
unsafe impl<D: Device> RemoteMemory for Endpoint<D> {
    unsafe fn register(&mut self, _: Peer, memory: *mut [u8], token: Token) -> Option<RemoteKey> {
        if self.registered >= self.device.sizes().fragments {
            return None;
        }
        // SAFETY: the caller's promise.
        let key = unsafe { self.device.register(memory, token) }?;
        self.registered += 1;
        Some(key)
    }

    fn deregister(&mut self, token: Token) {
        self.registered -= 1;
        self.device.deregister(token);
    }

    unsafe fn put(&mut self, to: Peer, memory: *const [u8], key: RemoteKey, token: Token) -> Put {
        if !self.pair(to).is_open() {
            self.reopen(to);
            return Put::Busy;
        }
        let most = self.device.sizes().fragments;
        if self.putting >= most || self.pair(to).putting >= most.div_ceil(SHARES) {
            self.sleep.wants_space = true;
            return Put::Busy;
        }
        // SAFETY: the caller's promise.
        let put = unsafe { self.device.put(to, memory, key, token) }.unwrap_or_else(|error| {
            self.undelivered(to, error);
            Put::Busy
        });
        self.sleep.device_was_full |= put == Put::Busy;
        if put == Put::Started {
            self.putting += 1;
            self.used_pair(to).putting += 1;
        }
        put
    }
}
