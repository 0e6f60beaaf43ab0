//! A log's bytes in memory, in a few large blocks. A block for each batch would scatter the heap.

use std::ops::Range;

use bytes::Bytes;

/// Appends are gathered until they fill this much.
const BLOCK_BYTES: usize = 64 << 10;

/// No batch spans two blocks.
#[derive(Default)]
pub(super) struct Content {
    /// Each with the position at which it starts.
    closed: Vec<(u64, Bytes)>,
    open_start: u64,
    open: Vec<u8>,
}

impl Content {
    pub fn append(&mut self, data: &Bytes) {
        if self.open.len() + data.len() > BLOCK_BYTES && !self.open.is_empty() {
            let full = Bytes::copy_from_slice(&self.open);
            self.open.clear();
            self.push_block(full);
        }
        if data.len() > BLOCK_BYTES {
            self.push_block(data.clone());
        } else {
            self.open.extend_from_slice(data);
        }
    }

    pub fn truncate(&mut self, length: u64) {
        self.open.truncate(length.saturating_sub(self.open_start) as usize);
        self.open_start = self.open_start.min(length);
        self.closed.truncate(self.closed.partition_point(|(start, _)| *start < length));
        if let Some((start, last)) = self.closed.last_mut() {
            last.truncate((length - *start) as usize);
        }
    }

    /// The range's part of each block that it touches.
    pub fn parts(&self, range: Range<u64>) -> impl Iterator<Item = &[u8]> {
        let first = if range.start >= self.open_start {
            self.closed.len()
        } else {
            self.closed.partition_point(|(start, _)| *start <= range.start) - 1
        };
        let closed = self.closed[first..].iter().map(|(start, block)| (*start, &block[..]));
        let blocks = closed.chain([(self.open_start, &self.open[..])]);
        blocks.take_while(move |(start, _)| *start < range.end).map(move |(start, block)| {
            &block[range.start.saturating_sub(start) as usize..block.len().min((range.end - start) as usize)]
        })
    }

    pub fn copy(&self, range: Range<u64>) -> Bytes {
        let mut joined = Vec::with_capacity((range.end - range.start) as usize);
        self.parts(range).for_each(|part| joined.extend_from_slice(part));
        joined.into()
    }

    fn push_block(&mut self, block: Bytes) {
        let start = self.open_start;
        self.open_start += block.len() as u64;
        self.closed.push((start, block));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_like_one_run_of_bytes() {
        let (mut content, mut plain) = (Content::default(), Vec::new());
        let big = BLOCK_BYTES;
        let steps = [(9, 0), (big + 1, 0), (big, 1), (5, 0), (7, 3), (1, 20), (big, big), (2, big), (4, 0)];
        for (step, (added, cut)) in steps.into_iter().enumerate() {
            let data: Bytes = (0..added).map(|index| (index * 7 + step) as u8).collect();
            content.append(&data);
            plain.extend_from_slice(&data);
            plain.truncate(plain.len() - cut);
            content.truncate(plain.len() as u64);
            let all = plain.len();
            for range in [0..0, 0..all, 3..all / 2, all / 2..all - 1, all - 1..all, all..all] {
                assert!(content.copy(range.start as u64..range.end as u64) == plain[range], "step {step}");
            }
        }
    }
}
