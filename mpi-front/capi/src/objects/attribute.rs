//! The attributes and names of communicators, datatypes and windows.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    ops::Range,
    sync::{Arc, Mutex, Weak},
};

use super::error_codes;
use crate::{abi::Kind, lifetime::lock, prelude::*};

/// An object that has attributes and a name.
pub trait Annotated: Object {
    /// The keys that MPI defines for this kind of object.
    const PREDEFINED: &[i32] = &[];

    fn attributes(&self) -> &Attributes;

    /// The value of one of the `PREDEFINED` keys.
    fn predefined_attribute(&self, key: i32) -> Option<Attribute> {
        let contents = lock(&self.attributes().0);
        contents.predefined.iter().find(|(other, _)| *other == key).map(|(_, value)| value.clone())
    }
}

impl Annotated for Communicator {
    const PREDEFINED: &[i32] = &[
        constants::TAG_UB,
        constants::IO,
        constants::HOST,
        constants::WTIME_IS_GLOBAL,
        constants::APPNUM,
        constants::LASTUSEDCODE,
        constants::UNIVERSE_SIZE,
        constants::FT,
    ];

    fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    fn predefined_attribute(&self, key: i32) -> Option<Attribute> {
        /// C is given pointers to these numbers, and may keep them.
        static NUMBERS: Mutex<BTreeMap<i32, Attribute>> = Mutex::new(BTreeMap::new());
        let job = engine::job();
        let number = match key {
            constants::TAG_UB => i32::MAX,
            constants::IO => abi::export(Family::Rank, constants::ANY_SOURCE),
            constants::HOST => abi::export(Family::Rank, constants::PROC_NULL),
            constants::WTIME_IS_GLOBAL => job.node_of.iter().all(|&node| node == 0).into(),
            constants::APPNUM => job.app_number.try_into().ok()?,
            constants::LASTUSEDCODE => error_codes::last_class(),
            constants::UNIVERSE_SIZE => job.universe_size.try_into().ok()?,
            constants::FT => engine::is_fault_tolerant().into(),
            _ => return None,
        };
        Some(lock(&NUMBERS).entry(number).or_insert_with(|| Attribute::integer(number)).clone())
    }
}

impl Annotated for Type {
    fn attributes(&self) -> &Attributes {
        &self.attributes
    }
}

impl Annotated for Window {
    const PREDEFINED: &[i32] = &[
        constants::WIN_BASE,
        constants::WIN_SIZE,
        constants::WIN_DISP_UNIT,
        constants::WIN_CREATE_FLAVOR,
        constants::WIN_MODEL,
    ];

    fn attributes(&self) -> &Attributes {
        &self.attributes
    }
}

/// A key of the program's. It lasts until it has been freed and no attribute has it.
pub struct Key {
    number: i32,
    kind: Kind,
    copy: Callback,
    delete: Callback,
    extra: Address,
}

/// Numbers that no ABI has a predefined key in.
const KEY_NUMBERS: Range<i32> = 0x1000..0x1000_0000;

struct Keys {
    next: i32,
    existing: BTreeMap<i32, Weak<Key>>,
    unfreed: BTreeMap<i32, Arc<Key>>,
}

static KEYS: Mutex<Keys> = Mutex::new(Keys {
    next: KEY_NUMBERS.start,
    existing: BTreeMap::new(),
    unfreed: BTreeMap::new(),
});

impl Key {
    /// Makes a key, and gives its number.
    pub fn create<T: Annotated>(copy: Callback, delete: Callback, extra: Address) -> Result<i32> {
        let mut keys = lock(&KEYS);
        let mut numbers = (keys.next..KEY_NUMBERS.end).chain(KEY_NUMBERS);
        let number = numbers.find(|number| !keys.existing.contains_key(number));
        let number = number.ok_or_else(|| Error::new(ErrorClass::NoMem, "every key is in use"))?;
        let key = Arc::new(Self { number, kind: T::KIND, copy, delete, extra });
        keys.next = number + 1;
        keys.existing.insert(number, Arc::downgrade(&key));
        keys.unfreed.insert(number, key);
        Ok(number)
    }

    pub fn find<T: Annotated>(keyval: Int) -> Result<Arc<Self>> {
        let number = keyval.to().ok();
        let key = number.and_then(|number| lock(&KEYS).existing.get(&number)?.upgrade());
        key.filter(|key| key.kind.null() == T::KIND.null()).ok_or_else(|| {
            keyval.invalid(format_args!("must be a {} key that the program made", T::KIND.noun()))
        })
    }

