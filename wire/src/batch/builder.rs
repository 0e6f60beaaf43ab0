use bytes::{BufMut, BytesMut};

use super::{Batch, CONTROL, Codec, HEADER_BYTES, TRANSACTIONAL, at, field, set_field};
use crate::varint;

/// Builds a batch whose records share one timestamp.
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
    pub fn control(self) -> Self {
        self.with_attribute(CONTROL)
    }

    /// Makes it part of its producer's transaction.
    pub fn transactional(self) -> Self {
        self.with_attribute(TRANSACTIONAL)
    }

    fn with_attribute(mut self, bits: i16) -> Self {
        let attributes = i16::from_be_bytes(field(&self.buffer, at::ATTRIBUTES)) | bits;
        set_field(&mut self.buffer, at::ATTRIBUTES, attributes.to_be_bytes());
        self
    }

    pub fn push(&mut self, key: Option<&[u8]>, value: Option<&[u8]>) {
        self.push_with_header(key, value, None);
    }

    /// The header is a name and a value.
    pub fn push_with_header(&mut self, key: Option<&[u8]>, value: Option<&[u8]>, header: Option<[&[u8]; 2]>) {
        let length = |part: Option<&[u8]>| part.map_or(-1, |bytes| bytes.len() as i64);
        let size = |part| varint::signed_size(length(part)) + length(part).max(0) as usize;
        let header_size = header.map_or(0, |[name, value]| size(Some(name)) + size(Some(value)));
        // The attributes, the timestamp delta and the header count are one byte each.
        let body = 3 + varint::signed_size(self.count.into()) + size(key) + size(value) + header_size;
        let put = |buffer: &mut BytesMut, part: Option<&[u8]>| {
            varint::put_signed(buffer, length(part));
            buffer.put_slice(part.unwrap_or_default());
        };
        varint::put_signed(&mut self.buffer, body as i64);
        self.buffer.put_slice(&[0, 0]);
        varint::put_signed(&mut self.buffer, self.count.into());
        put(&mut self.buffer, key);
        put(&mut self.buffer, value);
        varint::put_signed(&mut self.buffer, header.is_some().into());
        header.into_iter().flatten().for_each(|part| put(&mut self.buffer, Some(part)));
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
        set_field(&mut self.buffer, at::LAST_OFFSET_DELTA, (self.count - 1).to_be_bytes());
        Batch::sealed(self.buffer, self.count)
    }

    /// Like librdkafka, it leaves a batch plain if it would not shrink.
    pub fn finish_compressed(mut self, codec: Codec) -> Batch {
        let records = &self.buffer[HEADER_BYTES..];
        let Some(packed) = codec.compress(records).filter(|packed| packed.len() < records.len()) else {
            return self.finish();
        };
        self.buffer.truncate(HEADER_BYTES);
        self.buffer.put_slice(&packed);
        self.with_attribute(codec as i16).finish()
    }
}
