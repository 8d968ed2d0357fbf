//! Answers PMI-1, which MPICH speaks when it is left on its own library.

use std::path::PathBuf;

use muster_pmix_wire::pmi::{MAPPING_KEY, Message, Version};

use super::server::{Caller, Server};
use crate::launch::message::Process;

/// The files that MPICH 5 removes only in `MPI_Finalize`. It names them by the FNV-1a hash of the
/// job's name, and by the node.
fn mpich_segments(namespace: &str) -> impl Iterator<Item = PathBuf> {
    let mix = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    let hash = namespace.bytes().fold(0x811c_9dc5, mix);
    ["shm", "vci"].into_iter().map(move |kind| format!("/dev/shm/mpich_{kind}_{hash:x}_0").into())
}

impl Server {
    pub fn answer_pmi(&mut self, from: Process, connection: u32, request: &Message) {
        let (Some(job), Some(rank)) = (self.jobs.get(&from.job), self.ranks.get(&from)) else {
            return;
        };
        let field = |name| request.get(name).unwrap_or_default().to_owned();
        let outcome =
            |name, succeeded| Message::new(name).with("rc", if succeeded { 0 } else { -1 });
        let success = |name| outcome(name, true);
        let reply = match request.command.as_str() {
            "init" => {
                let admitted =
                    field("pmi_version") == "1" && self.join(from, Caller::Pmi { connection });
                outcome("response_to_init", admitted)
                    .with("pmi_version", 1)
                    .with("pmi_subversion", 1)
            }
            "get_maxes" => success("maxes")
                .with("kvsname_max", 256)
                .with("keylen_max", 64)
                .with("vallen_max", 1024),
            "get_appnum" => success("appnum").with("appnum", rank.program),
            "get_universe_size" => success("universe_size").with("size", job.universe),
            "get_my_kvsname" => {
                let namespace = self.session.namespace(from.job);
                self.files.extend(mpich_segments(&namespace).filter(|_| from.rank == 0));
                success("my_kvsname").with("kvsname", namespace)
            }
            "put" => {
                self.pmi_values.insert(field("key"), field("value"));
                success("put_result")
            }
            "get" => match self
                .pmi_values
                .get(&field("key"))
                .or((field("key") == MAPPING_KEY).then_some(&job.mapping))
            {
                Some(value) => success("get_result").with("value", value),
                None => outcome("get_result", false).with("msg", "key_not_found"),
            },
            "barrier_in" => {
                return self.fence(
                    vec![Process { rank: Process::EVERY_RANK, ..from }],
                    Caller::Pmi { connection },
                );
            }
            "publish_name" => {
                let is_new = !self.pmi_names.contains_key(&field("service"));
                self.pmi_names.entry(field("service")).or_insert(field("port"));
                outcome("publish_result", is_new)
            }
            "unpublish_name" => {
                outcome("unpublish_result", self.pmi_names.remove(&field("service")).is_some())
            }
            "lookup_name" => match self.pmi_names.get(&field("service")) {
                Some(port) => success("lookup_result").with("port", port),
                None => outcome("lookup_result", false),
            },
            "finalize" => {
                self.finalize(from);
                success("finalize_ack")
            }
            "abort" => {
                return self.abort(
                    from,
                    field("exitcode").parse().unwrap_or(1),
                    String::new(),
                    None,
                );
            }
            other => {
                return self.abort(
                    from,
                    1,
                    format!("mpiexec does not serve the PMI command {other:?}"),
                    None,
                );
            }
        };
        self.replies.push((connection, reply.encode(Version::One)));
    }

    pub fn leave_pmi_barrier(&mut self, connection: u32) {
        self.replies
            .push((connection, Message::new("barrier_out").with("rc", 0).encode(Version::One)));
    }
}
