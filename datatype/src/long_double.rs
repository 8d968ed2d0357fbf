//! C's `long double` as IEEE binary128, which is its form in external32.

use crate::DataModel;

const IS_X87: bool = cfg!(any(target_arch = "x86", target_arch = "x86_64"));

pub(crate) fn to_binary128(bits: u128) -> u128 {
    match DataModel::NATIVE {
        DataModel::AppleArm64 => double_to_binary128(bits as u64),
        _ if IS_X87 => x87_to_binary128(bits),
        _ => bits,
    }
}

pub(crate) fn from_binary128(bits: u128) -> u128 {
    match DataModel::NATIVE {
        DataModel::AppleArm64 => binary128_to_double(bits).into(),
        _ if IS_X87 => binary128_to_x87(bits),
        _ => bits,
    }
}

// Both formats start with a sign and the same 15-bit exponent. Then x87 has an explicit integer bit
// and 63 bits of fraction, where binary128 has 112 bits of fraction.
const EXTRA_BITS: u32 = 112 - 63;
const EXPONENT: u128 = 0x7fff;
const X87_FRACTION: u128 = (1 << 63) - 1;

fn x87_to_binary128(bits: u128) -> u128 {
    (bits >> 64) << 112 | (bits & X87_FRACTION) << EXTRA_BITS
}

fn binary128_to_x87(bits: u128) -> u128 {
    let (sign, magnitude) = (bits >> 127, bits << 1 >> 1);
    let kept = magnitude >> EXTRA_BITS;
    let rounded = if magnitude > EXPONENT << 112 {
        // A NaN must stay one, even if its payload is all in the dropped bits.
        kept | 1 << 62
    } else {
        // To nearest, ties to even. A carry goes into the exponent, as it should.
        (magnitude + (1 << (EXTRA_BITS - 1)) - 1 + (kept & 1)) >> EXTRA_BITS
    };
    let exponent = rounded >> 63;
    sign << 79 | exponent << 64 | u128::from(exponent != 0) << 63 | rounded & X87_FRACTION
}

/// How much larger binary128's bias of the exponent is than a double's.
const EXTRA_BIAS: u128 = 16383 - 1023;
const DOUBLE_INFINITY: u128 = 0x7ff << 52;

fn double_to_binary128(bits: u64) -> u128 {
    let (sign, magnitude) = (u128::from(bits >> 63), u128::from(bits << 1 >> 1));
    let wide = match magnitude {
        0 => 0,
        DOUBLE_INFINITY.. => EXPONENT << 112 | magnitude << 60,
        _ => {
            // A subnormal's first bit moves up to the place of the implicit one.
            let shift = 52u32.saturating_sub(magnitude.ilog2());
            (magnitude << (shift + 60)) + ((EXTRA_BIAS - u128::from(shift)) << 112)
        }
    };
    sign << 127 | wide
}

fn binary128_to_double(bits: u128) -> u64 {
    let (sign, magnitude) = (bits >> 127, bits << 1 >> 1);
    let (exponent, fraction) = (magnitude >> 112, magnitude << 16 >> 16);
    let narrow = if magnitude > EXPONENT << 112 {
        DOUBLE_INFINITY | 1 << 51 | fraction >> 60
    } else {
        // A subnormal result drops more bits. To nearest, ties to even, as for x87.
        let dropped = (60 + (EXTRA_BIAS + 1).saturating_sub(exponent)).min(120);
        let value = (exponent.saturating_sub(EXTRA_BIAS + 1) << 112) + (1 << 112 | fraction);
        let rounded = (value + (1 << (dropped - 1)) - 1 + (value >> dropped & 1)) >> dropped;
        rounded.min(DOUBLE_INFINITY)
    };
    (sign << 63 | narrow) as u64
}

#[test]
fn a_double_widens_exactly_and_narrows_to_the_nearest() {
    let exact = [
        (0.0, 0),
        (-1.5, 0xbfff_8000 << 96),
        (f64::MAX, 0x43fe_ffff_ffff_ffff_f000 << 48),
        (f64::MIN_POSITIVE, 0x3c01 << 112),
        (f64::from_bits(1), 0x3bcd << 112),
        (f64::from_bits(3), 0x3bce_8000 << 96),
        (f64::NEG_INFINITY, 0xffff << 112),
    ];
    for (double, wide) in exact {
        assert_eq!(double_to_binary128(double.to_bits()), wide, "{double:e}");
        assert_eq!(binary128_to_double(wide), double.to_bits(), "{double:e}");
    }
    let (one, half_step) = (0x3fff << 112, 1 << 59);
    let rounded = [
        (one + half_step, 1.0),
        (one + half_step + 1, 1.0 + f64::EPSILON),
        (one + 3 * half_step, 1.0 + 2.0 * f64::EPSILON),
        (0x3bcc << 112, 0.0),
        ((0x3bcc << 112) + 1, f64::from_bits(1)),
        (1, 0.0),
        (0x43ff << 112, f64::INFINITY),
    ];
    for (wide, double) in rounded {
        assert_eq!(binary128_to_double(wide), double.to_bits(), "{wide:x}");
    }
    assert!(f64::from_bits(binary128_to_double((EXPONENT << 112) + 1)).is_nan());
    assert!(f64::from_bits(binary128_to_double(double_to_binary128(f64::NAN.to_bits()))).is_nan());
}
