//! Parses a setting's value, with an error that is safe to print.

use std::ops::RangeInclusive;

use anyhow::{Error, Result, anyhow};

use crate::Setting;
use crate::entry::Entry;

/// Kafka writes "never" as `Long.MAX_VALUE`.
pub const NEVER: u64 = i64::MAX as u64;
pub const INT_MAX: u64 = i32::MAX as u64;

impl Entry {
    pub fn number(&self, range: RangeInclusive<u64>) -> Result<u64> {
        let number = self.value.parse().ok().filter(|number| range.contains(number));
        number
            .ok_or_else(|| self.refusal(&format!("a whole number from {} to {}", range.start(), range.end())))
    }

    pub fn flag(&self) -> Result<bool> {
        Ok(self.word(&["true", "false"])? == "true")
    }

    pub fn word(&self, words: &[&'static str]) -> Result<&'static str> {
        let word = words.iter().find(|word| word.eq_ignore_ascii_case(&self.value));
        word.copied().ok_or_else(|| self.refusal(&format!("one of {}", words.join(", "))))
    }

    pub fn placeholder(&self) -> Option<&str> {
        let placeholder =
            regex!(r"^(\$[{(]?[\w.…-]+[})]?|\{\{[^}]{0,60}\}\}|<[\w .-]{1,40}>|@[\w.-]+@|%\w+%)");
        placeholder.find(&self.value).map(|found| found.as_str())
    }

    /// The error for an invalid value. Only a short, plain value is quoted, since a stray backslash may have joined
    /// a secret to it.
    pub fn refusal(&self, expected: &str) -> Error {
        let Self { key, value, place, .. } = self;
        if self.is_default() {
            return anyhow!("no file gives {key}, so it is {place}, but {value}");
        }
        if let Some(found) = self.placeholder() {
            return anyhow!(
                "{place}: {key} is the unresolved placeholder {found}; set that variable, or give the value with --set {key}=VALUE"
            );
        }
        let found = match value {
            _ if value.is_empty() => "but it is empty".to_owned(),
            _ if regex!(r"^([+-]?[\d.,]{1,20}[A-Za-z]{0,2}|[A-Za-z]{1,6})$").is_match(value) => {
                format!("not {value}")
            }
            _ if value.starts_with(['"', '\'']) => {
                "but it has quotes, which count as part of the value".to_owned()
            }
            _ if value.contains('#') => "and a comment after a value is part of it".to_owned(),
            _ => "but it holds other text".to_owned(),
        };
        anyhow!("{place}: {key} must be {expected}, {found}")
    }
}

impl Setting {
    /// Without an entry, the source is `default`.
    pub(crate) fn new(value: impl ToString, entry: Option<&Entry>) -> Self {
        let (source, note) = match entry {
            Some(entry) if !entry.is_default() => (entry.place.to_string(), None),
            _ => ("default".to_owned(), entry.map(|entry| format!("of {}", entry.place.file))),
        };
        Self { value: value.to_string(), source, note }
    }

    pub(crate) fn noted(self, note: String) -> Self {
        Self { note: Some(note), ..self }
    }

    pub fn is_default(&self) -> bool {
        self.source == "default"
    }
}
