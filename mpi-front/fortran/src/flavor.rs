//! What depends on the ABI: above all, the variables whose addresses have a special meaning.

use std::ptr::null_mut;

use crate::Pointer;

/// What `link/flavor.c` defines for each library.
#[repr(C)]
pub struct Flavor {
    bottom: usize,
    in_place: usize,
    buffer_automatic: usize,
    status_ignore: usize,
    statuses_ignore: usize,
    errcodes_ignore: usize,
    unweighted: usize,
    weights_empty: usize,
    pub argv_null: usize,
    pub argvs_null: usize,
    no_conversion: usize,
    /// Whether C's handles are Fortran's, so that their arrays need no conversion.
    pub has_integer_handles: bool,
    /// Whether Fortran calls `PMPI_` names. Tools count on their own MPI's habit.
    pub bypasses_c_tools: bool,
    /// Whether the predefined attribute keys are MPICH's, each one more than in C.
    has_shifted_keys: bool,
}

/// As in the C library.
#[repr(u32)]
enum Sentinel {
    InPlace,
    AutomaticBuffer,
    StatusIgnore,
    Unweighted,
    WeightsEmpty,
}

/// As in the C library.
#[repr(i32)]
pub enum Language {
    C,
    Fortran,
    OldFortran,
}

unsafe extern "C" {
    #[link_name = "muster_fortran_flavor"]
    pub safe static FLAVOR: Flavor;
    safe fn muster_sentinel(sentinel: Sentinel) -> Pointer;
    safe fn muster_set_language(language: Language);
}

/// Makes a call whose callbacks and attribute values are in `language`.
pub fn speaking(language: Language, call: impl FnOnce() -> i32) -> i32 {
    muster_set_language(language);
    let code = call();
    muster_set_language(Language::C);
    code
}

pub fn is_in_place(buffer: Pointer) -> bool {
    buffer as usize == FLAVOR.in_place
}

#[inline]
pub fn c_buffer(buffer: Pointer) -> Pointer {
    match buffer as usize {
        address if address == FLAVOR.bottom => null_mut(),
        address if address == FLAVOR.in_place => muster_sentinel(Sentinel::InPlace),
        address if address == FLAVOR.buffer_automatic => muster_sentinel(Sentinel::AutomaticBuffer),
        _ => buffer,
    }
}

#[inline]
pub fn c_status(status: Pointer) -> Pointer {
    let is_ignored = [FLAVOR.status_ignore, FLAVOR.statuses_ignore].contains(&(status as usize));
    if is_ignored { muster_sentinel(Sentinel::StatusIgnore) } else { status }
}

pub fn c_weights(weights: Pointer) -> Pointer {
    match weights as usize {
        address if address == FLAVOR.unweighted => muster_sentinel(Sentinel::Unweighted),
        address if address == FLAVOR.weights_empty => muster_sentinel(Sentinel::WeightsEmpty),
        _ => weights,
    }
}

pub fn c_keyval(keyval: i32) -> i32 {
    let is_predefined = matches!(keyval, 0x6440_0002..=0x6440_000e | 0x6600_0002..=0x6600_000a);
    keyval - i32::from(FLAVOR.has_shifted_keys && is_predefined && keyval % 2 == 0)
}

pub fn c_errcodes(codes: Pointer) -> Pointer {
    if codes as usize == FLAVOR.errcodes_ignore { null_mut() } else { codes }
}

pub fn c_callback(procedure: Pointer) -> Pointer {
    if procedure as usize == FLAVOR.no_conversion { null_mut() } else { procedure }
}

/// A buffer's address as C gave it, with Fortran's `MPI_BUFFER_AUTOMATIC` in place of C's.
pub fn fortran_buffer(buffer: Pointer) -> Pointer {
    let is_automatic = buffer == muster_sentinel(Sentinel::AutomaticBuffer);
    if is_automatic { FLAVOR.buffer_automatic as Pointer } else { buffer }
}
