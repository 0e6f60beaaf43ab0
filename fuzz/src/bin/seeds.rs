//! Writes the binary targets' first inputs: `seeds CORPUS` fills `CORPUS/request` and `CORPUS/segment`.

use std::path::PathBuf;
use std::{fs, io};

use bytes::{Bytes, BytesMut};
use highwater_fuzz::SEPARATOR;
use highwater_fuzz::cluster::{CONTROLLER, Cluster, METADATA_SEGMENT};
use highwater_fuzz::requests::{batch, create_topic, fetch, list_offsets, produce, topic};
use highwater_wire::batch::batches;
use highwater_wire::kraft::{METADATA_TOPIC, MetadataRecord, TOPIC_RESOURCE};
use highwater_wire::protocol::messages::*;
use highwater_wire::protocol::records::{
    Compression, RecordBatchDecoder, RecordBatchEncoder, RecordEncodeOptions,
};
use highwater_wire::{Request, Response, Uuid};

const CODECS: [Compression; 5] =
    [Compression::None, Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd];
const SEAL: u8 = 0b100;

fn main() -> io::Result<()> {
    let corpus = PathBuf::from(std::env::args_os().nth(1).ok_or(io::Error::other("usage: seeds CORPUS"))?);
    let mut cluster = Cluster::with_topic();
    cluster.call(1, 7, produce(batch(0).into_bytes()).into());
    cluster.run(100);
    let Some(Response::Produce(answer)) = cluster.answers.last() else {
        panic!("the cluster does not answer")
    };
    assert_eq!(answer.responses[0].partition_responses[0].error_code, 0, "the cluster takes no records");

    let metadata = &cluster.disks[CONTROLLER as usize][METADATA_SEGMENT];
    for (target, seeds) in [("request", request_seeds(metadata)), ("segment", segment_seeds(metadata))] {
        fs::create_dir_all(corpus.join(target))?;
        for (index, seed) in seeds.into_iter().enumerate() {
            fs::write(corpus.join(format!("{target}/seed-{index}")), seed)?;
        }
    }
    Ok(())
}

fn compressed(offset: i64, compression: Compression, value_bytes: usize) -> Bytes {
    let mut records = RecordBatchDecoder::decode(&mut batch(offset).into_bytes()).unwrap().records;
    records[1].value = Some(vec![0; value_bytes].into());
    records[1].headers.insert("name".into(), Some("value".into()));
    let mut out = BytesMut::new();
    RecordBatchEncoder::encode(&mut out, &records, &RecordEncodeOptions { version: 2, compression }).unwrap();
    out.freeze()
}

fn segment_seeds(metadata: &Bytes) -> Vec<Vec<u8>> {
    let mut segments =
        vec![vec![metadata.clone()], batches(metadata.clone()).flatten().map(|it| it.into_bytes()).collect()];
    segments.extend(CODECS.map(|codec| vec![compressed(0, codec, 40), compressed(2, codec, 0)]));
    let choices = |segment: &Vec<Bytes>| {
        [0, 1, 3 | SEAL, 1 | SEAL, 10 | SEAL].map(|it| [vec![it], segment.join(SEPARATOR)].concat())
    };
    let bombs = [(Compression::Gzip, 3 << 20), (Compression::Lz4, 900 << 10), (Compression::Zstd, 110 << 20)];
    let bombs = bombs.map(|(codec, bytes)| [&[3 | SEAL][..], &compressed(0, codec, bytes)].concat());
    segments.iter().flat_map(choices).chain(bombs).collect()
}

