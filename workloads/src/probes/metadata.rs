//! Leaders and ISRs by polling, for targets whose controller cannot be read.

use anyhow::Result;
use highwater_history::{Event, NodeId, PartitionState, Source};
use highwater_interfaces::World;
use highwater_wire::protocol::messages::metadata_request::MetadataRequestTopic;
use highwater_wire::protocol::messages::{BrokerId, MetadataRequest, MetadataResponse, TopicName};

use crate::requests::timeout;

pub async fn watch(world: &World) {
    for node in world.cluster.target().brokers.iter().cycle() {
        // A broker that does not answer is under a fault, and the next one is asked instead.
        let _ = poll(world, *node).await;
        world.clock.sleep(super::interval(world)).await;
    }
}

/// Records each partition whose state differs from the last one, unless it is plainly older.
pub async fn poll(world: &World, node: NodeId) -> Result<()> {
    let topics = world.journal.view().topics.clone();
    let by_name = |name: &TopicName| MetadataRequestTopic::default().with_name(Some(name.clone()));
    let request = MetadataRequest::default()
        .with_topics(Some(topics.names().iter().map(by_name).collect()))
        .with_allow_auto_topic_creation(false);
    let response: MetadataResponse = world.wire.ask(node, 7, request, timeout(world)).await?;
    let ids = |nodes: &[BrokerId]| nodes.iter().map(|node| node.0).collect();
    for (name, partition) in
        response.topics.iter().flat_map(|topic| topic.partitions.iter().map(|it| (&topic.name, it)))
    {
        let Some(number) = name.as_ref().and_then(|name| topics.number(name, partition.partition_index))
        else {
            continue;
        };
        let state = PartitionState {
            partition: number,
            leader: Some(partition.leader_id.0).filter(|leader| *leader >= 0),
            epoch: partition.leader_epoch.max(0),
            replicas: ids(&partition.replica_nodes),
            isr: ids(&partition.isr_nodes),
            elr: Vec::new(),
            last_known_elr: Vec::new(),
            source: Source::Metadata,
        };
        let is_news = world
            .journal
            .view()
            .state(state.partition)
            .is_none_or(|known| *known != state && known.epoch <= state.epoch);
        if is_news {
            world.journal.record(Event::PartitionState(state));
        }
    }
    Ok(())
}
