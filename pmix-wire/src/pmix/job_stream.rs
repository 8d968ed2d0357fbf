//! A job's description, decoded as it arrives.

use super::frame::HEADER_LEN;
use super::reader::Reader;
use super::{Format, Frame, Info, MAX_PAYLOAD, Type};
use crate::{Error, Result};

/// Decodes the frame of a [`Reply::JobInfo`](super::Reply::JobInfo) value by value, so that a client
/// never holds the whole description of a large job.
#[derive(Debug)]
pub struct JobStream {
    format: Format,
    /// The frame's bytes that are still to come.
    left: usize,
    /// A value of an unknown type has no known length, so all after it is dropped.
    is_skipping: bool,
}

impl JobStream {
    /// If `bytes` begin with a frame that has `tag` and describes a job, the stream of its values and
    /// the number of bytes before them. `None` for any other frame, and until that much has arrived.
    pub fn begin(bytes: &[u8], tag: u32, format: Format) -> Result<Option<(Self, usize)>> {
        let start = Frame::decode_start(bytes, u32::from_be_bytes, MAX_PAYLOAD)?;
        let Some((frame, len)) = start.filter(|(frame, _)| frame.tag == tag) else {
            return Ok(None);
        };
        let mut reader = Reader::new(frame.payload, format);
        if reader.item(Type::STRING).and_then(Reader::namespace).is_err() {
            return Ok(None);
        }
        let read = frame.payload.len() - reader.unread();
        Ok(Some((Self { format, left: len - read, is_skipping: false }, HEADER_LEN + read)))
    }

    /// Passes each whole value at the start of `bytes` to `take`, and says how many bytes it used.
    /// The next call begins after those.
    pub fn decode(&mut self, bytes: &[u8], mut take: impl FnMut(Info)) -> Result<usize> {
        let arrived = &bytes[..bytes.len().min(self.left)];
        let mut used = 0;
        while used < arrived.len() && !self.is_skipping {
            let mut reader = Reader::new(&arrived[used..], self.format);
            match reader.key_value() {
                Ok(info) => {
                    used = arrived.len() - reader.unread();
                    take(info);
                }
                Err(Error::Truncated) if arrived.len() < self.left => break,
                Err(Error::UnknownType(_)) => self.is_skipping = true,
                Err(error) => return Err(error),
            }
        }
        let used = if self.is_skipping { arrived.len() } else { used };
        self.left -= used;
        Ok(used)
    }

    /// Whether the whole frame has been used.
    pub fn is_finished(&self) -> bool {
        self.left == 0
    }
}
