//! Random views and calls, against a vector of bytes.
//!
//! Every rank draws the whole program from the seed, and so knows what the file must hold. `FILE_SEEDS=17..18`
//! repeats one program, and a wider range soaks.

use std::collections::HashMap;
use std::path::Path;
use std::{env, fs};

use fastrand::Rng;
use mpi_lite::raw::{Datatype, Recipe};
use mpi_lite::{Comm, Result};
use mpi_lite_io::raw::{Access, Direction, File, Mode, Position, Representation, Whence};

use crate::views::{self, View, made};

const STEPS: usize = 12;
/// What memory holds where nothing may be stored.
const GUARD: u8 = 0xa5;

/// One rank's part in a call.
struct Share {
    position: Position,
    /// The offset of each byte.
    offsets: Vec<usize>,
    data: Vec<u8>,
    /// The distance in memory between two bytes of data.
    stride: usize,
}

struct Program<'a> {
    world: &'a Comm<'a>,
    file: File,
    rng: Rng,
    model: Vec<u8>,
    views: Vec<View>,
    /// As positions in bytes: each rank's, and then the shared one.
    pointers: Vec<usize>,
}

impl Program<'_> {
    fn set_view(&mut self, views: Vec<View>) -> Result<()> {
        let merging = ["enable", "enable", "automatic", "disable"][self.rng.usize(0..4)];
        let hints = HashMap::from([
            ("cb_buffer_size", [7, 64, 200, 1 << 20][self.rng.usize(0..4)].to_string()),
            ("cb_nodes", self.rng.usize(1..6).to_string()),
            ("striping_unit", [1, 16, 100, 4096][self.rng.usize(0..4)].to_string()),
            ("romio_cb_read", merging.into()),
            ("romio_cb_write", merging.into()),
        ]);
        let View { displacement, etype, filetype, .. } = views[self.world.rank()].clone();
        let info = |key: &str| hints.get(key).map(String::as_str);
        self.file.set_view(Some(displacement as i64), [etype, filetype], Representation::Native, info)?;
        self.views = views;
        self.pointers.fill(0);
        Ok(())
    }

    fn share(&mut self, rank: usize, is_ordered: bool) -> Share {
        let (view, rng) = (&self.views[rank], &mut self.rng);
        let unit = view.etype.size();
        let len = if view.bytes.is_empty() || rng.usize(0..8) == 0 { 0 } else { rng.usize(1..80) * unit };
        let pointer = &mut self.pointers[if is_ordered { self.views.len() } else { rank }];
        let (position, start) = match rng.usize(0..60) {
            _ if is_ordered => (Position::Shared, *pointer),
            etypes @ 0..30 => (Position::At(etypes as i64), etypes * unit),
            _ => (Position::Individual, *pointer),
        };
        *pointer += if matches!(position, Position::At(_)) { 0 } else { len };
        let (offsets, data) =
            (start..start + len).map(|position| (view.offset(position), rng.u8(..))).unzip();
        Share { position, offsets, data, stride: rng.usize(1..3) }
    }

    /// Applies a call to the model. Gives this rank's part, whose data is then what a read must find.
    fn plan(&mut self, direction: Direction, is_ordered: bool) -> Share {
        let mut shares = Vec::from_iter((0..self.views.len()).map(|rank| self.share(rank, is_ordered)));
        for Share { offsets, data, .. } in &mut shares {
            if direction == Direction::Read {
                *data = offsets.iter().map_while(|&offset| self.model.get(offset).copied()).collect();
                continue;
            }
            self.model.resize(offsets.last().map_or(0, |last| last + 1).max(self.model.len()), 0);
            offsets.iter().zip(data).for_each(|(&offset, byte)| self.model[offset] = *byte);
        }
        shares.swap_remove(self.world.rank())
    }

    /// One call, or several that do not block and are under way at once.
    fn access(&mut self, direction: Direction, is_ordered: bool) -> Result<()> {
        let (is_collective, style) = (is_ordered || self.rng.usize(0..4) > 0, self.rng.usize(0..3));
        let mut calls = Vec::new();
        for _ in 0..if style == 0 { self.rng.usize(1..4) } else { 1 } {
            let Share { position, offsets, data, stride } = self.plan(direction, is_ordered);
            let mut expected = vec![GUARD; offsets.len() * stride];
            expected.iter_mut().step_by(stride).zip(&data).for_each(|(place, byte)| *place = *byte);
            let mut memory =
                if direction == Direction::Read { vec![GUARD; expected.len()] } else { expected.clone() };
            let datatype =
                made(Recipe::Resized { lower_bound: 0, extent: stride as isize, item: Datatype::BYTE });
            // SAFETY: the memory is left alone until the call is complete.
            let buffer = unsafe { datatype.buffer(memory.as_mut_ptr(), offsets.len()) }?;
            let access = Access { name: "a test", direction, position, is_collective, buffer, datatype };
            let done = match style {
                0 => Err(self.file.start(access)?),
                1 if is_collective => Ok(self.file.begin(access).and_then(|()| self.file.end())?),
                _ => Ok(self.file.run(access)?),
            };
            calls.push((done, data.len(), memory, expected));
        }
        // SAFETY: only the requests of this test are waited for.
        let runtime = unsafe { self.world.raw() }.runtime();
        for (done, len, memory, expected) in calls.into_iter().rev() {
            assert_eq!(done.or_else(|id| runtime.wait("a test", id).into_result())?.bytes, len);
            assert_eq!(memory, expected);
        }
        self.world.barrier()
    }

    fn check_pointers(&mut self, seeks_end: bool) -> Result<()> {
        let (rank, ranks) = (self.world.rank(), self.views.len());
        let (view, unit) = (&self.views[rank], self.views[rank].etype.size());
        assert_eq!(self.file.position()?, (self.pointers[rank] / unit) as i64);
        assert_eq!(self.file.shared_position()?, (self.pointers[ranks] / unit) as i64);
        if !view.bytes.is_empty() {
            assert_eq!(self.file.byte_offset(7)?, view.offset(7 * unit) as u64);
            if seeks_end {
                self.file.seek(0, Whence::End)?;
                let end = (0..).position(|etypes| view.offset(etypes * unit) >= self.model.len());
                assert_eq!(Some(self.file.position()? as usize), end);
                self.file.seek((self.pointers[rank] / unit) as i64, Whence::Start)?;
            }
        }
        Ok(())
    }

    fn step(&mut self, path: &Path) -> Result<()> {
        let (ranks, kind) = (self.world.size(), self.rng.usize(0..5));
        let (is_ordered, only_reads) = (kind == 0, kind == 1);
        let views = match is_ordered {
            true => views::alike(&mut self.rng, ranks),
            false => views::random(&mut self.rng, ranks, only_reads),
        };
        self.set_view(views)?;
        self.file.set_atomic(self.rng.usize(0..6) == 0)?;
        if self.rng.usize(0..4) == 0 {
            self.model.resize(self.rng.usize(0..2000), 0);
            self.file.set_size(self.model.len() as i64)?;
        }
        for _ in 0..3 {
            let direction = if only_reads || self.rng.bool() { Direction::Read } else { Direction::Write };
            self.access(direction, is_ordered)?;
            self.check_pointers(!only_reads)?;
            assert!(fs::read(path).unwrap() == self.model, "the file differs from the model");
            self.world.barrier()?;
        }
        Ok(())
    }
}

#[test]
fn random_views_and_calls_follow_the_model() {
    let seeds = env::var("FILE_SEEDS").unwrap_or("0..20".into());
    let (first, end) = seeds.split_once("..").expect("FILE_SEEDS is a range, such as 17..18");
    let path = crate::scratch("model");
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        let ranks = 1 + seed as usize % 5;
        let outcome = mpi_lite::testing::try_run(ranks as u32, |world| {
            let mode = Mode::READ_WRITE | Mode::CREATE | Mode::DELETE_ON_CLOSE;
            // SAFETY: the communicator is only duplicated.
            let file = File::open(unsafe { world.raw() }, &path, mode, |_| None)?;
            let (rng, pointers) = (Rng::with_seed(seed), vec![0; ranks + 1]);
            let mut program = Program { world, file, rng, model: Vec::new(), views: Vec::new(), pointers };
            (0..STEPS).try_for_each(|_| program.step(&path))?;
            Ok(program.file.close()?)
        });
        outcome.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    }
}
