//! What readers found at each offset of one partition, during the run and after it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use highwater_history::{Epoch, NodeId, Offset, ReadRecord, Stamp};

use super::conflicting_reads::ConflictingReads;
use super::records::{RecordId, Records};
use crate::run_map::RunMap;

/// The first time that a consumer was given a record at an offset.
#[derive(Clone, Copy, Debug)]
pub struct Read {
    pub record: RecordId,
    pub epoch: Option<Epoch>,
    pub at: Stamp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stored {
    pub record: RecordId,
    pub epoch: Option<Epoch>,
}

/// One replica's log after healing.
#[derive(Default)]
pub struct Replica {
    pub records: RunMap<Stored>,
    /// Set once it has been read whole.
    pub offsets: Option<Range<Offset>>,
}

/// One partition's reads and final log. Query the reads only after [`Self::close`].
#[derive(Default)]
pub struct Log {
    /// The offsets in the final log at which an idempotent producer starts a new producer epoch.
    pub producer_epoch_starts: BTreeSet<Offset>,
    /// The offsets at which one repeats its sequence numbers within a producer epoch.
    pub sequence_repeats: BTreeSet<Offset>,
    reads: RunMap<Read>,
    conflicts: ConflictingReads,
    /// Every broker that has held it.
    pub brokers: BTreeSet<NodeId>,
    pub replicas: BTreeMap<NodeId, Replica>,
    final_leader: Option<NodeId>,
    /// The last offset of each leader epoch in the final log.
    final_epochs: BTreeMap<Epoch, Offset>,
}

impl Log {
    /// Records a read. Returns whether it is the first of that record at that offset in that leader epoch.
    pub fn read(&mut self, offset: Offset, read: Read) -> bool {
        match self.reads.get(offset) {
            Some(first) if (first.record, first.epoch) == (read.record, read.epoch) => false,
            Some(_) => self.conflicts.add(offset, read),
            None => {
                self.reads.insert(offset, read);
                true
            }
        }
    }

    pub fn store(&mut self, node: NodeId, epoch: Option<Epoch>, found: &[ReadRecord], records: &mut Records) {
        let replica = self.replicas.entry(node).or_default();
        for (offset, value) in found {
            let record = records.intern(*value, || self.reads.get(*offset).map(|read| read.record));
            replica.records.insert(*offset, Stored { record, epoch });
        }
    }

    pub fn finish_reading(&mut self, node: NodeId, leader: bool, offsets: Range<Offset>) {
        self.replicas.entry(node).or_default().offsets = Some(offsets);
        if leader {
            self.final_leader = Some(node);
        }
    }

    pub fn close(&mut self, records: &mut Records) {
        self.conflicts.close();
        let Some(leader) = self.final_leader else { return };
        for (offset, stored) in self.replicas[&leader].records.iter() {
            let copies = &mut records[stored.record].final_copies;
            *copies = copies.saturating_add(1);
            if let Some(epoch) = stored.epoch {
                self.final_epochs.insert(epoch, offset);
            }
        }
    }

    /// The leader and its log, if the final read is complete.
    pub fn final_log(&self) -> Option<(NodeId, &Replica)> {
        self.final_leader.map(|leader| (leader, &self.replicas[&leader]))
    }

    /// The final log's records in order of offset; none unless the final read is complete.
    pub fn final_records(&self) -> impl Iterator<Item = (Offset, &Stored)> {
        self.final_log().into_iter().flat_map(|(_, replica)| replica.records.iter())
    }

    pub fn final_record_at(&self, offset: Offset) -> Option<RecordId> {
        Some(self.final_log()?.1.records.get(offset)?.record)
    }

    /// Whether the final read is complete and has the leader epochs of its records.
    pub fn has_final_epochs(&self) -> bool {
        self.final_log().is_some() && (!self.final_epochs.is_empty() || self.final_records().next().is_none())
    }

    /// The last epoch before this one that left a record in the final log, and the offset of its last record.
    pub fn last_survivor_before(&self, epoch: Epoch) -> Option<(Epoch, Offset)> {
        self.final_epochs.range(..epoch).next_back().map(|(epoch, offset)| (*epoch, *offset))
    }

    /// Where the final log starts, if the final read is complete.
    pub fn final_start(&self) -> Option<Offset> {
        Some(self.final_log()?.1.offsets.as_ref()?.start)
    }

    pub fn reads_at(&self, offset: Offset) -> impl Iterator<Item = &Read> {
        self.reads.get(offset).into_iter().chain(self.conflicts.at(offset).iter().map(|(_, read)| read))
    }

    /// The read at this offset that was first made by the poll at time `t`.
    pub fn read_made_at(&self, offset: Offset, t: Stamp) -> Option<&Read> {
        self.reads.get(offset).filter(|first| first.at == t).or_else(|| self.conflicts.made_at(offset, t))
    }

    pub fn last_read_of(&self, offset: Offset, record: RecordId) -> Option<&Read> {
        self.conflicts
            .last_of(offset, record)
            .or(self.reads.get(offset).filter(|first| first.record == record))
    }

    /// The last read at this offset of those in the highest epoch.
    pub fn newest_read(&self, offset: Offset) -> Option<&Read> {
        self.reads.get(offset).into_iter().chain(self.conflicts.newest(offset)).max_by_key(|read| read.epoch)
    }

    /// Every distinct read, in order of offset.
    pub fn reads(&self) -> impl Iterator<Item = (Offset, &Read)> {
        self.reads.iter().flat_map(|(offset, _)| self.reads_at(offset).map(move |read| (offset, read)))
    }

    /// Every copy that was read or that some replica ends up with. A copy can come more than once.
    pub fn copies(&self) -> impl Iterator<Item = (Offset, RecordId)> {
        let read = self.reads().map(|(offset, read)| (offset, read.record));
        let stored = self.replicas.values().flat_map(|replica| replica.records.iter());
        read.chain(stored.map(|(offset, stored)| (offset, stored.record)))
    }

    /// Whether the final log holds a record of this epoch at or above `offset`.
    pub fn epoch_reaches(&self, epoch: Epoch, offset: Offset) -> bool {
        self.final_epochs.get(&epoch).is_some_and(|last| *last >= offset)
    }

    /// The highest offset at which this epoch may end in the final log, if the final read shows it. Markers and
    /// compaction leave offsets without a record, so the exact end is unknown.
    pub fn final_end_of(&self, epoch: Epoch) -> Option<Offset> {
        let (_, replica) = self.final_log().filter(|_| !self.final_epochs.is_empty())?;
        let offsets = replica.offsets.as_ref()?;
        let last = self.final_epochs.range(..=epoch).next_back();
        let after = last.map_or(offsets.start, |(_, offset)| offset.saturating_add(1));
        Some(replica.records.iter_from(after).next().map_or(offsets.end, |(offset, _)| offset))
    }

    /// The first epoch after this one that left a record in the final log.
    pub fn next_surviving_epoch(&self, epoch: Epoch) -> Option<Epoch> {
        self.final_epochs.range(epoch.checked_add(1)?..).next().map(|(epoch, _)| *epoch)
    }
}
