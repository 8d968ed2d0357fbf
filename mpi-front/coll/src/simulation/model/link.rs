//! A link that moves no data, and keeps a clock for each rank instead.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};
use std::ops::Range;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use muster_engine::{Buffer, Readers, Result, Side, Status};
use muster_reduce::Kernel;

use super::machine::*;
use crate::combiner::Combiner;
use crate::link::{Link, Slot, Slots};
use crate::memory::Span;

/// Slots are at these addresses, which nothing follows.
const SLOTS: Range<usize> = 1 << 12..1 << 16;
/// As in the transport.
const INLINE_BYTES: usize = 40;
const RING_BYTES: usize = 128 << 10;
const STEPS_PER_CALL: u64 = 1 << 32;
/// A core's cache holds the last few buffers that it has touched, if they are this short.
const RECENT_BYTES: u64 = 64 << 10;
const RECENT_BUFFERS: usize = 16;

#[derive(Default)]
struct Rank {
    clock: f64,
    is_queued: bool,
    recent: VecDeque<usize>,
    /// The steps that it has come to, and when.
    steps: Vec<(u64, f64)>,
    published: VecDeque<Published>,
    /// Ranks that wait for its next slot or step.
    waiters: Vec<u32>,
}

impl Rank {
    fn step(&self) -> u64 {
        self.steps.last().map_or(0, |&(step, _)| step)
    }
}

struct Published {
    step: u64,
    time: f64,
    total: u64,
    len: usize,
    readers: Readers,
    reads: u32,
}

/// One side of a message that waits for the other: when it began, and where it learns its end.
struct Half {
    time: f64,
    bytes: u64,
    end: Rc<Cell<Option<f64>>>,
}

/// Serves one message at a time. A rank may be a little ahead of the others when it asks, so the
/// last few gaps between busy times are kept.
#[derive(Clone, Default)]
struct Port(VecDeque<Range<f64>>);

impl Port {
    /// The first time from `ready` on at which the port is free for `duration`, which it then is not.
    fn reserve(&mut self, ready: f64, duration: f64) -> f64 {
        let (mut start, mut index) = (ready, self.0.partition_point(|busy| busy.end <= ready));
        while let Some(busy) = self.0.get(index).filter(|busy| busy.start < start + duration) {
            (start, index) = (busy.end, index + 1);
        }
        self.0.insert(index, start..start + duration);
        if self.0.len() > 32 {
            self.0.pop_front();
            self.0[0].start = 0.0;
        }
        start
    }
}

pub struct World {
    ranks: Vec<Rank>,
    /// The sending and the receiving side of each node's network card.
    cards: Vec<[Port; 2]>,
    /// For each sender and receiver, sends or else receives.
    unmatched: HashMap<(u32, u32), (bool, VecDeque<Half>)>,
    /// The rank whose clock is earliest runs next, so that cards serve requests in order.
    queue: BinaryHeap<Reverse<(u64, u32)>>,
    is_in_memory: bool,
}

impl World {
    pub fn new(nodes: u32, is_in_memory: bool) -> Self {
        let ranks = (0..nodes * NODE_CORES).map(|_| Rank::default()).collect();
        let (unmatched, queue) = Default::default();
        let mut world = Self {
            ranks,
            cards: vec![Default::default(); nodes as usize],
            unmatched,
            queue,
            is_in_memory,
        };
        (0..nodes * NODE_CORES).for_each(|rank| world.wake(rank, 0.0));
        world
    }

    pub fn next_rank(&mut self) -> Option<u32> {
        let Reverse((_, rank)) = self.queue.pop()?;
        self.rank(rank).is_queued = false;
        Some(rank)
    }

    /// The length of the critical path.
    pub fn latest(&self) -> f64 {
        self.ranks.iter().map(|rank| rank.clock).fold(0.0, f64::max)
    }

    fn rank(&mut self, rank: u32) -> &mut Rank {
        &mut self.ranks[rank as usize]
    }

