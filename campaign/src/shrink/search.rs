//! The search for the smallest scenario that still fails.
//!
//! Each accepted reduction can make a failure rarer, until the regression test is of no use. So while some scenario
//! fails every time, only reductions that also do are taken, and the outcome is measured on fresh tries.

use std::cmp::Reverse;

use anyhow::Result;
use highwater_nemesis::Step;
use highwater_runner::scenario::Scenario;
use highwater_runner::stderr::row;

use super::reductions::{self, excerpts};
use super::reproducer::{Reproducer, Steadiness};
use super::steps::{count_faults, tidy};
use super::summary::ShrinkSummary;
use crate::rerun::Try;

/// The shares of the time limit by which each stage ends. The rest is for measuring the outcome.
const EXCERPTS_SHARE: f64 = 0.3;
const REDUCTIONS_SHARE: f64 = 0.75;
const MEASURING_TRIES: usize = 12;

/// The smallest failing run. None if the finding never recurred.
pub fn search(
    reproducer: &Reproducer,
    original: &Scenario,
    suspect: usize,
) -> Result<Option<(Try, ShrinkSummary)>> {
    let steps = original.steps()?;
    let Some((first, steadiness)) = first_reproduction(reproducer, original, &steps, suspect)? else {
        return Ok(None);
    };
    let mut search = Search { reproducer, steadiness, smallest: first, larger: Vec::new() };
    search.show_progress()?;
    while search.reduce_every_way()? {}
    let complete = reproducer.is_within(REDUCTIONS_SHARE);
    let (failed, tries) = search.settle()?;
    let run = search.smallest;
    let summary = ShrinkSummary {
        finding: reproducer.wanted,
        faults_before: count_faults(&steps),
        faults: count_faults(&run.scenario.steps()?),
        runs: reproducer.runs(),
        failed,
        tries,
        complete,
        simulated: run.result.simulated,
    };
    Ok(Some((run, summary)))
}

/// Excerpts come before the whole plan, which may take an hour.
fn first_reproduction(
    reproducer: &Reproducer,
    original: &Scenario,
    steps: &[Step],
    suspect: usize,
) -> Result<Option<(Try, Steadiness)>> {
    let excerpts = excerpts(original, steps, suspect);
    let mut flaky = None;
    for group in excerpts.chunks(reproducer.budget.jobs * reproducer.budget.tries) {
        let mut failing = reproducer.survey(group, EXCERPTS_SHARE)?;
        // One that only just fails could not be cut down much further.
        failing.sort_by_key(|done| {
            let anomalies = reproducer.wanted.find_in(&done.result).map(|finding| finding.count);
            (done.result.faults.values().sum::<u64>(), Reverse(anomalies))
        });
        for done in failing {
            if reproducer.is_steady(&done)? {
                return Ok(Some((done, Steadiness::EveryTime)));
            }
            flaky.get_or_insert(done);
        }
    }
    if let Some(done) = flaky {
        return Ok(Some((done, Steadiness::Once)));
    }
    let Some((_, whole)) =
        reproducer.first_to_reproduce(std::slice::from_ref(original), Steadiness::Once, 1.0)?
    else {
        return Ok(None);
    };
    let steadiness = if reproducer.is_steady(&whole)? { Steadiness::EveryTime } else { Steadiness::Once };
    Ok(Some((whole, steadiness)))
}

struct Search<'a> {
    reproducer: &'a Reproducer<'a>,
    steadiness: Steadiness,
    smallest: Try,
    /// The runs that it was reduced from, smallest last.
    larger: Vec<Try>,
}

impl Search<'_> {
    /// Says whether anything got smaller.
    fn reduce_every_way(&mut self) -> Result<bool> {
        let accepted = self.larger.len();
        for reduction in reductions::ALL {
            // Those before an accepted candidate have just been refused; the next round tries them again.
            let mut refused = 0;
            loop {
                let scenario = &self.smallest.scenario;
                let candidates = reduction(scenario, &scenario.steps()?);
                let untried = candidates.get(refused..).unwrap_or_default();
                let Some((index, smaller)) =
                    self.reproducer.first_to_reproduce(untried, self.steadiness, REDUCTIONS_SHARE)?
                else {
                    break;
                };
                refused += index;
                self.larger.push(std::mem::replace(&mut self.smallest, smaller));
                self.show_progress()?;
            }
        }
        Ok(self.larger.len() > accepted)
    }

    /// Measures how often the smallest scenario fails, and steps back from reductions that only seemed to keep it steady.
    fn settle(&mut self) -> Result<(usize, usize)> {
        loop {
            self.polish()?;
            let (failed, tries) = self.reproducer.measure(&self.smallest.scenario, MEASURING_TRIES)?;
            // A simulated run fails every time on its own seed.
            let is_sound =
                failed == tries || self.steadiness == Steadiness::Once || self.smallest.result.simulated;
            let faults = |done: &Try| done.scenario.steps().map(|steps| count_faults(&steps)).ok();
            let same_faults =
                |larger: &mut Try| faults(larger) == faults(&self.smallest) || failed * 10 < tries * 8;
            match self
                .larger
                .pop_if(|larger| !is_sound && self.reproducer.is_within(0.9) && same_faults(larger))
            {
                Some(larger) => self.smallest = larger,
                None => return Ok((failed, tries)),
            }
        }
    }

    /// Turns it into a test: named, and inconclusive rather than a pass if a fault cannot be applied.
    fn polish(&mut self) -> Result<()> {
        let mut steps = tidy(&self.smallest.scenario.steps()?);
        for step in &mut steps {
            if let Step::Fault(fault) = step {
                fault.optional = false;
            }
        }
        let mut test = self.smallest.scenario.with_steps(&steps);
        test.name = Some(format!("shrunk-{}", self.reproducer.wanted.kind));
        test.description = Some(format!("Shows {}.", self.reproducer.wanted));
        test.optional_faults = false;
        // What fails on any seed does not depend on one seed's settings.
        test.drawn.take_if(|_| self.steadiness == Steadiness::EveryTime);
        if let Some((_, polished)) = self.reproducer.first_to_reproduce(&[test], Steadiness::Once, 1.0)? {
            self.smallest = polished;
        }
        Ok(())
    }

    fn show_progress(&self) -> Result<()> {
        let Try { scenario, result, .. } = &self.smallest;
        let steps = scenario.steps()?;
        let clients =
            scenario.acks.as_ref().map_or(0, |acks| acks.0.len()) + scenario.consumers.unwrap_or(0) as usize;
        let (faults, steps, partitions) = (count_faults(&steps), steps.len(), result.topic.partitions);
        let size = format!("faults {faults}, steps {steps}, partitions {partitions}, clients {clients}");
        row(&format!("Run {}", self.reproducer.runs()), format!("{size}, {:.1} s", result.seconds));
        Ok(())
    }
}
