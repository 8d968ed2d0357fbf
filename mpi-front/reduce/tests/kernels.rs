//! Every kernel against plain Rust, with every instruction set that this processor has.

use std::ffi::{c_char, c_long, c_ulong};

use fastrand::Rng;
use muster_datatype::Primitive::{self, *};
use muster_datatype::{DataModel, Datatype};
use muster_reduce::{InstructionSet, Kernel, Op};

/// Checks all three forms on unaligned vectors of many lengths. `element` makes an operand.
fn check(
    op: Op,
    primitive: Primitive,
    element: impl Fn(&mut Rng) -> Vec<u8>,
    expect: impl Fn(&[u8], &[u8]) -> Vec<u8>,
) {
    let mut random = Rng::with_seed(op as u64);
    for set in InstructionSet::available() {
        let kernel = Kernel::find_for(set, op, primitive).unwrap();
        for count in [0, 1, 7, 64, 131] {
            let mut operand =
                || [vec![0], (0..count).flat_map(|_| element(&mut random)).collect()].concat();
            let (left, right) = (&operand()[1..], &operand()[1..]);
            let pairs = left.chunks(kernel.element_size()).zip(right.chunks(kernel.element_size()));
            let expected: Vec<_> = pairs.flat_map(|(a, b)| expect(a, b)).collect();
            let mut results = [right.to_vec(), left.to_vec(), vec![0; left.len()]];
            kernel.apply(left, &mut results[0]);
            kernel.apply_left(&mut results[1], right);
            kernel.apply_to(left, right, &mut results[2]);
            for result in results {
                assert_eq!(result, expected, "{op:?} on {count} {primitive:?} with {set:?}");
            }
        }
    }
}

macro_rules! check_numbers {
    ($primitive:expr, $t:ty, $element:expr, $($op:ident => $expect:expr),* $(,)?) => {$({
        let (element, expect): (fn(&mut Rng) -> $t, fn($t, $t) -> $t) = ($element, $expect);
        let read = |bytes: &[u8]| <$t>::from_ne_bytes(bytes.try_into().unwrap());
        check(Op::$op, $primitive, |random| element(random).to_ne_bytes().into(), |a, b| {
            expect(read(a), read(b)).to_ne_bytes().into()
        });
    })*};
}

macro_rules! check_logicals {
    ($($primitive:ident $t:ty),*) => {$(
        check_numbers!($primitive, $t, |random| if random.bool() { 0 } else { random.u128(..) as $t },
            LogicalAnd => |a, b| (a != 0 && b != 0).into(),
            LogicalOr => |a, b| (a != 0 || b != 0).into(),
            LogicalXor => |a, b| ((a != 0) != (b != 0)).into(),
        );
    )*};
}

#[test]
fn integers() {
    macro_rules! check_integers {
        ($($primitive:ident $t:ty),*) => {$(
            check_numbers!($primitive, $t, |random| random.u128(..) as $t,
                Max => Ord::max, Min => Ord::min, Sum => <$t>::wrapping_add, Product => <$t>::wrapping_mul,
                BitAnd => |a, b| a & b, BitOr => |a, b| a | b, BitXor => |a, b| a ^ b,
                Replace => |a, _| a, NoOp => |_, b| b,
            );
            check_logicals!($primitive $t);
        )*};
    }
    check_integers!(I8 i8, I16 i16, I32 i32, I64 i64, I128 i128, U8 u8, U16 u16, U32 u32, U64 u64, U128 u128);
    check_integers!(Char c_char, Long c_long, UnsignedLong c_ulong, Address isize);
}

#[test]
fn logicals() {
    check_logicals!(Bool8 u8, Bool16 u16, Bool32 u32, Bool64 u64, Bool128 u128);
}

#[test]
fn machine_floats_round_as_scalar_code_does() {
    macro_rules! check_floats {
        ($($primitive:ident $t:ty),*) => {$(
            check_numbers!($primitive, $t, |random| (random.f64() - 0.5) as $t,
                Max => <$t>::max, Min => <$t>::min, Sum => |a, b| a + b, Product => |a, b| a * b,
            );
        )*};
    }
    check_floats!(F32 f32, F64 f64);
}

