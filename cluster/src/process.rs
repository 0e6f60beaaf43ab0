//! A running cluster of real processes.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::channel::oneshot;
use futures::future::{LocalBoxFuture, join_all};
use highwater_history::{Discard, FaultKind, NodeId, Target};
use highwater_interfaces::{
    Block, BlockId, Capabilities, Capability, Cluster, DiskFault, Exit, InterceptId, InterceptRule,
    Intercepted, Listener, Timeouts, Wire,
};
use highwater_sandbox::Sandbox;
use tokio::task::JoinSet;

use crate::conditions::ConditionsReader;
use crate::launcher::NodeLauncher;
use crate::layout::Layout;
use crate::network::Network;
use crate::node::{self, Node};
use crate::ports::Ports;
use crate::ready::Readiness;
use crate::relay::{self, Gate};
use crate::secrets::PrivateConfigs;
use crate::setup::Builder;
use crate::{ResolvedTarget, StartOptions, TcpWire, blocking};

/// Dropping it kills the nodes too, but only [`ProcessCluster::shutdown`] deletes their data.
pub struct ProcessCluster {
    target: Target,
    timeouts: Timeouts,
    layout: Layout,
    launcher: Arc<dyn NodeLauncher>,
    /// Empty after shutdown.
    nodes: RefCell<Vec<Arc<Node>>>,
    network: Network,
    relays: RefCell<JoinSet<()>>,
    wire: Rc<TcpWire>,
    configs: RefCell<PrivateConfigs>,
    capabilities: Capabilities,
    /// None if clients come through no relay.
    intercepts: Option<Gate>,
    conditions: Option<ConditionsReader>,
    became_ready: Cell<bool>,
    _ports: Ports,
}

impl ProcessCluster {
    /// Lays the nodes out under `run_dir`, starts them, and returns once every broker lists all brokers.
    pub async fn start(
        target: &ResolvedTarget,
        sandbox: Option<Sandbox>,
        run_dir: &Path,
        options: StartOptions,
    ) -> Result<Rc<Self>> {
        let cluster = Self::lay_out(target, sandbox, run_dir, options).await?;
        if let Err(error) = cluster.bring_up().await {
            // The failure to start is the one worth reporting.
            let _ = cluster.shutdown().await;
            return Err(error);
        }
        cluster.became_ready.set(true);
        Ok(Rc::new(cluster))
    }

    async fn lay_out(
        resolved: &ResolvedTarget,
        sandbox: Option<Sandbox>,
        run_dir: &Path,
        options: StartOptions,
    ) -> Result<Self> {
        let sandboxed = sandbox.is_some();
        let (target, capabilities) = (resolved.describe(sandboxed), resolved.capabilities(sandboxed));
        let conditions = resolved.profile.conditions.clone().filter(|_| resolved.needs.clock || !sandboxed);
        let builder = Builder {
            relays_clients: resolved.needs.relay,
            conditions: conditions.clone(),
            driver: resolved.launcher.clone(),
            sandbox: sandbox.clone(),
            relayable: resolved.profile.relayable,
            options,
            routes: Vec::new(),
            ports: Ports::default(),
        };
        let (described, services, run_dir) =
            (target.clone(), resolved.profile.services.clone(), run_dir.to_owned());
        let setup = blocking(move || builder.build(&described, services, &run_dir)).await?;
        let gate = Gate::default();
        let probed =
            setup.layout.sites.iter().filter_map(|site| Some((site.member.id()?, site.endpoints[0].probed)));
        Ok(Self {
            target,
            timeouts: resolved.timeouts(),
            launcher: resolved.launcher.clone(),
            nodes: RefCell::new(setup.nodes),
            intercepts: (!setup.routes.is_empty()).then(|| gate.clone()),
            conditions,
            relays: RefCell::new(relay::spawn(setup.routes, &gate)?),
            network: match (
                sandbox,
                capabilities.why_missing(Capability::BlockNodeTraffic, FaultKind::Partition),
            ) {
                (Some(sandbox), _) => Network::Switch(sandbox, RefCell::default()),
                (None, Some(reason)) => Network::Direct(reason),
                (None, None) => Network::Relays(gate),
            },
            wire: Rc::new(TcpWire::new(probed)),
            layout: setup.layout,
            configs: setup.configs.into(),
            capabilities,
            became_ready: Cell::new(false),
            _ports: setup.ports,
        })
    }

