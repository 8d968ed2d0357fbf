//! Splits along the lines of the machine.

use engine::{Comm, block_on};
use muster_coll::Collective;
use muster_rte::cpus::{self, Part};

use super::construct::deliver;
use crate::{
    calls::session::ProcessSet,
    generated::extensions::{mpich, openmpi},
    prelude::*,
};

const RESOURCE_KEY: &str = "mpi_hw_resource_type";
const SHARED_MEMORY: &str = "mpi_shared_memory";

/// Hwloc's name for each part of a node, largest first, and then the other names in use.
const RESOURCES: [(Part, &[&str]); 8] = [
    (Part::Machine, &["Machine"]),
    (Part::Package, &["Package", "socket"]),
    (Part::Numa, &["NUMANode", "numa"]),
    (Part::Cache(3), &["L3Cache", "l3ucache"]),
    (Part::Cache(2), &["L2Cache", "l2ucache"]),
    (Part::Cache(1), &["L1Cache", "l1dcache"]),
    (Part::Core, &["Core"]),
    (Part::Thread, &["PU", "hwthread"]),
];

const PROVIDER: &str = "hwloc://";

fn part_named(name: &str) -> Option<Part> {
    let name = name.trim();
    let name = name.strip_prefix(PROVIDER).unwrap_or(name);
    let is_named = |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
    let found = RESOURCES.iter().find(|(_, names)| is_named(names)).map(|(part, _)| *part);
    found.or((name == SHARED_MEMORY).then_some(Part::Machine))
}

fn split(comm: &Comm, color: Option<u32>, key: i32) -> Result<Option<Comm>> {
    Ok(block_on(Collective::blocking(comm).split(color, key))?)
}

/// Every kind of split starts with one exchange, which is all that `MPI_UNDEFINED` takes part in.
fn split_by_node(comm: &Comm, taking_part: bool, key: i32) -> Result<Option<Comm>> {
    Ok(block_on(Collective::blocking(comm).split_by_node(taking_part, key))?)
}

/// The ranks of `node` that are confined to the same `part` of it.
fn narrow(node: &Comm, part: Part) -> Result<Option<Comm>> {
    if part == Part::Machine {
        Ok(Some(node.clone()))
    } else {
        split(node, cpus::confined_to(part), 0)
    }
}

fn guided(comm: &Comm, resource: Option<String>, key: i32) -> Result<Option<(Comm, String)>> {
    let part = resource.as_deref().and_then(part_named);
    let Some((node, part)) = split_by_node(comm, part.is_some(), key)?.zip(part) else {
        return Ok(None);
    };
    Ok(narrow(&node, part)?.zip(resource))
}

/// Splits by the largest part that holds fewer ranks than `comm`.
fn unguided(comm: &Comm, key: i32) -> Result<Option<(Comm, String)>> {
    let Some(node) = split_by_node(comm, true, key)? else { return Ok(None) };
    let members = |comm: &Comm| comm.size() + comm.remote_group().map_or(0, engine::Group::size);
    for (part, names) in RESOURCES.into_iter().filter(|(part, _)| cpus::has(*part)) {
        match narrow(&node, part)? {
            Some(same) if members(&same) == members(comm) => {}
            fewer => return Ok(fewer.map(|fewer| (fewer, format!("{PROVIDER}{}", names[0])))),
        }
    }
    Ok(None)
}

fn by_process_set(comm: &Comm, name: &str, key: i32) -> Result<Option<Comm>> {
    let is_within = |set: &engine::Group, peer| set.rank_of(peer).is_some();
    let lowest_member = ProcessSet::named(name).map(ProcessSet::members).and_then(|set| {
        comm.group().peers().position(|peer| is_within(&set, peer)).map(|rank| rank as u32)
    });
    split(comm, lowest_member, key)
}

/// Open MPI leaves a rank that is not confined to one `part` alone, where the standard gives it null.
fn by_open_mpi_part(comm: &Comm, part: Part, key: i32) -> Result<Option<Comm>> {
    let Some(node) = split_by_node(comm, true, key)? else { return Ok(None) };
    let alone = || i32::MAX as u32 - node.rank();
    let color =
        if part == Part::Machine { 0 } else { cpus::confined_to(part).unwrap_or_else(alone) };
    split(&node, Some(color), 0)
}

