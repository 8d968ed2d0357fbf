//! A job's description decodes the same however it is cut.

use muster_pmix_wire::Error;
use muster_pmix_wire::pmix::{
    Format, Frame, Info, JobData, JobStream, RankData, Reply, Status, Type, Value, keys,
};

const TAG: u32 = 101;

fn description(values: Vec<Info>, format: Format) -> Vec<u8> {
    Reply::JobInfo(JobData { namespace: "job".try_into().unwrap(), values }).encode(format)
}

/// Feeds the frame of `payload`, and three more bytes, `step` bytes at a time.
fn stream(payload: &[u8], format: Format, step: usize) -> Result<Vec<Info>, Error> {
    let wire = [Frame { index: 0, tag: TAG, payload }.encode(), vec![1, 2, 3]].concat();
    let (mut bytes, mut stream, mut values) = (Vec::new(), None, Vec::new());
    for piece in wire.chunks(step) {
        bytes.extend(piece);
        if stream.is_none()
            && let Some((begun, len)) = JobStream::begin(&bytes, TAG, format)?
        {
            bytes.drain(..len);
            stream = Some(begun);
        }
        if let Some(stream) = &mut stream {
            let len = stream.decode(&bytes, |info| values.push(info))?;
            bytes.drain(..len);
        }
    }
    assert!(stream.unwrap().is_finished());
    assert_eq!(bytes, [1, 2, 3]);
    Ok(values)
}

#[test]
fn any_cut_gives_the_same_values() {
    for format in [Format::Plain, Format::Described] {
        let node = vec![Info::new(keys::HOST_NAME, "a"), Info::new(keys::NODE_ID, 70_000_u32)];
        let rank = RankData { rank: 300, values: node.clone() }.encode(format);
        let values = vec![Info::new(keys::NODE_ARRAY, node), rank, Info::new("last", true)];
        let payload = description(values.clone(), format);
        let unknown = Info::new("new", Value::Opaque(Type(999), vec![9; 40]));
        let with_unknown = description([&values[..], &[unknown], &values].concat(), format);
        for step in 1..200 {
            assert_eq!(stream(&payload, format, step).as_ref(), Ok(&values));
            assert_eq!(stream(&with_unknown, format, step).as_ref(), Ok(&values));
            assert_eq!(stream(&payload[..payload.len() - 1], format, step), Err(Error::Truncated));
        }
    }
}

#[test]
fn other_frames_are_left_alone() {
    for format in [Format::Plain, Format::Described] {
        let failure = Reply::Status(Status::NOT_FOUND).encode(format);
        for (tag, payload) in [(TAG, &failure), (TAG + 1, &description(Vec::new(), format))] {
            let frame = Frame { index: 0, tag, payload }.encode();
            assert!(JobStream::begin(&frame, TAG, format).unwrap().is_none());
        }
    }
}
