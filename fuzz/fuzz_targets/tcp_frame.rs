//! The TCP frame decoder delivers the same packets wherever the stream is cut, and whether or not
//! they have a landing. What it delivers can be framed again.
#![no_main]

use muster_transport::net::frame::{Decoder, GOODBYE, prefix};
use muster_transport::{Header, Peer, Sink};

/// The headers and payloads that arrived. A landing packet has no mark of its end, so consecutive
/// pieces under equal headers are joined.
#[derive(Debug, Default, PartialEq)]
struct Arrivals(Vec<(Header, Vec<u8>)>);

impl Arrivals {
    fn add(&mut self, header: Header, payload: &[u8]) {
        match self.0.last_mut() {
            Some((last, bytes)) if *last == header => bytes.extend(payload),
            _ => self.0.push((header, payload.to_vec())),
        }
    }
}

struct Recorder {
    arrivals: Arrivals,
    landing: Option<[u8; 24]>,
}

impl Sink for Recorder {
    fn packet(&mut self, _: Peer, header: Header, payload: &[u8]) {
        self.arrivals.add(header, payload);
    }

    fn landing(&mut self, _: Peer, _: Header, _: usize) -> Option<&mut [u8]> {
        Some(self.landing.as_mut()?)
    }

    fn landed(&mut self, _: Peer, header: Header, bytes: usize) {
        self.arrivals.add(header, &self.landing.unwrap()[..bytes]);
    }
}

/// What arrived, and whether the stream was a whole and well-formed one.
fn decode(stream: &[u8], piece: usize, lands: bool) -> (Arrivals, bool) {
    let mut decoder = Decoder::new(Peer(1));
    let mut sink = Recorder { arrivals: Arrivals::default(), landing: lands.then_some([0; 24]) };
    let fed = stream.chunks(piece).try_for_each(|piece| decoder.feed(piece, &mut sink));
    (sink.arrivals, fed.is_ok() && decoder.has_ended())
}

libfuzzer_sys::fuzz_target!(|input: (u8, &[u8])| {
    let (piece, stream) = (usize::from(input.0) + 1, input.1);
    let whole = decode(stream, usize::MAX, false);
    assert_eq!(decode(stream, piece, false), whole);
    assert_eq!(decode(stream, piece, true).1, whole.1);

    let mut framed = Vec::new();
    for (header, payload) in &whole.0.0 {
        framed.extend(prefix(*header, payload.len()));
        framed.extend(payload);
    }
    framed.extend(GOODBYE);
    let expected = (whole.0, true);
    assert_eq!(decode(&framed, piece, false), expected);
    assert_eq!(decode(&framed, piece, true), expected);
});
