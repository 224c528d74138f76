//! How much more memory this rank can have.

use std::fs;
use std::path::{Path, PathBuf};

use procfs::process::Process;
use procfs::{Current, Meminfo};
use rustix::process::{Resource, getrlimit};

/// What this rank may spend on unexpected messages, which take `held` bytes now. The host has `ranks` ranks.
///
/// It is the rank's share of what is free on the host and in its cgroup, within its own limits,
/// less a tenth for everything else.
pub fn share(held: usize, ranks: usize) -> usize {
    let host = Meminfo::current().ok().and_then(|memory| memory.mem_available);
    let shared = host.into_iter().chain(free_in_cgroups()).map(|free| (free + held as u64) / ranks as u64);
    let own = free_within_limits().into_iter().map(|free| free + held as u64);
    shared.chain(own).min().map_or(usize::MAX, |bytes| (bytes / 10 * 9) as usize)
}

/// What `ulimit -v` and `ulimit -d` leave.
fn free_within_limits() -> Option<u64> {
    let status = Process::myself().ok()?.status().ok()?;
    let free = |(resource, used_kib): (Resource, Option<u64>)| {
        Some(getrlimit(resource).current?.saturating_sub(used_kib? << 10))
    };
    [(Resource::As, status.vmsize), (Resource::Data, status.vmdata)].into_iter().filter_map(free).min()
}

/// The least that is free in this process's cgroup or in one above it.
fn free_in_cgroups() -> Option<u64> {
    let process = Process::myself().ok()?;
    let (groups, mounts) = (process.cgroups().ok()?.0, process.mountinfo().ok()?);
    let folders = mounts.into_iter().filter_map(|mount| -> Option<PathBuf> {
        let group = match &*mount.fs_type {
            "cgroup2" => groups.iter().find(|group| group.hierarchy == 0),
            "cgroup" if mount.super_options.contains_key("memory") => {
                groups.iter().find(|group| group.controllers.iter().any(|name| name == "memory"))
            }
            _ => None,
        };
        Some(mount.mount_point.join(Path::new(&group?.pathname).strip_prefix(&mount.root).ok()?))
    });
    folders.filter_map(|folder| folder.ancestors().filter_map(free_in_cgroup).min()).min()
}

/// `None` if the cgroup has no limit. Cached files count as free, since the kernel drops them first.
fn free_in_cgroup(folder: &Path) -> Option<u64> {
    const FILES_BY_VERSION: [(&str, &str, [&str; 2]); 2] = [
        ("memory.limit_in_bytes", "memory.usage_in_bytes", ["total_active_file", "total_inactive_file"]),
        ("memory.max", "memory.current", ["active_file", "inactive_file"]),
    ];
    let read = |name| fs::read_to_string(folder.join(name)).ok();
    let number = |text: &str| text.trim().parse::<u64>().ok();
    FILES_BY_VERSION.into_iter().find_map(|(limit, usage, caches)| {
        let (limit, usage, stat) = (number(&read(limit)?)?, number(&read(usage)?)?, read("memory.stat")?);
        let counts = stat.lines().filter_map(|line| line.split_once(' '));
        let cached = counts.filter(|(name, _)| caches.contains(name)).filter_map(|(_, bytes)| number(bytes));
        Some(limit.saturating_sub(usage.saturating_sub(cached.sum())))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_versions_of_cgroups_are_read() {
        let folder = std::env::temp_dir().join(format!("mpi-lite-cgroup-{}", std::process::id()));
        let free = |files: [(&str, &str); 3]| {
            fs::create_dir(&folder).unwrap();
            files.iter().for_each(|(name, text)| fs::write(folder.join(name), text).unwrap());
            let free = free_in_cgroup(&folder);
            fs::remove_dir_all(&folder).unwrap();
            free
        };
        let stat = ("memory.stat", "anon 500\nactive_file 20\ninactive_file 30\ntotal_inactive_file 70\n");
        assert_eq!(free([("memory.max", "1000\n"), ("memory.current", "600\n"), stat]), Some(450));
        assert_eq!(free([("memory.max", "max\n"), ("memory.current", "600\n"), stat]), None);
        let usage = ("memory.usage_in_bytes", "600\n");
        assert_eq!(free([("memory.limit_in_bytes", "1000\n"), usage, stat]), Some(470));
    }
}
