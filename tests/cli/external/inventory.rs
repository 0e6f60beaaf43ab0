//! A client that is not Highwater's, to see what a cluster holds and to put others' things there.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::executor::block_on;
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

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
