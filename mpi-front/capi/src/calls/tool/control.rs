//! Control variables: the `MUSTER_*` settings, as strings. A process reads them from its
//! environment once, so a tool cannot change them.

use muster_rte::settings::{self, TABLE};

use super::{count, entry, find, initialized, store, tell, tell_text};
use crate::prelude::*;

/// With its terminator.
fn value_of(index: usize) -> Result<Vec<u8>> {
    let settings = settings::load().map_err(|_| Error::tool(constants::T_ERR_NOT_ACCESSIBLE))?;
    Ok((TABLE[index].value(settings) + "\0").into_bytes())
}

pub fn t_cvar_get_num(num_cvar: Out) -> Result<()> {
    count(TABLE, num_cvar)
}

pub fn t_cvar_get_index(name: String, index: Out) -> Result<()> {
    find(TABLE, |setting| setting.name == name, index)
}

pub fn t_cvar_get_info(
    index: Int,
    name: OutText,
    name_len: Option<Out>,
    verbosity: Option<Out>,
    datatype: Option<OutHandle<Type>>,
    enumtype: Option<Out>,
    desc: OutText,
    desc_len: Option<Out>,
    bind: Option<Out>,
    scope: Option<Out>,
) -> Result<()> {
    let setting = entry(TABLE, index)?;
    tell_text(setting.name, name, name_len)?;
    tell_text(setting.description, desc, desc_len)?;
    datatype.inspect(|datatype| datatype.set_id(handles::CHAR));
    tell([
        (verbosity, constants::T_VERBOSITY_USER_BASIC.into()),
        (enumtype, 0),
        (bind, constants::T_BIND_NO_OBJECT.into()),
        (scope, constants::T_SCOPE_CONSTANT.into()),
    ])
}

pub fn t_cvar_handle_alloc(index: Int, _object: Address, handle: Out, count: Out) -> Result<()> {
    entry(TABLE, index)?;
    count.set(value_of(index.to()?)?.len())?;
    initialized()?.controls.issue(index.to()?, handle)
}

pub fn t_cvar_handle_free(handle: Out) -> Result<()> {
    initialized()?.controls.free(handle)
}

pub fn t_cvar_read(handle: usize, buf: Address) -> Result<()> {
    store(&value_of(*initialized()?.controls.get(handle)?)?, buf)
}

pub fn t_cvar_write(handle: usize, _buf: Address) -> Result<()> {
    initialized()?.controls.get(handle)?;
    Err(Error::tool(constants::T_ERR_CVAR_SET_NEVER))
}
