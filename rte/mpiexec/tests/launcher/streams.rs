use std::fs::{self, File};
use std::io::{Read, Write};
use std::process::{Command, Stdio};

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};

use crate::support::*;

const LAYOUTS: [&str; 2] = ["-n 4", TWO_NODES];

#[test]
fn lines_arrive_whole_and_in_each_rank_s_order() {
    let script = "for i in $(seq 1000); do printf '%s ' $PMI_RANK; printf '%0200d\n' $i; done";
    for flags in LAYOUTS {
        let mut counts = [0; 4];
        for line in shell(flags, script).finish().success().lines() {
            let count = &mut counts[line[..1].parse::<usize>().unwrap()];
            *count += 1;
            assert_eq!(line[1..], format!(" {count:0200}"));
        }
        assert_eq!(counts, [1000; 4]);
    }
}

#[test]
fn a_prompt_shows_before_its_answer() {
    for flags in LAYOUTS {
        let mut job = shell(
            flags,
            "test $PMI_RANK = 0 || exit 0; printf 'Name? '; read name; echo Hello $name",
        )
        .stdin(Stdio::piped())
        .start();
        job.await_output("Name? ", 1);
        job.child.stdin.take().unwrap().write_all(b"Ada\n").unwrap();
        assert_eq!(job.finish().success(), "Name? Hello Ada\n");
    }
}

#[test]
fn any_bytes_pass_through_the_chosen_rank() {
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("in"), folder.path().join("out"));
    let bytes: Vec<u8> = (0..3_000_000u32).map(|index| (index % 251) as u8).collect();
    fs::write(&input, &bytes).unwrap();
    for flags in LAYOUTS {
        let mut command =
            shell(&format!("{flags} --stdin 3"), "test $PMI_RANK = 3 && sleep 0.3; cat");
        command.stdin(File::open(&input).unwrap());
        command.start_with_output(Some(File::create(&output).unwrap().into())).finish().success();
        assert!(fs::read(&output).unwrap() == bytes, "{flags}");
    }
}

#[test]
fn input_that_nobody_reads_holds_nothing_up() {
    let mut command = mpiexec(&format!("{TWO_NODES} true"));
    command.stdin(File::open("/dev/zero").unwrap()).finish().success();
}

#[test]
fn the_job_ends_when_its_reader_does() {
    for flags in LAYOUTS {
        let mut job = mpiexec(&format!("{flags} yes")).start_with_output(Some(Stdio::piped()));
        job.child.stdout.take().unwrap().read_exact(&mut [0; 2]).unwrap();
        let outcome = job.finish();
        assert_eq!((outcome.status, outcome.error.as_str()), (141, ""));
    }
}

#[test]
fn a_slow_reader_loses_nothing() {
    let mut job = mpiexec("-n 2 seq 30000").start_with_output(Some(Stdio::piped()));
    std::thread::sleep(std::time::Duration::from_secs(2));
    let lines = std::io::read_to_string(job.child.stdout.take().unwrap()).unwrap().lines().count();
    job.finish().success();
    assert_eq!(lines, 60000);
}

#[test]
fn a_full_disk_is_not_a_success() {
    let full = File::options().write(true).open("/dev/full").unwrap();
    mpiexec("-n 1 echo result")
        .start_with_output(Some(full.into()))
        .finish()
        .fails_naming(1, "No space left");
}

#[test]
fn lines_can_be_labelled() {
    assert_eq!(shell("-n 2 -l", "echo a; printf b").finish().lines(), "[0] a|[0] b|[1] a|[1] b");
    assert_eq!(shell("-n 1 --tag-output", "echo a >&2").finish().error, "[1,0]<stderr>: a\n");
}

#[test]
fn output_can_go_to_files() {
    let folder = tempfile::tempdir().unwrap();
    for flags in ["--output-filename logs", "-outfile-pattern out.%r -errfile-pattern errors"] {
        let mut command = shell(&format!("-n 2 {flags}"), "echo $PMI_RANK; echo oh >&2");
        assert_eq!(command.current_dir(&folder).finish().success(), "");
    }
    let contents = ["logs/1/rank.1/stdout", "logs/1/rank.0/stderr", "out.1", "errors"]
        .map(|name| fs::read_to_string(folder.path().join(name)).unwrap());
    assert_eq!(contents, ["1\n", "oh\n", "1\n", "oh\noh\n"]);
}

#[test]
fn ranks_write_to_a_terminal_if_mpiexec_does() {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY;
    let screen = pty::openpt(flags).unwrap();
    pty::grantpt(&screen).and(pty::unlockpt(&screen)).unwrap();
    let (name, flags) =
        (pty::ptsname(&screen, []).unwrap(), OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC);
    let terminal = rustix::fs::open(name, flags, Mode::empty()).unwrap();
    shell("-n 1", "test -t 1 && echo terminal")
        .start_with_output(Some(terminal.into()))
        .finish()
        .success();
    let mut shown = [0; 10];
    File::from(screen).read_exact(&mut shown).unwrap();
    assert_eq!(&shown, b"terminal\r\n");
    assert_eq!(shell("-n 1", "test -t 1").finish().status, 1);
}

#[test]
fn both_streams_share_a_pipe_without_breaking_lines() {
    let script = "for i in $(seq 300); do printf '%09000d\n' 0; printf '%09000d\n' 0 >&2; done";
    let mut command = Command::new("sh");
    command.args([
        "-c",
        "\"$0\" -n 2 sh -c \"$1\" 2>&1 | awk '{ print length }' | uniq -c",
        MPIEXEC,
        script,
    ]);
    assert_eq!(command.finish().success().trim(), "1200 9000");
}
