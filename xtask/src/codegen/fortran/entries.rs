//! Writes Fortran's entry points: each converts its arguments and calls the C function.

use itertools::Itertools;

use super::Style;
use crate::codegen::{
    camel_case,
    entries::{raw_result, raw_type},
    functions::{Direction, Function, Parameter, Standing},
    kinds::{HANDLES, Shape, Width},
};

struct Entry<'a> {
    function: &'a Function,
    style: Style,
}

impl Entry<'_> {
    /// Whether only the root's arguments describe programs to spawn.
    fn spawns(&self) -> bool {
        self.function.parameter_of("errcode").is_some()
    }

    /// The expression for the length of the array at `index`.
    fn length(&self, index: usize) -> String {
        let parameters = &self.function.parameters;
        let name = match &parameters[index] {
            Parameter { shape: Shape::Commands | Shape::Argvs, .. } => "count",
            Parameter { array: false, .. } => return "1".into(),
            Parameter { length, .. } => length,
        };
        match parameters.iter().find(|parameter| parameter.name == name) {
            Some(_) if self.spawns() => format!("if is_root {{ {name}.into() }} else {{ 0 }}"),
            Some(count) if count.width() == Some(Width::Int) => format!("{name}.into()"),
            Some(_) => name.into(),
            None => {
                let buffer = parameters[..index].iter().rfind(|other| other.shape == Shape::Buffer);
                let buffer = buffer.expect("such an array describes a buffer");
                format!("{name}(comm, {})", buffer.name)
            }
        }
    }

    /// The expression for an input that C takes by value.
    fn by_value(&self, parameter: &Parameter) -> Option<String> {
        let Parameter { name, kind, .. } = parameter;
        let word = if self.function.mpi1 { "i32" } else { "isize" };
        Some(match parameter.shape {
            _ if !parameter.is_single_input() || !parameter.is_in_fortran() => return None,
            Shape::Integer(_) if kind == "keyval" => format!("c_keyval(value({name}))"),
            Shape::Integer(_) if kind == "text_length" => format!("text_length({name})"),
            Shape::Integer(_) if self.is_narrow(parameter) => {
                format!("value::<i32>({name}) as isize")
            }
            Shape::Integer(_) => format!("value::<{}>({name})", raw_type(parameter)),
            Shape::Handle(_) => format!("handle({}, {name})", kind.to_uppercase()),
            Shape::State | Shape::Attribute => format!("value::<{word}>({name}) as Pointer"),
            _ => return None,
        })
    }

    fn is_narrow(&self, parameter: &Parameter) -> bool {
        self.function.mpi1
            && (parameter.width() == Some(Width::Aint) || parameter.shape == Shape::Attribute)
    }

    /// The expression that is passed to C for the parameter at `index`.
    fn argument(&self, index: usize) -> String {
        let parameter = &self.function.parameters[index];
        let Parameter { name, kind, direction, .. } = parameter;
        let temporary = match (parameter.shape, kind.as_str()) {
            (_, "argc") => return "0".into(),
            _ if !parameter.is_in_fortran() => return "std::ptr::null_mut()".into(),
            _ if self.by_value(parameter).is_some() => return name.clone(),
            (Shape::Buffer, _) => return format!("c_buffer({name})"),
            (Shape::Status, _) | (_, "f_status" | "f08_status") => {
                return format!("c_status({name})");
            }
            (Shape::Callback, _) => return format!("c_callback({name})"),
            (_, "weight") => return format!("c_weights({name})"),
            (_, "errcode") => return format!("c_errcodes({name})"),
            _ if self.is_narrow(parameter) && parameter.array => {
                return format!("widened({name}, {}).as_mut_ptr().cast()", self.length(index));
            }
            _ if self.is_narrow(parameter) => format!("Narrowed::new({name})"),
            (_, "index") => format!("Indices::new({name}, {})", self.length(index)),
            (_, "text_length") => format!("TextLength::new({name})"),
            (_, "detached") if self.style == Style::F08 => format!("Detached::new(Some({name}))"),
            (_, "detached") => "Detached::new(None)".into(),
            (Shape::Handle(_), _) => {
                let constructor = match direction {
                    Direction::In => "input",
                    Direction::Out => "output",
                    Direction::InOut => "in_out",
                };
                let (kind, length) = (kind.to_uppercase(), self.length(index));
                format!("Handles::{constructor}({kind}, {name}, {length})")
            }
            (Shape::Text(_), _) if !parameter.is_input() => {
                format!("OutText::new({name}, {name}_length)")
            }
            (_, "object_name") => format!("Text::name({name}, {name}_length)"),
            (Shape::Text(_), _) => format!("Text::new({name}, {name}_length)"),
            (Shape::Argv, _) => format!("arguments({name}, {name}_length, 1, is_root)"),
            (Shape::Commands, _) => {
                format!("commands({name}, {name}_length, {})", self.length(index))
            }
            (Shape::Argvs, _) => {
                format!("argument_lists({name}, {name}_length, {})", self.length(index))
            }
            _ => return name.clone(),
        };
        format!("{temporary}.pointer()")
    }

    /// The statement that turns the descriptor at `index` into an address.
    fn section(&self, index: usize) -> String {
        let parameters = &self.function.parameters;
        let Parameter { name, kind, .. } = &parameters[index];
        let role = format!("Role(\"{name}\", {})", !parameters[index].is_input());
        let shares = self.function.form.is_some()
            || index > 0 && parameters[index - 1].shape == Shape::Buffer;
        match (kind.as_str(), &parameters[index + 1..]) {
            ("location", _) => format!("let {name} = Descriptor::base({name});"),
            ("buffer", [count, datatype, ..])
                if !shares && count.kind == "count" && datatype.kind == "datatype" =>
            {
                let rest = format!("{}, {}", count.name, datatype.name);
                format!("let ({name}, {rest}) = sections.items({name}, {role}, {rest});")
            }
            _ => format!("let {name} = sections.{kind}({name}, {role});"),
        }
    }

    /// Adds what the buffers of `mpi_f08` need before `call`, and around it.
    fn with_sections(&self, statements: &mut Vec<String>, call: String) -> String {
        let Self { function, .. } = self;
        let buffers = function.parameters.iter().positions(|p| p.shape == Shape::Buffer);
        let buffers = buffers.map(|index| self.section(index)).collect_vec();
        if !buffers.iter().any(|statement| statement.contains("sections.")) {
            statements.extend(buffers);
            return call;
        }
        let end = match function.parameter_of("request") {
            Some(request) => format!("Request({})", request.name),
            None if function.ends_later() => "Later".into(),
            None => "Return".into(),
        };
        let descriptor = if function.is_interoperable() { "Interoperable" } else { "Native" };
        let has_handler = |p: &&Parameter| {
            p.is_single_input() && matches!(&*p.kind, "comm" | "win" | "file" | "session")
        };
        let owner = function.parameters.iter().find(has_handler);
        let owner =
            owner.map_or("(0, 0)".into(), |p| format!("(b'{:.1}', value({}))", p.kind, p.name));
        statements.insert(
            0,
            format!("let (mut sections, owner) = (Sections::new(Descriptor::{descriptor}, End::{end}), {owner});"),
        );
        statements.extend(buffers);
        format!("sections.call(&\"{}\", owner, || {call})", function.name)
    }

    fn body(&self) -> Vec<String> {
        let Self { function, style } = *self;
        let read = |p: &Parameter| Some(format!("let {} = {};", p.name, self.by_value(p)?));
        let mut statements = function.parameters.iter().filter_map(read).collect_vec();
        if self.spawns() {
            statements.push("let is_root = is_root(comm, root);".into());
        }
        let arguments = (0..function.parameters.len()).map(|index| self.argument(index)).join(", ");
        let mut call = format!("c!({0}, P{0})({arguments})", function.name);
        if function.parameters.iter().any(|p| matches!(p.shape, Shape::Callback | Shape::Attribute))
        {
            let language = if function.mpi1 { "OldFortran" } else { "Fortran" };
            call = format!("speaking(Language::{language}, || {call})");
        }
        if style == Style::F08 {
            call = self.with_sections(&mut statements, call);
        }
        statements.push(match function.returns {
            Some(_) => call,
            None if function.has_ierror() => format!("report(ierror, {call});"),
            None => format!("{call};"),
        });
        statements
    }

    fn text(&self) -> String {
        let Self { function, style } = *self;
        let is_unused = |p: &Parameter| p.kind == "detached" && style == Style::Classic;
        let pointers = function
            .fortran_parameters()
            .map(|p| format!("{}{}: Pointer", if is_unused(p) { "_" } else { "" }, p.name));
        let lengths = function.fortran_parameters().filter(|p| p.has_hidden_length());
        let parameters = pointers
            .chain(function.has_ierror().then(|| "ierror: Pointer".into()))
            .chain(lengths.map(|p| format!("{}_length: usize", p.name)))
            .join(", ");
        let result = function.returns.as_ref().map(|_| format!(" -> {}", raw_result(function)));
        format!(
            "\n#[unsafe(no_mangle)]\nunsafe extern \"C-unwind\" fn {}({parameters}){} {{ unsafe {{\n    {}\n}}}}\n",
            function.fortran_symbol(style),
            result.unwrap_or_default(),
            self.body().join("\n    ")
        )
    }
}

