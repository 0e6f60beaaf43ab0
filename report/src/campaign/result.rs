//! A campaign's result. Serialised, this is its `result.json`, whose keys are a contract.

use std::collections::BTreeMap;
use std::fmt;

use highwater_checker::availability::Availability;
use highwater_checker::{Cause, Counts, Kind, Verdict};
use highwater_history::{FaultKind, named_enum};
use serde::Serialize;

use crate::text::nonzero;

named_enum! {
    /// What a run means for its campaign, once waivers and expected verdicts are applied. Worst first.
    pub enum Outcome as "outcome" {
        /// It found a violation that is neither waived nor expected, or none where one was expected.
        Failed = "failed",
        Inconclusive = "inconclusive",
        /// Waivers cover all of its violations.
        Waived = "waived",
        /// It found the violation that was expected.
        Expected = "expected",
        Passed = "passed",
    }
}

named_enum! {
    /// What a finding means for its campaign, worst first.
    pub enum FindingStatus as "standing" {
        Failed = "failed",
        Waived = "waived",
        Expected = "expected",
        Permitted = "permitted",
    }
}

named_enum! {
    /// How a campaign ended. Merged shards take whichever of theirs comes last here.
    pub enum State as "state" {
        Finished = "finished",
        TimeLimit = "time-limit",
        FailFast = "fail-fast",
        Cancelled = "cancelled",
        /// A run could not be made, or the folder could not be written.
        Halted = "halted",
        /// It is still running, or was killed.
        Running = "running",
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct CampaignResult {
    pub format: u32,
    pub verdict: Verdict,
    /// This and `target` are lists with commas if the configurations differ in them.
    pub guarantee: String,
    pub target: String,
    /// The seed of the first run.
    pub seed: u64,
    pub name: Option<String>,
    /// The path as the user gave it. The commands in this result use the same path.
    pub folder: String,
    pub state: State,
    /// Why it halted.
    pub problem: Option<String>,
    /// RFC 3339, in UTC.
    pub started: String,
    /// Wall-clock time. For merged shards, that of the slowest.
    pub seconds: f64,
    pub outcomes: Outcomes,
    /// This and `faults` are summed over the finished runs.
    pub counts: Counts,
    pub faults: BTreeMap<FaultKind, u64>,
    /// The longest outage of any run, and the total of all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub availability: Option<Availability>,
    pub runs_that_reached: Reached,
    /// Failures first.
    pub findings: Vec<FindingGroup>,
    /// Runs that did not find the violation that was expected, by configuration.
    pub missed: Vec<Group>,
    /// Runs that were inconclusive twice, by reason.
    pub unproven: Vec<Group>,
    /// The inconclusive first tries of all other runs, by reason.
    pub retried: Vec<Group>,
    pub waivers: Vec<WaiverEntry>,
    pub not_checked: Vec<String>,
    /// Why the campaign is inconclusive, or would be if it had not found a violation.
    pub inconclusive: Vec<String>,
    /// The reasons in `inconclusive` that concern the campaign as a whole.
    #[serde(skip)]
    pub unfinished: Vec<String>,
    pub merged: bool,
    pub shard_count: u32,
    pub shards: Vec<ShardEntry>,
    pub missing_shards: Vec<u32>,
    pub configurations: Vec<ConfigurationEntry>,
    /// The finished runs, by seed.
    pub runs: Vec<RunEntry>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Outcomes {
    /// None if only a time limit ends the campaign.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub planned: Option<u64>,
    /// The sum of the next five.
    pub finished: u64,
    pub passed: u64,
    pub expected: u64,
    pub waived: u64,
    pub failed: u64,
    pub inconclusive: u64,
    /// Finished runs that took a second try.
    pub retried: u64,
    /// Runs that were stopped before they had a verdict. They neither pass nor fail.
    pub cut_short: u64,
}

impl Outcomes {
    pub fn add(&mut self, outcome: Outcome, retried: bool) {
        self.finished += 1;
        self.retried += u64::from(retried);
        *self.count_mut(outcome) += 1;
    }

    fn count_mut(&mut self, outcome: Outcome) -> &mut u64 {
        match outcome {
            Outcome::Passed => &mut self.passed,
            Outcome::Expected => &mut self.expected,
            Outcome::Waived => &mut self.waived,
            Outcome::Failed => &mut self.failed,
            Outcome::Inconclusive => &mut self.inconclusive,
        }
    }

    pub(super) fn worst_first(mut self) -> impl Iterator<Item = (Outcome, u64)> {
        Outcome::ALL.iter().map(move |outcome| (*outcome, *self.count_mut(*outcome)))
    }
}

/// Such as `1 failed, 7 passed; 1 retried`.
impl fmt::Display for Outcomes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcomes = nonzero(self.worst_first().map(|(outcome, count)| match outcome {
            Outcome::Expected => (count, "violated as expected"),
            _ => (count, outcome.name()),
        }));
        f.write_str(outcomes.as_deref().unwrap_or("none finished"))?;
        let notes = nonzero([(self.retried, "retried"), (self.cut_short, "more stopped early")]);
        notes.map_or(Ok(()), |notes| write!(f, "; {notes}"))
    }
}

/// How many runs had at least one of each event.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Reached {
    pub faults: u64,
    pub leader_changes: u64,
    pub isr_shrinks: u64,
    pub truncations: u64,
    pub discarded_bytes: u64,
    /// Elections after which Kafka's design allows committed records to be lost.
    pub lossy_elections: u64,
}

