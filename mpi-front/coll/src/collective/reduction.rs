//! The collectives that combine data. Each packs and reduces a long vector a segment at a time.

use std::ops::Range;

use muster_engine::{Buffer, Result};

use super::{Collective, Root, block_on_made, required};
use crate::algorithms::{self, Vectors};
use crate::combiner::{Combiner, SEGMENT_BYTES};
use crate::memory::{Operands, Packed, Scratch, Span};
use crate::sequence::Kind;
use crate::step::Step;

#[inline(always)]
fn part(buffer: Option<&Buffer>, segment: &Range<u64>) -> Option<Buffer> {
    buffer.map(|whole| whole.slice(segment.clone()))
}

impl Step<'_> {
    /// The buffer's memory, if an algorithm can take it as it is: one run, one segment, one group.
    #[inline(always)]
    fn whole<'b>(&self, buffer: Option<&'b Buffer>) -> Option<Span<'b>> {
        Span::of(buffer.filter(|it| it.len() <= SEGMENT_BYTES && self.sides().is_none())?)
    }
}

/// How much of each of some consecutive `lengths` lies in `segment`.
fn clip(lengths: &[u64], segment: &Range<u64>) -> Vec<u64> {
    let (mut end, inside) = (0, |offset: u64| offset.clamp(segment.start, segment.end));
    let part = |len| {
        end += len;
        inside(end) - inside(end - len)
    };
    lengths.iter().map(part).collect()
}

