//! Making, reserving and sharing segments.

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use muster_session::{Segment, SegmentServer};

const TIMEOUT: Duration = Duration::from_secs(30);

#[test]
fn many_takers_share_one_zeroed_segment() {
    const TAKERS: usize = 50;
    let folder = tempfile::tempdir().unwrap();
    for place in [None, Some(folder.path())] {
        let (server, segment) =
            (SegmentServer::new().unwrap(), Segment::create(TAKERS + 1, place).unwrap());
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
        thread::scope(|scope| {
            for index in 0..TAKERS {
                let (server, segment) = (&server, &segment);
                scope.spawn(move || {
                    let taken = Segment::fetch(server.address(), TIMEOUT).unwrap();
                    assert_eq!((taken.len(), taken.describe()), (TAKERS + 1, segment.describe()));
                    taken.reserve(0..TAKERS).unwrap();
                    let mapping = taken.into_mapping();
                    // SAFETY: the byte is inside the mapping, and only this thread uses it.
                    unsafe { mapping.as_ptr().add(index).write(7) };
                });
            }
            server.serve(&segment, TAKERS, TIMEOUT).unwrap();
        });
        // SAFETY: that is the segment's length, and the writers have ended.
        let bytes = unsafe { std::slice::from_raw_parts(segment.as_ptr(), TAKERS + 1) };
        assert_eq!(bytes, [[7; TAKERS].as_slice(), &[0]].concat());
    }
}

#[test]
fn an_empty_segment_works() {
    let segment = Segment::create(0, None).unwrap();
    assert!(segment.is_empty());
    segment.reserve(0..0).unwrap();
    assert_eq!(segment.reserve(0..1).unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[test]
#[cfg(target_pointer_width = "64")]
fn more_than_the_machine_has_can_be_mapped_but_not_reserved() {
    let segment = Segment::create(1 << 45, None).unwrap();
    segment.reserve(1 << 44..(1 << 44) + 4096).unwrap();
    assert_eq!(segment.reserve(0..1 << 45).unwrap_err().kind(), ErrorKind::OutOfMemory);
}

#[test]
fn a_chosen_folder_that_is_missing_is_an_error() {
    let error = Segment::create(1, Some(Path::new("/missing/folder"))).unwrap_err();
    assert!(error.to_string().contains("a file in /missing/folder: No such file"), "{error}");
}

#[test]
fn nobody_waits_for_ever() {
    let (server, brief) = (SegmentServer::new().unwrap(), Duration::from_millis(20));
    let address = server.address().to_vec();
    let error = server.serve(&Segment::create(1, None).unwrap(), 2, brief).unwrap_err();
    assert_eq!(error.to_string(), "cannot hand shared memory to 2 of 2 processes: timed out");
    assert_eq!(Segment::fetch(&address, brief).unwrap_err().kind(), ErrorKind::TimedOut);
    assert_eq!(Segment::fetch(&address[1..], brief).unwrap_err().kind(), ErrorKind::InvalidInput);

    let taker = thread::spawn(move || Segment::fetch(&address, TIMEOUT));
    thread::sleep(brief);
    drop(server);
    assert_eq!(taker.join().unwrap().unwrap_err().kind(), ErrorKind::ConnectionRefused);
}
