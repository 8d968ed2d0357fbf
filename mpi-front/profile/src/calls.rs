//! Surrounds each call, and tells the recorder what it starts and completes.

use muster_engine::{self as engine, Comm, Status};
use muster_hook::{Binding, Call, Form, Integer, Key, Kind, Message, Rank, Side, Tool};

use crate::recorder::{Epoch, Exit, Lane, Operation, Recorder, Role, Stream, Tree, mix};
use crate::state::Profiler;
use crate::trace::Log;

/// The series of the job's last barrier, which is no collective of the program's.
const FINALIZE: u64 = 1;
/// The series of collectives whose ranks cannot be asked.
const NO_SERIES: u64 = 0;

impl Tool for Profiler {
    fn call(&self, call: &mut Call<'_>) {
        self.surround(call);
    }
}

impl Profiler {
    /// [`Tool::call`], for one binding.
    #[inline(always)]
    pub fn surround<B: Binding + ?Sized>(&self, call: &mut Call<'_, B>) {
        let function = call.function();
        // A signal handler may abort while this thread has the state.
        if call.depth() > 0 && function.name == "MPI_Abort" {
            call.run();
            return;
        }
        let sent = if function.kind.is_send() { send(call) } else { None };
        if let Some(Operation::Send { stream, .. }) = sent {
            engine::tool::prepare_send(engine::Peer(stream.peer));
        }
        let site = call.site();
        let (lane, freed) = {
            let state = &mut *self.state();
            if !state.is_on {
                (None, None)
            } else {
                let (site, start) = (state.sites.number(site, function), state.clock.now());
                let lane = state.recorder.enter(site, start, call.depth() > 0);
                (Some(lane), before(&mut state.recorder, lane, call, sent))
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

/// Gives the series that the call ends. The commonest calls are spelt out here, and inlined.
#[inline(always)]
fn before<B: Binding + ?Sized>(
    recorder: &mut Recorder,
    lane: Lane,
    call: &Call<'_, B>,
    sent: Option<Operation>,
) -> Option<u64> {
    match call.function().kind {
        _ if call.function().form == Form::Persistent => {}
        Kind::Other | Kind::Test => {}
        Kind::Probe | Kind::Mprobe if call.has_flag() => {}
        kind if kind.is_send() => recorder.begin(lane, &sent?),
        Kind::Recv => {
            let operation = receive(recorder, call)?;
            recorder.begin(lane, &operation);
        }
        Kind::Wait | Kind::Waitsome => {
            call.requests(&mut |Key(it)| recorder.await_request(lane, it))
        }
        kind if kind.is_collective() && !has_blocks(kind) => {
            let operation = collective(recorder, call)?;
            recorder.begin(lane, &operation);
        }
        _ => return before_other(recorder, lane, call),
    }
    None
}

#[inline(never)]
fn before_other<B: Binding + ?Sized>(
    recorder: &mut Recorder,
    lane: Lane,
    call: &Call<'_, B>,
) -> Option<u64> {
    match call.function().kind {
        Kind::Start => call.requests(&mut |Key(it)| recorder.start(lane, it)),
        Kind::RequestFree => call.requests(&mut |Key(it)| recorder.free(it)),
        Kind::Probe | Kind::Mprobe => {
            let operation = receive(recorder, call)?;
            recorder.await_message(lane, &operation);
        }
        Kind::CommFree => {
            recorder.groups.remove(&call.comm()?.context().id());
            return Some(series_of(call.comm()?));
        }
        Kind::Post | Kind::WinStart | Kind::Complete | Kind::WinWait | Kind::WinTest => {
            epoch(recorder, lane, call);
        }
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
fn after<B: Binding + ?Sized>(
    recorder: &mut Recorder,
    lane: Lane,
    call: &Call<'_, B>,
    has_succeeded: bool,
) -> Exit {
    let (kind, form) = (call.function().kind, call.function().form);
    match (kind, form) {
        (_, Form::Nonblocking) => recorder.defer(lane, call.request().map(|Key(it)| it)),
        (_, Form::Persistent) => prepare(recorder, lane, call),
        (Kind::Recv | Kind::Sendrecv | Kind::Mrecv, _) => {
            if let Some(status) = &call.status() {
                recorder.conclude(lane, status);
            }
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
            let Some(status) = &call.status() else { return poll(!has_succeeded) };
            probed(recorder, lane, call, status);
            return Exit::FoundSomething;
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

#[cold]
fn prepare<B: Binding + ?Sized>(recorder: &mut Recorder, lane: Lane, call: &Call<'_, B>) {
    if let Some(Key(request)) = call.request() {
        let mut all = Vec::new();
        operations(recorder, call, |_, operation| all.push(operation));
        recorder.prepare(lane, request, all);
    }
}

#[inline(never)]
fn probed<B: Binding + ?Sized>(
    recorder: &mut Recorder,
    lane: Lane,
    call: &Call<'_, B>,
    status: &Status,
) {
    if let Some(comm) = call.comm().filter(|comm| status.source < comm.target_count()) {
        let message = incoming(comm, status.source, status.tag);
        match call.function().kind {
            Kind::Probe => recorder.await_message(lane, &message),
            _ => recorder.begin(lane, &message),
        }
    }
}

fn epoch<B: Binding + ?Sized>(
    recorder: &mut Recorder,
    lane: Lane,
    call: &Call<'_, B>,
) -> Option<()> {
    let (series, kind) = (series_of(call.window()?.comm()), call.function().kind);
    let is_access = matches!(kind, Kind::WinStart | Kind::Complete);
    let epoch = if is_access { Epoch::Access(series) } else { Epoch::Exposure(series) };
    match kind {
        Kind::Post | Kind::WinStart => {
            recorder.open_epoch(lane, epoch, call.group()?.peers().map(|it| it.0))
        }
        _ => recorder.close_epoch(lane, epoch),
    }
    Some(())
}

fn poll(has_found: bool) -> Exit {
    if has_found { Exit::FoundSomething } else { Exit::FoundNothing }
}

/// Gives `each` the operations that the call starts or prepares. Invalid arguments start none.
fn operations<B: Binding + ?Sized>(
    recorder: &mut Recorder,
    call: &Call<'_, B>,
    mut each: impl FnMut(&mut Recorder, Operation),
) -> Option<()> {
    let synchronizing =
        |series| Operation::Collective { series, role: Role::Synchronizing, bytes: 0 };
    let operation = match call.function().kind {
        kind if kind.is_send() => send(call)?,
        Kind::Recv => receive(recorder, call)?,
        Kind::Sendrecv => {
            send(call).into_iter().for_each(|send| each(recorder, send));
            receive(recorder, call)?
        }
        Kind::Psend => {
            let Message { comm, peer, .. } = call.message(Side::Out)?;
            Operation::Put { to: comm.target(peer?).0.0, bytes: call.bytes(Side::Out) }
        }
        kind if kind.is_collective() => {
            blocks(call, &mut |block| each(recorder, block));
            match (kind, collective(recorder, call)?) {
                (
                    Kind::NeighborAllgather | Kind::NeighborAlltoall,
                    Operation::Collective { series, bytes, .. },
                ) => {
                    let (comm, arrivals) = (call.comm()?, call.neighbors()?.arrivals());
                    each(recorder, Operation::Neighborhood { series, bytes });
                    for (_, rank) in arrivals {
                        each(recorder, Operation::Neighbor { rank: comm.target(rank).0.0 });
                    }
                    return Some(());
                }
                (_, operation) => operation,
            }
        }
        kind if kind.is_access() => {
            let group = call.window()?.group();
            let peer = group.peer(rank(call.peer(Side::Out), group.size())?).0;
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

/// One of `size` ranks.
fn rank(rank: Option<Rank>, size: u32) -> Option<u32> {
    match rank? {
        Rank::Is(rank) if rank < size => Some(rank),
        _ => None,
    }
}

#[inline(always)]
fn send<B: Binding + ?Sized>(call: &Call<'_, B>) -> Option<Operation> {
    let Message { comm, peer, tag, bytes } = call.message(Side::Out)?;
    let (peer, context) = comm.target(peer?);
    Some(Operation::Send {
        stream: Stream { peer: peer.0, context, tag: tag?, is_outgoing: true },
        bytes,
    })
}

#[inline(always)]
fn receive<B: Binding + ?Sized>(recorder: &mut Recorder, call: &Call<'_, B>) -> Option<Operation> {
    let Message { comm, peer, tag, .. } = call.message(Side::In)?;
    if let Some((source, tag)) = peer.zip(tag) {
        return Some(incoming(comm, source, tag));
    }
    let (context, senders) =
        (comm.context().id(), || comm.remote_group().unwrap_or(comm.group()).clone());
    recorder.groups.entry(context).or_insert_with(senders);
    Some(Operation::AnyReceive { context })
}

#[inline(always)]
fn incoming(comm: &Comm, source: u32, tag: i32) -> Operation {
    let (peer, context) = (comm.target(source).0.0, comm.context().id());
    Operation::Receive(Stream { peer, context, tag, is_outgoing: false })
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
fn collective<B: Binding + ?Sized>(
    recorder: &mut Recorder,
    call: &Call<'_, B>,
) -> Option<Operation> {
    let (comm, kind) = (call.comm()?, call.function().kind);
    let role = match kind {
        Kind::Bcast | Kind::Scatter if call.root() == Some(Rank::Is(comm.rank())) => Role::Source,
        Kind::Bcast | Kind::Scatter => Role::Sink,
        Kind::Gather | Kind::Reduce | Kind::Scan | Kind::Exscan => Role::Other,
        _ => Role::Synchronizing,
    };
    let bytes = match kind {
        Kind::Barrier => 0,
        Kind::Bcast | Kind::Reduce | Kind::Allreduce | Kind::Scan | Kind::Exscan => {
            call.first_bytes(Side::Out).or_else(|| call.first_bytes(Side::In)).unwrap_or(0)
        }
        _ => {
            Some(call.bytes(Side::Out)).filter(|&it| it > 0).unwrap_or_else(|| call.bytes(Side::In))
        }
    };
    Some(Operation::Collective { series: series(recorder, comm), role, bytes })
}

/// Whether a collective has blocks that are each meant for one rank.
#[inline(always)]
fn has_blocks(kind: Kind) -> bool {
    use Kind::{Alltoall, Gather, NeighborAllgather, NeighborAlltoall, Scatter};
    matches!(kind, Gather | Scatter | Alltoall | NeighborAllgather | NeighborAlltoall)
}

/// Gives `each` those that leave this rank.
fn blocks<B: Binding + ?Sized>(call: &Call<'_, B>, each: &mut dyn FnMut(Operation)) -> Option<()> {
    let kind = call.function().kind;
    let (comm, me) = (call.comm().filter(|_| has_blocks(kind))?, engine::me());
    let side =
        if kind == Kind::Alltoall && call.is_in_place(Side::Out) { Side::In } else { Side::Out };
    let size = |index| call.block(side, index).map_or(0, |block| block.bytes());
    let count = Some(call.blocks(side)).filter(|&count| count > 0)?;
    let (first, is_varying) = (size(0), call.is_varying(side));
    let mut block = |(index, rank)| {
        let (to, bytes) = (comm.target(rank).0, if is_varying { size(index) } else { first });
        if bytes > 0 && to != me {
            each(Operation::Block { to: to.0, bytes });
        }
    };
    match kind {
        Kind::Gather => block((0, rank(call.root(), comm.target_count())?)),
        Kind::Scatter | Kind::Alltoall => (0..count).map(|rank| (rank, rank)).for_each(block),
        _ => call.neighbors()?.departures().for_each(block),
    }
    Some(())
}
