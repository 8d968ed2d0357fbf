//! What the table says of a function's parameters. It has few pointers, because the loader relocates each.

use muster_hook::{Function, Side};

use super::stub::{REGISTERS, WORDS};
use crate::abi::Kind;

/// The names that generated entries use.
pub mod words {
    pub(crate) use muster_hook::Side::{Compare, In, Out, Target};

    pub(crate) use super::{Parameter::*, Role};
    pub(crate) use crate::abi::Kind as Of;
}

/// How C passes an argument.
#[derive(Clone, Copy, PartialEq)]
pub enum Parameter {
    Int,
    /// An `MPI_Aint`, or a pointer that none of the others describes.
    Word,
    Count,
    Ints,
    Words,
    Counts,
    Handle(Kind),
    Handles(Kind),
    OutHandle(Kind),
    InOutHandle(Kind),
}

/// What an argument is for.
#[derive(Clone, Copy)]
pub enum Role {
    Buffer(Side),
    Count(Side),
    Datatype(Side),
    Displacements(Side),
    Peer(Side),
    Tag(Side),
    Root,
    Comm,
    Message,
    Win,
    Group,
    Op,
    Requests,
    /// Of the array of requests.
    Length,
    /// Which of them the call has completed.
    Index,
    NewRequest,
    Status,
    Flag,
    Partitions,
    TargetDisp,
    Base,
    Size,
    Assert,
    LockType,
    Level,
}

impl Role {
    const SIDES: usize = 4;
    const ALL: usize = Self::Level.index() + 1;

    #[inline(always)]
    const fn index(self) -> usize {
        const PLAIN: usize = 6 * Role::SIDES;
        match self {
            Self::Buffer(side) => side as usize,
            Self::Count(side) => Self::SIDES + side as usize,
            Self::Datatype(side) => 2 * Self::SIDES + side as usize,
            Self::Displacements(side) => 3 * Self::SIDES + side as usize,
            Self::Peer(side) => 4 * Self::SIDES + side as usize,
            Self::Tag(side) => 5 * Self::SIDES + side as usize,
            Self::Root => PLAIN,
            Self::Comm => PLAIN + 1,
            Self::Message => PLAIN + 2,
            Self::Win => PLAIN + 3,
            Self::Group => PLAIN + 4,
            Self::Op => PLAIN + 5,
            Self::Requests => PLAIN + 6,
            Self::Length => PLAIN + 7,
            Self::NewRequest => PLAIN + 8,
            Self::Status => PLAIN + 9,
            Self::Flag => PLAIN + 10,
            Self::Partitions => PLAIN + 11,
            Self::TargetDisp => PLAIN + 12,
            Self::Base => PLAIN + 13,
            Self::Size => PLAIN + 14,
            Self::Assert => PLAIN + 15,
            Self::LockType => PLAIN + 16,
            Self::Index => PLAIN + 17,
            Self::Level => PLAIN + 18,
        }
    }
}

/// An entry point, as the hook needs it.
pub struct Entry {
    pub function: Function,
    pub body: *const (),
    /// A body whose send waits for its receive.
    pub unbuffered: *const (),
    /// How many words its arguments take.
    pub words: u8,
    /// The parameter that begins at each word.
    pub parameters: [Parameter; WORDS],
    /// The word at which the argument with each role begins.
    places: [u8; Role::ALL],
}

// SAFETY: the pointers are functions'.
unsafe impl Sync for Entry {}

impl Entry {
    /// `roles` has the number of the parameter with each role.
    pub const fn new(
        function: Function,
        [body, unbuffered]: [*const (); 2],
        parameters: &[Parameter],
        mut roles: &[(Role, usize)],
    ) -> Self {
        let mut entry = Self {
            function,
            body,
            unbuffered,
            words: 0,
            parameters: [Parameter::Word; _],
            places: [u8::MAX; _],
        };
        let (mut starts, mut index) = ([0; WORDS], 0);
        while index < parameters.len() {
            starts[index] = entry.words;
            entry.parameters[entry.words as usize] = parameters[index];
            let is_wide = matches!(parameters[index], Parameter::Count) && usize::BITS < 64;
            entry.words += 1 + is_wide as u8;
            index += 1;
        }
        assert!(entry.words as usize <= WORDS);
        while let [(role, index), rest @ ..] = roles {
            entry.places[role.index()] = starts[*index];
            roles = rest;
        }
        entry
    }

    /// Those that find no register.
    pub fn stack_parameters(&self) -> &[Parameter] {
        self.parameters.get(REGISTERS..self.words.into()).unwrap_or_default()
    }

    /// The first word of the argument with this role.
    #[inline(always)]
    pub fn place(&self, role: Role) -> Option<usize> {
        Some(usize::from(self.places[role.index()])).filter(|&place| place < WORDS)
    }
}
