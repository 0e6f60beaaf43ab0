//! The cluster at any time of a run: its nodes and their faults, and each log's replicas, leader, ISR and settings.
//!
//! The time of a change is known only to lie between two bounds. So each query is about a period, and its answer holds
//! wherever within their bounds the changes really happened.

pub mod assignments;
mod changes;
pub mod disturbances;
pub mod faults;
mod features;
pub mod leadership;
mod settings;
pub mod stranded;
mod tiers;
mod timeline;
mod topics;

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{
    Coordinated, Entry, Event, Header, NodeId, Partition, PartitionState, Source, Stamp, TopicSettings,
};

use crate::facts::InvalidHistory;
use assignments::Assignments;
use changes::Changes;
use disturbances::Disturbances;
use faults::Faults;
use features::Features;
use leadership::Leadership;
use settings::Settings;
use stranded::Strandings;
use tiers::Tiers;
use topics::LaterPartitions;

/// A partition of the run's topics, or of a coordinator's internal topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LogId {
    Data(Partition),
    Internal(Coordinated, Partition),
}

#[derive(Default)]
pub struct LogHistory {
    pub leadership: Leadership,
    pub assignments: Assignments,
}

pub struct Cluster {
    pub logs: BTreeMap<LogId, LogHistory>,
    pub settings: Settings,
    pub features: Features,
    pub tiers: Tiers,
    pub faults: Faults,
    pub disturbances: Disturbances,
    pub changes: Changes,
    pub strandings: Strandings,
    pub later_partitions: LaterPartitions,
    /// Those of the run's topics that someone else deleted.
    pub deleted_topics: BTreeSet<String>,
    /// Every decision that the controller had made by this time has been seen, so any change seen later came after it.
    pub controller_seen_until: Stamp,
    /// When the controller's metadata log became unreadable.
    pub controller_lost_at: Option<Stamp>,
    /// When it was first seen to have lost committed records.
    pub metadata_lost_at: Option<Stamp>,
    /// When each broker's newest process registered.
    registrations: BTreeMap<NodeId, Stamp>,
    /// The last time a fault was healed before the latest recovery.
    settled_at: Stamp,
    /// The logs for which an unclean election has been requested since the last recovery.
    forced: Vec<LogId>,
    has_traffic: bool,
}

impl Cluster {
    pub fn new(header: &Header) -> Self {
        Self {
            logs: BTreeMap::new(),
            settings: Settings::new(&header.topic),
            features: Features::new(&header.target),
            tiers: Tiers::new(&header.target),
            faults: Faults::new(&header.target),
            disturbances: Disturbances::default(),
            changes: Changes::default(),
            strandings: Strandings::default(),
            later_partitions: LaterPartitions::default(),
            deleted_topics: BTreeSet::new(),
            controller_seen_until: 0,
            controller_lost_at: None,
            metadata_lost_at: None,
            registrations: BTreeMap::new(),
            settled_at: 0,
            forced: Vec::new(),
            has_traffic: false,
        }
    }

    pub fn push(&mut self, entry @ &Entry { t, ref event }: &Entry) -> Result<(), InvalidHistory> {
        self.tiers.push(event);
        match event {
            Event::Send { .. } => self.has_traffic = true,
            Event::Sent { .. } => {}
            Event::Poll { partition, epoch, .. } | Event::FinalRead { partition, epoch, .. } => {
                self.log_mut(LogId::Data(*partition)).leadership.saw_epoch(*epoch)
            }
            Event::LogEnds { node, ends: answers, .. }
            | Event::HighWatermarks { node, marks: answers, .. } => {
                for answer in answers {
                    self.log_mut(LogId::Data(answer.partition)).leadership.answered(t, *node, answer.epoch);
                }
            }
            _ => {
                self.faults.push(entry)?;
                self.disturbances.push(entry);
                self.changes.push(entry);
                self.take_settings(entry);
                self.strandings.push(entry, &self.settings);
                self.take_controller_event(entry);
            }
        }
        Ok(())
    }

