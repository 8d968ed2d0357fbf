//! Runs agreements and revocations on a simulated wire, in seeded orders, and kills members at chosen steps.

use std::collections::{BTreeSet, HashMap, VecDeque};

use fastrand::Rng;
use itertools::{Itertools, iproduct};

use super::agreement::{Agreement, Ballot, Decision, Message};
use super::revocation::Revocation;
use crate::process::Survivors;

/// What can happen next at a member.
enum Event {
    Start,
    /// The oldest message from that member arrives.
    Arrival(u32),
    /// The launcher says that that member has died.
    Notice(u32),
}

/// What the real service makes of a protocol, on all members.
trait Protocol {
    type Message;

    fn start(&mut self, wire: &mut Wire<Self::Message>, at: u32);
    fn hear(&mut self, wire: &mut Wire<Self::Message>, at: u32, from: u32, message: Self::Message);
    fn note_death(&mut self, wire: &mut Wire<Self::Message>, at: u32);
}

struct Wire<M> {
    size: u32,
    events: Vec<(u32, Event)>,
    /// By sender and receiver, each message with the length of the chain that has led to it.
    links: HashMap<(u32, u32), VecDeque<(M, u32)>>,
    dead: BTreeSet<u32>,
    /// What each member has been told of them.
    known: Vec<Vec<u32>>,
    rounds: Vec<u32>,
    steps: usize,
}

impl<M> Wire<M> {
    fn send(&mut self, from: u32, to: u32, message: M) {
        self.links
            .entry((from, to))
            .or_default()
            .push_back((message, self.rounds[from as usize] + 1));
        self.events.push((to, Event::Arrival(from)));
    }

    fn survivors(&self, at: u32) -> Survivors {
        Survivors::new(self.size, self.known[at as usize].clone())
    }

    fn living(&self) -> impl Iterator<Item = u32> {
        (0..self.size).filter(|member| !self.dead.contains(member))
    }

    /// Runs until nothing can happen. `kills` are steps and members. Some of a victim's last messages are lost.
    fn run(
        protocol: &mut impl Protocol<Message = M>,
        size: u32,
        seed: u64,
        kills: &[(usize, u32)],
    ) -> Self {
        let (known, rounds) = (vec![Vec::new(); size as usize], vec![0; size as usize]);
        let events = (0..size).map(|member| (member, Event::Start)).collect();
        let (links, dead) = Default::default();
        let mut wire = Self { size, events, links, dead, known, rounds, steps: 0 };
        let mut random = Rng::with_seed(seed);
        while !wire.events.is_empty() || kills.iter().any(|&(step, _)| step >= wire.steps) {
            for &(_, victim) in kills.iter().filter(|(step, _)| *step == wire.steps) {
                wire.dead.insert(victim);
                let sent = wire.links.iter_mut().filter(|((from, _), _)| *from == victim);
                for (_, link) in sent.sorted_by_key(|(ends, _)| **ends) {
                    link.truncate(random.usize(..=link.len()));
                }
                wire.events.extend((0..size).map(|member| (member, Event::Notice(victim))));
            }
            wire.steps += 1;
            if !wire.events.is_empty() {
                let (at, event) = wire.events.swap_remove(random.usize(..wire.events.len()));
                wire.happen(protocol, at, event);
            }
        }
        wire
    }

    fn happen(&mut self, protocol: &mut impl Protocol<Message = M>, at: u32, event: Event) {
        match event {
            _ if self.dead.contains(&at) => {}
            Event::Start => protocol.start(self, at),
            Event::Notice(victim) => {
                self.known[at as usize].push(victim);
                protocol.note_death(self, at);
            }
            Event::Arrival(from) => {
                let next = self.links.get_mut(&(from, at)).and_then(VecDeque::pop_front);
                if let Some((message, round)) =
                    next.filter(|_| !self.known[at as usize].contains(&from))
                {
                    self.rounds[at as usize] = self.rounds[at as usize].max(round);
                    protocol.hear(self, at, from, message);
                }
            }
        }
    }
}

