//! A running cluster of real processes.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::channel::oneshot;
use futures::future::{LocalBoxFuture, join_all};
use highwater_history::{Discard, FaultKind, LoggedProblem, NodeId};
use highwater_interfaces::{
    Block, BlockId, Capability, Cluster, ClusterInfo, DiskFault, Exit, InterceptId, InterceptRule,
    Intercepted, Listener, NodePlan, Traffic, Wire,
};
use highwater_sandbox::Sandbox;
use tokio::task::JoinSet;

use crate::conditions::ConditionsReader;
use crate::layout::{Layout, Member};
use crate::logs::problems_in;
use crate::network::Network;
use crate::node::{self, Node};
use crate::ready::Readiness;
use crate::relay::{self, Gate};
use crate::setup::Builder;
use crate::tcp::Addresses;
use crate::{HostListeners, ResolvedTarget, TcpWire, blocking, lock};

/// Dropping it kills the nodes too, but only [`ProcessCluster::shutdown`] deletes their data.
pub struct ProcessCluster {
    info: ClusterInfo,
    builder: Arc<Mutex<Builder>>,
    /// A copy of the builder's, which may be busy on another thread.
    layout: RefCell<Layout>,
    /// Empty after shutdown.
    nodes: RefCell<Vec<Arc<Node>>>,
    network: Network,
    gate: Gate,
    relays: RefCell<Vec<JoinSet<()>>>,
    addresses: Addresses,
    controller_addresses: Addresses,
    wire: Rc<TcpWire>,
    conditions: Option<ConditionsReader>,
    became_ready: Cell<bool>,
}

impl ProcessCluster {
    /// Lays the nodes out under `run_dir`, starts them, and returns once every broker lists all brokers.
    pub async fn start(
        resolved: &ResolvedTarget,
        sandbox: Option<Sandbox>,
        run_dir: &Path,
        host_listeners: Option<HostListeners>,
    ) -> Result<Rc<Self>> {
        let sandboxed = sandbox.is_some();
        let info = resolved.info(sandboxed);
        let conditions =
            resolved.profile.conditions.clone().filter(|_| resolved.plan.needs.clock || !sandboxed);
        let builder = Builder::new(resolved, sandbox.clone(), conditions.clone(), host_listeners, run_dir)?;
        let (gate, [addresses, controller_addresses]) = (Gate::default(), <[Addresses; 2]>::default());
        let why_direct = info.capabilities.why_missing(Capability::BlockNodeTraffic, FaultKind::Partition);
        let cluster = Self {
            info,
            layout: builder.layout.clone().into(),
            builder: Arc::new(builder.into()),
            nodes: RefCell::default(),
            network: match (sandbox, why_direct) {
                (Some(sandbox), _) => Network::Switch(sandbox, RefCell::default()),
                (None, Some(reason)) => Network::Direct(reason),
                (None, None) => Network::Relays(gate.clone()),
            },
            gate,
            relays: RefCell::default(),
            wire: Rc::new(TcpWire::over(addresses.clone()).with_controllers(controller_addresses.clone())),
            addresses,
            controller_addresses,
            conditions,
            became_ready: Cell::new(false),
        };
        let services = resolved.profile.services.iter().cloned().map(Member::Service);
        cluster.lay_out(services.chain(resolved.nodes.iter().cloned().map(Member::Node)).collect()).await?;
        if let Err(error) = cluster.bring_up().await {
            // The failure to start is the one worth reporting.
            let _ = cluster.shutdown().await;
            return Err(error);
        }
        cluster.became_ready.set(true);
        Ok(Rc::new(cluster))
    }

    async fn lay_out(&self, members: Vec<Member>) -> Result<()> {
        let builder = self.builder.clone();
        let (nodes, routes, layout) = blocking(move || {
            let mut builder = lock(&builder);
            Ok((builder.add(members)?, std::mem::take(&mut builder.routes), builder.layout.clone()))
        })
        .await?;
        for (id, site) in layout.sites.iter().filter_map(|site| Some((site.member.id()?, site))) {
            self.addresses.borrow_mut().insert(id, site.endpoints[0].probed);
            let of_controller = site.endpoint(Listener::Controller).map(|end| (id, end.probed));
            self.controller_addresses.borrow_mut().extend(of_controller);
        }
        self.layout.replace(layout);
        self.nodes.borrow_mut().extend(nodes);
        self.relays.borrow_mut().push(relay::spawn(routes, &self.gate)?);
        Ok(())
    }

    /// Services come up one by one, since each may need the one before. The nodes then start together.
    async fn bring_up(&self) -> Result<()> {
        let all = self.nodes.borrow().clone();
        let max_wait = self.info.timeouts.max_wait;
        let readiness =
            Readiness { nodes: &all, brokers: &self.info.target.brokers, wire: &*self.wire, max_wait };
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
        if let Some(reason) = self.info.capabilities.why_missing(Capability::CutPower, FaultKind::PowerLoss) {
            bail!("{reason}");
        }
        nodes.into_iter().map(|id| self.node(id)).collect()
    }

