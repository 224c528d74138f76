//! Which CPUs each rank of one host gets. All are the kernel's numbers, inside the inherited mask.

use std::collections::BTreeSet;

use mpi_lite_bootstrap::ranges;

use crate::{BindTo, Error, Host, Level, MapBy, Result, Topology};

/// What decides the binding, apart from the host.
#[derive(Clone, Copy, Default)]
pub struct Request {
    pub map_by: MapBy,
    pub bind_to: Option<BindTo>,
    /// `SLURM_CPUS_PER_TASK`, which counts hardware threads.
    pub cpus_per_task: Option<u32>,
}

impl Request {
    /// Whether ranks on `host` may get bound. If not, its topology need not be read.
    pub fn may_bind(&self, host: &Host) -> bool {
        self.bind_to != Some(BindTo::Nothing) && (self.level().is_some() || host.granted > 0)
    }

    /// What the user asked to bind to, if anything.
    fn level(&self) -> Option<Level> {
        match self.bind_to {
            Some(BindTo::Parts(level, _)) => Some(level),
            _ => self.map_by.cores_per_rank.map(|_| self.unit()).or(self.map_by.part),
        }
    }

    /// What `PE` counts.
    pub fn unit(&self) -> Level {
        let threads = self.map_by.part == Some(Level::Thread)
            || matches!(self.bind_to, Some(BindTo::Parts(Level::Thread, _)));
        if threads || self.map_by.threads_as_cores { Level::Thread } else { Level::Core }
    }

    /// The parts of a host that take turns at getting ranks, unless it is filled as a whole.
    pub fn turns(&self) -> Option<Level> {
        let has_width =
            self.map_by.cores_per_rank.is_some() || matches!(self.bind_to, Some(BindTo::Parts(_, Some(_))));
        let part = self.map_by.part.or(self.level().filter(|_| !has_width))?;
        (!matches!(part, Level::Thread | Level::Core) || self.map_by.per_part.is_some()).then_some(part)
    }

    /// Which of a host's `parts` the rank at `place` there goes to, and how many that part has before it.
    pub fn part_of(&self, place: usize, parts: usize) -> (usize, usize) {
        let each = self.map_by.part.and(self.map_by.per_part).unwrap_or(1) as usize;
        (place / each % parts, place / each / parts * each + place % each)
    }

