//! Shortcuts for what makes up most of a history, spelled exactly as Jepsen prints it.
//!
//! Each returns what it read and its length. On anything else it returns none, and the full grammar takes over.

use super::{Datum, Record, Step};

const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
const POWERS_OF_TEN: [i64; 8] = [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000];

/// One to fifteen digits.
#[inline(always)]
pub fn digits(text: &[u8]) -> Option<(i64, usize)> {
    match eight_digits(text.first_chunk()?) {
        (_, 0) => None,
        (high, 8) => {
            let (low, length) = eight_digits(text[8..].first_chunk()?);
            Some((high * POWERS_OF_TEN.get(length)? + low, 8 + length))
        }
        number => Some(number),
    }
}

/// The digits that these bytes start with, converted all at once: a loop would mispredict at every number's end.
#[inline(always)]
fn eight_digits(bytes: &[u8; 8]) -> (i64, usize) {
    let values = u64::from_le_bytes(*bytes) ^ (EACH_BYTE * 0x30);
    let above_nine = (values.wrapping_add(EACH_BYTE * 0x76) | values) & (EACH_BYTE * 0x80);
    let length = above_nine.trailing_zeros() / 8;
    let aligned = values.unbounded_shl(64 - 8 * length);
    let pairs = (aligned.wrapping_mul(10 << 8 | 1) >> 8) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF;
    ((fours.wrapping_mul(10_000 << 32 | 1) >> 32) as i64, length as usize)
}

/// Digits, and then `end`. Returns the text after it.
#[inline(always)]
fn number(text: &[u8], end: u8) -> Option<(i64, &[u8])> {
    let (number, length) = digits(text)?;
    Some((number, text.get(length..)?.strip_prefix(&[end])?))
}

/// `[offset value]`. Returns the text after it.
#[inline(always)]
fn pair(text: &[u8]) -> Option<(Record, &[u8])> {
    let (offset, rest) = number(text.strip_prefix(b"[")?, b' ')?;
    let (value, rest) = number(rest, b']')?;
    Some((Record { offset: Some(offset), value: Datum::Integer(value) }, rest))
}

/// As many pairs as follow one another. Returns their length, which may be zero.
pub fn pairs(text: &[u8], records: &mut Vec<Record>) -> usize {
    let mut rest = text;
    while let Some((record, after)) = pair(rest) {
        if records.len() == records.capacity() {
            records.reserve(3 * records.len());
        }
        records.push(record);
        rest = after.strip_prefix(b" ").unwrap_or(after);
    }
    text.len() - rest.len()
}

/// `[:send key value]` or `[:send key [offset value]]`.
#[inline(always)]
pub fn send(text: &[u8]) -> Option<(Step, usize)> {
    let (key, rest) = number(text.strip_prefix(b"[:send ")?, b' ')?;
    let (record, rest) = match pair(rest) {
        Some((record, rest)) => (record, rest.strip_prefix(b"]")?),
        None => number(rest, b']')
            .map(|(value, rest)| (Record { offset: None, value: Datum::Integer(value) }, rest))?,
    };
    Some((Step::Send { key: Datum::Integer(key), record }, text.len() - rest.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_digits_as_the_standard_library_does_whatever_follows_them() {
        for all in ["1234567890987654", "9999999999999999", "0000000000000010"] {
            for (length, next) in (0..=16).flat_map(|length| (0..=u8::MAX).map(move |next| (length, next))) {
                if !next.is_ascii_digit() {
                    let text = [&all.as_bytes()[..length], &[next], all.as_bytes()].concat();
                    let expected =
                        all[..length].parse().ok().filter(|_| length < 16).map(|number| (number, length));
                    assert_eq!(digits(&text), expected);
                }
            }
        }
    }
}
