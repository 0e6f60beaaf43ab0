//! Elections that the nemesis orders.

use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, select};
use highwater_history::{NodeId, Partition};
use highwater_interfaces::{View, World};
use highwater_wire::protocol::messages::elect_leaders_request::TopicPartitions;
use highwater_wire::protocol::messages::{ElectLeadersRequest, ElectLeadersResponse};

pub const PREFERRED: i8 = 0;
pub const UNCLEAN: i8 = 1;

/// Each partition whose preferred leader is in sync and does not lead, with that broker.
pub fn displaced(view: &View) -> impl Iterator<Item = (Partition, NodeId)> {
    view.partitions.values().filter_map(|known| {
        let state = known.state.as_ref()?;
        let preferred = *state.replicas.first()?;
        (state.leader != Some(preferred) && state.isr.contains(&preferred))
            .then_some((state.partition, preferred))
    })
}

/// Asks one broker after another until the history shows `outcome`. False if `limit` passed first.
pub async fn order(
    world: &World,
    kind: i8,
    partitions: &[Partition],
    limit: Duration,
    outcome: impl FnMut(&View) -> bool,
) -> bool {
    let timeout = world.cluster.pace().session_timeout;
    let topics = world.journal.view().topics.clone();
    let topics = topics.by_topic(partitions.iter().map(|partition| (*partition, ())), |index, ()| index);
    let topics =
        topics.map(|(name, indexes)| TopicPartitions::default().with_topic(name).with_partitions(indexes));
    let request = ElectLeadersRequest::default()
        .with_election_type(kind)
        .with_timeout_ms(timeout.as_millis() as i32)
        .with_topic_partitions(Some(topics.collect()));
    let keep_asking = async {
        for broker in world.cluster.target().brokers.iter().cycle() {
            // Some brokers are down, and the controller's records show whether it worked.
            let _ = world.wire.ask::<ElectLeadersResponse>(*broker, 2, request.clone(), timeout).await;
            world.clock.sleep(timeout / 10).await;
        }
    };
    matches!(select(pin!(world.until(limit, outcome)), pin!(keep_asking)).await, Either::Left((true, _)))
}
