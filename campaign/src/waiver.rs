//! `--allow KIND[:CAUSE]`: a known finding that does not fail the campaign.

use std::fmt;
use std::str::FromStr;

use highwater_history::UnknownName;
use serde::{Deserialize, Serialize};

use crate::finding::FindingName;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Waiver(pub(crate) FindingName);

impl FromStr for Waiver {
    type Err = UnknownName;

    /// Waivers come in lists, where people put spaces.
    fn from_str(text: &str) -> Result<Self, UnknownName> {
        Vec::from_iter(text.splitn(2, ':').map(str::trim)).join(":").parse().map(Self)
    }
}

impl fmt::Display for Waiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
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
