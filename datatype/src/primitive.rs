//! The elementary types, and how C compilers lay them out.

/// The sizes and alignments that a C compiler gives the elementary types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DataModel {
    /// x86-64 and aarch64: 8-byte `long`, 16-byte `long double`, natural alignment.
    Lp64,
    /// 32-bit x86: 4-byte `long`, 12-byte `long double`; `double` and `long long` align to 4.
    I386,
    /// The standard's portable representation, in which nothing is aligned.
    External32,
    /// Apple's aarch64: as `Lp64`, but `long double` is `double`.
    AppleArm64,
}

impl DataModel {
    /// The model of the machine that this code runs on.
    pub const NATIVE: Self = crate::os::DATA_MODEL;

    pub(crate) const ALL: [Self; 4] = [Self::Lp64, Self::I386, Self::External32, Self::AppleArm64];
}

macro_rules! primitives {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// An element of a type map. Named types with the same representation and the same
        /// arithmetic share one: `MPI_INT`, `MPI_INT32_T` and `MPI_INTEGER` are all `I32`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        #[allow(missing_docs, reason = "the numeric types are named as in Rust")]
        pub enum Primitive { $($(#[$doc])* $name,)* }

        impl Primitive {
            /// Every primitive; `ALL[p as usize] == p`.
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

primitives! {
    /// An uninterpreted byte: `MPI_BYTE` and `MPI_PACKED`.
    Byte,
    /// C's `char` and Fortran's `CHARACTER`.
    Char,
    /// C's `wchar_t`.
    WideChar,
    I8, I16, I32, I64, I128,
    U8, U16, U32, U64, U128,
    /// C's `long`.
    Long,
    /// C's `unsigned long`.
    UnsignedLong,
    /// `MPI_Aint`.
    Address,
    F16, F32, F64,
    /// IEEE binary128: `__float128` and `REAL*16`.
    F128,
    /// C's `long double`.
    LongDouble,
    ComplexF16, ComplexF32, ComplexF64, ComplexF128, ComplexLongDouble,
    /// C's `_Bool` and Fortran's `LOGICAL*1`.
    Bool8,
    /// Fortran's `LOGICAL*2`.
    Bool16,
    /// Fortran's default `LOGICAL`.
    Bool32,
    /// Fortran's `LOGICAL*8`.
    Bool64,
    /// Fortran's `LOGICAL*16`.
    Bool128,
    /// A value and its location, like the seven that follow.
    ShortInt,
    IntInt, LongInt, FloatInt, DoubleInt, LongDoubleInt, FloatFloat, DoubleDouble,
}

impl Primitive {
    /// The bytes of data in one element, without the padding of a pair.
    #[inline]
    pub const fn size(self, model: DataModel) -> u64 {
        use DataModel::*;
        use Primitive::*;
        match (self, model) {
            (Byte | Char | I8 | U8 | Bool8, _) => 1,
            (I16 | U16 | F16 | Bool16, _) | (WideChar, External32) => 2,
            (Long | UnsignedLong, I386 | External32) | (Address, I386) => 4,
            (I32 | U32 | F32 | Bool32 | WideChar, _) => 4,
            (I64 | U64 | F64 | Bool64 | Long | UnsignedLong | Address, _) => 8,
            (LongDouble, AppleArm64) => 8,
            (LongDouble, I386) => 12,
            (I128 | U128 | F128 | Bool128 | LongDouble, _) => 16,
            _ => match self.halves() {
                Some((first, second)) => first.size(model) + second.size(model),
                None => unreachable!(),
            },
        }
    }

    /// The alignment of the type as a member of a C struct.
    pub const fn alignment(self, model: DataModel) -> u64 {
        if let Some((widest, other)) = self.halves() {
            let (widest, other) = (widest.alignment(model), other.alignment(model));
            return if widest > other { widest } else { other };
        }
        match (self.size(model), model) {
            (_, DataModel::External32) => 1,
            (8 | 12, DataModel::I386) => 4,
            (size, _) => size,
        }
    }

    /// The types of the value and the location, if this is a pair for `MINLOC` and `MAXLOC`.
    pub const fn pair(self) -> Option<(Self, Self)> {
        use Primitive::*;
        Some(match self {
            ShortInt => (I16, I32),
            IntInt => (I32, I32),
            LongInt => (Long, I32),
            FloatInt => (F32, I32),
            DoubleInt => (F64, I32),
            LongDoubleInt => (LongDouble, I32),
            FloatFloat => (F32, F32),
            DoubleDouble => (F64, F64),
            _ => return None,
        })
    }

    /// The two scalars of a pair or a complex number.
    pub(crate) const fn halves(self) -> Option<(Self, Self)> {
        use Primitive::*;
        let part = match self {
            ComplexF16 => F16,
            ComplexF32 => F32,
            ComplexF64 => F64,
            ComplexF128 => F128,
            ComplexLongDouble => LongDouble,
            _ => return self.pair(),
        };
        Some((part, part))
    }

    /// The type of Fortran's `INTEGER(selected_int_kind(range))`.
    pub fn fortran_integer(range: u32) -> Option<Self> {
        use Primitive::*;
        let kinds = [(2, I8), (4, I16), (9, I32), (18, I64), (38, I128)];
        kinds.into_iter().find(|&(digits, _)| range <= digits).map(|(_, kind)| kind)
    }

    /// The type of Fortran's `REAL(selected_real_kind(precision, range))`.
    pub fn fortran_real(precision: u32, range: u32) -> Option<Self> {
        Some(Self::fortran_complex(precision, range)?.halves()?.0)
    }

    /// The type of Fortran's `COMPLEX(selected_real_kind(precision, range))`.
    pub fn fortran_complex(precision: u32, range: u32) -> Option<Self> {
        match (precision, range) {
            (..=6, ..=37) => Some(Self::ComplexF32),
            (..=15, ..=307) => Some(Self::ComplexF64),
            (..=18, ..=4931) if Self::LongDouble.size(DataModel::NATIVE) > 8 => {
                Some(Self::ComplexLongDouble)
            }
            (..=33, ..=4931) => Some(Self::ComplexF128),
            _ => None,
        }
    }
}
