use bytes::Bytes;
use highwater_wire::ResponseError::*;
use highwater_wire::batch::BatchBuilder;
use highwater_wire::protocol::messages::fetch_request::FetchPartition;
use highwater_wire::protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use highwater_wire::protocol::messages::*;
use highwater_wire::{Request, Response};

use crate::admin::{alter_request, describe_request, grow_request};
use crate::client::{
    ALL, batch_of, checked, creatable, fetch_request, list_offsets_request, produce_request, topic, values,
};
use crate::cluster::Cluster;
use crate::reassignment::reassign_request;

fn epoch_request(epoch: i32) -> OffsetForLeaderEpochRequest {
    let partitions = vec![OffsetForLeaderPartition::default().with_leader_epoch(epoch)];
    let wanted = OffsetForLeaderTopic::default().with_topic(topic()).with_partitions(partitions);
    OffsetForLeaderEpochRequest::default().with_topics(vec![wanted])
}

fn sample(cluster: &Cluster, api: ApiKey, version: i16) -> Request {
    let other = || TopicName("other".into());
    match api {
        ApiKey::Produce => produce_request(1, batch_of(cluster.builder(), "a")).into(),
        ApiKey::Fetch => fetch_request(FetchPartition::default()).into(),
        ApiKey::ListOffsets => list_offsets_request(-1, -1).into(),
        ApiKey::Metadata => MetadataRequest::default().with_topics((version == 0).then(Vec::new)).into(),
        ApiKey::FindCoordinator if version < 4 => FindCoordinatorRequest::default().into(),
        ApiKey::FindCoordinator => {
            FindCoordinatorRequest::default().with_coordinator_keys(vec!["g".into()]).into()
        }
        ApiKey::ApiVersions => ApiVersionsRequest::default().into(),
        ApiKey::CreateTopics => {
            CreateTopicsRequest::default().with_topics(vec![creatable(&[]).with_name(other())]).into()
        }
        ApiKey::DeleteTopics if version < 6 => {
            DeleteTopicsRequest::default().with_topic_names(vec![other()]).into()
        }
        ApiKey::DeleteTopics => DeleteTopicsRequest::default().with_topics(vec![Default::default()]).into(),
        ApiKey::InitProducerId => InitProducerIdRequest::default().with_transactional_id(None).into(),
        ApiKey::OffsetForLeaderEpoch => epoch_request(0).into(),
        ApiKey::DescribeConfigs => describe_request().with_include_synonyms(true).into(),
        ApiKey::CreatePartitions => grow_request(2).into(),
        ApiKey::ElectLeaders => ElectLeadersRequest::default().with_topic_partitions(None).into(),
        ApiKey::IncrementalAlterConfigs => alter_request("flush.ms", "1").into(),
        ApiKey::ListPartitionReassignments => ListPartitionReassignmentsRequest::default().into(),
        ApiKey::AlterPartitionReassignments => reassign_request("t", Some(&[1, 2, 3])).into(),
        ApiKey::UnregisterBroker => UnregisterBrokerRequest::default().into(),
        ApiKey::DescribeCluster => DescribeClusterRequest::default().into(),
        ApiKey::DescribeTopicPartitions => DescribeTopicPartitionsRequest::default().into(),
        ApiKey::DeleteRecords => DeleteRecordsRequest::default().into(),
        ApiKey::JoinGroup => JoinGroupRequest::default().into(),
        ApiKey::SyncGroup => SyncGroupRequest::default().into(),
        ApiKey::Heartbeat => HeartbeatRequest::default().into(),
        ApiKey::LeaveGroup => LeaveGroupRequest::default().into(),
        ApiKey::OffsetCommit => OffsetCommitRequest::default().into(),
        ApiKey::OffsetFetch => OffsetFetchRequest::default().into(),
        ApiKey::DescribeGroups => DescribeGroupsRequest::default().into(),
        ApiKey::ListGroups => ListGroupsRequest::default().into(),
        ApiKey::DeleteGroups => DeleteGroupsRequest::default().into(),
        ApiKey::AddPartitionsToTxn => AddPartitionsToTxnRequest::default().into(),
        ApiKey::AddOffsetsToTxn => AddOffsetsToTxnRequest::default().into(),
        ApiKey::TxnOffsetCommit => TxnOffsetCommitRequest::default().into(),
        ApiKey::EndTxn => EndTxnRequest::default().into(),
        ApiKey::WriteTxnMarkers => WriteTxnMarkersRequest::default().into(),
        _ => panic!("{api:?} is advertised but has no sample"),
    }
}

#[test]
fn every_advertised_version_is_answered() {
    let mut cluster = Cluster::with_topic(&[], &[]);
    for offered in cluster.call(1, 3, ApiVersionsRequest::default()).api_keys {
        let api = ApiKey::try_from(offered.api_key).unwrap();
        for version in offered.min_version.max(api.valid_versions().min)..=offered.max_version {
            let connection = cluster.send(1, version, sample(&cluster, api, version));
            assert_eq!(
                cluster.answer(connection).map(|response| response.api_key()),
                Some(api),
                "version {version}"
            );
        }
    }
}

