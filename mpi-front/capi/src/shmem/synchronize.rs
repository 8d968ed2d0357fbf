//! Ordering, waits and locks.

use std::ffi::c_int;
use std::{ptr, slice};

use muster_engine::{self as engine, Result};
use muster_shmem::{Comparison, ContextId, Integer, WaitSet, Watch, World, invalid};

use super::{Call, expect_local};

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_fence(call: Call) {
    call.run(World::fence);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_quiet(call: Call) {
    call.run(World::quiet);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_quiet_pes(
    call: Call,
    ctx: ContextId,
    target_pes: *const c_int,
    npes: usize,
) {
    if npes > 0 && ctx != ContextId::INVALID {
        call.run(|world| {
            expect_local("target_pes", target_pes.cast(), npes)?;
            // SAFETY: see the module.
            let pes = unsafe { slice::from_raw_parts(target_pes, npes) };
            pes.iter().try_for_each(|&pe| world.access(ctx, pe)?.quiet())
        });
    }
}

#[inline(always)]
fn comparison(cmp: c_int) -> Result<Comparison> {
    let accepts = match cmp {
        0 => [false, true, false],
        1 => [true, false, true],
        2 => [false, false, true],
        3 => [true, true, false],
        4 => [true, false, false],
        5 => [false, true, true],
        _ => {
            return Err(invalid(format_args!(
                "cmp is {cmp}, but must be one of the SHMEM_CMP_ constants"
            )));
        }
    };
    Ok(Comparison { accepts })
}

/// The arguments of a wait or a test on several variables. `api/shmem.c.in` has the same.
#[repr(C)]
struct Variables {
    ivars: *const u8,
    nelems: usize,
    status: *const c_int,
    cmp: c_int,
    values: *const u8,
    is_vector: bool,
}

impl Call {
    /// # Safety
    /// See the module.
    #[inline(always)]
    unsafe fn watch<T>(
        self,
        argument: &str,
        it: &Variables,
        blocks: bool,
        look: impl FnOnce(Watch<'_>) -> Result<T>,
    ) -> T {
        if blocks {
            engine::enter(self.name());
        }
        self.run(|world| {
            expect_local("cmp_values", it.values, it.nelems)?;
            let set = WaitSet {
                integer: Integer {
                    width: self.width(),
                    is_signed: self.descriptor().class == b's',
                },
                variables: it.ivars,
                len: it.nelems,
                status: it.status,
                comparison: comparison(it.cmp)?,
                values: it.values,
                is_vector: it.is_vector,
            };
            // SAFETY: the caller's promise.
            look(unsafe { world.watch(argument, set, blocks) }?)
        })
    }
}

#[inline(always)]
fn single(ivars: *const u8, cmp: c_int, values: *const u8) -> Variables {
    Variables { ivars, nelems: 1, status: ptr::null(), cmp, values, is_vector: false }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_one(
    call: Call,
    ivar: *const u8,
    cmp: c_int,
    value: *const u8,
    blocks: bool,
) -> c_int {
    // SAFETY: see the module.
    unsafe {
        call.watch("ivar", &single(ivar, cmp, value), blocks, |it| Ok(it.one().is_some().into()))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_await_signal(
    call: Call,
    sig_addr: *const u8,
    cmp: c_int,
    value: *const u8,
) -> u64 {
    // SAFETY: see the module.
    unsafe {
        call.watch("sig_addr", &single(sig_addr, cmp, value), true, |it| {
            Ok(it.one().unwrap_or_default())
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_all(call: Call, variables: &Variables, blocks: bool) -> c_int {
    // SAFETY: see the module.
    unsafe { call.watch("ivars", variables, blocks, |it| Ok(it.all().into())) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_any(call: Call, variables: &Variables, blocks: bool) -> usize {
    // SAFETY: see the module.
    unsafe { call.watch("ivars", variables, blocks, |it| Ok(it.any().unwrap_or(usize::MAX))) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_some(
    call: Call,
    variables: &Variables,
    indices: *mut usize,
    blocks: bool,
) -> usize {
    // SAFETY: see the module. `indices` has room for one of each variable.
    unsafe {
        call.watch("ivars", variables, blocks, |it| {
            expect_local("indices", indices.cast(), variables.nelems)?;
            Ok(it.some(|place, index| indices.add(place).write(index)))
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_set_lock(call: Call, lock: *mut u8) {
    call.block(|world| world.set_lock(lock));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_test_lock(call: Call, lock: *mut u8) -> c_int {
    call.run(|world| Ok((!world.test_lock(lock)?).into()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_clear_lock(call: Call, lock: *mut u8) {
    call.block(|world| world.clear_lock(lock));
}
