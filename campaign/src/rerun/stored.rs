//! A run folder, opened in order to make its run again.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use highwater_checker::RunResult;
use highwater_runner::note;
use highwater_runner::scenario::{SandboxMode, Scenario, trust};
use highwater_runner::store::{CheckOptions, check_path};
use highwater_runner::store::{HISTORY_FILE, PLAN_FILE, RESULT_FILE, SCENARIO_FILE};

use super::portable;

pub struct StoredRun {
    pub folder: PathBuf,
    pub result: RunResult,
    /// As it was started. On `sim` it gives the same history again.
    pub scenario: Scenario,
    /// The same, with the steps that its random faults took.
    plan: Option<Scenario>,
}

impl StoredRun {
    /// Takes a run folder or any file in it.
    pub fn open(path: &Path) -> Result<Self> {
        ensure!(path.exists(), "{} does not exist", path.display());
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let folder = if path.is_dir() { path } else { parent };
        ensure!(
            folder.join(SCENARIO_FILE).is_file(),
            "{} holds no {SCENARIO_FILE}, so it is not a run folder. For a campaign, give the folder of one of its runs",
            folder.display()
        );
        let plan = folder.join(PLAN_FILE);
        Ok(Self {
            folder: folder.to_owned(),
            result: read_result(folder)?,
            scenario: Scenario::load(folder.join(SCENARIO_FILE))?,
            plan: plan.is_file().then(|| Scenario::load(&plan)).transpose()?,
        })
    }

    /// Random faults that left no plan, because the run was killed, have to come from the seed again.
    pub fn lacks_its_steps(&self) -> bool {
        self.plan.is_none() && self.scenario.faults.as_ref().is_some_and(|faults| !faults.0.is_empty())
    }

    /// The stored faults, with the flags that `changes` stands for. What cannot be carried over is said on stderr.
    pub fn script(&self, changes: &Scenario) -> Result<Scenario> {
        let mut notes = Vec::new();
        let script = self.adapt(self.plan.as_ref().unwrap_or(&self.scenario), changes, &mut notes)?;
        notes.iter().for_each(|note| note!("note: {note}"));
        Ok(script)
    }

    /// The scenario that the run started from, if the changes leave it as it is.
    pub fn unchanged(&self, changes: &Scenario) -> Result<Option<Scenario>> {
        let changed = self.adapt(&self.scenario, changes, &mut Vec::new())?;
        Ok((changed == self.scenario).then_some(changed))
    }

    fn adapt(&self, stored: &Scenario, changes: &Scenario, notes: &mut Vec<String>) -> Result<Scenario> {
        let mut scenario = match &changes.target {
            Some(target) if stored.target.as_ref() != Some(target) => {
                portable::move_to(stored, target, notes)?
            }
            _ => stored.clone(),
        };
        // That the run had the sandbox is no reason to refuse a machine without one.
        scenario.sandbox.take_if(|mode| *mode == SandboxMode::On);
        scenario = scenario.overlaid(changes);
        scenario.resolve_bug_none();
        scenario
            .check_nothing_is_withheld()
            .with_context(|| format!("cannot run {}", self.folder.display()))?;
        trust::check_folder(&scenario, changes)
            .with_context(|| format!("will not run {}", self.folder.display()))?;
        Ok(scenario)
    }
}

/// A run that was killed has no result, but its history may still show a violation.
fn read_result(folder: &Path) -> Result<RunResult> {
    let path = folder.join(RESULT_FILE);
    if !path.exists() {
        return check_path(&folder.join(HISTORY_FILE), &CheckOptions::default());
    }
    let read =
        || anyhow::Ok(serde_json::from_str(std::fs::read_to_string(&path)?.trim_start_matches('\u{feff}'))?);
    read().with_context(|| format!("cannot read {}", path.display()))
}
