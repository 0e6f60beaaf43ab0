//! Applies a stored run's faults again, until its finding recurs.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::Result;
use highwater_checker::{RunResult, Verdict};
use highwater_runner::interrupt::Interrupt;
use highwater_runner::stderr::row;
use highwater_runner::store::{HISTORY_FILE, PLAN_FILE, RunFolder};
use highwater_runner::{Scenario, note};
use serde::Serialize;

use super::{StoredRun, Tries, Try};
use crate::FindingName;

/// A replay that is known to be possible on this machine.
pub struct Replay {
    /// The stored faults as steps.
    pub script: Scenario,
    pub seed: u64,
    stored: StoredRun,
    wanted: Vec<FindingName>,
    /// The scenario that the run started from, if that should write the same history again.
    original: Option<Scenario>,
}

/// What `--json` adds to the result of the try that decides.
#[derive(Default, Serialize)]
pub struct ReplaySummary {
    tries: u32,
    wanted: Vec<FindingName>,
    recurred: Vec<FindingName>,
    /// The history is the stored one, byte for byte.
    exact: bool,
    /// A campaign keeps neither the history nor the steps of a run that passed.
    #[serde(skip)]
    from_seed_alone: bool,
    folder: PathBuf,
}

impl Replay {
    /// Without a `finding`, it looks for any of the run's violations.
    pub fn new(stored: StoredRun, changes: &Scenario, finding: Option<FindingName>) -> Result<Self> {
        let wanted = FindingName::of_violations(&stored.result, finding)?;
        let script = stored.script(changes)?;
        let seed = script.plan()?.header().seed;
        // Its seed does not say where a run was interrupted, but its steps do.
        let repeats = script.target().is_simulated() && !stored.result.interrupted;
        Ok(Self { original: stored.unchanged(changes)?.filter(|_| repeats), script, seed, stored, wanted })
    }

    /// Leaves the try that decides in `out`. None if it was interrupted before any ended.
    pub fn run(
        self,
        most_tries: usize,
        out: &RunFolder,
        interrupt: &Interrupt,
    ) -> Result<Option<(RunResult, ReplaySummary)>> {
        let Self { script, seed, stored, wanted, original } = self;
        let simulated = script.target().is_simulated();
        if !simulated {
            note!("note: real processes repeat the schedule of faults, not its exact timing");
        }
        let tries = Tries { out, should_stop: &|| interrupt.was_raised() };
        let mut summary = ReplaySummary { wanted, folder: out.path().to_owned(), ..ReplaySummary::default() };
        let mut decisive: Option<Try> = None;
        // A simulated run on its own seed comes out the same each time, and on another it is another run.
        let count = if simulated && stored.result.simulated { 1 } else { most_tries };
        let scripts = (seed..).take(count).map(|next| script.with_seed(if simulated { next } else { seed }));
        for (scenario, is_original) in
            original.into_iter().map(|it| (it, true)).chain(scripts.map(|it| (it, false)))
        {
            let done = match tries.run(&scenario)? {
                Ok(done) => done,
                Err(_) if interrupt.was_raised() => break,
                Err(error) => return Err(error),
            };
            summary.from_seed_alone = is_original
                && ![HISTORY_FILE, PLAN_FILE].iter().any(|name| stored.folder.join(name).exists());
            if is_original && !summary.from_seed_alone {
                summary.exact = same_history(&stored.folder, done.path());
                if !summary.exact {
                    note!(
                        "note: this build does not write the stored history from its seed, so the steps are applied"
                    );
                    continue;
                }
            }
            summary.tries += 1;
            summary.recurred =
                summary.wanted.iter().copied().filter(|it| it.find_in(&done.result).is_some()).collect();
            row(&format!("Try {}", summary.tries), done.result.verdict);
            let settled = is_original || !summary.recurred.is_empty();
            if settled || decisive.as_ref().is_none_or(|so_far| weight(&done.result) > weight(&so_far.result))
            {
                decisive = Some(done);
            }
            if settled || interrupt.was_raised() {
                break;
            }
        }
        decisive.map(|done| Ok((done.keep(out)?, summary))).transpose()
    }
}

/// Of tries without the finding, the one that says most is kept.
fn weight(result: &RunResult) -> u8 {
    match result.verdict {
        Verdict::Violation => 2,
        Verdict::Pass => 1,
        Verdict::Inconclusive => 0,
    }
}

fn same_history(one: &Path, other: &Path) -> bool {
    let open = |folder: &Path| {
        let file = File::open(folder.join(HISTORY_FILE)).ok()?;
        Some((file.metadata().ok()?.len(), BufReader::new(file).lines().map_while(Result::ok)))
    };
    // Equal sizes also bound the length of a line.
    open(one)
        .zip(open(other))
        .is_some_and(|((size, lines), (other_size, others))| size == other_size && lines.eq(others))
}

impl ReplaySummary {
    /// In a sentence or two.
    pub fn describe(&self, result: &RunResult) -> String {
        let tries = if self.tries == 1 { "1 try".to_owned() } else { format!("{} tries", self.tries) };
        let outcome = if !self.recurred.is_empty() {
            format!("{} recurred on try {}.", FindingName::list(&self.recurred), self.tries)
        } else if self.wanted.is_empty() {
            "The stored run had no violation to look for.".to_owned()
        } else {
            let instead =
                if result.verdict == Verdict::Violation { ", but another violation came" } else { "" };
            format!("{} did not recur in {tries}{instead}.", FindingName::list(&self.wanted))
        };
        let fidelity = match (self.exact, result.simulated) {
            (true, _) => "The history is the stored one, byte for byte.",
            _ if self.from_seed_alone => {
                "The run kept no history to compare with, and was made again from its seed."
            }
            (false, true) => "The stored faults were applied in order, to the same roles.",
            (false, false) => "Real processes repeat the schedule of faults, not its exact timing.",
        };
        format!("{outcome} {fidelity}")
    }
}
