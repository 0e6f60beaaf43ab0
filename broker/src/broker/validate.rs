//! Kafka's checks on a produced batch, in Kafka's order and with its error codes.

use bytes::Bytes;
use highwater_wire::Error;
use highwater_wire::ResponseError::*;
use highwater_wire::batch::{Batch, Codec, batches};

use crate::api::Refusal;
use crate::config::TopicConfig;

const FIRST_VERSION_WITH_ZSTD: i16 = 7;
const NO_TIMESTAMP: i64 = -1;

/// The checks that come before the partition is looked up.
pub(super) fn single_batch(records: Option<Bytes>, version: i16) -> Result<Batch, Refusal> {
    let mut all = batches(records.unwrap_or_default());
    let batch = match all.next() {
        Some(Ok(batch)) => batch,
        Some(Err(error @ Error::Magic(0 | 1))) => return Err(Refusal::new(InvalidRecord, error.to_string())),
        Some(Err(error)) => return Err(Refusal::new(CorruptMessage, error.to_string())),
        None => return Err(Refusal::new(InvalidRecord, "Each partition needs one whole record batch.")),
    };
    let is_too_new = batch.codec() == Ok(Codec::Zstd) && version < FIRST_VERSION_WITH_ZSTD;
    Refusal::unless(!is_too_new, UnsupportedCompressionType, "zstd needs Produce version 7.")?;
    Refusal::unless(all.next().is_none(), InvalidRecord, "Each partition takes only one record batch.")?;
    Ok(batch)
}

/// Returns the largest timestamp among the records.
pub(super) fn check_batch(batch: &Batch, config: &TopicConfig, now_ms: i64) -> Result<i64, Refusal> {
    let (size, count) = (batch.bytes().len(), batch.record_count());
    Refusal::unless(batch.base_offset() == 0, InvalidRecord, "A produced batch must start at offset 0.")?;
    Refusal::unless(
        size <= config.max_message_bytes,
        MessageTooLarge,
        "The batch exceeds max.message.bytes.",
    )?;
    Refusal::unless(batch.crc_is_valid(), CorruptMessage, "The batch fails its CRC check.")?;
    let is_counted = count > 0 && batch.last_offset_delta() == count - 1;
    Refusal::unless(is_counted, InvalidRecord, "The batch's offsets do not match its record count.")?;
    Refusal::unless(!batch.is_control(), InvalidRecord, "Clients may not write control records.")?;
    let is_numbered = batch.producer_id() < 0 || batch.base_sequence() >= 0;
    Refusal::unless(is_numbered, InvalidRecord, "An idempotent producer's sequence cannot be negative.")?;
    let is_owned = !batch.is_transactional() || batch.producer_id() >= 0;
    Refusal::unless(is_owned, InvalidRecord, "A transactional batch needs a producer id.")?;
    let is_stamped = !batch.has_log_append_time() || batch.max_timestamp() != NO_TIMESTAMP;
    Refusal::unless(is_stamped, InvalidTimestamp, "Producers may not set LogAppendTime.")?;
    let max_timestamp = check_records(batch, config, now_ms)?;
    Refusal::unless(
        size as u64 <= config.segment_bytes,
        RecordListTooLarge,
        "The batch exceeds segment.bytes.",
    )?;
    Ok(max_timestamp)
}

fn check_records(batch: &Batch, config: &TopicConfig, now_ms: i64) -> Result<i64, Refusal> {
    let invalid = |error: Error| Refusal::new(InvalidRecord, error.to_string());
    let allowed = now_ms.saturating_sub(config.timestamp_before_max_ms)
        ..=now_ms.saturating_add(config.timestamp_after_max_ms);
    let mut max_timestamp = NO_TIMESTAMP;
    let records = batch.records().map_err(|error| Refusal::new(UnknownServerError, error.to_string()))?;
    // Kafka stores a plain batch whatever its records' offsets. It renumbers a compressed one, which this broker cannot.
    let is_plain = batch.codec() == Ok(Codec::None);
    for (offset, record) in (0..).zip(records) {
        let record = record.map_err(invalid)?;
        Refusal::unless(
            is_plain || record.offset == offset,
            InvalidRecord,
            "The records' offsets are not consecutive.",
        )?;
        Refusal::unless(
            record.key.is_some() || !config.compacts,
            InvalidRecord,
            "A compacted topic needs a key on each record.",
        )?;
        let is_timely = record.timestamp == NO_TIMESTAMP || allowed.contains(&record.timestamp);
        Refusal::unless(
            is_timely,
            InvalidTimestamp,
            "A record's timestamp is too far from the broker's clock.",
        )?;
        max_timestamp = max_timestamp.max(record.timestamp);
    }
    Ok(max_timestamp)
}
