//! Info objects.

use std::sync::Mutex;

use crate::{lifetime::lock, prelude::*};

#[derive(Default)]
pub struct Info(Mutex<Vec<(String, String)>>);

impl Object for Info {
    object!(Info);
}

impl Info {
    pub fn get(&self, key: &str) -> Option<String> {
        lock(&self.0).iter().rfind(|(other, _)| other == key).map(|(_, value)| value.clone())
    }

    pub fn set(&self, key: &str, value: &str) {
        lock(&self.0).push((key.into(), value.into()));
    }
}
