//! The figures as rank 0 collects and prints them.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use serde_json::{Map, Value, json};

use crate::catalogue::{Column, TAIL};
use crate::progress::Progress;
use crate::{Format, Plan, Result, plot};

/// The widths of OSU's columns.
const SIZE_WIDTH: usize = 10;
const FIGURE_WIDTH: usize = 18;

/// The figures over one set of transports: a row for each size.
struct Series {
    transport: String,
    rows: Vec<Vec<f64>>,
}

pub struct Report<'a> {
    plan: &'a Plan,
    ranks: u32,
    sizes: Vec<usize>,
    columns: Vec<Column>,
    series: Vec<Series>,
    /// Rows of the table that have been printed.
    printed: usize,
    /// While it shows, the table waits.
    progress: Option<Progress>,
}

impl<'a> Report<'a> {
    pub fn new(plan: &'a Plan, ranks: u32) -> Result<Self> {
        if let Some(path) = &plan.plot {
            // A bad path is better found before the measurements than after.
            File::options().create(true).append(true).open(path).map_err(cannot_write(path))?;
        }
        let (sizes, name) = (plan.sizes(), plan.benchmark.name);
        let columns = [plan.benchmark.columns, if plan.tail { &TAIL } else { &[] }].concat();
        let progress =
            plan.terminal.as_ref().and_then(|at| Progress::new(at, name, sizes.len() * plan.series()));
        Ok(Self { plan, ranks, sizes, columns, series: Vec::new(), printed: 0, progress })
    }

    pub fn begin_series(&mut self, transport: String) {
        self.series.push(Series { transport, rows: Vec::new() });
    }

    /// Takes the figures of the next size.
    pub fn add(&mut self, figures: Vec<f64>) -> Result<()> {
        self.series.last_mut().expect("a series has begun").rows.push(figures);
        if let Some(progress) = &mut self.progress {
            progress.step();
        } else if self.plan.format == Format::Table && self.series.len() == self.plan.series() {
            print(&self.rest_of_table())?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.progress = None;
        if let Some(path) = &self.plan.plot {
            fs::write(path, self.svg()?).map_err(cannot_write(path))?;
        }
        print(&match self.plan.format {
            Format::Table => self.rest_of_table(),
            Format::Csv => self.csv(),
            Format::Json => format!("{:#}\n", self.json()),
        })
    }

    fn has_sizes(&self) -> bool {
        self.plan.benchmark.sizes.is_some()
    }

    /// The lines that every series has figures for, and that have not been printed.
    fn rest_of_table(&mut self) -> String {
        let heading = |series: &Series, (heading, _): &Column| match self.series.len() {
            1 => heading.to_string(),
            _ => format!("{} {heading}", series.transport),
        };
        let headings: Vec<_> = (self.series.iter())
            .flat_map(|series| self.columns.iter().map(move |column| heading(series, column)))
            .collect();
        let line = |first: &str, cells: &[String], check: &str| {
            let cell = |(cell, heading): (&String, &String)| {
                format!("{cell:>0$}", FIGURE_WIDTH.max(heading.len() + 2))
            };
            let check = if self.plan.validate { format!("{check:>FIGURE_WIDTH$}") } else { String::new() };
            format!(
                "{first:<SIZE_WIDTH$}{}{check}\n",
                cells.iter().zip(&headings).map(cell).collect::<String>()
            )
        };

        let mut text = String::new();
        if self.printed == 0 {
            let transports: Vec<_> = self.series.iter().map(|series| series.transport.as_str()).collect();
            text += &format!("# mpi-lite {}: {}\n", self.plan.benchmark.name, self.plan.benchmark.about);
            text += &format!("# Ranks: {}\n# Transport: {}\n", self.ranks, transports.join(", "));
            text += &line(if self.has_sizes() { "# Size" } else { "#" }, &headings, "Validation");
        }
        let complete = self.series.last().map_or(0, |series| series.rows.len());
        for row in self.printed..complete {
            let figures = self.series.iter().flat_map(|series| &series.rows[row]);
            let size = if self.has_sizes() { self.sizes[row].to_string() } else { String::new() };
            text += &line(&size, &figures.map(|figure| format!("{figure:.2}")).collect::<Vec<_>>(), "Pass");
        }
        self.printed = complete;
        text
    }

    /// The keys and values of each measurement, in order of transport and size.
    fn records(&self) -> Vec<Vec<(&'static str, Value)>> {
        let record = |series: &Series, size: usize, figures: &[f64]| {
            let size = self.has_sizes().then(|| ("size", json!(size)));
            let rounded = figures.iter().map(|figure| json!((figure * 1e4).round() / 1e4));
            let figures = self.columns.iter().map(|&(_, key)| key).zip(rounded);
            [("transport", json!(series.transport))].into_iter().chain(size).chain(figures).collect()
        };
        let of_series = |series| {
            let Series { rows, .. }: &Series = series;
            self.sizes.iter().zip(rows).map(move |(&size, figures)| record(series, size, figures))
        };
        self.series.iter().flat_map(of_series).collect()
    }

    fn svg(&self) -> Result<String> {
        let benchmark = self.plan.benchmark;
        let lines = self.series.iter().map(|series| {
            let figures = series.rows.iter().map(|row| row[benchmark.plotted]);
            plot::Line {
                label: &series.transport,
                figures: self.sizes.iter().copied().zip(figures).collect(),
            }
        });
        let title = format!("mpi-lite {}, {} ranks", benchmark.name, self.ranks);
        plot::draw(&title, self.columns[benchmark.plotted].0, &Vec::from_iter(lines))
    }

    fn csv(&self) -> String {
        let records = self.records();
        let line = |cells: Vec<String>| cells.join(",") + "\n";
        let bare =
            |(_, value): &(&str, Value)| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let heading = line(records[0].iter().map(|(key, _)| key.to_string()).collect());
        heading + &records.iter().map(|record| line(record.iter().map(bare).collect())).collect::<String>()
    }

    fn json(&self) -> Value {
        let object = |record: Vec<(&str, Value)>| {
            record.into_iter().map(|(key, value)| (key.to_owned(), value)).collect::<Map<_, _>>()
        };
        json!({
            "benchmark": self.plan.benchmark.name,
            "version": env!("CARGO_PKG_VERSION"),
            "ranks": self.ranks,
            "validated": self.plan.validate,
            "results": self.records().into_iter().map(object).collect::<Vec<_>>(),
        })
    }
}

fn cannot_write(path: &Path) -> impl Fn(io::Error) -> String {
    move |error| format!("cannot write {}: {error}", path.display())
}

fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