impl Collective<'_> {
    /// Combines all ranks' `input` in the root's `output`.
    #[inline(always)]
    pub fn reduce(
        self,
        input: Option<&Buffer>,
        output: Option<&Buffer>,
        combiner: &Combiner,
        root: impl Into<Root>,
    ) -> impl Future<Output = Result<()>> {
        #[inline(always)]
        async move {
            let root = root.into();
            let step = self.step(Kind::Reduce, self.rooted_slots(Kind::Reduce, root).await?);
            match (step.whole(input.or(output)), step.whole(output)) {
                (Some(input), span) if span.is_some() == (self.comm().rank() == root.rank()) => {
                    algorithms::reduce(&step.team(), input, span, combiner, root.rank()).await?
                }
                _ if root == Root::Elsewhere => {}
                _ => Box::pin(Self::reduce_staged(&step, input, output, combiner, root)).await?,
            }
            step.outcome()
        }
    }

    async fn reduce_staged(
        step: &Step<'_>,
        input: Option<&Buffer>,
        output: Option<&Buffer>,
        combiner: &Combiner,
        root: Root,
    ) -> Result<()> {
        for segment in combiner.segments(required(input.or(output))?.len()) {
            let (input, output) = (part(input, &segment), part(output, &segment));
            let (input, output, team) = (input.as_ref(), output.as_ref(), step.team());
            match (step.sides(), root) {
                (Some(sides), Root::Rank(root)) => {
                    let input = Packed::reading(required(input)?)?;
                    Box::pin(sides.contribute(input.span(), combiner, root)).await?;
                }
                (Some(sides), _) => _ = sides.remote.receive(required(output)?.clone(), 0).await,
                (None, _) if root.rank() == team.rank => {
                    let ends = Operands::new(input, required(output)?)?;
                    algorithms::reduce(
                        &team,
                        ends.input(),
                        Some(ends.output()),
                        combiner,
                        team.rank,
                    )
                    .await?;
                    ends.write_back();
                }
                (None, _) => {
                    let input = Packed::reading(required(input)?)?;
                    algorithms::reduce(&team, input.span(), None, combiner, root.rank()).await?;
                }
            }
        }
        Ok(())
    }

    /// Combines all ranks' `input` in everybody's `output`.
    #[inline(always)]
    pub fn all_reduce(
        self,
        input: Option<&Buffer>,
        output: &Buffer,
        combiner: &Combiner,
    ) -> impl Future<Output = Result<()>> {
        #[inline(always)]
        async move {
            let step = self.step(Kind::AllReduce, self.slots(Kind::AllReduce).await?);
            match (step.whole(input.or(Some(output))), step.whole(Some(output))) {
                (Some(input), Some(output)) => {
                    algorithms::all_reduce(&step.team(), input, output, combiner).await?
                }
                _ => Box::pin(Self::all_reduce_staged(&step, input, output, combiner)).await?,
            }
            step.outcome()
        }
    }

    /// Waits for [`all_reduce`](Self::all_reduce), and makes its future only if that is needed.
    #[inline(always)]
    pub fn all_reduce_now(
        self,
        input: Option<&Buffer>,
        output: &Buffer,
        combiner: &Combiner,
    ) -> Result<()> {
        self.try_all_reduce(input.unwrap_or(output), output, combiner)
            .unwrap_or_else(|| block_on_made(|| self.all_reduce(input, output, combiner)))
    }

    #[inline(never)]
    pub(crate) fn try_all_reduce(
        &self,
        input: &Buffer,
        output: &Buffer,
        combiner: &Combiner,
    ) -> Option<Result<()>> {
        let (input, output) = (Span::of(input)?, Span::of(output)?);
        self.try_blocking(Kind::AllReduce, Vectors { input, output, combiner: Some(combiner) })
    }

    async fn all_reduce_staged(
        step: &Step<'_>,
        input: Option<&Buffer>,
        output: &Buffer,
        combiner: &Combiner,
    ) -> Result<()> {
        for segment in combiner.segments(output.len()) {
            let (input, output) = (part(input, &segment), output.slice(segment));
            if let Some(sides) = step.sides() {
                let input = Packed::reading(required(input.as_ref())?)?;
                Box::pin(sides.all_reduce(input.span(), &output, combiner)).await?;
            } else {
                let ends = Operands::new(input.as_ref(), &output)?;
                algorithms::all_reduce(&step.team(), ends.input(), ends.output(), combiner).await?;
                ends.write_back();
            }
        }
        Ok(())
    }

    /// Combines all ranks' `input`, and shares out the result in `lengths`, which are in bytes.
    /// `output` may be the start of `input`.
    pub async fn reduce_scatter(
        self,
        input: &Buffer,
        output: &Buffer,
        lengths: &[u64],
        combiner: &Combiner,
    ) -> Result<()> {
        let (step, mut done) =
            (self.step(Kind::ReduceScatter, self.slots(Kind::ReduceScatter).await?), 0);
        let is_in_place = input.as_run().is_some() && input.as_run() == output.as_run();
        for segment in combiner.segments(input.len()) {
            let lengths = clip(lengths, &segment);
            let own = lengths[self.comm().rank() as usize];
            let (input, output) = (input.slice(segment), output.slice(done..done + own));
            done += own;
            let input = Packed::reading(&input)?;
            if let Some(sides) = step.sides() {
                Box::pin(sides.reduce_scatter(input.span(), &output, &lengths, combiner)).await?;
                continue;
            }
            // In place, the share would overwrite parts of the input that are yet to be sent.
            let share = match is_in_place {
                true => Packed::Staged(Scratch::new(own as usize)?, &output),
                false => Packed::writing(&output)?,
            };
            algorithms::reduce_scatter(
                &step.team(),
                input.span(),
                share.span(),
                &lengths,
                combiner,
            )
            .await?;
            share.write_back();
        }
        step.outcome()
    }

    /// Combines the `input` of this rank and those before it.
    #[inline(always)]
    pub fn scan(
        self,
        input: Option<&Buffer>,
        output: &Buffer,
        combiner: &Combiner,
    ) -> impl Future<Output = Result<()>> {
        self.scan_as(Kind::Scan, input, output, combiner)
    }

    /// Combines the `input` of the ranks before this one. Rank 0's `output` is left as it was.
    #[inline(always)]
    pub fn exclusive_scan(
        self,
        input: Option<&Buffer>,
        output: &Buffer,
        combiner: &Combiner,
    ) -> impl Future<Output = Result<()>> {
        self.scan_as(Kind::ExclusiveScan, input, output, combiner)
    }

    #[inline(always)]
    fn scan_as(
        self,
        kind: Kind,
        input: Option<&Buffer>,
        output: &Buffer,
        combiner: &Combiner,
    ) -> impl Future<Output = Result<()>> {
        #[inline(always)]
        async move {
            self.intra_only()?;
            let step = self.step(kind, self.no_slots().await?);
            match (step.whole(input.or(Some(output))), step.whole(Some(output))) {
                (Some(input), Some(output)) => {
                    algorithms::scan_as(kind, &step.team(), input, output, combiner).await?
                }
                _ => Box::pin(Self::scan_staged(&step, kind, input, output, combiner)).await?,
            }
            step.outcome()
        }
    }

    async fn scan_staged(
        step: &Step<'_>,
        kind: Kind,
        input: Option<&Buffer>,
        output: &Buffer,
        combiner: &Combiner,
    ) -> Result<()> {
        for segment in combiner.segments(output.len()) {
            let (input, output) = (part(input, &segment), output.slice(segment));
            let (ends, team) = (Operands::new(input.as_ref(), &output)?, step.team());
            algorithms::scan_as(kind, &team, ends.input(), ends.output(), combiner).await?;
            if kind == Kind::Scan || team.rank > 0 {
                ends.write_back();
            }
        }
        Ok(())
    }
}
