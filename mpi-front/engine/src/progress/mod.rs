//! Drives the protocol: the lock, the transports, waiting, tasks and the helper thread.

mod engine;
mod faults;
mod helper;
mod home_cpu;
mod lock;
mod observer;
mod sleep;
mod slot_waits;
mod task;
mod transports;
mod wait;

pub use engine::counters;
pub(crate) use engine::{Engine, LOCK, Locked, engine, with_engine};
pub(crate) use helper::Helper;
pub use helper::{Chore, add_chore};
pub(crate) use home_cpu::HomeCpu;
pub use lock::SystemThreads;
pub(crate) use observer::{Observer, Subject, WaitState};
pub(crate) use slot_waits::{start_slot_wait, wait_for_slot};
pub use task::block_on;
pub(crate) use task::{poll_request, start_task};
pub(crate) use transports::Transports;
pub(crate) use wait::{
    after_progress, end_turn, poll_for_target, test, wait_for_answer, wait_for_message,
    wait_for_request, wait_for_request_or_failure, wait_for_target, wait_unposted,
};
pub use wait::{catch_up, flush, poll_for_ranks, poll_until, progress, wait_until};
