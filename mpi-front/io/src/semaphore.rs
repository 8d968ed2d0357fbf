//! A semaphore for tasks.

use std::collections::VecDeque;
use std::sync::Mutex;

use muster_engine::{Completer, Request, Status};

use crate::lock;

/// Permits go out in order of arrival.
pub(crate) struct Semaphore(Mutex<State>);

struct State {
    free: u32,
    waiting: VecDeque<Completer>,
}

impl Semaphore {
    pub fn new(permits: u32) -> Self {
        Self(Mutex::new(State { free: permits, waiting: VecDeque::new() }))
    }

    /// The request completes once the caller has a permit.
    pub fn acquire(&self) -> Request {
        let mut state = lock(&self.0);
        if let Some(free) = state.free.checked_sub(1) {
            state.free = free;
            return Request::done();
        }
        let (request, completer) = Request::manual();
        state.waiting.push_back(completer);
        request
    }

    pub fn release(&self) {
        let mut state = lock(&self.0);
        match state.waiting.pop_front() {
            Some(next) => next.complete(Status::EMPTY),
            None => state.free += 1,
        }
    }
}
