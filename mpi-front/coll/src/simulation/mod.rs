//! Many ranks in one thread. A seed decides who runs next, and which sends wait for their receives.

mod movement;
mod reduction;

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::OnceLock;
use std::task::{Context, Poll, Waker};

use muster_engine::{Buffer, Side, Status};
use muster_reduce::Kernel;

use crate::algorithms::inter::Sides;
use crate::memory::Span;
use crate::nodes::Nodes;
use crate::team::{Link, Team};
use crate::values::lend;

/// Which node each rank is on.
#[derive(Clone, Copy, Debug)]
enum Placement {
    OneNode,
    Blocks(u32),
    Cyclic(u32),
}

impl Placement {
    const ALL: [Self; 4] = [Self::OneNode, Self::Blocks(4), Self::Blocks(6), Self::Cyclic(3)];

    fn node_of(self, rank: u32) -> u32 {
        match self {
            Self::OneNode => 0,
            Self::Blocks(per_node) => rank / per_node,
            Self::Cyclic(nodes) => rank % nodes,
        }
    }
}

/// The length of the message, once it has moved.
#[derive(Clone, Default)]
struct Transfer(Rc<Cell<Option<u64>>>);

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
struct Traffic {
    messages: u64,
    bytes_between_nodes: u64,
}

/// What waits between one rank and another.
type Lane = (VecDeque<Sent>, VecDeque<Posted>);

struct Network {
    placement: Placement,
    random: fastrand::Rng,
    lanes: HashMap<(u32, u32), Lane>,
    runnable: Vec<u32>,
    traffic: Traffic,
}

impl Network {
    fn change(&mut self, (from, to): (u32, u32), add: impl FnOnce(&mut Lane)) {
        let mut lane = self.lanes.remove(&(from, to)).unwrap_or_default();
        add(&mut lane);
        if !lane.0.is_empty() && !lane.1.is_empty() {
            let bytes = deliver(lane.0.pop_front().unwrap(), lane.1.pop_front().unwrap());
            self.runnable.extend([from, to]);
            self.traffic.messages += 1;
            if self.placement.node_of(from) != self.placement.node_of(to) {
                self.traffic.bytes_between_nodes += bytes;
            }
        }
        if !lane.0.is_empty() || !lane.1.is_empty() {
            self.lanes.insert((from, to), lane);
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
struct Wire<'a> {
    network: &'a RefCell<Network>,
    process: u32,
    first: u32,
}

impl Wire<'_> {
    fn post(&self, into: Buffer, from: u32, combining: Option<(Kernel, Side, Buffer)>) -> Transfer {
        let transfer = Transfer::default();
        let posted = Posted { into, combining, transfer: transfer.clone() };
        self.network
            .borrow_mut()
            .change((self.first + from, self.process), |lane| lane.1.push_back(posted));
        transfer
    }
}

impl Link for Wire<'_> {
    type Transfer = Transfer;

    fn send(&self, data: &Buffer, to: u32) -> Option<Transfer> {
        let mut network = self.network.borrow_mut();
        let transfer = network.random.bool().then(Transfer::default);
        let sent = match &transfer {
            Some(transfer) => Sent::Lent(data.clone(), transfer.clone()),
            None => Sent::Copied(data.to_vec()),
        };
        network.change((self.process, self.first + to), |lane| lane.0.push_back(sent));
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

    fn receive_now(&self, _: &Buffer, _: u32) -> Option<Status> {
        None
    }
}

type Ranks<'a> = Team<'a, Wire<'a>>;

/// Runs `program` on every rank of one group.
fn run(size: u32, placement: Placement, program: impl AsyncFn(Ranks<'_>)) -> Traffic {
    run_groups([size, 0], placement, async |sides, _| program(sides.local).await)
}

/// Runs `program` on every rank of two groups, and tells it which group it is in. Fails on a
/// deadlock, an error, or a message that is left over.
fn run_groups(
    sizes: [u32; 2],
    placement: Placement,
    program: impl for<'a> AsyncFn(Sides<'a, Wire<'a>>, usize),
) -> Traffic {
    let (firsts, total) = ([0, sizes[0]], sizes[0] + sizes[1]);
    let network = &RefCell::new(Network {
        placement,
        random: fastrand::Rng::with_seed(u64::from(total)),
        lanes: HashMap::new(),
        runnable: (0..total).collect(),
        traffic: Traffic::default(),
    });
    let nodes = &[0, 1].map(|group| {
        Nodes::several((0..sizes[group]).map(|rank| placement.node_of(firsts[group] + rank)))
    });
    let (fault, program) = (&OnceLock::new(), &program);
    let start = |process: u32| async move {
        let own = usize::from(process >= sizes[0]);
        let wires = firsts.map(|first| Wire { network, process, first });
        let team = |group: usize, nodes| {
            Team::new(&wires[group], process - firsts[own], sizes[group], nodes, fault)
        };
        program(Sides { local: team(own, nodes[own].as_ref()), remote: team(1 - own, None) }, own)
            .await;
    };
    let mut processes: Vec<_> = (0..total).map(|process| Some(Box::pin(start(process)))).collect();
    let next = || {
        let Network { random, runnable, .. } = &mut *network.borrow_mut();
        (!runnable.is_empty()).then(|| runnable.swap_remove(random.usize(..runnable.len())))
    };
    while let Some(process) = next() {
        let mut context = Context::from_waker(Waker::noop());
        processes[process as usize].take_if(|future| future.as_mut().poll(&mut context).is_ready());
    }
    assert!(processes.iter().all(Option::is_none), "deadlock among {sizes:?} ranks, {placement:?}");
    assert!(fault.get().is_none() && network.borrow().lanes.is_empty());
    network.borrow().traffic
}

/// Sizes on both sides of every threshold, on every placement.
fn shapes() -> impl Iterator<Item = (u32, Placement)> {
    let sizes = [1, 2, 3, 4, 5, 7, 8, 9, 12, 17, 33];
    sizes.into_iter().flat_map(|size| Placement::ALL.map(|placement| (size, placement)))
}
