//! Partitions without a leader whose controller has forgotten every replica that it could elect.

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{Entry, Event, Partition, Stamp};

use super::settings::Settings;

#[derive(Clone, Copy)]
pub struct Stranding {
    pub partition: Partition,
    pub seen_at: Stamp,
    /// A change of its topic's `min.insync.replicas` was under way.
    pub has_new_minimum: bool,
}

#[derive(Default)]
pub struct Strandings {
    /// Those that lasted until an unclean election was ordered.
    pub lasting: Vec<Stranding>,
    current: BTreeMap<Partition, Stranding>,
    /// The partitions that have no leader, and a replica that could be elected.
    waiting: BTreeSet<Partition>,
    /// The topics whose minimum has been ordered to change since the last recovery.
    changing: BTreeSet<String>,
}

impl Strandings {
    pub fn push(&mut self, &Entry { t, ref event }: &Entry, settings: &Settings) {
        match event {
            Event::SettingsOrdered { topic, values } if values.contains_key("min.insync.replicas") => {
                self.changing.insert(topic.clone());
            }
            Event::Recovered => self.changing.clear(),
            Event::PartitionState(state) => {
                let partition = state.partition;
                if !state.is_stranded() {
                    self.current.remove(&partition);
                } else if self.waiting.contains(&partition) {
                    let has_new_minimum = self.changing.contains(settings.topic_of(partition));
                    self.current.insert(partition, Stranding { partition, seen_at: t, has_new_minimum });
                }
                if state.leader.is_none() && !state.is_stranded() {
                    self.waiting.insert(partition);
                } else {
                    self.waiting.remove(&partition);
                }
            }
            Event::ForcedElection { partition } => self.lasting.extend(self.current.remove(partition)),
            _ => {}
        }
    }
}