    fn wake(&mut self, rank: u32, time: f64) {
        if !std::mem::replace(&mut self.rank(rank).is_queued, true) {
            let time = time.max(self.rank(rank).clock);
            self.queue.push(Reverse((time as u64, rank)));
        }
    }

    fn wake_waiters(&mut self, rank: u32) {
        let Rank { waiters, clock, .. } = self.rank(rank);
        let (waiters, time) = (std::mem::take(waiters), *clock);
        waiters.into_iter().for_each(|waiter| self.wake(waiter, time));
    }

    fn wait_until(&mut self, rank: u32, time: f64) {
        let clock = &mut self.rank(rank).clock;
        *clock = clock.max(time);
    }

    /// Charges for copying or combining `len` bytes of each of the `operands`.
    fn work(&mut self, rank: u32, len: u64, operands: &[&Buffer]) {
        let is_in_memory = self.is_in_memory;
        let Rank { clock, recent, .. } = self.rank(rank);
        let mut misses = 0.0;
        for address in operands.iter().filter_map(|it| it.as_run()).map(|it| it.addr()) {
            if is_in_memory
                && !SLOTS.contains(&address)
                && (len > RECENT_BYTES || !recent.contains(&address))
            {
                misses += len as f64;
                recent.push_front(address);
                recent.truncate(RECENT_BUFFERS);
            }
        }
        if len > 0 {
            *clock += (len as f64 / CORE_BANDWIDTH).max(memory(misses)).max(LEAST_COPY);
        }
    }

    /// When a message that is ready to leave at `time` has left its node, and when it has arrived.
    fn transmit(&mut self, (from, to): (u32, u32), time: f64, bytes: u64) -> (f64, f64) {
        let duration = (bytes as f64 / NETWORK_BANDWIDTH).max(GAP);
        let start = self.cards[(from / NODE_CORES) as usize][0].reserve(time, duration);
        let first_byte =
            self.cards[(to / NODE_CORES) as usize][1].reserve(start + LATENCY, duration);
        let streaming = bytes as f64 / NETWORK_BANDWIDTH;
        (start + streaming, first_byte + streaming)
    }

    fn match_half(&mut self, pair: (u32, u32), is_send: bool, half: Half) {
        let (are_sends, halves) = self.unmatched.entry(pair).or_insert((is_send, VecDeque::new()));
        if *are_sends == is_send {
            return halves.push_back(half);
        }
        let other = halves.pop_front().unwrap();
        if halves.is_empty() {
            self.unmatched.remove(&pair);
        }
        let (send, receive) = if is_send { (half, other) } else { (other, half) };
        assert_eq!(send.bytes, receive.bytes);
        let mut arrival = send.time;
        if send.end.get().is_none() {
            let cleared = (send.time + LATENCY).max(receive.time) + LATENCY;
            let sent;
            (sent, arrival) = self.transmit(pair, cleared, send.bytes);
            send.end.set(Some(sent));
            self.wake(pair.0, sent);
        }
        receive.end.set(Some(arrival));
        self.wake(pair.1, arrival);
    }
}

#[derive(Clone, Copy)]
pub struct Timed<'a> {
    pub world: &'a RefCell<World>,
    pub rank: u32,
}

pub struct Transfer<'a> {
    link: Timed<'a>,
    end: Rc<Cell<Option<f64>>>,
    bytes: u64,
    /// What the rank has yet to do once the data is there: its overhead, and its copying.
    overhead: f64,
    operands: Vec<Buffer>,
}

impl Future for Transfer<'_> {
    type Output = Status;

    fn poll(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Status> {
        let (rank, mut world) = (self.link.rank, self.link.world.borrow_mut());
        let Some(end) = self.end.get() else { return Poll::Pending };
        if end > world.rank(rank).clock {
            world.wait_until(rank, end);
            world.wake(rank, end);
            return Poll::Pending;
        }
        world.rank(rank).clock += self.overhead;
        let operands = std::mem::take(&mut self.operands);
        if !operands.is_empty() {
            world.work(rank, self.bytes, &operands.iter().collect::<Vec<_>>());
        }
        Poll::Ready(Status { bytes: self.bytes, ..Status::EMPTY })
    }
}

