//! A record's bytes say what it is, so that any reader can tell it without the history.

use highwater_history::{Partition, Value};

use crate::WorkloadPlan;

const VALUE_FIELD: &str = " value=";
const CRC_FIELD: &str = " crc=";

/// Replaces `out` with text such as `highwater/1 topic=t partition=0 value=17 crc=1a2b3c4d`, with dots after
/// the partition to make it `size` bytes long.
pub fn encode(out: &mut Vec<u8>, topic: &str, partition: Partition, value: Value, size: usize) {
    out.clear();
    let mut digits = itoa::Buffer::new();
    for part in ["highwater/1 topic=", topic, " partition=", digits.format(partition)] {
        out.extend_from_slice(part.as_bytes());
    }
    let value = digits.format(value);
    let rest = VALUE_FIELD.len() + value.len() + CRC_FIELD.len() + 8;
    out.resize(out.len().max(size.saturating_sub(rest)), b'.');
    out.extend_from_slice(VALUE_FIELD.as_bytes());
    out.extend_from_slice(value.as_bytes());
    let crc = crc32c::crc32c(out) as usize;
    out.extend_from_slice(CRC_FIELD.as_bytes());
    out.extend((0..8).rev().map(|place| b"0123456789abcdef"[crc >> (4 * place) & 0xf]));
}

/// None for the record of another writer, in a topic that may have any.
pub fn read(payload: &[u8], plan: &WorkloadPlan) -> Option<Result<Value, String>> {
    if let Some(app) = &plan.app {
        return app.format.id_in(payload)?.parse().ok().map(Ok);
    }
    let value = decode(payload, &plan.name);
    let is_marked = || payload.windows(plan.name.len()).any(|part| part == plan.name.as_bytes());
    (value.is_ok() || plan.shared_from.is_none() || is_marked()).then_some(value)
}

/// No payload is longer unless it is padded.
pub fn longest_unpadded(plan: &WorkloadPlan) -> u32 {
    71 + plan.name.len() as u32
}

/// The value in a payload of this topic, or what is wrong with it.
fn decode(payload: &[u8], topic: &str) -> Result<Value, String> {
    let shown = || String::from_utf8_lossy(&payload[..payload.len().min(80)]).escape_debug().to_string();
    match fields(payload) {
        Some((written_to, value)) if written_to == topic.as_bytes() => Ok(value),
        Some(_) => Err(format!("a record of another topic: \"{}\"", shown())),
        None => Err(format!("a payload that fails its own checksum: \"{}\"", shown())),
    }
}

fn fields(payload: &[u8]) -> Option<(&[u8], Value)> {
    let (body, crc) = payload.split_at(payload.len().checked_sub(CRC_FIELD.len() + 8)?);
    if number(crc.strip_prefix(CRC_FIELD.as_bytes())?, 16)? != u64::from(crc32c::crc32c(body)) {
        return None;
    }
    let topic = body.strip_prefix(b"highwater/1 topic=")?.split(|byte| *byte == b' ').next()?;
    Some((topic, number(body.rsplit(|byte| *byte == b'=').next()?, 10)?))
}

/// Reads bytes, because every record is read several times and a check for UTF-8 is costly.
fn number(digits: &[u8], radix: u32) -> Option<u64> {
    let add_digit = |number: u64, digit: &u8| {
        number.checked_mul(radix.into())?.checked_add(char::from(*digit).to_digit(radix)?.into())
    };
    digits.iter().try_fold(0, add_digit).filter(|_| !digits.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn payload() -> Vec<u8> {
        let mut out = Vec::new();
        encode(&mut out, "crash", 2, 1234, 80);
        out
    }

    #[test]
    fn round_trips() {
        assert_eq!(decode(&payload(), "crash"), Ok(1234));
        assert_eq!(payload().len(), 80);
    }

    #[test]
    fn notices_any_changed_or_missing_byte() {
        for index in 0..payload().len() {
            let mut changed = payload();
            changed[index] ^= 1;
            assert!(decode(&changed, "crash").is_err(), "byte {index} changed");
            assert!(decode(&payload()[..index], "crash").is_err(), "cut at {index}");
        }
    }

    #[test]
    fn notices_a_record_of_another_topic() {
        assert!(decode(&payload(), "payments").unwrap_err().contains("another topic"));
    }
}
