//! Gets a request through to the controller, whatever faults are in the way.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use highwater_history::NodeId;
use highwater_interfaces::World;
use highwater_wire::ResponseError::*;

use crate::{AdminClient, ConfigResource, Error, Result};

/// Asks one broker after another until it succeeds, or is refused for good. The request must be safe to repeat.
pub async fn insist<T>(world: &World, request: impl AsyncFnMut(AdminClient<'_>) -> Result<T>) -> Result<T> {
    Unanswered::default().insist(world, request).await
}

/// The brokers that did not answer an order. Each may still hold it for the controller, and pass it on after a later
/// order that was meant to undo it.
#[derive(Default)]
pub struct Unanswered(RefCell<BTreeSet<NodeId>>);

impl Unanswered {
    pub async fn insist<T>(
        &self,
        world: &World,
        mut request: impl AsyncFnMut(AdminClient<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut turn = 0;
        loop {
            // A broker under a fault could keep the request, and pass it on long after.
            let spared = spared_brokers(world);
            if let Some(node) = spared.get(turn % spared.len().max(1)) {
                let broker = forwarder(AdminClient::of(world, *node), world).await;
                match request(broker).await {
                    Err(error) if !error.is_final() => self.0.borrow_mut().insert(broker.node),
                    outcome => return outcome,
                };
                turn += 1;
            }
            pause(world).await;
        }
    }

    /// Returns once no broker holds such an order. A broker forwards in order, so an empty change shows that.
    pub async fn drain(&self, world: &World) {
        let topic = world.journal.view().topics.names()[0].to_string();
        for node in self.0.take() {
            while world.brokers().contains(&node) {
                let broker = AdminClient::of(world, node);
                match broker.alter_configs(ConfigResource::Topic, &topic, &BTreeMap::new()).await {
                    Err(error) if !error.is_final() => pause(world).await,
                    _ => break,
                }
            }
        }
    }
}

async fn pause(world: &World) {
    world.clock.sleep(world.cluster.timeouts().session_timeout / 10).await
}

/// The brokers that are under no fault but an operation.
pub fn spared_brokers(world: &World) -> Vec<NodeId> {
    let (mut brokers, view) = (world.brokers(), world.journal.view());
    brokers.retain(|node| !view.is_harmed(*node) && !view.unreachable.contains(node));
    brokers
}

/// Under KRaft any broker forwards the controller's requests. An external cluster may use ZooKeeper.
async fn forwarder<'a>(broker: AdminClient<'a>, world: &World) -> AdminClient<'a> {
    if world.cluster.target().external { broker.controller().await.unwrap_or(broker) } else { broker }
}

impl Error {
    /// No fault explains it, so the same request would be refused again.
    pub fn is_final(&self) -> bool {
        let final_codes = [
            ClusterAuthorizationFailed,
            GroupAuthorizationFailed,
            TopicAuthorizationFailed,
            InvalidConfig,
            InvalidRequest,
            PolicyViolation,
            TopicDeletionDisabled,
            UnsupportedVersion,
        ];
        matches!(self, Self::Unsupported { .. })
            || self.code().is_some_and(|code| final_codes.contains(&code))
    }
}
