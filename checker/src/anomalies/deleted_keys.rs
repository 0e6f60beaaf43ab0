//! `resurrected-key`: a replica of a compacted topic ends with a value for a key that had been deleted.

use std::collections::BTreeMap;

use highwater_history::{NodeId, Offset, Partition, RecordKey};

use super::{Anomaly, Subject};
use crate::facts::RunFacts;
use crate::facts::log::Replica;
use crate::facts::records::RecordId;
use crate::findings::time;
use crate::permissions::Judge;
use crate::{Example, Kind};

const BACK: &str =
    "A deleted key is back: a replica has its old value, and not the tombstone that deleted it.";

/// For each key of one partition, a record of it and that record's offset.
type ByKey = BTreeMap<RecordKey, (Offset, RecordId)>;

pub fn find(facts: &RunFacts, judge: &mut Judge) {
    for (partition, tombstones) in last_tombstones(facts) {
        for (&node, replica) in &facts.logs[&partition].replicas {
            check_replica(facts, judge, (partition, node), replica, &tombstones);
        }
    }
}

fn last_tombstones(facts: &RunFacts) -> BTreeMap<Partition, ByKey> {
    let mut all = BTreeMap::<Partition, ByKey>::new();
    for (id, record) in facts.records.iter().filter(|_| facts.cluster.settings.may_compact) {
        if let Some(((key, true), offset)) = facts.cleanup.key_of(id).zip(record.acknowledged_offset())
            && was_committed(facts, id)
        {
            let last = all.entry(record.partition).or_default().entry(key).or_insert((offset, id));
            *last = (offset, id).max(*last);
        }
    }
    all
}

/// Compaction removes the markers, so for a transaction's record only a consumer's read still shows that.
fn was_committed(facts: &RunFacts, id: RecordId) -> bool {
    facts.transactions.of(id).is_none() || (facts.records[id].consumed && facts.may_have_committed(id))
}

fn check_replica(
    facts: &RunFacts,
    judge: &mut Judge,
    (partition, node): (Partition, NodeId),
    replica: &Replica,
    tombstones: &ByKey,
) {
    let Some(offsets) = &replica.offsets else { return };
    let held = replica.records.iter().filter(|(_, stored)| facts.may_have_committed(stored.record));
    let last_held = ByKey::from_iter(held.filter_map(|(offset, stored)| {
        Some((facts.cleanup.key_of(stored.record)?.0, (offset, stored.record)))
    }));
    for (key, (offset, id)) in last_held {
        let Some(&(deleted_at, tombstone)) = tombstones.get(&key) else { continue };
        // Another record in the tombstone's place is a loss, and is reported as one.
        let is_missed =
            offset < deleted_at && deleted_at < offsets.end && replica.records.get(deleted_at).is_none();
        if is_missed && facts.cleanup.key_of(id) == Some((key, false)) && was_committed(facts, id) {
            let subject = Subject::Resurrected { node, tombstone, offset: deleted_at };
            judge.report(Anomaly::new(Kind::ResurrectedKey, BACK, partition, subject).of_copy(id), || {
                let acknowledged = time(facts.records[tombstone].delivered_at);
                let detail = format!(
                    "broker {node} has it as the value of key {key}, whose tombstone was acknowledged at offset \
                        {deleted_at} at {acknowledged}"
                );
                Example::at(partition, offset, facts.records[id].value, detail)
            });
        }
    }
}
