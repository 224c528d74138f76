//! A progress bar. It is drawn between measurements, so it needs no thread and disturbs none.

use std::fs::File;
use std::io::Write;
use std::path::Path;

const WIDTH: usize = 30;
const ERASE_LINE: &str = "\r\x1b[K";

pub struct Progress {
    terminal: File,
    label: &'static str,
    steps: usize,
    done: usize,
}

impl Progress {
    /// `None` if the terminal cannot be opened.
    pub fn new(terminal: &Path, label: &'static str, steps: usize) -> Option<Self> {
        let mut bar =
            Self { terminal: File::options().append(true).open(terminal).ok()?, label, steps, done: 0 };
        bar.draw();
        Some(bar)
    }

    pub fn step(&mut self) {
        self.done += 1;
        self.draw();
    }

    /// Leaves the cursor at the start of the line, so that an error overwrites the bar.
    fn draw(&mut self) {
        let (label, done, steps) = (self.label, self.done, self.steps);
        let line =
            format!("{ERASE_LINE}{label} [{:-<WIDTH$}] {done}/{steps}\r", "#".repeat(WIDTH * done / steps));
        let _ = self.terminal.write_all(line.as_bytes());
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        let _ = self.terminal.write_all(ERASE_LINE.as_bytes());
    }
}
