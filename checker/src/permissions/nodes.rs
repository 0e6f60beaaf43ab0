//! Rules for a node that exits by itself, and for a wait that times out.

use super::Judge;
use super::ruling::{Allowed, Outcome, Ruling};
use crate::anomalies::{Anomaly, Subject};
use crate::findings::Key;
use crate::{Blame, Kind};

/// Kafka exits when its disk is full, and when a fault keeps it from registering in time.
pub fn expected_exit<'a>(_: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let Subject::Exit { timed_out_under_fault, had_full_disk } = anomaly.subject else { return None };
    (timed_out_under_fault || had_full_disk).then_some(Outcome::Expected)
}

/// Anomalies are reported in order, so the `lost-metadata` finding exists only for the exits that came after it.
pub fn crash_after_lost_metadata<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let loss = Key::violation(Kind::LostMetadata);
    (matches!(anomaly.subject, Subject::Exit { .. }) && judge.findings.contains(loss))
        .then_some(Outcome::FollowsFrom(loss))
}

/// On a real clock, a slow machine could be the cause. Such a run is never a pass.
pub fn timeout<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let why = "On real processes this is only a timeout: the cluster may just have been slow.";
    (matches!(anomaly.subject, Subject::NoRecovery | Subject::Hanging { .. })
        && !judge.facts.header.target.simulated)
        .then(|| Ruling::new(Allowed::Always, Blame::Unknown, why).into())
}
