use highwater_history::NodeId;

/// One node of a cluster, at the start or when it joins.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodePlan {
    pub id: NodeId,
    pub roles: ProcessRoles,
    /// One of [`crate::ClusterPlan::other_releases`], or none for the target's own.
    pub release: Option<String>,
    pub log_dirs: u32,
}

impl NodePlan {
    /// With the target's own release and one log folder.
    pub const fn new(id: NodeId, roles: ProcessRoles) -> Self {
        Self { id, roles, release: None, log_dirs: 1 }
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
