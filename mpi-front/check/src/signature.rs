//! Type signatures in a few bytes, whatever their length.

use std::fmt;

use borsh::{BorshDeserialize, BorshSerialize};
use itertools::Itertools;
use muster_datatype::{DataModel, Datatype, Primitive};
use muster_hook::Block;

/// A sequence of primitives as a polynomial, so that repeating it takes logarithmic time.
#[derive(Clone, Copy)]
struct Polynomial {
    value: u64,
    /// The base to the power of the length.
    shift: u64,
}

impl Polynomial {
    const EMPTY: Self = Self { value: 0, shift: 1 };

    fn of(primitive: Primitive) -> Self {
        const BASE: u64 = 0x9e37_79b9_7f4a_7c15;
        match primitive.pair() {
            Some((value, location)) => Self::of(value).then(Self::of(location)),
            None => Self { value: plain(primitive) as u64 + 1, shift: BASE },
        }
    }

    fn then(self, next: Self) -> Self {
        let value = self.value.wrapping_mul(next.shift).wrapping_add(next.value);
        Self { value, shift: self.shift.wrapping_mul(next.shift) }
    }

    fn repeat(mut self, mut count: u64) -> Self {
        let mut whole = Self::EMPTY;
        while count > 0 {
            if count & 1 == 1 {
                whole = whole.then(self);
            }
            (self, count) = (self.then(self), count >> 1);
        }
        whole
    }
}

/// The integer of the same size, for those that other languages can only name in that way.
pub fn plain(primitive: Primitive) -> Primitive {
    use Primitive::*;
    match (primitive, primitive.size(DataModel::NATIVE)) {
        (Long | Address, 4) => I32,
        (Long | Address, _) => I64,
        (UnsignedLong, 4) => U32,
        (UnsignedLong, _) => U64,
        _ => primitive,
    }
}

/// Such as "int32".
pub fn spell(primitive: Primitive) -> String {
    if let Some((value, location)) = primitive.pair() {
        return format!("({}, {})", spell(value), spell(location));
    }
    let name = format!("{:?}", plain(primitive)).to_lowercase();
    match name.split_at(1) {
        ("i", bits) if bits.parse::<u8>().is_ok() => format!("int{bits}"),
        ("u", bits) => format!("uint{bits}"),
        ("f", bits) if bits.parse::<u8>().is_ok() => format!("float{bits}"),
        _ => name.replace("complexf", "complex float"),
    }
}

/// The types in some data.
#[derive(Clone, Copy, Debug, Default, BorshSerialize, BorshDeserialize)]
pub struct Signature {
    pub bytes: u64,
    hash: u64,
    /// It has bytes or packed data, which stand for any type.
    is_untyped: bool,
    /// For reports: the primitives of its first runs, each plus one, and then zeros.
    head: [u8; 6],
}

impl Signature {
    pub fn of(block: Block<'_>) -> Self {
        Self::prefix(block.datatype, block.bytes())
    }

    /// That of the first `bytes` of an array of `datatype`.
    pub fn prefix(datatype: &Datatype, bytes: u64) -> Self {
        let mut this = Self { bytes, ..Self::default() };
        let Some(whole) = bytes.checked_div(datatype.size()) else { return this };
        let element = this.walk(datatype, datatype.size().min(bytes));
        this.hash = match bytes % datatype.size() {
            0 => element.repeat(whole),
            _ if whole == 0 => element,
            rest => element.repeat(whole).then(Self::default().walk(datatype, rest)),
        }
        .value;
        this
    }

