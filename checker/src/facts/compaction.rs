//! What compaction may have removed. Query it only after [`RunFacts::close`].

use foldhash::{HashMap, HashSet};
use highwater_history::{Offset, Partition, RecordKey};

use super::RunFacts;
use super::markers::{Stored, TxnOutcome};
use super::records::{NEVER, RecordId};
use crate::cluster::leadership::Election;

#[derive(Default)]
pub struct Compaction {
    /// The highest offset at which each key was seen in a record that may have been committed.
    latest: HashMap<(Partition, RecordKey), Offset>,
    /// Keys that may have had a later record which was stored and removed again without being seen.
    maybe_superseded: HashSet<(Partition, RecordKey)>,
}

impl RunFacts {
    /// Call this after the markers are closed.
    pub(super) fn close_compaction(&mut self) {
        if self.cleanup.keys.is_empty() {
            return;
        }
        self.compaction = self.superseding_records();
        // Compaction removes an aborted record at once, and later its marker. So a record that went with nothing in its
        // place, and that nothing superseded, counts as aborted.
        let aborted = self.cleanup.keys.keys().filter_map(|&id| {
            let (record, log) = (&self.records[id], &self.logs[&self.records[id].partition]);
            let offset = record.acknowledged_offset().filter(|_| self.transactions.of(id).is_some())?;
            let is_gone = record.final_copies == 0 && log.final_record_at(offset).is_none();
            let was_read_back = log.final_log()?.1.offsets.as_ref()?.contains(&offset);
            (is_gone && was_read_back && !self.may_be_compacted(id, offset))
                .then_some((id, Stored { offset, outcome: TxnOutcome::Aborted }))
        });
        let aborted = Vec::from_iter(aborted);
        self.markers.stored.extend(aborted);
    }

    fn superseding_records(&self) -> Compaction {
        // After such an election, a record may have been committed, caused older ones to be compacted, and been lost.
        let is_lossy = |partition: &Partition| {
            self.cluster.leadership(*partition).terms().iter().any(|it| it.election != Election::Clean)
        };
        let lossy = HashSet::from_iter(self.logs.keys().copied().filter(is_lossy));
        let Compaction { mut latest, mut maybe_superseded } = Compaction::default();
        let mut saw = |key, offset: Offset| {
            _ = latest.entry(key).and_modify(|it| *it = offset.max(*it)).or_insert(offset)
        };
        for (&id, &(key, tombstone)) in
            self.cleanup.keys.iter().filter(|(id, _)| self.may_have_committed(**id))
        {
            let record = &self.records[id];
            if let Some(offset) = record.acknowledged_offset() {
                saw((record.partition, key), offset);
            } else if tombstone || (record.final_copies == 0 && lossy.contains(&record.partition)) {
                maybe_superseded.insert((record.partition, key));
            }
        }
        for (&partition, log) in &self.logs {
            for (offset, id) in log.copies().filter(|(_, id)| self.may_have_committed(*id)) {
                self.cleanup.key_of(id).into_iter().for_each(|(key, _)| saw((partition, key), offset));
            }
        }
        Compaction { latest, maybe_superseded }
    }

    /// False for a record of a transaction that nothing shows to have committed, and that was not asked to.
    pub fn may_have_committed(&self, id: RecordId) -> bool {
        let Some(transaction) = self.transactions.containing(id) else { return true };
        self.records[id].consumed
            || self.markers.has_outcome(id, TxnOutcome::Committed)
            || (transaction.asked_to_commit().is_some() && !self.markers.has_outcome(id, TxnOutcome::Aborted))
    }

    /// Whether compaction was turned on for a topic whose records have no keys in the history.
    pub fn lacks_keys(&self, partition: Partition) -> bool {
        let settings = &self.cluster.settings;
        settings.may_compact
            && settings.subtopic(partition).is_some_and(|topic| !topic.compacted)
            && self.cluster.settings_of(partition, 0, NEVER).compacted
    }

    /// Whether compaction may have removed this copy by the end of the run.
    pub fn may_be_compacted(&self, id: RecordId, offset: Offset) -> bool {
        let record = &self.records[id];
        let Some((key, tombstone)) = self.cleanup.key_of(id) else {
            return self.lacks_keys(record.partition);
        };
        let (settings, key) =
            (self.cluster.settings_of(record.partition, record.sent_at, NEVER), (record.partition, key));
        let has_expired = |millis| self.cleanup.has_aged(record.sent_at, self.status.last_stamp, millis);
        // The leader's log has no offset by which to tell of an unacknowledged one.
        let is_aborted = |stored: Option<&Stored>| match stored {
            Some(stored) => stored.outcome == TxnOutcome::Aborted,
            None => !record.is_acknowledged() && self.transactions.of(id).is_some(),
        };
        settings.compacted
            && (self.compaction.latest.get(&key).is_some_and(|latest| *latest > offset)
                || self.compaction.maybe_superseded.contains(&key)
                || (tombstone && settings.delete_retention_ms.is_none_or(has_expired))
                || is_aborted(self.markers.stored.get(&id)))
    }

    /// Whether compaction has removed one of this transaction's records, and so perhaps a marker of it too.
    pub fn was_thinned(&self, transaction: usize) -> bool {
        self.transactions.all[transaction].records.iter().any(|id| self.was_compacted_away(*id))
    }

    pub fn was_compacted_away(&self, id: RecordId) -> bool {
        let record = &self.records[id];
        record.final_copies == 0
            && record.acknowledged_offset().is_some_and(|offset| self.may_be_compacted(id, offset))
    }
}
