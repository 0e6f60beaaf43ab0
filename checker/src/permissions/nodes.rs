//! Rules for a node that exits by itself.

use super::Judge;
use super::ruling::Outcome;
use crate::Kind;
use crate::anomalies::{Anomaly, Subject};
use crate::findings::Key;

/// Kafka exits when its disk is full, and when a fault keeps it from registering in time.
pub fn expected_exit<'a>(_: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let Subject::Exit { timed_out_under_fault, had_full_disk, .. } = anomaly.subject else { return None };
    (timed_out_under_fault || had_full_disk).then_some(Outcome::Expected)
}

/// Brokers that had fetched what the controller lost cannot follow it any more.
pub fn crash_after_lost_metadata<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let Subject::Exit { at, .. } = anomaly.subject else { return None };
    (judge.facts.cluster.metadata_lost_at? < at)
        .then_some(Outcome::FollowsFrom(Key::violation(Kind::LostMetadata)))
}
