//! What readers found at each offset of one partition, during the run and after it.

use std::collections::BTreeMap;
use std::ops::Range;

use highwater_history::{Epoch, NodeId, Offset, Stamp};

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

#[derive(Default)]
pub struct Log {
    reads: RunMap<Read>,
    /// Reads that differ from the first one at their offset. Only a truncation or a defect makes any.
    other_reads: BTreeMap<Offset, Vec<Read>>,
    pub replicas: BTreeMap<NodeId, Replica>,
    final_leader: Option<NodeId>,
    /// The last offset of each leader epoch in the final log.
    final_epochs: BTreeMap<Epoch, Offset>,
}

impl Log {
    pub fn read(&mut self, offset: Offset, read: Read) {
        if self.reads.get(offset).is_none() {
            self.reads.insert(offset, read);
        } else if !self.reads_at(offset).any(|known| (known.record, known.epoch) == (read.record, read.epoch))
        {
            self.other_reads.entry(offset).or_default().push(read);
        }
    }

    pub fn store(&mut self, node: NodeId, offset: Offset, record: RecordId, epoch: Option<Epoch>) {
        self.replicas.entry(node).or_default().records.insert(offset, Stored { record, epoch });
    }

    pub fn finish_reading(&mut self, node: NodeId, leader: bool, offsets: Range<Offset>) {
        self.replicas.entry(node).or_default().offsets = Some(offsets);
        if leader {
            self.final_leader = Some(node);
        }
    }

    pub fn close(&mut self, records: &mut Records) {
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

    /// Where the final log starts, if the final read is complete.
    pub fn final_start(&self) -> Option<Offset> {
        Some(self.final_log()?.1.offsets.as_ref()?.start)
    }

    pub fn reads_at(&self, offset: Offset) -> impl Iterator<Item = &Read> {
        self.reads.get(offset).into_iter().chain(self.other_reads.get(&offset).into_iter().flatten())
    }

    /// Every distinct read, in order of offset.
    pub fn reads(&self) -> impl Iterator<Item = (Offset, &Read)> {
        self.reads.iter().flat_map(|(offset, first)| {
            let others = self.other_reads.get(&offset).into_iter().flatten();
            std::iter::once(first).chain(others).map(move |read| (offset, read))
        })
    }

    /// Whether the final log holds a record of this epoch at or above `offset`.
    pub fn epoch_reaches(&self, epoch: Epoch, offset: Offset) -> bool {
        self.final_epochs.get(&epoch).is_some_and(|last| *last >= offset)
    }

    /// Where the records of this epoch and earlier ones end in the final log, if the final read tells.
    pub fn final_end_of(&self, epoch: Epoch) -> Option<Offset> {
        let last = self.final_epochs.range(..=epoch).next_back();
        last.map(|(_, offset)| offset.saturating_add(1))
            .or(self.final_start().filter(|_| !self.final_epochs.is_empty()))
    }

    /// The first epoch after this one that left a record in the final log.
    pub fn next_surviving_epoch(&self, epoch: Epoch) -> Option<Epoch> {
        self.final_epochs.range(epoch.checked_add(1)?..).next().map(|(epoch, _)| *epoch)
    }
}