/// The splits that only one peer's ABI has.
fn by_peer_type(comm: &Comm, split_type: Int, key: i32) -> Result<Option<Comm>> {
    let refuse = || split_type.invalid("must be an MPI_COMM_TYPE_ or MPI_UNDEFINED");
    let part = match (abi::current(), split_type.to().map_err(|_| refuse())?) {
        // It splits only as hints say, and Muster knows none of them.
        (Abi::Mpich, mpich::MPIX_COMM_TYPE_NEIGHBORHOOD) => return split_by_node(comm, false, key),
        (Abi::OpenMpi, openmpi::OMPI_COMM_TYPE_CU | openmpi::OMPI_COMM_TYPE_CLUSTER) => {
            return split(comm, Some(0), key);
        }
        (Abi::OpenMpi, openmpi::OMPI_COMM_TYPE_HOST | openmpi::OMPI_COMM_TYPE_BOARD) => {
            Part::Machine
        }
        (Abi::OpenMpi, openmpi::OMPI_COMM_TYPE_SOCKET) => Part::Package,
        (Abi::OpenMpi, openmpi::OMPI_COMM_TYPE_NUMA) => Part::Numa,
        (Abi::OpenMpi, openmpi::OMPI_COMM_TYPE_L3CACHE) => Part::Cache(3),
        (Abi::OpenMpi, openmpi::OMPI_COMM_TYPE_L2CACHE) => Part::Cache(2),
        (Abi::OpenMpi, openmpi::OMPI_COMM_TYPE_L1CACHE) => Part::Cache(1),
        (Abi::OpenMpi, openmpi::OMPI_COMM_TYPE_CORE) => Part::Core,
        (Abi::OpenMpi, openmpi::OMPI_COMM_TYPE_HWTHREAD) => Part::Thread,
        _ => return Err(refuse()),
    };
    by_open_mpi_part(comm, part, key)
}

pub fn comm_split_type(
    comm: Obj<Communicator>,
    split_type: Int,
    key: i32,
    info: Option<Obj<Info>>,
    newcomm: OutHandle<Communicator>,
) -> Result<()> {
    let hint = |name| info.as_ref().and_then(|info| info.get(name));
    let unnamed = |made: Option<Comm>| made.map(|made| (made, String::new()));
    deliver(newcomm, || {
        let made = match (split_type.to().unwrap_or(i32::MIN), hint("mpi_pset_name")) {
            (constants::UNDEFINED, _) => unnamed(split_by_node(&comm.engine, false, key)?),
            (constants::COMM_TYPE_SHARED, _) => unnamed(split_by_node(&comm.engine, true, key)?),
            (constants::COMM_TYPE_RESOURCE_GUIDED, Some(set)) => {
                unnamed(by_process_set(&comm.engine, &set, key)?)
            }
            (constants::COMM_TYPE_HW_GUIDED | constants::COMM_TYPE_RESOURCE_GUIDED, _) => {
                guided(&comm.engine, hint(RESOURCE_KEY), key)?
            }
            (constants::COMM_TYPE_HW_UNGUIDED, _) => unguided(&comm.engine, key)?,
            _ => unnamed(by_peer_type(&comm.engine, split_type, key)?),
        };
        Ok(made.map(|(made, resource)| {
            let made = Communicator::derived(&comm, made);
            if !resource.is_empty() {
                let told = info.as_deref().into_iter().chain([&made.hints]);
                told.for_each(|info| info.set(RESOURCE_KEY, &resource));
            }
            super::hints::take(&made, info.clone());
            made
        }))
    })
}

pub fn get_hw_resource_info(hw_info: OutHandle<Info>) -> Result<()> {
    let present = RESOURCES.into_iter().filter(|(part, _)| cpus::has(*part));
    let entry = |(part, names): (Part, &[&str])| {
        (format!("{PROVIDER}{}", names[0]), cpus::confined_to(part).is_some().to_string())
    };
    hw_info.create(present.map(entry).collect())
}
