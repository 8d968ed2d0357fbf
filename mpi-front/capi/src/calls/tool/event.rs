//! Events, their one source, and the enumerations that name their elements.
//!
//! A callback runs inside the MPI call that raises its event, so nothing is buffered.

use std::{cell::Cell, collections::BTreeMap, sync::Arc};

use super::{
    TOOLS, count, entry, find, initialized, invalid_handle, new_handle, store, tell, tell_no_hints,
    tell_text,
};
use crate::{calls::environment, lifetime::lock, prelude::*};

/// Each event's elements are this many `int`s.
const ELEMENTS: usize = 2;

pub(super) struct EventType {
    name: &'static str,
    description: &'static str,
    elements: [&'static str; ELEMENTS],
}

/// An index into `TYPES`.
#[derive(Clone, Copy)]
pub(crate) enum Event {
    ErrorRaised,
}

pub(super) const TYPES: &[EventType] = &[EventType {
    name: "error_raised",
    description: "An MPI call has failed, and is about to invoke its error handler.",
    elements: ["code", "class"],
}];

/// Each source's name and description.
const SOURCES: &[(&str, &str)] =
    &[("calls", "This process's MPI calls, on the clock of MPI_Wtime.")];
const TICKS_PER_SECOND: i64 = 1_000_000_000;

fn now() -> i64 {
    (environment::wtime() * TICKS_PER_SECOND as f64) as i64
}

pub(super) struct Registration {
    event: usize,
    /// With their user data, by level of safety.
    callbacks: BTreeMap<i32, (Callback, Address)>,
    on_dropped: Option<Callback>,
    /// Events since the last callback that no callback was safe enough for.
    dropped: i64,
    /// Shared with the threads that are in a callback.
    farewell: Arc<Farewell>,
}

/// Calls the function that was given with the freed handle, once no callback runs any more.
#[derive(Default)]
struct Farewell(std::sync::OnceLock<(Callback, usize, Address)>);

impl Drop for Farewell {
    fn drop(&mut self) {
        if let Some(&(callback, registration, data)) = self.0.get() {
            callback.free_event(registration, exported(required_safety()), data);
        }
    }
}

#[derive(Clone, Copy)]
struct Instance {
    handle: usize,
    timestamp: i64,
    elements: [i32; ELEMENTS],
}

thread_local! {
    /// The event whose callback this thread is in.
    static CURRENT: Cell<Option<Instance>> = const { Cell::new(None) };
}

/// No lock is held during a callback, but other threads may be in theirs.
fn required_safety() -> i32 {
    if lifetime::has_threads() {
        constants::T_CB_REQUIRE_THREAD_SAFE
    } else {
        constants::T_CB_REQUIRE_NONE
    }
}

fn exported(safety: i32) -> i32 {
    abi::export(Family::CbSafety, safety)
}

impl Event {
    /// Calls back each tool that has asked for this event.
    pub(crate) fn raise(self, elements: [i32; ELEMENTS]) {
        let (safety, mut due) = (required_safety(), Vec::new());
        for (&handle, registration) in &mut lock(&TOOLS).registrations.0 {
            if registration.event != self as usize {
                continue;
            }
            match registration.callbacks.range(safety..).next() {
                Some((_, &callback)) => {
                    let dropped = std::mem::take(&mut registration.dropped);
                    let loss = registration.on_dropped.filter(|_| dropped > 0).zip(Some(dropped));
                    due.push((handle, callback, loss, registration.farewell.clone()));
                }
                None => registration.dropped += i64::from(!registration.callbacks.is_empty()),
            }
        }
        let instance = Instance { handle: new_handle(), timestamp: now(), elements };
        let outer = CURRENT.replace(Some(instance));
        for (handle, (callback, data), loss, _farewell) in due {
            if let Some((on_dropped, dropped)) = loss {
                on_dropped.report_dropped_events(dropped, handle, exported(safety), data);
            }
            callback.handle_event(instance.handle, handle, exported(safety), data);
        }
        CURRENT.set(outer);
    }
}

fn instance(handle: usize) -> Result<Instance> {
    drop(initialized()?);
    CURRENT.get().filter(|instance| instance.handle == handle).ok_or_else(invalid_handle)
}

/// The handle of the first event's enumeration, which the others follow.
const FIRST_ENUMERATION: usize = 0x10;

fn enumeration(handle: usize) -> Result<&'static EventType> {
    drop(initialized()?);
    TYPES.get(handle.wrapping_sub(FIRST_ENUMERATION)).ok_or_else(invalid_handle)
}

pub fn t_enum_get_info(
    enumtype: usize,
    num: Option<Out>,
    name: OutText,
    name_len: Option<Out>,
) -> Result<()> {
    tell_text(enumeration(enumtype)?.name, name, name_len)?;
    tell([(num, ELEMENTS as i64)])
}

pub fn t_enum_get_item(
    enumtype: usize,
    index: Int,
    value: Option<Out>,
    name: OutText,
    name_len: Option<Out>,
) -> Result<()> {
    tell_text(entry(&enumeration(enumtype)?.elements, index)?, name, name_len)?;
    tell([(value, index.get())])
}

pub fn t_source_get_num(num_sources: Out) -> Result<()> {
    count(SOURCES, num_sources)
}

