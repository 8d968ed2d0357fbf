//! Packing and unpacking of common layouts, a transport's cell at a time.
#![allow(missing_docs, reason = "criterion generates the public items")]

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use muster_datatype::{Block, Datatype, Field, Order, Primitive, Result, Window};

const CELL: usize = 16 << 10;

fn layouts() -> Result<Vec<(&'static str, Datatype)>> {
    let [int, float, double] = [Primitive::I32, Primitive::F32, Primitive::F64].map(Datatype::from);
    let face = [64, 64, 2].map(|length| Window { size: 64, start: 0, length });
    let particle = Datatype::structure([
        Field { length: 1, displacement: 0, datatype: &int },
        Field { length: 3, displacement: 8, datatype: &double },
    ])?;
    let mut random = fastrand::Rng::with_seed(1);
    let scattered =
        (0..8192).map(|index| Block { length: 1, displacement: 4 * index + random.i64(0..3) });
    Ok(vec![
        ("every_other_double", double.vector(16384, 1, 2)?),
        ("every_third_float", float.vector(16384, 1, 3)?),
        ("three_of_eight_doubles", double.vector(4096, 3, 8)?),
        ("face_of_a_cube", double.subarray(&face, Order::C)?),
        ("structs", particle.contiguous(4096)?),
        ("scattered_doubles", double.indexed(scattered)?),
    ])
}

fn packing(criterion: &mut Criterion) {
    for (name, layout) in layouts().unwrap() {
        let mut memory = vec![1_u8; layout.span(1).unwrap().end as usize];
        let mut cell = vec![0; CELL];
        let offsets = || (0..layout.size()).step_by(CELL);
        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Bytes(layout.size()));
        group.bench_function("pack", |bencher| {
            // SAFETY: `memory` covers the layout's span.
            let mut pack =
                |at| unsafe { layout.pack(memory.as_ptr(), 1, at, black_box(&mut cell)) };
            bencher.iter(|| offsets().for_each(&mut pack));
        });
        group.bench_function("unpack", |bencher| {
            // SAFETY: as above.
            let mut unpack =
                |at| unsafe { layout.unpack(memory.as_mut_ptr(), 1, at, black_box(&cell)) };
            bencher.iter(|| offsets().for_each(&mut unpack));
        });
    }
}

criterion_group!(benches, packing);
criterion_main!(benches);
