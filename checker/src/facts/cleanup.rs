//! What retention, DeleteRecords and compaction may have removed. Elapsed time is used here only to excuse.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use highwater_history::{Entry, Event, FaultKind, Offset, Partition, RecordKey, Stamp, Subtopic};

use super::PartitionFacts;
use super::leadership::Election;
use super::records::{RecordId, Records};
use crate::run_map::RunMap;

/// A broker's clock and the history's may run a little apart.
const CLOCK_TOLERANCE_PERCENT: u64 = 5;

#[derive(Default)]
pub struct Cleanup {
    /// By first partition.
    pub topics: BTreeMap<Partition, Subtopic>,
    /// Only for the topics from which anything may go.
    partitions: BTreeMap<Partition, Removable>,
    keys: HashMap<RecordId, (RecordKey, bool)>,
    clocks_moved: bool,
    /// Nothing is kept track of unless the header says that logs may be cut.
    is_on: bool,
}

#[derive(Default)]
struct Removable {
    deleted_below: Offset,
    sends: u64,
    /// How many of them were acknowledged, and the offset after the highest.
    acks: u64,
    acknowledged_end: u64,
    acknowledged: RunMap<RecordId>,
    /// The highest offset at which each key was seen, and the lowest at which the final log has it.
    latest: HashMap<RecordKey, Offset>,
    earliest_kept: HashMap<RecordKey, Offset>,
    /// Keys with a record that may have come and gone unseen.
    maybe_buried: HashSet<RecordKey>,
}

impl Cleanup {
    /// Call this after `records` has taken the same entry.
    pub fn push(&mut self, entry: &Entry, records: &Records, retention: bool) {
        match &entry.event {
            Event::Subtopic(topic) => {
                self.is_on |= retention || topic.compacted;
                self.topics.insert(topic.first, topic.clone());
            }
            Event::Fault { kind: FaultKind::Clock, .. } => self.clocks_moved = true,
            _ if !self.is_on => {}
            Event::DeleteRecords { partition, before } => {
                let removable = self.partitions.entry(*partition).or_default();
                removable.deleted_below = removable.deleted_below.max(*before);
            }
            Event::Send { partition, value, key, tombstone, .. } => {
                self.partitions.entry(*partition).or_default().sends += 1;
                self.keys.extend(records.find(*value).zip(key.map(|key| (key, *tombstone))));
            }
            Event::Sent { value, .. } => {
                if let Some(id) = records.find(*value)
                    && let Some(offset) = records[id].acknowledged_offset()
                {
                    let removable = self.partitions.entry(records[id].partition).or_default();
                    removable.acknowledged.insert(offset, id);
                    removable.acks += 1;
                    removable.acknowledged_end =
                        removable.acknowledged_end.max(offset.unsigned_abs().saturating_add(1));
                }
            }
            _ => {}
        }
    }

    pub fn close(&mut self, records: &Records, partitions: &BTreeMap<Partition, PartitionFacts>) {
        // There a record can be committed, have older ones compacted away, and then be lost.
        let is_lossy = |known: &PartitionFacts| {
            known.leadership.reigns().iter().any(|it| it.election != Election::Clean)
        };
        let lossy = HashSet::from_iter(partitions.iter().filter(|(_, it)| is_lossy(it)).map(|(id, _)| *id));
        for (id, (key, tombstone)) in &self.keys {
            let record = &records[*id];
            let removable = self.partitions.entry(record.partition).or_default();
            if let Some(offset) = record.acknowledged_offset() {
                removable.latest.entry(*key).and_modify(|it| *it = offset.max(*it)).or_insert(offset);
            } else if *tombstone || (record.final_copies == 0 && lossy.contains(&record.partition)) {
                removable.maybe_buried.insert(*key);
            }
        }
        for (partition, PartitionFacts { log, .. }) in partitions.iter().filter(|_| !self.keys.is_empty()) {
            let Removable { latest, earliest_kept, .. } = self.partitions.entry(*partition).or_default();
            let stored = log
                .replicas
                .values()
                .flat_map(|replica| replica.records.iter())
                .map(|(offset, it)| (offset, it.record));
            let seen = log.reads().map(|(offset, read)| (offset, read.record)).chain(stored);
            for (offset, id) in seen {
                let Some((key, _)) = self.keys.get(&id) else { continue };
                latest.entry(*key).and_modify(|latest| *latest = offset.max(*latest)).or_insert(offset);
            }
            for (offset, stored) in log.final_records() {
                if let Some((key, _)) = self.keys.get(&stored.record) {
                    earliest_kept.entry(*key).or_insert(offset);
                }
            }
        }
    }

    /// None if the history does not say what may go from this partition.
    pub fn rules(&self, partition: Partition) -> Option<&Subtopic> {
        let (_, topic) = self.topics.range(..=partition).next_back().filter(|_| self.is_on)?;
        (partition.abs_diff(topic.first) < topic.partitions).then_some(topic)
    }

    /// Whether everything below `start` may be gone by now, as far as the history has come.
    pub fn allows_start(&self, records: &Records, partition: Partition, start: Offset, now: Stamp) -> bool {
        let Some((rules, removable)) = self.rules(partition).zip(self.partitions.get(&partition)) else {
            return start <= 0;
        };
        // A producer that starts a new epoch can write a record twice.
        let unanswered = removable.sends.saturating_sub(removable.acks);
        let furthest_end = removable.acknowledged_end.saturating_add(2 * unanswered).max(removable.sends);
        let most_bytes_left =
            |each: u64| furthest_end.saturating_sub(start.unsigned_abs()).saturating_mul(each);
        let newest = || removable.acknowledged.get(start - 1).map(|id| records[*id].sent_at);
        start <= removable.deleted_below
            || rules
                .retention_bytes
                .is_some_and(|least| rules.record_bytes.is_none_or(|each| most_bytes_left(each) >= least))
            || rules
                .retention_ms
                .is_some_and(|millis| newest().is_none_or(|sent_at| self.has_aged(sent_at, now, millis)))
    }

    /// Whether compaction may have removed this copy. Only after [`Self::close`].
    pub fn may_compact(
        &self,
        records: &Records,
        (id, offset): (RecordId, Offset),
        a_replica_may_have_missed_it: impl Fn() -> bool,
        now: Stamp,
    ) -> bool {
        let record = &records[id];
        let rules = self.rules(record.partition).filter(|rules| rules.compacted);
        let Some(((rules, removable), (key, tombstone))) =
            rules.zip(self.partitions.get(&record.partition)).zip(self.keys.get(&id))
        else {
            return false;
        };
        // The leader may be the last to drop both. A replica that was away can miss a tombstone, and keep what it deleted.
        let revives_nothing = || {
            record.final_copies > 0
                || removable.earliest_kept.get(key).is_none_or(|kept| *kept >= offset)
                || a_replica_may_have_missed_it()
        };
        let has_expired = |millis| self.has_aged(record.sent_at, now, millis) && revives_nothing();
        removable.latest.get(key).is_some_and(|latest| *latest > offset)
            || removable.maybe_buried.contains(key)
            || (*tombstone && rules.delete_retention_ms.is_none_or(has_expired))
    }

    fn has_aged(&self, sent_at: Stamp, now: Stamp, millis: u64) -> bool {
        let least = millis.saturating_sub(2).saturating_mul(10_000 * (100 - CLOCK_TOLERANCE_PERCENT));
        self.clocks_moved || now.saturating_sub(sent_at) >= least
    }
}
