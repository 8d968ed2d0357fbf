//! Teams and contexts. A call on an invalid one fails softly where the specification says so.

use std::ffi::{c_int, c_long};

use muster_engine::Result;
use muster_shmem::{ContextId, TeamId};

use super::{Call, null, set};

const TEAM_NUM_CONTEXTS: c_long = 1;
const SESSION_BATCH: c_long = 1;

/// The one member of a `shmem_team_config_t`, if the `mask` picks it.
fn num_contexts(argument: &str, config: Option<&c_int>, mask: c_long) -> Result<c_int> {
    match mask & TEAM_NUM_CONTEXTS {
        0 => Ok(0),
        _ => config.copied().ok_or_else(|| null(argument)),
    }
}

fn status(has_succeeded: bool) -> c_int {
    if has_succeeded { 0 } else { -1 }
}

/// -1 stands for none.
fn number(found: Option<u32>) -> c_int {
    found.map_or(-1, u32::cast_signed)
}

/// What `work` gives, unless `team` is the invalid one.
fn if_valid<T>(team: TeamId, work: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
    (team != TeamId::INVALID).then(work).transpose()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_team_me(call: Call, team: TeamId) -> c_int {
    number(call.run(|world| if_valid(team, || Ok(world.place_in(team)?.0))))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_team_size(call: Call, team: TeamId) -> c_int {
    number(call.run(|world| if_valid(team, || Ok(world.place_in(team)?.1))))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_team_config(
    call: Call,
    team: TeamId,
    mask: c_long,
    config: Option<&mut c_int>,
) -> c_int {
    call.run(|world| match if_valid(team, || world.num_contexts(team))? {
        Some(count) if mask & TEAM_NUM_CONTEXTS != 0 => set("config", config, count).map(|()| 0),
        found => Ok(status(found.is_some())),
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_translate(
    call: Call,
    from: TeamId,
    pe: c_int,
    to: TeamId,
) -> c_int {
    call.run(|world| match [from, to].contains(&TeamId::INVALID) {
        true => Ok(-1),
        false => world.translate(from, pe, to).map(number),
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_split(
    call: Call,
    parent: TeamId,
    start: c_int,
    stride: c_int,
    size: c_int,
    config: Option<&c_int>,
    mask: c_long,
    new_team: Option<&mut TeamId>,
) -> c_int {
    call.block(|world| {
        let split =
            || world.split(parent, [start, stride, size], num_contexts("config", config, mask)?);
        let team = if_valid(parent, split)?.flatten();
        set("new_team", new_team, team.unwrap_or(TeamId::INVALID)).map(|()| status(team.is_some()))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_split_in_rows(
    call: Call,
    parent: TeamId,
    xrange: c_int,
    x_config: Option<&c_int>,
    x_mask: c_long,
    x_team: Option<&mut TeamId>,
    y_config: Option<&c_int>,
    y_mask: c_long,
    y_team: Option<&mut TeamId>,
) -> c_int {
    call.block(|world| {
        let counts = [
            num_contexts("xaxis_config", x_config, x_mask)?,
            num_contexts("yaxis_config", y_config, y_mask)?,
        ];
        let teams = if_valid(parent, || world.split_in_rows(parent, xrange, counts))?.flatten();
        let [row, column] = teams.unwrap_or([TeamId::INVALID; 2]);
        set("xaxis_team", x_team, row)?;
        set("yaxis_team", y_team, column).map(|()| status(teams.is_some()))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_destroy_team(call: Call, team: TeamId) {
    call.block(|world| if_valid(team, || world.destroy_team(team)));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_create_context(
    call: Call,
    team: TeamId,
    ctx: Option<&mut ContextId>,
) -> c_int {
    call.run(|world| {
        let context = if_valid(team, || world.create_context(team))?.unwrap_or(ContextId::INVALID);
        set("ctx", ctx, context).map(|()| status(context != ContextId::INVALID))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_destroy_context(call: Call, ctx: ContextId) {
    call.run(|world| if_valid(ctx.team(), || world.destroy_context(ctx)));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_context_team(
    call: Call,
    ctx: ContextId,
    team: Option<&mut TeamId>,
) -> c_int {
    call.run(|_| set("team", team, ctx.team()).map(|()| status(ctx != ContextId::INVALID)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_start_session(call: Call, ctx: ContextId, options: c_long) {
    if options & SESSION_BATCH != 0 {
        call.run(|world| if_valid(ctx.team(), || world.set_batching(ctx, true)));
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_stop_session(call: Call, ctx: ContextId) {
    call.run(|world| if_valid(ctx.team(), || world.set_batching(ctx, false)));
}
