//! The PMI-1 server's end of one rank's connection.

use std::io::{ErrorKind, Read};
use std::os::unix::net::UnixStream;

use mpi_lite_bootstrap::wire::{self, Line};

use super::store::Store;
use crate::protocol::RankEvent;

pub struct Connection {
    /// `None` once the rank has closed its end.
    pub socket: Option<UnixStream>,
    received: Vec<u8>,
    program: usize,
    job_size: u32,
    joined: bool,
}

impl Connection {
    pub fn new(socket: UnixStream, program: usize, job_size: u32) -> Self {
        Self { socket: Some(socket), received: Vec::new(), program, job_size, joined: false }
    }

    /// Answers what the rank has sent, and reports what the launcher must know.
    pub fn serve(&mut self, store: &mut Store, mut report: impl FnMut(RankEvent)) {
        let mut bytes = [0; 4096];
        while let Some(socket) = &mut self.socket {
            match socket.read(&mut bytes) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Ok(0) | Err(_) => self.socket = None,
                Ok(count) => self.received.extend(&bytes[..count]),
            }
            while let Some(request) = Line::take(&mut self.received).transpose() {
                match request {
                    Ok(request) => self.answer(&request, store).into_iter().for_each(&mut report),
                    Err(error) => {
                        self.socket = None;
                        return report(RankEvent::Aborted { code: 1, message: error.to_string() });
                    }
                }
            }
        }
    }

    fn answer(&mut self, request: &Line, store: &mut Store) -> Option<RankEvent> {
        let field = |name| request.field(name).unwrap_or_default();
        let text = |name| String::from_utf8_lossy(&request.bytes(name)).into_owned();
        let (program, size) = (self.program, self.job_size);
        let (reply, event) = match request.command() {
            "init" => {
                self.joined = true;
                let version = "pmi_version=1 pmi_subversion=1";
                (
                    format!("response_to_init rc=0 {version} server=mpi-lite appnum={program}"),
                    Some(RankEvent::Joined),
                )
            }
            "put" => {
                store.put(field("key"), field("value"));
                ("put_result rc=0".into(), None)
            }
            "get" => match store.get(field("key"), field("owner").parse().ok()) {
                Some(value) => (format!("get_result rc=0 value={value}"), None),
                None => ("get_result rc=-1 msg=key_not_found".into(), None),
            },
            "finalize" => {
                self.joined = false;
                ("finalize_ack rc=0".into(), Some(RankEvent::Finalized))
            }
            "barrier_in" => return Some(RankEvent::EnteredBarrier(Some(text("step")))),
            "state" => return Some(RankEvent::Described(request.bytes("value"))),
            "crash" => return Some(RankEvent::Crashed(text("value"))),
            "abort" => {
                return Some(RankEvent::Aborted {
                    code: field("exitcode").parse().unwrap_or(1),
                    message: text("message"),
                });
            }
            // Only other PMI clients ask these.
            "get_maxes" => ("maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024".into(), None),
            "get_my_kvsname" => ("my_kvsname rc=0 kvsname=job".into(), None),
            "get_appnum" => (format!("appnum rc=0 appnum={program}"), None),
            "get_universe_size" => (format!("universe_size rc=0 size={size}"), None),
            _ => {
                let message = format!("sent a PMI request that is not supported: {:.200?}", request.text());
                return Some(RankEvent::Aborted { code: 1, message });
            }
        };
        self.send(&reply);
        event
    }

    pub fn release_barrier(&self) {
        self.send("barrier_out rc=0");
    }

    pub fn ask_for_state(&self) {
        if self.joined {
            self.send("describe");
        }
    }

    fn send(&self, reply: &str) {
        if let Some(socket) = &self.socket {
            // Sending fails only if the rank is gone or never reads, and its exit is reported anyway.
            let _ = wire::send(socket, &format!("cmd={reply}"));
        }
    }
}
