//! One file that many ranks read and write.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::path::Path;

use muster_datatype::{Datatype, Order, Primitive, Window};
use muster_engine::{Buffer, block_on};
use muster_io::{Access, Data, Direction, Hints, Mode, Position, Representation};

use crate::element::{packed_size, readable, writable};
use crate::hook::{self, Description, hooked};
use crate::job::{enter, may_close};
use crate::{Communicator, Element, Error, ErrorClass, Result};

/// A file of packed elements that a communicator's ranks have open together.
///
/// Offsets count elements. A read returns how many it has found, which are fewer at the end of the
/// file. Dropping a file closes it, which is collective, and ends the job if data would be lost;
/// [`close`](Self::close) returns that error instead.
pub struct File<T: Element> {
    inner: muster_io::File,
    packed: Datatype,
    closed: bool,
    element: PhantomData<T>,
}

impl<T: Element> fmt::Debug for File<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("File").finish_non_exhaustive()
    }
}

fn bad_shape(error: muster_datatype::Error) -> Error {
    Error::new(ErrorClass::Arg, error.to_string())
}

impl<T: Element> File<T> {
    /// Opens a file to read it. Collective.
    #[track_caller]
    pub fn open(comm: &Communicator, path: impl AsRef<Path>) -> Result<Self> {
        Self::with_mode(comm, path.as_ref(), Mode { read: true, ..Mode::default() })
    }

    /// Opens a file to read and write it, and makes it if it is missing. Collective.
    #[track_caller]
    pub fn update(comm: &Communicator, path: impl AsRef<Path>) -> Result<Self> {
        Self::with_mode(
            comm,
            path.as_ref(),
            Mode { read: true, write: true, create: true, ..Mode::default() },
        )
    }

    /// As [`update`](Self::update), and empties the file. Collective.
    #[track_caller]
    pub fn create(comm: &Communicator, path: impl AsRef<Path>) -> Result<Self> {
        let file = Self::update(comm, path)?;
        file.set_len(0).map(|()| file)
    }

    #[track_caller]
    fn with_mode(comm: &Communicator, path: &Path, mode: Mode) -> Result<Self> {
        enter(&"File::open")?;
        let packed =
            Datatype::from(Primitive::Byte).contiguous(packed_size::<T>()).map_err(bad_shape)?;
        let inner = hooked!("File::open", Construct, comm.described(), |_| {
            muster_io::File::open(&comm.comm, path, mode, Hints::default())
        })?;
        let mut file = Self { inner, packed, closed: false, element: PhantomData };
        file.view_all().map(|()| file)
    }

    fn inner(&self, call: &'static &'static str) -> Result<&muster_io::File> {
        enter(call).map(|()| &self.inner)
    }

    /// Flushes and closes the file. Collective.
    #[track_caller]
    pub fn close(mut self) -> Result<()> {
        self.closed = true;
        let this = &self;
        hooked!("File::close", Other, Description::default(), |step| this.inner(step.name)?.close())
    }

    /// The number of whole elements in the file.
    pub fn len(&self) -> Result<u64> {
        Ok(self.inner(&"File::len")?.size()? / packed_size::<T>())
    }

    /// Whether the file has no whole element.
    pub fn is_empty(&self) -> Result<bool> {
        self.len().map(|len| len == 0)
    }

    /// Cuts or extends the file. Collective.
    pub fn set_len(&self, len: u64) -> Result<()> {
        self.inner(&"File::set_len")?.set_size(len.saturating_mul(packed_size::<T>()))
    }

