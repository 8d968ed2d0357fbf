//! Muster's profiler and tracer: `mpiexec --profile` and `--trace`.
//!
//! This crate is internal to Muster, and any release may change it. Programs use `muster-mpi`.
//!
//! | Module | Its job |
//! |-|-|
//! | `calls` | Turns what the hook shows into operations, on the program's threads |
//! | `recorder` | Sums them up, and tells waiting from transfer, with no I/O |
//! | `service` | A thread with TCP links of its own, which work when the engine has failed. It aligns clocks, carries the recorders' questions, and collects their records |
//! | `trace` | Writes every call for Perfetto |
//! | `report` | Turns the records into figures, causes and the page |

mod calls;
mod clock;
mod control;
mod os;
mod output;
mod record;
mod recorder;
mod report;
mod service;
mod sites;
mod state;
#[cfg(test)]
mod tests;
mod timeline;
mod trace;

use std::sync::OnceLock;

use muster_engine as engine;

use crate::output::Output;
pub use crate::state::Profiler;

static PROFILER: OnceLock<Profiler> = OnceLock::new();

/// Starts the profiler if the settings ask for it. All ranks call this once, after the engine has
/// started. If it cannot start, the job ends.
pub fn start() -> Option<&'static Profiler> {
    let output = Output::new(muster_rte::settings::load().ok()?, engine::job())?;
    Some(start_for(output).unwrap_or_else(|message| engine::abort(1, &message)))
}

fn start_for(output: Output) -> Result<&'static Profiler, String> {
    let failure = |error| format!("cannot start the profiler: {error}");
    let profiler = Profiler::new(engine::job(), &output).map_err(failure)?;
    let profiler = PROFILER.get_or_init(|| profiler);
    profiler.favour_this_thread();
    service::start(profiler, output)?;
    engine::tool::on_ending(|ending| PROFILER.get().into_iter().for_each(|it| it.end(ending)));
    Ok(profiler)
}
