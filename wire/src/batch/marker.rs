//! The control record that ends a transaction in one partition.

use bytes::Buf;

use super::{Batch, BatchBuilder};

const ABORT: i16 = 0;
const COMMIT: i16 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Marker {
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub commit: bool,
    /// The leader epoch of the coordinator that wrote it.
    pub coordinator_epoch: i32,
}

impl Marker {
    /// None unless the batch holds one.
    pub fn of(batch: &Batch) -> Option<Self> {
        if !(batch.is_control() && batch.is_transactional()) {
            return None;
        }
        let record = batch.records().ok()?.next()?.ok()?;
        // Both start with a version.
        let (key, value) = (record.key?, record.value?);
        let kind = key.get(2..)?.try_get_i16().ok().filter(|kind| [ABORT, COMMIT].contains(kind))?;
        Some(Self {
            producer_id: batch.producer_id(),
            producer_epoch: batch.producer_epoch(),
            commit: kind == COMMIT,
            coordinator_epoch: value.get(2..)?.try_get_i32().ok()?,
        })
    }

    pub fn batch(self, timestamp_ms: i64) -> BatchBuilder {
        let builder = BatchBuilder::new(timestamp_ms).producer(self.producer_id, self.producer_epoch, -1);
        let mut builder = builder.transactional().control();
        let kind = if self.commit { COMMIT } else { ABORT };
        let value = [&[0, 0][..], &self.coordinator_epoch.to_be_bytes()].concat();
        builder.push(Some(&[[0, 0], kind.to_be_bytes()].concat()), Some(&value));
        builder
    }
}