    /// Services come up one by one, since each may need the one before. The nodes then start together.
    async fn bring_up(&self) -> Result<()> {
        let all = self.nodes.borrow().clone();
        let max_wait = self.timeouts.max_wait;
        let readiness = Readiness { nodes: &all, brokers: &self.target.brokers, wire: &*self.wire, max_wait };
        let (services, nodes) = all.split_at(all.partition_point(|node| node.site.member.id().is_none()));
        for group in services.chunks(1).chain([nodes]) {
            on_each(group, move |node| node.prepare(max_wait)).await?;
            on_each(group, Node::start).await?;
            for node in group {
                readiness.wait_for(node).await?;
            }
        }
        Ok(())
    }

    fn with_lossy_disks(&self, nodes: Vec<NodeId>) -> Result<Vec<Arc<Node>>> {
        if let Some(reason) = self.capabilities.why_missing(Capability::CutPower, FaultKind::PowerLoss) {
            bail!("{reason}");
        }
        nodes.into_iter().map(|id| self.node(id)).collect()
    }

    /// `HOST:PORT,…` for Kafka clients.
    pub fn bootstrap_servers(&self) -> String {
        self.layout.addresses(Listener::Client)
    }

    pub fn wire(&self) -> Rc<dyn Wire> {
        self.wire.clone()
    }

    /// Kills everything and deletes the data. Logs and configuration files stay. A second call does nothing.
    ///
    /// It also fails, after cleaning up, if a helper service had ended by itself.
    pub async fn shutdown(&self) -> Result<()> {
        let nodes = self.nodes.take();
        if nodes.is_empty() {
            return Ok(());
        }
        let killed = on_each(&nodes, Node::kill).await.and(check_services(&nodes));
        self.relays.take().shutdown().await;
        self.configs.take();
        let layout = self.layout.clone();
        let learner = self.became_ready.get().then(|| self.launcher.clone());
        let cleaned = blocking(move || {
            // This unmounts the disks.
            drop(nodes);
            if let Some(launcher) = learner {
                launcher.learn_from(&layout);
            }
            delete_data(&layout)
        });
        cleaned.await.and(killed)
    }

    fn node(&self, id: NodeId) -> Result<Arc<Node>> {
        let found = self.nodes.borrow().iter().find(|node| node.site.member.id() == Some(id)).cloned();
        found.with_context(|| format!("there is no node {id}"))
    }

    /// Without the sandbox, only the bundled broker can have disk faults: it emulates them itself.
    fn disk_emulator(&self) -> Option<ConditionsReader> {
        self.conditions
            .clone()
            .filter(|reader| !self.target.sandboxed && matches!(reader, ConditionsReader::BundledBroker))
    }

    fn with_node<T: Send + 'static>(
        &self,
        id: NodeId,
        action: impl FnOnce(&Node) -> Result<T> + Send + 'static,
    ) -> LocalBoxFuture<'_, Result<T>> {
        Box::pin(async move {
            let node = self.node(id)?;
            blocking(move || action(&node)).await
        })
    }
}

/// Waits for all of them even if one fails, so that nothing is still at work afterwards.
async fn on_each(
    nodes: &[Arc<Node>],
    action: impl Fn(&Node) -> Result<()> + Copy + Send + 'static,
) -> Result<()> {
    let calls = nodes.iter().cloned().map(|node| blocking(move || action(&node)));
    join_all(calls).await.into_iter().collect()
}

/// Nothing restarts a service, so a run that lost one did not test what it meant to.
fn check_services(nodes: &[Arc<Node>]) -> Result<()> {
    for service in nodes.iter().filter(|node| node.site.member.id().is_none()) {
        if let Some(death) = service.take_deaths().pop() {
            bail!(
                "{} ended during the run with {}{}",
                service.site.member,
                death.status,
                service.quote_present_log()
            );
        }
    }
    Ok(())
}

/// Tries every folder even if one fails.
fn delete_data(layout: &Layout) -> Result<()> {
    let folders = layout.sites.iter().flat_map(|site| [site.data_dir(), site.scratch_dir()]);
    let outcomes = Vec::from_iter(folders.filter(|dir: &PathBuf| dir.exists()).map(|dir| {
        std::fs::remove_dir_all(&dir).with_context(|| format!("cannot delete {}", dir.display()))
    }));
    outcomes.into_iter().collect()
}

