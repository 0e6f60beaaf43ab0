//! Variable-length integers, plain and zigzag.

use bytes::{Buf, BufMut};

use crate::Error;

pub(crate) fn get_unsigned(buf: &mut impl Buf) -> Result<u64, Error> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = buf.try_get_u8()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(Error::malformed("a varint is longer than 10 bytes"))
}

pub(crate) fn get_signed(buf: &mut impl Buf) -> Result<i64, Error> {
    get_unsigned(buf).map(|raw| (raw >> 1) as i64 ^ -((raw & 1) as i64))
}

pub(crate) fn put_unsigned(buf: &mut impl BufMut, mut value: u64) {
    while value >= 0x80 {
        buf.put_u8(value as u8 | 0x80);
        value >>= 7;
    }
    buf.put_u8(value as u8);
}

pub(crate) fn put_signed(buf: &mut impl BufMut, value: i64) {
    put_unsigned(buf, zigzag(value));
}

pub(crate) fn signed_size(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}
