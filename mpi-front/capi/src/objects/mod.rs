//! The objects behind handles.

pub mod attribute;
mod caller_mutex;
pub mod comm;
pub mod datarep;
pub mod datatype;
pub mod errhandler;
pub mod error_codes;
pub mod file;
pub mod group;
pub mod info;
pub mod message;
pub mod op;
mod ordered_map;
pub mod request;
pub mod send_buffer;
pub mod session;
pub mod table;
pub mod window;

pub(crate) use table::object;
pub use table::{Lent, Obj, Object, Table};

/// Each object type under the name of its kind, because a `static` cannot mention `Self`.
pub mod named {
    pub(crate) use crate::prelude::{
        Communicator as Comm, Errhandler, File, Info, Message, Operation as Op,
        ProcessGroup as Group, Request, Session, Type as Datatype, Window as Win,
    };
}
