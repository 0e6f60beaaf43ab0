//! Whether the command met the cluster and the faults that were asked for.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use highwater_history::{Event, FaultKind};
use highwater_runner::store::read_history;

#[derive(Default)]
pub struct Served {
    /// Those that took effect while the command ran.
    faults: BTreeMap<FaultKind, u64>,
    errors: Vec<String>,
}

impl Served {
    /// `ended` is when the command did, on the history's clock. None if the cluster ended first.
    pub fn read(folder: &Path, ended: Option<Duration>) -> Result<Self> {
        let (mut served, mut kinds) = (Self::default(), BTreeMap::new());
        read_history(folder, |entry| match entry.event {
            _ if ended.is_some_and(|ended| Duration::from_nanos(entry.t) > ended) => {}
            Event::Fault { id, kind, .. } => drop(kinds.insert(id, kind)),
            Event::FaultEffect { id, .. } => {
                if let Some(kind) = kinds.remove(&id) {
                    *served.faults.entry(kind).or_default() += 1;
                }
            }
            Event::HarnessError { error } => served.errors.push(error),
            Event::StepFailed { step, problem } => served.errors.push(format!("{step} {problem}")),
            _ => {}
        })?;
        if ended.is_none() {
            served.errors.push("the cluster ended before the command did".to_owned());
        }
        Ok(served)
    }

    pub fn conclude(mut self, asked: &[FaultKind]) -> ExitCode {
        let faults: Vec<_> = self.faults.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
        if !faults.is_empty() {
            note!("highwater: applied {}", faults.join(", "));
            for kind in asked.iter().filter(|kind| !self.faults.contains_key(kind)) {
                note!("warning: no {kind} fault took effect before the command ended");
            }
        } else if !asked.is_empty() {
            self.errors.push("none of the faults took effect before the command ended".to_owned());
        }
        self.errors.iter().for_each(|error| note!("error: {error}"));
        if self.errors.is_empty() {
            ExitCode::SUCCESS
        } else {
            ExitCode::from(highwater_runner::EXIT_INCONCLUSIVE)
        }
    }
}
