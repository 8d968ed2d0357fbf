//! Integer arguments of any width.

use std::fmt::Display;

use super::{Nullable, Param, Pointer, Take};
use crate::{abi::Sentinel, memory, prelude::*};

#[derive(Clone, Copy)]
pub enum Width {
    Int,
    Aint,
    Count,
}

/// An integer input, which knows its name and the class of a bad value.
#[derive(Clone, Copy)]
pub struct Int {
    value: i64,
    param: &'static Param,
}

/// An integer or a flag, on its way to C.
pub trait Number: Copy {
    fn widen(self) -> i128;
}

/// What an `Int` can become.
pub trait Scalar: Sized {
    fn from_int(int: Int) -> Result<Self>;
    /// Every one has room for a C `int` that is not negative.
    fn from_natural(value: u32, param: &'static Param) -> Self;
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Number for $number {
            #[inline]
            fn widen(self) -> i128 {
                self as i128
            }
        }
    )*};
}

numbers!(bool, i32, u32, i64, u64, isize, usize, i128);

impl<N: Number> Number for &N {
    fn widen(self) -> i128 {
        (*self).widen()
    }
}

macro_rules! scalars {
    ($($scalar:ty),*) => {$(
        impl Scalar for $scalar {
            #[inline]
            fn from_int(int: Int) -> Result<Self> {
                Self::try_from(int.value).map_err(|_| int.does_not_fit())
            }

            #[inline]
            fn from_natural(value: u32, _: &'static Param) -> Self {
                value as Self
            }
        }

        impl Take<$scalar> for Int {
            #[inline]
            fn take(self) -> Result<$scalar> {
                self.to()
            }
        }
    )*};
}

scalars!(i32, u32, i64, u64, isize, usize);

impl Scalar for bool {
    fn from_int(int: Int) -> Result<Self> {
        Ok(int.value != 0)
    }

    fn from_natural(value: u32, _: &'static Param) -> Self {
        value != 0
    }
}

impl Take<bool> for Int {
    fn take(self) -> Result<bool> {
        self.to()
    }
}

impl Scalar for Int {
    fn from_int(int: Int) -> Result<Self> {
        Ok(int)
    }

    fn from_natural(value: u32, param: &'static Param) -> Self {
        Self { value: value.into(), param }
    }
}

impl Int {
    #[inline]
    pub fn new(raw: impl Number, param: &'static Param) -> Self {
        Self::of_family(raw.widen() as i64, param.meaning().family, param)
    }

    #[inline(always)]
    fn of_family(raw: i64, family: Option<Family>, param: &'static Param) -> Self {
        Self { value: family.map_or(raw, |family| abi::import(family, raw)), param }
    }

    #[inline]
    pub fn get(self) -> i64 {
        self.value
    }

    #[inline]
    pub fn is(self, constant: i32) -> bool {
        self.value == constant.into()
    }

    /// The value, if it is one of the constants of the parameter's family.
    pub fn member(self) -> Option<i32> {
        let members = self.param.meaning().family?.members().iter();
        members.map(|&(member, _)| member).find(|&member| self.is(member))
    }

    /// Whether it came through a large-count function.
    pub fn is_large(self) -> bool {
        self.param.is_large()
    }

    #[inline]
    pub fn to<S: Scalar>(self) -> Result<S> {
        S::from_int(self)
    }

    /// The value, if it lies in `0..limit`.
    #[inline]
    pub fn below(self, limit: u32) -> Result<u32> {
        if (self.value as u64) < limit.into() {
            Ok(self.value as u32)
        } else {
            Err(self.outside(limit))
        }
    }

    #[cold]
    fn outside(self, limit: u32) -> Error {
        self.invalid(format_args!("must be at least 0 and less than {limit}"))
    }

    /// The value as the program wrote it.
    pub fn as_given(self) -> i64 {
        self.param
            .meaning()
            .family
            .map_or(self.value, |family| abi::export_wide(family, self.value))
    }

    #[cold]
    pub fn invalid(self, why: impl Display) -> Error {
        self.param.refuse(self.param.meaning().class, self.as_given(), why)
    }

    #[cold]
    fn does_not_fit(self) -> Error {
        self.invalid(match self.value {
            0.. => "is too large",
            _ if self.value == self.as_given() => "must not be negative",
            _ => "that value is not allowed here",
        })
    }
}

/// Integers in the program's memory.
#[derive(Clone, Copy)]
struct Place {
    start: Pointer,
    param: &'static Param,
}

impl Place {
    #[inline]
    fn width(self) -> Width {
        self.param.meaning().widths[usize::from(self.param.is_large())]
    }

    #[inline]
    fn get(self, index: usize) -> Int {
        Int::new(self.read(self.width(), index), self.param)
    }

    /// `width` is its own.
    #[inline(always)]
    fn read(self, width: Width, index: usize) -> i64 {
        // SAFETY: the promise made to the wrapper's constructor.
        unsafe {
            match width {
                Width::Int => self.start.cast::<i32>().add(index).read().into(),
                Width::Aint => self.start.cast::<isize>().add(index).read() as i64,
                Width::Count => self.start.cast::<i64>().add(index).read(),
            }
        }
    }

