//! The operations behind a pointer, for callers whose speed does not matter to the nanosecond.
//!
//! Each crate that awaits a future compiles all of it again. These are compiled only here, which
//! takes megabytes off the library.

use std::pin::Pin;

use muster_engine::{Buffer, Result};

use super::Collective;
use crate::sequence::Kind;
use crate::state::LazySlots;
use crate::{Blocks, Combiner};

type Boxed<'a> = Pin<Box<dyn Future<Output = Result<()>> + Send + 'a>>;

impl<'a> Collective<'a> {
    /// As [`barrier`](Self::barrier).
    #[inline(never)]
    pub fn boxed_barrier(self) -> Boxed<'a> {
        Box::pin(self.barrier())
    }

    #[inline(never)]
    pub(crate) fn boxed_broadcast(self, data: &'a Buffer, root: u32) -> Boxed<'a> {
        Box::pin(self.broadcast(data, root))
    }

    #[inline(never)]
    pub(crate) fn boxed_all_gather(self, own: &'a Buffer, blocks: &'a Blocks) -> Boxed<'a> {
        Box::pin(self.all_gather(Some(own), blocks))
    }

    #[inline(never)]
    pub(crate) fn boxed_all_to_all(self, outgoing: &'a Blocks, incoming: &'a Blocks) -> Boxed<'a> {
        Box::pin(self.all_to_all(Some(outgoing), incoming))
    }

    #[inline(never)]
    pub(crate) fn boxed_all_reduce(
        self,
        input: &'a Buffer,
        output: &'a Buffer,
        combiner: &'a Combiner,
    ) -> Boxed<'a> {
        Box::pin(self.all_reduce(Some(input), output, combiner))
    }

    #[inline(never)]
    pub(crate) fn boxed_exclusive_scan(
        self,
        input: &'a Buffer,
        output: &'a Buffer,
        combiner: &'a Combiner,
    ) -> Boxed<'a> {
        Box::pin(self.exclusive_scan(Some(input), output, combiner))
    }

    #[cold]
    #[inline(never)]
    pub(super) fn set_up(self, slots: &'a LazySlots) -> Boxed<'a> {
        Box::pin(async move {
            let step = self.call.step(Kind::SetUp, None);
            slots.set_up(self.call.state, &step.team()).await
        })
    }
}
