//! The records whose timestamps are not the time of their sending.

use std::collections::BTreeMap;

use foldhash::HashMap;
use highwater_history::{Offset, Partition};

use super::records::{Record, RecordId};

/// Each log start offset is compared with one record of each. Further ones are left out, which can only excuse.
const MAX_DISTINCT: usize = 8;

#[derive(Default)]
pub struct Stamps {
    ahead_ms: HashMap<RecordId, i64>,
    /// For each partition and each distance from the present, the acknowledged records by offset.
    acknowledged: BTreeMap<Partition, BTreeMap<i64, BTreeMap<Offset, RecordId>>>,
    /// How far back the oldest timestamp of each partition lies.
    oldest_ms: BTreeMap<Partition, i64>,
}

impl Stamps {
    pub fn stamp(&mut self, id: RecordId, partition: Partition, ahead_ms: i64) {
        self.ahead_ms.insert(id, ahead_ms);
        self.oldest_ms.entry(partition).and_modify(|it| *it = ahead_ms.min(*it)).or_insert(ahead_ms);
    }

    pub fn acknowledge(&mut self, id: RecordId, record: &Record, offset: Offset) {
        let Some(ahead_ms) = self.ahead_ms.get(&id) else { return };
        let of_partition = self.acknowledged.entry(record.partition).or_default();
        if of_partition.len() < MAX_DISTINCT || of_partition.contains_key(ahead_ms) {
            of_partition.entry(*ahead_ms).or_default().insert(offset, id);
        }
    }

    /// Negative for a timestamp in the past.
    pub fn ahead_ms(&self, id: RecordId) -> i64 {
        if self.ahead_ms.is_empty() { 0 } else { self.ahead_ms.get(&id).copied().unwrap_or(0) }
    }

    /// The least `ahead_ms` of any record in this partition. None if it has no stamped record.
    pub fn oldest_ms(&self, partition: Partition) -> Option<i64> {
        self.oldest_ms.get(&partition).map(|it| (*it).min(0))
    }

    /// For each distance from the present, the last such record below this offset.
    pub fn last_below(
        &self,
        partition: Partition,
        offset: Offset,
    ) -> impl Iterator<Item = (Offset, RecordId)> {
        let each = self.acknowledged.get(&partition).into_iter().flat_map(BTreeMap::values);
        each.filter_map(move |records| records.range(..offset).next_back().map(|(offset, id)| (*offset, *id)))
    }
}
