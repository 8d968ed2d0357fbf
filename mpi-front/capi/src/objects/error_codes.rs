//! What error codes stand for: the standard's classes, failed calls, and the program's additions.

use std::{collections::BTreeMap, ffi::OsString, ops::Range, sync::Mutex};

use crate::{lifetime::lock, prelude::*};

/// A failed call's code is its class, plus this times a serial number.
const CLASS_SPAN: i32 = 128;
/// These give codes above those of `MPI_T`, and up to the standard ABI's `MPI_ERR_LASTCODE`.
const SERIALS: Range<i32> = 8..128;

struct Failures {
    next_serial: i32,
    /// The latest message with each code.
    texts: BTreeMap<i32, String>,
}

static FAILURES: Mutex<Failures> =
    Mutex::new(Failures { next_serial: SERIALS.start, texts: BTreeMap::new() });

/// A class or a code that the program has added.
struct Addition {
    class: i32,
    text: Option<OsString>,
}

struct Additions {
    all: BTreeMap<i32, Addition>,
    /// How many codes each added class has.
    classes: BTreeMap<i32, usize>,
    /// Where the search for a free number goes on, once the highest number is in use.
    reused: i32,
}

static ADDITIONS: Mutex<Additions> =
    Mutex::new(Additions { all: BTreeMap::new(), classes: BTreeMap::new(), reused: 0 });

impl Additions {
    /// A number above `last_predefined` that is not in use.
    fn free_number(&mut self, last_predefined: i32) -> Option<i32> {
        let highest = self.all.keys().next_back().copied().unwrap_or(last_predefined);
        highest.checked_add(1).or_else(|| {
            let first = last_predefined + 1;
            let mut numbers = (self.reused.max(first)..i32::MAX).chain(first..self.reused);
            self.reused = numbers.find(|number| !self.all.contains_key(number))?;
            Some(self.reused)
        })
    }
}

/// The code that `function` returns for `error`.
pub fn code_for(function: &str, error: &Error) -> i32 {
    error.given_code().unwrap_or_else(|| {
        record(error.class(), format!("{function}: {} ({})", error.message(), error.class().name()))
    })
}

/// A code of `class` whose string is `text`, until the code comes round again.
fn record(class: ErrorClass, text: String) -> i32 {
    let mut failures = lock(&FAILURES);
    let serial = failures.next_serial;
    failures.next_serial =
        Some(serial + 1).filter(|next| SERIALS.contains(next)).unwrap_or(SERIALS.start);
    let plain = abi::error_code(class);
    let distinct = plain + CLASS_SPAN * serial;
    // Open MPI's ABI has no room for more codes. Programs compare with the others directly.
    let is_plain = distinct > abi::last_error_code()
        || matches!(class, ErrorClass::InStatus | ErrorClass::Pending)
        || class.is_failure();
    let code = if is_plain { plain } else { distinct };
    failures.texts.insert(code, text);
    code
}

fn is_predefined(code: i32) -> bool {
    [constants::SUCCESS, abi::last_error_code()].contains(&code)
        || abi::error_class(code).is_some()
        || abi::is_tool_error(code)
}

pub fn class_of(code: i32) -> Option<i32> {
    if is_predefined(code) {
        Some(code)
    } else if lock(&FAILURES).texts.contains_key(&code) {
        Some(code % CLASS_SPAN)
    } else {
        lock(&ADDITIONS).all.get(&code).map(|addition| addition.class)
    }
}

pub fn text_of(code: i32) -> Option<OsString> {
    if let Some(text) = lock(&FAILURES).texts.get(&code) {
        return Some(text.into());
    }
    if let Some(class) = abi::error_class(code) {
        return Some(format!("{} ({})", class.meaning(), class.name()).into());
    }
    match code {
        constants::SUCCESS => Some("no error (MPI_SUCCESS)".into()),
        _ if code == abi::last_error_code() => Some("the last code (MPI_ERR_LASTCODE)".into()),
        _ if abi::is_tool_error(code) => Some(tool_meaning(code).into()),
        _ => lock(&ADDITIONS)
            .all
            .get(&code)
            .map(|addition| addition.text.clone().unwrap_or_default()),
    }
}

