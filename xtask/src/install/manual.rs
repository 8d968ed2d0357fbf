//! Installs pages of `docs` as man pages.

use std::{mem, path::Path};

use anyhow::Result;
use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};

use super::{VERSION, alias, wrappers};
use crate::support::{read, root, write};

struct Page {
    /// Its file in `docs`.
    source: &'static str,
    name: &'static str,
    section: u8,
    summary: &'static str,
}

#[rustfmt::skip]
const PAGES: &[Page] = &[
    Page { source: "mpiexec.md", name: "mpiexec", section: 1, summary: "run an MPI job" },
    Page { source: "mpicc.md", name: "mpicc", section: 1, summary: "compile and link an MPI program" },
    Page { source: "settings.md", name: "muster-settings", section: 7, summary: "the variables that Muster reads" },
    Page { source: "switching.md", name: "muster-switching", section: 7, summary: "move to Muster from Open MPI or MPICH" },
    Page { source: "clusters.md", name: "muster-clusters", section: 7, summary: "run MPI jobs on several hosts" },
    Page { source: "openshmem.md", name: "muster-openshmem", section: 7, summary: "build and run OpenSHMEM programs" },
    Page { source: "failures.md", name: "muster-failures", section: 7, summary: "read the report of an MPI job that failed" },
];

pub fn install(build: &crate::support::build::Build, prefix: &Path) -> Result<()> {
    for page in PAGES {
        let mut text = read(root().join("docs").join(page.source))?;
        let names = match page.name {
            "mpiexec" => super::LAUNCHER_NAMES.to_vec(),
            "mpicc" => {
                text += &format!("\n## Options\n\n```\n{}```\n", wrappers::options());
                wrappers::commands(build, prefix)
            }
            name => vec![name],
        };
        let folder = prefix.join(format!("share/man/man{}", page.section));
        let file = |name| format!("{name}.{}", page.section);
        write(folder.join(file(page.name)), page.roff(&names, &text))?;
        for other in &names[1..] {
            alias(&file(page.name), &folder.join(file(other)))?;
        }
    }
    Ok(())
}

impl Page {
    fn roff(&self, names: &[&str], markdown: &str) -> String {
        let Self { name, section, summary, .. } = self;
        let others = PAGES.iter().filter(|page| page.name != *name).map(Self::reference);
        // Hyphenation and adjusting would distort flags and commands.
        format!(
            ".TH {} {section} \"\" \"Muster {VERSION}\" \"Muster Manual\"\n.nr HY 0\n.nh\n.ad l\n\
             .SH NAME\n{} \\- {summary}\n.SH DESCRIPTION\n{}.SH SEE ALSO\n{}\n",
            name.to_uppercase(),
            escape(&names.join(", ")),
            convert(markdown),
            others.collect::<Vec<_>>().join(", "),
        )
    }

    fn reference(&self) -> String {
        format!("\\fB{}\\fR({})", escape(self.name), self.section)
    }
}

/// Text as roff prints it unchanged, wherever it stands in a line.
fn escape(text: &str) -> String {
    let letter = |letter| match letter {
        '\\' => "\\e".into(),
        '-' => "\\-".into(),
        '.' => "\\&.".into(),
        '\'' => "\\(aq".into(),
        '"' => "\\(dq".into(),
        '`' => "\\(ga".into(),
        '~' => "\\(ti".into(),
        '^' => "\\(ha".into(),
        '\0'..='\x7f' => letter.to_string(),
        _ => format!("\\[u{:04X}]", u32::from(letter)),
    };
    text.chars().map(letter).collect()
}

