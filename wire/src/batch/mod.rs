//! Record batches in format v2: reading them in place, building them, and decoding their records.

mod builder;
mod codec;
mod marker;
mod records;
mod thinning;

use std::ops::Deref;

use bytes::{Bytes, BytesMut};

pub use builder::BatchBuilder;
pub use codec::Codec;
pub use marker::Marker;
pub use records::{Record, Records};

use crate::Error;

/// The size of a batch with no records.
pub const HEADER_BYTES: usize = 61;

/// Where each header field starts.
mod at {
    pub const BASE_OFFSET: usize = 0;
    pub const LENGTH: usize = 8;
    pub const LEADER_EPOCH: usize = 12;
    pub const MAGIC: usize = 16;
    pub const CRC: usize = 17;
    pub const ATTRIBUTES: usize = 21;
    pub const LAST_OFFSET_DELTA: usize = 23;
    pub const BASE_TIMESTAMP: usize = 27;
    pub const MAX_TIMESTAMP: usize = 35;
    pub const PRODUCER_ID: usize = 43;
    pub const PRODUCER_EPOCH: usize = 51;
    pub const BASE_SEQUENCE: usize = 53;
    pub const RECORD_COUNT: usize = 57;
}

const CODEC: i16 = 0x07;
const LOG_APPEND_TIME: i16 = 0x08;
const TRANSACTIONAL: i16 = 0x10;
const CONTROL: i16 = 0x20;

/// Iterates over the batches in `data` without copying. CRCs are not checked: see [`Batch::crc_is_valid`].
pub fn batches(data: Bytes) -> Batches {
    Batches { rest: data, failed: false }
}

/// As [`batches`], but borrowing, which is quicker where the batches are only looked at.
pub fn borrowed_batches(mut data: &[u8]) -> impl Iterator<Item = Result<Batch<&[u8]>, Error>> {
    std::iter::from_fn(move || {
        let size = first_size(data).transpose()?;
        let batch = data.split_off(..*size.as_ref().unwrap_or(&data.len()))?;
        Some(size.map(|_| Batch(batch)))
    })
}

/// None unless `data` starts with a whole batch.
#[inline]
fn first_size(data: &[u8]) -> Result<Option<usize>, Error> {
    let Some(&magic) = data.get(at::MAGIC) else { return Ok(None) };
    let length = i32::from_be_bytes(field(data, at::LENGTH));
    let size = usize::try_from(length).map_or(0, |length| length + at::LEADER_EPOCH);
    if magic != 2 && size > at::MAGIC {
        return Err(Error::Magic(magic as i8));
    }
    if size < HEADER_BYTES {
        return Err(Error::malformed(format_args!("a batch claims the impossible length {length}")));
    }
    Ok((size <= data.len()).then_some(size))
}

/// Ends quietly at a partial batch, and after one error at bytes that cannot be a batch.
#[derive(Debug, Clone)]
pub struct Batches {
    rest: Bytes,
    failed: bool,
}

impl Batches {
    /// What has not been yielded. Once the iterator has ended, this is the partial or invalid tail.
    pub fn rest(&self) -> &Bytes {
        &self.rest
    }
}

impl Iterator for Batches {
    type Item = Result<Batch, Error>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.failed {
            return None;
        }
        let size = first_size(&self.rest).transpose()?;
        self.failed = size.is_err();
        Some(size.map(|size| Batch(self.rest.split_to(size))))
    }
}

/// One whole batch. Cloning is cheap.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Batch<B = Bytes>(B);

impl<B: Deref<Target = [u8]>> Batch<B> {
    pub fn bytes(&self) -> &B {
        &self.0
    }

    pub fn into_bytes(self) -> B {
        self.0
    }

    #[inline]
    pub fn base_offset(&self) -> i64 {
        i64::from_be_bytes(field(&self.0, at::BASE_OFFSET))
    }

    #[inline]
    pub fn last_offset_delta(&self) -> i32 {
        i32::from_be_bytes(field(&self.0, at::LAST_OFFSET_DELTA))
    }

    #[inline]
    pub fn last_offset(&self) -> i64 {
        self.base_offset().saturating_add(self.last_offset_delta().into())
    }

