//! The messages of a merged call.
//!
//! Every rank takes its rounds in ascending order, and sends its lists of a round before it waits for anything. It
//! starts all of the round's other transfers once the lists have come. So the ranks in the lowest round can always go on.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use mpi_lite::raw::{ANY_SOURCE, Buffer, Operator, RequestId, SendMode};
use mpi_lite::{Error, Result};

use super::list::{Entry, List, stretches};
use super::plan::Plan;
use crate::call::{Call, lend};
use crate::direct::page_aligned;
use crate::disk::Disk;
use crate::transfer::{Direction, Transfer};

#[derive(Clone, Copy)]
enum Tag {
    FirstNotice,
    List,
    Data,
}

/// Tells an aggregator of a rank's next list. The first travels alone, and each later one ends the list before it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Notice {
    round: u64,
    /// Zero if there is no further list.
    entries: u64,
}

/// This rank's data for one aggregator in one round.
struct Part {
    domain: usize,
    positions: Range<usize>,
    /// The position at which its data in that domain ends.
    domain_end: usize,
}

/// What this rank has to do in one round.
#[derive(Default)]
struct Round {
    parts: Vec<Part>,
    /// As an aggregator: the ranks that send a list, and how many entries it has.
    clients: Vec<(usize, usize)>,
}

struct Exchange<'a> {
    call: &'a Call<'a>,
    plan: &'a Plan,
    disk: &'a Disk,
    transfer: &'a Transfer,
    agenda: BTreeMap<u64, Round>,
    /// The bytes that this rank has read or written.
    moved: usize,
    /// After a failure the messages go on, since other ranks wait for them.
    error: Option<Error>,
}

/// Collective: moves every rank's data through the aggregators, and says how many bytes of this rank's have moved.
/// `space` becomes this rank's buffer. If any aggregator fails, all ranks do.
pub async fn transfer(
    call: &Call<'_>,
    plan: &Plan,
    disk: &Disk,
    transfer: &Transfer,
    space: &mut Vec<u8>,
) -> Result<usize> {
    let mut exchange =
        Exchange { call, plan, disk, transfer, agenda: BTreeMap::new(), moved: 0, error: None };
    let domain = plan.aggregators[..plan.domains].iter().position(|&rank| rank == call.comm.rank());
    exchange.introduce(domain).await?;
    let buffer = page_aligned(space, domain.map_or(0, |_| plan.buffer_size));
    while let Some((number, round)) = exchange.agenda.pop_first() {
        let base = domain.map_or(0, |domain| plan.offsets(domain, number).start);
        exchange.run(number, round, base, buffer).await;
    }
    let mine = exchange.error.map_or(Ok(()), Err);
    match transfer.direction {
        Direction::Read => call.agree_on_success(mine).await?,
        // This also keeps a writer from returning before its data is in the file.
        Direction::Write => call.agree_on_written(mine).await?,
    }
    Ok(exchange.moved)
}

