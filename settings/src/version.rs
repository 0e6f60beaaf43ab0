//! Kafka's versions, and those that container images imply.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: Option<u32>,
}

impl Version {
    pub fn is_before(self, major: u32, minor: u32) -> bool {
        (self.major, self.minor) < (major, minor)
    }

    /// The numbers at the start of such text as `3.7.1-debian-12` or `3.6-IV2`.
    pub(crate) fn leading(text: &str) -> Option<Self> {
        let parts = regex!(r"^v?(\d{1,2})\.(\d{1,2})(?:\.(\d{1,3}))?(?:\D|$)").captures(text.trim())?;
        let number = |index| parts.get(index)?.as_str().parse().ok();
        Some(Self { major: number(1)?, minor: number(2)?, patch: number(3) })
    }

    pub(crate) fn of_image(image: &str) -> Option<Self> {
        let (name, tag) = image.split('@').next()?.rsplit_once(':')?;
        if regex!(r"(^|/)(cp-[a-z-]+|confluent-local)$").is_match(name) {
            return Self::leading(tag)?.as_confluent_platform();
        }
        // The tag of an image of one's own may count anything.
        if !regex!(r"(^|/)(apache|bitnami\w*|strimzi|wurstmeister|ubuntu)/kafka(-native)?$").is_match(name) {
            return None;
        }
        // Some tags give Scala's version or Strimzi's first.
        Self::leading(&regex!(r"^2\.1[1-3]-|^.*-kafka-").replace(tag, "")).filter(|version| version.major < 7)
    }

    fn as_confluent_platform(self) -> Option<Self> {
        let (major, minor) = match self.major {
            4 => (1, self.minor),
            5 => (2, self.minor),
            6 => (2, self.minor + 6),
            7.. => (self.major - 4, self.minor),
            _ => return None,
        };
        Some(Self { major, minor, patch: None })
    }
}

impl FromStr for Version {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let version = Self::leading(text).context("expected a Kafka version, such as 3.9 or 4.1.2")?;
        ensure!(
            version.major < 7,
            "that is a version of Confluent Platform, whose 7.x is Kafka 3.x and 8.x is 4.x"
        );
        Ok(version)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}", self.major, self.minor)?;
        self.patch.map_or(Ok(()), |patch| write!(out, ".{patch}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_images_tag_gives_kafkas_version() {
        for (image, expected) in [
            ("apache/kafka:3.8.0", Some("3.8.0")),
            ("registry.example:5000/bitnami/kafka:3.6.1-debian-11-r4@sha256:ab", Some("3.6.1")),
            ("confluentinc/cp-kafka:7.1.1", Some("3.1")),
            ("confluentinc/cp-server:6.2.0", Some("2.8")),
            ("confluentinc/cp-kafka:8.0.0", Some("4.0")),
            ("wurstmeister/kafka:2.13-2.8.1", Some("2.8.1")),
            ("strimzi/kafka:0.45.0-kafka-3.9.0", Some("3.9.0")),
            ("apache/kafka:latest", None),
            ("shop/kafka:1.4.0", None),
            ("registry.example:5000/kafka", None),
        ] {
            assert_eq!(
                Version::of_image(image).map(|version| version.to_string()).as_deref(),
                expected,
                "{image}"
            );
        }
    }
}
