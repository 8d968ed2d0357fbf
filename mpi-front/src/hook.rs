//! Shows Rust's calls to the tools. A method of several steps is a call for each.

use std::any::TypeId;
use std::cell::OnceCell;
use std::panic::Location;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use muster_coll::topology::Neighbors;
use muster_datatype::{Datatype, Primitive};
use muster_engine::{Comm, Group, Mode, Status};
use muster_hook::{
    Arguments, Binding, Block, Caller, Function, Handle, Integer, Key, Kind, Operation, Passing,
    Rank, Side,
};
use muster_rma::Window;
use smallvec::SmallVec;

use crate::element::datatype;
use crate::{Element, Result};

static IS_ON: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub(crate) fn is_on() -> bool {
    IS_ON.load(Ordering::Acquire)
}

/// Starts the tools that the settings ask for.
pub(crate) fn start() {
    IS_ON.store(
        muster_hook::start(|| [muster_profile::start().map(|it| it as _), muster_check::start()]),
        Ordering::Release,
    );
}

/// Keeps further calls from the tools, and stops them.
pub(crate) fn stop() {
    if IS_ON.swap(false, Ordering::Relaxed) {
        muster_hook::stop();
    }
}

/// Evaluates a body that gives a `Result`, inside the tools if any are on. Only then is the
/// [`Description`] evaluated. The body has a [`Step`], and moves what it uses.
macro_rules! hooked {
    ($name:literal, $kind:ident, $($rest:tt)*) => {
        $crate::hook::hooked!($name, $kind Blocking, $($rest)*)
    };
    ($name:literal, $kind:ident $form:ident, $description:expr, |$step:pat_param| $body:expr) => {{
        use muster_hook::{Form, Function, Kind};
        use $crate::hook::{Step, divert, is_on};

        const FUNCTION: &Function = &Function { name: $name, kind: Kind::$kind, form: Form::$form };
        if is_on() {
            divert(FUNCTION, $description, move |$step| $body)
        } else {
            let $step = Step::unwatched(&$name);
            $body
        }
    }};
}

pub(crate) use hooked;

/// One side's buffer.
pub(crate) struct Data {
    /// The address and length of each block, or of the first of some equal ones.
    blocks: SmallVec<[(*mut u8, usize); 1]>,
    is_varying: bool,
    datatype: Datatype,
}

/// `u8` is Rust's `MPI_BYTE`, which may stand for any type.
fn described_type<T: Element>() -> Datatype {
    static BYTE: LazyLock<Datatype> = LazyLock::new(|| Primitive::Byte.into());
    if TypeId::of::<T>() == TypeId::of::<u8>() { BYTE.clone() } else { datatype::<T>() }
}

impl Data {
    pub(crate) fn of<T: Element>(values: &[T]) -> Self {
        Self::even(values, 1)
    }

    /// `values` in `parts` equal blocks.
    pub(crate) fn even<T: Element>(values: &[T], parts: u32) -> Self {
        let len = values.len().checked_div(parts as usize).unwrap_or(0);
        let blocks = [(values.as_ptr().cast_mut().cast(), len)].into();
        Self { blocks, is_varying: false, datatype: described_type::<T>() }
    }

    pub(crate) fn varying<T: Element>(blocks: &[impl AsRef<[T]>]) -> Self {
        let block = |it: &[T]| (it.as_ptr().cast_mut().cast(), it.len());
        let blocks = blocks.iter().map(|it| block(it.as_ref())).collect();
        Self { blocks, is_varying: true, datatype: described_type::<T>() }
    }
}

/// A call's arguments.
#[derive(Default)]
pub(crate) struct Description<'a> {
    /// Where the program calls, if not where the description is given to [`divert`].
    location: Option<&'static Location<'static>>,
    comm: Option<&'a Comm>,
    neighbors: Option<&'a Neighbors>,
    window: Option<&'a Window>,
    /// Where the call leaves the window that it makes.
    new_window: Option<&'a OnceCell<Window>>,
    requests: SmallVec<[Key; 2]>,
    /// Links a probe to the receive of its message.
    message: Option<Key>,
    peers: [Option<Rank>; 2],
    tags: [Option<i32>; 2],
    root: Option<Rank>,
    data: [Option<Data>; 4],
    is_in_place: bool,
    op: Option<Operation>,
    integer: Option<(Integer, i64)>,
}

