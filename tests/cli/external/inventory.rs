//! A client that is not Highwater's, to see what a cluster holds and to put others' things there.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use futures::executor::block_on;
use highwater_wire::kraft::TOPIC_RESOURCE;
use highwater_wire::protocol::messages::IncrementalAlterConfigsRequest;
use highwater_wire::protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use highwater_wire::{Request, Response};
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::metadata::MetadataPartition;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use crate::harness::wait_until;

const LIMIT: Duration = Duration::from_secs(60);

pub struct Inventory {
    config: ClientConfig,
    admin: AdminClient<DefaultClientContext>,
}

impl Inventory {
    pub fn of(servers: &str) -> Self {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", servers);
        Self { admin: config.create().unwrap(), config }
    }

    /// Each topic and group, such as `topic orders`, but for the topics that Kafka makes for its coordinators.
    pub fn contents(&self) -> BTreeSet<String> {
        let client = self.admin.inner();
        let (metadata, groups) =
            (client.fetch_metadata(None, LIMIT).unwrap(), client.fetch_group_list(None, LIMIT).unwrap());
        let topics =
            metadata.topics().iter().map(|topic| topic.name()).filter(|name| !name.starts_with("__"));
        let groups = groups.groups().iter().map(|group| format!("group {}", group.name()));
        topics.map(|name| format!("topic {name}")).chain(groups).collect()
    }

    /// Brokers learn of a deletion one by one.
    #[track_caller]
    pub fn assert_holds(&self, expected: &BTreeSet<String>) {
        wait_until(&format!("{:?} to become {expected:?}", self.contents()), || self.contents() == *expected);
    }

    pub fn create_topic(&self, name: &str, partitions: i32, replicas: i32, settings: &[(&str, &str)]) {
        let topic = NewTopic {
            config: settings.to_vec(),
            ..NewTopic::new(name, partitions, TopicReplication::Fixed(replicas))
        };
        block_on(self.admin.create_topics(&[topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
        wait_until(name, || self.admin.inner().fetch_watermarks(name, 0, LIMIT).is_ok());
    }

    /// With IncrementalAlterConfigs, which the Rust binding of librdkafka lacks.
    pub fn set_settings(&self, topic: &str, settings: &[(&'static str, &'static str)]) {
        let configs = settings.iter().map(|&(key, value)| {
            AlterableConfig::default().with_name(key.into()).with_value(Some(value.into()))
        });
        let resource = AlterConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE)
            .with_resource_name(topic.to_owned().into())
            .with_configs(configs.collect());
        let request = Request::from(IncrementalAlterConfigsRequest::default().with_resources(vec![resource]));
        let first = self.config.get("bootstrap.servers").and_then(|all| all.split(',').next());
        let mut stream = TcpStream::connect(first.unwrap()).unwrap();
        stream.write_all(&request.encode(1, 0, "inventory").unwrap()).unwrap();
        let mut length = [0; 4];
        stream.read_exact(&mut length).unwrap();
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        stream.read_exact(&mut frame).unwrap();
        let (_, answer) = Response::decode(frame.into(), request.api_key(), 1).unwrap();
        assert!(
            matches!(&answer, Response::IncrementalAlterConfigs(it) if it.responses[0].error_code == 0),
            "{answer:?}"
        );
    }

    pub fn add_partitions(&self, topic: &str, in_all: usize) {
        block_on(self.admin.create_partitions([&NewPartitions::new(topic, in_all)], &AdminOptions::new()))
            .unwrap()
            .remove(0)
            .unwrap();
    }

    pub fn delete_topic(&self, topic: &str) {
        block_on(self.admin.delete_topics(&[topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
    }

    /// From partition 0.
    pub fn delete_records(&self, topic: &str, before: i64) {
        let mut offsets = TopicPartitionList::new();
        offsets.add_partition_offset(topic, 0, Offset::Offset(before)).unwrap();
        block_on(self.admin.delete_records(&offsets, &AdminOptions::new())).unwrap();
    }

    /// Each partition of every topic, with its replicas. They are left out unless all are in sync.
    pub fn replicas(&self) -> Vec<(String, i32, Vec<i32>)> {
        let metadata = self.admin.inner().fetch_metadata(None, LIMIT).unwrap();
        let partitions =
            metadata.topics().iter().flat_map(|topic| topic.partitions().iter().map(|it| (topic.name(), it)));
        let in_sync = |it: &MetadataPartition| {
            if it.isr().len() == it.replicas().len() { it.replicas().to_vec() } else { Vec::new() }
        };
        partitions.map(|(topic, it)| (topic.to_owned(), it.id(), in_sync(it))).collect()
    }

    /// To partition 0.
    pub fn write(&self, topic: &str, values: &[&str]) {
        let producer: BaseProducer = self.config.create().unwrap();
        for value in values {
            producer.send(BaseRecord::<str, str>::to(topic).partition(0).payload(value)).unwrap();
        }
        producer.flush(LIMIT).unwrap();
    }

    /// Of partition 0.
    pub fn end_offset(&self, topic: &str) -> u64 {
        self.admin.inner().fetch_watermarks(topic, 0, LIMIT).unwrap().1.cast_unsigned()
    }
}
