//! An open file, and everything about it except moving data.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use muster_coll::Collective;
use muster_datatype::Datatype;
use muster_engine::{Comm, Completer, Error, ErrorClass, Group, Request, Result, block_on};

use crate::aggregators::Aggregators;
use crate::coordinator::Coordinator;
use crate::os::revalidate_path;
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
    path: PathBuf,
    aggregators: OnceLock<Aggregators>,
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
    /// How many have begun. It may wrap.
    pub collective_accesses: u32,
    /// `None` once the file is closed. Each access in progress has a copy.
    open: Option<Arc<Open>>,
}

struct Open {
    storage: Arc<Storage>,
    /// Dropping it tells [`File::close`] that the last access has ended.
    closer: OnceLock<Completer>,
}

fn closed() -> Error {
    Error::new(ErrorClass::File, "the file is closed")
}

impl State {
    pub fn storage(&self) -> Result<&Arc<Storage>> {
        self.open.as_ref().map(|open| &open.storage).ok_or_else(closed)
    }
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
    revalidate_path(plain(path));
    std::fs::remove_file(plain(path)).map_err(|error| failure("delete", path, error))
}

/// Waits for every rank, and fails unless they all give the same value.
async fn require_same(collective: Collective<'_>, what: &str, value: u64) -> Result<()> {
    if collective.first_difference([value]).await?.is_some() {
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
        let collective = Collective::new(comm);
        let open = move |first| {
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
            comm.make_indivisible();
            comm.set_name(&format!("file {}", path.display()));
            let coordinator = Coordinator::start(&comm, pointer);
            hints.coherent = Some(storage.is_coherent());
            let path = storage.path.clone();
            let open = Some(Arc::new(Open { storage: Arc::new(storage), closer: OnceLock::new() }));
            let view = View::default();
            let state =
                State { view, pointer, atomic: false, hints, collective_accesses: 0, open }.into();
            let aggregators = OnceLock::new();
            Ok(Self(Arc::new(Shared { comm, mode, path, aggregators, coordinator, state })))
        })
    }

    /// Collective: waits for the accesses in progress, and then flushes the file, or deletes it if the
    /// mode says so. Use it for nothing afterwards.
    pub fn close(&self) -> Result<()> {
        let Shared { mode, path, coordinator, state, .. } = &*self.0;
        let open = lock(state).open.take().ok_or_else(closed)?;
        let (storage, (ended, closer)) = (Arc::clone(&open.storage), Request::manual());
        open.closer.get_or_init(|| closer);
        drop(open);
        ended.wait();
        let flushed = if mode.delete_on_close { Ok(()) } else { storage.sync() };
        // NFS only renames a file that is deleted while it is open.
        drop(storage);
        let flushed = self.agree(flushed);
        coordinator.stop();
        flushed?;
        if mode.delete_on_close { self.at_first_rank(|| delete(path)) } else { Ok(()) }
    }

    fn storage(&self) -> Result<Arc<Storage>> {
        lock(&self.0.state).storage().cloned()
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
        let hints = lock(&self.0.state).hints;
        let aggregators = self.0.aggregators().first(hints.aggregators).len() as u32;
        Hints { aggregators: Some(aggregators), ..hints }
    }

    /// Changes this rank's hints, except for those that only opening a file obeys.
    pub fn update_hints(&self, update: impl FnOnce(Hints) -> Hints) {
        let state = &mut *lock(&self.0.state);
        state.hints = Hints { coherent: state.hints.coherent, ..update(state.hints) };
        if let Ok(storage) = state.storage() {
            storage.allow_mapping(state.hints.mapping);
        }
    }

    /// The file's size in bytes. For atomic mode, this reads the whole file.
    pub fn size(&self) -> Result<u64> {
        let (storage, coordinator) = (self.storage()?, &self.0.coordinator);
        if !self.is_atomic() {
            return storage.size();
        }
        block_on(async {
            let grant = coordinator.lock(0..u64::MAX, false).await?;
            let size = storage.size();
            coordinator.unlock(grant).await.and(size)
        })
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
        self.at_first_rank(|| change(&*self.storage()?, size))
    }

    /// Collective: carries every rank's writes to the storage device.
    pub fn sync(&self) -> Result<()> {
        self.agree(self.storage().and_then(|storage| storage.sync()))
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
        self.collective().barrier_now()?;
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
    pub fn shared_position(&self) -> Result<u64> {
        block_on(self.0.coordinator.advance(0))
    }

    /// Collective: moves the shared file pointer.
    pub fn seek_shared(&self, seek: Seek) -> Result<()> {
        self.0.require_random_access()?;
        let (Seek::Start(offset) | Seek::Current(offset) | Seek::End(offset)) = seek;
        self.require_same("the offset", offset as u64)?;
        self.at_first_rank(|| {
            self.0.coordinator.set_pointer(self.resolve(seek, self.shared_position()?)?);
            Ok(())
        })
    }

    fn resolve(&self, seek: Seek, current: u64) -> Result<u64> {
        let (origin, offset) = match seek {
            Seek::Start(offset) => (0, offset),
            Seek::Current(offset) => (current, offset),
            Seek::End(offset) => {
                let size = self.size()?;
                (lock(&self.0.state).view.end_position(size), offset)
            }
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
    pub fn aggregators(&self) -> &Aggregators {
        self.aggregators.get_or_init(|| Aggregators::of(&self.comm))
    }

    pub fn require(&self, condition: bool, class: ErrorClass, mode: &str) -> Result<()> {
        if condition {
            return Ok(());
        }
        Err(Error::new(class, format!("{} was opened with {mode}", self.path.display())))
    }

    pub fn require_writable(&self) -> Result<()> {
        self.require(self.mode.write, ErrorClass::ReadOnly, "MPI_MODE_RDONLY")
    }

    pub fn require_random_access(&self) -> Result<()> {
        self.require(!self.mode.sequential, ErrorClass::UnsupportedOperation, "MPI_MODE_SEQUENTIAL")
    }
}
