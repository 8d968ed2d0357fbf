//! Making and reaping session directories.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, thread};

use muster_session::Directory;

/// A name that a job could have used, and that is free.
fn dead_jobs_path(parent: &Path) -> PathBuf {
    Directory::create(parent).unwrap().path().into()
}

#[test]
fn a_directory_is_private_and_ends_with_its_content() {
    let top = tempfile::tempdir().unwrap();
    let parent = top.path().join(["a long folder name, é ".repeat(8).as_str(); 4].join("/"));
    fs::create_dir_all(&parent).unwrap();
    let directory = Directory::create(&parent).unwrap();
    assert_eq!(directory.path().metadata().unwrap().permissions().mode() & 0o777, 0o700);
    fs::write(directory.path().join("file"), "").unwrap();
    drop(directory);
    assert_eq!(fs::read_dir(parent).unwrap().count(), 0);
}

#[test]
fn the_next_job_reaps_the_dead_and_nothing_else() {
    let (parent, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let precious = elsewhere.path().join("precious");
    fs::write(&precious, "").unwrap();
    let living = Directory::create(parent.path()).unwrap();
    let (dead, planted) = (dead_jobs_path(parent.path()), dead_jobs_path(parent.path()));
    let lookalike = dead.with_extension("notes");
    fs::create_dir(&dead).unwrap();
    fs::create_dir(&lookalike).unwrap();
    symlink(&elsewhere, dead.join("link")).unwrap();
    symlink(&elsewhere, &planted).unwrap();

    let _next = Directory::create(parent.path()).unwrap();
    assert!(!dead.exists());
    assert!([living.path(), &lookalike, &planted, &precious].iter().all(|path| path.exists()));
}

#[test]
fn jobs_that_start_together_leave_each_other_alone() {
    let parent = tempfile::tempdir().unwrap();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..100 {
                    let directory = Directory::create(parent.path()).unwrap();
                    fs::File::create_new(directory.path().join("mine")).unwrap();
                }
            });
        }
    });
    assert_eq!(fs::read_dir(parent).unwrap().count(), 0);
}
