//! Any arguments give a datatype or an error. A datatype survives encoding, and packs and unpacks
//! exactly the bytes of its runs, from any offset.
#![no_main]

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use muster_datatype::{
    Block, DataModel, Datatype, Dimension, Distribution, Field, Order, Primitive, Window,
};

/// Types that need more memory than this are built, but not packed.
const MOST_BYTES: u64 = 4096;

/// Mostly small, so that types stay packable, but also any value.
fn number(u: &mut Unstructured) -> Result<i64> {
    Ok(match u.arbitrary::<i8>()? {
        i8::MIN => u.arbitrary()?,
        i8::MAX => i64::MAX >> u.int_in_range(0..=40)?,
        small => i64::from(small) % 24,
    })
}

fn count(u: &mut Unstructured) -> Result<u64> {
    let number = number(u)?;
    Ok(if (-24..0).contains(&number) { number.unsigned_abs() % 4 } else { number as u64 })
}

fn several<T>(
    u: &mut Unstructured,
    mut one: impl FnMut(&mut Unstructured) -> Result<T>,
) -> Result<Vec<T>> {
    (0..u.int_in_range(0..=4)?).map(|_| one(u)).collect()
}

fn block(u: &mut Unstructured) -> Result<Block> {
    Ok(Block { length: count(u)?, displacement: number(u)? })
}

fn dimension(u: &mut Unstructured) -> Result<Dimension> {
    let block = u.arbitrary::<bool>()?.then_some(count(u)?);
    let choices = [Distribution::Block(block), Distribution::Cyclic(block), Distribution::None];
    Ok(Dimension { size: count(u)?, distribution: *u.choose(&choices)?, processes: count(u)? })
}

fn derive(u: &mut Unstructured, types: &[Datatype]) -> Result<Option<Datatype>> {
    let item = u.choose(types)?;
    let order = |u: &mut Unstructured| u.choose(&[Order::C, Order::Fortran]).copied();
    let window =
        |u: &mut Unstructured| Ok(Window { size: count(u)?, start: count(u)?, length: count(u)? });
    let field = |u: &mut Unstructured| {
        Ok(Field { length: count(u)?, displacement: number(u)?, datatype: u.choose(types)? })
    };
    let derived = match u.int_in_range(0..=9)? {
        0 => item.contiguous(count(u)?),
        1 => item.vector(count(u)?, count(u)?, number(u)?),
        2 => item.hvector(count(u)?, count(u)?, number(u)?),
        3 => item.indexed(several(u, block)?),
        4 => item.hindexed(several(u, block)?),
        5 => Datatype::structure(several(u, field)?),
        6 => item.resized(number(u)?, number(u)?),
        7 => item.subarray(&several(u, window)?, order(u)?),
        8 => item.darray(count(u)?, &several(u, dimension)?, order(u)?),
        _ => Ok(Datatype::primitive(*u.choose(Primitive::ALL)?, DataModel::NATIVE)),
    };
    Ok(derived.ok())
}

fn measures(datatype: &Datatype) -> impl PartialEq + std::fmt::Debug {
    let bounds = [datatype.lower_bound(), datatype.extent(), datatype.true_lower_bound()];
    (datatype.size(), bounds, datatype.true_extent())
}

fn check_packing(datatype: &Datatype, count: u64, cut: usize) {
    let (Some(size), Some(span)) = (datatype.packed_size(count), datatype.span(count)) else {
        return;
    };
    let len = span.end.abs_diff(span.start);
    if size > MOST_BYTES || len > MOST_BYTES {
        return;
    }
    let places: Vec<usize> = (datatype.runs(count, 0))
        .flat_map(|(start, len)| (0..len as i64).map(move |index| start + index))
        .map(|place| (place - span.start) as usize)
        .collect();
    assert_eq!(places.len() as u64, size);
    let memory: Vec<u8> = (0..len).map(|index| (index % 251) as u8 + 1).collect();
    let (mut packed, mut copy) = (vec![0; places.len()], vec![0; memory.len()]);
    let cut = cut % (packed.len() + 1);
    let shift = span.start.wrapping_neg() as isize;
    for piece in [cut..packed.len(), 0..cut] {
        let offset = piece.start as u64;
        // SAFETY: both buffers cover the type's span, and the piece lies inside its stream.
        unsafe {
            let piece = &mut packed[piece];
            datatype.pack(memory.as_ptr().wrapping_offset(shift), count, offset, piece);
            datatype.unpack(copy.as_mut_ptr().wrapping_offset(shift), count, offset, piece);
        }
    }
    assert!(packed.iter().eq(places.iter().map(|&place| &memory[place])));
    let mut expected = vec![0; memory.len()];
    places.iter().for_each(|&place| expected[place] = memory[place]);
    assert_eq!(copy, expected);
}

fn check(datatype: &Datatype, cut: usize) {
    let decoded = Datatype::decode(&datatype.encode()).unwrap();
    assert_eq!(measures(&decoded), measures(datatype));
    assert!(decoded.runs(1, 0).take(50).eq(datatype.runs(1, 0).take(50)));
    check_packing(datatype, 1, cut);
    check_packing(datatype, 3, cut);
}

fn construct(u: &mut Unstructured) -> Result<()> {
    let cut = u.arbitrary::<u16>()?.into();
    let mut types = vec![Primitive::U8.into(), Datatype::lower_marker(), Datatype::upper_marker()];
    while !u.is_empty() && types.len() < 16 {
        let derived = derive(u, &types)?;
        types.extend(derived.inspect(|datatype| check(datatype, cut)));
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(datatype) = Datatype::decode(bytes) {
        check(&datatype, bytes.len());
    }
    let _ = construct(&mut Unstructured::new(bytes));
});
