//! The settings whose values a run does not store, and which must be given again.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, ensure};
use highwater_secrets::{REDACTED, hide_setting, is_harmless};
use serde::{Deserialize, Serialize};

use super::{Config, Scenario};

/// What the file form of a scenario may leave out. It goes only into the pipe to a run's own process.
#[derive(Serialize, Deserialize)]
pub struct Secrets {
    commands: [Option<String>; 2],
    configs: [BTreeMap<String, String>; 3],
}

impl Scenario {
    pub(crate) fn secrets(&self) -> Secrets {
        let commands = [self.token_command.clone(), self.app.clone()];
        Secrets { commands, configs: self.configs().map(|(_, config)| config.0.clone()) }
    }

    pub(crate) fn with_secrets(mut self, Secrets { commands, configs }: Secrets) -> Self {
        [self.token_command, self.app] = commands;
        [self.topic_config, self.broker_config, self.client_config] = configs.map(Config);
        self
    }

    fn configs(&self) -> [(&'static str, &Config); 3] {
        [
            ("--topic-config", &self.topic_config),
            ("--broker-config", &self.broker_config),
            ("--client-config", &self.client_config),
        ]
    }

    /// From now on, no log and no other program's message shows a value that would not be stored.
    pub(crate) fn hide_secrets(&self) {
        let settings = self.configs().into_iter().flat_map(|(_, config)| &config.0);
        settings.for_each(|(key, value)| hide_setting(key, value));
    }

    /// An error about a setting quotes its value if the key is harmless, and that value may still carry a secret.
    pub(crate) fn without_secrets<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| {
            let settings = self.configs().into_iter().flat_map(|(_, config)| &config.0);
            let carriers = settings.filter(|(key, value)| is_harmless(key, "") && !is_harmless(key, value));
            let spellings = carriers.flat_map(|(_, value)| {
                [format!("{:?}", value.trim()).trim_matches('"').to_owned(), value.trim().to_owned()]
            });
            let spellings = spellings.filter(|value| !value.is_empty());
            anyhow!(spellings.fold(format!("{error:#}"), |message, value| message.replace(&value, REDACTED)))
        })
    }

    /// A run without such a value would be another run than the one that was asked for.
    pub fn check_nothing_is_withheld(&self) -> Result<()> {
        let flags = Vec::from_iter(
            self.configs()
                .into_iter()
                .flat_map(|(flag, config)| config.withheld().map(move |key| format!("{flag} {key}=VALUE"))),
        );
        let (values, them) = if flags.len() == 1 { ("a value was", "it") } else { ("values were", "them") };
        ensure!(
            flags.is_empty(),
            "{values} not stored, since only a setting that is known to hold no secret is; pass {them} again: {}",
            flags.join(" ")
        );
        Ok(())
    }
}

impl Config {
    fn withheld(&self) -> impl Iterator<Item = &String> {
        self.0.iter().filter(|(_, value)| *value == REDACTED).map(|(key, _)| key)
    }

    /// Takes out the settings that have no value, and returns their keys.
    pub fn drop_withheld(&mut self) -> Vec<String> {
        self.0.extract_if(.., |_, value| value == REDACTED).map(|(key, _)| key).collect()
    }
}
