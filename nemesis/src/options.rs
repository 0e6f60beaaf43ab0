//! The keys of a scenario's step that belong to its kind of fault.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use highwater_history::FaultKind;
use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Length;

/// Healing cannot release a write or a packet that is already being delayed.
const MAX_DELAY: Length = Length(Duration::from_secs(3600));

/// Keys are written in the order in which they were put.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Options(IndexMap<String, toml::Value>);

impl Options {
    pub fn take<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>> {
        let value = self.0.shift_remove(key).map(toml::Value::try_into).transpose();
        value.map_err(|error| anyhow!("{key}: {}", error.message().trim_end()))
    }

    /// Zero if the key is missing.
    pub fn take_length(&mut self, key: &str) -> Result<Duration> {
        Ok(self.take::<Length>(key)?.unwrap_or_default().0)
    }

    /// The same, up to an hour, since healing cannot call back what is already held up.
    pub fn take_bounded_length(&mut self, key: &str) -> Result<Duration> {
        let length = Length(self.take_length(key)?);
        ensure!(length <= MAX_DELAY, "{key} must be at most {MAX_DELAY}, not {length}");
        Ok(length.0)
    }

    pub fn put(&mut self, key: &str, value: impl Into<toml::Value>) {
        self.0.insert(key.to_owned(), value.into());
    }

    pub fn put_if_set(&mut self, key: &str, is_set: bool) {
        if is_set {
            self.put(key, true);
        }
    }

    /// Zero is left out.
    pub fn put_length(&mut self, key: &str, length: Duration) {
        if !length.is_zero() {
            self.put(key, Length(length).to_string());
        }
    }
}

pub fn require_by_key(kind: FaultKind, by: Duration) -> Result<Duration> {
    ensure!(!by.is_zero(), "{kind} needs the key by, as in by = \"200ms\"");
    Ok(by)
}

/// TOML reads an unquoted `flush.messages = 1` as nested tables, so this joins the names again.
pub fn flatten_settings(table: toml::Table) -> Result<BTreeMap<String, String>> {
    let (mut settings, mut left) = (BTreeMap::new(), Vec::from_iter(table));
    while let Some((key, value)) = left.pop() {
        let value = match value {
            toml::Value::Table(nested) => {
                left.extend(nested.into_iter().map(|(inner, value)| (format!("{key}.{inner}"), value)));
                continue;
            }
            toml::Value::String(text) => text,
            toml::Value::Array(_) if key == "steps" => {
                bail!("steps is inside a table of settings; move it above the first [heading]")
            }
            toml::Value::Array(_) => bail!("{key} is a list; write it as one string, with commas"),
            other => other.to_string(),
        };
        ensure!(settings.insert(key.clone(), value).is_none(), "{key} is set twice");
    }
    Ok(settings)
}
