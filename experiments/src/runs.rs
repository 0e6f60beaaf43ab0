//! A folder of scripted runs, made several at a time, for the commands that design their own.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use highwater_campaign::pool;
use highwater_history::Event;
use highwater_runner::interrupt::Interrupt;
use highwater_runner::run::run_in_child;
use highwater_runner::store::{JUNIT_FILE, RunFolder, SUMMARY_FILE, read_history};
use highwater_runner::{RunResult, Scenario};

const RUNS: &str = "runs";

pub struct RunLauncher {
    pub folder: RunFolder,
    jobs: usize,
    interrupt: Interrupt,
}

/// A run that ended with a verdict.
pub struct Observed {
    pub result: RunResult,
    /// For each `written` step, why the partition took no writes.
    pub refusals: Vec<Option<String>>,
    /// Every ISR was full when the first fault came.
    pub began_in_sync: bool,
}

impl RunLauncher {
    pub fn open(out: Option<&Path>, seed: u64, jobs: usize) -> Result<Self> {
        let folder = RunFolder::at_or_fresh(out, seed)?;
        for name in [RUNS, JUNIT_FILE, SUMMARY_FILE] {
            let shown = folder.path().display();
            ensure!(
                !folder.path().join(name).exists(),
                "{shown} already holds {name}, and nothing is ever overwritten; choose another --out"
            );
        }
        Ok(Self { folder, jobs, interrupt: Interrupt::on_signals()? })
    }

    pub fn was_interrupted(&self) -> bool {
        self.interrupt.was_raised()
    }

    /// A run's folder relative to [`Self::folder`], and as a whole path.
    pub fn place(&self, name: &str) -> (String, PathBuf) {
        let relative = format!("{RUNS}/{name}");
        let path = self.folder.path().join(&relative);
        (relative, path)
    }

    /// With a claim, that claim's experiment takes the place of the workload.
    pub fn run(&self, scenario: &Scenario, claim: Option<&str>, folder: &Path) -> Result<RunResult> {
        ensure!(!self.was_interrupted(), "it was interrupted");
        run_in_child(scenario, claim, folder, &|| self.was_interrupted())?.into_result()
    }

    pub fn observe(&self, scenario: &Scenario, folder: &Path) -> Result<Observed> {
        let result = self.run(scenario, None, folder)?;
        let (mut refusals, mut is_in_sync, mut began_in_sync) = (Vec::new(), true, None);
        read_history(folder, |entry| match entry.event {
            Event::WritesTried { refusal, .. } => refusals.push(refusal),
            Event::PartitionState(state) => is_in_sync = state.isr.len() == state.replicas.len(),
            Event::Fault { .. } => drop(began_in_sync.get_or_insert(is_in_sync)),
            _ => {}
        })?;
        Ok(Observed { result, refusals, began_in_sync: began_in_sync.unwrap_or(true) })
    }

    /// The results are in the order of the items.
    pub fn each<T: Sync, R: Send>(&self, items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
        pool::map(items, self.jobs, work)
    }
}
