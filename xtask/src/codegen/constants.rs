//! Reads `constants.txt` and `handles.txt`.

use anyhow::{Context, Result, bail};

use super::rows;
use crate::support::variants::Abi;

#[derive(Clone, Copy)]
pub struct Value {
    pub number: i64,
    /// False if Muster chose it.
    pub official: bool,
}

impl Value {
    pub(super) fn parse(word: &str) -> Result<Self> {
        let digits = word.trim_matches(['(', ')']);
        let number = match digits.strip_prefix("0x") {
            Some(hex) => i64::from_str_radix(hex, 16),
            None => digits.parse(),
        };
        let number = number.with_context(|| format!("`{word}` is not a number"))?;
        Ok(Self { number, official: digits == word })
    }
}

pub struct Constant {
    pub name: String,
    values: [Value; 3],
}

impl Constant {
    pub fn value(&self, abi: Abi) -> Value {
        self.values[abi as usize]
    }
}

pub struct Family {
    pub name: String,
    pub bits: bool,
    /// The column that behaviours see.
    pub inner: Abi,
    pub members: Vec<Constant>,
}

pub struct Handle {
    /// `MPI_` or `MPIX_`.
    pub prefix: &'static str,
    pub name: String,
    pub standard: Value,
    pub mpich: Option<i64>,
    /// The exported object, and the Fortran value.
    pub open_mpi: Option<(String, i64)>,
}

impl Handle {
    pub fn c_name(&self) -> String {
        format!("{}{}", self.prefix, self.name)
    }

    /// Its value in Fortran, if the ABI has it. Muster numbers those of the standard that a peer
    /// lacks, as `abi/handle.rs` does.
    pub fn integer(&self, abi: Abi) -> Option<i64> {
        let is_mpi_1 = matches!(&*self.name, "LB" | "UB");
        let own = (self.standard.official || is_mpi_1).then_some(self.standard.number);
        match abi {
            Abi::Standard => own,
            Abi::Mpich => self.mpich.or(own.map(|id| 0xc000_0000 | id)),
            Abi::OpenMpi => self.open_mpi.as_ref().map(|(_, value)| *value).or(own),
        }
    }
}

pub struct HandleKind {
    pub name: String,
    pub open_mpi_size: usize,
    /// The null handle comes first.
    pub members: Vec<Handle>,
    pub synonyms: Vec<(String, String)>,
}

pub struct Constants {
    pub families: Vec<Family>,
    pub kinds: Vec<HandleKind>,
}

impl Constants {
    pub fn load() -> Result<Self> {
        Ok(Self {
            families: rows("constants.txt")?.into_iter().map(family).collect::<Result<_>>()?,
            kinds: rows("handles.txt")?.into_iter().map(handle_kind).collect::<Result<_>>()?,
        })
    }

    pub fn integers(&self) -> impl Iterator<Item = &Constant> {
        self.families.iter().flat_map(|family| &family.members)
    }

    pub fn handles(&self) -> impl Iterator<Item = (&HandleKind, &Handle)> {
        self.kinds.iter().flat_map(|kind| kind.members.iter().map(move |handle| (kind, handle)))
    }
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

fn family((heading, lines): (String, Vec<String>)) -> Result<Family> {
    let (name, mark) = heading.split_once(' ').unwrap_or((&heading, ""));
    let constant = |line: &String| {
        let [name, standard, mpich, open_mpi] = words(line)[..] else {
            bail!("`{line}` needs four columns");
        };
        let values = [Value::parse(standard)?, Value::parse(mpich)?, Value::parse(open_mpi)?];
        Ok(Constant { name: name.into(), values })
    };
    Ok(Family {
        name: name.into(),
        bits: mark == "bits",
        inner: if mark == "as_mpich" { Abi::Mpich } else { Abi::Standard },
        members: lines.iter().map(constant).collect::<Result<_>>()?,
    })
}

fn handle_kind((heading, lines): (String, Vec<String>)) -> Result<HandleKind> {
    let (name, size) = heading.split_once(' ').context("a kind of handle needs a size")?;
    let (mut members, mut synonyms) = (Vec::new(), Vec::new());
    let number = |word| (word != "-").then(|| Value::parse(word).map(|v| v.number)).transpose();
    for line in &lines {
        match words(line)[..] {
            [name, "=", other] => synonyms.push((name.into(), other.into())),
            [name, standard, mpich, object, fortran] => members.push(Handle {
                prefix: if name.starts_with("MPIX_") { "MPIX_" } else { "MPI_" },
                name: name.trim_start_matches("MPIX_").into(),
                standard: Value::parse(standard)?,
                mpich: number(mpich)?,
                open_mpi: number(fortran)?.map(|value| (object.into(), value)),
            }),
            _ => bail!("`{line}` needs five columns"),
        }
    }
    Ok(HandleKind { name: name.into(), open_mpi_size: size.parse()?, members, synonyms })
}
