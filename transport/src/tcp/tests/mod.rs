//! What is particular to TCP, over loopback. The conformance suite covers the rest.

mod closing;
mod stripes;

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use mpi_lite_bootstrap::{Settings, in_process};

use super::connector::{HANDSHAKE_DEADLINE, MAX_STRANGERS};
use super::*;
use crate::Secret;
use crate::conformance::NEVER;

/// An endpoint, and what it has delivered.
struct End {
    tcp: Tcp,
    log: Log,
}

/// Takes one frame at a time, and every direct receive.
#[derive(Default)]
struct Log {
    /// The first word of each header, with the payload.
    frames: VecDeque<(u64, Vec<u8>)>,
    direct: Option<(u64, Vec<u8>)>,
    direct_receives: usize,
}

impl Sink for Log {
    fn frame(&mut self, _: Peer, header: Header, payload: &[u8]) -> ControlFlow<()> {
        self.frames.push_back((header[0], payload.to_vec()));
        ControlFlow::Break(())
    }

    fn direct_receive(&mut self, _: Peer, header: Header, len: usize) -> Option<Destination> {
        let (_, memory) = self.direct.insert((header[0], vec![0; len]));
        // SAFETY: the vector is left alone until its token comes back, and outlives the transport.
        Some(unsafe { Destination::new(&raw mut memory[..], 0) })
    }

    fn completed(&mut self, _: Token) -> ControlFlow<()> {
        self.frames.push_back(self.direct.take().unwrap());
        self.direct_receives += 1;
        ControlFlow::Break(())
    }
}

impl End {
    fn connect(&mut self, peer: u32, address: &EndpointAddress) {
        assert!(matches!(self.tcp.connect(Peer(peer), &address.encode()), Connection::Ready(_)));
    }

    fn address(&self) -> &EndpointAddress {
        &self.tcp.connector.address
    }

    fn send(&mut self, to: u32, number: u64) {
        assert_eq!(self.tcp.try_send(Peer(to), [number, 0], b"payload"[..].into()), Some(7));
    }

    fn progress(&mut self) -> Result<()> {
        self.tcp.progress(None, &mut self.log)
    }
}

/// Sleeps until one of `ends` has work.
fn sleep<'a>(ends: impl IntoIterator<Item = &'a mut Tcp>) {
    let (mut ends, began) = (Vec::from_iter(ends), Instant::now());
    ends.iter_mut().fold(Wait::at_most(NEVER), |wait, end| wait.or(end.arm())).sleep();
    assert!(began.elapsed() < NEVER, "nothing ended the sleep");
    ends.into_iter().for_each(Tcp::disarm);
}

/// Sleeps until one of `ends` has work, and lets each make progress.
fn step(ends: &mut [&mut End]) -> Result<()> {
    sleep(ends.iter_mut().map(|end| &mut end.tcp));
    ends.iter_mut().try_for_each(|end| end.progress())
}

/// Runs `ends` until the first of them has a frame, and gives its header's first word.
fn receive(ends: &mut [&mut End]) -> Result<u64> {
    loop {
        match ends[0].log.frames.pop_front() {
            Some((number, _)) => return Ok(number),
            None => step(ends)?,
        }
    }
}

/// Each test has a secret of its own, since another test may take a port that this one has closed.
fn job(rank: u32) -> Job {
    let alone = Job::join(&*in_process(1).into_iter().next().unwrap(), Settings::default()).unwrap();
    Job {
        me: Peer(rank),
        size: 3,
        host: format!("node{rank}"),
        secret: Secret(format!("{} {:?}", std::process::id(), thread::current().id()).into()),
        ..alone
    }
}

fn open(job: &Job) -> End {
    End { tcp: Tcp::open(job, Scope::Loopback).unwrap(), log: Log::default() }
}

fn pair() -> (End, End) {
    (open(&job(0)), open(&job(1)))
}

fn connected_pair() -> (End, End) {
    let (mut a, mut b) = pair();
    a.connect(1, b.address());
    a.send(1, 0);
    assert_eq!(receive(&mut [&mut b, &mut a]).unwrap(), 0);
    (a, b)
}

fn listener_of(end: &End) -> SocketAddr {
    SocketAddr::new(end.address().interfaces[0].ip, end.address().port)
}

/// The endpoint address of a rank that is said to listen at `address`.
fn listening_at(address: SocketAddr, like: &End) -> EndpointAddress {
    let interfaces = vec![Interface { ip: address.ip(), ..like.address().interfaces[0].clone() }];
    EndpointAddress {
        host: "node1".to_owned(),
        port: address.port(),
        stack: like.address().stack,
        sharing: like.address().sharing,
        interfaces,
    }
}

fn socket_to(end: &End, peer: u32) -> &socket2::Socket {
    &end.tcp.streams.get(Peer(peer)).unwrap().socket
}

