//! Reads the ranks' output and passes it on in whole lines.
//!
//! An unfinished line, such as a prompt, is shown after a moment. Its rank then has the stream to
//! itself for a while longer, so that a line which was merely slow still arrives whole.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::time::{Duration, Instant};

use mio::{Interest, Token};
use muster_session::clock;
use slab::Slab;

use super::format::Format;
use crate::launch::message::{Stream, Up};
use crate::launch::pipe::{self, Flow};
use crate::os::Poller;

const PROMPT_DELAY: Duration = Duration::from_millis(100);
const FLOOR: Duration = Duration::from_millis(900);
const LONGEST_LINE: usize = 1 << 20;
/// How much of a stream may be on its way to the reader. Past it, ranks block on their pipes.
const WINDOW: usize = 256 << 10;
const PIPE_CAPACITY: usize = 64 << 10;

/// A file that gets a source's lines.
pub struct OutputFile {
    pub file: Rc<File>,
    /// The head gets them too.
    pub is_copied: bool,
    pub node: u32,
}

/// One stream of one rank.
pub struct Source {
    descriptor: OwnedFd,
    stream: Stream,
    format: Format,
    file: Option<OutputFile>,
    unsent: Vec<u8>,
    /// When the oldest unsent byte was read.
    since: Instant,
    /// The start of the current line has been sent.
    shown: bool,
    readable: bool,
    queued: bool,
}

impl Source {
    pub fn new(
        descriptor: OwnedFd,
        stream: Stream,
        format: Format,
        file: Option<OutputFile>,
    ) -> Source {
        Source {
            descriptor,
            stream,
            format,
            file,
            unsent: Vec::new(),
            since: clock::now(),
            shown: false,
            readable: false,
            queued: false,
        }
    }
}

/// One stream of all ranks.
#[derive(Default)]
struct OutputQueue {
    /// The sources that are readable or hold bytes.
    queue: VecDeque<usize>,
    in_flight: usize,
    /// The last bytes sent were an unfinished line, from this source if it is still open.
    open_line: Option<Option<usize>>,
    floor: Option<(usize, Instant)>,
}

#[derive(Default)]
pub struct Output {
    sources: Slab<Source>,
    queues: [OutputQueue; 2],
}

impl Output {
    pub fn add(&mut self, poller: &Poller, source: Source) -> io::Result<()> {
        let entry = self.sources.vacant_entry();
        pipe::watch(
            poller,
            source.descriptor.as_fd(),
            Token(super::OUTPUTS + entry.key()),
            Interest::READABLE,
        )?;
        entry.insert(source);
        Ok(())
    }

    /// Notes that a source has become readable.
    pub fn notice(&mut self, key: usize) {
        let Some(source) = self.sources.get_mut(key) else { return };
        source.readable = true;
        if !std::mem::replace(&mut source.queued, true) {
            self.queues[source.stream as usize].queue.push_back(key);
        }
    }

    pub fn credit(&mut self, stream: Stream, bytes: u32) {
        let queue = &mut self.queues[stream as usize];
        queue.in_flight = queue.in_flight.saturating_sub(bytes as usize);
    }

    pub fn is_closed(&self) -> bool {
        self.sources.is_empty()
    }

    /// When [`Output::forward`] next has work, unless an event comes first.
    pub fn deadline(&self) -> Option<Instant> {
        let due = |queue: &OutputQueue, key: usize| match (queue.floor, &self.sources[key]) {
            (Some((holder, until)), _) if holder != key => until,
            (_, source) if source.readable => source.since,
            (_, source) => source.since + PROMPT_DELAY,
        };
        let queues = self.queues.iter().filter(|queue| queue.in_flight < WINDOW);
        queues.flat_map(|queue| queue.queue.iter().map(move |&key| due(queue, key))).min()
    }

    /// Gives each waiting source one turn.
    pub fn forward(&mut self, now: Instant, send: &mut dyn FnMut(Up)) {
        for queue in &mut self.queues {
            // Whoever holds the floor goes first: we may be the ones who were slow.
            if let Some((holder, until)) = queue.floor
                && now >= until
            {
                queue.floor = None;
                if let Some(place) = queue.queue.iter().position(|&key| key == holder) {
                    queue.queue.swap(0, place);
                }
            }
            for _ in 0..queue.queue.len() {
                let Some(key) = queue.queue.pop_front_if(|_| queue.in_flight < WINDOW) else {
                    break;
                };
                let source = &mut self.sources[key];
                if queue.floor.is_none_or(|(holder, _)| holder == key)
                    && queue.take_turn(key, source, now, send) == Flow::Closed
                {
                    self.sources.remove(key);
                } else if source.readable || !source.unsent.is_empty() {
                    queue.queue.push_back(key);
                } else {
                    source.queued = false;
                }
            }
        }
    }

    /// Sends all that the dead ranks wrote, whether or not the reader keeps up.
    pub fn drain(&mut self, send: &mut dyn FnMut(Up)) {
        let mut sources: Vec<_> = std::mem::take(&mut self.sources).into_iter().collect();
        sources.sort_by_key(|(_, source)| !source.shown);
        for (key, source) in &mut sources {
            // A writer that escaped us could go on for ever.
            while source.unsent.len() < 4 * LONGEST_LINE && source.read() == Flow::More {}
            let whole_lines = memchr::memrchr(b'\n', &source.unsent).map_or(0, |at| at + 1);
            self.queues[source.stream as usize].send(*key, source, whole_lines, send);
        }
        for (key, source) in &mut sources {
            self.queues[source.stream as usize].send(*key, source, source.unsent.len(), send);
        }
        self.queues = Default::default();
    }
}

