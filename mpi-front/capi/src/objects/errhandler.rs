//! Error handlers.

use std::sync::Mutex;

use muster_rte::settings::{self, OnError};

use super::error_codes;
use crate::{abi::Kind, lifetime::lock, prelude::*};

pub enum Errhandler {
    /// Muster ends the whole job for `MPI_ERRORS_ABORT` too.
    Fatal,
    Return,
    /// The program's function, for objects of one kind.
    User(Kind, Callback),
}

impl Object for Errhandler {
    object!(Errhandler);

    fn predefined(id: u32) -> Option<Self> {
        match id {
            handles::ERRORS_ARE_FATAL | handles::ERRORS_ABORT => Some(Self::Fatal),
            handles::ERRORS_RETURN => Some(Self::Return),
            _ => None,
        }
    }
}

fn built_in(id: u32) -> Obj<Errhandler> {
    Obj::from_id(id).expect("the predefined handlers always exist")
}

/// An object's error handler. Until one is set, errors are fatal.
#[derive(Default)]
pub struct HandlerSlot(Mutex<Option<Obj<Errhandler>>>);

/// The handler of `MPI_FILE_NULL`, if the program has set one.
pub static NO_FILE: HandlerSlot = HandlerSlot(Mutex::new(None));

impl HandlerSlot {
    /// The handler that the launcher asks for, before the program can set one.
    pub fn initial() -> Self {
        let id = match settings::load().map(|settings| settings.errhandler) {
            Ok(OnError::Fatal) | Err(_) => return Self::default(),
            Ok(OnError::Abort) => handles::ERRORS_ABORT,
            Ok(OnError::Return) => handles::ERRORS_RETURN,
        };
        built_in(id).into()
    }

    /// What a file starts with.
    pub fn for_file() -> Self {
        NO_FILE.chosen().unwrap_or_else(|| built_in(handles::ERRORS_RETURN)).into()
    }

    fn chosen(&self) -> Option<Obj<Errhandler>> {
        lock(&self.0).clone()
    }

    pub fn get(&self) -> Obj<Errhandler> {
        self.chosen().unwrap_or_else(|| built_in(handles::ERRORS_ARE_FATAL))
    }

    pub fn set(&self, handler: Obj<Errhandler>) {
        *lock(&self.0) = Some(handler);
    }
}

impl From<Obj<Errhandler>> for HandlerSlot {
    fn from(handler: Obj<Errhandler>) -> Self {
        Self(Mutex::new(Some(handler)))
    }
}

impl Clone for HandlerSlot {
    fn clone(&self) -> Self {
        Self(Mutex::new(self.chosen()))
    }
}

impl Handle<Errhandler> {
    /// The handler, if it can serve objects of this kind.
    pub fn serving(&self, kind: Kind) -> Result<Obj<Errhandler>> {
        let handler = self.get()?;
        match *handler {
            Errhandler::User(own, _) if own.null() != kind.null() => Err(
                self.invalid(format_args!("was made for a {}, not a {}", own.noun(), kind.noun()))
            ),
            _ => Ok(handler),
        }
    }

    /// The handler of a new object that has no parent. Programs pass null for the initial one.
    pub fn serving_or_initial(&self, kind: Kind) -> Result<HandlerSlot> {
        if self.is_null() { Ok(HandlerSlot::initial()) } else { self.serving(kind).map(Into::into) }
    }
}

/// The communicator that takes errors which concern no object. That is `MPI_COMM_SELF`, but
/// programs from before MPI 4.0 set a handler on `MPI_COMM_WORLD` alone, and expect them there.
fn catch_all() -> Option<Obj<Communicator>> {
    let ids = lifetime::world_is_running().then(abi::catch_all_comms)?;
    let mut comms = ids.into_iter().filter_map(Obj::<Communicator>::from_id);
    comms.find(|comm| comm.errhandler.chosen().is_some())
}

/// Calls the handler of `owner`, and gives the code as that leaves it.
pub fn invoke(function: &str, owner: Owner, mut code: i32) -> i32 {
    let (handler, id) = match &owner {
        Owner::None => match catch_all() {
            Some(comm) => (comm.errhandler.get(), Some(comm.id())),
            None => (HandlerSlot::initial().get(), None),
        },
        Owner::Comm(comm) => (comm.errhandler.get(), Some(comm.id())),
        Owner::Window(window) => (window.errhandler.get(), Some(window.id())),
        Owner::File(file) => (file.errhandler.get(), Some(file.id())),
        Owner::Session(session) => (session.errhandler.get(), Some(session.id())),
        Owner::NoFile => (HandlerSlot::for_file().get(), None),
        Owner::Handler(handler) => (handler.clone(), None),
    };
    match *handler {
        Errhandler::Fatal => end_job(function, code),
        Errhandler::Return => {}
        Errhandler::User(kind, callback) => {
            callback.handle_error(id.unwrap_or(kind.null()), &mut code);
        }
    }
    code
}

fn end_job(function: &str, code: i32) -> ! {
    // An exit status has 8 bits, which the program's own classes may leave at zero.
    let class = error_codes::class_of(code).filter(|class| (1..128).contains(class));
    let text = error_codes::text_of(code).unwrap_or_default();
    let message = match text.to_string_lossy() {
        text if text.starts_with(function) => text.into_owned(),
        text if text.is_empty() => format!("{function}: error code {code}"),
        text => format!("{function}: error code {code}: {text}"),
    };
    let message = message + &muster_hook::explain();
    engine::abort(class.unwrap_or_else(|| abi::error_code(ErrorClass::Other)), &message)
}
