//! Applies and undoes faults, and keeps track of overlapping ones.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use futures::future::{join_all, try_join_all};
use highwater_history::{Cut, Event, FaultId, FaultKind, NodeId};
use highwater_interfaces::{BlockId, Caught, DiskTrouble, Exit, Operator, Trap, TrapId, World};

use crate::{FaultStep, cuts, elections, lost_metadata};

const CONFIRMATION_POLL: Duration = Duration::from_millis(10);

struct InForce {
    id: FaultId,
    kind: FaultKind,
    name: Option<String>,
    nodes: Vec<NodeId>,
    confirmed: bool,
    /// The cluster's operator makes it.
    operated: bool,
    /// The rules of a partition or a delay.
    blocks: Option<BlockId>,
    trap: Option<TrapId>,
}

pub struct Faults<'a> {
    world: &'a World,
    next_id: FaultId,
    in_force: Vec<InForce>,
    /// A process that is killed while paused is no longer in here: its successor runs.
    paused: BTreeSet<NodeId>,
}

impl<'a> Faults<'a> {
    pub fn new(world: &'a World) -> Self {
        Self { world, next_id: 0, in_force: Vec::new(), paused: BTreeSet::new() }
    }

    /// The nodes to which a fault of this kind would do nothing.
    pub fn immune_to(&self, kind: FaultKind) -> BTreeSet<NodeId> {
        use FaultKind::*;
        let mut immune = self.hit_by(|other| match kind {
            // A killed node still has its page cache to lose.
            PowerLoss => matches!(other, PowerLoss | DiskLoss),
            DiskLoss => matches!(other, DiskLoss | DiskFull),
            Kill | Partition | Delay | Request | Elect | ClientCrash => other.ends_process(),
            Pause | Stop => other.ends_process() || other == Pause,
            DiskFull | SlowDisk => other.ends_process() || matches!(other, Pause | SlowDisk),
            Clock => other.ends_process() || matches!(other, Pause | Clock),
        });
        // An operator's faults know nothing of each other, so undoing one could undo or trip over another.
        if self.world.cluster.operator().is_some_and(|operator| operator.makes(kind)) {
            immune.extend(self.in_force.iter().filter(|fault| fault.operated).flat_map(|fault| &fault.nodes));
        }
        immune
    }

    /// Returns the node that a request fault caught a message of.
    pub async fn apply(&mut self, step: &FaultStep, nodes: Vec<NodeId>, seed: u64) -> Result<Option<NodeId>> {
        let (world, id, kind) = (self.world, self.next_id, step.kind);
        self.next_id += 1;
        world.journal.record(Event::Fault {
            id,
            kind,
            role: step.on.to_string(),
            nodes: nodes.clone(),
            cut: kind.has_cut().then_some(step.cut),
            discard: (kind == FaultKind::PowerLoss).then_some(step.discard),
        });
        let name = step.name.clone();
        let is_at_the_clients = kind.has_cut() && step.cut == Cut::Clients;
        let operator = world.cluster.operator().filter(|operator| operator.makes(kind) && !is_at_the_clients);
        let operated = operator.is_some();
        self.in_force.push(InForce {
            id,
            kind,
            name,
            nodes,
            confirmed: false,
            operated,
            blocks: None,
            trap: None,
        });
        let fault = self.in_force.last_mut().expect("the fault was just added");
        if let Some(operator) = operator {
            return fault.delegate(world, operator, step).await.map(|()| None);
        }
        match kind {
            FaultKind::Pause => self.paused.extend(&fault.nodes),
            _ if kind.ends_process() => self.paused.retain(|node| !fault.nodes.contains(node)),
            _ => {}
        }
        let pace = world.cluster.pace();
        let limit = if step.optional { pace.session_timeout * 2 } else { pace.patience };
        if kind == FaultKind::Request {
            return fault.catch(world, step.trap, limit).await;
        }
        fault.strike(world, step, seed, limit).await?;
        // These take effect only once they have stopped or slowed something.
        let waits = fault.blocks.is_some() || matches!(kind, FaultKind::DiskFull | FaultKind::SlowDisk);
        let deadline = world.clock.now() + pace.session_timeout;
        while waits && !fault.look_for_effect(world).await? && world.clock.now() < deadline {
            world.clock.sleep(CONFIRMATION_POLL).await;
        }
        Ok(None)
    }