impl Source {
    fn read(&mut self) -> Flow {
        pipe::read_into(self.descriptor.as_fd(), &mut self.unsent, PIPE_CAPACITY)
    }
}

impl OutputQueue {
    fn take_turn(
        &mut self,
        key: usize,
        source: &mut Source,
        now: Instant,
        send: &mut dyn FnMut(Up),
    ) -> Flow {
        let known = source.unsent.len();
        let flow = source.read();
        source.readable = flow == Flow::More;
        let line_end = memchr::memrchr(b'\n', &source.unsent[known..]).map(|at| known + at + 1);
        if known == 0 || line_end.is_some() {
            source.since = now;
        }
        let is_overdue = now >= source.since + PROMPT_DELAY && (flow == Flow::Dry || source.shown);
        if flow == Flow::Closed {
            self.send(key, source, source.unsent.len(), send);
            self.open_line = self.open_line.map(|open| open.filter(|&open| open != key));
            self.floor = None;
        } else if let Some(end) = line_end {
            self.send(key, source, end, send);
            self.floor = None;
        } else if is_overdue || source.unsent.len() >= LONGEST_LINE {
            if !source.shown {
                self.floor = Some((key, now + FLOOR));
            }
            self.send(key, source, source.unsent.len(), send);
        }
        flow
    }

    fn send(&mut self, key: usize, source: &mut Source, length: usize, send: &mut dyn FnMut(Up)) {
        let Some(&last) = source.unsent[..length].last() else { return };
        let text = &source.unsent[..length];
        let mut is_forwarded = true;
        if let Some(OutputFile { file, is_copied, node }) = &source.file {
            let mut bytes = Vec::with_capacity(length);
            source.format.dress(text, source.shown, &mut bytes);
            is_forwarded = *is_copied;
            if let Err(error) = (&**file).write_all(&bytes) {
                send(Up::Broken {
                    node: *node,
                    reason: format!("cannot write a rank's output to its file: {error}"),
                });
                (source.file, is_forwarded) = (None, true);
            }
        }
        let mut bytes = Vec::new();
        if is_forwarded {
            let continues = self.open_line == Some(Some(key));
            let interrupts = self.open_line.is_some() && !continues && !source.format.is_plain();
            bytes.extend(interrupts.then_some(b'\n'));
            source.format.dress(text, continues, &mut bytes);
            self.open_line = (!bytes.ends_with(b"\n")).then_some(Some(key));
        }
        source.unsent.drain(..length);
        source.shown = last != b'\n';
        if !is_forwarded {
            return;
        }
        self.in_flight += bytes.len();
        send(Up::Output { stream: source.stream, bytes });
    }
}

#[cfg(test)]
mod tests {
    use std::io::PipeWriter;

    use super::*;

    struct Bench {
        output: Output,
        ranks: Vec<PipeWriter>,
        now: Instant,
    }

    impl Bench {
        fn new(labels: [&str; 2]) -> Bench {
            let (poller, mut output) = (Poller::new().unwrap(), Output::default());
            let ranks = labels.map(|label| {
                let (reader, writer) = io::pipe().unwrap();
                output
                    .add(
                        &poller,
                        Source::new(
                            reader.into(),
                            Stream::Out,
                            Format { label: label.into(), ..Format::default() },
                            None,
                        ),
                    )
                    .unwrap();
                writer
            });
            Bench { output, ranks: ranks.into(), now: clock::now() }
        }

        fn write(&mut self, rank: usize, text: &str) -> String {
            self.ranks[rank].write_all(text.as_bytes()).unwrap();
            self.output.notice(rank);
            self.wait(Duration::ZERO)
        }

        fn wait(&mut self, time: Duration) -> String {
            self.now += time;
            let mut shown = Vec::new();
            for _ in 0..4 {
                self.output.forward(self.now, &mut |message| {
                    let Up::Output { bytes, .. } = message else { unreachable!() };
                    shown.extend(bytes);
                });
            }
            String::from_utf8(shown).unwrap()
        }
    }

    #[test]
    fn a_slow_line_is_shown_and_still_arrives_whole() {
        let mut bench = Bench::new(["", ""]);
        assert_eq!(bench.write(0, "one\nName? "), "one\n");
        assert_eq!(bench.write(1, "two\n"), "two\n");
        assert_eq!(bench.wait(PROMPT_DELAY), "Name? ");
        assert_eq!(bench.write(1, "three\n"), "");
        assert_eq!(bench.write(0, "Ada\n"), "Ada\nthree\n");
    }

    #[test]
    fn a_line_that_never_ends_holds_nobody_up_for_long() {
        let mut bench = Bench::new(["[0] ", "[1] "]);
        bench.write(0, "...");
        assert_eq!(bench.wait(PROMPT_DELAY), "[0] ...");
        assert_eq!(bench.write(1, "a\nb\n"), "");
        assert_eq!(bench.wait(FLOOR), "\n[1] a\n[1] b\n");
        assert_eq!(bench.write(0, "done\n"), "[0] done\n");
    }

    #[test]
    fn a_slow_reader_slows_the_ranks() {
        let mut bench = Bench::new(["", ""]);
        let line = "x".repeat(4095) + "\n";
        let passed: usize = (0..WINDOW / 4096 + 1).map(|_| bench.write(0, &line).len()).sum();
        assert_eq!(passed, WINDOW);
        bench.output.credit(Stream::Out, 1);
        assert_eq!(bench.wait(Duration::ZERO), line);
    }
}
