//! Making and freeing windows.

use muster_rma::{Flavor, Placement};

use super::hints;
use crate::{objects::attribute, prelude::*};

fn unit(disp_unit: Int) -> Result<u64> {
    let positive = u64::try_from(disp_unit.get()).ok().filter(|&unit| unit > 0);
    positive.ok_or_else(|| disp_unit.invalid("must be positive"))
}

pub(super) fn expect_memory(base: Address, size: u64) -> Result<()> {
    if base.is_null() && size > 0 {
        return Err(base
            .invalid(format_args!("must hold {size} bytes"))
            .with_class(ErrorClass::Base));
    }
    Ok(())
}

fn describe(window: &muster_rma::Window) -> Attributes {
    let (part, attributes) = (window.own_part(), Attributes::default());
    let flavor = match window.flavor() {
        Flavor::Create => constants::WIN_FLAVOR_CREATE,
        Flavor::Allocate => constants::WIN_FLAVOR_ALLOCATE,
        Flavor::Shared => constants::WIN_FLAVOR_SHARED,
        Flavor::Dynamic => constants::WIN_FLAVOR_DYNAMIC,
    };
    let constant = |family, value| Attribute::integer(abi::export(family, value));
    attributes.predefine(constants::WIN_BASE, Attribute::pointer(part.base));
    attributes.predefine(constants::WIN_SIZE, Attribute::address(part.size as isize));
    attributes.predefine(
        constants::WIN_DISP_UNIT,
        Attribute::integer(part.unit.try_into().unwrap_or(i32::MAX)),
    );
    attributes.predefine(constants::WIN_CREATE_FLAVOR, constant(Family::WinFlavor, flavor));
    attributes.predefine(constants::WIN_MODEL, constant(Family::WinModel, constants::WIN_UNIFIED));
    attributes
}

fn publish(
    engine: muster_rma::Window,
    info: Option<Obj<Info>>,
    comm: &Communicator,
    win: OutHandle<Window>,
) -> Result<()> {
    let (attributes, hints) = (describe(&engine), hints::initial(comm, info.as_deref()));
    win.create(Window {
        engine,
        errhandler: HandlerSlot::default(),
        attributes,
        hints,
        session: comm.session.clone(),
    })
}

pub fn win_create(
    base: Address,
    size: u64,
    disp_unit: Int,
    info: Option<Obj<Info>>,
    comm: Obj<Communicator>,
    win: OutHandle<Window>,
) -> Result<()> {
    expect_memory(base, size)?;
    let unit = unit(disp_unit)?;
    // SAFETY: the program lends this memory until it frees the window.
    publish(
        unsafe { muster_rma::Window::create(&comm.engine, base.ptr(), size, unit) }?,
        info,
        &comm,
        win,
    )
}

pub fn win_create_dynamic(
    info: Option<Obj<Info>>,
    comm: Obj<Communicator>,
    win: OutHandle<Window>,
) -> Result<()> {
    publish(muster_rma::Window::dynamic(&comm.engine)?, info, &comm, win)
}

type Allocate = fn(&engine::Comm, u64, u64, Placement) -> engine::Result<muster_rma::Window>;

fn allocate_with(
    allocate: Allocate,
    size: u64,
    disp_unit: Int,
    info: Option<Obj<Info>>,
    comm: &Communicator,
    baseptr: OutAddress,
    win: OutHandle<Window>,
) -> Result<()> {
    let window =
        allocate(&comm.engine, size, unit(disp_unit)?, hints::placement(info.as_deref())?)?;
    baseptr.set(window.own_part().base);
    publish(window, info, comm, win)
}

pub fn win_allocate(
    size: u64,
    disp_unit: Int,
    info: Option<Obj<Info>>,
    comm: Obj<Communicator>,
    baseptr: OutAddress,
    win: OutHandle<Window>,
) -> Result<()> {
    allocate_with(muster_rma::Window::allocate, size, disp_unit, info, &comm, baseptr, win)
}

pub fn win_allocate_shared(
    size: u64,
    disp_unit: Int,
    info: Option<Obj<Info>>,
    comm: Obj<Communicator>,
    baseptr: OutAddress,
    win: OutHandle<Window>,
) -> Result<()> {
    allocate_with(muster_rma::Window::allocate_shared, size, disp_unit, info, &comm, baseptr, win)
}

pub fn win_free(win: InOutHandle<Window>) -> Result<()> {
    let window = win.get()?;
    window.engine.expect_idle()?;
    attribute::delete_all(&window)?;
    window.engine.free()?;
    win.free().map(drop)
}

pub fn win_get_group(win: Obj<Window>, group: OutHandle<ProcessGroup>) -> Result<()> {
    group.set(ProcessGroup::share(win.engine.group().clone(), win.session.clone())?);
    Ok(())
}
