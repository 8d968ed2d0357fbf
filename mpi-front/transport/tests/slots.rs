//! The slots of a node's ranks, with a thread for each rank.

use std::thread;
use std::time::Duration;

use muster_session::{Segment, SegmentServer};
use muster_transport::shm::{Node, Readers, SLOT_BYTES, SlotGroup};

fn nodes(ranks: usize) -> Vec<Node> {
    let (first, server) = (Node::create(ranks, 7, None).unwrap(), SegmentServer::new().unwrap());
    let timeout = Duration::from_secs(60);
    let others: Vec<_> = thread::scope(|scope| {
        scope.spawn(|| server.serve(first.segment().unwrap(), ranks - 1, timeout).unwrap());
        let fetch = || Segment::fetch(server.address(), timeout).unwrap();
        (1..ranks).map(|rank| Node::join(fetch(), ranks, rank).unwrap()).collect()
    });
    std::iter::once(first).chain(others).collect()
}

/// Every rank's view of one new group.
fn group(nodes: &[Node]) -> Option<Vec<SlotGroup<'_>>> {
    let numbers = nodes.iter().map(|node| node.claim_slots(nodes.len() as u32));
    let numbers: Vec<_> = numbers.collect::<Option<_>>()?;
    // SAFETY: the slots were claimed for these members, and each gets one view.
    Some(
        (0..)
            .zip(nodes)
            .map(|(own, node)| unsafe { SlotGroup::new(node, &numbers, own) })
            .collect(),
    )
}

#[test]
fn no_slot_changes_while_it_is_read() {
    let nodes = nodes(3);
    let pause = || thread::sleep(Duration::from_micros(10));
    let text = |call: u32| vec![call as u8; [0, 40, 41, SLOT_BYTES, 20_000][call as usize % 5]];
    thread::scope(|scope| {
        for (own, mut view) in (0..).zip(group(&nodes).unwrap()) {
            scope.spawn(move || {
                // A root stays for long enough to fill its ring, and to run out of headers.
                for (call, root) in (0..600).map(|call| (call, call / 100 % 3)) {
                    let bytes = if call % 200 < 100 { text(call) } else { vec![call as u8] };
                    if own == root {
                        while view
                            .reserve(bytes.len())
                            .map(|it| it.copy_from_slice(&bytes))
                            .is_err()
                        {
                            pause();
                        }
                        view.publish(7, call.into(), Readers::Range(0..3));
                    } else {
                        pause();
                        while view.skip_published(7, &mut &[root][..], 0).is_err() {
                            pause();
                        }
                        // SAFETY: the root has published, and has named all.
                        assert!(unsafe { view.read(root) } == (call.into(), &bytes[..]));
                    }
                    view.advance(true);
                }
            });
        }
    });
}

#[test]
fn slots_are_free_and_blank_once_their_last_reader_has_left() {
    let publish = |view: &mut SlotGroup<'_>, tag| {
        assert!(view.reserve(0).is_ok());
        view.publish(tag, 0, Readers::Range(0..2));
    };
    let nodes = nodes(2);
    let mut groups: Vec<_> = std::iter::from_fn(|| group(&nodes)).collect();
    let mut old = groups.pop().unwrap();
    old.iter_mut().for_each(|view| publish(view, 7));
    old.pop();
    assert!(group(&nodes).is_none());
    old.pop();

    let mut new = group(&nodes).unwrap();
    let Err((writer, awaited)) = new[0].skip_published(7, &mut &[0, 1][..], 3) else {
        panic!("a slot of the last group counts in this one");
    };
    assert!(writer == 1 && !awaited.is_mismatched());
    publish(&mut new[1], 8);
    assert!(awaited.is_mismatched() && !awaited.has_come());
}
