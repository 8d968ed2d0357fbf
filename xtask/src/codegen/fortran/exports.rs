//! The names that each Fortran library exports, as gfortran spells them.

use itertools::{Itertools, iproduct};

use super::Style;
use crate::{
    codegen::{functions::Function, kinds::HANDLES},
    support::variants::Abi,
};

/// Each exported name, and its name in the static library.
#[derive(Default)]
struct Exports(Vec<(String, String)>);

impl Exports {
    fn add(&mut self, name: String, procedure: &str) {
        self.0.push((name, format!("muster_f_{procedure}")));
    }

    /// An external procedure and its profiling twin.
    fn add_twice(&mut self, name: &str, symbol: &str) {
        self.0.extend(["", "p"].map(|p| (format!("{p}{}_", name.to_lowercase()), symbol.into())));
    }

    fn add_callbacks(&mut self) {
        for object in ["", "comm_", "type_", "win_"] {
            let duplicate = if object.is_empty() { "duplicate_integer" } else { "duplicate" };
            for (name, verb) in
                [("dup", duplicate), ("null_copy", "skip"), ("null_delete", "forget")]
            {
                self.add(format!("mpi_{object}{name}_fn_"), verb);
            }
        }
        self.add("mpi_conversion_fn_null_".into(), "nothing");
        self.add_twice("mpi_f_sync_reg", "muster_f_nothing");
    }

    fn add_own_modules(&mut self) {
        self.add("mpi_conversion_fn_null_c_".into(), "nothing");
        self.add_twice("mpi_f_sync_reg_f08ts", "muster_f_nothing");
        self.add("mpi_sizeof_f08ts_".into(), "sizeof");
    }

    /// What MPICH's `mpi` module keeps in its library, under the names of versions 4 and 5.
    fn add_mpich_module(&mut self) {
        let sizes = [
            (1, "ch ch1 i1"),
            (2, "i2"),
            (4, "i i4 l l4 r r4"),
            (8, "d i8 r8 cx cx8"),
            (16, "cx16"),
        ];
        for (size, types) in sizes {
            for (name, rank) in iproduct!(types.split(' '), ["", "v"]) {
                self.add(
                    format!("__mpi_sizeofs_MOD_mpi_sizeof_{name}{rank}"),
                    &format!("size{size}"),
                );
            }
        }
        for (kind, _) in HANDLES {
            self.add(format!("__mpi_constants_MOD_{kind}eq"), "equal");
            self.add(format!("__mpi_constants_MOD_{kind}neq"), "unequal");
        }
        self.add("mpirinitf_".into(), "nothing");
    }

    fn add_open_mpi_module(&mut self) {
        let sizes = [
            (1, "character int8"),
            (2, "int16"),
            (4, "int32 logical real32"),
            (8, "int64 real64 complex32"),
            (16, "real128 complex64"),
            (32, "complex128"),
        ];
        let ranks = (1..=15).map(|rank| format!("r{rank}")).chain(["scalar".into()]).collect_vec();
        for (size, types) in sizes {
            for (name, rank) in iproduct!(types.split(' '), &ranks) {
                self.add_twice(
                    &format!("mpi_sizeof_{name}_{rank}"),
                    &format!("muster_f_size{size}"),
                );
            }
        }
        for (kind, _) in HANDLES {
            self.add(format!("__mpi_types_MOD_ompi_{kind}_op_eq"), "equal");
            self.add(format!("__mpi_types_MOD_ompi_{kind}_op_ne"), "unequal");
        }
    }
}

/// Each exported procedure, and its name in the static library, for programs that were compiled
/// with the modules of `modules`' owner. The standard ABI stands for Muster's own, in any ABI.
pub fn procedures(modules: Abi, functions: &[Function]) -> Vec<(String, String)> {
    let mut exports = Exports::default();
    for function in functions.iter().filter(|function| function.is_in(Style::Classic)) {
        let symbol = function.fortran_symbol(Style::Classic);
        exports.add_twice(&function.name, &symbol);
        if function.parameter_of("address").is_some() {
            exports.add_twice(&format!("{}_cptr", function.name), &symbol);
        }
    }
    for function in functions.iter().filter(|function| function.is_in(Style::F08)) {
        match modules {
            Abi::Standard if function.is_interoperable() => {
                let export = |p| {
                    (format!("{p}{}", function.f08_name()), function.fortran_symbol(Style::F08))
                };
                exports.0.extend(["", "P"].map(export));
            }
            Abi::Standard => {
                exports.add_twice(&function.f08_name(), &function.fortran_symbol(Style::F08))
            }
            Abi::Mpich => exports.add_twice(&function.f08_name(), "muster_f_foreign"),
            Abi::OpenMpi => {
                exports.add_twice(&format!("{}_f08", function.name), "muster_f_foreign")
            }
        }
    }
    exports.add_callbacks();
    match modules {
        Abi::Standard => exports.add_own_modules(),
        Abi::Mpich => exports.add_mpich_module(),
        Abi::OpenMpi => exports.add_open_mpi_module(),
    }
    exports.0
}
