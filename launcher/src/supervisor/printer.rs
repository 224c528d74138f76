//! The thread that prints the ranks' output and the launcher's own lines. A stuck reader stalls only this thread.

use std::collections::HashMap;
use std::sync::mpsc::{Receiver, Sender};
use std::{io, mem, thread};

use rustix::io::Errno;

use super::Event;
use super::files::Files;
use super::terminal::write_all;
use crate::agent::OUTPUT_WINDOW;
use crate::protocol::Stream;

/// Output is acknowledged in portions of this size, since `srun` copies each command to every host.
const OUTPUT_PORTION: usize = OUTPUT_WINDOW / 4;

/// Something to print.
pub enum Text {
    Output {
        host: usize,
        rank: u32,
        stream: Stream,
        bytes: Vec<u8>,
    },
    /// From now on, output goes to these.
    Files(Files),
    /// The launcher's own lines.
    Note(String),
    /// Nothing follows. If the caller will print a cause, standard error is left at the start of a line.
    End {
        failed: bool,
    },
}

/// Starts the thread. It ends after [`Text::End`].
pub fn start(texts: Receiver<Text>, tagged: bool, events: Sender<Event>) -> io::Result<()> {
    let printer = Printer { tagged, events, files: None, unfinished: [None; 2], printed: HashMap::new() };
    thread::Builder::new().spawn(move || printer.run(texts))?;
    Ok(())
}

struct Printer {
    tagged: bool,
    events: Sender<Event>,
    files: Option<Files>,
    /// For each stream, the rank whose line is unfinished.
    unfinished: [Option<u32>; 2],
    /// By host, the bytes that have been printed and not yet acknowledged.
    printed: HashMap<usize, usize>,
}

impl Printer {
    fn run(mut self, texts: Receiver<Text>) {
        for text in texts {
            match text {
                Text::Output { host, rank, stream, bytes } => {
                    self.print_output(rank, stream, &bytes);
                    self.acknowledge(host, bytes.len());
                }
                Text::Files(files) => self.files = Some(files),
                Text::Note(note) => self.print_own(&format!("mpi-lite: {}\n", note.trim_end())),
                Text::End { failed } => {
                    if failed {
                        self.print_own("");
                    }
                    return self.tell(Event::AllPrinted);
                }
            }
        }
    }

    fn print_output(&mut self, rank: u32, stream: Stream, bytes: &[u8]) {
        if let Some(files) = &self.files {
            if let Err(error) = files.append(rank, stream, bytes) {
                self.tell(Event::PrintFailed { status: 1, cause: error.to_string() });
            }
            if !files.copies {
                return;
            }
        }
        let unfinished = (!bytes.ends_with(b"\n")).then_some(rank);
        let before = mem::replace(&mut self.unfinished[stream as usize], unfinished);
        let written =
            if self.tagged { write_all(stream, &tag(rank, bytes, before)) } else { write_all(stream, bytes) };
        if let Err((status, cause)) = written.map_err(explain) {
            self.tell(Event::PrintFailed { status, cause });
        }
    }

    /// Wakes the main loop once for each portion, and not for each line.
    fn acknowledge(&mut self, host: usize, count: usize) {
        let printed = self.printed.entry(host).or_default();
        *printed += count;
        if *printed >= OUTPUT_PORTION {
            let count = mem::take(printed);
            self.tell(Event::Printed { host, count });
        }
    }

    /// Writes `text` to standard error, at the start of a line.
    fn print_own(&mut self, text: &str) {
        let newline = if self.unfinished[Stream::Err as usize].take().is_some() { "\n" } else { "" };
        let _ = write_all(Stream::Err, format!("{newline}{text}").as_bytes());
    }

    fn tell(&self, event: Event) {
        let _ = self.events.send(event);
    }
}

/// The status and the cause with which a failed write ends the job.
fn explain(error: Errno) -> (u8, String) {
    match error {
        // As any command would, when `head` has seen enough.
        Errno::PIPE => (128 + libc::SIGPIPE as u8, "the job's output was closed".to_owned()),
        _ => (1, format!("cannot write the job's output: {error}")),
    }
}

/// Puts the rank before each line. `unfinished` is the rank that the current line belongs to.
fn tag(rank: u32, bytes: &[u8], mut unfinished: Option<u32>) -> Vec<u8> {
    let (label, mut tagged) = (format!("[{rank}] "), Vec::new());
    if unfinished.is_some_and(|other| other != rank) {
        tagged.push(b'\n');
    }
    for line in bytes.split_inclusive(|&byte| byte == b'\n') {
        if unfinished.take() != Some(rank) {
            tagged.extend(label.as_bytes());
        }
        tagged.extend(line);
    }
    tagged
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_gets_the_tag_of_its_own_rank() {
        assert_eq!(tag(1, b"a\nb", None), b"[1] a\n[1] b");
        assert_eq!(tag(1, b"c\nd\n", Some(1)), b"c\n[1] d\n");
        assert_eq!(tag(2, b"e\n", Some(1)), b"\n[2] e\n");
    }
}
