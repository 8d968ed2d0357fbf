//! Writes the interfaces in the `mpi` and `mpi_f08` modules.

use itertools::Itertools;

use super::Style;
use crate::codegen::{
    camel_case,
    functions::{Direction, Function, Parameter},
    kinds::{Shape, Width},
};

#[derive(Clone, Copy)]
struct Interface<'a> {
    function: &'a Function,
    style: Style,
    /// Whether an address that the call sets is a `C_PTR`.
    has_c_pointer: bool,
}

fn integer(width: Width) -> &'static str {
    match width {
        Width::Int => "integer",
        Width::Aint => "integer(MPI_ADDRESS_KIND)",
        Width::Count => "integer(MPI_COUNT_KIND)",
        Width::Offset => "integer(MPI_OFFSET_KIND)",
    }
}

impl Interface<'_> {
    fn is_choice(&self, parameter: &Parameter) -> bool {
        parameter.shape == Shape::Buffer
            || parameter.kind == "detached" && self.style == Style::Classic
    }

    /// A parameter's type, and the dimensions of one value.
    fn type_of(&self, parameter: &Parameter) -> (String, &'static str) {
        let is_f08 = self.style == Style::F08;
        let word = integer(if self.function.mpi1 { Width::Int } else { Width::Aint });
        let name = match (parameter.shape, parameter.kind.as_str()) {
            _ if self.is_choice(parameter) => {
                return ("type(*)".into(), if is_f08 { ".." } else { "*" });
            }
            (_, "logical") => "logical".into(),
            (_, "range") => return ("integer".into(), "3"),
            (Shape::Handle(_), kind) if is_f08 => format!("type(MPI_{})", camel_case(kind)),
            (Shape::Status, _) if is_f08 => "type(MPI_Status)".into(),
            (_, "f08_status") => "type(MPI_Status)".into(),
            (Shape::Status, _) | (_, "f_status") => return ("integer".into(), "MPI_STATUS_SIZE"),
            (Shape::Address, _) if self.has_c_pointer => "type(c_ptr)".into(),
            (Shape::Address | Shape::State | Shape::Attribute, _) => word.into(),
            (Shape::Text(_), _) => "character(len=*)".into(),
            (Shape::Argv | Shape::Commands, _) => return ("character(len=*)".into(), "*"),
            (Shape::Argvs, _) => return ("character(len=*)".into(), "count, *"),
            (Shape::Callback, _) if is_f08 => {
                format!("procedure(MPI_{})", parameter.callback_type())
            }
            (Shape::Callback, _) => "external".into(),
            _ => integer(parameter.width().unwrap_or(Width::Int)).into(),
        };
        (name, "")
    }

    /// `TARGET` tells the optimiser that a later call may use the variable. Outputs that can be
    /// special values, or that a call may leave alone, have no intent.
    fn attributes(&self, parameter: &Parameter) -> &'static str {
        let Self { function, style, .. } = self;
        let is_kept = function.keeps_buffers();
        match (parameter.shape, parameter.direction) {
            (Shape::Buffer, Direction::In) if *style == Style::F08 && !is_kept => ", intent(in)",
            (Shape::Buffer, _) if *style == Style::F08 && is_kept => ", asynchronous, target",
            (Shape::Buffer, _) | (Shape::State, Direction::InOut) => ", target",
            _ if self.is_choice(parameter) => "",
            (Shape::Callback, _) => "",
            (_, Direction::In) => ", intent(in)",
            (Shape::Status | Shape::Text(_) | Shape::Attribute, _) => "",
            _ if parameter.array => "",
            (_, Direction::Out) => ", intent(out)",
            // Some of these, such as the request of MPI_Cancel, may be constants in the program.
            (_, Direction::InOut) => "",
        }
    }

    fn declaration(&self, parameter: &Parameter) -> String {
        let (name, (type_name, inner)) = (&parameter.name, self.type_of(parameter));
        let dimensions = [inner, if parameter.array { "*" } else { "" }];
        let dimensions = match dimensions.iter().filter(|word| !word.is_empty()).join(", ") {
            none if none.is_empty() => none,
            some => format!("({some})"),
        };
        let mut text =
            format!("    {type_name}{} :: {name}{dimensions}\n", self.attributes(parameter));
        if (self.is_choice(parameter) || parameter.ignorable) && self.style == Style::Classic {
            text += &format!("    !GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}\n");
        }
        text
    }

    fn body(&self, name: &str) -> String {
        let Self { function, style, .. } = self;
        let ierror = function.has_ierror().then_some("ierror");
        let names = function.fortran_parameters().map(|p| p.name.as_str()).chain(ierror).join(", ");
        let mut lines: String =
            function.fortran_parameters().map(|p| self.declaration(p)).collect();
        if function.has_ierror() {
            let optional = if *style == Style::F08 { ", optional" } else { "" };
            lines += &format!("    integer{optional}, intent(out) :: ierror\n");
        }
        let unit = if function.returns.is_some() { "function" } else { "subroutine" };
        match function.returns.as_deref() {
            Some("double") => lines += &format!("    real(8) :: {name}\n"),
            Some(_) => lines += &format!("    {} :: {name}\n", integer(Width::Aint)),
            None => {}
        }
        let is_bound = *style == Style::F08 && function.is_interoperable();
        let binding = if is_bound { format!(" bind(C, name=\"{name}\")") } else { String::new() };
        format!("  {unit} {name}({names}){binding}\n    import\n{lines}  end {unit}\n")
    }

    /// What tells it from another procedure with the same generic name.
    fn signature(&self, is_32_bit: bool) -> Vec<String> {
        let address = if is_32_bit { "integer" } else { integer(Width::Count) };
        let data = self.function.fortran_parameters().filter(|p| p.shape != Shape::Callback);
        data.map(|p| self.type_of(p).0.replace(integer(Width::Aint), address)).collect()
    }
}

