//! What makes two findings the same: their kind and cause.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, ensure};
use highwater_checker::{Cause, Finding, Kind, RunResult};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Wanted {
    pub kind: Kind,
    pub cause: Option<Cause>,
}

impl Wanted {
    /// A run's violations, or those that `choice` names. The gravest kind comes first, and within it the commonest cause.
    pub fn from_result(result: &RunResult, choice: Option<Self>) -> Result<Vec<Self>> {
        let mut violations: Vec<_> = result.findings.iter().filter(|finding| !finding.permitted).collect();
        violations.sort_by_key(|finding| (finding.kind, std::cmp::Reverse(finding.count)));
        let all: Vec<_> =
            violations.iter().map(|found| Self { kind: found.kind, cause: found.cause }).collect();
        let Some(choice) = choice else { return Ok(all) };
        let names =
            |one: &Self| one.kind == choice.kind && (choice.cause.is_none() || one.cause == choice.cause);
        let chosen: Vec<_> = all.iter().copied().filter(names).collect();
        ensure!(!chosen.is_empty(), "the run has no violation {choice}; it has {}", Self::list(&all));
        Ok(chosen)
    }

    pub fn find_in(self, result: &RunResult) -> Option<&Finding> {
        result
            .findings
            .iter()
            .find(|found| !found.permitted && (found.kind, found.cause) == (self.kind, self.cause))
    }

    pub fn list(all: &[Self]) -> String {
        if all.is_empty() {
            "none".to_owned()
        } else {
            Vec::from_iter(all.iter().map(Self::to_string)).join(", ")
        }
    }
}

impl FromStr for Wanted {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (kind, cause) = text.split_once(':').map_or((text, None), |(kind, cause)| (kind, Some(cause)));
        Ok(Self { kind: kind.parse()?, cause: cause.map(str::parse).transpose()? })
    }
}

impl fmt::Display for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.cause {
            Some(cause) => write!(f, "{}:{cause}", self.kind),
            None => self.kind.fmt(f),
        }
    }
}