/// Every request in every version that can hold it, to each role, after a write.
fn request_seeds(metadata: &Bytes) -> Vec<Vec<u8>> {
    let part = |node: u8, request: &Request, version| {
        request.encode(version, 1, "fuzz").ok().map(|frame| [&[node | SEAL], &frame[4..]].concat())
    };
    let write = part(1, &produce(batch(0).into_bytes()).into(), 7).unwrap();
    let mut seeds = Vec::new();
    for request in requests(metadata) {
        let (_, versions) = Request::APIS.iter().find(|(api, _)| *api == request.api_key()).unwrap();
        for (version, node) in (versions.min..=versions.max).flat_map(|version| [(version, 0), (version, 1)])
        {
            seeds.extend(part(node, &request, version).map(|part| [&write[..], &part].join(SEPARATOR)));
        }
    }
    // A coordinator exists once it has been asked for, and either broker may be it.
    for (key_type, course) in (0..).zip(coordinator_courses()) {
        let find = FindCoordinatorRequest::default().with_key("c".into()).with_key_type(key_type).into();
        for node in [1, 2] {
            let parts =
                [&find, &find].into_iter().chain(&course).filter_map(|request| part(node, request, 2));
            seeds.push(parts.collect::<Vec<_>>().join(SEPARATOR));
        }
    }
    seeds
}

/// The life of a group, and of a transaction.
fn coordinator_courses() -> [Vec<Request>; 2] {
    let (group, id) = (|| GroupId("c".into()), || TransactionalId("c".into()));
    let protocols = vec![join_group_request::JoinGroupRequestProtocol::default().with_name("range".into())];
    let join = JoinGroupRequest::default().with_group_id(group()).with_session_timeout_ms(6000);
    let committed = offset_commit_request::OffsetCommitRequestTopic::default()
        .with_name(topic())
        .with_partitions(vec![Default::default()]);
    let added = add_partitions_to_txn_request::AddPartitionsToTxnTopic::default()
        .with_name(topic())
        .with_partitions(vec![0]);
    [
        vec![
            OffsetCommitRequest::default().with_group_id(group()).with_topics(vec![committed]).into(),
            OffsetFetchRequest::default().with_group_id(group()).with_topics(None).into(),
            join.with_protocol_type("consumer".into()).with_protocols(protocols).into(),
            SyncGroupRequest::default().with_group_id(group()).with_generation_id(1).into(),
            DescribeGroupsRequest::default().with_groups(vec![group()]).into(),
            DeleteGroupsRequest::default().with_groups_names(vec![group()]).into(),
        ],
        vec![
            InitProducerIdRequest::default()
                .with_transactional_id(Some(id()))
                .with_transaction_timeout_ms(1000)
                .into(),
            AddPartitionsToTxnRequest::default()
                .with_v3_and_below_transactional_id(id())
                .with_v3_and_below_topics(vec![added])
                .into(),
            AddOffsetsToTxnRequest::default().with_transactional_id(id()).with_group_id(group()).into(),
            TxnOffsetCommitRequest::default().with_transactional_id(id()).with_group_id(group()).into(),
            EndTxnRequest::default().with_transactional_id(id()).with_committed(true).into(),
        ],
    ]
}

fn requests(metadata: &Bytes) -> Vec<Request> {
    let (mut topic_id, mut broker_epoch) = (Uuid::nil(), 0);
    let records = batches(metadata.clone())
        .flatten()
        .filter(|it| !it.is_control())
        .flat_map(|it| it.records().unwrap());
    for record in records {
        match MetadataRecord::decode(&record.unwrap().value.unwrap()).unwrap() {
            MetadataRecord::Topic { topic_id: id, .. } => topic_id = id,
            MetadataRecord::RegisterBroker(broker) if broker.id == 1 => broker_epoch = broker.epoch,
            _ => {}
        }
    }
    let mut all: Vec<Request> = Vec::new();
    for codec in CODECS {
        let mut request = produce(compressed(0, codec, 40));
        request.topic_data[0].topic_id = topic_id;
        all.push(request.into());
    }
    let (mut by_id, mut of_metadata) = (fetch(0), fetch(0));
    by_id.topics[0].topic_id = topic_id;
    of_metadata.topics[0].topic = TopicName(METADATA_TOPIC.into());
    all.extend([by_id.clone(), by_id.with_replica_id(2.into()), of_metadata].map(Request::from));
    all.extend([-3, -1, 0].map(|timestamp| Request::from(list_offsets(timestamp))));
    let trimmed = delete_records_request::DeleteRecordsTopic::default()
        .with_name(topic())
        .with_partitions(vec![Default::default()]);
    all.push(DeleteRecordsRequest::default().with_topics(vec![trimmed]).into());
    all.extend(coordinator_courses().concat());
    all.extend(client_requests());
    all.extend(admin_requests());
    all.extend(broker_requests(topic_id, broker_epoch));
    all
}

