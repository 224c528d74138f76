//! What an origin has queued for one target, and how an access is cut into frames.

use mpi_lite_transport::{GRAIN, Payload, Peer};
use smallvec::SmallVec;

use super::control::LockKind;
use super::footprint::Footprint;
use super::wire::{self, DESCRIPTION, Head, MOST_FETCHED, PUT_OR_GET};
use crate::buffer::Buffer;
use crate::engine::envelope::Context;
use crate::engine::fabric::Fabric;
use crate::engine::request::RequestId;

#[allow(clippy::large_enum_variant)] // A box would cost each access an allocation.
pub enum Step {
    Access(Access),
    /// With no kind, the origin has given up the lock itself, and the target only serves its queue.
    Unlock(Context, Option<LockKind>),
    /// The request completes when all earlier steps have.
    Flush(RequestId, Completion),
}

/// How far accesses must have come for a flush to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    /// The origin's buffers are free, and the target will see the accesses before any later frame.
    Local,
    /// The target has applied them.
    Remote,
}

/// A put, a get or an atomic update.
pub struct Access {
    pub(super) window: Context,
    update: u16,
    /// A frame holds whole elements of this size.
    element: usize,
    /// What is left of the current footprint, and those that follow it.
    pub(super) footprint: Footprint,
    others: Option<Box<dyn Iterator<Item = Footprint> + Send>>,
    /// For how many bytes of the target the access has been issued.
    pub(super) position: usize,
    /// The bytes of operands for each byte of the target: none, one, or two for a compare-and-swap.
    factor: usize,
    pub(super) operands: Buffer,
    /// Short operands are copied at once. Programs reuse them too early, and other libraries let them.
    copy: SmallVec<[u8; GRAIN]>,
    pub(super) result: Option<Buffer>,
}

impl Access {
    /// Applies `update` to `len` bytes of a window, and stores what they held in `result`.
    /// The two operands of a compare-and-swap are at most [`GRAIN`] / 2 bytes together, and need not outlive this call.
    pub fn new(
        window: Context,
        (update, element): (u16, usize),
        len: usize,
        operands: Buffer,
        result: Option<Buffer>,
    ) -> Self {
        let mut copy = SmallVec::new();
        if operands.len() <= GRAIN {
            copy.resize(operands.len(), 0);
            operands.read(0, &mut copy);
        }
        let (footprint, factor) = (Footprint::contiguous(0, len), operands.len() / len);
        Self { window, update, element, footprint, others: None, position: 0, factor, operands, copy, result }
    }

    /// Places the bytes one after another.
    pub fn at(self, start: usize) -> Self {
        Self { footprint: Footprint { start, ..self.footprint }, ..self }
    }

    /// Spreads the bytes over footprints, each of whole elements.
    pub fn over(self, mut footprints: impl Iterator<Item = Footprint> + Send + 'static) -> Self {
        let footprint = footprints.next().expect("an access has bytes");
        Self { footprint, others: Some(Box::new(footprints)), ..self }
    }

    pub(super) fn is_put_or_get(&self) -> bool {
        self.update == PUT_OR_GET
    }

    /// Whether it could wait for a flush to share its frame, at no risk to the program's buffer.
    pub fn can_wait(&self) -> bool {
        !self.copy.is_empty() && self.result.is_none()
    }

    /// Moves past `len` bytes of the target, and says whether the whole access has been issued.
    pub(super) fn advance(&mut self, len: usize) -> bool {
        (self.position, self.footprint) = (self.position + len, self.footprint.after(len));
        if self.footprint.len > 0 {
            return false;
        }
        let Some(next) = self.others.as_mut().and_then(Iterator::next) else { return true };
        self.footprint = next;
        false
    }

    /// Sends the next frame. Gives the bytes of the target that it reaches, and whether it will be answered.
    /// If `is_flushed`, a short last frame asks for the receipt itself.
    pub(super) fn send(&self, fabric: &mut impl Fabric, to: Peer, is_flushed: bool) -> Option<(usize, bool)> {
        let (footprint, factor, fetches) = (self.footprint, self.factor, self.result.is_some());
        let is_described = factor != 1 || !footprint.is_contiguous();
        let description = if is_described { DESCRIPTION } else { 0 };
        let mut len = footprint.len;
        if fetches && !self.is_put_or_get() {
            len = len.min(MOST_FETCHED / self.element * self.element);
        }
        if factor > 0 && !DESCRIPTION.is_multiple_of(self.element) {
            // The transport could cut a longer frame within an element.
            len = len.min((GRAIN - description) / self.element * self.element);
        }
        let (offset, size) = (self.position * factor, description + len * factor);
        let is_last = size <= GRAIN && self.position + len == self.operands.len();
        let is_answered = fetches || is_flushed && is_last;
        let head = Head { window: self.window, update: self.update, fetches, is_answered, is_described };

        let reached = |size: usize| (size - description).checked_div(factor).unwrap_or(len);
        let pack = |frame: &mut [u8]| {
            let described = wire::describe(Footprint { len: reached(frame.len()), ..footprint });
            let (front, operands) = frame.split_at_mut(description);
            front.copy_from_slice(&described[..description]);
            match self.copy.is_empty() {
                true => self.operands.read(offset, operands),
                false => operands.copy_from_slice(&self.copy[offset..][..operands.len()]),
            }
        };
        let bytes = if self.copy.is_empty() { self.operands.as_bytes() } else { Some(&self.copy[..]) };
        let payload = match bytes.filter(|_| !is_described) {
            Some(bytes) => bytes[offset..][..size].into(),
            None => Payload::packed(size, &pack),
        };
        let payload = if size > GRAIN { payload.divisible() } else { payload };
        let sent = fabric.try_send(to, head.header(footprint.start), payload, true)?;
        Some((reached(sent), is_answered))
    }
}
