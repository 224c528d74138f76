//! Waits, tests and status queries, on one request or on any, some or all of many.

use raw::{Patience, RequestId};

use crate::entry::calls;
use crate::object::request::Then;
use crate::prelude::*;
use crate::process::runtime;

/// Waits for requests from the front while they are null, or ordinary and successful, and counts them.
/// That is nearly always all of them, under one lock.
#[inline(always)]
fn wait_for_ordinary(call: &'static str, requests: &mut [Request], statuses: &mut [Status]) -> usize {
    let mut engine = runtime().lock();
    // Even a wait for what is done pushes out the sends that the transport has held back.
    engine.wait(call, RequestId::SENT);
    for (at, request) in requests.iter_mut().enumerate() {
        let status = match request.ordinary() {
            Some(RequestId::SENT) => &raw::Status::EMPTY,
            Some(id) => {
                if !engine.is_done(id) && engine.is_active(id) {
                    mpi_lite::transport::cold_path();
                    engine.wait(call, id);
                }
                let Some(status) = engine.take_success(id) else { return at };
                status
            }
            None if *request == abi::REQUEST_NULL => {
                statuses.get_mut(at).into_iter().for_each(|status| *status = Status::EMPTY);
                continue;
            }
            None => return at,
        };
        if let Some(wanted) = statuses.get_mut(at) {
            wanted.fill(*status);
        }
        *request = abi::REQUEST_NULL;
    }
    requests.len()
}

/// Waits for any kind of request, and leaves it to be finished.
fn wait(call: &'static str, request: Request) -> Result {
    let mut engine = runtime().lock();
    if let Some(id) = request.checked_operation(&mut engine)? {
        engine.wait(call, id);
    }
    Ok(())
}

/// Checks every handle, and says whether any is active.
fn check(requests: &[Request]) -> Result<bool> {
    let mut engine = runtime().lock();
    requests
        .iter()
        .try_fold(false, |any, request| Ok(request.checked_operation(&mut engine)?.is_some() | any))
}

fn operations(requests: &[Request]) -> impl Iterator<Item = Option<RequestId>> + Clone {
    requests.iter().map(|request| request.operation().ok().flatten())
}

/// Runs `finish` for each slot of a call's statuses. Only if one fails do the statuses get error codes.
fn finish_each(
    slots: std::ops::Range<usize>,
    statuses: &mut [Status],
    mut finish: impl FnMut(usize, Option<&mut Status>) -> Result,
) -> Result {
    let failures: Vec<_> =
        slots.clone().filter_map(|at| Some((at, finish(at, statuses.get_mut(at)).err()?))).collect();
    if !failures.is_empty() {
        statuses.iter_mut().take(slots.end).for_each(|status| status.error = abi::SUCCESS);
    }
    for (at, failure) in &failures {
        statuses.get_mut(*at).into_iter().for_each(|status| status.error = failure.0.code);
    }
    failures.into_iter().next().map_or(Ok(()), |(_, first)| Err(first.returning(abi::ERR_IN_STATUS)))
}

#[inline(never)]
fn wait_for_the_rest(first: usize, requests: &mut [Request], statuses: &mut [Status]) -> Result {
    check(&requests[first..])?;
    finish_each(first..requests.len(), statuses, |at, status| {
        wait("MPI_Waitall", requests[at])?;
        requests[at].finish(Then::Complete, status)
    })
}

fn test_one(then: Then, request: &mut Request, flag: Out<c_int>, status: Out<Status>) -> Result {
    let operation = request.checked_operation(&mut runtime().lock())?;
    let done = runtime().test_all([operation].into_iter());
    flag.set(done.into())?;
    if done { request.finish(then, status.optional()) } else { Ok(()) }
}

fn test_all(then: Then, requests: &mut [Request], flag: Out<c_int>, statuses: ArrayOut<Status>) -> Result {
    check(requests)?;
    let done = runtime().test_all(operations(requests));
    flag.set(done.into())?;
    let len = if done { requests.len() } else { 0 };
    finish_each(0..len, statuses.optional(len), |at, status| requests[at].finish(then, status))
}

fn any(
    patience: Patience,
    then: Then,
    requests: &mut [Request],
    index: Out<c_int>,
    flag: Option<Out<c_int>>,
    status: Out<Status>,
) -> Result {
    let (index, is_active) = (index.checked()?, check(requests)?);
    let found = if is_active { runtime().find_any(patience, operations(requests)) } else { None };
    flag.map_or(Ok(()), |flag| flag.set((found.is_some() || !is_active).into()))?;
    index.set_or_undefined(found)?;
    match found {
        Some(at) => requests[at].finish(then, status.optional()),
        None if is_active => Ok(()),
        None => { abi::REQUEST_NULL }.finish(then, status.optional()),
    }
}

