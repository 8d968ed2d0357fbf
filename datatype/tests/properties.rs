//! Random types against their naive type maps.

mod model;

use fastrand::Rng;
use model::{TypeMap, random_type};
use muster_datatype::{DataModel, Datatype, Field, Primitive};

fn for_random_types(model: DataModel, check: impl Fn(&mut Rng, &Datatype, &TypeMap)) {
    for seed in 0..1500 {
        // Shown only if the test fails, where the last one is the culprit.
        println!("seed {seed}");
        let mut random = Rng::with_seed(seed);
        let (datatype, map) = random_type(&mut random, model, seed as u32 % 5);
        check(&mut random, &datatype, &map);
    }
}

/// The displacement of each byte of the packed stream.
fn stream(map: &TypeMap, count: u64) -> Vec<i64> {
    let mut whole = TypeMap::default();
    whole.append(map, count, 0);
    whole.data().flat_map(|(at, size)| at..at + size).collect()
}

fn assert_same_layout(datatype: &Datatype, map: &TypeMap) {
    assert_eq!((datatype.lower_bound(), datatype.extent()), (map.bounds().0, map.extent()));
    let (low, high) = map.true_bounds();
    assert_eq!((datatype.true_lower_bound(), datatype.true_extent()), (low, high - low));
    let expected = stream(map, 1);
    assert_eq!(datatype.size(), expected.len() as u64);
    assert!(datatype.runs(1, 0).flat_map(|(at, length)| at..at + length as i64).eq(expected));
}

#[test]
fn bounds_and_layouts_match_in_every_model() {
    for model in [DataModel::Lp64, DataModel::I386, DataModel::External32] {
        for_random_types(model, |_, datatype, map| assert_same_layout(datatype, map));
    }
}

#[test]
fn runs_resume_at_any_byte() {
    for_random_types(DataModel::NATIVE, |random, datatype, map| {
        let count = random.u64(0..4);
        let expected = stream(map, count);
        let offset = random.usize(0..=expected.len());
        let runs = datatype.runs(count, offset as u64).inspect(|&(_, length)| assert!(length > 0));
        let found: Vec<_> = runs.flat_map(|(at, length)| at..at + length as i64).collect();
        assert_eq!(found, expected[offset..]);

        assert_eq!(datatype.is_ascending(count), expected.is_sorted_by(|a, b| a < b));
        let contiguous = expected.windows(2).all(|pair| pair[1] == pair[0] + 1);
        assert_eq!(datatype.run(count).is_some(), contiguous);
        if let (Some(run), Some(&first)) = (datatype.run(count), expected.first()) {
            assert_eq!(run, (first, expected.len() as u64));
        }
        let bounds = expected.iter().min().zip(expected.iter().max());
        assert_eq!(datatype.span(count), Some(bounds.map_or(0..0, |(&low, &high)| low..high + 1)));
    });
}

/// `stream` has the displacement of each packed byte.
fn check_packing(random: &mut Rng, datatype: &Datatype, count: u64, stream: &[i64]) {
    let span = datatype.span(count).unwrap();
    let indices: Vec<_> = stream.iter().map(|at| (at - span.start) as usize).collect();
    let mut memory = vec![0; (span.end - span.start) as usize];
    random.fill(&mut memory);
    let mut packed = vec![0; indices.len()];
    let piece = random.choice([1, 7, 100, 1000, 5000, 1 << 20]).unwrap();

    let base = memory.as_ptr().wrapping_offset(-span.start as isize);
    for (index, part) in packed.chunks_mut(piece).enumerate() {
        // SAFETY: `memory` is the type's span.
        unsafe { datatype.pack(base, count, (index * piece) as u64, part) };
    }
    assert!(packed.iter().eq(indices.iter().map(|&index| &memory[index])));

    random.fill(&mut packed);
    let mut expected = memory.clone();
    indices.iter().zip(&packed).for_each(|(&index, &byte)| expected[index] = byte);
    let base = memory.as_mut_ptr().wrapping_offset(-span.start as isize);
    for (index, part) in packed.chunks(piece).enumerate() {
        // SAFETY: as above.
        unsafe { datatype.unpack(base, count, (index * piece) as u64, part) };
    }
    assert!(memory == expected);
}

#[test]
fn packing_in_pieces_moves_exactly_the_type_map() {
    for_random_types(DataModel::NATIVE, |random, datatype, map| {
        let count = random.u64(1..if datatype.size() < 100 { 70 } else { 4 });
        check_packing(random, datatype, count, &stream(map, count));
    });
}

