//! The crash model's view of real files.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::Arc;

use crate::crash::{Contents, Names};

/// An open file. Holding it keeps a removed file's bytes, and keeps its inode number from being reused.
#[derive(Clone)]
pub(crate) struct HostFile {
    inode: u64,
    pub handle: Arc<File>,
}

impl HostFile {
    pub fn new(file: File) -> io::Result<Self> {
        Ok(Self { inode: file.metadata()?.ino(), handle: Arc::new(file) })
    }
}

impl Contents for HostFile {
    fn id(&self) -> u64 {
        self.inode
    }

    fn len(&self) -> io::Result<u64> {
        Ok(self.handle.metadata()?.len())
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.handle.read_exact_at(buffer, offset)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.handle.write_all_at(bytes, offset)
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.handle.set_len(len)
    }
}

/// The host's file system, by absolute path.
pub(crate) struct HostNames;

impl Names<HostFile> for HostNames {
    fn remove(&mut self, path: &Path) -> io::Result<()> {
        if path.symlink_metadata()?.is_dir() { fs::remove_dir(path) } else { fs::remove_file(path) }
    }

    fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn restore(&mut self, path: &Path, file: &HostFile) -> io::Result<()> {
        let (mut source, mut copy) = (&*file.handle, File::create_new(path)?);
        source.rewind()?;
        io::copy(&mut source, &mut copy)?;
        let metadata = source.metadata()?;
        copy.set_modified(metadata.modified()?)?;
        copy.set_permissions(metadata.permissions())
    }
}
