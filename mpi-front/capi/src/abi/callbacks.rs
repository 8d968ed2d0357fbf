//! The predefined attribute callbacks, where an ABI makes them real functions. The linker gives
//! them their many names.

use super::RawHandle;
use crate::generated::constants::SUCCESS;

#[unsafe(no_mangle)]
extern "C" fn muster_duplicate_attribute(
    _object: RawHandle,
    _keyval: i32,
    _extra: usize,
    value: usize,
    copy: &mut usize,
    flag: &mut i32,
) -> i32 {
    (*copy, *flag) = (value, 1);
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn muster_skip_attribute(
    _object: RawHandle,
    _keyval: i32,
    _extra: usize,
    _value: usize,
    _copy: *mut usize,
    flag: &mut i32,
) -> i32 {
    *flag = 0;
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn muster_forget_attribute(
    _object: RawHandle,
    _keyval: i32,
    _value: usize,
    _extra: usize,
) -> i32 {
    SUCCESS
}
