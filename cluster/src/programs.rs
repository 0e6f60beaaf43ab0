//! Whether a program that a user's file names can be run.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

/// `folder` is the file's own. A command written as one string is named by its first word, since the rest may be secret.
pub fn check_runnable(program: &str, folder: &Path) -> Result<()> {
    let is_runnable = |path: PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let search = std::env::var_os("PATH").unwrap_or_default();
    let found = match program.contains('/') {
        true => is_runnable(folder.join(program)),
        false => std::env::split_paths(&search).any(|dir| is_runnable(folder.join(dir).join(program))),
    };
    if let Some((first, _)) = program.split_once(' ') {
        ensure!(
            found,
            "`{first} …` is not an executable file; write each word of a command as a string of its own, since no \
             shell runs it"
        );
    }
    ensure!(found, "`{program}` is not an executable file, on PATH or from the file's folder");
    Ok(())
}
