//! Compaction: the closed, stable segments become one that has only each key's latest record. Aborted
//! records go at once, and a marker expires like a tombstone once its transaction has no batch left.
//!
//! Emptied batches are replaced by fillers without records, one for each series within a leader epoch. A log's batches
//! therefore always cover its offsets without a gap, and still show where each epoch starts.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use highwater_wire::batch::{Batch, Record, batches};

use super::Log;
use super::producers::REMEMBERED_BATCHES;
use crate::config::TopicConfig;
use crate::context::{Context, temporary};
use crate::{DiskOp, FilePath, SyncId};

#[derive(Default)]
pub(super) struct Cleaner {
    /// The size of the segment that the last pass left.
    clean_bytes: u64,
    /// When each kept tombstone or spent marker may be removed, by offset. As in Kafka, the time counts from its first cleaning.
    horizons_ms: BTreeMap<i64, i64>,
    pending: Option<Pass>,
}

/// A cleaned segment that waits for its fsync, in a temporary file.
struct Pass {
    sync: SyncId,
    path: FilePath,
    replaces: usize,
    data: Bytes,
    removed: usize,
    removed_markers: BTreeSet<i64>,
}

impl Cleaner {
    /// Cancels the pending pass. Call this whenever the segments change.
    pub fn abandon(&mut self, ctx: &mut Context) {
        if let Some(pass) = std::mem::take(self).pending {
            ctx.disk(DiskOp::Remove { path: pass.path });
        }
    }
}

impl Log {
    pub fn start_compaction(&mut self, ctx: &mut Context, config: &TopicConfig) {
        let stable = self.last_stable_offset();
        let replaces = self.segments.iter().skip(1).take_while(|next| next.base_offset <= stable).count();
        if replaces == 0 || self.cleaner.pending.is_some() {
            return;
        }
        let size = self.bytes_of(replaces - 1).end;
        let is_dirty = size.saturating_sub(self.cleaner.clean_bytes) * 100 > size * config.min_dirty_percent;
        if !is_dirty && self.cleaner.horizons_ms.values().all(|due| *due >= ctx.now_ms()) {
            return;
        }
        let all: Vec<Batch> = batches(self.content.copy(0..size)).flatten().collect();
        let horizons_ms = std::mem::take(&mut self.cleaner.horizons_ms);
        let aborted = self.transactions.aborted_between(self.base_offset, self.end_of_segment(replaces - 1));
        let all = classify(all, aborted);
        let mut filter = RecordFilter::new(&all, ctx.now_ms(), config.delete_retention_ms, horizons_ms);
        let data = filter.apply(&all);
        let path = temporary(&self.segments[0].path);
        ctx.disk(DiskOp::Write { path: path.clone(), data: data.clone() });
        self.cleaner = Cleaner {
            clean_bytes: data.len() as u64,
            horizons_ms: filter.horizons_ms,
            pending: Some(Pass {
                sync: ctx.sync(path.clone()),
                path,
                replaces,
                data,
                removed: filter.removed,
                removed_markers: filter.removed_markers,
            }),
        };
    }

