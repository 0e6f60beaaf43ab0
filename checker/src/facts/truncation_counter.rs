//! Counts how often replicas truncated their logs. The simulator reports each; elsewhere probes of log ends show some.

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{Entry, Event, FaultKind, NodeId, Partition, Position, ProtocolStep, Stamp};

use super::RunFacts;
use crate::cluster::faults::Faults;

#[derive(Default)]
pub struct TruncationCounter {
    reported: u64,
    /// Each replica's latest log end, and when it was asked for.
    latest: BTreeMap<(Partition, NodeId), (Stamp, Position)>,
    /// A replica's last log end before it moved to a later epoch with its disk intact.
    before_new_epoch: Vec<(NodeId, Position)>,
}

impl TruncationCounter {
    pub fn push(&mut self, entry: &Entry, faults: &Faults) {
        match &entry.event {
            Event::Protocol { step: ProtocolStep::Truncated, .. } => self.reported += 1,
            Event::LogEnds { node, asked, ends } => {
                for end in ends {
                    if let Some((since, before)) = self.latest.insert((end.partition, *node), (*asked, *end))
                        && before.epoch < end.epoch
                        && faults.that_hit(FaultKind::PowerLoss, Some(*node), since, entry.t).next().is_none()
                    {
                        self.before_new_epoch.push((*node, before));
                    }
                }
            }
            _ => {}
        }
    }

    /// A replica that once had more of an epoch than the final log has was truncated, however soon its log grew again.
    pub fn count(&self, facts: &RunFacts) -> u64 {
        if facts.header.target.simulated {
            return self.reported;
        }
        let truncations = self.before_new_epoch.iter().filter_map(|(node, held)| {
            let survives = facts.logs.get(&held.partition)?.final_end_of(held.epoch?)?;
            (held.offset > survives).then_some((held.partition, *node, survives))
        });
        truncations.collect::<BTreeSet<_>>().len() as u64
    }
}
