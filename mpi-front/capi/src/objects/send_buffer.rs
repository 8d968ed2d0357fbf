//! The buffer behind buffered sends.
//!
//! The attached memory only sets the limit. Each message is copied to the heap, so free space is
//! never fragmented, and a message may outlive the communicator whose buffer it was charged to.

use std::{collections::VecDeque, sync::Mutex};

use crate::{lifetime::lock, prelude::*};

/// The buffer that `MPI_Buffer_attach` gives the process.
pub static PROCESS: SendBuffer = SendBuffer(Mutex::new(None));

#[derive(Default)]
pub struct SendBuffer(Mutex<Option<Attached>>);

struct Attached {
    address: Address,
    size: u64,
    /// The sends that are not known to be complete, and their lengths.
    sends: VecDeque<(engine::Request, u64)>,
    used: u64,
}

impl Attached {
    fn fits(&self, length: u64) -> bool {
        self.address.is_automatic() || length <= self.size - self.used
    }

    fn make_room(&mut self, length: u64) -> Result<()> {
        while let Some((_, length)) = self.sends.pop_front_if(|(send, _)| send.is_complete()) {
            self.used -= length;
        }
        if !self.fits(length) {
            self.sends.retain(|(send, _)| !send.is_complete());
            self.used = self.sends.iter().map(|(_, length)| length).sum();
        }
        if self.fits(length) {
            return Ok(());
        }
        let (free, size) = (self.size - self.used, self.size);
        let message =
            format!("{length} bytes do not fit: the attached buffer has {free} of {size} free");
        Err(Error::new(ErrorClass::Buffer, message))
    }
}

impl SendBuffer {
    pub fn attach(&self, address: Address, size: u64) -> Result<()> {
        if address.is_null() && size > 0 {
            return Err(address.invalid(format_args!("must hold {size} bytes")));
        }
        let mut attached = lock(&self.0);
        if attached.is_some() {
            return Err(address.invalid("another buffer is still attached"));
        }
        *attached = Some(Attached { address, size, sends: VecDeque::new(), used: 0 });
        Ok(())
    }

    /// Waits for the buffered messages, and gives back what was attached.
    pub fn detach(&self) -> Option<(Address, u64)> {
        self.flush().wait();
        lock(&self.0).take().map(|attached| (attached.address, attached.size))
    }

    /// A request that completes when the messages that are buffered now have left.
    pub fn flush(&self) -> engine::Request {
        let mut attached = lock(&self.0);
        let Some(attached) = attached.as_mut().filter(|attached| !attached.sends.is_empty()) else {
            return engine::Request::done();
        };
        let sends = std::mem::take(&mut attached.sends);
        let (flushed, completer) = engine::Request::manual();
        let all = engine::spawn(async move {
            for (send, _) in sends {
                send.await;
            }
            completer.complete(engine::Status::EMPTY);
        });
        attached.sends.push_back((all, attached.used));
        flushed
    }

    /// Sends a copy of `data`, or gives `None` if no buffer is attached.
    pub fn send(
        &self,
        channel: engine::Channel,
        data: &engine::Buffer,
        to: u32,
        tag: i32,
    ) -> Option<Result<()>> {
        let mut attached = lock(&self.0);
        let attached = attached.as_mut()?;
        Some(attached.make_room(data.len()).map(|()| {
            attached.sends.push_back((channel.send_vec(data.to_vec(), to, tag), data.len()));
            attached.used += data.len();
        }))
    }
}
