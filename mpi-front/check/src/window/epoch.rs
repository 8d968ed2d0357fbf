//! Checks the calls that open and close epochs, and their assertions.

use borsh::{BorshDeserialize, BorshSerialize};
use hashbrown::HashMap;
use muster_coll::Collective;
use muster_engine::{self as engine, Comm, Peer};
use muster_hook::{Call, Integer, Kind, Rank, Side};

use super::conflict::{Access, Accesses};
use super::{Windows, comm_of};
use crate::collective::Step;
use crate::footprint::Footprint;
use crate::notes::Note;
use crate::place::Place;
use crate::report::Report;
use crate::{State, state};

const FALSE_ASSERTION: &str = "an assertion is false";

/// What one origin has done to one target, between `MPI_Win_start` and `MPI_Win_complete`.
#[derive(BorshSerialize, BorshDeserialize)]
pub struct Epoch {
    start: Place,
    no_check: bool,
    accesses: Vec<(Footprint, Access)>,
}

/// A call of `MPI_Win_post` or `MPI_Win_start`.
struct Opening {
    place: Place,
    peers: Vec<Peer>,
    no_check: bool,
}

/// One rank's epochs on one window.
#[derive(Default)]
pub struct Epochs {
    post: Option<Opening>,
    start: Option<Opening>,
    locks: u32,
    /// Whether it may have made accesses since the last fence that the next one does not list.
    pub has_unlisted: bool,
    /// The fence or post that has promised this exposure epoch no puts.
    no_put: Option<Place>,
    /// The last fence, and the checksum of this rank's memory after it.
    last_fence: Option<(Place, u64)>,
    /// The serial number after the last local flush of one rank, or of all.
    flushed: HashMap<Option<u32>, u64>,
}

impl Windows {
    fn epochs(&mut self, comm: &Comm) -> Option<&mut Epochs> {
        Some(&mut self.open.get_mut(&comm.context().id())?.epochs)
    }

    /// This rank's incomplete accesses to `rank` of a window. With `all`, also those through other
    /// windows, unless a lock may keep them apart.
    fn accesses_to(&self, comm: &Comm, rank: u32, all: bool) -> Vec<(Footprint, Access)> {
        let (peer, context) = comm.target(rank);
        let all = all && self.open.values().all(|window| window.epochs.locks == 0);
        let accesses = self.reached.get(&peer).into_iter().flat_map(Accesses::iter);
        accesses.filter(|(_, it)| all || it.window == context).cloned().collect()
    }
}

impl Epochs {
    /// Compares what origins have done to this rank in one exposure epoch. True if they have written.
    fn judge(&mut self, context: u32, accesses: impl Iterator<Item = (Footprint, Access)>) -> bool {
        let (mut earlier, mut is_written, me) = (Accesses::default(), false, engine::me().0);
        let no_put = self.no_put.take();
        for (footprint, access) in accesses {
            if access.window == context && access.effect.writes() {
                is_written = true;
                if let Some(promise) = no_put {
                    Report::new(FALSE_ASSERTION)
                        .own(promise, "asserts MPI_MODE_NOPUT")
                        .line(access.origin, access.place, access.deed(footprint.span().start, me))
                        .end_job();
                }
            }
            let counts = |it: &Access| {
                it.origin != access.origin && [it.window, access.window].contains(&context)
            };
            earlier.admit(&footprint, &access, me, counts);
            earlier.insert(footprint, access);
        }
        is_written
    }
}

fn asserts(call: &Call<'_>, which: Integer) -> bool {
    call.integer(which) == Some(1)
}

/// Compares a fence among the ranks, and the accesses that it completes.
fn before_fence(call: &Call<'_>, comm: &Comm, place: Place) -> Option<()> {
    let context = comm.context().id();
    let tally = {
        let windows = &mut state().windows;
        let first =
            windows.pending(context, 0..=u32::MAX, 0).first().and_then(|&it| windows.place_of(it));
        if let Some(access) = first.filter(|_| asserts(call, Integer::NoPrecede)) {
            Report::new(FALSE_ASSERTION)
                .own(access, "starts an access")
                .own(place, "completes it, but asserts MPI_MODE_NOPRECEDE")
                .end_job();
        }
        [first.is_some().into(), std::mem::take(&mut windows.epochs(comm)?.has_unlisted).into()]
    };
    let [origins, unlisted] = Step::plain(call, place).agree_now(comm, tally);
    let mut lists = Vec::new();
    if origins > 0 {
        let encode = |list: Vec<_>| {
            borsh::to_vec(&list).ok().filter(|_| !list.is_empty()).unwrap_or_default()
        };
        let own = {
            let windows = &state().windows;
            Vec::from_iter(
                (0..comm.size()).map(|rank| encode(windows.accesses_to(comm, rank, true))),
            )
        };
        lists = engine::block_on(Collective::blocking(comm).all_to_all_bytes(&own)).ok()?;
    }
    let accesses =
        lists.iter().flat_map(|list| borsh::from_slice::<Vec<_>>(list).unwrap_or_default());
    let mut state = state();
    let window = state.windows.open.get_mut(&context)?;
    let is_written = window.epochs.judge(context, accesses);
    let (last, checksum) = window.epochs.last_fence.take()?;
    if asserts(call, Integer::NoStore)
        && !is_written
        && unlisted == 0
        && window.memory.checksum()? != checksum
    {
        Report::new(FALSE_ASSERTION)
            .own(last, "opens an epoch, in which this rank changes its window")
            .own(place, "asserts MPI_MODE_NOSTORE")
            .end_job();
    }
    Some(())
}

