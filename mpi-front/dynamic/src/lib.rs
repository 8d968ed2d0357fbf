//! MPI's process creation and connections between jobs.
//!
//! This crate is internal to Muster, and any release may change it. Programs use `muster-mpi`.
//!
//! Two groups meet in two steps. Their leaders first find each other, through a [`Port`] or a
//! socket, and trade the addresses of their members over that line. Then the line is dropped, and
//! the intercommunicator uses the engine's network like any other. Spawning is a launch, followed
//! by the children connecting to a port of their parents.

mod connect;
mod join;
mod line;
mod names;
mod port;
mod spawn;

pub use connect::{accept, connect, disconnect};
pub use join::join;
pub use muster_rte::client::Program;
pub use names::{look_up, publish, unpublish};
pub use port::Port;
pub use spawn::{meet_parents, spawn, take_parents};

use muster_engine::{Error, ErrorClass};

fn port_error(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorClass::Port, cause.to_string())
}

/// Makes progress in the engine until `attempt` has an outcome.
fn poll_for<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let mut outcome = None;
    muster_engine::poll_until(|| {
        outcome = attempt();
        outcome.is_some()
    });
    outcome.expect("the wait ends with an outcome")
}
