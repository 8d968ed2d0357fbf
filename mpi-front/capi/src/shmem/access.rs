//! Puts, gets, atomics and signals.

use std::ffi::c_int;

use muster_engine::Result;
use muster_rma::{Atomic, AtomicOp, Width};
use muster_shmem::{Completion, ContextId, Mapped, Signal, Strides, invalid};

use super::{Call, expect_local, world};

#[inline(always)]
fn completion(blocks: bool) -> Completion {
    if blocks { Completion::Blocking } else { Completion::Nonblocking }
}

/// Some of the transfers that need only a copy between `local` and the result.
#[inline(always)]
fn mapped(
    (call, ctx, pe): (Call, ContextId, c_int),
    symmetric: *const u8,
    local: *const u8,
    nelems: usize,
) -> Option<Mapped> {
    world()?.mapped(ctx, pe, symmetric, call.bytes(nelems)).filter(|_| !local.is_null())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_put(
    call: Call,
    ctx: ContextId,
    dest: *mut u8,
    source: *const u8,
    nelems: usize,
    pe: c_int,
    blocks: bool,
) {
    // SAFETY: see the module.
    unsafe {
        match mapped((call, ctx, pe), dest, source, nelems) {
            Some(dest) => dest.put(source),
            None => put(call, ctx, dest, source, nelems, pe, blocks),
        }
    }
}

/// With the caller's own signature it is reached by a jump, so the caller needs no frame.
#[inline(never)]
unsafe extern "C" fn put(
    call: Call,
    ctx: ContextId,
    dest: *mut u8,
    source: *const u8,
    nelems: usize,
    pe: c_int,
    blocks: bool,
) {
    call.run(|world| {
        expect_local("source", source, nelems)?;
        // SAFETY: see the module.
        unsafe { world.access(ctx, pe)?.put(dest, source, call.bytes(nelems), completion(blocks)) }
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_get(
    call: Call,
    ctx: ContextId,
    dest: *mut u8,
    source: *const u8,
    nelems: usize,
    pe: c_int,
    blocks: bool,
) {
    // SAFETY: see the module.
    unsafe {
        match mapped((call, ctx, pe), source, dest, nelems) {
            Some(source) => source.get(dest),
            None => get(call, ctx, dest, source, nelems, pe, blocks),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn get(
    call: Call,
    ctx: ContextId,
    dest: *mut u8,
    source: *const u8,
    nelems: usize,
    pe: c_int,
    blocks: bool,
) {
    call.run(|world| {
        expect_local("dest", dest, nelems)?;
        // SAFETY: see the module.
        unsafe { world.access(ctx, pe)?.get(dest, source, call.bytes(nelems), completion(blocks)) }
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_strided(
    call: Call,
    ctx: ContextId,
    dest: *mut u8,
    source: *const u8,
    dst: isize,
    sst: isize,
    bsize: usize,
    nblocks: usize,
    pe: c_int,
    puts: bool,
) {
    call.run(|world| {
        let [dst, sst] = [dst, sst].map(|stride| stride.saturating_mul(call.size().cast_signed()));
        let strides = Strides { dest: dst, source: sst, len: call.bytes(bsize), blocks: nblocks };
        let (access, len) = (world.access(ctx, pe)?, bsize.min(nblocks));
        // SAFETY: see the module.
        unsafe {
            match puts {
                true => expect_local("source", source, len)
                    .and_then(|()| access.put_strided(dest, source, strides)),
                false => expect_local("dest", dest, len)
                    .and_then(|()| access.get_strided(dest, source, strides)),
            }
        }
    });
}

fn signal_update(sig_op: c_int, signal: u64) -> Result<Atomic> {
    match sig_op {
        1 => Ok(Atomic::new(AtomicOp::Store, Width::Eight, signal)),
        2 => Ok(Atomic::new(AtomicOp::Add, Width::Eight, signal)),
        _ => Err(invalid(format_args!(
            "sig_op is {sig_op}, but must be SHMEM_SIGNAL_SET or SHMEM_SIGNAL_ADD"
        ))),
    }
}

/// The signal must wait for the data, so the nonblocking form is the same.
#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_put_signal(
    call: Call,
    ctx: ContextId,
    dest: *mut u8,
    source: *const u8,
    nelems: usize,
    sig_addr: *mut u8,
    signal: u64,
    sig_op: c_int,
    pe: c_int,
) {
    call.run(|world| {
        expect_local("source", source, nelems)?;
        let signal = Signal { address: sig_addr, atomic: signal_update(sig_op, signal)? };
        // SAFETY: see the module.
        unsafe {
            world.access(ctx, pe)?.put_with_signal((dest, source, call.bytes(nelems)), signal)
        }
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_fetch_signal(call: Call, sig_addr: *const u8) -> u64 {
    let (load, mut value) = (Atomic::new(AtomicOp::Load, Width::Eight, 0), 0_u64);
    call.run(|world| {
        let own = world.access(ContextId::DEFAULT, world.me().cast_signed())?;
        // SAFETY: the call has finished with `value` when it returns.
        unsafe {
            own.atomic(
                ("sig_addr", sig_addr),
                load,
                Some((&raw mut value).cast()),
                Completion::Blocking,
            )
        }
    });
    value
}

/// `op` is a letter of the table. `fetch`, `cond` and `value` are null where it has no use for them.
#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_atomic(
    call: Call,
    ctx: ContextId,
    op: u8,
    fetch: *mut u8,
    dest: *const u8,
    cond: *const u8,
    value: *const u8,
    pe: c_int,
    blocks: bool,
) {
    // SAFETY: the typed function passes its own arguments of that width, and see the module.
    unsafe {
        if call.size() == 8
            && blocks
            && Width::Eight.is_aligned(dest.addr())
            && let Some(world) = world()
            && let Some(word) = world.mapped(ctx, pe, dest, 8)
        {
            let (atomic, old) = describe(op, Width::Eight, fetch, [cond, value]);
            return call.guarded(|| {
                word.apply(world, atomic, old);
                Ok(())
            });
        }
        atomic(call, ctx, op, fetch, dest, cond, value, pe, blocks);
    }
}

#[inline(never)]
unsafe extern "C" fn atomic(
    call: Call,
    ctx: ContextId,
    op: u8,
    fetch: *mut u8,
    dest: *const u8,
    cond: *const u8,
    value: *const u8,
    pe: c_int,
    blocks: bool,
) {
    // SAFETY: the caller's promise.
    call.run(|world| unsafe {
        expect_local("fetch", fetch, (!blocks).into())?;
        let (atomic, old) = describe(op, call.width(), fetch, [cond, value]);
        let argument = if atomic.op == AtomicOp::Load { "source" } else { "dest" };
        world.access(ctx, pe)?.atomic((argument, dest), atomic, old, completion(blocks))
    });
}

/// The operation, and where its old value goes.
///
/// # Safety
/// Each of the `operands` is null, or a word that can be read.
#[inline(always)]
unsafe fn describe(
    op: u8,
    width: Width,
    fetch: *mut u8,
    operands: [*const u8; 2],
) -> (Atomic, Option<*mut u8>) {
    let old = Some(fetch).filter(|fetch| !fetch.is_null());
    // SAFETY: the caller's promise.
    let read = |word: *const u8| unsafe { if word.is_null() { 0 } else { width.read(word) } };
    let [expected, value] = operands.map(read);
    let op = match op {
        b'+' => AtomicOp::Add,
        b'&' => AtomicOp::And,
        b'|' => AtomicOp::Or,
        b'^' => AtomicOp::Xor,
        b'?' => AtomicOp::CompareExchange,
        b'=' if old.is_some() => AtomicOp::Swap,
        b'=' => AtomicOp::Store,
        _ => AtomicOp::Load,
    };
    (Atomic { op, width, value, expected }, old)
}
