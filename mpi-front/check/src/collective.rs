//! Compares the arguments of a collective call among its ranks.
//!
//! One allreduce of hashes shows that all agree. Only otherwise does each rank tell each other one
//! what it has been given.

use std::hash::{DefaultHasher, Hash, Hasher};

use borsh::{BorshDeserialize, BorshSerialize};
use hashbrown::HashMap;
use muster_coll::{Collective, Ticket};
use muster_engine::{self as engine, Comm, Result};
use muster_hook::{Call, Form, Integer, Kind, Operation, Rank, Side};
use muster_reduce::Op;

use crate::place::Place;
use crate::report::Report;
use crate::signature::Signature;

/// A root, as ranks tell it to each other.
#[derive(Clone, Copy, PartialEq, Hash, BorshSerialize, BorshDeserialize)]
enum Root {
    Rank(u32),
    Here,
    Elsewhere,
}

impl Root {
    fn spell(root: Option<Self>) -> String {
        match root {
            Some(Self::Rank(rank)) => format!("has root {rank}"),
            Some(Self::Here) => "has MPI_ROOT".into(),
            _ => "has MPI_PROC_NULL".into(),
        }
    }
}

/// What all ranks must give alike.
#[derive(Clone, Copy, Default, Hash, BorshSerialize, BorshDeserialize)]
struct Terms {
    /// The kind, the form, and whether it is a varying form.
    function: (u8, u8, bool),
    root: Option<Root>,
    /// An index into [`Op::ALL`], or past it for a user's.
    op: Option<u8>,
    /// Each of [`ASSERTIONS`].
    assertions: [bool; 2],
}

const ASSERTIONS: [(Integer, &str); 2] =
    [(Integer::NoPrecede, "MPI_MODE_NOPRECEDE"), (Integer::NoSucceed, "MPI_MODE_NOSUCCEED")];

/// What this rank sends to others, or expects of them.
#[derive(Default)]
enum Flow {
    #[default]
    None,
    One(u32, Signature),
    All(Signature),
    Each(HashMap<u32, Signature>),
}

impl Flow {
    fn with(&self, rank: u32) -> Option<Signature> {
        match self {
            Self::None => None,
            Self::One(peer, signature) => (*peer == rank).then_some(*signature),
            Self::All(signature) => Some(*signature),
            Self::Each(each) => each.get(&rank).copied(),
        }
    }

    fn common(&self) -> Option<(u64, u64)> {
        match self {
            Self::One(_, signature) | Self::All(signature) => Some(signature.key()),
            Self::None | Self::Each(_) => None,
        }
    }

    /// The sum of `hash` over its peers and their signatures.
    fn sum(&self, ranks: u32, hash: impl Fn(u32, &Signature) -> i64) -> i64 {
        match self {
            Self::None => 0,
            Self::One(peer, signature) => hash(*peer, signature),
            Self::All(it) => (0..ranks).map(|peer| hash(peer, it)).fold(0, i64::wrapping_add),
            Self::Each(each) => {
                each.iter().map(|(&peer, it)| hash(peer, it)).fold(0, i64::wrapping_add)
            }
        }
    }
}

/// One rank's part in a collective call.
pub struct Step {
    place: Place,
    terms: Terms,
    sent: Flow,
    expected: Flow,
    /// Whether signatures may differ from pair to pair.
    is_irregular: bool,
}

/// What a rank tells another.
#[derive(BorshSerialize, BorshDeserialize)]
struct Statement(Place, Terms, Option<Signature>);

fn hash(value: impl Hash) -> i64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish().cast_signed()
}