/// A small integer, which every numeric primitive holds exactly.
fn encode(primitive: Primitive, value: i32) -> Vec<u8> {
    let ieee = |exponent_bits: u32, fraction_bits: u32| {
        let magnitude = u128::from(value.unsigned_abs());
        let Some(power) = magnitude.checked_ilog2() else { return 0 };
        let exponent = u128::from((1 << (exponent_bits - 1)) - 1 + power);
        let fraction = (magnitude - (1 << power)) << (fraction_bits - power);
        (u128::from(value < 0) << exponent_bits | exponent) << fraction_bits | fraction
    };
    let bits = match primitive {
        F16 => ieee(5, 10),
        F32 => ieee(8, 23),
        F64 => ieee(11, 52),
        F128 | LongDouble => ieee(15, 112),
        _ => value as u128,
    };
    let external = &bits.to_be_bytes()[16 - primitive.size(DataModel::External32) as usize..];
    let mut native = Vec::new();
    Datatype::from(primitive).from_external32(1, external, |_, part| native.extend(part));
    native
}

/// Checks `op` on elements made of `parts`, with values that give no zero, whose sign would matter.
fn check_small(
    op: Op,
    primitive: Primitive,
    parts: &[Primitive],
    expect: fn(&[i32], &[i32]) -> Vec<i32>,
) {
    let choices: [&[i32]; 2] = [&[-3, 5, 7], &[1, 2, -4]];
    let write = |values: &[i32]| -> Vec<u8> {
        parts.iter().zip(values).flat_map(|(&part, &value)| encode(part, value)).collect()
    };
    let all = choices[0].iter().flat_map(|&a| choices[1].iter().map(move |&b| [a, b]));
    let known: Vec<_> = all.map(|values| (write(&values), values)).collect();
    let read = |bytes: &[u8]| known.iter().find(|(encoded, _)| encoded == bytes).unwrap().1;
    let element = |random: &mut Rng| random.choice(&known).unwrap().0.clone();
    check(op, primitive, element, |a, b| write(&expect(&read(a), &read(b))));
}

#[test]
fn reals_and_complex_numbers_of_every_width() {
    let kinds = [
        (F16, ComplexF16),
        (F32, ComplexF32),
        (F64, ComplexF64),
        (F128, ComplexF128),
        (LongDouble, ComplexLongDouble),
    ];
    for (real, complex) in kinds {
        check_small(Op::Max, real, &[real], |a, b| vec![a[0].max(b[0])]);
        check_small(Op::Min, real, &[real], |a, b| vec![a[0].min(b[0])]);
        check_small(Op::Sum, real, &[real], |a, b| vec![a[0] + b[0]]);
        check_small(Op::Product, real, &[real], |a, b| vec![a[0] * b[0]]);
        check_small(Op::Sum, complex, &[real; 2], |a, b| vec![a[0] + b[0], a[1] + b[1]]);
        check_small(Op::Product, complex, &[real; 2], |a, b| {
            vec![a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]]
        });
    }
}

#[test]
fn ties_go_to_the_lower_location() {
    for &pair in Primitive::ALL {
        let Some(parts) = pair.pair().map(<[_; 2]>::from) else { continue };
        check_small(Op::MinLocation, pair, &parts, |a, b| a.min(b).into());
        check_small(Op::MaxLocation, pair, &parts, |a, b| {
            if (a[0], -a[1]) > (b[0], -b[1]) { a.into() } else { b.into() }
        });
    }
}

#[test]
fn undefined_combinations_have_no_kernel() {
    let undefined = [
        (Op::Sum, Byte),
        (Op::Sum, Bool8),
        (Op::Sum, DoubleInt),
        (Op::Max, ComplexF64),
        (Op::Max, WideChar),
        (Op::BitAnd, F64),
        (Op::LogicalAnd, F32),
        (Op::MinLocation, I32),
    ];
    for (op, primitive) in undefined {
        assert!(Kernel::find(op, primitive).is_none(), "{op:?} on {primitive:?}");
    }
}
