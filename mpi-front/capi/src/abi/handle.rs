//! Translates handles.
//!
//! Inside, an object is known by its id. A predefined object's id is its handle in the standard
//! ABI; any other has its kind in bits 26 to 29 and an index below. Those are handles as they are in
//! the standard ABI, get the top two bits in MPICH's, and become odd addresses in Open MPI's.

use muster_engine::ErrorClass;

use super::{Abi, FLAVOR, PREDEFINED_IDS, current};
use crate::generated::handles;

pub const INDEX_BITS: u32 = 26;
pub const FIRST_USER_ID: u32 = 1 << INDEX_BITS;
const MPICH_USER: u32 = 0xc000_0000;
/// An id that no object has.
const INVALID: u32 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Comm,
    Datatype,
    Op,
    Group,
    Win,
    File,
    Session,
    Message,
    Info,
    Errhandler,
    /// Last, because requests also use the numbers after it.
    Request,
}

const KINDS: usize = Kind::Request as usize + 1;

impl Kind {
    /// The id of its null handle, the class of a bad handle, and what messages call it.
    const fn facts(self) -> (u32, ErrorClass, &'static str) {
        match self {
            Self::Comm => (handles::COMM_NULL, ErrorClass::Comm, "communicator"),
            Self::Datatype => (handles::DATATYPE_NULL, ErrorClass::Type, "datatype"),
            Self::Op => (handles::OP_NULL, ErrorClass::Op, "operation"),
            Self::Group => (handles::GROUP_NULL, ErrorClass::Group, "group"),
            Self::Win => (handles::WIN_NULL, ErrorClass::Win, "window"),
            Self::File => (handles::FILE_NULL, ErrorClass::File, "file"),
            Self::Session => (handles::SESSION_NULL, ErrorClass::Session, "session"),
            Self::Message => (handles::MESSAGE_NULL, ErrorClass::Request, "message"),
            Self::Info => (handles::INFO_NULL, ErrorClass::Info, "info object"),
            Self::Errhandler => (handles::ERRHANDLER_NULL, ErrorClass::Errhandler, "error handler"),
            Self::Request => (handles::REQUEST_NULL, ErrorClass::Request, "request"),
        }
    }

    #[inline]
    pub const fn null(self) -> u32 {
        self.facts().0
    }

    pub fn class(self) -> ErrorClass {
        match (self, current()) {
            // Open MPI's header has no class for error handlers.
            (Self::Errhandler, Abi::OpenMpi) => ErrorClass::Arg,
            _ => self.facts().1,
        }
    }

    pub const fn noun(self) -> &'static str {
        self.facts().2
    }

    /// The id of the object with index 0.
    #[inline]
    pub const fn first_user_id(self) -> u32 {
        (self as u32 + 1) << INDEX_BITS
    }

    /// Whether an object of this kind that is not predefined may have this id.
    pub fn has_user_id(self, id: u32) -> bool {
        id.wrapping_sub(self.first_user_id()) < FIRST_USER_ID
    }

    /// The size of a handle in memory.
    #[inline]
    pub fn size(self) -> usize {
        if current() == Abi::Mpich && self != Self::File { 4 } else { size_of::<usize>() }
    }
}

/// A row of `handles.txt`.
pub struct Predefined {
    pub id: u32,
    pub name: &'static str,
    pub kind: Kind,
    pub mpich: Option<u32>,
    pub open_mpi_fortran: Option<u32>,
}

fn row(id: u32) -> Option<&'static Predefined> {
    handles::ALL.iter().find(|row| row.id == id)
}

/// The C name of a predefined handle.
pub fn predefined_name(id: u32) -> Option<&'static str> {
    row(id).map(|row| row.name)
}

/// The bits that tell MPICH's predefined handles of one kind apart.
const fn mpich_key(value: u32) -> usize {
    (value >> 30 << 7 | value & 0x7f) as usize
}

/// The predefined handles, indexed for conversion.
struct Index {
    mpich: [u32; PREDEFINED_IDS],
    by_mpich_key: [[u16; 3 << 7]; KINDS],
    open_mpi_fortran: [u32; PREDEFINED_IDS],
    by_open_mpi_fortran: [[u16; 80]; KINDS],
}

static INDEX: Index = {
    let mut index = Index {
        mpich: [0; _],
        by_mpich_key: [[0; _]; _],
        open_mpi_fortran: [0; _],
        by_open_mpi_fortran: [[0; _]; _],
    };
    let mut rows = handles::ALL;
    while let [row, rest @ ..] = rows {
        let (id, kind) = (row.id as usize, row.kind as usize);
        (index.mpich[id], index.open_mpi_fortran[id]) = (MPICH_USER | row.id, row.id);
        if let Some(value) = row.mpich {
            assert!(index.by_mpich_key[kind][mpich_key(value)] == 0);
            index.mpich[id] = value;
            index.by_mpich_key[kind][mpich_key(value)] = id as u16;
        }
        if let Some(value) = row.open_mpi_fortran {
            index.open_mpi_fortran[id] = value;
            index.by_open_mpi_fortran[kind][value as usize] = id as u16;
        }
        rows = rest;
    }
    index
};

