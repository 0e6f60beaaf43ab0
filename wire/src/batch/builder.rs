use bytes::{BufMut, BytesMut};

use super::{Batch, CONTROL, HEADER_BYTES, at, seal, set_field};
use crate::varint;

/// Builds an uncompressed batch whose records share one timestamp.
#[derive(Debug, Clone)]
pub struct BatchBuilder {
    buffer: BytesMut,
    count: i32,
}

impl BatchBuilder {
    /// Starts at offset 0, with no leader epoch and no producer id, as a plain producer does.
    pub fn new(timestamp_ms: i64) -> Self {
        let mut buffer = BytesMut::with_capacity(256);
        buffer.resize(HEADER_BYTES, 0);
        buffer[at::MAGIC] = 2;
        set_field(&mut buffer, at::BASE_TIMESTAMP, timestamp_ms.to_be_bytes());
        set_field(&mut buffer, at::MAX_TIMESTAMP, timestamp_ms.to_be_bytes());
        Self { buffer, count: 0 }.at(0, -1).producer(-1, -1, -1)
    }

    /// Places the batch in a log.
    pub fn at(mut self, base_offset: i64, leader_epoch: i32) -> Self {
        set_field(&mut self.buffer, at::BASE_OFFSET, base_offset.to_be_bytes());
        set_field(&mut self.buffer, at::LEADER_EPOCH, leader_epoch.to_be_bytes());
        self
    }

    /// Marks the batch as an idempotent producer's.
    pub fn producer(mut self, id: i64, epoch: i16, base_sequence: i32) -> Self {
        set_field(&mut self.buffer, at::PRODUCER_ID, id.to_be_bytes());
        set_field(&mut self.buffer, at::PRODUCER_EPOCH, epoch.to_be_bytes());
        set_field(&mut self.buffer, at::BASE_SEQUENCE, base_sequence.to_be_bytes());
        self
    }

    /// Makes it a control batch.
    pub fn control(mut self) -> Self {
        set_field(&mut self.buffer, at::ATTRIBUTES, CONTROL.to_be_bytes());
        self
    }

    pub fn push(&mut self, key: Option<&[u8]>, value: Option<&[u8]>) {
        let length = |part: Option<&[u8]>| part.map_or(-1, |bytes| bytes.len() as i64);
        let size = |part| varint::signed_size(length(part)) + length(part).max(0) as usize;
        // The attributes, the timestamp delta and the header count are one zero byte each.
        let body = 3 + varint::signed_size(self.count.into()) + size(key) + size(value);
        varint::put_signed(&mut self.buffer, body as i64);
        self.buffer.put_slice(&[0, 0]);
        varint::put_signed(&mut self.buffer, self.count.into());
        for part in [key, value] {
            varint::put_signed(&mut self.buffer, length(part));
            self.buffer.put_slice(part.unwrap_or_default());
        }
        self.buffer.put_u8(0);
        self.count += 1;
    }

    pub fn record_count(&self) -> i32 {
        self.count
    }

    /// The size that the batch has so far, in bytes.
    pub fn size(&self) -> usize {
        self.buffer.len()
    }

    pub fn finish(mut self) -> Batch {
        let length = (self.buffer.len() - at::LEADER_EPOCH) as i32;
        set_field(&mut self.buffer, at::LENGTH, length.to_be_bytes());
        set_field(&mut self.buffer, at::LAST_OFFSET_DELTA, (self.count - 1).to_be_bytes());
        set_field(&mut self.buffer, at::RECORD_COUNT, self.count.to_be_bytes());
        seal(&mut self.buffer);
        Batch(self.buffer.freeze())
    }
}
