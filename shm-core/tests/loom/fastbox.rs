//! Granting and revoking a fastbox, beside a shared queue.

use loom::sync::Arc;
use loom::thread;
use muster_shm_core::{Consumer, FastboxReader, FastboxWriter, Lease, Ring, SharedProducer};

use crate::{check, until};

type Reader<'a> = FastboxReader<'a, 4, 4>;
type Writer<'a> = FastboxWriter<'a, 4, 4>;

#[derive(Default)]
struct Shared {
    queue: Ring<4, 4>,
    ring: Ring<4, 4>,
    lease: Lease,
}

impl Shared {
    fn enqueue(&self, serial: u32) {
        // SAFETY: the queue has shared producers only.
        unsafe { SharedProducer::attach(&self.queue) }.send([serial; 4], 0, |_| ()).unwrap();
    }

    fn accept(&self, sender: u16) -> Option<Writer<'_>> {
        // SAFETY: each sender is one thread, which accepts once.
        unsafe { Writer::accept(&self.ring, &self.lease, sender) }
    }

    fn grant(&self, sender: u16, dequeued: u32) -> Reader<'_> {
        // SAFETY: the tests grant again only after a release.
        unsafe { Reader::grant(&self.ring, &self.lease, sender, dequeued) }
    }
}

fn send(writer: &mut Writer<'_>, serial: u32) {
    until(|| writer.send([serial; 4], 64, |out| out.fill(serial as u8)).ok());
}

fn serial(cell_header: [u32; 4], payload: &[u8]) -> u32 {
    assert!(payload.iter().all(|&byte| u32::from(byte) == cell_header[0]));
    cell_header[0]
}

/// Polls both rings until `count` messages of the one sender have come, and checks their order.
fn receive_in_order(shared: &Shared, reader: &mut Reader<'_>, count: u32) {
    // SAFETY: the only consumer.
    let mut queue = unsafe { Consumer::attach(&shared.queue) };
    let mut received = Vec::new();
    while received.len() < count as usize {
        until(|| {
            let queued = queue.receive(|cell_header, _| {
                reader.drain_before_queued(|header, bytes| received.push(serial(header, bytes)));
                received.push(cell_header[0]);
            });
            queued
                .map(drop)
                .or_else(|| reader.receive(serial).map(|taken| received.extend(taken.value)))
        });
    }
    assert_eq!(received, Vec::from_iter(0..count));
}

#[test]
fn order_holds_across_a_grant_and_a_release() {
    check(|| {
        let shared = Arc::<Shared>::default();
        let theirs = shared.clone();
        let sender = thread::spawn(move || {
            theirs.enqueue(0);
            let mut writer = until(|| theirs.accept(0));
            writer.mark(1).unwrap();
            send(&mut writer, 1);
            writer.release();
            theirs.enqueue(2);
        });
        let mut reader = shared.grant(0, 0);
        receive_in_order(&shared, &mut reader, 3);
        assert!(reader.is_released());
        sender.join().unwrap();
    });
}

#[test]
fn order_holds_when_a_message_overflows_into_the_queue() {
    check(|| {
        let shared = Arc::<Shared>::default();
        let mut reader = shared.grant(0, 0);
        let theirs = shared.clone();
        let sender = thread::spawn(move || {
            let mut writer = theirs.accept(0).unwrap();
            writer.mark(0).unwrap();
            send(&mut writer, 0);
            theirs.enqueue(1);
            writer.mark(1).unwrap();
            send(&mut writer, 2);
        });
        receive_in_order(&shared, &mut reader, 3);
        sender.join().unwrap();
    });
}

#[test]
fn a_released_fastbox_loses_nothing_and_serves_the_next_sender() {
    check(|| {
        let shared = Arc::<Shared>::default();
        let theirs = shared.clone();
        // The second sender writes the cells that the first has used.
        let first = thread::spawn(move || {
            let mut writer = until(|| theirs.accept(0));
            writer.mark(0).unwrap();
            send(&mut writer, 1);
            send(&mut writer, 2);
            writer.release();
        });
        let (mut reader, mut received) = (shared.grant(0, 0), Vec::new());
        while !reader.is_released() {
            match reader.receive(serial) {
                Some(taken) => received.extend(taken.value),
                None => thread::yield_now(),
            }
        }
        assert_eq!(received, [1, 2]);
        let theirs = shared.clone();
        let second = thread::spawn(move || {
            let mut writer = until(|| theirs.accept(1));
            writer.mark(7).unwrap();
            send(&mut writer, 3);
        });
        let mut reader = shared.grant(1, 7);
        assert_eq!(until(|| reader.receive(serial)).value, None);
        assert_eq!(until(|| reader.receive(serial)).value, Some(3));
        [first, second].into_iter().for_each(|sender| sender.join().unwrap());
    });
}
