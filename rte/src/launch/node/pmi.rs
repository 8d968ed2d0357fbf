//! Answers PMI-1, which MPICH speaks when it is left on its own library.

use muster_pmix_wire::pmi::{MAPPING_KEY, Message, Version};

use super::server::{Caller, Server};
use crate::launch::message::Process;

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
                success("my_kvsname").with("kvsname", self.session.namespace(from.job))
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
