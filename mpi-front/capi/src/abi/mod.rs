//! How the three ABIs differ.

mod callbacks;
mod handle;
mod status;
mod values;

pub use handle::{FIRST_USER_ID, INDEX_BITS, Kind, Predefined, RawHandle, predefined_name};
pub use status::RawStatus;
pub use values::{
    Limit, error_class, error_code, export, export_wide, import, is_tool_error, last_error_code,
    limit,
};

pub use crate::generated::families::Family;

/// In the order of the tables' columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Abi {
    Standard,
    Mpich,
    OpenMpi,
}

impl Abi {
    pub fn name(self) -> &'static str {
        match self {
            Self::Standard => "standard",
            Self::Mpich => "MPICH",
            Self::OpenMpi => "Open MPI",
        }
    }
}

/// Predefined handles have ids below this.
const PREDEFINED_IDS: usize = 0x300;

/// What `link/flavor.c` defines for each library.
#[repr(C)]
struct Flavor {
    abi: Abi,
    /// The bits of a word that belong to a handle.
    handle_bits: usize,
    /// For Open MPI, the address of each predefined object, by id.
    objects: Option<&'static [usize; PREDEFINED_IDS]>,
}

#[cfg(not(test))]
unsafe extern "C" {
    #[link_name = "muster_flavor"]
    safe static FLAVOR: Flavor;
}

#[cfg(test)]
static FLAVOR: Flavor = Flavor { abi: Abi::Standard, handle_bits: usize::MAX, objects: None };

/// The ABI that this library was linked for.
#[inline]
pub fn current() -> Abi {
    FLAVOR.abi
}

/// The ids of the communicators whose handlers may take an error that concerns no object, in
/// order of preference. Open MPI keeps the rule of MPI 3.1.
pub fn catch_all_comms() -> [u32; 2] {
    use crate::generated::handles::{COMM_SELF, COMM_WORLD};
    if current() == Abi::OpenMpi { [COMM_WORLD, COMM_SELF] } else { [COMM_SELF, COMM_WORLD] }
}

/// Addresses with a special meaning. The Fortran library asks for them by number.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Sentinel {
    InPlace,
    AutomaticBuffer,
    StatusIgnore,
    Unweighted,
    WeightsEmpty,
    AllHandles,
}

impl Sentinel {
    #[inline]
    pub fn address(self) -> usize {
        let by_abi: &[isize; 3] = match self {
            Self::InPlace => &[1, -1, 1],
            Self::AutomaticBuffer => &[2, -2, 4],
            Self::StatusIgnore => &[0, 1, 0],
            Self::Unweighted => &[10, 10, 2],
            Self::WeightsEmpty => &[11, 11, 3],
            Self::AllHandles => &[1, 1, -1],
        };
        by_abi[current() as usize] as usize
    }
}
