//! The standard's typemap, summarised, and the steps that every constructor is made of.
//! A step gives `None` when a size or displacement overflows.

use super::Primitive;
use super::layout::{Layout, Sequence};

/// Two displacements whose difference fits an `isize`. Resized bounds may be in either order.
#[derive(Clone, Copy)]
pub struct Span {
    pub low: isize,
    pub high: isize,
}

impl Span {
    fn new(low: isize, high: isize) -> Option<Self> {
        high.checked_sub(low).map(|_| Self { low, high })
    }

    fn shifted(self, by: isize) -> Option<Self> {
        Self::new(self.low.checked_add(by)?, self.high.checked_add(by)?)
    }

    fn join(self, other: Self) -> Option<Self> {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    /// Covers one or more copies.
    pub fn repeated(self, count: usize, stride: isize) -> Option<Self> {
        self.join(self.shifted(scale(count - 1, stride)?)?)
    }
}

/// `count` times `distance`.
pub fn scale(count: usize, distance: isize) -> Option<isize> {
    isize::try_from(count).ok()?.checked_mul(distance)
}

/// Applies a step that may overflow to a span that may be absent.
fn map(span: Option<Span>, step: impl FnOnce(Span) -> Option<Span>) -> Option<Option<Span>> {
    span.map_or(Some(None), |span| step(span).map(Some))
}

fn join(left: Option<Span>, right: Option<Span>) -> Option<Option<Span>> {
    map(left.or(right), |either| either.join(right.unwrap_or(either)))
}

#[derive(Clone)]
pub struct Typemap {
    pub(super) layout: Layout,
    /// The true bounds, if there is data.
    pub(super) data: Option<Span>,
    /// The lower and upper bound, if there is data or they were set.
    pub(super) bounds: Option<Span>,
    /// Whether the lower and the upper bound were set. Such a bound prevails over data in every type built on this one.
    is_set: [bool; 2],
    alignment: usize,
    /// How many basic elements it has. A pair is two.
    pub(super) elements: usize,
    pub(super) external_size: usize,
    pub(super) sole_primitive: Option<Primitive>,
}

impl Typemap {
    pub(super) const EMPTY: Self = Self {
        layout: Layout::run(0, 0),
        data: None,
        bounds: None,
        is_set: [false; 2],
        alignment: 1,
        elements: 0,
        external_size: 0,
        sole_primitive: None,
    };

    pub(super) fn of(primitive: Primitive) -> Self {
        if primitive.size() == 0 {
            let is_set = [Primitive::LowerBound, Primitive::UpperBound].map(|marker| marker == primitive);
            return Self { bounds: Some(Span { low: 0, high: 0 }), is_set, ..Self::EMPTY };
        }
        let (mut layout, mut end) = (Layout::run(0, primitive.size()), primitive.size());
        if let Some((value, index)) = primitive.pair().filter(|(value, index)| value.size() < index.size()) {
            let mut both = Sequence::default();
            both.push(Layout::run(0, value.size()));
            both.push(Layout::run(index.size() as isize, index.size()));
            (layout, end) = (both.finish(), primitive.extent());
        }
        Self {
            layout,
            data: Some(Span { low: 0, high: end as isize }),
            bounds: Some(Span { low: 0, high: primitive.extent() as isize }),
            is_set: [false; 2],
            alignment: primitive.alignment(),
            elements: if primitive.pair().is_some() { 2 } else { 1 },
            external_size: primitive.external_size(),
            sole_primitive: Some(primitive),
        }
    }

    #[inline]
    pub(super) fn extent(&self) -> isize {
        self.bounds.map_or(0, |bounds| bounds.high - bounds.low)
    }

    /// The displacement of the data of `count` items, if that is one run of bytes.
    pub(super) fn run_start(&self, count: usize) -> Option<isize> {
        let Layout { start, size, .. } = self.layout;
        let abutting = count == 1 || self.extent() == size as isize;
        (count == 0 || size == 0 || (self.layout.is_run() && abutting)).then_some(start)
    }

    /// `count` copies, `stride` bytes apart.
    pub(super) fn repeated(&self, count: usize, stride: isize) -> Option<Self> {
        if count == 0 {
            return Some(Self::EMPTY);
        }
        scale(count, self.layout.size as isize)?;
        Some(Self {
            layout: self.layout.repeated(count, stride),
            data: map(self.data, |data| data.repeated(count, stride))?,
            bounds: map(self.bounds, |bounds| bounds.repeated(count, stride))?,
            elements: self.elements * count,
            external_size: self.external_size * count,
            ..*self
        })
    }

    /// An array of `count` items.
    pub(super) fn block(&self, count: usize) -> Option<Self> {
        self.repeated(count, self.extent())
    }

    pub(super) fn shifted(&self, by: isize) -> Option<Self> {
        Some(Self {
            layout: self.layout.shifted(by),
            data: map(self.data, |data| data.shifted(by))?,
            bounds: map(self.bounds, |bounds| bounds.shifted(by))?,
            ..*self
        })
    }

    pub(super) fn resized(self, lower_bound: isize, extent: isize) -> Option<Self> {
        let bounds = Span::new(lower_bound, lower_bound.checked_add(extent)?)?;
        Some(Self { bounds: Some(bounds), is_set: [true; 2], ..self })
    }

    /// Rounds the extent up to the strictest alignment, as C does with a struct.
    pub(super) fn padded(self) -> Option<Self> {
        if self.is_set[1] || self.extent() < 0 {
            return Some(self);
        }
        let extent = (self.extent() as usize).next_multiple_of(self.alignment);
        let bounds = map(self.bounds, |Span { low, .. }| Span::new(low, low.checked_add_unsigned(extent)?))?;
        Some(Self { bounds, ..self })
    }

    /// The bounds of this and `other` together.
    fn bounds_with(&self, other: &Self) -> Option<Option<Span>> {
        let (Some(ours), Some(theirs)) = (self.bounds, other.bounds) else {
            return Some(self.bounds.or(other.bounds));
        };
        let ([our_low, our_high], [their_low, their_high]) = (self.is_set, other.is_set);
        let pick = |is_set, ours, theirs, outer: fn(isize, isize) -> isize| match is_set {
            (true, false) => ours,
            (false, true) => theirs,
            _ => outer(ours, theirs),
        };
        let low = pick((our_low, their_low), ours.low, theirs.low, isize::min);
        let high = pick((our_high, their_high), ours.high, theirs.high, isize::max);
        Span::new(low, high).map(Some)
    }

    /// The parts, one after another in the stream.
    pub(super) fn concatenated(parts: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        let (mut whole, mut sequence, mut size) = (Self::EMPTY, Sequence::default(), 0isize);
        for part in parts {
            let part = part?;
            if size == 0 {
                whole.sole_primitive = part.sole_primitive;
            } else if part.layout.size > 0 && part.sole_primitive != whole.sole_primitive {
                whole.sole_primitive = None;
            }
            size = size.checked_add_unsigned(part.layout.size)?;
            whole.data = join(whole.data, part.data)?;
            whole.bounds = whole.bounds_with(&part)?;
            whole.is_set = [0, 1].map(|side| whole.is_set[side] || part.is_set[side]);
            whole.alignment = whole.alignment.max(part.alignment);
            whole.elements += part.elements;
            whole.external_size += part.external_size;
            sequence.push(part.layout);
        }
        Some(Self { layout: sequence.finish(), ..whole })
    }
}
