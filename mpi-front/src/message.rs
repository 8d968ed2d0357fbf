//! Messages from one rank to another.

use muster_engine::{self as engine, Channel, Mode, Plane};

use crate::element::{count_of, readable, writable, zero, zeros};
use crate::hook::{self, Data, Description, hooked};
use crate::job::enter;
use crate::{Communicator, Element, Error, ErrorClass, Request, Result};

/// What is known of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The sender's rank.
    pub source: usize,
    /// The tag that the sender gave it.
    pub tag: u32,
    /// Its length in elements.
    pub len: usize,
}

impl Status {
    #[inline]
    pub(crate) fn new<T: Element>(status: engine::Status) -> Result<Self> {
        let status = status.result()?;
        Ok(Self {
            source: status.source as usize,
            tag: status.tag as u32,
            len: count_of::<T>(status.bytes)?,
        })
    }
}

#[inline]
pub(crate) fn check_tag(tag: u32) -> Result<i32> {
    i32::try_from(tag)
        .map_err(|_| Error::new(ErrorClass::Tag, format!("tag {tag} is above {}", i32::MAX)))
}

/// A receive takes `None` as its source or tag to accept any. Messages from one sender that could
/// match the same receive arrive in the order they were sent.
impl<Kind> Communicator<Kind> {
    #[inline]
    pub(crate) fn route(
        &self,
        call: &'static &'static str,
        to: usize,
        tag: u32,
    ) -> Result<(Channel<'_>, u32, i32)> {
        enter(call)?;
        Ok((self.comm.channel(Plane::User), self.target(to)?, check_tag(tag)?))
    }

    #[inline]
    pub(crate) fn pattern(
        &self,
        call: &'static &'static str,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<(Channel<'_>, Option<u32>, Option<i32>)> {
        enter(call)?;
        let from = from.into().map(|rank| self.target(rank)).transpose()?;
        Ok((self.comm.channel(Plane::User), from, tag.into().map(check_tag).transpose()?))
    }

    pub(crate) fn sending<T: Element>(&self, data: &[T], to: u32, tag: i32) -> Description<'_> {
        self.described().sends(Data::of(data)).to(to, tag)
    }

