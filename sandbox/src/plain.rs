//! Machines without namespaces. The program notes its own fsyncs, and a power loss cuts its files to match.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Component, Path, PathBuf};

use crate::crash::Model;
use crate::helper::Helper;
use crate::host_files::{HostFile, HostNames};
use crate::machine::Platform;
use crate::supervisor::Request;
use crate::support::Context;
use crate::{Discard, Discarded, Program};

/// Names the file in which a program on a plain machine notes its fsyncs.
///
/// The program appends lines of tab-separated fields, with paths relative to its data folder: `sync LENGTH PATH`
/// after an fsync, `truncate LENGTH PATH` before a truncation, `rename FROM TO` and `remove PATH`.
pub const FSYNC_JOURNAL_VARIABLE: &str = "HIGHWATER_FSYNC_JOURNAL";

/// Lengths of files, by path within the data folder.
type Lengths = BTreeMap<PathBuf, u64>;

pub(crate) struct Plain {
    dir: PathBuf,
    journal: PathBuf,
    durable: Lengths,
}

impl Plain {
    pub fn new(dir: &Path) -> io::Result<Self> {
        let mut plain =
            Self { dir: dir.into(), journal: dir.with_added_extension("fsyncs"), durable: Lengths::new() };
        plain.make_durable()?;
        Ok(plain)
    }

    fn clear_journal(&self) -> io::Result<()> {
        File::create(&self.journal).map(drop).context(format!("cannot create {}", self.journal.display()))
    }

    fn lengths(&self) -> io::Result<Lengths> {
        let (mut lengths, mut folders) = (Lengths::new(), vec![PathBuf::new()]);
        while let Some(folder) = folders.pop() {
            let path = self.dir.join(&folder);
            for entry in fs::read_dir(&path).context(format!("cannot list {}", path.display()))? {
                let entry = entry?;
                match entry.metadata() {
                    Ok(found) if found.is_dir() => folders.push(folder.join(entry.file_name())),
                    Ok(found) if found.is_file() => {
                        lengths.insert(folder.join(entry.file_name()), found.len());
                    }
                    Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                    _ => {}
                }
            }
        }
        Ok(lengths)
    }

    /// Folds the journal into `durable` while no program runs.
    fn absorb_journal(&mut self) -> io::Result<()> {
        let text = fs::read(&self.journal).context(format!("cannot read {}", self.journal.display()))?;
        let text = String::from_utf8_lossy(&text);
        let actual = self.lengths()?;
        // A line without its end was cut short by the kill, so nothing relied on it.
        let mut lines = text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')).peekable();
        let mut durable = self.durable.clone();
        while let Some(line) = lines.next() {
            apply(&mut durable, line, lines.peek().is_none().then_some(&actual)).ok_or_else(|| {
                let message = format!("{} has a malformed line: {line:?}", self.journal.display());
                io::Error::new(io::ErrorKind::InvalidData, message)
            })?;
        }
        self.durable = reconcile(&durable, &actual);
        self.clear_journal()
    }
}

/// Applies one line. `actual` is given for the last line, because the kill may have come before its action.
fn apply(durable: &mut Lengths, line: &str, actual: Option<&Lengths>) -> Option<()> {
    let path = |text: &str| Path::new(text).components().filter(|part| *part != Component::CurDir).collect();
    // Removes the entries of a file, or of all in a folder, but keeps them if the files still seem to be there.
    let mut take = |root: &PathBuf| {
        let taken: Lengths = durable.extract_if(.., |path, _| path.starts_with(root)).collect();
        let stayed = |path: &PathBuf, len: &u64| actual.is_some_and(|actual| actual.get(path) >= Some(len));
        let never_happened = taken.iter().any(|(path, len)| stayed(path, len));
        if never_happened {
            durable.extend(taken.clone());
        }
        (taken, never_happened)
    };
    match line.splitn(3, '\t').collect::<Vec<_>>()[..] {
        ["sync", len, file] => raise(durable, path(file), len.parse().ok()?),
        ["truncate", len, file] => {
            let len: u64 = len.parse().ok()?;
            durable.entry(path(file)).and_modify(|durable| *durable = len.min(*durable));
        }
        ["remove", file] => drop(take(&path(file))),
        ["rename", from, to] => {
            let (from, to) = (path(from), path(to));
            let (moved, never_happened) = take(&from);
            if !never_happened && actual.is_none_or(|actual| !moved.is_empty() || !actual.contains_key(&from))
            {
                durable.remove(&to);
            }
            for (old, len) in moved {
                raise(
                    durable,
                    to.components().chain(old.strip_prefix(&from).ok()?.components()).collect(),
                    len,
                );
            }
        }
        _ => return None,
    }
    Some(())
}

fn raise(durable: &mut Lengths, path: PathBuf, len: u64) {
    let known = durable.entry(path).or_default();
    *known = len.max(*known);
}

/// The durable length of each file that exists.
///
/// A synced file that vanished without a journal line was being renamed when the kill came. Every file that could be
/// its new name inherits its length: a real disk may keep too much, but never loses synced bytes.
fn reconcile(durable: &Lengths, actual: &Lengths) -> Lengths {
    let vanished: Vec<u64> =
        durable.iter().filter(|(path, _)| !actual.contains_key(*path)).map(|(_, len)| *len).collect();
    let durable_len = |path: &PathBuf, len: u64| {
        let known = durable.get(path).copied().unwrap_or(0);
        let inherited =
            vanished.iter().copied().filter(|old| *old == len || (known == 0 && *old < len)).max();
        known.max(inherited.unwrap_or(0)).min(len)
    };
    actual.iter().map(|(path, len)| (path.clone(), durable_len(path, *len))).collect()
}

impl Platform for Plain {
    fn boot(&mut self, program: &mut Program) -> io::Result<Helper> {
        self.absorb_journal()?;
        program.env.push((FSYNC_JOURNAL_VARIABLE.into(), self.journal.clone().into()));
        Helper::spawn("supervisor", |_| {})
    }

    fn freeze(&mut self, supervisor: &mut Helper) -> io::Result<()> {
        supervisor.call::<bool>(&Request::Pause).map(drop)
    }

    fn killed(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn halted(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn crash(&mut self, discard: Discard, seed: u64) -> io::Result<Discarded> {
        self.absorb_journal()?;
        let mut model = Model::default();
        for (path, len) in self.lengths()? {
            let durable_len = self.durable.get(&path).copied().unwrap_or(0);
            if durable_len < len {
                let path = self.dir.join(path);
                let file = File::options()
                    .write(true)
                    .open(&path)
                    .context(format!("cannot cut {}", path.display()))?;
                model.appended(HostFile::new(file)?, durable_len);
            }
        }
        let discarded = model.crash(&mut HostNames, discard, seed)?;
        self.make_durable()?;
        Ok(discarded)
    }

    fn make_durable(&mut self) -> io::Result<()> {
        self.clear_journal()?;
        self.durable = self.lengths()?;
        Ok(())
    }
}

impl Drop for Plain {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.journal);
    }
}
