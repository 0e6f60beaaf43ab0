//! One setting as a file has it, with its place.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use crate::keys;

/// A later place is the greater one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// Zero for a default.
    pub order: usize,
    /// Zero for what is not from a file.
    pub line: usize,
    pub file: Rc<str>,
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { order: 0, file, .. } => write!(out, "the default of {file}"),
            Self { line: 0, file, .. } => out.write_str(file),
            Self { line, file, .. } => write!(out, "{file}:{line}"),
        }
    }
}

/// Set once a reader has used a part of a file, or knows that it is irrelevant. Clones share the flag.
#[derive(Clone, Default)]
pub struct UsedMark(Rc<Cell<bool>>);

impl UsedMark {
    pub fn set(&self) {
        self.0.set(true);
    }

    pub fn is_set(&self) -> bool {
        self.0.get()
    }
}

/// It has no `Debug`, since its value may be a secret.
#[derive(Clone)]
pub struct Entry {
    pub key: String,
    pub value: String,
    pub place: Place,
    pub used: UsedMark,
}

impl Entry {
    pub fn new(key: &str, value: &str, place: Place) -> Self {
        Self { key: key.trim().to_owned(), value: value.trim().to_owned(), place, used: UsedMark::default() }
    }

    /// What a platform or a framework sets where its user does not.
    pub fn default_of(whose: &str, key: &str, value: &str) -> Self {
        Self::new(key, value, Place { order: 0, line: 0, file: whose.into() })
    }

    pub fn is_default(&self) -> bool {
        self.place.order == 0
    }

    pub fn renamed(&self, key: &str) -> Self {
        Self { key: key.to_owned(), ..self.clone() }
    }

    pub fn with_value(&self, value: &str) -> Self {
        Self { value: value.trim().to_owned(), ..self.clone() }
    }
}

/// Settings of the same precedence, by key.
pub type Layer = BTreeMap<String, Entry>;

pub fn put(layer: &mut Layer, entry: Entry) {
    let used = entry.used.clone();
    // An overridden entry has no effect, so it must not be reported as unread.
    if let Some(earlier) = layer.insert(entry.key.clone(), entry)
        && !Rc::ptr_eq(&earlier.used.0, &used.0)
    {
        earlier.used.set();
    }
}

pub fn put_all(layer: &mut Layer, entries: impl IntoIterator<Item = Entry>) {
    entries.into_iter().for_each(|entry| put(layer, entry));
}

pub fn layer_of(entries: impl IntoIterator<Item = Entry>) -> Layer {
    let mut layer = Layer::new();
    put_all(&mut layer, entries);
    layer
}

/// A warning, if one durability setting replaces another with a different value.
pub fn overriding(earlier: &Entry, later: &Entry) -> Option<String> {
    let matters = keys::is_used_in_test(&later.key)
        && !earlier.is_default()
        && !earlier.value.eq_ignore_ascii_case(&later.value);
    matters.then(|| {
        format!(
            "{}: {} overrides {}; if they are unrelated, verify each separately",
            later.place, later.key, earlier.place
        )
    })
}

/// Like [`put`], with the warning for a value from another file that it replaces.
pub fn put_over(layer: &mut Layer, entry: Entry) -> Option<String> {
    let earlier = layer.get(&entry.key).filter(|earlier| earlier.place.file != entry.place.file);
    let warning = earlier.and_then(|earlier| overriding(earlier, &entry));
    put(layer, entry);
    warning
}
