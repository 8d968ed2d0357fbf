//! The cost of a send and a receive on one core, without the transfer between caches.
#![allow(missing_docs, reason = "criterion generates a public function")]

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use muster_shm_core::Ring;

fn send_and_receive(criterion: &mut Criterion) {
    let mut ring = Box::new(Ring::<256, 1024>::new());
    for size in [8, 256, 16 << 10] {
        let (source, mut target) = (vec![1; size], vec![0; size]);
        let fill = |out: &mut [u8]| out.copy_from_slice(black_box(&source));
        let mut read = |_, bytes: &[u8]| black_box(&mut target).copy_from_slice(bytes);

        let (mut producer, mut consumer) = ring.split();
        criterion.bench_function(&format!("one producer/{size}"), |bencher| {
            bencher.iter(|| (producer.send([0; 4], size, fill), consumer.receive(&mut read)));
        });
        let (producer, mut consumer) = ring.split_shared();
        criterion.bench_function(&format!("shared/{size}"), |bencher| {
            bencher.iter(|| (producer.send([0; 4], size, fill), consumer.receive(&mut read)));
        });
    }
}

criterion_group!(benches, send_and_receive);
criterion_main!(benches);
