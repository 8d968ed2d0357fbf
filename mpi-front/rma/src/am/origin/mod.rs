//! The origin's side.
//!
//! `issue` turns operations into commands in the target's `queue`. `flush` sends the batch, and
//! waits for the reply that completes it; `call` is its fast path. `locks` opens and closes
//! passive-target epochs. `one_sided` has the puts and gets that use remote memory instead.

mod call;
mod flush;
mod issue;
mod locks;
mod one_sided;
mod queue;
mod queues;

pub use self::flush::Ranks;
pub use self::queue::{Flush, INLINE_LIMIT};
pub(super) use self::queues::TargetQueues;

/// In place of a rank, in `ActiveMessages::batched_for`.
pub(super) const NOBODY: u32 = u32::MAX;
const SEVERAL: u32 = u32::MAX - 1;
