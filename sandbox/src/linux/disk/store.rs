//! File operations on the backing folder, each reported to the crash model.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::sys::stat::{Mode, SFlag, mknod};

use crate::crash::{Contents, Model};
use crate::host_files::HostFile;
use crate::support::Context;

/// FUSE's number for the top folder. Every other node goes by its backing inode number.
const ROOT: u64 = 1;

struct Node {
    file: HostFile,
    /// How many references the kernel holds.
    lookups: u64,
}

#[derive(Default)]
pub(super) struct Store {
    pub model: Model<HostFile>,
    /// Nothing under it can be looked up, changed or synced.
    pub failed_folder: Option<PathBuf>,
    nodes: HashMap<u64, Node>,
}

impl Store {
    /// Starts afresh for a new mount. The model carries over.
    pub fn mount(&mut self, dir: &Path) -> io::Result<()> {
        let file = open(dir).context(format!("cannot open {}", dir.display()))?;
        self.nodes = HashMap::from([(ROOT, Node { file, lookups: 1 })]);
        Ok(())
    }

    pub fn file(&self, node: u64) -> io::Result<&HostFile> {
        self.nodes.get(&node).map(|node| &node.file).ok_or(io::Error::from_raw_os_error(libc::ESTALE))
    }

    /// A path that reaches the node wherever it has moved, even once it is removed.
    pub fn handle_path(&self, node: u64) -> io::Result<PathBuf> {
        Ok(format!("/proc/self/fd/{}", self.file(node)?.handle.as_raw_fd()).into())
    }

    pub fn path(&self, node: u64) -> io::Result<PathBuf> {
        fs::read_link(self.handle_path(node)?)
    }

    pub fn child(&self, parent: u64, name: &OsStr) -> io::Result<PathBuf> {
        self.check_not_failed(parent)?;
        Ok(self.path(parent)?.join(name))
    }

    fn check_not_failed(&self, node: u64) -> io::Result<()> {
        match &self.failed_folder {
            Some(folder) if self.path(node)?.starts_with(folder) => {
                Err(io::Error::from_raw_os_error(libc::EIO))
            }
            _ => Ok(()),
        }
    }

    pub fn metadata(&self, node: u64) -> io::Result<Metadata> {
        self.file(node)?.handle.metadata()
    }

    pub fn lookup(&mut self, path: &Path) -> io::Result<Metadata> {
        self.remember(open(path)?)
    }

    fn remember(&mut self, file: HostFile) -> io::Result<Metadata> {
        let metadata = file.handle.metadata()?;
        self.nodes.entry(file.id()).or_insert(Node { file, lookups: 0 }).lookups += 1;
        Ok(metadata)
    }

    pub fn forget(&mut self, id: u64, lookups: u64) {
        if let Some(node) = self.nodes.get_mut(&id) {
            node.lookups = node.lookups.saturating_sub(lookups);
            if node.lookups == 0 {
                self.nodes.remove(&id);
            }
        }
    }

    pub fn create(&mut self, path: &Path, mode: u32) -> io::Result<Metadata> {
        let file =
            HostFile::new(File::options().read(true).write(true).create_new(true).mode(mode).open(path)?)?;
        self.model.created(path, Some(file.clone()));
        self.remember(file)
    }

    pub fn make_folder(&mut self, path: &Path, mode: u32) -> io::Result<Metadata> {
        DirBuilder::new().mode(mode).create(path)?;
        self.model.created(path, None);
        self.lookup(path)
    }

    /// Makes a pipe, a socket or an empty file.
    pub fn make_node(&mut self, path: &Path, mode: u32) -> io::Result<Metadata> {
        mknod(path, SFlag::from_bits_truncate(mode & libc::S_IFMT), Mode::from_bits_truncate(mode), 0)?;
        let file = open(path)?;
        self.model.created(path, Some(file.clone()));
        self.remember(file)
    }

    pub fn symlink(&mut self, path: &Path, target: &Path) -> io::Result<Metadata> {
        std::os::unix::fs::symlink(target, path)?;
        self.model.created(path, None);
        self.lookup(path)
    }

    /// The model cannot undo a hard link, or the removal of anything but a file's last name. A real journal may commit
    /// at any time, so those operations commit.
    pub fn link(&mut self, node: u64, path: &Path) -> io::Result<Metadata> {
        let (source, flags) = (self.handle_path(node)?, nix::fcntl::AtFlags::AT_SYMLINK_FOLLOW);
        nix::unistd::linkat(nix::fcntl::AT_FDCWD, &source, nix::fcntl::AT_FDCWD, path, flags)?;
        self.model.commit();
        self.lookup(path)
    }

    pub fn remove_file(&mut self, path: &Path) -> io::Result<()> {
        let removed = open(path)?;
        fs::remove_file(path)?;
        match restorable(&removed)? {
            true => self.model.removed(path, removed),
            false => self.model.commit(),
        }
        Ok(())
    }

