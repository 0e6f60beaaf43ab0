use std::io::{Read, Write};

use bytes::{Buf, Bytes};

use crate::{Error, MAX_FRAME_BYTES, take};

/// A small batch can inflate without limit, so stop at the size of the largest frame.
const MAX_INFLATED_BYTES: usize = MAX_FRAME_BYTES;

/// Java frames snappy blocks behind this and two version numbers. librdkafka sends one raw block.
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
const XERIAL_HEADER_BYTES: usize = 16;
/// At best, three bytes of snappy stand for 64.
const MAX_SNAPPY_RATIO: usize = 22;

/// In the order of their numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

impl Codec {
    pub(super) fn from_attributes(attributes: i16) -> Result<Self, Error> {
        match attributes & super::CODEC {
            0 => Ok(Self::None),
            1 => Ok(Self::Gzip),
            2 => Ok(Self::Snappy),
            3 => Ok(Self::Lz4),
            4 => Ok(Self::Zstd),
            id => Err(Error::malformed(format_args!("unknown compression codec {id}"))),
        }
    }

    pub(super) fn compress(self, data: &[u8]) -> Option<Vec<u8>> {
        match self {
            Self::None => None,
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
                encoder.write_all(data).and_then(|()| encoder.finish()).ok()
            }
            Self::Snappy => snap::raw::Encoder::new().compress_vec(data).ok(),
            Self::Lz4 => {
                let mut encoder = lz4::EncoderBuilder::new().build(Vec::new()).ok()?;
                encoder.write_all(data).ok()?;
                let (packed, ended) = encoder.finish();
                ended.ok().map(|()| packed)
            }
            Self::Zstd => zstd::bulk::compress(data, 1).ok(),
        }
    }

    pub(super) fn decompress(self, data: Bytes) -> Result<Bytes, Error> {
        match self {
            Self::None => Ok(data),
            Self::Gzip => inflate(flate2::bufread::MultiGzDecoder::new(&data[..])),
            Self::Snappy => inflate_snappy(data),
            Self::Lz4 => inflate(lz4::Decoder::new(&data[..]).map_err(Error::malformed)?),
            Self::Zstd => inflate(zstd::Decoder::with_buffer(&data[..]).map_err(Error::malformed)?),
        }
    }
}

fn inflate(decoder: impl Read) -> Result<Bytes, Error> {
    let mut out = Vec::new();
    decoder.take(MAX_INFLATED_BYTES as u64 + 1).read_to_end(&mut out).map_err(Error::malformed)?;
    check_inflated_size(out.len())?;
    Ok(out.into())
}

fn inflate_snappy(mut data: Bytes) -> Result<Bytes, Error> {
    let mut out = Vec::new();
    if data.starts_with(XERIAL_MAGIC) {
        take(&mut data, XERIAL_HEADER_BYTES)?;
        while !data.is_empty() {
            let length = data.try_get_u32()? as usize;
            inflate_snappy_block(&take(&mut data, length)?, &mut out)?;
        }
    } else {
        inflate_snappy_block(&data, &mut out)?;
    }
    Ok(out.into())
}

fn inflate_snappy_block(block: &[u8], out: &mut Vec<u8>) -> Result<(), Error> {
    let start = out.len();
    let end = start + snap::raw::decompress_len(block).map_err(Error::malformed)?;
    check_inflated_size(end)?;
    if end - start > block.len() * MAX_SNAPPY_RATIO {
        return Err(Error::malformed("a snappy block claims more than it can hold"));
    }
    out.resize(end, 0);
    snap::raw::Decoder::new().decompress(block, &mut out[start..]).map_err(Error::malformed)?;
    Ok(())
}

fn check_inflated_size(size: usize) -> Result<(), Error> {
    if size > MAX_INFLATED_BYTES {
        return Err(Error::malformed(format_args!("a batch inflates beyond {MAX_INFLATED_BYTES} bytes")));
    }
    Ok(())
}
