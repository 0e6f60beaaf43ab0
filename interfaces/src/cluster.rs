use std::time::Duration;

use anyhow::Result;
use futures::channel::oneshot;
use futures::future::LocalBoxFuture;
use highwater_history::{Discard, FaultKind, LoggedProblem, NodeId, Target};

use crate::{Capabilities, InterceptId, InterceptRule, Intercepted, Listener, NodePlan, Timeouts};

/// What is known of a cluster, already before it starts.
#[derive(Clone)]
pub struct ClusterInfo {
    /// The nodes that it starts with, and what it promises.
    pub target: Target,
    pub timeouts: Timeouts,
    /// A method of [`Cluster`] that needs a missing capability fails.
    pub capabilities: Capabilities,
}

/// A running cluster, as the nemesis sees it. Each fault returns once its effect is confirmed.
pub trait Cluster {
    fn info(&self) -> &ClusterInfo;

    fn target(&self) -> &Target {
        &self.info().target
    }

    fn timeouts(&self) -> Timeouts {
        self.info().timeouts
    }

    fn traffic(&self) -> &dyn Traffic;

    /// Flushes everything that set-up wrote, as on machines that have been up for a while.
    fn make_durable(&self) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(async { Ok(()) })
    }

    /// Starts a node that is down. It need not be ready on return.
    fn start(&self, _node: NodeId) -> LocalBoxFuture<'_, Result<()>> {
        cannot("start a node")
    }

    /// Ends the process at once and keeps its page cache. The node may be paused or already down.
    fn kill(&self, _node: NodeId) -> LocalBoxFuture<'_, Result<()>> {
        cannot("kill a node")
    }

    /// Asks for a clean shutdown. False if the node had to be killed because `limit` passed first. It can be
    /// killed meanwhile.
    fn stop(&self, _node: NodeId, _limit: Duration) -> LocalBoxFuture<'_, Result<bool>> {
        cannot("stop a node")
    }

    fn pause(&self, _node: NodeId) -> LocalBoxFuture<'_, Result<()>> {
        cannot("pause a node")
    }

    fn resume(&self, _node: NodeId) -> LocalBoxFuture<'_, Result<()>> {
        cannot("resume a node")
    }

    /// Starts a broker with a new id and empty log folders. It need not be ready on return.
    fn add_node(&self, _node: NodePlan) -> LocalBoxFuture<'_, Result<()>> {
        cannot("add a node")
    }

    /// Ends a node for good. Its replicas and its registration are the caller's to remove.
    fn remove_node(&self, _node: NodeId) -> LocalBoxFuture<'_, Result<()>> {
        cannot("remove a node")
    }

    /// Chooses what the node runs from its next start on, as in [`NodePlan::is_upgraded`].
    fn set_upgraded(&self, _node: NodeId, _is_upgraded: bool) -> LocalBoxFuture<'_, Result<()>> {
        cannot("change a node's release")
    }

    /// Makes every change under one of a broker's log folders fail, or with `None` work again. The folder is named as
    /// the broker names it, and keeps its files. This survives restarts.
    fn fail_log_dir(&self, _node: NodeId, _folder: Option<String>) -> LocalBoxFuture<'_, Result<()>> {
        cannot("make a log folder fail")
    }

    /// The address that a controller gives its peers.
    fn controller_address(&self, _node: NodeId) -> Option<std::net::SocketAddr> {
        None
    }

    /// Makes every fsync on these nodes hang. A power loss of the same nodes must follow.
    fn stall_disks(&self, _nodes: Vec<NodeId>) -> LocalBoxFuture<'_, Result<()>> {
        cannot("stall a disk")
    }

    /// Cuts the power of all these nodes at one instant, and returns the bytes that each one lost. They may be
    /// paused or already down, and they stay down.
    fn power_loss(
        &self,
        _nodes: Vec<NodeId>,
        _discard: Discard,
        _seed: u64,
    ) -> LocalBoxFuture<'_, Result<Vec<u64>>> {
        cannot("cut a node's power")
    }

    /// Kills the node and gives it a new, empty disk. It may be paused or already down, and it stays down.
    fn lose_disk(&self, _node: NodeId) -> LocalBoxFuture<'_, Result<()>> {
        cannot("replace a disk")
    }

    /// Makes a disk full or slow, or with `None` healthy again. This survives restarts.
    fn set_disk_fault(&self, _node: NodeId, _trouble: Option<DiskFault>) -> LocalBoxFuture<'_, Result<()>> {
        cannot("make a disk full or slow")
    }

    /// Whether a write or an fsync has failed or been delayed since `set_disk_fault`.
    fn disk_fault_took_effect(&self, _node: NodeId) -> LocalBoxFuture<'_, Result<bool>> {
        Box::pin(async { Ok(false) })
    }

    /// Sets the node's wall clock this far from the true time. This survives restarts.
    fn shift_clock(&self, _node: NodeId, _millis: i64) -> LocalBoxFuture<'_, Result<()>> {
        cannot("move a clock")
    }

    /// Applies one of the cluster's whole-node faults, with a user's command or the Docker engine. It takes no options:
    /// a partition or a delay is between the node and all other nodes. False if it was not seen to take effect.
    fn apply_to_whole_node(&self, _kind: FaultKind, _node: NodeId) -> LocalBoxFuture<'_, Result<bool>> {
        cannot("apply a whole-node fault")
    }

    fn undo_on_whole_node(&self, _kind: FaultKind, _node: NodeId) -> LocalBoxFuture<'_, Result<()>> {
        cannot("undo a whole-node fault")
    }

    /// The nodes that ended by themselves since the last call.
    fn take_exits(&self) -> Vec<Exit>;

    /// What the nodes have logged since the last call that healthy ones do not, with the lines that show it.
    fn take_logged(&self) -> Vec<(NodeId, LoggedProblem, String)> {
        Vec::new()
    }
}

/// Faults on a cluster's network.
pub trait Traffic {
    /// Catches the next message that fits between a workload's client and one of these brokers.
    fn intercept(
        &self,
        rule: InterceptRule,
        nodes: Vec<NodeId>,
    ) -> Result<(InterceptId, oneshot::Receiver<Intercepted>)>;

    /// Removes a rule, and delivers the messages that it holds.
    fn release_intercept(&self, id: InterceptId);

    /// Delays this traffic. `blocked` and `unblock` work on the result too.
    fn delay(&self, blocks: Vec<Block>, by: Duration) -> Result<BlockId>;

    /// Silently stops this traffic. Blocks may overlap.
    fn block(&self, blocks: Vec<Block>) -> Result<BlockId>;

    /// How many packets or messages it has stopped so far.
    fn blocked(&self, id: BlockId) -> u64;

    fn unblock(&self, id: BlockId) -> Result<()>;
}

/// Only a safeguard: a run that needs a missing capability is refused before it starts.
fn cannot<'a, T>(what: &'static str) -> LocalBoxFuture<'a, Result<T>> {
    Box::pin(async move { anyhow::bail!("this target cannot {what}") })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiskFault {
    /// No file can grow.
    Full,
    /// Each write and fsync takes this long.
    Slow(Duration),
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
