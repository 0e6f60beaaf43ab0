//! Rules for what a deleted topic can leave to its successor.

use super::Judge;
use super::resends::had_reason_to_resend;
use super::ruling::{Allowed, Outcome, Ruling};
use crate::anomalies::{Anomaly, Subject};
use crate::facts::records::NEVER;
use crate::{Blame, Cause};

const STALE_OFFSET: &str = "The member went on from the offset that its group had committed in the deleted topic. \
    Offsets are kept by the topic's name, so one survives if its commit arrives late, or if no coordinator has the group \
    loaded at the deletion. Reset a group's offsets after recreating its topic.";

/// Produce names its topic, so a request that was abandoned or still in flight can be stored in the successor.
pub fn late_write<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let Subject::Inherited(record) = anomaly.subject else { return None };
    let record = &judge.facts.records[record];
    (!record.is_acknowledged() || had_reason_to_resend(judge, record)).then_some(Outcome::Expected)
}

pub fn stale_offset<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let Subject::GroupGap { inherited: Some(commit), at, .. } = anomaly.subject else { return None };
    let (facts, disturbances) = (judge.facts, &judge.facts.cluster.disturbances);
    let since = disturbances.recovery_before(commit.began);
    let may_have_survived = commit.acknowledged == NEVER
        || !facts.clients.errors(commit.client, commit.began, at).is_empty()
        || disturbances.of_any_node.count_between(since, at) > 0;
    may_have_survived
        .then(|| Ruling::new(Allowed::Always, Blame::Broker, STALE_OFFSET).because(Cause::StaleOffset).into())
}