/// The findings of one kind, cause and standing, over all runs.
#[derive(Clone, Debug, Serialize)]
pub struct FindingGroup {
    pub kind: Kind,
    pub cause: Option<Cause>,
    pub count: u64,
    pub permitted: bool,
    pub standing: FindingStatus,
    #[serde(flatten)]
    pub group: Group,
}

/// Runs that have something in common.
#[derive(Clone, Debug, Serialize)]
pub struct Group {
    pub runs: u64,
    /// From the first of those runs.
    pub explanation: String,
    /// The first few runs.
    pub examples: Vec<KeptRun>,
}

impl Group {
    pub fn new(explanation: &str) -> Self {
        Self { runs: 0, explanation: explanation.to_owned(), examples: Vec::new() }
    }
}

/// A run whose folder was kept, with the commands that repeat it.
#[derive(Clone, Debug, Serialize)]
pub struct KeptRun {
    pub seed: u64,
    /// The configuration's name.
    pub configuration: String,
    /// This and `page` are relative to the campaign's folder.
    pub folder: String,
    pub page: Option<String>,
    pub replay: String,
    pub run: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct WaiverEntry {
    pub allow: String,
    /// How many runs had a violation that it waived.
    pub runs: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct ShardEntry {
    pub shard: u32,
    pub state: State,
    pub outcomes: Outcomes,
}

#[derive(Clone, Debug, Serialize)]
pub struct ConfigurationEntry {
    pub name: String,
    pub target: String,
    pub workload: String,
    pub guarantee: String,
    pub expect: Option<Verdict>,
    /// `highwater run …`, without a seed.
    pub command: String,
    pub outcomes: Outcomes,
    /// It had no conclusive run. A shard leaves this false for a configuration that falls to other shards.
    pub untested: bool,
}

impl ConfigurationEntry {
    pub fn why_untested(&self) -> String {
        let lack = if self.outcomes.finished == 0 { "finished" } else { "was conclusive" };
        format!("{}: no run of it {lack}", self.name)
    }
}

/// There can be tens of thousands, so an entry is brief.
#[derive(Clone, Debug, Serialize)]
pub struct RunEntry {
    pub seed: u64,
    /// An index into `configurations`.
    pub configuration: usize,
    /// Before waivers and expected verdicts are applied.
    pub verdict: Verdict,
    pub outcome: Outcome,
    pub seconds: f64,
    pub folder: String,
    /// Each as `KIND[:CAUSE]`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub violations: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inconclusive: Option<String>,
    /// Why its first try was inconclusive, if it took two.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_try: Option<String>,
    /// The explanation of its worst violation.
    #[serde(skip)]
    pub explanation: Option<String>,
    /// None if it passed.
    #[serde(skip)]
    pub witness: Option<KeptRun>,
}
