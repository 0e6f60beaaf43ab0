//! Temporary folders for secrets. If a killed process leaves one behind, the next process removes it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::libc::{O_DIRECTORY, O_NOFOLLOW};
use nix::unistd::{AccessFlags, access, geteuid};
use tempfile::TempDir;

const PREFIX: &str = "highwater-private-";
const MEMORY: &str = "/dev/shm";
const ATTEMPTS: usize = 10;

/// Readable by this user alone, and in memory where the machine offers that. Dropping it removes it.
pub struct PrivateFolder {
    folder: TempDir,
    /// Locked for as long as the folder is in use. The kernel lets go of it however the process ends.
    _lock: File,
}

impl PrivateFolder {
    pub fn new() -> io::Result<Self> {
        let parent = parent();
        Self::new_in(&parent).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot make a folder in {}: {error}", parent.display()))
        })
    }

    fn new_in(parent: &Path) -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(PREFIX).permissions(fs::Permissions::from_mode(0o700));
        // Until it is locked, another process may remove it as abandoned.
        for _ in 0..ATTEMPTS {
            let folder = builder.tempdir_in(parent)?;
            match open(folder.path()).and_then(|lock| lock.lock().map(|()| lock)) {
                Ok(lock) if folder.path().exists() => return Ok(Self { folder, _lock: lock }),
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Err(io::Error::other("something keeps removing it"))
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// Removes this user's private folders whose processes have ended, and returns their paths.
pub fn remove_abandoned_folders() -> Vec<PathBuf> {
    remove_abandoned_in(&parent())
}

/// The folders that [`remove_abandoned_folders`] would remove.
pub fn abandoned_folders() -> Vec<PathBuf> {
    abandoned_in(&parent()).map(|(path, _)| path).collect()
}

fn remove_abandoned_in(parent: &Path) -> Vec<PathBuf> {
    abandoned_in(parent).filter(|(path, _)| fs::remove_dir_all(path).is_ok()).map(|(path, _)| path).collect()
}

/// Each is returned locked, so that a process that has only just created it cannot start to use it.
fn abandoned_in(parent: &Path) -> impl Iterator<Item = (PathBuf, File)> {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    let ours = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes()));
    ours.filter_map(|entry| {
        let folder = open(&entry.path()).ok()?;
        let is_own = folder.metadata().ok()?.uid() == geteuid().as_raw();
        (is_own && folder.try_lock().is_ok()).then(|| (entry.path(), folder))
    })
}

/// Refuses a link or a pipe, which any user could create under such a name.
fn open(folder: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(O_DIRECTORY | O_NOFOLLOW).open(folder)
}

fn parent() -> PathBuf {
    if access(MEMORY, AccessFlags::W_OK).is_ok() { MEMORY.into() } else { std::env::temp_dir() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_folder_that_nobody_holds_is_removed() {
        let parent = tempfile::tempdir().unwrap();
        let live = PrivateFolder::new_in(parent.path()).unwrap();
        let [dead, link, other] = [&format!("{PREFIX}dead"), &format!("{PREFIX}link"), "other"]
            .map(|name| parent.path().join(name));
        for folder in [&dead, &other] {
            fs::create_dir(folder).unwrap();
            fs::write(folder.join("file"), "").unwrap();
        }
        std::os::unix::fs::symlink(&other, &link).unwrap();
        assert_eq!(remove_abandoned_in(parent.path()), [dead]);
        assert!(live.path().exists() && link.join("file").exists());
    }
}
