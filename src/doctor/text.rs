//! The reports as text: facts first, and last what to do.

use std::collections::{BTreeMap, BTreeSet};

use clap::builder::styling::{AnsiColor, Style};
use mpi_lite::transport::bootstrap::ranges;

use super::checkup::{Checkup, Path};
use super::finding::{Finding, Level};
use super::host::{Host, Limit, Verdict};
use super::program::{Flavour, Program};

const BOLD: Style = Style::new().bold();
/// Past this many paths, only the slowest are shown.
const MOST_PATHS: usize = 40;
/// How many addresses or devices are shown with one reason for skipping them. libfabric offers dozens.
const MOST_ALIKE: usize = 8;
/// Calls on one line, so that it fits a terminal.
const CALLS_PER_LINE: usize = 4;

/// Rows of cells, with the columns lined up.
fn align(rows: Vec<Vec<String>>) -> Vec<String> {
    let width = |column| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.chars().count()).max()
    };
    let widths: Vec<_> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// Lines with a label beside the first.
fn section(label: &str, lines: impl IntoIterator<Item = String>) -> String {
    let labels = std::iter::once(label).chain(std::iter::repeat(""));
    labels.zip(lines).map(|(label, line)| format!("  {label:12}{line}\n")).collect()
}

fn limit(limit: &Limit) -> Vec<String> {
    let amount = |amount: Option<u64>| match amount {
        None => "unlimited".to_owned(),
        Some(bytes) if limit.in_bytes && bytes >= 10 << 20 => format!("{} MiB", bytes >> 20),
        Some(bytes) if limit.in_bytes => format!("{} KiB", bytes >> 10),
        Some(count) => count.to_string(),
    };
    let hard =
        if limit.hard == limit.soft { String::new() } else { format!(", hard limit {}", amount(limit.hard)) };
    vec![format!("{} (ulimit -{})", limit.name, limit.ulimit), amount(limit.soft) + &hard]
}

fn verdicts(verdicts: &[Verdict]) -> Vec<String> {
    let row = |it: &Verdict| {
        [Some(&it.name), it.address.as_ref(), Some(&it.verdict)].into_iter().flatten().cloned().collect()
    };
    let (mut rows, mut counts) = (Vec::new(), BTreeMap::<&str, usize>::new());
    for it in verdicts {
        let count = counts.entry(&it.verdict).or_default();
        *count += 1;
        rows.extend((it.used || *count <= MOST_ALIKE).then(|| row(it)));
    }
    let (hidden, mut lines) = (verdicts.len() - rows.len(), align(rows));
    lines.extend(
        (hidden > 0).then(|| format!("and {hidden} more, skipped for the same reasons; --json has all")),
    );
    lines
}