/// Calls `check` with a size, a seed and kills: none, each member at each step, and each two at each two.
fn each_kill(
    sizes: &[u32],
    steps: impl Fn(u32) -> usize,
    check: impl Fn(u32, u64, &[(usize, u32)]),
) {
    for &size in sizes {
        let kills = || iproduct!(0..=steps(size), 0..size);
        iproduct!(0..20, kills()).for_each(|(seed, kill)| check(size, seed, &[kill]));
        // A second death may come in the steps that the first has caused.
        let later = iproduct!(0..=steps(size) + 3 * size as usize, 0..size);
        let pairs = iproduct!(kills(), later)
            .filter(|(first, second)| first.0 <= second.0 && first.1 != second.1);
        pairs.zip(0..).for_each(|((first, second), seed)| check(size, seed, &[first, second]));
    }
}

/// Rank 0 and a few others, and a whole node.
fn seeded_kills(size: u32, steps: usize, seed: u64) -> Vec<(usize, u32)> {
    let mut random = Rng::with_seed(seed);
    let (node, loss) = (random.u32(1..size / 8) * 8, random.usize(..steps));
    let single =
        [0, random.u32(..size), random.u32(..size)].map(|member| (random.usize(..steps), member));
    single
        .into_iter()
        .chain((node..node + 8).map(|member| (loss, member)))
        .unique_by(|kill| kill.1)
        .collect()
}

enum Voter {
    /// With the messages that have come early.
    Waiting(Vec<(u32, Message)>),
    Voting(Box<Agreement>),
    Decided(Decision),
}

struct Agreements(Vec<Voter>);

fn ballot_of(member: u32) -> Ballot {
    let flags = [!(1 << (member % 32)), !0];
    Ballot { flags, acknowledged: Vec::new(), contexts: vec![(member, [member / 3, 0])] }
}

impl Agreements {
    fn settle(&mut self, wire: &mut Wire<Message>, at: u32) {
        let voter = &mut self.0[at as usize];
        *voter = match std::mem::replace(voter, Voter::Waiting(Vec::new())) {
            Voter::Voting(mut agreement) => {
                agreement.outbox.drain(..).for_each(|(to, message)| wire.send(at, to, message));
                match agreement.is_over() {
                    true => Voter::Decided(
                        agreement.into_decision().expect("a commit follows a proposal"),
                    ),
                    false => Voter::Voting(agreement),
                }
            }
            other => other,
        };
    }
}

impl Protocol for Agreements {
    type Message = Message;

    fn start(&mut self, wire: &mut Wire<Message>, at: u32) {
        let voting = Voter::Voting(Box::new(Agreement::new(at, ballot_of(at), wire.survivors(at))));
        let Voter::Waiting(early) = std::mem::replace(&mut self.0[at as usize], voting) else {
            panic!()
        };
        self.settle(wire, at);
        early.into_iter().for_each(|(from, message)| self.hear(wire, at, from, message));
    }

    fn hear(&mut self, wire: &mut Wire<Message>, at: u32, from: u32, message: Message) {
        match (&mut self.0[at as usize], message) {
            (Voter::Waiting(early), message) => early.push((from, message)),
            (Voter::Voting(agreement), message) => agreement.hear(from, message),
            (Voter::Decided(_), Message::Commit) => {}
            (Voter::Decided(_), _) => wire.send(at, from, Message::Commit),
        }
        self.settle(wire, at);
    }

    fn note_death(&mut self, wire: &mut Wire<Message>, at: u32) {
        if let Voter::Voting(agreement) = &mut self.0[at as usize] {
            agreement.narrow(wire.survivors(at));
        }
        self.settle(wire, at);
    }
}

/// Checks that all survivors decide, as did those who then died, on what the rest have brought.
fn agree(size: u32, seed: u64, kills: &[(usize, u32)]) -> Wire<Message> {
    let mut all = Agreements((0..size).map(|_| Voter::Waiting(Vec::new())).collect());
    let (wire, case) = (Wire::run(&mut all, size, seed, kills), (size, seed, kills));
    let decision = |member: u32| match &all.0[member as usize] {
        Voter::Decided(decision) => Some(decision),
        _ => None,
    };
    assert!(wire.living().all(|member| decision(member).is_some()), "a hang: {case:?}");
    assert!((0..size).filter_map(decision).all_equal(), "two decisions: {case:?}");
    if let Some(Decision { ballot, dead }) = (0..size).find_map(decision) {
        assert!(dead.iter().all(|member| wire.dead.contains(member)), "{case:?}");
        assert!(kills.iter().all(|(step, member)| *step > 0 || dead.contains(member)), "{case:?}");
        let rest = Survivors::new(size, dead.clone());
        assert_eq!(
            ballot.flags[0],
            rest.iter().fold(!0, |and, it| and & ballot_of(it).flags[0]),
            "{case:?}"
        );
        // A shrink makes its communicator of these.
        assert!(
            rest.iter().all(|member| ballot.contexts_of(member) == [member / 3, 0]),
            "{case:?}"
        );
    }
    wire
}