impl<'a> Description<'a> {
    pub(crate) fn on(comm: &'a Comm) -> Self {
        Self { comm: Some(comm), ..Self::default() }
    }

    pub(crate) fn in_window(window: &'a Window) -> Self {
        Self { window: Some(window), ..Self::default() }
    }

    pub(crate) fn requests(keys: impl IntoIterator<Item = Option<Key>>) -> Self {
        Self { requests: keys.into_iter().flatten().collect(), ..Self::default() }
    }

    pub(crate) fn at(self, location: &'static Location<'static>) -> Self {
        Self { location: Some(location), ..self }
    }

    pub(crate) fn among(self, neighbors: &'a Neighbors) -> Self {
        Self { neighbors: Some(neighbors), ..self }
    }

    pub(crate) fn making(self, window: &'a OnceCell<Window>) -> Self {
        Self { new_window: Some(window), ..self }
    }

    pub(crate) fn of_message(self, message: Option<Key>) -> Self {
        Self { message, ..self }
    }

    pub(crate) fn with(mut self, side: Side, data: Data) -> Self {
        self.data[side as usize] = Some(data);
        self
    }

    pub(crate) fn sends(self, data: Data) -> Self {
        self.with(Side::Out, data)
    }

    pub(crate) fn receives(self, data: Data) -> Self {
        self.with(Side::In, data)
    }

    pub(crate) fn in_place(self, data: Data) -> Self {
        Self { is_in_place: true, ..self.receives(data) }
    }

    pub(crate) fn to(mut self, rank: u32, tag: i32) -> Self {
        (self.peers[0], self.tags[0]) = (Some(Rank::Is(rank)), Some(tag));
        self
    }

    pub(crate) fn from(mut self, rank: Option<u32>, tag: Option<i32>) -> Self {
        (self.peers[1], self.tags[1]) = (Some(rank.map_or(Rank::Any, Rank::Is)), tag);
        self
    }

    pub(crate) fn target(mut self, rank: u32) -> Self {
        self.peers[0] = Some(Rank::Is(rank));
        self
    }

    pub(crate) fn rooted(self, root: u32) -> Self {
        Self { root: Some(Rank::Is(root)), ..self }
    }

    pub(crate) fn applying(self, op: Option<muster_reduce::Op>) -> Self {
        Self { op: Some(op.map_or(Operation::User, Operation::Predefined)), ..self }
    }

    pub(crate) fn given(self, which: Integer, value: i64) -> Self {
        Self { integer: Some((which, value)), ..self }
    }
}

/// A key that no request or message has had lately, unless no tool is on.
pub(crate) fn new_key() -> Option<Key> {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    is_on().then(|| Key(NEXT.fetch_add(1, Ordering::Relaxed)))
}

#[derive(Default)]
struct Outcome {
    is_unbuffered: bool,
    request: Option<Key>,
    status: Option<Status>,
    completed: SmallVec<[(Key, Status); 2]>,
}

/// What the body of a call learns from the tools, and tells them.
pub(crate) struct Step<'a> {
    pub(crate) name: &'static &'static str,
    outcome: Option<&'a mut Outcome>,
}

impl Step<'_> {
    #[inline(always)]
    pub(crate) fn unwatched(name: &'static &'static str) -> Self {
        Self { name, outcome: None }
    }

    /// That of a standard send.
    #[inline(always)]
    pub(crate) fn mode(&self) -> Mode {
        let is_unbuffered = self.outcome.as_ref().is_some_and(|it| it.is_unbuffered);
        if is_unbuffered { Mode::Synchronous } else { Mode::Standard }
    }

    /// Names the request that the call has made.
    #[inline(always)]
    pub(crate) fn key(self) -> Option<Key> {
        let outcome = self.outcome?;
        outcome.request = new_key();
        outcome.request
    }

    /// Passes on the status of a receive or a probe.
    #[inline(always)]
    pub(crate) fn found(self, status: Status) -> Status {
        if let Some(outcome) = self.outcome {
            outcome.status = Some(status.clone());
        }
        status
    }

    /// Passes on the status of a request.
    #[inline(always)]
    pub(crate) fn completed(&mut self, key: Option<Key>, status: Status) -> Status {
        if let Some((outcome, key)) = self.outcome.as_mut().zip(key) {
            outcome.completed.push((key, status.clone()));
        }
        status
    }
}

