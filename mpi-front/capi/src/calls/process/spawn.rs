//! Starting processes, and finding those that started this one.

use std::ffi::OsString;
use std::iter::repeat_n;
use std::sync::Mutex;

use muster_coll::Collective;
use muster_dynamic::{self as dynamic, Program};
use muster_rte::settings::Settings;

use super::{at_root, hint, parsed_hint, root_of};
use crate::lifetime::lock;
use crate::prelude::*;

/// The intercommunicator with this job's parents, until it is disconnected.
static PARENT: Mutex<Option<Obj<Communicator>>> = Mutex::new(None);

const PARENT_NAME: &str = "MPI_COMM_PARENT";
const HANDLERS: &str = "the name of a predefined error handler";
/// Ignoring one of these would start the wrong thing, or start it in the wrong place.
const UNSUPPORTED_KEYS: [&str; 5] =
    ["arch", "mapper", "ompi_non_mpi", "ompi_preload_binary", "ompi_preload_files"];

/// What the root asks for of one program.
struct Order {
    program: Program,
    /// May be more than the program's count, if the `soft` key allows fewer.
    most: u32,
}

impl Order {
    fn new(
        command: OsString,
        arguments: Vec<OsString>,
        maxprocs: Int,
        info: Option<Obj<Info>>,
    ) -> Result<Self> {
        let most = maxprocs.to::<u32>().ok().filter(|&most| most > 0);
        let most = most.ok_or_else(|| maxprocs.invalid("must be positive"))?;
        let soft = |text: &str| largest_allowed(text, most);
        let count = match parsed_hint(&info, "soft", "a list of ranges such as 2:10:2,7", soft)? {
            Some(0) => {
                let complaint = format!("the info key soft allows no number from 1 to {most}");
                return Err(Error::new(ErrorClass::Spawn, complaint));
            }
            count => count.unwrap_or(most),
        };
        let variables = hint(&info, "env").unwrap_or_default();
        let handler = parsed_hint(&info, "mpi_initial_errhandler", HANDLERS, handler_variable)?;
        let any = |keys: &[&str]| keys.iter().find_map(|key| hint(&info, key));
        let is_on = |key: &str| hint(&info, key).is_some_and(|it| !matches!(&*it, "false" | "0"));
        if let Some(key) = UNSUPPORTED_KEYS.into_iter().find(|key| is_on(key)) {
            return Err(Error::new(
                ErrorClass::Spawn,
                format!("the info key {key} is not supported"),
            ));
        }
        let mut program = Program {
            command,
            arguments,
            count,
            environment: variables.lines().map(OsString::from).chain(handler).collect(),
            directory: any(&["wdir", "PMIX_WDIR"]).map(Into::into),
            search_path: hint(&info, "path"),
            hosts: any(&["host", "hosts", "add-host", "PMIX_HOST", "PMIX_ADD_HOST"]),
            host_file: any(&[
                "hostfile",
                "machinefile",
                "add-hostfile",
                "PMIX_HOSTFILE",
                "PMIX_ADD_HOSTFILE",
            ]),
            app_number: parsed_hint(&info, "appnum", "a number", |text| text.parse().ok())?,
        };
        let pattern = (any(&["ppr", "PMIX_PPR"]))
            .or_else(|| Some(hint(&info, "npernode")? + ":node"))
            .or_else(|| is_on("pernode").then(|| "1:node".to_owned()));
        program.place(
            any(&["map_by", "PMIX_MAPBY"]).or(pattern.map(|it| format!("ppr:{it}"))).as_deref(),
            any(&["rank_by", "PMIX_RANKBY"]).as_deref(),
            any(&["bind_to", "PMIX_BINDTO"]).as_deref(),
        );
        Ok(Self { program, most })
    }
}

/// The entry of the children's environment that gives them this initial error handler.
fn handler_variable(handler: &str) -> Option<OsString> {
    const NAME: &str = "MUSTER_ERRHANDLER";
    let settings = Settings::read(|name| (name == NAME).then(|| handler.into())).ok()?;
    Some(format!("{NAME}={}", settings.errhandler.standard_name()).into())
}

/// The largest number up to `most` in a list of Fortran's triplets, or 0 if there is none.
fn largest_allowed(triplets: &str, most: u32) -> Option<u32> {
    let mut largest = 0;
    for triplet in triplets.split(',') {
        let numbers = triplet.split(':').map(|it| it.trim().parse::<i32>().ok().map(i64::from));
        let (first, last, step) = match numbers.collect::<Option<Vec<_>>>()?[..] {
            [only] => (only, only, 1),
            [first, last] => (first, last, 1),
            [first, last, step] if step != 0 => (first, last, step),
            _ => return None,
        };
        let (low, high) = if step > 0 { (first, last) } else { (last, first) };
        let high = high.min(most.into());
        let candidate = high - (high - first).rem_euclid(step);
        if candidate >= low {
            largest = largest.max(candidate);
        }
    }
    largest.try_into().ok()
}