impl<'a> Timed<'a> {
    fn is_local(self, other: u32) -> bool {
        self.rank / NODE_CORES == other / NODE_CORES
    }

    fn post(self, bytes: u64, from: u32, operands: Vec<Buffer>) -> Transfer<'a> {
        let (mut world, end) = (self.world.borrow_mut(), Rc::new(Cell::new(None)));
        let time = world.rank(self.rank).clock;
        world.match_half((from, self.rank), false, Half { time, bytes, end: end.clone() });
        Transfer { link: self, end, bytes, overhead: OVERHEAD, operands }
    }
}

impl<'a> Link for Timed<'a> {
    type Transfer = Transfer<'a>;
    type Slots = Call<'a>;

    fn send(&self, data: &Buffer, to: u32) -> Option<Transfer<'a>> {
        let (mut world, bytes, pair) = (self.world.borrow_mut(), data.len(), (self.rank, to));
        world.rank(self.rank).clock += OVERHEAD;
        if self.is_local(to) {
            world.work(self.rank, bytes, &[data]);
        }
        let now = world.rank(self.rank).clock;
        let (end, time) = match bytes {
            _ if self.is_local(to) => (Some(now), now + line(self.rank, to)),
            ..=EAGER_BYTES => {
                let (sent, arrival) = world.transmit(pair, now, bytes);
                (Some(sent), arrival)
            }
            _ => (None, now),
        };
        let end = Rc::new(Cell::new(end));
        world.match_half(pair, true, Half { time, bytes, end: end.clone() });
        Some(Transfer { link: *self, end, bytes, overhead: 0.0, operands: Vec::new() })
    }

    fn receive(&self, into: Buffer, from: u32) -> Transfer<'a> {
        self.post(into.len(), from, Vec::from_iter(self.is_local(from).then_some(into)))
    }

    fn receive_combining(
        &self,
        into: Span<'_>,
        from: u32,
        _: (Kernel, Side),
        own: Span<'_>,
    ) -> Transfer<'a> {
        self.post(into.len() as u64, from, vec![into.buffer(), own.buffer()])
    }

    fn slots(&self) -> Result<Call<'a>> {
        Ok(Call { link: *self, len: 0, asked: None, data_latency: 0.0 })
    }

    fn copy(&self, data: &Buffer, into: &Buffer) {
        self.world.borrow_mut().work(self.rank, data.len().min(into.len()), &[data, into]);
    }

    fn copy_from_slot(&self, bytes: Span<'_>, into: &Buffer) {
        self.copy(&bytes.buffer(), into);
    }

    fn combine(&self, _: &Combiner, left: Span<'_>, right: Span<'_>, out: Span<'_>) -> Result<()> {
        let operands = [&left.buffer(), &right.buffer(), &out.buffer()];
        self.world.borrow_mut().work(self.rank, out.len() as u64, &operands);
        Ok(())
    }
}

pub struct Call<'a> {
    link: Timed<'a>,
    len: usize,
    /// When the rank asks for the next header of those that it waits for.
    asked: Option<f64>,
    /// Data that is not in its header takes one more transfer, which all writers' share.
    data_latency: f64,
}

impl Call<'_> {
    fn rank_of(&self, member: u32) -> u32 {
        self.link.rank / NODE_CORES * NODE_CORES + member
    }

    fn go_to(&self, next: impl FnOnce(u64) -> u64) {
        let mut world = self.link.world.borrow_mut();
        let own = world.rank(self.link.rank);
        own.steps.push((next(own.step()), own.clock));
        world.wake_waiters(self.link.rank);
    }
}

