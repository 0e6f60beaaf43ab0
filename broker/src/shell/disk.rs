//! Carries out the core's disk operations. Any failure ends the process, as when Kafka loses its only folder.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::conditions::Conditions;
use super::journal::Journal;
use super::{Event, Events};
use crate::{DiskOp, FilePath, Files, SyncId};

/// Far below the usual limit on descriptors. When it is reached, all are closed and reopened as needed.
const MAX_OPEN_FILES: usize = 256;

pub(super) struct Disk {
    pub conditions: Conditions,
    root: PathBuf,
    /// Holds the lock that keeps a second process out of the folder.
    _lock: File,
    open: BTreeMap<FilePath, OpenFile>,
    /// The fsyncs in flight, each with the length that it makes durable, unless its file has been removed.
    syncing: BTreeMap<SyncId, (FilePath, u64)>,
    journal: Journal,
    events: Events,
}

struct OpenFile {
    file: Arc<File>,
    length: u64,
    /// Whether the folders that lead to it have been synced.
    is_linked: bool,
}

impl Disk {
    pub fn open(root: &Path, journal: Journal, events: Events) -> Result<(Self, Files)> {
        let describe = || format!("cannot use the data folder {}", root.display());
        let lock = fs::create_dir_all(root).and_then(|()| File::open(root)).with_context(describe)?;
        if matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock)) {
            anyhow::bail!("{}: another process is using it", describe());
        }
        let mut files = Files::new();
        read_folder(root, "", &mut files).with_context(describe)?;
        let (open, syncing) = (BTreeMap::new(), BTreeMap::new());
        let conditions = Conditions::default();
        Ok((Self { conditions, root: root.to_owned(), _lock: lock, open, syncing, journal, events }, files))
    }

    pub fn apply(&mut self, op: DiskOp) -> Result<()> {
        let (verb, path, result) = match &op {
            DiskOp::Append { path, data } => ("append to", path, self.append(path, data)),
            DiskOp::Write { path, data } => {
                ("write", path, self.truncate(path, 0).and_then(|()| self.append(path, data)))
            }
            DiskOp::Truncate { path, length } => ("truncate", path, self.truncate(path, *length)),
            DiskOp::Rename { from, to } => ("rename", from, self.rename(from, to)),
            DiskOp::Remove { path } => ("remove", path, self.remove(path)),
            DiskOp::Sync { path, id } => ("sync", path, self.start_sync(path, *id)),
        };
        result.with_context(|| format!("cannot {verb} {}", self.root.join(&**path).display()))
    }

    pub fn finish_sync(&mut self, id: SyncId, result: io::Result<()>) -> Result<()> {
        let Some((path, length)) = self.syncing.remove(&id) else { return Ok(()) };
        let recorded = result.and_then(|()| self.journal.record(format_args!("sync\t{length}\t{path}")));
        recorded.with_context(|| format!("cannot sync {}", self.root.join(&*path).display()))
    }

    fn file(&mut self, path: &FilePath) -> io::Result<&mut OpenFile> {
        if !self.open.contains_key(path) {
            if self.open.len() == MAX_OPEN_FILES {
                self.open.clear();
            }
            let full = self.root.join(&**path);
            full.parent().map_or(Ok(()), fs::create_dir_all)?;
            let file = File::options().append(true).create(true).open(full)?;
            let length = file.metadata()?.len();
            self.open.insert(path.clone(), OpenFile { file: file.into(), length, is_linked: false });
        }
        Ok(self.open.get_mut(path).expect("it was just opened"))
    }

    fn append(&mut self, path: &FilePath, data: &[u8]) -> io::Result<()> {
        if self.conditions.disk_is_full {
            return Err(io::ErrorKind::StorageFull.into());
        }
        std::thread::sleep(self.conditions.disk_delay);
        let open = self.file(path)?;
        open.length += data.len() as u64;
        (&*open.file).write_all(data)
    }

    fn truncate(&mut self, path: &FilePath, length: u64) -> io::Result<()> {
        if self.file(path)?.length <= length {
            return Ok(());
        }
        // What is appended in place of the removed bytes is not covered by an fsync that started earlier.
        let overtaken = self.syncing.values_mut().filter(|(syncing, _)| syncing == path);
        overtaken.for_each(|(_, durable)| *durable = length.min(*durable));
        self.journal.record(format_args!("truncate\t{length}\t{path}"))?;
        let open = self.file(path)?;
        open.length = length;
        open.file.set_len(length)
    }

    fn rename(&mut self, from: &FilePath, to: &FilePath) -> io::Result<()> {
        self.forget(from);
        self.forget(to);
        fs::rename(self.root.join(&**from), self.root.join(&**to))?;
        self.journal.record(format_args!("rename\t{from}\t{to}"))
    }

    fn remove(&mut self, path: &FilePath) -> io::Result<()> {
        self.forget(path);
        fs::remove_file(self.root.join(&**path))?;
        if let Some((folder, _)) = path.split_once('/') {
            // This fails, as it should, while the folder holds other files.
            fs::remove_dir(self.root.join(folder)).ok();
        }
        self.journal.record(format_args!("remove\t{path}"))
    }

    fn forget(&mut self, path: &FilePath) {
        self.open.remove(path);
        self.syncing.retain(|_, (syncing, _)| syncing != path);
    }

    /// A new segment's folders are synced with it. A temporary file's name does not matter.
    fn start_sync(&mut self, path: &FilePath, id: SyncId) -> io::Result<()> {
        let open = self.file(path)?;
        let (file, length) = (open.file.clone(), open.length);
        let mut folders = Vec::new();
        if !std::mem::replace(&mut open.is_linked, true) && !path.ends_with(crate::context::TEMPORARY_SUFFIX)
        {
            folders.extend(Path::new(&**path).ancestors().skip(1).map(|folder| self.root.join(folder)));
        }
        self.syncing.insert(id, (path.clone(), length));
        let (events, delay) = (self.events.clone(), self.conditions.disk_delay);
        tokio::task::spawn_blocking(move || {
            std::thread::sleep(delay);
            let result = file
                .sync_all()
                .and_then(|()| folders.iter().try_for_each(|folder| File::open(folder)?.sync_all()));
            events.send(Event::Synced(id, result)).ok();
        });
        Ok(())
    }
}

