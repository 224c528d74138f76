//! Checked messages and one-sided accesses of every kind between two ranks, each way alone and then both ways at once.

use std::ops::Range;

use mpi_lite::raw::{Datatype, PROC_NULL, Primitive, Recipe};
use mpi_lite::{Comm, Result, Tag, Window};
use serde::{Deserialize, Serialize};

/// Messages that are in flight together. Their lengths lie on both sides of every transport's limits.
const CONTIGUOUS: [(&str, &[usize]); 5] = [
    ("eager", &[0, 1, 8, 41, 200, 1000, 4097]),
    ("coalesced", &[24; 300]),
    ("fragmented", &[(16 << 10) + 1, 33_001, 64 << 10]),
    ("rendezvous", &[(64 << 10) + 1, 150_001, 256 << 10, (256 << 10) + 1]),
    ("zero-copy", &[(1 << 20) + 3, (5 << 20) + 7]),
];
/// The non-contiguous messages have so many blocks, of so many bytes, so far apart.
const BLOCKS: [usize; 2] = [3, 1500];
const BLOCK: usize = 1001;
const STRIDE: usize = 1024;
/// A message in memory from `MPI_Alloc_mem`, which RDMA keeps registered and shared memory copies only once.
const ALLOCATED: usize = (1 << 20) + 3;
/// Puts and gets. RDMA learns the window's key with the first, and then sends them inline, copies them or registers them.
const ONE_SIDED: [usize; 4] = [1, 24, 4097, 300_001];
/// The bytes that each rank has in the window. Accesses start at the second.
pub const WINDOW: usize = 1 + ONE_SIDED[ONE_SIDED.len() - 1];
/// More than any message spans, from any of the places at which they start.
const NOISE: usize = 6 << 20;
const TAG: Tag = 0;

/// What came of one kind of message.
#[derive(Serialize, Deserialize)]
pub struct Check {
    pub kind: String,
    /// The first thing that was wrong.
    pub fault: Option<String>,
}

/// One end of the exercise.
struct End<'a> {
    comm: &'a Comm<'a>,
    partner: usize,
    /// The same at both ends. Each message is another part of it, so stale bytes do not pass.
    noise: Vec<u8>,
    messages: usize,
}

/// Both ends call it, and each gets the checks of what it has received. `window` is one of `comm`.
pub fn check(comm: &Comm, window: &Window<u8>, partner: usize) -> Result<Vec<Check>> {
    let word =
        |index: u64| (index ^ index >> 7).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15).to_le_bytes();
    let noise = Vec::from_iter((0..NOISE as u64 / 8).map(word)).into_flattened();
    let (mut end, mut checks) = (End { comm, partner, noise, messages: 0 }, Vec::new());
    for (kind, lengths) in CONTIGUOUS {
        checks.push(end.each_way(kind, |end, directions| end.contiguous(lengths, directions))?);
    }
    checks.push(end.each_way("non-contiguous", |end, directions| {
        BLOCKS
            .into_iter()
            .try_fold(None, |fault: Option<_>, blocks| Ok(fault.or(end.strided(blocks, directions)?)))
    })?);
    checks.push(end.each_way("allocated", |end, directions| end.allocated(ALLOCATED, directions))?);
    checks.push(end.each_way("one-sided", |end, directions| {
        ONE_SIDED
            .into_iter()
            .try_fold(None, |fault: Option<_>, len| Ok(fault.or(end.one_sided(window, len, directions)?)))
    })?);
    Ok(checks)
}

/// Whether this end sends, and whether it receives.
type Directions = (bool, bool);

