//! The origin's side: issuing steps in order, and completing flushes.

use std::collections::VecDeque;
use std::{mem, ptr};

use foldhash::HashMap;
use mpi_lite_transport::{Destination, Header, Peer, Put, RemoteKey, Token};

use super::awaited::Awaited;
use super::control::LockKind;
use super::step::{Access, Completion, Step};
use super::wire::Head;
use crate::buffer::Buffer;
use crate::engine::common::Common;
use crate::engine::envelope::{Context, Envelope};
use crate::engine::fabric::Fabric;
use crate::engine::frame::{FRAMES_PER_TURN, Kind, arguments};
use crate::engine::request::{RequestId, Stage};
use crate::engine::status::{Outcome, Status};
use crate::error::{Error, ErrorClass};

/// With more steps queued for one target, the program waits.
const MOST_QUEUED: usize = 1024;
/// Shorter blocks of a strided access are cheaper packed into frames than moved one by one.
const SHORTEST_REMOTE_BLOCK: usize = 4 << 10;

/// This rank's accesses to one target, in all windows.
#[derive(Default)]
struct TargetQueue {
    steps: VecDeque<Step>,
    awaited: Awaited,
    /// The target is in [`Origin::listed`].
    is_listed: bool,
}

impl TargetQueue {
    fn is_idle(&self) -> bool {
        self.steps.is_empty() && self.awaited.is_empty() && !self.awaited.is_unconfirmed
    }
}

/// What the origin knows of one window.
#[derive(Default)]
struct WindowState {
    /// The targets that have been asked for their key, and what they gave. A dynamic window has no table.
    keys: Option<HashMap<Peer, Option<RemoteKey>>>,
    /// A target has refused an access. The next flush reports it.
    error: Option<Error>,
}

#[derive(Default)]
pub struct Origin {
    targets: HashMap<Peer, TargetQueue>,
    /// The targets that may not be idle.
    listed: Vec<Peer>,
    windows: HashMap<Context, WindowState>,
    /// The target of each stretch of memory that the transport has.
    tokens: HashMap<Token, Peer>,
}

impl Origin {
    pub fn add_window(&mut self, window: Context, is_dynamic: bool) {
        self.windows.insert(window, WindowState { keys: (!is_dynamic).then(HashMap::default), error: None });
    }

    pub fn remove_window(&mut self, window: Context) {
        self.windows.remove(&window);
    }

    /// Queues a step, and says whether the queue is now so long that the program should wait.
    pub fn queue(&mut self, common: &mut Common, to: Peer, step: Step) -> bool {
        common.peers.outbox(to).has_one_sided = true;
        let target = self.targets.entry(to).or_default();
        if !mem::replace(&mut target.is_listed, true) {
            self.listed.push(to);
        }
        target.steps.push_back(step);
        target.steps.len() > MOST_QUEUED
    }

    pub fn has_steps(&self, to: Peer) -> bool {
        self.targets.get(&to).is_some_and(|target| !target.steps.is_empty())
    }

    /// Whether a flush of `to` has anything to wait for or to report.
    pub fn needs_flush(&self, window: Context, to: Peer, completion: Completion) -> bool {
        let is_open = |target: &TargetQueue| match completion {
            Completion::Local => !target.steps.is_empty() || !target.awaited.is_empty(),
            Completion::Remote => !target.is_idle(),
        };
        self.targets.get(&to).is_some_and(is_open) || self.has_error(window)
    }

    pub fn has_error(&self, window: Context) -> bool {
        self.windows.get(&window).is_some_and(|state| state.error.is_some())
    }

    /// The targets with accesses that are not known to be applied.
    pub fn open_targets(&mut self) -> &[Peer] {
        self.listed.retain(|peer| {
            let target = self.targets.get_mut(peer).expect("a listed target has a queue");
            target.is_listed = !target.is_idle();
            target.is_listed
        });
        &self.listed
    }

