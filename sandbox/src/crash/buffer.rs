//! A file's bytes in memory, which a reader can hold on to while the file grows or shrinks.

use std::mem::take;

use bytes::{Buf, Bytes};

#[derive(Default)]
pub(super) struct Buffer {
    /// The start of the file, which a reader may also hold.
    shared: Bytes,
    rest: Vec<u8>,
}

impl Buffer {
    pub fn len(&self) -> usize {
        self.shared.len() + self.rest.len()
    }

    pub fn read(&self, offset: usize, target: &mut [u8]) {
        let mut all = Buf::chain(&self.shared[..], &self.rest[..]);
        all.advance(offset);
        all.copy_to_slice(target);
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        if offset < self.shared.len() {
            self.rest = self.take_all();
        }
        let start = offset - self.shared.len();
        let (inside, beyond) = bytes.split_at(bytes.len().min(self.rest.len() - start));
        self.rest[start..][..inside.len()].copy_from_slice(inside);
        self.rest.extend_from_slice(beyond);
    }

    pub fn resize(&mut self, len: usize) {
        self.shared.truncate(len);
        self.rest.resize(len - self.shared.len(), 0);
    }

    pub fn share(&mut self) -> Bytes {
        if !self.rest.is_empty() {
            self.shared = self.take_all().into();
        }
        self.shared.clone()
    }

    /// The shared part is copied only if a reader still holds it.
    fn take_all(&mut self) -> Vec<u8> {
        let mut all = Vec::from(take(&mut self.shared));
        all.append(&mut self.rest);
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_changes_do_not_reach_a_reader() {
        let mut buffer = Buffer::default();
        buffer.write(0, b"abcd");
        let first = buffer.share();
        buffer.resize(3);
        buffer.write(3, b"EF");
        let mut across = [0; 3];
        buffer.read(1, &mut across);
        assert_eq!(&across, b"bcE");
        let second = buffer.share();
        buffer.write(4, b"gh");
        buffer.resize(7);
        assert_eq!([first, second, buffer.share()], ["abcd", "abcEF", "abcEgh\0"]);
    }
}
