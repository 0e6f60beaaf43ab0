//! Rules for tiered storage. Brokers know of a remote segment only from its record in `__remote_log_metadata`.

use highwater_history::{Coordinated, LogName, Suspect};

use super::Judge;
use super::ruling::Outcome;
use super::truncations::most_lenient;
use crate::anomalies::{Anomaly, Subject};

/// An election that cut that topic can have lost segments that no broker's disk holds any more. The log then starts
/// after them, or else a consumer or a new replica waits for them for ever.
pub fn forgotten_segments<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let (written_at, seen_at) = match anomaly.subject {
        Subject::Deletion(deletion) => (deletion.newest_sent_at.unwrap_or(0), deletion.seen_at),
        Subject::Stalled {
            suspect: Suspect::Consumer { .. } | Suspect::Replica { log: LogName { of: None, .. }, .. },
            stall,
            ..
        } => (0, stall.last_seen),
        _ => return None,
    };
    let truncations = judge.truncations.of_coordinator(Coordinated::RemoteSegments, written_at);
    Some(most_lenient(truncations.filter(|it| it.not_before < seen_at))?.outcome(judge.facts))
}