    /// False if the fsync was not a cleaned segment's. After a crash, recovery removes what it replaces.
    pub(super) fn finish_compaction(&mut self, ctx: &mut Context, id: SyncId) -> bool {
        let Some(pass) = self.cleaner.pending.take_if(|pass| pass.sync == id) else { return false };
        ctx.disk(DiskOp::Rename { from: pass.path, to: self.segments[0].path.clone() });
        for segment in &self.segments[1..pass.replaces] {
            ctx.disk(DiskOp::Remove { path: segment.path.clone() });
        }
        self.replace_segments(pass.replaces, Some(pass.data));
        self.transactions.forget_markers(&pass.removed_markers);
        let (name, below) = (&self.name, self.end_of_segment(0));
        ctx.log(format!("{name}: compacted below offset {below}, removing {} records", pass.removed));
        true
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Records that are committed, or were in no transaction.
    Data,
    Aborted,
    /// A marker whose transaction still has a batch, though it may be an empty one.
    Marker,
    SpentMarker,
}

/// `aborted` has the producer id and first offset of each aborted transaction.
fn classify(all: Vec<Batch>, aborted: Vec<(i64, i64)>) -> Vec<(Kind, Batch)> {
    let mut aborted = BTreeSet::from_iter(aborted);
    let mut with_batches = BTreeSet::new();
    let mut kind_of = |batch: &Batch| {
        let producer = batch.producer_id();
        let begun = (producer, i64::MIN)..=(producer, batch.last_offset());
        if batch.is_control() {
            aborted.extract_if(begun, |_| true).for_each(drop);
            if with_batches.remove(&producer) { Kind::Marker } else { Kind::SpentMarker }
        } else if batch.is_transactional() {
            with_batches.insert(producer);
            if aborted.range(begun).next().is_some() { Kind::Aborted } else { Kind::Data }
        } else {
            Kind::Data
        }
    };
    all.into_iter().map(|batch| (kind_of(&batch), batch)).collect()
}

/// Decides what one pass keeps.
struct RecordFilter {
    latest: BTreeMap<Bytes, i64>,
    /// The base offsets of the batches from which a restart learns each producer's epoch and sequence.
    remembered: BTreeSet<i64>,
    now_ms: i64,
    delete_retention_ms: i64,
    horizons_ms: BTreeMap<i64, i64>,
    removed: usize,
    removed_markers: BTreeSet<i64>,
}

impl RecordFilter {
    fn new(
        all: &[(Kind, Batch)],
        now_ms: i64,
        delete_retention_ms: i64,
        horizons_ms: BTreeMap<i64, i64>,
    ) -> Self {
        let data = all.iter().filter(|(kind, _)| *kind == Kind::Data);
        let records = data.flat_map(|(_, batch)| batch.records()).flatten().flatten();
        let latest = records.filter_map(|record| Some((record.key?, record.offset))).collect();
        let mut seen = BTreeMap::<(i64, bool), usize>::new();
        let mut is_recent = |batch: &&Batch| {
            let later = seen.entry((batch.producer_id(), batch.is_control())).or_default();
            *later += 1;
            batch.producer_id() >= 0 && *later <= if batch.is_control() { 1 } else { REMEMBERED_BATCHES }
        };
        let newest_first = all.iter().rev().map(|(_, batch)| batch);
        let remembered = newest_first.filter(|batch| is_recent(batch)).map(Batch::base_offset).collect();
        Self {
            latest,
            remembered,
            now_ms,
            delete_retention_ms,
            horizons_ms,
            removed: 0,
            removed_markers: BTreeSet::new(),
        }
    }

    fn apply(&mut self, all: &[(Kind, Batch)]) -> Bytes {
        let mut kept: Vec<Batch> = Vec::new();
        for (kind, batch) in all {
            let thinned = batch.retain(|record| self.keeps(*kind, record)).ok();
            let thinned = thinned.filter(|thinned| thinned.record_count() < batch.record_count());
            let batch = thinned.unwrap_or_else(|| batch.clone());
            if batch.record_count() > 0 || self.remembered.contains(&batch.base_offset()) {
                kept.push(batch);
                continue;
            }
            let fill_from = |from: &Batch| {
                let timestamp = from.max_timestamp().max(batch.max_timestamp());
                Batch::filler(from.base_offset(), batch.next_offset(), batch.leader_epoch(), timestamp)
            };
            let is_filler = |last: &&Batch| last.record_count() == 0 && last.producer_id() < 0;
            let before =
                kept.last().filter(is_filler).filter(|last| last.leader_epoch() == batch.leader_epoch());
            let merged = before.and_then(fill_from);
            kept.truncate(kept.len() - usize::from(merged.is_some()));
            kept.push(merged.or_else(|| fill_from(&batch)).unwrap_or(batch));
        }
        kept.iter().flat_map(|batch| batch.bytes().iter().copied()).collect()
    }

    fn keeps(&mut self, kind: Kind, record: &Record) -> bool {
        let is_latest =
            || record.key.as_ref().is_some_and(|key| self.latest.get(key) == Some(&record.offset));
        let (is_wanted, expires) = match kind {
            Kind::Data => (is_latest(), record.value.is_none()),
            Kind::Aborted => (false, false),
            Kind::Marker => (true, false),
            Kind::SpentMarker => (true, true),
        };
        let horizon = self
            .horizons_ms
            .remove(&record.offset)
            .unwrap_or(self.now_ms.saturating_add(self.delete_retention_ms));
        let keeps = is_wanted && horizon >= self.now_ms;
        if keeps && expires {
            self.horizons_ms.insert(record.offset, horizon);
        } else if kind == Kind::SpentMarker {
            self.removed_markers.insert(record.offset);
        }
        self.removed += usize::from(!keeps);
        keeps
    }
}
