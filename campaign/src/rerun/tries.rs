//! Runs of which only one will be kept.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use highwater_checker::RunResult;
use highwater_runner::run::run_in_child;
use highwater_runner::scenario::Scenario;
use highwater_runner::store::RunFolder;
use tempfile::TempDir;

pub struct Tries<'a> {
    /// Each try has a folder inside it, so that keeping one is a rename.
    pub out: &'a RunFolder,
    pub should_stop: &'a (dyn Fn() -> bool + Sync),
}

/// A finished run. Its folder goes when it is dropped.
pub struct Try {
    pub scenario: Scenario,
    pub result: RunResult,
    pub took: Duration,
    folder: TempDir,
}

impl Tries<'_> {
    /// The inner error says why this scenario was refused or died, and the outer one why none can be tried.
    pub fn run(&self, scenario: &Scenario) -> Result<Result<Try>> {
        let folder = tempfile::Builder::new().prefix(".try-").tempdir_in(self.out.path());
        let folder =
            folder.with_context(|| format!("cannot create a folder in {}", self.out.path().display()))?;
        let began = Instant::now();
        let judged = run_in_child(scenario, None, folder.path(), self.should_stop)?.into_result();
        Ok(judged.map(|result| Try { scenario: scenario.clone(), result, took: began.elapsed(), folder }))
    }
}

impl Try {
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Makes `out` this run's folder.
    pub fn keep(self, out: &RunFolder) -> Result<RunResult> {
        let moved = fs::read_dir(self.path()).and_then(|mut entries| {
            entries.try_for_each(|entry| {
                entry.and_then(|entry| fs::rename(entry.path(), out.path().join(entry.file_name())))
            })
        });
        moved.with_context(|| format!("cannot move the run into {}", out.path().display()))?;
        Ok(self.result)
    }
}
