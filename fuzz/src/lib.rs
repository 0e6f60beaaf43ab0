//! What the fuzz targets and their seeds share.

pub mod cluster;
pub mod requests;
pub mod text;

use std::alloc::System;

use cap::Cap;
use highwater_wire::batch::HEADER_BYTES;

/// libFuzzer sees single allocations only through a sanitizer, which stable Rust lacks.
#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

/// Parts an input into requests or batches. Unlike a length, it survives insertions.
pub const SEPARATOR: &[u8] = b"\xFENEXT";

/// From now on, holding more than this aborts the process.
pub fn limit_heap(mebibytes: usize) {
    HEAP.set_limit(mebibytes << 20).expect("earlier inputs have given their memory back");
}

pub fn parts(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(input);
    std::iter::from_fn(move || {
        let text = rest?;
        let end = text.windows(SEPARATOR.len()).position(|window| window == SEPARATOR);
        rest = end.map(|end| &text[end + SEPARATOR.len()..]);
        Some(&text[..end.unwrap_or(text.len())])
    })
}

/// Gives one batch the length and checksum that it should have, which a fuzzer would never hit upon.
pub fn sealed(batch: &[u8]) -> Vec<u8> {
    let mut batch = batch.to_vec();
    if batch.len() >= HEADER_BYTES {
        let (length, crc) = (batch.len() as u32 - 12, crc32c::crc32c(&batch[21..]));
        batch[8..12].copy_from_slice(&length.to_be_bytes());
        batch[17..21].copy_from_slice(&crc.to_be_bytes());
    }
    batch
}
