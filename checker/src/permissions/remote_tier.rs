//! Rules for tiered storage. Brokers know of a remote segment only from its record in `__remote_log_metadata`.

use highwater_history::{Coordinated, LogName, Suspect};

use super::Judge;
use super::losses::{LossExplanation, lossy_election};
use super::ruling::Outcome;
use super::truncations::most_lenient;
use crate::Cause;
use crate::anomalies::loss::Loss;
use crate::anomalies::{Anomaly, Subject};
use crate::facts::RunFacts;

/// The final log starts above this record, and after it was sent Kafka's design let an election cut that topic.
pub fn forgotten_record<'a>(facts: &'a RunFacts, copy: &Loss) -> Option<LossExplanation<'a>> {
    let (partition, logs) = (copy.record.partition, facts.cluster.internal_logs(Coordinated::RemoteSegments));
    copy.offset.filter(|offset| {
        facts.cluster.tiers.has_offloaded(Some(partition), *offset)
            && Some(*offset) < facts.logs[&partition].final_start()
    })?;
    let mut cuts = logs.flat_map(|(log, history)| {
        let later = history.leadership.terms().iter().filter(|term| term.seen_at > copy.record.sent_at);
        later.filter_map(move |term| lossy_election(facts, log, term))
    });
    Some(LossExplanation { cause: Cause::ForgottenSegments, ..cuts.find(|cut| cut.by_design)? })
}

/// An election that cut that topic can have lost segments that no broker's disk holds any more. The log then starts
/// after them, or else a consumer or a new replica waits for them for ever.
pub fn forgotten_segments<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let (offset, written_at, seen_at) = match anomaly.subject {
        Subject::Deletion(deletion) => {
            (deletion.start - 1, deletion.newest_sent_at.unwrap_or(0), deletion.seen_at)
        }
        Subject::Stalled {
            suspect: Suspect::Consumer { .. } | Suspect::Replica { log: LogName { of: None, .. }, .. },
            stall,
            ..
        } => (stall.offset.unwrap_or(0).max(0), 0, stall.last_seen),
        _ => return None,
    };
    judge.facts.cluster.tiers.has_offloaded(anomaly.partition, offset).then_some(())?;
    let truncations = judge.truncations.of_coordinator(Coordinated::RemoteSegments, written_at);
    Some(most_lenient(truncations.filter(|it| it.not_before < seen_at))?.outcome(judge.facts))
}
