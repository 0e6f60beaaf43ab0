//! The three requests of a consumer, each with its version.

use highwater_wire::Request;
use highwater_wire::protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use highwater_wire::protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use highwater_wire::protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use highwater_wire::protocol::messages::{
    BrokerId, FetchRequest, ListOffsetsRequest, OffsetForLeaderEpochRequest, TopicName,
};

use super::Cursor;
use crate::clients::Settings;

const CONSUMER: BrokerId = BrokerId(-1);
const EARLIEST: i64 = -2;

pub fn start(topic: TopicName, cursor: &Cursor, settings: &Settings) -> (i16, Request) {
    let partition = ListOffsetsPartition::default()
        .with_partition_index(cursor.partition)
        .with_current_leader_epoch(cursor.leader.epoch)
        .with_timestamp(EARLIEST);
    let request = ListOffsetsRequest::default()
        .with_replica_id(CONSUMER)
        .with_isolation_level(settings.read_committed.into())
        .with_topics(vec![ListOffsetsTopic::default().with_name(topic).with_partitions(vec![partition])]);
    (5, request.into())
}

pub fn validation(topic: TopicName, cursor: &Cursor) -> (i16, Request) {
    let partition = OffsetForLeaderPartition::default()
        .with_partition(cursor.partition)
        .with_current_leader_epoch(cursor.leader.epoch)
        .with_leader_epoch(cursor.epoch.unwrap_or(-1));
    let topic = OffsetForLeaderTopic::default().with_topic(topic).with_partitions(vec![partition]);
    (2, OffsetForLeaderEpochRequest::default().with_topics(vec![topic]).into())
}

pub fn position(cursor: &Cursor) -> FetchPartition {
    FetchPartition::default()
        .with_partition(cursor.partition)
        .with_current_leader_epoch(cursor.leader.epoch)
        .with_fetch_offset(cursor.offset)
        .with_partition_max_bytes(cursor.fetch_bytes)
}

pub fn fetch(topic: TopicName, positions: Vec<FetchPartition>, settings: &Settings) -> (i16, Request) {
    let request = FetchRequest::default()
        .with_replica_id(CONSUMER)
        .with_max_wait_ms(settings.fetch_wait_ms)
        .with_min_bytes(settings.fetch_min_bytes)
        .with_max_bytes(settings.fetch_max_bytes)
        .with_isolation_level(settings.read_committed.into())
        .with_topics(vec![FetchTopic::default().with_topic(topic).with_partitions(positions)]);
    (11, request.into())
}
