//! Tails the KRaft metadata log as an observer, because polling Metadata misses elections.

mod snapshot;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use highwater_admin::{AdminClient, check};
use highwater_history::{Coordinated, Event, MetadataCounter, NodeId, Partition, PartitionState, Source};
use highwater_interfaces::World;
use highwater_wire::batch::{Batch, batches};
use highwater_wire::kraft::{self, MetadataRecord};
use highwater_wire::protocol::messages::VotersRecord;
use highwater_wire::protocol::messages::fetch_response::PartitionData;
use highwater_wire::protocol::protocol::Decodable;
use highwater_wire::{ApiKey, Uuid};

/// The wait for a record that the controller has written but not yet committed.
const COMMIT_WAIT: Duration = Duration::from_millis(3);

/// The key of the control record that lists a dynamic quorum's voters: its version and its type.
const VOTERS_KEY: &[u8] = &[0, 0, 0, 6];

/// The log can never be followed from here on, unlike after a timeout or an election.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Unreadable(String);

pub struct ControllerLog<'a> {
    world: &'a World,
    /// Those whose internal topics are followed too.
    coordinators: Vec<Coordinated>,
    names: BTreeMap<Uuid, String>,
    partitions: BTreeMap<(Uuid, Partition), kraft::PartitionState>,
    /// The topics of the run that have gained partitions in the batch that is being read.
    grown: BTreeMap<String, u32>,
    /// With these, a snapshot shows what has changed.
    broker_epochs: BTreeMap<NodeId, i64>,
    levels: BTreeMap<String, i16>,
    /// An index into the target's controllers.
    asking: usize,
    quorum_epoch: i32,
    next_offset: i64,
    last_epoch: i32,
}

impl<'a> ControllerLog<'a> {
    pub fn new(world: &'a World, coordinators: &[Coordinated]) -> Self {
        let of_tiers = world.cluster.target().tiered.then_some(Coordinated::RemoteSegments);
        Self {
            world,
            coordinators: coordinators.iter().copied().chain(of_tiers).collect(),
            names: BTreeMap::new(),
            partitions: BTreeMap::new(),
            grown: BTreeMap::new(),
            broker_epochs: BTreeMap::new(),
            levels: BTreeMap::new(),
            asking: 0,
            quorum_epoch: 0,
            next_offset: 0,
            last_epoch: 0,
        }
    }

    /// Records the controller's decisions for as long as that is possible, and then says why not.
    pub async fn follow(&mut self) -> anyhow::Error {
        loop {
            match self.advance().await {
                Ok(()) => {}
                Err(error) if error.is::<Unreadable>() => return error,
                Err(_) => self.world.clock.sleep(super::interval(self.world) / 4).await,
            }
        }
    }

    /// One long poll.
    pub async fn advance(&mut self) -> Result<()> {
        let world = self.world;
        let controllers = &world.cluster.target().controllers;
        let node = *controllers.get(self.asking).context("the target names no controller")?;
        let asked = world.journal.stamp();
        let (client, wait) = (AdminClient::of_controller(world, node), super::interval(world) * 2);
        let answer =
            client.fetch_metadata_log(self.next_offset, self.last_epoch, self.quorum_epoch, wait).await;
        let answer = answer.inspect_err(|_| self.asking = (self.asking + 1) % controllers.len())?;
        if let Err(error) = check(ApiKey::Fetch, answer.error_code) {
            let leader = controllers.iter().position(|node| *node == answer.current_leader.leader_id.0);
            self.asking = leader.unwrap_or((self.asking + 1) % controllers.len());
            self.quorum_epoch = self.quorum_epoch.max(answer.current_leader.leader_epoch);
            bail!(error);
        }
        // Only committed records were taken, and a controller must never go back on those.
        let (committed, log_end) = (self.next_offset, answer.diverging_epoch.end_offset);
        let is_known = world.journal.view().metadata_lost_from == Some(log_end);
        if (0..committed).contains(&log_end) && controllers.len() == 1 && !is_known {
            world.journal.record(Event::MetadataLost { node, committed, log_end });
        }
        if answer.snapshot_id.end_offset > self.next_offset {
            return self.skip_to(client, answer.snapshot_id.end_offset, answer.snapshot_id.epoch).await;
        }
        if answer.snapshot_id.end_offset >= 0 || answer.diverging_epoch.end_offset >= 0 {
            bail!(Unreadable(format!("its log no longer holds offset {}", self.next_offset)));
        }
        if world.journal.view().active_controller != Some(node) {
            world.journal.record(Event::ActiveController { node });
        }
        let all_committed = self.read(&answer).map_err(|error| Unreadable(error.to_string()))?;
        // In a quorum, a deposed controller can still answer, and would vouch for a past state.
        if controllers.len() == 1 && (0..=self.next_offset).contains(&answer.high_watermark) {
            world.journal.record(Event::ControllerCurrent { asked });
        }
        if !all_committed {
            world.clock.sleep(COMMIT_WAIT).await;
        }
        Ok(())
    }

    /// Applies the committed batches. False if it had to leave some.
    fn read(&mut self, answer: &PartitionData) -> Result<bool, highwater_wire::Error> {
        for batch in batches(answer.records.clone().unwrap_or_default()) {
            let batch = batch?;
            if batch.last_offset() >= answer.high_watermark {
                return Ok(false);
            }
            if batch.leader_epoch() != self.last_epoch && batch.base_offset() >= self.next_offset {
                self.count(MetadataCounter::QuorumEpoch, None, batch.leader_epoch().into());
            }
            if batch.base_offset() >= self.next_offset {
                self.decode(&batch)?.into_iter().for_each(|record| self.apply(record));
            }
            for (topic, partitions) in std::mem::take(&mut self.grown) {
                self.world.journal.record(Event::PartitionsAdded { topic, partitions });
            }
            (self.next_offset, self.last_epoch) = (batch.next_offset(), batch.leader_epoch());
        }
        Ok(true)
    }

