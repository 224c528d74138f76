//! The queues that all peers share, and the queue pairs that feed them.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::time::Duration;
use std::{io, ptr};

use super::adapter::{Adapter, Address, Owned, check, never_block};
use super::sys::*;
use crate::Wait;
use crate::rdma::{DeviceError, Result, zeroed};

/// Resends before a peer counts as dead. Soft-RoCE takes the highest value, 7, to mean for ever.
const RETRIES: u8 = 6;
/// A receiver that has no buffer posted is waited for without end: it may be in a debugger.
const RETRY_FOR_EVER: u8 = 7;
/// The code for a pause of 0.16 ms before such a resend.
const NOT_READY_PAUSE: u8 = 8;

/// The code for the wait before each resend, 4.096 µs × 2^code, so that the last comes after `outage`.
///
/// It is at least 67 ms, which congestion can last. A long one rarely delays a resend: a later packet,
/// or a probe, makes the receiver ask for the lost one.
fn ack_timeout(outage: Duration) -> u8 {
    let steps = outage.as_nanos() / (4096 * u128::from(RETRIES)) + 1;
    steps.next_power_of_two().ilog2().clamp(14, 31) as u8
}

/// One completion queue and one receive queue, so that neither grows with the number of peers.
pub struct Queues {
    library: &'static Library,
    calls: ibv_context_ops,
    receives: Owned<ibv_srq>,
    completions: Owned<ibv_cq>,
    channel: Owned<ibv_comp_channel>,
}

impl Queues {
    pub fn new(adapter: &Adapter, receives: u32, completions: u32) -> Result<Self> {
        let (library, context) = (adapter.library, adapter.context.raw());
        let mut shared =
            zeroed!(ibv_srq_init_attr { attr: zeroed!(ibv_srq_attr { max_wr: receives, max_sge: 1 }) });
        // SAFETY: the adapter is open, and each call gets objects that were just made from it.
        let queues = unsafe {
            let channel = (library.ibv_create_comp_channel)(context);
            let channel = Owned::new("ibv_create_comp_channel", channel, library.ibv_destroy_comp_channel)?;
            let queue =
                (library.ibv_create_cq)(context, completions as c_int, ptr::null_mut(), channel.raw(), 0);
            let completions = Owned::new("ibv_create_cq", queue, library.ibv_destroy_cq)?;
            let queue = (library.ibv_create_srq)(adapter.domain.raw(), &mut shared);
            if queue.is_null() && io::Error::last_os_error().raw_os_error() == Some(libc::EOPNOTSUPP) {
                return Err(DeviceError::NoSharedQueue);
            }
            let receives = Owned::new("ibv_create_srq", queue, library.ibv_destroy_srq)?;
            Self { library, calls: (*context).ops, receives, completions, channel }
        };
        never_block(queues.descriptor())?;
        Ok(queues)
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        // SAFETY: the channel keeps its descriptor open.
        unsafe { BorrowedFd::borrow_raw((*self.channel.raw()).fd) }
    }

    /// Takes the last signal, and asks for the next.
    pub fn arm(&self) -> Option<Wait> {
        let (mut queue, mut context) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the channel serves this queue alone, and does not block.
        unsafe {
            while (self.library.ibv_get_cq_event)(self.channel.raw(), &mut queue, &mut context) == 0 {
                (self.library.ibv_ack_cq_events)(queue, 1);
            }
            let is_armed = (self.calls.req_notify_cq)(self.completions.raw(), 0) == 0;
            is_armed.then(|| Wait::until_readable(self.descriptor()))
        }
    }

    #[inline]
    pub fn poll<'a>(&self, into: &'a mut [MaybeUninit<ibv_wc>]) -> Result<&'a [ibv_wc]> {
        let first = into.as_mut_ptr().cast();
        // SAFETY: the call writes at most as many completions as fit.
        let count = unsafe { (self.calls.poll_cq)(self.completions.raw(), into.len() as c_int, first) };
        check("ibv_poll_cq", if count < 0 { libc::EIO } else { 0 })?;
        // SAFETY: it has written that many.
        Ok(unsafe { std::slice::from_raw_parts(first, count as usize) })
    }

    /// # Safety
    /// The buffer is registered, and the device's until its completion.
    #[inline]
    pub unsafe fn post_receive(&self, id: u64, mut buffer: ibv_sge) -> Result<()> {
        let mut request = zeroed!(ibv_recv_wr { wr_id: id, sg_list: &mut buffer, num_sge: 1 });
        // SAFETY: the request is read during the call, and the rest is the caller's promise.
        let code =
            unsafe { (self.calls.post_srq_recv)(self.receives.raw(), &mut request, &mut ptr::null_mut()) };
        check("ibv_post_srq_recv", code)
    }

    /// # Safety
    /// The buffer is inline, or else registered and the device's until its completion.
    #[inline]
    pub unsafe fn post_send(
        &self,
        to: &QueuePair,
        mut request: ibv_send_wr,
        mut buffer: ibv_sge,
    ) -> Result<()> {
        (request.sg_list, request.num_sge) = (&mut buffer, 1);
        // SAFETY: the request is read during the call, and the rest is the caller's promise.
        check("ibv_post_send", unsafe {
            (self.calls.post_send)(to.pair.raw(), &mut request, &mut ptr::null_mut())
        })
    }
}