fn tool_meaning(code: i32) -> &'static str {
    match abi::import(Family::ToolError, code.into()) as i32 {
        constants::T_ERR_CANNOT_INIT => "the tool interface cannot start",
        constants::T_ERR_NOT_ACCESSIBLE => "the tool interface cannot do that now",
        constants::T_ERR_NOT_INITIALIZED => "the tool interface has not been started",
        constants::T_ERR_NOT_SUPPORTED => "the tool interface cannot do that",
        constants::T_ERR_MEMORY => "the tool interface is out of memory",
        constants::T_ERR_INVALID_INDEX => "nothing has that index",
        constants::T_ERR_INVALID_ITEM => "the enumeration has no such item",
        constants::T_ERR_INVALID_SESSION => "invalid performance session",
        constants::T_ERR_INVALID_HANDLE => "invalid tool handle",
        constants::T_ERR_INVALID_NAME => "nothing has that name",
        constants::T_ERR_OUT_OF_HANDLES => "every tool handle is in use",
        constants::T_ERR_OUT_OF_SESSIONS => "every performance session is in use",
        constants::T_ERR_CVAR_SET_NOT_NOW => "the control variable cannot be set now",
        constants::T_ERR_CVAR_SET_NEVER => "the control variable cannot be set",
        constants::T_ERR_PVAR_NO_WRITE => "the performance variable cannot be written",
        constants::T_ERR_PVAR_NO_STARTSTOP => "the performance variable always runs",
        constants::T_ERR_PVAR_NO_ATOMIC => "the performance variable cannot be read and reset",
        _ => "invalid argument to the tool interface",
    }
}

/// Adds a code of `class`, or else a class.
pub fn add(class: Option<i32>) -> Result<i32> {
    let mut additions = lock(&ADDITIONS);
    let code = additions.free_number(abi::last_error_code());
    let code = code.ok_or_else(|| Error::new(ErrorClass::NoMem, "every error code is in use"))?;
    additions.all.insert(code, Addition { class: class.unwrap_or(code), text: None });
    match class {
        Some(class) => _ = additions.classes.entry(class).and_modify(|codes| *codes += 1),
        None => _ = additions.classes.insert(code, 0),
    }
    Ok(code)
}

/// `MPI_LASTUSEDCODE`.
pub fn last_class() -> i32 {
    lock(&ADDITIONS).classes.keys().next_back().copied().unwrap_or_else(abi::last_error_code)
}

fn not_added(code: Int) -> Error {
    code.invalid("must be one that the program has added")
}

/// Replaces the string of an added class or code, and gives the old one.
pub fn replace_text(code: Int, text: Option<OsString>) -> Result<Option<OsString>> {
    let mut additions = lock(&ADDITIONS);
    let addition = additions.all.get_mut(&code.to()?).ok_or_else(|| not_added(code))?;
    Ok(std::mem::replace(&mut addition.text, text))
}

/// Removes an added class or code, once nothing refers to it.
pub fn remove(given: Int, is_class: bool) -> Result<()> {
    let (code, mut additions) = (given.to::<i32>()?, lock(&ADDITIONS));
    let addition = additions.all.get(&code).ok_or_else(|| not_added(given))?;
    let class = addition.class;
    if is_class != (class == code) {
        Err(given.invalid(if is_class { "is not a class" } else { "is a class" }))
    } else if addition.text.is_some() {
        Err(given.invalid("its string must be removed first"))
    } else if additions.classes.get(&code).is_some_and(|&codes| codes > 0) {
        Err(given.invalid("its codes must be removed first"))
    } else {
        additions.all.remove(&code);
        additions.classes.remove(&code);
        additions.classes.entry(class).and_modify(|codes| *codes -= 1);
        Ok(())
    }
}

#[test]
fn numbers_come_round_again() {
    let all = [11, 13, i32::MAX].map(|class| (class, Addition { class, text: None })).into();
    let mut additions = Additions { all, classes: BTreeMap::new(), reused: 0 };
    for class in [12, 14, 15] {
        assert_eq!(additions.free_number(10), Some(class));
        additions.all.insert(class, Addition { class, text: None });
    }
}
