//! mpiexec's own standard streams. They may block and are shared with other processes, so
//! threads serve them, and the head stays free to end the job.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;

use crate::launch::message::Stream;
use crate::os::Waker;

pub enum Progress {
    /// Bytes are out, or have been dropped because of the error. `node` is where they came from.
    Wrote { node: Option<u32>, stream: Stream, bytes: usize, error: Option<Errno> },
    /// Standard input; empty at its end.
    Read(Vec<u8>),
}

#[derive(Clone)]
struct Reporter(Sender<Progress>, Arc<Waker>);

impl Reporter {
    fn report(&self, progress: Progress) {
        let _ = self.0.send(progress);
        let _ = self.1.wake();
    }
}

type Piece = (Option<u32>, Stream, Vec<u8>);

pub struct Streams {
    reporter: Reporter,
    progress: Receiver<Progress>,
    /// Started on first use.
    writers: [Option<Sender<Piece>>; 2],
    /// Both streams lead to one file, so one writer must keep their lines apart.
    merged: bool,
    reader: Option<Sender<()>>,
    unwritten: [usize; 2],
    /// What was last written where errors go did not end its line.
    pub error_line_is_open: bool,
}

impl Streams {
    pub fn new(waker: Waker) -> Streams {
        let (sender, progress) = mpsc::channel();
        let identity = |stream| {
            rustix::fs::fstat(descriptor(stream)).ok().map(|stat| (stat.st_dev, stat.st_ino))
        };
        let merged = identity(Stream::Out) == identity(Stream::Error);
        Streams {
            reporter: Reporter(sender, Arc::new(waker)),
            progress,
            writers: [None, None],
            merged,
            reader: None,
            unwritten: [0; 2],
            error_line_is_open: false,
        }
    }

    pub fn write(&mut self, node: Option<u32>, stream: Stream, bytes: Vec<u8>) -> io::Result<()> {
        let writer = &mut self.writers[if self.merged { 0 } else { stream as usize }];
        if writer.is_none() {
            let ((sender, pieces), reporter) = (mpsc::channel::<Piece>(), self.reporter.clone());
            std::thread::Builder::new().spawn(move || {
                for (node, stream, bytes) in pieces {
                    let error = write_all(descriptor(stream), &bytes).err();
                    reporter.report(Progress::Wrote { node, stream, bytes: bytes.len(), error });
                }
            })?;
            *writer = Some(sender);
        }
        self.unwritten[stream as usize] += bytes.len();
        if self.merged || stream == Stream::Error {
            self.error_line_is_open = !bytes.ends_with(b"\n");
        }
        let _ = writer.as_ref().map(|writer| writer.send((node, stream, bytes)));
        Ok(())
    }

    /// Asks for one more piece of standard input.
    pub fn read(&mut self) -> io::Result<()> {
        if self.reader.is_none() {
            let ((sender, requests), reporter) = (mpsc::channel(), self.reporter.clone());
            std::thread::Builder::new().spawn(move || {
                for () in requests {
                    let mut bytes = vec![0; 256 << 10];
                    let input = rustix::stdio::stdin();
                    let length =
                        patiently(input, PollFlags::IN, || rustix::io::read(input, &mut bytes));
                    bytes.truncate(length.unwrap_or(0));
                    reporter.report(Progress::Read(bytes));
                }
            })?;
            self.reader = Some(sender);
        }
        self.reader.iter().for_each(|reader| _ = reader.send(()));
        Ok(())
    }

    pub fn progress(&mut self) -> Option<Progress> {
        let progress = self.progress.try_recv().ok()?;
        if let Progress::Wrote { stream, bytes, .. } = progress {
            self.unwritten[stream as usize] -= bytes;
        }
        Some(progress)
    }

    pub fn is_written(&self, stream: Stream) -> bool {
        self.unwritten[stream as usize] == 0
    }
}

fn descriptor(stream: Stream) -> BorrowedFd<'static> {
    match stream {
        Stream::Out => rustix::stdio::stdout(),
        Stream::Error => rustix::stdio::stderr(),
    }
}

fn write_all(descriptor: BorrowedFd, mut bytes: &[u8]) -> Result<(), Errno> {
    while !bytes.is_empty() {
        bytes = &bytes
            [patiently(descriptor, PollFlags::OUT, || rustix::io::write(descriptor, bytes))?..];
    }
    Ok(())
}

/// Blocks even if another process has made the descriptor non-blocking.
fn patiently(
    descriptor: BorrowedFd,
    ready: PollFlags,
    mut attempt: impl FnMut() -> Result<usize, Errno>,
) -> Result<usize, Errno> {
    loop {
        match attempt() {
            Err(Errno::AGAIN | Errno::INTR) => {
                _ = rustix::event::poll(&mut [PollFd::new(&descriptor, ready)], None)
            }
            result => return result,
        }
    }
}
