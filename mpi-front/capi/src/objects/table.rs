//! Finds objects by id, from any thread and without a lock.
//!
//! A slot is never deallocated, so a stale handle finds an empty slot or another object, and never
//! freed memory.

use std::{
    cell::UnsafeCell,
    collections::VecDeque,
    mem::{ManuallyDrop, MaybeUninit},
    ops::Deref,
    sync::{
        Mutex, OnceLock,
        atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering},
    },
};

use crate::{
    abi::{FIRST_USER_ID, INDEX_BITS, Kind, RawHandle},
    lifetime::lock,
    memory,
    prelude::{Error, ErrorClass, Result},
};

/// Something that a handle can name. `object!` supplies the kind and the table.
pub trait Object: Send + Sync + Sized + 'static {
    const KIND: Kind;

    fn table() -> &'static Table<Self>;

    /// Makes the predefined object with this id, at its first use.
    fn predefined(_id: u32) -> Option<Self> {
        None
    }

    /// Refuses an object that only local calls may use yet.
    #[inline(always)]
    fn check_ready(&self) -> Result<()> {
        Ok(())
    }

    /// Tells a new object its `id`.
    #[inline(always)]
    fn created(&self, _id: u32) {}
}

macro_rules! object {
    ($kind:ident) => {
        const KIND: $crate::abi::Kind = $crate::abi::Kind::$kind;

        #[inline]
        fn table() -> &'static $crate::objects::Table<Self> {
            static TABLE: $crate::objects::Table<$crate::objects::named::$kind> =
                $crate::objects::Table::new();
            &TABLE
        }
    };
}

pub(crate) use object;

struct Slot<T> {
    id: u32,
    /// The id as the program sees it.
    handle: RawHandle,
    /// Counts the `Obj`s and the program's references. The value exists while it is not 0.
    /// It is always 1 for a predefined object. A program that never frees the handles which it is
    /// given would wrap 32 bits.
    references: AtomicU64,
    user_references: AtomicU64,
    value: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: the value is written only while nothing refers to it, and is otherwise shared as in an `Arc`.
unsafe impl<T: Send + Sync> Sync for Slot<T> {}

impl<T> Slot<T> {
    fn new(id: u32, value: MaybeUninit<T>) -> Self {
        let (handle, references) = (RawHandle::new(id), u64::from(id < FIRST_USER_ID).into());
        Self { id, handle, references, user_references: 0.into(), value: value.into() }
    }
}

/// After [`delay_reuse`], a slot stays empty until so many others of its kind have been freed.
const REUSE_DELAY: usize = 4096;

static DELAYS_REUSE: AtomicBool = AtomicBool::new(false);

/// Keeps a stale handle from naming the next object, for the checker.
pub fn delay_reuse() {
    DELAYS_REUSE.store(true, Ordering::Relaxed);
}

#[inline]
pub fn delays_reuse() -> bool {
    DELAYS_REUSE.load(Ordering::Relaxed)
}

/// Chunk `n` has `FIRST_CHUNK << n` slots.
const FIRST_CHUNK: u32 = 16;
const CHUNKS: usize = (INDEX_BITS - FIRST_CHUNK.ilog2()) as usize;

/// The chunk of an index, and its place there.
#[inline]
fn position(index: u32) -> (usize, usize) {
    let chunk = (index / FIRST_CHUNK + 1).ilog2();
    (chunk as usize, (index - FIRST_CHUNK * ((1 << chunk) - 1)) as usize)
}

pub struct Table<T: 'static> {
    /// The slots that handles have named lately, by a hash of the handle. A hit needs no word of
    /// the ABI, and no search for the chunk.
    recent: [AtomicPtr<Slot<T>>; 256],
    /// By distance from the null handle.
    predefined: [OnceLock<Box<Slot<T>>>; 256],
    chunks: [OnceLock<Box<[Slot<T>]>>; CHUNKS],
    vacancies: Mutex<Vacancies>,
}

struct Vacancies {
    freed: VecDeque<u32>,
    /// The first index that has never been used.
    next: u32,
}

impl<T: Object> Table<T> {
    pub const fn new() -> Self {
        Self {
            recent: [const { AtomicPtr::new(std::ptr::null_mut()) }; _],
            predefined: [const { OnceLock::new() }; _],
            chunks: [const { OnceLock::new() }; _],
            vacancies: Mutex::new(Vacancies { freed: VecDeque::new(), next: 0 }),
        }
    }

    #[inline]
    fn slot(&self, index: u32) -> Option<&Slot<T>> {
        let (chunk, place) = position(index);
        self.chunks.get(chunk)?.get()?.get(place)
    }