    /// Issues steps as far as buffer space and outstanding replies allow. The result is always `None`, so that `?` can stop it.
    pub fn issue(&mut self, common: &mut Common, fabric: &mut impl Fabric, to: Peer) -> Option<()> {
        let TargetQueue { steps, awaited, .. } = self.targets.get_mut(&to)?;
        let last_frame = common.traffic.sent + FRAMES_PER_TURN as u64;
        while common.traffic.sent < last_frame {
            let is_flushed = matches!(steps.get(1), Some(Step::Flush(_, Completion::Remote)));
            match steps.front_mut()? {
                Step::Access(_) if awaited.is_full() => return None,
                Step::Access(access) => {
                    let remote = match remote_key(&mut self.windows, common, fabric, to, access) {
                        Some(key) => move_remotely(common, fabric, to, access, key)?,
                        None => None,
                    };
                    let len = match remote {
                        Some((len, token)) => {
                            self.tokens.insert(token, to);
                            awaited.expect_token(common, to, token);
                            len
                        }
                        None => send_frame(common, fabric, to, access, awaited, is_flushed)?,
                    };
                    common.traffic.sent += 1;
                    if !access.advance(len) {
                        continue;
                    }
                }
                // The target reads its memory for a get only as the reply leaves.
                Step::Unlock(..) if !awaited.is_empty() => return None,
                &mut Step::Unlock(window, kind) => {
                    let header = Kind::Unlock.header(window.0, kind.map_or(0, |kind| 1 + kind as u64));
                    ask_for_receipt(common, fabric, to, header, awaited)?;
                }
                &mut Step::Flush(id, completion) => {
                    if completion == Completion::Remote && awaited.is_unconfirmed {
                        ask_for_receipt(common, fabric, to, Head::FLUSH.header(0), awaited)?;
                    }
                    awaited.add_flush(id);
                    finish_flushes(&mut self.windows, common, awaited);
                }
            }
            steps.pop_front();
        }
        None
    }

    /// Runs `step` on what `from` owes, and completes the flushes that this ends.
    fn update_awaited<R>(
        &mut self,
        common: &mut Common,
        from: Peer,
        step: impl FnOnce(&mut Awaited, &mut Common) -> Option<R>,
    ) -> Option<R> {
        let awaited = &mut self.targets.get_mut(&from)?.awaited;
        let result = step(awaited, common)?;
        finish_flushes(&mut self.windows, common, awaited);
        Some(result)
    }

    /// Says whether `from` owes nothing more.
    pub fn on_reply(&mut self, common: &mut Common, from: Peer, bytes: &[u8]) -> Option<bool> {
        self.update_awaited(common, from, |awaited, common| {
            awaited.on_reply(common, from, bytes).map(|()| awaited.is_empty())
        })
    }

    pub fn direct_reply(&mut self, common: &mut Common, from: Peer, len: usize) -> Option<Destination> {
        let destination = self.targets.get_mut(&from)?.awaited.direct_reply(common, from, len)?;
        self.tokens.insert(destination.token(), from);
        Some(destination)
    }

    /// `None` if the token is not the origin's.
    pub fn on_completed(&mut self, common: &mut Common, token: Token) -> Option<()> {
        let from = self.tokens.remove(&token)?;
        self.update_awaited(common, from, |awaited, common| {
            awaited.on_completed(common, from, token);
            Some(())
        })
    }

    pub fn on_refusal(
        &mut self,
        common: &mut Common,
        from: Peer,
        header: Header,
        payload: &[u8],
    ) -> Option<()> {
        let (window, is_answer) = arguments(header);
        let [rank, start, len] =
            bytemuck::try_pod_read_unaligned::<[u64; 3]>(payload).ok()?.map(u64::from_le);
        if let Some(state) = self.windows.get_mut(&Context(window)) {
            let message = format!(
                "an access of {len} bytes at address {start:#x} is outside the memory that rank {rank} has attached \
                 to the window"
            );
            state.error.get_or_insert(Error::new(ErrorClass::RmaRange, message));
        }
        self.update_awaited(common, from, |awaited, common| match is_answer {
            0 => Some(()),
            _ => awaited.skip_reply(common, from),
        })
    }

    pub fn on_key(&mut self, from: Peer, header: Header, payload: &[u8]) -> Option<()> {
        let key = bytemuck::try_pod_read_unaligned::<RemoteKey>(payload).ok()?.map(u64::from_le);
        // The window may have been freed since.
        if let Some(WindowState { keys: Some(keys), .. }) =
            self.windows.get_mut(&Context(arguments(header).0))
        {
            keys.insert(from, Some(key));
        }
        Some(())
    }
}

