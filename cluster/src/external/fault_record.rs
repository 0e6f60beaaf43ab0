//! A file for each fault that the user's commands may have in force, so that it is found after a SIGKILL.
//!
//! The run holds a lock on the file, which the kernel lifts however the run ends. A record names the file of commands
//! and holds none of their words, since those may be secret.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use highwater_history::{FaultKind, NodeId};
use highwater_sandbox::processes;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, geteuid};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

const EXTENSION: &str = "toml";
/// Of the file beside a record that is there while one of the fault's commands runs.
const RUNNING: &str = "running";
const POLL: Duration = Duration::from_millis(50);

#[derive(Serialize, Deserialize)]
pub struct Fault {
    pub kind: FaultKind,
    pub broker: NodeId,
    /// The host that the broker advertised, and its name under `[nodes]`.
    pub host: String,
    pub node: Option<String>,
    pub cluster_id: Option<String>,
    /// The bootstrap servers and the brokers, for when the fault keeps the cluster from telling its id.
    pub addresses: BTreeSet<String>,
    /// The file of `--fault-commands`.
    pub commands: PathBuf,
    pub timeout_ms: u64,
    /// Shows whether that file still has the same undo command.
    pub undo_digest: String,
}

pub struct FaultRecord {
    pub fault: Fault,
    pub path: PathBuf,
    /// None if a process that is still running holds it.
    lock: Option<File>,
}

/// Not the cache, which may be deleted at any time.
fn folder() -> Option<PathBuf> {
    let given = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(given.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("highwater/faults"))
}

/// A file in the folder that only this user can read. It becomes a record when it is renamed.
fn draft() -> Result<NamedTempFile> {
    let folder = folder().context("there is no home folder to record faults in; set XDG_STATE_HOME")?;
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    made.and_then(|()| NamedTempFile::new_in(&folder)).with_context(|| {
        format!("cannot record faults in {}; set XDG_STATE_HOME to a writable folder", folder.display())
    })
}

pub fn digest(words: &[String]) -> String {
    openssl::sha::sha256(words.join("\0").as_bytes()).iter().map(|byte| format!("{byte:02x}")).collect()
}

impl FaultRecord {
    pub fn check_writable() -> Result<()> {
        draft().map(drop)
    }

    /// When this returns, the record is safely on disk.
    pub fn create(fault: Fault) -> Result<Self> {
        let mut draft = draft()?;
        let name = format!("{:020}-{:08x}.{EXTENSION}", UNIX_EPOCH.elapsed()?.as_micros(), fastrand::u32(..));
        let path = draft.path().with_file_name(name);
        let write = || {
            draft.as_file().lock()?;
            draft.write_all(toml::to_string(&fault)?.as_bytes())?;
            draft.as_file().sync_all()?;
            let file = draft.persist(&path)?;
            File::open(path.with_file_name("."))?.sync_all()?;
            anyhow::Ok(file)
        };
        let lock = write().with_context(|| format!("cannot record the fault in {}", path.display()))?;
        Ok(Self { fault, path, lock: Some(lock) })
    }

    /// Those of every cluster, the latest first. None is locked by this process yet.
    pub fn all() -> Result<Vec<Self>> {
        let Some(folder) = folder() else { return Ok(Vec::new()) };
        let entries = match fs::read_dir(&folder).map_err(|error| (error.kind(), error)) {
            // No run of this user's can have written there.
            Err((ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::PermissionDenied, _)) => {
                return Ok(Vec::new());
            }
            listing => listing.map_err(|(_, error)| error).and_then(Iterator::collect::<io::Result<Vec<_>>>),
        };
        let entries = entries.with_context(|| format!("cannot list {}", folder.display()))?;
        let mut paths: Vec<_> = entries.iter().map(fs::DirEntry::path).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
        paths.sort();
        let read = |path: &PathBuf| {
            Self::read(path).with_context(|| {
                format!(
                    "cannot use {}, which records a fault; delete it once no fault is in force",
                    path.display()
                )
            })
        };
        paths.iter().rev().filter_map(|path| read(path).transpose()).collect()
    }

