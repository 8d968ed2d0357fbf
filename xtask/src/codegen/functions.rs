//! Reads `functions.txt`, and expands its twins and forms.

use anyhow::{Context, Result, bail};

use super::{
    kinds::{Shape, Width},
    rows,
};
use crate::support::variants::Abi;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    In,
    Out,
    InOut,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    pub kind: String,
    pub shape: Shape,
    pub direction: Direction,
    pub array: bool,
    /// A call in place does not look at it.
    pub ignorable: bool,
    /// What the brackets of an array hold.
    pub length: String,
    /// Belongs to a large-count function.
    pub large: bool,
}

impl Parameter {
    pub fn parse(word: &str) -> Result<Self> {
        let (ignorable, word) = (word.starts_with('?'), word.trim_start_matches('?'));
        let (direction, word) = match word.split_once('>') {
            Some(("", rest)) => (Direction::Out, rest),
            Some(("<", rest)) => (Direction::InOut, rest),
            _ => (Direction::In, word),
        };
        let (bare, length) = word.split_once('[').unwrap_or((word, ""));
        let (name, kind) = bare.split_once(':').unwrap_or((bare, bare));
        Ok(Self {
            name: name.into(),
            kind: kind.into(),
            shape: Shape::of(kind)?,
            direction,
            array: bare != word,
            ignorable,
            length: length.trim_end_matches(']').into(),
            large: false,
        })
    }

    pub fn is_input(&self) -> bool {
        self.direction == Direction::In
    }

    /// Whether it is a single input, and so passed by value if it is a number or a handle.
    pub fn is_single_input(&self) -> bool {
        self.is_input() && !self.array
    }

    pub fn width(&self) -> Option<Width> {
        match self.shape {
            Shape::Integer(integer) => Some(integer.widths[usize::from(self.large)]),
            _ => None,
        }
    }

    /// The name of a callback's type, less `MPI_`.
    pub fn callback_type(&self) -> String {
        self.kind.replace('+', if self.large { "_c" } else { "" })
    }
}

/// The three forms of a collective.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Blocking,
    Nonblocking,
    Persistent,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Standing {
    #[default]
    Standard,
    Extra,
    Removed,
    Extension,
    MpichExtension,
}

#[derive(Clone, Debug, Default)]
pub struct Function {
    /// The whole C name.
    pub name: String,
    pub chapter: String,
    pub parameters: Vec<Parameter>,
    /// The kind of the result, if that is not an error code.
    pub returns: Option<String>,
    /// The behaviour to call, unless one has this function's own name.
    pub behaviour: String,
    pub form: Option<Form>,
    /// What tools take it for: the name of a `muster_hook::Kind`.
    pub action: Option<String>,
    pub persistent: bool,
    /// Its behaviour has a constant parameter, which says whether its send may be buffered.
    pub buffers: bool,
    pub standing: Standing,
    pub anytime: bool,
    pub no_file: bool,
    pub variadic: bool,
    pub mpi1: bool,
}

impl Function {
    /// The name in lower case, less `MPI_`.
    pub fn short_name(&self) -> String {
        self.name.trim_start_matches("MPI_").to_lowercase()
    }

    /// The name of its entry point in the static library.
    pub fn symbol(&self) -> String {
        format!("muster_{}", self.short_name())
    }

    pub fn is_exported_in(&self, abi: Abi) -> bool {
        self.standing != Standing::MpichExtension || abi == Abi::Mpich
    }

    /// Whether today's standard has it.
    pub fn is_current(&self) -> bool {
        matches!(self.standing, Standing::Standard | Standing::Extra)
    }

    pub fn is_tool(&self) -> bool {
        self.name.starts_with("MPI_T_")
    }

    fn twin(&self, suffix: &str) -> Self {
        let mut twin = Self { name: format!("{}{suffix}", self.name), ..self.clone() };
        twin.parameters.iter_mut().for_each(|parameter| parameter.large = true);
        twin
    }

