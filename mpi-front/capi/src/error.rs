//! A failed call, on its way to an error handler.

use crate::prelude::*;

pub type Result<T> = std::result::Result<T, Error>;

/// The object whose error handler deals with an error.
#[derive(Clone, Default)]
pub enum Owner {
    /// The call concerns no object.
    #[default]
    None,
    Comm(Obj<Communicator>),
    Window(Obj<Window>),
    File(Obj<File>),
    /// `MPI_FILE_NULL`.
    NoFile,
    Session(Obj<Session>),
    /// The handler of an object that the call failed to create.
    Handler(Obj<Errhandler>),
}

macro_rules! owners {
    ($($variant:ident($object:ty)),*) => {$(
        impl From<Obj<$object>> for Owner {
            fn from(object: Obj<$object>) -> Self {
                Self::$variant(object)
            }
        }

        impl From<&Obj<$object>> for Owner {
            fn from(object: &Obj<$object>) -> Self {
                Self::$variant(object.clone())
            }
        }
    )*};
}

owners!(Comm(Communicator), Window(Window), File(File), Session(Session), Handler(Errhandler));

/// One word, so that a `Result` stays in registers.
pub struct Error(Box<Details>);

struct Details {
    class: ErrorClass,
    /// The code to return, if it is not the class's own.
    code: Option<i32>,
    message: String,
    owner: Option<Owner>,
}

impl Error {
    #[cold]
    pub fn new(class: ErrorClass, message: impl Into<String>) -> Self {
        Self(Box::new(Details { class, code: None, message: message.into(), owner: None }))
    }

    /// An error code from the program, which goes back to it unchanged.
    pub fn from_code(code: i32) -> Self {
        let class = abi::error_class(code).unwrap_or(ErrorClass::Other);
        let mut error = Self::new(class, format!("a callback returned error code {code}"));
        error.0.code = Some(code);
        error
    }

    /// An `MPI_T_ERR_` code.
    pub fn tool(code: i32) -> Self {
        Self::from_code(abi::export(Family::ToolError, code))
    }

    pub fn class(&self) -> ErrorClass {
        self.0.class
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The error code in this ABI.
    pub fn code(&self) -> i32 {
        self.0.code.unwrap_or_else(|| abi::error_code(self.0.class))
    }

    /// The code, if it is one that goes back to the program unchanged.
    pub fn given_code(&self) -> Option<i32> {
        self.0.code
    }

    pub fn with_class(mut self, class: ErrorClass) -> Self {
        (self.0.class, self.0.code) = (class, None);
        self
    }

    /// Sends the error to the handler of `owner`, whatever the call's arguments are.
    pub fn on(mut self, owner: impl Into<Owner>) -> Self {
        self.0.owner = Some(owner.into());
        self
    }

    pub fn take_owner(&mut self) -> Option<Owner> {
        self.0.owner.take()
    }
}

impl From<engine::Error> for Error {
    #[cold]
    fn from(error: engine::Error) -> Self {
        Self::new(error.class(), error.message())
    }
}

impl From<Error> for engine::Error {
    fn from(error: Error) -> Self {
        Self::new(error.class(), error.message())
    }
}

impl std::fmt::Debug for Error {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}: {}", self.class().name(), self.message())
    }
}
