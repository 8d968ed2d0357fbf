//! Matching 4,096 messages in their order, and against it.
#![allow(missing_docs, reason = "criterion generates a public function")]

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use muster_matching::{Envelope, Pattern, Posted, Unexpected};

const DEPTH: i32 = 4096;

fn deep_queues(criterion: &mut Criterion) {
    let envelope = |tag| Envelope { context: 0, source: 1, tag };
    let pattern = |tag| Pattern::new(0, Some(1), Some(tag));
    let orders: [(_, Vec<_>); 2] =
        [("in order", (0..DEPTH).collect()), ("reversed", (0..DEPTH).rev().collect())];
    for (name, tags) in orders {
        let mut posted = Posted::default();
        criterion.bench_function(&format!("posted/{name}"), |bencher| {
            bencher.iter(|| {
                (0..DEPTH).for_each(|tag| posted.push(pattern(tag), tag));
                tags.iter().for_each(|&tag| _ = black_box(posted.take(envelope(tag))));
            });
        });
        let mut unexpected = Unexpected::default();
        criterion.bench_function(&format!("unexpected/{name}"), |bencher| {
            bencher.iter(|| {
                (0..DEPTH).for_each(|tag| unexpected.push(envelope(tag), tag));
                tags.iter().for_each(|&tag| _ = black_box(unexpected.take(pattern(tag))));
            });
        });
    }
}

criterion_group!(benches, deep_queues);
criterion_main!(benches);
