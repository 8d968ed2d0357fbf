//! The buffer behind buffered sends.
//!
//! A message is packed into the attached memory. It goes to the heap if the buffer is
//! `MPI_BUFFER_AUTOMATIC`, or if there are enough free bytes but not in one piece.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    future::poll_fn,
    ops::Range,
    sync::{Arc, Mutex},
    task::{Context, Poll, ready},
};

use muster_rma::FreeSpace;

use crate::{lifetime::lock, prelude::*};

/// The buffer that `MPI_Buffer_attach` gives the process.
pub static PROCESS: SendBuffer = SendBuffer(Mutex::new(None));

#[derive(Default)]
pub struct SendBuffer(Mutex<Option<Arc<Mutex<Attached>>>>);

struct Attached {
    address: Address,
    memory: engine::Buffer,
    free: FreeSpace,
    /// The bytes of all `messages`, wherever they are.
    used: u64,
    /// Those that are not known to have left.
    messages: HashMap<engine::RequestId, Buffered>,
    serials: BTreeSet<u64>,
    next_serial: u64,
    watch: engine::Watch,
    /// Each ends once no message has a serial number below its own.
    flushes: VecDeque<(u64, engine::Completer)>,
    /// A task looks after the `flushes`.
    is_flushing: bool,
}

struct Buffered {
    _send: engine::Request,
    serial: u64,
    length: u64,
    /// Empty if it is on the heap.
    place: Range<u64>,
}

impl Attached {
    fn release(&mut self, ended: Vec<engine::RequestId>) {
        for message in ended.iter().filter_map(|id| self.messages.remove(id)) {
            self.used -= message.length;
            self.free.give(message.place);
            self.serials.remove(&message.serial);
        }
        let oldest = self.serials.first().copied().unwrap_or(self.next_serial);
        while let Some((_, flush)) = self.flushes.pop_front_if(|(serial, _)| *serial <= oldest) {
            flush.complete(engine::Status::EMPTY);
        }
    }

    fn poll_flushes(&mut self, context: &mut Context) -> Poll<()> {
        while !self.flushes.is_empty() {
            let ended = ready!(self.watch.poll_ended(context));
            self.release(ended);
        }
        self.is_flushing = false;
        Poll::Ready(())
    }

    fn send(
        &mut self,
        channel: engine::Channel,
        data: &engine::Buffer,
        to: u32,
        tag: i32,
    ) -> Result<()> {
        self.release(self.watch.take_ended());
        let (length, size) = (data.len(), self.memory.len());
        if !self.address.is_automatic() && length > size - self.used {
            let free = size - self.used;
            let message =
                format!("{length} bytes do not fit: the attached buffer has {free} of {size} free");
            return Err(Error::new(ErrorClass::Buffer, message));
        }
        let (send, place) = match self.free.take(length) {
            Some(place) => {
                let copy = self.memory.slice(place.clone());
                copy.copy_from(data);
                (channel.send(&copy, to, tag, engine::Mode::Standard), place)
            }
            None => (channel.send_vec(data.try_to_vec()?, to, tag), 0..0),
        };
        if self.watch.add(&send) {
            let serial = self.next_serial;
            (self.next_serial, self.used) = (serial + 1, self.used + length);
            self.serials.insert(serial);
            self.messages.insert(send.id(), Buffered { _send: send, serial, length, place });
        } else {
            self.free.give(place);
        }
        Ok(())
    }
}

impl SendBuffer {
    pub fn attach(&self, address: Address, size: u64) -> Result<()> {
        let memory = address.buffer(size, &*Obj::predefined(handles::BYTE)?)?;
        let mut attached = lock(&self.0);
        if attached.is_some() {
            return Err(address.invalid("another buffer is still attached"));
        }
        let mut free = FreeSpace::default();
        free.give(0..size);
        *attached = Some(Arc::new(Mutex::new(Attached {
            address,
            memory,
            free,
            used: 0,
            messages: HashMap::new(),
            serials: BTreeSet::new(),
            next_serial: 0,
            watch: engine::Watch::default(),
            flushes: VecDeque::new(),
            is_flushing: false,
        })));
        Ok(())
    }

    /// Waits for the buffered messages, and gives back what was attached.
    pub fn detach(&self) -> Option<(Address, u64)> {
        let attached = lock(&self.0).take()?;
        flush(&attached).wait();
        let attached = lock(&attached);
        Some((attached.address, attached.memory.len()))
    }

    /// A request that completes when the messages that are buffered now have left.
    pub fn flush(&self) -> engine::Request {
        let attached = lock(&self.0).clone();
        attached.as_ref().map_or_else(engine::Request::done, flush)
    }

    /// Sends a copy of `data`, or gives `None` if no buffer is attached.
    pub fn send(
        &self,
        channel: engine::Channel,
        data: &engine::Buffer,
        to: u32,
        tag: i32,
    ) -> Option<Result<()>> {
        lock(&self.0).as_ref().map(|attached| lock(attached).send(channel, data, to, tag))
    }
}

fn flush(shared: &Arc<Mutex<Attached>>) -> engine::Request {
    let (flushed, completer) = engine::Request::manual();
    let needs_task = {
        let attached = &mut *lock(shared);
        attached.flushes.push_back((attached.next_serial, completer));
        attached.release(attached.watch.take_ended());
        !attached.flushes.is_empty() && !std::mem::replace(&mut attached.is_flushing, true)
    };
    if needs_task {
        let shared = shared.clone();
        engine::spawn(poll_fn(move |context| lock(&shared).poll_flushes(context)));
    }
    flushed
}