    /// Hashes the first `bytes` of one element, and notes their primitives.
    fn walk(&mut self, datatype: &Datatype, mut bytes: u64) -> Polynomial {
        let (mut hash, mut listed) = (Polynomial::EMPTY, 0);
        for (primitive, count) in datatype.signature(1) {
            if bytes == 0 {
                break;
            }
            self.is_untyped |= primitive == Primitive::Byte;
            let code = primitive as u8 + 1;
            if listed < self.head.len() && self.head[..listed].last() != Some(&code) {
                self.head[listed] = code;
                listed += 1;
            }
            let size = primitive.size(DataModel::NATIVE);
            let taken = count.min(bytes / size);
            hash = hash.then(Polynomial::of(primitive).repeat(taken));
            bytes -= taken * size;
            if taken < count && bytes > 0 {
                // The first half of a pair is an element. No other fraction matches anything.
                let half = primitive.pair().filter(|it| it.0.size(DataModel::NATIVE) == bytes);
                return hash.then(Polynomial::of(half.map_or(Primitive::Byte, |it| it.0)));
            }
        }
        hash
    }

    /// This and `other`, in either order.
    pub fn and(self, other: Self) -> Self {
        Self {
            bytes: self.bytes.wrapping_add(other.bytes),
            hash: self.hash.wrapping_add(other.hash),
            is_untyped: self.is_untyped || other.is_untyped,
            head: if self.bytes == 0 { other.head } else { self.head },
        }
    }

    pub fn matches(&self, other: &Self) -> bool {
        self.bytes == other.bytes
            && (self.hash == other.hash || self.is_untyped || other.is_untyped)
    }

    /// The same for equal signatures.
    pub fn key(&self) -> (u64, u64) {
        (self.bytes, self.hash)
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let find = |code: &u8| Primitive::ALL.get(usize::from(*code).checked_sub(1)?).copied();
        match self.head.iter().map_while(find).collect_vec()[..] {
            [] => write!(formatter, "nothing"),
            [one] if self.bytes.is_multiple_of(one.size(DataModel::NATIVE)) => {
                write!(formatter, "{} x {}", self.bytes / one.size(DataModel::NATIVE), spell(one))
            }
            ref some => {
                let more = if some.len() == self.head.len() { ", ..." } else { "" };
                let names = some.iter().copied().map(spell).join(", ");
                write!(formatter, "{} bytes of {{{names}{more}}}", self.bytes)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use muster_datatype::Field;

    use super::{Primitive::*, *};

    fn structure(fields: &[(u64, Primitive)]) -> Datatype {
        let types = fields.iter().map(|&(length, it)| (length, Datatype::from(it))).collect_vec();
        let field = |(index, (length, datatype)): (i64, &'_ (u64, Datatype))| {
            (index * 64, *length, datatype.clone())
        };
        let fields = (0..).zip(&types).map(field).collect_vec();
        let fields = fields.iter().map(|(displacement, length, datatype)| Field {
            length: *length,
            displacement: *displacement,
            datatype,
        });
        Datatype::structure(fields).unwrap()
    }

    #[test]
    fn only_the_sequence_of_primitives_counts() {
        let matches = |a: &[_], b: &[_], bytes| {
            Signature::prefix(&structure(a), bytes)
                .matches(&Signature::prefix(&structure(b), bytes))
        };
        let pair = [(1, F64), (1, I32)];
        assert!(matches(&pair, &[(1, DoubleInt)], 12 * 1001));
        assert!(matches(&pair, &[(1, DoubleInt)], 12 * 7 + 8));
        assert!(matches(&pair, &[(1, F64), (1, I32), (1, F64), (1, I32)], 12 * 5));
        assert!(matches(&pair, &[(3, F64)], 8));
        assert!(matches(&pair, &[(1, Byte)], 24));
        assert!(!matches(&pair, &[(3, F64)], 24));
        assert!(!matches(&pair, &[(1, I32), (1, F64)], 24));
        assert!(!matches(&[(1, I32)], &[(1, U32)], 4 << 30));
        assert!(!matches(&[(1, I32)], &[(1, I64)], 4));
        assert_eq!(
            Signature::prefix(&structure(&pair), 24).to_string(),
            "24 bytes of {float64, int32}"
        );
        assert_eq!(Signature::prefix(&U16.into(), 24).to_string(), "12 x uint16");
    }
}
