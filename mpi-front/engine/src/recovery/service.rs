//! Runs this process's part of all revocations and agreements, and acts on the launcher's news.
//!
//! Whoever makes progress runs it, so a rank takes part while it computes. Its lock comes before the engine's.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};

use borsh::{BorshDeserialize, BorshSerialize};
use itertools::Itertools;
use muster_rte::client::Departure;
use muster_transport::{Peer, ProcessName};

use super::agreement::{Agreement, Ballot, Decision, Message};
use super::damage::close_collectives_soon;
use super::members::Members;
use super::revocation::Revocation;
use crate::comm::{Damage, registry};
use crate::process::{self, Survivors, departures, peer_table};
use crate::progress::engine;
use crate::{Comm, Completer, Context, Request, Status};

/// So many freed communicators are remembered, in case a member dies before it has passed on their revocation.
const FREED_REVOCATIONS: usize = 16;

/// Why the job cannot go on without a rank after all.
pub(super) static NEEDS_ALL_RANKS: OnceLock<&str> = OnceLock::new();
/// The count of news that has been acted on.
static HANDLED: AtomicU64 = AtomicU64::new(0);

/// A member, and the context under which it receives from the other end.
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
struct End {
    member: u32,
    context: u32,
}

#[derive(BorshSerialize, BorshDeserialize)]
struct Letter {
    from: End,
    to: End,
    is_inter: bool,
    body: Body,
}

#[derive(BorshSerialize, BorshDeserialize)]
enum Body {
    Revoke,
    /// Answers that: the sender has freed the communicator, or does not have it yet.
    Absent,
    /// With the agreement's number on its communicator.
    Agreement(u64, Message),
}

/// Where an agreement leaves its decision.
pub(super) type Outcome = Arc<OnceLock<Option<Decision>>>;

struct Running {
    members: Members,
    agreement: Agreement,
    outcome: Outcome,
    completer: Completer,
}

#[derive(Default)]
pub(super) struct Service {
    /// How many departures it has seen.
    departures: usize,
    dead: Vec<Peer>,
    /// The other jobs that have finalized.
    finalized: Vec<u64>,
    /// Letters for a communicator that is yet to be made, or an agreement that is yet to begin.
    early: Vec<(Peer, Letter)>,
    /// By the communicator's context, and their number.
    agreements: BTreeMap<(u32, u64), Running>,
    revocations: VecDeque<(u32, Members, Revocation)>,
    outbox: Vec<(Peer, Letter)>,
}

/// Calls `act` on a service that is up to date.
pub(super) fn with<T>(act: impl FnOnce(&mut Service) -> T) -> T {
    static SERVICE: LazyLock<Mutex<Service>> = LazyLock::new(Mutex::default);
    let mut service = SERVICE.lock().unwrap_or_else(PoisonError::into_inner);
    let (news, messages) = (departures::news(), engine().protocol.take_recovery_messages());
    service.read_news();
    for (from, message) in messages {
        let garbled = |_| {
            process::abort(1, &format!("{} sent a malformed packet", peer_table::describe(from)))
        };
        service.read_first(from, borsh::from_slice(&message).unwrap_or_else(garbled));
    }
    let output = act(&mut service);
    for (from, letter) in std::mem::take(&mut service.early) {
        service.read(from, letter);
    }
    if !service.finalized.is_empty() {
        service.end_agreements_with_the_finalized();
    }
    service.send();
    HANDLED.store(news, Ordering::Release);
    output
}

/// Whether there is news that has not been acted on.
pub(super) fn is_behind() -> bool {
    HANDLED.load(Ordering::Acquire) != departures::news()
}

impl Members {
    fn letter(&self, to: u32, body: Body) -> (Peer, Letter) {
        let (peer, theirs, ours) = self.address(to);
        let (from, to) =
            (End { member: self.own, context: ours }, End { member: to, context: theirs });
        (peer, Letter { from, to, is_inter: self.is_inter(), body })
    }

