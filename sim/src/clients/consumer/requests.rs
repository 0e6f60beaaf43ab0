//! The three requests of a consumer, each with its version.

use highwater_history::Partition;
use highwater_interfaces::Topics;
use highwater_wire::protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use highwater_wire::protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use highwater_wire::protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use highwater_wire::protocol::messages::{
    BrokerId, FetchRequest, ListOffsetsRequest, OffsetForLeaderEpochRequest,
};
use highwater_wire::{CONSUMER_ID, EARLIEST, Request};

use super::Cursor;
use crate::clients::Settings;
use crate::clients::metadata::Metadata;

pub fn start(topics: &Topics, cursor: &Cursor, settings: &Settings) -> (i16, Request) {
    let (topic, index) = topics.locate(cursor.partition);
    let partition = ListOffsetsPartition::default()
        .with_partition_index(index)
        .with_current_leader_epoch(cursor.leader.epoch)
        .with_timestamp(EARLIEST);
    let request = ListOffsetsRequest::default()
        .with_replica_id(BrokerId(CONSUMER_ID))
        .with_isolation_level(settings.read_committed.into())
        .with_topics(vec![
            ListOffsetsTopic::default().with_name(topic.clone()).with_partitions(vec![partition]),
        ]);
    (5, request.into())
}

pub fn validation(topics: &Topics, cursor: &Cursor) -> (i16, Request) {
    let (topic, index) = topics.locate(cursor.partition);
    let partition = OffsetForLeaderPartition::default()
        .with_partition(index)
        .with_current_leader_epoch(cursor.leader.epoch)
        .with_leader_epoch(cursor.epoch.unwrap_or(-1));
    let topic = OffsetForLeaderTopic::default().with_topic(topic.clone()).with_partitions(vec![partition]);
    (2, OffsetForLeaderEpochRequest::default().with_topics(vec![topic]).into())
}

pub fn position(cursor: &Cursor) -> FetchPartition {
    FetchPartition::default()
        .with_current_leader_epoch(cursor.leader.epoch)
        .with_fetch_offset(cursor.offset)
        .with_partition_max_bytes(cursor.fetch_bytes)
}

pub fn fetch(
    metadata: &Metadata,
    positions: Vec<(Partition, FetchPartition)>,
    settings: &Settings,
) -> (i16, Request) {
    let topics = metadata.topics.by_topic(positions, |index, position| position.with_partition(index));
    let topics = topics.map(|(name, positions)| {
        FetchTopic::default().with_topic_id(metadata.id_of(&name)).with_topic(name).with_partitions(positions)
    });
    let request = FetchRequest::default()
        .with_replica_id(BrokerId(CONSUMER_ID))
        .with_max_wait_ms(settings.fetch_wait_ms)
        .with_min_bytes(settings.fetch_min_bytes)
        .with_max_bytes(settings.fetch_max_bytes)
        .with_isolation_level(settings.read_committed.into())
        .with_rack_id(settings.rack.clone().unwrap_or_default())
        .with_topics(topics.collect());
    (13, request.into())
}