/// Reads the files at the top and in the partitions' folders.
fn read_folder(folder: &Path, prefix: &str, files: &mut Files) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let Ok(name) = entry.file_name().into_string() else { continue };
        let kind = entry.file_type()?;
        if kind.is_file() {
            files.insert(format!("{prefix}{name}"), fs::read(entry.path())?.into());
        } else if kind.is_dir() && prefix.is_empty() && name.contains('-') {
            read_folder(&entry.path(), &format!("{name}/"), files)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_journal_never_claims_more_than_was_synced() {
        let folder = tempfile::tempdir().unwrap();
        let (root, journal) = (folder.path().join("data"), folder.path().join("journal"));
        let (events, mut inbox) = tokio::sync::mpsc::unbounded_channel();
        let (mut disk, _) = Disk::open(&root, Journal::at(&journal).unwrap(), events.clone()).unwrap();
        let append = |path: &str, data: &'static str| DiskOp::Append { path: path.into(), data: data.into() };
        let sync = |path: &str, id| DiskOp::Sync { path: path.into(), id: SyncId(id) };
        for op in [
            append("t-0/a", "12345"),
            sync("t-0/a", 1),
            DiskOp::Truncate { path: "t-0/a".into(), length: 2 },
            append("t-0/a", "xyz"),
            append("u-0/b", "gone"),
            sync("u-0/b", 2),
            DiskOp::Remove { path: "u-0/b".into() },
            DiskOp::Write { path: "c.tmp".into(), data: "new".into() },
            DiskOp::Rename { from: "c.tmp".into(), to: "c".into() },
        ] {
            disk.apply(op).unwrap();
        }
        for _ in 0..2 {
            let Some(Event::Synced(id, result)) = inbox.recv().await else { panic!("expected an fsync") };
            disk.finish_sync(id, result).unwrap();
        }
        let lines = "truncate\t2\tt-0/a\nremove\tu-0/b\nrename\tc.tmp\tc\nsync\t2\tt-0/a\n";
        assert_eq!(fs::read_to_string(&journal).unwrap(), lines);

        let reopen =
            || Disk::open(&root, Journal::at(&journal).unwrap(), events.clone()).map(|(_, files)| files);
        assert!(reopen().unwrap_err().to_string().ends_with("another process is using it"));
        drop(disk);
        assert_eq!(
            reopen().unwrap(),
            Files::from([("c".into(), "new".into()), ("t-0/a".into(), "12xyz".into())])
        );
    }
}
