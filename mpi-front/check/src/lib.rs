//! `mpiexec --check`: ends the job at the program's first mistake.
//!
//! This crate is internal to Muster, and any release may change it. Programs use `muster-mpi`.
//!
//! A correct program gets no word, so a check that cannot be sure is dropped. The checker changes
//! only what the standard leaves open: standard sends wait for their receives, and collectives for
//! all ranks. A program that relies on the opposite deadlocks, which the engine reports.

mod buffers;
mod collective;
mod footprint;
mod handles;
mod index;
mod memory;
mod messages;
mod notes;
mod os;
mod pairing;
mod place;
mod report;
mod requests;
mod signature;
mod window;

use std::cell::Cell;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use muster_engine::{self as engine, Comm};
use muster_hook::{Call, Form, Kind, Tool};
use muster_rte::settings::{self, Check};

use crate::place::Place;

/// What this process has under way. The lock is never held while a call runs.
#[derive(Default)]
struct State {
    buffers: buffers::Buffers,
    messages: messages::Messages,
    requests: requests::Requests,
    windows: window::Windows,
}

fn state() -> MutexGuard<'static, State> {
    static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
    lock(&STATE)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether all of its ranks are in this job. Another job may run without the checker.
fn is_within_job(comm: &Comm) -> bool {
    let groups = [Some(comm.group()), comm.remote_group()].into_iter().flatten();
    !engine::has_connected_processes()
        || groups.flat_map(engine::Group::peers).all(|peer| engine::node_of(peer).is_some())
}

thread_local! {
    static CURRENT: Cell<Option<(Place, Kind)>> = const { Cell::new(None) };
}

/// Names this thread's call in the engine's reports and in fatal errors, while it lives.
struct Current(Option<(Place, Kind)>, Option<engine::Annotation>);

impl Current {
    fn enter(place: Place, kind: Kind) -> Self {
        Self(CURRENT.replace(Some((place, kind))), place.annotate(None))
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        CURRENT.set(self.0);
        engine::annotate(self.1);
    }
}

struct Checker {
    lists_leaks: bool,
}

/// The checker, if the settings ask for it. The engine has started.
pub fn start() -> Option<&'static dyn Tool> {
    let checker: &Checker = match settings::load().ok()?.check {
        Check::On => &Checker { lists_leaks: false },
        Check::Leaks => &Checker { lists_leaks: true },
        _ => return None,
    };
    place::serve();
    Some(checker)
}

impl Tool for Checker {
    fn call(&self, call: &mut Call<'_>) {
        let (kind, form) = (call.function().kind, call.function().form);
        // The checker's own allocations could cover the traces of a `free`.
        let loss = window::lost_memory(call);
        let place = Place::of(call);
        let _current = Current::enter(place, kind);
        // The checker may wait for other ranks before the call has named itself.
        engine::enter(&call.function().name);
        if let Some(loss) = loss {
            loss.report(place);
        }
        let freeable = handles::before(call, place);
        match kind {
            Kind::Other | Kind::Finalize | Kind::Pcontrol | Kind::Probe | Kind::CommFree
                if form == Form::Blocking =>
            {
                call.run();
            }
            Kind::Start => requests::start(call, place),
            Kind::Wait | Kind::Waitsome | Kind::Test | Kind::GetStatus => {
                requests::complete(call, place)
            }
            Kind::Cancel | Kind::RequestFree => requests::abandon(call),
            kind if kind == Kind::FreeMem
                || (Kind::WinCreate..=Kind::FlushLocal).contains(&kind) =>
            {
                window::call(call, place)
            }
            _ => requests::operate(call, place),
        }
        handles::after(call, place, &freeable, self.lists_leaks);
    }

    fn explain(&self) -> String {
        let Some((place, kind)) = CURRENT.get() else { return String::new() };
        let may_truncate =
            kind.completes() || matches!(kind, Kind::Recv | Kind::Sendrecv | Kind::Mrecv);
        let truncation = may_truncate.then(|| state().messages.find_truncation()).flatten();
        truncation.unwrap_or_else(|| report::Report::new("").own(place, "has failed")).spell()
    }

    fn stop(&self) {
        let place = CURRENT.get().map_or_else(Place::exit, |(place, _)| place);
        let agreements = state().requests.finish(place);
        let farewells = state().messages.notes.flush();
        // A rank with sessions may have ended without coming here.
        let await_all = |requests: Vec<engine::Request>| {
            for request in requests {
                engine::wait_until(|| request.is_complete() || engine::client().has_rank_left());
            }
        };
        await_all(agreements);
        await_all(farewells);
        await_all(vec![collective::finalize(place)]);
        state().messages.finish(place);
        if self.lists_leaks {
            handles::list_leaks();
        }
    }
}