/// The body of a man page. The title is left out.
fn convert(markdown: &str) -> String {
    let (mut page, mut text, mut link) = (String::new(), String::new(), None);
    let (mut headings, mut cells) = (Vec::new(), Vec::new());
    // The next number of each list that is open.
    let mut lists: Vec<Option<u64>> = Vec::new();
    let mut request = String::from(".PP");
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
        // Ends a paragraph, if one is under way. One more in a list's item stays indented.
        let mut flush = |page: &mut String, text: &mut String, next: &str| {
            if !text.is_empty() {
                *page += &format!("{request}\n{}\n", mem::take(text));
            }
            request = next.into();
        };
        let plain = if lists.is_empty() { ".PP" } else { ".IP" };
        match event {
            Event::Text(words) => text += &escape(&words),
            Event::Code(code) => text += &format!("\\fB{}\\fR", escape(&code)),
            Event::SoftBreak | Event::HardBreak => text += " ",
            Event::Start(Tag::Strong | Tag::Emphasis) => text += "\\fI",
            Event::End(TagEnd::Strong | TagEnd::Emphasis) => text += "\\fR",
            Event::Start(Tag::Link { dest_url, .. }) => {
                link = PAGES.iter().find(|page| dest_url.starts_with(page.source));
            }
            Event::End(TagEnd::Link) => {
                text.extend(link.take().map(|page| format!(" [{}]", page.reference())));
            }
            Event::End(TagEnd::Heading(level)) => match (level, mem::take(&mut text)) {
                (HeadingLevel::H1, _) => {}
                (HeadingLevel::H2, title) => page += &format!(".SH {}\n", capitals(&title)),
                (_, title) => page += &format!(".SS {title}\n"),
            },
            Event::Start(Tag::CodeBlock(_)) | Event::End(TagEnd::Paragraph | TagEnd::Item) => {
                flush(&mut page, &mut text, plain);
            }
            Event::End(TagEnd::CodeBlock) => {
                page += &format!("{plain}\n.RS 4\n.EX\n{}.EE\n.RE\n", mem::take(&mut text));
            }
            Event::Start(Tag::List(first)) => {
                flush(&mut page, &mut text, plain);
                page += if lists.is_empty() { "" } else { ".RS\n" };
                lists.push(first);
            }
            Event::Start(Tag::Item) => {
                let number = lists.last_mut().and_then(|next| next.replace((*next)? + 1));
                let mark = number.map_or("\\(bu".into(), |number| format!("{number}."));
                flush(&mut page, &mut text, &format!(".IP {mark} 3"));
            }
            Event::End(TagEnd::List(_)) => {
                lists.pop();
                page += if lists.is_empty() { "" } else { ".RE\n" };
                flush(&mut page, &mut text, if lists.is_empty() { ".PP" } else { ".IP" });
            }
            Event::End(TagEnd::TableCell) => cells.push(mem::take(&mut text)),
            Event::End(TagEnd::TableHead) => headings = mem::take(&mut cells),
            Event::End(TagEnd::TableRow) => page += &row(&headings, &mem::take(&mut cells)),
            _ => {}
        }
    }
    page
}

/// Capitalises a heading's words, but not its escapes or code.
fn capitals(title: &str) -> String {
    let word = |word: &str| if word.contains('\\') { word.into() } else { word.to_uppercase() };
    title.split(' ').map(word).collect::<Vec<_>>().join(" ")
}

/// A row of a table as a tagged paragraph, because the tables are too wide for a terminal.
fn row(headings: &[String], cells: &[String]) -> String {
    let mut cells: Vec<_> = headings.iter().zip(cells).collect();
    let tag = headings.iter().position(|heading| heading == "Spellings").unwrap_or(0);
    let (_, tag) = cells.remove(tag);
    let is_alone = cells.len() == 1;
    cells.retain(|(_, cell)| !cell.is_empty());
    cells.sort_by_key(|(heading, _)| *heading != "Meaning");
    let lines = cells.iter().map(|(heading, cell)| match is_alone || *heading == "Meaning" {
        true => format!("{cell}\n"),
        false => format!("{heading}: {cell}\n"),
    });
    format!(".TP\n\\&{tag}\n{}", lines.collect::<Vec<_>>().join(".br\n"))
}

#[test]
fn text_stays_text_and_tables_become_tagged_paragraphs() {
    assert_eq!(
        convert("# Title\n## In use\n```\n.so \\x\n```\n1. `-n`\n2. [b](clusters.md#c)\n\nEnd"),
        ".SH IN USE\n.PP\n.RS 4\n.EX\n\\&.so \\ex\n.EE\n.RE\n.IP 1. 3\n\\fB\\-n\\fR\n\
         .IP 2. 3\nb [\\fBmuster\\-clusters\\fR(7)]\n.PP\nEnd\n"
    );
    assert_eq!(
        convert("| Meaning | Spellings | Default |\n|-|-|-|\n| Ranks | n | 1 |\n| Hosts | H | |"),
        ".TP\n\\&n\nRanks\n.br\nDefault: 1\n.TP\n\\&H\nHosts\n"
    );
}
