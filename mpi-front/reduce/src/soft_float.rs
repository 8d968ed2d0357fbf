//! The IEEE formats that stable Rust lacks, in software.

use rustc_apfloat::{Float, ieee};

use crate::element::{Element, Number};

macro_rules! soft_float {
    ($name:ident, $bits:ty, $format:ty) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub(crate) struct $name($bits);

        // SAFETY: an integer.
        unsafe impl Element for $name {}

        impl $name {
            fn get(self) -> $format {
                <$format>::from_bits(self.0.into())
            }
        }

        impl Number for $name {
            fn plus(self, other: Self) -> Self {
                Self((self.get() + other.get()).value.to_bits() as $bits)
            }
            fn minus(self, other: Self) -> Self {
                Self((self.get() - other.get()).value.to_bits() as $bits)
            }
            fn times(self, other: Self) -> Self {
                Self((self.get() * other.get()).value.to_bits() as $bits)
            }
            fn is_below(self, other: Self) -> bool {
                self.get() < other.get()
            }
        }
    };
}

soft_float!(Half, u16, ieee::Half);
soft_float!(Quad, u128, ieee::Quad);
