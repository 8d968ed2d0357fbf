//! Remembers who has made and freed each object.

use std::fmt::Write as _;
use std::io::Write as _;
use std::sync::{LazyLock, Mutex};

use hashbrown::HashMap;
use itertools::Itertools;
use muster_engine as engine;
use muster_hook::{Call, Handle, Key, Kind, Passing};
use smallvec::SmallVec;

use crate::lock;
use crate::place::Place;
use crate::report::Report;

#[derive(Default)]
struct Objects {
    /// Ids are reused, which bounds its size.
    freed: HashMap<u32, Place>,
    /// Only if leaks are listed.
    made: HashMap<u32, (Place, &'static str)>,
}

/// Apart from the checker's other state, since a user's operation may run while that is locked.
static OBJECTS: LazyLock<Mutex<Objects>> = LazyLock::new(Mutex::default);

fn expect_unfreed(call: &Call<'_>, id: u32, noun: &str, place: Place) {
    // A callback is given the handles of objects that only the library still holds.
    if call.is_held(id) || call.depth() > 0 {
        return;
    }
    let freer = lock(&OBJECTS).freed.get(&id).copied();
    if let Some(freer) = freer {
        Report::new("a handle is used after it was freed")
            .own(freer, format_args!("frees the {noun}"))
            .own(place, "uses it")
            .end_job();
    }
}

pub fn expect_held(call: &Call<'_>, requests: &[Key], place: Place) {
    requests.iter().for_each(|key| expect_unfreed(call, key.0, "request", place));
}

/// Checks a call's handles, and gives those that it may free.
pub fn before(call: &Call<'_>, place: Place) -> SmallVec<[u32; 1]> {
    let mut freeable = SmallVec::new();
    let kind = call.function().kind;
    call.handles(&mut |Handle { id, noun, passing, side }| {
        let is_significant = match side {
            Some(side) => call.blocks(side) > 0,
            // Some of these count only at a root or a leader.
            None if kind == Kind::Construct => {
                noun == "group"
                    || noun == "communicator"
                        && call.root().is_none()
                        && call.tag(muster_hook::Side::Out).is_none()
            }
            // `MPI_Grequest_complete` may follow `MPI_Request_free`.
            None => noun != "request" || kind != Kind::Other,
        };
        if is_significant {
            expect_unfreed(call, id, noun, place);
        }
        if passing == Passing::InOut && !kind.completes() && call.is_held(id) {
            freeable.push(id);
        }
    });
    freeable
}

pub fn after(call: &Call<'_>, place: Place, freeable: &[u32], lists_leaks: bool) {
    freeable.iter().filter(|&&id| !call.is_held(id)).for_each(|&id| note_freed(id, place));
    if lists_leaks {
        call.handles(&mut |it| {
            if it.passing == Passing::Out {
                lock(&OBJECTS).made.entry(it.id).or_insert((place, it.noun));
            }
        });
    }
}

pub fn note_freed(id: u32, place: Place) {
    let mut objects = lock(&OBJECTS);
    objects.made.remove(&id);
    objects.freed.insert(id, place);
}

/// Prints a line for each call that has made objects which are never freed.
pub fn list_leaks() {
    let counts = lock(&OBJECTS).made.values().copied().counts();
    let mut text = String::new();
    for ((place, noun), count) in counts.into_iter().sorted() {
        let (rank, plural) = (engine::me().0, if count == 1 { "" } else { "s" });
        let place = place.spell();
        _ = writeln!(
            text,
            "muster: check: rank {rank} never frees {count} {noun}{plural} from {place}"
        );
    }
    _ = std::io::stderr().write_all(text.as_bytes());
}
