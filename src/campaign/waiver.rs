//! `--allow KIND[:CAUSE]`: a known finding that does not fail the campaign.

use std::fmt;
use std::str::FromStr;

use highwater_checker::{Cause, Kind};
use highwater_history::UnknownName;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Waiver {
    kind: Kind,
    /// None covers every cause.
    cause: Option<Cause>,
}

impl Waiver {
    pub fn covers(self, kind: Kind, cause: Option<Cause>) -> bool {
        self.kind == kind && (self.cause.is_none() || self.cause == cause)
    }
}

impl FromStr for Waiver {
    type Err = UnknownName;

    fn from_str(text: &str) -> Result<Self, UnknownName> {
        let (kind, cause) = text.split_once(':').map_or((text, None), |(kind, cause)| (kind, Some(cause)));
        Ok(Self { kind: kind.trim().parse()?, cause: cause.map(|cause| cause.trim().parse()).transpose()? })
    }
}

impl fmt::Display for Waiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.cause {
            Some(cause) => write!(f, "{}:{cause}", self.kind),
            None => self.kind.fmt(f),
        }
    }
}

impl TryFrom<String> for Waiver {
    type Error = UnknownName;

    fn try_from(text: String) -> Result<Self, UnknownName> {
        text.parse()
    }
}

impl From<Waiver> for String {
    fn from(waiver: Waiver) -> Self {
        waiver.to_string()
    }
}
