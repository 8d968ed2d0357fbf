//! Ports, and connections between groups that already run.

use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use muster_dynamic::{self as dynamic, Port};

use super::{at_root, hint, parsed_hint, root_of, spawn};
use crate::lifetime::{self, lock};
use crate::prelude::*;

/// The ports that this process has open.
static PORTS: Mutex<Vec<Arc<Port>>> = Mutex::new(Vec::new());

fn place_of(ports: &[Arc<Port>], name: &str) -> Result<usize> {
    let complaint =
        || format!("port_name is {name:?}, but must be a port that this process has open");
    let place = ports.iter().position(|port| port.name() == name.trim());
    place.ok_or_else(|| Error::new(ErrorClass::Port, complaint()))
}

fn close_all() -> Result<()> {
    *lock(&PORTS) = Vec::new();
    Ok(())
}

/// `MPI_Open_port`.
pub fn open_port(info: Option<Obj<Info>>, port_name: OutText) -> Result<()> {
    let port = Port::open(hint(&info, "ip_address").as_deref())?;
    port_name.set(port.name())?;
    let mut ports = lock(&PORTS);
    if ports.capacity() == 0 {
        lifetime::at_finalize(close_all);
    }
    ports.push(Arc::new(port));
    Ok(())
}

/// `MPI_Close_port`.
pub fn close_port(port_name: String) -> Result<()> {
    let mut ports = lock(&PORTS);
    let place = place_of(&ports, &port_name)?;
    ports.swap_remove(place);
    Ok(())
}

/// `MPI_Comm_accept`.
pub fn comm_accept(
    port_name: Text,
    _info: Handle<Info>,
    root: Int,
    comm: Obj<Communicator>,
    newcomm: OutHandle<Communicator>,
) -> Result<()> {
    let port = at_root(|| {
        let ports = lock(&PORTS);
        Ok(ports[place_of(&ports, &port_name.string()?)?].clone())
    });
    newcomm.set_null();
    let joined = dynamic::accept(&comm.engine, root_of(&comm, root)?, port)?;
    newcomm.set(Obj::new(Communicator::derived(&comm, joined))?);
    Ok(())
}

/// `MPI_Comm_connect`.
pub fn comm_connect(
    port_name: Text,
    info: Handle<Info>,
    root: Int,
    comm: Obj<Communicator>,
    newcomm: OutHandle<Communicator>,
) -> Result<()> {
    let seconds = |text: &str| Duration::try_from_secs_f64(text.parse().ok()?).ok();
    let target = at_root(|| {
        let timeout = parsed_hint(&info.optional()?, "timeout", "a number of seconds", seconds)?;
        Ok((port_name.string()?, timeout))
    });
    newcomm.set_null();
    let joined = dynamic::connect(&comm.engine, root_of(&comm, root)?, target)?;
    newcomm.set(Obj::new(Communicator::derived(&comm, joined))?);
    Ok(())
}

/// `MPI_Comm_join`.
pub fn comm_join(fd: Int, intercomm: OutHandle<Communicator>) -> Result<()> {
    let descriptor = fd.to::<u32>()? as i32;
    // SAFETY: the caller keeps its socket open during the call; other numbers only give errors.
    let joined = dynamic::join(unsafe { BorrowedFd::borrow_raw(descriptor) })?;
    let alone = Obj::<Communicator>::predefined(handles::COMM_SELF)?;
    intercomm.set(Obj::new(Communicator::derived(&alone, joined))?);
    Ok(())
}

/// `MPI_Comm_disconnect`.
pub fn comm_disconnect(comm: InOutHandle<Communicator>) -> Result<()> {
    let object = comm.get()?;
    if object.is_predefined() {
        return Err(comm.invalid("must not be predefined"));
    }
    Communicator::retire(&object)?;
    dynamic::disconnect(&object.engine)?;
    spawn::forget_if_parent(&object);
    comm.free().map(drop)
}

/// `MPI_Publish_name`.
pub fn publish_name(
    service_name: String,
    _info: Option<Obj<Info>>,
    port_name: String,
) -> Result<()> {
    Ok(dynamic::publish(&service_name, &port_name)?)
}

/// `MPI_Lookup_name`.
pub fn lookup_name(
    service_name: String,
    _info: Option<Obj<Info>>,
    port_name: OutText,
) -> Result<()> {
    port_name.set(dynamic::look_up(&service_name)?).map(drop)
}

/// `MPI_Unpublish_name`.
pub fn unpublish_name(
    service_name: String,
    _info: Option<Obj<Info>>,
    _port_name: Text,
) -> Result<()> {
    Ok(dynamic::unpublish(&service_name)?)
}
