//! Files that are made once and shared by all runs, which may be making them at the same time.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// An empty variable counts as unset.
pub fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

pub fn root() -> Result<PathBuf> {
    let shared = || variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let root = variable("HIGHWATER_CACHE").or_else(|| Some(shared()?.join("highwater")));
    Ok(std::path::absolute(root.context("there is no home folder to cache in; set HIGHWATER_CACHE")?)?)
}

/// Has `make` fill the folder unless it exists. It appears whole or not at all, and only one run makes it.
pub fn folder(
    path: &Path,
    progress: &mut dyn FnMut(&str),
    make: impl FnOnce(&Path, &mut dyn FnMut(&str)) -> Result<()>,
) -> Result<()> {
    if path.exists() {
        return Ok(());
    }
    let unwritable = || format!("cannot write {}; set HIGHWATER_CACHE to a writable folder", path.display());
    path.parent().map_or(Ok(()), fs::create_dir_all).with_context(unwritable)?;
    let lock = File::create(path.with_added_extension("lock")).with_context(unwritable)?;
    if let Err(TryLockError::WouldBlock) = lock.try_lock() {
        progress(&format!("waiting for another run to finish {}", path.display()));
    }
    lock.lock().with_context(unwritable)?;
    if path.exists() {
        return Ok(());
    }
    let partial = path.with_added_extension("partial");
    if partial.exists() {
        fs::remove_dir_all(&partial).with_context(unwritable)?;
    }
    fs::create_dir(&partial).with_context(unwritable)?;
    make(&partial, progress)?;
    fs::rename(&partial, path).with_context(unwritable)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    #[test]
    fn concurrent_runs_make_a_folder_once_and_a_failure_leaves_nothing_in_it() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("kafka/4.1.2");
        let failed = folder(&path, &mut |_| (), |partial, _| {
            fs::write(partial.join("half"), "")?;
            anyhow::bail!("offline")
        });
        assert!(failed.is_err() && !path.exists());
        let made = AtomicU32::new(0);
        let make = |partial: &Path, _: &mut dyn FnMut(&str)| {
            made.fetch_add(1, Ordering::Relaxed);
            Ok(fs::write(partial.join("whole"), "")?)
        };
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| folder(&path, &mut |_| (), make).unwrap());
            }
        });
        assert_eq!(made.into_inner(), 1);
        assert!(path.join("whole").exists() && !path.join("half").exists());
    }
}
