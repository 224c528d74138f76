//! The PMI-1 client, for `mpi-lite run`, Hydra and `srun --mpi=pmi2`.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};

use crate::process::{self, Stall};
use crate::wire::{self, Line};
use crate::{Bootstrap, Error, MAX_CRASH, MAX_VALUE, Notice, Result, Settings, check_entry, exit_status};

/// Bytes of a value in one request. Slurm cuts a line at 1024 bytes, whatever limits it reports.
const FRAGMENT: usize = 320;
/// The first letter of a fragment says whether another follows.
const MORE: char = 'm';
const LAST: char = 'z';
const STALL_ADVICE: &str =
    "A rank is slow to get there, or the launcher is stuck; `mpi-lite run` would name the rank.";

/// A rank's end of the connection.
pub struct Client {
    socket: OwnedFd,
    /// Held from a request to its reply.
    inbox: Mutex<Inbox>,
    rank: u32,
    size: u32,
    app_number: u32,
    store: String,
    /// The launcher is `mpi-lite run`, which reports stalls and aborts itself.
    native: bool,
    stall: Stall,
}

#[derive(Default)]
struct Inbox {
    received: Vec<u8>,
    asked_to_describe: bool,
    finalized: bool,
}

impl Client {
    /// Does the handshake with the server at the other end of `socket`.
    pub fn connect(socket: OwnedFd, rank: u32, size: u32, settings: &Settings) -> Result<Self> {
        let stall = Stall::new(rank, settings, STALL_ADVICE);
        let inbox = Mutex::default();
        let mut client =
            Self { socket, inbox, rank, size, app_number: 0, store: "job".into(), native: false, stall };
        let handshake = client.ask("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init")?;
        client.native = handshake.field("server") == Some("mpi-lite");
        // Our server's first reply holds everything, which saves two round trips.
        let program = if client.native {
            handshake
        } else {
            let store = client.ask("cmd=get_my_kvsname", "my_kvsname")?;
            client.store = store.field("kvsname").unwrap_or_default().to_owned();
            client.ask("cmd=get_appnum", "appnum")?
        };
        // Slurm says -1.
        client.app_number = program.field("appnum").and_then(|number| number.parse().ok()).unwrap_or(0);
        Ok(client)
    }

    /// A request that must succeed.
    fn ask(&self, request: &str, expected: &'static str) -> Result<Line> {
        let reply = self.exchange(request, Some(self.stall), "waiting for the launcher's PMI server")?;
        check(reply, expected)
    }

    fn exchange(&self, request: &str, stall: Option<Stall>, step: &str) -> Result<Line> {
        let mut inbox = self.inbox.lock().unwrap_or_else(PoisonError::into_inner);
        wire::send(&self.socket, request).map_err(lost)?;
        let mut stall = stall.filter(|_| !self.native);
        loop {
            if let Some(reply) = self.receive(&mut inbox, stall.map(|stall| stall.patience))? {
                return Ok(reply);
            }
            if let Some(stall) = stall.take() {
                stall.report(step);
            }
        }
    }

    /// The next reply, or `None` once `patience` is over.
    fn receive(&self, inbox: &mut Inbox, patience: Option<Duration>) -> Result<Option<Line>> {
        let deadline = patience.map(|patience| Instant::now() + patience);
        loop {
            while let Some(line) = Line::take(&mut inbox.received)? {
                if line.command() != "describe" {
                    return Ok(Some(line));
                }
                inbox.asked_to_describe = true;
            }
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let left = left.and_then(|left| Timespec::try_from(left).ok());
            let mut bytes = [0; 2048];
            let outcome = match poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], left.as_ref()) {
                Ok(0) => return Ok(None),
                Ok(_) => recv(&self.socket, &mut bytes, RecvFlags::DONTWAIT),
                Err(error) => Err(error),
            };
            match outcome {
                Ok((0, _)) => {
                    return Err(lost(io::Error::new(ErrorKind::UnexpectedEof, "it closed the connection")));
                }
                Ok((count, _)) => inbox.received.extend(&bytes[..count]),
                Err(Errno::INTR | Errno::AGAIN) => {}
                Err(error) => return Err(lost(error.into())),
            }
        }
    }
}

fn lost(source: io::Error) -> Error {
    Error::Io { what: "lost the launcher", source }
}

