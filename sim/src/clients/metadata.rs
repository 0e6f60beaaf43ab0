//! What a client believes about its topics' leaders, and when it asks again.

use std::collections::BTreeMap;

use highwater_history::{Epoch, NodeId, Partition};
use highwater_interfaces::Topics;
use highwater_wire::Uuid;
use highwater_wire::protocol::messages::metadata_request::MetadataRequestTopic;
use highwater_wire::protocol::messages::{MetadataRequest, MetadataResponse, TopicName};

use super::settings::Settings;
use super::timers::Timers;
use crate::timeline::{NEVER, Nanos};

pub const VERSION: i16 = 12;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Leader {
    pub node: Option<NodeId>,
    pub epoch: Epoch,
}

impl Default for Leader {
    fn default() -> Self {
        Self { node: None, epoch: -1 }
    }
}

#[derive(Default)]
pub struct Metadata {
    pub topics: Topics,
    /// Of each partition that an answer has listed.
    leaders: BTreeMap<Partition, Leader>,
    ids: BTreeMap<TopicName, Uuid>,
    /// How many answers have come.
    pub answers: u64,
    /// A request should go out as soon as a broker can take it.
    pub wanted: bool,
    /// A leader has refused or failed since the last answer.
    is_stale: bool,
    /// The time and count of the fast refreshes, which repeat until every partition has a leader.
    search_at: Nanos,
    searches: u32,
    refreshed_at: Nanos,
}

impl Metadata {
    pub fn new(topics: Topics) -> Self {
        Self { topics, is_stale: true, ..Self::default() }
    }

    pub fn leader(&self, partition: Partition) -> Leader {
        self.leaders.get(&partition).copied().unwrap_or_default()
    }

    /// The partitions that it knows to exist.
    pub fn listed(&self) -> Vec<Partition> {
        self.topics.partitions().filter(|partition| self.leaders.contains_key(partition)).collect()
    }

    pub fn id_of(&self, topic: &TopicName) -> Uuid {
        self.ids.get(topic).copied().unwrap_or_default()
    }

    pub fn name_of(&self, id: Uuid) -> Option<TopicName> {
        self.ids.iter().find(|(_, known)| **known == id).map(|(name, _)| name.clone())
    }

    /// Until it has heard of a topic, it takes each of that topic's partitions to exist.
    pub fn lacks_partition(&self, partition: Partition) -> bool {
        !self.topics.contains(partition)
            || (!self.leaders.contains_key(&partition)
                && self.ids.contains_key(self.topics.locate(partition).0))
    }

    /// Refreshes at once, unless a refresh is about to be sent anyway.
    pub fn mark_stale(&mut self, now: Nanos, settings: &Settings) {
        self.is_stale = true;
        if self.search_at > now + settings.fast_refresh_interval {
            (self.search_at, self.searches) = (now, 0);
        }
    }

    pub fn run_timers(&mut self, timers: &mut Timers, settings: &Settings) {
        if timers.now >= self.refreshed_at.saturating_add(settings.refresh_interval) {
            (self.wanted, self.refreshed_at) = (true, timers.now);
        }
        if timers.now >= self.search_at {
            if self.is_stale || self.lacks_a_leader() {
                self.wanted = true;
                self.searches += 1;
                self.search_at = timers.retry_time(self.searches, settings);
            } else {
                self.search_at = NEVER;
            }
        }
        timers.wake_by(self.search_at.min(self.refreshed_at.saturating_add(settings.refresh_interval)));
    }

    pub fn request(&mut self) -> MetadataRequest {
        self.wanted = false;
        let topic = |name: &TopicName| MetadataRequestTopic::default().with_name(Some(name.clone()));
        MetadataRequest::default()
            .with_topics(Some(self.topics.names().iter().map(topic).collect()))
            .with_allow_auto_topic_creation(false)
    }

    pub fn learn(&mut self, response: &MetadataResponse, now: Nanos) {
        self.answers += 1;
        for topic in response.topics.iter().filter(|topic| topic.error_code == 0) {
            self.is_stale = false;
            let Some(name) = &topic.name else { continue };
            // A topic that was created again starts its leader epochs afresh.
            let is_new = self.ids.insert(name.clone(), topic.topic_id) != Some(topic.topic_id);
            for partition in &topic.partitions {
                let listed = response.brokers.iter().any(|broker| broker.node_id == partition.leader_id);
                let told =
                    Leader { node: listed.then_some(partition.leader_id.0), epoch: partition.leader_epoch };
                let Some(number) = self.topics.number(name, partition.partition_index) else { continue };
                let known = self.leaders.entry(number).or_default();
                // Ignore stale metadata from a broker that is behind.
                if told.epoch >= known.epoch || is_new {
                    *known = told;
                }
            }
        }
        if self.search_at == NEVER && self.lacks_a_leader() {
            (self.search_at, self.searches) = (now, 0);
        }
    }

    fn lacks_a_leader(&self) -> bool {
        self.topics.partitions().any(|partition| self.leader(partition).node.is_none())
    }
}
