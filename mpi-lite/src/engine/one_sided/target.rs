//! The target's side: checking and applying accesses, replying in order, and granting locks.

use std::collections::VecDeque;
use std::ptr;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use mpi_lite_transport::{Destination, Header, Payload, Peer, Token};
use smallvec::SmallVec;

use super::control::{Control, LockKind};
use super::footprint::Footprint;
use super::regions::Regions;
use super::wire::{self, Head, MOST_FETCHED, PUT_OR_GET};
use crate::buffer::Buffer;
use crate::engine::common::Common;
use crate::engine::envelope::Context;
use crate::engine::fabric::Fabric;
use crate::engine::frame::{FRAMES_PER_TURN, Kind, arguments};

/// This rank's part of a window.
///
/// # Safety
/// Its memory, and what is attached to it, is valid for as long as it is exposed.
pub unsafe trait Exposed: Send + Sync {
    /// `None` for a dynamic window, whose places are addresses.
    fn memory(&self) -> Option<*mut [u8]>;

    /// This rank's number in the window's group.
    fn rank(&self) -> usize;

    fn control(&self) -> &Control;

    /// Applies an atomic update, and fills `old` unless that is empty. `None` if the arguments make no sense.
    fn accumulate(&self, update: u16, target: &Buffer, operands: &[u8], old: &mut [u8]) -> Option<()>;

    /// The locks that this rank holds as an origin, for deadlock reports. With no peer, it holds one on every rank.
    fn held_locks(&self) -> Vec<(Option<Peer>, LockKind)>;
}

struct Window {
    exposed: Arc<dyn Exposed>,
    regions: Regions,
    /// Who waits for the lock, with the number of its request.
    queue: VecDeque<(Peer, LockKind, u32)>,
}

impl Window {
    /// # Safety
    /// The regions cover the footprint for as long as the buffer is used.
    unsafe fn buffer(&self, footprint: Footprint) -> Buffer {
        // SAFETY: the regions are valid memory, by the contract of `Exposed`.
        unsafe { footprint.buffer(self.exposed.memory().map_or(ptr::null_mut(), |memory| memory.cast())) }
    }

    fn serve_queue(&mut self, common: &mut Common) {
        while let Some(&(peer, kind, id)) = self.queue.front() {
            if !self.exposed.control().try_lock_for_queue(kind) {
                return;
            }
            self.queue.pop_front();
            common.peers.tell(peer, Kind::Granted.header(0, id.into()), &[]);
        }
        self.exposed.control().end_queue();
    }
}

enum Reply {
    /// What an atomic update has fetched, and how much of that has left. A receipt is empty.
    Bytes(SmallVec<[u8; 32]>, usize),
    /// What is left of a get, and the generation of the regions that were seen to cover it.
    Memory(Context, Footprint, u64),
    /// The footprint is not exposed. If the flag is set, this stands for the reply that the origin awaits.
    Refusal(Context, Footprint, bool),
    Key(Context),
}

impl Reply {
    fn receipt() -> Self {
        Self::Bytes(SmallVec::new(), 0)
    }
}

#[derive(Default)]
pub struct Target {
    windows: HashMap<Context, Window>,
    replies: HashMap<Peer, VecDeque<Reply>>,
    /// The direct receives into windows.
    tokens: HashSet<Token>,
}

impl Target {
    pub fn expose(&mut self, window: Context, exposed: Arc<dyn Exposed>) {
        let mut regions = Regions::default();
        if let Some(memory) = exposed.memory() {
            regions.attach(0..memory.len()).expect("it is the first");
        }
        self.windows.insert(window, Window { exposed, regions, queue: VecDeque::new() });
    }

    pub fn withdraw(&mut self, window: Context) {
        self.windows.remove(&window);
    }

    #[inline(always)]
    pub fn has_windows(&self) -> bool {
        !self.windows.is_empty()
    }

    pub fn regions(&mut self, window: Context) -> &mut Regions {
        &mut self.windows.get_mut(&window).expect("the window is exposed").regions
    }

    pub fn held_locks(&self) -> impl Iterator<Item = (Context, Option<Peer>, LockKind)> {
        let windows = self.windows.iter().map(|(&context, window)| (context, window.exposed.held_locks()));
        windows.flat_map(|(context, held)| held.into_iter().map(move |(peer, kind)| (context, peer, kind)))
    }

    fn reply(&mut self, common: &mut Common, to: Peer, reply: Reply) {
        common.peers.outbox(to).has_one_sided = true;
        self.replies.entry(to).or_default().push_back(reply);
    }

    pub fn has_replies(&self, to: Peer) -> bool {
        self.replies.get(&to).is_some_and(|replies| !replies.is_empty())
    }

    /// Says whether the origin waits for an answer.
    pub fn on_access(
        &mut self,
        common: &mut Common,
        from: Peer,
        header: Header,
        payload: &[u8],
    ) -> Option<bool> {
        let (head, footprint, operands) = wire::parse(header, payload)?;
        let reply = match self.windows.get(&head.window) {
            _ if footprint.len == 0 => Reply::receipt(),
            Some(window) if !window.regions.cover(footprint) => {
                Reply::Refusal(head.window, footprint, head.is_answered)
            }
            Some(window) if head.update == PUT_OR_GET && head.fetches => {
                Reply::Memory(head.window, footprint, window.regions.generation)
            }
            // SAFETY: the regions cover it, and the buffer does not outlive this step.
            Some(window) => apply(head, &*window.exposed, &unsafe { window.buffer(footprint) }, operands)?,
            None => return None,
        };
        if head.is_answered || matches!(reply, Reply::Refusal(..)) {
            self.reply(common, from, reply);
        }
        Some(head.is_answered)
    }

