//! Decodes a call's raw arguments, each when a tool asks for it.

use std::sync::LazyLock;

use muster_coll::topology::Neighbors;
use muster_datatype::{Datatype, Primitive};
use muster_engine::{Comm, Group, Status};
use muster_hook::{Arguments, Binding, Block, Integer, Key, Kind, Rank, Side};

use super::{
    completion::{Completion, Room},
    entry::{Entry, Parameter, Role},
    stub::{self, WORDS},
};
use crate::{
    abi::{RawHandle, Sentinel},
    objects::{request, table},
    prelude::*,
};

/// A call from C. Pointers among its arguments are followed as far as the call itself would.
pub struct Raw {
    pub entry: &'static Entry,
    body: *const (),
    pub words: [usize; WORDS],
    /// What it has returned, once it has run.
    pub code: i32,
    has_run: bool,
    /// Stands in for a status that the program ignores.
    pub status: Room,
    pub completion: Option<Completion>,
}

impl Raw {
    /// # Safety
    /// The caller fills in the words with the arguments of a call of `entry`, which outlasts the result.
    #[inline(always)]
    pub unsafe fn new(entry: &'static Entry) -> Self {
        Self {
            entry,
            body: entry.body,
            words: [0; WORDS],
            code: 0,
            has_run: false,
            status: Room::uninit(),
            completion: None,
        }
    }

    #[inline(always)]
    pub fn word(&self, role: Role) -> Option<usize> {
        Some(self.words[self.entry.place(role)?])
    }

    #[inline(always)]
    fn pointer<T>(&self, role: Role) -> Option<*mut T> {
        Some(self.word(role)? as *mut T).filter(|pointer| !pointer.is_null())
    }

    /// An integer, or element `index` of an array of them.
    #[inline(always)]
    pub fn number(&self, role: Role, index: usize) -> Option<i64> {
        let place = self.entry.place(role)?;
        let word = self.words[place];
        // SAFETY: see the type.
        Some(unsafe {
            match self.entry.parameters[place] {
                Parameter::Int => (word as i32).into(),
                Parameter::Count if usize::BITS < 64 => {
                    word as i64 | (self.words[place + 1] as i64) << 32
                }
                Parameter::Ints => self.pointer::<i32>(role)?.add(index).read().into(),
                Parameter::Words => self.pointer::<isize>(role)?.add(index).read() as i64,
                Parameter::Counts => self.pointer::<i64>(role)?.add(index).read(),
                _ => word as isize as i64,
            }
        })
    }

    /// The handle at the word `place`, or element `index` of an array of them.
    #[inline(always)]
    pub fn handle(&self, place: usize, index: usize) -> Option<RawHandle> {
        let word = self.words[place];
        let (kind, index) = match self.entry.parameters[place] {
            Parameter::Handle(_) => return Some(RawHandle::from_word(word)),
            Parameter::Handles(kind) => (kind, index),
            Parameter::InOutHandle(kind) => (kind, 0),
            Parameter::OutHandle(kind) if self.has_succeeded() => (kind, 0),
            _ => return None,
        };
        // SAFETY: see the type.
        (word != 0).then(|| unsafe { RawHandle::read(word as *const u8, index, kind) })
    }

    #[inline(always)]
    fn object<T: Object>(&self, role: Role, index: usize) -> Option<&T> {
        let handle = self.handle(self.entry.place(role)?, index)?;
        // SAFETY: the program passed it as such a handle, and does not free the object while another
        // thread begins a call with it. The call itself may, but `run` ends this borrow.
        unsafe { Lent::<T>::from_handle(handle).map(|object| &*std::ptr::from_ref::<T>(&object)) }
    }

    #[inline]
    pub fn has_succeeded(&self) -> bool {
        self.has_run && self.code == constants::SUCCESS
    }

    #[inline(always)]
    fn communicator(&self) -> Option<&Communicator> {
        match self.entry.place(Role::Comm) {
            Some(_) => self.object(Role::Comm, 0),
            None => Some(&*self.object::<Message>(Role::Message, 0)?.comm),
        }
    }

