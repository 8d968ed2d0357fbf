//! The words that end a job.

use std::fmt::{Display, Write};

use muster_engine as engine;

use crate::place::Place;

/// A mistake, and the calls that have a part in it.
#[must_use]
pub struct Report {
    title: String,
    /// A rank of the job, its call, and what that does.
    lines: Vec<(u32, Place, String)>,
}

impl Report {
    pub fn new(title: impl Display) -> Self {
        Self { title: title.to_string(), lines: Vec::new() }
    }

    pub fn line(mut self, rank: u32, place: Place, deed: impl Display) -> Self {
        self.lines.push((rank, place, deed.to_string()));
        self
    }

    pub fn own(self, place: Place, deed: impl Display) -> Self {
        self.line(engine::me().0, place, deed)
    }

    async fn spell_lines(&self) -> String {
        let mut text = String::new();
        for (rank, place, deed) in &self.lines {
            _ = write!(text, "\n  rank {rank}: {} {deed}", place.spell_of(*rank).await);
        }
        text
    }

    /// The lines alone, to follow another message.
    pub fn spell(&self) -> String {
        engine::block_on(self.spell_lines())
    }

    pub fn end_job(self) -> ! {
        engine::abort(1, &format!("check: {}{}", self.title, self.spell()))
    }

    /// As [`end_job`](Self::end_job), for a task.
    pub async fn end_job_later(self) {
        engine::abort(1, &format!("check: {}{}", self.title, self.spell_lines().await))
    }
}
