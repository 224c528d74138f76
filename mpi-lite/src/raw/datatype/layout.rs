//! Where the bytes of a datatype lie, in the simplest form that merging finds.

use std::sync::Arc;

/// `size` bytes of data, placed relative to `start`. Displacements wrap here; the typemap checks the bounds.
#[derive(Clone)]
pub struct Layout {
    pub start: isize,
    pub size: usize,
    /// `None` for one run of bytes.
    pub shape: Option<Arc<Shape>>,
}

/// Two or more parts, none of them empty.
pub enum Shape {
    /// Copies of `part` at a fixed distance, as many as make up the size.
    Strided { part: Layout, stride: isize },
    /// A copy of `part` at each displacement.
    Scattered { part: Layout, displacements: Box<[isize]> },
    /// Unlike parts, each with the offset in the stream at which it ends.
    Mixed { parts: Box<[(usize, Layout)]>, shortcut: Option<Shortcut> },
}

/// Leads from a mixed shape to one that is nested in it, through parts that each hold most of their whole.
///
/// Without it, every fragment of a deeply nested type would pass through all the levels above its data.
/// The lengths follow the skew-binary numbers, so any level is a logarithmic number of steps away.
pub struct Shortcut {
    /// Where the target's data begins in the stream.
    pub offset: usize,
    pub target: Layout,
    levels: usize,
}

impl Shortcut {
    fn among(parts: &[(usize, Layout)], size: usize) -> Option<Self> {
        let (end, largest) = parts.iter().find(|(_, part)| part.size > size / 2)?;
        let Shape::Mixed { shortcut: second, .. } = largest.shape.as_deref()? else { return None };
        let first = Self { offset: end - largest.size, target: largest.clone(), levels: 1 };
        if let Some(second) = second
            && let Some(Shape::Mixed { shortcut: Some(third), .. }) = second.target.shape.as_deref()
            && second.levels == third.levels
        {
            return Some(first.then(second).then(third));
        }
        Some(first)
    }

    fn then(self, next: &Self) -> Self {
        Self {
            offset: self.offset + next.offset,
            target: next.target.shifted(self.target.start),
            levels: self.levels + next.levels,
        }
    }
}

impl Layout {
    pub const fn run(start: isize, size: usize) -> Self {
        Self { start, size, shape: None }
    }

    pub fn is_run(&self) -> bool {
        self.shape.is_none()
    }

    pub fn shifted(&self, by: isize) -> Self {
        Self { start: self.start.wrapping_add(by), ..self.clone() }
    }

    /// `count` copies, `stride` bytes apart. The caller has checked that their size fits.
    pub fn repeated(&self, count: usize, stride: isize) -> Self {
        let size = self.size * count;
        match self.shape.as_deref() {
            _ if size == 0 => Self::run(0, 0),
            _ if count == 1 => self.clone(),
            None if stride == self.size as isize => Self::run(self.start, size),
            Some(Shape::Strided { part, stride: inner })
                if inner.checked_mul((self.size / part.size) as isize) == Some(stride) =>
            {
                Self { size, ..self.clone() }
            }
            _ => Self::shaped(size, Shape::Strided { part: self.clone(), stride }),
        }
    }

    fn shaped(size: usize, shape: Shape) -> Self {
        Self { start: 0, size, shape: Some(Arc::new(shape)) }
    }

    /// Whether the two differ in their start alone.
    fn is_like(&self, other: &Self) -> bool {
        self.size == other.size
            && self.shape.as_ref().map(Arc::as_ptr) == other.shape.as_ref().map(Arc::as_ptr)
    }
}

/// Layouts that follow one another in the stream.
#[derive(Default)]
pub struct Sequence(Vec<(usize, Layout)>);

impl Sequence {
    /// The caller has checked that the total size fits.
    pub fn push(&mut self, part: Layout) {
        match self.0.last_mut() {
            _ if part.size == 0 => {}
            None => self.0.push((part.size, part)),
            Some((end, last))
                if last.is_run()
                    && part.is_run()
                    && last.start.wrapping_add_unsigned(last.size) == part.start =>
            {
                *end += part.size;
                last.size += part.size;
            }
            Some(&mut (end, _)) => self.0.push((end + part.size, part)),
        }
    }

    pub fn finish(self) -> Layout {
        let parts = self.0;
        let (first, second, size) = match &parts[..] {
            [] => return Layout::run(0, 0),
            [(_, only)] => return only.clone(),
            [(_, first), (_, second), ..] => (first, second, parts[parts.len() - 1].0),
        };
        if !parts.iter().all(|(_, part)| part.is_like(first)) {
            let shortcut = Shortcut::among(&parts, size);
            return Layout::shaped(size, Shape::Mixed { parts: parts.into(), shortcut });
        }
        let stride = second.start.wrapping_sub(first.start);
        if parts.windows(2).all(|pair| pair[1].1.start.wrapping_sub(pair[0].1.start) == stride) {
            return first.repeated(parts.len(), stride);
        }
        let displacements = parts.iter().map(|(_, part)| part.start).collect();
        Layout::shaped(size, Shape::Scattered { part: Layout { start: 0, ..first.clone() }, displacements })
    }
}
