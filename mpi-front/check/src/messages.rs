//! Compares each message with its receive, and finds those that get none.

use std::collections::VecDeque;
use std::hash::Hash;

use hashbrown::{HashMap, HashSet};
use muster_datatype::Datatype;
use muster_engine::{self as engine, Peer, Status};
use muster_hook::{Call, Rank, Side};
use smallvec::SmallVec;

use crate::notes::{Header, Note, Notes};
use crate::pairing::{Envelope, Pairing, Pattern};
use crate::place::Place;
use crate::report::Report;
use crate::signature::Signature;
use crate::window::Epoch;

/// A send's arguments.
#[derive(Clone, Copy)]
pub struct Outgoing {
    to: Peer,
    envelope: Envelope,
    header: Header,
}

impl Outgoing {
    pub fn of(call: &Call<'_>, place: Place) -> Option<Self> {
        let Rank::Is(rank) = call.peer(Side::Out)? else { return None };
        let comm = call.comm()?;
        let (to, context) = comm.target(rank);
        engine::node_of(to)?;
        let envelope = Envelope { context, source: comm.rank(), tag: call.tag(Side::Out)? };
        let signature = Signature::of(call.block(Side::Out, 0)?);
        Some(Self { to, envelope, header: Header { sender: engine::me().0, place, signature } })
    }

    pub fn route(&self) -> Route {
        Route(Some(self.to), self.envelope.pattern())
    }
}

/// What a receive has room for.
#[derive(Clone)]
pub struct Room {
    place: Place,
    bytes: u64,
    datatype: Datatype,
}

impl Room {
    pub fn of(call: &Call<'_>, place: Place) -> Option<Self> {
        let block = call.block(Side::In, 0)?;
        Some(Self { place, bytes: block.bytes(), datatype: block.datatype.clone() })
    }

    fn report(&self, title: &str, tag: i32, header: &Header) -> Report {
        Report::new(title)
            .line(
                header.sender,
                header.place,
                format_args!("sends {} with tag {tag}", header.signature),
            )
            .own(
                self.place,
                format_args!("expects {}", Signature::prefix(&self.datatype, self.bytes)),
            )
    }

    /// A message that is too long is the library's to refuse.
    fn mismatch(&self, tag: i32, header: &Header) -> Option<Report> {
        let sent = &header.signature;
        (sent.bytes <= self.bytes && !sent.matches(&Signature::prefix(&self.datatype, sent.bytes)))
            .then(|| self.report("type signatures do not match", tag, header))
    }
}

/// The messages that a receive or a probe accepts, unless they come from nowhere or another job.
pub fn pattern_of(call: &Call<'_>) -> Option<Pattern> {
    let comm = call.comm()?;
    let source = match call.peer(Side::In)? {
        Rank::Is(rank) => engine::node_of(comm.target(rank).0).map(|_| Some(rank))?,
        Rank::Any => None,
        Rank::Null | Rank::Root => return None,
    };
    Some(Pattern { context: comm.context().id(), source, tag: call.tag(Side::In) })
}

/// Some messages to a peer, or else to this process.
#[derive(Clone, Copy, PartialEq)]
pub struct Route(pub Option<Peer>, pub Pattern);

/// What takes a message.
pub enum Taker {
    Receive(Room),
    /// A matched probe, and the handle that it has made.
    Probe(Option<u32>),
}

#[derive(Default)]
pub struct Messages {
    pub notes: Notes,
    headers: HashMap<Envelope, VecDeque<Header>>,
    /// By context and the origin's rank in the job.
    epochs: HashMap<(u32, u32), VecDeque<Epoch>>,
    /// The messages that matched probes have set aside, by handle, with their tags.
    claimed: HashMap<u32, (i32, Header)>,
    /// The contexts whose messages are no longer checked.
    disordered: HashSet<u32>,
    pairing: Pairing<Taker>,
    /// Those of the calls that are running.
    busy: Vec<Route>,
}

fn pop<K: Eq + Hash, T>(queues: &mut HashMap<K, VecDeque<T>>, key: K) -> Option<T> {
    let mut first = None;
    queues.entry(key).and_replace_entry_with(|_, mut queue| {
        first = queue.pop_front();
        (!queue.is_empty()).then_some(queue)
    });
    first
}

impl Messages {
    /// Stops checking a communicator at the receiver of `route`.
    pub fn give_up(&mut self, Route(to, Pattern { context, .. }): Route) {
        match to {
            Some(to) => self.notes.send(to, &Note::Disorder(context)),
            None => self.disorder(context),
        }
    }

    fn disorder(&mut self, context: u32) {
        if self.disordered.insert(context) {
            self.headers.retain(|envelope, _| envelope.context != context);
        }
    }

    /// Begins a call. The order of threads' calls on the same route is unknown.
    pub fn enter(&mut self, routes: &[Route]) {
        for &route in routes {
            if self.busy.iter().any(|other| other.0 == route.0 && other.1.overlaps(route.1)) {
                self.give_up(route);
            }
        }
        self.busy.extend(routes);
    }

