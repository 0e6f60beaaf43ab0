pub const NO_LEADER: i32 = -1;

/// A leader that was elected uncleanly is `Recovering` until it tells the controller otherwise.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum RecoveryState {
    #[default]
    Recovered = 0,
    Recovering = 1,
}

/// What the controller knows of a partition.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PartitionState {
    /// During a reassignment, this has both the adding and the removing replicas.
    pub replicas: Vec<i32>,
    pub adding: Vec<i32>,
    pub removing: Vec<i32>,
    pub isr: Vec<i32>,
    /// [`NO_LEADER`] while the partition is offline.
    pub leader: i32,
    pub leader_epoch: i32,
    pub partition_epoch: i32,
    pub recovery: RecoveryState,
    pub elr: Vec<i32>,
    /// Kafka keeps the last known leader here while the partition is offline.
    pub last_known_elr: Vec<i32>,
}

/// The fields that change; `None` leaves one as it is.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PartitionChange {
    pub replicas: Option<Vec<i32>>,
    pub adding: Option<Vec<i32>>,
    pub removing: Option<Vec<i32>>,
    pub isr: Option<Vec<i32>>,
    /// Naming a leader starts a new leader epoch, even if it is the same leader.
    pub leader: Option<i32>,
    pub recovery: Option<RecoveryState>,
    pub elr: Option<Vec<i32>>,
    pub last_known_elr: Option<Vec<i32>>,
}

impl PartitionState {
    pub fn is_reassigning(&self) -> bool {
        !self.adding.is_empty() || !self.removing.is_empty()
    }

    /// Merges a change as Kafka's `PartitionRegistration.merge` does.
    pub fn apply(&mut self, change: &PartitionChange) {
        for (list, new) in [
            (&mut self.replicas, &change.replicas),
            (&mut self.adding, &change.adding),
            (&mut self.removing, &change.removing),
            (&mut self.isr, &change.isr),
            (&mut self.elr, &change.elr),
            (&mut self.last_known_elr, &change.last_known_elr),
        ] {
            if let Some(new) = new {
                list.clone_from(new);
            }
        }
        if let Some(leader) = change.leader {
            self.leader = leader;
            self.leader_epoch += 1;
        }
        self.recovery = change.recovery.unwrap_or(self.recovery);
        self.partition_epoch += 1;
    }

    /// The effect of a `ClearElr` record: a change, with a new partition epoch, only if there is anything to clear.
    pub fn clear_elr(&mut self) {
        if !self.elr.is_empty() || !self.last_known_elr.is_empty() {
            let (elr, last_known_elr) = (Some(Vec::new()), Some(Vec::new()));
            self.apply(&PartitionChange { elr, last_known_elr, ..PartitionChange::default() });
        }
    }
}
