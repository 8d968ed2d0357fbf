//! What one rank has measured. Its size does not grow with the length of the job.

use borsh::{BorshDeserialize, BorshSerialize};
use miniserde::Serialize;

use crate::clock::Nanos;
use crate::timeline::Timeline;

/// Stands for a rank or a call site that is not known.
pub const UNKNOWN: u32 = u32::MAX;

/// Class 0 is empty messages, and class `n` has those from 2^(n-1) bytes to below 2^n.
pub const SIZE_CLASSES: usize = 65;

#[derive(BorshSerialize, BorshDeserialize, Clone)]
pub struct Record {
    pub run: Run,
    pub sites: Vec<(CallSite, Cost)>,
    pub delays: Vec<Delay>,
    /// What this rank has sent or fetched: the largest volumes, and the bytes of the others.
    pub traffic: Vec<Pair>,
    pub dropped_bytes: u64,
    pub message_sizes: Vec<Volume>,
    pub collective_sizes: Vec<Volume>,
    pub timeline: Timeline,
    /// Time in long calls whose other end could not be found.
    pub unexplained: Nanos,
    /// Whether threads were in MPI at the same time.
    pub has_threads: bool,
}

/// Where and when a rank ran.
#[derive(BorshSerialize, BorshDeserialize, Clone, Default)]
pub struct Run {
    pub host: String,
    pub cpus: String,
    pub transport: String,
    /// How long its first thread was ready to run, but had no core.
    pub without_core: Nanos,
    pub start: Nanos,
    pub end: Nanos,
    /// The most by which this rank's clock may have differed from rank 0's.
    pub clock_error: Nanos,
}

/// An MPI function, and the place in the program that calls it.
#[derive(BorshSerialize, BorshDeserialize, Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct CallSite {
    pub call: String,
    /// For people: `solver.c:12`, or else the function, or else the address.
    pub place: String,
    /// Such as `solver+0x11c4`, if there is no line.
    pub address: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub function: Option<String>,
}

#[derive(BorshSerialize, BorshDeserialize, Clone, Copy, Debug, Default)]
pub struct Cost {
    pub calls: u64,
    pub time: Nanos,
    /// The part of `time` before the other end came.
    pub waiting: Nanos,
    pub bytes: u64,
}

/// How long the calls at one site waited for one rank.
#[derive(BorshSerialize, BorshDeserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delay {
    pub site: u32,
    pub late_rank: u32,
    /// Among the late rank's sites.
    pub late_site: u32,
    pub time: Nanos,
    /// The part of `time` that the late rank had itself lost in MPI just before.
    pub passed_on: Nanos,
}

/// What has gone from one rank to another.
#[derive(BorshSerialize, BorshDeserialize, Serialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pair {
    pub from: u32,
    pub to: u32,
    pub messages: u64,
    pub bytes: u64,
}

#[derive(BorshSerialize, BorshDeserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Volume {
    pub count: u64,
    pub bytes: u64,
}

impl Volume {
    #[inline(always)]
    pub fn add(&mut self, count: u64, bytes: u64) {
        self.count += count;
        self.bytes = self.bytes.saturating_add(bytes);
    }
}

#[inline(always)]
pub fn size_class(bytes: u64) -> usize {
    (u64::BITS - bytes.leading_zeros()) as usize
}