#[inline]
fn open_mpi_object(id: u32) -> Option<usize> {
    FLAVOR.objects?.get(id as usize).copied().filter(|&address| address != 0)
}

/// A handle as C passes it. MPICH's are `int`s: every supported target passes one in the low half
/// of a word, whose high half is then ignored, and is little-endian.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(transparent)]
pub struct RawHandle(usize);

#[cfg(target_endian = "big")]
compile_error!("handles of different widths share their entry points");

impl RawHandle {
    #[inline]
    pub fn new(id: u32) -> Self {
        Self(match current() {
            Abi::Standard => id as usize,
            Abi::Mpich => INDEX.mpich.get(id as usize).map_or(MPICH_USER | id, |&raw| raw) as usize,
            Abi::OpenMpi => open_mpi_object(id).unwrap_or((id as usize) << 1 | 1),
        })
    }

    /// The id that it names. Whether an object has that id is for a table to say.
    ///
    /// # Safety
    /// In Open MPI's ABI, an aligned value outside the first page must be a readable address.
    #[inline]
    pub unsafe fn id(self, kind: Kind) -> u32 {
        match current() {
            Abi::Standard => self.0.try_into().unwrap_or(INVALID),
            Abi::Mpich => {
                let value = self.0 as u32;
                match INDEX.by_mpich_key[kind as usize].get(mpich_key(value)) {
                    None => value & !MPICH_USER,
                    Some(&id) if INDEX.mpich.get(usize::from(id)) == Some(&value) => id.into(),
                    Some(_) => INVALID,
                }
            }
            Abi::OpenMpi if self.0 & 1 == 1 => (self.0 >> 1).try_into().unwrap_or(INVALID),
            Abi::OpenMpi if self.0 < 4096 || !self.0.is_multiple_of(4) => INVALID,
            Abi::OpenMpi => {
                // SAFETY: the caller's promise. Predefined objects start with their id.
                let id = unsafe { *(self.0 as *const u32) };
                if open_mpi_object(id) == Some(self.0) { id } else { INVALID }
            }
        }
    }

    /// The id that it names, unless that is predefined. It may be any word.
    pub fn user_id(self, kind: Kind) -> Option<u32> {
        let is_address = current() == Abi::OpenMpi && self.0 & 1 == 0;
        // SAFETY: only addresses are followed.
        (!is_address).then(|| unsafe { self.id(kind) }).filter(|&id| kind.has_user_id(id))
    }

    /// Without the bits that its ABI ignores, so that equal handles are equal words.
    #[inline(always)]
    pub fn trimmed(self) -> Self {
        Self(self.0 & FLAVOR.handle_bits)
    }

    /// Spreads out both neighbouring numbers and aligned addresses.
    #[inline(always)]
    pub fn hash(self) -> u8 {
        const GOLDEN_RATIO: u32 = 0x9e37_79b1;
        ((self.0 as u32).wrapping_mul(GOLDEN_RATIO) >> 24) as u8
    }

    #[inline]
    pub fn from_word(word: usize) -> Self {
        Self(word)
    }

    pub fn word(self) -> usize {
        self.0
    }

    /// The handle as a Fortran `INTEGER`.
    pub fn integer_of(id: u32) -> i32 {
        (match current() {
            Abi::OpenMpi => INDEX.open_mpi_fortran.get(id as usize).map_or(id, |&value| value),
            _ => Self::new(id).0 as u32,
        }) as i32
    }

    /// The reverse of `integer_of`.
    pub fn from_integer(value: i32, kind: Kind) -> Self {
        let value = value as u32;
        match current() {
            Abi::OpenMpi => {
                let predefined = INDEX.by_open_mpi_fortran[kind as usize].get(value as usize);
                Self::new(predefined.map_or(value, |&id| id.into()))
            }
            _ => Self(value as usize),
        }
    }

    /// Reads element `index` of an array of handles.
    ///
    /// # Safety
    /// That element must be readable.
    #[inline]
    pub unsafe fn read(array: *const u8, index: usize, kind: Kind) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe {
            match kind.size() {
                4 => array.cast::<u32>().add(index).read() as usize,
                _ => array.cast::<usize>().add(index).read(),
            }
        })
    }

    /// Reads one handle, or gives an invalid one if `place` is null.
    ///
    /// # Safety
    /// `place` must be null or readable.
    #[inline]
    pub unsafe fn behind(place: *const u8) -> Self {
        // SAFETY: the caller's promise. In MPICH's ABI only the low half of a file's handle is used.
        if place.is_null() { Self(1) } else { unsafe { Self::read(place, 0, Kind::Comm) } }
    }

    /// Writes element `index` of an array of handles.
    ///
    /// # Safety
    /// That element must be writable.
    #[inline]
    pub unsafe fn write(self, array: *mut u8, index: usize, kind: Kind) {
        // SAFETY: the caller's promise.
        unsafe {
            match kind.size() {
                4 => array.cast::<u32>().add(index).write(self.0 as u32),
                _ => array.cast::<usize>().add(index).write(self.0),
            }
        }
    }
}
