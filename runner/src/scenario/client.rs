//! The client library that a run uses.

use std::str::FromStr;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::Scenario;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum ClientChoice {
    #[default]
    Librdkafka,
    /// Without a release, the target's own.
    Java(Option<String>),
    /// A shell command that starts a driver.
    Command(String),
}

impl Scenario {
    /// Its clients are not the built-in librdkafka, but a library behind a driver program.
    pub fn is_driven(&self) -> bool {
        self.client.as_ref().is_some_and(|client| *client != ClientChoice::Librdkafka)
    }
}

impl FromStr for ClientChoice {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.split_once(':').map_or((text, None), |(kind, rest)| (kind, Some(rest.to_owned()))) {
            ("librdkafka", None) => Self::Librdkafka,
            ("java", release) => Self::Java(release),
            ("command", command) => {
                let command = command.unwrap_or_default();
                ensure!(
                    !command.trim().is_empty(),
                    "command: needs the command that starts your driver after it"
                );
                Self::Command(command)
            }
            _ => bail!("expected librdkafka, java, java:VERSION or command:CMD, not {text:?}"),
        })
    }
}

impl TryFrom<String> for ClientChoice {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<ClientChoice> for String {
    fn from(choice: ClientChoice) -> Self {
        match choice {
            ClientChoice::Librdkafka => "librdkafka".to_owned(),
            ClientChoice::Java(None) => "java".to_owned(),
            ClientChoice::Java(Some(release)) => format!("java:{release}"),
            ClientChoice::Command(command) => format!("command:{command}"),
        }
    }
}