impl State {
    /// Tells each target what the epoch has done to it.
    fn before_complete(&mut self, comm: &Comm) -> Option<()> {
        let Opening { place, peers, no_check } = self.windows.epochs(comm)?.start.take()?;
        for peer in peers {
            let rank = comm.group().rank_of(peer)?;
            let epoch = Epoch {
                start: place,
                no_check,
                accesses: self.windows.accesses_to(comm, rank, false),
            };
            self.messages.notes.send(peer, &Note::Epoch(comm.target(rank).1, epoch));
        }
        Some(())
    }

    fn after_exposure(&mut self, comm: &Comm) -> Option<()> {
        let (context, epochs) = (comm.context().id(), self.windows.epochs(comm)?);
        let (post, mut accesses) = (epochs.post.take()?, Vec::new());
        for origin in post.peers {
            let epoch = self.messages.next_epoch(context, origin)?;
            if epoch.no_check && !post.no_check {
                Report::new(FALSE_ASSERTION)
                    .line(origin.0, epoch.start, "asserts MPI_MODE_NOCHECK")
                    .own(post.place, "does not")
                    .end_job();
            }
            accesses.extend(epoch.accesses);
        }
        epochs.judge(context, accesses.into_iter());
        Some(())
    }

    /// Notes what a call that has succeeded opens or closes.
    fn after_synchronization(&mut self, call: &Call<'_>, comm: &Comm, place: Place) -> Option<()> {
        let window = self.windows.open.get_mut(&comm.context().id())?;
        let (kind, epochs) = (call.function().kind, &mut window.epochs);
        let no_check = asserts(call, Integer::NoCheck);
        let opening = || Some(Opening { place, peers: call.group()?.peers().collect(), no_check });
        if matches!(kind, Kind::Fence | Kind::Post) {
            epochs.no_put = asserts(call, Integer::NoPut).then_some(place);
        }
        epochs.has_unlisted |= matches!(kind, Kind::Post | Kind::WinStart | Kind::Lock);
        match kind {
            Kind::Fence => epochs.last_fence = window.memory.checksum().map(|it| (place, it)),
            Kind::Post => epochs.post = opening(),
            Kind::WinStart => epochs.start = opening(),
            Kind::Lock => epochs.locks += 1,
            Kind::Unlock => epochs.locks = epochs.locks.saturating_sub(1),
            Kind::WinWait => self.after_exposure(comm)?,
            Kind::WinTest if call.integer(Integer::Flag) != Some(0) => self.after_exposure(comm)?,
            _ => {}
        }
        Some(())
    }

    /// The accesses that the call is about to complete.
    fn closing(
        &mut self,
        call: &Call<'_>,
        comm: &Comm,
        place: Place,
    ) -> Option<Vec<super::AccessId>> {
        let kind = call.function().kind;
        matches!(
            kind,
            Kind::Fence | Kind::Complete | Kind::Unlock | Kind::Flush | Kind::FlushLocal
        )
        .then_some(())?;
        let rank = match call.peer(Side::Out) {
            Some(Rank::Is(rank)) => Some(rank),
            Some(_) => return None,
            None => None,
        };
        // Puts stay pending after a local flush, and the next one need not look at them again.
        let next = self.windows.serial + 1;
        let flushed = &mut self.windows.epochs(comm)?.flushed;
        let since = (kind == Kind::FlushLocal).then(|| flushed.insert(rank, next)).flatten();
        let ranks = rank.map_or(0..=u32::MAX, |rank| rank..=rank);
        let closing = self.windows.pending(comm.context().id(), ranks, since.unwrap_or(0));
        closing.iter().for_each(|&access| self.look_before_completion(access, place));
        Some(closing)
    }
}

/// Surrounds a call that opens or closes an epoch, flushes, or frees a window.
pub fn synchronize(call: &mut Call<'_>, place: Place) {
    let kind = call.function().kind;
    let Some(comm) = comm_of(call).filter(|comm| state().windows.epochs(comm).is_some()).cloned()
    else {
        call.run();
        return;
    };
    // This comes first, since the wait for other ranks may bring the data of gets.
    let closing = state().closing(call, &comm, place).unwrap_or_default();
    match kind {
        Kind::Fence => _ = before_fence(call, &comm, place),
        Kind::Complete => _ = state().before_complete(&comm),
        // The library refuses to free a window with an open epoch, without waiting for anybody.
        Kind::WinFree if call.window().is_some_and(|it| it.expect_idle().is_ok()) => {
            Step::plain(call, place).agree_now(&comm, [0; 2]);
        }
        _ => {}
    }
    if !call.run() {
        return;
    }
    let mut state = state();
    for access in closing {
        state.complete_access(access, kind != Kind::FlushLocal, place);
    }
    match kind {
        Kind::WinFree => _ = state.windows.open.remove(&comm.context().id()),
        _ => _ = state.after_synchronization(call, &comm, place),
    }
}
