//! The one place that decides what is permitted, and who is to blame.
//!
//! Each rule names an event in the history, the state that it may have affected, and the period in which it may have
//! done so. An event that can take effect only so many times also has a budget. An anomaly that no rule covers is a
//! violation. `docs/permissions.md` describes the same rules.

mod blame;
mod compaction;
mod consumers;
mod errors;
mod explain;
mod late_requests;
mod losses;
mod lost_markers;
mod lost_records;
mod lost_state;
mod nodes;
mod recreation;
mod remote_tier;
mod resends;
mod ruling;
mod shares;
mod stalls;
mod truncations;

use std::collections::BTreeMap;

use highwater_history::{Expectation, Guarantee, Offset};

use crate::anomalies::loss::{self, Loss};
use crate::anomalies::{Anomaly, Subject};
use crate::cluster::LogId;
use crate::facts::RunFacts;
use crate::facts::records::RecordId;
use crate::findings::{Findings, Key};
use crate::graph::{self, Dependencies};
use crate::{Blame, Cause, Example, Finding, Kind};
use ruling::{Allowed, Outcome, Ruling};
pub use truncations::Truncations;

type Rule = for<'a> fn(&mut Judge<'a>, &Anomaly) -> Option<Outcome<'a>>;

/// The first rule that applies decides. Lost records are judged earlier, by [`losses`].
const RULES: &[Rule] = &[
    deleted_topic,
    never_sent,
    at_least_once,
    lost_records::follows_from_lost_copy,
    recreation::late_write,
    recreation::stale_offset,
    resends::newest_first,
    resends::retry,
    resends::overtaken_first_batch,
    resends::new_producer_epoch,
    shares::held_by_two_members,
    shares::deliveries_used_up,
    lost_records::truncated_log,
    lost_state::truncated_coordinator_log,
    lost_state::temporary_commit_marker,
    consumers::repeated_lookup,
    consumers::reset_by_former_leader,
    late_requests::late_end,
    late_requests::late_offset_commit,
    compaction::compacted_before_truncation,
    compaction::missed_tombstone,
    compaction::missed_marker,
    nodes::expected_exit,
    nodes::crash_after_lost_metadata,
    losses::allowed_unclean_election,
    errors::logged_while_ending,
    errors::logged_of_failed_folder,
    errors::explained_code,
    errors::epoch_from_lost_state,
    remote_tier::forgotten_segments,
    stalls::waits_on_lost_state,
    stalls::cleared_elr,
    stalls::not_proved,
];

const INTERLEAVED: &str = "Kafka does not isolate the writes of transactions from each other.";
const DEDUPLICATED: &str = "The broker mistook a transaction's records for duplicates of an earlier producer's, so it \
    acknowledged them without storing them.";
const SKIPPED: &str = "Records that were reported as delivered were never stored.";

pub struct Judge<'a> {
    facts: &'a RunFacts,
    findings: Findings,
    truncations: Truncations<'a>,
    /// The finding that each lost copy is counted in.
    lost: BTreeMap<(RecordId, Option<Offset>), Key>,
    acknowledgements: resends::Acknowledgements,
    output_commits: lost_records::OutputCommits,
    extents: lost_markers::TransactionExtents,
    late_requests: late_requests::LateRequests,
    lookups: consumers::UsedLookups,
    missed: compaction::MissedByReplicas,
}

