//! Messages that a matched probe has claimed.

use std::sync::Mutex;

use crate::{lifetime::lock, prelude::*};

pub struct Message {
    claimed: Mutex<Option<engine::Message>>,
    pub comm: Obj<Communicator>,
}

impl Object for Message {
    object!(Message);
}

impl Message {
    pub fn new(claimed: engine::Message, comm: Obj<Communicator>) -> Self {
        Self { claimed: Mutex::new(Some(claimed)), comm }
    }

    /// Starts to receive it, unless that has been done.
    pub fn receive(&self, buffer: engine::Buffer) -> Option<engine::Request> {
        lock(&self.claimed).take().map(|claimed| claimed.receive(buffer))
    }
}
