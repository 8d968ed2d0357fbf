//! Three threads report to one receive queue, whose owner sleeps while it is empty.

use std::thread;

use muster_shm_core::{Ring, WakeFlag};

fn main() {
    let mut ring = Ring::<16, 64>::new();
    let (producer, mut consumer) = ring.split_shared();
    let (asleep, owner) = (&WakeFlag::new(), &thread::current());

    thread::scope(|scope| {
        for worker in 0..3 {
            scope.spawn(move || {
                let text =
                    format!("the sum up to {worker}00 is {}", (0..=worker * 100).sum::<u32>());
                let fill = |out: &mut [u8]| out.copy_from_slice(text.as_bytes());
                producer
                    .send([worker, 0, 0, 0], text.len(), fill)
                    .expect("16 cells hold 3 messages");
                if asleep.claim() {
                    owner.unpark();
                }
            });
        }
        for _ in 0..3 {
            while !consumer.is_ready() {
                asleep.raise();
                if !consumer.is_ready() {
                    thread::park();
                }
            }
            consumer.receive(|[worker, ..], text| {
                println!("worker {worker}: {}", String::from_utf8_lossy(text));
            });
        }
    });
}
