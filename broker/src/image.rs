//! The cluster's metadata: what replaying the metadata log gives, on the controller and on each broker.

use std::borrow::Cow;
use std::collections::BTreeMap;

use highwater_wire::batch::Batch;
use highwater_wire::kraft::{BrokerRegistration, Endpoint, MetadataRecord, PartitionState, TOPIC_RESOURCE};
use highwater_wire::{Error, StrBytes, Uuid};

use crate::bug::Bug;
use crate::config::{Layers, MIN_ISR, Properties, TopicConfig, log_defaults};
use crate::{Address, NodeConfig, TopicPartition};

/// A topic's id and a partition's index.
pub(crate) type PartitionKey = (Uuid, i32);

#[derive(Default)]
pub(crate) struct Image {
    pub brokers: BTreeMap<i32, BrokerRegistration>,
    pub topics: BTreeMap<Uuid, Topic>,
    pub topic_ids: BTreeMap<StrBytes, Uuid>,
    pub cluster_settings: Properties,
    /// Those that were set for this node alone.
    pub own_settings: Properties,
    /// Only a planted bug sets it.
    has_lost_retention: bool,
    pub features: BTreeMap<String, i16>,
    pub next_producer_id: i64,
}

pub(crate) struct Topic {
    pub name: StrBytes,
    pub settings: Properties,
    pub config: TopicConfig,
    pub partitions: Vec<PartitionState>,
}

impl Topic {
    pub fn partition(&self, index: i32) -> Option<&PartitionState> {
        self.partitions.get(usize::try_from(index).ok()?)
    }

    pub fn partition_name(&self, partition: i32) -> TopicPartition {
        TopicPartition { topic: self.name.clone(), partition }
    }
}

impl Image {
    pub fn topic_named(&self, name: &str) -> Option<(Uuid, &Topic)> {
        let id = *self.topic_ids.get(name.as_bytes())?;
        Some((id, self.topics.get(&id)?))
    }

    pub fn partition(&self, (topic, index): PartitionKey) -> Option<&PartitionState> {
        self.topics.get(&topic)?.partition(index)
    }

    /// None unless the partition exists.
    pub fn key_of(&self, topic: &str, index: i32) -> Option<PartitionKey> {
        let (id, topic) = self.topic_named(topic)?;
        topic.partition(index).map(|_| (id, index))
    }

    pub fn partitions(&self) -> impl Iterator<Item = (PartitionKey, &Topic, &PartitionState)> {
        self.topics.iter().flat_map(|(id, topic)| {
            (0..).zip(&topic.partitions).map(move |(index, state)| ((*id, index), topic, state))
        })
    }

    /// Whether the broker may lead a partition or join an ISR.
    pub fn is_active(&self, broker: i32) -> bool {
        self.brokers.get(&broker).is_some_and(|broker| !broker.fenced && !broker.in_controlled_shutdown)
    }

    /// Where an unfenced broker is reached.
    pub fn endpoint(&self, broker: i32, listener: &str) -> Option<&Endpoint> {
        let broker = self.brokers.get(&broker).filter(|broker| !broker.fenced)?;
        broker.endpoints.iter().find(|endpoint| endpoint.name == listener)
    }

    pub fn address(&self, broker: i32, listener: &str) -> Option<Address> {
        self.endpoint(broker, listener).map(|it| Address { host: it.host.clone().into(), port: it.port })
    }