    fn take_settings(&mut self, entry @ &Entry { t, ref event }: &Entry) {
        // Before the first record is sent, an event corrects the header and does not describe a change.
        let earliest = self.has_traffic.then_some(self.controller_seen_until);
        self.features.push(entry, earliest);
        match event {
            Event::Topic(topic) => {
                if let Some(change) = self.settings.describe_all(earliest, t, topic) {
                    self.disturbances.everywhere(change.since, t);
                    self.changes.of_settings(t, &topic.name, &change.values);
                }
            }
            Event::Subtopic(topic) => self.settings.describe(earliest, t, topic),
            Event::Settings { topic, node, since, values } => {
                if let Some(change) = self.settings.record_report(topic, *node, [*since, t], values) {
                    self.disturbances.everywhere(change.since, t);
                    self.changes.of_settings(t, topic, &change.values);
                }
            }
            Event::SettingsOrdered { topic, values } => {
                self.settings.order(topic, t, values);
                self.disturbances.everywhere(t, t);
            }
            Event::Recovered => self.settings.end_orders(t),
            Event::PartitionsOrdered { topic, first, count } => {
                self.settings.add_partitions(topic, *first, *count)
            }
            Event::BrokerLeft { node } => self.settings.forget(*node, t),
            Event::TopicDeleted { topic } => drop(self.deleted_topics.insert(topic.clone())),
            _ => {}
        }
    }

    fn take_controller_event(&mut self, &Entry { t, ref event }: &Entry) {
        match event {
            Event::PartitionState(state) => self.change(t, LogId::Data(state.partition), state),
            Event::InternalState { of, state } => {
                self.change(t, LogId::Internal(*of, state.partition), state)
            }
            Event::Registered { node } => drop(self.registrations.insert(*node, t)),
            Event::ControllerCurrent { asked } => {
                self.controller_seen_until = self.controller_seen_until.max(*asked)
            }
            Event::ControllerUnreadable => self.controller_lost_at = self.controller_lost_at.or(Some(t)),
            Event::MetadataLost { .. } => self.metadata_lost_at = self.metadata_lost_at.or(Some(t)),
            Event::ForcedElection { partition } => {
                self.log_mut(LogId::Data(*partition)).leadership.set_forced(true);
                self.forced.push(LogId::Data(*partition));
            }
            Event::Recovered => {
                self.settled_at = self.faults.last_healed;
                std::mem::take(&mut self.forced)
                    .into_iter()
                    .for_each(|log| self.log_mut(log).leadership.set_forced(false));
            }
            _ => {}
        }
    }

    fn change(&mut self, seen_at: Stamp, id: LogId, state: &PartitionState) {
        let not_before = self.earliest_time_of(state);
        let log = self.logs.entry(id).or_default();
        let before = log.leadership.latest().map(|before| (before.leader, before.replicas.clone()));
        let Some(not_before) = log.leadership.change(seen_at, not_before, state, &self.registrations) else {
            return;
        };
        log.assignments.change([not_before, seen_at], state);
        let Some((leader, replicas)) = before else { return };
        self.disturbances.of_log(id, leader != state.leader, not_before, seen_at);
        self.changes.of_replicas(seen_at, id, &replicas, &state.replicas);
    }

    /// The earliest at which a change that is seen now may have happened.
    fn earliest_time_of(&self, state: &PartitionState) -> Stamp {
        // During a disturbance, the broker that was polled may itself have had stale metadata.
        let polled = state.since.filter(|_| state.source == Source::Metadata);
        let polled = polled.map(|since| since.min(self.disturbances.anywhere.open_since().unwrap_or(since)));
        polled.unwrap_or(self.settled_at).max(self.controller_seen_until)
    }

    fn log_mut(&mut self, id: LogId) -> &mut LogHistory {
        self.logs.entry(id).or_default()
    }

    /// Call this at the end of the history, before the queries that need all of it.
    pub fn close(&mut self, partitions: impl Iterator<Item = Partition>) {
        self.faults.close();
        partitions.for_each(|partition| _ = self.log_mut(LogId::Data(partition)));
        self.logs.values_mut().for_each(|log| log.leadership.close());
    }

    /// Only after [`Self::close`], and for a partition that the history names.
    pub fn log(&self, partition: Partition) -> &LogHistory {
        &self.logs[&LogId::Data(partition)]
    }

    pub fn leadership(&self, partition: Partition) -> &Leadership {
        &self.log(partition).leadership
    }

    /// The weakest settings that this partition may have had between the two times.
    pub fn settings_of(&self, partition: Partition, from: Stamp, to: Stamp) -> TopicSettings {
        self.settings.throughout(LogId::Data(partition), from, to)
    }

    pub fn internal_logs(&self, of: Coordinated) -> impl Iterator<Item = (LogId, &LogHistory)> {
        let all = LogId::Internal(of, Partition::MIN)..=LogId::Internal(of, Partition::MAX);
        self.logs.range(all).map(|(id, log)| (*id, log))
    }

    pub fn is_deleted(&self, partition: Partition) -> bool {
        !self.deleted_topics.is_empty()
            && self.settings.subtopic(partition).is_none_or(|topic| self.deleted_topics.contains(&topic.name))
    }
}
