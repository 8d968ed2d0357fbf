//! Groups.

use engine::{Group, Similarity};

use crate::prelude::*;

pub struct ProcessGroup {
    pub engine: Group,
    /// The session that the group comes from, which its communicators then belong to.
    pub session: Option<Obj<Session>>,
}

impl Object for ProcessGroup {
    object!(Group);

    fn predefined(id: u32) -> Option<Self> {
        (id == handles::GROUP_EMPTY).then(|| Self { engine: Group::empty(), session: None })
    }
}

impl ProcessGroup {
    /// An object for the program. Every group with no members is `MPI_GROUP_EMPTY`.
    pub fn share(engine: Group, session: Option<Obj<Session>>) -> Result<Obj<Self>> {
        match engine.size() {
            0 => Obj::predefined(handles::GROUP_EMPTY),
            _ => Obj::new(Self { engine, session }),
        }
    }
}

/// The constant for how two groups compare, where `identical` is that for the best case.
pub fn comparison(similarity: Similarity, identical: i32) -> i32 {
    match similarity {
        Similarity::Identical => identical,
        Similarity::Similar => constants::SIMILAR,
        Similarity::Unequal => constants::UNEQUAL,
    }
}