    /// Lends the memory for a put that has begun to arrive, unless that could be detached meanwhile.
    pub fn direct_access(&mut self, common: &mut Common, header: Header, len: usize) -> Option<Destination> {
        let (head, start) = Head::of(header);
        (head.update == PUT_OR_GET && !(head.fetches || head.is_answered || head.is_described))
            .then_some(())?;
        let memory = self.windows.get(&head.window)?.exposed.memory()?;
        (start.checked_add(len)? <= memory.len()).then_some(())?;
        let (into, token) = (memory.cast::<u8>().wrapping_add(start), common.next_token());
        self.tokens.insert(token);
        // SAFETY: the range is within the window, which is withdrawn only after every origin's flush.
        Some(unsafe { Destination::new(ptr::slice_from_raw_parts_mut(into, len), token) })
    }

    /// `None` if the token is not the target's.
    pub fn on_completed(&mut self, token: Token) -> Option<()> {
        self.tokens.take(&token).map(drop)
    }

    pub fn on_lock(&mut self, common: &mut Common, from: Peer, header: Header) -> Option<()> {
        let (window, request) = arguments(header);
        let window = self.windows.get_mut(&Context(window))?;
        window.queue.push_back((from, lock_kind(request >> 32)?, request as u32));
        window.serve_queue(common);
        Some(())
    }

    pub fn on_unlock(&mut self, common: &mut Common, from: Peer, header: Header) -> Option<()> {
        let (window, kind) = arguments(header);
        let window = self.windows.get_mut(&Context(window))?;
        if let Some(kind) = kind.checked_sub(1) {
            window.exposed.control().unlock(lock_kind(kind)?);
        }
        window.serve_queue(common);
        self.reply(common, from, Reply::receipt());
        Some(())
    }

    pub fn on_key_wanted(&mut self, common: &mut Common, from: Peer, header: Header) {
        self.reply(common, from, Reply::Key(Context(arguments(header).0)));
    }

    /// Sends replies as far as there is buffer space. The result is always `None`, so that `?` can stop it.
    pub fn answer(&mut self, common: &mut Common, fabric: &mut impl Fabric, to: Peer) -> Option<()> {
        let replies = self.replies.get_mut(&to)?;
        let last_frame = common.traffic.sent + FRAMES_PER_TURN as u64;
        while common.traffic.sent < last_frame {
            let mut send = |fabric: &mut _, header, payload: Payload<'_>| {
                Fabric::try_send(fabric, to, header, payload, true).inspect(|_| common.traffic.sent += 1)
            };
            let (reply, data) = (replies.front_mut()?, Kind::Reply.header(0, 0));
            match reply {
                Reply::Bytes(bytes, sent) => {
                    *sent += send(fabric, data, Payload::from(&bytes[*sent..]).divisible())?;
                    if *sent < bytes.len() {
                        continue;
                    }
                }
                Reply::Memory(context, footprint, checked) => {
                    let is_exposed = |window: &&Window| {
                        window.regions.generation == *checked || window.regions.cover(*footprint)
                    };
                    let Some(window) = self.windows.get(context).filter(is_exposed) else {
                        *reply = Reply::Refusal(*context, *footprint, true);
                        continue;
                    };
                    // SAFETY: the regions cover it, and the buffer does not outlive this step.
                    let memory = unsafe { window.buffer(*footprint) };
                    let pack = |frame: &mut [u8]| memory.read(0, frame);
                    let payload =
                        memory.as_bytes().map_or(Payload::packed(memory.len(), &pack), Payload::from);
                    *footprint = footprint.after(send(fabric, data, payload.divisible())?);
                    *checked = window.regions.generation;
                    if footprint.len > 0 {
                        continue;
                    }
                }
                &mut Reply::Refusal(context, Footprint { start, len, .. }, is_answer) => {
                    let rank = self.windows.get(&context).map_or(0, |window| window.exposed.rank());
                    let fields = [rank, start, len].map(|field| (field as u64).to_le());
                    let header = Kind::Refusal.header(context.0, is_answer.into());
                    send(fabric, header, bytemuck::bytes_of(&fields).into())?;
                }
                // An origin that gets no key goes on with frames.
                Reply::Key(context) => {
                    fabric.connect(to)?;
                    let memory = self.windows.get(context).and_then(|window| window.exposed.memory());
                    if let Some(key) = memory.and_then(|memory| fabric.remote_memory(to)?.expose(to, memory))
                    {
                        let key = key.map(u64::to_le);
                        send(fabric, Kind::Key.header(context.0, 0), bytemuck::bytes_of(&key).into())?;
                    }
                }
            }
            replies.pop_front();
        }
        None
    }
}

/// Applies a put or an atomic update, and gives its reply.
fn apply(head: Head, exposed: &dyn Exposed, target: &Buffer, operands: &[u8]) -> Option<Reply> {
    if head.update == PUT_OR_GET {
        (operands.len() == target.len()).then(|| target.write(0, operands))?;
        return Some(Reply::receipt());
    }
    let fetched = if head.fetches { target.len() } else { 0 };
    let mut old = (fetched <= MOST_FETCHED).then(|| SmallVec::from_elem(0, fetched))?;
    exposed.accumulate(head.update, target, operands, &mut old)?;
    Some(Reply::Bytes(old, 0))
}

fn lock_kind(number: u64) -> Option<LockKind> {
    [LockKind::Shared, LockKind::Exclusive].into_iter().find(|&kind| kind as u64 == number)
}
