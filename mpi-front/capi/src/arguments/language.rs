//! The language of the call in progress, which matters to callbacks and attribute values.

use std::cell::Cell;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Language {
    #[default]
    C,
    Fortran,
    /// The functions of MPI-1, whose attribute values are default integers.
    OldFortran,
}

thread_local! {
    static CURRENT: Cell<Language> = const { Cell::new(Language::C) };
}

impl Language {
    pub fn current() -> Self {
        CURRENT.get()
    }

    /// As `current`, for a call that may run callbacks: what those call is C again.
    pub fn take() -> Self {
        CURRENT.take()
    }
}

/// The Fortran library calls this around a C function that takes a callback or an attribute value.
#[unsafe(no_mangle)]
extern "C" fn muster_set_language(language: i32) {
    CURRENT.set(match language {
        1 => Language::Fortran,
        2 => Language::OldFortran,
        _ => Language::C,
    });
}
