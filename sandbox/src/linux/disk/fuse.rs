//! The FUSE protocol's side of the disk. Locks are left to the kernel, which handles them when we decline.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirEntryExt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use fuser::{
    BsdFileFlags, Errno, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, Generation, INodeNo,
    LockOwner, OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyCreate, ReplyData, ReplyDirectory, ReplyEmpty,
    ReplyEntry, ReplyOpen, ReplyStatfs, ReplyWrite, Request, TimeOrNow, WriteFlags,
};
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;

use super::gate::Gate;
use super::store::Store;
use crate::support::lock;

/// Only the mount changes the folder, so the kernel may cache names, attributes and pages freely.
const CACHE_TIME: Duration = Duration::from_secs(3600);
const KEEP_CACHE: FopenFlags = FopenFlags::FOPEN_KEEP_CACHE;

type Listing = Vec<(u64, FileType, OsString)>;

pub(super) struct Fuse {
    gate: Arc<Gate>,
    /// What each open folder held when its reading began, so that removals meanwhile hide no entry.
    listings: Mutex<(u64, HashMap<u64, Listing>)>,
}

/// Runs an operation on the store, and replies with its error or as the last argument says.
macro_rules! answer {
    ($fuse:ident, $reply:ident, $operation:expr, $value:pat => $success:expr) => {
        match $fuse.gate.pass($operation) {
            Ok($value) => $success,
            Err(error) => $reply.error(error.into()),
        }
    };
}

impl Fuse {
    pub fn new(gate: Arc<Gate>) -> Self {
        Self { gate, listings: Mutex::default() }
    }

    fn entry(
        &self,
        (parent, name): (INodeNo, &OsStr),
        reply: ReplyEntry,
        operation: impl FnOnce(&mut Store, &Path) -> io::Result<Metadata>,
    ) {
        let find = |store: &mut Store| FileAttr::try_from(&operation(store, &store.child(parent.0, name)?)?);
        answer!(self, reply, find, attr => reply.entry(&CACHE_TIME, &attr, Generation(0)));
    }

    fn empty(&self, reply: ReplyEmpty, operation: impl FnOnce(&mut Store) -> io::Result<()>) {
        answer!(self, reply, operation, () => reply.ok());
    }
}

fn attributes(store: &Store, node: INodeNo) -> io::Result<FileAttr> {
    Ok(FileAttr { ino: node, ..FileAttr::try_from(&store.metadata(node.0)?)? })
}

fn timespec(time: Option<TimeOrNow>) -> TimeSpec {
    match time {
        None => TimeSpec::UTIME_OMIT,
        Some(TimeOrNow::Now) => TimeSpec::UTIME_NOW,
        Some(TimeOrNow::SpecificTime(time)) => {
            time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().into()
        }
    }
}

fn list(store: &Store, node: INodeNo) -> io::Result<Listing> {
    let mut listing = Vec::from([".", ".."].map(|name| (node.0, FileType::Directory, name.into())));
    for entry in fs::read_dir(store.handle_path(node.0)?)? {
        let entry = entry?;
        let kind = FileType::from_std(entry.file_type()?).unwrap_or(FileType::RegularFile);
        listing.push((entry.ino(), kind, entry.file_name()));
    }
    Ok(listing)
}

// One parameter to a line, as rustfmt would have it, triples the length and hides the few lines that matter.
#[rustfmt::skip]
impl Filesystem for Fuse {
    fn lookup(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.entry((parent, name), reply, Store::lookup);
    }

    fn forget(&self, _: &Request, node: INodeNo, lookups: u64) {
        self.gate.bypass(|store| store.forget(node.0, lookups));
    }

    fn getattr(&self, _: &Request, node: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        answer!(self, reply, |store| attributes(store, node), attr => reply.attr(&CACHE_TIME, &attr));
    }

    /// Ignores owners: the namespace has only one user.
    fn setattr(
        &self, _: &Request, node: INodeNo, mode: Option<u32>, _: Option<u32>, _: Option<u32>, len: Option<u64>,
        accessed: Option<TimeOrNow>, modified: Option<TimeOrNow>, _: Option<SystemTime>, _: Option<FileHandle>,
        _: Option<SystemTime>, _: Option<SystemTime>, _: Option<SystemTime>, _: Option<BsdFileFlags>, _: bool,
        reply: ReplyAttr,
    ) {
        let change = |store: &mut Store| {
            store.touch(node.0)?;
            mode.map_or(Ok(()), |mode| store.set_mode(node.0, mode))?;
            len.map_or(Ok(()), |len| store.set_len(node.0, len))?;
            if accessed.is_some() || modified.is_some() {
                let (path, follow) = (store.handle_path(node.0)?, UtimensatFlags::FollowSymlink);
                utimensat(nix::fcntl::AT_FDCWD, &path, &timespec(accessed), &timespec(modified), follow)?;
            }
            attributes(store, node)
        };
        answer!(self, reply, change, attr => reply.attr(&CACHE_TIME, &attr));
    }

    fn readlink(&self, _: &Request, node: INodeNo, reply: ReplyData) {
        let read = |store: &mut Store| fs::read_link(store.path(node.0)?);
        answer!(self, reply, read, target => reply.data(target.as_os_str().as_bytes()));
    }

    fn mkdir(&self, _: &Request, parent: INodeNo, name: &OsStr, mode: u32, _: u32, _: Owner, reply: ReplyEntry) {
        self.entry((parent, name), reply, |store, path| store.make_folder(path, mode));
    }

