//! Kafka's versions, and the changes of behaviour that came with them.

/// A release line. Patch releases promise the same things.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32);

impl Version {
    /// The first release whose KRaft mode was meant for production.
    pub const OLDEST: Self = Self(3, 3);

    /// Reads `4.1`, `4.1.2` or `4.2.0-SNAPSHOT`.
    pub fn parse(text: &str) -> Option<Self> {
        let (numbers, suffix) = text.split_once('-').unwrap_or((text, ""));
        let numbers: Vec<u32> = numbers.split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?;
        match numbers[..] {
            // Confluent's builds 7.x and 8.x are Kafka 3.x and 4.x.
            [major, minor, ..] if major >= 7 && matches!(suffix, "ccs" | "ce") => {
                Some(Self(major - 4, minor))
            }
            [major, minor, ..] => Some(Self(major, minor)),
            _ => None,
        }
    }

    /// Whether this names one artifact, and is safe as a folder name and in XML.
    pub fn is_release(text: &str) -> bool {
        let numbers = text.split('-').next().unwrap_or_default();
        Self::parse(text).is_some()
            && numbers.split('.').count() == 3
            && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '.' || c == '-')
    }

    pub fn has_strict_min_isr(self) -> bool {
        self >= Self(3, 7)
    }

    pub fn has_automatic_unclean_election(self) -> bool {
        self >= Self(3, 9)
    }

    /// Earlier controllers refuse `advertised.listeners`; later ones tell it to their peers.
    pub fn controllers_advertise(self) -> bool {
        self >= Self(3, 9)
    }

    pub fn has_elr(self) -> bool {
        self >= Self(4, 0)
    }

    pub fn elr_by_default(self) -> bool {
        self >= Self(4, 1)
    }

    /// Earlier releases have only previews.
    pub fn has_share_groups(self) -> bool {
        self >= Self(4, 2)
    }

    pub fn uses_log4j2(self) -> bool {
        self >= Self(4, 0)
    }

    pub fn oldest_java(self) -> u32 {
        if self >= Self(4, 0) { 17 } else { 8 }
    }
}
