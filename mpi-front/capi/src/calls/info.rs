//! Info objects.

use std::{ffi::OsString, os::unix::ffi::OsStrExt};

use crate::prelude::*;

/// A key must fit, with its terminator, where `MPI_Info_get_nthkey` puts it.
fn checked_key(key: Text) -> Result<OsString> {
    let longest = abi::limit(Limit::InfoKey) - 1;
    let checked = key.os_string().and_then(|text| match text.len() {
        length if (1..=longest).contains(&length) => Ok(text),
        _ => Err(key.invalid(format_args!("must be 1 to {longest} bytes long"))),
    });
    checked.map_err(|error| error.with_class(ErrorClass::InfoKey))
}

fn checked_value(value: Text) -> Result<OsString> {
    let longest = abi::limit(Limit::InfoVal);
    let checked = value.os_string().and_then(|text| match text.len() {
        length if length <= longest => Ok(text),
        _ => Err(value.invalid(format_args!("must not be longer than {longest} bytes"))),
    });
    checked.map_err(|error| error.with_class(ErrorClass::InfoValue))
}

fn look_up(info: &Info, key: Text, flag: Out) -> Result<Option<OsString>> {
    let value = info.get_os(checked_key(key)?);
    flag.set(value.is_some()).map(|()| value)
}

pub fn info_create(info: OutHandle<Info>) -> Result<()> {
    info.create(Info::default())
}

pub fn info_create_env(argc: usize, argv: Texts, info: OutHandle<Info>) -> Result<()> {
    let is_given = argc > 0 && !argv.is_null();
    let command_line = if is_given { argv.read(argc)? } else { std::env::args_os().collect() };
    info.create(Info::environment(command_line))
}

pub fn info_dup(info: Obj<Info>, newinfo: OutHandle<Info>) -> Result<()> {
    newinfo.create(Info::clone(&info))
}

pub fn info_free(info: InOutHandle<Info>) -> Result<()> {
    info.free().map(drop)
}

pub fn info_set(info: Obj<Info>, key: Text, value: Text) -> Result<()> {
    info.set(checked_key(key)?, checked_value(value)?);
    Ok(())
}

pub fn info_delete(info: Obj<Info>, key: Text) -> Result<()> {
    let absent = || key.invalid("info has no such key").with_class(ErrorClass::InfoNokey);
    info.remove(&checked_key(key)?).then_some(()).ok_or_else(absent)
}

pub fn info_get(
    info: Obj<Info>,
    key: Text,
    valuelen: usize,
    value: OutText,
    flag: Out,
) -> Result<()> {
    let Some(found) = look_up(&info, key, flag)? else { return Ok(()) };
    value.set_within(found.as_bytes(), valuelen + 1).map(drop)
}

pub fn info_get_string(
    info: Obj<Info>,
    key: Text,
    buflen: Out,
    value: OutText,
    flag: Out,
) -> Result<()> {
    let Some(found) = look_up(&info, key, flag)? else { return Ok(()) };
    value.set_sized(found.as_bytes(), buflen)
}

pub fn info_get_valuelen(info: Obj<Info>, key: Text, valuelen: Out, flag: Out) -> Result<()> {
    look_up(&info, key, flag)?.map_or(Ok(()), |found| valuelen.set(found.len()))
}

pub fn info_get_nkeys(info: Obj<Info>, nkeys: Out) -> Result<()> {
    nkeys.set(info.key_count())
}

pub fn info_get_nthkey(info: Obj<Info>, n: Int, key: OutText) -> Result<()> {
    let found = info.key_at(n.below(info.key_count() as u32)? as usize).unwrap_or_default();
    key.set(found.as_bytes()).map(drop)
}
