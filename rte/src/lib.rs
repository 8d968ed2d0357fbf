//! The run-time environment of an MPI job: client, server and process supervision.

pub mod launch;
