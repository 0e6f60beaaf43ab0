//! Details of Kafka's answers that its protocol guide does not predict. The conformance test checks each on Kafka.

use bytes::Bytes;
use highwater_wire::ResponseError::*;
use highwater_wire::batch::{BatchBuilder, batches};
use highwater_wire::kraft::MetadataRecord;
use highwater_wire::protocol::messages::describe_topic_partitions_request::TopicRequest;
use highwater_wire::protocol::messages::fetch_request::FetchPartition;
use highwater_wire::protocol::messages::produce_response::PartitionProduceResponse;
use highwater_wire::protocol::messages::*;

use crate::admin::describe_request;
use crate::client::{
    ALL, batch_of, checked, creatable, fetch_request, metadata_log_request, produce_request, values,
};
use crate::cluster::{CONTROLLER, Cluster};

const TIMESTAMP: i64 = 100;
const ATTRIBUTES: usize = 22;
const OFFSET_DELTA: usize = 64;

fn produce(cluster: &mut Cluster, to: i32, records: Bytes) -> PartitionProduceResponse {
    cluster.call(to, 7, produce_request(ALL, records)).responses.remove(0).partition_responses.remove(0)
}

/// A batch with one byte changed and a CRC that matches.
fn altered(position: usize, byte: u8) -> Bytes {
    let mut bytes = batch_of(BatchBuilder::new(TIMESTAMP), "a").to_vec();
    bytes[position] = byte;
    let crc = crc32c::crc32c(&bytes[21..]);
    bytes[17..21].copy_from_slice(&crc.to_be_bytes());
    bytes.into()
}

#[test]
fn most_of_a_leaders_refusals_carry_the_log_start() {
    let mut cluster = Cluster::with_topic(&[], &[("max.message.bytes", "200")]);
    for (broker, records, error, log_start) in [
        (1, altered(ATTRIBUTES, 1), UnknownServerError, 0),
        (1, altered(ATTRIBUTES, 7), UnknownServerError, 0),
        (1, batch_of(cluster.builder().control(), "a"), InvalidRecord, 0),
        (1, batch_of(cluster.builder(), &"a".repeat(200)), MessageTooLarge, -1),
        (1, Bytes::new(), InvalidRecord, -1),
        (2, batch_of(cluster.builder(), "a"), NotLeaderOrFollower, -1),
    ] {
        let answer = produce(&mut cluster, broker, records);
        assert_eq!((checked(answer.error_code, ()), answer.log_start_offset), (Err(error), log_start));
    }
}

#[test]
fn a_claimed_append_time_and_odd_record_offsets_are_accepted() {
    let mut cluster = Cluster::with_topic(&[], &[]);
    for records in [altered(ATTRIBUTES, 8), altered(OFFSET_DELTA, 6)] {
        assert_eq!(produce(&mut cluster, 1, records).error_code, 0);
    }
    let stored = batches(cluster.fetch(1, 11, fetch_request(FetchPartition::default())).records.unwrap());
    let stored =
        stored.map(Result::unwrap).map(|it| (it.base_offset(), it.has_log_append_time(), it.crc_is_valid()));
    assert_eq!(stored.collect::<Vec<_>>(), [(0, false, true), (1, false, true)]);
}

#[test]
fn a_duplicate_is_answered_with_the_originals_timestamp() {
    let mut cluster = Cluster::with_topic(&[], &[]);
    let records = batch_of(BatchBuilder::new(TIMESTAMP).producer(1, 0, 0), "a");
    let times = [(); 2].map(|()| produce(&mut cluster, 1, records.clone()).log_append_time_ms);
    assert_eq!(times, [-1, TIMESTAMP]);
}

#[test]
fn a_new_topics_minimum_isr_clears_its_elr() {
    let mut cluster = Cluster::with_topic(&[], &[]);
    let records = values(cluster.fetch(CONTROLLER, 13, metadata_log_request(1, 0)).records);
    let last = records.last_chunk().unwrap().clone().map(|value| MetadataRecord::decode(&value).unwrap());
    assert!(matches!(last, [MetadataRecord::ClearElr { .. }, MetadataRecord::Partition { .. }]), "{last:?}");
}

#[test]
fn a_reader_of_the_metadata_log_must_give_its_last_epoch() {
    let mut request = metadata_log_request(1, 0);
    request.topics[0].partitions[0].last_fetched_epoch = -1;
    assert_eq!(Cluster::start(&[]).fetch(CONTROLLER, 13, request).error_code, InvalidRequest.code());
}

#[test]
fn a_repeated_or_illegal_topic_name_gets_one_error() {
    let mut cluster = Cluster::start(&[]);
    let created = cluster.call(1, 7, CreateTopicsRequest::default().with_topics(vec![creatable(&[]); 2]));
    assert_eq!(created.topics.iter().map(|it| it.error_code).collect::<Vec<_>>(), [InvalidRequest.code()]);
    let topics = vec![TopicRequest::default().with_name(TopicName("a/b".into()))];
    let described = cluster.call(1, 0, DescribeTopicPartitionsRequest::default().with_topics(topics));
    assert_eq!(described.topics[0].error_code, InvalidTopicException.code());
}

#[test]
fn a_setting_with_one_implemented_value_keeps_kafkas_type() {
    let configs = Cluster::with_topic(&[], &[]).call(1, 4, describe_request()).results.remove(0).configs;
    let type_of = |name| configs.iter().find(|it| &*it.name == name).unwrap().config_type;
    assert_eq!(["cleanup.policy", "compression.type", "retention.ms"].map(type_of), [7, 2, 5]);
}
