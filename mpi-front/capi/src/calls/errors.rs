//! Error classes, codes and handlers.

use std::{ffi::OsString, os::unix::ffi::OsStrExt};

use crate::{
    abi::Kind,
    objects::{errhandler, error_codes},
    prelude::*,
};

fn unknown(code: Int) -> Error {
    code.invalid("must be an error code")
}

pub fn error_class(errorcode: Int, errorclass: Out) -> Result<()> {
    errorclass.set(error_codes::class_of(errorcode.to()?).ok_or_else(|| unknown(errorcode))?)
}

pub fn error_string(errorcode: Int, string: OutText, resultlen: Out) -> Result<()> {
    let text = error_codes::text_of(errorcode.to()?).ok_or_else(|| unknown(errorcode))?;
    resultlen.set(string.set(text.as_bytes())?)
}

pub fn add_error_class(errorclass: Out) -> Result<()> {
    errorclass.set(error_codes::add(None)?)
}

pub fn add_error_code(errorclass: Int, errorcode: Out) -> Result<()> {
    let class = errorclass.to()?;
    if class == constants::SUCCESS || error_codes::class_of(class) != Some(class) {
        return Err(errorclass.invalid("must be an error class"));
    }
    errorcode.set(error_codes::add(Some(class))?)
}

pub fn add_error_string(errorcode: Int, string: Text) -> Result<()> {
    let (text, limit): (OsString, _) = (string.os_string()?, abi::limit(Limit::ErrorString));
    if text.len() > limit {
        return Err(string.invalid(format_args!("must not be longer than {limit} bytes")));
    }
    error_codes::replace_text(errorcode, Some(text)).map(drop)
}

pub fn remove_error_class(errorclass: Int) -> Result<()> {
    error_codes::remove(errorclass, true)
}

pub fn remove_error_code(errorcode: Int) -> Result<()> {
    error_codes::remove(errorcode, false)
}

pub fn remove_error_string(errorcode: Int) -> Result<()> {
    let removed = error_codes::replace_text(errorcode, None)?;
    removed.map(drop).ok_or_else(|| errorcode.invalid("has no string"))
}

fn create(kind: Kind, function: Callback, errhandler: OutHandle<Errhandler>) -> Result<()> {
    if function.is_null() {
        return Err(Error::new(ErrorClass::Arg, "the handler function is a null pointer"));
    }
    errhandler.set(Obj::new(Errhandler::User(kind, function))?);
    Ok(())
}

fn get(slot: &HandlerSlot, errhandler: OutHandle<Errhandler>) -> Result<()> {
    errhandler.set(slot.get());
    Ok(())
}

fn set(slot: &HandlerSlot, kind: Kind, errhandler: Handle<Errhandler>) -> Result<()> {
    errhandler.serving(kind).map(|handler| slot.set(handler))
}

fn call(function: &str, owner: impl Into<Owner>, errorcode: i32) -> Result<()> {
    errhandler::invoke(function, owner.into(), errorcode);
    Ok(())
}

/// The predefined handlers may be freed too, because the calls that get a handler give them out.
pub fn errhandler_free(errhandler: InOutHandle<Errhandler>) -> Result<()> {
    errhandler.release()
}

pub fn comm_create_errhandler(function: Callback, errhandler: OutHandle<Errhandler>) -> Result<()> {
    create(Kind::Comm, function, errhandler)
}

pub fn comm_get_errhandler(
    LocalComm(comm): LocalComm,
    errhandler: OutHandle<Errhandler>,
) -> Result<()> {
    get(&comm.errhandler, errhandler)
}

pub fn comm_set_errhandler(
    LocalComm(comm): LocalComm,
    errhandler: Handle<Errhandler>,
) -> Result<()> {
    set(&comm.errhandler, Kind::Comm, errhandler)
}

pub fn comm_call_errhandler(LocalComm(comm): LocalComm, errorcode: i32) -> Result<()> {
    call("MPI_Comm_call_errhandler", comm, errorcode)
}

pub fn win_create_errhandler(function: Callback, errhandler: OutHandle<Errhandler>) -> Result<()> {
    create(Kind::Win, function, errhandler)
}

pub fn win_get_errhandler(win: Obj<Window>, errhandler: OutHandle<Errhandler>) -> Result<()> {
    get(&win.errhandler, errhandler)
}

pub fn win_set_errhandler(win: Obj<Window>, errhandler: Handle<Errhandler>) -> Result<()> {
    set(&win.errhandler, Kind::Win, errhandler)
}

pub fn win_call_errhandler(win: Obj<Window>, errorcode: i32) -> Result<()> {
    call("MPI_Win_call_errhandler", win, errorcode)
}

pub fn file_create_errhandler(function: Callback, errhandler: OutHandle<Errhandler>) -> Result<()> {
    create(Kind::File, function, errhandler)
}

pub fn file_get_errhandler(
    file: Option<Obj<File>>,
    errhandler: OutHandle<Errhandler>,
) -> Result<()> {
    get(&file.map_or_else(HandlerSlot::for_file, |file| file.errhandler.clone()), errhandler)
}

pub fn file_set_errhandler(file: Option<Obj<File>>, errhandler: Handle<Errhandler>) -> Result<()> {
    set(file.as_ref().map_or(&errhandler::NO_FILE, |file| &file.errhandler), Kind::File, errhandler)
}

pub fn file_call_errhandler(file: Option<Obj<File>>, errorcode: i32) -> Result<()> {
    call("MPI_File_call_errhandler", file.map_or(Owner::NoFile, Owner::File), errorcode)
}

pub fn session_create_errhandler(
    function: Callback,
    errhandler: OutHandle<Errhandler>,
) -> Result<()> {
    create(Kind::Session, function, errhandler)
}

pub fn session_get_errhandler(
    session: Obj<Session>,
    errhandler: OutHandle<Errhandler>,
) -> Result<()> {
    get(&session.errhandler, errhandler)
}

pub fn session_set_errhandler(session: Obj<Session>, errhandler: Handle<Errhandler>) -> Result<()> {
    set(&session.errhandler, Kind::Session, errhandler)
}

pub fn session_call_errhandler(session: Obj<Session>, errorcode: i32) -> Result<()> {
    call("MPI_Session_call_errhandler", session, errorcode)
}
