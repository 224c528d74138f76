//! The launcher's own standard streams and signals. Each has a thread, so a stuck reader stalls nothing else.

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::mpsc::{self, Sender};
use std::time::Duration;
use std::{mem, thread};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use signal_hook::iterator::Signals;

use super::Event;
use super::files::Files;
use crate::protocol::Stream;
use crate::signals;

/// What a pipe holds.
const INPUT_FRAGMENT: usize = 64 << 10;
/// How often a launcher in the background looks whether it has the terminal back.
const BACKGROUND_PAUSE: Duration = Duration::from_millis(200);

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

/// Starts the thread that prints.
pub fn printer(tagged: bool, events: Sender<Event>) -> io::Result<Sender<Text>> {
    let (sender, texts) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        // For each stream, the rank whose line is unfinished.
        let mut unfinished: [Option<u32>; 2] = [None; 2];
        let mut files: Option<Files> = None;
        for text in texts {
            let fresh_line = if unfinished[Stream::Err as usize].is_some() { "\n" } else { "" };
            let event = match text {
                Text::Output { host, rank, stream, bytes } => {
                    let saved = files.iter().try_for_each(|files| files.append(rank, stream, &bytes));
                    let (count, mut failure) = (bytes.len(), saved.err().map(|error| (1, error.to_string())));
                    if files.as_ref().is_none_or(|files| files.copies) {
                        let before = mem::replace(
                            &mut unfinished[stream as usize],
                            Some(rank).filter(|_| !bytes.ends_with(b"\n")),
                        );
                        let shown =
                            write_all(stream, &if tagged { tag(rank, &bytes, before) } else { bytes });
                        failure = failure.or(shown.err().map(explain));
                    }
                    Event::Printed { host, count, failure }
                }
                Text::Files(created) => {
                    files = Some(created);
                    continue;
                }
                Text::Note(note) => {
                    unfinished[Stream::Err as usize] = None;
                    let _ = write_all(
                        Stream::Err,
                        format!("{fresh_line}mpi-lite: {}\n", note.trim_end()).as_bytes(),
                    );
                    continue;
                }
                Text::End { failed } => {
                    let _ = write_all(Stream::Err, if failed { fresh_line.as_bytes() } else { b"" });
                    Event::AllPrinted
                }
            };
            let _ = events.send(event);
        }
    })?;
    Ok(sender)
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

fn write_all(stream: Stream, mut bytes: &[u8]) -> Result<(), Errno> {
    let (stdout, stderr) = (io::stdout(), io::stderr());
    let to = if stream == Stream::Out { stdout.as_fd() } else { stderr.as_fd() };
    while !bytes.is_empty() {
        bytes = &bytes[blocking(to, PollFlags::OUT, || rustix::io::write(to, bytes))?..];
    }
    Ok(())
}

/// Whether a line can go to standard error without waiting.
pub fn has_space_for_errors() -> bool {
    poll(&mut [PollFd::new(&io::stderr(), PollFlags::OUT)], Some(&Timespec::default())) != Ok(0)
}

/// Waits even if another process has made the shared descriptor non-blocking.
fn blocking(
    fd: BorrowedFd<'_>,
    ready: PollFlags,
    mut call: impl FnMut() -> Result<usize, Errno>,
) -> Result<usize, Errno> {
    loop {
        match call() {
            Err(Errno::AGAIN | Errno::INTR) => drop(poll(&mut [PollFd::new(&fd, ready)], None)),
            done => return done,
        }
    }
}

/// Starts the thread that reads standard input: one fragment at once, and one for each `()` that it is sent.
pub fn reader(events: Sender<Event>) -> io::Result<Sender<()>> {
    let (sender, wanted) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        // Reading the terminal from the background now fails, instead of stopping the launcher.
        signals::mask(libc::SIG_BLOCK, libc::SIGTTIN);
        let (stdin, mut fragment) = (io::stdin(), vec![0; INPUT_FRAGMENT]);
        loop {
            let count = match blocking(stdin.as_fd(), PollFlags::IN, || {
                rustix::io::read(&stdin, &mut fragment[..])
            }) {
                Err(Errno::IO) if stdin.is_terminal() => {
                    thread::sleep(BACKGROUND_PAUSE);
                    continue;
                }
                read => read.unwrap_or(0),
            };
            if events.send(Event::Input(fragment[..count].to_vec())).is_err()
                || count == 0
                || wanted.recv().is_err()
            {
                return;
            }
        }
    })?;
    Ok(sender)
}

/// Starts the thread that turns signals into events.
pub fn catch_signals(events: Sender<Event>) -> io::Result<()> {
    let mut signals = Signals::new(signals::for_the_job())?;
    thread::Builder::new()
        .spawn(move || signals.forever().try_for_each(|signal| events.send(Event::Signal(signal))))?;
    Ok(())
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