#[test]
fn all_agree_whoever_dies_at_whichever_step() {
    each_kill(
        &[1, 2, 3, 4, 5, 6],
        |size| agree(size, 0, &[]).steps,
        |size, seed, kills| _ = agree(size, seed, kills),
    );
}

#[test]
fn thousands_agree_in_few_rounds_and_despite_deaths() {
    let calm = agree(4096, 0, &[]);
    assert_eq!(calm.steps, 4096 + 4 * 4095, "four messages on each edge of the tree");
    assert_eq!(calm.rounds.iter().max(), Some(&(4 * 12)));
    (0..3).for_each(|seed| _ = agree(4096, seed, &seeded_kills(4096, calm.steps, seed)));
}

struct Revocations {
    origins: Vec<u32>,
    /// The members that have freed the communicator before they hear of it.
    freed: Vec<u32>,
    informed: HashMap<u32, Revocation>,
}

/// True for "revoke", and false for "absent".
type Revoke = bool;

impl Revocations {
    fn learn(&mut self, wire: &mut Wire<Revoke>, at: u32, informant: u32) {
        self.informed.entry(at).or_insert_with(|| Revocation::new(at, wire.size, informant));
        self.note_death(wire, at);
    }

    fn spread(&mut self, wire: &mut Wire<Revoke>, at: u32, gone: Vec<u32>) {
        let uninformed = self.informed.get_mut(&at).map(|it| it.spread(gone));
        uninformed.into_iter().flatten().for_each(|to| wire.send(at, to, true));
    }
}

impl Protocol for Revocations {
    type Message = Revoke;

    fn start(&mut self, wire: &mut Wire<Revoke>, at: u32) {
        if self.origins.contains(&at) {
            self.learn(wire, at, at);
        }
    }

    fn hear(&mut self, wire: &mut Wire<Revoke>, at: u32, from: u32, revoke: Revoke) {
        match revoke {
            true if self.freed.contains(&at) => wire.send(at, from, false),
            true => self.learn(wire, at, from),
            false => self.spread(wire, at, vec![from]),
        }
    }

    fn note_death(&mut self, wire: &mut Wire<Revoke>, at: u32) {
        self.spread(wire, at, wire.known[at as usize].clone());
    }
}

/// Checks that if one survivor hears of it, all do that still have the communicator.
fn revoke(size: u32, seed: u64, kills: &[(usize, u32)]) -> Wire<Revoke> {
    let mut random = Rng::with_seed(seed);
    let origins = vec![random.u32(..size), random.u32(..size)];
    let freed = (0..size.min(40))
        .filter(|it| seed % 2 == 1 && random.bool() && !origins.contains(it))
        .collect();
    let mut all = Revocations { origins, freed, informed: HashMap::new() };
    let wire = Wire::run(&mut all, size, seed, kills);
    let holders = wire.living().filter(|member| !all.freed.contains(member));
    let knowing: Vec<_> = holders.map(|member| all.informed.contains_key(&member)).collect();
    let must_know = all.origins.iter().any(|it| !wire.dead.contains(it)) || knowing.contains(&true);
    assert!(knowing.iter().all(|&knows| knows == must_know), "{:?}", (size, seed, kills));
    wire
}

#[test]
fn a_revocation_reaches_all_or_none_whoever_dies_at_whichever_step() {
    each_kill(
        &[1, 2, 3, 4, 5, 6],
        |size| revoke(size, 0, &[]).steps,
        |size, seed, kills| _ = revoke(size, seed, kills),
    );
}

#[test]
fn a_revocation_reaches_thousands_despite_deaths() {
    let calm = revoke(4096, 0, &[]);
    assert!(calm.steps <= 4096 + 12 * 4096, "log N messages from each member");
    (0..3).for_each(|seed| _ = revoke(4096, seed, &seeded_kills(4096, calm.steps, seed)));
}
