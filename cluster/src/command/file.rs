//! The TOML file of a `command:` target.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use highwater_history::{Replication, Version};
use serde::Deserialize;

use crate::toml_file::{self, duration};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommandFile {
    pub replication: Replication,
    pub kafka_version: Option<String>,
    #[serde(default)]
    pub elr: bool,
    #[serde(default)]
    pub metadata_log: bool,
    #[serde(default)]
    pub relay: bool,
    #[serde(default)]
    #[serde(rename = "pace")]
    pub timeouts: TimeoutsTable,
    pub broker: Recipe,
    pub controller: Option<Recipe>,
    #[serde(default, rename = "service")]
    pub services: Vec<Recipe>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct TimeoutsTable {
    #[serde(deserialize_with = "duration")]
    pub session_timeout: Duration,
    #[serde(deserialize_with = "duration")]
    pub replica_lag: Duration,
    #[serde(deserialize_with = "duration")]
    #[serde(rename = "patience")]
    pub max_wait: Duration,
}

/// Suits Kafka with its own defaults.
impl Default for TimeoutsTable {
    fn default() -> Self {
        let [session_timeout, replica_lag, max_wait] = [9, 30, 120].map(Duration::from_secs);
        Self { session_timeout, replica_lag, max_wait }
    }
}

/// How to run one kind of process.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    /// Services only.
    pub name: Option<String>,
    pub config: Option<String>,
    pub config_name: Option<String>,
    #[serde(default)]
    pub prepare: Vec<Vec<String>>,
    pub start: Vec<String>,
    pub ready: Option<Vec<String>>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

impl Recipe {
    pub fn commands(&self) -> impl Iterator<Item = &Vec<String>> {
        self.prepare.iter().chain([&self.start]).chain(&self.ready)
    }

    fn check(&self) -> Result<()> {
        ensure!(
            self.commands().all(|argv| argv.first().is_some_and(|program| !program.is_empty())),
            "a command is empty; write it as [\"program\", \"argument\"]"
        );
        if let Some(name) = &self.config_name {
            ensure!(self.config.is_some(), "config_name is set and config is not");
            let is_taken = matches!(name.as_str(), "data" | "tmp");
            let is_file_name = Path::new(name).file_name() == Some(name.as_ref());
            ensure!(
                is_file_name && !is_taken,
                "config_name {name:?} must be a plain file name, not data or tmp"
            );
        }
        if let Some(name) = self.env.keys().find(|name| name.is_empty() || name.contains(['=', '\0'])) {
            bail!("{name:?} cannot be the name of an environment variable");
        }
        Ok(())
    }
}

impl CommandFile {
    pub fn read(path: &Path) -> Result<Self> {
        let file: Self = toml_file::read(path)?;
        file.check()?;
        Ok(file)
    }

    /// Each with the name of its table.
    pub fn recipes(&self) -> impl Iterator<Item = (&'static str, &Recipe)> {
        (self.services.iter().map(|service| ("[[service]]", service)))
            .chain(self.controller.iter().map(|controller| ("[controller]", controller)))
            .chain([("[broker]", &self.broker)])
    }

    fn check(&self) -> Result<()> {
        if let Some(version) = &self.kafka_version {
            ensure!(
                Version::parse(version).is_some(),
                "kafka_version {version:?} is not a version such as \"4.1\""
            );
        }
        ensure!(!self.elr || self.replication == Replication::Isr, "elr = true needs replication = \"isr\"");
        ensure!(
            !self.metadata_log || self.controller.is_some(),
            "metadata_log = true needs a [controller] table"
        );
        let mut names = BTreeSet::new();
        for (table, recipe) in self.recipes() {
            recipe.check().context(table)?;
            match (&recipe.name, table == "[[service]]") {
                (None, false) => {}
                (Some(_), false) => bail!("{table} takes no name"),
                (None, true) => bail!("each [[service]] needs a name"),
                (Some(name), true) => {
                    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
                    ensure!(
                        is_plain && !name.is_empty(),
                        "the service name {name:?} must be letters, digits, - and _"
                    );
                    ensure!(names.insert(name), "two services are named {name:?}");
                }
            }
        }
        Ok(())
    }
}
