//! Handle arguments.

use std::{fmt::Display, marker::PhantomData};

use super::{Nullable, Param, Pointer, Take};
use crate::{
    abi::{Kind, RawHandle, Sentinel},
    memory,
    prelude::*,
};

/// A handle that has not been checked.
pub struct Handle<T> {
    raw: RawHandle,
    param: &'static Param,
    object: PhantomData<T>,
}

#[cold]
fn refuse(id: u32, kind: Kind, param: &Param, why: &dyn Display) -> Error {
    match abi::predefined_name(id) {
        Some(name) => param.refuse(kind.class(), name, why),
        None => param.refuse(kind.class(), format_args!("handle {id:#x}"), why),
    }
}

/// # Safety
/// As for [`RawHandle::id`].
#[cold]
#[inline(never)]
unsafe fn unknown(raw: RawHandle, kind: Kind, param: &Param) -> Error {
    // SAFETY: the caller's promise.
    let id = unsafe { raw.id(kind) };
    refuse(id, kind, param, &format_args!("must be an existing {}", kind.noun()))
}

impl<T: Object> Handle<T> {
    /// # Safety
    /// See the module.
    #[inline]
    pub unsafe fn new(raw: RawHandle, param: &'static Param) -> Self {
        Self { raw, param, object: PhantomData }
    }

    #[inline]
    pub fn id(&self) -> u32 {
        // SAFETY: the promise made to the constructor.
        unsafe { self.raw.id(T::KIND) }
    }

    #[inline]
    pub fn is_null(&self) -> bool {
        self.id() == T::KIND.null()
    }

    #[inline(always)]
    pub fn get(&self) -> Result<Obj<T>> {
        // SAFETY: the promise made to the constructor.
        unsafe { Obj::from_handle(self.raw) }.ok_or_else(|| self.unknown())
    }

    #[inline]
    pub fn optional(&self) -> Result<Option<Obj<T>>> {
        if self.is_null() { Ok(None) } else { self.get().map(Some) }
    }

    pub fn invalid(&self, why: impl Display) -> Error {
        refuse(self.id(), T::KIND, self.param, &why)
    }

    /// The error for a handle that names no object.
    #[inline(always)]
    pub fn unknown(&self) -> Error {
        // SAFETY: the promise made to the constructor.
        unsafe { unknown(self.raw, T::KIND, self.param) }
    }
}

impl Handle<Type> {
    /// MPICH lets a message of no elements have no datatype, and programs rely on that.
    #[inline]
    pub fn of_message(self, is_empty: bool) -> Self {
        if is_empty && self.is_null() {
            Self { raw: RawHandle::new(handles::BYTE), ..self }
        } else {
            self
        }
    }
}

impl<T: Object> Take<Obj<T>> for Handle<T> {
    #[inline(always)]
    fn take(self) -> Result<Obj<T>> {
        let object = self.get()?;
        object.check_ready()?;
        Ok(object)
    }
}

/// The communicator of a call that never communicates, and so need not wait for `MPI_Comm_idup`.
pub struct LocalComm(pub Obj<Communicator>);

impl Take<LocalComm> for Handle<Communicator> {
    #[inline]
    fn take(self) -> Result<LocalComm> {
        self.get().map(LocalComm)
    }
}

impl<T: Object> Take<Lent<T>> for Handle<T> {
    #[inline(always)]
    fn take(self) -> Result<Lent<T>> {
        // SAFETY: a process may free a window only once it has finished its calls on it. Other
        // objects are lent only to calls that just start an operation, or are done with them before
        // they wait.
        let object = unsafe { Lent::<T>::from_handle(self.raw) }.ok_or_else(|| self.unknown())?;
        object.check_ready()?;
        Ok(object)
    }
}

impl<T: Object> Take<Option<Obj<T>>> for Handle<T> {
    #[inline]
    fn take(self) -> Result<Option<Obj<T>>> {
        self.optional()
    }
}

/// A handle that the call sets.
pub struct OutHandle<T>(InOutHandle<T>);

impl<T: Object> OutHandle<T> {
    /// # Safety
    /// See the module.
    #[inline]
    pub unsafe fn new(place: Pointer, param: &'static Param) -> Nullable<Self> {
        Nullable::new(place, param, Self(InOutHandle { place, param, object: PhantomData }))
    }

    /// Gives the program one more reference to the object.
    pub fn set(&self, object: Obj<T>) {
        self.set_id(object.give_to_user());
    }

    /// Gives the program a new object.
    pub fn create(&self, value: T) -> Result<()> {
        Obj::new(value).map(|object| self.set(object))
    }

    pub fn set_null(&self) {
        self.0.set_null();
    }

