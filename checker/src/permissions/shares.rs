//! What a share group's at-least-once delivery allows.

use super::Judge;
use super::ruling::{Allowed, Outcome, Ruling};
use crate::Blame;
use crate::anomalies::{Anomaly, Subject};

const HELD_TWICE: &str = "Before they were accepted, their partition changed leader, a member lost a connection or a \
    record lock may have expired. Two members can then hold the same record, which at-least-once delivery allows.";
const USED_UP: &str = "Faults and departing members may have used up their delivery attempts, after which the broker \
    skips a record. A higher group.share.delivery.count.limit makes this less likely.";

/// Between the record's send and its acceptance, something may have caused two members to hold it at once.
pub fn held_by_two_members<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let Subject::Redelivery { record, members, confirmed, lock, .. } = anomaly.subject else { return None };
    let (facts, partition) = (judge.facts, anomaly.partition?);
    let (sent, leadership) = (facts.records[record?].sent_at, facts.cluster.leadership(partition));
    let was_steady = confirmed.saturating_sub(sent) < lock
        && facts.cluster.controller_seen_until > confirmed
        && facts.logs[&partition]
            .brokers
            .iter()
            .any(|node| leadership.led_throughout(*node, sent, confirmed))
        && members.iter().all(|member| facts.clients.errors(*member, sent, confirmed).is_empty());
    (!was_steady).then(|| Ruling::new(Allowed::Always, Blame::Settings, HELD_TWICE).into())
}

/// A delivery goes unseen only if its member leaves or a fault drops the response. A fault may predate `during`.
pub fn deliveries_used_up<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let Subject::Dropped { ref during, deliveries_left, members, departures, .. } = anomaly.subject else {
        return None;
    };
    let cluster = &judge.facts.cluster;
    let was_disturbed = !cluster.disturbances.was_undisturbed(during.start, during.start);
    let faults = cluster.faults.count_begun(during.start, during.end) + usize::from(was_disturbed);
    ((faults * members + departures) as u64 >= deliveries_left)
        .then(|| Ruling::new(Allowed::Always, Blame::Settings, USED_UP).into())
}
