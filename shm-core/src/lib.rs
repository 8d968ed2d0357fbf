//! Message rings, locks and wake-up flags for shared memory, with no allocator and no operating system.
//!
//! Every type that processes share is `repr(C)`, fixed-width, free of pointers and valid when
//! zeroed, so processes of any word size can map it at any address.
//!
//! ```
//! use muster_shm_core::Ring;
//!
//! let mut ring = Ring::<8, 16>::new();
//! let (mut producer, mut consumer) = ring.split();
//! producer.send([7, 0, 0, 0], 5, |out| out.copy_from_slice(b"hello")).unwrap();
//! let received = consumer.receive(|envelope, payload| (envelope[0], payload == b"hello"));
//! assert_eq!(received.map(|taken| taken.value), Some((7, true)));
//! ```

#![no_std]

mod biased;
mod consumer;
mod counters;
mod fair;
mod position;
mod producer;
mod ring;
mod slots;
mod spin;
mod sync;
mod trays;
mod wake;

pub use biased::{BiasedGuard, BiasedLock, Threads};
pub use consumer::{Consumer, Taken};
pub use counters::{Grants, Latch};
pub use fair::{FairLock, LockMode, Ticket, Turn};
pub use producer::{Full, Producer, SharedProducer};
pub use ring::{Envelope, INLINE_BYTES, LINE_BYTES, Ring};
pub use slots::{Awaited, Slot, SlotGroup};
pub use spin::SpinLock;
pub use trays::{Hand, Room, TRAY_BYTES, Trays};
pub use wake::WakeFlag;