/// A queue pair, whose receives and completions go to the shared [`Queues`].
pub struct QueuePair {
    pair: Owned<ibv_qp>,
    library: &'static Library,
    pub number: u32,
}

impl QueuePair {
    fn new(adapter: &Adapter, queues: &Queues, kind: ibv_qp_type, depth: u32, inline: u32) -> Result<Self> {
        let (library, completions) = (adapter.library, queues.completions.raw());
        let cap = zeroed!(ibv_qp_cap { max_send_wr: depth, max_send_sge: 1, max_inline_data: inline });
        let srq = queues.receives.raw();
        let mut wanted =
            zeroed!(ibv_qp_init_attr { send_cq: completions, recv_cq: completions, srq, cap, qp_type: kind });
        // SAFETY: the domain and the queues are open, and a new pair has a number.
        unsafe {
            let pair = (library.ibv_create_qp)(adapter.domain.raw(), &mut wanted);
            let pair = Owned::new("ibv_create_qp", pair, library.ibv_destroy_qp)?;
            Ok(Self { number: (*pair.raw()).qp_num, pair, library })
        }
    }

    fn advance(&self, state: ibv_qp_state, settings: ibv_qp_attr, which: ibv_qp_attr_mask) -> Result<()> {
        let (mut settings, which) = (ibv_qp_attr { qp_state: state, ..settings }, which | IBV_QP_STATE);
        // SAFETY: the pair is open, and the settings are read during the call.
        check("ibv_modify_qp", unsafe {
            (self.library.ibv_modify_qp)(self.pair.raw(), &mut settings, which as c_int)
        })
    }

    /// A pair for datagrams. The device drops those that lack `key`.
    pub fn for_datagrams(adapter: &Adapter, queues: &Queues, depth: u32, key: u32) -> Result<Self> {
        let pair = Self::new(adapter, queues, IBV_QPT_UD, depth, 0)?;
        let settings =
            zeroed!(ibv_qp_attr { pkey_index: adapter.partition_index, port_num: adapter.port, qkey: key });
        pair.advance(IBV_QPS_INIT, settings, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY)?;
        pair.advance(IBV_QPS_RTR, settings, 0)?;
        pair.advance(IBV_QPS_RTS, settings, IBV_QP_SQ_PSN)?;
        Ok(pair)
    }

    /// One end of a reliable connection.
    pub fn reliable(adapter: &Adapter, queues: &Queues, depth: u32, inline: u32) -> Result<Self> {
        let pair = Self::new(adapter, queues, IBV_QPT_RC, depth, inline)?;
        let (pkey_index, port_num) = (adapter.partition_index, adapter.port);
        let qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
        let settings = zeroed!(ibv_qp_attr { pkey_index, port_num, qp_access_flags });
        pair.advance(IBV_QPS_INIT, settings, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)?;
        Ok(pair)
    }

    /// Ties a reliable pair to its other end. A send is resent for at least `outage` before it fails.
    pub fn connect(
        &self,
        adapter: &Adapter,
        peer: &Address,
        other: u32,
        outage: Duration,
        start: u32,
    ) -> Result<()> {
        let settings = zeroed!(ibv_qp_attr {
            ah_attr: adapter.path_to(peer),
            path_mtu: adapter.address.mtu.min(peer.mtu).into(),
            dest_qp_num: other,
            rq_psn: start,
            sq_psn: start,
            min_rnr_timer: NOT_READY_PAUSE,
            timeout: ack_timeout(outage),
            retry_cnt: RETRIES,
            rnr_retry: RETRY_FOR_EVER,
            max_rd_atomic: adapter.limits.max_qp_init_rd_atom.min(peer.reads.into()) as u8,
            max_dest_rd_atomic: adapter.address.reads,
        });
        let path = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN;
        self.advance(
            IBV_QPS_RTR,
            settings,
            path | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        )?;
        let retries = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
        self.advance(IBV_QPS_RTS, settings, retries | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_resend_comes_after_the_outage_and_within_twice_its_length() {
        for outage in [1, 3, 7, 30, 300, 3600, 36_000].map(Duration::from_secs) {
            let last = Duration::from_nanos(4096 << ack_timeout(outage)) * RETRIES.into();
            assert!(outage < last && last <= 2 * outage, "{last:?} for {outage:?}");
        }
    }
}
