//! Opening files, and their properties.

pub mod access;
mod transfer;
pub mod view;

use std::{ffi::OsString, path::Path};

use muster_io::{Hints, Mode};

use crate::{
    lifetime::lock,
    objects::{file::View, info::memory_kinds},
    prelude::*,
};

/// A senseless `amode` gives a mode that the file layer refuses, on every rank together.
fn mode_of(amode: Int) -> Mode {
    use constants::*;
    let Ok(bits @ ..=0x1ff) = amode.to::<u32>() else { return Mode::default() };
    let has = |flag: i32| bits as i32 & flag != 0;
    let (read, write) = match [MODE_RDONLY, MODE_WRONLY, MODE_RDWR].map(has) {
        [read, write, false] if read != write => (read, write),
        [false, false, true] => (true, true),
        _ => (false, false),
    };
    Mode {
        read,
        write,
        create: has(MODE_CREATE),
        exclusive: has(MODE_EXCL),
        append: has(MODE_APPEND),
        sequential: has(MODE_SEQUENTIAL),
        delete_on_close: has(MODE_DELETE_ON_CLOSE),
    }
}

fn updated(mut hints: Hints, info: Option<&Obj<Info>>) -> Hints {
    for (key, value) in info.iter().flat_map(|info| info.entries()) {
        hints.set(&key, &value);
    }
    hints
}

pub fn file_open(
    comm: Obj<Communicator>,
    name: OsString,
    amode: Int,
    info: Option<Obj<Info>>,
    file: OutHandle<File>,
) -> Result<()> {
    file.set_null();
    let hints = updated(Hints::default(), info.as_ref());
    file.create(File {
        engine: muster_io::File::open(&comm.engine, Path::new(&name), mode_of(amode), hints)?,
        errhandler: HandlerSlot::for_file(),
        session: comm.session.clone(),
        amode: amode.to()?,
        facts: Info::from_iter([
            ("filename", name),
            (memory_kinds::KEY, comm.memory_kinds().into()),
        ]),
        view: View::initial()?.into(),
        split: None.into(),
    })
}

pub fn file_close(handle: InOutHandle<File>) -> Result<()> {
    let file = handle.free()?;
    let unfinished = lock(&file.split).take();
    let failure = unfinished.and_then(|(_, request)| request.wait().error);
    let closed = file.engine.close();
    failure.map_or(closed, Err).map_err(|error| Error::from(error).on(&file))
}

pub fn file_delete(name: OsString, _info: Option<Obj<Info>>) -> Result<()> {
    Ok(muster_io::delete(Path::new(&name))?)
}

pub fn file_get_amode(file: Obj<File>, amode: Out) -> Result<()> {
    amode.set(file.amode)
}

pub fn file_get_group(file: Obj<File>, group: OutHandle<ProcessGroup>) -> Result<()> {
    group
        .create(ProcessGroup { engine: file.engine.group().clone(), session: file.session.clone() })
}

pub fn file_get_info(file: Obj<File>, info: OutHandle<Info>) -> Result<()> {
    let used = file.facts.clone();
    file.engine.hints().entries().for_each(|(key, value)| used.set(key, &value));
    info.create(used)
}

pub fn file_set_info(file: Obj<File>, info: Option<Obj<Info>>) -> Result<()> {
    file.engine.update_hints(|hints| updated(hints, info.as_ref()));
    Ok(())
}

pub fn file_get_size(file: Obj<File>, size: Out) -> Result<()> {
    size.set(file.engine.size()?)
}

pub fn file_set_size(file: Obj<File>, size: Int) -> Result<()> {
    Ok(file.engine.set_size(agreed(&file, size.to())?)?)
}

pub fn file_preallocate(file: Obj<File>, size: Int) -> Result<()> {
    Ok(file.engine.preallocate(agreed(&file, size.to())?)?)
}

pub fn file_sync(file: Obj<File>) -> Result<()> {
    if lock(&file.split).is_some() {
        return Err(transfer::split_in_progress());
    }
    Ok(file.engine.sync()?)
}

pub fn file_get_atomicity(file: Obj<File>, flag: Out) -> Result<()> {
    flag.set(file.engine.is_atomic())
}

pub fn file_set_atomicity(file: Obj<File>, flag: bool) -> Result<()> {
    Ok(file.engine.set_atomic(flag)?)
}

/// Fails on every rank if one has a bad argument. A file's errors return by default, so that rank
/// would otherwise go on and leave the others waiting.
fn agreed<T: Send>(file: &File, argument: Result<T>) -> Result<T> {
    Ok(file.engine.agree(argument.map_err(Into::into))?)
}
