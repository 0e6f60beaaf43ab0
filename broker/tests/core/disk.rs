//! A disk that knows how much of each file was synced.

use std::collections::BTreeMap;

use highwater_broker::{DiskOp, Files, SyncId};

#[derive(Default)]
pub struct Disk {
    pub files: BTreeMap<String, File>,
    /// The path of every fsync that was started.
    pub synced: Vec<String>,
    pub syncing: BTreeMap<SyncId, (String, usize)>,
}

#[derive(Default, Clone)]
pub struct File {
    pub data: Vec<u8>,
    pub durable: usize,
}

impl Disk {
    pub fn apply(&mut self, op: DiskOp) {
        match op {
            DiskOp::Append { path, data } => {
                self.files.entry(path.to_string()).or_default().data.extend(data)
            }
            DiskOp::Write { path, data } => {
                self.files.insert(path.to_string(), File { data: data.into(), durable: 0 });
            }
            DiskOp::Truncate { path, length } => self.truncate(&path, length as usize),
            DiskOp::Rename { from, to } => {
                let file = self.files.remove(&*from).expect("the file exists");
                assert_eq!(file.durable, file.data.len(), "{from} is renamed before it is durable");
                self.files.insert(to.to_string(), file);
            }
            DiskOp::Remove { path } => {
                self.files.remove(&*path).expect("the file exists");
                self.syncing.retain(|_, (syncing, _)| *syncing != *path);
            }
            DiskOp::Sync { path, id } => {
                self.syncing.insert(id, (path.to_string(), self.files[&*path].data.len()));
                self.synced.push(path.to_string());
            }
        }
    }

    fn truncate(&mut self, path: &str, length: usize) {
        let file = self.files.get_mut(path).expect("the file exists");
        file.data.truncate(length);
        let pending =
            self.syncing.values_mut().filter(|(syncing, _)| syncing == path).map(|(_, covers)| covers);
        pending.chain([&mut file.durable]).for_each(|durable| *durable = length.min(*durable));
    }

    pub fn finish_sync(&mut self, id: SyncId) {
        if let Some((path, length)) = self.syncing.remove(&id) {
            self.files.entry(path).and_modify(|file| file.durable = file.durable.max(length));
        }
    }

    /// `keep` chooses how many of a file's unsynced bytes survive.
    pub fn lose_power(&mut self, mut keep: impl FnMut(usize) -> usize) {
        for file in self.files.values_mut() {
            file.durable += keep(file.data.len() - file.durable);
            file.data.truncate(file.durable);
        }
    }

    pub fn contents(&self) -> Files {
        self.files.iter().map(|(path, file)| (path.clone(), file.data.clone().into())).collect()
    }

    pub fn segments(&self) -> Vec<String> {
        self.files.keys().filter(|path| path.ends_with(".log")).cloned().collect()
    }

    pub fn segment_syncs(&self) -> usize {
        self.synced.iter().filter(|path| path.ends_with(".log")).count()
    }
}
