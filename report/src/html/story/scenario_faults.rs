//! A scenario's faults in order. Its name describes only the main fault, not those that lead up to it.

use std::collections::BTreeMap;

use highwater_history::{Entry, Event, Partition, PartitionState};

use super::cluster_state::{ClusterState, Fault};
use crate::html::words::{several, time};
use crate::text::number;

const MAX_FAULTS: usize = 12;
const MAX_PARTITIONS: usize = 1_000;

#[derive(Default)]
pub struct ScenarioFaults {
    states: BTreeMap<Partition, PartitionState>,
    /// Each with the followers that it held back, in words.
    faults: Vec<(Fault, Option<String>)>,
    more: u64,
}

impl ScenarioFaults {
    pub fn push(&mut self, entry: &Entry, cluster: &ClusterState) {
        match &entry.event {
            Event::PartitionState(state) if (0..MAX_PARTITIONS as Partition).contains(&state.partition) => {
                self.states.insert(state.partition, state.clone());
            }
            Event::Fault { .. } if self.faults.len() == MAX_FAULTS => self.more += 1,
            Event::Fault { .. } => {
                let Some(fault) = Fault::begun_by(entry, cluster) else { return };
                let held = self.states.values().map(|state| fault.holds_back(state));
                let followers = match &Vec::from_iter(held.filter(|nodes| !nodes.is_empty()))[..] {
                    [] => None,
                    [nodes] if self.states.len() == 1 => Some(several("follower", nodes)),
                    all => Some(format!("followers in {} of {} partitions", all.len(), self.states.len())),
                };
                self.faults.push((fault, followers));
            }
            Event::FaultEffect { .. } | Event::Intercepted { .. } | Event::Healed { .. } => {
                self.faults.iter_mut().for_each(|(fault, _)| fault.follow(entry));
            }
            _ => {}
        }
    }

    /// Plain text.
    pub fn lines(&self) -> Vec<String> {
        let line = |(fault, followers): &(Fault, Option<String>)| {
            format!("at {}, {}", time(fault.t), fault.words(followers.as_deref()))
        };
        let more = (self.more > 0).then(|| format!("and {} more, on the timeline", number(self.more)));
        self.faults.iter().map(line).chain(more).collect()
    }
}