impl Exchange<'_> {
    fn send(&self, data: Buffer, to: usize, tag: Tag) -> RequestId {
        let started = self.call.comm.start_send(data, to as i32, tag as i32, SendMode::Standard);
        started.expect("the rank is in the communicator")
    }

    fn receive(&self, into: Buffer, from: i32, tag: Tag) -> RequestId {
        self.call.comm.start_receive(into, from, tag as i32).expect("the rank is in the communicator")
    }

    /// Gives the bytes that were received.
    async fn wait_for(&mut self, requests: impl IntoIterator<Item = RequestId>) -> usize {
        let mut received = 0;
        for id in requests {
            let outcome = self.call.wait(id).await;
            received += outcome.status.bytes;
            self.error = self.error.take().or(outcome.error);
        }
        received
    }

    /// Puts the first part of `positions`, which lie in one domain, on the agenda.
    fn schedule(&mut self, positions: Range<usize>) -> Notice {
        if positions.is_empty() {
            return Notice::zeroed();
        }
        let view = &self.transfer.view;
        let (domain, round) = self.plan.locate(view.offset(positions.start));
        let part =
            positions.start..view.first_at_or_after(self.plan.offsets(domain, round).end, positions.clone());
        let notice = Notice { round, entries: view.runs(part.clone()).count() as u64 };
        self.agenda.entry(round).or_default().parts.push(Part {
            domain,
            positions: part,
            domain_end: positions.end,
        });
        notice
    }

    fn schedule_client(&mut self, client: usize, Notice { round, entries }: Notice) {
        if entries > 0 {
            self.agenda.entry(round).or_default().clients.push((client, entries as usize));
        }
    }

    /// Tells each aggregator which ranks have data in its domain. This rank's own domain is `mine`.
    async fn introduce(&mut self, mine: Option<usize>) -> Result<()> {
        let (Transfer { view, range, .. }, plan) = (self.transfer, self.plan);
        let (mut clients, mut notices, mut start) = (vec![0; plan.domains], Vec::new(), range.start);
        while start < range.end {
            let (domain, _) = plan.locate(view.offset(start));
            let end = view.first_at_or_after(plan.domain_end(domain), start..range.end);
            notices.push((plan.aggregators[domain], [self.schedule(start..end)]));
            clients[domain] = 1;
            start = end;
        }
        self.call.allreduce(Operator::Sum, &mut clients).await?;
        // SAFETY: the notices are left alone until the sends have been waited for.
        let send = |(to, notice): &mut (_, [_; 1])| self.send(unsafe { lend(notice) }, *to, Tag::FirstNotice);
        let sends = Vec::from_iter(notices.iter_mut().map(send));
        for _ in 0..mine.map_or(0, |domain| clients[domain]) {
            let mut notice = [Notice::zeroed()];
            // SAFETY: the receive is waited for at once.
            let receive = self.receive(unsafe { lend(&mut notice) }, ANY_SOURCE, Tag::FirstNotice);
            let client = self.call.wait(receive).await.status.source;
            self.schedule_client(client as usize, notice[0]);
        }
        self.wait_for(sends).await;
        Ok(())
    }

    /// The list for a part of `round`. It schedules the next part of that domain, whose notice ends the list.
    fn list_of(&mut self, part: &Part, round: u64) -> Vec<Entry> {
        let next = self.schedule(part.positions.end..part.domain_end);
        let base = self.plan.offsets(part.domain, round).start;
        let entries = self.transfer.view.runs(part.positions.clone()).map(|run| Entry::new(run, base));
        entries.chain([bytemuck::cast(next)]).collect()
    }

    /// One round. If this rank has clients, `buffer` stands for the file from offset `base` on.
    async fn run(&mut self, number: u64, Round { parts, clients }: Round, base: u64, buffer: &mut [u8]) {
        let (transfer, me) = (self.transfer, self.call.comm.rank());
        let (mut sent_lists, mut sends, mut awaited, mut own) = (vec![], vec![], vec![], Buffer::EMPTY);
        for part in parts {
            let (aggregator, mut list) = (self.plan.aggregators[part.domain], self.list_of(&part, number));
            // SAFETY: the list's memory is kept, untouched, until this round's sends have been waited for.
            sends.push(self.send(unsafe { lend(&mut list) }, aggregator, Tag::List));
            sent_lists.push(list);
            let data = transfer.memory(&part.positions);
            self.moved += if transfer.direction == Direction::Write { data.len() } else { 0 };
            match transfer.direction {
                _ if aggregator == me => own = data,
                Direction::Write => sends.push(self.send(data, aggregator, Tag::Data)),
                Direction::Read => awaited.push((data, aggregator as i32)),
            }
        }
        let lists = self.receive_lists(&clients, buffer.len()).await;
        let clients = clients.iter().map(|&(rank, _)| rank).zip(&lists);
        let end =
            if transfer.direction == Direction::Read { self.load(&lists, base, buffer) } else { usize::MAX };
        let memory = buffer.as_mut_ptr();
        // SAFETY: the buffer is left alone until all transfers have been waited for. Writers may overlap, so this
        // rank's own data is copied before any receive begins, and the engine stores one message at a time.
        let stream = |list: &Arc<List>| unsafe { list.stream(memory, end) };
        let (mine, others): (Vec<_>, Vec<_>) = clients.partition(|&(rank, _)| rank == me);
        let own_in_buffer = mine.first().map_or(Buffer::EMPTY, |(_, list)| stream(list));
        if transfer.direction == Direction::Read {
            // The receives come after the disk, so that the progress thread need not wake to serve them.
            let receives =
                Vec::from_iter(awaited.into_iter().map(|(into, from)| self.receive(into, from, Tag::Data)));
            sends.extend(others.into_iter().map(|(rank, list)| self.send(stream(list), rank, Tag::Data)));
            own.copy_from(&own_in_buffer);
            self.moved += own_in_buffer.len() + self.wait_for(receives).await;
            self.wait_for(sends).await;
        } else {
            own_in_buffer.copy_from(&own);
            let receives = Vec::from_iter(
                others.into_iter().map(|(rank, list)| self.receive(stream(list), rank as i32, Tag::Data)),
            );
            // The sends come before the disk, so that other aggregators do not wait for this one's write.
            self.wait_for(receives.into_iter().chain(sends)).await;
            self.store(&lists, base, buffer);
        }
    }

    async fn receive_lists(&mut self, clients: &[(usize, usize)], size: usize) -> Vec<Arc<List>> {
        let mut messages =
            Vec::from_iter(clients.iter().map(|(_, entries)| vec![Entry::zeroed(); entries + 1]));
        let receives = clients.iter().zip(&mut messages);
        // SAFETY: the messages are left alone until the receives have been waited for.
        let receives =
            receives.map(|(&(rank, _), into)| self.receive(unsafe { lend(into) }, rank as i32, Tag::List));
        let receives = Vec::from_iter(receives);
        self.wait_for(receives).await;
        let read = |(&(rank, _), mut entries): (&(usize, usize), Vec<Entry>)| {
            self.schedule_client(rank, bytemuck::cast(entries.pop().expect("a notice ends the message")));
            List::new(entries, size).unwrap_or_else(|| {
                let message =
                    format!("rank {rank} of a file is in another collective call on it than this rank");
                self.call.comm.runtime().abort(1, &message)
            })
        };
        clients.iter().zip(messages).map(read).collect()
    }

    /// Reads what the lists cover, and says where in the buffer the file ends, if it does.
    fn load(&mut self, lists: &[Arc<List>], base: u64, buffer: &mut [u8]) -> usize {
        for stretch in stretches(lists, self.disk.block - 1) {
            let found = self.disk.read(base + stretch.start as u64, &mut buffer[stretch.clone()]);
            let found = found.map_err(|error| self.error.get_or_insert(error)).unwrap_or(0);
            if found < stretch.len() {
                return stretch.start + found;
            }
        }
        usize::MAX
    }

    /// Writes what the lists cover, and not a byte more.
    fn store(&mut self, lists: &[Arc<List>], base: u64, buffer: &[u8]) {
        if self.error.is_none() {
            let write =
                |stretch: Range<usize>| self.disk.write(base + stretch.start as u64, &buffer[stretch]);
            self.error = stretches(lists, 0).try_for_each(write).err();
        }
    }
}
