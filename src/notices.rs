//! What a run tells on stderr beside its result, which holds only what the checker found in the history.

use std::path::Path;

use anyhow::Result;
use highwater_broker::BUGS;
use highwater_history::Event;
use highwater_nemesis::{Condition, Step};
use highwater_runner::stderr::{row, say};
use highwater_runner::store::read_history;
use highwater_runner::{Scenario, Workload};

/// Nobody should take a planted bug for a real one, or its absence under another workload for a miss.
pub fn tell_bug(scenario: &Scenario) {
    if let Some(bug) = BUGS.iter().find(|bug| scenario.bug.as_deref() == Some(bug.name)) {
        let elsewhere = (bug.workload != scenario.given_workload().unwrap_or(Workload::Log).name())
            .then(|| format!("; --workload {} is the one that exposes it", bug.workload));
        row("Bug", format!("{} is planted in the broker{}", bug.name, elsewhere.unwrap_or_default()));
    }
}

/// What each `written` step found.
pub fn tell_writes(steps: &[Step], folder: &Path) -> Result<()> {
    let is_written =
        |step: &Step| matches!(step, Step::Until(until) if until.condition == Condition::Written);
    if !steps.iter().any(is_written) {
        return Ok(());
    }
    read_history(folder, |entry| {
        if let Event::WritesTried { partition, refusal } = entry.event {
            let outcome = refusal.map_or("are taken".to_owned(), |reason| format!("stop: {reason}"));
            say("Writes", &format!("at {:.2}s, to partition {partition}, {outcome}", entry.t as f64 / 1e9));
        }
    })
}
