//! The hosts that a scheduler granted to the job that we run in.

use std::{env, iter};

use mpi_lite_bootstrap::host_name;

use super::node_files::{self, NodeFile};
use super::unread;
use crate::hosts::{self, MAX_RANKS, checked_name, count, too_many_hosts};
use crate::topology::parse_cpus;
use crate::{Error, Host, Result, Starter};

/// Slurm numbers its batch and interactive steps from here.
const FIRST_SPECIAL_STEP: u32 = 0xffff_fff0;

/// What a scheduler granted.
#[derive(Debug, PartialEq)]
pub struct Allocation {
    /// The scheduler's name.
    pub scheduler: &'static str,
    /// How its hosts are reached.
    pub starter: Starter,
    /// The hosts, as listed: one may come again.
    pub hosts: Vec<Host>,
    /// The host on which this process holds all of the job's CPUs.
    pub here: Option<String>,
    /// The CPUs for each rank, if the scheduler says.
    pub cpus_per_task: Option<u32>,
    /// What the scheduler wants ssh to be given.
    pub ssh_arguments: Vec<String>,
}

/// What the environment says about the hosts of a job.
#[derive(Debug, PartialEq)]
pub enum Scheduler {
    /// Nothing.
    None,
    /// It grants these.
    Granted(Allocation),
    /// It has hosts that are not read. The text says why, and what to do.
    Unread(String),
}

impl Scheduler {
    /// Looks at this process's environment.
    pub fn detect() -> Result<Self> {
        Self::read(&|name| env::var(name).ok(), &host_name())
    }

    /// Looks at another environment. `host_name` is this host's.
    pub fn read(variable: Variables<'_>, host_name: &str) -> Result<Self> {
        let variable = &|name: &str| variable(name).filter(|value| !value.trim().is_empty());
        let in_step = variable("SLURM_STEP_ID")
            .and_then(|id| id.parse().ok())
            .is_some_and(|id: u32| id < FIRST_SPECIAL_STEP);
        let is_task = in_step && variable("SLURM_PTY_PORT").is_none();
        // A rank or a task that starts a job of its own has just its own place to give.
        if is_task || variable("MPI_LITE_RANK").is_some() {
            return Ok(Self::None);
        }
        let allocation = if variable("SLURM_JOB_ID").or(variable("SLURM_JOBID")).is_some() {
            slurm(variable, in_step)?
        } else if let Some(allocation) = lsf(variable, host_name)? {
            Some(allocation)
        } else {
            node_files::read(variable)?.map(|NodeFile { scheduler, hosts, ssh_arguments }| Allocation {
                ssh_arguments,
                ..listed(scheduler, Starter::Ssh, hosts, host_name)
            })
        };
        Ok(allocation
            .map(Self::Granted)
            .or_else(|| unread::advice(variable).map(Self::Unread))
            .unwrap_or(Self::None))
    }

    /// The allocation, if there is one.
    pub fn granted(self) -> Option<Allocation> {
        match self {
            Self::Granted(allocation) => Some(allocation),
            _ => None,
        }
    }
}

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

fn parse<T>(variable: Variables<'_>, name: &str, parse: fn(&str) -> Result<T>) -> Result<Option<T>> {
    let parse = |value: String| parse(value.trim()).map_err(|error| error.at(format!("{name}={value:.200}")));
    variable(name).map(parse).transpose()
}

