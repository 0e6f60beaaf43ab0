//! Describes the changes made to the cluster during a run, for reports. No verdict depends on this.

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{Entry, Event, NodeId, Partition, Stamp};

use super::LogId;
use crate::findings::{list, seconds};
use crate::{Change, ChangeKind};

/// Partitions that are reassigned in the same way within this time are reported together.
const TOGETHER: Stamp = 10_000_000_000;
const MAX_LISTED: usize = 6;

/// A reassignment: the name of the topic if it is internal, and the brokers before and after.
type Move = (Option<&'static str>, BTreeSet<NodeId>, BTreeSet<NodeId>);

#[derive(Default)]
pub struct Changes {
    first_topics: Vec<String>,
    described: Vec<(Stamp, ChangeKind, String)>,
    moves: BTreeMap<Move, Vec<(Stamp, BTreeSet<Partition>)>>,
    /// The levels that come before that are those at which the cluster was formatted.
    has_ordered_features: bool,
    voters: Option<Vec<NodeId>>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.described.is_empty() && self.moves.is_empty()
    }

    pub fn push(&mut self, &Entry { t, ref event }: &Entry) {
        let (kind, detail) = match event {
            Event::BrokerJoined { node } => (ChangeKind::BrokerJoined, format!("broker {node} joined")),
            Event::BrokerLeft { node } => (ChangeKind::BrokerLeft, format!("broker {node} left")),
            Event::PartitionsAdded { topic, partitions } => {
                (ChangeKind::PartitionsAdded, format!("{topic} grew to {partitions} partitions"))
            }
            Event::PartitionsOrdered { topic, first, count } if self.first_topics.contains(topic) => {
                let detail = format!(
                    "{topic} was given partition{} {}",
                    if *count == 1 { "" } else { "s" },
                    list((*first..).take(*count as usize))
                );
                (ChangeKind::PartitionsAdded, detail)
            }
            Event::Subtopic(topic) => return self.first_topics.push(topic.name.clone()),
            Event::DeletionOrdered { topic, .. } => {
                (ChangeKind::TopicDeleted, format!("{topic} was recreated"))
            }
            Event::TopicDeleted { topic } => (ChangeKind::TopicDeleted, format!("{topic} was deleted")),
            Event::Release { node, release, .. } => {
                (ChangeKind::Release, format!("node {node} changed to Kafka {release}"))
            }
            Event::FeaturesOrdered { .. } => return self.has_ordered_features = true,
            Event::FeatureLevel { name, level } if self.has_ordered_features => {
                (ChangeKind::Feature, format!("{name} was raised to level {level}"))
            }
            Event::Voters { voters }
                if self.voters.replace(voters.clone()).is_some_and(|it| it != *voters) =>
            {
                (ChangeKind::Voters, format!("the quorum's voters became {voters:?}"))
            }
            _ => return,
        };
        self.described.push((t, kind, detail));
    }

    pub fn of_settings(&mut self, t: Stamp, topic: &str, values: &BTreeMap<String, String>) {
        let values = list(values.iter().map(|(key, value)| format!("{key}={value}")));
        self.described.push((t, ChangeKind::Settings, format!("settings of {topic} changed to {values}")));
    }

    pub fn of_replicas(&mut self, t: Stamp, log: LogId, before: &[NodeId], after: &[NodeId]) {
        let [before, after] = [before, after].map(|nodes| BTreeSet::from_iter(nodes.iter().copied()));
        if before == after {
            return;
        }
        let (topic, partition) = match log {
            LogId::Data(partition) => (None, partition),
            LogId::Internal(of, partition) => (Some(of.topic()), partition),
        };
        let moves = self.moves.entry((topic, before, after)).or_default();
        match moves.last_mut() {
            Some((first, partitions)) if t - *first < TOGETHER && !partitions.contains(&partition) => {
                partitions.insert(partition);
            }
            _ => moves.push((t, [partition].into())),
        }
    }

    /// In order of time.
    pub fn into_vec(mut self) -> Vec<Change> {
        for ((topic, before, after), moves) in &self.moves {
            let topic = topic.map(|name| format!(" of {name}")).unwrap_or_default();
            let [before, after] = [before, after].map(Vec::from_iter);
            for (t, partitions) in moves {
                let (which, verb) = match partitions.len() {
                    1 => (format!("partition {}", list(partitions)), "was"),
                    ..=MAX_LISTED => (format!("partitions {}", list(partitions)), "were"),
                    count => (format!("{count} partitions"), "were"),
                };
                let detail = format!("{which}{topic} {verb} reassigned from brokers {before:?} to {after:?}");
                self.described.push((*t, ChangeKind::Replicas, detail));
            }
        }
        self.described.sort();
        self.described
            .into_iter()
            .map(|(t, kind, detail)| Change { seconds: seconds(t), kind, detail })
            .collect()
    }
}
