//! The launcher's own standard streams and signals. Each has a thread, so the main loop never blocks on them.

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use signal_hook::iterator::Signals;

use super::Event;
use crate::protocol::Stream;
use crate::signals;

/// What a pipe holds.
const INPUT_FRAGMENT: usize = 64 << 10;
/// How often a launcher in the background looks whether it has the terminal back.
const BACKGROUND_PAUSE: Duration = Duration::from_millis(200);

/// Writes to the launcher's own `stream`, however long its reader takes.
pub fn write_all(stream: Stream, mut bytes: &[u8]) -> Result<(), Errno> {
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
