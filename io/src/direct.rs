//! A rank reads or writes its own data.

use std::ops::Range;
use std::slice;

use mpi_lite::Result;

use crate::disk::Disk;
use crate::transfer::{Direction, Transfer};

/// The most bytes that pass through a buffer of ours in one system call.
const STAGE: usize = 4 << 20;
/// From this length on, a block is worth a system call of its own, even on a local file system.
pub const LARGE_BLOCK: usize = 32 << 10;

/// Says how many bytes have moved. Only the end of the file makes that fewer than all.
pub fn transfer(disk: &Disk, transfer: &Transfer) -> Result<usize> {
    match transfer.direction {
        Direction::Read => read(disk, transfer),
        Direction::Write => write(disk, transfer),
    }
}

/// The transfer's blocks, cut to fit the stage if the memory has gaps.
fn blocks(transfer: &Transfer) -> impl Iterator<Item = Range<u64>> + use<> {
    let most = if transfer.buffer.contiguous().is_some() { isize::MAX as usize } else { STAGE };
    let cut = move |block: Range<u64>| {
        block.clone().step_by(most).map(move |start| start..block.end.min(start + most as u64))
    };
    transfer.view.blocks(transfer.range.clone()).flat_map(cut)
}

fn len_of(block: &Range<u64>) -> usize {
    (block.end - block.start) as usize
}

/// The first `len` bytes of a buffer that only grows. They begin on a page, as the kernel's copy of the file does:
/// on AMD's processors, it takes three times as long to copy to an address that is slightly off.
pub fn page_aligned(stage: &mut Vec<u8>, len: usize) -> &mut [u8] {
    const PAGE: usize = 4096;
    stage.resize(stage.len().max(len + PAGE), 0);
    let start = stage.as_ptr().addr().wrapping_neg() % PAGE;
    &mut stage[start..start + len]
}

/// Each block takes a call of its own. To write across a gap would undo what another rank writes there.
fn write(disk: &Disk, transfer: &Transfer) -> Result<usize> {
    let (mut stage, mut done) = (Vec::new(), 0);
    for block in blocks(transfer) {
        let len = len_of(&block);
        match transfer.buffer.as_bytes() {
            Some(bytes) => disk.write(block.start, &bytes[done..done + len])?,
            None => {
                let stage = page_aligned(&mut stage, len);
                transfer.buffer.read(done, stage);
                disk.write(block.start, stage)?;
            }
        }
        done += len;
    }
    Ok(done)
}

/// Short blocks are read together with the gaps between them, unless a gap spares the disk a whole block.
fn read(disk: &Disk, transfer: &Transfer) -> Result<usize> {
    let (mut blocks, mut stage, mut done) = (blocks(transfer).peekable(), Vec::new(), 0);
    let is_short = |block: &_| len_of(block) < LARGE_BLOCK.max(disk.block);
    while let Some(mut stretch) = blocks.next() {
        let mut wanted = len_of(&stretch);
        let may_grow = is_short(&stretch);
        while let Some(next) = blocks.next_if(|next| {
            let is_near = (stretch.end..stretch.end + disk.block as u64).contains(&next.start);
            may_grow && is_near && is_short(next) && next.end - stretch.start <= STAGE as u64
        }) {
            (stretch.end, wanted) = (next.end, wanted + len_of(&next));
        }
        let goal = done + wanted;
        if let Some(base) = transfer.buffer.contiguous().filter(|_| wanted == len_of(&stretch)) {
            assert!(goal <= transfer.buffer.len());
            // SAFETY: these bytes lie within the buffer, which is lent to be written.
            done += disk.read(stretch.start, unsafe { slice::from_raw_parts_mut(base.add(done), wanted) })?;
        } else {
            let stage = page_aligned(&mut stage, len_of(&stretch));
            let found = disk.read(stretch.start, stage)?;
            for block in transfer.view.blocks(transfer.range.start + done..transfer.range.start + goal) {
                let [start, end] =
                    [block.start, block.end].map(|at| found.min((at - stretch.start) as usize));
                transfer.buffer.write(done, &stage[start..end]);
                done += end - start;
            }
        }
        if done < goal {
            break;
        }
    }
    Ok(done)
}