    pub fn set_optional(&self, object: Option<Obj<T>>) {
        self.set_id(object.map_or(T::KIND.null(), Obj::give_to_user));
    }

    #[inline]
    pub fn set_id(&self, id: u32) {
        self.0.set_id(id);
    }
}

/// A handle that the call reads, and may replace.
pub struct InOutHandle<T> {
    place: Pointer,
    param: &'static Param,
    object: PhantomData<T>,
}

impl<T: Object> InOutHandle<T> {
    /// # Safety
    /// See the module.
    #[inline]
    pub unsafe fn new(place: Pointer, param: &'static Param) -> Nullable<Self> {
        Nullable::new(place, param, Self { place, param, object: PhantomData })
    }

    #[inline]
    pub fn handle(&self) -> Handle<T> {
        // SAFETY: the promise made to the constructor.
        unsafe { Handle::new(RawHandle::read(self.place, 0, T::KIND), self.param) }
    }

    pub fn get(&self) -> Result<Obj<T>> {
        self.handle().take()
    }

    pub fn invalid(&self, why: impl Display) -> Error {
        self.handle().invalid(why)
    }

    /// Takes the program's reference away, and nulls the handle.
    pub fn free(&self) -> Result<Obj<T>> {
        let object = self.handle().get()?;
        if object.is_predefined() {
            return Err(self.invalid("a predefined object cannot be freed"));
        }
        if !object.take_from_user() {
            return Err(self.invalid("was freed already"));
        }
        self.set_null();
        Ok(object)
    }

    /// As `free`, but a predefined object's handle is just nulled.
    pub fn release(&self) -> Result<()> {
        if self.get()?.is_predefined() {
            self.set_null();
            return Ok(());
        }
        self.free().map(drop)
    }

    #[inline]
    pub fn set_null(&self) {
        self.set_id(T::KIND.null());
    }

    #[inline]
    fn set_id(&self, id: u32) {
        // SAFETY: the promise made to the constructor.
        unsafe { RawHandle::new(id).write(self.place, 0, T::KIND) }
    }
}

/// An array of handles that the call reads. Only requests are also replaced.
pub struct Handles<T> {
    start: Pointer,
    param: &'static Param,
    object: PhantomData<T>,
}

impl<T: Object> Handles<T> {
    /// # Safety
    /// See the module.
    #[inline]
    pub unsafe fn new(start: Pointer, param: &'static Param) -> Self {
        Self { start, param, object: PhantomData }
    }

    #[inline]
    pub fn element(&self, index: usize) -> Result<InOutHandle<T>> {
        self.param.require(self.start)?;
        let place = self.start.wrapping_add(index * T::KIND.size());
        Ok(InOutHandle { place, param: self.param, object: PhantomData })
    }

    #[inline]
    pub fn at(&self, index: usize) -> Result<Handle<T>> {
        Ok(self.element(index)?.handle())
    }

    #[inline(always)]
    pub fn ids(&self, count: usize) -> Result<impl Iterator<Item = u32>> {
        if count > 0 {
            self.param.require(self.start)?;
        }
        // SAFETY: the promise made to the constructor.
        Ok((0..count)
            .map(|index| unsafe { RawHandle::read(self.start, index, T::KIND).id(T::KIND) }))
    }

    pub fn read(&self, count: usize) -> Result<Vec<Obj<T>>> {
        memory::collect((0..count).map(|index| self.at(index)?.get()))
    }
}

/// An array of handles that the call sets.
pub struct OutHandles<T>(Handles<T>);

impl<T: Object> OutHandles<T> {
    /// # Safety
    /// See the module.
    pub unsafe fn new(start: Pointer, param: &'static Param) -> Self {
        Self(Handles { start, param, object: PhantomData })
    }

    pub fn set(&self, index: usize, object: Obj<T>) -> Result<()> {
        OutHandle(self.0.element(index)?).set(object);
        Ok(())
    }

    pub fn is_null(&self) -> bool {
        self.0.start.is_null()
    }
}

/// Which of a collective's three functions was called.
pub enum Form {
    Blocking,
    Nonblocking(OutHandle<Request>),
    Persistent(OutHandle<Request>),
}

impl Form {
    /// The info argument is only checked: no hint changes a collective.
    pub fn persistent(_hints: Option<Obj<Info>>, request: OutHandle<Request>) -> Self {
        Self::Persistent(request)
    }
}

/// A handle of `MPI_T`, with `usize::MAX` for `MPI_T_PVAR_ALL_HANDLES`.
pub fn tool_handle(raw: Pointer) -> usize {
    if raw as usize == Sentinel::AllHandles.address() { usize::MAX } else { raw as usize }
}
