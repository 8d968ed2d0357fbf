//! Muster's requests, protocols, communicators and progress.
//!
//! A process has one engine behind one lock. No code from outside this crate runs under that lock,
//! so callbacks and futures may call MPI freely.

pub mod am;
mod buffer;
mod channel;
mod comm;
mod context;
mod copy;
mod deadlock;
mod error;
mod group;
mod partitioned;
mod process;
mod progress;
mod protocol;
mod request;
mod slots;
mod status;
mod watch;

pub use buffer::{Buffer, Combine, Side};
pub use channel::{Channel, Message, VecRequest};
pub use comm::Comm;
pub use context::{Context, Plane};
pub use deadlock::{
    ExpectingConnections, allow_sessions, allow_threads, current_call, disregard_other_threads,
    enter, expect_connections,
};
pub use error::{Error, ErrorClass, Result};
pub use group::{Group, Similarity};
pub use muster_rte::{Client, Job};
pub use muster_transport::shm::{Readers, SLOT_BYTES};
pub use muster_transport::{Peer, ProcessName};
pub use partitioned::{PartitionedReceive, PartitionedSend, Partitioning};
pub use process::{
    abort, alone, client, forced_algorithm, idle, introduce, is_forked_child, is_oversubscribed,
    job, me, name_of, node_of, peer_named, process_address, shares_memory, start, stop,
    transport_summary, world,
};
pub use progress::{
    Chore, FloatMode, add_chore, block_on, catch_up, counters, flush, poll_for_ranks, poll_until,
    progress, spawn, spawn_foreground, wait_until,
};
pub use protocol::{CACHE_BYTES, CALL_LIMIT, Counters, Mode, Responder};
pub use request::{Completer, Request};
pub use slots::{SlotCall, SlotGroup, socket_and_cache};
pub use status::Status;
pub use watch::{Failures, RequestId, Watch, wait_for_any};
