//! A transport over any [`Wire`], and the thread that stands in while its user computes.

use std::mem;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, epoll, eventfd};

use super::beacon::Beacon;
use super::flow::{Flow, Incoming};
use super::handshake::Message;
use super::packet::Record;
use super::{Resolver, Wire};
use crate::{Bulk, Connection, Departure, Error, Event, Header, Job, Limits, Network, Peer, Result};
use crate::{Sleep, Transport};

/// Frames to a peer that leave at once in each burst.
const PROMPT_FRAMES: u32 = 4;
/// The service thread's pause while there is work, which bounds how long a frame stays gathered.
const BRISK: Duration = Duration::from_millis(1);
/// Its longest pause, which is how long first contact with a computing rank can take for each step.
const IDLE: Duration = Duration::from_millis(32);
/// Where the wire cannot signal, a sleep lasts this part of the silence so far, and so adds little to a wait.
const NAPS_PER_SILENCE: u32 = 16;
/// The shortest and the longest such sleep. The longest costs about 1% of a core.
const NAPS: Range<Duration> = Duration::from_micros(50)..Duration::from_millis(4);

/// What the service thread is asked to do.
pub enum Errand {
    Resolve(Peer, Vec<u8>),
    Hurry,
    Stop,
}

struct Shared<W> {
    flow: Flow<W>,
    /// The user has polled since the service thread last looked.
    attended: bool,
    /// Frames have been held back since then.
    held_back: bool,
    /// It will look again within [`BRISK`].
    brisk: bool,
}

impl<W: Wire> Shared<W> {
    /// Makes sure that what is held back leaves, even if the user never calls again.
    #[inline]
    fn leave(&mut self) {
        if self.flow.is_holding() {
            self.held_back = true;
            if !mem::replace(&mut self.brisk, true) {
                let _ = self.flow.errands.send(Errand::Hurry);
            }
        }
    }

    fn reserve(&mut self, peer: Peer, want: usize) -> Option<*mut [u8]> {
        self.flow.room(peer, want).or_else(|| {
            self.flow.pump();
            self.flow.room(peer, want)
        })
    }

    /// Lets the frame that was just gathered leave, or holds it. `burst` is the current one, if it may wait.
    fn dispatch(&mut self, peer: Peer, burst: Option<u64>) {
        let (last, count) = &mut self.flow.link(peer).burst;
        if let Some(burst) = burst {
            *count = if mem::replace(last, burst) == burst { count.saturating_add(1) } else { 1 };
        }
        if burst.is_none() || *count <= PROMPT_FRAMES {
            self.flow.depart();
        }
        self.leave();
    }
}

fn lock<W>(shared: &Mutex<Shared<W>>) -> MutexGuard<'_, Shared<W>> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

enum Shown {
    Frame(Header, Range<usize>),
    BulkDone(u32),
    Failed(Error),
}

/// Frames, bulk transfers and sleep over `W`.
pub struct Channel<W: Wire> {
    /// The packet being consumed, and the offset of its next record.
    current: Option<(Incoming, usize)>,
    shown: Option<Shown>,
    reserved: usize,
    burst: u64,
    bursting: bool,
    /// When the first sleep since the last news began.
    silent_since: Option<Instant>,
    limits: Limits,
    /// Covers the wire's descriptor and the alarm.
    sleep_set: OwnedFd,
    errands: Sender<Errand>,
    service: Option<JoinHandle<()>>,
    shared: Arc<Mutex<Shared<W>>>,
}

impl<W: Wire> Channel<W> {
    pub fn new(wire: W, job: &Job) -> Result<Self> {
        let device = wire.description();
        Self::start(wire, Beacon::new()?, job)
            .map_err(|error| Error(format!("{device}: starting its service failed: {error}")))
    }