    /// Undoes the fault of this name if it is in force, or with none all of them.
    pub async fn heal(&mut self, name: Option<&str>) -> Result<()> {
        let is_meant = |fault: &InForce| name.is_none() || fault.name.as_deref() == name;
        while let Some(index) = self.in_force.iter().position(is_meant) {
            self.undo(index).await?;
        }
        Ok(())
    }

    async fn undo(&mut self, index: usize) -> Result<()> {
        let (world, cluster, fault) = (self.world, &self.world.cluster, &mut self.in_force[index]);
        fault.look_for_effect(world).await?;
        if fault.kind == FaultKind::DiskFull && !fault.operated {
            // A broker that has given its disk up may be slow to exit, and needs a restart in any case.
            try_join_all(fault.nodes.iter().map(|node| cluster.kill(*node))).await?;
            self.restart_exited().await?;
        }
        let fault = self.in_force.remove(index);
        if let Some(blocks) = fault.blocks {
            cluster.unblock(blocks)?;
        }
        if let Some(trap) = fault.trap {
            cluster.release_trap(trap);
        }
        if let Some(operator) = cluster.operator().filter(|_| fault.operated) {
            let undone = join_all(fault.nodes.iter().map(|node| operator.undo(fault.kind, *node))).await;
            undone.into_iter().collect::<Result<()>>()?;
        } else {
            for node in &fault.nodes {
                self.restore(fault.kind, *node).await?;
            }
        }
        world.journal.record(Event::Healed { id: fault.id });
        Ok(())
    }

    /// Call this once the fault is no longer in force. The node stays down if another fault keeps it so.
    async fn restore(&mut self, kind: FaultKind, node: NodeId) -> Result<()> {
        let cluster = &self.world.cluster;
        match kind {
            FaultKind::Pause if self.paused.remove(&node) => cluster.resume(node).await?,
            FaultKind::DiskFull | FaultKind::SlowDisk => cluster.trouble_disk(node, None).await?,
            FaultKind::Clock => cluster.shift_clock(node, 0).await?,
            _ => {}
        }
        if kind.ends_process() && !self.down().contains(&node) {
            cluster.start(node).await?;
        }
        Ok(())
    }

    /// Records the nodes that ended by themselves, and starts them again.
    pub async fn restart_exited(&mut self) -> Result<()> {
        let World { cluster, journal, .. } = self.world;
        for Exit { node, status, registration_timeout, log } in cluster.take_exits() {
            let cause = lost_metadata::shown_by(&log, &cluster.target().controllers, &journal.view());
            if let Some(loss) = cause {
                journal.record(loss);
            }
            journal.record(Event::Exited { node, status, registration_timeout, log });
            if !self.down().contains(&node) {
                cluster.start(node).await?;
            }
        }
        Ok(())
    }

    fn down(&self) -> BTreeSet<NodeId> {
        self.hit_by(FaultKind::ends_process)
    }

    fn hit_by(&self, is_meant: impl Fn(FaultKind) -> bool) -> BTreeSet<NodeId> {
        let faults = self.in_force.iter().filter(|fault| is_meant(fault.kind));
        faults.flat_map(|fault| fault.nodes.iter().copied()).collect()
    }
}

