//! Tells whether a scenario reproduces the finding, with as many tries as the time allows.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::Result;
use highwater_checker::RunResult;

use crate::finding::FindingName;
use crate::parallel;
use crate::rerun::{Tries, Try};
use crate::scenario::Scenario;
use crate::target::{BUNDLED, SIMULATOR, is_external};

/// Time is shared out as if this many more candidates were to come.
const CANDIDATES_AHEAD: f64 = 15.0;

#[derive(Clone, Copy)]
pub struct Effort {
    pub jobs: usize,
    pub time_limit: Duration,
    /// The most tries that one candidate gets.
    pub tries: usize,
}

impl Effort {
    pub fn for_target(target: &str) -> Self {
        let cores = parallel::cores();
        let (jobs, seconds, tries) = match target {
            SIMULATOR => (cores, 25, 12),
            // It mostly waits.
            BUNDLED => (cores * 2, 4 * 60, 5),
            // Its runs would meet each other's faults.
            _ if is_external(target) => (1, 30 * 60, 3),
            _ => (cores.div_ceil(2), 30 * 60, 3),
        };
        Self { jobs: jobs.min(16), time_limit: Duration::from_secs(seconds), tries }
    }
}

/// How often a candidate has to show the finding.
#[derive(Clone, Copy, PartialEq)]
pub enum Standard {
    EveryTime,
    Once,
}

pub struct Lab<'a> {
    tries: &'a Tries<'a>,
    pub effort: Effort,
    pub wanted: FindingName,
    /// Otherwise a run whose steps timed out is no reproduction, whatever it found.
    accepts_unfinished: bool,
    began: Instant,
    runs: Cell<u64>,
}

impl<'a> Lab<'a> {
    pub fn new(tries: &'a Tries, effort: Effort, wanted: FindingName, original: &RunResult) -> Self {
        let accepts_unfinished = !original.inconclusive.is_empty();
        Self { tries, effort, wanted, accepts_unfinished, began: Instant::now(), runs: Cell::new(0) }
    }

    pub fn runs(&self) -> u64 {
        self.runs.get()
    }

    /// Whether less than this share of the time limit has passed, and nobody has asked to stop.
    pub fn is_within(&self, share: f64) -> bool {
        self.began.elapsed() < self.effort.time_limit.mul_f64(share) && !(self.tries.should_stop)()
    }

    /// The first candidate that meets the standard, with its index and a failing run of it. No batch starts once
    /// `share` of the time has passed.
    pub fn first_to_reproduce(
        &self,
        candidates: &[Scenario],
        standard: Standard,
        share: f64,
    ) -> Result<Option<(usize, Try)>> {
        let batches = candidates.chunks(self.effort.jobs).take_while(|_| self.is_within(share));
        for (number, batch) in batches.enumerate() {
            for (index, first) in (number * self.effort.jobs..).zip(self.run_all(batch)?) {
                let Some(first) = first else { continue };
                let failing = match (standard, self.reproduces(&first)) {
                    (Standard::Once, true) => Some(first),
                    (Standard::Once, false) => self.repeat_until(&first, true)?,
                    (Standard::EveryTime, true) => self.is_steady(&first)?.then_some(first),
                    (Standard::EveryTime, false) => None,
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
        for batch in candidates.chunks(self.effort.jobs).take_while(|_| self.is_within(share)) {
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
        let fresh = repeats(scenario, self.effort.tries + count).split_off(self.effort.tries);
        for batch in fresh.chunks(self.effort.jobs).take_while(|_| self.is_within(1.0)) {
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
        for batch in repeats.chunks(self.effort.jobs).take_while(|_| self.is_within(1.0)) {
            let mut finished = self.run_all(batch)?.into_iter().flatten();
            if let Some(done) = finished.find(|done| self.reproduces(done) == shows) {
                return Ok(Some(done));
            }
        }
        Ok(None)
    }

    fn tries_affordable(&self, each: Duration) -> usize {
        let left = self.effort.time_limit.saturating_sub(self.began.elapsed());
        let batches = left.as_secs_f64() / each.as_secs_f64() / CANDIDATES_AHEAD;
        ((batches * self.effort.jobs as f64) as usize).clamp(1, self.effort.tries)
    }

    fn reproduces(&self, done: &Try) -> bool {
        self.wanted.find_in(&done.result).is_some()
            && (self.accepts_unfinished || done.result.inconclusive.is_empty())
    }

    /// None for a scenario that was refused, as an unsound edit is, or that was cut short.
    fn run_all(&self, batch: &[Scenario]) -> Result<Vec<Option<Try>>> {
        self.runs.set(self.runs.get() + batch.len() as u64);
        let tries = self.tries;
        let ended = parallel::map(batch, batch.len(), |scenario| tries.run(scenario));
        ended.into_iter().map(|done| Ok(done?.ok().filter(|done| !done.result.interrupted))).collect()
    }
}

/// Real processes differ from try to try by themselves, and the simulator only with the seed.
fn repeats(scenario: &Scenario, count: usize) -> Vec<Scenario> {
    let step = u64::from(scenario.is_simulated());
    let seed = scenario.seed.unwrap_or_default();
    (1..=count as u64).map(|number| scenario.with_seed(seed + number * step)).collect()
}
