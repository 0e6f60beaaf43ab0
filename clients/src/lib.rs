//! Real Kafka clients for the workloads: librdkafka in this process, or another library behind a driver.
//!
//! Each client runs on threads of its own and hands its reports to the run's thread. It knows nothing of faults or
//! of the history.

mod consumer;
mod driven;
mod external;
mod member;
mod message;
mod producer;
mod rebootstrap;

use std::rc::Rc;

use anyhow::{Result, anyhow};
use futures::channel::mpsc::UnboundedReceiver;
use highwater_interfaces::{
    ClientSettings, Clients, Consumer, Member, Offsets, Producer, ProducerReport, Topics,
};
use highwater_secrets::scrub;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::BaseConsumer;
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::producer::BaseProducer;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

pub use driven::{DrivenClients, DriverFailure, Hello, JAVA_DRIVER, JAVA_SHARE_CONSUMER, read_hello};
use external::Access;
pub use external::External;

/// The value of `bootstrap.servers` for a client that is opened now. A cluster can replace all its brokers.
pub type Bootstrap = Rc<dyn Fn() -> String>;

pub struct RdKafkaClients {
    pub bootstrap_servers: Bootstrap,
    /// None for a cluster that Highwater has started.
    pub external: Option<External>,
}

impl RdKafkaClients {
    /// For a cluster that Highwater has started.
    pub fn of_own_cluster(servers: String) -> Self {
        Self { bootstrap_servers: Rc::new(move || servers.clone()), external: None }
    }

    fn config(&self, settings: &ClientSettings) -> (ClientConfig, Access) {
        let mut config: ClientConfig = settings.clone().into_iter().collect();
        config.set_log_level(RDKafkaLogLevel::Info);
        let access = Access::new(self.external.as_ref(), &mut config, &(self.bootstrap_servers)());
        (config, access)
    }
}

impl Clients for RdKafkaClients {
    fn producer(
        &self,
        topics: &Topics,
        settings: &ClientSettings,
    ) -> Result<(Box<dyn Producer>, UnboundedReceiver<ProducerReport>)> {
        producer::create(self.config(settings), topics)
    }

    fn consumer(&self, topics: &Topics, settings: &ClientSettings) -> Result<Consumer> {
        consumer::create(self.config(settings), topics)
    }

    fn member(&self, topics: &Topics, settings: &ClientSettings) -> Result<Box<dyn Member>> {
        member::create(self.config(settings), topics)
    }
}

/// Such as `librdkafka 2.16.0`.
pub fn library() -> String {
    format!("librdkafka {}", rdkafka::util::get_rdkafka_version().1)
}

/// Asks librdkafka whether it takes this setting. It starts no thread.
pub fn check_client_setting(key: &str, value: &str) -> Result<()> {
    ClientConfig::new().set(key, value).create_native_config().map(drop).map_err(without_value)
}

/// Asks librdkafka whether these settings fit together, by making and closing clients that have no broker.
pub fn check_combinations(
    mut producers: impl Iterator<Item = ClientSettings>,
    mut consumers: impl Iterator<Item = ClientSettings>,
) -> Result<()> {
    // With a group, closing would wait for its coordinator.
    let config = |settings: ClientSettings| {
        ClientConfig::from_iter(settings.into_iter().filter(|(key, _)| key != "group.id"))
    };
    producers
        .try_for_each(|settings| config(settings).create::<BaseProducer>().map(drop))
        .and_then(|()| consumers.try_for_each(|settings| config(settings).create::<BaseConsumer>().map(drop)))
        .map_err(without_value)
}

fn partition_list(
    topics: &Topics,
    offsets: impl IntoIterator<Item = (i32, Offset)>,
) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in offsets {
        let (topic, index) = topics.locate(partition);
        list.add_partition_offset(topic, index, offset)?;
    }
    Ok(list)
}

fn offset_list(topics: &Topics, offsets: Offsets) -> KafkaResult<TopicPartitionList> {
    partition_list(topics, offsets.into_iter().map(|(partition, offset)| (partition, Offset::Offset(offset))))
}

/// Leaves out the setting's value, which may be a secret. rdkafka's message repeats it, and librdkafka's may too.
fn without_value(error: KafkaError) -> anyhow::Error {
    match error {
        KafkaError::ClientConfig(_, problem, key, _) => {
            anyhow!("librdkafka refuses the client setting {key}: {}", scrub(&problem))
        }
        KafkaError::ClientCreation(problem) => {
            anyhow!("librdkafka refuses the client settings: {}", scrub(&problem))
        }
        other => other.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_every_codec() {
        for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
            check_client_setting("compression.type", codec).unwrap();
        }
    }

    #[test]
    fn refuses_a_setting_by_name_and_keeps_its_value_out() {
        let error = check_client_setting("sasl.pasword", "hunter2").unwrap_err().to_string();
        assert!(error.contains("sasl.pasword") && !error.contains("hunter2"), "{error}");
    }
}
