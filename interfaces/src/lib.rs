//! Everything that the nemesis, the workloads and the probes can reach: time, the cluster, its wire
//! protocol, clients and the history being written.
//!
//! Real targets and the simulator implement the same traits, so plans run unchanged on a virtual clock. All of
//! it runs on one thread. This crate knows no target and no operating system.

mod clients;
mod clock;
mod cluster;
mod detour;
mod journal;
mod plan;
mod topics;
mod trap;
mod view;
mod wire;

use std::rc::Rc;

pub use clients::{
    ClientSettings, Clients, Consumed, Consumer, ConsumerReport, Delivery, Member, Membership, Offsets,
    Outgoing, Producer, ProducerReport, Sharer, TOMBSTONE_HEADER, TxnCall,
};
pub use clock::Clock;
pub use cluster::{Block, BlockId, Cluster, DiskTrouble, Exit, Operator, Pace, Party, operated_cuts};
pub use detour::Detour;
pub use journal::{Journal, Sink};
pub use plan::{ClusterPlan, Needs};
pub use topics::Topics;
pub use trap::{Caught, Passing, Trap, TrapId, Traps, client_name, client_named};
pub use view::{ActiveFault, ClientProgress, PartitionView, View};
pub use wire::{Listener, Wire, WireError};

/// One run's surroundings.
#[derive(Clone)]
pub struct World {
    pub clock: Rc<dyn Clock>,
    pub cluster: Rc<dyn Cluster>,
    pub wire: Rc<dyn Wire>,
    pub clients: Rc<dyn Clients>,
    pub journal: Rc<Journal>,
}

impl World {
    /// Waits until the view satisfies `condition`. False if `limit` passed first.
    pub async fn until(&self, limit: std::time::Duration, condition: impl FnMut(&View) -> bool) -> bool {
        self.clock.within(limit, self.journal.until(condition)).await.is_some()
    }
}
