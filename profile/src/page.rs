//! The profile as one HTML page, with no script and nothing to fetch.

use std::fmt::Write;

use html_escape::encode_text;

use crate::report::{COLUMNS, Report};
use crate::summary::{Bins, Cost};
use crate::units::{bytes, seconds};

/// The side of a chart's square, and the margins that hold its labels, in the units of its SVG.
const SIDE: f64 = 420.0;
const LEFT: f64 = 64.0;
const TOP: f64 = 24.0;
/// How many ranks are labelled along an axis.
const LABELS: u32 = 8;
/// The matrix's colours span this many powers of ten.
const DECADES: u32 = 4;
/// In letters. A command with a wildcard can have megabytes.
const LONGEST_COMMAND: usize = 300;

/// The page for the profile of `command`.
pub fn page(report: &Report, command: &str) -> String {
    let (sentence, late) = report.waited_for();
    let late: String = late.iter().map(|line| format!("<li>{}</li>", encode_text(line))).collect();
    let bins = report.summary.bins;
    let row = match bins.width() {
        1 => "the run of a rank".to_owned(),
        ranks => format!("the mean of {ranks} ranks"),
    };
    let command = match command.char_indices().nth(LONGEST_COMMAND) {
        Some((end, _)) => format!("{}...", &command[..end]),
        None => command.to_owned(),
    };
    format!(
        "{head}<p class=note>{command}</p>\n<h1>{headline}</h1>\n<p>{sentence}</p>\n<ul>{late}</ul>\n\
         <div class=charts>\n<section><h2>Imbalance between ranks</h2>\n\
         <p class=note>Each bar is {row}.</p>\n{loads}</section>\n\
         <section><h2>Who talks to whom</h2>\n\
         <p class=note>Bytes from the row to the column. Point at a cell for its figure.</p>\n{matrix}</section>\n\
         </div>\n<h2>Time by call and site</h2>\n{calls}</html>\n",
        head = include_str!("page.html"),
        command = encode_text(&command),
        headline = report.headline(),
        loads = loads(report),
        matrix = matrix(report),
        calls = calls(report),
    )
}

fn calls(report: &Report) -> String {
    let longest = report.calls.first().map_or(0.0, |call| call.cost.seconds).max(f64::MIN_POSITIVE);
    let row = |class: &str, name: &str, cost: Cost| {
        let (name, figures) = (encode_text(name), report.figures(cost).join("<td>"));
        let width = 100.0 * cost.seconds / longest;
        format!(
            "<tr class={class}><td>{name}<td>{figures}<td class=bar><div style=\"width:{width:.1}%\"></div>\n"
        )
    };
    let mut html = format!("<table>\n<tr><th>call and site<th>{}<th>\n", COLUMNS.join("<th>"));
    for call in &report.calls {
        html += &row("call", &call.name, call.cost);
        html.extend(call.sites.iter().map(|(site, cost)| row("site", site, *cost)));
    }
    html + "</table>\n"
}

fn loads(report: &Report) -> String {
    let (bins, loads) = (report.summary.bins, &report.summary.loads);
    let runs = loads.values().map(|load| (load.inside + load.outside) / f64::from(load.ranks));
    let (longest, step) = (runs.fold(f64::MIN_POSITIVE, f64::max), step(bins));
    let mut svg = text(SIDE, -8.0, "end", &seconds(longest));
    for (&bin, load) in loads {
        let [outside, inside] = [load.outside, load.inside].map(|sum| sum / f64::from(load.ranks));
        let mut title =
            format!("{}: {} outside MPI, {} in MPI", name(bins, bin), seconds(outside), seconds(inside));
        let [outside, inside, most] = [outside, inside, load.most_outside].map(|time| SIDE * time / longest);
        let (top, height) = (step * (f64::from(bin) + 0.08), step * 0.84);
        if load.ranks > 1 {
            let _ = write!(title, "; at most {} outside", seconds(load.most_outside));
        }
        svg += &rectangle("class=own", [0.0, top, outside, height], &title);
        svg += &rectangle("class=mpi", [outside, top, inside, height], &title);
        svg.extend((load.ranks > 1).then(|| rectangle("", [most.min(SIDE) - 1.0, top, 2.0, height], &title)));
    }
    let keys = [("class=own", "outside MPI"), ("class=mpi", "in MPI"), ("", "busiest rank")];
    let keys = keys.iter().take(2 + usize::from(bins.width() > 1));
    chart(bins, &svg, keys.map(|&(style, label)| (style.to_owned(), label.to_owned())).collect())
}