    /// The CPUs for each rank; none for one that stays unbound. `threads` has each rank's `OMP_NUM_THREADS`.
    pub fn bind(
        &self,
        host: &Host,
        topology: &Topology,
        threads: &[Option<u32>],
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Vec<u32>>> {
        let (ranks, listed, allowed) = (threads.len(), host.slot_cpus.concat(), topology.cpus());
        let usable = topology.around(&listed, Level::Thread);
        let outside: BTreeSet<_> = listed.iter().copied().filter(|cpu| !allowed.contains(cpu)).collect();
        if !outside.is_empty() {
            let (name, outside, allowed) = (&host.name, ranges(outside), ranges(allowed.iter().copied()));
            warnings.push(format!("{name}: CPUs {outside} of LSB_AFFINITY_HOSTFILE are not used: the job may run only on {allowed}"));
        }
        let says_no_more = self.map_by.part.is_none()
            && self.map_by.cores_per_rank.is_none()
            && matches!(self.bind_to, None | Some(BindTo::Parts(Level::Core | Level::Thread, None)));
        // Another job may run in the slots that this one leaves, and would choose the same CPUs.
        if self.level().is_none() && ranks < host.slots as usize {
            return Ok(vec![usable.cpus(); ranks]);
        }
        if !listed.is_empty() && says_no_more {
            let slots = host.slot_cpus.iter().cycle().take(ranks);
            return Ok(slots.map(|cpus| topology.around(cpus, Level::Thread).cpus()).collect());
        }
        match self.level() {
            Some(level) => {
                self.as_asked(level, if usable.cpus().is_empty() { topology } else { &usable }, threads)
            }
            // A mask wider than the grant means that other jobs may use the same CPUs.
            None if allowed.len() <= host.granted as usize => Ok(self.equal_shares(topology, ranks)),
            None => Ok(vec![Vec::new(); ranks]),
        }
    }

    fn as_asked(&self, level: Level, topology: &Topology, threads: &[Option<u32>]) -> Result<Vec<Vec<u32>>> {
        let ranks = threads.len();
        let (unit, times) = match self.bind_to {
            Some(BindTo::Parts(level, Some(times))) => (level, Some(times)),
            _ => (self.unit(), self.map_by.cores_per_rank),
        };
        let domains = self.turns().map_or_else(|| vec![topology.clone()], |part| topology.parts(part));
        let is_exclusive = self.map_by.cores_per_rank.is_some() && self.map_by.oversubscribe != Some(true);
        let threads_per_unit = topology.cpus().len().div_ceil(topology.parts(unit).len()) as u32;
        let common_width = times.or(self.cpus_per_task.map(|cpus| cpus.div_ceil(threads_per_unit)));

        let units: Vec<_> = domains.iter().map(|domain| domain.parts(unit)).collect();
        let mut taken = vec![0; domains.len()];
        let bind = |rank: usize| {
            let width = common_width.or(threads[rank]).unwrap_or(1) as usize;
            let domain = self.part_of(rank, domains.len()).0;
            let units = &units[domain];
            if times.is_some() && width > units.len() {
                let cpus = ranges(domains[domain].cpus());
                return Err(Error::Placement(format!(
                    "a rank is to get {width} cores, but CPUs {cpus} have only {}",
                    units.len()
                )));
            }
            if is_exclusive && taken[domain] + width > units.len() {
                let (cpus, cores) = (ranges(domains[domain].cpus()), units.len());
                return Err(Error::Placement(format!(
                    "{ranks} ranks with PE={width} would share cores: CPUs {cpus} have only {cores}. \
                     Start fewer, count hardware threads with :HWTCPUS, or allow it with :OVERSUBSCRIBE"
                )));
            }
            // With more ranks than cores, they start over.
            let own = units.iter().cycle().skip(taken[domain] % units.len()).take(width.min(units.len()));
            taken[domain] += width;
            Ok(topology.around(&own.flat_map(Topology::cpus).collect::<Vec<_>>(), level).cpus())
        };
        (0..ranks).map(bind).collect()
    }

    /// Divides the job's own CPUs, so that a rank's threads have room. Oversubscribed ranks stay unbound,
    /// and so do ranks that leave enough CPUs for a second such job.
    fn equal_shares(&self, topology: &Topology, ranks: usize) -> Vec<Vec<u32>> {
        let cpus = topology.cpus().len();
        let wanted = self.cpus_per_task.map(|cpus| cpus as usize).filter(|wanted| wanted * ranks <= cpus);
        for level in [Level::Core, Level::Thread] {
            let units = topology.parts(level);
            let width = wanted.map_or(units.len() / ranks, |wanted| (wanted * units.len()).div_ceil(cpus));
            if width > 0 && 2 * width * ranks <= units.len() {
                break;
            }
            if width > 0 && width * ranks <= units.len() {
                let share = |units: &[Topology]| {
                    topology.around(&units.iter().flat_map(Topology::cpus).collect::<Vec<_>>(), level).cpus()
                };
                return units.chunks(width).take(ranks).map(share).collect();
            }
        }
        vec![Vec::new(); ranks]
    }
}

#[cfg(test)]
mod tests {
    use std::{env, fs, process, thread};

    use super::super::{Plan, Site};
    use super::*;
    use crate::topology::parse_cpus;
    use crate::{Job, Program, parse_hosts};

    /// Two sockets of 32 cores, each with two NUMA nodes. CPU `n + 64` is the second thread of CPU `n`.
    fn machine(mask: &str) -> Topology {
        let sysfs =
            env::temp_dir().join(format!("mpi-lite-sysfs-{}-{:?}", process::id(), thread::current().id()));
        let mask = parse_cpus(mask).unwrap();
        for cpu in &mask {
            let (directory, core) = (sysfs.join(format!("cpu{cpu}")), cpu % 64);
            fs::create_dir_all(directory.join("topology")).unwrap();
            fs::create_dir_all(directory.join(format!("node{}", core / 16))).unwrap();
            fs::write(directory.join("topology/thread_siblings_list"), format!("{core},{}\n", core + 64))
                .unwrap();
            fs::write(
                directory.join("topology/core_siblings_list"),
                ["0-31,64-95\n", "32-63,96-127\n"][core as usize / 32],
            )
            .unwrap();
        }
        let topology = Topology::read(&sysfs, &mask);
        fs::remove_dir_all(sysfs).unwrap();
        topology
    }

