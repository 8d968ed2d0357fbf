//! A link that moves real data, and checks that the algorithms keep to the rules of messages and
//! slots. A seed decides who runs next, which sends wait for their receives, and when slots run out.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::OnceLock;
use std::task::{Context, Poll, Waker};

use muster_engine::{Buffer, Readers, Result, SLOT_BYTES, Side, Status};
use muster_reduce::Kernel;

use super::{Layout, Setup};
use crate::algorithms::inter::Sides;
use crate::link::{Link, Slot, Slots};
use crate::memory::Span;
use crate::team::{Common, Team};

/// The length of the message, once it has moved.
#[derive(Clone, Default)]
pub struct Transfer(Rc<Cell<Option<u64>>>);

impl Future for Transfer {
    type Output = Status;

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Status> {
        self.0.get().map_or(Poll::Pending, |bytes| Poll::Ready(Status { bytes, ..Status::EMPTY }))
    }
}

enum Sent {
    Copied(Vec<u8>),
    Lent(Buffer, Transfer),
}

struct Posted {
    into: Buffer,
    combining: Option<(Kernel, Side, Buffer)>,
    transfer: Transfer,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    pub messages: u64,
    pub bytes_between_nodes: u64,
}

/// What waits between one rank and another.
type Queues = (VecDeque<Sent>, VecDeque<Posted>);

struct Network {
    layout: Layout,
    random: fastrand::Rng,
    queues: HashMap<(u32, u32), Queues>,
    runnable: Vec<u32>,
    traffic: Traffic,
    slots: Vec<Member>,
}

impl Network {
    fn change(&mut self, (from, to): (u32, u32), add: impl FnOnce(&mut Queues)) {
        let mut pair = self.queues.remove(&(from, to)).unwrap_or_default();
        add(&mut pair);
        if !pair.0.is_empty() && !pair.1.is_empty() {
            let bytes = deliver(pair.0.pop_front().unwrap(), pair.1.pop_front().unwrap());
            self.runnable.extend([from, to]);
            self.traffic.messages += 1;
            if self.layout.node_of(from) != self.layout.node_of(to) {
                self.traffic.bytes_between_nodes += bytes;
            }
        }
        if !pair.0.is_empty() || !pair.1.is_empty() {
            self.queues.insert((from, to), pair);
        }
    }
}

fn deliver(sent: Sent, posted: Posted) -> u64 {
    let mut bytes = match sent {
        Sent::Copied(bytes) => bytes,
        Sent::Lent(data, transfer) => {
            transfer.0.set(Some(data.len()));
            data.to_vec()
        }
    };
    assert_eq!(bytes.len() as u64, posted.into.len(), "a message met the wrong receive");
    match posted.combining {
        Some((kernel, Side::Left, own)) => kernel.apply_left(&mut bytes, &own.to_vec()),
        Some((kernel, Side::Right, own)) => kernel.apply(&own.to_vec(), &mut bytes),
        None => {}
    }
    posted.into.write(0, &bytes);
    posted.transfer.0.set(Some(posted.into.len()));
    posted.into.len()
}

/// A process's link to a group, whose first member is process `first`.
pub struct Wire<'a> {
    network: &'a RefCell<Network>,
    process: u32,
    first: u32,
    /// The processes of this one's group on its node.
    neighbors: &'a [u32],
}

impl Wire<'_> {
    fn post(&self, into: Buffer, from: u32, combining: Option<(Kernel, Side, Buffer)>) -> Transfer {
        let transfer = Transfer::default();
        let posted = Posted { into, combining, transfer: transfer.clone() };
        self.network
            .borrow_mut()
            .change((self.first + from, self.process), |pair| pair.1.push_back(posted));
        transfer
    }
}

impl<'a> Link for Wire<'a> {
    type Transfer = Transfer;
    type Slots = Call<'a>;