    /// `HOST:PORT,…` for Kafka clients.
    pub fn bootstrap_servers(&self) -> String {
        let is_there = |(id, _): &(NodeId, _)| self.node(*id).is_ok();
        let layout = self.layout.borrow();
        Vec::from_iter(layout.advertised(Listener::Client).filter(is_there).map(|(_, it)| it.to_string()))
            .join(",")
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
        join_all(self.relays.take().iter_mut().map(JoinSet::shutdown)).await;
        let (builder, became_ready) = (self.builder.clone(), self.became_ready.get());
        let cleaned = blocking(move || {
            let mut builder = lock(&builder);
            builder.private_configs.clear();
            // This unmounts the disks.
            drop(nodes);
            if became_ready {
                builder.target.launcher.learn_from(&builder.layout);
            }
            delete_data(&builder.layout)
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
            .filter(|reader| !self.info.target.sandboxed && matches!(reader, ConditionsReader::BundledBroker))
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
    let folders = folders.chain([layout.remote_dir.clone()]);
    let outcomes = Vec::from_iter(folders.filter(|dir: &PathBuf| dir.exists()).map(|dir| {
        std::fs::remove_dir_all(&dir).with_context(|| format!("cannot delete {}", dir.display()))
    }));
    outcomes.into_iter().collect()
}

impl Cluster for ProcessCluster {
    fn info(&self) -> &ClusterInfo {
        &self.info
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

    fn add_node(&self, plan: NodePlan) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let (id, limit) = (plan.id, self.info.timeouts.max_wait);
            ensure!(
                !plan.roles.is_controller(),
                "node {id} cannot join as a controller: only brokers can be added"
            );
            ensure!(self.layout.borrow().node(id).is_none(), "the node id {id} has been used before");
            self.lay_out(vec![Member::Node(plan)]).await?;
            self.with_node(id, move |node| node.prepare(limit).and_then(|()| node.start())).await
        })
    }

    fn remove_node(&self, id: NodeId) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(async move {
            self.kill(id).await?;
            let is_it = |node: &mut Arc<Node>| node.site.member.id() == Some(id);
            let removed = Vec::from_iter(self.nodes.borrow_mut().extract_if(.., is_it));
            // This unmounts its disk.
            Ok(tokio::task::spawn_blocking(move || drop(removed)).await?)
        })
    }

    fn set_upgraded(&self, node: NodeId, is_upgraded: bool) -> LocalBoxFuture<'_, Result<()>> {
        let builder = self.builder.clone();
        self.with_node(node, move |node| lock(&builder).set_upgraded(node, is_upgraded))
    }

    fn fail_log_dir(&self, node: NodeId, folder: Option<String>) -> LocalBoxFuture<'_, Result<()>> {
        self.with_node(node, move |node| node.fail_folder(folder.as_deref()))
    }

    fn controller_address(&self, node: NodeId) -> Option<std::net::SocketAddr> {
        Some(self.layout.borrow().node(node)?.endpoint(Listener::Controller)?.advertised)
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
        let (builder, limit) = (self.builder.clone(), self.info.timeouts.max_wait);
        self.with_node(node, move |node| node.lose_disk(|| lock(&builder).format(&node.site.member), limit))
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

    fn traffic(&self) -> &dyn Traffic {
        self
    }

    fn take_exits(&self) -> Vec<Exit> {
        let mut exits = Vec::new();
        for node in self.nodes.borrow().iter() {
            let Some(id) = node.site.member.id() else { continue };
            exits.extend(node.take_deaths().into_iter().map(|death| death.into_exit(id)));
        }
        exits
    }

    fn take_logged(&self) -> Vec<(NodeId, LoggedProblem, String)> {
        let mut logged = Vec::new();
        for node in self.nodes.borrow().iter() {
            let Some(id) = node.site.member.id() else { continue };
            logged.extend(
                problems_in(&node.log.take_unread()).into_iter().map(|(what, text)| (id, what, text)),
            );
        }
        logged
    }
}

impl Traffic for ProcessCluster {
    fn intercept(
        &self,
        rule: InterceptRule,
        nodes: Vec<NodeId>,
    ) -> Result<(InterceptId, oneshot::Receiver<Intercepted>)> {
        let has_relays = self.relays.borrow().iter().any(|relays| !relays.is_empty());
        ensure!(has_relays, "this cluster has no relay in front of its brokers");
        self.gate.intercept(rule, nodes)
    }

    fn release_intercept(&self, id: InterceptId) {
        self.gate.release_intercept(id);
    }

    fn delay(&self, blocks: Vec<Block>, by: Duration) -> Result<BlockId> {
        self.network.block(&self.layout.borrow(), blocks, Some(by))
    }

    fn block(&self, blocks: Vec<Block>) -> Result<BlockId> {
        self.network.block(&self.layout.borrow(), blocks, None)
    }

    fn blocked(&self, id: BlockId) -> u64 {
        self.network.blocked(id)
    }

    fn unblock(&self, id: BlockId) -> Result<()> {
        self.network.unblock(id)
    }
}
