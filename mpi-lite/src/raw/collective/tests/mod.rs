//! Every algorithm against a naive reference, on each side of each threshold.

mod clock;
mod cost;
mod groups;
mod large_clusters;
mod mock;
mod movement;
mod real;
mod reductions;
mod thresholds;

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::raw::{Buffer, Datatype, Primitive, Recipe};

/// What fills the gaps of an [`Array`], and the words that nothing has stored yet.
const UNTOUCHED: u64 = 0xdead_dead_dead_dead;

/// A number that looks random, and depends only on `seed`.
fn draw(seed: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    hasher.finish()
}

fn below(limit: usize, seed: impl Hash) -> usize {
    draw(seed) as usize % limit
}

fn coin(seed: impl Hash) -> bool {
    below(2, seed) == 1
}

fn words(count: usize, seed: impl Hash) -> Vec<u64> {
    let step = draw(seed) | 1;
    (1..=count as u64).map(|index| index.wrapping_mul(step)).collect()
}

/// Words in memory, with a gap before each or without.
struct Array {
    memory: Vec<u64>,
    stride: usize,
}

impl Array {
    fn new(words: &[u64], gaps: bool) -> Self {
        let stride = 1 + usize::from(gaps);
        let mut memory = vec![UNTOUCHED; words.len() * stride];
        memory.iter_mut().skip(stride - 1).step_by(stride).zip(words).for_each(|(slot, word)| *slot = *word);
        Self { memory, stride }
    }

    fn blank(count: usize, gaps: bool) -> Self {
        Self { memory: vec![UNTOUCHED; count * (1 + usize::from(gaps))], stride: 1 + usize::from(gaps) }
    }

    fn datatype(&self) -> Datatype {
        let word = Datatype::from(Primitive::UnsignedLong);
        if self.stride == 1 {
            return word;
        }
        let item =
            Datatype::new(Recipe::HindexedBlock { len: 1, displacements: vec![8], item: word }).unwrap();
        Datatype::new(Recipe::Resized { lower_bound: 0, extent: 16, item }).unwrap()
    }

    fn base(&mut self) -> *mut u8 {
        self.memory.as_mut_ptr().cast()
    }

    fn buffer(&mut self) -> Buffer {
        // SAFETY: every test keeps its arrays until its collective is over.
        unsafe { self.datatype().buffer(self.base(), self.memory.len() / self.stride) }.unwrap()
    }

    /// Whether it has exactly these words, and untouched gaps.
    fn holds(&self, words: &[u64]) -> bool {
        self.memory == Self::new(words, self.stride > 1).memory
    }
}
