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
//! let received = consumer.receive(|cell_header, payload| (cell_header[0], payload == b"hello"));
//! assert_eq!(received.map(|taken| taken.value), Some((7, true)));
//! ```

#![no_std]

mod biased;
mod bounce_buffers;
mod claims;
mod consumer;
mod fair;
mod fastbox;
mod latch;
mod position;
mod producer;
mod ring;
mod slots;
mod spin;
mod sync;
mod wake;

pub use biased::{BiasedGuard, BiasedLock, Threads};
pub use bounce_buffers::{BOUNCE_BUFFER_BYTES, BounceBuffers, OwnershipMask, Room};
pub use claims::{Claims, Reservation};
pub use consumer::{Consumer, Taken};
pub use fair::{FairLock, LockMode, Ticket, Turn};
pub use fastbox::{FASTBOX_MARKER, FastboxReader, FastboxWriter, Lease};
pub use latch::Latch;
pub use producer::{Full, Producer, SharedProducer};
pub use ring::{CellHeader, INLINE_BYTES, LINE_BYTES, Ring};
pub use slots::{Awaited, SlotData, SlotHeaders, SlotWriter, Step};
pub use spin::{RobustLock, SpinLock};
pub use wake::{WaiterSet, WakeFlag};

/// The earlier name of [`BounceBuffers`].
#[deprecated = "renamed to `BounceBuffers`"]
pub type Trays = BounceBuffers;
/// The earlier name of [`OwnershipMask`].
#[deprecated = "renamed to `OwnershipMask`"]
pub type Hand<'a> = OwnershipMask<'a>;
/// The earlier name of [`CellHeader`].
#[deprecated = "renamed to `CellHeader`"]
pub type Envelope = CellHeader;
/// The earlier name of [`BOUNCE_BUFFER_BYTES`].
#[deprecated = "renamed to `BOUNCE_BUFFER_BYTES`"]
pub const TRAY_BYTES: usize = BOUNCE_BUFFER_BYTES;
