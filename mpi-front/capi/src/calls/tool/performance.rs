//! Performance variables: the engine's counters.

use engine::Counters;

use super::{Issued, Tools, count, entry, find, initialized, memory, store, tell, tell_text};
use crate::prelude::*;

pub(super) struct Variable {
    name: &'static str,
    description: &'static str,
    class: i32,
    pick: fn(Counters) -> u64,
}

pub(super) const VARIABLES: &[Variable] = &[
    Variable {
        name: "messages_sent",
        description: "Messages sent, the library's own included.",
        class: constants::T_PVAR_CLASS_COUNTER,
        pick: |counters| counters.messages_sent,
    },
    Variable {
        name: "bytes_sent",
        description: "The packed size of the messages sent.",
        class: constants::T_PVAR_CLASS_AGGREGATE,
        pick: |counters| counters.bytes_sent,
    },
    Variable {
        name: "posted_receives",
        description: "Receives that wait for a message.",
        class: constants::T_PVAR_CLASS_LEVEL,
        pick: |counters| counters.posted_receives,
    },
    Variable {
        name: "unexpected_messages",
        description: "Messages that wait for a receive.",
        class: constants::T_PVAR_CLASS_LEVEL,
        pick: |counters| counters.unexpected_messages,
    },
    Variable {
        name: "live_requests",
        description: "Operations that are pending, or that have not been waited for.",
        class: constants::T_PVAR_CLASS_LEVEL,
        pick: |counters| counters.live_requests,
    },
    Variable {
        name: "fragment_bytes",
        description: "Bytes of long messages sent or received in fragments, which both sides copy.",
        class: constants::T_PVAR_CLASS_AGGREGATE,
        pick: |counters| counters.fragment_bytes,
    },
    Variable {
        name: "one_sided_bytes",
        description: "Bytes read from or written to another process, by RDMA or a single copy.",
        class: constants::T_PVAR_CLASS_AGGREGATE,
        pick: |counters| counters.one_sided_bytes,
    },
];

impl Variable {
    /// A level can only be read. The others are totals, which each handle keeps for itself.
    fn is_level(&self) -> bool {
        self.class == constants::T_PVAR_CLASS_LEVEL
    }

    fn now(&self) -> u64 {
        (self.pick)(engine::counters())
    }
}

/// What one handle has seen of a variable.
pub(super) struct Meter {
    variable: &'static Variable,
    total: u64,
    /// While it runs, the engine's value when `total` was last brought up to date.
    mark: Option<u64>,
}

impl Meter {
    /// Brings the total up to date.
    fn total(&mut self) -> &mut u64 {
        if let Some(mark) = &mut self.mark {
            let before = std::mem::replace(mark, self.variable.now());
            self.total = self.total.wrapping_add(mark.wrapping_sub(before));
        }
        &mut self.total
    }

    fn set_running(&mut self, is_running: bool) {
        self.total();
        if self.mark.is_some() != is_running {
            self.mark = is_running.then(|| self.variable.now());
        }
    }

    /// Refuses a level with `code`.
    fn adjustable(&mut self, code: i32) -> Result<&mut Self> {
        if self.variable.is_level() { Err(Error::tool(code)) } else { Ok(self) }
    }
}

pub(super) type PvarSession = Issued<Meter>;

fn invalid_session() -> Error {
    Error::tool(constants::T_ERR_INVALID_SESSION)
}

impl Tools {
    fn session(&mut self, session: usize) -> Result<&mut PvarSession> {
        self.sessions.get(session).map_err(|_| invalid_session())
    }
}

/// Changes one total, or all of the session's for `MPI_T_PVAR_ALL_HANDLES`.
fn adjust(session: usize, handle: usize, refusal: i32, change: impl Fn(&mut Meter)) -> Result<()> {
    let mut tools = initialized()?;
    let meters = tools.session(session)?;
    if handle == usize::MAX {
        meters.0.values_mut().filter(|meter| !meter.variable.is_level()).for_each(change);
        return Ok(());
    }
    meters.get(handle)?.adjustable(refusal).map(change)
}