    fn survivors(&self, dead: &[Peer]) -> Survivors {
        Survivors::new(self.size(), self.among(dead))
    }
}

impl Service {
    fn read_news(&mut self) {
        let departures = process::client().departures(self.departures);
        self.departures += departures.len();
        let (known, mut has_own_job_finalized) = (self.dead.len(), false);
        let own_job = process::name_of(process::me()).job;
        for departure in departures {
            match departure {
                Departure::Died { job, rank } => {
                    self.dead.push(process::peer_named(ProcessName { job, rank }))
                }
                Departure::Finalized { job } if job == own_job => has_own_job_finalized = true,
                Departure::Finalized { job } => self.finalized.push(job),
                _ => {}
            }
        }
        if self.dead.len() > known {
            self.dead =
                self.dead.iter().copied().unique().filter(|&it| it != process::me()).collect();
        }
        let new_comms = registry::take_new();
        if self.dead.len() > known {
            self.note_deaths(known, registry::all());
        } else if !self.dead.is_empty() && !new_comms.is_empty() {
            self.note_deaths(known, new_comms);
        }
        // That may have been an earlier program of this job, so it says nothing of other agreements.
        if has_own_job_finalized {
            self.agreements.values_mut().for_each(|it| it.agreement.commit_if_proposed());
        }
    }

    /// A rank that has finalized answers no more. It has decided in each agreement, or does not have the communicator.
    fn end_agreements_with_the_finalized(&mut self) {
        for Running { members, agreement, .. } in self.agreements.values_mut() {
            let has_finalized = |peer| {
                self.finalized.contains(&process::name_of(peer).job) && !self.dead.contains(&peer)
            };
            if !agreement.is_over()
                && (0..members.size()).any(|it| has_finalized(members.address(it).0))
            {
                agreement.commit();
            }
        }
    }

    /// Acts on the deaths after the first `known`, and on all deaths for `comms`.
    fn note_deaths(&mut self, known: usize, comms: Vec<Comm>) {
        let new = &self.dead[known..];
        if let Some((&peer, why)) = new.first().zip(NEEDS_ALL_RANKS.get()) {
            process::abort(1, &format!("{} has died, and {why}", peer_table::describe(peer)));
        }
        let mut engine = engine();
        if !new.is_empty() {
            engine.fail_peers(new);
        }
        let is_closing = |comm: &&Comm| {
            comm.note_deaths(&mut engine, &self.dead) && !comm.health().has(Damage::Collectives)
        };
        let closing: Vec<_> = comms.iter().filter(is_closing).cloned().collect();
        drop(engine);
        if !closing.is_empty() {
            close_collectives_soon(closing);
        }
        for Running { members, agreement, .. } in self.agreements.values_mut() {
            agreement.narrow(members.survivors(&self.dead));
        }
        for (_, members, revocation) in &mut self.revocations {
            let uninformed = revocation.spread(members.among(new));
            self.outbox.extend(uninformed.into_iter().map(|to| members.letter(to, Body::Revoke)));
        }
    }

    fn read_first(&mut self, from: Peer, letter: Letter) {
        // The sender must not count on a communicator whose constructor may yet fail.
        if matches!(letter.body, Body::Revoke)
            && registry::find(letter.to.context, letter.is_inter).is_none()
        {
            self.answer(from, &letter, Body::Absent);
        }
        self.early.push((from, letter));
    }

    fn answer(&mut self, peer: Peer, &Letter { from, to, is_inter, .. }: &Letter, body: Body) {
        self.outbox.push((peer, Letter { from: to, to: from, is_inter, body }));
    }

