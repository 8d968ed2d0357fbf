//! Whole jobs of recorders, in simulated time.

use crate::clock::Nanos;
use crate::record::{CallSite, Run};
use crate::recorder::{Exit, Lane, Operation, Recorder, Role, Stream, Tails, Tree};
use crate::report::figures::{Figures, SiteNumbers};
use crate::report::{Outline, Records, page};

const MILLISECOND: Nanos = 1_000_000;
/// What every call takes once its other end has come.
const TRANSFER: Nanos = 1_000;
const WORLD: u64 = 7;

struct Job {
    recorders: Vec<Recorder>,
    /// Each rank's time.
    now: Vec<Nanos>,
}

impl Job {
    fn new(size: u32) -> Self {
        let recorder = |rank| {
            let mut recorder = Recorder::new(rank, size, true, None);
            recorder.collectives.open(WORLD, Tree::new(rank, size, |member| member));
            recorder
        };
        Self { recorders: (0..size).map(recorder).collect(), now: vec![0; size as usize] }
    }

    /// A call on line `site` that cannot end before `until`.
    fn call(
        &mut self,
        rank: usize,
        site: u32,
        until: Nanos,
        body: impl FnOnce(&mut Recorder, Lane) -> Exit,
    ) {
        let (recorder, now) = (&mut self.recorders[rank], &mut self.now[rank]);
        let lane = recorder.enter(site, *now, false);
        let exit = body(recorder, lane);
        *now = until.max(*now) + TRANSFER;
        recorder.exit(lane, *now, exit);
    }

    fn operate(&mut self, rank: usize, site: u32, until: Nanos, operation: Operation) {
        self.call(rank, site, until, |recorder, lane| {
            recorder.begin(lane, &operation);
            Exit::Returned
        });
    }

    /// Gives the time at which the message leaves.
    fn send(&mut self, from: usize, to: usize, site: u32) -> Nanos {
        let (stream, time) =
            (Stream { peer: to as u32, context: 0, tag: 3, is_outgoing: true }, self.now[from]);
        self.operate(from, site, 0, Operation::Send { stream, bytes: 8 });
        time
    }

    fn allreduce(&mut self, site: u32) {
        let last = *self.now.iter().max().unwrap();
        for rank in 0..self.now.len() {
            let operation =
                Operation::Collective { series: WORLD, role: Role::Synchronizing, bytes: 8 };
            self.operate(rank, site, last, operation);
        }
    }

    /// Delivers control messages until there are none.
    fn tick(&mut self) {
        self.recorders.iter_mut().for_each(Recorder::flush);
        let mut senders: Vec<u32> = (0..self.recorders.len() as u32).collect();
        while let Some(from) = senders.pop() {
            for (to, control) in self.recorders[from as usize].take_outbox() {
                self.recorders[to as usize].receive(from, control);
                senders.push(to);
            }
        }
    }

    fn finish(mut self) -> (Figures, Records, SiteNumbers) {
        self.tick();
        let mut tails = Tails::default();
        (0..).zip(&self.recorders).for_each(|(rank, it)| tails.add(rank, it.collectives.tails()));
        tails.answer().for_each(|(rank, tails)| self.recorders[rank as usize].receive(0, tails));
        let site = |line| {
            let place = format!("a.c:{line}");
            CallSite { call: "call".into(), place, line: Some(line), ..CallSite::default() }
        };
        let records = self.recorders.iter_mut().zip(self.now).map(|(recorder, end)| {
            assert!(recorder.is_settled());
            recorder.finish(Run { end, ..Run::default() }, (0..3).map(site).collect())
        });
        let records: Records = (0..).zip(records).collect();
        let outline = Outline { command: "a".into(), size: records.len() as u32, failure: None };
        let (figures, numbers) = Figures::new(outline, &records);
        (figures, records, numbers)
    }
}

fn receive(from: usize) -> Operation {
    Operation::Receive(Stream { peer: from as u32, context: 0, tag: 3, is_outgoing: false })
}

#[test]
fn waiting_in_collectives_is_exact_across_batches_and_levels_of_the_tree() {
    let (mut job, mut random, mut expected) = (Job::new(11), fastrand::Rng::with_seed(1), 0);
    for round in 0..2500 {
        for (rank, now) in job.now.iter_mut().enumerate() {
            *now += if rank == 10 { 2 * MILLISECOND } else { random.u64(950_000..1_050_000) };
        }
        expected += job.now.iter().map(|now| job.now[10] - now).sum::<Nanos>();
        job.allreduce(1);
        if round % 100 == 0 {
            job.tick();
        }
    }
    let (figures, ..) = job.finish();
    assert_eq!(figures.split.waiting, expected as f64 / 1e9);
    assert_eq!(figures.split.transfer, (11 * 2500 * TRANSFER) as f64 / 1e9);
    assert_eq!(figures.causes[0].text, "ranks 0-9 waited 2.5 s for rank 10 in call at a.c:1");
}

#[test]
fn a_halo_exchange_blames_the_slow_rank_and_not_the_neighbours() {
    const SIZE: usize = 12;
    for extra in [MILLISECOND / 5, 3 * MILLISECOND] {
        let mut job = Job::new(SIZE as u32);
        let neighbours = |rank| [(rank + 1) % SIZE, (rank + SIZE - 1) % SIZE];
        for _ in 0..300 {
            job.now.iter_mut().for_each(|now| *now += MILLISECOND);
            job.now[5] += extra;
            let sent: Vec<_> =
                (0..SIZE).map(|rank| neighbours(rank).map(|to| job.send(rank, to, 0))).collect();
            for rank in 0..SIZE {
                let [right, left] = neighbours(rank);
                job.call(rank, 1, sent[right][1].max(sent[left][0]), |recorder, lane| {
                    [right, left].into_iter().for_each(|from| recorder.begin(lane, &receive(from)));
                    Exit::Returned
                });
            }
        }
        let cause = job.finish().0.causes.remove(0);
        assert_eq!(
            (cause.ranks.len(), &cause.late_ranks[..]),
            (SIZE - 1, &[5][..]),
            "{}",
            cause.text
        );
    }
}

#[test]
fn polling_counts_as_waiting_for_the_sender() {
    let mut job = Job::new(2);
    job.now[1] = MILLISECOND;
    let sent = job.send(1, 0, 0);
    while job.now[0] < sent {
        job.call(0, 2, 0, |_, _| Exit::FoundNothing);
        job.now[0] += TRANSFER;
    }
    job.call(0, 2, 0, |recorder, lane| {
        recorder.await_message(lane, &receive(1));
        Exit::FoundSomething
    });
    let text = job.finish().0.causes.remove(0).text;
    assert_eq!(
        text,
        "rank 0 waited 1 ms for rank 1 in call at a.c:2; rank 1 came late to call at a.c:0"
    );
}

#[test]
fn the_page_of_a_long_job_on_1024_ranks_is_under_10_mb() {
    let mut job = Job::new(1024);
    for round in 0..130 {
        (0..)
            .zip(&mut job.now)
            .for_each(|(rank, now)| *now += (1 << 39) + (rank + 1) * (round + 1));
        job.now[700] += (round + 1) * MILLISECOND;
        job.allreduce(1);
    }
    let (figures, records, numbers) = job.finish();
    assert_eq!(figures.causes[0].late_ranks, [700]);
    assert_eq!(records[&0].timeline.calls.len(), 128);
    // The rest of the limit is for call sites and causes.
    let size = page::render(figures, records, &numbers).len();
    assert!((5_000_000..8_500_000).contains(&size), "{size}");
}
