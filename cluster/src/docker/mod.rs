//! The `docker:` target: a container for each node, from an image that follows `apache/kafka`'s conventions.
//!
//! Each container is on two networks. Nodes reach each other on the inner one, which a partition takes away. The
//! outer one carries a port on the host's loopback, with a relay in front for the faults between clients and brokers.

mod api;
mod backend;
mod container;
mod engine;
mod environment;
mod pull;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::LocalBoxFuture;
use highwater_history::{FaultKind, LoggedProblem, NodeId};
use highwater_interfaces::{Capabilities, Capability, Cluster, ClusterInfo, Exit, Traffic};
use tokio::task::JoinSet;

pub use api::Engine;
pub(crate) use backend::DockerBackend;
use container::{Common, Container};
pub use engine::Leftover;

use crate::lock;
use crate::logs::problems_in;
use crate::relay::Gate;
use crate::tcp::TcpWire;

fn capabilities() -> Capabilities {
    use Capability::*;
    let because =
        |why| format!("{{fault}} cannot be made on a docker target: {why}; use a kafka: target for it");
    let present = [ControlProcesses, BlockClientTraffic, InterceptRequests, AssistRecovery];
    Capabilities::new(present, because("the engine does not offer it"))
        .without(&[CutPower], because("a container's page cache is the host's, and outlives it"))
        .without(&[ReplaceDisks, DegradeDisks], because("its disks are the engine's"))
        .without(&[ShiftClocks], because("a container's clock is the host's"))
        .with_whole_node_faults([FaultKind::Partition])
}

struct DockerCluster {
    info: ClusterInfo,
    common: Arc<Common>,
    containers: Rc<BTreeMap<NodeId, Container>>,
    wire: Rc<TcpWire>,
    gate: Gate,
    _relays: JoinSet<()>,
    /// How many partitions each node is under.
    partitions: RefCell<BTreeMap<NodeId, u32>>,
}

impl DockerCluster {
    fn on<'a, T>(
        &'a self,
        node: NodeId,
        what: &'static str,
        action: impl AsyncFnOnce(&Container) -> Result<T> + 'a,
    ) -> LocalBoxFuture<'a, Result<T>> {
        Box::pin(async move {
            let container = self.containers.get(&node).with_context(|| format!("there is no node {node}"))?;
            action(container).await.with_context(|| format!("the engine cannot {what} node {node}"))
        })
    }

    /// Returns the new count.
    fn count_partition(&self, node: NodeId, change: i32) -> u32 {
        let mut partitions = self.partitions.borrow_mut();
        let count = partitions.entry(node).or_default();
        *count = count.saturating_add_signed(change);
        *count
    }
}

impl Cluster for DockerCluster {
    fn info(&self) -> &ClusterInfo {
        &self.info
    }

    fn start(&self, node: NodeId) -> LocalBoxFuture<'_, Result<()>> {
        self.wire.forget(node);
        self.on(node, "start", async |container| container.start().await)
    }

    fn kill(&self, node: NodeId) -> LocalBoxFuture<'_, Result<()>> {
        self.on(node, "kill", async |container| container.end("KILL").await)
    }

    fn stop(&self, node: NodeId, limit: Duration) -> LocalBoxFuture<'_, Result<bool>> {
        self.on(node, "stop", async move |container| {
            match tokio::time::timeout(limit, container.end("TERM")).await {
                Ok(ended) => ended.map(|()| true),
                Err(_) => container.end("KILL").await.map(|()| false),
            }
        })
    }

    fn pause(&self, node: NodeId) -> LocalBoxFuture<'_, Result<()>> {
        self.on(node, "pause", async |container| container.set_paused(true).await)
    }

    fn resume(&self, node: NodeId) -> LocalBoxFuture<'_, Result<()>> {
        self.on(node, "resume", async |container| container.set_paused(false).await)
    }

    fn traffic(&self) -> &dyn Traffic {
        &self.gate
    }

    fn take_exits(&self) -> Vec<Exit> {
        std::mem::take(&mut lock(&self.common.exits))
    }

    fn take_logged(&self) -> Vec<(NodeId, LoggedProblem, String)> {
        let of_each = self.containers.iter().flat_map(|(node, container)| {
            problems_in(&container.take_unread_log()).into_iter().map(|(what, text)| (*node, what, text))
        });
        of_each.collect()
    }

    /// Its only whole-node fault is a partition.
    fn apply_to_whole_node(&self, _: FaultKind, node: NodeId) -> LocalBoxFuture<'_, Result<bool>> {
        self.on(node, "disconnect", async move |container| {
            if self.count_partition(node, 1) == 1 {
                container.disconnect().await?;
            }
            Ok(true)
        })
    }

    fn undo_on_whole_node(&self, _: FaultKind, node: NodeId) -> LocalBoxFuture<'_, Result<()>> {
        self.on(node, "connect", async move |container| {
            if self.count_partition(node, -1) == 0 { container.connect().await } else { Ok(()) }
        })
    }
}
