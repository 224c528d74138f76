//! One collective call on a file. Its steps are `async`, so that blocking and non-blocking calls share them.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use bytemuck::{Pod, Zeroable, bytes_of, cast_slice, cast_slice_mut, pod_read_unaligned};
use mpi_lite::raw::collective::{Allreduce, Broadcast, Operands, Scan};
use mpi_lite::raw::{Buffer, Communicator, Operator, Outcome, Primitive, Reduction, RequestId, Waiter};
use mpi_lite::{Error, ErrorClass, Result};

use crate::warning::forgo_warning;

/// The longest text of an error that other ranks are told.
const LONGEST_TEXT: usize = 1023;

pub struct Call<'a> {
    /// The file's own communicator. One call at a time uses it.
    pub comm: &'a Communicator,
    waiting: Waiting,
}

enum Waiting {
    /// The name of the call is for deadlock reports.
    InPlace(&'static str),
    InTask(Waiter),
}

impl<'a> Call<'a> {
    /// Runs the steps of a blocking call.
    pub fn run<R>(comm: &'a Communicator, name: &'static str, steps: impl AsyncFnOnce(&Self) -> R) -> R {
        let call = Self { comm, waiting: Waiting::InPlace(name) };
        match pin!(steps(&call)).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(result) => result,
            Poll::Pending => unreachable!("a blocking call never suspends"),
        }
    }

    pub fn in_task(comm: &'a Communicator, waiter: Waiter) -> Self {
        Self { comm, waiting: Waiting::InTask(waiter) }
    }

    pub async fn wait(&self, id: RequestId) -> Outcome {
        match &self.waiting {
            Waiting::InPlace(name) => self.comm.runtime().wait(name, id),
            Waiting::InTask(waiter) => waiter.wait(id).await,
        }
    }

    async fn complete(&self, started: Result<RequestId>) -> Result<()> {
        self.wait(started?).await.into_result().map(drop)
    }

    /// Replaces each value by its reduction over all ranks. No rank returns before all have called.
    pub async fn allreduce(&self, operator: Operator, values: &mut [i64]) -> Result<()> {
        if self.comm.size() == 1 {
            return Ok(());
        }
        // SAFETY: the values stay borrowed until the reduction is complete.
        self.complete(self.comm.start(Allreduce { operands: unsafe { operands(operator, values) }? })).await
    }

    /// The sum of `value` over this rank and those before it.
    pub async fn sum_so_far(&self, value: i64) -> Result<i64> {
        let mut sum = [value];
        // SAFETY: `sum` is left alone until the scan is complete.
        self.complete(self.comm.start(Scan { operands: unsafe { operands(Operator::Sum, &mut sum) }? }))
            .await?;
        Ok(sum[0])
    }

    /// The greatest of each number in `mine` over all ranks. If any rank brings an error instead, all fail.
    ///
    /// `T` consists of `i64`s.
    pub async fn agree<T: Pod>(&self, mine: Result<T>) -> Result<T> {
        // The last number is the highest rank that has failed, and is negative if none has.
        let len = size_of::<T>() / size_of::<i64>();
        let mut numbers = vec![i64::MIN; len + 1];
        match &mine {
            Ok(mine) => cast_slice_mut::<i64, u8>(&mut numbers[..len]).copy_from_slice(bytes_of(mine)),
            Err(_) => numbers[len] = self.comm.rank() as i64,
        }
        self.allreduce(Operator::Max, &mut numbers).await?;
        match usize::try_from(numbers[len]) {
            Ok(rank) => {
                let theirs = self.error_of(rank, mine.as_ref().err()).await?;
                mine.and(Err(theirs))
            }
            Err(_) => Ok(pod_read_unaligned(cast_slice(&numbers[..len]))),
        }
    }

    /// Waits for all ranks, and fails on all if any has failed.
    pub async fn agree_on_success(&self, mine: Result<()>) -> Result<()> {
        self.agree(mine).await
    }

    /// The same for a step whose failure loses data. Rank 0 prints the warning for all ranks.
    pub async fn agree_on_written(&self, mine: Result<()>) -> Result<()> {
        let agreed = self.agree_on_success(mine).await;
        if agreed.is_err() && self.comm.rank() != 0 {
            forgo_warning();
        }
        agreed
    }

    /// [`agree_on_success`](Self::agree_on_success), and all ranks must give the same value for the argument `what`.
    pub async fn agree_on(&self, what: &str, mine: Result<i64>) -> Result<()> {
        self.agree(mine.map(Extremes::of)).await?.require_equal(what)
    }

    /// Collective: gives every rank the error of rank `root`.
    async fn error_of(&self, root: usize, mine: Option<&Error>) -> Result<Error> {
        use ErrorClass::*;
        /// Any other class travels as the first.
        const CLASSES: [ErrorClass; 15] = [
            Io,
            Access,
            AccessMode,
            Arg,
            BadFile,
            Count,
            FileExists,
            FileInUse,
            NoMemory,
            NoSpace,
            NoSuchFile,
            Quota,
            ReadOnly,
            Type,
            UnsupportedDatarep,
        ];
        let mut message = vec![0u8; 1 + LONGEST_TEXT];
        if let Some(error) = mine {
            message[0] = CLASSES.iter().position(|&class| class == error.class()).unwrap_or(0) as u8;
            message[1..].iter_mut().zip(error.to_string().bytes()).for_each(|(place, byte)| *place = byte);
        }
        // SAFETY: the message is left alone until the broadcast is complete.
        self.complete(self.comm.start(Broadcast { data: unsafe { lend(&mut message) }, root })).await?;
        let (class, text) = (CLASSES.get(usize::from(message[0])), String::from_utf8_lossy(&message[1..]));
        Ok(Error::new(*class.unwrap_or(&Io), format!("on rank {root}, {}", text.trim_end_matches('\0'))))
    }
}

/// One number of each rank. After [`Call::agree`], it holds the greatest and the least of them.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Extremes {
    greatest: i64,
    /// Inverted, since the ranks take the greatest of each field.
    inverted_least: i64,
}

impl Extremes {
    pub fn of(value: i64) -> Self {
        Self { greatest: value, inverted_least: !value }
    }

    /// Whether all ranks gave the same number.
    pub fn are_equal(self) -> bool {
        self.greatest == !self.inverted_least
    }

    /// Refuses the argument `what` unless all ranks gave the same.
    pub fn require_equal(self, what: &str) -> Result<()> {
        if self.are_equal() {
            return Ok(());
        }
        Err(Error::new(ErrorClass::NotSame, format!("the ranks differ in {what}")))
    }
}

/// # Safety
/// The values are left alone until the operation that gets the buffer is complete.
pub unsafe fn lend<T: Pod>(values: &mut [T]) -> Buffer {
    // SAFETY: the caller's promise, and any bytes are valid values.
    unsafe { Buffer::new(values.as_mut_ptr().cast(), size_of_val(values)) }
}

/// # Safety
/// As for [`lend`].
unsafe fn operands(operator: Operator, values: &mut [i64]) -> Result<Operands> {
    let (reduction, base) =
        (Reduction::new(&operator.into(), &Primitive::Int64.into())?, values.as_mut_ptr().cast());
    // SAFETY: the caller's promise, and the call is in place.
    unsafe { Operands::new(reduction, base, base, values.len()) }
}