pub fn t_pvar_get_num(num_pvar: Out) -> Result<()> {
    count(VARIABLES, num_pvar)
}

pub fn t_pvar_get_index(name: String, class: Int, index: Out) -> Result<()> {
    find(VARIABLES, |variable| variable.name == name && class.is(variable.class), index)
}

pub fn t_pvar_get_info(
    index: Int,
    name: OutText,
    name_len: Option<Out>,
    verbosity: Option<Out>,
    class: Option<Out>,
    datatype: Option<OutHandle<Type>>,
    enumtype: Option<Out>,
    desc: OutText,
    desc_len: Option<Out>,
    bind: Option<Out>,
    readonly: Option<Out>,
    continuous: Option<Out>,
    atomic: Option<Out>,
) -> Result<()> {
    let variable = entry(VARIABLES, index)?;
    tell_text(variable.name, name, name_len)?;
    tell_text(variable.description, desc, desc_len)?;
    datatype.inspect(|datatype| datatype.set_id(handles::UNSIGNED_LONG_LONG));
    tell([
        (verbosity, constants::T_VERBOSITY_USER_BASIC.into()),
        (class, variable.class.into()),
        (enumtype, 0),
        (bind, constants::T_BIND_NO_OBJECT.into()),
        (readonly, variable.is_level().into()),
        (continuous, variable.is_level().into()),
        (atomic, (!variable.is_level()).into()),
    ])
}

pub fn t_pvar_session_create(session: Out) -> Result<()> {
    initialized()?.sessions.issue(Issued::NONE, session)
}

pub fn t_pvar_session_free(session: Out) -> Result<()> {
    initialized()?.sessions.free(session).map_err(|_| invalid_session())
}

pub fn t_pvar_handle_alloc(
    session: usize,
    index: Int,
    _object: Address,
    handle: Out,
    count: Out,
) -> Result<()> {
    let variable = entry(VARIABLES, index)?;
    let meter = Meter { variable, total: 0, mark: variable.is_level().then_some(0) };
    initialized()?.session(session)?.issue(meter, handle)?;
    count.set(1)
}

pub fn t_pvar_handle_free(session: usize, handle: Out) -> Result<()> {
    initialized()?.session(session)?.free(handle)
}

pub fn t_pvar_start(session: usize, handle: usize) -> Result<()> {
    adjust(session, handle, constants::T_ERR_PVAR_NO_STARTSTOP, |meter| meter.set_running(true))
}

pub fn t_pvar_stop(session: usize, handle: usize) -> Result<()> {
    adjust(session, handle, constants::T_ERR_PVAR_NO_STARTSTOP, |meter| meter.set_running(false))
}

pub fn t_pvar_reset(session: usize, handle: usize) -> Result<()> {
    adjust(session, handle, constants::T_ERR_PVAR_NO_WRITE, |meter| *meter.total() = 0)
}

pub fn t_pvar_read(session: usize, handle: usize, buf: Address) -> Result<()> {
    store(&initialized()?.session(session)?.get(handle)?.total().to_ne_bytes(), buf)
}

pub fn t_pvar_write(session: usize, handle: usize, buf: Address) -> Result<()> {
    let (mut tools, mut value) = (initialized()?, [0; size_of::<u64>()]);
    let meter = tools.session(session)?.get(handle)?.adjustable(constants::T_ERR_PVAR_NO_WRITE)?;
    memory(buf, value.len())?.read(0, &mut value);
    *meter.total() = u64::from_ne_bytes(value);
    Ok(())
}

pub fn t_pvar_readreset(session: usize, handle: usize, buf: Address) -> Result<()> {
    let mut tools = initialized()?;
    let meter = tools.session(session)?.get(handle)?.adjustable(constants::T_ERR_PVAR_NO_WRITE)?;
    let total = meter.total();
    store(&total.to_ne_bytes(), buf).map(|()| *total = 0)
}
