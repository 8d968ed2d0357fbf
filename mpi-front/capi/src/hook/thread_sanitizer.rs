//! Hides each call from ThreadSanitizer, which would take the library's own work for races.

use muster_engine::thread_sanitizer;
use muster_hook::{Call, Tool};

struct Hider;

impl Tool for Hider {
    fn call(&self, call: &mut Call<'_>) {
        thread_sanitizer::ignore(|| call.run());
    }
}

/// It must be the outermost, to hide the other tools too.
pub fn tool() -> Option<&'static dyn Tool> {
    thread_sanitizer::is_present().then_some(&Hider)
}
