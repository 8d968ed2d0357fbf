//! Fetches ranks' addresses from the launcher on a thread of its own, so that no send waits for it.

use std::io;
use std::sync::mpsc;
use std::thread::JoinHandle;

use muster_transport::{ProcessName, Reply};

use super::client;
use crate::os;

/// How many requests share one round trip to the launcher.
const BATCH: usize = 64;

type Lookup = (ProcessName, Reply);

/// Dropping it ends the thread, once that has answered all requests.
pub(super) struct Resolver(Option<(mpsc::Sender<Lookup>, JoinHandle<()>)>);

impl Resolver {
    /// The addresses are under `key`.
    pub(super) fn start(key: &'static str) -> io::Result<Self> {
        let (requests, queue) = mpsc::channel::<Lookup>();
        // Deadlock detection knows by the name that the thread never calls MPI.
        let thread = os::spawn_thread("muster-network", move || {
            while let Ok(first) = queue.recv() {
                let batch: Vec<_> =
                    std::iter::once(first).chain(queue.try_iter()).take(BATCH).collect();
                let ranks: Vec<_> = batch.iter().map(|(name, _)| name.rank).collect();
                for ((name, reply), address) in
                    batch.into_iter().zip(client().get_each(&ranks, key))
                {
                    reply(
                        address.map(|address| (name, address)).map_err(|error| error.to_string()),
                    );
                }
            }
        })?;
        Ok(Self(Some((requests, thread))))
    }

    /// `name` is that of a rank of this job.
    pub(super) fn look_up(&self, name: ProcessName, reply: Reply) {
        if let Some((requests, _)) = &self.0
            && let Err(mpsc::SendError((_, reply))) = requests.send((name, reply))
        {
            reply(Err("the thread that fetches addresses has failed".into()));
        }
    }
}

impl Drop for Resolver {
    fn drop(&mut self) {
        if let Some((requests, thread)) = self.0.take() {
            drop(requests);
            _ = thread.join();
        }
    }
}
