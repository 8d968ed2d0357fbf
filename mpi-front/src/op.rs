//! Reduction operations.
//!
//! Besides those here, any associative closure `|left: T, right: T| -> T` is one. It need not
//! commute: lower ranks are always on the left.
//!
//! An operation that makes no sense for a type does not compile:
//!
//! ```
//! # muster_mpi::run(|world| Ok(
//! world.all_reduce_value(1_u64, muster_mpi::op::BitOr)?
//! # ));
//! ```
//! ```compile_fail,E0277
//! # muster_mpi::run(|world| Ok(
//! world.all_reduce_value(1_f64, muster_mpi::op::BitOr)?
//! # ));
//! ```

use std::sync::Arc;

use muster_coll::Combiner;
use muster_reduce::{Kernel, Op};

use crate::Element;
use crate::element::datatype;
pub use crate::element::{Integer, Number};
use crate::job::or_abort;

/// A way to combine two values of type `T`: one of this module's, or a closure.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot combine values of type `{T}`",
    note = "a closure `|left: {T}, right: {T}| ...` can"
)]
pub trait Operation<T: Element>: sealed::Combines<T> {}

/// An operation that a [`Window`](crate::Window) can apply atomically.
pub trait Atomic<T: Element>: sealed::Predefined {}

mod sealed {
    pub trait Combines<T> {
        /// `None` for a closure.
        const PREDEFINED: Option<super::Op> = None;

        fn combiner(self) -> super::Combiner;
    }

    pub trait Predefined {
        const OP: super::Op;
    }
}

/// Which of MPI's operations `op` is, if any.
pub(crate) fn predefined<T: Element, O: Operation<T>>(_op: &O) -> Option<Op> {
    O::PREDEFINED
}

macro_rules! predefined {
    ($($(#[$doc:meta])* $name:ident for $kind:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl<T: $kind> Operation<T> for $name {}

        impl<T: $kind> sealed::Combines<T> for $name {
            const PREDEFINED: Option<Op> = Some(Op::$name);

            #[inline]
            fn combiner(self) -> Combiner {
                Kernel::find(Op::$name, T::PRIMITIVE).expect("there is a kernel for every number").into()
            }
        }

        impl<T: $kind> Atomic<T> for $name {}

        impl sealed::Predefined for $name {
            const OP: Op = Op::$name;
        }
    )*};
}

predefined! {
    /// Adds numbers. Integers wrap around.
    Sum for Number,
    /// Multiplies numbers. Integers wrap around.
    Product for Number,
    /// Keeps the least number.
    Min for Number,
    /// Keeps the greatest number.
    Max for Number,
    /// `&` on integers.
    BitAnd for Integer,
    /// `|` on integers.
    BitOr for Integer,
    /// `^` on integers.
    BitXor for Integer,
}

/// In a window, stores the new number.
#[derive(Clone, Copy, Debug)]
pub struct Replace;

impl<T: Number> Atomic<T> for Replace {}

impl sealed::Predefined for Replace {
    const OP: Op = Op::Replace;
}

impl<T: Element, F: Fn(T, T) -> T + Send + Sync + 'static> Operation<T> for F {}

impl<T: Element, F: Fn(T, T) -> T + Send + Sync + 'static> sealed::Combines<T> for F {
    fn combiner(self) -> Combiner {
        let on_each = move |input: *const u8, in_out: *mut u8, count: u64| {
            or_abort(|| {
                for index in 0..count as usize {
                    let (left, right) = (
                        input.cast::<T>().wrapping_add(index),
                        in_out.cast::<T>().wrapping_add(index),
                    );
                    // SAFETY: both hold `count` elements, laid out as `T` is.
                    unsafe {
                        right.write_unaligned(self(left.read_unaligned(), right.read_unaligned()))
                    };
                }
            });
        };
        Combiner::user(&datatype::<T>(), Arc::new(on_each), align_of::<T>())
    }
}
