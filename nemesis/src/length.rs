//! Lengths of time, as scenario files and flags spell them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};

/// A length of time with its unit, such as `20s` or `1m 30s`.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "String")]
pub struct Length(pub Duration);

impl Length {
    /// Far beyond any run, and far below where sums of lengths overflow.
    pub(crate) const MAX: Duration = Duration::from_secs(365 * 24 * 3600);
}

impl FromStr for Length {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let length = humantime::parse_duration(text.trim()).map_err(|_| {
            anyhow!("{text:?} is not a length of time; write it with a unit, as in 500ms, 20s or 5m")
        })?;
        ensure!(length <= Self::MAX, "{text:?} is longer than the limit of 365 days");
        Ok(Self(length))
    }
}

/// A bare number is read too, so that its error can ask for a unit.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a length of time, as in \"20s\"")]
enum Written {
    Text(String),
    Number(f64),
}

impl TryFrom<Written> for Length {
    type Error = anyhow::Error;

    fn try_from(written: Written) -> Result<Self> {
        match written {
            Written::Text(text) => text.parse(),
            Written::Number(number) => bail!("{number} has no unit; write it in quotes, as in \"{number}s\""),
        }
    }
}

impl fmt::Display for Length {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl From<Length> for String {
    fn from(length: Length) -> Self {
        length.to_string()
    }
}
