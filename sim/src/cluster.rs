//! Faults on the simulated cluster. Each takes effect in the instant that it is awaited.

use anyhow::{Result, ensure};
use futures::future::{LocalBoxFuture, lazy};
use highwater_history::{Discard, NodeId, Target};
use highwater_interfaces::{Block, BlockId, Cluster, Exit, Pace};

use crate::dice::{Dice, Stream};
use crate::machine::{Machine, Outside};
use crate::world::{SharedWorld, World};

pub struct SimCluster {
    pub world: SharedWorld,
    pub target: Target,
    pub pace: Pace,
}

impl SimCluster {
    fn act<'a, T>(&'a self, act: impl FnOnce(&mut World) -> Result<T> + 'a) -> LocalBoxFuture<'a, Result<T>> {
        Box::pin(lazy(move |_| act(&mut self.world.borrow_mut())))
    }

    fn on(
        &self,
        node: NodeId,
        act: fn(&mut Machine, &mut Outside) -> Result<()>,
    ) -> LocalBoxFuture<'_, Result<()>> {
        self.act(move |world| world.machine(node).and_then(|(machine, outside)| act(machine, outside)))
    }
}

impl Cluster for SimCluster {
    fn target(&self) -> &Target {
        &self.target
    }

    fn pace(&self) -> Pace {
        self.pace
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
        self.on(node, |machine, outside| {
            machine.kill(outside);
            Ok(())
        })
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
            let mut dice = Dice::new(seed, Stream::Machines);
            let cut =
                |node| world.machine(node).map(|(it, outside)| it.lose_power(discard, dice.seed(), outside));
            nodes.into_iter().map(cut).collect()
        })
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

    fn take_exits(&self) -> Vec<Exit> {
        std::mem::take(&mut self.world.borrow_mut().outside.exits)
    }
}