    /// Lets other hosts tell this rank from a dead one while it is stopped. Call it before `address`.
    pub fn open_beacon_port(&self, job: &Job) {
        if let Err(error) = lock(&self.shared).flow.beacon.listen(job) {
            log::info!("{} has no beacon for other hosts: {error}", job.me);
        }
    }

    fn start(wire: W, beacon: Beacon, job: &Job) -> std::io::Result<Self> {
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let sleep_set = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        for descriptor in wire.descriptor().into_iter().chain([bell.as_fd()]) {
            epoll::add(&sleep_set, descriptor, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
        }
        let (limits, resolver, (errands, inbox)) = (wire.sizes().limits, wire.resolver(), mpsc::channel());
        let flow = Flow::new(wire, beacon, job, errands.clone(), bell);
        let shared = Arc::new(Mutex::new(Shared { flow, attended: false, held_back: false, brisk: false }));
        let served = Arc::clone(&shared);
        let name = format!("mpi-lite-{}", W::NAME);
        let service = Some(job.services.spawn(&name, move || serve(&served, &inbox, &resolver))?);
        Ok(Self {
            current: None,
            shown: None,
            reserved: 0,
            burst: 1,
            bursting: false,
            silent_since: None,
            limits,
            sleep_set,
            errands,
            service,
            shared,
        })
    }

    #[inline]
    fn burst_of(&mut self, departure: Departure) -> Option<u64> {
        self.bursting |= departure == Departure::Soon;
        (departure == Departure::Soon).then_some(self.burst)
    }

    /// The next event. What has arrived comes before a failure.
    fn find(&mut self) -> Option<Shown> {
        if let Some((packet, offset)) = &self.current
            && let Some((record, payload)) = Record::at(packet.records(), *offset)
            && record.kind == Record::FRAME
        {
            return Some(Shown::Frame(record.header, payload));
        }
        let mut shared = lock(&self.shared);
        shared.attended = true;
        let flow = &mut shared.flow;
        let mut pumped = false;
        let shown = 'search: loop {
            while let Some((packet, offset)) = self.current.take() {
                let Some((record, payload)) = Record::at(packet.records(), offset) else {
                    flow.retire(packet);
                    break;
                };
                if record.kind == Record::FRAME {
                    self.current = Some((packet, offset));
                    break 'search Some(Shown::Frame(record.header, payload));
                }
                flow.consume(packet.peer, record, &packet.records()[payload.clone()]);
                self.current = Some((packet, payload.end));
            }
            if flow.transfers.is_busy() && flow.failure.is_none() {
                flow.advance_transfers();
            }
            if let Some(token) = flow.transfers.done.pop_front() {
                break Some(Shown::BulkDone(token));
            } else if let Some(packet) = flow.inbox.pop_front() {
                self.current = Some((packet, 0));
            } else if mem::replace(&mut pumped, true) || !flow.pump() {
                flow.depart();
                break flow.failure.clone().filter(|_| flow.inbox.is_empty()).map(Shown::Failed);
            } else {
                self.silent_since = None;
            }
        };
        self.silent_since.take_if(|_| shown.is_some());
        shared.leave();
        shown
    }
}

/// Sends what was gathered, finds routes, and drives the wire while the user does not.
fn serve<W: Wire>(shared: &Mutex<Shared<W>>, errands: &Receiver<Errand>, resolve: &Resolver<W::Route>) {
    let mut pause = IDLE;
    loop {
        match errands.recv_timeout(pause) {
            Ok(Errand::Stop) => return,
            Ok(Errand::Hurry) => {
                pause = BRISK;
                continue;
            }
            Ok(Errand::Resolve(peer, address)) => {
                if lock(shared).flow.wants_route(peer) {
                    let route = resolve(&address);
                    lock(shared).flow.resolved(peer, route);
                }
                pause = BRISK;
            }
            Err(_) => {}
        }
        // Waiting for the lock would cost a user who holds it a system call.
        let Ok(mut shared) = shared.try_lock() else { continue };
        let Shared { flow, attended, held_back, brisk } = &mut *shared;
        flow.depart();
        let mut busy = mem::take(held_back) || !flow.asking.is_empty();
        if !mem::take(attended) {
            // Bounded, so that a user who comes back soon has the lock.
            busy |= (0..16).take_while(|_| flow.pump()).count() > 0;
        }
        flow.beacon.answer();
        flow.asking.clone().into_iter().for_each(|peer| flow.ask(peer));
        pause = if busy { BRISK } else { IDLE.min(2 * pause) };
        *brisk = busy;
    }
}