    /// The offset that follows this batch.
    #[inline]
    pub fn next_offset(&self) -> i64 {
        self.last_offset().saturating_add(1)
    }

    #[inline]
    pub fn leader_epoch(&self) -> i32 {
        i32::from_be_bytes(field(&self.0, at::LEADER_EPOCH))
    }

    pub fn base_timestamp(&self) -> i64 {
        i64::from_be_bytes(field(&self.0, at::BASE_TIMESTAMP))
    }

    #[inline]
    pub fn max_timestamp(&self) -> i64 {
        i64::from_be_bytes(field(&self.0, at::MAX_TIMESTAMP))
    }

    /// -1 unless the producer is idempotent.
    #[inline]
    pub fn producer_id(&self) -> i64 {
        i64::from_be_bytes(field(&self.0, at::PRODUCER_ID))
    }

    pub fn producer_epoch(&self) -> i16 {
        i16::from_be_bytes(field(&self.0, at::PRODUCER_EPOCH))
    }

    pub fn base_sequence(&self) -> i32 {
        i32::from_be_bytes(field(&self.0, at::BASE_SEQUENCE))
    }

    pub fn record_count(&self) -> i32 {
        i32::from_be_bytes(field(&self.0, at::RECORD_COUNT))
    }

    pub fn codec(&self) -> Result<Codec, Error> {
        Codec::from_attributes(self.attributes())
    }

    pub fn has_log_append_time(&self) -> bool {
        self.attributes() & LOG_APPEND_TIME != 0
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes() & TRANSACTIONAL != 0
    }

    /// Control batches hold transaction markers or Raft bookkeeping, not data.
    pub fn is_control(&self) -> bool {
        self.attributes() & CONTROL != 0
    }

    pub fn crc_is_valid(&self) -> bool {
        u32::from_be_bytes(field(&self.0, at::CRC)) == crc32c::crc32c(&self.0[at::ATTRIBUTES..])
    }

    /// A copy that outlives what it was read from.
    pub fn copied(&self) -> Batch {
        Batch(Bytes::copy_from_slice(&self.0))
    }

    fn attributes(&self) -> i16 {
        i16::from_be_bytes(field(&self.0, at::ATTRIBUTES))
    }
}

impl Batch {
    /// Decompresses the batch if need be and iterates over its records.
    pub fn records(&self) -> Result<Records, Error> {
        Records::new(self, self.codec()?.decompress(self.0.slice(HEADER_BYTES..))?)
    }

    /// A copy with the fields that a leader fills in, on a topic that keeps the producer's timestamps.
    pub fn stamped(&self, base_offset: i64, leader_epoch: i32, max_timestamp: i64) -> Self {
        let mut copy = BytesMut::from(&self.0[..]);
        set_field(&mut copy, at::BASE_OFFSET, base_offset.to_be_bytes());
        set_field(&mut copy, at::LEADER_EPOCH, leader_epoch.to_be_bytes());
        if max_timestamp != self.max_timestamp() || self.has_log_append_time() {
            set_field(&mut copy, at::ATTRIBUTES, (self.attributes() & !LOG_APPEND_TIME).to_be_bytes());
            set_field(&mut copy, at::MAX_TIMESTAMP, max_timestamp.to_be_bytes());
            seal(&mut copy);
        }
        Self(copy.freeze())
    }

    fn sealed(mut buffer: BytesMut, record_count: i32) -> Self {
        let length = (buffer.len() - at::LEADER_EPOCH) as i32;
        set_field(&mut buffer, at::LENGTH, length.to_be_bytes());
        set_field(&mut buffer, at::RECORD_COUNT, record_count.to_be_bytes());
        seal(&mut buffer);
        Self(buffer.freeze())
    }
}

#[inline]
fn field<const N: usize>(batch: &[u8], start: usize) -> [u8; N] {
    let mut value = [0; N];
    value.copy_from_slice(&batch[start..start + N]);
    value
}

fn set_field<const N: usize>(batch: &mut [u8], start: usize, value: [u8; N]) {
    batch[start..start + N].copy_from_slice(&value);
}

fn seal(batch: &mut [u8]) {
    let crc = crc32c::crc32c(&batch[at::ATTRIBUTES..]);
    set_field(batch, at::CRC, crc.to_be_bytes());
}