struct RustCall<'a> {
    function: &'static Function,
    description: Description<'a>,
    body: &'a mut dyn FnMut(Step<'_>) -> bool,
    outcome: Outcome,
    has_run: bool,
}

/// Runs `body` inside the tools.
#[cold]
#[inline(never)]
#[track_caller]
pub(crate) fn divert<R>(
    function: &'static Function,
    description: Description<'_>,
    body: impl FnOnce(Step<'_>) -> Result<R>,
) -> Result<R> {
    let caller = Caller::Location(description.location.unwrap_or(Location::caller()));
    let (mut body, mut result) = (Some(body), None);
    let body =
        &mut |step: Step<'_>| body.take().is_some_and(|body| result.insert(body(step)).is_ok());
    let mut call =
        RustCall { function, description, body, outcome: Outcome::default(), has_run: false };
    muster_hook::dispatch(function, caller, &mut call);
    drop(call);
    result.expect("every tool runs its call")
}

impl Binding for RustCall<'_> {
    fn run(&mut self) -> bool {
        self.has_run = true;
        (self.body)(Step { name: &self.function.name, outcome: Some(&mut self.outcome) })
    }

    fn forbid_buffering(&mut self) {
        self.outcome.is_unbuffered = true;
    }

    fn erased(&mut self) -> &mut dyn Binding {
        self
    }
}

impl Arguments for RustCall<'_> {
    fn comm(&self) -> Option<&Comm> {
        self.description.comm
    }

    fn neighbors(&self) -> Option<&Neighbors> {
        self.description.neighbors
    }

    fn window(&self) -> Option<&Window> {
        self.description.window.or_else(|| self.description.new_window?.get())
    }

    fn group(&self) -> Option<&Group> {
        None
    }

    fn peer(&self, side: Side) -> Option<Rank> {
        *self.description.peers.get(side as usize)?
    }

    fn tag(&self, side: Side) -> Option<i32> {
        *self.description.tags.get(side as usize)?
    }

    fn root(&self) -> Option<Rank> {
        self.description.root
    }

    fn is_in_place(&self, side: Side) -> bool {
        side == Side::Out && self.description.is_in_place
    }

    fn is_varying(&self, side: Side) -> bool {
        self.description.data[side as usize].as_ref().is_some_and(|data| data.is_varying)
    }

    fn block(&self, side: Side, index: u32) -> Option<Block<'_>> {
        let Data { blocks, is_varying, datatype } =
            self.description.data[side as usize].as_ref()?;
        let (own, skipped) = match self.function.kind {
            _ if *is_varying => (index as usize, 0),
            Kind::ReduceScatter => (0, 0),
            _ => (0, index as usize),
        };
        let &(first, len) = blocks.get(own)?;
        let address = first.wrapping_add(skipped * len * datatype.extent() as usize);
        Some(Block { address, count: len as u64, datatype })
    }

    fn op(&self) -> Option<Operation> {
        self.description.op
    }

    fn integer(&self, which: Integer) -> Option<i64> {
        self.description.integer.filter(|it| it.0 == which).map(|it| it.1)
    }

    fn requests(&self, each: &mut dyn FnMut(Key)) {
        self.description.requests.iter().copied().for_each(each);
    }

    fn request(&self) -> Option<Key> {
        self.outcome.request
    }

    fn status(&self) -> Option<Status> {
        self.outcome.status.clone()
    }

    fn completed(&self, each: &mut dyn FnMut(Key, &Status)) {
        self.outcome.completed.iter().for_each(|(key, status)| each(*key, status));
    }

    fn handles(&self, each: &mut dyn FnMut(Handle)) {
        // The tools remember each id that has been freed, so there are only so many.
        let id = self.description.message.map(|Key(number)| number % (1 << 16));
        let passing =
            if self.function.kind == Kind::Mprobe { Passing::Out } else { Passing::InOut };
        id.into_iter().for_each(|id| each(Handle { id, noun: "message", passing, side: None }));
    }

    fn is_held(&self, _: u32) -> bool {
        !(self.has_run && self.function.kind == Kind::Mrecv)
    }
}