    pub(crate) fn receiving<T: Element>(
        &self,
        buffer: &[T],
        from: Option<u32>,
        tag: Option<i32>,
    ) -> Description<'_> {
        self.described().receives(Data::of(buffer)).from(from, tag)
    }

    /// Sends `data`. A long message may wait for its receive.
    ///
    /// ```
    /// # muster_mpi::run(|world| {
    /// if world.rank() > 0 {
    ///     world.send(&[1.5, 2.5], 0, 7)?;
    /// } else {
    ///     for _ in 1..world.size() {
    ///         let (numbers, status) = world.receive_vec::<f64>(None, 7)?;
    ///         println!("rank {} sent {numbers:?}", status.source);
    ///     }
    /// }
    /// # Ok(()) });
    /// ```
    #[inline]
    #[track_caller]
    pub fn send<T: Element>(&self, data: &[T], to: usize, tag: u32) -> Result<()> {
        let (channel, to, tag) = self.route(&"send", to, tag)?;
        hooked!("send", Send, self.sending(data, to, tag), |step| {
            channel.send(&readable(data), to, tag, step.mode()).wait().result()?;
            Ok(())
        })
    }

    /// Sends a message of one element.
    #[inline]
    #[track_caller]
    pub fn send_value<T: Element>(&self, value: T, to: usize, tag: u32) -> Result<()> {
        self.send(&[value], to, tag)
    }

    /// Sends `data`, and returns only once its receive has begun.
    #[track_caller]
    pub fn send_synchronously<T: Element>(&self, data: &[T], to: usize, tag: u32) -> Result<()> {
        let (channel, to, tag) = self.route(&"send_synchronously", to, tag)?;
        hooked!("send_synchronously", Ssend, self.sending(data, to, tag), |_| {
            channel.send(&readable(data), to, tag, Mode::Synchronous).wait().result()?;
            Ok(())
        })
    }

    /// Receives into the start of `buffer`. A longer message is an error of class `Truncate`.
    #[inline]
    #[track_caller]
    pub fn receive<T: Element>(
        &self,
        buffer: &mut [T],
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Status> {
        let (channel, from, tag) = self.pattern(&"receive", from, tag)?;
        hooked!("receive", Recv, self.receiving(buffer, from, tag), |step| {
            Status::new::<T>(step.found(channel.receive_blocking(&writable(buffer), from, tag)))
        })
    }

    /// Receives a message of exactly one element.
    #[track_caller]
    pub fn receive_value<T: Element>(
        &self,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<(T, Status)> {
        let mut place = [zero()];
        match self.receive(&mut place, from, tag)? {
            Status { len: 0, source, .. } => {
                Err(Error::new(ErrorClass::Count, format!("rank {source} sent no value")))
            }
            status => Ok((place[0], status)),
        }
    }

    /// Receives a message of any length.
    #[track_caller]
    pub fn receive_vec<T: Element>(
        &self,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<(Vec<T>, Status)> {
        let (channel, from, tag) = self.pattern(&"receive_vec", from, tag)?;
        let key = hook::new_key();
        let claim = || self.described().from(from, tag).of_message(key);
        let message = hooked!("receive_vec", Mprobe, claim(), |step| {
            let message = channel.claim_blocking(from, tag)?;
            step.found(message.status());
            Result::Ok(message)
        })?;
        let mut values = count_of::<T>(message.status().bytes).and_then(zeros);
        // Even a message that is refused is received, or its sender would wait for ever.
        let buffer = values.as_deref_mut().unwrap_or_default();
        let status = hooked!(
            "receive_vec",
            Mrecv,
            self.described().receives(Data::of(buffer)).of_message(key),
            |step| Status::new::<T>(step.found(message.receive(writable(buffer)).wait()))
        );
        Ok((values?, status?))
    }

    /// Sends and receives at once, so that ranks in a ring need no order among them.
    #[track_caller]
    pub fn send_receive<T: Element>(
        &self,
        data: &[T],
        to: usize,
        buffer: &mut [T],
        from: impl Into<Option<usize>>,
        tag: u32,
    ) -> Result<Status> {
        let (_, from, _) = self.pattern(&"send_receive", from, None)?;
        let (channel, to, tag) = self.route(&"send_receive", to, tag)?;
        hooked!(
            "send_receive",
            Sendrecv,
            self.sending(data, to, tag).receives(Data::of(buffer)).from(from, Some(tag)),
            |step| {
                let sending = channel.send(&readable(data), to, tag, step.mode());
                let status =
                    step.found(channel.receive_blocking(&writable(buffer), from, Some(tag)));
                match status.error {
                    None => drop(sending.wait().result()?),
                    // The send may never match, which must not hide the error.
                    Some(_) => sending.release_buffer(),
                }
                Status::new::<T>(status)
            }
        )
    }

    /// Waits for a message, and describes it without receiving it.
    #[track_caller]
    pub fn probe<T: Element>(
        &self,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Status> {
        let (channel, from, tag) = self.pattern(&"probe", from, tag)?;
        hooked!("probe", Probe, self.described().from(from, tag), |step| {
            Status::new::<T>(step.found(channel.probe_blocking(from, tag)))
        })
    }

    /// Describes the message that a receive would get now, if there is one.
    #[track_caller]
    pub fn try_probe<T: Element>(
        &self,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Option<Status>> {
        let (channel, from, tag) = self.pattern(&"try_probe", from, tag)?;
        hooked!("try_probe", Probe, self.described().from(from, tag), |step| {
            channel.probe(from, tag).map(|status| Status::new::<T>(step.found(status))).transpose()
        })
    }

    /// Starts to send `data`, which the request gives back.
    #[track_caller]
    pub fn start_send<T: Element>(
        &self,
        data: Vec<T>,
        to: usize,
        tag: u32,
    ) -> Result<Request<Vec<T>>> {
        let (channel, to, tag) = self.route(&"start_send", to, tag)?;
        hooked!("start_send", Send Nonblocking, self.sending(&data, to, tag), |step| {
            let running = channel.send(&readable(&data), to, tag, step.mode());
            Ok(Request::holding(step, running, data))
        })
    }

    /// Starts to receive into `buffer`, which the request gives back cut to the message's length.
    /// Dropping the request cancels the receive, unless it has a message already.
    #[track_caller]
    pub fn start_receive<T: Element>(
        &self,
        mut buffer: Vec<T>,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Request<(Vec<T>, Status)>> {
        let (channel, from, tag) = self.pattern(&"start_receive", from, tag)?;
        hooked!("start_receive", Recv Nonblocking, self.receiving(&buffer, from, tag), |step| {
            let running = channel.receive(writable(&mut buffer), from, tag);
            Ok(Request::cancellable(step, running, move |status| {
                let status = Status::new::<T>(status)?;
                buffer.truncate(status.len);
                Ok((buffer, status))
            }))
        })
    }
}
