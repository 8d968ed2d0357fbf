//! Describes an entry point to the hook: how each argument is passed, and what it is for.

use itertools::Itertools;

use super::{
    camel_case,
    functions::{Direction, Form, Function, Parameter},
    kinds::{Shape, Width},
};

/// The roles that go by a parameter's name.
const NAMED: &[(&str, &[&str])] = &[
    ("dest target_rank rank", &["Peer(Out)"]),
    ("source", &["Peer(In)"]),
    ("tag", &["Tag(Out)", "Tag(In)"]),
    ("sendtag", &["Tag(Out)"]),
    ("recvtag", &["Tag(In)"]),
    ("target_count", &["Count(Target)"]),
    ("target_disp", &["TargetDisp"]),
    ("flag", &["Flag"]),
    ("partitions", &["Partitions"]),
    ("base", &["Base"]),
    ("size", &["Size"]),
    ("level", &["Level"]),
];

fn passing(parameter: &Parameter) -> String {
    match (parameter.shape, parameter.width()) {
        (Shape::Handle(_), _) => {
            let way = match (parameter.direction, parameter.array) {
                (Direction::In, false) => "Handle",
                (Direction::Out, false) => "OutHandle",
                (Direction::InOut, false) => "InOutHandle",
                (Direction::Out, true) => return "Word".into(),
                (_, true) => "Handles",
            };
            format!("{way}(Of::{})", camel_case(&parameter.kind))
        }
        (_, Some(width)) if parameter.is_input() => {
            let name = match width {
                Width::Int => "Int",
                Width::Aint => "Word",
                Width::Count | Width::Offset => "Count",
            };
            format!("{name}{}", if parameter.array { "s" } else { "" })
        }
        _ => "Word".into(),
    }
}

/// A buffer goes with the first datatype after it, and with the count and displacements before that.
fn buffer_roles(parameters: &[Parameter], index: usize) -> Vec<(String, usize)> {
    let following = || parameters.iter().enumerate().skip(index + 1);
    let Some((datatype, _)) = following().find(|(_, it)| it.kind == "datatype") else {
        return Vec::new();
    };
    let before = |test: fn(&Parameter) -> bool| {
        following().take_while(|&(at, _)| at < datatype).find(|(_, it)| test(it)).map(|(at, _)| at)
    };
    let parts = [
        ("Buffer", Some(index)),
        ("Count", before(|it| it.kind.ends_with("count"))),
        ("Displacements", before(|it| it.array && it.kind != "count")),
        ("Datatype", Some(datatype)),
    ];
    let is_second = parameters[..index].iter().any(|it| it.shape == Shape::Buffer && it.is_input());
    let sides: &[_] = match parameters[index].direction {
        Direction::In if is_second => &["Compare"],
        Direction::In => &["Out"],
        Direction::Out => &["In"],
        Direction::InOut => &["Out", "In"],
    };
    let role = |(side, (part, at)): (_, (_, Option<usize>))| Some((format!("{part}({side})"), at?));
    sides.iter().cartesian_product(parts).filter_map(role).collect()
}

/// Each role, and the number of the first parameter that has it.
fn roles(parameters: &[Parameter]) -> Vec<(String, usize)> {
    let mut roles = Vec::new();
    for (index, parameter) in parameters.iter().enumerate() {
        let is_output = parameter.direction == Direction::Out;
        let by_kind = match parameter.kind.as_str() {
            "request" if is_output => Some("NewRequest".into()),
            "request" => Some("Requests".into()),
            "comm" | "message" | "group" if is_output => None,
            "comm" | "message" | "group" | "win" | "op" | "root" | "length" | "index"
            | "status" | "assert" | "lock_type" => Some(camel_case(&parameter.kind)),
            _ => None,
        };
        let is_named = |(names, _): &&(&str, _)| names.split(' ').contains(&&*parameter.name);
        let by_name = NAMED.iter().filter(is_named).flat_map(|(_, roles)| roles.iter());
        roles.extend(by_name.map(|&role| role.into()).chain(by_kind).map(|role| (role, index)));
        if parameter.shape == Shape::Buffer {
            roles.extend(buffer_roles(parameters, index));
        }
    }
    if parameters.iter().any(|it| it.kind == "target_disp") {
        let last = parameters.iter().rposition(|it| it.kind == "datatype");
        roles.extend(last.map(|index| ("Datatype(Target)".into(), index)));
    }
    roles.into_iter().unique_by(|(role, _)| String::clone(role)).collect()
}

/// The line that puts the hook in front of the function `body`.
pub fn stub(function: &Function, body: &str) -> String {
    let Function { name, parameters, .. } = function;
    let makes_request = |it: &Parameter| it.kind == "request" && it.direction == Direction::Out;
    let form = match function.form {
        Some(form) => form,
        None if function.persistent => Form::Persistent,
        None if parameters.iter().any(makes_request) => Form::Nonblocking,
        None => Form::Blocking,
    };
    let mut roles = roles(parameters);
    roles.retain(|(role, _)| function.action.is_some() || role.ends_with("Request"));
    let bodies = match function.buffers {
        true => format!("{body}::<true> | {body}::<false>"),
        false => body.into(),
    };
    format!(
        "hooked!({} = {bodies}, \"{name}\", {}, {form:?}, [{}], [{}]);",
        function.symbol(),
        function.action.as_deref().unwrap_or("Other"),
        parameters.iter().map(passing).join(", "),
        roles.iter().map(|(role, index)| format!("(Role::{role}, {index})")).join(", ")
    )
}
