//! Batches with records taken out, as compaction leaves them. Every offset keeps its place.

use bytes::BytesMut;

use super::{Batch, BatchBuilder, CODEC, HEADER_BYTES, Record, at, set_field};
use crate::Error;

impl Batch {
    /// An uncompressed copy with only the records that `keep` accepts.
    pub fn retain(&self, mut keep: impl FnMut(&Record) -> bool) -> Result<Self, Error> {
        let mut copy = BytesMut::from(&self.0[..HEADER_BYTES]);
        let (mut records, mut count) = (self.records()?, 0);
        let mut unread = records.unread().clone();
        while let Some(record) = records.next() {
            let encoded = unread.split_to(unread.len() - records.unread().len());
            if keep(&record?) {
                copy.extend_from_slice(&encoded);
                count += 1;
            }
        }
        set_field(&mut copy, at::ATTRIBUTES, (self.attributes() & !CODEC).to_be_bytes());
        Ok(Self::sealed(copy, count))
    }

    /// A batch without records that stands for the offsets from `base_offset` up to `next_offset`.
    pub fn filler(base_offset: i64, next_offset: i64, leader_epoch: i32, timestamp_ms: i64) -> Option<Self> {
        let last_offset_delta = i32::try_from(next_offset - base_offset - 1).ok()?;
        let empty = BatchBuilder::new(timestamp_ms).at(base_offset, leader_epoch).finish();
        let mut copy = BytesMut::from(&empty.0[..]);
        set_field(&mut copy, at::LAST_OFFSET_DELTA, last_offset_delta.to_be_bytes());
        Some(Self::sealed(copy, 0))
    }
}