fn spawn_orders(
    orders: impl FnOnce() -> Result<Vec<Order>>,
    root: Int,
    comm: Obj<Communicator>,
    intercomm: OutHandle<Communicator>,
    errcodes: OutInts,
) -> Result<()> {
    let root = root_of(&comm, root)?;
    let mut counts = Vec::new();
    let programs = at_root(|| {
        let orders = orders()?;
        counts.extend(
            orders.iter().flat_map(|it| [it.program.count, it.most]).flat_map(u32::to_le_bytes),
        );
        Ok(orders.into_iter().map(|order| order.program).collect())
    });
    let children = dynamic::spawn(&comm.engine, root, programs);
    let counts = engine::block_on(Collective::new(&comm.engine).broadcast_bytes(counts, root))?;
    if !errcodes.is_null() {
        let failed = abi::error_code(ErrorClass::Spawn);
        errcodes.write(counts.as_chunks().0.as_chunks().0.iter().flat_map(|&pair| {
            let [started, most] = pair.map(|count| u32::from_le_bytes(count) as usize);
            let started = if children.is_ok() { started } else { 0 };
            repeat_n(0, started).chain(repeat_n(failed, most - started))
        }))?;
    }
    intercomm.set_null();
    intercomm.set(Obj::new(Communicator::derived(&comm, children?))?);
    Ok(())
}

/// `MPI_Comm_spawn`.
pub fn comm_spawn(
    command: Text,
    argv: Texts,
    maxprocs: Int,
    info: Handle<Info>,
    root: Int,
    comm: Obj<Communicator>,
    intercomm: OutHandle<Communicator>,
    array_of_errcodes: OutInts,
) -> Result<()> {
    let orders = || {
        Ok(vec![Order::new(command.os_string()?, argv.until_null(), maxprocs, info.optional()?)?])
    };
    spawn_orders(orders, root, comm, intercomm, array_of_errcodes)
}

/// `MPI_Comm_spawn_multiple`.
pub fn comm_spawn_multiple(
    count: Int,
    array_of_commands: Texts,
    array_of_argv: TextLists,
    array_of_maxprocs: Ints,
    array_of_info: Handles<Info>,
    root: Int,
    comm: Obj<Communicator>,
    intercomm: OutHandle<Communicator>,
    array_of_errcodes: OutInts,
) -> Result<()> {
    let orders = || {
        let programs = count.to::<usize>().ok().filter(|&programs| programs > 0);
        let programs = programs.ok_or_else(|| count.invalid("must be positive"))?;
        let commands = array_of_commands.read(programs)?.into_iter();
        let order = |(index, (command, maxprocs))| {
            let info = array_of_info.at(index)?.optional()?;
            Order::new(command, array_of_argv.at(index).until_null(), maxprocs, info)
        };
        commands.zip(array_of_maxprocs.read::<Int>(programs)?).enumerate().map(order).collect()
    };
    spawn_orders(orders, root, comm, intercomm, array_of_errcodes)
}

pub(super) fn forget_if_parent(comm: &Obj<Communicator>) {
    lock(&PARENT).take_if(|parents| parents == comm);
}

/// `MPI_Comm_get_parent`.
pub fn comm_get_parent(parent: OutHandle<Communicator>) -> Result<()> {
    let mut known = lock(&PARENT);
    if let Some(parents) = dynamic::take_parents() {
        parents.set_name(PARENT_NAME);
        let errhandler = HandlerSlot::initial();
        let parents = Obj::new(Communicator { errhandler, ..Communicator::new(parents) })?;
        parents.attributes.set_name(PARENT_NAME);
        parents.clone().give_to_user();
        *known = Some(parents);
    }
    match known.as_ref().filter(|parents| parents.user_references() > 0) {
        Some(parents) => {
            // Every call gives the same handle, and one free ends it.
            parent.set(parents.clone());
            parents.take_from_user();
        }
        None => parent.set_null(),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::largest_allowed;

    #[test]
    fn soft_limits_are_lists_of_triplets() {
        for (triplets, most, largest) in [
            ("2:10:2,7", 9, 8),
            ("2:10:2,7", 7, 7),
            ("2:10:2,7", 1, 0),
            ("0:100", 5, 5),
            ("10:-5:-3", 9, 7),
            ("5:1", 9, 0),
            ("-4", 9, 0),
        ] {
            assert_eq!(largest_allowed(triplets, most), Some(largest), "{triplets}");
        }
        for bad in ["", "a", "1:2:0", "1:2:3:4"] {
            assert_eq!(largest_allowed(bad, 9), None, "{bad}");
        }
    }
}
