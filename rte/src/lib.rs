//! The run-time environment of an MPI job: client, server and process supervision.

pub mod client;
pub mod cpus;
pub mod extension;
pub mod launch;
pub mod logging;
mod os;
pub mod settings;

pub use client::{Client, Event, Job};
