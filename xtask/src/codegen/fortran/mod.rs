//! Turns the tables into Fortran's entry points, declarations and exported names.

pub mod entries;
pub mod exports;
mod interfaces;
pub mod sources;

use std::path::PathBuf;

use super::{
    functions::{Function, Parameter, Standing},
    kinds::Shape,
};
use crate::support::root;

/// The Fortran crate.
pub fn folder() -> PathBuf {
    root().join("mpi-front/fortran")
}

/// The two ways to pass arguments.
#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// `mpif.h` and `use mpi`.
    Classic,
    F08,
}

impl Parameter {
    fn is_in_fortran(&self) -> bool {
        !matches!(&*self.kind, "argc" | "main_argv" | "argc_pointer" | "argv_pointer")
    }

    fn is_fortran_status(&self) -> bool {
        matches!(&*self.kind, "f_status" | "f08_status")
    }

    /// Whether Fortran passes the length of its strings after all other arguments.
    fn has_hidden_length(&self) -> bool {
        matches!(self.shape, Shape::Text(_) | Shape::Argv | Shape::Commands | Shape::Argvs)
    }
}

impl Function {
    fn is_in(&self, style: Style) -> bool {
        let is_bound = match self.standing {
            _ if self.is_tool() => false,
            Standing::MpichExtension => false,
            Standing::Extra => {
                !self.parameters.is_empty()
                    && self.parameters.iter().all(Parameter::is_fortran_status)
            }
            _ => self.chapter != "conversion",
        };
        is_bound && if style == Style::F08 { !self.mpi1 } else { !self.name.ends_with("_c") }
    }

    fn fortran_parameters(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| parameter.is_in_fortran())
    }

    fn has_ierror(&self) -> bool {
        self.returns.is_none() && !self.variadic
    }

    fn parameter_of(&self, kind: &str) -> Option<&Parameter> {
        self.parameters.iter().find(|parameter| parameter.kind == kind)
    }

    fn has_buffer(&self) -> bool {
        self.parameters.iter().any(|parameter| parameter.shape == Shape::Buffer)
    }

    /// Whether it starts a one-sided or split collective operation, which a later call completes.
    fn ends_later(&self) -> bool {
        let has = |kind| self.parameter_of(kind).is_some();
        !has("request") && (has("win") || has("file") && !has("status"))
    }

    /// Whether its buffers are used after it returns, or their addresses matter.
    fn keeps_buffers(&self) -> bool {
        let has = |kind| self.parameter_of(kind).is_some();
        self.has_buffer()
            && (has("request") || has("location") || has("region") || self.ends_later())
    }

    /// Whether it has `BIND(C)` in `mpi_f08`. Only then does gfortran never pass a copy of a buffer,
    /// as it otherwise does for `points%x`. A default `LOGICAL` rules that out.
    fn is_interoperable(&self) -> bool {
        self.keeps_buffers() && self.parameter_of("logical").is_none()
    }

    /// The name that the standard gives to its procedure in `mpi_f08`.
    fn f08_name(&self) -> String {
        format!("{}_f08{}", self.name, if self.has_buffer() { "ts" } else { "" })
    }

    /// Whether one entry point serves both styles.
    fn has_one_entry(&self) -> bool {
        self.is_in(Style::Classic) && !self.has_buffer() && self.parameter_of("detached").is_none()
    }

    /// The name of its entry point in the static library.
    fn fortran_symbol(&self, style: Style) -> String {
        let prefix = if style == Style::Classic || self.has_one_entry() { "f" } else { "f08" };
        format!("muster_{prefix}_{}", self.short_name())
    }
}
