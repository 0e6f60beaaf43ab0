//! A node's disk: the sandbox's crash model, with fsyncs that take time.

use std::collections::BTreeMap;
use std::io;

use highwater_broker::{DiskOp, FilePath, Files, SyncId};
use highwater_history::{Discard, NodeId};
use highwater_interfaces::DiskFault;
use highwater_sandbox::crash::MemoryDisk;

use crate::rng::{Latency, Rng};
use crate::timeline::{Due, Nanos, SECOND, Ticket, Timeline, nanos};

/// Linux's default age at which dirty pages are written out. Without it, a power loss late in a long run would take
/// the whole log, and the rest of the run would go on copying it back.
const WRITEBACK_INTERVAL: Nanos = 30 * SECOND;

pub struct Disk {
    node: NodeId,
    timeline: Timeline,
    rng: Rng,
    fsync: Latency,
    memory: MemoryDisk,
    running: BTreeMap<SyncId, RunningSync>,
    stalled: bool,
    fault: Option<DiskFault>,
    pub fault_took_effect: bool,
    /// A slow write blocks the node's process until this time.
    pub busy_until: Nanos,
    last_writeback: Nanos,
}

struct RunningSync {
    ticket: Ticket,
    /// The file's present name. None if nothing is left to make durable.
    path: Option<FilePath>,
}

impl Disk {
    pub fn new(node: NodeId, timeline: Timeline, rng: Rng, fsync: Latency) -> Self {
        Self {
            node,
            timeline,
            rng,
            fsync,
            memory: MemoryDisk::default(),
            running: BTreeMap::new(),
            stalled: false,
            fault: None,
            fault_took_effect: false,
            busy_until: 0,
            last_writeback: 0,
        }
    }

    pub fn files(&self) -> Files {
        self.memory.shared_files()
    }

    pub fn apply(&mut self, operation: DiskOp) -> io::Result<()> {
        if !self.stalled && self.timeline.now() - self.last_writeback >= WRITEBACK_INTERVAL {
            self.make_durable();
        }
        self.apply_fault(&operation)?;
        match operation {
            DiskOp::Append { path, data } => self.memory.append(&path, &data),
            DiskOp::Write { path, data } => {
                self.memory.append(&path, &[]);
                self.memory.truncate(&path, 0)?;
                self.memory.append(&path, &data);
            }
            DiskOp::Truncate { path, length } => self.memory.truncate(&path, length)?,
            DiskOp::Rename { from, to } => {
                self.memory.rename(&from, &to)?;
                self.follow(&to, None);
                self.follow(&from, Some(&to));
            }
            DiskOp::Remove { path } => {
                self.memory.remove(&path)?;
                self.follow(&path, None);
            }
            DiskOp::Sync { .. } if self.stalled => {}
            DiskOp::Sync { path, id } => self.begin_sync(path, id)?,
        }
        Ok(())
    }

    pub fn set_fault(&mut self, fault: Option<DiskFault>) {
        (self.fault, self.fault_took_effect) = (fault, false);
    }

    pub fn replace(&mut self) {
        self.memory = MemoryDisk::default();
    }

    fn apply_fault(&mut self, operation: &DiskOp) -> io::Result<()> {
        match (self.fault, operation) {
            (Some(DiskFault::Full), DiskOp::Append { .. } | DiskOp::Write { .. }) => {
                self.fault_took_effect = true;
                Err(io::ErrorKind::StorageFull.into())
            }
            (
                Some(DiskFault::Slow(delay)),
                DiskOp::Append { .. } | DiskOp::Write { .. } | DiskOp::Sync { .. },
            ) => {
                self.fault_took_effect = true;
                self.busy_until = self.timeline.now() + nanos(delay);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    pub fn finish_sync(&mut self, id: SyncId) -> io::Result<()> {
        self.running.remove(&id).and_then(|sync| sync.path).map_or(Ok(()), |path| self.memory.sync(&path))
    }

    /// The process is gone, and its fsyncs with it.
    pub fn abandon_syncs(&mut self) {
        for sync in std::mem::take(&mut self.running).into_values() {
            self.timeline.cancel(sync.ticket);
        }
    }

    pub fn make_durable(&mut self) {
        self.memory.make_durable();
        self.last_writeback = self.timeline.now();
    }

    /// No new fsync returns until the power is lost.
    pub fn stall(&mut self) {
        self.stalled = true;
    }

    /// Returns the bytes that were lost.
    pub fn lose_power(&mut self, discard: Discard, seed: u64) -> u64 {
        self.stalled = false;
        self.memory.power_loss(discard, seed).bytes
    }

    /// The data becomes durable at either the start or the end of the fsync. The first leaves later appends unsynced,
    /// and the second lets a power loss drop what was being synced.
    fn begin_sync(&mut self, path: FilePath, id: SyncId) -> io::Result<()> {
        let lands_now = self.rng.one_in(2);
        if lands_now {
            self.memory.sync(&path)?;
        }
        let done = self.timeline.now().max(self.busy_until) + self.fsync.sample(&mut self.rng);
        let ticket = self.timeline.schedule(done, Due::Sync(self.node, id));
        self.running.insert(id, RunningSync { ticket, path: (!lands_now).then_some(path) });
        Ok(())
    }

    /// An fsync follows its file through a rename.
    fn follow(&mut self, old: &FilePath, new: Option<&FilePath>) {
        for sync in self.running.values_mut().filter(|sync| sync.path.as_ref() == Some(old)) {
            sync.path = new.cloned();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::rng::Stream;

    /// Over many seeds, the bytes that a power loss takes after a sync of four began and `then` happened.
    fn losses(then: impl Fn(&mut Disk)) -> BTreeSet<u64> {
        let loss = |seed| {
            let fsync = Latency { typical: 1000, spike: 0 };
            let mut disk = Disk::new(1, Timeline::default(), Rng::new(seed, Stream::Machines), fsync);
            disk.apply(DiskOp::Append { path: "log".into(), data: "four".into() }).unwrap();
            disk.apply(DiskOp::Sync { path: "log".into(), id: SyncId(0) }).unwrap();
            then(&mut disk);
            disk.lose_power(Discard::All, seed)
        };
        (0..20).map(loss).collect()
    }

    #[test]
    fn an_unfinished_sync_may_or_may_not_have_landed() {
        assert_eq!(losses(Disk::abandon_syncs), [0, 4].into());
    }

    #[test]
    fn a_finished_sync_covers_its_file_under_any_name_but_need_not_cover_later_appends() {
        let losses = losses(|disk| {
            disk.apply(DiskOp::Rename { from: "log".into(), to: "moved".into() }).unwrap();
            disk.apply(DiskOp::Append { path: "moved".into(), data: "!".into() }).unwrap();
            disk.finish_sync(SyncId(0)).unwrap();
        });
        assert_eq!(losses, [0, 1].into());
    }

    #[test]
    fn writeback_keeps_what_is_old_unless_the_disk_is_stalled() {
        let append_later = |disk: &mut Disk| {
            disk.abandon_syncs();
            disk.timeline.schedule(WRITEBACK_INTERVAL, Due::Node(1));
            disk.timeline.advance();
            disk.apply(DiskOp::Append { path: "log".into(), data: "!".into() }).unwrap();
        };
        assert_eq!(losses(append_later), [1].into());
        let stalled = losses(|disk| {
            disk.stall();
            append_later(disk);
        });
        assert_eq!(stalled, [1, 5].into());
    }
}