impl Cluster for ProcessCluster {
    fn target(&self) -> &Target {
        &self.target
    }

    fn timeouts(&self) -> Timeouts {
        self.timeouts
    }

    fn capabilities(&self) -> Capabilities {
        self.capabilities.clone()
    }

    fn make_durable(&self) -> LocalBoxFuture<'_, Result<()>> {
        let nodes = self.nodes.borrow().clone();
        Box::pin(async move { on_each(&nodes, Node::make_durable).await })
    }

    fn start(&self, node: NodeId) -> LocalBoxFuture<'_, Result<()>> {
        self.wire.forget(node);
        self.with_node(node, Node::start)
    }

    fn kill(&self, node: NodeId) -> LocalBoxFuture<'_, Result<()>> {
        self.with_node(node, Node::kill)
    }

    fn stop(&self, node: NodeId, limit: Duration) -> LocalBoxFuture<'_, Result<bool>> {
        self.with_node(node, move |node| node.stop(limit))
    }

    fn pause(&self, node: NodeId) -> LocalBoxFuture<'_, Result<()>> {
        self.with_node(node, Node::pause)
    }

    fn resume(&self, node: NodeId) -> LocalBoxFuture<'_, Result<()>> {
        self.with_node(node, Node::resume)
    }

    fn stall_disks(&self, nodes: Vec<NodeId>) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let nodes = self.with_lossy_disks(nodes)?;
            blocking(move || node::stall_disks(&nodes)).await
        })
    }

    fn power_loss(
        &self,
        nodes: Vec<NodeId>,
        discard: Discard,
        seed: u64,
    ) -> LocalBoxFuture<'_, Result<Vec<u64>>> {
        Box::pin(async move {
            let nodes = self.with_lossy_disks(nodes)?;
            blocking(move || node::power_loss(&nodes, discard, seed)).await
        })
    }

    fn lose_disk(&self, node: NodeId) -> LocalBoxFuture<'_, Result<()>> {
        let (launcher, cluster_id, limit) =
            (self.launcher.clone(), self.layout.cluster_id.clone(), self.timeouts.max_wait);
        self.with_node(node, move |node| {
            node.lose_disk(|| launcher.format(&node.site.member, &cluster_id, &node.site.data_dir()), limit)
        })
    }

    fn set_disk_fault(&self, node: NodeId, fault: Option<DiskFault>) -> LocalBoxFuture<'_, Result<()>> {
        let reader = self.disk_emulator();
        self.with_node(node, move |node| node.set_disk_fault(fault, reader.as_ref()))
    }

    fn disk_fault_took_effect(&self, node: NodeId) -> LocalBoxFuture<'_, Result<bool>> {
        let reader = self.disk_emulator();
        self.with_node(node, move |node| node.disk_fault_took_effect(reader.as_ref()))
    }

    fn shift_clock(&self, node: NodeId, millis: i64) -> LocalBoxFuture<'_, Result<()>> {
        let reader = self.conditions.clone();
        self.with_node(node, move |node| {
            node.shift_clock(millis, &reader.context("this cluster's clocks cannot be moved")?)
        })
    }

    fn intercept(
        &self,
        rule: InterceptRule,
        nodes: Vec<NodeId>,
    ) -> Result<(InterceptId, oneshot::Receiver<Intercepted>)> {
        let gate = self.intercepts.as_ref().context("this cluster has no relay in front of its brokers")?;
        Ok(gate.intercepts().set(rule, nodes))
    }

    fn release_intercept(&self, id: InterceptId) {
        if let Some(gate) = &self.intercepts {
            gate.release(id);
        }
    }

    fn delay(&self, blocks: Vec<Block>, by: Duration) -> Result<BlockId> {
        self.network.block(&self.layout, blocks, Some(by))
    }

    fn block(&self, blocks: Vec<Block>) -> Result<BlockId> {
        self.network.block(&self.layout, blocks, None)
    }

    fn blocked(&self, id: BlockId) -> u64 {
        self.network.blocked(id)
    }

    fn unblock(&self, id: BlockId) -> Result<()> {
        self.network.unblock(id)
    }

    fn take_exits(&self) -> Vec<Exit> {
        let mut exits = Vec::new();
        for node in self.nodes.borrow().iter() {
            let Some(id) = node.site.member.id() else { continue };
            exits.extend(node.take_deaths().into_iter().map(|death| death.into_exit(id)));
        }
        exits
    }
}
