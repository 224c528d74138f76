//! The CPUs that a process may use, and how they group into cores, caches, NUMA nodes and packages.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The most CPUs that Linux can be built for.
const MAX_CPUS: u32 = 8192;

/// A kind of part of a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// A hardware thread, which the kernel calls a CPU.
    Thread,
    /// A core with its hardware threads.
    Core,
    /// The cores that share a third-level cache.
    Cache,
    /// A NUMA node.
    Numa,
    /// A package, or socket.
    Package,
}

/// The allowed CPUs of a host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Topology {
    /// For each CPU, the part that it belongs to at each [`Level`]. Neighbours are next to each other.
    cpus: Vec<[u32; 5]>,
}

impl Topology {
    /// The CPUs in this process's mask.
    pub fn of_this_host() -> Result<Self> {
        Ok(Self::read(Path::new("/sys/devices/system/cpu"), &CpuMask::inherited()?.cpus()))
    }

    /// Reads what `sysfs` tells about `allowed`. Where it is silent, each CPU is a core of one package.
    pub(crate) fn read(sysfs: &Path, allowed: &[u32]) -> Self {
        let describe = |&cpu: &u32| {
            let directory = sysfs.join(format!("cpu{cpu}"));
            // A part is named by its lowest CPU, since `core_id` repeats within some packages.
            let first = |file| {
                fs::read_to_string(directory.join(file)).ok()?.split([',', '-', '\n']).next()?.parse().ok()
            };
            let node = |entry: fs::DirEntry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok();
            let numa = fs::read_dir(&directory).into_iter().flatten().flatten().find_map(node);
            let package = first("topology/core_siblings_list").unwrap_or(0);
            let cache = first("cache/index3/shared_cpu_list").unwrap_or(package);
            [cpu, first("topology/thread_siblings_list").unwrap_or(cpu), cache, numa.unwrap_or(0), package]
        };
        let mut cpus: Vec<_> = allowed.iter().map(describe).collect();
        cpus.sort_by_key(|&[cpu, core, cache, numa, package]| [package, numa, cache, core, cpu]);
        Self { cpus }
    }

    /// A host of which nothing is known but that it has `cpus`.
    pub(crate) fn flat(mut cpus: Vec<u32>) -> Self {
        cpus.sort_unstable();
        cpus.dedup();
        Self { cpus: cpus.into_iter().map(|cpu| [cpu, cpu, 0, 0, 0]).collect() }
    }

    /// The kernel's numbers of the CPUs, ascending.
    pub fn cpus(&self) -> Vec<u32> {
        let mut cpus: Vec<_> = self.cpus.iter().map(|cpu| cpu[0]).collect();
        cpus.sort_unstable();
        cpus
    }

    /// Its parts at `level`, neighbours next to each other.
    pub fn parts(&self, level: Level) -> Vec<Self> {
        let (mut parts, mut positions) = (Vec::<Self>::new(), BTreeMap::new());
        for cpu in &self.cpus {
            let position = *positions.entry(cpu[level as usize]).or_insert(parts.len());
            parts.resize(parts.len().max(position + 1), Self { cpus: Vec::new() });
            parts[position].cpus.push(*cpu);
        }
        parts
    }

    /// The parts at `level` that hold any of `cpus`, as one.
    pub(crate) fn around(&self, cpus: &[u32], level: Level) -> Self {
        let parts: Vec<_> =
            self.cpus.iter().filter(|cpu| cpus.contains(&cpu[0])).map(|cpu| cpu[level as usize]).collect();
        Self { cpus: self.cpus.iter().filter(|cpu| parts.contains(&cpu[level as usize])).copied().collect() }
    }
}

/// Parses `6,70` or `0-3`, with numbers below 8192.
pub(crate) fn parse_cpus(list: &str) -> Result<Vec<u32>> {
    let mut mask = CpuMask::of(&[]);
    for range in list.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        match (first.parse(), last.parse()) {
            (Ok(first), Ok(last)) if first <= last && last < MAX_CPUS => {
                (first..=last).for_each(|cpu| mask.add(cpu))
            }
            _ => return Err(Error::Invalid(format!("`{list:.80}` is not a list of CPUs, such as 6,70"))),
        }
    }
    Ok(mask.cpus())
}

/// An affinity mask. The C library's own holds only 1024 CPUs.
pub struct CpuMask([u64; MAX_CPUS as usize / 64]);

impl CpuMask {
    pub fn of(cpus: &[u32]) -> Self {
        let mut mask = Self([0; _]);
        cpus.iter().for_each(|&cpu| mask.add(cpu));
        mask
    }

    fn inherited() -> io::Result<Self> {
        let mut mask = Self::of(&[]);
        // SAFETY: the call writes at most the given size.
        let result = unsafe { libc::sched_getaffinity(0, size_of_val(&mask.0), mask.0.as_mut_ptr().cast()) };
        if result == 0 { Ok(mask) } else { Err(io::Error::last_os_error()) }
    }

    /// Binds this thread, with one system call.
    pub fn apply(&self) -> io::Result<()> {
        // SAFETY: the call reads at most the given size.
        let result = unsafe { libc::sched_setaffinity(0, size_of_val(&self.0), self.0.as_ptr().cast()) };
        if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    fn add(&mut self, cpu: u32) {
        self.0[cpu as usize / 64] |= 1 << (cpu % 64);
    }

    fn cpus(&self) -> Vec<u32> {
        let words = (0..).zip(self.0).filter(|&(_, word)| word != 0);
        words
            .flat_map(|(index, word)| {
                (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| index * 64 + bit)
            })
            .collect()
    }
}
