//! The file and line of an address.

use std::ffi::{CStr, c_void};
use std::fmt;
use std::mem::MaybeUninit;

/// What is known of a place in a program.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Source {
    /// The path of the source file.
    pub file: Option<String>,
    /// The line there.
    pub line: Option<u32>,
    /// The name of the function.
    pub function: Option<String>,
    /// The path of the program or the shared library.
    pub module: Option<String>,
    /// The address within the module.
    pub offset: usize,
}

/// The path of the program or the library that holds `address`, and where that is loaded.
pub(super) fn module_of(address: usize) -> Option<(String, usize)> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `dladdr` takes any address. If it succeeds it fills `info`, whose name is a string.
    unsafe {
        (libc::dladdr(address as *const c_void, info.as_mut_ptr()) != 0).then_some(())?;
        let info = info.assume_init();
        let path = (!info.dli_fname.is_null()).then(|| CStr::from_ptr(info.dli_fname))?;
        Some((path.to_string_lossy().into(), info.dli_fbase.addr()))
    }
}

impl Source {
    pub(super) fn of_return_address(address: usize) -> Self {
        let (module, base) = module_of(address).unzip();
        // The call ends just before the address.
        let offset = address.wrapping_sub(base.unwrap_or(0) + 1);
        let mut source = Self { module, offset, ..Self::default() };
        // Of inlined functions, the innermost comes first.
        backtrace::resolve(address as *mut c_void, |symbol| {
            if source.file.is_none() {
                source.file = symbol.filename().map(|path| path.display().to_string());
                source.line = symbol.lineno();
                source.function = symbol.name().map(muster_engine::demangle);
            }
        });
        source
    }
}

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (module, offset) = (file_name(self.module.as_deref().unwrap_or("")), self.offset);
        match (&self.file, self.line, &self.function) {
            (Some(file), Some(line), _) => write!(formatter, "{}:{line}", file_name(file)),
            (.., Some(function)) => write!(formatter, "{function} ({module}+{offset:#x})"),
            _ => write!(formatter, "{module}+{offset:#x}"),
        }
    }
}
