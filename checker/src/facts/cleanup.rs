//! What retention and DeleteRecords may have removed. Elapsed time is used here only to excuse.

use std::collections::BTreeMap;

use foldhash::HashMap;
use highwater_history::{Acks, Entry, Event, FaultKind, Offset, Partition, RecordKey, Stamp, TopicSettings};

use super::RunFacts;
use super::records::{Record, RecordId, Records};
use super::timestamps::Stamps;
use crate::cluster::Cluster;
use crate::run_map::RunMap;

/// A broker's clock may drift a little from the history's.
const CLOCK_TOLERANCE_PERCENT: u64 = 5;
/// How many offsets below a log's start are searched for a record that was stamped as it was sent.
const LOOK_BACK: Offset = 256;

#[derive(Default)]
pub struct Cleanup {
    partitions: BTreeMap<Partition, Removable>,
    pub(super) keys: HashMap<RecordId, (RecordKey, bool)>,
    stamps: Stamps,
    clocks_moved: bool,
    /// Nothing is tracked until the settings allow records to be removed.
    is_on: bool,
}

#[derive(Default)]
struct Removable {
    deleted_below: Offset,
    sends: u64,
    /// How many sends were acknowledged, and the offset after the highest acknowledged one.
    acks: u64,
    acknowledged_end: u64,
    acknowledged: RunMap<RecordId>,
}

/// What was known of a partition when its log started at some offset.
#[derive(Clone, Copy)]
pub struct Deletion {
    pub partition: Partition,
    pub start: Offset,
    pub seen_at: Stamp,
    /// When the last record below `start` was sent, if it was acknowledged.
    pub newest_sent_at: Option<Stamp>,
    /// How far that record's timestamp is from then. For an unknown record, the least that it can be.
    pub ahead_ms: i64,
    was_ordered: bool,
    most_records_left: u64,
}

impl Deletion {
    /// Judged by the settings that the history has shown so far.
    pub fn is_allowed(&self, facts: &RunFacts) -> bool {
        let (settings, since) = (&facts.cluster.settings, self.newest_sent_at.unwrap_or(0));
        let limits = facts.cluster.settings_of(self.partition, since, self.seen_at);
        let record_bytes = settings.subtopic(self.partition).and_then(|topic| topic.record_bytes);
        let is_large =
            |least| record_bytes.is_none_or(|each| self.most_records_left.saturating_mul(each) >= least);
        let is_old = |millis: u64| {
            // Compaction may have removed the record, and left only older ones in its segment.
            let oldest = facts.cleanup.stamps.oldest_ms(self.partition).filter(|_| limits.compacted);
            let left = millis.saturating_add_signed(oldest.unwrap_or(self.ahead_ms));
            let has_aged = |sent_at| facts.cleanup.has_aged(sent_at, self.seen_at, left);
            // No run lasts a week, and no clock is taken to have been moved that far.
            left.min(millis) < TopicSettings::WEEK_MS && self.newest_sent_at.is_none_or(has_aged)
        };
        self.was_ordered
            || limits.retention_bytes.is_some_and(is_large)
            || limits.retention_ms.is_some_and(is_old)
    }
}

impl Cleanup {
    /// Call this after `records` and `cluster` have taken the same entry.
    pub fn push(&mut self, entry: &Entry, records: &Records, cluster: &Cluster) {
        match &entry.event {
            Event::Subtopic(_) | Event::Topic(_) | Event::Settings { .. } | Event::SettingsOrdered { .. } => {
                self.follow_settings(records, cluster)
            }
            Event::Fault { kind: FaultKind::Clock, .. } => self.clocks_moved = true,
            Event::DeleteRecords { partition, before } => {
                let removable = self.partitions.entry(*partition).or_default();
                removable.deleted_below = removable.deleted_below.max(*before);
            }
            _ if !self.is_on => {}
            Event::Send { partition, value, key, tombstone, .. } => {
                self.partitions.entry(*partition).or_default().sends += 1;
                self.keys.extend(records.find(*value).zip(key.map(|key| (key, *tombstone))));
            }
            Event::Stamped { value, ahead_ms } => records
                .find(*value)
                .into_iter()
                .for_each(|id| self.stamps.stamp(id, records[id].partition, *ahead_ms)),
            Event::Sent { value, .. } => {
                records.find(*value).into_iter().for_each(|id| self.deliver(id, &records[id]))
            }
            _ => {}
        }
    }

