//! The files that the settings ask for.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use muster_engine::Job;
use muster_rte::settings::Settings;

pub struct Output {
    pub page: Option<PathBuf>,
    pub figures: Option<PathBuf>,
    pub trace: Option<PathBuf>,
}

impl Output {
    /// `None` if they ask for none.
    pub fn new(settings: &Settings, job: &Job) -> Option<Self> {
        // The program may change its folder, and a spawned job has its parents' settings.
        let place = |path: &PathBuf| {
            let path = std::path::absolute(path).unwrap_or_else(|_| path.clone());
            let number = muster_engine::name_of(muster_engine::me()).job as u32;
            if job.parent_port.is_some() { numbered(&path, number) } else { path }
        };
        let (page, figures) = match settings.profile.as_ref().map(place) {
            Some(path) if path.extension() == Some(OsStr::new("json")) => (None, Some(path)),
            Some(path) => (Some(path.clone()), Some(path.with_added_extension("json"))),
            None => (None, None),
        };
        let trace = settings.trace.as_ref().map(place);
        (figures.is_some() || trace.is_some()).then_some(Self { page, figures, trace })
    }

    pub fn has_profile(&self) -> bool {
        self.figures.is_some()
    }

    /// Empties the files, so that a bad path is known before the job has run, and an older report
    /// cannot pass for this job's. Gives the trace.
    pub fn create(&self) -> Result<Option<File>, String> {
        if let Some(path) = &self.trace
            && [&self.page, &self.figures].contains(&&self.trace)
        {
            return Err(format!("the profile and the trace cannot both go to {}", path.display()));
        }
        let create = |path: &Option<PathBuf>| {
            let create = |path| File::create(path).map_err(|error| cannot_write(path, &error));
            path.as_deref().map(create).transpose()
        };
        create(&self.page).and_then(|_| create(&self.figures)).and_then(|_| create(&self.trace))
    }
}

pub fn cannot_write(path: &Path, error: &io::Error) -> String {
    format!("cannot write {}: {error}", path.display())
}

/// Prints in one piece, and without the lock, which the program may hold.
pub fn print(text: &str) {
    use std::os::fd::AsFd;
    if let Ok(descriptor) = io::stderr().as_fd().try_clone_to_owned() {
        _ = File::from(descriptor).write_all(text.as_bytes());
    }
}

fn numbered(path: &Path, number: u32) -> PathBuf {
    let mut extension = std::ffi::OsString::from(format!("{number:08x}."));
    extension.push(path.extension().unwrap_or(OsStr::new("out")));
    path.with_extension(extension)
}
