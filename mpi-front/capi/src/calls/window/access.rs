//! Put, get and the atomic operations, with and without requests.

use muster_datatype::{DataModel, Primitive};
use muster_reduce::{Kernel, Op};
use muster_rma::Target;

use super::rank_in;
use crate::prelude::*;

/// `None` for `MPI_PROC_NULL`.
#[inline(always)]
fn target<'a>(
    win: &Window,
    rank: Int,
    displacement: i64,
    count: u64,
    datatype: &'a Type,
) -> Result<Option<Target<'a>>> {
    if !datatype.is_committed() {
        std::hint::cold_path();
        return Err(Error::new(ErrorClass::Type, "target_datatype is not committed"));
    }
    Ok(rank_in(win, rank)?.map(|rank| Target {
        rank,
        displacement,
        count,
        datatype: &datatype.engine,
    }))
}

#[inline(always)]
fn predefined(op: &Operation) -> Result<Op> {
    op.predefined_op()
        .ok_or_else(|| Error::new(ErrorClass::Op, "op must be a predefined operation"))
}

/// Two names for one representation, such as `MPI_LONG` and `MPI_INT64_T`, may be mixed. So may
/// any types of which no element is accessed.
#[inline(always)]
fn expect_alike(name: &str, datatype: &Type, target: Target) -> Result<()> {
    let size = |primitive: Primitive| primitive.size(DataModel::NATIVE);
    match (datatype.engine.uniform_primitive(), target.datatype.uniform_primitive()) {
        (Some(near), Some(far))
            if near != far
                && size(near) != size(far)
                && target.count > 0
                && target.datatype.size() > 0 =>
        {
            let message = format!("{name} is made of {near:?}, but target_datatype of {far:?}");
            Err(Error::new(ErrorClass::Type, message))
        }
        _ => Ok(()),
    }
}

fn start(win: Lent<Window>, rank: Int, request: OutHandle<Request>) -> Result<()> {
    let operation =
        rank_in(&win, rank)?.map_or(engine::Request::done(), |rank| win.engine.request(rank));
    request.start(Request::new(operation, &*win))
}

#[inline(always)]
pub fn put(
    origin_addr: Address,
    origin_count: u64,
    origin_datatype: Lent<Type>,
    target_rank: Int,
    target_disp: i64,
    target_count: u64,
    target_datatype: Lent<Type>,
    win: Lent<Window>,
) -> Result<()> {
    let Some(target) = target(&win, target_rank, target_disp, target_count, &target_datatype)?
    else {
        return Ok(());
    };
    Ok(win.engine.put(&origin_addr.buffer(origin_count, &origin_datatype)?, target)?)
}

#[inline(always)]
pub fn get(
    origin_addr: Address,
    origin_count: u64,
    origin_datatype: Lent<Type>,
    target_rank: Int,
    target_disp: i64,
    target_count: u64,
    target_datatype: Lent<Type>,
    win: Lent<Window>,
) -> Result<()> {
    let Some(target) = target(&win, target_rank, target_disp, target_count, &target_datatype)?
    else {
        return Ok(());
    };
    Ok(win.engine.get(&origin_addr.buffer(origin_count, &origin_datatype)?, target)?)
}

pub fn accumulate(
    origin_addr: Address,
    origin_count: u64,
    origin_datatype: Lent<Type>,
    target_rank: Int,
    target_disp: i64,
    target_count: u64,
    target_datatype: Lent<Type>,
    op: Lent<Operation>,
    win: Lent<Window>,
) -> Result<()> {
    let op = predefined(&op)?;
    if op == Op::NoOp {
        return Err(Error::new(ErrorClass::Op, "op is MPI_NO_OP, but must change the target"));
    }
    let Some(target) = target(&win, target_rank, target_disp, target_count, &target_datatype)?
    else {
        return Ok(());
    };
    expect_alike("origin_datatype", &origin_datatype, target)?;
    Ok(win.engine.accumulate(&origin_addr.buffer(origin_count, &origin_datatype)?, target, op)?)
}

pub fn get_accumulate(
    origin_addr: Address,
    origin_count: Int,
    origin_datatype: Handle<Type>,
    result_addr: Address,
    result_count: u64,
    result_datatype: Lent<Type>,
    target_rank: Int,
    target_disp: i64,
    target_count: u64,
    target_datatype: Lent<Type>,
    op: Lent<Operation>,
    win: Lent<Window>,
) -> Result<()> {
    let op = predefined(&op)?;
    let Some(target) = target(&win, target_rank, target_disp, target_count, &target_datatype)?
    else {
        return Ok(());
    };
    let origin = if op == Op::NoOp {
        engine::Buffer::empty()
    } else {
        let origin_datatype = origin_datatype.get()?;
        expect_alike("origin_datatype", &origin_datatype, target)?;
        origin_addr.buffer(origin_count.to()?, &origin_datatype)?
    };
    expect_alike("result_datatype", &result_datatype, target)?;
    let result = result_addr.buffer(result_count, &result_datatype)?;
    Ok(win.engine.get_accumulate(&origin, &result, target, op)?)
}

