//! Perfetto's protobuf format. A trace is a row of packets, so ranks' pieces may be mixed in any
//! order. The numbers of fields are those of `perfetto_trace.proto`.

use itertools::Itertools;

use super::Event;
use crate::clock::Nanos;
use crate::record::CallSite;
use crate::recorder::{Lane, Stream};

mod field {
    pub const PACKET: u32 = 1;

    // TracePacket
    pub const TIMESTAMP: u32 = 8;
    pub const SEQUENCE: u32 = 10;
    pub const TRACK_EVENT: u32 = 11;
    pub const INTERNED_DATA: u32 = 12;
    pub const SEQUENCE_FLAGS: u32 = 13;
    pub const TRACK_DESCRIPTOR: u32 = 60;

    // TrackDescriptor
    pub const UUID: u32 = 1;
    pub const PROCESS: u32 = 3;
    pub const THREAD: u32 = 4;

    // ProcessDescriptor and ThreadDescriptor
    pub const PID: u32 = 1;
    pub const TID: u32 = 2;
    pub const THREAD_NAME: u32 = 5;
    pub const PROCESS_NAME: u32 = 6;

    // TrackEvent
    pub const ANNOTATION: u32 = 4;
    pub const TYPE: u32 = 9;
    pub const NAME_IID: u32 = 10;
    pub const TRACK: u32 = 11;
    pub const SOURCE_LOCATION_IID: u32 = 34;
    pub const FLOW: u32 = 47;
    pub const TERMINATING_FLOW: u32 = 48;

    // DebugAnnotation
    pub const ANNOTATION_NAME_IID: u32 = 1;
    pub const UINT_VALUE: u32 = 3;

    // InternedData
    pub const EVENT_NAMES: u32 = 2;
    pub const ANNOTATION_NAMES: u32 = 3;
    pub const SOURCE_LOCATIONS: u32 = 4;

    // Its entries. A source location's name is its file.
    pub const IID: u32 = 1;
    pub const NAME: u32 = 2;
    pub const FUNCTION: u32 = 3;
    pub const LINE: u32 = 4;
}

const STATE_CLEARED: u64 = 1;
const SLICE_BEGIN: u64 = 1;
const SLICE_END: u64 = 2;
const INSTANT: u64 = 3;
/// The interned name of the instant at which an arrow ends. Those of sites follow.
const RECEIVED: u64 = 1;

#[derive(Clone, Copy, Debug)]
enum Annotation {
    Bytes = 1,
    To,
    From,
    Tag,
}

/// Encodes one rank's events.
pub struct Encoder {
    rank: u32,
    size: u32,
    lanes: usize,
    sites: u32,
    out: Writer,
}

impl Encoder {
    pub fn new(rank: u32, size: u32, host: &str) -> Self {
        let mut encoder = Self { rank, size, lanes: 0, sites: 0, out: Writer::default() };
        let id = u64::from(rank) + 1;
        encoder.packet(|packet| {
            packet.number(field::SEQUENCE_FLAGS, STATE_CLEARED);
            packet.message(field::TRACK_DESCRIPTOR, |track| {
                track.number(field::UUID, id << 32);
                track.message(field::PROCESS, |process| {
                    // Perfetto sorts processes by name.
                    let width = (size - 1).to_string().len();
                    process.number(field::PID, id);
                    process.text(field::PROCESS_NAME, &format!("rank {rank:0width$} on {host}"));
                });
            });
            packet.message(field::INTERNED_DATA, |data| {
                data.message(field::EVENT_NAMES, |name| {
                    name.number(field::IID, RECEIVED);
                    name.text(field::NAME, "received");
                });
                use Annotation::{Bytes, From, Tag, To};
                for name in [Bytes, To, From, Tag] {
                    data.message(field::ANNOTATION_NAMES, |entry| {
                        entry.number(field::IID, name as u64);
                        entry.text(field::NAME, &format!("{name:?}").to_ascii_lowercase());
                    });
                }
            });
        });
        encoder
    }

    /// The number of sites that have been added.
    pub fn sites(&self) -> usize {
        self.sites as usize
    }

    pub fn add_site(&mut self, site: &CallSite) {
        let iid = site_iid(self.sites);
        self.sites += 1;
        self.packet(|packet| {
            packet.message(field::INTERNED_DATA, |data| {
                data.message(field::EVENT_NAMES, |name| {
                    name.number(field::IID, iid);
                    name.text(field::NAME, &site.call);
                });
                data.message(field::SOURCE_LOCATIONS, |source| {
                    source.number(field::IID, iid);
                    source.text(
                        field::NAME,
                        site.file.as_ref().or(site.address.as_ref()).unwrap_or(&site.place),
                    );
                    site.function.iter().for_each(|it| source.text(field::FUNCTION, it));
                    site.line.into_iter().for_each(|it| source.number(field::LINE, it.into()));
                });
            });
        });
    }