    fn read(&mut self, peer: Peer, letter: Letter) {
        let Letter { from, to, is_inter, .. } = letter;
        let comm = registry::find(to.context, is_inter).filter(|comm| comm.local().is_ready());
        match (&letter.body, comm) {
            (Body::Absent, _) => {
                let found =
                    self.revocations.iter_mut().find(|(_, it, _)| it.receives_under(to.context));
                if let Some((_, members, revocation)) = found {
                    let uninformed = revocation.spread([from.member]);
                    self.outbox
                        .extend(uninformed.into_iter().map(|to| members.letter(to, Body::Revoke)));
                }
            }
            (_, None) if Context::is_reserved(to.context) => self.early.push((peer, letter)),
            (Body::Revoke, comm) => {
                comm.iter().for_each(|comm| self.revoke(comm, Some(from.member)))
            }
            (&Body::Agreement(number, _), Some(comm))
                if number >= comm.health().agreements.load(Ordering::Relaxed) =>
            {
                self.early.push((peer, letter));
            }
            (Body::Agreement(number, message), comm) => {
                let running =
                    comm.and_then(|comm| self.agreements.get_mut(&(comm.own_context(), *number)));
                match (running.filter(|it| !it.agreement.is_over()), message) {
                    (Some(running), _) => running.agreement.hear(from.member, message.clone()),
                    (None, Message::Commit) => {}
                    (None, _) => {
                        self.answer(peer, &letter, Body::Agreement(*number, Message::Commit))
                    }
                }
            }
        }
    }

    /// `informant` is the member that has told this one, if any has.
    pub(super) fn revoke(&mut self, comm: &Comm, informant: Option<u32>) {
        if comm.health().has(Damage::Revoked) {
            return;
        }
        comm.close(&mut engine(), Damage::Revoked);
        let members = Members::of(comm);
        let mut revocation =
            Revocation::new(members.own, members.size(), informant.unwrap_or(members.own));
        let uninformed = revocation.spread(members.among(&self.dead));
        self.outbox.extend(uninformed.into_iter().map(|to| members.letter(to, Body::Revoke)));
        let mut freed = 0;
        self.revocations.retain(|&(context, ..)| {
            let is_freed = !Context::is_reserved(context);
            freed += usize::from(is_freed);
            !is_freed || freed <= FREED_REVOCATIONS
        });
        self.revocations.push_front((comm.own_context(), members, revocation));
    }

    /// Begins the communicator's next agreement. The caller keeps the communicator until the request has ended.
    pub(super) fn agree(
        &mut self,
        comm: &Comm,
        flag: i32,
        contexts: [u32; 2],
    ) -> (Request, Outcome) {
        let (members, mut flags) = (Members::of(comm), [!0; 2]);
        flags[members.locate(members.own).0] = flag;
        let acknowledged = {
            let deaths = comm.health().deaths();
            members.among(&deaths.peers[..deaths.acknowledged])
        };
        let ballot = Ballot { flags, acknowledged, contexts: vec![(members.own, contexts)] };
        let agreement = Agreement::new(members.own, ballot, members.survivors(&self.dead));
        let ((request, completer), outcome) = (Request::manual(), Outcome::default());
        let key = (comm.own_context(), comm.health().agreements.fetch_add(1, Ordering::Relaxed));
        self.agreements
            .insert(key, Running { members, agreement, outcome: outcome.clone(), completer });
        (request, outcome)
    }

    /// Sends all that is due, and ends the agreements that are over.
    fn send(&mut self) {
        for (&(_, number), Running { members, agreement, .. }) in &mut self.agreements {
            let letter = |(to, message)| members.letter(to, Body::Agreement(number, message));
            self.outbox.extend(agreement.outbox.drain(..).map(letter));
        }
        if !self.outbox.is_empty() {
            let engine = &mut *engine();
            for (to, letter) in self.outbox.drain(..) {
                let bytes = borsh::to_vec(&letter).expect("a letter is under 4 GiB");
                engine.protocol.send_recovery_message(to, &bytes);
            }
            engine.protocol.flush(&mut engine.transports);
            // The caller may go on to compute, while others wait for these.
            if engine.transports.has_unsent() {
                engine.poll_everything();
            }
        }
        for (_, running) in self.agreements.extract_if(.., |_, it| it.agreement.is_over()) {
            running.outcome.get_or_init(|| running.agreement.into_decision());
            running.completer.complete(Status::EMPTY);
        }
    }
}