    #[inline]
    fn put(self, index: usize, value: i128) -> Result<()> {
        let family = self.param.meaning().family;
        let value = family.map_or(value, |family| abi::export_wide(family, value as i64).into());
        // SAFETY: the promise made to the wrapper's constructor.
        let stored = unsafe {
            match self.width() {
                Width::Int => {
                    value.try_into().map(|v| self.start.cast::<i32>().add(index).write(v))
                }
                Width::Aint => {
                    value.try_into().map(|v| self.start.cast::<isize>().add(index).write(v))
                }
                Width::Count => {
                    value.try_into().map(|v| self.start.cast::<i64>().add(index).write(v))
                }
            }
        };
        stored.map_err(|_| {
            self.param.refuse(ErrorClass::ValueTooLarge, value, "that does not fit its type")
        })
    }

    fn is(self, sentinel: Sentinel) -> bool {
        self.start as usize == sentinel.address()
    }

    #[inline]
    fn check(self) -> Result<()> {
        if self.is(Sentinel::Unweighted) || self.is(Sentinel::WeightsEmpty) {
            return Err(self.param.refuse(
                ErrorClass::Arg,
                "a special value",
                "must be an array here",
            ));
        }
        self.param.require(self.start)
    }

    #[inline(always)]
    fn iter(self, count: usize) -> Result<impl ExactSizeIterator<Item = Int> + Clone> {
        if count > 0 {
            self.check()?;
        }
        // Copies show the compiler that these are the same for all.
        let (width, family, param) = (self.width(), self.param.meaning().family, self.param);
        Ok((0..count).map(move |index| Int::of_family(self.read(width, index), family, param)))
    }

    fn map<T>(self, count: usize, convert: impl Fn(Int) -> Result<T>) -> Result<Vec<T>> {
        memory::collect(self.iter(count)?.map(convert))
    }

    fn read_all<S: Scalar>(self, count: usize) -> Result<Vec<S>> {
        if count > 0 && matches!((self.width(), self.param.meaning().family), (Width::Int, None)) {
            self.check()?;
            // Loops without exits become vector instructions.
            let values = (0..count).map(move |index| self.read(Width::Int, index));
            if values.clone().fold(0, |bits, value| bits | value as i32) >= 0 {
                let mut list = Vec::new();
                memory::extend(&mut list, values.map(|it| S::from_natural(it as u32, self.param)))?;
                return Ok(list);
            }
        }
        self.map(count, Int::to)
    }
}

/// One integer that the call sets, and may read first.
#[derive(Clone, Copy)]
pub struct Out(Place);

impl Out {
    /// # Safety
    /// See the module.
    #[inline]
    pub unsafe fn new(start: Pointer, param: &'static Param) -> Nullable<Self> {
        Nullable::new(start, param, Self(Place { start, param }))
    }

    pub fn get(self) -> Int {
        self.0.get(0)
    }

    #[inline]
    pub fn set(self, value: impl Number) -> Result<()> {
        self.0.put(0, value.widen())
    }

    /// Sets it to `MPI_UNDEFINED` if the value does not fit.
    pub fn set_or_undefined(self, value: impl Number) {
        _ = self.set(value).or_else(|_| self.set(constants::UNDEFINED));
    }
}

/// An array of integers that the call reads.
#[derive(Clone, Copy)]
pub struct Ints(Place);

impl Ints {
    /// # Safety
    /// See the module.
    pub unsafe fn new(start: Pointer, param: &'static Param) -> Self {
        Self(Place { start, param })
    }

    pub fn read<S: Scalar>(self, count: usize) -> Result<Vec<S>> {
        self.0.read_all(count)
    }

    pub fn map<T>(self, count: usize, convert: impl Fn(Int) -> Result<T>) -> Result<Vec<T>> {
        self.0.map(count, convert)
    }

    #[inline(always)]
    pub fn iter(self, count: usize) -> Result<impl ExactSizeIterator<Item = Int> + Clone> {
        self.0.iter(count)
    }

    pub fn is_large(self) -> bool {
        self.0.param.is_large()
    }

    pub fn is_unweighted(self) -> bool {
        self.0.is(Sentinel::Unweighted)
    }

    pub fn is_weights_empty(self) -> bool {
        self.0.is(Sentinel::WeightsEmpty)
    }
}

/// An array of integers that the call sets, and may read first.
#[derive(Clone, Copy)]
pub struct OutInts(Place);

impl OutInts {
    /// # Safety
    /// See the module.
    pub unsafe fn new(start: Pointer, param: &'static Param) -> Self {
        Self(Place { start, param })
    }

    pub fn read<S: Scalar>(self, count: usize) -> Result<Vec<S>> {
        self.0.read_all(count)
    }

    pub fn write(self, values: impl IntoIterator<Item: Number>) -> Result<()> {
        values.into_iter().enumerate().try_for_each(|(index, value)| self.set(index, value))
    }

    pub fn set(self, index: usize, value: impl Number) -> Result<()> {
        self.0.check()?;
        self.0.put(index, value.widen())
    }

    pub fn is_null(self) -> bool {
        self.0.start.is_null()
    }

    pub fn is_unweighted(self) -> bool {
        self.0.is(Sentinel::Unweighted)
    }
}
