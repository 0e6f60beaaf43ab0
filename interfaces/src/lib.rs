//! Everything that the nemesis, the workloads and the probes can reach: time, the cluster, its wire
//! protocol, clients and the history being written.
//!
//! Real targets and the simulator implement the same traits, so plans run unchanged on a virtual clock. All of
//! it runs on one thread. This crate knows no target and no operating system.

mod capabilities;
mod client_proxy;
mod clients;
mod clock;
mod cluster;
mod intercept;
mod journal;
mod node;
mod orders;
mod plan;
mod timeouts;
mod topics;
mod view;
mod watched;
mod wire;

use std::rc::Rc;

use highwater_history::NodeId;

pub use capabilities::{Capabilities, Capability};
pub use client_proxy::ClientProxy;
pub use clients::{
    ClientSettings, Clients, Consumed, Consumer, ConsumerReport, Delivery, Member, Membership, Offsets,
    Outgoing, Producer, ProducerReport, ShareConsumer, TOMBSTONE_HEADER, TxnCall,
};
pub use clock::{Clock, VIRTUAL_EPOCH};
pub use cluster::{Block, BlockId, Cluster, ClusterInfo, DiskFault, Exit, Party, Traffic};
pub use intercept::{
    InTransit, InterceptId, InterceptRule, InterceptRules, Intercepted, client_name, client_named,
};
pub use journal::{Journal, Sink};
pub use node::{NodePlan, ProcessRoles};
pub use orders::{Orders, WriteOrder};
pub use plan::{ClusterPlan, Needs};
pub use timeouts::Timeouts;
pub use topics::{CONTROL_SUFFIX, RECREATED_SUFFIX, SHARE_SUFFIX, Topics, control_topic};
pub use view::{ActiveFault, ClientProgress, GroupProgress, PartitionView, TxnIdProgress, View};
pub use watched::Watched;
pub use wire::{Listener, Wire, WireError};

/// Everything that one run can reach.
#[derive(Clone)]
pub struct World {
    pub clock: Rc<dyn Clock>,
    pub cluster: Rc<dyn Cluster>,
    pub wire: Rc<dyn Wire>,
    pub clients: Rc<dyn Clients>,
    pub journal: Rc<Journal>,
    pub orders: Rc<Watched<Orders>>,
}

impl World {
    /// The brokers that the cluster has now, as far as the history has come.
    pub fn brokers(&self) -> Vec<NodeId> {
        let (first, membership) = (&self.cluster.target().brokers, &self.journal.view().membership);
        let newcomers = membership.keys().filter(|node| !first.contains(node));
        first.iter().chain(newcomers).copied().filter(|node| membership.get(node) != Some(&false)).collect()
    }

    /// Picks brokers round-robin.
    pub fn broker_in_turn(&self, turn: usize) -> NodeId {
        let brokers = self.brokers();
        brokers.get(turn % brokers.len().max(1)).copied().unwrap_or(self.cluster.target().brokers[0])
    }

    /// Waits until the view satisfies `condition`. False if `limit` passed first.
    pub async fn until(&self, limit: std::time::Duration, condition: impl FnMut(&View) -> bool) -> bool {
        self.clock.within(limit, self.journal.until(condition)).await.is_some()
    }
}