fn slurm(variable: Variables<'_>, in_step: bool) -> Result<Option<Allocation>> {
    let names =
        parse(variable, "SLURM_JOB_NODELIST", node_list)?.or(parse(variable, "SLURM_NODELIST", node_list)?);
    // An ssh login to a job's node has only the job's number.
    let Some(names) = names else { return Ok(None) };
    let per_node = |name| {
        Ok::<_, Error>(parse(variable, name, repeated_counts)?.filter(|counts| counts.len() == names.len()))
    };
    let (cpus, tasks) = (per_node("SLURM_JOB_CPUS_PER_NODE")?, per_node("SLURM_TASKS_PER_NODE")?);
    let cpus_per_task = parse(variable, "SLURM_CPUS_PER_TASK", count)?.filter(|&cpus| cpus > 0);
    let host = |(index, name): (usize, &String)| {
        let granted = cpus.as_ref().map_or(0, |cpus| cpus[index]);
        let slots =
            tasks.as_ref().map_or((granted / cpus_per_task.unwrap_or(1)).max(1), |tasks| tasks[index]);
        Host { name: name.clone(), slots, granted, ..Host::default() }
    };
    let hosts = names.iter().enumerate().map(host).collect();
    let here = variable("SLURMD_NODENAME").filter(|_| !in_step);
    Ok(Some(Allocation {
        scheduler: "Slurm",
        starter: Starter::Slurm,
        hosts,
        here,
        cpus_per_task,
        ssh_arguments: Vec::new(),
    }))
}

/// Expands `gpu[01-03,7],rack[1-2]n[1-4]`, to at most [`MAX_RANKS`] names.
fn node_list(list: &str) -> Result<Vec<String>> {
    let (mut names, mut in_brackets) = (Vec::new(), false);
    for pattern in list.split(|letter| {
        in_brackets = letter == '[' || in_brackets && letter != ']';
        letter == ',' && !in_brackets
    }) {
        let (mut stems, mut rest) = (vec![String::new()], pattern);
        while let Some((text, after)) = rest.split_once('[') {
            let (ranges, after) =
                after.split_once(']').ok_or_else(|| Error::Invalid("a bracket is not closed".to_owned()))?;
            let mut longer = Vec::new();
            for (stem, range) in
                stems.iter().flat_map(|stem| ranges.split(',').map(move |range| (stem, range)))
            {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                let bounds =
                    first.parse::<u64>().ok().zip(last.parse().ok()).filter(|(low, high)| low <= high);
                let (low, high) =
                    bounds.ok_or_else(|| Error::Invalid(format!("`{range:.80}` is not a range")))?;
                if high - low >= u64::from(MAX_RANKS) - (names.len() + longer.len()) as u64 {
                    return Err(too_many_hosts());
                }
                for number in low..=high {
                    let zeros = "0".repeat(first.len().saturating_sub(number.to_string().len()));
                    longer.push(checked_name(&format!("{stem}{text}{zeros}{number}"))?);
                }
            }
            (stems, rest) = (longer, after);
        }
        for stem in stems {
            names.push(checked_name(&(stem + rest))?);
        }
        if names.len() > MAX_RANKS as usize {
            return Err(too_many_hosts());
        }
    }
    Ok(names)
}

/// Expands `4(x2),1`.
fn repeated_counts(list: &str) -> Result<Vec<u32>> {
    let mut counts = Vec::new();
    for item in list.split(',') {
        let (value, times) =
            item.strip_suffix(')').and_then(|item| item.split_once("(x")).unwrap_or((item, "1"));
        counts.extend(iter::repeat_n(count(value)?, count(times)? as usize));
        if counts.len() > MAX_RANKS as usize {
            return Err(too_many_hosts());
        }
    }
    Ok(counts)
}

fn lsf(variable: Variables<'_>, host_name: &str) -> Result<Option<Allocation>> {
    let mut hosts = Vec::new();
    // LSF leaves the affinity file empty, or does not make it, for a job that asked for none.
    for name in ["LSB_AFFINITY_HOSTFILE", "LSB_DJOB_HOSTFILE"] {
        if let Some(path) =
            variable(name).filter(|path| hosts.is_empty() && std::fs::exists(path).unwrap_or(true))
        {
            hosts = hosts::read(path.as_ref(), parse_lsf_file)?;
        }
    }
    if hosts.is_empty() {
        hosts = parse(variable, "LSB_MCPU_HOSTS", lsf_pairs)?.unwrap_or_default();
    }
    Ok((!hosts.is_empty()).then(|| listed("LSF", Starter::Lsf, hosts, host_name)))
}

