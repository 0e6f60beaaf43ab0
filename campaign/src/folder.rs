//! A campaign's folder, held by one process at a time.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use highwater_runner::store::{RunFolder, replace_file};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};

use super::log::{CampaignLog, LOG_FILE, MANIFEST_FILE};
use super::record::Record;

const LOCK_FILE: &str = ".lock";
/// Every process of every run inherits this one, so it is free only once the last of them is gone.
const RUNS_LOCK_FILE: &str = ".runs-lock";
/// A process that was just killed may hold its lock a moment longer.
const LOCK_WAIT: Duration = Duration::from_secs(1);
const RUNS_WAIT: Duration = Duration::from_secs(60);

pub struct CampaignFolder {
    path: PathBuf,
    _locks: [File; 2],
}

impl CampaignFolder {
    /// Takes a folder that is new, empty or a campaign's. Returns what it holds. Without `out`, it makes one.
    pub fn open(out: Option<&Path>, seed: u64) -> Result<(Self, Option<CampaignLog>)> {
        let path = &match out {
            Some(out) => out.to_owned(),
            None => RunFolder::fresh(seed)?.path().to_owned(),
        };
        let shown = path.display();
        fs::create_dir_all(path).with_context(|| format!("cannot create {shown}"))?;
        if !CampaignLog::is_in(path) {
            for entry in fs::read_dir(path).with_context(|| format!("cannot read {shown}"))? {
                let name = entry?.file_name().to_string_lossy().into_owned();
                ensure!(
                    name.starts_with('.') || name == "lost+found" || CampaignLog::is_in(path),
                    "{shown} holds {name:?} and is not a campaign's folder; choose a new or empty --out"
                );
            }
        }
        let Some(own) = lock(&path.join(LOCK_FILE), LOCK_WAIT)? else {
            bail!("another Highwater is at work in {shown}; wait for it, or choose another --out");
        };
        let Some(runs) = lock(&path.join(RUNS_LOCK_FILE), RUNS_WAIT)? else {
            bail!("a process of an earlier run in {shown} is still there; it has {RUNS_LOCK_FILE} open");
        };
        fcntl(&runs, FcntlArg::F_SETFD(FdFlag::empty()))?;
        let stored = CampaignLog::is_in(path).then(|| CampaignLog::read(path)).transpose()?;
        Ok((Self { path: path.to_owned(), _locks: [own, runs] }, stored))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Stores the whole log, which also drops a torn last line.
    pub fn store(&self, log: &CampaignLog) -> Result<()> {
        self.store_manifest(log)?;
        self.replace(LOG_FILE, &log.records().map(line).collect::<Result<String>>()?)
    }

    pub fn store_manifest(&self, log: &CampaignLog) -> Result<()> {
        self.replace(MANIFEST_FILE, &(serde_json::to_string_pretty(&log.manifest)? + "\n"))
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

/// None if another process holds it for longer than `max_wait`.
fn lock(path: &Path, max_wait: Duration) -> Result<Option<File>> {
    let wait = || -> io::Result<_> {
        let file = File::options().create(true).append(true).open(path)?;
        let start = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Some(file)),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) if start.elapsed() > max_wait => return Ok(None),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(20)),
            }
        }
    };
    wait().with_context(|| format!("cannot lock {}", path.display()))
}