impl InForce {
    /// Confirms the fault if its effect is certain on return.
    async fn strike(&mut self, world: &World, step: &FaultStep, seed: u64, limit: Duration) -> Result<()> {
        let (cluster, nodes) = (&world.cluster, &self.nodes);
        let each = || nodes.iter().copied();
        let mut discarded_bytes = Vec::new();
        let struck = match self.kind {
            FaultKind::Kill => try_join_all(each().map(|node| cluster.kill(node))).await.map(|_| true)?,
            FaultKind::Pause => try_join_all(each().map(|node| cluster.pause(node))).await.map(|_| true)?,
            FaultKind::DiskLoss => {
                try_join_all(each().map(|node| cluster.lose_disk(node))).await.map(|_| true)?
            }
            FaultKind::Stop => {
                let limit = cluster.pace().session_timeout * 6;
                try_join_all(each().map(|node| cluster.stop(node, limit))).await?.contains(&true)
            }
            FaultKind::PowerLoss => {
                if !step.stall.is_zero() {
                    cluster.stall_disks(nodes.clone()).await?;
                    world.clock.sleep(step.stall).await;
                }
                discarded_bytes = cluster.power_loss(nodes.clone(), step.discard, seed).await?;
                true
            }
            FaultKind::Partition | FaultKind::Delay => self.cut(world, step).map(|()| false)?,
            FaultKind::DiskFull | FaultKind::SlowDisk => {
                let trouble = if self.kind == FaultKind::DiskFull {
                    DiskTrouble::Full
                } else {
                    DiskTrouble::Slow(step.by)
                };
                try_join_all(each().map(|node| cluster.trouble_disk(node, Some(trouble))))
                    .await
                    .map(|_| false)?
            }
            FaultKind::Clock => {
                let millis = step.by.as_millis() as i64 * if step.back { -1 } else { 1 };
                try_join_all(each().map(|node| cluster.shift_clock(node, millis))).await.map(|_| true)?
            }
            FaultKind::Elect => {
                let (partitions, leaders): (Vec<_>, Vec<_>) = elections::displaced(&world.journal.view())
                    .filter(|(_, node)| nodes.contains(node))
                    .unzip();
                let elected = elections::order(world, elections::PREFERRED, &partitions, limit, |view| {
                    partitions
                        .iter()
                        .zip(&leaders)
                        .any(|(partition, node)| view.partitions[partition].leader() == Some(*node))
                });
                elected.await
            }
            // The workload sees the order in the history, and chooses the client.
            FaultKind::ClientCrash => {
                let since = world.journal.stamp();
                world.until(limit, |view| view.last_crash > since).await
            }
            FaultKind::Request => false,
        };
        if struck {
            self.confirm(world, discarded_bytes);
        }
        Ok(())
    }

    fn cut(&mut self, world @ World { cluster, .. }: &World, step: &FaultStep) -> Result<()> {
        let blocks = cuts::blocks(&world.brokers(), &cluster.target().controllers, &self.nodes, step.cut);
        let is_delay = self.kind == FaultKind::Delay;
        self.blocks = Some(if is_delay { cluster.delay(blocks, step.by) } else { cluster.block(blocks) }?);
        Ok(())
    }

    /// Each command runs to its end even if another fails, so that it is known what there is to undo.
    async fn delegate(&mut self, world: &World, operator: &dyn Operator, step: &FaultStep) -> Result<()> {
        if self.kind.has_cut() {
            self.cut(world, step)?;
        }
        let struck = join_all(self.nodes.iter().map(|node| operator.apply(self.kind, *node))).await;
        if !struck.into_iter().collect::<Result<Vec<_>>>()?.contains(&false) {
            self.confirm(world, Vec::new());
        }
        Ok(())
    }

    async fn catch(&mut self, world: &World, trap: Trap, limit: Duration) -> Result<Option<NodeId>> {
        let (id, mut sprung) = world.cluster.set_trap(trap, self.nodes.clone())?;
        let Some(Ok(Caught { node, client })) = world.clock.within(limit, &mut sprung).await else {
            world.cluster.release_trap(id);
            return Ok(None);
        };
        self.trap = Some(id);
        let (api, response, action) = (format!("{:?}", trap.api), trap.response, trap.action);
        world.journal.record(Event::Intercepted { id: self.id, node, client, api, response, action });
        self.confirm(world, Vec::new());
        Ok(Some(node))
    }

    async fn look_for_effect(&mut self, world: &World) -> Result<bool> {
        let struck = match (self.kind, self.blocks) {
            _ if self.confirmed || self.operated => return Ok(self.confirmed),
            (_, Some(blocks)) => world.cluster.blocked(blocks) > 0,
            (FaultKind::DiskFull | FaultKind::SlowDisk, _) => {
                try_join_all(self.nodes.iter().map(|node| world.cluster.disk_trouble_struck(*node)))
                    .await?
                    .contains(&true)
            }
            _ => false,
        };
        if struck {
            self.confirm(world, Vec::new());
        }
        Ok(struck)
    }

    fn confirm(&mut self, world: &World, discarded_bytes: Vec<u64>) {
        self.confirmed = true;
        world.journal.record(Event::FaultEffect { id: self.id, discarded_bytes });
    }
}
