//! What makes two findings the same: their kind and cause.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, ensure};
use highwater_checker::{Cause, Finding, Kind, RunResult};
use highwater_history::UnknownName;
use serde::Serialize;

/// Written `KIND[:CAUSE]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct FindingName {
    pub kind: Kind,
    pub cause: Option<Cause>,
}

impl FindingName {
    /// A name without a cause covers every cause.
    pub fn covers(self, other: Self) -> bool {
        self.kind == other.kind && (self.cause.is_none() || self.cause == other.cause)
    }

    /// A run's violations, or those that `choice` names. The gravest kind comes first, and within it the commonest cause.
    pub fn of_violations(result: &RunResult, choice: Option<Self>) -> Result<Vec<Self>> {
        let mut violations: Vec<_> = result.violations().collect();
        violations.sort_by_key(|finding| (finding.kind, std::cmp::Reverse(finding.count)));
        let all: Vec<_> =
            violations.iter().map(|found| Self { kind: found.kind, cause: found.cause }).collect();
        let Some(choice) = choice else { return Ok(all) };
        let chosen: Vec<_> = all.iter().copied().filter(|one| choice.covers(*one)).collect();
        ensure!(!chosen.is_empty(), "the run has no violation {choice}; it has {}", Self::list(&all));
        Ok(chosen)
    }

    pub fn find_in(self, result: &RunResult) -> Option<&Finding> {
        result.violations().find(|found| (found.kind, found.cause) == (self.kind, self.cause))
    }

    pub fn list(all: &[Self]) -> String {
        if all.is_empty() {
            "none".to_owned()
        } else {
            Vec::from_iter(all.iter().map(Self::to_string)).join(", ")
        }
    }
}

impl FromStr for FindingName {
    type Err = UnknownName;

    fn from_str(text: &str) -> Result<Self, UnknownName> {
        let (kind, cause) = text.split_once(':').map_or((text, None), |(kind, cause)| (kind, Some(cause)));
        Ok(Self { kind: kind.parse()?, cause: cause.map(str::parse).transpose()? })
    }
}

impl fmt::Display for FindingName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.cause {
            Some(cause) => write!(f, "{}:{cause}", self.kind),
            None => self.kind.fmt(f),
        }
    }
}
