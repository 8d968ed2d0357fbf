//! What a call can start, and whom it may then have to wait for.

use hashbrown::HashMap;
use muster_engine::Status;
use smallvec::SmallVec;

use super::collectives::Role;
use super::messages::{Stream, mix, wildcard_key};
use super::waits::Stamp;
use super::{Epoch, Lane, Recorder};
use crate::record::size_class;
use crate::trace::Event;

/// Ranks are those of the job.
#[derive(Clone, Copy, Debug)]
pub enum Operation {
    Send {
        stream: Stream,
        bytes: u64,
    },
    Receive(Stream),
    /// A receive with a wildcard. [`Recorder::groups`] has its context.
    AnyReceive {
        context: u32,
    },
    Collective {
        series: u64,
        role: Role,
        bytes: u64,
    },
    Neighborhood {
        series: u64,
        bytes: u64,
    },
    /// A source of the neighbourhood collective before it.
    Neighbor {
        rank: u32,
    },
    /// Data for which the other end makes no call.
    Put {
        to: u32,
        bytes: u64,
    },
    Get {
        from: u32,
        bytes: u64,
    },
    /// The part of a collective's data that is meant for one rank.
    Block {
        to: u32,
        bytes: u64,
    },
}

impl Operation {
    fn series(&mut self) -> Option<&mut u64> {
        match self {
            Self::Collective { series, .. } | Self::Neighborhood { series, .. } => Some(series),
            _ => None,
        }
    }
}

/// The other end of an operation.
#[derive(Clone, Copy, Debug)]
pub enum Partner {
    Message {
        stream: Stream,
        key: u64,
    },
    /// Known once the message has come.
    AnySender {
        context: u32,
    },
    /// A rank whose entry is needed, although it sends no message of the program's.
    Rank {
        rank: u32,
        key: u64,
    },
    Collective {
        series: u64,
        index: u64,
        role: Role,
    },
}

/// The partners of the requests that are active.
pub struct Requests {
    /// Those with one partner that have found their place free.
    places: Box<[Option<(u32, Partner)>; PLACES]>,
    others: HashMap<u32, SmallVec<[Partner; 1]>>,
}

const PLACES: usize = 256;

impl Default for Requests {
    fn default() -> Self {
        Self { places: Box::new([None; _]), others: HashMap::new() }
    }
}

impl Requests {
    #[inline(always)]
    fn place(&mut self, request: u32) -> &mut Option<(u32, Partner)> {
        &mut self.places[(request.wrapping_mul(0x9e37_79b9) >> (32 - PLACES.ilog2())) as usize]
    }

    #[inline(always)]
    fn insert(&mut self, request: u32, partners: &[Partner]) {
        match (partners, self.place(request)) {
            ([], _) => {}
            (&[partner], place) if place.is_none_or(|it| it.0 == request) => {
                *place = Some((request, partner));
            }
            _ => _ = self.others.insert(request, partners.into()),
        }
    }

    /// Moves a request's partners to the end of `partners`.
    #[inline(always)]
    pub fn take(&mut self, request: u32, partners: &mut Vec<Partner>) {
        if let Some((_, partner)) = self.place(request).take_if(|it| it.0 == request) {
            partners.push(partner);
        } else if let Some(others) = self.others.remove(&request) {
            partners.extend(others);
        }
    }
}

impl Recorder {
    /// Starts `operation` in a call, which gets its partners.
    #[inline(always)]
    pub fn begin(&mut self, lane: Lane, operation: &Operation) {
        let call = &mut self.lanes[lane.0];
        let stamp = Stamp { time: call.start, rank: self.me, site: call.site };
        match *operation {
            Operation::Send { stream, bytes } => {
                call.add_bytes(bytes);
                self.message_sizes[size_class(bytes)].add(1, bytes);
                if self.messages.knows(stream.peer) {
                    self.traffic.add_sent(stream.peer, bytes);
                    let key = self.messages.next_key(stream, 1);
                    if let Some(trace) = &mut self.trace {
                        trace.add(Event::Message { stream, key });
                    }
                    self.messages.stamp(key, stamp.time, stamp.site);
                    call.partners.push(Partner::Message { stream, key });
                }
            }
            Operation::Receive(stream) if self.messages.knows(stream.peer) => {
                let key = self.messages.next_key(stream, 1);
                self.messages.stamp(key, stamp.time, stamp.site);
                call.partners.push(Partner::Message { stream, key });
            }
            Operation::Receive(_) => {}
            Operation::AnyReceive { context } => {
                self.messages.stamp(wildcard_key(context), stamp.time, stamp.site);
                call.partners.push(Partner::AnySender { context });
            }
            Operation::Collective { series, role, bytes } => {
                call.add_bytes(bytes);
                self.collective_sizes[size_class(bytes)].add((bytes > 0).into(), bytes);
                if let Some(index) = self.collectives.enter(series, role, stamp, &mut self.outbox) {
                    call.partners.push(Partner::Collective { series, index, role });
                }
            }
            Operation::Neighborhood { series, bytes } => {
                call.add_bytes(bytes);
                self.collective_sizes[size_class(bytes)].add((bytes > 0).into(), bytes);
                let entered = self.collectives.enter(series, Role::Other, stamp, &mut self.outbox);
                call.neighborhood = entered.map(|index| mix(series, index));
                if let Some(key) = call.neighborhood {
                    self.messages.stamp(key, stamp.time, stamp.site);
                }
            }
            Operation::Neighbor { rank } => {
                call.partners.extend(call.neighborhood.map(|key| Partner::Rank { rank, key }));
            }
            Operation::Put { to, bytes } => {
                call.add_bytes(bytes);
                self.message_sizes[size_class(bytes)].add(1, bytes);
                self.traffic.add_sent(to, bytes);
            }
            Operation::Get { from, bytes } => {
                call.add_bytes(bytes);
                self.message_sizes[size_class(bytes)].add(1, bytes);
                self.traffic.add_fetched(from, bytes);
            }
            Operation::Block { to, bytes } => self.traffic.add_sent(to, bytes),
        }
    }

