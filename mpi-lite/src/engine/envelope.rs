//! What a message is matched by.

use mpi_lite_transport::Header;

use super::frame::Kind;
use crate::signature::Signature;

/// Matches a message from any rank.
pub const ANY_SOURCE: i32 = -1;
/// Matches a message with any tag.
pub const ANY_TAG: i32 = -2;
/// A rank that is not there: transfers with it complete at once, and move nothing.
pub const PROC_NULL: i32 = -3;

/// Keeps the messages of one communicator apart from all others. Below [`Context::END`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Context(pub u64);

impl Context {
    /// That of the communicator of all ranks.
    pub const WORLD: Self = Self(0);
    /// That of each rank's communicator with itself.
    pub const SELF: Self = Self(1);
    /// The first that an envelope has no space for.
    pub const END: Self = Self(1 << CONTEXT_BITS);
}

/// Keeps a communicator's kinds of traffic apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// The program's own messages.
    PointToPoint,
    /// Collective calls of the whole communicator.
    Collective,
    /// Collective calls of some of its ranks, told apart by the program's tag.
    Subgroup,
    /// The synchronisation of a window, with a [`WindowTag`].
    Window,
}

/// What a request on a window's lane is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowTag {
    SharedLock,
    ExclusiveLock,
    Post,
    Complete,
}

const CONTEXT_BITS: u32 = u64::BITS - Signature::BITS;
/// Below the source are the frame's kind and the lane.
const SOURCE_SHIFT: u32 = 10;
/// How many ranks an envelope can name.
pub const MOST_RANKS: u32 = 1 << (i32::BITS - 1 - SOURCE_SHIFT);

/// A frame's header: lane, source and tag in the first word, and context and signature in the second.
/// As the pattern of a receive, source and tag may be wildcards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope(u64, u64);

/// Which of source and tag a pattern leaves open, as a number below [`SHAPES`].
pub(super) type Shape = usize;
pub(super) const SHAPES: usize = 4;

impl Envelope {
    /// The low byte is left for the kind of frame.
    #[inline(always)]
    pub fn new(context: Context, lane: Lane, source: i32, tag: i32) -> Self {
        Self((lane as u64) << 8, context.0).with(source, tag)
    }

    /// Adds a signature, where there is none yet.
    #[inline(always)]
    pub fn signed(self, Signature(signature): Signature) -> Self {
        Self(self.0, self.1 | u64::from(signature) << CONTEXT_BITS)
    }

    /// What it is matched by.
    #[inline(always)]
    pub(super) fn unsigned(self) -> Self {
        Self(self.0, self.context().0)
    }

    /// What the two ends must agree on once they are matched.
    #[inline(always)]
    pub fn signature(self) -> Signature {
        Signature((self.1 >> CONTEXT_BITS) as u32)
    }

    /// What a report shows of a lock.
    pub(super) fn of_lock(window: Context, is_exclusive: bool) -> Self {
        let tag = if is_exclusive { WindowTag::ExclusiveLock } else { WindowTag::SharedLock };
        Self::new(window, Lane::Window, 0, tag as i32)
    }

    #[inline(always)]
    fn with(self, source: i32, tag: i32) -> Self {
        let low = (self.0 as u32 % (1 << SOURCE_SHIFT)) | ((source as u32) << SOURCE_SHIFT);
        Self(u64::from(low) | u64::from(tag as u32) << 32, self.1)
    }

    #[inline(always)]
    pub(super) fn from_header([first, second]: Header) -> Self {
        Self(first, second)
    }

    /// The header of the eager frame with this envelope.
    #[inline(always)]
    pub fn header(self) -> Header {
        [self.0, self.1]
    }

    /// The header of another `kind` of frame that begins a message.
    #[inline(always)]
    pub(super) fn header_of(self, kind: Kind) -> Header {
        [self.0 | kind as u64, self.1]
    }

    /// The inverse of [`header_of`](Self::header_of).
    #[inline(always)]
    pub(super) fn of_frame([first, second]: Header) -> Self {
        Self(first & !0xff, second)
    }

    /// The communicator.
    #[inline(always)]
    pub fn context(self) -> Context {
        Context(self.1 % Context::END.0)
    }

    /// The kind of traffic.
    pub fn lane(self) -> Lane {
        match self.0 >> 8 & 3 {
            0 => Lane::PointToPoint,
            1 => Lane::Collective,
            2 => Lane::Subgroup,
            _ => Lane::Window,
        }
    }

    /// The sender's rank: in its communicator on the point-to-point lane, else in the job.
    #[inline(always)]
    pub fn source(self) -> i32 {
        self.0 as i32 >> SOURCE_SHIFT
    }

    /// The tag.
    #[inline(always)]
    pub fn tag(self) -> i32 {
        (self.0 >> 32) as i32
    }

    /// Whether this pattern accepts `message`, and has its signature too.
    #[inline(always)]
    pub fn accepts(self, message: Self) -> bool {
        self == message || self.has_wildcard() && self == message.widened(self.shape())
    }

    /// Nothing but a wildcard is negative.
    #[inline(always)]
    pub(super) fn has_wildcard(self) -> bool {
        self.0 & (1 << 31 | 1 << 63) != 0
    }

    #[inline(always)]
    pub(super) fn shape(self) -> Shape {
        usize::from(self.source() == ANY_SOURCE) | usize::from(self.tag() == ANY_TAG) << 1
    }

    /// Mixes every bit into the low ones, by folding a wide product. Programs count their tags up,
    /// so each run of 64 goes to neighbouring lists, which share cache lines and do not collide.
    #[inline(always)]
    pub(super) fn hash(self) -> u32 {
        let (run, place) = (self.0 & !(63 << 32), self.tag() as u32 % 64);
        let product = u128::from(run ^ 0x243f_6a88_85a3_08d3) * u128::from(self.1 ^ 0x9e37_79b9_7f4a_7c15);
        let folded = product as u64 ^ (product >> 64) as u64;
        ((folded ^ folded >> 32) as u32).wrapping_add(place)
    }

    /// The one pattern of `shape` that accepts this message.
    #[inline(always)]
    pub(super) fn widened(self, shape: Shape) -> Self {
        let source = if shape & 1 == 0 { self.source() } else { ANY_SOURCE };
        self.with(source, if shape & 2 == 0 { self.tag() } else { ANY_TAG })
    }
}
