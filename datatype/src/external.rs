//! Conversion between this machine's packed streams and the standard's `external32`.

use crate::DataModel::External32;
use crate::long_double;
use crate::{DataModel, Datatype, Primitive};

/// Native bytes converted at a time.
const STAGE: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Export,
    Import,
}

/// The native and the external size.
fn sizes(primitive: Primitive) -> (usize, usize) {
    (primitive.size(DataModel::NATIVE) as usize, primitive.size(External32) as usize)
}

impl Datatype {
    /// The size of `count` elements in `external32`, unless it exceeds `i64::MAX`.
    pub fn external32_size(&self, count: u64) -> Option<u64> {
        self.0.external_size.checked_mul(count).filter(|&size| size <= i64::MAX as u64)
    }

    /// Fills `out` with as many primitives of `count` elements as fit, in `external32`. An integer
    /// that is narrower there keeps its low bytes.
    ///
    /// `read(offset, part)` supplies a part of the packed stream, as [`Datatype::pack`] does. The
    /// type must have the native data model.
    pub fn to_external32(
        &self,
        count: u64,
        mut read: impl FnMut(u64, &mut [u8]),
        mut out: &mut [u8],
    ) {
        let total = self.size().saturating_mul(count);
        let (mut stage, mut staged, mut position) = ([0; STAGE], 0..0, 0);
        for (primitive, mut left) in self.signature(count) {
            let (native, external) = sizes(primitive);
            while left > 0 {
                if staged.len() < native {
                    staged = 0..(total - position).min(STAGE as u64) as usize;
                    read(position, &mut stage[staged.clone()]);
                }
                let items =
                    left.min((staged.len() / native).min(out.len() / external) as u64) as usize;
                if items == 0 {
                    return;
                }
                let (filled, rest) = out.split_at_mut(items * external);
                convert(
                    Direction::Export,
                    primitive,
                    &stage[staged.start..][..items * native],
                    filled,
                );
                staged.start += items * native;
                (out, left, position) =
                    (rest, left - items as u64, position + (items * native) as u64);
            }
        }
    }

    /// The reverse of [`Datatype::to_external32`]: gives `write(offset, part)` the packed stream of
    /// the whole primitives in `input`, up to `count` elements, and returns that stream's length.
    pub fn from_external32(
        &self,
        count: u64,
        mut input: &[u8],
        mut write: impl FnMut(u64, &[u8]),
    ) -> u64 {
        let (mut stage, mut staged, mut position) = ([0; STAGE], 0, 0);
        'input: for (primitive, mut left) in self.signature(count) {
            let (native, external) = sizes(primitive);
            while left > 0 {
                if STAGE - staged < native {
                    write(position, &stage[..staged]);
                    (position, staged) = (position + staged as u64, 0);
                }
                let items = left.min(((STAGE - staged) / native).min(input.len() / external) as u64)
                    as usize;
                if items == 0 {
                    break 'input;
                }
                let (taken, rest) = input.split_at(items * external);
                convert(
                    Direction::Import,
                    primitive,
                    taken,
                    &mut stage[staged..][..items * native],
                );
                (input, left, staged) = (rest, left - items as u64, staged + items * native);
            }
        }
        write(position, &stage[..staged]);
        position + staged as u64
    }
}

fn convert(direction: Direction, primitive: Primitive, input: &[u8], output: &mut [u8]) {
    let widths = |primitive| match (sizes(primitive), direction) {
        ((native, external), Direction::Export) => (native, external),
        ((native, external), Direction::Import) => (external, native),
    };
    let (from, to) = widths(primitive);
    match (primitive.halves(), from, to) {
        (Some((first, second)), ..) if first == second => convert(direction, first, input, output),
        (Some((first, second)), ..) => {
            let (first_from, first_to) = widths(first);
            for (input, output) in input.chunks_exact(from).zip(output.chunks_exact_mut(to)) {
                convert(direction, first, &input[..first_from], &mut output[..first_to]);
                convert(direction, second, &input[first_from..], &mut output[first_to..]);
            }
        }
        (None, 1, 1) => output.copy_from_slice(input),
        (None, 2, 2) => reorder::<2>(input, output),
        (None, 4, 4) => reorder::<4>(input, output),
        (None, 8, 8) => reorder::<8>(input, output),
        (None, ..) => {
            for (input, output) in input.chunks_exact(from).zip(output.chunks_exact_mut(to)) {
                convert_scalar(direction, primitive, input, output);
            }
        }
    }
}

fn reorder<const SIZE: usize>(input: &[u8], output: &mut [u8]) {
    for (input, output) in input.as_chunks::<SIZE>().0.iter().zip(output.as_chunks_mut().0) {
        *output = *input;
        if cfg!(target_endian = "little") {
            output.reverse();
        }
    }
}

/// Converts a scalar whose width or format changes, by way of its bits.
fn convert_scalar(direction: Direction, primitive: Primitive, input: &[u8], output: &mut [u8]) {
    let native_is_little = cfg!(target_endian = "little");
    let mut bytes = [0; 16];
    bytes[..input.len()].copy_from_slice(input);
    if direction == Direction::Import || !native_is_little {
        bytes[..input.len()].reverse();
    }
    let bits = u128::from_le_bytes(bytes);
    let spare = 128 - 8 * input.len();
    let bits = match primitive {
        Primitive::Long | Primitive::Address => {
            ((bits << spare).cast_signed() >> spare).cast_unsigned()
        }
        Primitive::LongDouble => match direction {
            Direction::Export => long_double::to_binary128(bits),
            Direction::Import => long_double::from_binary128(bits),
        },
        _ => bits,
    };
    output.copy_from_slice(&bits.to_le_bytes()[..output.len()]);
    if direction == Direction::Export || !native_is_little {
        output.reverse();
    }
}
