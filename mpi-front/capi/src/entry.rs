//! What every entry point does around its behaviour.

use crate::{
    abi::RawHandle,
    calls::tool::event::Event,
    objects::{errhandler, error_codes},
    prelude::*,
};

/// The names that generated entry points use.
pub mod glue {
    pub(crate) use super::{Blame, enter};
    pub(crate) use crate::{
        abi::RawHandle,
        arguments::{Param, Pointer, Take, tool_handle},
        calls,
        generated::kind,
        hook::stub::hooked,
        lifetime::running,
        prelude::*,
    };
}

/// The argument that says where a call's errors go. It is looked up only if there is one.
#[derive(Clone, Copy)]
pub enum Blame {
    Nobody,
    Communicator(RawHandle),
    Window(RawHandle),
    File(RawHandle),
    NoFile,
    Session(RawHandle),
    Errhandler(RawHandle),
    /// `MPI_T` only returns its errors.
    Tool,
}

impl Blame {
    fn owner(self) -> Owner {
        fn find<T: Object>(raw: RawHandle) -> Option<Owner>
        where
            Obj<T>: Into<Owner>,
        {
            // SAFETY: the program passed `raw` as a handle of this kind.
            unsafe { Obj::<T>::from_handle(raw) }.map(Into::into)
        }
        match self {
            Self::Nobody | Self::Tool => Owner::None,
            Self::Communicator(raw) => find::<Communicator>(raw).unwrap_or_default(),
            Self::Window(raw) => find::<Window>(raw).unwrap_or_default(),
            Self::File(raw) => find::<File>(raw).unwrap_or(Owner::NoFile),
            Self::NoFile => Owner::NoFile,
            Self::Session(raw) => find::<Session>(raw).unwrap_or_default(),
            Self::Errhandler(raw) => find::<Errhandler>(raw).unwrap_or_default(),
        }
    }
}

/// Ends the job if a panic is about to reach C. A C++ exception from a callback passes.
pub struct PanicGuard(pub &'static &'static str);

impl Drop for PanicGuard {
    #[cold]
    fn drop(&mut self) {
        if std::thread::panicking() {
            let code = abi::error_code(ErrorClass::Intern);
            engine::abort(code, &format!("{}: a fault inside Muster", self.0));
        }
    }
}

/// Runs a behaviour, and turns its result into an error code.
#[inline(always)]
pub fn enter(
    function: &'static &'static str,
    blame: Blame,
    behaviour: impl FnOnce() -> Result<()>,
) -> i32 {
    engine::enter(function);
    let guard = PanicGuard(function);
    let code = match behaviour() {
        Ok(()) => constants::SUCCESS,
        Err(error) => fail(function, blame, error),
    };
    std::mem::forget(guard);
    code
}

#[cold]
#[inline(never)]
fn fail(function: &'static str, blame: Blame, mut error: Error) -> i32 {
    match blame {
        Blame::Tool if abi::is_tool_error(error.code()) => error.code(),
        Blame::Tool => abi::export(Family::ToolError, constants::T_ERR_INVALID),
        _ => {
            // A program may call again and again until it is told of a revocation.
            if error.class().is_failure() && lifetime::is_running() {
                engine::progress();
            }
            let owner = error.take_owner().unwrap_or_else(|| blame.owner());
            let code = error_codes::code_for(function, &error);
            Event::ErrorRaised.raise([code, error_codes::class_of(code).unwrap_or(code)]);
            errhandler::invoke(function, owner, code)
        }
    }
}