impl Common {
    /// Asks for a lock.
    pub fn ask_for_lock(&mut self, to: Peer, window: Context, kind: LockKind) -> RequestId {
        let envelope = Envelope::of_lock(window, kind == LockKind::Exclusive);
        let id = self.requests.add(Stage::Locking, Some(to), envelope, Buffer::EMPTY);
        self.open_transfer(to);
        self.peers.tell(to, Kind::Lock.header(window.0, u64::from(id.number()) | (kind as u64) << 32), &[]);
        id
    }

    pub fn on_granted(&mut self, from: Peer, [_, id]: Header) -> Option<()> {
        let id = RequestId::from_number(id as u32)?;
        self.requests.named(from, id, &[Stage::Locking])?;
        self.finish_transfer(from, id, Status::EMPTY.into());
        Some(())
    }
}

fn finish_flushes(windows: &mut HashMap<Context, WindowState>, common: &mut Common, awaited: &mut Awaited) {
    while let Some(id) = awaited.finished_flush() {
        let error =
            windows.get_mut(&common.requests[id].envelope.context()).and_then(|state| state.error.take());
        common.requests.finish(id, Outcome { status: Status::EMPTY, error });
    }
}

/// Sends the next frame of an access, and gives the bytes that it reaches.
fn send_frame(
    common: &mut Common,
    fabric: &mut impl Fabric,
    to: Peer,
    access: &Access,
    awaited: &mut Awaited,
    is_flushed: bool,
) -> Option<usize> {
    let (len, is_answered) = access.send(fabric, to, is_flushed)?;
    match &access.result {
        Some(result) => {
            awaited.expect_reply(common, to, result.clone(), access.position..access.position + len)
        }
        None if is_answered => awaited.expect_reply(common, to, Buffer::EMPTY, 0..0),
        None => awaited.is_unconfirmed = true,
    }
    Some(len)
}

fn ask_for_receipt(
    common: &mut Common,
    fabric: &mut impl Fabric,
    to: Peer,
    header: Header,
    awaited: &mut Awaited,
) -> Option<()> {
    fabric.try_send(to, header, [].as_slice().into(), true)?;
    common.traffic.sent += 1;
    awaited.expect_reply(common, to, Buffer::EMPTY, 0..0);
    Some(())
}

/// The key for a put or a get by remote memory, and the most that one operation moves. The first access
/// that could use a key asks for it, and frames serve until it has come.
fn remote_key(
    windows: &mut HashMap<Context, WindowState>,
    common: &mut Common,
    fabric: &mut impl Fabric,
    to: Peer,
    access: &Access,
) -> Option<(RemoteKey, usize)> {
    let footprint = access.footprint;
    (access.is_put_or_get() && (footprint.is_contiguous() || footprint.block >= SHORTEST_REMOTE_BLOCK))
        .then_some(())?;
    let longest = *fabric.connect(to)?.zero_copy?.end();
    let key = *windows.get_mut(&access.window)?.keys.as_mut()?.entry(to).or_insert_with(|| {
        common.peers.tell(to, Kind::KeyWanted.header(access.window.0, 0), &[]);
        None
    });
    Some((key?, longest))
}

/// Starts to move the next block with no frame. `None` if the device is busy, and `Some(None)` if it declines.
fn move_remotely(
    common: &mut Common,
    fabric: &mut impl Fabric,
    to: Peer,
    access: &Access,
    (key, longest): (RemoteKey, usize),
) -> Option<Option<(usize, Token)>> {
    let local = access.result.as_ref().unwrap_or(&access.operands).contiguous();
    let (Some(local), Some(remote)) = (local, fabric.remote_memory(to)) else { return Some(None) };
    let (start, len) = access.footprint.blocks().next().map(|(start, len)| (start, len.min(longest)))?;
    let (local, token) =
        (ptr::slice_from_raw_parts_mut(local.wrapping_add(access.position), len), common.next_token());
    // SAFETY: the range is within the buffer, and no flush ends before the token is reported.
    let started = unsafe {
        match access.result {
            Some(_) => remote.read(to, local, key, start, token),
            None => remote.write(to, local, key, start, token),
        }
    };
    (started != Put::Busy).then(|| (started == Put::Started).then_some((len, token)))
}
