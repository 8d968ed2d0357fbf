//! Writes the trace, and leaves room on the disk for the job.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use crate::output;
use crate::report::words;

/// The trace leaves free this part of its own size.
const SPARE_PART: u64 = 8;

pub struct TraceFile {
    path: PathBuf,
    file: File,
    length: u64,
    /// Two lengths at which whole packets end. The first leaves the spare part of the second.
    checkpoints: [u64; 2],
    error: Option<io::Error>,
}

impl TraceFile {
    pub fn new(path: PathBuf, file: File) -> Self {
        Self { path, file, length: 0, checkpoints: [0; 2], error: None }
    }

    /// Takes whole packets. False once the trace has ended.
    pub fn append(&mut self, packets: &[u8]) -> bool {
        if self.error.is_none() {
            self.error = self.write(packets).err();
        }
        self.error.is_none()
    }

    fn write(&mut self, packets: &[u8]) -> io::Result<()> {
        let length = self.length + packets.len() as u64;
        if let Ok(disk) = rustix::fs::fstatvfs(&self.file)
            && disk.f_blocks > 0
            && disk.f_bavail.saturating_mul(disk.f_frsize)
                < packets.len() as u64 + length / SPARE_PART
        {
            return Err(io::Error::other("the disk is nearly full"));
        }
        if let Err(error) = self.file.write_all(packets) {
            // A quota does not show in the free space, so some is given back.
            self.length = self.checkpoints[0];
            _ = self.file.set_len(self.length);
            return Err(error);
        }
        self.length = length;
        if length - length / SPARE_PART > self.checkpoints[1] {
            self.checkpoints = [self.checkpoints[1], length];
        }
        Ok(())
    }

    /// A line for the terminal.
    pub fn outcome(&self) -> String {
        let size = words::bytes(self.length);
        match &self.error {
            None => format!("The trace is {} ({size})", self.path.display()),
            Some(error) => {
                format!(
                    "The trace stops early, after {size}: {}",
                    output::cannot_write(&self.path, error)
                )
            }
        }
    }
}
