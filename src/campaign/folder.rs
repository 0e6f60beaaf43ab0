//! A campaign's folder, held by one process at a time.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};

use super::ledger::{LOG_FILE, Ledger, MANIFEST_FILE};
use super::record::Record;
use crate::run::replace_file;

const LOCK_FILE: &str = ".lock";
/// Every process of every run inherits this one, so it is free only once the last of them is gone.
const RUNS_LOCK_FILE: &str = ".runs-lock";
/// A process that was just killed may hold its lock a moment longer.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);
const RUNS_PATIENCE: Duration = Duration::from_secs(60);

pub struct CampaignFolder {
    path: PathBuf,
    _locks: [File; 2],
}

impl CampaignFolder {
    /// Takes a folder that is new, empty or a campaign's. Returns what it holds.
    pub fn open(path: &Path) -> Result<(Self, Option<Ledger>)> {
        let shown = path.display();
        fs::create_dir_all(path).with_context(|| format!("cannot create {shown}"))?;
        if !Ledger::is_in(path) {
            for entry in fs::read_dir(path).with_context(|| format!("cannot read {shown}"))? {
                let name = entry?.file_name().to_string_lossy().into_owned();
                ensure!(
                    name.starts_with('.') || name == "lost+found" || Ledger::is_in(path),
                    "{shown} holds {name:?} and is not a campaign's folder; choose a new or empty --out"
                );
            }
        }
        let Some(own) = lock(&path.join(LOCK_FILE), LOCK_PATIENCE)? else {
            bail!("another Highwater is at work in {shown}; wait for it, or choose another --out");
        };
        let Some(runs) = lock(&path.join(RUNS_LOCK_FILE), RUNS_PATIENCE)? else {
            bail!("a process of an earlier run in {shown} is still there; it has {RUNS_LOCK_FILE} open");
        };
        fcntl(&runs, FcntlArg::F_SETFD(FdFlag::empty()))?;
        let stored = Ledger::is_in(path).then(|| Ledger::read(path)).transpose()?;
        Ok((Self { path: path.to_owned(), _locks: [own, runs] }, stored))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Stores the whole ledger, which also drops a torn last line.
    pub fn store(&self, ledger: &Ledger) -> Result<()> {
        self.store_manifest(ledger)?;
        self.replace(LOG_FILE, &ledger.records().map(line).collect::<Result<String>>()?)
    }

    pub fn store_manifest(&self, ledger: &Ledger) -> Result<()> {
        self.replace(MANIFEST_FILE, &(serde_json::to_string_pretty(&ledger.manifest)? + "\n"))
    }

    pub fn append(&self, record: &Record) -> Result<()> {
        let (path, line) = (self.path.join(LOG_FILE), line(record)?);
        let appended =
            File::options().append(true).open(&path).and_then(|mut log| log.write_all(line.as_bytes()));
        appended.with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn replace(&self, name: &str, text: &str) -> Result<()> {
        replace_file(&self.path.join(name), text)
    }
}

fn line(record: &Record) -> Result<String> {
    Ok(serde_json::to_string(record)? + "\n")
}

/// None if another process holds it for longer than `patience`.
fn lock(path: &Path, patience: Duration) -> Result<Option<File>> {
    let wait = || -> io::Result<_> {
        let file = File::options().create(true).append(true).open(path)?;
        let start = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Some(file)),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) if start.elapsed() > patience => return Ok(None),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(20)),
            }
        }
    };
    wait().with_context(|| format!("cannot lock {}", path.display()))
}
