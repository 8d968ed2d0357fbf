//! Runs the real protocols under loom. Build with `RUSTFLAGS="--cfg loom"`.
//!
//! Each test tries the schedules of two or three threads that have at most three preemptions, and
//! lets loads see stale values. That is not every execution: loom never moves a load after a later
//! store, and a thread that yields lets the others run first.
#![cfg(loom)]

mod deaths;
mod fastbox;
mod locks;
mod node;
mod rings;

use loom::sync::{Condvar, Mutex};
use loom::thread;

/// Stays rung until it is heard, as a datagram does. Loom fails a run in which it is never rung.
#[derive(Default)]
struct Bell(Mutex<bool>, Condvar);

impl Bell {
    fn ring(&self) {
        *self.0.lock().unwrap() = true;
        self.1.notify_one();
    }

    fn wait(&self) {
        let mut rung = self.0.lock().unwrap();
        while !*rung {
            rung = self.1.wait(rung).unwrap();
        }
        *rung = false;
    }
}

fn check(model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(model);
}

fn until<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    loop {
        match attempt() {
            Some(value) => return value,
            None => thread::yield_now(),
        }
    }
}
