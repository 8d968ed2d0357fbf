//! The values of `--output` and `--display`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Parser;
use super::directives::complete;

impl Parser<'_> {
    pub(super) fn output(&mut self) -> Result<(), String> {
        let text = self.text()?;
        let names = "tag tag-detailed tag-fullname rank timestamp xml merge-stderr-to-stdout directory \
                     filename copy nocopy raw";
        let mut copy = None;
        for word in text.split([',', ':']).filter(|word| !word.is_empty()) {
            let (key, value) = word.split_once('=').unwrap_or((word, ""));
            match complete(key, names) {
                "tag" | "tag-fullname" => self.label("[%g,%r]<stdout>: ", "[%g,%r]<stderr>: "),
                "tag-detailed" => self.label("[%g,%r][%h]<stdout>: ", "[%g,%r][%h]<stderr>: "),
                "rank" => self.label("[%r]<stdout>: ", "[%r]<stderr>: "),
                "timestamp" => self.options.presentation.timestamp = true,
                "xml" => self.options.presentation.xml = true,
                "merge-stderr-to-stdout" => self.options.presentation.merge = true,
                "directory" => {
                    self.write_into(value.as_ref())?;
                    copy = copy.or(Some(true));
                }
                "filename" => {
                    let stem = self.absolute(value.as_ref())?.display().to_string();
                    self.options.presentation.out_file = Some(format!("{stem}.%g.%r.out").into());
                    self.options.presentation.error_file = Some(format!("{stem}.%g.%r.err").into());
                    copy = copy.or(Some(true));
                }
                "copy" => copy = Some(true),
                "nocopy" => copy = Some(false),
                // An unfinished line is shown anyway.
                "raw" => {}
                _ => {
                    return Err(
                        self.refuse(word, "tag, timestamp, xml, merge, dir=PATH or file=PATH")
                    );
                }
            }
        }
        self.options.presentation.copy = copy.unwrap_or(self.options.presentation.copy);
        Ok(())
    }

    /// `--output-filename DIR`, which may end in Open MPI 4's qualifiers.
    pub(super) fn output_folder(&mut self) -> Result<(), String> {
        let value = self.value()?;
        let (mut folder, mut has_job) = (value.as_bytes(), true);
        while let Some(at) = folder.iter().rposition(|byte| b":,".contains(byte)) {
            match &folder[at + 1..].to_ascii_lowercase()[..] {
                b"nojobid" => has_job = false,
                b"copy" => self.options.presentation.copy = true,
                b"nocopy" | b"raw" => {}
                _ => break,
            }
            folder = &folder[..at];
        }
        let folder = OsStr::from_bytes(folder);
        if has_job { self.write_into(folder) } else { self.write_under(folder, "rank.%r") }
    }

    fn write_into(&mut self, folder: &OsStr) -> Result<(), String> {
        self.write_under(folder, "%g/rank.%r")
    }

    fn write_under(&mut self, folder: &OsStr, pattern: &str) -> Result<(), String> {
        let folder = self.absolute(folder)?.join(pattern);
        self.options.presentation.out_file = Some(folder.join("stdout").into());
        self.options.presentation.error_file = Some(folder.join("stderr").into());
        Ok(())
    }

    pub(super) fn absolute(&self, path: &OsStr) -> Result<PathBuf, String> {
        std::path::absolute(Path::new(path))
            .map_err(|_| self.refuse(&path.to_string_lossy(), "a path"))
    }

    pub(super) fn label(&mut self, out: &str, error: &str) {
        self.options.presentation.out_label = Some(out.into());
        self.options.presentation.error_label = Some(error.into());
    }

    pub(super) fn display(&mut self) -> Result<(), String> {
        for word in self.text()?.split(',') {
            let key = word.split(['=', ':']).next().unwrap_or_default();
            let (display, binding) =
                (&mut self.options.display, &mut self.options.placement.binding);
            match complete(key, "allocation bindings map map-devel topo cpus") {
                "allocation" => display.allocation = true,
                "bindings" => binding.report = true,
                "map" | "map-devel" => (display.map, binding.report) = (true, true),
                "topo" | "cpus" => display.topology = true,
                _ => return Err(self.refuse(word, "allocation, bindings, map, topo or cpus")),
            }
        }
        Ok(())
    }
}