    fn follow_settings(&mut self, records: &Records, Cluster { settings, .. }: &Cluster) {
        if self.is_on || settings.subtopics.is_empty() || !(settings.may_delete || settings.may_compact) {
            return;
        }
        self.is_on = true;
        for (id, record) in records.iter().filter(|(_, record)| record.producer.is_some()) {
            self.partitions.entry(record.partition).or_default().sends += 1;
            self.deliver(id, record);
        }
    }

    fn deliver(&mut self, id: RecordId, record: &Record) {
        let Some(offset) = record.acknowledged_offset() else { return };
        let removable = self.partitions.entry(record.partition).or_default();
        removable.acknowledged.insert(offset, id);
        self.stamps.acknowledge(id, record, offset);
        removable.acks += 1;
        removable.acknowledged_end = removable.acknowledged_end.max(offset.unsigned_abs().saturating_add(1));
    }

    /// Its key, and whether it is a tombstone. Known only on a compacted topic.
    pub fn key_of(&self, id: RecordId) -> Option<(RecordKey, bool)> {
        self.keys.get(&id).copied()
    }

    /// If the topic was in use before the run, the records below this offset are not Highwater's.
    pub fn first_acknowledged(&self, partition: Partition) -> Option<Offset> {
        self.partitions.get(&partition)?.acknowledged.iter().next().map(|(offset, _)| offset)
    }

    pub fn has_aged(&self, sent_at: Stamp, now: Stamp, millis: u64) -> bool {
        let least = millis.saturating_sub(2).saturating_mul(10_000 * (100 - CLOCK_TOLERANCE_PERCENT));
        self.clocks_moved || now.saturating_sub(sent_at) >= least
    }
}

impl RunFacts {
    /// Whether the history has this partition's retention and compaction settings.
    pub fn has_cleanup_rules(&self, partition: Partition) -> bool {
        self.cleanup.is_on && self.cluster.settings.subtopic(partition).is_some()
    }

    /// The deletions that a log start at this offset implies, all of which must be allowed. Where timestamps are out of
    /// order, the last record below it need not be the youngest. Empty unless [`Self::has_cleanup_rules`].
    pub fn deletions(
        &self,
        partition: Partition,
        start: Offset,
        seen_at: Stamp,
    ) -> impl Iterator<Item = Deletion> {
        let stamps = &self.cleanup.stamps;
        let removable = self.cleanup.partitions.get(&partition).filter(|_| self.has_cleanup_rules(partition));
        removable.into_iter().flat_map(move |removable| {
            let (acknowledged, oldest_ms) = (&removable.acknowledged, stamps.oldest_ms(partition));
            let searched = start.saturating_sub(oldest_ms.map_or(0, |_| LOOK_BACK))..start;
            // Under other acks, an old record may have taken its place.
            let is_plain =
                |id: &RecordId| stamps.ahead_ms(*id) == 0 && self.records[*id].acks() == Some(Acks::All);
            let plain = searched.rev().find(|offset| acknowledged.get(*offset).is_some_and(is_plain));
            let stamped =
                stamps.last_below(partition, start).filter(|(at, id)| acknowledged.get(*at) == Some(id));
            let earlier = plain.into_iter().chain(stamped.map(|(offset, _)| offset));
            // A producer that starts a new epoch can write a record twice.
            let unanswered = removable.sends.saturating_sub(removable.acks);
            let furthest_end = removable.acknowledged_end.saturating_add(2 * unanswered).max(removable.sends);
            std::iter::once(start).chain(earlier.map(|offset| offset + 1)).map(move |start| {
                let last = acknowledged.get(start.saturating_sub(1));
                Deletion {
                    partition,
                    start,
                    seen_at,
                    newest_sent_at: last.map(|id| self.records[*id].sent_at),
                    ahead_ms: last.map_or(oldest_ms.unwrap_or(0), |id| stamps.ahead_ms(*id)),
                    was_ordered: start <= removable.deleted_below,
                    most_records_left: furthest_end.saturating_sub(start.unsigned_abs()),
                }
            })
        })
    }

    /// Whether retention or DeleteRecords may have removed this offset from some replica by the end of the run.
    pub fn may_be_deleted(&self, partition: Partition, offset: Offset) -> bool {
        let start = offset.saturating_add(1).max(1);
        let mut deletions = self.deletions(partition, start, self.status.last_stamp).peekable();
        deletions.peek().is_some() && deletions.all(|it| it.is_allowed(self))
    }
}
