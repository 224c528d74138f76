//! Finding the ranks that can share memory: those that get the same `memfd`.
//!
//! All ranks try to bind one socket name that is derived from the job's secret. On each host one
//! succeeds, and passes its `memfd` to every process that proves that it knows the secret.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use mpi_lite_bootstrap::say;
use rustix::fs::{MemfdFlags, SealFlags};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, SocketAddrAny, SocketAddrUnix,
};

use super::wake_up::address;
use crate::{Job, Secret};

const PROOF: &[u8] = b"mpi-lite shm 1 attach";

/// The host's memory. The rank that made it serves it to the others until this is dropped.
pub struct Attachment {
    pub memory: Arc<OwnedFd>,
    server: Option<(Arc<UnixDatagram>, JoinHandle<()>)>,
}

impl Attachment {
    pub fn new(job: &Job) -> io::Result<Self> {
        // Made first, so that a rank which cannot make one never becomes the server.
        let memory =
            Arc::new(rustix::fs::memfd_create("mpi-lite", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
        rustix::fs::fcntl_add_seals(&memory, SealFlags::SHRINK | SealFlags::SEAL)?;
        let server_name = server_address(&job.secret);
        match UnixDatagram::bind_addr(&server_name) {
            Ok(socket) => {
                let socket = Arc::new(socket);
                let (served, shared, secret) = (Arc::clone(&socket), Arc::clone(&memory), job.secret.clone());
                let thread =
                    mpi_lite_bootstrap::spawn_thread("shm", move || serve(&served, &shared, &secret))?;
                Ok(Self { memory, server: Some((socket, thread)) })
            }
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                let socket = UnixDatagram::unbound()?;
                rustix::net::bind(&socket, &SocketAddrUnix::new_unnamed())?;
                // Once connected, the socket receives only from the server.
                socket.connect_addr(&server_name)?;
                Ok(Self { memory: Arc::new(ask_for_memory(&socket, job)?), server: None })
            }
            Err(error) => Err(error),
        }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        if let Some((socket, thread)) = self.server.take()
            && socket.shutdown(Shutdown::Read).is_ok()
        {
            let _ = thread.join();
        }
    }
}

fn server_address(secret: &Secret) -> SocketAddr {
    let name = secret.sign(b"mpi-lite shm 1 name");
    address(u64::from_ne_bytes(*name.first_chunk().expect("a proof has 32 bytes")))
}

/// Waits for as long as the server lives, since it may be stopped. Asking again fails once it is gone.
fn ask_for_memory(socket: &UnixDatagram, job: &Job) -> io::Result<OwnedFd> {
    socket.set_read_timeout(Some(job.settings.patience()))?;
    let mut warned = false;
    loop {
        retry_on_intr(|| rustix::net::send(socket, &job.secret.sign(PROOF), SendFlags::NOSIGNAL))?;
        match receive_descriptor(socket) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            result => return result,
        }
        if !std::mem::replace(&mut warned, true) {
            say(&format!(
                "{} on {} still waits for shared memory from a rank that may be stopped",
                job.me, job.host
            ));
        }
    }
}

/// Sends the memory to each rank that asks. With datagrams, a stranger has no connection to hold open.
fn serve(socket: &UnixDatagram, memory: &OwnedFd, secret: &Secret) {
    let mut proof = [0; 33];
    while let Ok((len, _, sender)) =
        retry_on_intr(|| rustix::net::recvfrom(socket, &mut proof, RecvFlags::empty()))
    {
        match sender {
            Some(sender) if secret.verify(PROOF, &proof[..len]) => {
                // Descriptors in flight count against the file limit, until their receivers run.
                while send_descriptor(socket, &sender, memory) == Err(Errno::TOOMANYREFS) {
                    thread::sleep(Duration::from_millis(1));
                }
            }
            None if len == 0 && is_shut_down(socket) => return,
            _ => {}
        }
    }
}

/// Tells a shutdown from a stranger's empty datagram.
fn is_shut_down(socket: &UnixDatagram) -> bool {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    poll(&mut [PollFd::new(socket, PollFlags::RDHUP)], Some(&Timespec::default())) == Ok(1)
}

fn send_descriptor(socket: &UnixDatagram, to: &SocketAddrAny, memory: &OwnedFd) -> Result<usize, Errno> {
    let (descriptors, mut space) =
        ([memory.as_fd()], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    retry_on_intr(|| {
        rustix::net::sendmsg_addr(socket, to, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)
    })
}

fn receive_descriptor(socket: &UnixDatagram) -> io::Result<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    retry_on_intr(|| {
        rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    let descriptor = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    descriptor.ok_or_else(|| io::Error::other("no descriptor arrived; is `ulimit -n` used up?"))
}

#[cfg(test)]
mod tests {
    use mpi_lite_bootstrap::{Settings, in_process};

    use super::*;

    #[test]
    fn a_stopped_server_is_waited_for_and_one_that_is_gone_is_not() {
        let settings = Settings { timeout: Duration::from_millis(10), ..Settings::default() };
        let job = Job::join(&*in_process(1)[0], settings).unwrap();
        for resumes in [true, false] {
            let server = UnixDatagram::bind_addr(&server_address(&job.secret)).unwrap();
            thread::scope(|scope| {
                let client = scope.spawn(|| Attachment::new(&job));
                // Each request after the first means that the timeout has passed once more.
                let requests = [(); 3]
                    .map(|()| rustix::net::recvfrom(&server, &mut [0; 32], RecvFlags::empty()).unwrap());
                if resumes {
                    let memory = rustix::fs::memfd_create("test", MemfdFlags::CLOEXEC).unwrap();
                    send_descriptor(&server, requests[2].2.as_ref().unwrap(), &memory).unwrap();
                } else {
                    drop(server);
                }
                assert_eq!(client.join().unwrap().is_ok(), resumes);
            });
        }
    }
}
