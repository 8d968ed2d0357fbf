//! The specification's environment variables.

use muster_engine::Result;

use crate::{VERSION, invalid};

const HELP: &str = "\
SHMEM_VERSION         if set, the library's version is printed at the start
SHMEM_INFO            if set, so is this text
SHMEM_SYMMETRIC_SIZE  the least by which the heap grows, such as 512M; it needs no setting
SHMEM_DEBUG           if set, PE 0 says how symmetric memory is laid out
The older names that begin with SMA_ work too.";

pub struct Environment {
    pub symmetric_size: u64,
    pub debug: bool,
}

/// The variable's name and value.
fn variable(ending: &str) -> Option<(String, String)> {
    ["SHMEM_", "SMA_"].into_iter().map(|start| format!("{start}{ending}")).find_map(|name| {
        std::env::var_os(&name).map(|value| (name, value.to_string_lossy().into_owned()))
    })
}

impl Environment {
    /// The PE that `is_first` prints what the variables ask for.
    pub fn read(is_first: bool) -> Result<Self> {
        let is_set = |ending| is_first && variable(ending).is_some();
        if is_set("VERSION") || is_set("INFO") {
            let [major, minor] = VERSION;
            eprintln!("Muster {}, OpenSHMEM {major}.{minor}", env!("CARGO_PKG_VERSION"));
        }
        if is_set("INFO") {
            eprintln!("{HELP}");
        }
        let size = variable("SYMMETRIC_SIZE").filter(|(_, value)| !value.trim().is_empty());
        let symmetric_size = size.map_or(Ok(0), |(name, value)| {
            parse_size(&value).ok_or_else(|| {
                invalid(format_args!("{name} is {value:?}, but must be a size such as 1.5G"))
            })
        })?;
        Ok(Self { symmetric_size, debug: is_set("DEBUG") })
    }
}

/// As the specification says, whatever follows the multiplier is ignored.
fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim();
    let (number, rest) =
        text.split_at(text.find(|it| "kKmMgGtT".contains(it)).unwrap_or(text.len()));
    let power = rest.chars().next().and_then(|it| "kmgt".find(it.to_ascii_lowercase()));
    let factor = 1024_f64.powi(power.map_or(0, |power| power as i32 + 1));
    let bytes = number.trim_end().parse::<f64>().ok()? * factor;
    (bytes.is_finite() && bytes >= 0.0).then(|| bytes.ceil() as u64)
}

#[test]
fn sizes_are_read_as_the_specification_says() {
    let sizes = ["20m", "3.1M", "20kk", ".5m", " 1 GB\r", "4096", "1e3"].map(parse_size);
    let bytes = [20 << 20, 3_250_586, 20 << 10, 1 << 19, 1 << 30, 4096, 1000];
    assert_eq!(sizes, bytes.map(Some));
    assert_eq!(["big", "-1", "1x", "M", "inf"].map(parse_size), [None; 5]);
}
