//! Collectives on plain Rust values, for the library's own use.

use bytemuck::Pod;
use muster_datatype::Primitive;
use muster_engine::{Buffer, Error, ErrorClass, Result};
use muster_reduce::{Kernel, Op};
use smallvec::SmallVec;

use crate::{Blocks, Collective, Combiner};

/// The caller keeps `values` in place until the step that uses the buffer has ended.
pub(crate) fn lend<T: Pod>(values: &mut [T]) -> Buffer {
    // SAFETY: every use in this crate awaits its step while `values` is alive, and any bytes are a `T`.
    unsafe { Buffer::bytes(values.as_mut_ptr().cast(), size_of_val(values)) }
}

fn lend_each(parts: &mut [Vec<u8>]) -> Blocks {
    Blocks::listed(parts.iter_mut().map(|part| lend(part)).collect())
}

fn room_for(lengths: &[u64]) -> Vec<Vec<u8>> {
    lengths.iter().map(|&len| vec![0; len as usize]).collect()
}

fn on_integers(op: Op) -> Result<Combiner> {
    let kernel = Kernel::find(op, Primitive::I64);
    kernel.map(Combiner::from).ok_or_else(|| {
        Error::new(ErrorClass::Op, format!("{} is not defined for integers", op.name()))
    })
}

/// A result as bytes: a leading 0, or else the error's class and message.
pub(crate) fn encode_result(result: Result<Vec<u8>>) -> Vec<u8> {
    match result {
        Ok(bytes) => [&[0], &bytes[..]].concat(),
        Err(error) => {
            let class = ErrorClass::ALL
                .iter()
                .position(|&class| class == error.class())
                .unwrap_or_default();
            [&[class as u8 + 1], error.message().as_bytes()].concat()
        }
    }
}

pub(crate) fn decode_result(bytes: &[u8]) -> Result<&[u8]> {
    match bytes {
        [0, rest @ ..] => Ok(rest),
        [class, message @ ..] => {
            let class =
                ErrorClass::ALL.get(usize::from(class - 1)).copied().unwrap_or(ErrorClass::Unknown);
            Err(Error::new(class, String::from_utf8_lossy(message)))
        }
        [] => Err(Error::new(ErrorClass::Intern, "another rank sent an empty result")),
    }
}

/// On an intercommunicator, the values that come back are the other group's.
impl Collective<'_> {
    /// Every rank's `value`.
    pub async fn all_gather_value<T: Pod>(self, value: T) -> Result<Vec<T>> {
        let count = self.comm().target_count();
        let (mut own, mut all) = ([value], vec![value; count as usize]);
        self.boxed_all_gather(&lend(&mut own), &Blocks::even(lend(&mut all), count)).await?;
        Ok(all)
    }

    /// Every rank's `bytes`, whatever their lengths.
    pub async fn all_gather_bytes(self, bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
        let (mut own, mut all) =
            (bytes.to_vec(), room_for(&self.all_gather_value(bytes.len() as u64).await?));
        self.boxed_all_gather(&lend(&mut own), &lend_each(&mut all)).await?;
        Ok(all)
    }

    /// The root's `value`.
    pub async fn broadcast_value<T: Pod>(self, value: T, root: u32) -> Result<T> {
        let mut place = [value];
        self.boxed_broadcast(&lend(&mut place), root).await?;
        Ok(place[0])
    }

    /// The root's `bytes`, whose length the others need not know.
    pub async fn broadcast_bytes(self, mut bytes: Vec<u8>, root: u32) -> Result<Vec<u8>> {
        let len = self.broadcast_value(bytes.len() as u64, root).await?;
        bytes.resize(len as usize, 0);
        self.boxed_broadcast(&lend(&mut bytes), root).await?;
        Ok(bytes)
    }

    /// Sends each rank its part of `outgoing`, and returns what each has sent.
    pub async fn all_to_all_bytes(self, outgoing: &[Vec<u8>]) -> Result<Vec<Vec<u8>>> {
        let count = self.comm().target_count();
        let mut sent: Vec<_> = outgoing.iter().map(|part| part.len() as u64).collect();
        let mut lengths = vec![0_u64; count as usize];
        self.boxed_all_to_all(
            &Blocks::even(lend(&mut sent), count),
            &Blocks::even(lend(&mut lengths), count),
        )
        .await?;
        // SAFETY: the parts outlive the step, which only reads them.
        let parts = outgoing
            .iter()
            .map(|part| unsafe { Buffer::bytes(part.as_ptr().cast_mut(), part.len()) });
        let mut incoming = room_for(&lengths);
        self.boxed_all_to_all(&Blocks::listed(parts.collect()), &lend_each(&mut incoming)).await?;
        Ok(incoming)
    }

    /// Combines all ranks' `values`, in place.
    pub async fn all_reduce_i64(self, values: &mut [i64], op: Op) -> Result<()> {
        let (mut own, combiner) = (SmallVec::<[i64; 4]>::from_slice(values), on_integers(op)?);
        let (input, output) = (lend(&mut own), lend(values));
        match self.try_all_reduce(&input, &output, &combiner) {
            Some(outcome) => outcome,
            None => self.boxed_all_reduce(&input, &output, &combiner).await,
        }
    }

    /// The place of the first of `values` that is not the same on all ranks.
    pub async fn first_difference<const N: usize>(self, values: [u64; N]) -> Result<Option<usize>> {
        let mut extremes = values.map(|value| [value as i64, !value as i64]);
        self.all_reduce_i64(extremes.as_flattened_mut(), Op::Max).await?;
        Ok(extremes.iter().position(|[most, least]| *most != !least))
    }

    /// As [`all_reduce_i64`](Self::all_reduce_i64), over both groups of an intercommunicator.
    pub async fn all_reduce_both_groups(self, values: &mut [i64], op: Op) -> Result<()> {
        self.local().all_reduce_i64(values, op).await?;
        if self.comm().is_inter() {
            debug_assert!(matches!(op, Op::Max | Op::Min), "each group counts many times");
            let mut theirs = values.to_vec();
            self.all_reduce_i64(&mut theirs, op).await?;
            on_integers(op)?.reduce_local(&lend(&mut theirs), &lend(values))?;
        }
        Ok(())
    }

    /// Combines the `value`s of the ranks before this one. Rank 0 gets zero.
    pub async fn exclusive_scan_i64(self, value: i64, op: Op) -> Result<i64> {
        let (mut own, mut before) = ([value], [0_i64]);
        self.boxed_exclusive_scan(&lend(&mut own), &lend(&mut before), &on_integers(op)?).await?;
        Ok(before[0])
    }

    /// If any rank of the caller's group has failed, gives all the lowest such rank's error.
    pub async fn agree<T>(self, result: Result<T>) -> Result<T> {
        let all = self.local();
        let mut first = [if result.is_ok() { i64::MAX } else { all.comm().rank().into() }];
        all.all_reduce_i64(&mut first, Op::Min).await?;
        if let Ok(first) = u32::try_from(first[0]) {
            let own = encode_result(result.as_ref().map(|_| Vec::new()).map_err(Error::clone));
            decode_result(&all.broadcast_bytes(own, first).await?)?;
        }
        result
    }
}