    /// Notes data that a call moves, and that no [`Operation`] stands for.
    #[inline(always)]
    pub fn add_bytes(&mut self, lane: Lane, bytes: u64) {
        self.lanes[lane.0].add_bytes(bytes);
    }

    /// Says that the call may block until a message comes, which it does not receive.
    #[inline(always)]
    pub fn await_message(&mut self, lane: Lane, operation: &Operation) {
        let partner = match *operation {
            Operation::Receive(stream) if self.messages.knows(stream.peer) => {
                Partner::Rank { rank: stream.peer, key: self.messages.next_key(stream, 0) }
            }
            Operation::AnyReceive { context } => Partner::AnySender { context },
            _ => return,
        };
        self.lanes[lane.0].partners.push(partner);
    }

    /// Forgets whom the call might have waited for.
    #[inline(always)]
    pub fn clear_partners(&mut self, lane: Lane) {
        self.lanes[lane.0].partners.clear();
    }

    /// Hands the operations that the call has started to a request, if there is one.
    #[inline(always)]
    pub fn defer(&mut self, lane: Lane, request: Option<u32>) {
        let call = &mut self.lanes[lane.0];
        if let Some(request) = request {
            self.requests.insert(request, &call.partners);
        }
        call.partners.clear();
    }

    /// Ends the receive that the call itself has started.
    #[inline(always)]
    pub fn conclude(&mut self, lane: Lane, status: &Status) {
        self.take_status(lane, 0, status);
    }

    /// Ends a request's operations in a call, which gets its partners.
    #[inline(always)]
    pub fn complete(&mut self, lane: Lane, request: u32, status: &Status) {
        let partners = &mut self.lanes[lane.0].partners;
        let first = partners.len();
        self.requests.take(request, partners);
        if status.cancelled {
            self.withdraw(lane, first);
        } else {
            self.take_status(lane, first, status);
        }
    }

    /// Undoes the call's messages from its partner `first` on, which were cancelled.
    #[cold]
    fn withdraw(&mut self, lane: Lane, first: usize) {
        for partner in self.lanes[lane.0].partners.drain(first..) {
            if let Partner::Message { stream, .. } = partner {
                self.messages.next_key(stream, -1);
            }
        }
    }

    #[inline(always)]
    fn take_status(&mut self, lane: Lane, first: usize, status: &Status) {
        let call = &mut self.lanes[lane.0];
        if status.source == Status::NO_SOURCE {
            return;
        }
        call.add_bytes(status.bytes);
        for partner in &mut call.partners[first..] {
            if let Partner::AnySender { context } = *partner
                && let Some(group) = self.groups.get(&context)
                && status.source < group.size()
                && let peer = group.peer(status.source).0
                && self.messages.knows(peer)
            {
                let stream = Stream { peer, context, tag: status.tag, is_outgoing: false };
                *partner = Partner::Message { stream, key: self.messages.next_key(stream, 1) };
            }
        }
    }

    /// Says that the call blocks until this request completes, in case it never returns.
    #[inline(always)]
    pub fn await_request(&mut self, lane: Lane, request: u32) {
        self.lanes[lane.0].requests.push(request);
    }

    /// Keeps what each start of a persistent request does.
    pub fn prepare(&mut self, lane: Lane, request: u32, mut operations: Vec<Operation>) {
        for series in operations.iter_mut().filter_map(Operation::series) {
            // Making the request is a collective itself. Its starts may then come in any order.
            self.begin(
                lane,
                &Operation::Collective { series: *series, role: Role::Other, bytes: 0 },
            );
            if let Some(&Partner::Collective { index, .. }) = self.lanes[lane.0].partners.last() {
                let model = std::mem::replace(series, mix(*series, !index));
                self.collectives.open_like(*series, model);
            }
        }
        self.clear_partners(lane);
        self.persistent.insert(request, operations.into());
    }

    pub fn start(&mut self, lane: Lane, request: u32) {
        if let Some(operations) = self.persistent.get(&request).cloned() {
            operations.iter().for_each(|operation| self.begin(lane, operation));
            self.defer(lane, Some(request));
        }
    }

    pub fn free(&mut self, request: u32) {
        self.requests.take(request, &mut Vec::new());
        let mut operations = self.persistent.remove(&request).unwrap_or_default().to_vec();
        operations.iter_mut().filter_map(Operation::series).for_each(|it| self.close_series(*it));
    }

    pub fn close_series(&mut self, series: u64) {
        self.epochs.remove(&Epoch::Access(series));
        self.epochs.remove(&Epoch::Exposure(series));
        self.collectives.close(series, &mut self.outbox);
    }
}
