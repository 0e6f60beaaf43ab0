use anyhow::{Context, ensure};
use highwater_admin::insist;
use highwater_history::Event;

use super::*;
use crate::active::restart_exited;
use crate::operations::placement::{Placed, has_id_to_spare};

/// Topics that are made later, such as the coordinators' own, can need this many brokers.
const FEWEST_BROKERS: usize = 3;

/// Moves every replica off a broker, shuts it down and unregisters it, for good. If too few brokers would be left,
/// a new one is started first. Several brokers go one after another.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RetireBroker;

impl FaultType for RetireBroker {
    const PROFILE: Profile = Profile {
        hits: Hits::OnlyBrokers,
        default_role: Some(Role::Leader),
        is_masked_by: |_| false,
        ..Profile::needing(Capability::ChangeNodes)
    };

    fn claims(&self, _: &FaultStep) -> Vec<String> {
        // Nothing else may go on with a broker that is about to vanish.
        vec![String::new()]
    }

    fn can_begin(&self, world: &World, _: &FaultStep) -> bool {
        has_id_to_spare(world)
    }

    async fn operate(&self, operation: &Operation<'_, '_>) -> Result<()> {
        // A random plan retires one at a time, so that the round does not outlast its patience.
        let count = if operation.step.optional { 1 } else { operation.nodes.len() };
        let leaving = &operation.nodes[..count];
        for &node in leaving {
            move_replicas_off(operation, node, leaving).await?;
            remove(operation, node).await?;
        }
        operation.took_effect();
        Ok(())
    }
}

async fn move_replicas_off(operation: &Operation<'_, '_>, node: NodeId, leaving: &[NodeId]) -> Result<()> {
    let world = operation.world;
    let spare_for = |placed: &Placed| {
        Vec::from_iter(
            world.brokers().into_iter().filter(|it| !placed.replicas.contains(it) && !leaving.contains(it)),
        )
    };
    // A control of the watchdog may put a new topic on it meanwhile, and a broker's list may be out of date.
    loop {
        let mut held = operation.placements().await?;
        held.retain(|placed| placed.replicas.contains(&node));
        let are_too_few = world.brokers().len() <= world.cluster.target().brokers.len().min(FEWEST_BROKERS);
        if are_too_few || held.iter().any(|placed| spare_for(placed).is_empty()) {
            ensure!(
                has_id_to_spare(world),
                "broker {node} needs a successor, and the run has used too many brokers"
            );
            operation.start_broker().await?;
        }
        let moved = |placed: &Placed| Some(placed.with_replaced(node, operation.pick(&spare_for(placed))?));
        let moves: Vec<_> =
            held.iter().map(moved).collect::<Option<_>>().context("no broker can take its replicas")?;
        operation.order_moves(&moves).await?;
        operation.reach(Stage::Begun);
        operation.await_moves(&moves).await?;
        let is_free = |view: &View| view.logs().all(|(_, state)| !state.replicas.contains(&node));
        if moves.is_empty() && is_free(&world.journal.view()) {
            return Ok(());
        }
        world.clock.sleep(world.cluster.timeouts().session_timeout / 2).await;
    }
}

async fn remove(operation: &Operation<'_, '_>, node: NodeId) -> Result<()> {
    let world = operation.world;
    // Healing a fault on it would need the node.
    let no_fault_meanwhile = loop {
        world.journal.until(|view| !view.is_harmed(node)).await;
        let guard = operation.faults.lock().await;
        if !world.journal.view().is_harmed(node) {
            break guard;
        }
    };
    restart_exited(world).await?;
    world.journal.record(Event::BrokerLeft { node });
    world.cluster.stop(node, world.cluster.timeouts().session_timeout * 6).await?;
    world.cluster.remove_node(node).await?;
    drop(no_fault_meanwhile);
    Ok(insist(world, async |broker| broker.unregister_broker(node).await).await?)
}
