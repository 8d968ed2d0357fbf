//! Reading and writing. Each function with an `Ending` is also its own nonblocking form.

use muster_io::Direction::{Read, Write};

use super::transfer::{Ending, Start, Transfer};
use crate::prelude::*;

const READ: Transfer = Transfer { direction: Read, collective: false };
const WRITE: Transfer = Transfer { direction: Write, collective: false };
const READ_ALL: Transfer = Transfer { direction: Read, collective: true };
const WRITE_ALL: Transfer = Transfer { direction: Write, collective: true };

pub fn file_read(
    file: Obj<File>,
    buf: Address,
    count: Int,
    datatype: Handle<Type>,
    ending: Ending,
) -> Result<()> {
    READ.run(file, Start::Individual, (buf, count, datatype), ending)
}

pub fn file_read_at(
    file: Obj<File>,
    offset: Int,
    buf: Address,
    count: Int,
    datatype: Handle<Type>,
    ending: Ending,
) -> Result<()> {
    READ.run(file, Start::At(offset), (buf, count, datatype), ending)
}

pub fn file_read_shared(
    file: Obj<File>,
    buf: Address,
    count: Int,
    datatype: Handle<Type>,
    ending: Ending,
) -> Result<()> {
    READ.run(file, Start::Shared, (buf, count, datatype), ending)
}

pub fn file_read_all(
    file: Obj<File>,
    buf: Address,
    count: Int,
    datatype: Handle<Type>,
    ending: Ending,
) -> Result<()> {
    READ_ALL.run(file, Start::Individual, (buf, count, datatype), ending)
}

pub fn file_read_all_begin(
    file: Obj<File>,
    buf: Address,
    count: Int,
    datatype: Handle<Type>,
) -> Result<()> {
    file_read_all(file, buf, count, datatype, Ending::Split)
}

pub fn file_read_at_all(
    file: Obj<File>,
    offset: Int,
    buf: Address,
    count: Int,
    datatype: Handle<Type>,
    ending: Ending,
) -> Result<()> {
    READ_ALL.run(file, Start::At(offset), (buf, count, datatype), ending)
}

pub fn file_read_at_all_begin(
    file: Obj<File>,
    offset: Int,
    buf: Address,
    count: Int,
    datatype: Handle<Type>,
) -> Result<()> {
    file_read_at_all(file, offset, buf, count, datatype, Ending::Split)
}

pub fn file_read_ordered(
    file: Obj<File>,
    buf: Address,
    count: Int,
    datatype: Handle<Type>,
    ending: Ending,
) -> Result<()> {
    READ_ALL.run(file, Start::Shared, (buf, count, datatype), ending)
}

pub fn file_read_ordered_begin(
    file: Obj<File>,
    buf: Address,
    count: Int,
    datatype: Handle<Type>,
) -> Result<()> {
    file_read_ordered(file, buf, count, datatype, Ending::Split)
}

pub fn file_read_all_end(file: Obj<File>, _buf: Address, status: OutStatus) -> Result<()> {
    READ_ALL.end(&file, status)
}

pub fn file_write(
    file: Obj<File>,
    buf: Address,
    count: Int,
    datatype: Handle<Type>,
    ending: Ending,
) -> Result<()> {
    WRITE.run(file, Start::Individual, (buf, count, datatype), ending)
}

pub fn file_write_at(
    file: Obj<File>,
    offset: Int,
    buf: Address,
    count: Int,
    datatype: Handle<Type>,
    ending: Ending,
) -> Result<()> {
    WRITE.run(file, Start::At(offset), (buf, count, datatype), ending)
}

pub fn file_write_shared(
    file: Obj<File>,
    buf: Address,
    count: Int,
    datatype: Handle<Type>,
    ending: Ending,
) -> Result<()> {
    WRITE.run(file, Start::Shared, (buf, count, datatype), ending)
}

pub fn file_write_all(
    file: Obj<File>,
    buf: Address,
    count: Int,
    datatype: Handle<Type>,
    ending: Ending,
) -> Result<()> {
    WRITE_ALL.run(file, Start::Individual, (buf, count, datatype), ending)
}

pub fn file_write_all_begin(
    file: Obj<File>,
    buf: Address,
    count: Int,
    datatype: Handle<Type>,
) -> Result<()> {
    file_write_all(file, buf, count, datatype, Ending::Split)
}

pub fn file_write_at_all(
    file: Obj<File>,
    offset: Int,
    buf: Address,
    count: Int,
    datatype: Handle<Type>,
    ending: Ending,
) -> Result<()> {
    WRITE_ALL.run(file, Start::At(offset), (buf, count, datatype), ending)
}

pub fn file_write_at_all_begin(
    file: Obj<File>,
    offset: Int,
    buf: Address,
    count: Int,
    datatype: Handle<Type>,
) -> Result<()> {
    file_write_at_all(file, offset, buf, count, datatype, Ending::Split)
}

pub fn file_write_ordered(
    file: Obj<File>,
    buf: Address,
    count: Int,
    datatype: Handle<Type>,
    ending: Ending,
) -> Result<()> {
    WRITE_ALL.run(file, Start::Shared, (buf, count, datatype), ending)
}

pub fn file_write_ordered_begin(
    file: Obj<File>,
    buf: Address,
    count: Int,
    datatype: Handle<Type>,
) -> Result<()> {
    file_write_ordered(file, buf, count, datatype, Ending::Split)
}

pub fn file_write_all_end(file: Obj<File>, _buf: Address, status: OutStatus) -> Result<()> {
    WRITE_ALL.end(&file, status)
}
