//! Reduction kernels on operands in the first-level cache, for each instruction set.
#![allow(missing_docs, reason = "criterion generates the public items")]

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use muster_datatype::Primitive;
use muster_reduce::{InstructionSet, Kernel, Op};

const BYTES: usize = 12 << 10;

fn kernels(criterion: &mut Criterion) {
    let cases = [
        (Op::Sum, Primitive::F64),
        (Op::Max, Primitive::F32),
        (Op::Min, Primitive::I64),
        (Op::LogicalOr, Primitive::I32),
        (Op::BitXor, Primitive::Byte),
        (Op::Product, Primitive::ComplexF64),
        (Op::MaxLocation, Primitive::DoubleInt),
    ];
    for (op, primitive) in cases {
        let mut group = criterion.benchmark_group(format!("{op:?} {primitive:?}"));
        group.throughput(Throughput::Bytes(BYTES as u64));
        for set in InstructionSet::available() {
            let kernel = Kernel::find_for(set, op, primitive).unwrap();
            let [left, mut right, mut out] = [0; 3].map(|zero| vec![zero; BYTES]);
            group.bench_function(format!("{set:?}"), |bencher| {
                bencher.iter(|| kernel.apply(black_box(&left), black_box(&mut right)));
            });
            group.bench_function(format!("{set:?} apart"), |bencher| {
                bencher.iter(|| kernel.apply_to(&left, &right, black_box(&mut out)));
            });
        }
    }
}

criterion_group!(benches, kernels);
criterion_main!(benches);