/// The two flows of a call, unless its arguments are invalid.
fn flows(call: &Call<'_>, comm: &Comm, root: Option<Root>) -> Option<(Flow, Flow)> {
    use Side::{In, Out};
    let (kind, me) = (call.function().kind, comm.rank());
    let at = |side, index| call.block(side, index).map(Signature::of);
    let listed = |side, blocks: &mut dyn Iterator<Item = (u32, u32)>| {
        let mut each = HashMap::<u32, Signature>::new();
        for (index, peer) in blocks {
            let sum = each.entry(peer).or_default();
            *sum = sum.and(at(side, index)?);
        }
        Some(Flow::Each(each))
    };
    let spread = |side| match call.is_varying(side) {
        true => listed(side, &mut (0..comm.target_count()).map(|rank| (rank, rank))),
        false => at(side, 0).map(Flow::All),
    };
    let is_in_place = call.is_in_place(Out);
    let own = if is_in_place { In } else { Out };
    let is_root = root == Some(Root::Here) || !comm.is_inter() && root == Some(Root::Rank(me));
    let at_root = |side| if is_root { spread(side) } else { Some(Flow::None) };
    // A root that works in place passes its own block to itself.
    let with_root = |side, other| match root {
        Some(Root::Rank(rank)) if call.is_in_place(side) => is_root
            .then(|| at(other, if call.is_varying(other) { me } else { 0 }))?
            .map(|it| Flow::One(rank, it)),
        Some(Root::Rank(rank)) => Some(Flow::One(rank, at(side, 0)?)),
        _ => Some(Flow::None),
    };
    Some(match kind {
        Kind::Bcast | Kind::Scatter => (at_root(Out)?, with_root(In, Out)?),
        Kind::Gather | Kind::Reduce => (with_root(Out, In)?, at_root(In)?),
        Kind::Allgather => (Flow::All(at(own, if is_in_place { me } else { 0 })?), spread(In)?),
        Kind::Alltoall | Kind::Allreduce | Kind::Scan | Kind::Exscan => (spread(own)?, spread(In)?),
        Kind::ReduceScatter if !comm.is_inter() => (spread(Out)?, Flow::All(at(In, 0)?)),
        Kind::NeighborAllgather | Kind::NeighborAlltoall => {
            let neighbors = call.neighbors()?;
            let last = if kind == Kind::NeighborAllgather { 0 } else { u32::MAX };
            let mut departures = neighbors.departures().map(|(index, to)| (index.min(last), to));
            (listed(Out, &mut departures)?, listed(In, &mut neighbors.arrivals())?)
        }
        _ => Default::default(),
    })
}

impl Step {
    /// A call that moves no data.
    pub fn plain(call: &Call<'_>, place: Place) -> Self {
        let function = (call.function().kind as u8, call.function().form as u8, false);
        let assertions = ASSERTIONS.map(|(which, _)| call.integer(which) == Some(1));
        Self::new(place, Terms { function, assertions, ..Terms::default() })
    }

    fn new(place: Place, terms: Terms) -> Self {
        Self { place, terms, sent: Flow::None, expected: Flow::None, is_irregular: false }
    }

    /// `None` if the library is going to refuse the call.
    fn of(call: &Call<'_>, comm: &Comm, place: Place) -> Option<Self> {
        let (kind, mut step) = (call.function().kind, Self::plain(call, place));
        let terms = &mut step.terms;
        terms.function.2 = call.is_varying(Side::Out) || call.is_varying(Side::In);
        if matches!(kind, Kind::Bcast | Kind::Gather | Kind::Scatter | Kind::Reduce) {
            terms.root = Some(match call.root()? {
                Rank::Is(rank) => Root::Rank(rank),
                Rank::Root if comm.is_inter() => Root::Here,
                Rank::Null if comm.is_inter() => Root::Elsewhere,
                _ => return None,
            });
        }
        if (Kind::Reduce..=Kind::Exscan).contains(&kind) && terms.root != Some(Root::Elsewhere) {
            terms.op = Some(match call.op()? {
                Operation::Predefined(op) => op as u8,
                Operation::User => u8::MAX,
            });
        }
        (step.sent, step.expected) = flows(call, comm, terms.root)?;
        step.is_irregular =
            terms.function.2 || matches!(kind, Kind::NeighborAllgather | Kind::NeighborAlltoall);
        Some(step)
    }

    /// Ends the job unless all ranks agree. Gives the sum of all ranks' `tally`.
    pub async fn agree(&self, all: Collective<'_>, tally: [i64; 2]) -> Result<[i64; 2]> {
        let (comm, me) = (all.comm(), all.comm().rank());
        if comm.is_inter() {
            return self.compare(all).await.map(|()| tally);
        }
        let (sent, expected) = (self.sent.common(), self.expected.common());
        let (common, balance) = if self.is_irregular {
            let out = self.sent.sum(comm.size(), |to, it| hash((me, to, it.key())));
            (
                None,
                out.wrapping_sub(
                    self.expected.sum(comm.size(), |from, it| hash((from, me, it.key()))),
                ),
            )
        } else {
            (sent.or(expected), sent.zip(expected).is_some_and(|(a, b)| a != b).into())
        };
        let digest = hash((self.terms, common));
        let mut sums = [digest, balance, tally[0], tally[1]];
        all.all_reduce_i64(&mut sums, Op::Sum).await?;
        if sums[..2] != [digest.wrapping_mul(comm.size().into()), 0] {
            self.compare(all).await?;
        }
        Ok([sums[2], sums[3]])
    }

