//! The tool information interface, `MPI_T`. It may be used whether or not MPI runs.

pub mod category;
pub mod control;
pub mod event;
pub mod performance;

use std::{
    collections::BTreeMap,
    sync::{
        Mutex, MutexGuard,
        atomic::{AtomicUsize, Ordering},
    },
};

use crate::{lifetime::lock, prelude::*};

/// What tools hold. No callback runs under its lock.
struct Tools {
    initializations: usize,
    /// The index of each handle's setting.
    controls: Issued<usize>,
    sessions: Issued<performance::PvarSession>,
    registrations: Issued<event::Registration>,
}

impl Tools {
    const NEW: Self = Self {
        initializations: 0,
        controls: Issued::NONE,
        sessions: Issued::NONE,
        registrations: Issued::NONE,
    };
}

static TOOLS: Mutex<Tools> = Mutex::new(Tools::NEW);

fn initialized() -> Result<MutexGuard<'static, Tools>> {
    let tools = Some(lock(&TOOLS)).filter(|tools| tools.initializations > 0);
    tools.ok_or_else(|| Error::tool(constants::T_ERR_NOT_INITIALIZED))
}

/// The next value for a handle. They come round again only where a word has 32 bits.
fn new_handle() -> usize {
    /// Those below are special in some ABI.
    const FIRST: usize = 0x100;
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    FIRST + COUNT.fetch_add(1, Ordering::Relaxed) % (isize::MAX as usize - FIRST)
}

fn invalid_handle() -> Error {
    Error::tool(constants::T_ERR_INVALID_HANDLE)
}

/// Things of one kind, by handle.
struct Issued<T>(BTreeMap<usize, T>);

impl<T> Issued<T> {
    const NONE: Self = Self(BTreeMap::new());

    fn issue(&mut self, value: T, handle: Out) -> Result<()> {
        let mut new = new_handle();
        while self.0.contains_key(&new) {
            new = new_handle();
        }
        self.0.insert(new, value);
        handle.set(new)
    }

    fn get(&mut self, handle: usize) -> Result<&mut T> {
        self.0.get_mut(&handle).ok_or_else(invalid_handle)
    }

    /// Forgets the thing, and nulls its handle.
    fn free(&mut self, handle: Out) -> Result<()> {
        self.0.remove(&(handle.get().get() as usize)).ok_or_else(invalid_handle)?;
        handle.set(0)
    }
}

/// The entry of one of the fixed lists.
fn entry<T>(list: &[T], index: Int) -> Result<&T> {
    drop(initialized()?);
    let found = index.to::<usize>().ok().and_then(|index| list.get(index));
    found.ok_or_else(|| Error::tool(constants::T_ERR_INVALID_INDEX))
}

fn count<T>(list: &[T], number: Out) -> Result<()> {
    drop(initialized()?);
    number.set(list.len())
}

fn find<T>(list: &[T], is_wanted: impl FnMut(&T) -> bool, index: Out) -> Result<()> {
    drop(initialized()?);
    let found = list.iter().position(is_wanted);
    index.set(found.ok_or_else(|| Error::tool(constants::T_ERR_INVALID_NAME))?)
}

/// A tool passes null for each output that it does not want.
fn tell<const N: usize>(answers: [(Option<Out>, i64); N]) -> Result<()> {
    answers.into_iter().try_for_each(|(out, value)| out.map_or(Ok(()), |out| out.set(value)))
}

fn tell_text(text: &str, out: OutText, length: Option<Out>) -> Result<()> {
    match length {
        None => Ok(()),
        Some(length) if out.is_null() => length.set(text.len() + 1),
        Some(length) => out.set_sized(text, length),
    }
}

fn tell_no_hints(info: Option<OutHandle<Info>>) -> Result<()> {
    info.map_or(Ok(()), |info| info.create(Info::default()))
}

/// The first `length` bytes at `address`.
fn memory(address: Address, length: usize) -> Result<engine::Buffer> {
    address.buffer(length as u64, &*Obj::predefined(handles::BYTE)?)
}

fn store(bytes: &[u8], address: Address) -> Result<()> {
    memory(address, bytes.len()).map(|memory| memory.write(0, bytes))
}

/// Every call may come from any thread, so each level can be provided.
pub fn t_init_thread(required: Int, provided: Out) -> Result<()> {
    provided.set(super::init::thread_level(required)?)?;
    lock(&TOOLS).initializations += 1;
    Ok(())
}

/// The last call frees every handle.
pub fn t_finalize() -> Result<()> {
    let mut tools = initialized()?;
    tools.initializations -= 1;
    if tools.initializations == 0 {
        *tools = Tools::NEW;
    }
    Ok(())
}
