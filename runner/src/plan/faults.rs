//! Which faults a run makes and when, and which it must do without.

use std::time::Duration;

use anyhow::{Result, bail};
use highwater_history::{FaultKind, Topic};
use highwater_nemesis::{Step, check_random_faults};

pub struct FaultPlan {
    pub kinds: Vec<FaultKind>,
    pub schedule: Schedule,
    /// The least length of the faulty phase.
    pub time: Duration,
    /// How often the page cache is flushed, if ever.
    pub writeback: Option<Duration>,
    /// Those that were wanted only where they can be made, and why each cannot.
    pub left_out: Vec<(FaultKind, String)>,
    /// They are defaults rather than the user's wish.
    pub(super) are_optional: bool,
    pub(super) asks_for_all: bool,
}

pub enum Schedule {
    Random {
        overlap: u32,
        /// The faults stay within what Kafka promises to survive.
        within_promises: bool,
    },
    Script {
        steps: Vec<Step>,
        /// The session timeout that their waits assume, if not the cluster's own.
        paced_for: Option<Duration>,
    },
}

impl FaultPlan {
    /// Empty for random faults.
    pub fn steps(&self) -> &[Step] {
        if let Schedule::Script { steps, .. } = &self.schedule { steps } else { &[] }
    }

    /// The kinds that must take effect for a pass: all but those that a script has only in optional steps.
    pub(super) fn expected(&self) -> Vec<FaultKind> {
        let insists =
            |kind, step: &Step| matches!(step, Step::Fault(fault) if fault.kind() == kind && !fault.optional);
        let is_expected = |kind: &FaultKind| {
            self.steps().is_empty()
                || self.are_optional
                || self.steps().iter().any(|step| insists(*kind, step))
        };
        self.kinds.iter().copied().filter(is_expected).collect()
    }

    /// Leaves out each fault that has an obstacle, or refuses the run if the user counts on that fault.
    pub(super) fn keep_possible(&mut self, obstacle: impl Fn(FaultKind) -> Option<String>) -> Result<()> {
        self.leave_out(self.are_optional || self.asks_for_all, obstacle)
    }

    /// The same for obstacles that the user can remove, which `--faults all` does not pass over.
    pub(super) fn keep_allowed(&mut self, obstacle: impl Fn(FaultKind) -> Option<String>) -> Result<()> {
        self.leave_out(self.are_optional, obstacle)
    }

    /// A random election needs another fault, among those that `reach_brokers`, to have displaced a leader.
    pub(super) fn keep_possible_elections(
        &mut self,
        topic: &Topic,
        reach_brokers: impl Fn(FaultKind) -> bool,
    ) -> Result<()> {
        let counts =
            |kind: &FaultKind| self.steps().is_empty() && (*kind == FaultKind::Elect || reach_brokers(*kind));
        let why =
            check_random_faults(&Vec::from_iter(self.kinds.iter().copied().filter(counts)), topic).err();
        self.keep_possible(|kind| why.as_ref().filter(|_| kind == FaultKind::Elect).map(ToString::to_string))
    }

    fn leave_out(&mut self, is_optional: bool, obstacle: impl Fn(FaultKind) -> Option<String>) -> Result<()> {
        for kind in std::mem::take(&mut self.kinds) {
            match obstacle(kind) {
                None => self.kinds.push(kind),
                // `all` means one of these only on a cluster whose flags call for it.
                Some(_) if is_optional && self.steps().is_empty() && kind.needs_real_kafka() => {}
                Some(why) if is_optional && self.steps().is_empty() => self.left_out.push((kind, why)),
                Some(why) => bail!(why),
            }
        }
        Ok(())
    }
}
