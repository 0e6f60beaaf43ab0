//! The keys of a scenario's step that belong to its kind of fault.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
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
