use highwater_wire::ResponseError::*;
use highwater_wire::kraft::TOPIC_RESOURCE;
use highwater_wire::protocol::messages::create_partitions_request::CreatePartitionsTopic;
use highwater_wire::protocol::messages::describe_configs_request::DescribeConfigsResource;
use highwater_wire::protocol::messages::describe_topic_partitions_request::Cursor;
use highwater_wire::protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use highwater_wire::protocol::messages::metadata_request::MetadataRequestTopic;
use highwater_wire::protocol::messages::*;

use crate::client::{checked, creatable, topic};
use crate::cluster::{CONTROLLER, Cluster};

pub fn describe_request() -> DescribeConfigsRequest {
    let resource =
        DescribeConfigsResource::default().with_resource_type(TOPIC_RESOURCE).with_resource_name(topic().0);
    DescribeConfigsRequest::default().with_resources(vec![resource.with_configuration_keys(None)])
}

pub fn alter_request(key: &'static str, value: &'static str) -> IncrementalAlterConfigsRequest {
    let configs = vec![AlterableConfig::default().with_name(key.into()).with_value(Some(value.into()))];
    let resource =
        AlterConfigsResource::default().with_resource_type(TOPIC_RESOURCE).with_resource_name(topic().0);
    IncrementalAlterConfigsRequest::default().with_resources(vec![resource.with_configs(configs)])
}

pub fn grow_request(count: i32) -> CreatePartitionsRequest {
    let wanted = CreatePartitionsTopic::default().with_name(topic()).with_count(count).with_assignments(None);
    CreatePartitionsRequest::default().with_topics(vec![wanted])
}

#[test]
fn a_topic_is_created_on_first_use() {
    let mut cluster = Cluster::start(&[("num.partitions", "3"), ("default.replication.factor", "2")]);
    let wanted = vec![MetadataRequestTopic::default().with_name(Some(topic()))];
    let request = MetadataRequest::default().with_topics(Some(wanted));
    for is_allowed in [false, true] {
        let answer = cluster.call(2, 9, request.clone().with_allow_auto_topic_creation(is_allowed));
        assert_eq!(answer.topics[0].error_code, UnknownTopicOrPartition.code());
        cluster.run(50);
    }
    let partitions = cluster.call(2, 9, request).topics.remove(0).partitions;
    let mut leaders: Vec<_> = partitions.iter().map(|it| (it.leader_id.0, it.isr_nodes.len())).collect();
    leaders.sort();
    assert_eq!(leaders, [(1, 2), (2, 2), (3, 2)]);
}

#[test]
fn a_bad_topic_is_refused() {
    let mut cluster = Cluster::with_topic(&[], &[]);
    let named = |name: &'static str| creatable(&[]).with_name(TopicName(name.into()));
    let placed = || named("u").with_assignments(Vec::new());
    let mut unknown_broker = named("u");
    unknown_broker.assignments[0].broker_ids.push(BrokerId(4));
    for (topic, error) in [
        (named("t"), TopicAlreadyExists),
        (named("../u"), InvalidTopicException),
        (named("__cluster_metadata"), InvalidRequest),
        (named("u").with_num_partitions(1), InvalidRequest),
        (unknown_broker, InvalidReplicaAssignment),
        (placed().with_replication_factor(4), InvalidReplicationFactor),
        (placed().with_num_partitions(0), InvalidPartitions),
        (placed().with_num_partitions(i32::MAX), PolicyViolation),
        (placed().with_configs(creatable(&[("cleanup.policy", "shred")]).configs), InvalidConfig),
    ] {
        assert_eq!(cluster.create(topic), Err(error));
    }
    cluster.kill(CONTROLLER);
    let request = CreateTopicsRequest::default().with_topics(vec![named("u")]).with_timeout_ms(1000);
    assert_eq!(cluster.call(1, 5, request).topics[0].error_code, RequestTimedOut.code());
}

#[test]
fn changing_min_isr_takes_effect_and_empties_the_elr() {
    let mut cluster = Cluster::with_topic(&[], &[]);
    cluster.cut(1, &[2, 3]);
    cluster.produce(1, 1, "a").unwrap();
    assert_eq!(cluster.until_isr(&[1]).elr, [2, 3]);
    for (value, expected) in [("0", Err(InvalidConfig)), ("1", Ok(()))] {
        let answer = cluster.call(2, 1, alter_request("min.insync.replicas", value));
        assert_eq!(checked(answer.responses[0].error_code, ()), expected);
    }
    assert_eq!((cluster.state().elr, cluster.high_watermark(1)), (vec![], Ok(1)));
    let configs = cluster.call(3, 4, describe_request()).results.remove(0).configs;
    let changed: Vec<_> = configs
        .iter()
        .filter(|it| it.config_source == 1)
        .map(|it| (&*it.name, it.value.as_deref()))
        .collect();
    assert_eq!(changed, [("min.insync.replicas", Some("1"))]);
}

#[test]
fn added_partitions_are_described_page_by_page() {
    let mut cluster = Cluster::with_topic(&[], &[]);
    assert_eq!(cluster.call(1, 3, grow_request(3)).results[0].error_code, 0);
    assert_eq!(cluster.call(1, 3, grow_request(3)).results[0].error_code, InvalidPartitions.code());
    let request = DescribeTopicPartitionsRequest::default().with_response_partition_limit(2);
    let first = cluster.call(1, 0, request.clone());
    let next = first.next_cursor.unwrap();
    let cursor =
        Cursor::default().with_topic_name(next.topic_name).with_partition_index(next.partition_index);
    let second = cluster.call(1, 0, request.with_cursor(Some(cursor)));
    let pages = [&first.topics[0], &second.topics[0]];
    let pages = pages.map(|page| page.partitions.iter().map(|it| it.partition_index).collect::<Vec<_>>());
    assert_eq!((pages, second.next_cursor), ([vec![0, 1], vec![2]], None));
}