    fn rank(&self, role: Role) -> Option<Rank> {
        let rank = abi::import(Family::Rank, self.number(role, 0)?).try_into().ok()?;
        match rank {
            constants::ANY_SOURCE => Some(Rank::Any),
            constants::PROC_NULL => Some(Rank::Null),
            constants::ROOT => Some(Rank::Root),
            _ => {
                let ranks = self.comm().map(Comm::target_count);
                let ranks = ranks.or_else(|| Some(self.window()?.ranks()))?;
                ((rank as u32) < ranks).then_some(Rank::Is(rank as u32))
            }
        }
    }

    fn is_array(&self, role: Role) -> bool {
        use Parameter::{Counts, Handles, Ints, Words};
        let parameter = self.entry.place(role).map(|place| self.entry.parameters[place]);
        matches!(parameter, Some(Ints | Words | Counts | Handles(_)))
    }

    fn asserts(&self, mode: i32) -> Option<i64> {
        Some(
            (abi::import(Family::Assert, self.number(Role::Assert, 0)?) & i64::from(mode) != 0)
                .into(),
        )
    }
}

impl Arguments for Raw {
    #[inline(always)]
    fn comm(&self) -> Option<&Comm> {
        self.communicator().map(|comm| &*comm.engine).filter(|comm| comm.is_ready())
    }

    fn neighbors(&self) -> Option<&Neighbors> {
        Some(self.communicator()?.topology.as_ref()?.neighbors())
    }

    fn window(&self) -> Option<&muster_rma::Window> {
        Some(&self.object::<Window>(Role::Win, 0)?.engine)
    }

    fn group(&self) -> Option<&Group> {
        Some(&self.object::<ProcessGroup>(Role::Group, 0)?.engine)
    }

    fn peer(&self, side: Side) -> Option<Rank> {
        self.rank(Role::Peer(side))
    }

    #[inline(always)]
    fn tag(&self, side: Side) -> Option<i32> {
        Some(self.word(Role::Tag(side))? as i32).filter(|&tag| tag >= 0)
    }

