//! Reads `shmem.txt`, and spells its rows out as functions.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use crate::codegen::rows;

/// A type, a size, or neither.
#[derive(Clone)]
pub struct Element {
    /// What stands in a name for `@` and for `#`.
    infix: String,
    suffix: String,
    pub c_type: String,
    /// As C expressions.
    pub size: String,
    pub class: String,
    /// Whether it is a type that no other is the same as.
    pub is_distinct: bool,
}

pub struct Function {
    pub name: String,
    pub result: String,
    pub parameters: String,
    /// The behaviour's name, and its arguments.
    pub behaviour: (String, String),
    pub element: Element,
    pub has_context: bool,
    /// The name of the C11 macro that may choose it.
    pub generic: Option<String>,
    /// `shmem` or `shmemx`
    pub header: String,
}

impl Function {
    pub fn prototype(&self, prefix: &str) -> String {
        let gap = if self.result.ends_with('*') { "" } else { " " };
        format!("{}{gap}{prefix}{}({})", self.result, self.name, self.parameters)
    }
}

impl Element {
    fn sized(suffix: &str, size: &str) -> Self {
        let (infix, c_type, class) = (String::new(), "void".into(), "0".into());
        Self { infix, suffix: suffix.into(), c_type, size: size.into(), class, is_distinct: false }
    }

    fn typed(name: &str, c_type: &str, class: &str, is_distinct: bool) -> Self {
        let (infix, size) = (format!("{name}_"), format!("sizeof({c_type})"));
        let (c_type, class) = (c_type.into(), class.into());
        Self { infix, suffix: String::new(), c_type, size, class, is_distinct }
    }

    /// `text`, with this type for each word `T`.
    fn fill(&self, text: &str) -> String {
        let words = text.split_inclusive(|letter: char| !letter.is_alphanumeric() && letter != '_');
        let fill = |word: &str| match word.strip_prefix('T') {
            Some(end) if !end.starts_with(char::is_alphanumeric) => format!("{}{end}", self.c_type),
            _ => word.to_owned(),
        };
        words.map(fill).collect()
    }
}

/// The rows that `row` stands for: the first has the first word of each `<a,b>`, and so on.
fn unrolled(row: &str) -> Result<Vec<String>> {
    let pieces = row.split(['<', '>']).collect_vec();
    let mut lengths = pieces.iter().skip(1).step_by(2).map(|list| list.split(',').count()).dedup();
    let count = lengths.next().unwrap_or(1);
    ensure!(lengths.next().is_none(), "its lists differ in length");
    let nth = |index| {
        let pick = |(place, piece): (usize, &&str)| match place % 2 {
            0 => piece.to_string(),
            _ => piece.split(',').skip(index).take(1).collect(),
        };
        pieces.iter().enumerate().map(pick).collect()
    };
    Ok((0..count).map(nth).collect())
}

/// The elements of each type, size and set.
type Sets = HashMap<String, Vec<Element>>;

fn elements<'a>(sets: &Sets, names: impl Iterator<Item = &'a str>) -> Result<Vec<Element>> {
    let find = |name| sets.get(name).cloned().with_context(|| format!("there is no type {name}"));
    names.map(find).flatten_ok().collect()
}

fn functions_of(row: &str, header: &str, sets: &Sets) -> Result<Vec<Function>> {
    let (forms, prototype, behaviour) =
        row.split('|').map(str::trim).collect_tuple().context("it needs three columns")?;
    let call = |text: &'_ str| {
        let (head, list) = text
            .strip_suffix(')')
            .and_then(|it| it.split_once('('))
            .context("a list is missing")?;
        anyhow::Ok((head.to_owned(), list.to_owned()))
    };
    let ((head, parameters), behaviour) = (call(prototype)?, call(behaviour)?);
    let (result, name) =
        head.split_at(head.rfind([' ', '*']).context("the result is missing")? + 1);
    let (flags, types): (Vec<_>, Vec<_>) =
        forms.split_whitespace().partition(|it| ["ctx", "generic"].contains(it));
    let elements = if types.is_empty() {
        vec![Element::sized("", "1")]
    } else {
        elements(sets, types.into_iter())?
    };
    let contexts = if flags.contains(&"ctx") { &[false, true][..] } else { &[false] };
    let function = |(element, &has_context): (Element, &bool)| {
        let infix = format!("{}{}", if has_context { "ctx_" } else { "" }, element.infix);
        let own = element.fill(&parameters);
        let is_chosen =
            element.is_distinct || element.infix.is_empty() && element.suffix.is_empty();
        Function {
            name: name.replace('@', &infix).replace('#', &element.suffix),
            result: element.fill(result.trim_end()),
            parameters: match has_context {
                true => format!("shmem_ctx_t ctx, {own}").trim_end_matches(", void").into(),
                false => own,
            },
            behaviour: (behaviour.0.clone(), element.fill(&behaviour.1)),
            generic: (flags.contains(&"generic") && is_chosen)
                .then(|| name.replace(['@', '#'], "")),
            header: header.into(),
            element,
            has_context,
        }
    };
    Ok(elements.into_iter().cartesian_product(contexts).map(function).collect())
}

pub fn load() -> Result<Vec<Function>> {
    let (mut sets, mut functions) = (Sets::new(), Vec::new());
    for (heading, lines) in rows("shmem.txt")? {
        for line in lines {
            let cells = line.split('|').map(str::trim).collect_vec();
            let found = match (heading.as_str(), &cells[..]) {
                ("types" | "aliases", [name, c_type, class]) => {
                    vec![Element::typed(name, c_type, class, heading == "types")]
                }
                ("sizes", [name, bytes]) => vec![Element::sized(name, bytes)],
                ("sets", [_, members]) => elements(&sets, members.split(' '))?,
                _ => {
                    let spelt = unrolled(&line).and_then(|rows| {
                        rows.iter()
                            .map(|row| functions_of(row, &heading, &sets))
                            .flatten_ok()
                            .collect::<Result<Vec<_>>>()
                    });
                    functions.extend(spelt.with_context(|| format!("in shmem.txt: {line}"))?);
                    continue;
                }
            };
            sets.insert(cells[0].into(), found);
        }
    }
    Ok(functions)
}

#[test]
fn a_row_becomes_a_function_for_each_word_type_and_context() {
    let sets = Sets::from([("int".into(), vec![Element::typed("int", "int", "'s'", true)])]);
    let rows =
        unrolled("ctx int | <T,void> shmem_@<g,p>(T *x, TEAM t) | <get,put>(&(T){1})").unwrap();
    let functions =
        rows.iter().flat_map(|row| functions_of(row, "shmem", &sets).unwrap()).collect_vec();
    assert_eq!(functions.len(), 4);
    assert_eq!(functions[0].prototype(""), "int shmem_int_g(int *x, TEAM t)");
    assert_eq!(
        functions[3].prototype("p"),
        "void pshmem_ctx_int_p(shmem_ctx_t ctx, int *x, TEAM t)"
    );
    assert_eq!(functions[3].behaviour, ("put".into(), "&(int){1}".into()));
    assert!(unrolled("<a,b> <c>").is_err());
}
