//! Programs that must not compile. Each marked line gets an error with that text, and no other line does.

use std::{mem, thread};

use mpi_lite::{Comm, Exchange, Located, Op, OwnedComm, Plain, Region, Result, Window};

fn a_forgotten_request_outlives_its_buffer(world: &Comm) -> Result<()> {
    world.scope(|scope| {
        let mut room = [0; 4];
        mem::forget(scope.start_receive(&mut room, 0, 0)?); // error: E0597
        Ok(())
    })
}

fn a_buffer_is_read_while_it_is_received_into(world: &Comm, room: &mut [u8]) -> Result<u8> {
    world.scope(|scope| {
        scope.receive(room, 0, 0)?;
        Ok(room[0]) // error: E0503
    })
}

fn a_buffer_is_changed_while_it_is_sent(world: &Comm, data: &mut [u8]) -> Result<()> {
    world.scope(|scope| {
        mem::forget(scope.start_send(data, 0, 0)?);
        data[0] = 1; // error: E0506
        Ok(())
    })
}

fn a_window_is_read_after_its_lock_is_gone(window: &Window<u8>) -> Result<u8> {
    let values = window.lock_own()?;
    let first = &values[0];
    drop(values); // error: E0505
    Ok(*first)
}

fn a_request_leaves_its_scope(world: &Comm, room: &mut [u8]) {
    let _ = world.scope(|scope| scope.start_receive(room, 0, 0)); // error: lifetime may not live long enough
}

fn an_owned_buffer_is_used_in_flight(world: &Comm, room: Vec<u8>) -> Result<u8> {
    let _request = world.start_receive(room, 0, 0)?;
    Ok(room[0]) // error: E0382
}

fn a_reduction_aliases_its_buffers(world: &Comm, values: &mut [u8]) -> Result<()> {
    world.allreduce_into(values, values, Op::SUM) // error: E0502
}

fn types_with_invalid_values_are_received(world: &Comm) {
    let _ = world.receive(&mut [false], 0, 0); // error: `bool` cannot travel as plain bytes
    let _ = world.receive_value::<char>(0, 0); // error: `char` cannot travel as plain bytes
    let _ = world.broadcast(&mut [String::new()], 0); // error: `String` cannot travel as plain bytes
    let _ = world.receive_vec::<&u8>(0, 0); // error: `&u8` cannot travel as plain bytes
}

#[derive(Clone, Copy, Plain)] // error: `bool: Pod` is not satisfied
#[repr(C)]
struct Flagged(u8, bool);

#[derive(Clone, Copy, Plain)] // error: `Padded` has padding
#[repr(C)]
struct Padded(u8, u32);

#[derive(Clone, Copy, Plain)]
struct Unordered(u32, u32); // error: add `#[repr(C)]`

#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Generic<T>(u8, T); // error: a generic struct

#[derive(Clone, Copy, Plain)]
#[repr(C)]
enum Choice { Yes, No } // error: only a struct

fn a_communicator_is_returned_from_the_job() {
    let _ = mpi_lite::run(|world| Ok(world.duplicate()?)); // error: lifetime may not live long enough
}

fn a_communicator_is_kept_after_the_job() {
    let mut kept = None;
    let _ = mpi_lite::run(|world| Ok(kept = Some(world.duplicate()?))); // error: E0521
}

fn a_request_is_kept_after_the_job() {
    let mut kept = None;
    let _ = mpi_lite::run(|world| Ok(kept = Some(world.start_barrier()?))); // error: E0521
}

fn a_thread_outlives_the_job(world: &Comm) {
    let world = world.share();
    thread::spawn(move || world.barrier()); // error: E0521
}

fn a_thread_is_not_announced(world: &Comm) {
    thread::scope(|threads| drop(threads.spawn(|| world.barrier()))); // error: cannot be shared between threads
}

fn a_communicator_is_moved_to_a_thread(copy: Comm) {
    thread::scope(|threads| drop(threads.spawn(move || copy.barrier()))); // error: cannot be sent between threads
}

fn spawn(_: impl Future + Send + 'static) {}

fn only_an_owned_communicator_goes_to_a_task(world: &Comm, owned: OwnedComm) -> Result<()> {
    spawn(async move {
        let incoming = owned.start_receive_vec::<u8>(0, 0)?;
        owned.start_send(vec![1], 0, 0)?.await?;
        incoming.await
    });
    spawn(world.start_barrier()?); // error: E0521
    Ok(())
}

fn a_task_takes_a_plain_communicator(copy: Comm<'static>) {
    spawn(async move { copy.barrier() }); // error: cannot be sent between threads
}

fn a_future_borrows_its_buffer(world: &Comm, room: &mut [u8]) {
    let _ = world.start_receive(room, 0, 0); // error: E0308
}

fn an_operation_is_not_defined_on_its_type(world: &Comm) {
    let _ = world.allreduce(true, Op::SUM); // error: `bool` is not a number
    let _ = world.allreduce([1.0f64; 3], Op::BIT_OR); // error: Integer` is not satisfied
    let _ = world.allreduce(1u8, Op::AND); // error: E0308
    let _ = world.allreduce(Located::new(1.0f64, 0), Op::MIN); // error: is not a number
    let _ = world.allreduce(1.0f64, Op::MIN_LOCATION); // error: E0308
}

fn an_array_is_read_while_a_column_is_received_into(world: &Comm, column: &Region<u8>, cells: &mut [u8]) -> Result<u8> {
    world.scope(|scope| {
        scope.receive_view(column.view_mut(cells)?, 0, 0)?;
        Ok(cells[0]) // error: E0503
    })
}

fn a_view_outlives_its_array(world: &Comm, column: &Region<u8>) -> Result<()> {
    let view = column.view(&vec![0; 4])?; // error: E0716
    world.send_view(view, 0, 0)
}

fn a_shared_view_is_received_into(world: &Comm, column: &Region<u8>, cells: &[u8]) {
    let _ = world.receive_view(column.view(cells).unwrap(), 0, 0); // error: E0277
}

fn a_plan_is_used_on_another_type(world: &Comm, plan: &Exchange<f64>, cells: &mut [f32]) {
    let _ = world.exchange(plan, cells); // error: E0308
}

fn allocated_memory_is_freed_in_flight(world: &Comm) -> Result<()> {
    world.scope(|scope| scope.send(&world.allocate::<u8>(1)?, 0, 0)) // error: E0716
}

struct Liar;

impl mpi_lite::transport::Transport for Liar { // error: E0200
    fn capabilities(&self, _: mpi_lite::transport::Peer) -> mpi_lite::transport::Capabilities { loop {} }
    fn try_send(&mut self, _: mpi_lite::transport::Peer, _: [u64; 2], _: mpi_lite::transport::Payload) -> Option<usize> { None }
    fn progress(&mut self, _: Option<mpi_lite::transport::Peer>, _: &mut dyn mpi_lite::transport::Sink) -> mpi_lite::transport::Result<()> { Ok(()) }
    fn arm(&mut self) -> mpi_lite::transport::Wait { loop {} }
}

fn memory_is_lent_without_a_promise(world: &Comm, memory: &mut [u8]) {
    let _ = mpi_lite::transport::Destination::new(memory, 1); // error: E0133
    let _ = mpi_lite::raw::Buffer::new(memory.as_ptr(), 1); // error: E0133
    let _ = world.raw(); // error: E0133
}
