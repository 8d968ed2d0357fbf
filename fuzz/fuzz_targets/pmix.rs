//! Whatever a PMIx decoder accepts must encode to bytes that decode to the same message.
#![no_main]

use std::fmt::Debug;

use muster_pmix_wire::Result;
use muster_pmix_wire::pmix::{
    Command, Event, Format, Frame, Hello, RankData, Reply, Request, ServerUri, Welcome,
};

fn round_trip<T: PartialEq + Debug>(
    bytes: &[u8],
    decode: impl Fn(&[u8], Format) -> Result<T>,
    encode: impl Fn(&T, Format) -> Vec<u8>,
) {
    const FORMATS: [Format; 2] = [Format::Plain, Format::Described];
    for message in FORMATS.into_iter().filter_map(|format| decode(bytes, format).ok()) {
        for format in FORMATS {
            assert_eq!(decode(&encode(&message, format), format).as_ref(), Ok(&message));
        }
    }
}

fn framing(bytes: &[u8]) {
    if let Ok(Some((frame, len))) = Frame::decode(bytes) {
        assert_eq!(Frame::decode(&frame.encode()), Ok(Some((frame, len))));
        assert_eq!(Frame::decode(&bytes[..len - 1]), Ok(None));
    }
    if let Ok(Some((hello, _))) = Hello::decode(bytes) {
        assert_eq!(Hello::decode(&hello.encode()).unwrap().unwrap().0, hello);
    }
    if let Some((welcome, len)) = Welcome::decode(bytes) {
        assert_eq!(welcome.encode(), bytes[..len]);
    }
    if let Ok(Ok(uri)) = str::from_utf8(bytes).map(str::parse::<ServerUri>) {
        assert_eq!(uri.to_string().parse(), Ok(uri));
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&kind, bytes)) = input.split_first() else { return };
    match kind {
        0..=15 => {
            round_trip(bytes, |it, format| Reply::decode(Command(kind), it, format), Reply::encode)
        }
        16 => round_trip(bytes, Event::decode, Event::encode),
        17 => round_trip(bytes, RankData::decode, |data, format| {
            data.encode(format).value.as_bytes().unwrap().to_vec()
        }),
        18..=63 => framing(bytes),
        _ => round_trip(bytes, Request::decode, Request::encode),
    }
});
