//! The folder that holds a run's scenario, history, result, page and logs.

use std::fs::{self, File};
use std::io::{BufReader, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use highwater_history::{Entry, Header, Reader};
use serde::Serialize;

pub const HISTORY_FILE: &str = "history.jsonl";
pub const JUNIT_FILE: &str = "junit.xml";
pub const LEDGER_FILE: &str = "ledger.txt";
pub const PAGE_FILE: &str = "report.html";
pub const PLAN_FILE: &str = "plan.toml";
pub const RESULT_FILE: &str = "result.json";
pub const SCENARIO_FILE: &str = "scenario.toml";
pub const SUMMARY_FILE: &str = "summary.md";
const DEFAULT_PARENT: &str = "results/runs";
/// What a run writes beside its settings and its result.
pub const BULK_NAMES: &[&str] = &[HISTORY_FILE, LEDGER_FILE, PLAN_FILE, PAGE_FILE, "logs", "nodes"];

pub struct RunFolder(PathBuf);

impl RunFolder {
    pub fn at(path: &Path) -> Result<Self> {
        let mut own_names = BULK_NAMES.iter().chain(&[SCENARIO_FILE, RESULT_FILE]);
        if let Some(name) = own_names.find(|name| path.join(name).exists()) {
            bail!(
                "{} already holds {name}, and a run never overwrites anything; choose another --out",
                path.display()
            );
        }
        fs::create_dir_all(path).with_context(|| format!("cannot create {}", path.display()))?;
        Ok(Self(path.to_owned()))
    }

    /// The one that `--out` names, if it is given.
    pub fn at_or_fresh(out: Option<&Path>, seed: u64) -> Result<Self> {
        out.map_or_else(|| Self::fresh(seed), Self::at)
    }

    /// A new folder under `results/runs`, named for the time and the seed.
    pub fn fresh(seed: u64) -> Result<Self> {
        let advice = || format!("cannot create a folder under {DEFAULT_PARENT}; choose one with --out");
        fs::create_dir_all(DEFAULT_PARENT).with_context(advice)?;
        let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(['-', ':'], "");
        let mut name = format!("{time}-seed-{seed}");
        for copy in 2.. {
            match fs::create_dir(Path::new(DEFAULT_PARENT).join(&name)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    name = format!("{time}-seed-{seed}-{copy}")
                }
                created => {
                    created.with_context(advice)?;
                    break;
                }
            }
        }
        Ok(Self(Path::new(DEFAULT_PARENT).join(name)))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Fails if it exists, so that two runs cannot share a folder.
    pub fn create(&self, name: &str) -> Result<File> {
        let path = self.0.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&self.0))
            .and_then(|()| File::create_new(&path))
            .with_context(|| format!("cannot create {}", path.display()))
    }

    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        let written = self.create(name)?.write_all(text.as_bytes());
        written.with_context(|| format!("cannot write {}", self.0.join(name).display()))
    }

    /// For what the verdict does not depend on: it is given even if it cannot be stored.
    pub fn write_or_warn(&self, name: &str, text: &str) {
        if let Err(error) = self.write(name, text) {
            note!("warning: {error:#}");
        }
    }
}

/// The history in a run's folder.
pub fn open_history(folder: &Path) -> Result<(Header, Reader<BufReader<File>>)> {
    let path = folder.join(HISTORY_FILE);
    let open = || anyhow::Ok(Reader::new(BufReader::with_capacity(256 << 10, File::open(&path)?))?);
    open().with_context(|| format!("cannot read {}", path.display()))
}

pub fn read_history(folder: &Path, mut take: impl FnMut(Entry)) -> Result<()> {
    Ok(open_history(folder)?.1.try_for_each(|entry| entry.map(&mut take))?)
}

/// As results are stored and printed.
pub fn to_json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

/// A reader sees the old file or the new one, never part of either.
pub fn replace_file(path: &Path, text: &str) -> Result<()> {
    let partial = path.with_file_name(format!(".{}.partial", path.file_name().unwrap_or_default().display()));
    // One that was left behind may be a link to anywhere.
    let _ = fs::remove_file(&partial);
    let written = File::create_new(&partial).and_then(|mut file| file.write_all(text.as_bytes()));
    written
        .and_then(|()| fs::rename(&partial, path))
        .inspect_err(|_| drop(fs::remove_file(&partial)))
        .with_context(|| format!("cannot write {}", path.display()))
}
