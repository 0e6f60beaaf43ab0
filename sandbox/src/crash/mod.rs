//! What a power loss does to a disk. Pure: no system call, no clock, and one seed gives one result.
//!
//! A file's bytes are durable once that file is synced. Creations, renames, removals and changes of length
//! share one journal, as on ext4, and are durable once a folder or a file that has changed is synced after them.
//! A crash undoes the newest of those that are still pending, and drops unsynced bytes as [`Discard`] says.
//! `Part` takes at least one of each file's unsynced bytes, from the end. `Torn` then adds zeros up to the end of the
//! block, or to the file's former end if that comes first.

mod buffer;
mod memory;
mod model;
mod unsynced;

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub use highwater_history::Discard;
pub use memory::MemoryDisk;
pub(crate) use model::Model;

/// The unit in which a disk is written.
const BLOCK: u64 = 4096;

/// What a power loss took from one disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Discarded {
    /// Bytes that were written and did not survive.
    pub bytes: u64,
    /// Files that lost at least one byte.
    pub files: u64,
}

/// A handle on a file's bytes that stays valid when the file is renamed or removed.
pub(crate) trait Contents: Clone {
    /// Tells files apart for as long as a handle on them exists.
    fn id(&self) -> u64;
    fn len(&self) -> io::Result<u64>;
    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn set_len(&self, len: u64) -> io::Result<()>;
}

/// The names on a disk, as far as a crash needs them to undo changes.
pub(crate) trait Names<F> {
    fn remove(&mut self, path: &Path) -> io::Result<()>;
    fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()>;
    /// Brings a removed file back.
    fn restore(&mut self, path: &Path, file: &F) -> io::Result<()>;
}