#[test]
fn neighbouring_columns_are_packed_in_order() {
    for seed in 0..200 {
        println!("seed {seed}");
        let mut random = Rng::with_seed(seed);
        let (size, rows) = (random.choice([1, 4, 8, 16, 24]).unwrap(), random.i64(15..40));
        let (columns, mut sign) = (random.i64(1..20), || random.choice([1, -1]).unwrap());
        let (across, down) = (sign() * size, sign() * (20 * size).max(128));
        let column =
            Datatype::from(Primitive::Byte).hvector(rows as u64, size as u64, down).unwrap();
        let origins = (0..columns).flat_map(|x| (0..rows).map(move |y| x * across + y * down));
        let stream: Vec<_> = origins.flat_map(|at| at..at + size).collect();
        check_packing(&mut random, &column.resized(0, across).unwrap(), columns as u64, &stream);
        // In a struct, other bytes follow the columns.
        let (matrix, byte) =
            (column.hvector(columns as u64, 1, across).unwrap(), Primitive::Byte.into());
        let field = |displacement, datatype| Field { length: 1, displacement, datatype };
        let both = Datatype::structure([field(0, &matrix), field(20_000, &byte)]).unwrap();
        check_packing(&mut random, &both, 1, &[&stream[..], &[20_000]].concat());
    }
}

#[test]
fn signatures_and_element_counts_match() {
    for_random_types(DataModel::NATIVE, |random, datatype, map| {
        let signature =
            datatype.signature(2).flat_map(|(primitive, count)| vec![primitive; count as usize]);
        assert!(signature.eq(map.signature.repeat(2)));
        let first = map.signature.first().copied();
        let uniform = first.filter(|&first| map.signature.iter().all(|&other| other == first));
        assert_eq!(datatype.uniform_primitive(), uniform);

        let mut boundaries = vec![0];
        for (_, size) in map.data().chain(map.data()) {
            boundaries.push(boundaries.last().unwrap() + size as u64);
        }
        for _ in 0..20 {
            let elements = random.usize(0..boundaries.len());
            assert_eq!(datatype.bytes_in(elements as u64), Some(boundaries[elements]));
            for bytes in [boundaries[elements], random.u64(0..=2 * datatype.size())] {
                let expected = boundaries.binary_search(&bytes).ok().map(|index| index as u64);
                assert_eq!(datatype.elements_in(bytes), expected);
            }
        }
    });
}

#[test]
fn encodings_round_trip_and_damaged_ones_do_no_harm() {
    for_random_types(DataModel::I386, |random, datatype, map| {
        let mut encoded = datatype.encode();
        let decoded = Datatype::decode(&encoded).unwrap();
        assert_same_layout(&decoded, map);
        assert_eq!(decoded.encode(), encoded);
        assert!(Datatype::decode(&encoded[..encoded.len() - 1]).is_err());

        for _ in 0..8 {
            let word = random.choice([0, 1, 7, 1 << 31, 1 << 62, i64::MAX, i64::MIN, -1]).unwrap();
            let at = 8 * random.usize(0..encoded.len() / 8);
            encoded[at..at + 8].copy_from_slice(&word.to_le_bytes());
            let Ok(damaged) = Datatype::decode(&encoded) else { continue };
            let span = damaged.span(1).unwrap();
            for (at, length) in damaged.runs(1, damaged.size() / 2).take(50) {
                assert!(span.start <= at && at + length as i64 <= span.end);
            }
        }
    });
}

#[test]
fn external32_is_stable_after_one_round_trip() {
    for_random_types(DataModel::NATIVE, |random, datatype, map| {
        let size =
            map.signature.iter().map(|primitive| 2 * primitive.size(DataModel::External32)).sum();
        assert_eq!(datatype.external32_size(2), Some(size));
        assert_eq!(2 * datatype.in_model(DataModel::External32).unwrap().size(), size);

        let import = |external: &[u8]| {
            let mut native = Vec::new();
            let length = datatype.from_external32(2, external, |offset, part| {
                assert_eq!(offset, native.len() as u64);
                native.extend(part);
            });
            assert_eq!(length, 2 * datatype.size());
            native
        };
        let mut external = vec![0; size as usize];
        random.fill(&mut external);
        let native: Vec<u8> = import(&external);
        external.fill(0);
        let read = |offset, part: &mut [u8]| {
            part.copy_from_slice(&native[offset as usize..][..part.len()])
        };
        datatype.to_external32(2, read, &mut external);
        assert!(import(&external) == native);
    });
}
