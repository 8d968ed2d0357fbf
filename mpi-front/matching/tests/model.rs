//! Compares both queues with a list that is searched from the front.

use fastrand::Rng;
use muster_matching::{Envelope, Pattern, Posted, Unexpected};

fn envelope(random: &mut Rng) -> Envelope {
    let tag = [0, 1, 2, i32::MAX][random.usize(..4)];
    Envelope { context: random.u32(..2), source: random.u32(..4), tag }
}

fn pattern(random: &mut Rng) -> Pattern {
    let Envelope { context, source, tag } = envelope(random);
    Pattern::new(
        context,
        (random.u8(..4) > 0).then_some(source),
        (random.u8(..4) > 0).then_some(tag),
    )
}

/// Alternates between growing and shrinking, so that entries are indexed and the index empties.
fn is_growing(step: u32, random: &mut Rng) -> bool {
    random.u8(..10) < if step % 600 < 200 { 8 } else { 1 }
}

#[test]
fn the_oldest_accepting_receive_matches() {
    let random = &mut Rng::with_seed(7);
    let (mut queue, mut list) = (Posted::default(), Vec::new());
    for step in 0..30_000 {
        if is_growing(step, random) {
            let pattern = pattern(random);
            queue.push(pattern, step);
            list.push((pattern, step));
        } else if !list.is_empty() && random.u8(..8) == 0 {
            let (pattern, id) = list.remove(random.usize(..list.len()));
            assert_eq!(queue.withdraw(pattern, id.into(), |&id: &u32| id.into()), Some(id));
        } else {
            let envelope = envelope(random);
            let place = list.iter().position(|(pattern, _)| pattern.accepts(envelope));
            assert_eq!(queue.take(envelope), place.map(|place| list.remove(place).1));
            let is_used = list.iter().any(|(pattern, _)| pattern.context() == envelope.context);
            assert_eq!(queue.has_context(envelope.context), is_used);
        }
        assert_eq!(queue.count(), list.len());
    }
}

#[test]
fn the_oldest_accepted_message_matches() {
    let random = &mut Rng::with_seed(8);
    let (mut queue, mut list) = (Unexpected::default(), Vec::new());
    for step in 0..30_000 {
        if is_growing(step, random) {
            let envelope = envelope(random);
            queue.push(envelope, step);
            list.push((envelope, step));
        } else if !list.is_empty() && random.u8(..8) == 0 {
            let (envelope, id) = list.remove(random.usize(..list.len()));
            assert_eq!(queue.withdraw(envelope, id.into(), |&id: &u32| id.into()), Some(id));
        } else {
            let pattern = pattern(random);
            let place = list.iter().position(|(envelope, _)| pattern.accepts(*envelope));
            assert_eq!(queue.peek(pattern), place.map(|place| &list[place]));
            assert_eq!(queue.take(pattern), place.map(|place| list.remove(place)));
        }
        assert_eq!(queue.count(), list.len());
    }
}
