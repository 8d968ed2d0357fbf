//! What differs between the systems' C libraries, object formats and calling conventions.

#[cfg_attr(all(target_os = "linux", not(muster_portable)), path = "linux.rs")]
#[cfg_attr(any(not(target_os = "linux"), muster_portable), path = "posix.rs")]
mod side;

pub use side::*;

/// Whether an `int` argument on the stack takes four bytes, and not a word.
pub const PACKS_STACK_ARGUMENTS: bool = cfg!(all(target_os = "macos", target_arch = "aarch64"));

unsafe extern "C" {
    #[cfg_attr(not(target_os = "linux"), link_name = "__stdoutp")]
    pub static stdout: *mut libc::FILE;
}

/// Has the loader run a function. A linker takes it only with other code of the same module.
macro_rules! run_at_load {
    ($function:path) => {
        #[used]
        #[cfg_attr(
            target_os = "macos",
            unsafe(link_section = "__DATA,__mod_init_func,mod_init_funcs")
        )]
        #[cfg_attr(not(target_os = "macos"), unsafe(link_section = ".init_array"))]
        static AT_LOAD: extern "C" fn() = $function;
    };
}

pub(crate) use run_at_load;

/// The section that holds the code of a symbol.
#[cfg(not(target_os = "macos"))]
macro_rules! section {
    ($symbol:literal) => {
        concat!(".text.", $symbol)
    };
}

#[cfg(target_os = "macos")]
macro_rules! section {
    ($symbol:literal) => {
        "__TEXT,__text,regular,pure_instructions"
    };
}

pub(crate) use section;

/// Assembly for aarch64: `hide` keeps symbols within the library, `page` and `offset` give the
/// two halves of an address, and `if_zero` branches to a symbol in the same section.
#[cfg(target_arch = "aarch64")]
#[cfg(not(target_os = "macos"))]
macro_rules! spell {
    (hide $symbol:literal) => {
        concat!(".hidden ", $symbol)
    };
    (page $before:literal $symbol:literal) => {
        concat!($before, $symbol)
    };
    (offset $before:literal $symbol:literal $after:literal) => {
        concat!($before, ":lo12:", $symbol, $after)
    };
    (if_zero $register:literal $symbol:literal) => {
        concat!("cbz ", $register, ", ", $symbol)
    };
}

#[cfg(target_arch = "aarch64")]
#[cfg(target_os = "macos")]
macro_rules! spell {
    (hide $symbol:literal) => {
        ""
    };
    (page $before:literal $symbol:literal) => {
        concat!($before, $symbol, "@PAGE")
    };
    (offset $before:literal $symbol:literal $after:literal) => {
        concat!($before, $symbol, "@PAGEOFF", $after)
    };
    // Mach-O has no relocation for a conditional branch.
    (if_zero $register:literal $symbol:literal) => {
        concat!("cbnz ", $register, ", 2f\nb ", $symbol, "\n2:")
    };
}

#[cfg(target_arch = "aarch64")]
pub(crate) use spell;

#[cfg(all(target_os = "macos", not(target_arch = "aarch64")))]
compile_error!("on macOS, Muster's C interface needs Apple silicon");