impl End<'_> {
    fn each_way(
        &mut self,
        kind: &str,
        run: impl Fn(&mut Self, Directions) -> Result<Option<String>>,
    ) -> Result<Check> {
        let (is_first, mut fault) = (self.comm.rank() < self.partner, None);
        for directions in [(is_first, !is_first), (!is_first, is_first), (true, true)] {
            fault = fault.or(run(self, directions)?);
        }
        Ok(Check { kind: kind.to_owned(), fault })
    }

    /// The parts of the noise that this end and its partner send next. They have any alignment.
    fn next_parts(&mut self, len: usize) -> [Range<usize>; 2] {
        self.messages += 1;
        let part = |is_first: bool| {
            let start = (2 * self.messages + usize::from(is_first)) * 37 % (NOISE - len);
            start..start + len
        };
        [part(self.comm.rank() < self.partner), part(self.partner < self.comm.rank())]
    }

    fn contiguous(&mut self, lengths: &[usize], (sends, receives): Directions) -> Result<Option<String>> {
        let parts = Vec::from_iter(lengths.iter().map(|&len| self.next_parts(len)));
        // A spare byte at each end makes the address odd, and shows a write out of bounds.
        let mut targets = Vec::from_iter(lengths.iter().filter(|_| receives).map(|len| vec![0u8; len + 2]));
        self.comm.scope(|scope| {
            for (target, &len) in targets.iter_mut().zip(lengths) {
                scope.receive(&mut target[1..1 + len], self.partner, TAG)?;
            }
            let mut sources = parts.iter().filter(|_| sends).map(|[ours, _]| &self.noise[ours.clone()]);
            sources.try_for_each(|source| scope.send(source, self.partner, TAG))
        })?;
        Ok(targets.iter().zip(parts).find_map(|(target, [_, theirs])| {
            first_fault(target, &[&[0], &self.noise[theirs.clone()], &[0]].concat(), theirs.len())
        }))
    }

    fn strided(&mut self, count: usize, (sends, receives): Directions) -> Result<Option<String>> {
        let [ours, theirs] = self.next_parts(count * STRIDE);
        let item = Primitive::Byte.into();
        let blocks = Datatype::new(Recipe::Vector { count, len: BLOCK, stride: STRIDE as isize, item })?;
        let [to, from] = [sends, receives].map(|does| if does { self.partner as i32 } else { PROC_NULL });
        let (mut target, mut expected) = (vec![0u8; theirs.len()], self.noise[theirs].to_vec());
        // SAFETY: both buffers span the datatype, the first is only read, and the call blocks.
        unsafe {
            let source = blocks.buffer(self.noise[ours].as_ptr(), 1)?;
            let into = blocks.buffer(target.as_mut_ptr(), 1)?;
            self.comm.raw().send_receive(source, to, TAG as i32, into, from, TAG as i32)?.into_result()?;
        }
        expected.chunks_mut(STRIDE).for_each(|block| block[BLOCK..].fill(0));
        Ok(receives.then(|| first_fault(&target, &expected, count * BLOCK)).flatten())
    }

    fn allocated(&mut self, len: usize, (sends, receives): Directions) -> Result<Option<String>> {
        let [ours, theirs] = self.next_parts(len);
        let (mut source, mut target) = (self.comm.allocate::<u8>(len)?, self.comm.allocate::<u8>(len + 2)?);
        source.copy_from_slice(&self.noise[ours]);
        self.comm.scope(|scope| {
            if receives {
                scope.receive(&mut target[1..1 + len], self.partner, TAG)?;
            }
            if sends { scope.send(&source[..], self.partner, TAG) } else { Ok(()) }
        })?;
        Ok(receives.then(|| first_fault(&target, &[&[0], &self.noise[theirs], &[0]].concat(), len)).flatten())
    }

    /// The end that sends puts its bytes and gets them back. The other finds them in its part of the window.
    fn one_sided(
        &mut self,
        window: &Window<u8>,
        len: usize,
        (sends, receives): Directions,
    ) -> Result<Option<String>> {
        let [ours, theirs] = self.next_parts(len).map(|part| &self.noise[part]);
        let synchronize = || self.comm.send_receive(&[0u8], self.partner, &mut [0u8], self.partner, TAG);
        let mut fault = None;
        synchronize()?;
        if sends {
            let (lock, mut back) = (window.lock(self.partner)?, vec![0u8; len]);
            lock.put(ours, 1)?;
            lock.get(&mut back, 1)?;
            fault = first_fault(&back, ours, len);
        }
        synchronize()?;
        if receives {
            fault = fault.or(first_fault(&window.lock_own()?[1..1 + len], theirs, len));
        }
        Ok(fault)
    }
}

/// Compares the memory around a message of `len` bytes.
fn first_fault(found: &[u8], expected: &[u8], len: usize) -> Option<String> {
    let wrong = || (0..found.len()).filter(|&at| found[at] != expected[at]);
    let first = (found != expected).then(|| wrong().next())??;
    Some(format!(
        "a message of {len} bytes left {} wrong, the first {first} bytes into its buffer",
        wrong().count()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrong_bytes_are_counted_and_the_first_is_located() {
        assert_eq!(first_fault(&[0, 7, 0], &[0, 7, 0], 1), None);
        let fault = first_fault(&[0, 7, 8, 9], &[0, 7, 7, 0], 2).unwrap();
        assert_eq!(fault, "a message of 2 bytes left 2 wrong, the first 2 bytes into its buffer");
    }
}
