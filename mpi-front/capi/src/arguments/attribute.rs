//! Attribute values, which C and Fortran see differently.

use std::sync::Arc;

use super::{Nullable, Param, Pointer, language::Language};

/// An attribute's value. Fortran sees a number. C sees a pointer as it is, and otherwise a pointer
/// to the number, which lasts as long as any clone.
#[derive(Clone)]
pub enum Attribute {
    Pointer(usize),
    Integer(Arc<i32>),
    Address(Arc<isize>),
}

impl Attribute {
    pub fn new(word: Pointer) -> Self {
        Self::from_word(word as isize, Language::take())
    }

    pub fn pointer(pointer: *mut u8) -> Self {
        Self::Pointer(pointer as usize)
    }

    pub fn integer(value: i32) -> Self {
        Self::Integer(value.into())
    }

    pub fn address(value: isize) -> Self {
        Self::Address(value.into())
    }

    pub(super) fn from_word(word: isize, language: Language) -> Self {
        match language {
            Language::C => Self::Pointer(word as usize),
            Language::Fortran => Self::address(word),
            Language::OldFortran => Self::integer(word as i32),
        }
    }

    pub(super) fn word(&self, language: Language) -> isize {
        match (self, language) {
            (Self::Pointer(pointer), _) => *pointer as isize,
            (Self::Integer(value), Language::C) => Arc::as_ptr(value) as isize,
            (Self::Address(value), Language::C) => Arc::as_ptr(value) as isize,
            (Self::Integer(value), _) => **value as isize,
            (Self::Address(value), _) => **value,
        }
    }
}

/// An attribute value that the call sets.
pub struct OutAttribute {
    place: *mut isize,
    language: Language,
}

impl OutAttribute {
    /// # Safety
    /// See the module.
    pub unsafe fn new(place: Pointer, param: &'static Param) -> Nullable<Self> {
        Nullable::new(place, param, Self { place: place.cast(), language: Language::take() })
    }

    pub fn set(&self, attribute: &Attribute) {
        // SAFETY: the promise made to the constructor. C declares it `void *`, so it may be unaligned.
        unsafe { self.place.write_unaligned(attribute.word(self.language)) }
    }
}