fn sections(host: &Host) -> [(&'static str, Vec<String>); 8] {
    let quota = host.cpu_quota.map(|quota| format!(", with the time of {quota}")).unwrap_or_default();
    let settings = host.settings.iter().map(|(name, setting)| {
        vec![
            name.clone(),
            if setting.is_default { format!("unset: {}", setting.value) } else { setting.value.clone() },
        ]
    });
    [
        ("system", vec![host.system.clone()]),
        ("CPUs", vec![format!("{} allowed: {}{quota}", host.cpus.len(), ranges(host.cpus.iter().copied()))]),
        ("limits", align(host.limits.iter().map(limit).collect())),
        ("settings", align(settings.collect())),
        ("libfabric", host.fabric_settings.clone()),
        ("transports", verdicts(&host.transports)),
        ("interfaces", verdicts(&host.interfaces)),
        ("RDMA", verdicts(&host.rdma_devices)),
    ]
}

/// The first host in full, and of the others what differs from it.
pub fn hosts(checkup: &Checkup) -> String {
    let mut text = format!("{BOLD}mpi-lite {}{BOLD:#}\n", checkup.version);
    text +=
        &(section("build", [checkup.build.to_owned()]) + &section("launcher", [checkup.launcher.clone()]));
    let first = sections(&checkup.hosts[0]);
    for (index, host) in checkup.hosts.iter().enumerate() {
        let ranks = match host.ranks[..] {
            [] => String::new(),
            [rank] => format!(", rank {rank}"),
            _ => format!(", ranks {}", ranges(host.ranks.iter().copied())),
        };
        let (mut body, mut same) = (String::new(), Vec::new());
        for ((label, lines), (_, model)) in sections(host).into_iter().zip(&first) {
            match lines {
                _ if index > 0 && lines == *model => same.extend((!lines.is_empty()).then_some(label)),
                _ if index > 0 && lines.is_empty() => body += &section(label, ["none".to_owned()]),
                _ => body += &section(label, lines),
            }
        }
        let same = (!same.is_empty()).then(|| format!("{} as on {}", same.join(", "), checkup.hosts[0].name));
        text += &format!("\n{BOLD}{}{BOLD:#}{ranks}\n{body}{}", host.name, section("the rest", same));
    }
    text
}

pub fn paths(paths: &[Path]) -> String {
    let mut shown: Vec<_> = paths.iter().collect();
    let mut title = format!("\n{BOLD}paths{BOLD:#}");
    if paths.is_empty() {
        return title + "\n  A job of one rank has none.\n";
    } else if paths.len() > MOST_PATHS {
        shown.sort_by(|one, other| one.slower_mb_per_s().total_cmp(&other.slower_mb_per_s()));
        shown.sort_by_key(|path| path.first_fault().is_none());
        shown.truncate(MOST_PATHS);
        title += &format!(": the worst {MOST_PATHS} of {}; --json has all", paths.len());
    }
    let row = |path: &Path| {
        let share =
            |port: f64| format!("{:.0}% of {} Gbit/s", 100.0 * path.slower_mb_per_s() / port, port / 125.0);
        let [from, to] =
            path.links.each_ref().map(|end| Vec::from_iter(end.iter().map(|link| &*link.name)).join(" + "));
        vec![
            path.name(),
            path.transport.clone(),
            format!("latency {:8.2} us", path.latency_us),
            format!(
                "bandwidth {:8.1} MB/s, back {:8.1}",
                path.bandwidth_mb_per_s, path.bandwidth_back_mb_per_s
            ),
            path.first_fault().map_or("data right".to_owned(), |(kind, _)| format!("WRONG DATA ({kind})")),
            path.port_mb_per_s.map(share).unwrap_or_default(),
            if from == to { from } else { format!("{from} to {to}") },
        ]
    };
    let kinds = Vec::from_iter(paths[0].checks.iter().map(|check| &*check.kind)).join(", ");
    let rows = align(shown.into_iter().map(row).collect()).join("\n  ");
    format!("{title}\n  {rows}\n  Every byte was checked, each way and both at once: {kinds}.\n")
}

pub fn program(program: &Program) -> String {
    let mut text = format!("{BOLD}{}{BOLD:#}\n", program.program);
    text += &section("built for", [program.built_for.name().to_owned()]);
    let links = program.mpi_libraries.iter().map(|link| {
        let whose = if link.is_mpi_lite { "mpi-lite" } else { "not mpi-lite" };
        let place = link.file.as_ref().map_or("not found".to_owned(), |file| format!("{file} ({whose})"));
        format!("{}, for {}: {place}", link.name, link.needed_by)
    });
    text += &section("loads", links);

    let (inside, outside) = (program.calls_in_subset.len(), &program.calls_outside_subset);
    let count = match program.built_for {
        Flavour::Static => Some("cannot be told from the code of the MPI that is linked in".to_owned()),
        _ if inside + outside.len() == 0 => None,
        _ if outside.is_empty() => Some(format!("{inside}, all in the subset")),
        _ => Some(format!("{inside} in the subset, {} outside it", outside.len())),
    };
    text += &section("calls", count);
    let mut areas = BTreeMap::<_, (Vec<&str>, BTreeSet<&str>)>::new();
    for call in outside {
        let (names, callers) = areas.entry(call.area).or_default();
        names.push(&call.name);
        callers.extend(call.called_by.iter().map(String::as_str));
    }
    let lines = areas.into_iter().flat_map(|(area, (names, callers))| {
        let mut lines = vec![format!("{area}, in {}:", Vec::from_iter(callers).join(", "))];
        lines.extend(names.chunks(CALLS_PER_LINE).map(|names| format!("  {}", names.join(" "))));
        lines
    });
    text + &section("outside", lines)
}

pub(super) fn findings(findings: &[Finding]) -> String {
    let style = |colour: AnsiColor| colour.on_default().bold();
    let mut findings: Vec<_> = findings.iter().collect();
    findings.sort_by_key(|finding| finding.level);
    let line = |finding: &Finding| {
        let (style, level) = match finding.level {
            Level::Problem => (style(AnsiColor::Red), "problem"),
            Level::Warning => (style(AnsiColor::Yellow), "warning"),
        };
        let place = match &finding.hosts[..] {
            [] => String::new(),
            [first, _, _, _, ..] => format!(" on {first} and {} more", finding.hosts.len() - 1),
            hosts => format!(" on {}", hosts.join(", ")),
        };
        format!("{style}{level}{style:#}{place}: {}\n", finding.message)
    };
    match findings.is_empty() {
        true => format!("{0}No problems found.{0:#}\n", style(AnsiColor::Green)),
        false => findings.into_iter().map(line).collect(),
    }
}
