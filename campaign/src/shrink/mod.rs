//! Cuts a failing run down while the same finding recurs.

mod reductions;
mod reproducer;
mod search;
mod steps;
mod summary;
mod suspect;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use highwater_nemesis::Length;
use highwater_runner::interrupt::Interrupt;
use highwater_runner::store::{RunFolder, SCENARIO_FILE};
use highwater_runner::{RunResult, Scenario, note};

use reproducer::{Budget, Reproducer};
use search::search;
pub use summary::ShrinkSummary;

use crate::FindingName;
use crate::rerun::{StoredRun, Tries};

/// A search that is known to be possible on this machine.
pub struct Shrink {
    /// The stored faults as steps.
    pub script: Scenario,
    pub seed: u64,
    stored: StoredRun,
    wanted: FindingName,
    budget: Budget,
}

impl Shrink {
    /// Without a `finding`, it keeps the run's first violation. The other defaults depend on the target.
    pub fn new(
        stored: StoredRun,
        changes: &Scenario,
        finding: Option<FindingName>,
        jobs: Option<usize>,
        time_limit: Option<Duration>,
    ) -> Result<Self> {
        let shown = stored.folder.display();
        let wanted = FindingName::of_violations(&stored.result, finding)?.first().copied();
        let wanted =
            wanted.with_context(|| format!("{shown} has no violation, so there is nothing to shrink"))?;
        ensure!(
            !stored.lacks_its_steps(),
            "{shown} does not hold the steps that its random faults took; replay it, and shrink the replay"
        );
        let script = stored.script(changes)?;
        let seed = script.plan()?.header().seed;
        script.check_jobs(jobs.unwrap_or(1))?;
        let usual = Budget::for_target(script.target());
        // Copies of a service would share its ports and its database.
        let jobs = jobs.unwrap_or(if script.app.is_some() { 1 } else { usual.jobs });
        let budget = Budget { jobs, time_limit: time_limit.unwrap_or(usual.time_limit), ..usual };
        Ok(Self { script, seed, stored, wanted, budget })
    }

    /// Leaves the smallest failing run in `out`. None if the finding never recurred.
    pub fn run(&self, out: &RunFolder, interrupt: &Interrupt) -> Result<Option<(RunResult, ShrinkSummary)>> {
        let (Self { stored, wanted, budget, .. }, began) = (self, Instant::now());
        let tries =
            Tries { out, should_stop: &|| interrupt.was_raised() || began.elapsed() >= budget.time_limit };
        let reproducer = Reproducer::new(&tries, *budget, *wanted, &stored.result);
        let suspect = suspect::suspect_fault(stored, *wanted);
        let Some((run, summary)) = search(&reproducer, &self.script.with_seed(self.seed), suspect)? else {
            let took = Length(Duration::from_secs(began.elapsed().as_secs()));
            note!(
                "error: {wanted} did not recur in {} runs and {took}, so nothing was shrunk",
                reproducer.runs()
            );
            // It stays if the user had put anything in it.
            let _ = std::fs::remove_dir(out.path());
            return Ok(None);
        };
        // The run's own copy spells out every default, and this one is to be read.
        std::fs::write(run.path().join(SCENARIO_FILE), run.scenario.to_toml()?)?;
        Ok(Some((run.keep(out)?, summary)))
    }
}