    fn request(map_by: &str, bind_to: &str) -> Request {
        Request { map_by: map_by.parse().unwrap(), bind_to: bind_to.parse().ok(), ..Request::default() }
    }

    fn bound(request: Request, host: &Host, machine: &Topology, ranks: usize) -> String {
        let bindings = request.bind(host, machine, &vec![None; ranks], &mut Vec::new()).unwrap();
        bindings.into_iter().map(ranges).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn lsf_names_the_kernels_cpus_and_the_mask_limits_them() {
        let host = Host {
            slot_cpus: vec![vec![6, 70], vec![16], vec![40, 104], vec![3]],
            granted: 6,
            ..Host::default()
        };
        let machine = machine("6-7,16,40,70-71");
        assert_eq!(bound(Request::default(), &host, &machine, 4), "6,70 16 40 ");
        assert_eq!(bound(request("", "core"), &host, &machine, 2), "6,70 16");
        let mut warnings = Vec::new();
        Request::default().bind(&host, &machine, &[None; 4], &mut warnings).unwrap();
        assert!(warnings[0].contains("CPUs 3,104 of"), "{warnings:?}");
    }

    #[test]
    fn a_restricted_mask_is_not_renumbered() {
        let machine = machine("6-7,70-71");
        assert_eq!(bound(request("", "core"), &Host::default(), &machine, 3), "6,70 7,71 6,70");
        assert_eq!(bound(request("", "hwthread"), &Host::default(), &machine, 3), "6 70 7");
        assert!(request("slot:PE=3", "").bind(&Host::default(), &machine, &[None], &mut Vec::new()).is_err());
    }

    #[test]
    fn mappings_follow_sockets_and_numa_nodes() {
        let machine = machine("0-127");
        for (map_by, bind_to, expected) in [
            ("ppr:2:socket:PE=2", "", "0-1,64-65 2-3,66-67 32-33,96-97 34-35,98-99"),
            ("socket", "core", "0,64 32,96 1,65 33,97"),
            ("", "socket", "0-31,64-95 32-63,96-127 0-31,64-95 32-63,96-127"),
            ("ppr:1:numa", "", "0-15,64-79 16-31,80-95 32-47,96-111 48-63,112-127"),
            ("", "core:2", "0-1,64-65 2-3,66-67 4-5,68-69 6-7,70-71"),
            ("ppr:4:node:PE=2:HWTCPUS", "", "0,64 1,65 2,66 3,67"),
        ] {
            assert_eq!(
                bound(request(map_by, bind_to), &Host::default(), &machine, 4),
                expected,
                "{map_by} {bind_to}"
            );
        }
    }

    #[test]
    fn ranks_share_the_cores_of_pe_only_if_allowed() {
        let (machine, host) = (machine("0-3"), Host::default());
        assert_eq!(bound(request("slot:PE=2", ""), &host, &machine, 2), "0-1 2-3");
        let error = request("slot:PE=2", "").bind(&host, &machine, &[None; 3], &mut Vec::new()).unwrap_err();
        assert!(error.to_string().contains("would share cores"), "{error}");
        assert_eq!(bound(request("slot:PE=2:OVERSUBSCRIBE", ""), &host, &machine, 3), "0-1 2-3 0-1");
    }

    #[test]
    fn ranks_span_hosts_and_are_numbered_as_asked() {
        let machine = Some(machine("0-1,32-33"));
        for (map_by, rank_by, ranks, expected) in [
            ("socket", "", 4, "a0 a32 a1 a33"),
            ("socket:SPAN", "", 6, "a0 a32 b0 b32 a1 a33"),
            ("socket:SPAN", "slot", 6, "a0 a32 a1 a33 b0 b32"),
            ("socket", "core", 6, "a0 a1 a32 a33 b0 b32"),
            ("socket", "node", 6, "a0 b0 a32 b32 a1 a33"),
            ("ppr:2:socket", "span", 8, "a0 a32 b0 b32 a1 a33 b1 b33"),
            ("slot:PE=2", "", 4, "a0 a32 b0 b32"),
        ] {
            let mut job = Job {
                map_by: map_by.parse().unwrap(),
                rank_by: rank_by.parse().ok(),
                bind_to: "core".parse().ok(),
                ..Job::new(ranks, ["true"])
            };
            job.programs[0].hosts = parse_hosts("a:4,b:4").unwrap();
            let site = Site::remote(&job.programs[0].hosts);
            let plan = Plan::new(&job, &site, &[machine.clone(), machine.clone()]).unwrap();
            let places = plan.order.iter().enumerate().map(|(rank, &(host, place))| {
                let placement = &plan.placements[host][place];
                assert_eq!(placement.rank as usize, rank);
                format!("{}{}", site.hosts[host].name, placement.cpus[0])
            });
            assert_eq!(places.collect::<Vec<_>>().join(" "), expected, "{map_by} {rank_by}");
        }
    }

    #[test]
    fn each_program_gets_cores_for_its_own_threads() {
        let threads = |count: &str| vec![("OMP_NUM_THREADS".into(), count.into())];
        let mut job =
            Job { bind_to: "core".parse().ok(), environment: threads("2"), ..Job::new(1, ["true"]) };
        job.programs[0].hosts = parse_hosts("a:2").unwrap();
        job.programs.push(Program { environment: threads("3,2"), ..job.programs[0].clone() });
        let mut site = Site::remote(&job.programs[0].hosts);
        site.slots.push(site.slots[0].clone());
        let plan = Plan::new(&job, &site, &[Some(machine("0-7"))]).unwrap();
        let cpus = plan.placements[0].iter().map(|placement| ranges(placement.cpus.clone()));
        assert_eq!(Vec::from_iter(cpus), ["0-1", "2-4"]);
    }

    #[test]
    fn a_job_that_leaves_room_for_another_gets_no_cpus_of_its_own() {
        let (machine, host) = (machine("0-7"), |slots| Host { slots, granted: 8, ..Host::default() });
        let each = |cpus| Request { cpus_per_task: Some(cpus), ..Request::default() };
        assert_eq!(bound(each(4), &host(2), &machine, 2), "0-3 4-7");
        assert_eq!(bound(each(3), &host(2), &machine, 2), "0-2 3-5");
        assert_eq!(bound(each(4), &host(2), &machine, 1), "");
        assert_eq!(bound(each(2), &host(2), &machine, 2), " ");
        assert_eq!(bound(Request::default(), &host(8), &machine, 2), " ");
        assert_eq!(bound(request("", "core"), &host(8), &machine, 2), "0 1");

        let lsf = Host { slot_cpus: vec![vec![1], vec![4], vec![5]], ..host(3) };
        assert_eq!(bound(Request::default(), &lsf, &machine, 3), "1 4 5");
        assert_eq!(bound(Request::default(), &lsf, &machine, 2), "1,4-5 1,4-5");
        assert_eq!(bound(request("", "core"), &lsf, &machine, 2), "1 4");
    }

    #[test]
    fn granted_cpus_are_shared_out_and_others_are_left_alone() {
        let (machine, granted) = (machine("4-7,68-71"), |granted| Host { granted, ..Host::default() });
        let hybrid = Request { cpus_per_task: Some(4), ..Request::default() };
        assert_eq!(bound(hybrid, &granted(8), &machine, 2), "4-5,68-69 6-7,70-71");
        assert_eq!(
            bound(Request { bind_to: "core".parse().ok(), ..hybrid }, &granted(8), &machine, 1),
            "4-5,68-69"
        );
        assert_eq!(bound(Request::default(), &granted(8), &machine, 2), "4-5,68-69 6-7,70-71");
        assert_eq!(bound(Request::default(), &granted(8), &machine, 5), "4 68 5 69 6");
        assert_eq!(bound(Request::default(), &granted(8), &machine, 9).trim(), "");
        assert_eq!(bound(Request::default(), &granted(2), &machine, 2).trim(), "");
    }
}
