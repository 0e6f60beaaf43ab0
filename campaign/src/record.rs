//! What a campaign remembers of one attempt at a run, and what that comes to under its plan.

use std::collections::BTreeMap;

use highwater_checker::availability::Availability;
use highwater_checker::{Cause, Counts, Kind, RunResult, Verdict};
use highwater_history::FaultKind;
use highwater_report::campaign::{FindingStatus, Outcome};
use serde::{Deserialize, Serialize};

use super::Plan;
use crate::finding::FindingName;

pub const RUNS_FOLDER: &str = "runs";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Attempt {
    pub index: u64,
    pub retry: bool,
    pub seed: u64,
    pub configuration: usize,
}

impl Attempt {
    /// Within the campaign's folder. It is never stored, so that no record can point elsewhere.
    pub fn folder(self) -> String {
        format!("{RUNS_FOLDER}/seed-{}{}", self.seed, if self.retry { "-retry" } else { "" })
    }
}

/// One line of `runs.jsonl`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    #[serde(flatten)]
    pub attempt: Attempt,
    pub verdict: Verdict,
    pub milliseconds: u64,
    /// Its folder has a `report.html`.
    pub page: bool,
    pub interrupted: bool,
    pub counts: Counts,
    pub faults: BTreeMap<FaultKind, u64>,
    /// Only its totals.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub availability: Option<Availability>,
    pub findings: Vec<Found>,
    pub not_checked: Vec<String>,
    pub inconclusive: Vec<String>,
    /// For steering this process's runs. They are not stored, since another release may number them differently.
    #[serde(skip)]
    pub states: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Found {
    pub kind: Kind,
    pub cause: Option<Cause>,
    pub permitted: bool,
    pub count: u64,
    /// Left out if it is permitted, as some finding of nearly every run is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub explanation: Option<String>,
}

impl Found {
    pub fn name(&self) -> FindingName {
        FindingName { kind: self.kind, cause: self.cause }
    }
}

impl Record {
    pub fn of(attempt: Attempt, result: &RunResult) -> Self {
        let findings = result.findings.iter().map(|finding| Found {
            kind: finding.kind,
            cause: finding.cause,
            permitted: finding.permitted,
            count: finding.count,
            explanation: (!finding.permitted).then(|| finding.explanation.clone()),
        });
        Self {
            verdict: result.verdict,
            interrupted: result.interrupted,
            counts: result.counts.clone(),
            faults: result.faults.clone(),
            availability: result.availability.as_ref().map(Availability::totals),
            findings: findings.collect(),
            not_checked: result.not_checked.clone(),
            states: result.states.clone(),
            ..Self::without_verdict(attempt, result.inconclusive.clone())
        }
    }

    pub fn without_verdict(attempt: Attempt, inconclusive: Vec<String>) -> Self {
        Self {
            attempt,
            verdict: Verdict::Inconclusive,
            milliseconds: 0,
            page: false,
            interrupted: false,
            counts: Counts::default(),
            faults: BTreeMap::new(),
            availability: None,
            findings: Vec::new(),
            not_checked: Vec::new(),
            inconclusive,
            states: Vec::new(),
        }
    }

    pub fn expects_violation(&self, plan: &Plan) -> bool {
        plan.configurations[self.attempt.configuration].expect == Some(Verdict::Violation)
    }

    pub fn standing(&self, found: &Found, plan: &Plan) -> FindingStatus {
        if found.permitted {
            FindingStatus::Permitted
        } else if self.expects_violation(plan) {
            FindingStatus::Expected
        } else if plan.allow.iter().any(|waiver| waiver.0.covers(found.name())) {
            FindingStatus::Waived
        } else {
            FindingStatus::Failed
        }
    }

    /// A violation stands however the run ended. Its absence counts only in a whole and conclusive run.
    pub fn outcome(&self, plan: &Plan) -> Outcome {
        let has = |standing| self.findings.iter().any(|found| self.standing(found, plan) == standing);
        if has(FindingStatus::Failed) {
            Outcome::Failed
        } else if has(FindingStatus::Expected) {
            Outcome::Expected
        } else if self.interrupted || !self.inconclusive.is_empty() {
            Outcome::Inconclusive
        } else if has(FindingStatus::Waived) {
            Outcome::Waived
        } else if self.verdict != Verdict::Pass {
            Outcome::Inconclusive
        } else if self.expects_violation(plan) {
            Outcome::Failed
        } else {
            Outcome::Passed
        }
    }

    /// Why it is inconclusive.
    pub fn inconclusive_reason(&self) -> &str {
        self.inconclusive.first().map_or("something other than the campaign stopped it early", String::as_str)
    }
}
