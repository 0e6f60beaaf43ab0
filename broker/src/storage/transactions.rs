//! Which transactions a log holds: the open ones, which pin the last stable offset, and the aborted ones.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use highwater_wire::batch::Marker;

#[derive(Default)]
pub(crate) struct Transactions {
    /// The first offset of each producer's open transaction.
    open: BTreeMap<i64, i64>,
    /// In the order of their markers.
    ended: VecDeque<Ended>,
    /// Each producer's latest marker: its offset and its coordinator's epoch.
    last_markers: BTreeMap<i64, (i64, i32)>,
}

struct Ended {
    producer_id: i64,
    first_offset: i64,
    marker_offset: i64,
    aborted: bool,
    /// No transaction that ends later began below this.
    stable_offset: i64,
}

impl Transactions {
    pub(super) fn add_batch(&mut self, producer_id: i64, offset: i64) {
        self.open.entry(producer_id).or_insert(offset);
    }

    pub(super) fn add_marker(&mut self, marker: Marker, marker_offset: i64) {
        let producer_id = marker.producer_id;
        self.last_markers.insert(producer_id, (marker_offset, marker.coordinator_epoch));
        if let Some(first_offset) = self.open.remove(&producer_id) {
            let stable_offset = self.open.values().copied().min().unwrap_or(marker_offset + 1);
            let aborted = !marker.commit;
            self.ended.push_back(Ended { producer_id, first_offset, marker_offset, aborted, stable_offset });
        }
    }

    pub(super) fn forget_below(&mut self, offset: i64) {
        self.ended.drain(..self.ended.partition_point(|ended| ended.marker_offset < offset));
    }

    /// A reader that is told of an abort skips that producer's records until it meets the marker.
    pub(super) fn forget_markers(&mut self, offsets: &BTreeSet<i64>) {
        self.ended.retain(|ended| !offsets.contains(&ended.marker_offset));
    }

    pub fn is_open(&self, producer_id: i64) -> bool {
        self.open.contains_key(&producer_id)
    }

    pub fn last_marker(&self, producer_id: i64) -> Option<(i64, i32)> {
        self.last_markers.get(&producer_id).copied()
    }

    /// A marker that is not yet committed could still be truncated, so its transaction counts as open.
    pub(super) fn last_stable_offset(&self, high_watermark: i64) -> i64 {
        let unreplicated = self.ended.iter().rev().take_while(|ended| ended.marker_offset >= high_watermark);
        unreplicated
            .map(|ended| ended.first_offset)
            .chain(self.open.values().copied())
            .fold(high_watermark, i64::min)
    }

    /// The producer id and first offset of each aborted transaction that reaches into these offsets.
    pub fn aborted_between(&self, from: i64, to: i64) -> Vec<(i64, i64)> {
        let mut aborted = Vec::new();
        for ended in self.ended.range(self.ended.partition_point(|ended| ended.marker_offset < from)..) {
            if ended.aborted && ended.first_offset < to {
                aborted.push((ended.producer_id, ended.first_offset));
            }
            if ended.stable_offset >= to {
                break;
            }
        }
        aborted
    }
}