#[test]
fn a_request_for_another_role_and_a_failed_acks_0_close_the_connection() {
    let mut cluster = Cluster::with_topic(&[], &[]);
    let heartbeat = cluster.send(1, 0, BrokerHeartbeatRequest::default());
    let misdirected = cluster.start_produce(2, 0, "a");
    assert_eq!((cluster.answer(heartbeat), cluster.answer(misdirected)), (None, None));
}

#[test]
fn the_requests_of_one_connection_are_handled_in_turn() {
    let mut cluster = Cluster::with_topic(&[], &[]);
    let connection = cluster.connect(1);
    let write = |acks| Request::from(produce_request(acks, batch_of(cluster.builder(), "a")));
    for (version, request) in [(7, write(0)), (7, write(ALL)), (5, list_offsets_request(-1, -1).into())] {
        cluster.send_on(connection, "CLIENT".into(), version, &request);
    }
    cluster.run(50);
    let [Some(Response::Produce(_)), Some(Response::ListOffsets(offsets))] =
        &cluster.answers[&connection][..]
    else {
        panic!("unexpected answers: {:?}", cluster.answers[&connection]);
    };
    assert_eq!(offsets.topics[0].partitions[0].offset, 2);
}

#[test]
fn an_invalid_batch_is_refused_and_not_appended() {
    let mut cluster = Cluster::with_topic(&[], &[("max.message.bytes", "200")]);
    let good = batch_of(cluster.builder(), "a");
    let changed = |position: usize, byte| {
        let mut bytes = good.to_vec();
        bytes[position] = byte;
        Bytes::from(bytes)
    };
    for (acks, records, error) in [
        (2, good.clone(), InvalidRequiredAcks),
        (1, Bytes::new(), InvalidRecord),
        (1, good.slice(..40), InvalidRecord),
        (1, [&good[..], &good[..]].concat().into(), InvalidRecord),
        (1, changed(16, 1), InvalidRecord),
        (1, changed(11, 1), CorruptMessage),
        (1, changed(good.len() - 2, b'b'), CorruptMessage),
        (1, cluster.builder().finish().into_bytes(), InvalidRecord),
        (1, batch_of(cluster.builder().at(5, -1), "a"), InvalidRecord),
        (1, batch_of(cluster.builder().control(), "a"), InvalidRecord),
        (1, batch_of(cluster.builder().producer(1, 0, -1), "a"), InvalidRecord),
        (1, batch_of(BatchBuilder::new(i64::MAX), "a"), InvalidTimestamp),
        (1, batch_of(cluster.builder(), &"a".repeat(200)), MessageTooLarge),
    ] {
        let connection = cluster.send(1, 7, produce_request(acks, records.clone()));
        assert_eq!(cluster.produced(connection), Err(error), "{records:?}");
    }
    assert_eq!(cluster.log_end(1), 0);
}

#[test]
fn fetches_are_checked_against_the_epoch_and_the_log() {
    let mut cluster = Cluster::with_topic(&[], &[]);
    cluster.produce(1, ALL, "a").unwrap();
    cluster.stop(1);
    cluster.produce(2, ALL, "b").unwrap();
    for (broker, version, epoch, offset, expected) in [
        (2, 11, 1, 0, Ok(2)),
        (2, 11, -1, 2, Ok(0)),
        (2, 11, -2, 0, Ok(2)),
        (2, 11, 0, 0, Err(FencedLeaderEpoch)),
        (2, 11, 2, 0, Err(UnknownLeaderEpoch)),
        (2, 11, 1, 3, Err(OffsetOutOfRange)),
        (3, 10, 1, 0, Err(NotLeaderOrFollower)),
        (2, 13, 1, 0, Err(UnknownTopicId)),
    ] {
        let position = FetchPartition::default().with_current_leader_epoch(epoch).with_fetch_offset(offset);
        let answer = cluster.fetch(broker, version, fetch_request(position));
        assert_eq!(checked(answer.error_code, values(answer.records).len()), expected);
    }
    let tiny = fetch_request(FetchPartition::default()).with_max_bytes(1);
    assert_eq!(values(cluster.fetch(2, 11, tiny).records), ["a"]);
    let ends =
        [0, 1, 2].map(|epoch| cluster.call(2, 3, epoch_request(epoch)).topics[0].partitions[0].end_offset);
    assert_eq!(ends, [1, 2, -1]);
}

#[test]
fn offsets_are_found_by_time() {
    let mut cluster = Cluster::with_topic(&[], &[]);
    for timestamp in [100, 300, 200] {
        cluster.call(1, 7, produce_request(ALL, batch_of(BatchBuilder::new(timestamp), "a")));
    }
    let found = [-2, -1, -3, 0, 150, 301].map(|timestamp| {
        let answer =
            cluster.call(1, 7, list_offsets_request(-1, timestamp)).topics.remove(0).partitions.remove(0);
        (answer.offset, answer.timestamp)
    });
    assert_eq!(found, [(0, -1), (3, -1), (1, 300), (0, 100), (1, 300), (-1, -1)]);
}
