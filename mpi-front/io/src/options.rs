//! How a file is opened and tuned.

use muster_engine::{Error, ErrorClass, Result};

/// The standard's access mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mode {
    /// Allow reading.
    pub read: bool,
    /// Allow writing.
    pub write: bool,
    /// Create the file if it is missing.
    pub create: bool,
    /// With `create`, fail if the file exists.
    pub exclusive: bool,
    /// Start the file pointers at the end.
    pub append: bool,
    /// Allow access only through the shared file pointer.
    pub sequential: bool,
    /// Remove the file when it is closed.
    pub delete_on_close: bool,
}

impl Mode {
    pub(crate) fn check(self) -> Result<()> {
        let fault = if !self.read && !self.write {
            "needs exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR"
        } else if !self.write && (self.create || self.exclusive) {
            "cannot combine MPI_MODE_RDONLY with MPI_MODE_CREATE or MPI_MODE_EXCL"
        } else if self.read && self.write && self.sequential {
            "cannot combine MPI_MODE_RDWR with MPI_MODE_SEQUENTIAL"
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorClass::Amode, format!("the access mode {fault}")))
    }

    pub(crate) fn bits(self) -> u64 {
        let Self { read, write, create, exclusive, append, sequential, delete_on_close } = self;
        let flags = [read, write, create, exclusive, append, sequential, delete_on_close];
        flags.into_iter().fold(0, |bits, flag| bits << 1 | u64::from(flag))
    }
}

/// The hints that a file obeys. Where ranks disagree about collective buffering, the first decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hints {
    pub(crate) collective_buffering: bool,
    pub(crate) buffer_size: u32,
    pub(crate) aggregators: Option<u32>,
    pub(crate) permissions: u32,
    pub(crate) mapping: bool,
    /// `None` leaves it to the type of the file system.
    pub(crate) coherent: Option<bool>,
}

impl Default for Hints {
    fn default() -> Self {
        Self {
            collective_buffering: true,
            buffer_size: 1 << 20,
            aggregators: None,
            permissions: 0o666,
            mapping: true,
            coherent: None,
        }
    }
}

impl Hints {
    /// Takes a hint. One with an unknown key or a senseless value is ignored, as the standard allows.
    pub fn set(&mut self, key: &str, value: &str) {
        let value = value.trim();
        let flag = value.parse().ok();
        let number = value.parse::<u64>().ok().filter(|&number| number > 0);
        match (key, flag, number.map(|number| number.min(1 << 30) as u32)) {
            ("collective_buffering", Some(flag), _) => self.collective_buffering = flag,
            ("muster_file_mapping", Some(flag), _) => self.mapping = flag,
            ("cb_buffer_size", _, Some(bytes)) => self.buffer_size = bytes,
            ("cb_nodes", _, Some(ranks)) => self.aggregators = Some(ranks),
            ("muster_file_coherent", Some(flag), _) => self.coherent = Some(flag),
            ("file_perm", ..) => {
                self.permissions =
                    u32::from_str_radix(value, 8).unwrap_or(self.permissions) & 0o7777;
            }
            _ => {}
        }
    }

    /// The key and value of every hint that has one.
    pub fn entries(&self) -> impl Iterator<Item = (&'static str, String)> + use<> {
        [
            ("collective_buffering", Some(self.collective_buffering.to_string())),
            ("cb_buffer_size", Some(self.buffer_size.to_string())),
            ("cb_nodes", self.aggregators.map(|count| count.to_string())),
            ("file_perm", Some(format!("{:04o}", self.permissions))),
            ("muster_file_mapping", Some(self.mapping.to_string())),
            ("muster_file_coherent", self.coherent.map(|flag| flag.to_string())),
        ]
        .into_iter()
        .filter_map(|(key, value)| Some((key, value?)))
    }
}
