//! Messages over the byte stream between a daemon and its parent.
//!
//! Each message is a marked line of base64, because srun passes on only whole lines of text, and
//! a remote shell's start-up files may print anything first.

use std::io;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD_NO_PAD as BASE64, Engine};
use borsh::{BorshDeserialize, BorshSerialize};

use super::pipe::{Flow, Pipe};

/// The interval between heartbeats, in each direction.
pub const BEAT: Duration = Duration::from_secs(1);

const MARK: &str = "\x1emuster ";
const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " ");
const LONGEST_LINE: usize = 64 << 20;

pub struct DaemonLink {
    pub pipe: Pipe,
    /// How much of what was received is known to hold no newline.
    scanned: usize,
    silent_beats: u32,
    /// The job is suspended, so missing heartbeats do not count.
    pub excused: bool,
}

impl DaemonLink {
    pub fn new(pipe: Pipe) -> DaemonLink {
        DaemonLink { pipe, scanned: 0, silent_beats: 0, excused: false }
    }

    /// The beats since anything arrived, this one included. Unlike a clock, the count stands still
    /// while this process is suspended.
    pub fn count_beat(&mut self) -> u32 {
        self.silent_beats += u32::from(!self.excused);
        self.silent_beats
    }

    pub fn send(&mut self, message: &impl BorshSerialize) {
        let mut line = [MARK, VERSION].concat();
        BASE64.encode_string(borsh::to_vec(message).expect("messages are under 4 GiB"), &mut line);
        line.push('\n');
        self.pipe.queue(line.as_bytes());
    }

    /// Appends every message that has arrived. An error means that no more will.
    pub fn receive<M: BorshDeserialize>(&mut self, messages: &mut Vec<M>) -> io::Result<()> {
        loop {
            match self.pipe.read() {
                Flow::Dry => return Ok(()),
                Flow::Closed => return Err(io::ErrorKind::UnexpectedEof.into()),
                Flow::More => self.silent_beats = 0,
            }
            let received = &mut self.pipe.received;
            let mut start = 0;
            for end in
                memchr::memchr_iter(b'\n', &received[self.scanned..]).map(|at| at + self.scanned)
            {
                messages.extend(decode(&received[start..end])?);
                start = end + 1;
            }
            received.drain(..start);
            self.scanned = received.len();
            if received.len() > LONGEST_LINE {
                return Err(io::Error::other("it sent a line that never ends"));
            }
        }
    }
}

fn decode<M: BorshDeserialize>(line: &[u8]) -> io::Result<Option<M>> {
    let Some(at) = memchr::memmem::find(line, MARK.as_bytes()) else { return Ok(None) };
    let text = line[at + MARK.len()..]
        .strip_prefix(VERSION.as_bytes())
        .ok_or_else(|| io::Error::other("the two hosts have different versions of Muster"))?;
    borsh::from_slice(&BASE64.decode(text).map_err(io::Error::other)?).map(Some)
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use super::*;
    use crate::launch::message::{Stream, Up};

    fn pair() -> (DaemonLink, DaemonLink) {
        let link = |socket: UnixStream| {
            socket.set_nonblocking(true).unwrap();
            DaemonLink::new(Pipe::new(socket.into(), None))
        };
        let (near, far) = UnixStream::pair().unwrap();
        (link(near), link(far))
    }

    #[test]
    fn messages_survive_a_shell_s_greeting_and_short_writes() {
        let (mut near, mut far) = pair();
        let sent = [
            Up::Output { stream: Stream::Error, bytes: (0..=255).cycle().take(1 << 19).collect() },
            Up::Done,
        ];
        near.pipe.queue(b"Welcome\nno newline");
        sent.iter().for_each(|message| near.send(message));
        let mut received = Vec::<Up>::new();
        while !near.pipe.is_flushed() {
            near.pipe.flush();
            far.receive(&mut received).unwrap();
        }
        assert_eq!(received, sent);
    }

    #[test]
    fn another_version_is_named_as_the_cause() {
        let error = decode::<Up>(b"\x1emuster 999.0.0 AA").unwrap_err();
        assert!(error.to_string().contains("versions"));
    }
}
