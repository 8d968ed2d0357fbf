//! Tells the tools which objects a call names, and whether the program still holds them.

use muster_hook::{Passing, Side};

use super::{
    arguments::Raw,
    entry::{Parameter, Role},
};
use crate::{
    abi::{Kind, RawHandle},
    objects::{named, request::Direct},
    prelude::*,
};

/// Whether the program has a handle to the object with this id.
pub fn is_held(id: u32) -> bool {
    macro_rules! by_kind {
        ($($kind:ident)*) => {
            $(Kind::$kind.has_user_id(id)
                && Obj::<named::$kind>::from_id(id).is_some_and(|it| it.user_references() > 0))||*
        };
    }

    by_kind!(Comm Datatype Op Group Win File Session Message Info Errhandler Request)
}

impl Raw {
    pub fn each_handle(&self, each: &mut dyn FnMut(muster_hook::Handle)) {
        for place in 0..self.entry.words.into() {
            let (kind, passing) = match self.entry.parameters[place] {
                Parameter::Handle(kind) => (kind, Passing::In),
                Parameter::InOutHandle(kind) => (kind, Passing::InOut),
                Parameter::OutHandle(kind) => (kind, Passing::Out),
                _ => continue,
            };
            let Some(id) = self.handle(place, 0).and_then(|it| it.user_id(kind)) else { continue };
            if passing == Passing::Out
                && Obj::<Type>::from_id(id).is_some_and(|datatype| datatype.is_permanent())
            {
                continue;
            }
            let sides = [Side::Out, Side::In, Side::Target].into_iter();
            let mut sides = sides.filter(|&it| self.entry.place(Role::Datatype(it)) == Some(place));
            // A datatype that serves two sides counts whichever of them is significant.
            let side = sides.next().filter(|_| sides.next().is_none());
            each(muster_hook::Handle { id, noun: kind.noun(), passing, side });
        }
    }

    /// The number of a direct request is reused at once, and all that are complete share one.
    #[cold]
    pub fn make_request_an_object(&self) -> Option<()> {
        let place = self.entry.place(Role::NewRequest)?;
        let (operation, comm) = Direct::from_id(self.request_id(place, 0)?)?.claim();
        let request = Obj::new(Request::new(operation, comm.map_or(Owner::None, Owner::Comm)));
        let request = request.unwrap_or_else(|error| engine::abort(error.code(), error.message()));
        let handle = RawHandle::new(request.give_to_user());
        // SAFETY: the call has just written a request there.
        unsafe { handle.write(self.words[place] as *mut u8, 0, Kind::Request) };
        Some(())
    }
}
