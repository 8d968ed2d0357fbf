//! The directives of the templates of headers and modules.

use itertools::Itertools;

use crate::support::variants::{Abi, Named};

/// A line such as `@ABI mpich openmpi` or `@ABI all` says which ABIs have the lines after it.
pub fn expanded(template: &str, abi: Abi) -> String {
    let (mut text, mut is_kept) = (String::new(), true);
    for line in template.split_inclusive('\n') {
        if let Some(names) = line.strip_prefix("@ABI ") {
            is_kept = names.split_whitespace().any(|name| name == "all" || name == abi.name());
        } else if is_kept {
            text += line;
        }
    }
    unrolled(text)
}

/// Repeats the lines between `@FOR A,B: a,b c,d` and `@END` for each word after the colon.
fn unrolled(mut text: String) -> String {
    while let Some((before, rest)) = text.split_once("@FOR ")
        && let Some((names, rest)) = rest.split_once(": ")
        && let Some((rows, rest)) = rest.split_once('\n')
        && let Some((lines, after)) = rest.split_once("@END\n")
    {
        let fill = |row: &str| {
            let pairs = names.split(',').zip(row.split(','));
            pairs.fold(lines.to_owned(), |lines, (name, word)| {
                lines.replace(&format!("@{name}@"), word)
            })
        };
        text = format!("{before}{}{after}", rows.split(' ').map(fill).format(""));
    }
    text
}
