//! Uniform consensus among a communicator's survivors, by a three-phase commit on a binomial tree. No I/O.
//!
//! Ballots are merged up the tree, the root proposes the result down, acceptances go up, and a commit
//! comes down: 4 log N rounds, and log N messages for each member. The launcher tells all members of
//! each death, and never errs. A member that hears of one starts again on the tree of the new survivors,
//! and only messages from members that know of the same deaths count.
//!
//! Nobody decides before all survivors hold the proposal, and a root that holds one proposes it again.
//! So all who decide, even those who die afterwards, decide alike. For the same reason a member keeps
//! nothing once it has decided: to any later message it says [`Message::Commit`], and the sender has the value.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::process::Survivors;

/// What some consecutive survivors contribute.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(super) struct Ballot {
    /// The bitwise AND of their flags, for each group.
    pub flags: [i32; 2],
    /// The members whose deaths all of them have acknowledged, in ascending order.
    pub acknowledged: Vec<u32>,
    /// The first member of each run that has reserved the same contexts for a new communicator, and those.
    pub contexts: Vec<(u32, [u32; 2])>,
}

impl Ballot {
    /// Adds that of the survivors that follow.
    fn append(&mut self, next: &Self) {
        self.flags = [0, 1].map(|side| self.flags[side] & next.flags[side]);
        self.acknowledged.retain(|member| next.acknowledged.binary_search(member).is_ok());
        self.contexts.extend(&next.contexts);
        self.contexts.dedup_by_key(|(_, contexts)| *contexts);
    }

    pub fn contexts_of(&self, member: u32) -> [u32; 2] {
        self.contexts[self.contexts.partition_point(|&(first, _)| first <= member) - 1].1
    }
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(super) struct Decision {
    /// That of all other members.
    pub ballot: Ballot,
    /// In ascending order.
    pub dead: Vec<u32>,
}

/// `dead` are the deaths that the sender knows of.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub(super) enum Message {
    Gather {
        dead: Vec<u32>,
        ballot: Ballot,
    },
    Propose {
        dead: Vec<u32>,
        decision: Decision,
    },
    Accept {
        dead: Vec<u32>,
    },
    /// To a child after a death. If it has decided it would not speak first.
    Query,
    Commit,
}

/// What a member waits for.
#[derive(Clone, Copy)]
enum Phase {
    Ballots,
    Proposal,
    Acceptances,
    Commit,
    Nothing,
}

/// One member's part in one agreement.
pub(super) struct Agreement {
    own: u32,
    ballot: Ballot,
    survivors: Survivors,
    phase: Phase,
    proposal: Option<Decision>,
    /// The latest message from each member. All of these may be waiting for this one.
    heard: BTreeMap<u32, Message>,
    /// To be sent.
    pub outbox: Vec<(u32, Message)>,
}

impl Agreement {
    pub fn new(own: u32, ballot: Ballot, survivors: Survivors) -> Self {
        let (heard, outbox) = Default::default();
        let mut agreement =
            Self { own, ballot, survivors, phase: Phase::Ballots, proposal: None, heard, outbox };
        agreement.start();
        agreement
    }

    /// Takes note of deaths.
    pub fn narrow(&mut self, survivors: Survivors) {
        if survivors != self.survivors && !self.is_over() {
            self.survivors = survivors;
            self.start();
        }
    }

    fn start(&mut self) {
        self.phase = Phase::Ballots;
        if !self.survivors.dead().is_empty() {
            self.tell_children(&Message::Query);
        }
        self.advance();
    }

    /// The agreement is not over.
    pub fn hear(&mut self, from: u32, message: Message) {
        if let Message::Commit = message {
            self.heard.remove(&from);
            self.commit();
        } else {
            self.heard.insert(from, message);
            self.advance();
        }
    }

    /// Takes note that some survivor is done with all its agreements.
    pub fn commit_if_proposed(&mut self) {
        if self.proposal.is_some() && !self.is_over() {
            self.commit();
        }
    }

    pub fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Nothing)
    }

    /// Once it is over. `None` if a member does not have the communicator, whose constructor failed there.
    pub fn into_decision(self) -> Option<Decision> {
        self.proposal
    }

    fn parent(&self) -> Option<u32> {
        let place = self.survivors.place_of(self.own);
        place.checked_sub(1).map(|before| self.survivors.at(place & before))
    }

    /// In ascending order, and so are their subtrees.
    fn children(&self) -> Vec<u32> {
        let place = self.survivors.place_of(self.own);
        let places =
            (0..place.trailing_zeros()).map_while(|exponent| place.checked_add(1 << exponent));
        places
            .take_while(|&it| it < self.survivors.count())
            .map(|it| self.survivors.at(it))
            .collect()
    }

    fn tell_children(&mut self, message: &Message) {
        self.outbox.extend(self.children().into_iter().map(|child| (child, message.clone())));
    }

    fn advance(&mut self) {
        while self.step().is_some() {}
    }

    /// Goes on to the next phase, if all that this one waits for has been heard.
    fn step(&mut self) -> Option<()> {
        let known = self.survivors.dead().to_vec();
        match (self.phase, self.parent()) {
            (Phase::Ballots, parent) => {
                let mut ballot = self.ballot.clone();
                for child in self.children() {
                    match self.heard.get(&child)? {
                        Message::Gather { dead, ballot: theirs } if *dead == known => {
                            ballot.append(theirs)
                        }
                        _ => return None,
                    }
                }
                if let Some(parent) = parent {
                    self.outbox.push((parent, Message::Gather { dead: known, ballot }));
                    self.phase = Phase::Proposal;
                } else {
                    let decision = self.proposal.take().unwrap_or(Decision { ballot, dead: known });
                    self.propose(decision);
                }
            }
            (Phase::Proposal, parent) => match self.heard.get(&parent?)? {
                Message::Propose { dead, decision } if *dead == known => {
                    self.propose(decision.clone())
                }
                _ => return None,
            },
            (Phase::Acceptances, parent) => {
                let accepts = |child| matches!(self.heard.get(child), Some(Message::Accept { dead }) if *dead == known);
                self.children().iter().all(accepts).then_some(())?;
                self.phase = Phase::Commit;
                match parent {
                    Some(parent) => self.outbox.push((parent, Message::Accept { dead: known })),
                    None => self.commit(),
                }
            }
            (Phase::Commit | Phase::Nothing, _) => return None,
        }
        Some(())
    }

    fn propose(&mut self, decision: Decision) {
        let dead = self.survivors.dead().to_vec();
        self.tell_children(&Message::Propose { dead, decision: decision.clone() });
        (self.proposal, self.phase) = (Some(decision), Phase::Acceptances);
    }

    /// Ends it with the proposal that it holds, if any.
    pub fn commit(&mut self) {
        self.phase = Phase::Nothing;
        self.outbox.extend(self.heard.keys().map(|&member| (member, Message::Commit)));
    }
}