    /// None if it has just been deleted.
    fn read(path: &Path) -> Result<Option<Self>> {
        let Some(file) = unless_missing(File::open(path))? else { return Ok(None) };
        // It says which command to run.
        let metadata = file.metadata()?;
        ensure!(
            metadata.uid() == geteuid().as_raw() && metadata.mode() & 0o022 == 0,
            "another user can write to it"
        );
        let fault = toml::from_str(&io::read_to_string(file)?).context("it is damaged")?;
        Ok(Some(Self { fault, path: path.to_owned(), lock: None }))
    }

    /// Takes the lock, unless a running process holds it. None if the record has been deleted since it was read.
    pub fn claim(self) -> Result<Option<Self>> {
        let claim = || {
            let Some(file) = unless_missing(File::options().write(true).open(&self.path))? else {
                return Ok(None);
            };
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => Ok(Some(None)),
                Err(TryLockError::Error(error)) => Err(error),
                Ok(()) => Ok(self.path.try_exists()?.then_some(Some(file))),
            }
        };
        let lock = claim().with_context(|| format!("cannot lock {}", self.path.display()))?;
        Ok(lock.map(|lock| Self { lock, ..self }))
    }

    pub fn is_claimed(&self) -> bool {
        self.lock.is_some()
    }

    /// Call this once the fault is undone.
    pub fn delete(&self) -> Result<()> {
        let removal = unless_missing(fs::remove_file(&self.path));
        removal.map(drop).with_context(|| format!("cannot delete {}", self.path.display()))
    }

    /// Call this before starting one of the fault's commands.
    pub fn note_running(&self) -> Result<RunningNote> {
        let path = self.path.with_extension(RUNNING);
        let file = File::create(&path).with_context(|| format!("cannot create {}", path.display()))?;
        Ok(RunningNote { path, file })
    }

    /// A command outlives a run that is killed, and could apply its fault after the undo. It gets the rest of its time, as
    /// the run would have given it, and is then killed.
    pub async fn outwait_command(&self, tell: &dyn Fn(&str)) -> Result<()> {
        let path = self.path.with_extension(RUNNING);
        let Some(note) = unless_missing(fs::read_to_string(&path))? else { return Ok(()) };
        let began = path.metadata()?.modified()?.min(SystemTime::now());
        let deadline = began + Duration::from_millis(self.fault.timeout_ms);
        let process =
            note.split_once(' ').and_then(|(id, start)| Some((Pid::from_raw(id.parse().ok()?), start)));
        // The run died just as it started the command, if the note is empty. Only time then shows that it is over.
        let is_running = || match process {
            Some((id, start)) => io::Result::Ok(processes::start_of(id)?.as_deref() == Some(start)),
            None => Ok(SystemTime::now() < deadline),
        };
        if is_running()? {
            let until = humantime::format_rfc3339_seconds(deadline);
            tell(&format!(
                "Waiting for a {} command of a killed run to end, at most until {until}",
                self.fault.kind
            ));
        }
        while is_running()? {
            if let Some((id, _)) = process.filter(|_| SystemTime::now() >= deadline) {
                killpg(id, Signal::SIGKILL)
                    .with_context(|| format!("its command still runs, as process {id}"))?;
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(fs::remove_file(&path)?)
    }
}

/// Dropping it says that the command has ended.
pub struct RunningNote {
    path: PathBuf,
    file: File,
}

impl RunningNote {
    /// `id` leads the command's process group.
    pub fn name(&mut self, id: Pid) -> io::Result<()> {
        let start = processes::start_of(id)?.unwrap_or_default();
        self.file.write_all(format!("{id} {start}").as_bytes())
    }
}

impl Drop for RunningNote {
    fn drop(&mut self) {
        // A note that is left behind is harmless, since its process is gone.
        let _ = fs::remove_file(&self.path);
    }
}

fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