/// An allocation that is no more than a list of hosts.
fn listed(scheduler: &'static str, starter: Starter, hosts: Vec<Host>, host_name: &str) -> Allocation {
    // A scheduler's names are often the short ones.
    let is_short_for = |short: &str, long: &str| long.split('.').next() == Some(short);
    let is_here =
        |name: &&String| *name == host_name || is_short_for(name, host_name) || is_short_for(host_name, name);
    let here = hosts.iter().map(|host| &host.name).find(is_here).cloned();
    Allocation { scheduler, starter, hosts, here, cpus_per_task: None, ssh_arguments: Vec::new() }
}

/// A line for each slot.
pub fn parse_lsf_file(bytes: &[u8]) -> Result<Vec<Host>> {
    hosts::parse_lines(bytes, lsf_slot)
}

/// `nodeA 6,70`: one rank and its CPUs. NUMA nodes and a memory policy may follow.
fn lsf_slot(line: &str) -> Result<Host> {
    let mut words = line.split_whitespace();
    let name = checked_name(words.next().unwrap_or_default())?;
    let cpus = words.next().map(parse_cpus).transpose()?.unwrap_or_default();
    Ok(Host { name, slots: 1, granted: cpus.len().max(1) as u32, slot_cpus: vec![cpus], ..Host::default() })
}

/// `nodeA 4 nodeB 2`.
fn lsf_pairs(list: &str) -> Result<Vec<Host>> {
    let host = |pair: &[&str]| {
        let slots = count(pair.get(1).unwrap_or(&""))?;
        Ok(Host { name: checked_name(pair[0])?, slots, granted: slots, ..Host::default() })
    };
    list.split_whitespace().collect::<Vec<_>>().chunks(2).map(host).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(environment: &str) -> Option<Allocation> {
        let pairs = || environment.split(';').filter_map(|pair| pair.split_once('='));
        Scheduler::read(
            &|name| pairs().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned()),
            "b.site.org",
        )
        .unwrap()
        .granted()
    }

    fn slots(allocation: &Allocation) -> Vec<(&str, u32, u32)> {
        allocation.hosts.iter().map(|host| (&*host.name, host.slots, host.granted)).collect()
    }

    #[test]
    fn node_lists_expand() {
        assert_eq!(
            node_list("a,n[08-10,7],r[1-2]x[1-2]y").unwrap().join(" "),
            "a n08 n09 n10 n7 r1x1y r1x2y r2x1y r2x2y"
        );
        for broken in ["n[1-", "n[2-1]", "n[0-99999999999]", "a,,b", "n[]"] {
            assert!(node_list(broken).is_err(), "{broken}");
        }
    }

    #[test]
    fn slurm_gives_its_tasks_as_slots() {
        let job =
            "SLURM_JOB_ID=1;SLURM_JOB_NODELIST=n[1-3];SLURM_JOB_CPUS_PER_NODE=8(x2),4;SLURMD_NODENAME=n1";
        let batch = find(&format!("{job};SLURM_TASKS_PER_NODE=2(x2),1")).unwrap();
        assert_eq!(slots(&batch), [("n1", 2, 8), ("n2", 2, 8), ("n3", 1, 4)]);
        assert_eq!(batch.here.as_deref(), Some("n1"));
        assert_eq!(find(&format!("{job};SLURM_STEP_ID=0")), None);
        assert_eq!(find(&format!("{job};SLURM_STEP_ID=0;SLURM_PTY_PORT=1")).unwrap().here, None);
    }

    #[test]
    fn lsf_falls_back_from_an_empty_affinity_file() {
        let lsf = find("LSB_AFFINITY_HOSTFILE=/dev/null;LSB_MCPU_HOSTS=a 4 b 2 ").unwrap();
        assert_eq!((slots(&lsf), lsf.here.as_deref()), (vec![("a", 4, 4), ("b", 2, 2)], Some("b")));
    }
}
