//! Translates integer constants.

use muster_engine::ErrorClass;

use super::{Family, current};
use crate::generated::constants;

/// Added to a value that means nothing in this ABI, but would mean something to a behaviour.
/// The sum fits no `int`, so it is refused, and a message can still show what the program passed.
const MEANINGLESS: i64 = i64::MIN / 2;

/// Whether a value stands for itself in every ABI. Ranks, tags and empty sets of bits are on the hot path.
#[inline]
fn is_ordinary(family: Family, value: i64) -> bool {
    matches!(family, Family::Rank | Family::Tag) && value >= 0 || family.is_bits() && value == 0
}

/// Each member as behaviours see it, and in this ABI.
fn pairs(family: Family) -> impl Iterator<Item = (i64, i64)> {
    let pair = |&(inner, outer): &(i32, [i32; 3])| (inner.into(), outer[current() as usize].into());
    family.members().iter().map(pair)
}

/// From this ABI to what behaviours see.
#[inline]
pub fn import(family: Family, value: i64) -> i64 {
    if is_ordinary(family, value) { value } else { import_special(family, value) }
}

fn import_special(family: Family, value: i64) -> i64 {
    if family.is_bits() {
        let known = pairs(family).fold(0, |known, (_, outer)| known | outer);
        let set = pairs(family).filter(|(_, outer)| value & outer != 0);
        return if value & !known == 0 {
            set.map(|(inner, _)| inner).sum()
        } else {
            MEANINGLESS + value
        };
    }
    match pairs(family).find(|&(_, outer)| outer == value) {
        Some((inner, _)) => inner,
        None if pairs(family).any(|(inner, _)| inner == value) => MEANINGLESS + value,
        None => value,
    }
}

/// The reverse of `import`.
#[inline]
pub fn export_wide(family: Family, value: i64) -> i64 {
    if is_ordinary(family, value) { value } else { export_special(family, value) }
}

fn export_special(family: Family, value: i64) -> i64 {
    if value.abs_diff(MEANINGLESS) <= u32::MAX.into() {
        value - MEANINGLESS
    } else if family.is_bits() {
        pairs(family).filter(|(inner, _)| value & inner != 0).map(|(_, outer)| outer).sum()
    } else {
        pairs(family).find(|&(inner, _)| inner == value).map_or(value, |(_, outer)| outer)
    }
}

/// From what behaviours see to this ABI.
#[inline]
pub fn export(family: Family, value: i32) -> i32 {
    export_wide(family, value.into()) as i32
}

/// The `MPI_MAX_` constants.
#[derive(Clone, Copy)]
pub enum Limit {
    DatarepString,
    ErrorString,
    InfoKey,
    InfoVal,
    LibraryVersionString,
    ObjectName,
    PortName,
    ProcessorName,
    StringtagLen,
}

pub fn limit(limit: Limit) -> usize {
    Family::Limit.members()[limit as usize].1[current() as usize] as usize
}

/// The table lists `MPI_SUCCESS`, and then the classes in the engine's order.
fn classes() -> impl Iterator<Item = (ErrorClass, i32)> {
    let codes = pairs(Family::Error).skip(1).map(|(_, outer)| outer as i32);
    ErrorClass::ALL.iter().copied().zip(codes)
}

pub fn error_code(class: ErrorClass) -> i32 {
    classes().find(|&(other, _)| other == class).map_or(last_error_code(), |(_, code)| code)
}

/// The class with this code, if it is a predefined one.
pub fn error_class(code: i32) -> Option<ErrorClass> {
    classes().find(|&(_, other)| other == code).map(|(class, _)| class)
}

pub fn is_tool_error(code: i32) -> bool {
    pairs(Family::ToolError).any(|(_, outer)| outer == code.into())
}

/// `MPI_ERR_LASTCODE`.
pub fn last_error_code() -> i32 {
    export(Family::Other, constants::ERR_LASTCODE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tables_are_in_the_order_of_the_enums() {
        assert_eq!(ErrorClass::ALL.len() + 1, Family::Error.members().len());
        assert_eq!(error_code(ErrorClass::Truncate), constants::ERR_TRUNCATE);
        assert_eq!(error_code(ErrorClass::RmaFlavor), constants::ERR_RMA_FLAVOR);
        assert_eq!(error_class(constants::ERR_ABI), Some(ErrorClass::Abi));
        assert_eq!(limit(Limit::ErrorString), constants::MAX_ERROR_STRING as usize);
        assert_eq!(limit(Limit::ProcessorName), constants::MAX_PROCESSOR_NAME as usize);
    }

    #[test]
    fn a_meaningless_value_is_kept_for_the_message() {
        let imported = import(Family::Amode, 1 << 20);
        assert!(i32::try_from(imported).is_err());
        assert_eq!(export_wide(Family::Amode, imported), 1 << 20);
    }
}
