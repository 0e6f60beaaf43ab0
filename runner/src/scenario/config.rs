//! Settings under Kafka's own names, from `K=V` flags and TOML tables.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use highwater_secrets::{REDACTED, is_harmless};
use serde::{Deserialize, Serialize, Serializer};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "toml::Table")]
pub struct Config(pub BTreeMap<String, String>);

impl Config {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// These are parsed here because clap would echo a mistyped one, which may be a secret.
    pub fn from_flags(flag: &str, settings: &[String]) -> Result<Self> {
        let mut config = Self::default();
        for (number, setting) in (1..).zip(settings) {
            let Some((key, value)) = setting.split_once('=').filter(|(key, _)| is_name(key.trim())) else {
                bail!(
                    "{flag} takes NAME=VALUE, as in min.insync.replicas=2, and number {number} is not of that form"
                );
            };
            config.0.insert(key.trim().to_owned(), value.trim().to_owned());
        }
        Ok(config)
    }

    pub fn set_default(&mut self, key: &str, value: impl ToString) {
        self.0.entry(key.to_owned()).or_insert_with(|| value.to_string());
    }
}

impl TryFrom<toml::Table> for Config {
    type Error = anyhow::Error;

    fn try_from(table: toml::Table) -> Result<Self> {
        highwater_nemesis::flatten_settings(table).map(Self)
    }
}

/// In `sasl.password: a=b`, what comes before the sign holds a secret, and a key is never withheld.
fn is_name(text: &str) -> bool {
    !text.is_empty() && !text.contains(|it: char| it.is_whitespace() || it == ':')
}

/// Values are withheld here, so that no stored scenario and no printed command can hold a secret.
impl Serialize for Config {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let stored =
            self.0.iter().map(|(key, value)| (key, if is_harmless(key, value) { value } else { REDACTED }));
        serializer.collect_map(stored)
    }
}