    fn send(&self, data: &Buffer, to: u32) -> Option<Transfer> {
        let mut network = self.network.borrow_mut();
        let transfer = network.random.bool().then(Transfer::default);
        let sent = match &transfer {
            Some(transfer) => Sent::Lent(data.clone(), transfer.clone()),
            None => Sent::Copied(data.to_vec()),
        };
        network.change((self.process, self.first + to), |pair| pair.0.push_back(sent));
        transfer
    }

    fn receive(&self, into: Buffer, from: u32) -> Transfer {
        self.post(into, from, None)
    }

    fn receive_combining(
        &self,
        into: Span<'_>,
        from: u32,
        (kernel, side): (Kernel, Side),
        own: Span<'_>,
    ) -> Transfer {
        self.post(into.buffer(), from, Some((kernel, side, own.buffer())))
    }

    fn slots(&self) -> Result<Call<'a>> {
        Ok(Call {
            network: self.network,
            process: self.process,
            neighbors: self.neighbors,
            room: Vec::new(),
        })
    }
}

const STEPS_PER_CALL: u64 = 1 << 32;

/// A process's step, and its slots that are still to be read.
#[derive(Default)]
struct Member {
    step: u64,
    published: Vec<Published>,
}

struct Published {
    step: u64,
    total: u64,
    bytes: Vec<u8>,
    readers: Vec<u32>,
}

pub struct Call<'a> {
    network: &'a RefCell<Network>,
    process: u32,
    neighbors: &'a [u32],
    room: Vec<u8>,
}

impl Call<'_> {
    fn change(&self, change: impl FnOnce(&mut Member)) {
        let mut network = self.network.borrow_mut();
        change(&mut network.slots[self.process as usize]);
        network.runnable.extend(self.neighbors);
    }

    fn find<T>(&self, writer: u32, look: impl FnOnce(&Published) -> T) -> Option<T> {
        let (step, network) = (self.step(), self.network.borrow());
        let slots = &network.slots[self.neighbors[writer as usize] as usize].published;
        slots.iter().find(|slot| slot.step == step).map(look)
    }
}

impl Slots for Call<'_> {
    fn step(&self) -> u64 {
        self.network.borrow().slots[self.process as usize].step
    }

    fn poll_reserve(&mut self, _: &mut Context<'_>, len: usize) -> Poll<Result<Span<'static>>> {
        assert!(len <= SLOT_BYTES);
        let Network { slots, random, .. } = &mut *self.network.borrow_mut();
        let mut published = std::mem::take(&mut slots[self.process as usize].published);
        published
            .retain(|slot| slot.readers.iter().any(|&it| slots[it as usize].step <= slot.step));
        // A real writer may have to take back all its earlier slots.
        let must_wait = !published.is_empty() && random.u8(..4) == 0;
        slots[self.process as usize].published = published;
        if must_wait {
            return Poll::Pending;
        }
        self.room = vec![0xee; len];
        // SAFETY: the vector's bytes stay in place until the slot is taken back.
        Poll::Ready(Ok(unsafe { Span::at(self.room.as_mut_ptr(), len) }))
    }

    fn fill(&mut self, data: &Buffer, room: Span<'_>) {
        room.slice(0..data.len() as usize).buffer().copy_from(data);
    }

    fn publish(&mut self, total: u64, readers: Readers) {
        let readers = readers.map(|member| self.neighbors[member as usize]).collect();
        let slot =
            Published { step: self.step(), total, bytes: std::mem::take(&mut self.room), readers };
        self.change(|member| {
            assert!(
                member.published.iter().all(|other| other.step != slot.step),
                "two slots in a step"
            );
            member.published.push(slot);
        });
    }

    fn poll_published(&mut self, _: &mut Context<'_>, writers: &mut &[u32]) -> Poll<Result<()>> {
        while let Some((&writer, rest)) = writers.split_first() {
            if self.neighbors[writer as usize] != self.process {
                let Some(is_named) = self.find(writer, |slot| slot.readers.contains(&self.process))
                else {
                    return Poll::Pending;
                };
                assert!(is_named, "a slot is read by a rank that it does not name");
            }
            *writers = rest;
        }
        Poll::Ready(Ok(()))
    }

    fn read(&self, writer: u32) -> Slot<'_> {
        // SAFETY: the slot stays until this process has passed the step.
        let lend =
            |it: &Published| unsafe { Span::at(it.bytes.as_ptr().cast_mut(), it.bytes.len()) };
        let slot = self.find(writer, |it| Slot { total: it.total, bytes: lend(it) });
        slot.expect("a slot is read before it has been published")
    }

    fn next_step(&mut self) {
        self.change(|member| member.step += 1);
    }

    fn all_reached(&mut self, members: Range<u32>, step: u64) {
        let slots = &self.network.borrow().slots;
        assert!(
            members.into_iter().all(|it| slots[self.neighbors[it as usize] as usize].step >= step)
        );
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.change(|member| member.step = (member.step + 1).next_multiple_of(STEPS_PER_CALL));
    }
}

