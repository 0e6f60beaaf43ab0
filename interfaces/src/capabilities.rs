//! What a cluster can do. This is known before it starts, so that a run that needs more is refused early.

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{Cut, FaultKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Capability {
    /// Kill, stop, pause and start nodes.
    ControlProcesses,
    /// Add and remove brokers.
    ChangeNodes,
    /// Start a node as another release.
    ChangeReleases,
    /// Raise `metadata.version` and the other features.
    RaiseFeatures,
    /// Move a replica between a broker's log folders.
    MoveLogDirs,
    /// Make one of a broker's log folders fail.
    FailLogDirs,
    /// Remove voters from the controllers' quorum, and add them.
    ChangeQuorum,
    CutPower,
    ReplaceDisks,
    /// Make writes slow, or make them fail.
    DegradeDisks,
    ShiftClocks,
    /// Block or delay traffic between clients and brokers.
    BlockClientTraffic,
    /// The same between nodes, by direction and listener.
    BlockNodeTraffic,
    /// Catch single requests of a workload's clients, and their responses.
    InterceptRequests,
    /// Show truncations and ISR changes as they happen, and catch AlterPartition.
    ObserveReplication,
    /// Allow an election in any partition, internal ones too, that a lost disk has left without a leader.
    AssistRecovery,
}

const OF_REAL_KAFKA: [Capability; 4] =
    [Capability::ChangeReleases, Capability::MoveLogDirs, Capability::FailLogDirs, Capability::ChangeQuorum];

/// Each missing capability has a reason, which names the fix. In a reason, `{fault}` stands for the refused fault.
#[derive(Clone, Debug)]
pub struct Capabilities {
    present: BTreeSet<Capability>,
    reasons: BTreeMap<Capability, String>,
    default_reason: String,
    whole_node_faults: BTreeSet<FaultKind>,
}

impl Capabilities {
    /// Any other capability is missing for `default_reason`, unless [`Self::without`] gives it a better one.
    pub fn new(present: impl IntoIterator<Item = Capability>, default_reason: impl Into<String>) -> Self {
        let (present, default_reason) = (present.into_iter().collect(), default_reason.into());
        let reasons = OF_REAL_KAFKA.map(|it| (it, "{fault} needs a kafka: target".to_owned())).into();
        Self { present, default_reason, reasons, whole_node_faults: BTreeSet::new() }
    }

    pub fn without(mut self, capabilities: &[Capability], reason: impl Into<String>) -> Self {
        let reason = reason.into();
        self.present.retain(|present| !capabilities.contains(present));
        self.reasons.extend(capabilities.iter().map(|capability| (*capability, reason.clone())));
        self
    }

    /// The faults that the cluster applies in its own way, in [`crate::Cluster::apply_to_whole_node`].
    pub fn with_whole_node_faults(self, kinds: impl IntoIterator<Item = FaultKind>) -> Self {
        Self { whole_node_faults: kinds.into_iter().collect(), ..self }
    }

    pub fn has(&self, capability: Capability) -> bool {
        self.present.contains(&capability)
    }

    pub fn has_whole_node_fault(&self, kind: FaultKind) -> bool {
        self.whole_node_faults.contains(&kind)
    }

    /// The reason to refuse a fault that needs this capability. None if the cluster has it.
    pub fn why_missing(&self, capability: Capability, fault: FaultKind) -> Option<String> {
        let reason = self.reasons.get(&capability).unwrap_or(&self.default_reason);
        (!self.has(capability)).then(|| reason.replace("{fault}", fault.name()))
    }

    /// The cuts that a partition or a delay can have.
    pub fn cuts(&self, kind: FaultKind) -> &'static [Cut] {
        match (self.has(Capability::BlockNodeTraffic), self.has_whole_node_fault(kind)) {
            (true, _) => Cut::ALL,
            (false, true) => &[Cut::Isolate, Cut::Peers, Cut::Clients],
            (false, false) => &[Cut::Clients],
        }
    }
}