fn matrix(report: &Report) -> String {
    let (bins, traffic) = (report.summary.bins, &report.summary.traffic);
    let (most, step) = (traffic.values().copied().max().unwrap_or(0), step(bins));
    let style = |count: u64| {
        let depth = 1.0 + (count as f64 / most as f64).log10() / f64::from(DECADES);
        format!("class=own opacity={:.2}", 0.18 + 0.82 * depth.max(0.0).powi(2))
    };
    let mut svg = rectangle("fill=none stroke=#8886", [0.0, 0.0, SIDE, SIDE], "");
    for (&(from, to), &count) in traffic {
        let title = format!("{} to {}: {}", name(bins, from), name(bins, to), bytes(count));
        svg += &rectangle(&style(count), [step * f64::from(to), step * f64::from(from), step, step], &title);
    }
    svg.extend(labels(bins).map(|(place, label)| text(place, -8.0, "middle", &label)));
    let keys = (0..DECADES).rev().map(|power| most / 10u64.pow(power)).filter(|&count| count > 0);
    chart(bins, &svg, keys.map(|count| (style(count), bytes(count))).collect())
}

/// Puts the ranks beside `contents`, and a key of styles and their meanings below.
fn chart(bins: Bins, contents: &str, keys: Vec<(String, String)>) -> String {
    let mut svg =
        format!("<svg role=img viewBox=\"-{LEFT} -{TOP} {} {}\">\n", SIDE + LEFT + 16.0, SIDE + TOP + 36.0);
    svg += &text(-8.0, -8.0, "end", "rank");
    svg.extend(labels(bins).map(|(place, label)| text(-8.0, place + 4.0, "end", &label)));
    for (place, (style, label)) in keys.iter().enumerate() {
        let left = SIDE * place as f64 / keys.len() as f64;
        svg += &(rectangle(style, [left, SIDE + 16.0, 14.0, 14.0], "")
            + &text(left + 20.0, SIDE + 28.0, "start", label));
    }
    svg + contents + "</svg>\n"
}

fn step(bins: Bins) -> f64 {
    SIDE / f64::from(bins.count())
}

/// The middle of some bins, each with its first rank.
fn labels(bins: Bins) -> impl Iterator<Item = (f64, String)> {
    let shown = (0..bins.count()).step_by(bins.count().div_ceil(LABELS).max(1) as usize);
    shown.map(move |bin| (step(bins) * (f64::from(bin) + 0.5), bins.members(bin).start.to_string()))
}

fn name(bins: Bins, bin: u32) -> String {
    match bins.members(bin) {
        one if one.len() == 1 => format!("rank {}", one.start),
        many => format!("ranks {}-{}", many.start, many.end - 1),
    }
}

fn text(x: f64, y: f64, anchor: &str, label: &str) -> String {
    format!("<text x={x:.1} y={y:.1} text-anchor={anchor}>{label}</text>\n")
}

fn rectangle(style: &str, [x, y, width, height]: [f64; 4], title: &str) -> String {
    let title = if title.is_empty() { String::new() } else { format!("<title>{title}</title>") };
    format!("<rect {style} x={x:.2} y={y:.2} width={width:.2} height={height:.2}>{title}</rect>\n")
}
