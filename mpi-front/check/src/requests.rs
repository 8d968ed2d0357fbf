//! Follows each operation from its start to its completion.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use muster_engine::{self as engine, Status};
use muster_hook::{Call, Form, Key, Kind, Passing};
use smallvec::SmallVec;

use crate::buffers::{self, Buffer, Loans};
use crate::messages::{self, Outgoing, Room, Route, Taker};
use crate::pairing::Pattern;
use crate::place::Place;
use crate::report::Report;
use crate::window::AccessId;
use crate::{State, collective, handles, lock, state};

/// What an operation does each time that it starts.
struct Operation {
    place: Place,
    buffers: SmallVec<[Buffer; 2]>,
    send: Option<Outgoing>,
    is_unbuffered: bool,
    /// A matched probe has no room.
    receive: Option<(Pattern, Option<Room>)>,
}

/// An operation that has started.
struct Active {
    place: Place,
    loans: Loans,
    routes: SmallVec<[Route; 2]>,
    is_unbuffered: bool,
    receive: Option<u64>,
    /// The comparison of a collective's arguments.
    agreement: Option<engine::Request>,
    access: Option<AccessId>,
}

#[derive(Default)]
pub struct Requests {
    persistent: HashMap<Key, Arc<Operation>>,
    active: HashMap<Key, Active>,
    /// The comparisons that nothing has waited for.
    agreements: Vec<engine::Request>,
}

/// Without the deadlock detector, a program that relies on buffering would hang with no report.
fn may_forbid_buffering() -> bool {
    const VALIDITY: Duration = Duration::from_millis(100);
    static ANSWER: Mutex<Option<(Instant, bool)>> = Mutex::new(None);
    let mut answer = lock(&ANSWER);
    answer.take_if(|(asked, _)| asked.elapsed() > VALIDITY);
    answer.get_or_insert_with(|| (Instant::now(), engine::detects_deadlock())).1
}

impl Operation {
    fn of(call: &mut Call<'_>, place: Place) -> Self {
        let kind = call.function().kind;
        let sends = kind.is_send() || kind == Kind::Sendrecv;
        let send = sends.then(|| Outgoing::of(call, place)).flatten();
        let is_standard = matches!(kind, Kind::Send | Kind::Rsend | Kind::Sendrecv);
        let is_unbuffered = is_standard && send.is_some() && may_forbid_buffering();
        if is_unbuffered {
            call.forbid_buffering();
        }
        let receive = match kind {
            Kind::Recv | Kind::Sendrecv => {
                messages::pattern_of(call).zip(Room::of(call, place).map(Some))
            }
            Kind::Mprobe => messages::pattern_of(call).map(|pattern| (pattern, None)),
            _ => None,
        };
        let buffers = match kind {
            // The program owns each partition for a part of the time.
            Kind::Psend | Kind::Precv => SmallVec::new(),
            Kind::Mrecv if call.comm().is_none() => SmallVec::new(),
            _ => buffers::of(call, place),
        };
        Self { place, buffers, send, is_unbuffered, receive }
    }

    fn routes(&self) -> SmallVec<[Route; 2]> {
        let receive = self.receive.as_ref().map(|(pattern, _)| Route(None, *pattern));
        self.send.iter().map(Outgoing::route).chain(receive).collect()
    }
}

impl Active {
    fn new(place: Place) -> Self {
        let (loans, routes, receive, agreement, access) = Default::default();
        Self { place, loans, routes, is_unbuffered: false, receive, agreement, access }
    }
}