fn check(reply: Line, expected: &'static str) -> Result<Line> {
    if reply.command() == expected && reply.succeeded() {
        return Ok(reply);
    }
    Err(Error::Pmi { reply: reply.text().to_owned(), expected })
}

fn encode(bytes: &[u8]) -> String {
    hex::encode(&bytes[..bytes.len().min(MAX_VALUE)])
}

impl Bootstrap for Client {
    fn rank(&self) -> u32 {
        self.rank
    }

    fn size(&self) -> u32 {
        self.size
    }

    fn app_number(&self) -> u32 {
        self.app_number
    }

    fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        check_entry(key, value)?;
        let last = value.len().saturating_sub(1) / FRAGMENT;
        for index in 0..=last {
            let fragment = encode(&value[index * FRAGMENT..value.len().min((index + 1) * FRAGMENT)]);
            let (store, rank, mark) = (&self.store, self.rank, if index == last { LAST } else { MORE });
            let request = format!("cmd=put kvsname={store} key={key}-{rank}-{index} value={mark}{fragment}");
            self.ask(&request, "put_result")?;
        }
        Ok(())
    }

    fn barrier(&self, step: &str) -> Result<()> {
        let named = if self.native { format!(" step={}", encode(step.as_bytes())) } else { String::new() };
        let reply = self.exchange(&format!("cmd=barrier_in{named}"), self.stall.in_barrier(), step)?;
        check(reply, "barrier_out").map(drop)
    }

    fn get(&self, rank: u32, key: &str) -> Result<Vec<u8>> {
        check_entry(key, &[])?;
        let owner = if self.native { format!(" owner={rank}") } else { String::new() };
        let mut value = Vec::new();
        for index in 0..MAX_VALUE.div_ceil(FRAGMENT) {
            let request = format!("cmd=get kvsname={} key={key}-{rank}-{index}{owner}", self.store);
            let reply = self.exchange(&request, Some(self.stall), "fetching a peer's address")?;
            let fragment = reply.field("value").filter(|_| reply.succeeded()).unwrap_or_default();
            let Some(Ok(bytes)) = fragment.strip_prefix([MORE, LAST]).map(hex::decode) else { break };
            value.extend(bytes);
            if fragment.starts_with(LAST) {
                return Ok(value);
            }
        }
        Err(Error::Unpublished { rank, key: key.to_owned() })
    }

    fn notice(&self) -> Option<Notice> {
        let mut inbox = self.inbox.try_lock().ok().filter(|inbox| !inbox.finalized)?;
        match self.receive(&mut inbox, Some(Duration::ZERO)) {
            Ok(_) => std::mem::take(&mut inbox.asked_to_describe).then_some(Notice::Describe),
            Err(_) => Some(Notice::Ended),
        }
    }

    fn describe(&self, state: &[u8]) {
        if self.native {
            let _turn = self.inbox.lock();
            // A lost launcher shows in the next notice.
            let _ = wire::send(&self.socket, &format!("cmd=state value={}", encode(state)));
        }
    }

    fn report_crash(&self, crash: &str) -> bool {
        const START: &[u8] = b"cmd=crash value=";
        let mut line = [b'\n'; START.len() + 2 * MAX_CRASH + 1];
        let end = START.len() + 2 * crash.len();
        line[..START.len()].copy_from_slice(START);
        self.native
            && crash.len() <= MAX_CRASH
            && hex::encode_to_slice(crash, &mut line[START.len()..end]).is_ok()
            && send(&self.socket, &line[..=end], SendFlags::NOSIGNAL) == Ok(end + 1)
    }

    fn finalize(&self) -> Result<()> {
        self.inbox.lock().unwrap_or_else(PoisonError::into_inner).finalized = true;
        self.ask("cmd=finalize", "finalize_ack").map(drop)
    }

    // It takes no lock: another thread may hold it in a barrier that will never end.
    fn abort(&self, status: i32, message: &str) -> ! {
        let request = format!("cmd=abort exitcode={}", exit_status(status));
        let with_message = format!("{request} message={}", encode(message.as_bytes()));
        if self.native {
            // The launcher answers with SIGTERM, which must not cut the flush short.
            process::with_signals_blocked(|| {
                if wire::send(&self.socket, &with_message).is_err() {
                    process::announce_abort(self.rank, message);
                }
                process::exit(status)
            })
        }
        process::announce_foreign_abort(self.rank, status, message);
        let _ = wire::send(&self.socket, &request);
        process::exit(status)
    }
}
