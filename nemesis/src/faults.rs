//! Applies and undoes faults, and keeps track of overlapping ones.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use highwater_history::{Event, FaultId, FaultKind, NodeId};
use highwater_interfaces::{BlockId, Exit, World};

use crate::{FaultStep, cuts};

const CONFIRMATION_POLL: Duration = Duration::from_millis(10);

struct InForce {
    id: FaultId,
    kind: FaultKind,
    name: Option<String>,
    nodes: Vec<NodeId>,
    /// A partition's rules, and whether they have been seen to stop anything.
    blocks: Option<(BlockId, bool)>,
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
        match kind {
            // A killed node still has its page cache to lose.
            FaultKind::PowerLoss => self.hit_by(&[FaultKind::PowerLoss]),
            FaultKind::Kill | FaultKind::Partition => self.down(),
            FaultKind::Pause => self.down().into_iter().chain(self.hit_by(&[FaultKind::Pause])).collect(),
        }
    }

    pub async fn apply(&mut self, step: &FaultStep, nodes: Vec<NodeId>, seed: u64) -> Result<()> {
        let (cluster, journal) = (&self.world.cluster, &self.world.journal);
        let (id, kind) = (self.next_id, step.kind);
        self.next_id += 1;
        journal.record(Event::Fault {
            id,
            kind,
            role: step.on.to_string(),
            nodes: nodes.clone(),
            cut: (kind == FaultKind::Partition).then_some(step.cut),
            discard: (kind == FaultKind::PowerLoss).then_some(step.discard),
        });
        self.in_force.push(InForce { id, kind, name: step.name.clone(), nodes: nodes.clone(), blocks: None });
        let mut discarded_bytes = Vec::new();
        match kind {
            FaultKind::Kill => {
                futures::future::try_join_all(nodes.iter().map(|node| cluster.kill(*node))).await?;
            }
            FaultKind::PowerLoss => {
                if !step.stall.is_zero() {
                    cluster.stall_disks(nodes.clone()).await?;
                    self.world.clock.sleep(step.stall).await;
                }
                discarded_bytes = cluster.power_loss(nodes.clone(), step.discard, seed).await?;
            }
            FaultKind::Pause => {
                for node in &nodes {
                    cluster.pause(*node).await?;
                    self.paused.insert(*node);
                }
            }
            FaultKind::Partition => return self.partition(step, &nodes).await,
        }
        if kind != FaultKind::Pause {
            self.paused.retain(|node| !nodes.contains(node));
        }
        journal.record(Event::FaultEffect { id, discarded_bytes });
        Ok(())
    }

    /// A partition has taken effect only once it has stopped some traffic.
    async fn partition(&mut self, step: &FaultStep, nodes: &[NodeId]) -> Result<()> {
        let World { cluster, clock, .. } = self.world;
        let target = cluster.target();
        let blocks = cluster.block(cuts::blocks(&target.brokers, &target.controllers, nodes, step.cut))?;
        let fault = self.in_force.last_mut().expect("the fault was just added");
        fault.blocks = Some((blocks, false));
        let deadline = clock.now() + cluster.pace().session_timeout;
        while !confirm_partition(self.world, fault) && clock.now() < deadline {
            clock.sleep(CONFIRMATION_POLL).await;
        }
        Ok(())
    }

    /// Undoes the fault of this name if it is in force, or with none all of them.
    pub async fn heal(&mut self, name: Option<&str>) -> Result<()> {
        let cluster = &self.world.cluster;
        while let Some(index) =
            self.in_force.iter().position(|fault| name.is_none() || fault.name.as_deref() == name)
        {
            let mut fault = self.in_force.remove(index);
            confirm_partition(self.world, &mut fault);
            if let Some((blocks, _)) = fault.blocks {
                cluster.unblock(blocks)?;
            }
            for node in &fault.nodes {
                match fault.kind {
                    FaultKind::Kill | FaultKind::PowerLoss if !self.down().contains(node) => {
                        cluster.start(*node).await?
                    }
                    FaultKind::Pause if self.paused.remove(node) => cluster.resume(*node).await?,
                    _ => {}
                }
            }
            self.world.journal.record(Event::Healed { id: fault.id });
        }
        Ok(())
    }

    /// Records the nodes that ended by themselves, and starts them again.
    pub async fn restart_exited(&mut self) -> Result<()> {
        for Exit { node, status, registration_timeout, log } in self.world.cluster.take_exits() {
            self.world.journal.record(Event::Exited { node, status, registration_timeout, log });
            if !self.down().contains(&node) {
                self.world.cluster.start(node).await?;
            }
        }
        Ok(())
    }

    fn down(&self) -> BTreeSet<NodeId> {
        self.hit_by(&[FaultKind::Kill, FaultKind::PowerLoss])
    }

    fn hit_by(&self, kinds: &[FaultKind]) -> BTreeSet<NodeId> {
        let faults = self.in_force.iter().filter(|fault| kinds.contains(&fault.kind));
        faults.flat_map(|fault| fault.nodes.iter().copied()).collect()
    }
}

fn confirm_partition(world: &World, fault: &mut InForce) -> bool {
    let Some((blocks, confirmed)) = &mut fault.blocks else { return false };
    if !*confirmed && world.cluster.blocked(*blocks) > 0 {
        *confirmed = true;
        world.journal.record(Event::FaultEffect { id: fault.id, discarded_bytes: Vec::new() });
    }
    *confirmed
}