    /// Carries every rank's writes to the storage, where all can read them. Collective.
    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        hooked!("File::sync", Other, Description::default(), |step| self.inner(step.name)?.sync())
    }

    /// Takes the file as a row-major array of the given `shape`, of which this rank now sees only
    /// `block`. Offsets then count within the block. Collective.
    pub fn view_block<const N: usize>(
        &mut self,
        shape: [usize; N],
        block: [Range<usize>; N],
    ) -> Result<()> {
        let windows = shape.iter().zip(&block).map(|(&size, part)| Window {
            size: size as u64,
            start: part.start as u64,
            length: part.len() as u64,
        });
        let inner = self.inner(&"File::view_block")?;
        let visible = inner.agree(
            self.packed.subarray(&windows.collect::<Vec<_>>(), Order::C).map_err(bad_shape),
        )?;
        inner.set_view(0, &self.packed, &visible, Representation::Native)
    }

    /// Lets this rank see the whole file, as it does at first. Collective.
    pub fn view_all(&mut self) -> Result<()> {
        self.inner(&"File::view_all")?.set_view(
            0,
            &self.packed,
            &self.packed,
            Representation::Native,
        )
    }

    fn access(
        &self,
        call: &'static &'static str,
        direction: Direction,
        buffer: Buffer,
        position: Position,
        collective: bool,
    ) -> Result<usize> {
        let inner = self.inner(call)?;
        let run = inner.begin(
            Access { direction, position, collective },
            Data { buffer, datatype: self.packed.clone() },
        )?;
        Ok((block_on(run)? / packed_size::<T>()) as usize)
    }

    /// Reads from `offset` on.
    #[track_caller]
    pub fn read_at(&self, buffer: &mut [T], offset: u64) -> Result<usize> {
        hooked!(
            "File::read_at",
            FileRead,
            Description::default().receives(hook::Data::of(buffer)),
            |step| {
                self.access(
                    step.name,
                    Direction::Read,
                    writable(buffer),
                    Position::At(offset),
                    false,
                )
            }
        )
    }

    /// Writes from `offset` on.
    #[track_caller]
    pub fn write_at(&self, data: &[T], offset: u64) -> Result<()> {
        hooked!(
            "File::write_at",
            FileWrite,
            Description::default().sends(hook::Data::of(data)),
            |step| {
                self.access(
                    step.name,
                    Direction::Write,
                    readable(data),
                    Position::At(offset),
                    false,
                )
                .map(drop)
            }
        )
    }

    /// As [`read_at`](Self::read_at), but collective, which merges interleaved pieces into large reads.
    #[track_caller]
    pub fn read_at_all(&self, buffer: &mut [T], offset: u64) -> Result<usize> {
        hooked!(
            "File::read_at_all",
            FileReadAll,
            Description::default().receives(hook::Data::of(buffer)),
            |step| {
                self.access(
                    step.name,
                    Direction::Read,
                    writable(buffer),
                    Position::At(offset),
                    true,
                )
            }
        )
    }

    /// As [`write_at`](Self::write_at), but collective, which merges interleaved pieces into large writes.
    #[track_caller]
    pub fn write_at_all(&self, data: &[T], offset: u64) -> Result<()> {
        hooked!(
            "File::write_at_all",
            FileWriteAll,
            Description::default().sends(hook::Data::of(data)),
            |step| {
                self.access(step.name, Direction::Write, readable(data), Position::At(offset), true)
                    .map(drop)
            }
        )
    }

    /// Reads at the position that the ranks share, and advances it.
    #[track_caller]
    pub fn read_shared(&self, buffer: &mut [T]) -> Result<usize> {
        hooked!(
            "File::read_shared",
            FileRead,
            Description::default().receives(hook::Data::of(buffer)),
            |step| {
                self.access(step.name, Direction::Read, writable(buffer), Position::Shared, false)
            }
        )
    }

    /// Writes at the position that the ranks share, and advances it.
    #[track_caller]
    pub fn write_shared(&self, data: &[T]) -> Result<()> {
        hooked!(
            "File::write_shared",
            FileWrite,
            Description::default().sends(hook::Data::of(data)),
            |step| {
                self.access(step.name, Direction::Write, readable(data), Position::Shared, false)
                    .map(drop)
            }
        )
    }

    /// As [`read_shared`](Self::read_shared), but collective and in the order of the ranks.
    #[track_caller]
    pub fn read_ordered(&self, buffer: &mut [T]) -> Result<usize> {
        hooked!(
            "File::read_ordered",
            FileReadAll,
            Description::default().receives(hook::Data::of(buffer)),
            |step| {
                self.access(step.name, Direction::Read, writable(buffer), Position::Shared, true)
            }
        )
    }

    /// As [`write_shared`](Self::write_shared), but collective and in the order of the ranks.
    #[track_caller]
    pub fn write_ordered(&self, data: &[T]) -> Result<()> {
        hooked!(
            "File::write_ordered",
            FileWriteAll,
            Description::default().sends(hook::Data::of(data)),
            |step| {
                self.access(step.name, Direction::Write, readable(data), Position::Shared, true)
                    .map(drop)
            }
        )
    }
}

impl<T: Element> Drop for File<T> {
    fn drop(&mut self) {
        if !self.closed
            && may_close(&"File::drop")
            && let Err(error) = self.inner.close()
        {
            crate::abort(1, &error.to_string());
        }
    }
}