    /// A control batch has no metadata records. If it lists the voters, they are recorded.
    fn decode(&self, batch: &Batch) -> Result<Vec<MetadataRecord>, highwater_wire::Error> {
        let mut decoded = Vec::new();
        for record in batch.records()? {
            let (key, mut value) = record.map(|it| (it.key, it.value.unwrap_or_default()))?;
            if !batch.is_control() {
                decoded.push(MetadataRecord::decode(&value)?);
            } else if key.as_deref() == Some(VOTERS_KEY)
                && let Ok(listed) = VotersRecord::decode(&mut value, 0)
            {
                let mut voters = Vec::from_iter(listed.voters.iter().map(|voter| voter.voter_id.0));
                voters.sort_unstable();
                self.world.journal.record(Event::Voters { voters });
            }
        }
        Ok(decoded)
    }

    fn apply(&mut self, record: MetadataRecord) {
        let journal = &self.world.journal;
        let fence = |node, fenced| journal.record(Event::Fenced { node, fenced });
        match record {
            MetadataRecord::RegisterBroker(broker) => {
                self.broker_epochs.insert(broker.id, broker.epoch);
                self.count(MetadataCounter::BrokerEpoch, Some(broker.id), broker.epoch);
                journal.record(Event::Registered { node: broker.id });
                if !broker.fenced {
                    fence(broker.id, false);
                }
            }
            MetadataRecord::BrokerRegistrationChange { id, fenced: Some(fenced), .. } => fence(id, fenced),
            MetadataRecord::FenceBroker { id, .. } => fence(id, true),
            MetadataRecord::UnfenceBroker { id, .. } => fence(id, false),
            MetadataRecord::ProducerIds { next_producer_id, .. } => {
                self.count(MetadataCounter::NextProducerId, None, next_producer_id)
            }
            MetadataRecord::FeatureLevel { name, level } if self.levels.get(&name) != Some(&level) => {
                self.levels.insert(name.clone(), level);
                journal.record(Event::FeatureLevel { name, level });
            }
            MetadataRecord::Topic { name, topic_id } => drop(self.names.insert(topic_id, name)),
            MetadataRecord::RemoveTopic { topic_id } => {
                let was_ordered = journal.view().deleted_topics.contains_key(&topic_id.to_string());
                let is_own = |name: &String| !was_ordered && journal.view().topics.number(name, 0).is_some();
                self.partitions.retain(|(id, _), _| *id != topic_id);
                if let Some(topic) = self.names.remove(&topic_id).filter(is_own) {
                    journal.record(Event::TopicDeleted { topic });
                }
            }
            MetadataRecord::Partition { topic_id, partition, state } => {
                self.change(topic_id, partition, |known| *known = state);
                self.note_growth(topic_id, partition);
            }
            MetadataRecord::PartitionChange { topic_id, partition, change } => {
                self.change(topic_id, partition, |known| known.apply(&change));
            }
            MetadataRecord::ClearElr { topic } => {
                let cleared: Vec<_> = self
                    .partitions
                    .keys()
                    .filter(|(id, _)| topic.is_empty() || topic == self.names[id])
                    .copied()
                    .collect();
                for key in cleared {
                    self.partitions.entry(key).or_default().clear_elr();
                    self.record_state(&key);
                }
            }
            _ => {}
        }
    }

    fn count(&self, counter: MetadataCounter, node: Option<NodeId>, value: i64) {
        self.world.journal.record(Event::MetadataCounter { counter, node, number: value });
    }

    fn change(&mut self, topic: Uuid, index: Partition, change: impl FnOnce(&mut kraft::PartitionState)) {
        if self.names.contains_key(&topic) {
            change(self.partitions.entry((topic, index)).or_default());
            self.record_state(&(topic, index));
        }
    }

    /// The last of the partitions that are added together tells how many there are.
    fn note_growth(&mut self, topic: Uuid, index: Partition) {
        let topics = &self.world.journal.view().topics;
        let is_added =
            |name: &&String| topics.number(name, 0).is_some() && topics.number(name, index).is_none();
        self.grown.extend(
            self.names.get(&topic).filter(is_added).map(|name| (name.clone(), index.unsigned_abs() + 1)),
        );
    }

    fn record_state(&self, key: &(Uuid, Partition)) {
        self.record_from(Source::Controller, key, &self.partitions[key]);
    }

    fn record_from(&self, source: Source, (id, index): &(Uuid, Partition), state: &kraft::PartitionState) {
        let (journal, topic) = (&self.world.journal, &self.names[id]);
        let deleted = journal.view().deleted_topics.get(&id.to_string()).map(|first| first + index);
        let number = deleted.or_else(|| journal.view().topics.number(topic, *index));
        if let Some(partition) = number {
            journal.record(Event::PartitionState(described(partition, state, source)));
        } else if let Some(&of) = self.coordinators.iter().find(|of| of.topic() == topic) {
            journal.record(Event::InternalState { of, state: described(*index, state, source) });
        }
    }
}

fn described(partition: Partition, state: &kraft::PartitionState, source: Source) -> PartitionState {
    PartitionState {
        partition,
        leader: Some(state.leader).filter(|leader| *leader != kraft::NO_LEADER),
        epoch: state.leader_epoch,
        replicas: state.replicas.clone(),
        isr: state.isr.clone(),
        elr: state.elr.clone(),
        last_known_elr: state.last_known_elr.clone(),
        source,
        since: None,
    }
}