pub fn t_source_get_info(
    index: Int,
    name: OutText,
    name_len: Option<Out>,
    desc: OutText,
    desc_len: Option<Out>,
    ordering: Option<Out>,
    ticks_per_second: Option<Out>,
    max_ticks: Option<Out>,
    info: Option<OutHandle<Info>>,
) -> Result<()> {
    let (own_name, description) = entry(SOURCES, index)?;
    tell_text(own_name, name, name_len)?;
    tell_text(description, desc, desc_len)?;
    // Threads raise events side by side.
    let order = constants::T_SOURCE_UNORDERED.into();
    tell([(ordering, order), (ticks_per_second, TICKS_PER_SECOND), (max_ticks, i64::MAX)])?;
    tell_no_hints(info)
}

pub fn t_source_get_timestamp(index: Int, timestamp: Out) -> Result<()> {
    entry(SOURCES, index)?;
    timestamp.set(now())
}

pub fn t_event_get_num(num_events: Out) -> Result<()> {
    count(TYPES, num_events)
}

pub fn t_event_get_index(name: String, index: Out) -> Result<()> {
    find(TYPES, |event| event.name == name, index)
}

pub fn t_event_get_info(
    index: Int,
    name: OutText,
    name_len: Option<Out>,
    verbosity: Option<Out>,
    datatypes: OutHandles<Type>,
    displacements: OutInts,
    num_elements: Option<Out>,
    enumtype: Option<Out>,
    info: Option<OutHandle<Info>>,
    desc: OutText,
    desc_len: Option<Out>,
    bind: Option<Out>,
) -> Result<()> {
    let event = entry(TYPES, index)?;
    tell_text(event.name, name, name_len)?;
    tell_text(event.description, desc, desc_len)?;
    let room = num_elements.map_or(Ok(0), |room| room.get().to())?;
    for element in 0..ELEMENTS.min(room) {
        if !datatypes.is_null() {
            datatypes.set(element, Obj::predefined(handles::INT)?)?;
        }
        if !displacements.is_null() {
            displacements.set(element, element * size_of::<i32>())?;
        }
    }
    tell([
        (verbosity, constants::T_VERBOSITY_USER_BASIC.into()),
        (num_elements, ELEMENTS as i64),
        (enumtype, index.get() + FIRST_ENUMERATION as i64),
        (bind, constants::T_BIND_NO_OBJECT.into()),
    ])?;
    tell_no_hints(info)
}

pub fn t_event_handle_alloc(
    index: Int,
    _object: Address,
    _info: Option<Obj<Info>>,
    handle: Out,
) -> Result<()> {
    entry(TYPES, index)?;
    let (callbacks, on_dropped, dropped, farewell) = Default::default();
    let registration =
        Registration { event: index.to()?, callbacks, on_dropped, dropped, farewell };
    initialized()?.registrations.issue(registration, handle)
}

pub fn t_event_handle_free(handle: usize, user_data: Address, on_free: Callback) -> Result<()> {
    let freed = initialized()?.registrations.0.remove(&handle).ok_or_else(invalid_handle)?;
    if !on_free.is_null() {
        freed.farewell.0.get_or_init(|| (on_free, handle, user_data));
    }
    Ok(())
}

/// No hint changes an event, so each is ignored.
pub fn t_event_handle_set_info(handle: usize, _info: Option<Obj<Info>>) -> Result<()> {
    initialized()?.registrations.get(handle).map(drop)
}

pub fn t_event_handle_get_info(handle: usize, info_used: OutHandle<Info>) -> Result<()> {
    initialized()?.registrations.get(handle)?;
    tell_no_hints(Some(info_used))
}

fn safety_level(safety: Int) -> Result<i32> {
    safety.member().ok_or_else(|| Error::tool(constants::T_ERR_INVALID))
}

pub fn t_event_callback_set_info(
    handle: usize,
    safety: Int,
    info: Option<Obj<Info>>,
) -> Result<()> {
    safety_level(safety)?;
    t_event_handle_set_info(handle, info)
}

pub fn t_event_callback_get_info(
    handle: usize,
    safety: Int,
    info_used: OutHandle<Info>,
) -> Result<()> {
    safety_level(safety)?;
    t_event_handle_get_info(handle, info_used)
}

pub fn t_event_register_callback(
    handle: usize,
    safety: Int,
    _info: Option<Obj<Info>>,
    user_data: Address,
    callback: Callback,
) -> Result<()> {
    let mut tools = initialized()?;
    let (callbacks, safety) =
        (&mut tools.registrations.get(handle)?.callbacks, safety_level(safety)?);
    if callback.is_null() {
        callbacks.remove(&safety);
    } else {
        callbacks.insert(safety, (callback, user_data));
    }
    Ok(())
}

pub fn t_event_set_dropped_handler(handle: usize, callback: Callback) -> Result<()> {
    initialized()?.registrations.get(handle)?.on_dropped =
        (!callback.is_null()).then_some(callback);
    Ok(())
}

pub fn t_event_read(handle: usize, index: Int, buffer: Address) -> Result<()> {
    store(&entry(&instance(handle)?.elements, index)?.to_ne_bytes(), buffer)
}

pub fn t_event_copy(handle: usize, buffer: Address) -> Result<()> {
    store(instance(handle)?.elements.map(i32::to_ne_bytes).as_flattened(), buffer)
}

pub fn t_event_get_timestamp(handle: usize, timestamp: Out) -> Result<()> {
    timestamp.set(instance(handle)?.timestamp)
}

pub fn t_event_get_source(handle: usize, source_index: Out) -> Result<()> {
    instance(handle)?;
    source_index.set(0)
}
