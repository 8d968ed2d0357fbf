//! Calls at their places in the program, and how one rank learns of another's.

use std::sync::{LazyLock, Mutex};

use borsh::{BorshDeserialize, BorshSerialize};
use indexmap::IndexSet;
use muster_engine::{self as engine, Annotation};
use muster_hook::{Call, Site};

use crate::lock;
use crate::notes::{ANSWER_TAG, QUESTION_TAG, channel};

type Table = IndexSet<(&'static str, Option<Site>), hashbrown::DefaultHashBuilder>;

static TABLE: LazyLock<Mutex<Table>> = LazyLock::new(Mutex::default);

/// A function and a site that calls it, as a number that only its own process can spell.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, BorshSerialize, BorshDeserialize,
)]
pub struct Place(u32);

impl Place {
    pub fn of(call: &Call<'_>) -> Self {
        Self::new(call.function().name, Some(call.site()))
    }

    /// Where a rank leaves the job outside any call.
    pub fn exit() -> Self {
        Self::new("the end of the program", None)
    }

    fn new(name: &'static str, site: Option<Site>) -> Self {
        Self(lock(&TABLE).insert_full((name, site)).0 as u32)
    }

    fn parts(self) -> (&'static str, String) {
        let (name, site) =
            lock(&TABLE).get_index(self.0 as usize).copied().unwrap_or(("a call", None));
        (name, site.map(|site| format!(" at {site}")).unwrap_or_default())
    }

    /// Such as "MPI_Send at solver.c:12".
    pub fn spell(self) -> String {
        let (name, at) = self.parts();
        format!("{name}{at}")
    }

    /// As [`spell`](Self::spell), for a place of `rank` of the job. Only a report pays for reading
    /// the debugging information.
    pub async fn spell_of(self, rank: u32) -> String {
        if rank == engine::me().0 {
            return self.spell();
        }
        if engine::client().has_rank_left() {
            return "a call".into();
        }
        // Threads may ask at the same time.
        let tag = ANSWER_TAG + (self.0 % (1 << 24)) as i32;
        let question = borsh::to_vec(&(self, tag)).unwrap_or_default();
        channel().send_vec(question, rank, QUESTION_TAG);
        String::from_utf8_lossy(&channel().receive_vec(Some(rank), Some(tag)).await.1).into()
    }

    /// Has a deadlock report name this place, and the send that it waits for if the checker keeps
    /// that from being buffered. Gives the earlier annotation.
    pub fn annotate(self, unbuffered: Option<Self>) -> Option<Annotation> {
        const NONE: u32 = u32::MAX;

        fn spell([own, send]: [u32; 2]) -> String {
            let (_, at) = Place(own).parts();
            match send {
                NONE => at,
                _ if send == own => format!("{at} (which --check does not buffer)"),
                _ => format!("{at} (--check does not buffer {})", Place(send).spell()),
            }
        }

        engine::annotate(Some(Annotation {
            spell,
            data: [self.0, unbuffered.map_or(NONE, |it| it.0)],
        }))
    }
}

/// Answers other ranks' questions from now on, even while the program computes.
pub fn serve() {
    async fn answer() {
        loop {
            let (status, question) = channel().receive_vec(None, Some(QUESTION_TAG)).await;
            if let Ok((place, tag)) = borsh::from_slice::<(Place, i32)>(&question) {
                channel().send_vec(place.spell().into(), status.source, tag);
            }
        }
    }

    engine::spawn(answer());
}
