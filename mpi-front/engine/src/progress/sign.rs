//! Waits for a post in shared memory, which no packet announces.

use muster_matching::Pattern;
use muster_transport::shm::Awaited;

use super::{engine, wait};
use crate::deadlock::Subject;

/// A post that some thread waits for.
pub(crate) struct Sign {
    pub(crate) post: Awaited<'static>,
    /// The circle's communicator, for reports.
    pub(crate) context: u32,
    /// Its coming has been counted as an event.
    noticed: bool,
}

/// The posts that this process's threads wait for.
#[derive(Default)]
pub(crate) struct Signs(Vec<Sign>);

impl Signs {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Sign> {
        self.0.iter()
    }

    /// Counts the posts that have come among the `events`, so that their waiters do not sleep on.
    #[inline]
    pub(super) fn notice(&mut self, events: &mut u64) -> bool {
        let before = *events;
        for sign in self.0.iter_mut().filter(|sign| !sign.noticed && sign.post.has_come()) {
            sign.noticed = true;
            *events += 1;
        }
        *events != before
    }
}

/// Makes progress until `post` has come.
pub(crate) fn wait_for_post(post: Awaited<'static>, context: u32) {
    let mut locked = engine();
    locked.signs.0.push(Sign { post, context, noticed: false });
    let subject = Subject::Message(Pattern::new(context, Some(post.member), None));
    wait::wait(locked, subject, |engine| {
        post.has_come().then(|| {
            engine.protocol.requests.events += 1;
            let signs = &mut engine.signs.0;
            if let Some(index) = signs.iter().position(|sign| sign.post.is(&post)) {
                signs.swap_remove(index);
            }
        })
    });
}
