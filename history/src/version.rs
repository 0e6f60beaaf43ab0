//! Kafka's versions, and the changes of behaviour that came with them.

use std::fmt;
use std::str::FromStr;

/// A release such as 4.1.2, or a release line such as 4.1. A line sorts before all its releases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: Option<u32>,
}

#[derive(Debug, thiserror::Error)]
pub enum BadVersion {
    #[error("expected a Kafka version, such as 3.9 or 4.1.2")]
    NotAVersion,
    #[error("that is a version of Confluent Platform, whose 7.x is Kafka 3.x and 8.x is 4.x")]
    ConfluentPlatform,
}

impl Version {
    /// The first release whose KRaft mode was meant for production.
    pub const OLDEST: Self = Self::new(3, 3);
    /// A major version from here on is Confluent Platform's, not Kafka's.
    const FIRST_CONFLUENT_MAJOR: u32 = 7;

    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor, patch: None }
    }

    /// Reads the version of a Maven artifact: `4.1`, `4.1.2`, `4.2.0-SNAPSHOT`, or Confluent's `7.1.1-ccs`.
    pub fn parse(text: &str) -> Option<Self> {
        let (numbers, suffix) = text.split_once('-').unwrap_or((text, ""));
        let is_numeric = numbers.split('.').all(|number| number.parse::<u32>().is_ok());
        let version = Self::leading(numbers).filter(|_| is_numeric)?;
        let is_confluents = !version.could_be_kafka() && matches!(suffix, "ccs" | "ce");
        if is_confluents { version.confluent_to_kafka() } else { Some(version) }
    }

    /// Reads the numbers at the start of such text as `3.7.1-debian-12`, `v3.9.x` or `3.6-IV2`.
    pub fn leading(text: &str) -> Option<Self> {
        let text = text.trim().strip_prefix('v').unwrap_or(text.trim());
        let mut numbers = text.split(|c: char| !c.is_ascii_digit() && c != '.').next()?.split('.');
        let mut next = |max_digits| numbers.next().filter(|digits| digits.len() <= max_digits)?.parse().ok();
        Some(Self { major: next(2)?, minor: next(2)?, patch: next(3) })
    }

    /// Whether this names one artifact, and is safe as a folder name and in XML.
    pub fn is_release(text: &str) -> bool {
        let numbers = text.split('-').next().unwrap_or_default();
        Self::parse(text).is_some()
            && numbers.split('.').count() == 3
            && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '.' || c == '-')
    }

    pub fn could_be_kafka(self) -> bool {
        self.major < Self::FIRST_CONFLUENT_MAJOR
    }

    /// The Kafka release line that this version of Confluent Platform contains.
    pub fn confluent_to_kafka(self) -> Option<Self> {
        match self.major {
            4 => Some(Self::new(1, self.minor)),
            5 => Some(Self::new(2, self.minor)),
            6 => Some(Self::new(2, self.minor + 6)),
            7.. => Some(Self::new(self.major - 4, self.minor)),
            _ => None,
        }
    }

    pub fn is_before(self, major: u32, minor: u32) -> bool {
        self < Self::new(major, minor)
    }

    pub fn has_strict_min_isr(self) -> bool {
        self >= Self::new(3, 7)
    }

    pub fn has_automatic_unclean_election(self) -> bool {
        self >= Self::new(3, 9)
    }

    /// Earlier controllers refuse `advertised.listeners`; later ones tell it to their peers.
    pub fn controllers_advertise(self) -> bool {
        self >= Self::new(3, 9)
    }

    /// Voters can be added to its quorum and removed.
    pub fn has_dynamic_quorum(self) -> bool {
        self >= Self::new(3, 9)
    }

    /// Its controller knows which log folder holds each replica.
    pub fn has_several_log_dirs(self) -> bool {
        self >= Self::new(3, 7)
    }

    pub fn has_tiered_storage(self) -> bool {
        self >= Self::new(3, 6)
    }

    pub fn has_elr(self) -> bool {
        self >= Self::new(4, 0)
    }

    pub fn elr_by_default(self) -> bool {
        self >= Self::new(4, 1)
    }

    /// Earlier releases have only previews.
    pub fn has_share_groups(self) -> bool {
        self >= Self::new(4, 2)
    }

    pub fn uses_log4j2(self) -> bool {
        self >= Self::new(4, 0)
    }

    pub fn oldest_java(self) -> u32 {
        if self >= Self::new(4, 0) { 17 } else { 8 }
    }
}

/// Reads a version that a user typed or a program reported. Text after the numbers is ignored.
impl FromStr for Version {
    type Err = BadVersion;

    fn from_str(text: &str) -> Result<Self, BadVersion> {
        let version = Self::leading(text).ok_or(BadVersion::NotAVersion)?;
        if version.could_be_kafka() { Ok(version) } else { Err(BadVersion::ConfluentPlatform) }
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
    fn every_patch_release_has_the_features_of_its_line() {
        let has_elr = |text| Version::parse(text).map(Version::has_elr);
        assert_eq!(["4.0", "4.0.0", "4.0.2-SNAPSHOT", "8.0.1-ccs"].map(has_elr), [Some(true); 4]);
        assert_eq!(["3.9.99", "7.9.1-ce"].map(has_elr), [Some(false); 2]);
        assert_eq!(["4", "4.0.x", "v4.0", ""].map(has_elr), [None; 4]);
    }
}
