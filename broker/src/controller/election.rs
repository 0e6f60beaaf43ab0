//! Choosing a leader, an ISR and an ELR for one partition, as Kafka's `PartitionChangeBuilder` does.

use highwater_wire::kraft::{NO_LEADER, PartitionChange, PartitionState, RecoveryState};

use crate::bug::Bug;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Election {
    /// Move leadership to the first replica if it is in sync.
    Preferred,
    /// Keep the leader if possible, else choose a replica that has every committed record.
    Online,
    /// As `Online`, but any live replica is better than none.
    Unclean,
}

/// The state that a partition should move to.
pub(super) struct Goal {
    pub replicas: Vec<i32>,
    pub adding: Vec<i32>,
    pub removing: Vec<i32>,
    pub isr: Vec<i32>,
    pub election: Election,
    pub recovery: RecoveryState,
    /// A broker that must not lead, although the image still shows it as active.
    pub leaving: Option<i32>,
    /// The leaving broker may have lost data, so it must not be in the ELR either.
    pub lost_data: bool,
}

/// The cluster as far as the choice depends on it.
pub(super) struct Rules<'a> {
    pub elr_is_enabled: bool,
    pub min_isr: usize,
    pub is_active: &'a dyn Fn(i32) -> bool,
    pub bug: Option<Bug>,
}

impl Goal {
    pub fn new(state: &PartitionState, election: Election) -> Self {
        let PartitionState { replicas, adding, removing, isr, recovery, .. } = state.clone();
        Self { replicas, adding, removing, isr, election, recovery, leaving: None, lost_data: false }
    }

    /// The change that reaches this target, which may be empty, and whether it is an unclean election.
    pub fn plan(mut self, state: &PartitionState, rules: &Rules) -> (PartitionChange, bool) {
        self.end_reassignment(rules);
        let mut elr = self.eligible_replicas(state, rules);
        let (leader, unclean) = self.choose_leader(state, &elr, rules);
        let mut change = PartitionChange::default();
        if leader != state.leader {
            change.leader = Some(leader);
            if unclean || elr.contains(&leader) {
                self.isr = vec![leader];
                elr.retain(|replica| !unclean && *replica != leader);
            }
            if unclean {
                self.recovery = RecoveryState::Recovering;
            }
        }
        // A new epoch fences the fetches of a replica that has been removed.
        if !state.replicas.iter().all(|id| self.replicas.contains(id)) {
            change.leader = Some(leader);
        }
        change.replicas = (self.replicas != state.replicas).then_some(self.replicas);
        change.adding = (self.adding != state.adding).then_some(self.adding);
        change.removing = (self.removing != state.removing).then_some(self.removing);
        // Without the ELR, the last member stays in the ISR: nothing else remembers who may lead.
        let isr_changes = self.isr != state.isr && (rules.elr_is_enabled || !self.isr.is_empty());
        change.isr = (unclean || isr_changes).then_some(self.isr);
        change.elr = (elr != state.elr).then_some(elr);
        change.recovery = (self.recovery != state.recovery).then_some(self.recovery);
        change.last_known_elr = match change.leader {
            Some(NO_LEADER) if rules.elr_is_enabled && state.last_known_elr.is_empty() => {
                (state.leader != NO_LEADER).then(|| vec![state.leader])
            }
            Some(0..) if !state.last_known_elr.is_empty() => Some(Vec::new()),
            _ => None,
        };
        (change, unclean)
    }

    /// A reassignment ends once every replica that stays or comes is in sync.
    fn end_reassignment(&mut self, rules: &Rules) {
        if self.adding.is_empty() && self.removing.is_empty() {
            return;
        }
        let stays = |id: &i32| !self.removing.contains(id);
        let mut isr: Vec<_> = self.isr.iter().copied().filter(stays).collect();
        if rules.bug == Some(Bug::ReassignEndsEarly) {
            let is_early = |id: &&i32| stays(id) && !self.isr.contains(id) && (rules.is_active)(**id);
            isr.extend(self.adding.iter().filter(is_early));
        }
        let awaited = if rules.bug == Some(Bug::ReassignBelowMinIsr) { &self.adding } else { &self.replicas };
        if !isr.is_empty() && awaited.iter().filter(|id| stays(id)).all(|id| isr.contains(id)) {
            self.replicas.retain(stays);
            (self.isr, self.adding, self.removing) = (isr, Vec::new(), Vec::new());
        }
    }

    /// Below min.insync.replicas the high watermark stops, so a replica that leaves the ISR has all committed records.
    fn eligible_replicas(&self, state: &PartitionState, rules: &Rules) -> Vec<i32> {
        if !rules.elr_is_enabled || self.isr.len() >= rules.min_isr.min(self.replicas.len()) {
            return Vec::new();
        }
        let excluded = self.leaving.filter(|_| self.lost_data);
        // Kafka 4.1 also keeps a replica that is being removed, although that one deletes its log.
        let candidates = state.elr.iter().chain(&state.isr).copied().filter(|id| self.replicas.contains(id));
        let mut elr: Vec<_> =
            candidates.filter(|id| !self.isr.contains(id) && Some(*id) != excluded).collect();
        elr.sort_unstable();
        elr
    }

    fn choose_leader(&self, state: &PartitionState, elr: &[i32], rules: &Rules) -> (i32, bool) {
        let can_lead =
            |id: &i32| Some(*id) != self.leaving && self.replicas.contains(id) && (rules.is_active)(*id);
        let complete = if self.isr.is_empty() { elr } else { &self.isr };
        let preferred = self.replicas.first().filter(|_| self.election == Election::Preferred);
        let mut in_order = preferred.into_iter().chain([&state.leader]).chain(&self.replicas);
        if let Some(clean) = in_order.find(|id| complete.contains(id) && can_lead(id)) {
            return (*clean, false);
        }
        let last_known = state.last_known_elr.first().filter(|_| rules.elr_is_enabled && complete.is_empty());
        let anyone = self.replicas.iter().filter(|_| self.election == Election::Unclean);
        last_known
            .into_iter()
            .chain(anyone)
            .copied()
            .find(can_lead)
            .map_or((NO_LEADER, false), |id| (id, true))
    }
}
