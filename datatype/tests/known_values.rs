//! Values that the standard or a C compiler fixes, and the limits.

use muster_datatype::Primitive::*;
use muster_datatype::{
    Block, DataModel, Datatype, Dimension, Distribution, Error, Field, Order, Primitive, Window,
};

fn field(displacement: i64, datatype: &Datatype) -> Field<'_> {
    Field { length: 1, displacement, datatype }
}

fn export(primitive: Primitive, native: &[u8]) -> Vec<u8> {
    let mut external = vec![0; primitive.size(DataModel::External32) as usize];
    Datatype::from(primitive).to_external32(
        1,
        |_, part| part.copy_from_slice(native),
        &mut external,
    );
    external
}

fn import(primitive: Primitive, external: &[u8]) -> Vec<u8> {
    let mut native = Vec::new();
    Datatype::from(primitive).from_external32(1, external, |_, part| native.extend(part));
    native
}

#[test]
fn resizing_lets_elements_overlap() {
    let overlapping = Datatype::from(I32).contiguous(4).unwrap().resized(0, 4).unwrap();
    let runs: Vec<_> = overlapping.contiguous(2).unwrap().runs(1, 0).collect();
    assert_eq!(runs, [(0, 16), (4, 16)]);
}

#[test]
fn an_empty_block_leaves_no_trace() {
    let empty = Datatype::from(I32).indexed([Block { length: 0, displacement: 5 }]).unwrap();
    assert_eq!((empty.size(), empty.lower_bound(), empty.extent()), (0, 0, 0));
}

#[test]
fn markers_set_the_bounds_of_a_struct() {
    let (lower, int, upper) =
        (Datatype::lower_marker(), Datatype::from(I32), Datatype::upper_marker());
    let marked =
        Datatype::structure([field(-3, &lower), field(0, &int), field(6, &upper)]).unwrap();
    let pair = marked.contiguous(2).unwrap();
    assert_eq!((pair.lower_bound(), pair.extent(), pair.true_extent()), (-3, 18, 13));
}

#[test]
fn a_type_covers_the_padding_of_a_misaligned_item() {
    let pair = Datatype::primitive(Primitive::DoubleInt, DataModel::Lp64);
    assert_eq!(pair.hvector(2, 1, 17).unwrap().extent(), 40);
}

#[test]
fn padding_follows_the_data_model() {
    let extents = |model| {
        [DoubleInt, LongInt, ShortInt, LongDoubleInt, ComplexLongDouble]
            .map(|primitive| Datatype::primitive(primitive, model).extent())
    };
    assert_eq!(extents(DataModel::Lp64), [16, 16, 8, 32, 32]);
    assert_eq!(extents(DataModel::AppleArm64), [16, 16, 8, 16, 16]);
    assert_eq!(extents(DataModel::I386), [12, 8, 8, 16, 24]);
    assert_eq!(extents(DataModel::External32), [12, 8, 6, 20, 32]);
}

#[test]
fn another_model_scales_extents_but_not_bytes() {
    let long = Datatype::primitive(Long, DataModel::Lp64);
    let external = |datatype: Datatype| datatype.in_model(DataModel::External32).unwrap().extent();
    assert_eq!(external(long.vector(2, 1, 3).unwrap()), 16);
    assert_eq!(external(long.hvector(2, 1, 24).unwrap()), 28);
}

#[test]
fn fortran_kinds_are_the_smallest_that_suffice() {
    assert_eq!([2, 3, 9, 10].map(Primitive::fortran_integer), [I8, I16, I32, I64].map(Some));
    assert_eq!(Primitive::fortran_integer(39), None);
    assert_eq!(Primitive::fortran_real(6, 38), Some(F64));
    assert_eq!(Primitive::fortran_complex(33, 0), Some(ComplexF128));
    assert_eq!(Primitive::fortran_real(34, 0), None);
}

#[test]
fn external32_is_big_endian_with_fixed_widths() {
    assert_eq!(export(F64, &1.5_f64.to_ne_bytes()), 1.5_f64.to_be_bytes());
    assert_eq!(export(Long, &(-2_isize).to_ne_bytes()), [255, 255, 255, 254]);
    assert_eq!(import(Long, &[255, 255, 255, 254]), (-2_isize).to_ne_bytes());
    assert_eq!(import(UnsignedLong, &[255; 4]), 0xffff_ffff_usize.to_ne_bytes());
    assert_eq!(export(Address, &(-2_isize).to_ne_bytes()), (-2_i64).to_be_bytes());
    assert_eq!(export(WideChar, &0x20ac_u32.to_ne_bytes()), [0x20, 0xac]);
    let pair = [&1_i16.to_ne_bytes()[..], &2_i32.to_ne_bytes()].concat();
    assert_eq!(export(ShortInt, &pair), [0, 1, 0, 0, 0, 2]);
}

