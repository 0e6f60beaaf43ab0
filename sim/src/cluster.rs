//! Faults on the simulated cluster. Each takes effect in the instant that it is awaited.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::channel::oneshot;
use futures::future::{LocalBoxFuture, lazy};
use highwater_broker::Input;
use highwater_history::{Discard, NodeId};
use highwater_interfaces::{
    Block, BlockId, Capabilities, Capability, Cluster, ClusterInfo, ClusterPlan, DiskFault, Exit,
    InterceptId, InterceptRule, Intercepted, NodePlan, ProcessRoles, Traffic,
};

use crate::machine::{Environment, Machine};
use crate::node_settings::node_config;
use crate::rng::{Rng, Stream};
use crate::timeline::{MILLISECOND, Timeline, nanos};
use crate::world::{Bootstrap, SharedWorld, World};

pub struct SimCluster {
    pub world: SharedWorld,
    pub timeline: Timeline,
    pub info: ClusterInfo,
    pub plan: ClusterPlan,
    pub brokers: Bootstrap,
}

pub fn capabilities() -> Capabilities {
    use Capability::*;
    let machines = [ControlProcesses, CutPower, ReplaceDisks, DegradeDisks, ShiftClocks, ChangeNodes];
    let network = [BlockClientTraffic, BlockNodeTraffic, InterceptRequests, ObserveReplication];
    Capabilities::new(
        machines.into_iter().chain(network),
        "sim does not simulate {fault}; use a kafka: target",
    )
}

impl SimCluster {
    fn act<'a, T>(&'a self, act: impl FnOnce(&mut World) -> Result<T> + 'a) -> LocalBoxFuture<'a, Result<T>> {
        Box::pin(lazy(move |_| act(&mut self.world.borrow_mut())))
    }

    fn on<'a, T>(
        &'a self,
        node: NodeId,
        act: impl FnOnce(&mut Machine, &mut Environment) -> Result<T> + 'a,
    ) -> LocalBoxFuture<'a, Result<T>> {
        self.act(move |world| world.machine(node).and_then(|(machine, outside)| act(machine, outside)))
    }

    fn change<'a>(
        &'a self,
        node: NodeId,
        change: impl FnOnce(&mut Machine, &mut Environment) + 'a,
    ) -> LocalBoxFuture<'a, Result<()>> {
        self.on(node, |machine, outside| {
            change(machine, outside);
            Ok(())
        })
    }
}

impl Cluster for SimCluster {
    fn info(&self) -> &ClusterInfo {
        &self.info
    }

