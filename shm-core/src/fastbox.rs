//! A fastbox: a single-producer ring that a receiver leases to one sender at a time.
//!
//! Every sender can also use the receiver's shared queue, and its messages stay in order however it
//! switches between the two:
//!
//! - Both sides count the sender's messages in the shared queue.
//! - Before the sender starts or returns to using the fastbox, it writes its count there as a
//!   marker. The receiver does not pass the marker until its own count is the same.
//! - Before the receiver takes a message from the shared queue, it drains that sender's fastbox.
//!
//! Revocation is cooperative, so that a send needs no fence. The receiver asks for the fastbox by
//! some message, the sender releases the lease, and the receiver reads what is left.

use crate::position::Position;
use crate::sync::{AtomicU32, Ordering};
use crate::{CellHeader, Consumer, Full, Producer, Ring, Taken};

/// The first word of a marker's header. No message in a fastbox may begin with it.
pub const FASTBOX_MARKER: u32 = u32::MAX;

/// Which sender may write to a fastbox. In zeroed memory, none may.
#[derive(Default)]
#[repr(transparent)]
pub struct Lease(AtomicU32);

impl Lease {
    /// Whether `sender` may [`accept`](FastboxWriter::accept) the fastbox, or has done so.
    #[inline]
    pub fn is_held_by(&self, sender: u16) -> bool {
        // Acquire: pairs with the Release in `FastboxReader::grant`.
        self.0.load(Ordering::Acquire) == u32::from(sender) + 1
    }
}

/// The sending end of a fastbox, for the length of one lease.
pub struct FastboxWriter<'a, const CELLS: usize, const LINES: usize> {
    producer: Producer<'a, CELLS, LINES>,
    lease: &'a Lease,
}

impl<'a, const CELLS: usize, const LINES: usize> FastboxWriter<'a, CELLS, LINES> {
    /// The writer, if the fastbox is leased to `sender`. Call [`mark`](Self::mark) before sending.
    ///
    /// # Safety
    /// `lease` is that of `ring`. Only the caller goes by `sender`, and it has no writer for `ring`.
    #[inline]
    pub unsafe fn accept(
        ring: &'a Ring<CELLS, LINES>,
        lease: &'a Lease,
        sender: u16,
    ) -> Option<Self> {
        // SAFETY: the last lease has ended with the ring empty, and this one is the caller's.
        let producer = lease.is_held_by(sender).then(|| unsafe { Producer::resume(ring) })?;
        Some(Self { producer, lease })
    }

    /// Orders what follows after the `enqueued` messages that this sender has ever put in the
    /// shared queue. The count wraps.
    pub fn mark(&mut self, enqueued: u32) -> Result<(), Full> {
        self.producer.send([FASTBOX_MARKER, enqueued, 0, 0], 0, |_| ())
    }

    /// As [`Producer::send`].
    #[inline(always)]
    pub fn send(
        &mut self,
        cell_header: CellHeader,
        size: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<(), Full> {
        debug_assert_ne!(cell_header[0], FASTBOX_MARKER);
        self.producer.send(cell_header, size, fill)
    }

    /// As [`Producer::prepare`].
    #[inline(always)]
    pub fn prepare(&self) {
        self.producer.prepare();
    }

    /// As [`Producer::request_wake`].
    pub fn request_wake(&self) {
        self.producer.request_wake();
    }

    /// Ends the lease. What has been sent still arrives.
    pub fn release(self) {
        // Release: pairs with the Acquire in `FastboxReader::is_released`.
        self.lease.0.store(0, Ordering::Release);
    }
}

/// The receiving end of a fastbox, for the length of one lease.
pub struct FastboxReader<'a, const CELLS: usize, const LINES: usize> {
    consumer: Consumer<'a, CELLS, LINES>,
    lease: &'a Lease,
    /// The sender's messages that have been taken from the shared queue.
    dequeued: u32,
    measured: Position<CELLS, LINES>,
}

impl<'a, const CELLS: usize, const LINES: usize> FastboxReader<'a, CELLS, LINES> {
    /// Leases the fastbox to `sender`, of whose messages `dequeued` have ever been taken from the
    /// shared queue. A sender holds at most one of a receiver's fastboxes.
    ///
    /// # Safety
    /// `lease` is that of `ring`, which has no ends but those of this module. Any earlier reader was
    /// dropped after it said [`is_released`](Self::is_released).
    pub unsafe fn grant(
        ring: &'a Ring<CELLS, LINES>,
        lease: &'a Lease,
        sender: u16,
        dequeued: u32,
    ) -> Self {
        // SAFETY: the caller vouches that the last consumer has gone.
        let consumer = unsafe { Consumer::resume(ring) };
        // Release: pairs with the Acquire in `Lease::is_held_by`.
        lease.0.store(u32::from(sender) + 1, Ordering::Release);
        Self { measured: consumer.position(), consumer, lease, dequeued }
    }

    /// Whether a message or a marker waits.
    #[inline(always)]
    pub fn is_ready(&self) -> bool {
        self.consumer.is_ready()
    }

    /// As [`Consumer::receive`], but stops at a marker until the shared queue has caught up.
    /// A marker that is passed has no value.
    #[inline(always)]
    pub fn receive<R>(
        &mut self,
        read: impl FnOnce(CellHeader, &[u8]) -> R,
    ) -> Option<Taken<Option<R>>> {
        let [first, enqueued, ..] = self.consumer.peek()?;
        if first == FASTBOX_MARKER {
            return self.pass_marker(enqueued);
        }
        // SAFETY: `peek` has found a message.
        let Taken { value, wake_producers } = unsafe { self.consumer.take(read) };
        Some(Taken { value: Some(value), wake_producers })
    }

    #[cold]
    fn pass_marker<R>(&mut self, enqueued: u32) -> Option<Taken<Option<R>>> {
        (enqueued == self.dequeued).then(|| self.consumer.receive(|_, _| None))?
    }

    /// Reads all that precedes the sender's next message in the shared queue. Call it once for each
    /// such message, after finding it there. True if the sender may be waiting for room.
    pub fn drain_before_queued(&mut self, mut read: impl FnMut(CellHeader, &[u8])) -> bool {
        let mut wake_producer = false;
        while let Some(taken) = self.receive(&mut read) {
            wake_producer |= taken.wake_producers;
        }
        self.dequeued = self.dequeued.wrapping_add(1);
        wake_producer
    }

    /// Ends the lease of a sender that has died, and drops what is unread.
    ///
    /// # Safety
    /// The sender will never run again, and all that it did has happened before this call.
    pub unsafe fn evict(&mut self) {
        while self.consumer.receive(|_, _| ()).is_some() {}
        self.lease.0.store(0, Ordering::Release);
    }

    /// Whether the sender has ended the lease, and all that it sent has been read.
    pub fn is_released(&self) -> bool {
        // Acquire: pairs with the Release in `FastboxWriter::release`.
        self.lease.0.load(Ordering::Acquire) == 0 && !self.consumer.is_ready()
    }

    /// Roughly how many cache lines have been read since the last call.
    pub fn take_line_count(&mut self) -> u32 {
        let now = self.consumer.position();
        now.lines_since(core::mem::replace(&mut self.measured, now))
    }
}
