//! Reads that differ from the first read at their offset. Only a truncation or a defect causes any, but then there can
//! be any number at one offset.

use foldhash::HashSet;
use highwater_history::{Epoch, Offset, Stamp};

use super::log::Read;
use super::records::RecordId;

/// Query it only after [`Self::close`].
#[derive(Default)]
pub struct ConflictingReads {
    seen: HashSet<(Offset, RecordId, Option<Epoch>)>,
    /// By offset, then in order of arrival.
    reads: Vec<(Offset, Read)>,
    /// Indexes into `reads`, sorted by offset and record, and by offset and epoch. Ties stay in order of arrival.
    by_record: Vec<usize>,
    by_epoch: Vec<usize>,
}

impl ConflictingReads {
    /// Returns whether this read is new.
    pub fn add(&mut self, offset: Offset, read: Read) -> bool {
        let is_new = self.seen.insert((offset, read.record, read.epoch));
        self.reads.extend(is_new.then_some((offset, read)));
        is_new
    }

    pub fn close(&mut self) {
        self.seen = HashSet::default();
        self.reads.sort_by_key(|(offset, _)| *offset);
        self.by_record = self.indexes_by(|read| read.record);
        self.by_epoch = self.indexes_by(|read| read.epoch);
    }

    pub fn at(&self, offset: Offset) -> &[(Offset, Read)] {
        let rest = &self.reads[self.reads.partition_point(|(other, _)| *other < offset)..];
        &rest[..rest.partition_point(|(other, _)| *other == offset)]
    }

    pub fn made_at(&self, offset: Offset, t: Stamp) -> Option<&Read> {
        let reads = self.at(offset);
        reads.get(reads.partition_point(|(_, read)| read.at < t)).map(|(_, read)| read)
    }

    pub fn last_of(&self, offset: Offset, record: RecordId) -> Option<&Read> {
        self.last_where(&self.by_record, offset, |read| read.record <= record)
            .filter(|read| read.record == record)
    }

    pub fn newest(&self, offset: Offset) -> Option<&Read> {
        self.last_where(&self.by_epoch, offset, |_| true)
    }

    fn indexes_by<K: Ord>(&self, key: impl Fn(&Read) -> K) -> Vec<usize> {
        let mut places: Vec<usize> = (0..self.reads.len()).collect();
        places.sort_by_key(|place| (self.reads[*place].0, key(&self.reads[*place].1)));
        places
    }

    fn last_where(&self, places: &[usize], offset: Offset, holds: impl Fn(&Read) -> bool) -> Option<&Read> {
        let end = places.partition_point(|place| {
            let (other, read) = &self.reads[*place];
            *other < offset || (*other == offset && holds(read))
        });
        let (other, read) = &self.reads[*places[..end].last()?];
        (*other == offset).then_some(read)
    }
}