    pub fn leave(&mut self, routes: &[Route]) {
        for route in routes.iter().rev() {
            if let Some(index) = self.busy.iter().rposition(|it| it == route) {
                self.busy.swap_remove(index);
            }
        }
    }

    pub fn announce(&mut self, send: &Outgoing) {
        self.notes.send(send.to, &Note::Message(send.envelope, send.header));
    }

    pub fn post(&mut self, pattern: Pattern, taker: Taker) -> u64 {
        self.pairing.post(pattern, taker)
    }

    pub fn name_claim(&mut self, serial: u64, handle: Option<u32>) {
        if let Some(taker) = self.pairing.get_mut(serial) {
            *taker = Taker::Probe(handle);
        }
    }

    /// Ends a receive, which has got a message if `status` has a source.
    pub fn end(&mut self, serial: u64, status: Option<&Status>) {
        let got = status.filter(|it| it.source != Status::NO_SOURCE).map(|it| (it.source, it.tag));
        let mut due = SmallVec::<[_; 1]>::new();
        self.pairing.end(serial, got, &mut due);
        let is_prompt = due.len() == 1 && self.pairing.get_mut(serial).is_none() && got.is_some();
        for (envelope, taker) in due {
            let Some(header) = self.next_header(envelope) else { continue };
            match taker {
                Taker::Receive(room) => {
                    self.judge(envelope.context, room.mismatch(envelope.tag, &header))
                }
                // A later turn may come after the message has been received.
                Taker::Probe(Some(handle)) if is_prompt && self.is_ordered(envelope.context) => {
                    self.claimed.insert(handle, (envelope.tag, header));
                }
                Taker::Probe(_) => {}
            }
        }
    }

    fn judge(&mut self, context: u32, report: Option<Report>) {
        if let Some(report) = report.filter(|_| self.is_ordered(context)) {
            report.end_job();
        }
    }

    fn is_ordered(&mut self, context: u32) -> bool {
        while self.read_note() {}
        !self.disordered.contains(&context)
    }

    /// Whether a message that `pattern` accepts has been sent, and its receive not completed.
    pub fn is_coming(&mut self, pattern: Pattern) -> bool {
        self.is_ordered(pattern.context)
            && self.headers.keys().any(|it| it.pattern().overlaps(pattern))
    }

    /// Compares a message that a matched probe has set aside with its receive.
    pub fn receive_claimed(&mut self, handle: u32, room: &Room) {
        let Some((tag, header)) = self.claimed.remove(&handle) else { return };
        if let Some(report) = room.mismatch(tag, &header) {
            report.end_job();
        }
    }

    fn next_header(&mut self, envelope: Envelope) -> Option<Header> {
        while !self.headers.contains_key(&envelope) && self.read_note() {}
        pop(&mut self.headers, envelope)
    }

    /// The next access epoch that `origin` has ended on a window.
    pub fn next_epoch(&mut self, context: u32, origin: Peer) -> Option<Epoch> {
        while !self.epochs.contains_key(&(context, origin.0)) && self.read_note() {}
        pop(&mut self.epochs, (context, origin.0))
    }

    fn read_note(&mut self) -> bool {
        let Some((sender, note)) = self.notes.take() else { return false };
        match note {
            Note::Message(envelope, _) if self.disordered.contains(&envelope.context) => {}
            Note::Message(envelope, header) => {
                self.headers.entry(envelope).or_default().push_back(header)
            }
            Note::Disorder(context) => self.disorder(context),
            Note::Epoch(context, epoch) => {
                self.epochs.entry((context, sender)).or_default().push_back(epoch)
            }
        }
        true
    }

    /// A message that is too long for the receive whose turn it is.
    pub fn find_truncation(&mut self) -> Option<Report> {
        while self.read_note() {}
        self.headers.iter().find_map(|(&envelope, queue)| {
            let (Taker::Receive(room), header) =
                (self.pairing.first_for(envelope)?, queue.front()?)
            else {
                return None;
            };
            (header.signature.bytes > room.bytes).then(|| room.report("", envelope.tag, header))
        })
    }

    /// Ends the job if a message is left. All notes have arrived.
    pub fn finish(&mut self, place: Place) {
        while self.read_note() {}
        let left = self
            .headers
            .iter()
            .filter_map(|(envelope, queue)| Some((envelope.tag, *queue.front()?)));
        let left = left.chain(self.claimed.values().copied());
        if let Some((tag, header)) = left.min_by_key(|(tag, it)| (it.sender, it.place, *tag)) {
            let deed = format_args!(
                "sends {} to rank {} with tag {tag}",
                header.signature,
                engine::me().0
            );
            Report::new("a message is never received")
                .line(header.sender, header.place, deed)
                .own(place, "leaves the job")
                .end_job();
        }
    }
}