#[test]
#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
fn long_double_travels_as_binary128() {
    let native =
        |bits: u128| bits.to_le_bytes()[..LongDouble.size(DataModel::NATIVE) as usize].to_vec();
    let from = |bits: u128| import(LongDouble, &bits.to_be_bytes());
    let (one, half_step) = (0x3fff << 112, 1 << 48);
    assert_eq!(
        export(LongDouble, &native(0xbfff_c000 << 48)),
        (0xbfff_8000_u128 << 96).to_be_bytes()
    );
    assert_eq!(from(one + half_step), native(0x3fff_8000 << 48));
    assert_eq!(from(one + 3 * half_step), native((0x3fff_8000 << 48) + 2));
    assert_eq!(from(one - 1), native(0x3fff_8000 << 48));
    assert_eq!(from(0x7fff << 112), native(0x7fff_8000 << 48));
    assert_eq!(from((0x7fff << 112) + 1), native(0x7fff_c000 << 48));
    assert_eq!(from(2 * half_step), native(1));
}

#[test]
fn huge_types_cost_nothing_until_they_overflow() {
    let huge = Datatype::from(F64).vector(1 << 28, 1, 2).unwrap().vector(1 << 28, 1, 2).unwrap();
    assert_eq!(huge.size(), 1 << 59);
    assert_eq!(huge.runs(1, huge.size() - 3).collect::<Vec<_>>(), [(huge.extent() - 3, 3)]);
    assert_eq!(huge.elements_in(huge.size() - 8), Some((1 << 56) - 1));
    assert_eq!((huge.packed_size(16), huge.span(16)), (None, None));
    assert_eq!(huge.contiguous(8).unwrap_err(), Error::Overflow);
    assert_eq!(huge.hvector(u64::MAX, 1, 0).unwrap_err(), Error::Overflow);
    assert_eq!(huge.resized(i64::MAX, 1).unwrap_err(), Error::Overflow);
}

#[test]
fn nesting_is_not_limited_by_the_stack() {
    const DEPTH: i64 = 30_000;
    let (byte, mut nested) = (Datatype::from(Byte), Datatype::from(I8));
    for _ in 0..DEPTH {
        nested = Datatype::structure([field(2, &nested), field(0, &byte)]).unwrap();
    }
    let decoded = Datatype::decode(&nested.encode()).unwrap();
    assert!(decoded.runs(1, 0).eq((0..=DEPTH).rev().map(|level| (2 * level, 1))));
    assert_eq!(decoded.elements_in(1), Some(1));
    assert_eq!(decoded.signature(1).count() as i64, DEPTH + 1);
}

#[test]
fn a_shared_item_is_encoded_once() {
    let mut doubled = Datatype::from(Byte);
    for _ in 0..50 {
        doubled = Datatype::structure([field(0, &doubled), field(doubled.extent() + 1, &doubled)])
            .unwrap();
    }
    assert_eq!(Datatype::decode(&doubled.encode()).unwrap().size(), 1 << 50);
}

#[test]
fn bad_arrays_name_their_fault() {
    let int = Datatype::from(I32);
    let message = |result: Result<Datatype, Error>| result.unwrap_err().to_string();
    let outside = int.subarray(&[Window { size: 4, start: 2, length: 3 }], Order::C);
    assert_eq!(message(outside), "dimension 0: 3 elements from 2 do not fit in 4");
    let blocks =
        |block| [Dimension { size: 9, distribution: Distribution::Block(block), processes: 2 }];
    let uncovered = int.darray(0, &blocks(Some(4)), Order::C);
    assert_eq!(message(uncovered), "dimension 0: 2 blocks of 4 do not cover 9 elements");
    assert_eq!(
        message(int.darray(2, &blocks(None), Order::C)),
        "rank 2 is outside a grid of 2 processes"
    );
    assert_eq!(int.subarray(&[], Order::C).unwrap_err(), Error::NoDimensions);
}
