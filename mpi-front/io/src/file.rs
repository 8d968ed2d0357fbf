//! An open file, and everything about it except moving data.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use muster_coll::Collective;
use muster_datatype::Datatype;
use muster_engine::{Comm, Error, ErrorClass, Group, Result, block_on};

use crate::coordinator::Coordinator;
use crate::storage::{Storage, failure};
use crate::view::View;
use crate::{Hints, Mode, Representation, lock};

/// A file that a group of ranks has open. Methods that say "collective" block, and fail on all ranks
/// if they fail on one. Dropping it without [`File::close`] leaks the first rank's server.
pub struct File(pub(crate) Arc<Shared>);

/// The part of a file that its accesses in progress keep alive.
pub(crate) struct Shared {
    pub comm: Comm,
    pub mode: Mode,
    pub storage: Storage,
    pub coordinator: Coordinator,
    pub state: Mutex<State>,
}

#[derive(Clone)]
pub(crate) struct State {
    pub view: View,
    /// The individual file pointer, in etypes.
    pub pointer: u64,
    pub atomic: bool,
    pub hints: Hints,
}

/// A new place for a file pointer, in etypes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seek {
    /// From the start of the view.
    Start(i64),
    /// From where the pointer is.
    Current(i64),
    /// From the end of the file.
    End(i64),
}

/// Drops the prefix by which programs written for ROMIO name a file system.
fn plain(path: &Path) -> &Path {
    let prefixes = ["ufs:", "nfs:", "xfs:", "lustre:", "gpfs:", "panfs:", "beegfs:"];
    let bytes = path.as_os_str().as_bytes();
    let rest = prefixes.iter().find_map(|prefix| bytes.strip_prefix(prefix.as_bytes()));
    rest.map_or(path, |rest| Path::new(OsStr::from_bytes(rest)))
}

/// Removes a file.
pub fn delete(path: &Path) -> Result<()> {
    std::fs::remove_file(plain(path)).map_err(|error| failure("delete", path, error))
}

/// Waits for every rank, and fails unless they all give the same value.
async fn require_same(collective: Collective<'_>, what: &str, value: u64) -> Result<()> {
    let mut extremes = [value as i64, !value as i64];
    collective.all_reduce_i64(&mut extremes, muster_reduce::Op::Max).await?;
    if extremes[0] != !extremes[1] {
        return Err(Error::new(
            ErrorClass::NotSame,
            format!("{what} is not the same on every rank"),
        ));
    }
    Ok(())
}

impl File {
    /// Collective over an intracommunicator.
    pub fn open(comm: &Comm, path: &Path, mode: Mode, mut hints: Hints) -> Result<Self> {
        if comm.is_inter() {
            return Err(Error::new(
                ErrorClass::Comm,
                "a file cannot be opened on an intercommunicator",
            ));
        }
        hints.aggregators = hints.aggregators.min(comm.size());
        let collective = Collective::new(comm);
        let open = |first| {
            mode.check()?;
            let storage = Storage::open(plain(path), mode, hints, first)?;
            Ok((if mode.append { storage.size()? } else { 0 }, storage))
        };
        block_on(async {
            require_same(collective, "the access mode", mode.bits()).await?;
            let created =
                collective.agree((comm.rank() == 0).then(|| open(true)).transpose()).await?;
            let (pointer, storage) =
                collective.agree(created.map_or_else(|| open(false), Ok)).await?;
            let comm = collective.duplicate().await?;
            comm.set_name(&format!("file {}", path.display()));
            let coordinator = Coordinator::start(&comm, pointer);
            let state = State { view: View::default(), pointer, atomic: false, hints }.into();
            Ok(Self(Arc::new(Shared { comm, mode, storage, coordinator, state })))
        })
    }

    /// Collective: flushes the file, or deletes it if the mode says so. Use it for nothing afterwards.
    pub fn close(&self) -> Result<()> {
        let Shared { mode, storage, coordinator, .. } = &*self.0;
        let flushed = self.agree(if mode.delete_on_close { Ok(()) } else { storage.sync() });
        block_on(coordinator.stop());
        flushed?;
        if mode.delete_on_close { self.at_first_rank(|| delete(&storage.path)) } else { Ok(()) }
    }

