//! What the ranks' profilers say to each other.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::clock::Nanos;
use crate::record::Record;
use crate::recorder::{Answer, Arrival, BatchId, MergedTail, Question, Tail};

#[derive(BorshSerialize, BorshDeserialize)]
pub enum Control {
    /// Asks a rank's parent for the time. It holds the sender's local time.
    Ping(i64),
    Pong(Pong),

    /// To the other end of messages: when did it come?
    Questions(Vec<Question>),
    Answers(Vec<Answer>),
    /// Up a communicator's tree: the last ranks below to enter each collective of a batch.
    Arrivals(BatchId, Vec<Arrival>),
    /// Down again: the last of all.
    LastArrivals(BatchId, Vec<Arrival>),

    /// For rank 0 to append to the trace.
    Trace(Vec<u8>),
    /// Its answer, which says whether it wants more.
    Traced(bool),

    /// The job has failed, in these words.
    Failure(String),
    /// From the collector to a rank that it misses. If that has gone, the link breaks.
    Probe,
    /// To the collector, at the end: the batches that are not complete.
    Tails(Vec<Tail>),
    MergedTails(Vec<MergedTail>),
    /// To the collector, with nothing if there is only a trace.
    Record(Option<Box<Record>>),
    /// From the collector: the report is written.
    Done,
}

#[derive(BorshSerialize, BorshDeserialize, Clone, Copy)]
pub struct Pong {
    /// The time in the ping.
    pub asked: i64,
    /// The sender's local time.
    pub time: i64,
    /// What it adds to that for the job's time, and by how much that may be wrong.
    pub offset: i64,
    pub error: Nanos,
}
