//! Strings, which Fortran pads with blanks and C ends with a zero.

use std::{ffi::CStr, ptr::null_mut, slice};

use crate::glue::*;

/// The longest string that a call returns, with its terminator: `MPI_MAX_LIBRARY_VERSION_STRING`.
const ROOM: usize = 8192;

/// A string for C to read.
pub struct Text(Vec<u8>);

impl Text {
    /// Blanks at either end mean nothing.
    pub unsafe fn new(start: Pointer, length: usize) -> Self {
        // SAFETY: see the crate.
        let mut text = unsafe { Self::name(start, length) };
        text.0.drain(..text.0.iter().take_while(|&&byte| byte == b' ').count());
        text
    }

    /// In the name of an object, leading blanks count.
    pub unsafe fn name(start: Pointer, length: usize) -> Self {
        // SAFETY: see the crate. An empty string may have no address.
        let bytes = if length == 0 { &[] } else { unsafe { slice::from_raw_parts(start, length) } };
        let end = bytes.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1);
        Self([&bytes[..end], &[0]].concat())
    }

    fn is_empty(&self) -> bool {
        self.0.len() == 1
    }

    pub fn pointer(&mut self) -> Pointer {
        self.0.as_mut_ptr()
    }
}

/// A string that the call may set.
pub struct OutText {
    start: Pointer,
    length: usize,
    /// Has no zero until C writes to it.
    written: Vec<u8>,
}

impl OutText {
    pub unsafe fn new(start: Pointer, length: usize) -> Self {
        Self { start, length, written: vec![b' '; ROOM] }
    }

    pub fn pointer(&mut self) -> Pointer {
        self.written.as_mut_ptr()
    }
}

impl Drop for OutText {
    fn drop(&mut self) {
        let Ok(text) = CStr::from_bytes_until_nul(&self.written) else { return };
        // SAFETY: the promise made to the constructor.
        unsafe {
            self.start.write_bytes(b' ', self.length);
            self.start.copy_from(self.written.as_ptr(), text.count_bytes().min(self.length));
        }
    }
}

/// The most characters that the program wants, within what an `OutText` holds.
pub unsafe fn text_length(place: Pointer) -> i32 {
    // SAFETY: see the crate.
    unsafe { value::<i32>(place) }.min(ROOM as i32 - 1)
}

/// As `text_length`, for a call that also sets it, and that counts the terminator.
pub struct TextLength {
    place: *mut i32,
    given: i32,
    room: i32,
}

impl TextLength {
    pub unsafe fn new(place: Pointer) -> Self {
        // SAFETY: see the crate.
        let length = unsafe { text_length(place) };
        let given = length + i32::from(length > 0);
        Self { place: place.cast(), given, room: given }
    }

    pub fn pointer(&mut self) -> Pointer {
        (&raw mut self.room).cast()
    }
}

impl Drop for TextLength {
    fn drop(&mut self) {
        if self.room != self.given {
            // SAFETY: the promise made to the constructor.
            unsafe { self.place.write(self.room - 1) }
        }
    }
}

/// A list for C to read, which ends with a null pointer. Without any pointers it is itself null.
pub struct List<T> {
    _items: Vec<T>,
    pointers: Vec<Pointer>,
}

impl<T> List<T> {
    fn of(items: Option<impl Iterator<Item = T>>, pointer: fn(&mut T) -> Pointer) -> Self {
        let end = items.is_some().then(null_mut);
        let mut items: Vec<T> = items.into_iter().flatten().collect();
        let pointers = items.iter_mut().map(pointer).chain(end).collect();
        Self { _items: items, pointers }
    }

    pub fn pointer(&mut self) -> Pointer {
        if self.pointers.is_empty() { null_mut() } else { self.pointers.as_mut_ptr().cast() }
    }
}

/// Every `step`th string of an array that has no known end.
unsafe fn strings(start: Pointer, length: usize, step: usize) -> impl Iterator<Item = Text> {
    // SAFETY: the caller takes no more than there are.
    (0..).map(move |index| unsafe { Text::new(start.add(index * step * length), length) })
}

/// A program's arguments, up to a blank one.
pub unsafe fn arguments(start: Pointer, length: usize, step: usize, is_root: bool) -> List<Text> {
    let is_given = is_root && start as usize != FLAVOR.argv_null;
    // SAFETY: see the crate.
    let words = unsafe { strings(start, length, step) }.take_while(|word| !word.is_empty());
    List::of(is_given.then_some(words), Text::pointer)
}

pub unsafe fn commands(start: Pointer, length: usize, count: i64) -> List<Text> {
    // SAFETY: see the crate.
    let names = unsafe { strings(start, length, 1) }.take(count.try_into().unwrap_or(0));
    List::of(Some(names), Text::pointer)
}

/// The arguments of `count` programs, a row for each.
pub unsafe fn argument_lists(start: Pointer, length: usize, count: i64) -> List<List<Text>> {
    let count = count.try_into().unwrap_or(0);
    // SAFETY: see the crate.
    let rows =
        (0..count).map(|row| unsafe { arguments(start.add(row * length), length, count, true) });
    List::of((start as usize != FLAVOR.argvs_null).then_some(rows), List::pointer)
}