fn slot_span(len: usize) -> Span<'static> {
    // SAFETY: this link never follows an address.
    unsafe { Span::at(std::ptr::without_provenance_mut(SLOTS.start), len) }
}

impl Slots for Call<'_> {
    fn step(&self) -> u64 {
        self.link.world.borrow_mut().rank(self.link.rank).step()
    }

    fn poll_reserve(&mut self, _: &mut Context<'_>, len: usize) -> Poll<Result<Span<'static>>> {
        let (mut world, own) = (self.link.world.borrow_mut(), self.link.rank);
        while world.rank(own).published.iter().map(|it| it.len).sum::<usize>() + len > RING_BYTES {
            let oldest = &world.rank(own).published[0];
            let (step, readers, mut asked) =
                (oldest.step, oldest.readers.clone(), world.rank(own).clock);
            let mut known = asked;
            for reader in readers.map(|member| self.rank_of(member)).filter(|&it| it != own) {
                let Rank { steps, waiters, .. } = world.rank(reader);
                let Some(&(_, passed)) = steps.get(steps.partition_point(|&(it, _)| it <= step))
                else {
                    waiters.push(own);
                    return Poll::Pending;
                };
                known = known.max(asked.max(passed) + line(own, reader));
                asked += LINE_GAP;
            }
            world.wait_until(own, known);
            world.rank(own).published.pop_front();
        }
        self.len = len;
        Poll::Ready(Ok(slot_span(len)))
    }

    fn fill(&mut self, data: &Buffer, room: Span<'_>) {
        self.link.copy(data, &room.buffer());
    }

    fn publish(&mut self, total: u64, readers: Readers) {
        let mut world = self.link.world.borrow_mut();
        let own = world.rank(self.link.rank);
        let (step, time) = (own.step(), own.clock);
        own.published.push_back(Published { step, time, total, len: self.len, readers, reads: 0 });
        world.wake_waiters(self.link.rank);
    }

    fn poll_published(&mut self, _: &mut Context<'_>, writers: &mut &[u32]) -> Poll<Result<()>> {
        let (step, own, mut world) = (self.step(), self.link.rank, self.link.world.borrow_mut());
        while let Some((&member, rest)) = writers.split_first() {
            let (writer, asked) =
                (self.rank_of(member), self.asked.unwrap_or(world.rank(own).clock));
            if writer != own {
                let Rank { published, waiters, .. } = world.rank(writer);
                let Some(slot) = published.iter_mut().rev().find(|it| it.step == step) else {
                    waiters.push(own);
                    return Poll::Pending;
                };
                let served = asked.max(slot.time + f64::from(slot.reads) * LINE_CONTENTION);
                slot.reads += 1;
                if slot.len > INLINE_BYTES {
                    self.data_latency = self.data_latency.max(line(own, writer));
                }
                world.wait_until(own, served + line(own, writer));
                self.asked = Some(asked + LINE_GAP);
            }
            *writers = rest;
        }
        self.asked = None;
        world.rank(own).clock += std::mem::take(&mut self.data_latency);
        Poll::Ready(Ok(()))
    }

    fn read(&self, writer: u32) -> Slot<'_> {
        let (step, mut world) = (self.step(), self.link.world.borrow_mut());
        let published = &world.rank(self.rank_of(writer)).published;
        let slot = published.iter().rev().find(|it| it.step == step).unwrap();
        Slot { total: slot.total, bytes: slot_span(slot.len) }
    }

    fn next_step(&mut self) {
        self.go_to(|step| step + 1);
    }

    fn all_reached(&mut self, members: Range<u32>, step: u64) {
        let is_among = |readers: &Readers| matches!(readers, Readers::Range(it) if members.start <= it.start && it.end <= members.end);
        let mut world = self.link.world.borrow_mut();
        world.rank(self.link.rank).published.retain(|it| it.step >= step || !is_among(&it.readers));
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.go_to(|step| (step + 1).next_multiple_of(STEPS_PER_CALL));
    }
}