#[test]
fn crossing_connects_end_in_one_connection_and_keep_order() {
    for _ in 0..50 {
        let (mut a, mut b) = pair();
        a.connect(1, b.address());
        b.connect(0, a.address());
        for number in 0..20 {
            a.send(1, number);
            b.send(0, number);
        }
        for number in 0..20 {
            assert_eq!(receive(&mut [&mut a, &mut b]).unwrap(), number);
            assert_eq!(receive(&mut [&mut b, &mut a]).unwrap(), number);
        }
        assert_eq!(socket_to(&a, 1).local_addr().unwrap(), socket_to(&b, 0).peer_addr().unwrap());
        assert_eq!(socket_to(&a, 1).peer_addr().unwrap(), socket_to(&b, 0).local_addr().unwrap());
    }
}

#[test]
fn what_a_full_socket_refused_is_backlog_and_long_frames_are_received_directly() {
    let (mut a, mut b) = connected_pair();
    let payload = Vec::from_iter((0..MAX_PAYLOAD).map(|index| (index % 251) as u8));
    let sent = (1..).take_while(|&number| a.tcp.try_send(Peer(1), [number, 0], payload[..].into()).is_some());
    let sent = sent.count();
    assert!(a.tcp.has_backlog());
    while b.log.frames.len() < sent {
        step(&mut [&mut b, &mut a]).unwrap();
    }
    assert!(!a.tcp.has_backlog());
    assert!(b.log.frames.into_iter().eq((1..=sent as u64).map(|number| (number, payload.clone()))));
    assert_eq!(b.log.direct_receives, sent);
}

#[test]
fn a_bounded_backlog_waits_for_the_connection_and_its_end_ends_a_sleep() {
    let (mut a, mut b) = pair();
    a.connect(1, b.address());
    let sent = (0..1000).take_while(|_| a.tcp.try_send(Peer(1), [0, 0], [0; 1000][..].into()).is_some());
    assert!((1..100).contains(&sent.count()) && a.tcp.has_backlog());
    while a.tcp.has_backlog() {
        step(&mut [&mut a, &mut b]).unwrap();
    }
    assert_eq!(a.tcp.arm().timeout(), Some(Duration::ZERO));
    assert_eq!(a.tcp.arm().timeout(), None);
}

#[test]
fn a_peer_that_was_read_past_epoll_still_ends_a_sleep() {
    let (mut a, mut b) = connected_pair();
    for number in 0..20 {
        a.send(1, number);
        while b.log.frames.pop_front().is_none() {
            b.progress().unwrap();
        }
    }
    assert!(b.tcp.streams.get(Peer(0)).unwrap().watched.is_empty());
    a.send(1, 42);
    assert_eq!(receive(&mut [&mut b]).unwrap(), 42);
}

#[test]
fn time_without_progress_does_not_expire_a_handshake() {
    let mut b = open(&job(1));
    let mut mute = TcpStream::connect(listener_of(&b)).unwrap();
    mute.set_nonblocking(true).unwrap();
    step(&mut [&mut b]).unwrap();
    thread::sleep(HANDSHAKE_DEADLINE + Duration::from_secs(1));
    step(&mut [&mut b]).unwrap();
    assert_eq!(mute.read(&mut [0]).unwrap_err().kind(), io::ErrorKind::WouldBlock);
}

#[test]
fn strangers_are_dropped_and_delay_no_one() {
    let (mut a, mut b) = pair();
    let call = || TcpStream::connect(listener_of(&b)).unwrap();
    let mute: Vec<_> = (0..2 * MAX_STRANGERS).map(|_| call()).collect();
    let (mut chatty, mut forger) = (call(), call());
    chatty.write_all(b"GET").unwrap();
    let (_, hello) = handshake::Handshake::dialling(&job(0), Peer(1)).unwrap();
    forger.write_all(&hello).unwrap();
    let mut answer = [0; handshake::MAX_MESSAGE];
    // The forger counts as backlog only for a moment. The connector's clock stands still between its turns.
    let has_answered = |_| {
        b.tcp.make_connections().unwrap();
        b.tcp.has_backlog()
    };
    assert!((0..mute.len()).any(has_answered));
    forger.read_exact(&mut answer).unwrap();
    // The acceptor's own proof does not serve as the dialler's.
    forger.write_all(&answer[hello.len()..]).unwrap();

    a.connect(1, b.address());
    a.send(1, 42);
    assert_eq!(receive(&mut [&mut b, &mut a]).unwrap(), 42);
    while b.tcp.connector.is_busy() {
        step(&mut [&mut b]).unwrap();
    }
    for mut stranger in mute.into_iter().chain([chatty, forger]) {
        stranger.set_read_timeout(Some(NEVER)).unwrap();
        assert_eq!(stranger.read(&mut [0]).unwrap_err().kind(), io::ErrorKind::ConnectionReset);
    }
    assert!(b.log.frames.is_empty());
}

