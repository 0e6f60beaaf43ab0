//! The faults that are in force: applying, confirming and healing them, also when they overlap.

use std::any::Any;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use futures::future::{LocalBoxFuture, join_all, try_join_all};
use highwater_history::{Cut, Event, FaultId, FaultKind, NodeId};
use highwater_interfaces::{Cluster, Exit, World};

use crate::faults::{Effect, FaultType, profile, with_inner};
use crate::operations::Operations;
use crate::{Fault, FaultStep, lost_metadata};

const CONFIRMATION_POLL: Duration = Duration::from_millis(10);

/// One use of a fault, from `apply` to `undo`.
pub struct Injection<'a> {
    pub world: &'a World,
    pub id: FaultId,
    pub nodes: Vec<NodeId>,
    pub partition: highwater_history::Partition,
    pub seed: u64,
    /// How long `apply` may wait for the cluster or the clients.
    pub limit: Duration,
    /// The nodes whose process a later fault has ended.
    pub ended_since: BTreeSet<NodeId>,
    /// Set by a fault that loses unflushed bytes: how many each node lost.
    pub discarded_bytes: Vec<u64>,
    /// Set by a fault that catches a message: its broker.
    pub trigger: Option<NodeId>,
    kept: Option<Box<dyn Any>>,
}

impl<'a> Injection<'a> {
    /// Acts on all its nodes at once.
    pub async fn on_each_node<T>(
        &self,
        act: impl Fn(&'a dyn Cluster, NodeId) -> LocalBoxFuture<'a, Result<T>>,
    ) -> Result<Vec<T>> {
        try_join_all(self.nodes.iter().map(|node| act(&*self.world.cluster, *node))).await
    }

    /// Stores the one value that the fault needs for confirming or undoing, such as a rule's id or a former setting.
    pub fn keep(&mut self, value: impl Any) {
        self.kept = Some(Box::new(value));
    }

    pub fn kept<T: Any>(&self) -> Option<&T> {
        self.kept.as_ref()?.downcast_ref()
    }
}

struct ActiveFault<'a> {
    step: FaultStep,
    injection: Injection<'a>,
    /// The cluster applies it in its own way.
    is_whole_node: bool,
    effect: Effect,
}

pub struct ActiveFaults<'a> {
    world: &'a World,
    operations: Rc<Operations>,
    next_id: FaultId,
    in_force: Vec<ActiveFault<'a>>,
}

impl<'a> ActiveFaults<'a> {
    pub fn new(world: &'a World, operations: Rc<Operations>) -> Self {
        Self { world, operations, next_id: 0, in_force: Vec::new() }
    }

    /// The nodes to which a fault of this kind would do nothing, or must not be applied now.
    pub fn immune_to(&self, kind: FaultKind) -> BTreeSet<NodeId> {
        // Whole-node faults know nothing of each other, so undoing one could undo or break another.
        let is_whole_node = self.world.cluster.info().capabilities.has_whole_node_fault(kind);
        let is_in_the_way = |other: &&ActiveFault| {
            (profile(kind).is_masked_by)(other.step.kind()) || (is_whole_node && other.is_whole_node)
        };
        self.in_force.iter().filter(is_in_the_way).flat_map(|other| &other.injection.nodes).copied().collect()
    }

    /// Returns the broker of the message that the fault caught, if it caught one.
    pub async fn apply(&mut self, step: &FaultStep, nodes: Vec<NodeId>, seed: u64) -> Result<Option<NodeId>> {
        let (world, id, kind, cut) = (self.world, self.next_id, step.kind(), step.fault.cut());
        self.next_id += 1;
        let discard = if let Fault::PowerLoss(loss) = &step.fault { Some(loss.discard) } else { None };
        world.journal.record(Event::Fault {
            id,
            kind,
            role: step.on.to_string(),
            nodes: nodes.clone(),
            cut,
            discard,
        });
        if kind.ends_process() {
            self.in_force.iter_mut().for_each(|earlier| earlier.injection.ended_since.extend(&nodes));
        }
        let timeouts = world.cluster.timeouts();
        let limit = if step.optional { timeouts.session_timeout * 2 } else { timeouts.max_wait };
        if kind.is_operation() {
            self.operations.order(id, step, nodes.clone(), seed);
        }
        let (ended_since, discarded_bytes, trigger, kept) = Default::default();
        let injection = Injection {
            world,
            id,
            nodes,
            partition: step.partition,
            seed,
            limit,
            ended_since,
            discarded_bytes,
            trigger,
            kept,
        };
        let is_whole_node =
            world.cluster.info().capabilities.has_whole_node_fault(kind) && cut != Some(Cut::Clients);
        // It is listed first, so that healing also undoes a fault that failed halfway.
        let fault = self.in_force.push_mut(ActiveFault {
            step: step.clone(),
            injection,
            is_whole_node,
            effect: Effect::NotSeen,
        });
        fault.apply().await?;
        let deadline = world.clock.now() + timeouts.session_timeout;
        while fault.look_for_effect().await? == Effect::Pending && world.clock.now() < deadline {
            world.clock.sleep(CONFIRMATION_POLL).await;
        }
        Ok(fault.injection.trigger)
    }

