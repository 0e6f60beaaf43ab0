//! Tells a step back that librdkafka took by itself from one that a broker brought about.
//!
//! If the leader changes while librdkafka looks up the start of a log, it asks the new one. When the first request
//! ends, it asks once more and goes there, however far it has read by then (`rd_kafka_toppar_handle_Offset`).

use std::collections::BTreeMap;

use highwater_history::{ClientId, Epoch, Partition, Stamp};

use super::{Jump, first_passed_over};
use crate::facts::Facts;

pub const REPEATED_LOOKUP: &str = "It started again at the beginning of the log after a change of leader, and no \
    broker had refused its offset. librdkafka does that when an election overtakes its request for that beginning.";

/// When each consumer logged that a broker's answer had reset its position in a partition.
#[derive(Default)]
pub struct Resets(BTreeMap<(ClientId, Partition), Vec<Stamp>>);

impl Resets {
    pub fn note(&mut self, facts: &Facts, client: ClientId, error: &str, at: Stamp) {
        if let Some(partition) = reset_partition(facts, error) {
            self.0.entry((client, partition)).or_default().push(at);
        }
    }

    pub fn is_repeated_lookup(&self, facts: &Facts, jump: &Jump) -> bool {
        let Jump { client, partition, to, at, last_moved, .. } = *jump;
        let is_librdkafka = facts.course.library.is_none() && !facts.header.target.simulated;
        let resets = self.0.get(&(client, partition)).map_or(&[][..], Vec::as_slice);
        let next_reset = resets.get(resets.partition_point(|reset| *reset <= last_moved));
        let elections = facts.partitions[&partition].leadership.reigns_between((0, Epoch::MAX), at);
        is_librdkafka
            && jump.goes_back()
            && next_reset.is_none_or(|reset| *reset > at)
            && !elections.is_empty()
            && first_passed_over(facts, partition, 0..to.offset, facts.read_committed.contains(&client))
                .is_none()
    }
}

/// From a line such as `[thrd:main]: orders [2]: offset reset (at offset 42, broker 1) to …`.
fn reset_partition(facts: &Facts, error: &str) -> Option<Partition> {
    let (before, index) = error.split_once("]: offset reset")?.0.rsplit_once(" [")?;
    let name = before.rsplit(' ').next()?;
    let topic = facts.cleanup.topics.values().find(|topic| topic.name == name);
    topic.map_or(0, |topic| topic.first).checked_add(index.parse().ok()?)
}