#[inline(always)]
pub fn fetch_and_op(
    origin_addr: Address,
    result_addr: Address,
    datatype: Lent<Type>,
    target_rank: Int,
    target_disp: i64,
    op: Lent<Operation>,
    win: Lent<Window>,
) -> Result<()> {
    let op = predefined(&op)?;
    let Some(target) = target(&win, target_rank, target_disp, 1, &datatype)? else { return Ok(()) };
    let origin = origin_addr.buffer((op != Op::NoOp).into(), &datatype)?;
    Ok(win.engine.get_accumulate(&origin, &result_addr.buffer(1, &datatype)?, target, op)?)
}

pub fn compare_and_swap(
    origin_addr: Address,
    compare_addr: Address,
    result_addr: Address,
    datatype: Lent<Type>,
    target_rank: Int,
    target_disp: i64,
    win: Lent<Window>,
) -> Result<()> {
    let is_comparable = |primitive: Primitive| {
        let has = |op| Kernel::find(op, primitive).is_some();
        datatype.engine.size() == primitive.size(DataModel::NATIVE)
            && (has(Op::BitAnd)
                || has(Op::LogicalAnd)
                || matches!(primitive, Primitive::Char | Primitive::WideChar))
    };
    if !datatype.engine.uniform_primitive().is_some_and(is_comparable) {
        return Err(Error::new(ErrorClass::Type, "datatype must be one integer, logical or byte"));
    }
    let Some(target) = target(&win, target_rank, target_disp, 1, &datatype)? else { return Ok(()) };
    let [new, expected, result] =
        [origin_addr, compare_addr, result_addr].map(|it| it.buffer(1, &datatype));
    Ok(win.engine.compare_and_swap(&new?, &expected?, &result?, target)?)
}

pub fn rput(
    origin_addr: Address,
    origin_count: u64,
    origin_datatype: Lent<Type>,
    target_rank: Int,
    target_disp: i64,
    target_count: u64,
    target_datatype: Lent<Type>,
    win: Lent<Window>,
    request: OutHandle<Request>,
) -> Result<()> {
    put(
        origin_addr,
        origin_count,
        origin_datatype,
        target_rank,
        target_disp,
        target_count,
        target_datatype,
        win.clone(),
    )?;
    start(win, target_rank, request)
}

pub fn rget(
    origin_addr: Address,
    origin_count: u64,
    origin_datatype: Lent<Type>,
    target_rank: Int,
    target_disp: i64,
    target_count: u64,
    target_datatype: Lent<Type>,
    win: Lent<Window>,
    request: OutHandle<Request>,
) -> Result<()> {
    get(
        origin_addr,
        origin_count,
        origin_datatype,
        target_rank,
        target_disp,
        target_count,
        target_datatype,
        win.clone(),
    )?;
    start(win, target_rank, request)
}

pub fn raccumulate(
    origin_addr: Address,
    origin_count: u64,
    origin_datatype: Lent<Type>,
    target_rank: Int,
    target_disp: i64,
    target_count: u64,
    target_datatype: Lent<Type>,
    op: Lent<Operation>,
    win: Lent<Window>,
    request: OutHandle<Request>,
) -> Result<()> {
    accumulate(
        origin_addr,
        origin_count,
        origin_datatype,
        target_rank,
        target_disp,
        target_count,
        target_datatype,
        op,
        win.clone(),
    )?;
    start(win, target_rank, request)
}

pub fn rget_accumulate(
    origin_addr: Address,
    origin_count: Int,
    origin_datatype: Handle<Type>,
    result_addr: Address,
    result_count: u64,
    result_datatype: Lent<Type>,
    target_rank: Int,
    target_disp: i64,
    target_count: u64,
    target_datatype: Lent<Type>,
    op: Lent<Operation>,
    win: Lent<Window>,
    request: OutHandle<Request>,
) -> Result<()> {
    get_accumulate(
        origin_addr,
        origin_count,
        origin_datatype,
        result_addr,
        result_count,
        result_datatype,
        target_rank,
        target_disp,
        target_count,
        target_datatype,
        op,
        win.clone(),
    )?;
    start(win, target_rank, request)
}
