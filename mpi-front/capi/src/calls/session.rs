//! The Sessions model.

use engine::Group;
use muster_coll::Ticket;

use crate::{
    abi::Kind,
    objects::info::{THREAD_LEVELS, memory_kinds},
    prelude::*,
};

/// The named sets of processes, which are the same in every session.
#[derive(Clone, Copy)]
pub(crate) enum ProcessSet {
    World,
    Alone,
    /// The ranks of this node.
    Node,
}

impl ProcessSet {
    const ALL: [(Self, &str); 3] =
        [(Self::World, "mpi://WORLD"), (Self::Alone, "mpi://SELF"), (Self::Node, "muster://NODE")];

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|(_, known)| known.eq_ignore_ascii_case(name)).map(|(set, _)| *set)
    }

    pub(crate) fn members(self) -> Group {
        let world = engine::world().group();
        match self {
            Self::World => world.clone(),
            Self::Alone => engine::alone().group().clone(),
            Self::Node => {
                let is_here = |peer: &_| engine::node_of(*peer) == engine::node_of(engine::me());
                Group::from_peers(world.peers().filter(is_here).collect())
            }
        }
    }
}

fn members_of(name: Text) -> Result<Group> {
    let set = ProcessSet::named(&name.string()?).map(ProcessSet::members);
    set.ok_or_else(|| name.invalid("must be a name that MPI_Session_get_nth_pset gives"))
}

pub fn session_init(
    info: Option<Obj<Info>>,
    errhandler: Handle<Errhandler>,
    session: OutHandle<Session>,
) -> Result<()> {
    let errhandler = errhandler.serving_or_initial(Kind::Session)?;
    let hint = |key| info.as_ref().and_then(|info| info.get(key));
    let name = hint("thread_level").unwrap_or_else(|| "MPI_THREAD_MULTIPLE".into());
    let Some(&(level, name)) = THREAD_LEVELS.iter().find(|(_, known)| *known == name.trim()) else {
        let message = format!("thread_level is \"{name}\", but must name an MPI_THREAD_ level");
        return Err(Error::new(ErrorClass::InfoValue, message));
    };
    let kinds = memory_kinds::granted(&hint(memory_kinds::KEY).unwrap_or_default());
    let provided = Info::from_iter([("thread_level", name), (memory_kinds::KEY, &kinds)]);
    engine::allow_sessions();
    lifetime::acquire()?;
    Info::refresh_environment();
    if level == constants::THREAD_MULTIPLE {
        lifetime::allow_threads();
    }
    let (send_buffer, communicators) = Default::default();
    session.create(Session { errhandler, send_buffer, provided, communicators })
}

/// Waits for the other members of the session's communicators, and for nobody else.
pub fn session_finalize(session: InOutHandle<Session>) -> Result<()> {
    let ending = session.get()?;
    ending.send_buffer.detach();
    let is_own = |comm: &Obj<Communicator>| {
        comm.user_references() > 0 && comm.session.as_ref() == Some(&ending)
    };
    let barrier = |comm: Obj<Communicator>| {
        comm.send_buffer.detach();
        let ticket = Ticket::new(&comm.engine);
        engine::spawn(async move { ticket.collective().boxed_barrier().await })
    };
    // Ranks list their communicators in different orders, so all the barriers start at once.
    let ids = lifetime::lock(&ending.communicators).clone();
    let barriers: Vec<_> =
        ids.into_iter().filter_map(Obj::from_id).filter(is_own).map(barrier).collect();
    barriers.into_iter().try_for_each(|barrier| barrier.wait().result().map(drop))?;
    session.free()?;
    lifetime::release_until_exit().map_err(|error| error.on(ending))
}

pub fn session_get_info(session: Obj<Session>, info_used: OutHandle<Info>) -> Result<()> {
    info_used.create(session.provided.clone())
}

/// What a session provides is settled when it starts, so later hints change nothing.
pub fn session_set_info(_session: Obj<Session>, _info: Obj<Info>) -> Result<()> {
    Ok(())
}

pub fn session_get_num_psets(
    _session: Obj<Session>,
    _info: Option<Obj<Info>>,
    npset_names: Out,
) -> Result<()> {
    npset_names.set(ProcessSet::ALL.len())
}

pub fn session_get_nth_pset(
    _session: Obj<Session>,
    _info: Option<Obj<Info>>,
    n: Int,
    pset_len: Out,
    pset_name: OutText,
) -> Result<()> {
    let (_, name) = ProcessSet::ALL[n.below(ProcessSet::ALL.len() as u32)? as usize];
    pset_name.set_sized(name, pset_len)
}

pub fn session_get_pset_info(
    _session: Obj<Session>,
    pset_name: Text,
    info: OutHandle<Info>,
) -> Result<()> {
    info.create(Info::from_iter([("mpi_size", members_of(pset_name)?.size().to_string())]))
}

pub fn group_from_session_pset(
    session: Obj<Session>,
    pset_name: Text,
    newgroup: OutHandle<ProcessGroup>,
) -> Result<()> {
    newgroup.set(ProcessGroup::share(members_of(pset_name)?, Some(session))?);
    Ok(())
}