fn entries(function: &Function) -> String {
    let styles = [Style::Classic, Style::F08].into_iter().filter(|&style| function.is_in(style));
    let styles = styles.unique_by(|&style| function.fortran_symbol(style));
    styles.map(|style| Entry { function, style }.text()).collect()
}

/// `c.rs`: the C functions, and the conversions of each kind of handle.
fn declarations(functions: &[&Function]) -> String {
    let mut text = "use crate::glue::*;\n\n".to_owned();
    for (kind, _) in HANDLES {
        let name = camel_case(if *kind == "datatype" { "type" } else { kind });
        let kind = kind.to_uppercase();
        text +=
            &format!("pub const {kind}: Kind = Kind(PMPI_{name}_fromint, PMPI_{name}_toint);\n");
    }
    text += "\ndeclare! {\n";
    for function in functions {
        let parameters = function.parameters.iter().map(raw_type).join(", ");
        text +=
            &format!("    {0} P{0}({parameters}) -> {1};\n", function.name, raw_result(function));
    }
    text + "}\n"
}

/// The generated modules of the Fortran crate, with their contents.
pub fn modules(functions: &[Function]) -> Vec<(String, String)> {
    let is_bound = |f: &Function| f.is_in(Style::Classic) || f.is_in(Style::F08);
    let converts = |f: &Function| f.chapter == "conversion" && f.standing == Standing::Standard;
    let called = functions.iter().filter(|f| is_bound(f) || converts(f)).collect_vec();
    let mut modules = vec![("c".to_owned(), declarations(&called))];
    let mut index = "pub mod c;\n\n".to_owned();
    for (chapter, functions) in &called.into_iter().chunk_by(|function| &function.chapter) {
        index += &format!("mod {chapter};\n");
        let entries = functions.map(entries).join("");
        modules.push((chapter.clone(), format!("use crate::glue::*;\n{entries}")));
    }
    modules.push(("mod".into(), index));
    modules
}