pub type Ranks<'a> = Team<'a, Wire<'a>>;

/// Runs `program` on every rank of one group.
pub(super) fn run(size: u32, setup: impl Into<Setup>, program: impl AsyncFn(Ranks<'_>)) -> Traffic {
    run_groups([size, 0], setup, async |sides, _| program(sides.local).await)
}

/// Runs `program` on every rank of two groups, and tells it which group it is in. Fails on a
/// deadlock, an error, or a message that is left over.
pub(super) fn run_groups(
    sizes: [u32; 2],
    setup: impl Into<Setup>,
    program: impl for<'a> AsyncFn(Sides<'a, Wire<'a>>, usize),
) -> Traffic {
    let (setup, firsts, total) = (setup.into(), [0, sizes[0]], sizes[0] + sizes[1]);
    let network = &RefCell::new(Network {
        layout: setup.layout,
        random: fastrand::Rng::with_seed(u64::from(total)),
        queues: HashMap::new(),
        runnable: (0..total).collect(),
        traffic: Traffic::default(),
        slots: (0..total).map(|_| Member::default()).collect(),
    });
    let nodes = &[0, 1].map(|group| setup.nodes(firsts[group]..firsts[group] + sizes[group]));
    let program = &program;
    let start = |process: u32| async move {
        let own = usize::from(process >= sizes[0]);
        let (rank, size) = (process - firsts[own], sizes[own]);
        let view = setup.view(&nodes[own], rank, size);
        let neighbors: Vec<_> = view.neighbors.iter().map(|rank| firsts[own] + rank).collect();
        let common = |group: usize, hierarchy| Common {
            link: Wire { network, process, first: firsts[group], neighbors: &neighbors },
            hierarchy,
            policy: setup.policy,
            fault: OnceLock::new(),
        };
        let (ours, theirs) = (common(own, view.hierarchy.as_ref()), common(1 - own, None));
        let local = Team::new(&ours, rank, size, view.placement.as_ref());
        let remote = Team::new(&theirs, rank, sizes[1 - own], None);
        program(Sides { local, remote }, own).await;
        local.outcome().and(remote.outcome()).unwrap();
    };
    let mut processes: Vec<_> = (0..total).map(|process| Some(Box::pin(start(process)))).collect();
    let mut is_runnable = vec![false; total as usize];
    let mut runnable = Vec::new();
    loop {
        let process = {
            let Network { random, runnable: woken, .. } = &mut *network.borrow_mut();
            let is_new =
                |&process: &u32| !std::mem::replace(&mut is_runnable[process as usize], true);
            runnable.extend(woken.drain(..).filter(is_new));
            if runnable.is_empty() {
                break;
            }
            runnable.swap_remove(random.usize(..runnable.len())) as usize
        };
        is_runnable[process] = false;
        let mut context = Context::from_waker(Waker::noop());
        processes[process].take_if(|future| future.as_mut().poll(&mut context).is_ready());
    }
    assert!(processes.iter().all(Option::is_none), "deadlock among {sizes:?} ranks, {setup:?}");
    assert!(network.borrow().queues.is_empty());
    network.borrow().traffic
}