fn some(
    patience: Patience,
    then: Then,
    requests: &mut [Request],
    count: Out<c_int>,
    indices: ArrayOut<c_int>,
    statuses: ArrayOut<Status>,
) -> Result {
    count.set(abi::UNDEFINED)?;
    if !check(requests)? {
        return Ok(());
    }
    let found = runtime().find_some(patience, operations(requests));
    let indices = indices.slice(found.len())?;
    count.set(found.len() as c_int)?;
    finish_each(0..found.len(), statuses.optional(found.len()), |at, status| {
        indices[at] = found[at] as c_int;
        requests[found[at]].finish(then, status)
    })
}

impl ArrayOut<Request> {
    #[inline(always)]
    fn counted<'call>(self, count: c_int) -> Result<&'call mut [Request]> {
        self.slice(length(count)?)
    }
}

impl Array<Request> {
    /// For the calls that change no request.
    fn copied(self, count: c_int) -> Result<Vec<Request>> {
        Ok(self.slice(length(count)?)?.to_vec())
    }
}

calls!(
    fn Wait(request: ArrayOut<Request>, status: ArrayOut<Status>) {
        let (requests, statuses) = (request.slice(1)?, status.optional(1));
        if wait_for_ordinary("MPI_Wait", requests, statuses) == 1 {
            return Ok(());
        }
        wait("MPI_Wait", requests[0])?;
        requests[0].finish(Then::Complete, statuses.first_mut())
    }

    fn Waitall(count: c_int, requests: ArrayOut<Request>, statuses: ArrayOut<Status>) {
        let requests = requests.counted(count)?;
        let statuses = statuses.optional(requests.len());
        let done = wait_for_ordinary("MPI_Waitall", requests, statuses);
        if done == requests.len() { Ok(()) } else { wait_for_the_rest(done, requests, statuses) }
    }

    fn Waitany(count: c_int, requests: ArrayOut<Request>, index: Out<c_int>, status: Out<Status>) {
        any(Patience::Wait("MPI_Waitany"), Then::Complete, requests.counted(count)?, index, None, status)
    }

    fn Waitsome(
        count: c_int,
        requests: ArrayOut<Request>,
        done: Out<c_int>,
        indices: ArrayOut<c_int>,
        statuses: ArrayOut<Status>,
    ) {
        some(
            Patience::Wait("MPI_Waitsome"),
            Then::Complete,
            requests.counted(count)?,
            done,
            indices,
            statuses,
        )
    }

    fn Test(request: ArrayOut<Request>, flag: Out<c_int>, status: Out<Status>) {
        test_one(Then::Complete, &mut request.slice(1)?[0], flag, status)
    }

    fn Testall(count: c_int, requests: ArrayOut<Request>, flag: Out<c_int>, statuses: ArrayOut<Status>) {
        test_all(Then::Complete, requests.counted(count)?, flag, statuses)
    }

    fn Testany(
        count: c_int,
        requests: ArrayOut<Request>,
        index: Out<c_int>,
        flag: Out<c_int>,
        status: Out<Status>,
    ) {
        any(Patience::Test, Then::Complete, requests.counted(count)?, index, Some(flag), status)
    }

    fn Testsome(
        count: c_int,
        requests: ArrayOut<Request>,
        done: Out<c_int>,
        indices: ArrayOut<c_int>,
        statuses: ArrayOut<Status>,
    ) {
        some(Patience::Test, Then::Complete, requests.counted(count)?, done, indices, statuses)
    }

    fn Request_get_status(request: Request, flag: Out<c_int>, status: Out<Status>) {
        test_one(Then::Keep, &mut { request }, flag, status)
    }

    fn Request_get_status_all(
        count: c_int,
        requests: Array<Request>,
        flag: Out<c_int>,
        statuses: ArrayOut<Status>,
    ) {
        test_all(Then::Keep, &mut requests.copied(count)?, flag, statuses)
    }

    fn Request_get_status_any(
        count: c_int,
        requests: Array<Request>,
        index: Out<c_int>,
        flag: Out<c_int>,
        status: Out<Status>,
    ) {
        any(Patience::Test, Then::Keep, &mut requests.copied(count)?, index, Some(flag), status)
    }

    fn Request_get_status_some(
        count: c_int,
        requests: Array<Request>,
        done: Out<c_int>,
        indices: ArrayOut<c_int>,
        statuses: ArrayOut<Status>,
    ) {
        some(Patience::Test, Then::Keep, &mut requests.copied(count)?, done, indices, statuses)
    }
);