    pub fn remove_folder(&mut self, path: &Path) -> io::Result<()> {
        fs::remove_dir(path)?;
        self.model.commit();
        Ok(())
    }

    pub fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let replaced = match open(to) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            other => Some(other?),
        };
        let moved = open(from)?;
        fs::rename(from, to)?;
        match replaced.as_ref().map_or(Ok(true), restorable)? {
            true => self.model.renamed(from, to, &moved, replaced),
            false => self.model.commit(),
        }
        Ok(())
    }

    pub fn set_mode(&mut self, id: u64, mode: u32) -> io::Result<()> {
        let path = self.handle_path(id)?;
        fs::set_permissions(&path, Permissions::from_mode(mode))?;
        // A file that was read-only when it was looked up may be writable now.
        if let (Ok(file), Some(node)) =
            (File::options().read(true).write(true).open(path), self.nodes.get_mut(&id))
        {
            node.file = HostFile::new(file)?;
        }
        Ok(())
    }

    pub fn read(&self, node: u64, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        let len = self.file(node)?.handle.read_at(&mut bytes, offset)?;
        bytes.truncate(len);
        Ok(bytes)
    }

    pub fn write(&mut self, node: u64, offset: u64, bytes: &[u8]) -> io::Result<()> {
        match self.prepare_change(node)? {
            (file, true) => self.model.write(&file, offset, bytes),
            (file, false) => file.write(offset, bytes),
        }
    }

    pub fn set_len(&mut self, node: u64, len: u64) -> io::Result<()> {
        match self.prepare_change(node)? {
            (file, true) => self.model.set_len(&file, len),
            (file, false) => file.set_len(len),
        }
    }

    /// The file, and whether it still has a name. Changing a removed file commits, or a crash would restore it changed.
    fn prepare_change(&mut self, node: u64) -> io::Result<(HostFile, bool)> {
        self.check_not_failed(node)?;
        let named = self.metadata(node)?.nlink() > 0;
        if !named {
            self.model.commit();
        }
        Ok((self.file(node)?.clone(), named))
    }

    /// Reserves no space: it changes only what the program can read.
    pub fn allocate(&mut self, node: u64, offset: u64, len: u64, mode: i32) -> io::Result<()> {
        const ZEROING: i32 = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_ZERO_RANGE;
        const CHUNK: usize = 1 << 16;
        if mode & !(ZEROING | libc::FALLOC_FL_KEEP_SIZE) != 0 {
            return Err(io::Error::from_raw_os_error(libc::EOPNOTSUPP));
        }
        let (old_len, end) = (self.file(node)?.len()?, offset + len);
        if mode & ZEROING != 0 {
            let (zeros, end) = (vec![0; CHUNK], end.min(old_len));
            for at in (offset..end).step_by(CHUNK) {
                self.write(node, at, &zeros[..(end - at).min(CHUNK as u64) as usize])?;
            }
        }
        if mode & libc::FALLOC_FL_KEEP_SIZE == 0 && end > old_len {
            self.set_len(node, end)?;
        }
        Ok(())
    }

    pub fn touch(&mut self, node: u64) -> io::Result<()> {
        let file = self.file(node)?.clone();
        self.model.touched(&file);
        Ok(())
    }

    pub fn sync_folder(&mut self, node: u64) -> io::Result<()> {
        self.check_not_failed(node)?;
        self.model.commit();
        Ok(())
    }

    pub fn sync(&mut self, node: u64) -> io::Result<()> {
        self.check_not_failed(node)?;
        let file = self.file(node)?.clone();
        self.model.sync(&file);
        Ok(())
    }
}

/// Opens anything at `path`, with as much access as its mode allows.
fn open(path: &Path) -> io::Result<HostFile> {
    let attempt = |write, flags| {
        File::options().read(true).write(write).custom_flags(flags | libc::O_NOFOLLOW).open(path)
    };
    let refused = |result: &io::Result<File>| {
        result.as_ref().is_err_and(|error| matches!(error.raw_os_error(), Some(libc::EACCES | libc::ETXTBSY)))
    };
    let regular = path.symlink_metadata()?.is_file();
    let opened = [true, false]
        .into_iter()
        .filter(|_| regular)
        .map(|write| attempt(write, 0))
        .find(|result| !refused(result));
    HostFile::new(opened.unwrap_or_else(|| attempt(false, libc::O_PATH))?)
}

/// Whether a file that has just lost a name can be brought back by copying it.
fn restorable(file: &HostFile) -> io::Result<bool> {
    let metadata = file.handle.metadata()?;
    Ok(metadata.is_file() && metadata.nlink() == 0 && file.handle.read_at(&mut [0], 0).is_ok())
}
