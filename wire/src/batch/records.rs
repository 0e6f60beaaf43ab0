use bytes::{Buf, Bytes};

use super::Batch;
use crate::{Error, take, varint};

/// A record. Its parts share the batch's memory.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    /// The value of its last header.
    pub header: Option<Bytes>,
}

/// The records of one batch. It ends after the first error; bytes beyond the last record are an error.
#[derive(Debug, Clone)]
pub struct Records {
    rest: Bytes,
    left: u32,
    base_offset: i64,
    base_timestamp: i64,
    append_time: Option<i64>,
}

impl Records {
    pub(super) fn new(batch: &Batch, rest: Bytes) -> Result<Self, Error> {
        Ok(Self {
            rest,
            left: batch.record_count().try_into().map_err(|_| Error::malformed("negative record count"))?,
            base_offset: batch.base_offset(),
            base_timestamp: batch.base_timestamp(),
            append_time: batch.has_log_append_time().then(|| batch.max_timestamp()),
        })
    }

    pub(super) fn unread(&self) -> &Bytes {
        &self.rest
    }

    fn read(&mut self) -> Result<Record, Error> {
        self.left =
            self.left.checked_sub(1).ok_or_else(|| Error::malformed("bytes follow the last record"))?;
        let mut body = nullable(&mut self.rest)?.ok_or_else(|| Error::malformed("negative record size"))?;
        let _attributes = body.try_get_u8()?;
        let created = self.base_timestamp.wrapping_add(varint::get_signed(&mut body)?);
        let offset = self.base_offset.wrapping_add(varint::get_signed(&mut body)?);
        let (key, value) = (nullable(&mut body)?, nullable(&mut body)?);
        let headers = varint::get_signed(&mut body)?;
        let mut header = None;
        for _ in 0..headers {
            nullable(&mut body)?.ok_or_else(|| Error::malformed("a record header has no key"))?;
            header = nullable(&mut body)?;
        }
        if headers < 0 || !body.is_empty() {
            return Err(Error::malformed("a record's size does not match its fields"));
        }
        Ok(Record { offset, timestamp: self.append_time.unwrap_or(created), key, value, header })
    }
}

impl Iterator for Records {
    type Item = Result<Record, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.left == 0 && self.rest.is_empty() {
            return None;
        }
        let record = self.read();
        if record.is_err() {
            self.left = 0;
            self.rest.clear();
        }
        Some(record)
    }
}

fn nullable(buf: &mut Bytes) -> Result<Option<Bytes>, Error> {
    usize::try_from(varint::get_signed(buf)?).ok().map(|length| take(buf, length)).transpose()
}
