//! A communicator's hints. Matching is exact whatever they assert, so they are only kept.

use crate::{objects::info::memory_kinds, prelude::*};

/// Each is `true` or `false`.
const ASSERTIONS: [&str; 5] = [
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
];

/// Keeps the hints that are known and well formed.
pub(super) fn take(comm: &Communicator, info: Option<Obj<Info>>) {
    for (key, value) in info.iter().flat_map(|info| info.entries()) {
        let is_valid = match value.trim() {
            kinds if key == memory_kinds::ASSERTED => memory_kinds::are_supported(kinds),
            "true" | "false" => ASSERTIONS.contains(&key.as_str()),
            _ => false,
        };
        if is_valid {
            comm.hints.set(key, value.trim());
        }
    }
}

pub fn comm_set_info(LocalComm(comm): LocalComm, info: Option<Obj<Info>>) -> Result<()> {
    take(&comm, info);
    Ok(())
}

pub fn comm_get_info(LocalComm(comm): LocalComm, info_used: OutHandle<Info>) -> Result<()> {
    // Open MPI's keys are short, and one that is cut would be no use.
    let listed = ASSERTIONS.into_iter().filter(|key| key.len() < abi::limit(Limit::InfoKey));
    let used: Info = listed.map(|key| (key, "false")).collect();
    used.set(memory_kinds::KEY, comm.memory_kinds());
    comm.hints.entries().into_iter().for_each(|(key, value)| used.set(key, value));
    info_used.create(used)
}
