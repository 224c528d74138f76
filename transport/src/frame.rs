//! What a transport carries: frames of a header and a payload.

use crate::copy::copy_slice;

/// The two words that every frame carries beside its payload. A transport does not look inside.
/// A first word of `u64::MAX` is reserved for the router.
pub type Header = [u64; 2];

/// Names a stretch of lent memory. Tokens count up, so one is not used again for a long time.
pub type Token = u32;

/// A payload is cut only at multiples of this, so that no number is split.
pub const GRAIN: usize = 64;

/// The bytes offered for one frame.
#[derive(Clone, Copy)]
pub struct Payload<'a> {
    source: Source<'a>,
    divisible: bool,
    token: Option<Token>,
}

#[derive(Clone, Copy)]
enum Source<'a> {
    Bytes(&'a [u8]),
    Packed(usize, &'a dyn Fn(&mut [u8])),
}

impl<'a> From<&'a [u8]> for Payload<'a> {
    #[inline(always)]
    fn from(bytes: &'a [u8]) -> Self {
        Self { source: Source::Bytes(bytes), divisible: false, token: None }
    }
}

impl<'a> Payload<'a> {
    /// `len` bytes that are not contiguous. `pack` fills a slice with the first of them.
    #[inline(always)]
    pub fn packed(len: usize, pack: &'a dyn Fn(&mut [u8])) -> Self {
        Self { source: Source::Packed(len, pack), divisible: false, token: None }
    }

    /// Bytes that the transport may go on reading after it has accepted the frame. It then reports `token`.
    ///
    /// # Safety
    /// If the frame is accepted, the bytes are unchanged until `token` is reported or the transport is dropped.
    /// The path has a [`lend_from`](crate::Capabilities::lend_from).
    pub unsafe fn lent(bytes: &'a [u8], token: Token) -> Self {
        Self { token: Some(token), ..bytes.into() }
    }

    /// See [`lent`](Self::lent).
    #[inline(always)]
    pub fn token(&self) -> Option<Token> {
        self.token
    }

    /// Lets the transport send only a first fragment. Otherwise it sends all or nothing.
    #[inline(always)]
    pub fn divisible(self) -> Self {
        Self { divisible: true, ..self }
    }

    /// See [`divisible`](Self::divisible).
    #[inline(always)]
    pub fn is_divisible(&self) -> bool {
        self.divisible
    }

    /// How many bytes are offered.
    #[inline(always)]
    pub fn size(&self) -> usize {
        match self.source {
            Source::Bytes(bytes) => bytes.len(),
            Source::Packed(len, _) => len,
        }
    }

    /// How many bytes to send in a frame that can hold `capacity`, or `None` if that is too little.
    #[inline(always)]
    pub fn fit(&self, capacity: usize) -> Option<usize> {
        if self.size() <= capacity {
            return Some(self.size());
        }
        (self.divisible && capacity >= GRAIN).then_some(capacity / GRAIN * GRAIN)
    }

    /// All of the bytes, if they are contiguous.
    #[inline(always)]
    pub fn as_bytes(&self) -> Option<&'a [u8]> {
        match self.source {
            Source::Bytes(bytes) => Some(bytes),
            Source::Packed(..) => None,
        }
    }

    /// Fills `frame`, whose length [`fit`](Self::fit) gave.
    #[inline(always)]
    pub fn copy_to(&self, frame: &mut [u8]) {
        match self.source {
            Source::Bytes(bytes) => copy_slice(&bytes[..frame.len()], frame),
            Source::Packed(len, pack) => {
                assert!(frame.len() <= len);
                pack(frame);
            }
        }
    }

    /// Appends the first `len` bytes to `buffer`.
    #[inline]
    pub fn append_to(&self, buffer: &mut Vec<u8>, len: usize) {
        let start = buffer.len();
        match self.source {
            Source::Bytes(bytes) => buffer.extend_from_slice(&bytes[..len]),
            Source::Packed(..) => {
                buffer.resize(start + len, 0);
                self.copy_to(&mut buffer[start..]);
            }
        }
    }
}
