//! The value of `--target`.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Error, Result, bail};
use highwater_history::Version;
use serde::{Deserialize, Serialize};

use crate::external::Address;

const CHOICES: &str =
    "bundled, sim, kafka:VERSION, kafka:DIR, command:FILE, docker:IMAGE or external:HOST:PORT";

/// The cluster to test. It reads from, and prints as, the text that `--target` takes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum TargetSpec {
    /// Highwater's own small broker, with a process for each node.
    #[default]
    Bundled,
    /// The same broker on a virtual clock, network and disk.
    Sim,
    /// An Apache Kafka release, such as `4.1.2`.
    KafkaVersion(String),
    /// An unpacked Kafka release, or a source tree that has been built.
    KafkaDir(PathBuf),
    /// A file that says how to run a node.
    Command(PathBuf),
    /// An image that follows the conventions of `apache/kafka`.
    Docker(String),
    /// The bootstrap servers of a cluster that is already running.
    External(Vec<Address>),
}

impl TargetSpec {
    /// Time is virtual, a seed repeats a run exactly, and no real client can connect.
    pub fn is_simulated(&self) -> bool {
        *self == Self::Sim
    }

    /// Bugs can be planted in it, and it has one controller and only some of Kafka's settings.
    pub fn runs_bundled_broker(&self) -> bool {
        matches!(self, Self::Bundled | Self::Sim)
    }

    /// It is Apache Kafka, and its jars and files are within Highwater's reach.
    pub fn has_kafka_jars(&self) -> bool {
        matches!(self, Self::KafkaVersion(_) | Self::KafkaDir(_))
    }

    /// Highwater decides when its page cache is flushed.
    pub fn has_own_disks(&self) -> bool {
        !matches!(self, Self::Docker(_) | Self::External(_))
    }

    /// The bootstrap servers, if someone else runs the cluster.
    pub fn external_addresses(&self) -> Option<&[Address]> {
        if let Self::External(addresses) = self { Some(addresses) } else { None }
    }

    pub fn is_external(&self) -> bool {
        self.external_addresses().is_some()
    }

    /// What it does that needs the user's consent. None for Highwater's own broker and for official releases.
    pub fn side_effect(&self) -> Option<&'static str> {
        match self {
            Self::Bundled | Self::Sim | Self::KafkaVersion(_) => None,
            Self::KafkaDir(_) | Self::Command(_) | Self::Docker(_) => Some("starts programs"),
            Self::External(_) => Some("sends records and credentials to that address"),
        }
    }

    /// Makes a relative path in it relative to `folder`, unless the result could not be written as text.
    pub fn anchor(&mut self, folder: &Path) {
        if let (Self::KafkaDir(path) | Self::Command(path), Some(_)) = (self, folder.to_str()) {
            *path = folder.join(&*path);
        }
    }
}

impl TryFrom<String> for TargetSpec {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<TargetSpec> for String {
    fn from(spec: TargetSpec) -> Self {
        spec.to_string()
    }
}

impl FromStr for TargetSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (kind, rest) = text.split_once(':').unwrap_or((text, ""));
        match (kind, rest) {
            ("bundled", "") => Ok(Self::Bundled),
            ("sim", "") => Ok(Self::Sim),
            ("kafka", "") => bail!("the kafka target needs a version or a folder, as in kafka:4.1.2"),
            ("kafka", _) if Version::is_release(rest) => Ok(Self::KafkaVersion(rest.to_owned())),
            ("kafka", _) if rest.split('.').all(|part| part.parse::<u32>().is_ok()) => {
                bail!(
                    "a Kafka version has three numbers, as in kafka:4.1.2; for a folder, write kafka:./{rest}"
                )
            }
            ("kafka", _) => Ok(Self::KafkaDir(expand_home(rest))),
            ("command", "") => bail!("the command target needs a file, as in command:broker.toml"),
            ("command", _) => Ok(Self::Command(expand_home(rest))),
            ("docker", "") => bail!("the docker target needs an image, as in docker:apache/kafka:4.1.2"),
            ("docker", _) if rest.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c)) => {
                Ok(Self::Docker(rest.to_owned()))
            }
            ("docker", _) => bail!("{rest:?} cannot be the name of an image"),
            ("external", _) => Address::parse_list(rest).map(Self::External),
            _ if text.contains(':') && Address::parse_list(text).is_ok() => {
                bail!("unknown target {text:?}; for a cluster that is running, write external:{text}")
            }
            _ => bail!("unknown target {text:?}; choose {CHOICES}"),
        }
    }
}

/// Shells leave a `~` alone in the middle of a word such as `kafka:~/src/kafka`.
fn expand_home(path: &str) -> PathBuf {
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

impl fmt::Display for TargetSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bundled => f.write_str("bundled"),
            Self::Sim => f.write_str("sim"),
            Self::KafkaVersion(version) => write!(f, "kafka:{version}"),
            Self::KafkaDir(dir) => write!(f, "kafka:{}", dir.display()),
            Self::Command(file) => write!(f, "command:{}", file.display()),
            Self::Docker(image) => write!(f, "docker:{image}"),
            Self::External(addresses) => write!(f, "external:{}", Address::join(addresses)),
        }
    }
}
