//! The frame decoder, on streams cut anywhere.

use muster_transport::net::frame::{Decoder, FrameError, GOODBYE, MAX_PAYLOAD, prefix};
use muster_transport::{Header, Peer};

mod support;
use support::{Received, packet};

#[test]
fn packets_survive_any_cuts() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let packets: Vec<_> = (0..20).map(|number| packet(number, random.usize(..300))).collect();
        let mut stream = Vec::new();
        for (header, payload) in &packets {
            stream.extend(prefix(*header, payload.len()));
            stream.extend(payload);
        }
        stream.extend(GOODBYE);

        let (mut decoder, mut received) = (Decoder::new(Peer(1)), Received::default());
        let mut rest = &stream[..];
        while !rest.is_empty() {
            assert!(!decoder.has_ended());
            let piece = rest.split_off(..random.usize(1..200).min(rest.len())).unwrap();
            decoder.feed(piece, &mut received).unwrap();
        }
        assert!(decoder.has_ended());
        assert_eq!(received.from(1), packets);
    }
}

#[test]
fn bad_streams_are_refused() {
    let mut too_long = prefix(Header { kind: 0, words: [0; 3] }, MAX_PAYLOAD);
    too_long[0] += 1;
    let feed = |bytes: &[u8]| Decoder::new(Peer(0)).feed(bytes, &mut Received::default());
    assert_eq!(feed(&too_long), Err(FrameError::TooLong(MAX_PAYLOAD + 1)));
    assert_eq!(feed(&[GOODBYE, GOODBYE].concat()), Err(FrameError::AfterGoodbye));
}
