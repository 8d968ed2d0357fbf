//! Surrounds each call, and tells the recorder what it starts and completes.

use muster_engine::{self as engine, Comm, Status};
use muster_hook::{Call, Form, Integer, Key, Kind, Rank, Side, Tool};

use crate::recorder::{Exit, Lane, Operation, Recorder, Role, Stream, Tree, mix};
use crate::state::Profiler;
use crate::trace::Log;

/// The series of the job's last barrier, which is no collective of the program's.
const FINALIZE: u64 = 1;
/// The series of collectives whose ranks cannot be asked.
const NO_SERIES: u64 = 0;

impl Tool for Profiler {
    fn call(&self, call: &mut Call<'_>) {
        let function = call.function();
        // A signal handler may abort while this thread has the state.
        if call.depth() > 0 && function.name == "MPI_Abort" {
            call.run();
            return;
        }
        let site = call.site();
        let (lane, freed) = {
            let state = &mut *self.state();
            if !state.is_on {
                (None, None)
            } else {
                let (site, start) = (state.sites.number(site, function), state.clock.now());
                let lane = state.recorder.enter(site, start, call.depth() > 0);
                (Some(lane), before(&mut state.recorder, lane, call))
            }
        };
        let Some(lane) = lane else {
            call.run();
            return;
        };
        let unwinding = Unwinding(self, lane);
        let has_succeeded = call.run();
        std::mem::forget(unwinding);
        self.exit(lane, freed, |recorder| after(recorder, lane, call, has_succeeded));
    }
}

impl Profiler {
    #[inline(always)]
    fn exit(&self, lane: Lane, freed: Option<u64>, after: impl FnOnce(&mut Recorder) -> Exit) {
        let ticks = self.counter.read();
        let mut state = self.state();
        if state.is_on {
            let (end, recorder) = (state.clock.time(ticks), &mut state.recorder);
            let exit = after(recorder);
            recorder.exit(lane, end, exit);
            freed.into_iter().for_each(|series| recorder.close_series(series));
            if recorder.trace.as_ref().is_some_and(Log::is_full) {
                drop(state);
                self.make_room();
            }
        }
    }
}

/// Ends a call whose callback has thrown a C++ exception.
struct Unwinding<'a>(&'a Profiler, Lane);

impl Drop for Unwinding<'_> {
    #[cold]
    fn drop(&mut self) {
        self.0.exit(self.1, None, |_| Exit::Returned);
    }
}

/// Opens the series that every rank has, so that each can say that it has not joined a collective.
pub fn open_world(recorder: &mut Recorder) {
    let world = series(recorder, engine::world());
    recorder.collectives.open_like(FINALIZE, world);
}

/// Gives the series that the call ends.
#[inline(always)]
fn before(recorder: &mut Recorder, lane: Lane, call: &Call<'_>) -> Option<u64> {
    match call.function().kind {
        Kind::Other => {}
        Kind::Wait | Kind::Waitsome => {
            call.requests(&mut |Key(it)| recorder.await_request(lane, it))
        }
        Kind::Start => call.requests(&mut |Key(it)| recorder.start(lane, it)),
        Kind::RequestFree => call.requests(&mut |Key(it)| recorder.free(it)),
        Kind::Probe | Kind::Mprobe => recorder.await_message(lane, &receive(call)?),
        Kind::CommFree => return Some(series_of(call.comm()?)),
        _ if call.function().form == Form::Persistent => {}
        kind => {
            operations(recorder, call, |recorder, operation| recorder.begin(lane, &operation));
            if kind == Kind::WinFree {
                return Some(series_of(call.window()?.comm()));
            }
        }
    }
    None
}