    fn mknod(
        &self, _: &Request, parent: INodeNo, name: &OsStr, mode: u32, _: u32, _: u32, _: Owner, reply: ReplyEntry,
    ) {
        self.entry((parent, name), reply, |store, path| store.make_node(path, mode));
    }

    fn symlink(&self, _: &Request, parent: INodeNo, name: &OsStr, target: &Path, _: Owner, reply: ReplyEntry) {
        self.entry((parent, name), reply, |store, path| store.symlink(path, target));
    }

    fn link(&self, _: &Request, node: INodeNo, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.entry((parent, name), reply, |store, path| store.link(node.0, path));
    }

    fn unlink(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.empty(reply, |store| store.remove_file(&store.child(parent.0, name)?));
    }

    fn rmdir(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.empty(reply, |store| store.remove_folder(&store.child(parent.0, name)?));
    }

    fn rename(
        &self, _: &Request, parent: INodeNo, name: &OsStr, new_parent: INodeNo, new_name: &OsStr,
        flags: RenameFlags, _: Option<Owner>, reply: ReplyEmpty,
    ) {
        // The kernel has enforced NOREPLACE already.
        if !(flags - RenameFlags::RENAME_NOREPLACE).is_empty() {
            return reply.error(Errno::EINVAL);
        }
        self.empty(reply, |store| store.rename(&store.child(parent.0, name)?, &store.child(new_parent.0, new_name)?));
    }

    fn create(
        &self, _: &Request, parent: INodeNo, name: &OsStr, mode: u32, _: u32, _: i32, _: bool, _: Owner,
        reply: ReplyCreate,
    ) {
        let create = |store: &mut Store| FileAttr::try_from(&store.create(&store.child(parent.0, name)?, mode)?);
        answer!(self, reply, create, attr => reply.created(&CACHE_TIME, &attr, Generation(0), FileHandle(0), KEEP_CACHE));
    }

    fn open(&self, _: &Request, _: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        reply.opened(FileHandle(0), KEEP_CACHE);
    }

    fn read(
        &self, _: &Request, node: INodeNo, _: FileHandle, offset: u64, len: u32, _: OpenFlags,
        _: Option<LockOwner>, reply: ReplyData,
    ) {
        answer!(self, reply, |store| store.read(node.0, offset, len as usize), bytes => reply.data(&bytes));
    }

    fn write(
        &self, _: &Request, node: INodeNo, _: FileHandle, offset: u64, bytes: &[u8], _: WriteFlags,
        flags: OpenFlags, _: Option<LockOwner>, reply: ReplyWrite,
    ) {
        let write = |store: &mut Store| {
            store.write(node.0, offset, bytes)?;
            // O_SYNC includes this bit. The kernel sends no fsync after an asynchronous direct write.
            if flags.0 & libc::O_DSYNC != 0 { store.sync(node.0) } else { Ok(()) }
        };
        let length = || self.gate.pass(|store| Ok(store.metadata(node.0)?.len()));
        if let Err(error) = self.gate.apply_fault(|| length().is_ok_and(|end| end < offset + bytes.len() as u64)) {
            return reply.error(error.into());
        }
        if flags.0 & libc::O_DSYNC != 0 {
            self.gate.before_sync();
        }
        answer!(self, reply, write, () => reply.written(bytes.len() as u32));
    }

    fn fallocate(
        &self, _: &Request, node: INodeNo, _: FileHandle, offset: u64, len: u64, mode: i32, reply: ReplyEmpty,
    ) {
        self.empty(reply, |store| store.allocate(node.0, offset, len, mode));
    }

    fn fsync(&self, _: &Request, node: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        self.gate.before_sync();
        self.empty(reply, |store| store.sync(node.0));
    }

    fn fsyncdir(&self, _: &Request, node: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        self.gate.before_sync();
        self.empty(reply, |store| store.sync_folder(node.0));
    }

    fn opendir(&self, _: &Request, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        let (opened, _) = &mut *lock(&self.listings);
        *opened += 1;
        reply.opened(FileHandle(*opened), FopenFlags::empty());
    }

    fn readdir(&self, _: &Request, node: INodeNo, handle: FileHandle, offset: u64, mut reply: ReplyDirectory) {
        let (_, listings) = &mut *lock(&self.listings);
        if offset == 0 || !listings.contains_key(&handle.0) {
            match self.gate.pass(|store| list(store, node)) {
                Ok(listing) => listings.insert(handle.0, listing),
                Err(error) => return reply.error(error.into()),
            };
        }
        for ((inode, kind, name), next) in listings[&handle.0].iter().zip(1..).skip(offset as usize) {
            if reply.add(INodeNo(*inode), next, *kind, name) {
                break;
            }
        }
        reply.ok();
    }

    fn releasedir(&self, _: &Request, _: INodeNo, handle: FileHandle, _: OpenFlags, reply: ReplyEmpty) {
        lock(&self.listings).1.remove(&handle.0);
        reply.ok();
    }

    fn statfs(&self, _: &Request, node: INodeNo, reply: ReplyStatfs) {
        let ask = |store: &mut Store| Ok(nix::sys::statvfs::fstatvfs(&store.file(node.0)?.handle)?);
        answer!(self, reply, ask, host => reply.statfs(
            host.blocks(), host.blocks_free(), host.blocks_available(), host.files(), host.files_free(),
            host.block_size() as u32, host.name_max() as u32, host.fragment_size() as u32,
        ));
    }
}