impl<W: Wire> Transport for Channel<W> {
    fn name(&self, _: Peer) -> &'static str {
        W::NAME
    }

    fn limits(&self, peer: Peer) -> Limits {
        // Behind other messages, the receiver's answer comes in time, and a lead would only cost its copies.
        let (burst, frames) = lock(&self.shared).flow.link(peer).burst;
        if burst == self.burst && frames > 1 { Limits { lead: 0, ..self.limits } } else { self.limits }
    }

    fn reserve(&mut self, peer: Peer, want: usize) -> Option<&mut [u8]> {
        let room = lock(&self.shared).reserve(peer, want)?;
        self.reserved = room.len();
        // SAFETY: the room is in the spare slot, which only a later call on `self` touches.
        Some(unsafe { &mut *room })
    }

    fn commit(&mut self, peer: Peer, header: Header, departure: Departure) {
        let burst = self.burst_of(departure);
        let mut shared = lock(&self.shared);
        shared.flow.gather(peer, Record::frame(header, self.reserved));
        shared.dispatch(peer, burst);
    }

    fn send(&mut self, peer: Peer, header: Header, payload: &[u8], departure: Departure) -> bool {
        let burst = self.burst_of(departure);
        let mut shared = lock(&self.shared);
        let record = Record::frame(header, payload.len());
        if !shared.flow.append(peer, record, payload) {
            let room = shared.reserve(peer, payload.len()).filter(|room| room.len() == payload.len());
            let Some(room) = room else { return false };
            // SAFETY: the room is in the spare slot, which nothing else refers to.
            unsafe { &mut *room }.copy_from_slice(payload);
            shared.flow.gather(peer, record);
        }
        shared.dispatch(peer, burst);
        true
    }

    fn flush(&mut self) {
        if mem::take(&mut self.bursting) {
            self.burst += 1;
            lock(&self.shared).flow.depart();
        }
    }

    fn poll(&mut self, _: Option<Peer>) -> Option<Event<'_>> {
        if self.shown.is_none() {
            self.shown = self.find();
        }
        Some(match self.shown.as_ref()? {
            Shown::Frame(header, payload) => {
                let (packet, _) = self.current.as_ref()?;
                Event::Frame {
                    peer: packet.peer,
                    header: *header,
                    payload: &packet.records()[payload.clone()],
                }
            }
            Shown::BulkDone(token) => Event::BulkDone { token: *token },
            Shown::Failed(error) => Event::Failed(error),
        })
    }

    fn release(&mut self) {
        if let (Some(Shown::Frame(_, payload)), Some((_, offset))) = (self.shown.take(), &mut self.current) {
            *offset = payload.end;
        }
    }

    unsafe fn receive_bulk(&mut self, into: Bulk) {
        self.bursting = true;
        lock(&self.shared).flow.start_receiving(into);
    }

    unsafe fn send_bulk(&mut self, from: Bulk) {
        let flow = &mut lock(&self.shared).flow;
        flow.transfers.start_sending(from);
        flow.advance_transfers();
        if !flow.transfers.done.is_empty() || flow.transfers.refused {
            flow.alarm.ring();
        }
    }

    fn begin_sleep(&mut self) -> Sleep {
        if self.poll(None).is_some() {
            return Sleep::No;
        }
        let flow = &mut lock(&self.shared).flow;
        // A completion from before the arming gives no signal.
        let stirred = !flow.wire.arm() || flow.pump() || !flow.transfers.moved.is_empty();
        if mem::take(&mut flow.alarm.news) || stirred || flow.failure.is_some() || !flow.inbox.is_empty() {
            return Sleep::No;
        }
        flow.alarm.sleeping = true;
        if flow.wire.descriptor().is_some() && !flow.is_holding() && !flow.transfers.refused {
            return Sleep::UntilReadable(self.sleep_set.as_raw_fd());
        }
        let silence = self.silent_since.get_or_insert_with(Instant::now).elapsed();
        Sleep::For((silence / NAPS_PER_SILENCE).clamp(NAPS.start, NAPS.end))
    }

    fn end_sleep(&mut self) {
        let alarm = &mut lock(&self.shared).flow.alarm;
        alarm.sleeping = false;
        if mem::take(&mut alarm.rung) {
            let _ = rustix::io::read(&alarm.bell, &mut [0; 8]);
        }
    }

    fn check_peers(&mut self) {
        lock(&self.shared).flow.check_peers();
    }
}