impl State {
    fn begin(&mut self, operation: &Operation, outlasts_call: bool) -> Active {
        let &Operation { place, is_unbuffered, .. } = operation;
        let mut active = Active { routes: operation.routes(), is_unbuffered, ..Active::new(place) };
        operation.send.inspect(|send| self.messages.announce(send));
        // BLACS posts the receive for an answer, and then sends the question from the same buffer.
        // The standard forbids that, but it does no harm unless the answer can come first. If two
        // ranks do it to each other, one sees the note that the other has just sent.
        let may_ask = !outlasts_call && operation.send.is_some() && operation.receive.is_none();
        let is_idle = |pattern| may_ask && !self.messages.is_coming(pattern);
        self.buffers.admit_unless(&operation.buffers, place, is_idle);
        if outlasts_call {
            let pattern = operation.receive.as_ref().map(|(pattern, _)| *pattern);
            active.loans = self.buffers.lend(&operation.buffers, (place, pattern));
        }
        active.receive = operation.receive.clone().map(|(pattern, room)| {
            self.messages.post(pattern, room.map_or(Taker::Probe(None), Taker::Receive))
        });
        active
    }

    fn keep(&mut self, key: Key, mut active: Active) {
        self.buffers.seal(&mut active.loans);
        if let Some(lost) = self.requests.active.insert(key, active) {
            self.lose(lost);
        }
    }

    fn end(&mut self, mut active: Active, status: Option<&Status>, place: Place) {
        self.buffers.verify(&mut active.loans, place);
        if let Some(serial) = active.receive {
            self.messages.end(serial, status);
        }
        if let Some(access) = active.access {
            self.complete_locally(access, place);
        }
        self.buffers.give_back(active.loans);
        self.requests.keep_agreement(active.agreement);
    }

    /// Forgets an operation whose outcome stays unknown.
    fn lose(&mut self, active: Active) {
        if let Some(serial) = active.receive {
            let receives = active.routes.iter().filter(|route| route.0.is_none());
            receives.for_each(|&route| self.messages.give_up(route));
            self.messages.end(serial, None);
        }
        self.buffers.give_back(active.loans);
        self.requests.keep_agreement(active.agreement);
    }

    fn fail(&mut self, active: Active) {
        active.routes.iter().for_each(|&route| self.messages.give_up(route));
        self.lose(active);
    }
}

impl Requests {
    fn keep_agreement(&mut self, agreement: Option<engine::Request>) {
        if let Some(agreement) = agreement {
            if self.agreements.len() == self.agreements.capacity() {
                self.agreements.retain(|it| !it.is_complete());
                self.agreements.reserve(self.agreements.len());
            }
            self.agreements.push(agreement);
        }
    }

    /// Follows the request of an access to a window.
    pub fn add_access(&mut self, key: Key, place: Place, access: Option<AccessId>) {
        self.active.insert(key, Active { access, ..Active::new(place) });
    }

    /// Ends the job if a request is active. Gives the comparisons that may still run.
    pub fn finish(&mut self, place: Place) -> Vec<engine::Request> {
        if let Some(first) = self.active.values().map(|it| it.place).min() {
            let others = match self.active.len() {
                1 => String::new(),
                all => format!(" (one of {all})"),
            };
            Report::new("a request is never completed")
                .own(first, format_args!("starts it{others}"))
                .own(place, "leaves the job")
                .end_job();
        }
        std::mem::take(&mut self.agreements)
    }
}

/// The first handle that the call passes in this way.
fn handle(call: &Call<'_>, passing: Passing) -> Option<u32> {
    let mut found = None;
    call.handles(&mut |it| found = found.or((it.passing == passing).then_some(it.id)));
    found
}

/// Surrounds a call that sends, receives, is collective or makes a request.
pub fn operate(call: &mut Call<'_>, place: Place) {
    let (kind, form) = (call.function().kind, call.function().form);
    let operation = Operation::of(call, place);
    let agreement = collective::compare(call, place);
    if form == Form::Persistent {
        let key = call.run().then(|| call.request()).flatten();
        let requests = &mut state().requests;
        requests.persistent.extend(key.map(|key| (key, operation.into())));
        return requests.keep_agreement(agreement);
    }
    if kind == Kind::Mrecv
        && let Some((message, room)) = handle(call, Passing::InOut).zip(Room::of(call, place))
    {
        state().messages.receive_claimed(message, &room);
    }
    let active = {
        let mut state = state();
        state.messages.enter(&operation.routes());
        Active { agreement, ..state.begin(&operation, form == Form::Nonblocking) }
    };
    if active.is_unbuffered {
        place.annotate(Some(place));
    }
    let has_succeeded = call.run();
    let mut state = state();
    state.messages.leave(&active.routes);
    if let (Kind::Mprobe, Some(serial)) = (kind, active.receive) {
        state.messages.name_claim(serial, handle(call, Passing::Out));
    }
    match (form, call.request()) {
        _ if !has_succeeded => state.fail(active),
        (Form::Blocking, _) => state.end(active, call.status().as_ref(), place),
        (_, Some(key)) => state.keep(key, active),
        (_, None) => state.lose(active),
    }
}

