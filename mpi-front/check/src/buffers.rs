//! The buffers that operations have borrowed.

use muster_hook::{Block, Call, Kind, Side};
use smallvec::SmallVec;

use crate::footprint::Footprint;
use crate::index::{Index, Slot};
use crate::memory::Mapped;
use crate::pairing::Pattern;
use crate::place::Place;
use crate::report::Report;

/// The library itself refuses a buffer that starts there, with an error that may be handled.
fn is_near_zero(address: usize) -> bool {
    address.cast_signed().unsigned_abs() < 4096
}

/// One buffer of a call.
#[derive(Clone)]
pub struct Buffer {
    pub footprint: Footprint,
    pub is_written: bool,
}

fn deed(footprint: &Footprint, is_written: bool) -> String {
    format!("{} {footprint}", if is_written { "writes" } else { "reads" })
}

/// The blocks of one side that the call touches.
fn blocks<'a>(call: &'a Call<'_>, side: Side) -> SmallVec<[Block<'a>; 1]> {
    let (kind, count) = (call.function().kind, call.blocks(side));
    let block = |index| call.block(side, index);
    match (kind, side, call.neighbors()) {
        _ if count == 0 => SmallVec::new(),
        (Kind::NeighborAllgather | Kind::NeighborAlltoall, Side::In, Some(neighbors)) => {
            neighbors.arrivals().filter_map(|(index, _)| block(index)).collect()
        }
        (Kind::NeighborAllgather | Kind::NeighborAlltoall, _, Some(neighbors)) => {
            neighbors.departures().filter_map(|(index, _)| block(index.min(count - 1))).collect()
        }
        (Kind::ReduceScatter, ..) => {
            let join = |all: Block<'a>, next: Block<'a>| Block {
                count: all.count.saturating_add(next.count),
                ..next
            };
            (0..count)
                .filter_map(block)
                .filter(|it| it.count > 0)
                .reduce(join)
                .into_iter()
                .collect()
        }
        _ if call.is_varying(side) => (0..count).filter_map(block).collect(),
        _ => {
            let all = |first: Block<'a>| Block {
                count: first.count.saturating_mul(count.into()),
                ..first
            };
            block(0).map(all).into_iter().collect()
        }
    }
}

/// The buffers of a call, which are mapped and do not overlap where they are written.
pub fn of(call: &Call<'_>, place: Place) -> SmallVec<[Buffer; 2]> {
    let mut buffers = SmallVec::<[Buffer; 2]>::new();
    for side in [Side::In, Side::Out, Side::Compare] {
        let blocks = blocks(call, side);
        let is_null = blocks.iter().any(|it| is_near_zero(it.address.addr()));
        let (footprint, shared) = Footprint::of(blocks);
        let is_written = side == Side::In;
        if footprint.is_empty() || is_null && is_near_zero(footprint.span().start) {
            continue;
        }
        let does = || deed(&footprint, is_written);
        if Mapped::new(&footprint).is_none() {
            Report::new("a buffer is not mapped").own(place, does()).end_job();
        }
        if let Some(address) = shared.filter(|_| is_written) {
            let twice = format_args!("writes the byte at {address:#x} twice");
            Report::new("a receive buffer overlaps itself").own(place, twice).end_job();
        }
        let written = buffers.first().filter(|it| it.is_written).map(|it| &it.footprint);
        if let Some(written) = written.filter(|it| it.first_common(&footprint).is_some()) {
            if call.has_one_buffer() || side == Side::Compare {
                continue;
            }
            let both = format_args!("{}, and {}", does(), deed(written, true));
            Report::new("the buffers of one call overlap").own(place, both).end_job();
        }
        buffers.push(Buffer { footprint, is_written });
    }
    buffers
}

/// A pending operation's claim on one buffer.
pub struct Loan {
    slot: Slot,
    is_written: bool,
    checksum: Option<u64>,
}

pub type Loans = SmallVec<[Loan; 1]>;

/// The call that has borrowed a buffer, and what it accepts if it is a receive.
type Borrower = (Place, Option<Pattern>);

/// Those that are read, and those that are written.
#[derive(Default)]
pub struct Buffers([Index<Borrower>; 2]);

impl Buffers {
    /// Ends the job if a pending operation rules out this use.
    pub fn admit(&self, buffers: &[Buffer], place: Place) {
        self.admit_unless(buffers, place, |_| false);
    }

    /// As [`admit`](Self::admit), but lets the use overlap a receive that `is_idle`.
    pub fn admit_unless(
        &self,
        buffers: &[Buffer],
        place: Place,
        mut is_idle: impl FnMut(Pattern) -> bool,
    ) {
        for Buffer { footprint, is_written } in buffers {
            for was_written in [true, false].into_iter().filter(|&it| it || *is_written) {
                let pending = &self.0[usize::from(was_written)];
                if let Some(((earlier, (borrower, pattern)), _)) = pending.find(footprint, |_| true)
                    && !pattern.is_some_and(&mut is_idle)
                {
                    Report::new("a buffer overlaps that of a pending operation")
                        .own(*borrower, deed(earlier, was_written) + ", and has not been completed")
                        .own(place, deed(footprint, *is_written))
                        .end_job();
                }
            }
        }
    }

    pub fn lend(&mut self, buffers: &[Buffer], borrower: Borrower) -> Loans {
        let lend = |&Buffer { ref footprint, is_written }| {
            let slot = self.0[usize::from(is_written)].insert(footprint.clone(), borrower);
            Loan { slot, is_written, checksum: None }
        };
        buffers.iter().map(lend).collect()
    }

    /// Notes what the buffers hold that the operation only reads. It has started.
    pub fn seal(&self, loans: &mut Loans) {
        for loan in loans.iter_mut().filter(|loan| !loan.is_written) {
            let entry = self.0[0].get(loan.slot);
            loan.checksum = entry.and_then(|it| Mapped::new(&it.0)).map(Mapped::checksum);
        }
    }

    /// Ends the job if a sealed buffer has changed by the call at `place`.
    pub fn verify(&self, loans: &mut Loans, place: Place) {
        for loan in loans {
            let Some(checksum) = loan.checksum.take() else { continue };
            let Some((footprint, (borrower, _))) = self.0[0].get(loan.slot) else { continue };
            let finding = match Mapped::new(footprint).map(Mapped::checksum) {
                Some(now) if now == checksum => continue,
                Some(_) => "completes it, and finds other data there",
                None => "completes it, and finds the memory unmapped",
            };
            Report::new("a send buffer was changed while its operation was pending")
                .own(*borrower, deed(footprint, false))
                .own(place, finding)
                .end_job();
        }
    }

    pub fn give_back(&mut self, loans: Loans) {
        for loan in loans {
            self.0[usize::from(loan.is_written)].remove(loan.slot);
        }
    }
}