#[inline(always)]
fn after(recorder: &mut Recorder, lane: Lane, call: &Call<'_>, has_succeeded: bool) -> Exit {
    let (kind, form) = (call.function().kind, call.function().form);
    let request = || call.request().map(|Key(request)| request);
    match (kind, form) {
        (_, Form::Nonblocking) => recorder.defer(lane, request()),
        (_, Form::Persistent) => {
            let mut all = Vec::new();
            if let Some(request) = request() {
                operations(recorder, call, |_, operation| all.push(operation));
                recorder.prepare(lane, request, all);
            }
        }
        (Kind::Recv | Kind::Sendrecv | Kind::Mrecv, _) => {
            call.status().iter().for_each(|status| recorder.conclude(lane, status));
        }
        (Kind::Wait | Kind::Waitsome | Kind::Test, _) => {
            let mut has_found = false;
            call.completed(&mut |Key(request), status| {
                has_found = true;
                recorder.complete(lane, request, status);
            });
            if kind == Kind::Test {
                return poll(has_found || call.integer(Integer::Flag) == Some(1) || !has_succeeded);
            }
        }
        (Kind::Probe | Kind::Mprobe, _) => {
            recorder.clear_partners(lane);
            match call.status().and_then(|status| found(call.comm()?, &status)) {
                Some(message) if kind == Kind::Probe => recorder.await_message(lane, &message),
                Some(message) => recorder.begin(lane, &message),
                None => {}
            }
            return poll(call.integer(Integer::Flag) != Some(0));
        }
        (Kind::GetStatus | Kind::WinTest, _) => {
            return poll(call.integer(Integer::Flag) != Some(0));
        }
        (Kind::FileRead | Kind::FileReadAll, _) => recorder.add_bytes(lane, call.bytes(Side::In)),
        (Kind::FileWrite | Kind::FileWriteAll, _) => {
            recorder.add_bytes(lane, call.bytes(Side::Out))
        }
        _ => {}
    }
    Exit::Returned
}

fn poll(has_found: bool) -> Exit {
    if has_found { Exit::FoundSomething } else { Exit::FoundNothing }
}

/// Gives `each` the operations that the call starts or prepares. Invalid arguments start none.
#[inline(always)]
fn operations(
    recorder: &mut Recorder,
    call: &Call<'_>,
    mut each: impl FnMut(&mut Recorder, Operation),
) -> Option<()> {
    let synchronizing =
        |series| Operation::Collective { series, role: Role::Synchronizing, bytes: 0 };
    let operation = match call.function().kind {
        kind if kind.is_send() => send(call)?,
        Kind::Recv => receive(call)?,
        Kind::Sendrecv => {
            send(call).into_iter().for_each(|send| each(recorder, send));
            receive(call)?
        }
        Kind::Psend => match send(call)? {
            Operation::Send { stream, bytes } => Operation::Put { to: stream.peer, bytes },
            _ => return None,
        },
        kind if kind.is_collective() => return collective(recorder, call, each),
        kind if kind.is_access() => {
            let peer = call.window()?.group().peer(rank(call.peer(Side::Out))?).0;
            match kind {
                Kind::Get => Operation::Get { from: peer, bytes: call.bytes(Side::In) },
                _ => Operation::Put { to: peer, bytes: call.bytes(Side::Out) },
            }
        }
        Kind::Construct | Kind::WinCreate => synchronizing(series(recorder, call.comm()?)),
        Kind::Fence | Kind::WinFree => synchronizing(series(recorder, call.window()?.comm())),
        Kind::Finalize => synchronizing(FINALIZE),
        _ => return None,
    };
    each(recorder, operation);
    Some(())
}

#[inline(always)]
fn rank(rank: Option<Rank>) -> Option<u32> {
    match rank? {
        Rank::Is(rank) => Some(rank),
        _ => None,
    }
}

#[inline(always)]
fn send(call: &Call<'_>) -> Option<Operation> {
    let (peer, context) = call.comm()?.target(rank(call.peer(Side::Out))?);
    let stream = Stream { peer: peer.0, context, tag: call.tag(Side::Out)?, is_outgoing: true };
    Some(Operation::Send { stream, bytes: call.block(Side::Out, 0)?.bytes() })
}

#[inline(always)]
fn receive(call: &Call<'_>) -> Option<Operation> {
    let comm = call.comm()?;
    match (call.peer(Side::In)?, call.tag(Side::In)) {
        (Rank::Is(source), Some(tag)) => Some(incoming(comm, source, tag)),
        (Rank::Is(_) | Rank::Any, _) => {
            let group = comm.remote_group().unwrap_or(comm.group()).clone();
            Some(Operation::AnyReceive { context: comm.context().id(), group })
        }
        _ => None,
    }
}

