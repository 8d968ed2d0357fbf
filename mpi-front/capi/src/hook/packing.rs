//! Apple's convention for aarch64, in which an argument on the stack takes only its own size.

use super::entry::Parameter;
use super::stub::{REGISTERS, WORDS};

/// For each argument on the stack: its word in the packed form, its first bit there, and its mask.
fn places(parameters: &[Parameter]) -> impl Iterator<Item = (usize, usize, usize)> {
    let word = usize::BITS as usize;
    parameters.iter().scan(0usize, move |end, &parameter| {
        let bits = if parameter == Parameter::Int { 32 } else { word };
        let start = end.next_multiple_of(bits);
        *end = start + bits;
        Some((REGISTERS + start / word, start % word, usize::MAX >> (word - bits)))
    })
}

/// Gives each of the `parameters` on the stack a word of its own.
pub fn unpack(parameters: &[Parameter], packed: [usize; WORDS]) -> [usize; WORDS] {
    let mut words = packed;
    for (word, (place, shift, mask)) in words[REGISTERS..].iter_mut().zip(places(parameters)) {
        *word = packed[place] >> shift & mask;
    }
    words
}

pub fn pack(parameters: &[Parameter], words: [usize; WORDS]) -> [usize; WORDS] {
    let mut packed = words;
    packed[REGISTERS..].fill(0);
    for (word, (place, shift, mask)) in words[REGISTERS..].iter().zip(places(parameters)) {
        packed[place] |= (word & mask) << shift;
    }
    packed
}

#[test]
#[cfg(target_pointer_width = "64")]
fn ints_share_a_word_and_pointers_are_aligned() {
    use Parameter::{Int, Word};
    let parameters = [Int, Int, Word, Int, Word];
    let frame = |stack: &[usize]| {
        std::array::from_fn(|at| {
            at.checked_sub(REGISTERS).map_or(9, |at| stack.get(at).copied().unwrap_or(0))
        })
    };
    let (packed, words) =
        (frame(&[0xffff_fffe_0000_0001, 1 << 40, 4, 5]), frame(&[1, 0xffff_fffe, 1 << 40, 4, 5]));
    assert_eq!(unpack(&parameters, packed), words);
    assert_eq!(pack(&parameters, words), packed);
}
