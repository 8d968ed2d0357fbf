//! Categories. One holds each kind of thing, and they never change.

use muster_rte::settings;

use super::{count, entry, event, find, initialized, performance, tell, tell_text};
use crate::prelude::*;

/// Each number says how many of the first things of that kind it holds.
struct Category {
    name: &'static str,
    description: &'static str,
    cvars: usize,
    pvars: usize,
    events: usize,
}

const EMPTY: Category = Category { name: "", description: "", cvars: 0, pvars: 0, events: 0 };

const CATEGORIES: &[Category] = &[
    Category {
        name: "settings",
        description: "The MUSTER_* environment variables.",
        cvars: settings::TABLE.len(),
        ..EMPTY
    },
    Category {
        name: "messages",
        description: "What this process has sent, and what it holds.",
        pvars: performance::VARIABLES.len(),
        ..EMPTY
    },
    Category {
        name: "events",
        description: "What a tool can be called back for.",
        events: event::TYPES.len(),
        ..EMPTY
    },
];

fn list(members: usize, room: usize, indices: OutInts) -> Result<()> {
    indices.write(0..members.min(room))
}

pub fn t_category_changed(update_number: Out) -> Result<()> {
    drop(initialized()?);
    update_number.set(0)
}

pub fn t_category_get_num(num_cat: Out) -> Result<()> {
    count(CATEGORIES, num_cat)
}

pub fn t_category_get_index(name: String, index: Out) -> Result<()> {
    find(CATEGORIES, |category| category.name == name, index)
}

pub fn t_category_get_info(
    index: Int,
    name: OutText,
    name_len: Option<Out>,
    desc: OutText,
    desc_len: Option<Out>,
    num_cvars: Option<Out>,
    num_pvars: Option<Out>,
    num_categories: Option<Out>,
) -> Result<()> {
    let category = entry(CATEGORIES, index)?;
    tell_text(category.name, name, name_len)?;
    tell_text(category.description, desc, desc_len)?;
    tell([
        (num_cvars, category.cvars as i64),
        (num_pvars, category.pvars as i64),
        (num_categories, 0),
    ])
}

pub fn t_category_get_num_events(index: Int, num_events: Out) -> Result<()> {
    num_events.set(entry(CATEGORIES, index)?.events)
}

pub fn t_category_get_cvars(index: Int, len: usize, indices: OutInts) -> Result<()> {
    list(entry(CATEGORIES, index)?.cvars, len, indices)
}

pub fn t_category_get_pvars(index: Int, len: usize, indices: OutInts) -> Result<()> {
    list(entry(CATEGORIES, index)?.pvars, len, indices)
}

pub fn t_category_get_events(index: Int, len: usize, indices: OutInts) -> Result<()> {
    list(entry(CATEGORIES, index)?.events, len, indices)
}

pub fn t_category_get_categories(index: Int, _len: usize, _indices: OutInts) -> Result<()> {
    entry(CATEGORIES, index).map(drop)
}
