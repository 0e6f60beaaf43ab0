use std::pin::pin;

use futures::future::{Either, select};
use highwater_history::{NodeId, Suspect};
use highwater_interfaces::World;

use super::*;

/// Beyond any proof, so that only the watcher below kills the node.
const NO_LIMIT: Duration = Duration::from_secs(3_600);

/// A clean shutdown. It counts only if the node ends by itself, before it has to be killed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stop;

impl FaultType for Stop {
    const PROFILE: Profile = Profile {
        is_masked_by: FaultKind::halts_node,
        moves_leaders: true,
        ..Profile::needing(Capability::ControlProcesses)
    };

    async fn apply(&self, injection: &mut Injection<'_>) -> Result<Effect> {
        let (world, limit) = (injection.world, injection.world.cluster.timeouts().session_timeout * 6);
        let is_only_fault = world.journal.view().faults.len() == 1;
        let clean = match injection.nodes[..] {
            [node] if is_only_fault && world.brokers().contains(&node) => {
                vec![stop_watched(world, node, limit).await?]
            }
            _ => injection.on_each_node(|cluster, node| cluster.stop(node, limit)).await?,
        };
        Ok(Effect::seen_if(clean.contains(&true)))
    }
}

/// Nothing keeps this broker from shutting down, so it is killed only once it is known whether it is stuck.
async fn stop_watched(world: &World, node: NodeId, limit: Duration) -> Result<bool> {
    world.orders.change(|orders| orders.shutdown = Some(node));
    let decided = async {
        world.clock.sleep(limit).await;
        world.journal.until(|view| view.stalls.open().all(|it| *it != Suspect::Shutdown { node })).await;
    };
    let (stopping, decided) = (world.cluster.stop(node, limit + NO_LIMIT), pin!(decided));
    let first = select(stopping, decided).await;
    world.orders.change(|orders| orders.shutdown = None);
    match first {
        Either::Left((is_clean, _)) => is_clean,
        Either::Right(((), stopping)) => {
            world.cluster.kill(node).await?;
            stopping.await.map(|_| false)
        }
    }
}
