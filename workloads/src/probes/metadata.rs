//! Leaders and ISRs by polling, for targets whose controller cannot be read.

use anyhow::Result;
use highwater_history::{Event, NodeId, PartitionState, Source};
use highwater_interfaces::World;
use highwater_wire::protocol::messages::metadata_request::MetadataRequestTopic;
use highwater_wire::protocol::messages::{BrokerId, MetadataRequest, MetadataResponse, TopicName};

use crate::requests::timeout;

pub async fn watch(world: &World, topic: TopicName) {
    for node in world.cluster.target().brokers.iter().cycle() {
        // A broker that does not answer is under a fault, and the next one is asked instead.
        let _ = poll(world, *node, &topic).await;
        world.clock.sleep(super::interval(world)).await;
    }
}

/// Records each partition whose state differs from the last one, unless it is plainly older.
pub async fn poll(world: &World, node: NodeId, topic: &TopicName) -> Result<()> {
    let request = MetadataRequest::default()
        .with_topics(Some(vec![MetadataRequestTopic::default().with_name(Some(topic.clone()))]))
        .with_allow_auto_topic_creation(false);
    let response: MetadataResponse = world.wire.ask(node, 7, request, timeout(world)).await?;
    let ids = |nodes: &[BrokerId]| nodes.iter().map(|node| node.0).collect();
    for partition in response.topics.iter().flat_map(|topic| &topic.partitions) {
        let state = PartitionState {
            partition: partition.partition_index,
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
