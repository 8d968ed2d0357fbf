//! PMI messages and process mappings survive a round trip, and a cut message is only incomplete.
#![no_main]

use muster_pmix_wire::pmi::{Message, Version, format_mapping, parse_mapping};

fn round_trip(bytes: &[u8], version: Version) {
    let Ok(Some((mut message, len))) = Message::decode(bytes, version) else { return };
    assert_eq!(Message::decode(&bytes[..len - 1], version), Ok(None));
    let encoded = message.encode(version);
    if version == Version::One {
        let values = message.fields.iter_mut().map(|(_, value)| value);
        values.chain([&mut message.command]).for_each(|value| *value = value.replace(' ', "_"));
    }
    assert_eq!(Message::decode(&encoded, version), Ok(Some((message, encoded.len()))));
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    round_trip(bytes, Version::One);
    round_trip(bytes, Version::Two);
    let text = format!("(vector,({}))", String::from_utf8_lossy(bytes));
    if let Ok(nodes) = parse_mapping(&text, 40) {
        assert_eq!(nodes.len(), 40);
        assert_eq!(parse_mapping(&format_mapping(&nodes), 40), Ok(nodes));
    }
});
