//! What is particular to TCP, over loopback. The conformance suite covers the rest.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::BorrowedFd;
use std::thread;
use std::time::Duration;

use mpi_lite_bootstrap::{Settings, in_process};
use rustix::event::{PollFd, PollFlags, Timespec};

use super::card::Card;
use super::*;
use crate::Secret;

fn job(rank: u32) -> Job {
    let alone = Job::join(&*in_process(1).into_iter().next().unwrap(), Settings::default()).unwrap();
    Job {
        me: Peer(rank),
        size: 3,
        host: format!("node{rank}"),
        secret: Secret(b"a secret".to_vec()),
        ..alone
    }
}

fn open(job: &Job) -> Tcp {
    Tcp::open(job, Scope::Loopback).unwrap()
}

fn pair() -> (Tcp, Tcp) {
    (open(&job(0)), open(&job(1)))
}

fn listener_of(tcp: &Tcp) -> SocketAddr {
    SocketAddr::new(tcp.card.interfaces[0].ip, tcp.card.port)
}

/// The card of a rank that is said to listen at `address`.
fn card_for(address: SocketAddr, like: &Tcp) -> Card {
    let interfaces = vec![Interface { ip: address.ip(), ..like.card.interfaces[0].clone() }];
    Card { host: "node1".to_owned(), port: address.port(), stack: like.card.stack, interfaces }
}

/// Sleeps until the next frame, and gives its header's first word.
fn receive(tcp: &mut Tcp) -> Result<u64> {
    loop {
        match tcp.poll(None) {
            Some(Event::Frame { header, .. }) => {
                tcp.release();
                return Ok(header[0]);
            }
            Some(Event::Failed(error)) => return Err(error.clone()),
            Some(Event::Coming { .. }) => tcp.release(),
            other => assert!(other.is_none()),
        }
        if let Sleep::UntilReadable(fd) = tcp.begin_sleep() {
            // SAFETY: the descriptor lives as long as the transport.
            let mut fds = [PollFd::from_borrowed_fd(unsafe { BorrowedFd::borrow_raw(fd) }, PollFlags::IN)];
            let hang = Timespec { tv_sec: 120, tv_nsec: 0 };
            assert_eq!(rustix::event::poll(&mut fds, Some(&hang)), Ok(1), "nothing ended the sleep");
        }
        tcp.end_sleep();
    }
}

fn send(tcp: &mut Tcp, to: u32, number: u64) {
    assert!(tcp.send(Peer(to), [number, 0], b"payload", Departure::Soon));
}

#[test]
fn crossing_connects_end_in_one_connection_and_keep_order() {
    for _ in 0..50 {
        let (mut a, mut b) = pair();
        a.connect(Peer(1), &b.address());
        b.connect(Peer(0), &a.address());
        for number in 0..20 {
            send(&mut a, 1, number);
            send(&mut b, 0, number);
        }
        for number in 0..20 {
            assert_eq!((receive(&mut a).unwrap(), receive(&mut b).unwrap()), (number, number));
        }
        let ends = |tcp: &Tcp, peer| {
            let line = tcp.shared.line(Peer(peer));
            let socket = &line.wire.get().unwrap().socket;
            [socket.local_addr().unwrap(), socket.peer_addr().unwrap()]
        };
        let [near, far] = ends(&a, 1);
        assert_eq!(ends(&b, 0), [far, near]);
    }
}

#[test]
fn the_helper_delivers_what_a_full_socket_refused() {
    let (mut a, mut b) = pair();
    a.connect(Peer(1), &b.address());
    send(&mut a, 1, 0);
    assert_eq!(receive(&mut b).unwrap(), 0);
    let payload = vec![7; 100_000];
    let sent = (1..).take_while(|&number| a.send(Peer(1), [number, 0], &payload, Departure::Now)).count();
    for number in 1..=sent as u64 {
        assert_eq!(receive(&mut b).unwrap(), number);
    }
}

#[test]
fn strangers_are_dropped_and_delay_no_one() {
    let (mut a, mut b) = pair();
    let call = || TcpStream::connect(listener_of(&b)).unwrap();
    let mute: Vec<_> = (0..2 * MAX_STRANGERS).map(|_| call()).collect();
    let (mut chatty, mut forger) = (call(), call());
    chatty.write_all(b"GET").unwrap();
    let (_, greeting) = handshake::Handshake::dialling(&job(0), Peer(1)).unwrap();
    forger.write_all(&greeting).unwrap();
    let mut answer = [0; handshake::MAX_MESSAGE];
    forger.read_exact(&mut answer).unwrap();
    // The acceptor's own proof does not serve as the dialler's.
    forger.write_all(&answer[greeting.len()..]).unwrap();

    a.connect(Peer(1), &b.address());
    send(&mut a, 1, 42);
    assert_eq!(receive(&mut b).unwrap(), 42);
    for mut stranger in mute.into_iter().chain([chatty, forger]) {
        stranger.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        assert_eq!(stranger.read(&mut [0]).unwrap_err().kind(), io::ErrorKind::ConnectionReset);
    }
    assert!(b.poll(None).is_none());
}