/// A block for a name and one for its profiling twin. It is generic unless `generic` is empty.
fn blocks(generic: &str, specifics: &[(Interface, String)]) -> String {
    let block = |p: &str| {
        let bodies =
            specifics.iter().map(|(interface, name)| interface.body(&format!("{p}{name}")));
        let head = if generic.is_empty() { String::new() } else { format!(" {p}{generic}") };
        format!("interface{head}\n{}end interface\n", bodies.format(""))
    };
    block("") + &block("P")
}

/// Most are not generic, so that an element can stand for the rest of its array.
pub fn classic(functions: &[Function]) -> String {
    let declared = functions.iter().filter(|f| f.is_in(Style::Classic) && f.is_current());
    let declare = |function: &Function| {
        let plain = Interface { function, style: Style::Classic, has_c_pointer: false };
        let mut specifics = vec![(plain, function.name.clone())];
        if function.parameter_of("address").is_none() {
            return blocks("", &specifics);
        }
        specifics
            .push((Interface { has_c_pointer: true, ..plain }, format!("{}_cptr", function.name)));
        blocks(&function.name, &specifics)
    };
    declared.map(declare).collect()
}

/// A large-count twin shares its generic name. If the compiler could not tell the two apart, it
/// is not needed, unless its callbacks differ: then it keeps its own name.
pub fn f08(functions: &[Function], is_32_bit: bool) -> String {
    let specific = |function| {
        (
            Interface { function, style: Style::F08, has_c_pointer: true },
            Function::f08_name(function),
        )
    };
    let mut text = String::new();
    for function in functions.iter().filter(|f| f.is_in(Style::F08) && !f.name.ends_with("_c")) {
        let mut specifics = vec![specific(function)];
        if let Some(twin) =
            functions.iter().find(|twin| twin.name == format!("{}_c", function.name))
        {
            let large = specific(twin);
            if large.0.signature(is_32_bit) != specifics[0].0.signature(is_32_bit) {
                specifics.push(large);
            } else if twin.parameters.iter().any(|parameter| parameter.shape == Shape::Callback) {
                text += &blocks(&twin.name, &[large]);
            }
        }
        text += &blocks(&function.name, &specifics);
    }
    text
}