    pub fn free(self: Arc<Self>) {
        // `self` outlives the lock, which the last reference takes.
        lock(&KEYS).unfreed.remove(&self.number);
    }
}

impl Drop for Key {
    fn drop(&mut self) {
        lock(&KEYS).existing.remove(&self.number);
    }
}

#[derive(Clone)]
struct Entry {
    key: Arc<Key>,
    value: Attribute,
    /// Its delete function is running, and must not be called again from within.
    is_leaving: bool,
}

#[derive(Default)]
struct Contents {
    name: Option<OsString>,
    predefined: Vec<(i32, Attribute)>,
    /// By the order in which they were set.
    entries: BTreeMap<u64, Entry>,
    /// Where each key's entry is.
    places: BTreeMap<i32, u64>,
}

impl Contents {
    fn entry(&mut self, key: &Key) -> Option<&mut Entry> {
        self.entries.get_mut(self.places.get(&key.number)?)
    }

    fn remove(&mut self, key: &Key) -> Option<Entry> {
        self.entries.remove(&self.places.remove(&key.number)?)
    }
}

/// An object's attributes and name. No callback runs under their lock.
#[derive(Default)]
pub struct Attributes(Mutex<Contents>);

impl Attributes {
    /// Gives a value to one of MPI's own keys.
    pub fn predefine(&self, key: i32, value: Attribute) {
        lock(&self.0).predefined.push((key, value));
    }

    pub fn name(&self) -> Option<OsString> {
        lock(&self.0).name.clone()
    }

    pub fn set_name(&self, name: impl Into<OsString>) {
        lock(&self.0).name = Some(name.into());
    }

    pub fn get(&self, key: &Key) -> Option<Attribute> {
        lock(&self.0).entry(key).map(|entry| entry.value.clone())
    }

    fn put(&self, key: Arc<Key>, value: Attribute) {
        let mut contents = lock(&self.0);
        let end = contents.entries.last_key_value().map_or(0, |(last, _)| last + 1);
        let place = *contents.places.entry(key.number).or_insert(end);
        contents.entries.insert(place, Entry { key, value, is_leaving: false });
    }
}

pub fn set<T: Annotated>(object: &Obj<T>, key: Arc<Key>, value: Attribute) -> Result<()> {
    delete(object, &key)?;
    object.attributes().put(key, value);
    Ok(())
}

/// Deletes the attribute, if there is one and its delete function succeeds.
pub fn delete<T: Annotated>(object: &Obj<T>, key: &Key) -> Result<()> {
    let contents = &object.attributes().0;
    let value = {
        let mut contents = lock(contents);
        let Some(entry) = contents.entry(key).filter(|entry| !entry.is_leaving) else {
            return Ok(());
        };
        entry.is_leaving = true;
        entry.value.clone()
    };
    let outcome = key.delete.delete_attribute(object, key.number, &value, key.extra);
    let mut contents = lock(contents);
    match contents.entry(key).filter(|entry| entry.is_leaving) {
        Some(_) if outcome.is_ok() => drop(contents.remove(key)),
        Some(entry) => entry.is_leaving = false,
        None => {}
    }
    outcome
}

/// Deletes every attribute, the latest first, unless the program has another handle to the object.
pub fn delete_all<T: Annotated>(object: &Obj<T>) -> Result<()> {
    let latest = || {
        let contents = lock(&object.attributes().0);
        contents.entries.values().rfind(|entry| !entry.is_leaving).map(|entry| entry.key.clone())
    };
    if object.user_references() > 1 {
        return Ok(());
    }
    std::iter::from_fn(latest).try_for_each(|key| delete(object, &key))
}

/// Gives `copy` what the copy functions make of the attributes of `original`, or else nothing.
pub fn copy_all<T: Annotated>(original: &Obj<T>, copy: &Obj<T>) -> Result<()> {
    let entries = lock(&original.attributes().0).entries.clone();
    let copied = entries.into_values().try_for_each(|Entry { key, value, .. }| {
        if let Some(value) = key.copy.copy_attribute(original, key.number, key.extra, &value)? {
            copy.attributes().put(key, value);
        }
        Ok(())
    });
    copied.inspect_err(|_| _ = delete_all(copy))
}