#[test]
fn an_address_that_leads_to_the_wrong_process_is_named() {
    let other_job = open(&Job { secret: Secret(b"another".to_vec()), ..job(1) });
    let other_rank = open(&job(2));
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
        a.connect(Peer(1), &card_for(address, &a).encode());
        let error = receive(&mut a).unwrap_err().0;
        let expected =
            format!("rank 0 on node0 cannot reach rank 1 on node1: {address} (lo, loopback) {fate}.");
        assert!(error.starts_with(&expected), "{error}");
    }
    server.join().unwrap();
}

#[test]
fn a_mute_address_loses_the_race() {
    let (mut a, mut b) = pair();
    let mute = TcpListener::bind(("127.0.0.2", b.card.port)).unwrap();
    let mut card = card_for(mute.local_addr().unwrap(), &a);
    card.interfaces.extend(b.card.interfaces.clone());
    a.connect(Peer(1), &card.encode());
    send(&mut a, 1, 42);
    assert_eq!(receive(&mut b).unwrap(), 42);
    mute.set_nonblocking(true).unwrap();
    mute.accept().expect("the first address was dialled");
}

/// Carries one connection to `to`, and holds back the handshake's message `held` past every deadline.
fn relay(caller: TcpStream, to: SocketAddr, held: Option<usize>) -> io::Result<u64> {
    let ends = [caller, TcpStream::connect(to)?];
    for (index, len) in [100, handshake::MAX_MESSAGE, 32, 1].into_iter().enumerate() {
        let mut message = vec![0; len];
        (&ends[index % 2]).read_exact(&mut message)?;
        if held == Some(index) {
            thread::sleep(helper::HANDSHAKE_DEADLINE + Duration::from_secs(2));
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
        a.connect(Peer(1), &card_for(between.local_addr().unwrap(), &a).encode());
        let relays = thread::spawn(move || {
            // The acceptor drops a caller that is unproven for too long, which then dials again.
            let _ = relay(between.accept().unwrap().0, to, Some(step));
            if step < 3 {
                let _ = relay(between.accept().unwrap().0, to, None);
            }
        });
        send(&mut a, 1, 42);
        assert_eq!(receive(&mut b).unwrap(), 42);
        assert!(a.poll(None).is_none());
        drop(a);
        relays.join().unwrap();
    };
    thread::scope(|scope| (0..4).for_each(|step| _ = scope.spawn(move || pause_at(step))));
}

#[test]
fn a_peer_that_ends_is_named_after_its_last_frame() {
    let (mut a, mut b) = pair();
    a.connect(Peer(1), &b.address());
    send(&mut a, 1, 1);
    assert_eq!(receive(&mut b).unwrap(), 1);
    send(&mut b, 0, 2);
    drop(b);
    assert_eq!(receive(&mut a).unwrap(), 2);
    let error = receive(&mut a).unwrap_err().0;
    assert!(error.starts_with("rank 0 on node0 lost rank 1 on node1"), "{error}");
}

#[test]
fn nothing_is_parsed_after_a_malformed_record() {
    let unknown_transfer = frame::Record::Piece { id: 9, len: 1 }.encode();
    for malformed in [[0xff; frame::LONG_PREFIX], unknown_transfer] {
        let (mut a, mut b) = pair();
        a.connect(Peer(1), &b.address());
        send(&mut a, 1, 1);
        assert_eq!(receive(&mut b).unwrap(), 1);
        let line = a.shared.line(Peer(1));
        line.wire.get().unwrap().socket.send(&malformed[..frame::FIELDS]).unwrap();
        // More than an inbox holds follows, in frames that are well formed.
        for number in 0..100 {
            a.send(Peer(1), [number, 0], &[0; 10_000], Departure::Now);
            assert!(receive(&mut b).unwrap_err().0.ends_with("it sent a malformed record"));
        }
    }
}

#[test]
fn a_full_port_range_says_how_many_ports_are_needed() {
    let first = open(&job(0));
    let mut second = job(1);
    second.settings.ports = Some(first.card.port..=first.card.port);
    let error = Tcp::open(&second, Scope::Loopback).err().unwrap().0;
    assert!(error.contains("MPI_LITE_PORTS") && error.contains("needs up to 3 ports"), "{error}");
}