fn keys(call: &Call<'_>) -> SmallVec<[Key; 8]> {
    let mut keys = SmallVec::new();
    call.requests(&mut |key| keys.push(key));
    keys
}

/// Surrounds `MPI_Start` and `MPI_Startall`.
pub fn start(call: &mut Call<'_>, place: Place) {
    let keys = keys(call);
    handles::expect_held(call, &keys, place);
    let (started, routes) = {
        let mut state = state();
        let Requests { persistent, active, .. } = &state.requests;
        let idle = keys.iter().filter(|&key| !active.contains_key(key));
        let operations: Vec<_> =
            idle.filter_map(|key| Some((*key, persistent.get(key)?.clone()))).collect();
        let routes: Vec<_> = operations.iter().flat_map(|it| it.1.routes()).collect();
        state.messages.enter(&routes);
        let begin = |(key, operation): (_, Arc<_>)| (key, state.begin(&operation, true));
        (Vec::from_iter(operations.into_iter().map(begin)), routes)
    };
    let has_succeeded = call.run();
    let mut state = state();
    state.messages.leave(&routes);
    for (key, active) in started {
        if has_succeeded { state.keep(key, active) } else { state.fail(active) }
    }
}

/// Surrounds a call that waits for requests, or tests them.
pub fn complete(call: &mut Call<'_>, place: Place) {
    let (kind, keys) = (call.function().kind, keys(call));
    handles::expect_held(call, &keys, place);
    let mut agreements = Vec::new();
    if matches!(kind, Kind::Wait | Kind::Waitsome) {
        let state = &mut *state();
        for key in &keys {
            let Some(active) = state.requests.active.get_mut(key) else { continue };
            if active.is_unbuffered {
                place.annotate(Some(active.place));
            }
            // The wait itself would fail on these mistakes, with less to say.
            if kind == Kind::Wait {
                state.buffers.verify(&mut active.loans, place);
                agreements.extend(active.agreement.take());
                if let Some(access) = active.access {
                    state.look_before_completion(access, place);
                }
            }
        }
    }
    agreements.into_iter().for_each(|agreement| _ = agreement.wait());
    call.run();
    let mut completed = SmallVec::<[_; 4]>::new();
    call.completed(&mut |key, status| completed.push((key, status.clone())));
    for (key, status) in completed {
        let mut state = state();
        if let Some(active) = state.requests.active.remove(&key) {
            state.end(active, Some(&status), place);
        }
        if !call.is_held(key.0) {
            handles::note_freed(key.0, place);
        }
    }
}

/// Surrounds `MPI_Cancel` and `MPI_Request_free`.
pub fn abandon(call: &mut Call<'_>) {
    let key = keys(call).pop();
    if call.function().kind == Kind::Cancel {
        // Its note has left, whether or not the message follows.
        let State { requests, messages, .. } = &mut *state();
        let routes =
            key.and_then(|key| requests.active.get(&key)).into_iter().flat_map(|it| &it.routes);
        routes.filter(|route| route.0.is_some()).for_each(|&route| messages.give_up(route));
    }
    if call.run()
        && call.function().kind == Kind::RequestFree
        && let Some(key) = key
    {
        let mut state = state();
        state.requests.persistent.remove(&key);
        if let Some(active) = state.requests.active.remove(&key) {
            state.lose(active);
        }
    }
}