    /// The slot that a handle names, which may be vacant.
    ///
    /// # Safety
    /// As for [`RawHandle::id`].
    #[inline(always)]
    unsafe fn named(&'static self, handle: RawHandle) -> Option<&'static Slot<T>> {
        let handle = handle.trimmed();
        // SAFETY: slots are never deallocated. Acquire pairs with the Release in `search`.
        match unsafe { self.recent[usize::from(handle.hash())].load(Ordering::Acquire).as_ref() } {
            Some(slot) if slot.handle == handle => Some(slot),
            // SAFETY: the caller's promise.
            _ => unsafe { self.search(handle) },
        }
    }

    #[cold]
    #[inline(never)]
    unsafe fn search(&'static self, handle: RawHandle) -> Option<&'static Slot<T>> {
        // SAFETY: the promise of `named`'s caller.
        let slot = self.with_id(unsafe { handle.id(T::KIND) })?;
        let address = std::ptr::from_ref(slot).cast_mut();
        self.recent[usize::from(handle.hash())].store(address, Ordering::Release);
        Some(slot)
    }

    #[inline]
    fn with_id(&'static self, id: u32) -> Option<&'static Slot<T>> {
        match self.predefined.get(id.wrapping_sub(T::KIND.null()) as usize) {
            Some(cell) => cell.get().or_else(|| Self::first_use(cell, id)).map(Box::as_ref),
            None => self.slot(id.checked_sub(T::KIND.first_user_id())?),
        }
    }

    #[cold]
    #[expect(clippy::borrowed_box, reason = "it is what the cell gives")]
    fn first_use(cell: &OnceLock<Box<Slot<T>>>, id: u32) -> Option<&Box<Slot<T>>> {
        // Made outside the cell's lock, because it may look up other objects.
        let value = T::predefined(id)?;
        Some(cell.get_or_init(|| Box::new(Slot::new(id, MaybeUninit::new(value)))))
    }

    fn vacant_slot(&self) -> Result<&Slot<T>> {
        let full =
            || Error::new(ErrorClass::NoMem, format!("every {} handle is in use", T::KIND.noun()));
        let mut vacancies = lock(&self.vacancies);
        let reused = match delays_reuse() {
            true if vacancies.freed.len() <= REUSE_DELAY => None,
            true => vacancies.freed.pop_front(),
            false => vacancies.freed.pop_back(),
        };
        if let Some(index) = reused {
            return self.slot(index).ok_or_else(full);
        }
        let index = vacancies.next;
        let (chunk, place) = position(index);
        let cell = self.chunks.get(chunk).ok_or_else(full)?;
        if place == 0 {
            let first = T::KIND.first_user_id() + index;
            let ids = first..first + (FIRST_CHUNK << chunk);
            let slots = memory::collect(ids.map(|id| Ok(Slot::new(id, MaybeUninit::uninit()))))?;
            _ = cell.set(slots.into());
        }
        vacancies.next += 1;
        self.slot(index).ok_or_else(full)
    }
}

/// A shared reference to an object, like an `Arc`. Predefined objects are not counted.
pub struct Obj<T: Object>(&'static Slot<T>);

impl<T: Object> Obj<T> {
    pub fn new(value: T) -> Result<Self> {
        let slot = T::table().vacant_slot()?;
        value.created(slot.id);
        // SAFETY: a vacant slot has no references, and only this thread was given it.
        unsafe { slot.value.get().write(MaybeUninit::new(value)) };
        // Pairs with the Acquire in `in_slot`.
        slot.references.store(1, Ordering::Release);
        Ok(Self(slot))
    }

    #[inline]
    pub fn from_id(id: u32) -> Option<Self> {
        Self::in_slot(T::table().with_id(id)?)
    }

    /// # Safety
    /// As for [`RawHandle::id`].
    #[inline(always)]
    pub unsafe fn from_handle(handle: RawHandle) -> Option<Self> {
        // SAFETY: the caller's promise.
        Self::in_slot(unsafe { T::table().named(handle) }?)
    }

    #[inline(always)]
    fn in_slot(slot: &'static Slot<T>) -> Option<Self> {
        if slot.id >= FIRST_USER_ID {
            let if_alive = |count| (count > 0).then(|| count + 1);
            slot.references.fetch_update(Ordering::Acquire, Ordering::Relaxed, if_alive).ok()?;
        }
        Some(Self(slot))
    }

    pub fn predefined(id: u32) -> Result<Self> {
        Self::from_id(id).ok_or_else(|| {
            let name = crate::abi::predefined_name(id).unwrap_or("the object");
            Error::new(T::KIND.class(), format!("{name} does not exist now"))
        })
    }

    /// All the objects that are not predefined.
    #[cfg(test)]
    pub fn live() -> Vec<Self> {
        let used = lock(&T::table().vacancies).next;
        (0..used).filter_map(|index| Self::from_id(T::KIND.first_user_id() + index)).collect()
    }

    #[inline]
    pub fn id(&self) -> u32 {
        self.0.id
    }

    #[inline]
    pub fn is_predefined(&self) -> bool {
        self.0.id < FIRST_USER_ID
    }

    /// How many handles the program has yet to free.
    pub fn user_references(&self) -> u64 {
        self.0.user_references.load(Ordering::Relaxed)
    }

    /// Turns this reference into one of the program's.
    pub fn give_to_user(self) -> u32 {
        if !self.is_predefined() {
            self.0.user_references.fetch_add(1, Ordering::Relaxed);
        }
        self.into_id()
    }

    /// Drops one of the program's references, if it has any.
    pub fn take_from_user(&self) -> bool {
        let one_less = |count: u64| count.checked_sub(1);
        let counter = &self.0.user_references;
        let had_one = counter.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_less).is_ok();
        if had_one && !self.is_predefined() {
            drop(Self(self.0));
        }
        had_one
    }

    /// Leaks this reference, until `reclaim` is given the id.
    #[inline]
    pub fn into_id(self) -> u32 {
        ManuallyDrop::new(self).id()
    }

    /// # Safety
    /// `id` must come from `into_id`, and be reclaimed once.
    #[inline]
    pub unsafe fn reclaim(id: u32) -> Option<Self> {
        match id.checked_sub(T::KIND.first_user_id()) {
            Some(index) => T::table().slot(index).map(Self),
            None => Self::from_id(id),
        }
    }

    /// Drops `count` references, one or more, with two locked instructions for all.
    ///
    /// # Safety
    /// As for [`reclaim`](Self::reclaim), so many times.
    #[inline]
    pub unsafe fn release_many(id: u32, count: usize) {
        // SAFETY: the caller's promise.
        if let Some(last) = unsafe { Self::reclaim(id) }
            && count > 1
            && !last.is_predefined()
        {
            last.0.references.fetch_sub(count as u64 - 1, Ordering::Release);
        }
    }

    /// Drops this reference, and returns the value if it was the last.
    pub fn into_inner(self) -> Option<T> {
        let mut this = ManuallyDrop::new(self);
        this.release().then(|| this.vacate())
    }

    #[inline]
    fn release(&mut self) -> bool {
        // Every use of the value happens before the last of these.
        !self.is_predefined() && self.0.references.fetch_sub(1, Ordering::AcqRel) == 1
    }

    #[inline(never)]
    fn destroy(&mut self) {
        drop(self.vacate());
    }

    fn vacate(&mut self) -> T {
        // SAFETY: this was the last reference, and no lookup revives a slot that has none.
        let value = unsafe { self.0.value.get().read().assume_init() };
        lock(&T::table().vacancies).freed.push_back(self.0.id - T::KIND.first_user_id());
        value
    }
}

/// An object for the length of one call, without the two locked instructions that count an [`Obj`].
pub struct Lent<T: Object>(ManuallyDrop<Obj<T>>);

impl<T: Object> Lent<T> {
    /// # Safety
    /// As for [`RawHandle::id`], and the object is not freed while this exists.
    #[inline(always)]
    pub unsafe fn from_handle(handle: RawHandle) -> Option<Self> {
        // SAFETY: the caller's promise.
        let slot = unsafe { T::table().named(handle) }?;
        // Pairs with the Release in `Obj::new`.
        (slot.references.load(Ordering::Acquire) > 0).then(|| Self(ManuallyDrop::new(Obj(slot))))
    }
}

impl<T: Object> Deref for Lent<T> {
    type Target = Obj<T>;

    #[inline]
    fn deref(&self) -> &Obj<T> {
        &self.0
    }
}

impl<T: Object> Clone for Lent<T> {
    #[inline]
    fn clone(&self) -> Self {
        Self(ManuallyDrop::new(Obj(self.0.0)))
    }
}

impl<T: Object> Deref for Obj<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the value exists while this reference does.
        unsafe { (*self.0.value.get()).assume_init_ref() }
    }
}

impl<T: Object> Clone for Obj<T> {
    #[inline]
    fn clone(&self) -> Self {
        if !self.is_predefined() {
            self.0.references.fetch_add(1, Ordering::Relaxed);
        }
        Self(self.0)
    }
}

impl<T: Object> Drop for Obj<T> {
    #[inline]
    fn drop(&mut self) {
        if self.release() {
            self.destroy();
        }
    }
}

impl<T: Object> PartialEq for Obj<T> {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl<T: Object> Eq for Obj<T> {}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    struct Probe(#[expect(dead_code)] Arc<()>);

    impl Object for Probe {
        const KIND: Kind = Kind::Info;

        fn table() -> &'static Table<Self> {
            static TABLE: Table<Probe> = Table::new();
            &TABLE
        }
    }

    #[test]
    fn an_object_lives_until_the_program_and_the_library_let_go() {
        let witness = Arc::new(());
        let cycle = || {
            let new = |_| Obj::new(Probe(witness.clone())).unwrap().give_to_user();
            for id in (0..500).map(new).collect::<Vec<_>>() {
                let object = Obj::<Probe>::from_id(id).unwrap();
                assert!(object.take_from_user());
                assert!(!object.take_from_user());
                // SAFETY: these tests use the standard ABI, whose handles are never followed.
                assert!(unsafe { Obj::from_handle(RawHandle::new(id)) } == Some(object));
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(cycle))));
        assert_eq!(Arc::strong_count(&witness), 1);
        assert!(Obj::<Probe>::live().is_empty());
        for id in [0, Kind::Info.first_user_id(), Kind::Errhandler.first_user_id(), u32::MAX] {
            assert!(Obj::<Probe>::from_id(id).is_none());
        }
    }
}
