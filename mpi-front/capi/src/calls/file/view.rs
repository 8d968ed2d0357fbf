//! Views, representations and file pointers.

use muster_io::Seek;

use super::{agreed, file_set_info};
use crate::{
    lifetime::lock,
    objects::{
        datarep::{Datarep, Registered},
        file::View,
    },
    prelude::*,
};

fn committed(handle: Handle<Type>) -> Result<Obj<Type>> {
    let datatype = handle.get()?;
    if datatype.is_committed() { Ok(datatype) } else { Err(handle.invalid("is not committed")) }
}

/// `None` is `MPI_DISPLACEMENT_CURRENT`.
fn displacement_of(file: &File, displacement: Int) -> Result<Option<u64>> {
    if !displacement.is(constants::DISPLACEMENT_CURRENT) {
        displacement.to().map(Some)
    } else if file.amode & constants::MODE_SEQUENTIAL == 0 {
        Err(displacement.invalid("MPI_DISPLACEMENT_CURRENT needs MPI_MODE_SEQUENTIAL"))
    } else {
        Ok(None)
    }
}

fn datarep_of(name: Text) -> Result<Datarep> {
    Datarep::find(&name.string()?).ok_or_else(|| {
        name.invalid("must be \"native\", \"internal\", \"external32\" or a registered name")
            .with_class(ErrorClass::UnsupportedDatarep)
    })
}

pub fn file_set_view(
    file: Obj<File>,
    displacement: Int,
    etype: Handle<Type>,
    filetype: Handle<Type>,
    datarep: Text,
    info: Option<Obj<Info>>,
) -> Result<()> {
    let check = || {
        let (etype, filetype) = (committed(etype)?, committed(filetype)?);
        let (displacement, datarep) = (displacement_of(&file, displacement)?, datarep_of(datarep)?);
        let stand_ins = [datarep.stand_in(&etype)?, datarep.stand_in(&filetype)?];
        Ok((displacement, etype, filetype, datarep, stand_ins))
    };
    // Once all have agreed, nobody moves the shared pointer any more.
    let (displacement, etype, filetype, datarep, [unit, tile]) = agreed(&file, check())?;
    let current = || file.engine.byte_offset(file.engine.shared_position()?);
    let displacement = displacement.map_or_else(current, Ok)?;
    file.engine.set_view(displacement, &unit, &tile, datarep.representation())?;
    let view = View { displacement, etype, filetype, datarep };
    let _replaced = std::mem::replace(&mut *lock(&file.view), view);
    file_set_info(file, info)
}

pub fn file_get_view(
    file: Obj<File>,
    displacement: Out,
    etype: OutHandle<Type>,
    filetype: OutHandle<Type>,
    datarep: OutText,
) -> Result<()> {
    let view = lock(&file.view).clone();
    displacement.set(view.displacement)?;
    datarep.set(view.datarep.name())?;
    for (out, datatype) in [(etype, view.etype), (filetype, view.filetype)] {
        out.set(if datatype.is_permanent() { datatype } else { Type::duplicate(&datatype)? });
    }
    Ok(())
}

pub fn file_get_type_extent(file: Obj<File>, datatype: Obj<Type>, extent: Out) -> Result<()> {
    let datarep = lock(&file.view).datarep.clone();
    extent.set(datarep.representation().layout(&datarep.stand_in(&datatype)?)?.extent())
}

pub fn register_datarep(
    name: Text,
    read: Callback,
    write: Callback,
    extent: Callback,
    state: Address,
) -> Result<()> {
    let registered = Registered { name: name.string()?, read, write, extent, state };
    let limit = abi::limit(Limit::DatarepString);
    let error = if !(1..limit).contains(&registered.name.len()) {
        name.invalid(format_args!("must have from 1 to {} characters", limit - 1))
    } else if extent.is_null() {
        Error::new(ErrorClass::Arg, "dtype_file_extent_fn is a null pointer")
    } else if !Datarep::register(registered) {
        name.invalid("that name is taken").with_class(ErrorClass::DupDatarep)
    } else {
        return Ok(());
    };
    Err(error)
}

pub fn file_get_byte_offset(file: Obj<File>, offset: u64, displacement: Out) -> Result<()> {
    displacement.set(file.engine.byte_offset(offset)?)
}

pub fn file_get_position(file: Obj<File>, offset: Out) -> Result<()> {
    offset.set(file.engine.position()?)
}

pub fn file_get_position_shared(file: Obj<File>, offset: Out) -> Result<()> {
    offset.set(file.engine.shared_position()?)
}

fn seek(offset: i64, whence: Int) -> Result<Seek> {
    match whence.to() {
        Ok(constants::SEEK_SET) => Ok(Seek::Start(offset)),
        Ok(constants::SEEK_CUR) => Ok(Seek::Current(offset)),
        Ok(constants::SEEK_END) => Ok(Seek::End(offset)),
        _ => Err(whence.invalid("must be MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END")),
    }
}

pub fn file_seek(file: Obj<File>, offset: i64, whence: Int) -> Result<()> {
    Ok(file.engine.seek(seek(offset, whence)?)?)
}

pub fn file_seek_shared(file: Obj<File>, offset: i64, whence: Int) -> Result<()> {
    Ok(file.engine.seek_shared(agreed(&file, seek(offset, whence))?)?)
}
