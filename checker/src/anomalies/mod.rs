//! The detectors, one file for each family of anomalies. None of them decides what is permitted.

mod anomaly;
mod app;
mod content;
mod cycles;
mod deletion;
mod end_offset;

mod groups;
mod liveness;
pub mod loss;
mod poll_order;
mod replica_reads;
mod resends;
mod shares;
mod transactions;
mod watermark;

use highwater_history::Entry;

use crate::facts::{Facts, InvalidHistory};
use crate::permissions::Judge;
use crate::{AppResult, Counts, Finding};
pub use anomaly::{Anomaly, Jump, Place, Subject};
pub use poll_order::first_passed_over;

/// The evidence that must be picked out as entries pass, because keeping every entry would cost too much.
#[derive(Default)]
pub struct LiveWitnesses {
    short_logs: watermark::ShortLogs,
    replica_reads: replica_reads::ReplicaReads,
    end_offsets: end_offset::EndOffsets,
    polls: poll_order::PollOrder,
    groups: groups::Groups,
    committed_reads: transactions::CommittedReads,
    deletions: deletion::Deletions,
    shares: shares::Shares,
    app: app::App,
    corrupt_reads: content::CorruptReads,
    liveness: liveness::Liveness,
}

impl LiveWitnesses {
    /// Call this after `facts` has taken the same entry.
    pub fn push(&mut self, facts: &Facts, entry: &Entry) -> Result<(), InvalidHistory> {
        self.short_logs.push(facts, entry);
        self.replica_reads.push(entry);
        self.end_offsets.push(entry);
        self.polls.push(facts, entry);
        self.corrupt_reads.push(entry);
        self.liveness.push(facts, entry);
        self.committed_reads.push(facts, entry);
        self.deletions.push(facts, entry);
        self.shares.push(entry);
        self.app.push(entry);
        self.groups.push(facts, entry)
    }
}

pub struct Tally {
    pub findings: Vec<Finding>,
    pub counts: Counts,
    pub app: Option<AppResult>,
    /// Why a check proves nothing.
    pub doubts: Vec<String>,
    /// An election that Kafka's design allows can have left a transaction open for good.
    pub may_hang: bool,
}

pub fn judge(facts: &Facts, witnesses: LiveWitnesses) -> Tally {
    let mut counts = Counts::default();
    // Losses come first, because most other anomalies can follow from them.
    let lost = loss::find(facts);
    let mut judge = Judge::new(facts, &lost);
    loss::count(facts, &lost, &mut judge, &mut counts);
    counts.lossy_elections = judge.cuts().count_by_design();
    counts.read_under_replicated = watermark::find(facts, witnesses.short_logs, &mut judge);
    witnesses.replica_reads.find(facts, &mut judge);
    witnesses.end_offsets.find(&mut judge);
    witnesses.polls.find(facts, &mut judge);
    resends::find(facts, &mut judge);
    witnesses.groups.find(facts, &mut judge, &mut counts);
    let of_deletions = witnesses.deletions.find(facts, &mut judge, &mut counts);
    transactions::find(facts, &witnesses.committed_reads, &mut judge, &mut counts);
    content::find(facts, witnesses.corrupt_reads, &mut judge);
    cycles::find(facts, &mut judge);
    witnesses.liveness.find(facts, &mut judge);
    let of_shares = witnesses.shares.find(facts, &mut judge, &mut counts);
    let app = witnesses.app.find(facts, &mut judge);
    let of_app = app.as_ref().and_then(|app| witnesses.app.doubt(facts, app));
    let doubts = [of_deletions, of_shares, of_app].into_iter().flatten().collect();
    let may_hang = judge.cuts().may_have_hung_a_transaction(facts);
    Tally { findings: judge.finish(), counts, app, doubts, may_hang }
}
