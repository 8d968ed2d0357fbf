//! C's `long double` on x86: the 80-bit format of the x87 unit.

use std::arch::asm;

use muster_datatype::{DataModel, Primitive};

use crate::element::{Element, Number};

const SIZE: usize = Primitive::LongDouble.size(DataModel::NATIVE) as usize;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Extended([u8; SIZE]);

// SAFETY: bytes.
unsafe impl Element for Extended {}

/// Pushes `a` and then `b`, and runs instructions that leave the register stack empty.
macro_rules! on_stack {
    ($a:expr, $b:expr, [$($instruction:literal),*], $($operands:tt)*) => {
        // SAFETY: each access is to 10 bytes of an `Extended`, and the whole stack is clobbered.
        unsafe {
            asm!(
                "fld tbyte ptr [{a}]", "fld tbyte ptr [{b}]", $($instruction,)*
                a = in(reg) $a.0.as_ptr(), b = in(reg) $b.0.as_ptr(), $($operands)*,
                out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
                out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
                options(nostack),
            )
        }
    };
}

macro_rules! arithmetic {
    ($name:ident, $instruction:literal) => {
        fn $name(self, other: Self) -> Self {
            let mut result = Self([0; SIZE]);
            on_stack!(self, other, [$instruction, "fstp tbyte ptr [{out}]"], out = in(reg) result.0.as_mut_ptr());
            result
        }
    };
}

impl Number for Extended {
    arithmetic!(plus, "faddp st(1), st");
    arithmetic!(minus, "fsubp st(1), st");
    arithmetic!(times, "fmulp st(1), st");

    fn is_below(self, other: Self) -> bool {
        let below: u8;
        on_stack!(self, other, ["fucomip st, st(1)", "fstp st(0)", "seta {below}"], below = out(reg_byte) below);
        below != 0
    }
}
