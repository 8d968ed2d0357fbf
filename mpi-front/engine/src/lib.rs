//! Muster's requests, protocols, communicators and progress.
//!
//! This crate is internal to Muster, and any release may change it. Programs use `muster-mpi`.
//!
//! A process has one engine behind one lock. No code from outside this crate runs under that lock,
//! so callbacks and futures may call MPI freely.
//!
//! The modules form layers with no cycle, which ARCHITECTURE.md pictures.

pub mod am;
mod buffer;
mod channel;
mod comm;
mod context;
mod copy;
mod deadlock;
mod error;
mod float;
mod group;
mod lifecycle;
mod os;
mod partitioned;
mod process;
mod progress;
mod protocol;
mod recovery;
pub mod remote;
mod request;
mod slots;
mod stacks;
mod status;
pub mod thread_sanitizer;
pub mod tool;
mod valgrind;
mod watch;

pub use buffer::{Buffer, Combine, Side};
pub use channel::{Channel, Message, VecRequest};
pub use comm::Comm;
pub use context::{Context, Plane};
pub use deadlock::{
    Annotation, ExpectingConnections, allow_sessions, allow_threads, annotate, current_call,
    detects_deadlock, disregard_other_threads, enter, expect_connections, is_only_thread,
};
pub use error::{Error, ErrorClass, Result};
pub use float::FloatMode;
pub use group::{Group, Similarity};
pub use lifecycle::{alone, idle, process_address, start, stop, world};
pub use muster_rte::{Client, Job};
pub use muster_transport::shm::{Readers, SLOT_BYTES};
pub use muster_transport::{Direction, NO_SIGNAL, Peer, ProcessName, RemoteAddress};
pub use os::{clock_tick, monotonic_time, without_signals};
pub use partitioned::{PartitionedReceive, PartitionedSend, Partitioning};
pub use process::{
    abort, client, forced_algorithm, has_connected_processes, has_signer_died, introduce,
    is_fault_tolerant, is_forked_child, is_oversubscribed, job, me, name_of, node_of,
    own_signature, peer_named, shares_memory, transport_summary, transports,
};
pub use progress::{
    Chore, add_chore, block_on, catch_up, counters, flush, poll_for_ranks, poll_until, progress,
    wait_until,
};
pub use protocol::{CACHE_BYTES, CALL_LIMIT, Counters, Mode, Responder};
pub use recovery::end_job_on_death;
pub use request::{
    Completer, Request, RequestId, RequestTable, spawn, spawn_foreground, spawn_with,
};
pub use slots::{SlotCall, SlotGroup, socket_and_cache};
pub use stacks::{demangle, follow_rust_runtime};
pub use status::Status;
pub use watch::{Failures, Watch, wait_for_any};
