//! A whole disk's unsynced state: bytes per file, and one journal of changes to names and lengths.
// Only the FUSE disk uses all of it.
#![cfg_attr(not(linux), allow(dead_code))]

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::unsynced::Unsynced;
use super::{Contents, Discard, Discarded, Names};

// A real journal may commit at any time, so committing early is always realistic. These limits bound the memory used.
const MAX_PENDING_CHANGES: usize = 256;
const MAX_UNDOABLE_TRUNCATION: u64 = 1 << 20;

enum Change<F> {
    /// `file` is `None` for a folder or a link.
    Created {
        path: PathBuf,
        file: Option<F>,
    },
    Renamed {
        from: PathBuf,
        to: PathBuf,
        replaced: Option<F>,
    },
    Removed {
        path: PathBuf,
        file: F,
    },
    /// The durable length was `old_len`, and `cut` is what a truncation took from its end.
    Resized {
        file: F,
        old_len: u64,
        cut: Vec<u8>,
    },
}

/// Writes go through it. Changes of name are made by the caller and reported afterwards.
pub(crate) struct Model<F> {
    unsynced: BTreeMap<u64, Unsynced<F>>,
    pending: Vec<Change<F>>,
    /// The files whose name, length or attributes have changed since the last commit.
    changed: BTreeSet<u64>,
}

impl<F> Default for Model<F> {
    fn default() -> Self {
        Self { unsynced: BTreeMap::new(), pending: Vec::new(), changed: BTreeSet::new() }
    }
}

impl<F: Contents> Model<F> {
    /// Reports a file that was appended to without going through the model.
    pub fn appended(&mut self, file: F, durable_len: u64) {
        self.unsynced.insert(file.id(), Unsynced::new(file, durable_len));
    }

    pub fn write(&mut self, file: &F, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.track(file)?.write(offset, bytes)
    }

    pub fn set_len(&mut self, file: &F, len: u64) -> io::Result<()> {
        self.touched(file);
        let state = self.track(file)?;
        let old_len = state.durable_len;
        let cut = if len > file.len()? {
            state.grow(len)?;
            Vec::new()
        } else if len >= old_len {
            return state.shrink(len);
        } else if old_len - len > MAX_UNDOABLE_TRUNCATION {
            state.shrink(len)?;
            self.commit();
            return Ok(());
        } else {
            let cut = state.durable_bytes(len)?;
            state.shrink(len)?;
            cut
        };
        self.record(Change::Resized { file: file.clone(), old_len, cut }, [file.id()]);
        Ok(())
    }

    pub fn created(&mut self, path: &Path, file: Option<F>) {
        let id = file.as_ref().map(F::id);
        self.record(Change::Created { path: path.into(), file }, id);
    }

    pub fn renamed(&mut self, from: &Path, to: &Path, file: &F, replaced: Option<F>) {
        let ids = replaced.as_ref().map(F::id).into_iter().chain([file.id()]);
        self.record(Change::Renamed { from: from.into(), to: to.into(), replaced }, ids);
    }

    pub fn removed(&mut self, path: &Path, file: F) {
        let id = file.id();
        self.record(Change::Removed { path: path.into(), file }, [id]);
    }

    /// Reports a change to a file's attributes. No crash undoes it, but syncing that file then commits.
    pub fn touched(&mut self, file: &F) {
        self.changed.insert(file.id());
    }

    /// Like ext4, it commits the journal only if this file has something to commit.
    pub fn sync(&mut self, file: &F) {
        let was_written = self.unsynced.remove(&file.id()).is_some_and(|state| state.was_written);
        if was_written || self.changed.contains(&file.id()) {
            self.commit();
        }
    }

    /// Makes every change of name or length durable, as syncing a folder does.
    pub fn commit(&mut self) {
        self.changed.clear();
        for change in self.pending.drain(..) {
            if let Change::Removed { file, .. } | Change::Renamed { replaced: Some(file), .. } = change {
                self.unsynced.remove(&file.id());
            }
        }
    }

    /// Leaves the disk as the power loss would. Everything that remains is durable.
    pub fn crash(&mut self, names: &mut impl Names<F>, discard: Discard, seed: u64) -> io::Result<Discarded> {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let kept = if discard == Discard::All { 0 } else { rng.random_range(0..=self.pending.len() as u64) };
        let undone = self.pending.split_off(kept as usize);
        self.commit();
        // No write can outlive the creation or change of length that came before it.
        let rewound: BTreeSet<u64> = undone
            .iter()
            .filter_map(|change| match change {
                Change::Created { file: Some(file), .. } | Change::Resized { file, .. } => Some(file.id()),
                _ => None,
            })
            .collect();
        let mut discarded = Discarded::default();
        for (id, state) in std::mem::take(&mut self.unsynced) {
            let bytes = state.crash(if rewound.contains(&id) { Discard::All } else { discard }, &mut rng)?;
            discarded.bytes += bytes;
            discarded.files += u64::from(bytes > 0);
        }
        // Contents first: restoring a name may copy the file.
        undone.iter().rev().try_for_each(undo_resize)?;
        undone.iter().rev().try_for_each(|change| undo_naming(change, names))?;
        Ok(discarded)
    }

    fn track(&mut self, file: &F) -> io::Result<&mut Unsynced<F>> {
        Ok(match self.unsynced.entry(file.id()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Unsynced::new(file.clone(), file.len()?)),
        })
    }

    fn record(&mut self, change: Change<F>, files: impl IntoIterator<Item = u64>) {
        if self.pending.len() == MAX_PENDING_CHANGES {
            self.commit();
        }
        self.pending.push(change);
        self.changed.extend(files);
    }
}

fn undo_resize<F: Contents>(change: &Change<F>) -> io::Result<()> {
    let Change::Resized { file, old_len, cut } = change else { return Ok(()) };
    file.set_len(*old_len)?;
    file.write(old_len - cut.len() as u64, cut)
}

fn undo_naming<F>(change: &Change<F>, names: &mut impl Names<F>) -> io::Result<()> {
    match change {
        Change::Created { path, .. } => names.remove(path),
        Change::Renamed { from, to, replaced } => {
            names.rename(to, from)?;
            replaced.as_ref().map_or(Ok(()), |file| names.restore(to, file))
        }
        Change::Removed { path, file } => names.restore(path, file),
        Change::Resized { .. } => Ok(()),
    }
}