    /// Whole packets, with all that has been added since the last time.
    pub fn encode(&mut self, events: &[Event]) -> Vec<u8> {
        for group in events.chunk_by(|_, next| matches!(next, Event::Message { .. })) {
            let messages = group.iter().filter_map(|event| match *event {
                Event::Message { stream, key } => Some((stream, key)),
                _ => None,
            });
            match group[0] {
                Event::Enter { lane, site, time } => self.event(lane, time, SLICE_BEGIN, |event| {
                    event.number(field::NAME_IID, site_iid(site));
                    event.number(field::SOURCE_LOCATION_IID, site_iid(site));
                    messages.clone().for_each(|(_, key)| event.flow(field::FLOW, key));
                    messages
                        .exactly_one()
                        .into_iter()
                        .for_each(|(stream, _)| event.envelope(stream));
                }),
                Event::Exit { lane, time, bytes } => {
                    // Perfetto points an arrow at the slice that begins later. A receive may begin first.
                    // It nests marks that have one time, so they are a nanosecond apart.
                    let first = time.saturating_sub(messages.clone().count() as Nanos);
                    for (time, (stream, key)) in (first..).zip(messages) {
                        self.event(lane, time, INSTANT, |event| {
                            event.number(field::NAME_IID, RECEIVED);
                            event.flow(field::TERMINATING_FLOW, key);
                            event.envelope(stream);
                        });
                    }
                    self.event(lane, time, SLICE_END, |event| {
                        if bytes > 0 {
                            event.annotate(Annotation::Bytes, bytes);
                        }
                    });
                }
                Event::Message { .. } => {}
            }
        }
        std::mem::take(&mut self.out.0)
    }

    fn event(&mut self, lane: Lane, time: Nanos, kind: u64, fill: impl FnOnce(&mut Writer)) {
        let track = self.track(lane);
        self.packet(|packet| {
            packet.number(field::TIMESTAMP, time);
            packet.message(field::TRACK_EVENT, |event| {
                event.number(field::TRACK, track);
                event.number(field::TYPE, kind);
                fill(event);
            });
        });
    }

    /// Calls that overlap, in threads or callbacks, need tracks of their own.
    fn track(&mut self, lane: Lane) -> u64 {
        let (pid, size) = (u64::from(self.rank) + 1, u64::from(self.size));
        let id = |lane: usize| pid + lane as u64 * size;
        while self.lanes <= lane.0 {
            let lane = self.lanes;
            self.lanes += 1;
            self.packet(|packet| {
                packet.message(field::TRACK_DESCRIPTOR, |track| {
                    track.number(field::UUID, id(lane));
                    track.message(field::THREAD, |thread| {
                        thread.number(field::PID, pid);
                        thread.number(field::TID, id(lane));
                        thread.text(
                            field::THREAD_NAME,
                            if lane == 0 { "MPI" } else { "MPI, overlapping" },
                        );
                    });
                });
            });
        }
        id(lane.0)
    }

    fn packet(&mut self, fill: impl FnOnce(&mut Writer)) {
        // Perfetto keeps sequence 1 for itself.
        let sequence = u64::from(self.rank) + 2;
        self.out.message(field::PACKET, |packet| {
            packet.number(field::SEQUENCE, sequence);
            fill(packet);
        });
    }
}

fn site_iid(site: u32) -> u64 {
    RECEIVED + 1 + u64::from(site)
}

#[derive(Default)]
struct Writer(Vec<u8>);

impl Writer {
    fn flow(&mut self, field: u32, key: u64) {
        self.head(field, 1);
        self.0.extend(key.to_le_bytes());
    }

    fn envelope(&mut self, stream: Stream) {
        let way = if stream.is_outgoing { Annotation::To } else { Annotation::From };
        self.annotate(way, stream.peer.into());
        self.annotate(Annotation::Tag, stream.tag.cast_unsigned().into());
    }

    fn annotate(&mut self, name: Annotation, value: u64) {
        self.message(field::ANNOTATION, |annotation| {
            annotation.number(field::ANNOTATION_NAME_IID, name as u64);
            annotation.number(field::UINT_VALUE, value);
        });
    }

    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    fn head(&mut self, field: u32, wire_type: u64) {
        self.varint(u64::from(field) << 3 | wire_type);
    }

    fn number(&mut self, field: u32, value: u64) {
        self.head(field, 0);
        self.varint(value);
    }

    fn text(&mut self, field: u32, text: &str) {
        self.message(field, |content| content.0.extend(text.as_bytes()));
    }

    fn message(&mut self, field: u32, fill: impl FnOnce(&mut Self)) {
        self.head(field, 2);
        let start = self.0.len();
        fill(self);
        let length = self.0.len() - start;
        self.varint(length as u64);
        let prefix = self.0.len() - start - length;
        self.0[start..].rotate_right(prefix);
    }
}
