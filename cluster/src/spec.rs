//! The value of `--target`.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Error, Result, bail};
use highwater_history::Version;

use crate::external::Address;

const CHOICES: &str =
    "bundled, sim, kafka:VERSION, kafka:DIR, command:FILE, docker:IMAGE or external:HOST:PORT";

/// What to run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TargetSpec {
    Bundled,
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

impl FromStr for TargetSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (kind, rest) = text.split_once(':').unwrap_or((text, ""));
        match (kind, rest) {
            ("bundled", "") => Ok(Self::Bundled),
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
            Self::KafkaVersion(version) => write!(f, "kafka:{version}"),
            Self::KafkaDir(dir) => write!(f, "kafka:{}", dir.display()),
            Self::Command(file) => write!(f, "command:{}", file.display()),
            Self::Docker(image) => write!(f, "docker:{image}"),
            Self::External(addresses) => write!(f, "external:{}", Address::join(addresses)),
        }
    }
}