#[inline(always)]
fn incoming(comm: &Comm, source: u32, tag: i32) -> Operation {
    let (peer, context) = (comm.target(source).0.0, comm.context().id());
    Operation::Receive(Stream { peer, context, tag, is_outgoing: false })
}

/// The message that a probe has found.
fn found(comm: &Comm, status: &Status) -> Option<Operation> {
    (status.source < comm.target_count()).then(|| incoming(comm, status.source, status.tag))
}

/// What all ranks of a communicator call its collectives: its rank 0, and that one's context.
#[inline(always)]
fn series_of(comm: &Comm) -> u64 {
    let (first, context) = comm.target(0);
    if comm.is_inter() { NO_SERIES } else { mix(first.0.into(), context.into()) }
}

#[inline(always)]
fn series(recorder: &mut Recorder, comm: &Comm) -> u64 {
    #[cold]
    fn open(recorder: &mut Recorder, comm: &Comm, series: u64) {
        if comm.group().peers().all(|peer| engine::node_of(peer).is_some()) {
            let tree = Tree::new(comm.rank(), comm.size(), |rank| comm.group().peer(rank).0);
            recorder.collectives.open(series, tree);
        }
    }

    let series = series_of(comm);
    if series != NO_SERIES && !recorder.collectives.knows(series) {
        open(recorder, comm, series);
    }
    series
}

#[inline(always)]
fn collective(
    recorder: &mut Recorder,
    call: &Call<'_>,
    mut each: impl FnMut(&mut Recorder, Operation),
) -> Option<()> {
    let (comm, kind) = (call.comm()?, call.function().kind);
    let series = series(recorder, comm);
    let is_root = || rank(call.root()) == Some(comm.rank());
    let role = match kind {
        Kind::Bcast | Kind::Scatter if is_root() => Role::Source,
        Kind::Bcast | Kind::Scatter => Role::Sink,
        Kind::Gather | Kind::Reduce | Kind::Scan | Kind::Exscan => Role::Other,
        _ => Role::Synchronizing,
    };
    let bytes = match kind {
        Kind::Barrier => 0,
        _ => Some(call.bytes(Side::Out))
            .filter(|&bytes| bytes > 0)
            .unwrap_or_else(|| call.bytes(Side::In)),
    };
    if let Kind::NeighborAllgather | Kind::NeighborAlltoall = kind {
        let sources = call.neighbors()?.arrivals().map(|(_, rank)| comm.target(rank).0.0).collect();
        each(recorder, Operation::Neighborhood { series, sources, bytes });
    } else {
        each(recorder, Operation::Collective { series, role, bytes });
    }
    if let Kind::Gather
    | Kind::Scatter
    | Kind::Alltoall
    | Kind::NeighborAllgather
    | Kind::NeighborAlltoall = kind
    {
        blocks(call, comm, &mut |block| each(recorder, block));
    }
    Some(())
}

/// The blocks of a collective that are each meant for one other rank.
fn blocks(call: &Call<'_>, comm: &Comm, each: &mut dyn FnMut(Operation)) -> Option<()> {
    let kind = call.function().kind;
    let side =
        if kind == Kind::Alltoall && call.is_in_place(Side::Out) { Side::In } else { Side::Out };
    let size = |index| call.block(side, index).map_or(0, |block| block.bytes());
    let count = Some(call.blocks(side)).filter(|&count| count > 0)?;
    let (first, is_varying) = (size(0), call.is_varying(side));
    let mut block = |(index, rank)| {
        let (to, bytes) = (comm.target(rank).0, if is_varying { size(index) } else { first });
        if bytes > 0 && to != engine::me() {
            each(Operation::Block { to: to.0, bytes });
        }
    };
    match kind {
        Kind::Gather => block((0, rank(call.root())?)),
        Kind::Scatter | Kind::Alltoall => (0..count).map(|rank| (rank, rank)).for_each(block),
        _ => call.neighbors()?.departures().for_each(block),
    }
    Some(())
}
