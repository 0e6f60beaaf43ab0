//! The steps that a random plan really took, as a script. Unlike a seed, it means the same in every release.

use std::time::Duration;

use crate::{FaultStep, Step};

#[derive(Default)]
pub struct ExecutedSteps {
    steps: Vec<Step>,
    /// The names of faults whose role nobody had.
    skipped: Vec<String>,
    latest_was_skipped: bool,
}

impl ExecutedSteps {
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    pub fn took(&mut self, step: Step, length: Duration) {
        match &step {
            Step::Fault(_) => self.latest_was_skipped = false,
            Step::Heal(None) => self.skipped.clear(),
            Step::Heal(Some(name)) if self.skipped.contains(name) => return,
            // In the script it would be about the fault before.
            Step::Until(until) if until.condition.is_about_a_fault() && self.latest_was_skipped => {
                return self.waited(length);
            }
            _ => {}
        }
        self.steps.push(step);
    }

    pub fn skipped(&mut self, fault: FaultStep) {
        self.skipped.extend(fault.name);
        self.latest_was_skipped = true;
    }

    /// Time passed in a step that cannot be repeated as it stood.
    pub fn waited(&mut self, length: Duration) {
        self.steps.extend((!length.is_zero()).then_some(Step::Wait(length)));
    }
}
