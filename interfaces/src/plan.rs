use std::collections::BTreeMap;

use highwater_history::NodeId;

/// The cluster that a run asks a target for.
#[derive(Clone, Debug, PartialEq)]
pub struct ClusterPlan {
    pub brokers: u32,
    pub controllers: u32,
    /// Eligible leader replicas; none leaves the target's own default.
    pub elr: Option<bool>,
    /// A bug to plant in the bundled broker.
    pub bug: Option<String>,
    /// The user's settings under Kafka's names, for every node. They override the target's own.
    pub broker_config: BTreeMap<String, String>,
}

impl ClusterPlan {
    /// Far enough from the brokers' ids that a log line cannot be misread.
    const FIRST_CONTROLLER: NodeId = 101;

    pub fn broker_ids(&self) -> Vec<NodeId> {
        (1..).take(self.brokers as usize).collect()
    }

    pub fn controller_ids(&self) -> Vec<NodeId> {
        (Self::FIRST_CONTROLLER..).take(self.controllers as usize).collect()
    }
}