#[test]
fn an_address_that_leads_to_the_wrong_process_is_named() {
    let mut other_job = open(&Job { secret: Secret(b"another".to_vec()), ..job(1) });
    let mut other_rank = open(&job(2));
    let web = TcpListener::bind("127.0.0.1:0").unwrap();
    let web_address = web.local_addr().unwrap();
    let server = thread::spawn(move || {
        let (mut client, _) = web.accept().unwrap();
        client.write_all(b"HTTP/1.1 400").unwrap();
        client
    });
    for (address, fate) in [
        (listener_of(&other_job), "belongs to another job"),
        (listener_of(&other_rank), "is rank 2 on node2"),
        (web_address, "answered, but is not mpi-lite"),
    ] {
        let mut a = open(&job(0));
        a.connect(1, &listening_at(address, &a));
        let error = receive(&mut [&mut a, &mut other_job, &mut other_rank]).unwrap_err().to_string();
        let expected =
            format!("rank 0 on node0 cannot reach rank 1 on node1: {address} (lo, loopback) {fate}.");
        assert!(error.starts_with(&expected), "{error}");
    }
    server.join().unwrap();
}

#[test]
fn a_mute_address_loses_the_race() {
    let (mut a, mut b) = pair();
    let mute = TcpListener::bind(("127.0.0.2", b.address().port)).unwrap();
    let mut address = listening_at(mute.local_addr().unwrap(), &a);
    address.interfaces.extend(b.address().interfaces.clone());
    a.connect(1, &address);
    a.send(1, 42);
    assert_eq!(receive(&mut [&mut b, &mut a]).unwrap(), 42);
    mute.set_nonblocking(true).unwrap();
    mute.accept().expect("the first address was dialled");
}

/// Carries one connection to `to`, and holds back the handshake's message `held` past every deadline.
fn relay(caller: TcpStream, to: SocketAddr, held: Option<usize>) -> io::Result<u64> {
    let ends = [caller, TcpStream::connect(to)?];
    for (index, len) in [100, handshake::MAX_MESSAGE, 32, 1].into_iter().enumerate() {
        let mut message = vec![0; len];
        (&ends[index % 2]).read_exact(&mut message)?;
        match held.filter(|&held| held == index) {
            // Until the last message, the acceptor drops a caller that takes too long.
            Some(..3) => assert!((&ends[1]).read(&mut [0]).is_err()),
            Some(_) => thread::sleep(HANDSHAKE_DEADLINE + Duration::from_secs(2)),
            None => {}
        }
        (&ends[1 - index % 2]).write_all(&message)?;
    }
    io::copy(&mut &ends[0], &mut &ends[1])
}

#[test]
fn an_end_that_pauses_at_any_step_of_the_handshake_is_waited_for() {
    let pause_at = |step| {
        let settings = Settings { timeout: Duration::from_secs(1), ..Settings::default() };
        let [mut a, mut b] = [0, 1].map(|rank| open(&Job { settings: settings.clone(), ..job(rank) }));
        let (between, to) = (TcpListener::bind("127.0.0.1:0").unwrap(), listener_of(&b));
        a.connect(1, &listening_at(between.local_addr().unwrap(), &a));
        let relays = thread::spawn(move || {
            // A caller that has been dropped dials again.
            let _ = relay(between.accept().unwrap().0, to, Some(step));
            if step < 3 {
                let _ = relay(between.accept().unwrap().0, to, None);
            }
        });
        a.send(1, 42);
        assert_eq!(receive(&mut [&mut b, &mut a]).unwrap(), 42);
        a.progress().unwrap();
        drop(a);
        relays.join().unwrap();
    };
    thread::scope(|scope| (0..4).for_each(|step| _ = scope.spawn(move || pause_at(step))));
}

#[test]
fn a_peer_that_ends_is_named_after_its_last_frame() {
    let (mut a, mut b) = connected_pair();
    b.send(0, 2);
    Wait::until_readable(socket_to(&a, 1)).sleep();
    drop(b);
    assert_eq!(receive(&mut [&mut a]).unwrap(), 2);
    let error = receive(&mut [&mut a]).unwrap_err().to_string();
    assert!(error.starts_with("rank 0 on node0 lost rank 1 on node1"), "{error}");
}

#[test]
fn nothing_is_parsed_after_a_malformed_record() {
    let (mut a, mut b) = connected_pair();
    socket_to(&a, 1).send(&frame::encode([0, 0], MAX_PAYLOAD + 1)).unwrap();
    // More than an inbox holds follows, in frames that are well formed.
    for number in 0..100 {
        a.tcp.try_send(Peer(1), [number, 0], [0; 10_000][..].into());
        assert!(receive(&mut [&mut b]).unwrap_err().to_string().ends_with("it sent a malformed record"));
    }
    assert!(b.log.frames.is_empty());
}

#[test]
fn a_full_port_range_says_how_many_ports_are_needed() {
    let first = open(&job(0));
    let mut second = job(1);
    second.settings.ports = Some(first.address().port..=first.address().port);
    let error = Tcp::open(&second, Scope::Loopback).err().unwrap().to_string();
    assert!(error.contains("MPI_LITE_PORTS") && error.contains("needs up to 3 ports"), "{error}");
}
