//! Taking a crashed thread's stack, and getting it to the user.
//!
//! `mpi-lite run` gets the stack as it is, and names the frames of the crash that ended the job. Under another
//! launcher, the first of a host's ranks to crash in a place does that itself.

use std::fmt::{self, Write};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;
use std::{mem, thread};

use mpi_lite_bootstrap::{Bootstrap, MAX_CRASH};
use rustix::mm::MapFlags;
use rustix::net::{self, AddressFamily, RecvFlags, SocketAddrUnix, SocketType};

use super::fault::Fault;
use crate::child;
use crate::text::{self, Line};
use crate::trace::resolve;

const DEPTH: usize = 64;
const FRAMES_SHOWN: usize = 16;
/// For this long after one rank's report, others of its host that crash in the same place print none.
const CLAIM_TIME: Duration = Duration::from_millis(300);

/// The lines that tell the user about a crash, from what the rank gave [`Bootstrap::report_crash`].
pub fn explain_crash(crash: &str) -> String {
    let (cause, stack) = crash.split_once('\n').unwrap_or((crash, ""));
    let frames = Vec::from_iter(resolve(&[stack])[0].outline().map(ToString::to_string));
    let mut runs = frames.chunk_by(PartialEq::eq);
    let mut text = text::Printable(cause.as_bytes()).to_string();
    for run in runs.by_ref().take(FRAMES_SHOWN) {
        let _ = write!(text, "\n  {}{}", run[0], if run.len() > 1 { ", again and again" } else { "" });
    }
    if runs.next().is_some() { text + "\n  ..." } else { text }
}

/// Text that needs no allocator. A write that does not fit fails.
struct Text<const N: usize> {
    bytes: [u8; N],
    len: usize,
}

impl<const N: usize> Text<N> {
    const EMPTY: Self = Self { bytes: [0; N], len: 0 };

    fn whole_lines(&self) -> &str {
        let text = str::from_utf8(&self.bytes[..self.len]).unwrap_or_default();
        &text[..text.rfind('\n').map_or(0, |end| end + 1)]
    }
}

impl<const N: usize> Write for Text<N> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let space = self.bytes.get_mut(self.len..self.len + text.len()).ok_or(fmt::Error)?;
        space.copy_from_slice(text.as_bytes());
        self.len += text.len();
        Ok(())
    }
}

/// What the copies of the process leave for it, as far as they get. It starts as zeroes.
struct Findings {
    addresses: [usize; DEPTH],
    depth: usize,
    /// The report without names, in case finding them fails.
    plain: Text<MAX_CRASH>,
    is_delivered: bool,
}

pub struct Reporter {
    pub bootstrap: Arc<dyn Bootstrap>,
    /// Such as `rank 1 on node2: `.
    pub who: String,
    pub job_id: u64,
}

impl Reporter {
    /// Runs in the signal handler, so it makes only system calls.
    pub fn report(&self, fault: &mut Fault) {
        let findings = child::map(size_of::<Findings>(), MapFlags::SHARED).map(|it| it.cast::<Findings>());
        if let Some(findings) = findings {
            // SAFETY: zeroes are valid findings. One process at a time uses them, since each waits for its copy.
            let findings = || unsafe { &mut *findings };
            (findings().addresses[0], findings().depth) = (fault.registers()[0], 1);
            child::on_this_stack(|| unwind(fault, findings()));
            child::on_new_stack(|| self.deliver(fault, findings()));
            if findings().is_delivered {
                return;
            } else if findings().plain.len > 0 {
                return print(findings().plain.whole_lines());
            }
        }
        // There is no memory, or no process, for a copy.
        let mut text = Text::<256>::EMPTY;
        let _ = self.headline(&mut text, fault).and_then(|()| writeln!(text, "{fault}"));
        print(text.whole_lines());
    }

    fn headline(&self, out: &mut impl Write, fault: &Fault) -> fmt::Result {
        writeln!(out, "mpi-lite: {}crashed with signal {} ({})", self.who, fault.info.si_signo, fault.name())
    }

    fn deliver(&self, fault: &Fault, findings: &mut Findings) {
        let mut crash = Text::<MAX_CRASH>::EMPTY;
        let _ = writeln!(crash, "{fault}");
        let stack_start = crash.len;
        let _ = text::write(&mut crash, &findings.addresses[..findings.depth]);
        let (crash, stack) = (crash.whole_lines(), &crash.whole_lines()[stack_start..]);
        if !self.bootstrap.report_crash(crash) && self.claims_report(stack) {
            let _ = self.headline(&mut findings.plain, fault);
            let _ = writeln!(findings.plain, "{fault}");
            for line in text::read(stack).take(FRAMES_SHOWN) {
                if let Line::Native(binary, offset) = line {
                    let _ = writeln!(findings.plain, "  {}+{offset:#x}", binary.path);
                }
            }
            // From here on it allocates, which a corrupt heap may not survive.
            let mut named = String::new();
            let _ = self.headline(&mut named, fault);
            print(&(named + &explain_crash(crash) + "\n"));
            findings.is_delivered = true;
            thread::sleep(if self.bootstrap.size() > 1 { CLAIM_TIME } else { Duration::ZERO });
        }
        findings.is_delivered = true;
    }

    /// Claims the right to report `stack` on this host, until this copy of the process ends. If another rank has
    /// it, this waits for that one, since a launcher may end the job as soon as any rank is dead.
    fn claims_report(&self, stack: &str) -> bool {
        let (mut hasher, mut name) = (DefaultHasher::new(), Text::<64>::EMPTY);
        (self.job_id, stack).hash(&mut hasher);
        let _ = writeln!(name, "mpi-lite-crash-{:x}", hasher.finish());
        let address = SocketAddrUnix::new_abstract_name(name.whole_lines().trim_end().as_bytes());
        let (Ok(address), Ok(socket)) = (address, net::socket(AddressFamily::UNIX, SocketType::STREAM, None))
        else {
            return true;
        };
        if net::bind(&socket, &address) != Err(rustix::io::Errno::ADDRINUSE) {
            let _ = net::listen(&socket, i32::MAX);
            mem::forget(socket);
            return true;
        }
        // The rank with the claim may be about to listen. It accepts no connection,
        // so this one ends when that rank's copy does.
        thread::sleep(CLAIM_TIME / 4);
        let _ =
            net::connect(&socket, &address).and_then(|()| net::recv(&socket, &mut [0], RecvFlags::empty()));
        false
    }
}

/// Notes each frame as soon as it is found, since a smashed stack may crash the unwinder.
fn unwind(fault: &mut Fault, findings: &mut Findings) {
    // SAFETY: this is a copy of the process, with one thread.
    unsafe {
        fault.undo_bad_call();
        let (start, mut has_begun) = (fault.registers()[0], false);
        backtrace::trace_unsynchronized(|frame| {
            // The handler's own frames come first. The interrupted frame gives an exact address, not a return address.
            let (address, is_caller) = (frame.ip().addr(), has_begun);
            has_begun = is_caller || address == start;
            if has_begun && address != 0 && (is_caller || address != findings.addresses[0]) {
                (&raw mut findings.addresses[findings.depth])
                    .write_volatile(address - usize::from(is_caller));
                (&raw mut findings.depth).write_volatile(findings.depth + 1);
            }
            findings.depth < DEPTH
        });
    }
}

/// One write, and no lock.
fn print(text: &str) {
    // SAFETY: the text has that length. The process is about to die, and should not die of a broken pipe.
    unsafe {
        libc::signal(libc::SIGPIPE, libc::SIG_IGN);
        libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len());
    }
}
