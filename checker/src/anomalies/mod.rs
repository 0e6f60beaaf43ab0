//! One file for each family of anomalies.

mod anomaly;
mod app;
mod blame;
mod content;
mod cycles;
mod deletion;
mod end_offset;
mod explain;
mod groups;
mod liveness;
mod loss;
mod poll_order;
mod replica_reads;
mod resends;
mod shares;
mod transactions;
mod watermark;

use highwater_history::Entry;

use crate::facts::{Facts, InvalidHistory};
use crate::findings::Findings;
use crate::{AppResult, Counts, Finding};
use anomaly::Anomaly;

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
    /// Findings that one entry proves by itself.
    immediate: Findings,
}

impl LiveWitnesses {
    /// Call this after `facts` has taken the same entry.
    pub fn push(&mut self, facts: &Facts, entry: &Entry) -> Result<(), InvalidHistory> {
        self.short_logs.push(facts, entry);
        self.replica_reads.push(entry);
        self.end_offsets.push(entry);
        self.polls.push(facts, entry);
        content::push(entry, &mut self.immediate);
        liveness::push(facts, entry, &mut self.immediate);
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
}

pub fn judge(facts: &Facts, witnesses: LiveWitnesses) -> Tally {
    let mut findings = witnesses.immediate;
    let mut counts = Counts::default();
    // Losses come first, because most other anomalies can be their echoes.
    let losses = loss::judge(facts, &mut findings, &mut counts);
    counts.read_under_replicated =
        watermark::judge(facts, &losses.lossy_elections, witnesses.short_logs, &mut findings);
    witnesses.replica_reads.judge(facts, &losses.lossy_elections, &mut findings);
    witnesses.end_offsets.judge(&losses, &mut findings);
    witnesses.polls.judge(facts, &losses, &mut findings);
    resends::judge(facts, &losses, &mut findings);
    witnesses.groups.judge(facts, &losses, &mut findings, &mut counts);
    witnesses.deletions.judge(facts, &losses, &mut findings, &mut counts);
    transactions::judge(facts, &witnesses.committed_reads, &losses, &mut findings, &mut counts);
    content::judge(facts, &mut findings);
    cycles::judge(facts, &mut findings);
    let of_shares = witnesses.shares.judge(facts, &losses, &mut findings, &mut counts);
    let app = witnesses.app.judge(facts, &losses, &mut findings);
    let doubts =
        of_shares.into_iter().chain(app.as_ref().and_then(|app| witnesses.app.doubt(facts, app))).collect();
    Tally { findings: findings.into_vec(), counts, app, doubts }
}