    #[inline(always)]
    fn message(&self, side: Side) -> Option<muster_hook::Message<'_>> {
        let comm = self.comm()?;
        // Ordinary ranks are the same in every ABI.
        let peer = Some(self.word(Role::Peer(side))? as u32).filter(|&it| it < comm.target_count());
        if peer.is_none() && self.peer(side) != Some(Rank::Any) {
            return None;
        }
        let bytes = if side == Side::Out { self.first_bytes(side)? } else { 0 };
        Some(muster_hook::Message { comm, peer, tag: self.tag(side), bytes })
    }

    #[inline(always)]
    fn first_bytes(&self, side: Side) -> Option<u64> {
        let count = u64::try_from(self.number(Role::Count(side), 0)?).ok()?;
        Some(count.saturating_mul(self.object::<Type>(Role::Datatype(side), 0)?.engine.size()))
    }

    fn root(&self) -> Option<Rank> {
        self.rank(Role::Root)
    }

    fn is_in_place(&self, side: Side) -> bool {
        self.word(Role::Buffer(side)) == Some(Sentinel::InPlace.address())
    }

    fn is_varying(&self, side: Side) -> bool {
        self.is_array(Role::Count(side))
    }

    #[inline(always)]
    fn has_flag(&self) -> bool {
        self.entry.place(Role::Flag).is_some()
    }

    fn has_one_buffer(&self) -> bool {
        let [out, into] = [Side::Out, Side::In].map(|side| self.entry.place(Role::Buffer(side)));
        out.is_some() && out == into
    }

    fn block(&self, side: Side, index: u32) -> Option<Block<'_>> {
        let start = if side == Side::Target { 0 } else { self.word(Role::Buffer(side))? };
        let is_reduce_scatter = self.entry.function.kind == Kind::ReduceScatter;
        let index = if is_reduce_scatter && side == Side::In { self.comm()?.rank() } else { index };
        let count = match self.entry.place(Role::Count(side)) {
            Some(_) => u64::try_from(self.number(Role::Count(side), index as usize)?).ok()?,
            None => 1,
        };
        let count =
            count.checked_mul(self.number(Role::Partitions, 0).unwrap_or(1).try_into().ok()?)?;
        if count == 0 {
            // The call may not look at that block's datatype.
            static BYTE: LazyLock<Datatype> = LazyLock::new(|| Primitive::Byte.into());
            return Some(Block { address: start as *mut u8, count, datatype: &BYTE });
        }
        let datatype = &self.object::<Type>(Role::Datatype(side), index as usize)?.engine;
        let offset = match self.entry.place(Role::Displacements(side)) {
            None if is_reduce_scatter => 0,
            None => (count as i64).wrapping_mul(index.into()).wrapping_mul(datatype.extent()),
            Some(_) => {
                let unit = if self.is_array(Role::Datatype(side)) { 1 } else { datatype.extent() };
                self.number(Role::Displacements(side), index as usize)?.wrapping_mul(unit)
            }
        };
        Some(Block { address: start.wrapping_add(offset as usize) as *mut u8, count, datatype })
    }

    fn op(&self) -> Option<muster_hook::Operation> {
        let op = self.object::<Operation>(Role::Op, 0)?.predefined_op();
        Some(op.map_or(muster_hook::Operation::User, muster_hook::Operation::Predefined))
    }

    #[inline(always)]
    fn integer(&self, which: Integer) -> Option<i64> {
        match which {
            Integer::Level => self.number(Role::Level, 0),
            Integer::Displacement => self.number(Role::TargetDisp, 0),
            Integer::Base => self.number(Role::Base, 0),
            Integer::Size => self.number(Role::Size, 0),
            Integer::Exclusive => {
                let lock = abi::import(Family::LockType, self.number(Role::LockType, 0)?);
                Some((lock == constants::LOCK_EXCLUSIVE.into()).into())
            }
            Integer::NoCheck => self.asserts(constants::MODE_NOCHECK),
            Integer::NoStore => self.asserts(constants::MODE_NOSTORE),
            Integer::NoPut => self.asserts(constants::MODE_NOPUT),
            Integer::NoPrecede => self.asserts(constants::MODE_NOPRECEDE),
            Integer::NoSucceed => self.asserts(constants::MODE_NOSUCCEED),
            Integer::Flag => {
                let flag = self.pointer::<i32>(Role::Flag).filter(|_| self.has_succeeded())?;
                // SAFETY: the call has set it.
                Some(unsafe { flag.read() }.into())
            }
        }
    }

    #[inline(always)]
    fn requests(&self, each: &mut dyn FnMut(Key)) {
        self.request_ids().filter(|&id| id != handles::REQUEST_NULL).for_each(|id| each(Key(id)));
    }

    #[inline(always)]
    fn request(&self) -> Option<Key> {
        let id = self.request_id(self.entry.place(Role::NewRequest)?, 0)?;
        (id != request::COMPLETE).then_some(Key(id))
    }

    #[inline(always)]
    fn status(&self) -> Option<Status> {
        let has_status = matches!(
            self.entry.function.kind,
            Kind::Recv | Kind::Sendrecv | Kind::Probe | Kind::Mprobe | Kind::Mrecv
        );
        let is_found = !self.has_flag() || self.integer(Integer::Flag) != Some(0);
        if has_status && self.has_succeeded() && is_found { self.status_at(0) } else { None }
    }

    #[inline(always)]
    fn completed(&self, each: &mut dyn FnMut(Key, &Status)) {
        self.each_completed(each);
    }

    fn handles(&self, each: &mut dyn FnMut(muster_hook::Handle)) {
        self.each_handle(each);
    }

    fn is_held(&self, id: u32) -> bool {
        super::objects::is_held(id)
    }
}

impl Binding for Raw {
    #[inline(always)]
    fn run(&mut self) -> bool {
        self.prepare_completion();
        let packed = crate::os::PACKS_STACK_ARGUMENTS
            .then(|| super::packing::pack(self.entry.stack_parameters(), self.words));
        // SAFETY: these are the program's arguments, but for room for statuses that it ignores.
        self.code = unsafe {
            stub::call(self.body, self.entry.words.into(), packed.as_ref().unwrap_or(&self.words))
        };
        self.has_run = true;
        if table::delays_reuse() {
            self.make_request_an_object();
        }
        self.has_succeeded()
    }

    fn forbid_buffering(&mut self) {
        self.body = self.entry.unbuffered;
    }

    fn erased(&mut self) -> &mut dyn Binding {
        self
    }
}