impl<'a> Judge<'a> {
    /// Judges the losses first, because they show where logs were truncated.
    pub fn new(facts: &'a RunFacts, lost: &[Loss<'a>]) -> Self {
        let mut judge = Self {
            facts,
            findings: Findings::default(),
            truncations: Truncations::of_coordinators(facts),
            lost: BTreeMap::new(),
            acknowledgements: Default::default(),
            output_commits: Default::default(),
            extents: Default::default(),
            late_requests: Default::default(),
            lookups: Default::default(),
            missed: Default::default(),
        };
        let (depths, mut shown) = (losses::LossDepths::of(facts, lost), truncations::KnownLosses::default());
        for loss in lost {
            let explanation = losses::explain_loss(facts, loss, &depths);
            let deduplicated = lost_state::reused_producer_epoch(&judge, loss, &explanation);
            let never_stored = (deduplicated.map(|ruling| (DEDUPLICATED, ruling)))
                .or_else(|| Some((SKIPPED, resends::skipped_first_batch(&judge, loss)?)));
            let took_records = never_stored.is_none() && !losses::has_only_moved(loss, &explanation);
            let key = judge.report_loss(loss, &explanation, never_stored);
            judge.lost.insert((loss.id, loss.offset), key);
            if took_records && loss.committed_at.is_some() {
                shown.add(loss, explanation, key);
            }
        }
        judge.truncations.add_data_logs(facts, &shown);
        judge
    }

    /// Returns the finding that this loss's consequences are counted under.
    fn report_loss(
        &mut self,
        loss: &Loss,
        explanation: &losses::LossExplanation<'a>,
        never_stored: Option<(&'static str, Ruling<'a>)>,
    ) -> Key {
        let (facts, partition) = (self.facts, loss.record.partition);
        let example = || loss::example(facts, loss);
        let mut report = |kind, what, ruling: &Ruling| {
            let deleted = facts.cluster.is_deleted(partition).then(of_deleted_topic);
            let anomaly = Anomaly::new(kind, what, partition, Subject::Reports).of_copy(loss.id);
            deleted.as_ref().unwrap_or(ruling).report(facts, &mut self.findings, &anomaly, example)
        };
        let key = if let Some((what, ruling)) = never_stored {
            report(Kind::LostWrite, what, &ruling)
        } else if losses::has_only_moved(loss, explanation) {
            let what = "A record was acknowledged or read at one offset but is stored at another, and no truncation \
                explains it. A record's offset must never change.";
            return report(Kind::InconsistentOffsets, what, &Ruling::defect(Blame::Unknown, ""));
        } else {
            let mut ruling =
                Ruling::of_loss(facts, LogId::Data(partition), *explanation, loss.committed_at.is_some());
            if !explanation.by_design {
                ruling.blame = blame::of_loss(facts, loss, explanation);
            }
            // Under the other guarantees, one finding can hold both committed records and others.
            let what = match (facts.header.guarantee, ruling.allowed) {
                (Guarantee::Committed, Allowed::UnlessAcksAreTrusted) => {
                    "Records that were acknowledged under acks=1, and not yet committed, are gone."
                }
                _ => "Acknowledged records are gone.",
            };
            let read = loss.read_at.map(|_| {
                report(Kind::LostRead, "Records that consumers had already been given are gone.", &ruling)
            });
            let written = loss.acknowledged.then(|| report(Kind::LostWrite, what, &ruling));
            written.or(read).expect("a lost copy was acknowledged or read")
        };
        if loss.successor.is_some() {
            self.findings.add_consequence(key, Kind::InconsistentOffsets);
        }
        key
    }

    /// Returns whether some rule explains it. The example is built only if it will be kept.
    pub fn report(&mut self, anomaly: Anomaly, example: impl FnOnce() -> Example) -> bool {
        let mut outcome = None;
        for rule in RULES {
            match rule(self, &anomaly) {
                // Keep looking: an explanation that Kafka's design allows is preferred to one that it forbids.
                Some(Outcome::Finding(ruling)) if ruling.allowed == Allowed::Never => {
                    outcome = outcome.or(Some(ruling.into()))
                }
                Some(decided) => {
                    outcome = Some(decided);
                    break;
                }
                None => {}
            }
        }
        let is_explained = outcome.is_some();
        match outcome.unwrap_or_else(|| blame::of_unexplained(self.facts, &anomaly).into()) {
            Outcome::Finding(ruling) => _ = ruling.report(self.facts, &mut self.findings, &anomaly, example),
            Outcome::FollowsFrom(key) => self.findings.add_consequence(key, anomaly.kind),
            Outcome::Expected => {}
        }
        is_explained
    }

    /// The only cycles that Kafka permits are those among the writes of transactions.
    pub fn report_cycles(&mut self, graph: &impl Dependencies, is_of_transactions: bool) {
        if self.facts.cluster.deleted_topics.is_empty() {
            graph::judge(graph, &mut self.findings, |kind| {
                (is_of_transactions && kind == Kind::WriteCycle).then_some(INTERLEAVED)
            });
        }
    }

    pub fn loss_of(&self, record: RecordId, offset: Option<Offset>) -> Option<Key> {
        self.lost.get(&(record, offset)).copied()
    }

    pub fn truncations(&self) -> &Truncations<'a> {
        &self.truncations
    }

    pub fn finish(mut self) -> Vec<Finding> {
        // Simulated clients report exactly what crossed the network, and no client decides how writes interleave.
        let is_simulated = self.facts.header.target.simulated;
        self.findings.blame(Blame::Broker, |finding| match finding.kind {
            Kind::WriteCycle => true,
            Kind::Outage | Kind::StalledClient => false,
            _ => is_simulated,
        });
        self.findings.into_vec()
    }
}

/// Nothing can be concluded about a topic that someone deleted. Such a run is never a pass.
fn deleted_topic<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    judge.facts.cluster.is_deleted(anomaly.partition?).then(|| of_deleted_topic().into())
}

fn of_deleted_topic<'a>() -> Ruling<'a> {
    Ruling::new(Allowed::Always, Blame::Unknown, "The topic was deleted during the run.")
        .because(Cause::TopicDeleted)
}

fn never_sent<'a>(_: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let why = "With acks=0 the producer never learns whether a broker got a record. acks=all prevents this.";
    matches!(anomaly.subject, Subject::Unsent)
        .then(|| Ruling::new(Allowed::Always, Blame::Settings, why).because(Cause::NeverSent).into())
}

fn at_least_once<'a>(_: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let Subject::Service { expect: Expectation::AtLeastOnce, advice, .. } = anomaly.subject else {
        return None;
    };
    (anomaly.kind == Kind::DuplicateOutput)
        .then(|| Ruling::new(Allowed::Always, Blame::Service, advice).into())
}
