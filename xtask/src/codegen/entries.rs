//! Writes the entry points: each converts its arguments and calls a behaviour.

use anyhow::{Context, Result};
use itertools::Itertools;

use super::{
    behaviours::Behaviours,
    functions::{Direction, Form, Function, Parameter},
    hook,
    kinds::{Shape, Width},
};

fn rust_integer(width: Width) -> &'static str {
    match width {
        Width::Int => "i32",
        Width::Aint => "isize",
        Width::Count | Width::Offset => "i64",
    }
}

/// The type in which C passes the argument.
pub fn raw_type(parameter: &Parameter) -> &'static str {
    match (parameter.shape, parameter.width()) {
        (_, Some(width)) if parameter.is_single_input() => rust_integer(width),
        (Shape::Handle(_), _) if parameter.is_single_input() => "RawHandle",
        _ => "Pointer",
    }
}

pub fn raw_result(function: &Function) -> &'static str {
    match function.returns.as_deref() {
        None | Some("int") => "i32",
        Some("double") => "f64",
        Some("aint") => "isize",
        Some(_) => "RawHandle",
    }
}

/// The expression that wraps the raw argument.
fn wrapped(parameter: &Parameter) -> String {
    let Parameter { name, shape, direction, array, large, .. } = parameter;
    let input = parameter.is_input();
    let by_direction = |names: [&str; 2]| names[usize::from(!input)].to_owned();
    let wrapper = match *shape {
        Shape::Integer(_) if *array => by_direction(["Ints", "OutInts"]),
        Shape::Integer(_) => by_direction(["Int", "Out"]),
        Shape::Handle(object) => match (direction, array) {
            (Direction::In, false) => format!("Handle::<{object}>"),
            (Direction::Out, false) => format!("OutHandle::<{object}>"),
            (Direction::InOut, false) => format!("InOutHandle::<{object}>"),
            (Direction::Out, true) => format!("OutHandles::<{object}>"),
            (_, true) => format!("Handles::<{object}>"),
        },
        Shape::ToolHandle if input => return format!("tool_handle({name})"),
        Shape::ToolHandle => "Out".into(),
        Shape::Buffer | Shape::State | Shape::Pointer(_) => "Address".into(),
        Shape::Address => "OutAddress".into(),
        Shape::Attribute if input => return format!("Attribute::new({name})"),
        Shape::Attribute => "OutAttribute".into(),
        Shape::Text(_) => by_direction(["Text", "OutText"]),
        Shape::Argv | Shape::Commands => "Texts".into(),
        Shape::Argvs => "TextLists".into(),
        Shape::Status if *array => "OutStatuses".into(),
        Shape::Status if *direction == Direction::Out => "OutStatus".into(),
        Shape::Status => "GivenStatus".into(),
        Shape::Callback => "Callback".into(),
    };
    let kind = match shape {
        Shape::Integer(integer) => integer.name.to_uppercase(),
        Shape::ToolHandle => "AINT".into(),
        _ => "INT".into(),
    };
    let limit = match shape {
        Shape::Text(Some(limit)) if !input => format!(".limited(Limit::{limit})"),
        _ => String::new(),
    };
    format!("{wrapper}::new({name}, &Param(\"{name}\", &kind::{kind}, {large})){limit}")
}

/// The object whose error handler gets this function's errors.
fn blame(function: &Function) -> String {
    if function.is_tool() {
        return "Blame::Tool".into();
    }
    if function.no_file {
        return "Blame::NoFile".into();
    }
    let owner = |parameter: &Parameter| {
        let (Shape::Handle(object), name) = (parameter.shape, &parameter.name) else { return None };
        let has_handler = matches!(object, "Communicator" | "Window" | "File" | "Session");
        match parameter.direction {
            _ if parameter.array => None,
            Direction::In if has_handler || object == "Errhandler" => {
                Some(format!("Blame::{object}({name})"))
            }
            Direction::InOut if has_handler => {
                Some(format!("Blame::{object}(unsafe {{ RawHandle::behind({name}) }})"))
            }
            _ => None,
        }
    };
    function.parameters.iter().find_map(owner).unwrap_or_else(|| "Blame::Nobody".into())
}

