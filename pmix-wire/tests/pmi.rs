//! Known bytes and limits of the PMI codec.

use muster_pmix_wire::pmi::{MAX_MESSAGE, Message, Version, format_mapping, parse_mapping};

#[test]
fn messages_have_their_known_bytes() {
    let put = Message::new("put").with("key", "k").with("value", "a=;b");
    for (version, bytes) in [
        (Version::One, &b"cmd=put key=k value=a=;b\n"[..]),
        (Version::Two, b"26    cmd=put;key=k;value=a=;;b;"),
    ] {
        assert_eq!(put.encode(version), bytes);
        let two = bytes.repeat(2);
        assert_eq!(Message::decode(&two, version), Ok(Some((put.clone(), bytes.len()))));
        assert!((0..bytes.len()).all(|len| Message::decode(&bytes[..len], version) == Ok(None)));
    }
}

#[test]
fn text_with_spaces_is_read_whole_and_cannot_add_fields() {
    let line = b"cmd=get_result  rc=-1 msg=no such key\n";
    let (reply, _) = Message::decode(line, Version::One).unwrap().unwrap();
    assert_eq!((reply.succeeded(), reply.get("msg")), (false, Some("no such key")));
    assert_eq!(Message::new("c").with("v", "a rc=1\n").encode(Version::One), b"cmd=c v=a_rc=1_\n");
}

#[test]
fn bad_messages_are_refused() {
    for bytes in [&b"\n"[..], b"key=k\n", &[b'a'; MAX_MESSAGE + 1]] {
        assert!(Message::decode(bytes, Version::One).is_err());
    }
    for bytes in [&b"999999"[..], b"-1    ", b"5     cmd=a", b"cmd=init"] {
        assert!(Message::decode(bytes, Version::Two).is_err());
    }
}

#[test]
fn mappings_repeat_until_all_ranks_are_placed() {
    assert_eq!(parse_mapping("(vector,(0,2,2))", 6).unwrap(), [0, 0, 1, 1, 0, 0]);
    assert_eq!(parse_mapping("(vector,(0,1,3),(1,2,1))", 5).unwrap(), [0, 0, 0, 1, 2]);
    assert_eq!(parse_mapping("(vector,(0,4000000000,4000000000))", 2).unwrap(), [0, 0]);
    assert_eq!(format_mapping(&[0, 0, 1, 1, 2, 0]), "(vector,(0,2,2),(2,1,1),(0,1,1))");
    for bad in ["", "(vector)", "(vector,(0,0,1))", "(vector,(0,1,0))", "(vector,(0,1,1,1))"] {
        assert!(parse_mapping(bad, 2).is_err(), "{bad}");
    }
}