    pub fn latest_id(&self) -> FaultId {
        self.next_id - 1
    }

    /// Undoes the fault of this name if it is in force, or with none all of them.
    pub async fn heal(&mut self, name: Option<&str>) -> Result<()> {
        let is_meant = |fault: &ActiveFault| name.is_none() || fault.step.name.as_deref() == name;
        while let Some(index) = self.in_force.iter().position(is_meant) {
            self.in_force[index].look_for_effect().await?;
            let is_killed = self.kill_for_restart(index).await?;
            let kill = self.in_force.pop_if(|_| is_killed);
            self.in_force.remove(index).undo().await?;
            if let Some(kill) = kill {
                kill.undo().await?;
            }
        }
        Ok(())
    }

    /// Kills the nodes of this fault if it needs a restart, as a fault of its own so that the history shows it.
    async fn kill_for_restart(&mut self, index: usize) -> Result<bool> {
        let ActiveFault { step, injection, .. } = &self.in_force[index];
        let (kill, mut running) = (FaultStep::new(FaultKind::Kill, step.on), injection.nodes.clone());
        running.retain(|node| faults_keeping_down(self.world, *node).is_empty());
        if !profile(step.kind()).needs_restart || running.is_empty() {
            return Ok(false);
        }
        // The kill would hide a crash that came just before it.
        restart_exited(self.world).await?;
        self.apply(&kill, running, 0).await.map(|_| true)
    }
}

impl ActiveFault<'_> {
    /// A whole-node fault on the network still needs its own code, for the clients' side of its cut.
    fn runs_own_code(&self) -> bool {
        !self.is_whole_node || self.step.kind().has_cut()
    }

    async fn apply(&mut self) -> Result<()> {
        let mut effect = Effect::NotSeen;
        if self.runs_own_code() {
            effect = with_inner!(&self.step.fault, fault => fault.apply(&mut self.injection).await)?;
        }
        if self.is_whole_node {
            let Injection { world, nodes, .. } = &self.injection;
            // Each command runs to its end even if another fails, so that it is known what there is to undo.
            let seen =
                join_all(nodes.iter().map(|node| world.cluster.apply_to_whole_node(self.step.kind(), *node)))
                    .await;
            effect = Effect::seen_if(!seen.into_iter().collect::<Result<Vec<_>>>()?.contains(&false));
        }
        self.set_effect(effect);
        Ok(())
    }

    async fn look_for_effect(&mut self) -> Result<Effect> {
        if self.effect == Effect::Pending
            && with_inner!(&self.step.fault, fault => fault.has_taken_effect(&self.injection).await)?
        {
            self.set_effect(Effect::Seen);
        }
        Ok(self.effect)
    }

    fn set_effect(&mut self, effect: Effect) {
        self.effect = effect;
        if effect == Effect::Seen {
            let Injection { world, id, discarded_bytes, .. } = &self.injection;
            world.journal.record(Event::FaultEffect { id: *id, discarded_bytes: discarded_bytes.clone() });
        }
    }

    async fn undo(self) -> Result<()> {
        let (Injection { world, id, nodes, .. }, kind) = (&self.injection, self.step.kind());
        if self.runs_own_code() {
            with_inner!(&self.step.fault, fault => fault.undo(&self.injection).await)?;
        }
        if self.is_whole_node {
            let undone =
                join_all(nodes.iter().map(|node| world.cluster.undo_on_whole_node(kind, *node))).await;
            undone.into_iter().collect::<Result<()>>()?;
        } else if kind.ends_process() {
            record_logged(world);
            for node in nodes.iter().filter(|node| faults_keeping_down(world, **node) == [*id]) {
                world.cluster.start(*node).await?;
            }
        }
        world.journal.record(Event::Healed { id: *id });
        Ok(())
    }
}

/// Records the nodes that ended by themselves, and starts those that no fault keeps down.
pub async fn restart_exited(world @ World { cluster, journal, .. }: &World) -> Result<()> {
    let exits = cluster.take_exits();
    record_logged(world);
    for Exit { node, status, registration_timeout, log } in exits {
        let cause = lost_metadata::shown_by(&log, &cluster.target().controllers, &journal.view());
        if let Some(loss) = cause {
            journal.record(loss);
        }
        journal.record(Event::Exited { node, status, registration_timeout, log });
        if faults_keeping_down(world, node).is_empty() {
            cluster.start(node).await?;
        }
    }
    Ok(())
}

/// Called before a node is started again too, so that the history shows which faults were in force when a line was logged.
fn record_logged(world: &World) {
    for (node, problem, log) in world.cluster.take_logged() {
        world.journal.record(Event::Logged { node, problem, log });
    }
}

fn faults_keeping_down(world: &World, node: NodeId) -> Vec<FaultId> {
    let faults = &world.journal.view().faults;
    faults
        .iter()
        .filter(|(_, it)| it.kind.ends_process() && it.nodes.contains(&node))
        .map(|(id, _)| *id)
        .collect()
}
