//! Collectives, on teams and on active sets.

use std::ffi::c_int;

use muster_datatype::Primitive;
use muster_engine::Result;
use muster_reduce::{Kernel, Op};
use muster_shmem::{ActiveSet, Root, Scan, Team, TeamId, invalid};

use super::Call;

/// Who takes part. `api/shmem.c.in` has the same.
#[repr(C)]
struct Members {
    is_team: bool,
    team: TeamId,
    start: c_int,
    log_stride: c_int,
    size: c_int,
    sync: *const u8,
}

impl Call {
    /// Gives what a collective on a team returns.
    #[inline(always)]
    fn among(self, members: &Members, collective: impl FnOnce(&Team<'_>) -> Result<()>) -> c_int {
        let &Members { is_team, team, start, log_stride, size, sync } = members;
        self.block(|world| {
            match is_team {
                true => world.team(team),
                false => world.active_set(ActiveSet { start, log_stride, size, sync }),
            }
            .and_then(|team| collective(&team))
        });
        0
    }

    fn primitive(self) -> Primitive {
        use Primitive::*;
        match (self.descriptor().class, self.size()) {
            (b's', size) => [I8, I16, I32, I64][size.ilog2() as usize],
            (b'u', size) => [U8, U16, U32, U64][size.ilog2() as usize],
            (b'f', 4) => F32,
            (b'f', _) => F64,
            (b'c', 8) => ComplexF32,
            (b'c', _) => ComplexF64,
            _ => LongDouble,
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_sync(call: Call, members: &Members) -> c_int {
    call.among(members, |team| team.sync())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_barrier(call: Call, members: &Members) {
    call.among(members, |team| team.barrier());
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_broadcast(
    call: Call,
    members: &Members,
    dest: *mut u8,
    source: *const u8,
    nelems: usize,
    root: c_int,
) -> c_int {
    let how = if members.is_team { Root::Receives } else { Root::OnlySends };
    call.among(members, |team| team.broadcast(dest, source, call.bytes(nelems), root, how))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_collect(
    call: Call,
    members: &Members,
    dest: *mut u8,
    source: *const u8,
    nelems: usize,
    are_equal: bool,
) -> c_int {
    call.among(members, |team| team.collect(dest, source, call.bytes(nelems), are_equal))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_alltoall(
    call: Call,
    members: &Members,
    dest: *mut u8,
    source: *const u8,
    dst: isize,
    sst: isize,
    nelems: usize,
) -> c_int {
    call.among(members, |team| team.all_to_all(dest, source, (nelems, call.size()), [dst, sst]))
}

/// `op` is a letter of the table. The count is signed for the sake of the active sets' `int`.
#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_reduce(
    call: Call,
    members: &Members,
    op: u8,
    dest: *mut u8,
    source: *const u8,
    nreduce: isize,
) -> c_int {
    let (op, scan) = match op {
        b'&' => (Op::BitAnd, Scan::No),
        b'|' => (Op::BitOr, Scan::No),
        b'^' => (Op::BitXor, Scan::No),
        b'>' => (Op::Max, Scan::No),
        b'<' => (Op::Min, Scan::No),
        b'*' => (Op::Product, Scan::No),
        b'i' => (Op::Sum, Scan::Inclusive),
        b'e' => (Op::Sum, Scan::Exclusive),
        _ => (Op::Sum, Scan::No),
    };
    call.among(members, |team| {
        let count =
            usize::try_from(nreduce).map_err(|_| invalid(format_args!("nreduce is {nreduce}")))?;
        let kernel = Kernel::find(op, call.primitive());
        let kernel =
            kernel.ok_or_else(|| invalid(format_args!("the type has no such operation")))?;
        team.reduce(dest, source, call.bytes(count), kernel, scan)
    })
}
