//! Delivers values to ranks that do not know who has any for them.

use bytemuck::Pod;

use super::pattern::{ahead, behind, doublings};
use super::port::Port;
use super::relay::receive_onto;
use crate::buffer::Buffer;

/// Takes each of `values` to its `receiver`, and gives those for this rank, in no particular order.
///
/// In each of log P rounds, the values whose remaining distance has that round's bit move on together.
/// So a rank has log P partners, and holds only what passes through it.
pub async fn route<T: Pod>(port: &impl Port, mut values: Vec<T>, receiver: impl Fn(&T) -> usize) -> Vec<T> {
    let (rank, size) = (port.rank(), port.size());
    for bit in doublings(size) {
        let moves = |value: &mut T| behind(receiver(value), rank, size) & bit != 0;
        let (leaving, mut arrived) = (Vec::from_iter(values.extract_if(.., moves)), Vec::new());
        // SAFETY: the values are left alone until the send is complete.
        let data = unsafe { Buffer::new(leaving.as_ptr().cast(), size_of_val(&leaving[..])) };
        let send = port.start_send(ahead(rank, bit, size), data);
        receive_onto(port, behind(rank, bit, size), &mut arrived).await;
        port.wait(send).await;
        values.extend(arrived.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>));
    }
    values
}
