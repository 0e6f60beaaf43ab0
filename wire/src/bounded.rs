//! Decoding that never reserves room for more elements than the frame has bytes.
//!
//! kafka-protocol reserves memory for whatever length an array claims, so ten bad bytes could abort the
//! process. Its decoders do not say which integers are lengths, but only lengths steer them. A rehearsal
//! therefore caps every 32-bit integer just above the number of bytes left: it fails if a capped one was a
//! length, and if it succeeds the real values are safe to decode.

use std::ops::Range;

use bytes::{Buf, Bytes, TryGetError};
use kafka_protocol::protocol::Decodable;
use kafka_protocol::protocol::buf::ByteBuf;

use crate::{Error, varint};

pub(crate) fn decode<T: Decodable>(buf: &mut Bytes, version: i16) -> Result<T, Error> {
    let mut rehearsal = Rehearsal { rest: buf.clone(), capped: false };
    let message = T::decode(&mut rehearsal, version).map_err(Error::malformed)?;
    if rehearsal.capped {
        return T::decode(buf, version).map_err(Error::malformed);
    }
    *buf = rehearsal.rest;
    Ok(message)
}

struct Rehearsal {
    rest: Bytes,
    capped: bool,
}

impl Buf for Rehearsal {
    fn remaining(&self) -> usize {
        self.rest.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.rest
    }

    fn advance(&mut self, count: usize) {
        self.rest.advance(count);
    }

    fn try_get_i32(&mut self) -> Result<i32, TryGetError> {
        let value = self.rest.try_get_i32()?;
        let cap = i32::try_from(self.rest.len() + 1).unwrap_or(i32::MAX);
        self.capped |= value > cap;
        Ok(value.min(cap))
    }

    /// Compact lengths arrive here a byte at a time, so look at the whole varint first.
    fn try_get_u8(&mut self) -> Result<u8, TryGetError> {
        let available = self.rest.len();
        if self.rest.first().is_some_and(|byte| *byte >= 0x80) {
            let claimed = varint::get_unsigned(&mut &self.rest[..]).unwrap_or(u64::MAX);
            if claimed > available as u64 {
                return Err(TryGetError { requested: claimed as usize, available });
            }
        }
        self.rest.try_get_u8()
    }
}

impl ByteBuf for Rehearsal {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.rest.slice(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        self.rest.split_to(size)
    }
}
