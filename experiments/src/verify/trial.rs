//! Runs one hazard, and reads off what became of the records.

use std::path::Path;

use highwater_checker::{Blame, Cause, Finding, Kind, RunResult};
use highwater_history::Acks;
use highwater_report::verify::{HazardResult, Outcome};
use highwater_runner::scenario::Scenario;
use highwater_runner::stderr::say;
use highwater_runner::store::PAGE_FILE;

use super::{Hazard, Setup, quorum};
use crate::runs::{Observed, RunLauncher};

pub const NOTHING_ACKNOWLEDGED: &str = "no write was acknowledged, so there was nothing to lose";
const ONLY_VOTER: &str = "the lost disk may be that of the only controller, with the cluster's metadata; three \
    controllers prevent that";

pub struct Trials<'a> {
    pub launcher: &'a RunLauncher,
    /// What every run shares.
    pub base: &'a Scenario,
    pub required: &'a [Hazard],
    /// Tells this configuration's runs from those of others.
    pub prefix: String,
}

impl Trials<'_> {
    /// Several at a time, each announced as it ends.
    pub fn run_each(&self, hazards: &[Hazard], setup: &Setup) -> Vec<(&'static str, HazardResult)> {
        self.launcher.each(hazards, |hazard| {
            let mut result = self.run(*hazard, setup, "");
            if result.outcome == Outcome::Survived && quorum::may_destroy_the_only_voter(*hazard, setup) {
                (result.outcome, result.explanation) = (Outcome::Inconclusive, Some(ONLY_VOTER.to_owned()));
            }
            say(result.outcome.name(), &format!("{}{hazard}", self.prefix));
            (hazard.name(), result)
        })
    }

    /// A run that proves nothing is made once more.
    pub fn run(&self, hazard: Hazard, setup: &Setup, suffix: &str) -> HazardResult {
        let attempt = |retry: &str| {
            let (run, folder) = self.launcher.place(&format!("{}{hazard}{suffix}{retry}", self.prefix));
            let result = self.run_in(hazard, setup, self.base, &folder);
            let page = folder.join(PAGE_FILE).exists().then(|| format!("{run}/{PAGE_FILE}"));
            HazardResult { page, run, ..result }
        };
        match attempt("") {
            first if first.outcome == Outcome::Inconclusive && !self.launcher.was_interrupted() => {
                attempt("-again")
            }
            first => first,
        }
    }

    pub fn run_in(&self, hazard: Hazard, setup: &Setup, base: &Scenario, folder: &Path) -> HazardResult {
        let scenario = hazard.scenario(setup, base).map_err(anyhow::Error::msg);
        let mut result = match scenario.and_then(|scenario| self.launcher.observe(&scenario, folder)) {
            Ok(observed) if !observed.began_in_sync => {
                let why = "a follower had fallen behind before the first fault, as happens on a busy machine";
                self.inconclusive(hazard, why.to_owned())
            }
            Ok(observed) => judge(observed, setup.producer.acks, self.inconclusive(hazard, String::new())),
            Err(error) => self.inconclusive(hazard, format!("{error:#}")),
        };
        if let (Outcome::Lost, Some(explanation)) = (result.outcome, &mut result.explanation) {
            explanation.extend(hazard.lag_in_words(setup, base));
        }
        match quorum::lost_under(hazard, setup) {
            Some(why) if result.available == Some(true) => {
                HazardResult { available: Some(false), unavailable_because: Some(why), ..result }
            }
            _ => result,
        }
    }

    pub fn inconclusive(&self, hazard: Hazard, why: String) -> HazardResult {
        HazardResult {
            description: hazard.description(),
            outcome: Outcome::Inconclusive,
            required: self.required.contains(&hazard),
            acknowledged: 0,
            lost: 0,
            duplicated: 0,
            reordered: 0,
            longest_outage_ms: None,
            available: None,
            unavailable_because: None,
            cause: None,
            explanation: Some(why),
            run: String::new(),
            page: None,
            seconds: 0.0,
        }
    }
}

fn judge(Observed { result, refusals, .. }: Observed, acks: Acks, blank: HazardResult) -> HazardResult {
    let (lost, is_whole) = (lost(&result, acks), result.inconclusive.is_empty());
    let counts = result.counts.by_acks.get(&acks).cloned().unwrap_or_default();
    let at_stake = if acks == Acks::None { counts.sent } else { counts.acknowledged };
    let is_its_loss = |finding: &&Finding| {
        matches!(finding.kind, Kind::LostWrite | Kind::MissingOutput)
            && (acks == Acks::None || !finding.permitted)
    };
    let loss =
        result.findings.iter().filter(is_its_loss).max_by_key(|finding| finding.count).filter(|_| lost > 0);
    let other = result.violations().next();
    let (outcome, explanation) = match (lost, is_whole) {
        (1.., _) => (Outcome::Lost, loss.map(explain)),
        _ if at_stake == 0 && result.app.is_none() && (is_whole || !refusals.is_empty()) => {
            (Outcome::Inconclusive, Some(NOTHING_ACKNOWLEDGED.to_owned()))
        }
        (0, false) => (Outcome::Inconclusive, Some(result.inconclusive.join("; "))),
        (0, true) => (
            Outcome::Survived,
            other.map(|other| format!("The run found {} {}: {}", other.count, other.kind, other.explanation)),
        ),
    };
    let refusal = refusals.into_iter().flatten().next();
    HazardResult {
        outcome,
        acknowledged: result.app.as_ref().map_or(at_stake, |app| app.owed),
        lost,
        duplicated: duplicates(&result),
        reordered: count(&result, Kind::NonmonotonicSend),
        longest_outage_ms: result.availability.as_ref().map(|it| it.longest_outage_ms),
        available: (is_whole || refusal.is_some()).then_some(refusal.is_none()),
        unavailable_because: refusal,
        cause: loss.and_then(|finding| finding.cause),
        explanation,
        seconds: result.seconds,
        ..blank
    }
}

/// The checker's own words end in the setting that would have prevented this one event. That may not be enough for
/// the hazard, which then loses records in another way, so a remedy is named only once a proposal has proved it.
fn explain(loss: &Finding) -> String {
    match loss.cause.filter(|_| loss.blame == Blame::Settings) {
        Some(Cause::NeverSent) => "No broker got them, and under acks=0 the producer never learns of that.",
        Some(Cause::LeaderChange) => "Leadership passed to a follower that had not yet copied them.",
        Some(Cause::UncleanElection) => {
            "A replica from outside the ISR was elected, and the others truncated their logs to match its own."
        }
        Some(Cause::UnflushedLeader) => {
            "A broker lost what it had not flushed, and then led the partition without having caught up."
        }
        Some(Cause::DiskLoss) => {
            "A broker came back empty, and then led the partition without having caught up."
        }
        _ => &loss.explanation,
    }
    .to_owned()
}

/// Acknowledged records that are missing, or under acks=0 sent ones, or those that a consumer skipped.
pub fn lost(result: &RunResult, acks: Acks) -> u64 {
    result.counts.by_acks.get(&acks).map_or(0, |counts| counts.missing) + count(result, Kind::MissingOutput)
}

pub fn duplicates(result: &RunResult) -> u64 {
    count(result, Kind::Duplicate) + count(result, Kind::DuplicateOutput)
}

fn count(result: &RunResult, kind: Kind) -> u64 {
    result.findings.iter().filter(|finding| finding.kind == kind).map(|finding| finding.count).sum()
}
