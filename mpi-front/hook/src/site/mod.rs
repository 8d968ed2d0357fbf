//! Where in the program a call is made.

mod python;
mod source;
mod wrapper;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::panic::Location;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

use hashbrown::HashMap;
pub use source::Source;
use wrapper::Wrapper;
pub use wrapper::peek;

/// What a binding knows of the code that has called it.
#[derive(Clone, Copy, Debug)]
pub enum Caller {
    /// Machine code.
    Frame {
        /// The return address.
        address: usize,
        /// The caller's stack pointer.
        stack: usize,
    },
    /// Rust code.
    Location(&'static Location<'static>),
}

/// A place in the program that calls MPI.
#[derive(Clone, Copy)]
pub struct Site(&'static Record);

/// A return address, the address of a `Location` or that of a Python code object, and then zero,
/// the wrapper's return address through which it was reached, or a Python line.
type Name = [usize; 2];

struct Record {
    name: Name,
    index: u32,
    code: Code,
    source: OnceLock<Source>,
}

/// What lies at a return address.
enum Code {
    Program,
    /// A binding for another language, whose own caller is the site.
    Wrapper(Wrapper),
    Mpi4py,
}

/// The records that have been asked for lately, by a hash of their names.
static RECENT: [AtomicPtr<Record>; 4096] = [const { AtomicPtr::new(std::ptr::null_mut()) }; _];
static ALL: LazyLock<Mutex<HashMap<Name, &'static Record>>> = LazyLock::new(Mutex::default);

#[inline]
fn recent([first, second]: Name) -> &'static AtomicPtr<Record> {
    const GOLDEN_RATIO: u32 = 0x9e37_79b1;
    let mixed = (first as u32 ^ (second as u32).rotate_left(13)).wrapping_mul(GOLDEN_RATIO);
    &RECENT[(mixed >> (32 - RECENT.len().ilog2())) as usize]
}

impl Site {
    #[inline]
    pub(crate) fn of(caller: Caller) -> Self {
        match caller {
            Caller::Frame { address, stack } => {
                let site = Self::at([address, 0]);
                match &site.0.code {
                    Code::Program => site,
                    Code::Wrapper(wrapper) => wrapper.caller(address, stack).unwrap_or(site),
                    Code::Mpi4py => python::caller().unwrap_or(site),
                }
            }
            Caller::Location(location) => {
                let name = [std::ptr::from_ref(location).addr(), 0];
                Self::find(name)
                    .unwrap_or_else(|| Self::in_file(name, location.file(), location.line()))
            }
        }
    }

    #[inline]
    fn find(name: Name) -> Option<Self> {
        #[cold]
        fn search(name: Name) -> Option<Site> {
            let record = *ALL.lock().unwrap_or_else(PoisonError::into_inner).get(&name)?;
            recent(name).store(std::ptr::from_ref(record).cast_mut(), Ordering::Release);
            Some(Site(record))
        }

        // SAFETY: records are never freed. Acquire pairs with the Release in `search`.
        match unsafe { recent(name).load(Ordering::Acquire).as_ref() } {
            Some(record) if record.name == name => Some(Self(record)),
            _ => search(name),
        }
    }

    /// The site of a return address.
    #[inline]
    fn at(name: Name) -> Self {
        #[cold]
        fn classify(name: Name) -> Site {
            let code = match source::module_of(name[0]) {
                Some((path, _)) if wrapper::is_wrapper(&path) => Code::Wrapper(Wrapper::default()),
                Some((path, _)) if path.contains("/mpi4py/") => Code::Mpi4py,
                _ => Code::Program,
            };
            Site::add(name, code, OnceLock::new())
        }

        Self::find(name).unwrap_or_else(|| classify(name))
    }

    #[cold]
    fn in_file(name: Name, file: &str, line: u32) -> Self {
        let source = Source { file: Some(file.into()), line: Some(line), ..Source::default() };
        Self::add(name, Code::Program, source.into())
    }

    fn add(name: Name, code: Code, source: OnceLock<Source>) -> Self {
        let mut all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
        let index = all.len() as u32;
        Self(
            all.entry(name)
                .or_insert_with(|| Box::leak(Box::new(Record { name, index, code, source }))),
        )
    }

    /// A small number that no other site of this process has.
    #[inline]
    pub fn index(self) -> u32 {
        self.0.index
    }

    /// The site with this [`index`](Self::index). It is slow.
    pub fn with_index(index: u32) -> Option<Self> {
        let all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
        all.values().find(|record| record.index == index).map(|&record| Self(record))
    }

    /// Its file and line, as far as they are known. The first call reads the debugging information.
    pub fn source(self) -> &'static Source {
        self.0.source.get_or_init(|| Source::of_return_address(self.0.name[0]))
    }
}

impl PartialEq for Site {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Site {}

impl Hash for Site {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.index().hash(state);
    }
}

impl fmt::Display for Site {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source().fmt(formatter)
    }
}

impl fmt::Debug for Site {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Site({})", self.index())
    }
}
