//! Builds a scenario's steps, where they depend on the settings.

use std::time::Duration;

use highwater_history::{Cut, FaultKind};
use highwater_nemesis::{Condition, FaultStep, Role, Step, UntilStep, faults};

use super::Setup;

const RECORDS: u64 = 25;

pub struct Script {
    steps: Vec<Step>,
    ephemeral: bool,
}

impl Script {
    /// It begins with records that there are to lose.
    pub fn new(setup: &Setup) -> Self {
        let mut script = Self { steps: Vec::new(), ephemeral: setup.ephemeral };
        script.write();
        script
    }

    /// It ends with everything healed, and writes taken again.
    pub fn finish(&mut self) -> Vec<Step> {
        std::mem::take(&mut self.recover().write().steps)
    }

    pub fn step(&mut self, step: Step) -> &mut Self {
        self.steps.push(step);
        self
    }

    /// On ephemeral storage, a broker that goes down is replaced by an empty one.
    pub fn fault(&mut self, kind: FaultKind, on: Role, name: &str) -> &mut Self {
        let fault =
            |kind, name: String| Step::Fault(FaultStep { name: Some(name), ..FaultStep::new(kind, on) });
        if self.ephemeral && kind == FaultKind::Stop {
            self.step(fault(kind, format!("{name}-cleanly")));
        }
        let kind = if self.ephemeral && kind.ends_process() { FaultKind::DiskLoss } else { kind };
        self.step(fault(kind, name.to_owned()))
    }

    pub fn cut(&mut self, cut: Cut, on: Role) -> &mut Self {
        self.step(Step::Fault(faults::Partition { cut }.on(on)))
    }

    /// About the latest fault.
    pub fn until(&mut self, condition: Condition) -> &mut Self {
        self.step(Step::Until(UntilStep::new(condition)))
    }

    /// Writes a few records, or finds that the partition takes none.
    pub fn write(&mut self) -> &mut Self {
        self.step(Step::Until(UntilStep { count: RECORDS, ..UntilStep::new(Condition::Written) }))
    }

    pub fn wait(&mut self, length: Duration) -> &mut Self {
        self.step(Step::Wait(length))
    }

    pub fn heal(&mut self, name: &str) -> &mut Self {
        self.step(Step::Heal(Some(name.to_owned())))
    }

    pub fn recover(&mut self) -> &mut Self {
        self.step(Step::Heal(None)).until(Condition::Recovered)
    }

    pub fn when(&mut self, holds: bool, add: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        if holds { add(self) } else { self }
    }
}
