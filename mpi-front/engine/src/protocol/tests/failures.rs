//! A death, or the closing of a context, after each number of packets.

use super::*;
use crate::Error;

const SIZES: [usize; 4] = [8, EAGER_LIMIT, EAGER_LIMIT + 1, 9999];

/// An operation, and for a receive the byte and the length that it must bring if it succeeds.
type Started = (usize, Id, Option<(u8, usize)>);

/// Starts a message of each size between all pairs, half of them without a receive, and moves `packets`.
fn busy_job(seed: u64, packets: usize) -> (Job, Vec<Started>) {
    let (mut job, mut started) = (Job::new(3, seed), Vec::new());
    for (from, to) in (0..9).map(|link| (link / 3, link % 3)).filter(|(from, to)| from != to) {
        for (tag, size) in (0..).zip(SIZES.into_iter().cycle().take(8)) {
            let byte = (10 * from) as u8 + tag as u8;
            started.push((
                from as usize,
                job.send(from, to, tag, Mode::Standard, vec![byte; size]),
                None,
            ));
            if tag < 4 {
                let id = job.receive(to, Some(from), Some(tag), Target::Collect(Vec::new()));
                started.push((to as usize, id, Some((byte, size))));
            }
        }
    }
    for _ in 0..packets {
        let link = job.random.usize(..9);
        job.deliver(link / 3, link % 3);
    }
    (job, started)
}

/// Gives how many of the operations have failed, and how many are still pending.
fn outcomes(job: &mut Job, started: &[Started]) -> (usize, usize) {
    let (mut failed, mut pending) = (0, 0);
    for &(rank, id, expected) in started.iter().filter(|it| Some(it.0) != job.dead && it.1 != DONE)
    {
        match job.ranks[rank].0.requests.take_collected(id) {
            None => pending += 1,
            Some((Status { error: Some(_), .. }, _)) => failed += 1,
            Some((status, bytes)) => {
                assert!(
                    !status.cancelled
                        && expected.is_none_or(|(byte, size)| bytes == vec![byte; size])
                );
            }
        }
    }
    (failed, pending)
}

#[test]
fn a_death_ends_what_involves_the_dead_and_nothing_else() {
    let death = Error::new(ErrorClass::ProcFailed, "rank 2 has died");
    for packets in 0..500 {
        let (mut job, started) = busy_job(packets as u64, packets);
        job.dead = Some(2);
        for (protocol, wire) in &mut job.ranks[..2] {
            protocol.fail_peer(wire, Peer(2), &death);
            for id in protocol.receives_on(|_| true) {
                if matches!(&protocol.requests.slot(id).work, Work::Posted(it) if it.pattern.source() == Some(2))
                {
                    protocol.fail_receive(id, death.clone());
                }
            }
        }
        job.finish();
        // Each survivor has two long sends to the other that nobody receives, and two to the dead.
        let (failed, pending) = outcomes(&mut job, &started);
        assert!(failed >= 4 && pending == 4, "{packets}: {failed} failed, {pending} pending");
        let late = job.send(0, 2, 0, Mode::Standard, vec![0; 8]);
        assert_eq!(job.status(0, late).unwrap().error, Some(death.clone()));
    }
}

#[test]
fn closing_a_context_ends_everything_on_it_and_keeps_no_message() {
    let error = Error::new(ErrorClass::Revoked, "revoked");
    for packets in 0..500 {
        let (mut job, started) = busy_job(packets as u64, packets);
        for rank in 0..3 {
            let (protocol, wire) = &mut job.ranks[rank];
            protocol.close(wire, 0, &error);
            for link in 0..job.random.usize(..20) {
                job.deliver(link % 3, link / 3 % 3);
            }
        }
        job.finish();
        let (failed, pending) = outcomes(&mut job, &started);
        assert!(failed >= 12 && pending == 0, "{packets}: {failed} failed, {pending} pending");
        assert!(job.ranks.iter().all(|(protocol, _)| protocol.counters().unexpected_messages == 0));
    }
}

#[test]
fn a_long_recovery_message_arrives_whole() {
    let (mut job, message) = (Job::new(2, 0), Vec::from_iter((0..50_000).map(|it| it as u8)));
    job.ranks[0].0.send_recovery_message(Peer(1), &message);
    job.finish();
    assert!(job.ranks[1].0.take_recovery_messages() == [(Peer(0), message)]);
}