    pub fn layers<'a>(&'a self, topic: &'a Properties, node: &'a NodeConfig) -> Layers<'a> {
        Layers { topic, broker: &self.own_settings, cluster: &self.cluster_settings, node }
    }

    pub fn replay(&mut self, batch: &Batch, node: &NodeConfig) -> Result<(), Error> {
        if !batch.is_control() {
            for record in batch.records()? {
                self.apply(MetadataRecord::decode(&record?.value.unwrap_or_default())?, node);
            }
        }
        Ok(())
    }

    pub fn apply(&mut self, record: MetadataRecord, node: &NodeConfig) {
        match record {
            MetadataRecord::RegisterBroker(broker) => drop(self.brokers.insert(broker.id, broker)),
            MetadataRecord::BrokerRegistrationChange { id, fenced, in_controlled_shutdown, .. } => {
                self.change_broker(id, fenced, in_controlled_shutdown);
            }
            MetadataRecord::UnregisterBroker { id, .. } => drop(self.brokers.remove(&id)),
            MetadataRecord::FenceBroker { id, .. } => self.change_broker(id, Some(true), false),
            MetadataRecord::UnfenceBroker { id, .. } => self.change_broker(id, Some(false), false),
            MetadataRecord::Topic { name, topic_id } => {
                let (name, settings) = (StrBytes::from(name), Properties::new());
                let config = self.resolve(&settings, node);
                self.topic_ids.insert(name.clone(), topic_id);
                self.topics.insert(topic_id, Topic { name, settings, config, partitions: Vec::new() });
            }
            MetadataRecord::RemoveTopic { topic_id } => {
                self.topics.remove(&topic_id);
                self.topic_ids.retain(|_, id| *id != topic_id);
            }
            // The controller writes a topic's partitions in order.
            MetadataRecord::Partition { topic_id, state, .. } => {
                self.topics.entry(topic_id).and_modify(|topic| topic.partitions.push(state));
            }
            MetadataRecord::PartitionChange { topic_id, partition, change } => {
                let topic = self.topics.get_mut(&topic_id);
                if let Some(state) = topic.and_then(|topic| topic.partitions.get_mut(partition as usize)) {
                    state.apply(&change);
                }
            }
            MetadataRecord::ClearElr { topic: name } => {
                let topics = self.topics.values_mut().filter(|topic| name.is_empty() || topic.name == *name);
                topics.flat_map(|topic| &mut topic.partitions).for_each(PartitionState::clear_elr);
            }
            MetadataRecord::Config { resource_type, resource_name, name, value } => {
                if resource_type == TOPIC_RESOURCE {
                    self.configure_topic(&resource_name, name, value, node);
                } else if resource_name.is_empty() || resource_name.parse() == Ok(node.id) {
                    self.configure_broker(resource_name.is_empty(), name, value, node);
                }
            }
            MetadataRecord::FeatureLevel { name, level } => drop(self.features.insert(name, level)),
            MetadataRecord::ProducerIds { next_producer_id, .. } => self.next_producer_id = next_producer_id,
            MetadataRecord::Other(_) => {}
        }
    }

    fn change_broker(&mut self, id: i32, fenced: Option<bool>, in_controlled_shutdown: bool) {
        if let Some(broker) = self.brokers.get_mut(&id) {
            broker.fenced = fenced.unwrap_or(broker.fenced);
            broker.in_controlled_shutdown |= in_controlled_shutdown;
        }
    }

    fn configure_topic(&mut self, topic: &str, key: String, value: Option<String>, node: &NodeConfig) {
        if let Some((id, _)) = self.topic_named(topic) {
            self.topics.entry(id).and_modify(|topic| set(&mut topic.settings, key, value));
            self.resolve_again(id, node);
        }
    }

    fn configure_broker(&mut self, is_for_all: bool, key: String, value: Option<String>, node: &NodeConfig) {
        let settings = if is_for_all { &mut self.cluster_settings } else { &mut self.own_settings };
        let is_from_formatting = is_for_all && key == MIN_ISR && !settings.contains_key(&key);
        let changes_logs = !is_from_formatting && log_defaults().any(|setting| setting.broker_name == key);
        self.has_lost_retention |= changes_logs && node.bug == Some(Bug::RetentionReset);
        set(settings, key, value);
        Vec::from_iter(self.topics.keys().copied()).into_iter().for_each(|id| self.resolve_again(id, node));
    }

    fn resolve_again(&mut self, id: Uuid, node: &NodeConfig) {
        let config = self.resolve(&self.topics[&id].settings, node);
        self.topics.entry(id).and_modify(|topic| topic.config = config);
    }

    fn resolve(&self, settings: &Properties, node: &NodeConfig) -> TopicConfig {
        let mut node = Cow::Borrowed(node);
        if self.has_lost_retention {
            let lost = ["log.retention.ms", "log.retention.minutes", "log.retention.hours"];
            node.to_mut().properties.retain(|key, _| !lost.contains(&key.as_str()));
        }
        self.layers(settings, &node).resolve()
    }
}

fn set(settings: &mut Properties, key: String, value: Option<String>) {
    match value {
        Some(value) => settings.insert(key, value),
        None => settings.remove(&key),
    };
}
