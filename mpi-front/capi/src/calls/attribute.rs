//! Attributes and names.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
};

use crate::{
    objects::attribute::{self, Annotated, Key},
    prelude::*,
};

fn create_key<T: Annotated>(
    copy: Callback,
    delete: Callback,
    keyval: Out,
    extra: Address,
) -> Result<()> {
    keyval.set(Key::create::<T>(copy, delete, extra)?)
}

fn free_key<T: Annotated>(keyval: Out) -> Result<()> {
    Key::find::<T>(keyval.get())?.free();
    keyval.set(constants::KEYVAL_INVALID)
}

fn set<T: Annotated>(object: Obj<T>, keyval: Int, value: Attribute) -> Result<()> {
    attribute::set(&object, Key::find::<T>(keyval)?, value)
}

fn get<T: Annotated>(object: Obj<T>, keyval: Int, value: OutAttribute, flag: Out) -> Result<()> {
    let found = match T::PREDEFINED.iter().find(|&&key| keyval.is(key)) {
        Some(&key) => object.predefined_attribute(key),
        None => object.attributes().get(&*Key::find::<T>(keyval)?),
    };
    flag.set(found.inspect(|found| value.set(found)).is_some())
}

fn delete<T: Annotated>(object: Obj<T>, keyval: Int) -> Result<()> {
    attribute::delete(&object, &*Key::find::<T>(keyval)?)
}

/// Trailing spaces do not count, as in Fortran.
fn set_name(attributes: &Attributes, name: &OsStr) -> Result<()> {
    let name = name.as_bytes();
    let kept = &name[..name.len().min(abi::limit(Limit::ObjectName) - 1)];
    attributes.set_name(OsStr::from_bytes(kept.trim_ascii_end()));
    Ok(())
}

/// Predefined objects start with their own names, and the null handles have theirs.
fn get_name<T: Annotated>(object: Handle<T>, name: OutText, resultlen: Out) -> Result<()> {
    let given = object.optional()?.and_then(|object| object.attributes().name());
    let text = given.or_else(|| abi::predefined_name(object.id()).map(OsString::from));
    resultlen.set(name.set(text.unwrap_or_default().as_bytes())?)
}

pub fn comm_create_keyval(
    copy: Callback,
    delete: Callback,
    keyval: Out,
    extra: Address,
) -> Result<()> {
    create_key::<Communicator>(copy, delete, keyval, extra)
}

pub fn comm_free_keyval(keyval: Out) -> Result<()> {
    free_key::<Communicator>(keyval)
}

pub fn comm_set_attr(LocalComm(comm): LocalComm, keyval: Int, value: Attribute) -> Result<()> {
    set(comm, keyval, value)
}

pub fn comm_get_attr(
    LocalComm(comm): LocalComm,
    keyval: Int,
    value: OutAttribute,
    flag: Out,
) -> Result<()> {
    get(comm, keyval, value, flag)
}

pub fn comm_delete_attr(LocalComm(comm): LocalComm, keyval: Int) -> Result<()> {
    delete(comm, keyval)
}

pub fn comm_set_name(LocalComm(comm): LocalComm, name: OsString) -> Result<()> {
    comm.engine.set_name(&name.to_string_lossy());
    set_name(&comm.attributes, &name)
}

pub fn comm_get_name(comm: Handle<Communicator>, name: OutText, resultlen: Out) -> Result<()> {
    get_name(comm, name, resultlen)
}

pub fn type_create_keyval(
    copy: Callback,
    delete: Callback,
    keyval: Out,
    extra: Address,
) -> Result<()> {
    create_key::<Type>(copy, delete, keyval, extra)
}

pub fn type_free_keyval(keyval: Out) -> Result<()> {
    free_key::<Type>(keyval)
}

pub fn type_set_attr(datatype: Obj<Type>, keyval: Int, value: Attribute) -> Result<()> {
    set(datatype, keyval, value)
}

pub fn type_get_attr(
    datatype: Obj<Type>,
    keyval: Int,
    value: OutAttribute,
    flag: Out,
) -> Result<()> {
    get(datatype, keyval, value, flag)
}

pub fn type_delete_attr(datatype: Obj<Type>, keyval: Int) -> Result<()> {
    delete(datatype, keyval)
}

pub fn type_set_name(datatype: Obj<Type>, name: OsString) -> Result<()> {
    set_name(&datatype.attributes, &name)
}

pub fn type_get_name(datatype: Handle<Type>, name: OutText, resultlen: Out) -> Result<()> {
    get_name(datatype, name, resultlen)
}

pub fn win_create_keyval(
    copy: Callback,
    delete: Callback,
    keyval: Out,
    extra: Address,
) -> Result<()> {
    create_key::<Window>(copy, delete, keyval, extra)
}

pub fn win_free_keyval(keyval: Out) -> Result<()> {
    free_key::<Window>(keyval)
}

pub fn win_set_attr(win: Obj<Window>, keyval: Int, value: Attribute) -> Result<()> {
    set(win, keyval, value)
}

pub fn win_get_attr(win: Obj<Window>, keyval: Int, value: OutAttribute, flag: Out) -> Result<()> {
    get(win, keyval, value, flag)
}

pub fn win_delete_attr(win: Obj<Window>, keyval: Int) -> Result<()> {
    delete(win, keyval)
}

pub fn win_set_name(win: Obj<Window>, name: OsString) -> Result<()> {
    win.engine.set_name(&name.to_string_lossy());
    set_name(&win.attributes, &name)
}

pub fn win_get_name(win: Handle<Window>, name: OutText, resultlen: Out) -> Result<()> {
    get_name(win, name, resultlen)
}
