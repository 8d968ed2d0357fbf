//! What each operation does to two elements.

use std::ops::{BitAnd, BitOr, BitXor};

/// A packed element.
///
/// # Safety
/// Any bits must be a value, and there must be no padding.
pub(crate) unsafe trait Element: Copy {}

pub(crate) trait Number: Element {
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn is_below(self, other: Self) -> bool;
}

macro_rules! numbers {
    ($plus:ident, $minus:ident, $times:ident: $($number:ty),*) => {$(
        // SAFETY: a machine number.
        unsafe impl Element for $number {}

        impl Number for $number {
            #[inline(always)]
            fn plus(self, other: Self) -> Self { self.$plus(other) }
            #[inline(always)]
            fn minus(self, other: Self) -> Self { self.$minus(other) }
            #[inline(always)]
            fn times(self, other: Self) -> Self { self.$times(other) }
            #[inline(always)]
            fn is_below(self, other: Self) -> bool { self < other }
        }
    )*};
}

numbers!(wrapping_add, wrapping_sub, wrapping_mul: i8, i16, i32, i64, i128, u8, u16, u32, u64, u128);
const _: () = {
    use std::ops::{Add, Mul, Sub};
    numbers!(add, sub, mul: f32, f64);
};

/// The real and imaginary parts of a complex number, or a value and its location.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub(crate) struct Pair<A, B>(A, B);

// SAFETY: two elements, packed.
unsafe impl<A: Element, B: Element> Element for Pair<A, B> {}

pub(crate) trait Combine<T> {
    fn combine(left: T, right: T) -> T;
}

macro_rules! operations {
    ($($name:ident[$($generics:tt)*]($left:pat, $right:pat => $element:ty) $body:block)*) => {$(
        pub(crate) struct $name;

        impl<$($generics)*> Combine<$element> for $name {
            #[inline(always)]
            fn combine($left: $element, $right: $element) -> $element $body
        }
    )*};
}

#[inline(always)]
fn is_true<T: PartialEq + From<bool>>(value: T) -> bool {
    value != false.into()
}

operations! {
    Max[T: Number](a, b => T) { if b.is_below(a) { a } else { b } }
    Min[T: Number](a, b => T) { if a.is_below(b) { a } else { b } }
    Sum[T: Number](a, b => T) { a.plus(b) }
    Product[T: Number](a, b => T) { a.times(b) }
    ComplexProduct[T: Number](Pair(a, b), Pair(c, d) => Pair<T, T>) {
        Pair(a.times(c).minus(b.times(d)), a.times(d).plus(b.times(c)))
    }
    LogicalAnd[T: PartialEq + From<bool>](a, b => T) { (is_true(a) & is_true(b)).into() }
    LogicalOr[T: PartialEq + From<bool>](a, b => T) { (is_true(a) | is_true(b)).into() }
    LogicalXor[T: PartialEq + From<bool>](a, b => T) { (is_true(a) ^ is_true(b)).into() }
    And[T: BitAnd<Output = T>](a, b => T) { a & b }
    Or[T: BitOr<Output = T>](a, b => T) { a | b }
    Xor[T: BitXor<Output = T>](a, b => T) { a ^ b }
    MaxLocation[V: Number, I: Number](a, b => Pair<V, I>) { locate(a, b, b.0.is_below(a.0), a.0.is_below(b.0)) }
    MinLocation[V: Number, I: Number](a, b => Pair<V, I>) { locate(a, b, a.0.is_below(b.0), b.0.is_below(a.0)) }
}

/// The winner, or in a tie the pair with the lower location.
#[inline(always)]
fn locate<V: Number, I: Number>(
    a: Pair<V, I>,
    b: Pair<V, I>,
    a_wins: bool,
    b_wins: bool,
) -> Pair<V, I> {
    if a_wins || (!b_wins && a.1.is_below(b.1)) { a } else { b }
}
