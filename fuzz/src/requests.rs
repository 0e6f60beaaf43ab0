//! Well-formed requests about partition 0 of topic `t`, which broker 1 leads.

use bytes::Bytes;
use highwater_wire::batch::{Batch, BatchBuilder};
use highwater_wire::protocol::messages::create_topics_request::*;
use highwater_wire::protocol::messages::fetch_request::*;
use highwater_wire::protocol::messages::list_offsets_request::*;
use highwater_wire::protocol::messages::produce_request::*;
use highwater_wire::protocol::messages::*;

use crate::cluster::START;

pub fn topic() -> TopicName {
    TopicName("t".into())
}

pub fn create_topic(name: &'static str) -> CreateTopicsRequest {
    let assignment = CreatableReplicaAssignment::default().with_broker_ids(vec![1.into(), 2.into()]);
    let setting =
        CreatableTopicConfig::default().with_name("min.insync.replicas".into()).with_value(Some("2".into()));
    let topic = CreatableTopic::default()
        .with_name(TopicName(name.into()))
        .with_num_partitions(-1)
        .with_replication_factor(-1)
        .with_assignments(vec![assignment])
        .with_configs(vec![setting]);
    CreateTopicsRequest::default().with_topics(vec![topic])
}

/// Two records from an idempotent producer.
pub fn batch(offset: i64) -> Batch {
    let mut builder = BatchBuilder::new(START.as_millis() as i64).at(offset, 0).producer(7, 0, offset as i32);
    builder.push(Some(b"key"), Some(b"value value value value"));
    builder.push(None, None);
    builder.finish()
}

pub fn produce(records: Bytes) -> ProduceRequest {
    let data = PartitionProduceData::default().with_records(Some(records));
    let topic = TopicProduceData::default().with_name(topic()).with_partition_data(vec![data]);
    ProduceRequest::default().with_acks(-1).with_timeout_ms(500).with_topic_data(vec![topic])
}

pub fn fetch(offset: i64) -> FetchRequest {
    let partition = FetchPartition::default().with_fetch_offset(offset).with_partition_max_bytes(1 << 20);
    let topic = FetchTopic::default().with_topic(topic()).with_partitions(vec![partition]);
    FetchRequest::default().with_topics(vec![topic])
}

pub fn list_offsets(timestamp: i64) -> ListOffsetsRequest {
    let partitions = vec![ListOffsetsPartition::default().with_timestamp(timestamp)];
    let topic = ListOffsetsTopic::default().with_name(topic()).with_partitions(partitions);
    ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(vec![topic])
}