    fn in_form(&self, form: Form) -> Result<Self> {
        let (name, more): (_, &[_]) = match form {
            Form::Blocking => (self.name.clone(), &[]),
            Form::Nonblocking => (format!("MPI_I{}", self.short_name()), &[">request"]),
            Form::Persistent => (format!("{}_init", self.name), &["info", ">request"]),
        };
        let mut function = Self { name, form: Some(form), ..self.clone() };
        for word in more {
            function.parameters.push(Parameter::parse(word)?);
        }
        Ok(function)
    }
}

/// The functions that one line of the table stands for.
fn expand(chapter: &str, line: &str) -> Result<Vec<Function>> {
    let (name, rest) = line.split_once('(').context("`(` is missing")?;
    let (parameters, flags) = rest.split_once(')').context("`)` is missing")?;
    let prefixed = name.starts_with("MPI") || name.starts_with("OMPI");
    let mut function = Function {
        name: if prefixed { name.into() } else { format!("MPI_{name}") },
        chapter: chapter.into(),
        parameters: parameters.split_whitespace().map(Parameter::parse).collect::<Result<_>>()?,
        standing: if prefixed { Standing::Extra } else { Standing::Standard },
        ..Function::default()
    };
    function.behaviour = function.short_name();

    let (mut suffixes, mut collective) = (Vec::new(), false);
    let mut flags = flags.split_whitespace();
    while let Some(flag) = flags.next() {
        match flag {
            "->" => function.returns = Some(flags.next().context("`->` needs a kind")?.into()),
            "large" => suffixes.push("_c"),
            "large_x" => suffixes.push("_x"),
            "collective" => collective = true,
            "persistent" => function.persistent = true,
            "buffers" => function.buffers = true,
            "anytime" => function.anytime = true,
            "no_file" => function.no_file = true,
            "variadic" => function.variadic = true,
            "extra" => function.standing = Standing::Extra,
            "mpi1" => function.mpi1 = true,
            "removed" => (function.standing, function.mpi1) = (Standing::Removed, true),
            "extension" => function.standing = Standing::Extension,
            "mpich" => function.standing = Standing::MpichExtension,
            _ if flag.starts_with('=') => function.behaviour = flag[1..].into(),
            _ if flag.starts_with('@') => function.action = Some(flag[1..].into()),
            _ => bail!("`{flag}` is not a flag"),
        }
    }

    let mut forms = vec![function.clone()];
    if collective {
        let all = [Form::Blocking, Form::Nonblocking, Form::Persistent];
        forms = all.into_iter().map(|form| function.in_form(form)).collect::<Result<_>>()?;
    }
    let with_twins = |form: &Function| {
        let twins = suffixes.iter().map(|suffix| form.twin(suffix));
        [form.clone()].into_iter().chain(twins).collect::<Vec<_>>()
    };
    Ok(forms.iter().flat_map(with_twins).collect())
}

/// Every function, in the table's order.
pub fn load() -> Result<Vec<Function>> {
    let mut functions = Vec::new();
    for (chapter, lines) in rows("functions.txt")? {
        for line in lines {
            functions.extend(expand(&chapter, &line).with_context(|| format!("in `{line}`"))?);
        }
    }
    Ok(functions)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_has_the_whole_standard_abi() {
        let functions = load().unwrap();
        let standard = functions.iter().filter(|f| f.standing == Standing::Standard);
        assert_eq!(standard.count(), 664);
    }

    #[test]
    fn a_collective_has_three_forms_and_each_a_twin() {
        let forms = expand("c", "Bcast(<>buffer count) large collective").unwrap();
        let names: Vec<_> = forms.iter().map(|form| &form.name[4..]).collect();
        assert_eq!(names, ["Bcast", "Bcast_c", "Ibcast", "Ibcast_c", "Bcast_init", "Bcast_init_c"]);
        assert_eq!(forms[3].parameters[1].width(), Some(Width::Count));
        assert_eq!(forms[4].parameters.len(), 4);
    }
}
