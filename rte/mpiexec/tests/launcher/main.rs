//! mpiexec as its users meet it. Ranks are shell commands, or this program with a PMIx client.

mod batch;
mod command_line;
mod endings;
mod hosts;
mod inherited;
mod os;
mod output;
mod placement;
mod services;
mod streams;
mod support;
mod tree;
