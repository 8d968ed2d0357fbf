//! The options that dress and redirect output, and output that a dying rank leaves behind.

use std::fs;

use crate::support::*;

#[test]
fn lines_are_dressed_as_asked() {
    let out = |flags: &str, script| shell(flags, script).finish().success();
    assert_eq!(out("-n 1 --merge-stderr-to-stdout", "echo a; echo b >&2; echo c"), "a\nb\nc\n");
    assert_eq!(out("-n 1 --output tag,merge", "echo a >&2"), "[1,0]<stdout>: a\n");
    assert_eq!(out("-n 1 --xml", "echo '<&'"), "<stdout rank=\"0\">&lt;&amp;&#010;</stdout>\n");
    assert_eq!(out("-n 3 -output-from 1", "echo $PMI_RANK"), "1\n");
    assert_eq!(out("-n 1 --stream-buffering 1", "test -t 1 && echo terminal"), "terminal\n");
    let stamped = out("-n 1 --timestamp-output", "echo a").replace(char::is_numeric, "0");
    assert_eq!(stamped, "[0000-00-00 00:00:00]<stdout>: a\n");
}

#[test]
fn files_take_open_mpi_s_qualifiers() {
    for (flags, file, shown) in [
        ("--output-filename logs:nocopy", "logs/1/rank.0/stdout", ""),
        ("--output-filename logs:nojobid,copy", "logs/rank.0/stdout", "a\n"),
        ("--output dir=Logs", "Logs/1/rank.0/stdout", "a\n"),
        ("--output file=log:nocopy", "log.1.0.out", ""),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let out = shell(&format!("-n 1 {flags}"), "echo a").current_dir(&folder).finish().success();
        assert_eq!(
            (&*out, &*fs::read_to_string(folder.path().join(file)).unwrap()),
            (shown, "a\n")
        );
    }
}

#[test]
fn lines_stay_whole_in_a_shared_file() {
    let folder = tempfile::tempdir().unwrap();
    let script = "for i in $(seq 200); do printf a; printf 'b\\n'; done";
    shell("-n 2 -outfile-pattern out", script).current_dir(&folder).finish().success();
    assert_eq!(fs::read_to_string(folder.path().join("out")).unwrap(), "ab\n".repeat(400));
    shell("-n 1 -outfile-pattern /dev/full", "echo a; sleep 100")
        .finish()
        .fails_naming(1, "No space");
}

#[test]
fn python_s_last_words_are_not_lost() {
    let mut command = mpiexec("-n 1 python3 -c");
    command.arg("import os; print('whole'); print('half', end=''); os.kill(os.getpid(), 9)");
    let outcome = command.env_remove("PYTHONUNBUFFERED").finish();
    if outcome.status == 127 {
        return println!("skipped: this needs python3");
    }
    assert_eq!((outcome.status, outcome.out.as_str()), (137, "whole\nhalf"));
}
