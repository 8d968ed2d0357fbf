//! Four processes count together in shared memory that never has a name.

use std::error::Error;
use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use std::{env, io};

use muster_session::{Segment, SegmentServer};

const WORKERS: usize = 4;
const TIMEOUT: Duration = Duration::from_secs(10);

fn counter(segment: &Segment) -> &AtomicU32 {
    // SAFETY: the segment is aligned and long enough, and every process uses it atomically.
    unsafe { AtomicU32::from_ptr(segment.as_ptr().cast()) }
}

fn work() -> Result<(), Box<dyn Error>> {
    let mut address = [0; SegmentServer::ADDRESS_LEN];
    io::stdin().read_exact(&mut address)?;
    let segment = Segment::fetch(&address, TIMEOUT)?;
    for _ in 0..1000 {
        counter(&segment).fetch_add(1, Ordering::Relaxed);
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    if env::args().len() > 1 {
        return work();
    }
    let (server, segment) = (SegmentServer::new()?, Segment::create(4, None)?);
    segment.reserve(0..4)?;
    let mut workers = Vec::new();
    for _ in 0..WORKERS {
        let mut worker =
            Command::new(env::current_exe()?).arg("work").stdin(Stdio::piped()).spawn()?;
        worker.stdin.take().ok_or("no input")?.write_all(server.address())?;
        workers.push(worker);
    }
    server.serve(&segment, WORKERS, TIMEOUT)?;
    for mut worker in workers {
        worker.wait()?;
    }
    println!("{} in a {}", counter(&segment).load(Ordering::Relaxed), segment.describe());
    Ok(())
}
