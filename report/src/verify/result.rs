//! Serialised, this is the `result.json` of `verify`, whose keys are a contract.

use std::collections::BTreeMap;

use highwater_checker::{Cause, Verdict};
use highwater_history::{FaultKind, named_enum};
use highwater_settings::{Client, Input, Settings};
use serde::Serialize;

use super::advice;
use crate::document::in_order;

#[derive(Debug, Serialize)]
pub struct VerifyResult {
    pub format: u32,
    /// None if nothing was run.
    pub verdict: Option<Verdict>,
    /// The configuration that decides the verdict, or else the first.
    #[serde(flatten)]
    pub deciding: ConfigurationResult,
    pub configurations: Vec<ConfigurationResult>,
    pub client: Client,
    pub client_reason: String,
    pub kafka_version: Option<String>,
    pub kafka_version_source: Option<String>,
    pub elr: bool,
    pub elr_source: String,
    /// The controller quorum, if brokers make it up.
    pub quorum: Option<String>,
    pub storage: String,
    pub zones: Option<String>,
    pub warnings: Vec<String>,
    pub inputs: Vec<Input>,
    pub started: String,
    pub highwater_version: &'static str,
    pub ran: Option<TestEnvironment>,
    pub folder: Option<String>,
}

/// The cluster and client that ran in place of the user's.
#[derive(Debug, Serialize)]
pub struct TestEnvironment {
    pub target: String,
    /// The Kafka release that it is, or behaves as.
    pub version: Option<String>,
    pub client: String,
    pub seed: u64,
    pub emulated: Vec<FaultKind>,
    pub shortened_timeouts: BTreeMap<String, String>,
    /// How often the page cache was flushed. None is never.
    pub writeback: Option<String>,
    /// Where it differs from the user's version.
    pub differences: Vec<String>,
}

/// One distinct configuration of topics.
#[derive(Clone, Debug, Serialize)]
pub struct ConfigurationResult {
    pub topics: Vec<String>,
    pub settings: Settings,
    #[serde(serialize_with = "in_order")]
    pub hazards: Vec<(&'static str, HazardResult)>,
    /// Each hazard that was left out, and why.
    #[serde(serialize_with = "in_order")]
    pub not_tested: Vec<(&'static str, String)>,
    /// The checks that affect the verdict, apart from the hazards' losses.
    #[serde(serialize_with = "in_order")]
    pub gates: Vec<(&'static str, GateResult)>,
    pub proposals: Vec<Proposal>,
}

#[derive(Clone, Debug, Serialize)]
pub struct GateResult {
    pub verdict: Verdict,
    /// Why it did not pass, in whole sentences.
    pub reason: Option<String>,
}

impl GateResult {
    pub const PASS: Self = Self { verdict: Verdict::Pass, reason: None };

    pub fn violation(reason: String) -> Self {
        Self { verdict: Verdict::Violation, reason: Some(reason) }
    }

    pub fn inconclusive(reason: String) -> Self {
        Self { verdict: Verdict::Inconclusive, reason: Some(reason) }
    }
}

named_enum! {
    pub enum Outcome as "outcome" {
        Survived = "survived",
        Lost = "lost",
        Inconclusive = "inconclusive",
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct HazardResult {
    pub description: &'static str,
    pub outcome: Outcome,
    /// Whether it affects the exit code.
    pub required: bool,
    /// Under acks=0, the records that were sent.
    pub acknowledged: u64,
    pub lost: u64,
    pub duplicated: u64,
    pub reordered: u64,
    /// Under the run's shortened timeouts. None if the run had no result.
    pub longest_outage_ms: Option<u64>,
    /// Whether writes succeeded at every stage of the hazard. None if that is not known.
    pub available: Option<bool>,
    pub unavailable_because: Option<String>,
    pub cause: Option<Cause>,
    /// Explains a loss, another violation, or why the hazard was inconclusive.
    pub explanation: Option<String>,
    /// Its run folder, and that run's page if it has one.
    pub run: String,
    pub page: Option<String>,
    pub seconds: f64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Proposal {
    /// Empty if no change was found that prevents these hazards' losses.
    pub changes: BTreeMap<&'static str, String>,
    pub hazards: Vec<&'static str>,
    /// The runs that lost nothing with the changes.
    #[serde(serialize_with = "in_order")]
    pub proofs: Vec<(&'static str, HazardResult)>,
    /// The hazards under which the changes were found to do no harm.
    pub compared: Vec<&'static str>,
    /// The compared hazards under which the changes newly stop writes. These never include the restart or failure
    /// of a single broker.
    pub stops_writes: Vec<&'static str>,
    /// How to make the changes, where their place or order matters.
    pub steps: Vec<Step>,
    pub cost: Option<Cost>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Step {
    pub text: String,
    pub command: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Cost {
    pub before: Speed,
    pub after: Speed,
    /// The spread between the runs without the change.
    pub noise: Speed,
    /// This and `raises_latency` count only a difference that exceeds `noise`.
    pub lowers_throughput: bool,
    pub raises_latency: bool,
}

impl Cost {
    pub fn is_within_noise(&self) -> bool {
        !self.lowers_throughput && !self.raises_latency
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Speed {
    pub records_per_second: u64,
    pub median_latency_ms: f64,
    pub p99_latency_ms: f64,
}

impl ConfigurationResult {
    pub fn hazard(&self, name: &str) -> Option<&HazardResult> {
        self.hazards.iter().find(|(known, _)| *known == name).map(|(_, hazard)| hazard)
    }

    /// Also adds each proposal to the explanation of the losses that it prevents.
    pub fn set_proposals(&mut self, proposals: Vec<Proposal>) {
        for (name, hazard) in &mut self.hazards {
            let proved = proposals.iter().find(|proposal| proposal.proofs.iter().any(|(of, _)| of == name));
            if let Some(proposal) = proved {
                let sentences = hazard.explanation.take().into_iter().chain([advice::remedy(proposal)]);
                hazard.explanation = Some(Vec::from_iter(sentences).join(" "));
            }
        }
        self.proposals = proposals;
    }

    pub fn verdict(&self) -> Verdict {
        let has =
            |outcome| self.hazards.iter().any(|(_, hazard)| hazard.required && hazard.outcome == outcome);
        let has_any_answer = self.hazards.iter().any(|(_, hazard)| hazard.outcome != Outcome::Inconclusive);
        let has_gate = |verdict| self.gates.iter().any(|(_, gate)| gate.verdict == verdict);
        let is_inconclusive =
            has(Outcome::Inconclusive) || has_gate(Verdict::Inconclusive) || !has_any_answer;
        match (has(Outcome::Lost) || has_gate(Verdict::Violation), is_inconclusive) {
            (true, _) => Verdict::Violation,
            (false, true) => Verdict::Inconclusive,
            (false, false) => Verdict::Pass,
        }
    }
}
