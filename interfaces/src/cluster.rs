use std::time::Duration;

use anyhow::Result;
use futures::future::LocalBoxFuture;
use highwater_history::{Discard, NodeId, Target};

use crate::Listener;

/// A running cluster, as the nemesis sees it. Each fault returns once its effect is confirmed.
pub trait Cluster {
    /// Its nodes, and what it promises.
    fn target(&self) -> &Target;

    fn pace(&self) -> Pace;

    /// Makes all that set-up wrote durable, as on machines that have been up for a while.
    fn make_durable(&self) -> LocalBoxFuture<'_, Result<()>>;

    /// Starts a node that is down. It need not be ready on return.
    fn start(&self, node: NodeId) -> LocalBoxFuture<'_, Result<()>>;

    /// Ends the process at once and keeps its page cache. The node may be paused or already down.
    fn kill(&self, node: NodeId) -> LocalBoxFuture<'_, Result<()>>;

    fn pause(&self, node: NodeId) -> LocalBoxFuture<'_, Result<()>>;

    fn resume(&self, node: NodeId) -> LocalBoxFuture<'_, Result<()>>;

    /// Makes every fsync on these nodes hang. A power loss of the same nodes must follow.
    fn stall_disks(&self, nodes: Vec<NodeId>) -> LocalBoxFuture<'_, Result<()>>;

    /// Cuts the power of all these nodes at one instant, and returns the bytes that each one lost. They may be
    /// paused or already down, and they stay down.
    fn power_loss(
        &self,
        nodes: Vec<NodeId>,
        discard: Discard,
        seed: u64,
    ) -> LocalBoxFuture<'_, Result<Vec<u64>>>;

    /// Silently stops this traffic. Blocks may overlap.
    fn block(&self, blocks: Vec<Block>) -> Result<BlockId>;

    /// How many packets or messages it has stopped so far.
    fn blocked(&self, id: BlockId) -> u64;

    fn unblock(&self, id: BlockId) -> Result<()>;

    /// The nodes that ended by themselves since the last call.
    fn take_exits(&self) -> Vec<Exit>;
}

/// Data on its way from one party to another, on connections to one kind of listener, whoever opened them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Block {
    pub from: Party,
    pub to: Party,
    pub listener: Listener,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Party {
    Node(NodeId),
    /// Producers, consumers and probes.
    Clients,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BlockId(pub u64);

#[derive(Clone, Debug, PartialEq)]
pub struct Exit {
    pub node: NodeId,
    /// Such as "exit code 1".
    pub status: String,
    /// It gave up waiting to register with the controller.
    pub registration_timeout: bool,
    /// The relevant end of its log.
    pub log: String,
}

/// How quickly a target reacts. Plans scale their waits by it; no verdict depends on it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pace {
    /// How long the controller waits before it fences a silent broker.
    pub session_timeout: Duration,
    /// How long a leader waits before it drops a follower from the ISR.
    pub replica_lag: Duration,
    /// How long to wait for a start, an election or a recovery before giving up.
    pub patience: Duration,
}
