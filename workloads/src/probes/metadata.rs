//! Leaders, replicas, partitions and brokers by polling, for targets whose controller cannot be read.

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{Coordinated, Event, NodeId, Partition, PartitionState, Source, Stamp};
use highwater_interfaces::World;
use highwater_wire::protocol::messages::metadata_response::{
    MetadataResponsePartition, MetadataResponseTopic,
};
use highwater_wire::protocol::messages::{BrokerId, MetadataResponse};
use highwater_wire::{ResponseError, Uuid};

/// A broker can be a moment behind, so a broker or a topic has come or gone only once this many answers in a row say so.
pub const CONFIRMATIONS: usize = 2;

/// What the answers so far have shown.
#[derive(Default)]
pub struct Polled {
    /// When the last two were asked for, the older first.
    asked: [Stamp; 2],
    internal: BTreeMap<(Coordinated, Partition), PartitionState>,
    /// Each topic's id and its number of partitions.
    topics: BTreeMap<String, (Uuid, usize)>,
    /// The brokers that have come or gone by the last answer alone, and likewise the topics that it lacked.
    unconfirmed_brokers: BTreeSet<NodeId>,
    unconfirmed_topics: BTreeSet<String>,
}

impl Polled {
    /// All that was seen since came after this stamp.
    pub fn since(&self) -> Stamp {
        self.asked[0]
    }

    /// Records what differs from the last answer, unless it is plainly older.
    pub fn take(&mut self, world: &World, asked: Stamp, response: &MetadataResponse) {
        for topic in &response.topics {
            let Some(name) = topic.name.as_ref().map(|name| name.as_str()) else { continue };
            match Coordinated::ALL.iter().find(|of| of.topic() == name) {
                Some(of) => topic.partitions.iter().for_each(|it| self.take_internal(world, *of, it)),
                None => self.take_topic(world, name, topic),
            }
        }
        if world.cluster.target().external {
            self.take_brokers(world, response.brokers.iter().map(|broker| broker.node_id.0).collect());
        }
        self.asked = [self.asked[1], asked.max(self.asked[1])];
    }

    fn take_topic(&mut self, world: &World, name: &str, topic: &MetadataResponseTopic) {
        let was_deleted = |id: &Uuid| world.journal.view().deleted_topics.contains_key(&id.to_string());
        self.topics.retain(|_, (id, _)| !was_deleted(id));
        if was_deleted(&topic.topic_id) {
            return;
        }
        if self.is_deleted(world, name, topic) {
            return world.journal.record(Event::TopicDeleted { topic: name.to_owned() });
        }
        if self.unconfirmed_topics.contains(name) || topic.partitions.is_empty() {
            return;
        }
        let (_, count) =
            self.topics.entry(name.to_owned()).or_insert((topic.topic_id, topic.partitions.len()));
        if topic.partitions.len() > (*count).max(world.journal.view().topics.count_of(name) as usize) {
            *count = topic.partitions.len();
            world
                .journal
                .record(Event::PartitionsAdded { topic: name.to_owned(), partitions: *count as u32 });
        }
        for partition in &topic.partitions {
            let view = world.journal.view();
            let number = view.topics.number(name, partition.partition_index);
            let changed = number.and_then(|number| self.changed_state(view.state(number), number, partition));
            drop(view);
            changed.into_iter().for_each(|state| world.journal.record(Event::PartitionState(state)));
        }
    }

    /// Nobody else can reach a cluster that Highwater has started, so there a topic that goes has been lost.
    fn is_deleted(&mut self, world: &World, name: &str, topic: &MetadataResponseTopic) -> bool {
        let is_unknown = topic.error_code == ResponseError::UnknownTopicOrPartition.code();
        let is_another = |(id, _): &(Uuid, usize)| !topic.topic_id.is_nil() && topic.topic_id != *id;
        // A broker may not have heard of a topic that the run has only just created.
        let is_new = world
            .journal
            .view()
            .topics
            .number(name, 0)
            .is_some_and(|it| !world.journal.view().can_ask_about(it));
        let is_gone = !is_new && self.topics.get(name).is_some_and(|known| is_unknown || is_another(known));
        if !(is_gone && world.cluster.target().external) {
            self.unconfirmed_topics.remove(name);
            return false;
        }
        !self.unconfirmed_topics.insert(name.to_owned()) && !world.journal.view().a_topic_was_deleted
    }

    fn take_internal(&mut self, world: &World, of: Coordinated, partition: &MetadataResponsePartition) {
        let key = (of, partition.partition_index);
        if let Some(state) = self.changed_state(self.internal.get(&key), key.1, partition) {
            self.internal.insert(key, state.clone());
            world.journal.record(Event::InternalState { of, state });
        }
    }

    /// Metadata lists only the brokers that are up. One that is down with a replica is an outage, and has not left.
    fn take_brokers(&mut self, world: &World, listed: BTreeSet<NodeId>) {
        let known = BTreeSet::from_iter(world.brokers());
        let has_moved = |node: &NodeId| listed.contains(node) || !world.journal.view().holds_replica(*node);
        let moved = known.symmetric_difference(&listed).copied().filter(has_moved).collect();
        let before = std::mem::replace(&mut self.unconfirmed_brokers, moved);
        for &node in before.intersection(&self.unconfirmed_brokers) {
            world.journal.record(if listed.contains(&node) {
                Event::BrokerJoined { node }
            } else {
                Event::BrokerLeft { node }
            });
        }
    }

    fn changed_state(
        &self,
        known: Option<&PartitionState>,
        number: Partition,
        shown: &MetadataResponsePartition,
    ) -> Option<PartitionState> {
        let ids = |nodes: &[BrokerId]| nodes.iter().map(|node| node.0).collect();
        let state = PartitionState {
            partition: number,
            leader: Some(shown.leader_id.0).filter(|leader| *leader >= 0),
            epoch: shown.leader_epoch.max(0),
            replicas: ids(&shown.replica_nodes),
            isr: ids(&shown.isr_nodes),
            elr: Vec::new(),
            last_known_elr: Vec::new(),
            source: Source::Metadata,
            since: known.and_then(|known| known.since),
        };
        // The last answer may have come from a broker that had not yet heard of the change.
        let has_changed = known.is_none_or(|known| *known != state && known.epoch <= state.epoch);
        has_changed.then(|| PartitionState { since: Some(self.asked[0]).filter(|asked| *asked > 0), ..state })
    }
}