    fn make_durable(&self) -> LocalBoxFuture<'_, Result<()>> {
        self.act(|world| {
            world.machines.values_mut().for_each(|machine| machine.disk.make_durable());
            Ok(())
        })
    }

    fn start(&self, node: NodeId) -> LocalBoxFuture<'_, Result<()>> {
        self.on(node, Machine::start)
    }

    fn kill(&self, node: NodeId) -> LocalBoxFuture<'_, Result<()>> {
        self.change(node, Machine::kill)
    }

    fn stop(&self, node: NodeId, limit: Duration) -> LocalBoxFuture<'_, Result<bool>> {
        Box::pin(async move {
            let deadline = self.timeline.now() + nanos(limit);
            self.change(node, |machine, outside| machine.deliver(Input::Shutdown, outside)).await?;
            while self.on(node, |machine, _| Ok(machine.is_running())).await? {
                if self.timeline.now() >= deadline {
                    return self.kill(node).await.map(|()| false);
                }
                self.timeline.sleep(self.timeline.now() + 5 * MILLISECOND).await;
            }
            Ok(true)
        })
    }

    fn add_node(&self, node: NodePlan) -> LocalBoxFuture<'_, Result<()>> {
        self.act(move |world| {
            let id = node.id;
            let is_plain = node == NodePlan::new(id, ProcessRoles::Broker);
            ensure!(is_plain, "node {id} cannot join: the simulator adds only brokers, of its own release and with one log folder");
            world.add_machine(id, node_config(&self.plan, id)?)?;
            self.brokers.borrow_mut().push(id);
            Ok(())
        })
    }

    fn remove_node(&self, node: NodeId) -> LocalBoxFuture<'_, Result<()>> {
        self.act(move |world| {
            ensure!(*self.brokers.borrow() != [node], "node {node} cannot be removed: it is the last broker");
            world.machine(node).map(|(machine, outside)| machine.kill(outside))?;
            world.removed.insert(node);
            self.brokers.borrow_mut().retain(|broker| *broker != node);
            Ok(())
        })
    }

    fn lose_disk(&self, node: NodeId) -> LocalBoxFuture<'_, Result<()>> {
        self.change(node, Machine::lose_disk)
    }

    fn set_disk_fault(&self, node: NodeId, fault: Option<DiskFault>) -> LocalBoxFuture<'_, Result<()>> {
        self.change(node, move |machine, _| machine.disk.set_fault(fault))
    }

    fn disk_fault_took_effect(&self, node: NodeId) -> LocalBoxFuture<'_, Result<bool>> {
        self.on(node, |machine, _| Ok(machine.disk.fault_took_effect))
    }

    fn shift_clock(&self, node: NodeId, millis: i64) -> LocalBoxFuture<'_, Result<()>> {
        self.change(node, move |machine, outside| machine.shift_clock(millis, outside))
    }

    fn traffic(&self) -> &dyn Traffic {
        self
    }

    fn pause(&self, node: NodeId) -> LocalBoxFuture<'_, Result<()>> {
        self.on(node, |machine, outside| machine.set_paused(true, outside))
    }

    fn resume(&self, node: NodeId) -> LocalBoxFuture<'_, Result<()>> {
        self.on(node, |machine, outside| machine.set_paused(false, outside))
    }

    fn stall_disks(&self, nodes: Vec<NodeId>) -> LocalBoxFuture<'_, Result<()>> {
        self.act(move |world| {
            nodes.iter().try_for_each(|node| world.machine(*node).map(|(it, _)| it.disk.stall()))
        })
    }

    fn power_loss(
        &self,
        nodes: Vec<NodeId>,
        discard: Discard,
        seed: u64,
    ) -> LocalBoxFuture<'_, Result<Vec<u64>>> {
        self.act(move |world| {
            // All of them or none.
            nodes.iter().try_for_each(|node| world.machine(*node).map(drop))?;
            let mut rng = Rng::new(seed, Stream::Machines);
            let cut =
                |node| world.machine(node).map(|(it, outside)| it.lose_power(discard, rng.seed(), outside));
            nodes.into_iter().map(cut).collect()
        })
    }

    fn take_exits(&self) -> Vec<Exit> {
        std::mem::take(&mut self.world.borrow_mut().outside.exits)
    }
}

impl Traffic for SimCluster {
    fn intercept(
        &self,
        rule: InterceptRule,
        nodes: Vec<NodeId>,
    ) -> Result<(InterceptId, oneshot::Receiver<Intercepted>)> {
        Ok(self.world.borrow_mut().outside.network.intercepts.set(rule, nodes))
    }

    fn release_intercept(&self, id: InterceptId) {
        self.world.borrow_mut().outside.network.release_intercept(id);
    }

    fn delay(&self, blocks: Vec<Block>, by: Duration) -> Result<BlockId> {
        Ok(self.world.borrow_mut().outside.network.delay(blocks, nanos(by)))
    }

    fn block(&self, blocks: Vec<Block>) -> Result<BlockId> {
        Ok(self.world.borrow_mut().outside.network.block(blocks))
    }

    fn blocked(&self, id: BlockId) -> u64 {
        self.world.borrow().outside.network.blocked(id)
    }

    fn unblock(&self, id: BlockId) -> Result<()> {
        ensure!(self.world.borrow_mut().outside.network.unblock(id), "block {} is not in force", id.0);
        Ok(())
    }
}