    fn collective(&self) -> Collective<'_> {
        Collective::new(&self.0.comm)
    }

    /// Waits for every rank, and fails if any of them brings an error.
    pub fn agree<T: Send>(&self, result: Result<T>) -> Result<T> {
        block_on(self.collective().agree(result))
    }

    fn require_same(&self, what: &str, value: u64) -> Result<()> {
        block_on(require_same(self.collective(), what, value))
    }

    /// No rank returns before the action is done.
    fn at_first_rank(&self, action: impl FnOnce() -> Result<()>) -> Result<()> {
        self.agree(if self.0.comm.rank() == 0 { action() } else { Ok(()) })
    }

    /// The ranks that opened the file.
    pub fn group(&self) -> &Group {
        self.0.comm.group()
    }

    /// The hints in use.
    pub fn hints(&self) -> Hints {
        lock(&self.0.state).hints
    }

    /// Replaces this rank's hints.
    pub fn set_hints(&self, hints: Hints) {
        let aggregators = hints.aggregators.min(self.0.comm.size());
        self.0.storage.allow_mapping(hints.mapping);
        lock(&self.0.state).hints = Hints { aggregators, ..hints };
    }

    /// The file's size in bytes.
    pub fn size(&self) -> Result<u64> {
        self.0.storage.size()
    }

    /// Collective: cuts or extends the file.
    pub fn set_size(&self, size: u64) -> Result<()> {
        self.change_size(size, Storage::set_size)
    }

    /// Collective: reserves storage for the first `size` bytes, and extends the file to them.
    pub fn preallocate(&self, size: u64) -> Result<()> {
        self.change_size(size, Storage::preallocate)
    }

    fn change_size(&self, size: u64, change: fn(&Storage, u64) -> Result<()>) -> Result<()> {
        self.0.require_writable()?;
        self.0.require_random_access()?;
        self.require_same("the size", size)?;
        self.at_first_rank(|| change(&self.0.storage, size))
    }

    /// Collective: carries every rank's writes to the storage device.
    pub fn sync(&self) -> Result<()> {
        self.agree(self.0.storage.sync())
    }

    /// Whether accesses that overlap take effect one after another.
    pub fn is_atomic(&self) -> bool {
        lock(&self.0.state).atomic
    }

    /// Collective.
    pub fn set_atomic(&self, atomic: bool) -> Result<()> {
        self.require_same("the atomicity flag", atomic.into())?;
        lock(&self.0.state).atomic = atomic;
        Ok(())
    }

    /// Collective: this rank now sees `filetype`, repeated from byte `displacement` on, and positions
    /// count `etype`s. Both file pointers return to zero.
    pub fn set_view(
        &self,
        displacement: u64,
        etype: &Datatype,
        filetype: &Datatype,
        representation: Representation,
    ) -> Result<()> {
        let view = View::new(displacement, etype, filetype, representation)
            .and_then(|view| view.check_order(self.0.mode.write).map(|()| view));
        let view = self.agree(view)?;
        self.0.coordinator.set_pointer(0);
        block_on(self.collective().barrier())?;
        let mut state = lock(&self.0.state);
        (state.view, state.pointer) = (view, 0);
        Ok(())
    }

    /// Where the etype at `position` in the view lies in the file.
    pub fn byte_offset(&self, position: u64) -> Result<u64> {
        lock(&self.0.state).view.byte_offset(position)
    }

    /// The individual file pointer.
    pub fn position(&self) -> Result<u64> {
        self.0.require_random_access()?;
        Ok(lock(&self.0.state).pointer)
    }

    /// Moves the individual file pointer.
    pub fn seek(&self, seek: Seek) -> Result<()> {
        let position = self.resolve(seek, self.position()?)?;
        lock(&self.0.state).pointer = position;
        Ok(())
    }

    /// The shared file pointer.
    pub fn shared_position(&self) -> u64 {
        block_on(self.0.coordinator.advance(0))
    }

    /// Collective: moves the shared file pointer.
    pub fn seek_shared(&self, seek: Seek) -> Result<()> {
        self.0.require_random_access()?;
        let (Seek::Start(offset) | Seek::Current(offset) | Seek::End(offset)) = seek;
        self.require_same("the offset", offset as u64)?;
        self.at_first_rank(|| {
            self.0.coordinator.set_pointer(self.resolve(seek, self.shared_position())?);
            Ok(())
        })
    }

    fn resolve(&self, seek: Seek, current: u64) -> Result<u64> {
        let (origin, offset) = match seek {
            Seek::Start(offset) => (0, offset),
            Seek::Current(offset) => (current, offset),
            Seek::End(offset) => (lock(&self.0.state).view.end_position(self.size()?), offset),
        };
        origin
            .checked_add_signed(offset)
            .filter(|&position| position <= i64::MAX as u64)
            .ok_or_else(|| {
                Error::new(
                    ErrorClass::Arg,
                    format!("offset {offset} from position {origin} lies outside the view"),
                )
            })
    }
}

impl Shared {
    pub fn require(&self, condition: bool, class: ErrorClass, mode: &str) -> Result<()> {
        if condition {
            return Ok(());
        }
        Err(Error::new(class, format!("{} was opened with {mode}", self.storage.path.display())))
    }

    pub fn require_writable(&self) -> Result<()> {
        self.require(self.mode.write, ErrorClass::ReadOnly, "MPI_MODE_RDONLY")
    }

    pub fn require_random_access(&self) -> Result<()> {
        self.require(!self.mode.sequential, ErrorClass::UnsupportedOperation, "MPI_MODE_SEQUENTIAL")
    }
}
