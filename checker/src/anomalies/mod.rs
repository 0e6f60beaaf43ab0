//! The detectors, one file for each family of anomalies. None of them decides what is permitted.

mod anomaly;
mod app;
mod content;
mod cycles;
mod deleted_keys;
mod deletion;
mod end_offset;
mod error_codes;
mod groups;
mod liveness;
pub mod loss;
mod metadata;
mod nodes;
mod outages;
mod poll_order;
mod replica_reads;
mod replica_views;
mod resends;
mod shares;
mod stalls;
mod time_lookups;
mod transactions;
mod watermark;

use highwater_history::Entry;

use crate::availability::Episode;
use crate::facts::{InvalidHistory, RunFacts};
use crate::permissions::Judge;
use crate::{AppResult, Counts, Finding};
pub use anomaly::{Anomaly, FailedProducer, Jump, PolledRecord, Subject};
pub use poll_order::first_skipped;

/// The detectors that collect evidence while the history is read, because keeping every entry would cost too much.
#[derive(Default)]
pub struct Detectors {
    short_logs: watermark::ShortLogs,
    replica_reads: replica_reads::ReplicaReads,
    replica_views: replica_views::ReplicaViews,
    time_lookups: time_lookups::TimeLookups,
    end_offsets: end_offset::EndOffsets,
    polls: poll_order::PollOrder,
    groups: groups::Groups,
    committed_reads: transactions::CommittedReads,
    deletions: deletion::Deletions,
    shares: shares::Shares,
    app: app::App,
    corrupt_reads: content::CorruptReads,
    liveness: liveness::Liveness,
    nodes: nodes::NodeFailures,
    error_codes: error_codes::ErrorCodes,
    metadata: metadata::MetadataLog,
}

impl Detectors {
    /// Call this after `facts` has taken the same entry.
    pub fn push(&mut self, facts: &RunFacts, entry: &Entry) -> Result<(), InvalidHistory> {
        self.short_logs.push(facts, entry);
        self.replica_reads.push(entry);
        self.replica_views.push(entry);
        self.time_lookups.push(entry);
        self.end_offsets.push(entry);
        self.polls.push(facts, entry);
        self.corrupt_reads.push(entry);
        self.liveness.push(entry);
        self.nodes.push(facts, entry);
        self.error_codes.push(facts, entry);
        self.metadata.push(facts, entry);
        self.committed_reads.push(facts, entry);
        self.deletions.push(facts, entry);
        self.shares.push(entry);
        self.app.push(entry);
        self.groups.push(facts, entry)
    }
}

pub struct Judgement {
    pub findings: Vec<Finding>,
    pub counts: Counts,
    pub app: Option<AppResult>,
    /// Why the run is inconclusive.
    pub reasons: Vec<String>,
    /// An election that Kafka's design allows may have left a transaction open forever.
    pub may_hang: bool,
}

pub fn judge(facts: &RunFacts, detectors: Detectors, outages: &[Episode]) -> Judgement {
    let mut counts = Counts::default();
    // Losses come first, because most other anomalies can follow from them.
    let lost = loss::find(facts);
    let mut judge = Judge::new(facts, &lost);
    loss::count(facts, &lost, &mut judge, &mut counts);
    counts.lossy_elections = judge.truncations().count_by_design();
    counts.read_under_replicated = watermark::find(facts, detectors.short_logs, &mut judge);
    detectors.replica_reads.find(facts, &mut judge);
    detectors.end_offsets.find(&mut judge);
    detectors.polls.find(facts, &mut judge);
    resends::find(facts, &mut judge);
    detectors.groups.find(facts, &mut judge, &mut counts);
    let of_deletions = detectors.deletions.find(facts, &mut judge, &mut counts);
    transactions::find(facts, &detectors.committed_reads, &mut judge, &mut counts);
    content::find(facts, detectors.corrupt_reads, &mut judge);
    deleted_keys::find(facts, &mut judge);
    detectors.replica_views.find(facts, &mut judge);
    detectors.time_lookups.find(facts, &mut judge);
    cycles::find(facts, &mut judge);
    detectors.liveness.find(facts, &mut judge);
    detectors.nodes.find(&mut judge);
    stalls::find(facts, &mut judge);
    detectors.error_codes.find(&mut judge);
    detectors.metadata.find(facts, &mut judge);
    outages::find(facts, outages, &mut judge);
    let of_shares = detectors.shares.find(facts, &mut judge, &mut counts);
    let app = detectors.app.find(facts, &mut judge);
    let of_app = app.as_ref().and_then(|app| detectors.app.inconclusive_reason(facts, app));
    let reasons = [of_deletions, of_shares, of_app].into_iter().flatten().collect();
    let may_hang = judge.truncations().may_have_hung_a_transaction(facts);
    Judgement { findings: judge.finish(), counts, app, reasons, may_hang }
}
