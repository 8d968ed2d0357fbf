//! Files.

use std::sync::Mutex;

use muster_io::Direction;

use super::datarep::Datarep;
use crate::prelude::*;

pub struct File {
    pub engine: muster_io::File,
    pub errhandler: HandlerSlot,
    pub session: Option<Obj<Session>>,
    pub amode: i32,
    /// The hints that only describe the file, and cannot be set.
    pub facts: Info,
    pub view: Mutex<View>,
    /// The split collective that has begun and not ended.
    pub split: Mutex<Option<(Direction, engine::Request)>>,
}

impl Object for File {
    object!(File);
}

/// A view as the program gave it.
#[derive(Clone)]
pub struct View {
    pub displacement: u64,
    pub etype: Obj<Type>,
    pub filetype: Obj<Type>,
    pub datarep: Datarep,
}

impl View {
    /// A stream of bytes.
    pub fn initial() -> Result<Self> {
        let etype = Obj::<Type>::predefined(handles::BYTE)?;
        Ok(Self { displacement: 0, filetype: etype.clone(), etype, datarep: Datarep::Native })
    }
}