/// The call of a behaviour that can fail.
fn checked_call(function: &Function, behaviour: &str) -> String {
    let argument = |(index, parameter)| match &function.parameters[..=index] {
        [.., count, datatype]
            if function.chapter == "p2p"
                && count.kind == "count"
                && datatype.kind == "datatype" =>
        {
            format!("{}.of_message({} == 0).take()?", wrapped(parameter), count.name)
        }
        _ => format!("{}.take()?", wrapped(parameter)),
    };
    let mut arguments: Vec<_> = function.parameters.iter().enumerate().map(argument).collect();
    if let Some(form) = function.form {
        let form = match form {
            Form::Blocking => "Form::Blocking".into(),
            Form::Nonblocking => {
                format!("Form::Nonblocking({})", arguments.split_off(arguments.len() - 1)[0])
            }
            Form::Persistent => {
                format!("Form::persistent({})", arguments.split_off(arguments.len() - 2).join(", "))
            }
        };
        arguments.push(form);
    }
    let arguments = arguments.iter().map(|argument| format!("\n            {argument},")).join("");
    format!("{behaviour}({arguments}\n        )")
}

/// The call of a behaviour that returns a value.
fn plain_call(function: &Function, behaviour: &str, returns: &str) -> String {
    let argument = |parameter: &Parameter| match parameter.shape {
        Shape::Handle(_) => format!("unsafe {{ {} }}", wrapped(parameter)),
        _ => parameter.name.clone(),
    };
    let arguments = function.parameters.iter().map(argument).join(", ");
    match Shape::of(returns) {
        Ok(Shape::Handle(object)) => format!("{behaviour}::<{object}>({arguments})"),
        _ => format!("{behaviour}({arguments})"),
    }
}

fn entry(function: &Function, behaviour: &str) -> String {
    let name = &function.name;
    let running = if function.anytime || function.is_tool() { "" } else { "running()?;\n        " };
    let (constant, generics) =
        if function.buffers { ("::<BUFFERS>", "<const BUFFERS: bool>") } else { ("", "") };
    let behaviour = &format!("{behaviour}{constant}");
    let body = match &function.returns {
        Some(returns) => plain_call(function, behaviour, returns),
        None => format!(
            "enter(&\"{name}\", {}, || unsafe {{\n        {running}{}\n    }})",
            blame(function),
            checked_call(function, behaviour)
        ),
    };
    let parameters =
        function.parameters.iter().map(|p| format!("{}: {}", p.name, raw_type(p))).join(", ");
    let is_hooked =
        function.returns.is_none() && !function.is_tool() && function.chapter != "conversion";
    // In its stub's section, the body follows the stub, and one symbol can cover both.
    let section =
        format!("\n#[unsafe(link_section = crate::os::section!(\"{}\"))]", function.symbol());
    let (export, symbol) = match is_hooked {
        true => (hook::stub(function, &function.short_name()) + &section, function.short_name()),
        false => ("#[unsafe(no_mangle)]".into(), function.symbol()),
    };
    format!(
        "\n{export}\nunsafe extern \"C-unwind\" fn {symbol}{generics}({parameters}) -> {} {{\n    {body}\n}}\n",
        raw_result(function)
    )
}

/// The module for one chapter.
pub fn chapter(functions: &[&Function], behaviours: &Behaviours) -> Result<String> {
    let mut text = "use crate::entry::glue::*;\n".to_owned();
    for function in functions {
        let missing =
            || format!("{} needs a `pub fn {}` under calls/", function.name, function.behaviour);
        text += &entry(function, behaviours.of(function).with_context(missing)?);
    }
    Ok(text)
}