fn client_requests() -> [Request; 7] {
    use offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
    let epochs = OffsetForLeaderTopic::default()
        .with_topic(topic())
        .with_partitions(vec![OffsetForLeaderPartition::default()]);
    let named = metadata_request::MetadataRequestTopic::default().with_name(Some(TopicName("new".into())));
    let described = describe_topic_partitions_request::TopicRequest::default().with_name(topic());
    [
        ApiVersionsRequest::default().into(),
        MetadataRequest::default().with_topics(Some(vec![named])).into(),
        FindCoordinatorRequest::default().into(),
        InitProducerIdRequest::default().with_transactional_id(None).into(),
        OffsetForLeaderEpochRequest::default().with_topics(vec![epochs]).into(),
        DescribeClusterRequest::default().into(),
        DescribeTopicPartitionsRequest::default().with_topics(vec![described]).into(),
    ]
}

fn admin_requests() -> [Request; 9] {
    use incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
    let counted = create_topics_request::CreatableTopic::default().with_name(TopicName("v".into()));
    let grown = create_partitions_request::CreatePartitionsTopic::default().with_name(topic()).with_count(2);
    let deleted = delete_topics_request::DeleteTopicState::default().with_name(Some(topic()));
    let elected =
        elect_leaders_request::TopicPartitions::default().with_topic(topic()).with_partitions(vec![0]);
    let setting = AlterableConfig::default().with_name("flush.messages".into()).with_value(Some("1".into()));
    let altered =
        AlterConfigsResource::default().with_resource_type(TOPIC_RESOURCE).with_resource_name("t".into());
    let described = describe_configs_request::DescribeConfigsResource::default()
        .with_resource_type(TOPIC_RESOURCE)
        .with_resource_name("t".into())
        .with_configuration_keys(None);
    [
        create_topic("u").into(),
        CreateTopicsRequest::default()
            .with_topics(vec![counted.with_num_partitions(2).with_replication_factor(2)])
            .into(),
        CreatePartitionsRequest::default().with_topics(vec![grown.with_assignments(None)]).into(),
        DeleteTopicsRequest::default().with_topic_names(vec![topic()]).into(),
        DeleteTopicsRequest::default().with_topics(vec![deleted]).into(),
        ElectLeadersRequest::default().with_topic_partitions(Some(vec![elected])).into(),
        IncrementalAlterConfigsRequest::default()
            .with_resources(vec![altered.with_configs(vec![setting])])
            .into(),
        DescribeConfigsRequest::default().with_resources(vec![described]).into(),
        ListPartitionReassignmentsRequest::default().into(),
    ]
}

fn broker_requests(topic_id: Uuid, epoch: i64) -> [Request; 4] {
    let shrunk = alter_partition_request::PartitionData::default().with_new_isr(vec![1.into()]);
    let altered =
        alter_partition_request::TopicData::default().with_topic_id(topic_id).with_partitions(vec![shrunk]);
    let registration = BrokerRegistrationRequest::default()
        .with_broker_id(3.into())
        .with_cluster_id("aGlnaHdhdGVyLWJyb2tlcg".into())
        .with_listeners(vec![broker_registration_request::Listener::default().with_name("PLAIN".into())]);
    let one = BrokerId(1);
    [
        registration.into(),
        BrokerHeartbeatRequest::default()
            .with_broker_id(one)
            .with_broker_epoch(epoch)
            .with_want_fence(true)
            .into(),
        AlterPartitionRequest::default()
            .with_broker_id(one)
            .with_broker_epoch(epoch)
            .with_topics(vec![altered])
            .into(),
        AllocateProducerIdsRequest::default().with_broker_id(one).with_broker_epoch(epoch).into(),
    ]
}
