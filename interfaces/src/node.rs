use highwater_history::NodeId;

/// One node of a cluster, at the start or when it joins.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodePlan {
    pub id: NodeId,
    pub roles: ProcessRoles,
    /// It runs [`crate::ClusterPlan::upgrade_to`] in place of the target's own release.
    pub is_upgraded: bool,
}

impl NodePlan {
    /// With the target's own release.
    pub const fn new(id: NodeId, roles: ProcessRoles) -> Self {
        Self { id, roles, is_upgraded: false }
    }
}

/// Kafka's `process.roles`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessRoles {
    Broker,
    Controller,
    Combined,
}

impl ProcessRoles {
    pub fn is_broker(self) -> bool {
        self != Self::Controller
    }

    pub fn is_controller(self) -> bool {
        self != Self::Broker
    }
}