impl<W: Wire> Network for Channel<W> {
    fn address(&self) -> Vec<u8> {
        lock(&self.shared).flow.address()
    }

    fn connect(&mut self, peer: Peer, address: &[u8]) -> Connection {
        lock(&self.shared).flow.connect(peer, address)
    }

    fn passed_over_by(&mut self, peer: Peer) {
        lock(&self.shared).flow.hear(peer, Message::Refusal(format!("{peer} has given it up")));
    }
}

impl<W: Wire> Drop for Channel<W> {
    fn drop(&mut self) {
        let _ = self.errands.send(Errand::Stop);
        let _ = self.service.take().map(JoinHandle::join);
    }
}

/// Makes a transport of a struct whose one field is a [`Channel`].
macro_rules! delegate_to_channel {
    ($transport:ident) => {
        const _: () = {
            use $crate::*;
            impl Transport for $transport {
                delegate_to_channel! {
                    fn name(self: &Self, peer: Peer) -> &'static str;
                    fn limits(self: &Self, peer: Peer) -> Limits;
                    fn reserve(self: &mut Self, peer: Peer, want: usize) -> Option<&mut [u8]>;
                    fn commit(self: &mut Self, peer: Peer, header: Header, when: Departure) -> ();
                    fn send(self: &mut Self, peer: Peer, header: Header, bytes: &[u8], when: Departure) -> bool;
                    fn flush(self: &mut Self) -> ();
                    fn poll(self: &mut Self, expected: Option<Peer>) -> Option<Event<'_>>;
                    fn release(self: &mut Self) -> ();
                    fn begin_sleep(self: &mut Self) -> Sleep;
                    fn end_sleep(self: &mut Self) -> ();
                    fn check_peers(self: &mut Self) -> ();
                }

                unsafe fn receive_bulk(&mut self, into: Bulk) {
                    // SAFETY: the caller's promise.
                    unsafe { self.0.receive_bulk(into) }
                }

                unsafe fn send_bulk(&mut self, from: Bulk) {
                    // SAFETY: the caller's promise.
                    unsafe { self.0.send_bulk(from) }
                }
            }

            impl Network for $transport {
                delegate_to_channel! {
                    fn address(self: &Self) -> Vec<u8>;
                    fn connect(self: &mut Self, peer: Peer, address: &[u8]) -> Connection;
                    fn passed_over_by(self: &mut Self, peer: Peer) -> ();
                }
            }
        };
    };
    ($(fn $method:ident($this:ident: $receiver:ty $(, $name:ident: $kind:ty)*) -> $result:ty;)*) => {
        $(fn $method($this: $receiver $(, $name: $kind)*) -> $result { $this.0.$method($($name),*) })*
    };
}
pub(crate) use delegate_to_channel;
