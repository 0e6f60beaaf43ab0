//! What `add-broker` and `retire-broker` share: starting a broker, and moving the replicas of any topic.

use std::collections::BTreeSet;

use anyhow::Result;
use highwater_admin::insist;
use highwater_history::{Event, NodeId};
use highwater_interfaces::{NodePlan, ProcessRoles, World};
use highwater_wire::ResponseError::UnknownTopicOrPartition;
use highwater_wire::protocol::messages::BrokerId;

use super::Operation;

/// The claim of an operation that decides where any replica goes. Narrower claims begin with it.
pub const ALL_REPLICAS: &str = "replicas/";
/// Ids are never used again, and the checker compares every record with each broker that has ever held its log.
const MOST_BROKERS_EVER: usize = 24;

/// One partition of any topic, as a broker lists it.
#[derive(Clone)]
pub struct Placed {
    pub topic: String,
    pub index: i32,
    pub replicas: Vec<NodeId>,
}

impl Placed {
    pub fn with_replaced(&self, old: NodeId, new: NodeId) -> Self {
        let replicas = self.replicas.iter().map(|node| if *node == old { new } else { *node }).collect();
        Self { replicas, ..self.clone() }
    }
}

pub fn has_id_to_spare(world: &World) -> bool {
    ever_brokers(world).len() < MOST_BROKERS_EVER
}

fn ever_brokers(world: &World) -> BTreeSet<NodeId> {
    world.cluster.target().brokers.iter().chain(world.journal.view().membership.keys()).copied().collect()
}

impl Operation<'_, '_> {
    /// Returns once the controller has let the new broker in.
    pub async fn start_broker(&self) -> Result<NodeId> {
        let world = self.world;
        let node = ever_brokers(world).last().map_or(1, |highest| highest + 1);
        let no_restart_meanwhile = self.faults.lock().await;
        // It runs what the first broker runs, which after an upgrade is what they all do.
        let is_upgraded = world.journal.view().upgraded.contains(&world.broker_in_turn(0));
        world.cluster.add_node(NodePlan { is_upgraded, ..NodePlan::new(node, ProcessRoles::Broker) }).await?;
        world.journal.record(Event::BrokerJoined { node });
        if let Some(release) = world.cluster.target().upgrade_to.clone().filter(|_| is_upgraded) {
            world.journal.record(Event::Release { node, release, back: false });
        }
        drop(no_restart_meanwhile);
        self.poll(async || {
            let listed = insist(world, async |broker| broker.brokers().await).await?.brokers;
            Ok(listed.iter().any(|broker| broker.node_id == node).then_some(node))
        })
        .await
    }

    /// Every partition of every topic, in a fixed order.
    pub async fn placements(&self) -> Result<Vec<Placed>> {
        let ids = |nodes: &[BrokerId]| nodes.iter().map(|node| node.0).collect();
        let mut all = Vec::new();
        for topic in insist(self.world, async |broker| broker.metadata(None).await).await?.topics {
            all.extend(topic.partitions.iter().map(|it| Placed {
                topic: topic.name.as_ref().map(|name| name.to_string()).unwrap_or_default(),
                index: it.partition_index,
                replicas: ids(&it.replica_nodes),
            }));
        }
        all.sort_by(|one, other| (&one.topic, one.index).cmp(&(&other.topic, other.index)));
        Ok(all)
    }

    /// A topic may have been deleted since it was listed.
    pub async fn order_moves(&self, moves: &[Placed]) -> Result<()> {
        for Placed { topic, index, replicas, .. } in moves {
            self.order(async |broker| match broker.reassign(topic, *index, replicas).await {
                Err(error) if error.code() == Some(UnknownTopicOrPartition) => Ok(()),
                outcome => outcome,
            })
            .await?;
        }
        Ok(())
    }

    /// Returns once each partition that is still there has just these replicas.
    pub async fn await_moves(&self, moves: &[Placed]) -> Result<()> {
        self.poll(async || {
            let now = self.placements().await?;
            let is_done = |wanted: &Placed| {
                let mut same = now.iter().filter(|it| (&it.topic, it.index) == (&wanted.topic, wanted.index));
                same.all(|it| are_same(&it.replicas, &wanted.replicas))
            };
            Ok(moves.iter().all(is_done).then_some(()))
        })
        .await
    }
}

pub fn are_same(one: &[NodeId], other: &[NodeId]) -> bool {
    one.len() == other.len() && one.iter().all(|node| other.contains(node))
}
