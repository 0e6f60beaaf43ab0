//! Tells whether a scenario reproduces the finding, with as many tries as the time allows.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::Result;
use highwater_checker::RunResult;
use highwater_runner::{Scenario, TargetSpec};

use crate::finding::FindingName;
use crate::pool;
use crate::rerun::{Tries, Try};

/// Time is shared out as if this many more candidates were to come.
const CANDIDATES_AHEAD: f64 = 15.0;

#[derive(Clone, Copy)]
pub struct Budget {
    pub jobs: usize,
    pub time_limit: Duration,
    /// The most tries that one candidate gets.
    pub tries: usize,
}

impl Budget {
    pub fn for_target(target: &TargetSpec) -> Self {
        let cores = pool::cores();
        let (jobs, seconds, tries) = match target {
            _ if target.is_simulated() => (cores, 25, 12),
            // It mostly waits.
            _ if target.runs_bundled_broker() => (cores * 2, 4 * 60, 5),
            // Its runs would meet each other's faults.
            _ if target.is_external() => (1, 30 * 60, 3),
            _ => (cores.div_ceil(2), 30 * 60, 3),
        };
        Self { jobs: jobs.min(16), time_limit: Duration::from_secs(seconds), tries }
    }
}

/// How often a candidate has to show the finding.
#[derive(Clone, Copy, PartialEq)]
pub enum Steadiness {
    EveryTime,
    Once,
}

pub struct Reproducer<'a> {
    tries: &'a Tries<'a>,
    pub budget: Budget,
    pub wanted: FindingName,
    /// Otherwise a run whose steps timed out is no reproduction, whatever it found.
    accepts_unfinished: bool,
    began: Instant,
    runs: Cell<u64>,
}

impl<'a> Reproducer<'a> {
    pub fn new(tries: &'a Tries, budget: Budget, wanted: FindingName, original: &RunResult) -> Self {
        let accepts_unfinished = !original.inconclusive.is_empty();
        Self { tries, budget, wanted, accepts_unfinished, began: Instant::now(), runs: Cell::new(0) }
    }

    pub fn runs(&self) -> u64 {
        self.runs.get()
    }

    /// Whether less than this share of the time limit has passed, and nobody has asked to stop.
    pub fn is_within(&self, share: f64) -> bool {
        self.began.elapsed() < self.budget.time_limit.mul_f64(share) && !(self.tries.should_stop)()
    }

    /// The first candidate that meets the steadiness, with its index and a failing run of it. No batch starts once
    /// `share` of the time has passed.
    pub fn first_to_reproduce(
        &self,
        candidates: &[Scenario],
        steadiness: Steadiness,
        share: f64,
    ) -> Result<Option<(usize, Try)>> {
        let batches = candidates.chunks(self.budget.jobs).take_while(|_| self.is_within(share));
        for (number, batch) in batches.enumerate() {
            for (index, first) in (number * self.budget.jobs..).zip(self.run_all(batch)?) {
                let Some(first) = first else { continue };
                let failing = match (steadiness, self.reproduces(&first)) {
                    (Steadiness::Once, true) => Some(first),
                    (Steadiness::Once, false) => self.repeat_until(&first, true)?,
                    (Steadiness::EveryTime, true) => self.is_steady(&first)?.then_some(first),
                    (Steadiness::EveryTime, false) => None,
                };
                if let Some(failing) = failing {
                    return Ok(Some((index, failing)));
                }
            }
        }
        Ok(None)
    }

    /// Tries each candidate once, and returns the runs that showed the finding.
    pub fn survey(&self, candidates: &[Scenario], share: f64) -> Result<Vec<Try>> {
        let mut failing = Vec::new();
        for batch in candidates.chunks(self.budget.jobs).take_while(|_| self.is_within(share)) {
            failing.extend(self.run_all(batch)?.into_iter().flatten().filter(|done| self.reproduces(done)));
        }
        Ok(failing)
    }

    /// Whether a scenario that has just failed also does on each further try.
    pub fn is_steady(&self, failing: &Try) -> Result<bool> {
        Ok(self.repeat_until(failing, false)?.is_none())
    }

    /// Of up to `count` fresh tries, how many showed the finding and how many were finished.
    pub fn measure(&self, scenario: &Scenario, count: usize) -> Result<(usize, usize)> {
        let (mut failed, mut finished) = (0, 0);
        // Seeds that the search has not chosen for.
        let fresh = repeats(scenario, self.budget.tries + count).split_off(self.budget.tries);
        for batch in fresh.chunks(self.budget.jobs).take_while(|_| self.is_within(1.0)) {
            for done in self.run_all(batch)?.into_iter().flatten() {
                finished += 1;
                failed += usize::from(self.reproduces(&done));
            }
        }
        Ok((failed, finished))
    }

    /// The first further try that shows the finding, or that does not.
    fn repeat_until(&self, first: &Try, shows: bool) -> Result<Option<Try>> {
        let repeats = repeats(&first.scenario, self.tries_affordable(first.took) - 1);
        for batch in repeats.chunks(self.budget.jobs).take_while(|_| self.is_within(1.0)) {
            let mut finished = self.run_all(batch)?.into_iter().flatten();
            if let Some(done) = finished.find(|done| self.reproduces(done) == shows) {
                return Ok(Some(done));
            }
        }
        Ok(None)
    }

    fn tries_affordable(&self, each: Duration) -> usize {
        let left = self.budget.time_limit.saturating_sub(self.began.elapsed());
        let batches = left.as_secs_f64() / each.as_secs_f64() / CANDIDATES_AHEAD;
        ((batches * self.budget.jobs as f64) as usize).clamp(1, self.budget.tries)
    }

    fn reproduces(&self, done: &Try) -> bool {
        self.wanted.find_in(&done.result).is_some()
            && (self.accepts_unfinished || done.result.inconclusive.is_empty())
    }

    /// None for a scenario that was refused, as an unsound edit is, or that was cut short.
    fn run_all(&self, batch: &[Scenario]) -> Result<Vec<Option<Try>>> {
        self.runs.set(self.runs.get() + batch.len() as u64);
        let tries = self.tries;
        let ended = pool::map(batch, batch.len(), |scenario| tries.run(scenario));
        ended.into_iter().map(|done| Ok(done?.ok().filter(|done| !done.result.interrupted))).collect()
    }
}

/// Real processes differ from try to try by themselves, and the simulator only with the seed.
fn repeats(scenario: &Scenario, count: usize) -> Vec<Scenario> {
    let step = u64::from(scenario.target().is_simulated());
    let seed = scenario.seed.unwrap_or_default();
    (1..=count as u64).map(|number| scenario.with_seed(seed + number * step)).collect()
}