    async fn compare(&self, all: Collective<'_>) -> Result<()> {
        let comm = all.comm();
        let state = |to| borsh::to_vec(&Statement(self.place, self.terms, self.sent.with(to)));
        let own: Vec<_> =
            (0..comm.target_count()).map(|to| state(to).unwrap_or_default()).collect();
        let theirs = all.all_to_all_bytes(&own).await?;
        let judge =
            |(rank, bytes): (u32, Vec<u8>)| self.judge(comm, rank, borsh::from_slice(&bytes).ok()?);
        let report = (0..).zip(theirs).find_map(judge);
        // One rank reports, and the others do not go on into the call.
        let peer = i64::from(engine::me().0);
        let mut first = [if report.is_some() { peer } else { i64::MAX }];
        all.all_reduce_both_groups(&mut first, Op::Min).await?;
        match report {
            Some(report) if first == [peer] => report.end_job_later().await,
            _ if first != [i64::MAX] => std::future::pending().await,
            _ => {}
        }
        Ok(())
    }

    fn judge(
        &self,
        comm: &Comm,
        rank: u32,
        Statement(place, theirs, sent): Statement,
    ) -> Option<Report> {
        let own = self.terms;
        let roots_agree = match (own.root, theirs.root) {
            (a, b) if !comm.is_inter() => a == b,
            (Some(Root::Rank(root)), b) => {
                b == Some(if root == rank { Root::Here } else { Root::Elsewhere })
            }
            (Some(_), b) => matches!(b, Some(Root::Rank(_))),
            (None, _) => true,
        };
        let assertion =
            (0..ASSERTIONS.len()).find(|&it| own.assertions[it] != theirs.assertions[it]);
        let (title, [own_deed, their_deed]) = if own.function != theirs.function {
            ("ranks call different collectives", ["is its next one"; 2].map(String::from))
        } else if !roots_agree {
            ("the roots of a collective differ", [own.root, theirs.root].map(Root::spell))
        } else if let Some((a, b)) = own.op.zip(theirs.op).filter(|(a, b)| a != b) {
            let name =
                |op: u8| Op::ALL.get(usize::from(op)).map_or("a user's operation", |op| op.name());
            ("the operations of a reduction differ", [a, b].map(|op| format!("has {}", name(op))))
        } else if let Some(index) = assertion {
            let verb =
                |terms: Terms| if terms.assertions[index] { "asserts" } else { "does not assert" };
            let deed = |terms| format!("{} {}", verb(terms), ASSERTIONS[index].1);
            ("an assertion is not given by all ranks", [own, theirs].map(deed))
        } else {
            let (sent, expected) =
                sent.zip(self.expected.with(rank)).filter(|(a, b)| !a.matches(b))?;
            let deeds = [format!("expects {expected}"), format!("sends {sent}")];
            ("the counts or types of a collective differ", deeds)
        };
        let name = comm.name();
        let on = if name.is_empty() { name } else { format!(" on {name}") };
        let report = Report::new(format_args!("{title}{on}")).own(self.place, own_deed);
        Some(report.line(comm.target(rank).0.0, place, their_deed))
    }

    pub fn agree_now(&self, comm: &Comm, tally: [i64; 2]) -> [i64; 2] {
        engine::block_on(self.agree(Collective::blocking(comm), tally)).unwrap_or(tally)
    }

    fn agree_later(self, comm: &Comm) -> engine::Request {
        let ticket = Ticket::new(comm);
        engine::spawn(async move { self.agree(ticket.collective(), [0; 2]).await.map(drop) })
    }
}

/// Compares the call among its ranks, if it is collective. For one that must not block, this goes
/// on in the request that it gives.
pub fn compare(call: &Call<'_>, place: Place) -> Option<engine::Request> {
    let kind = call.function().kind;
    (kind.is_collective() || matches!(kind, Kind::Construct | Kind::WinCreate)).then_some(())?;
    let comm = call.comm().filter(|comm| crate::is_within_job(comm))?;
    let step = Step::of(call, comm, place)?;
    if call.function().form == Form::Blocking {
        step.agree_now(comm, [0; 2]);
        return None;
    }
    Some(step.agree_later(comm))
}

/// Completes when all ranks of the job have come to their end.
pub fn finalize(place: Place) -> engine::Request {
    let function = (Kind::Finalize as u8, 0, false);
    Step::new(place, Terms { function, ..Terms::default() }).agree_later(engine::world())
}
