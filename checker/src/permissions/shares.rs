//! What a share group's at-least-once delivery allows.

use super::Judge;
use super::ruling::{Allowed, Outcome, Ruling};
use crate::Blame;
use crate::anomalies::{Anomaly, Subject};

const UNSTEADY: &str = "Before they were accepted, their partition changed leader, a member lost a connection or a lock \
    may have run out. Two members can then hold one record, as at-least-once delivery allows.";
const USED_UP: &str = "Faults and departing members may have used up their deliveries, after which a broker gives a \
    record up. A higher group.share.delivery.count.limit makes that less likely.";

/// Between its sending and its acceptance, something can have put the record into two hands.
pub fn held_by_two_members<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let Subject::Redelivery { record, members, confirmed, lock, .. } = anomaly.subject else { return None };
    let (facts, partition) = (judge.facts, anomaly.partition?);
    let (sent, leadership) = (facts.records[record?].sent_at, facts.cluster.leadership(partition));
    let was_steady = confirmed.saturating_sub(sent) < lock
        && facts.cluster.controller_seen_until > confirmed
        && facts.partitions[&partition]
            .replicas
            .iter()
            .any(|node| leadership.led_throughout(*node, sent, confirmed))
        && members.iter().all(|member| facts.clients.troubles(*member, sent, confirmed).is_empty());
    (!was_steady).then(|| Ruling::new(Allowed::Always, Blame::Settings, UNSTEADY).into())
}

/// A delivery goes unseen only if its member leaves, or a fault takes the answer. One may be in force at the start.
pub fn deliveries_used_up<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let Subject::Dropped { ref during, deliveries_left, members, departures, .. } = anomaly.subject else {
        return None;
    };
    let cluster = &judge.facts.cluster;
    let was_disturbed = !cluster.disturbances.was_calm(during.start, during.start);
    let faults = cluster.faults.count_begun(during.start, during.end) + usize::from(was_disturbed);
    ((faults * members + departures) as u64 >= deliveries_left)
        .then(|| Ruling::new(Allowed::Always, Blame::Settings, USED_UP).into())
}
