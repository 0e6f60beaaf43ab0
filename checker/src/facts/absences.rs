//! When each replica was not keeping up with its log, so that compaction on the others could overtake it.

use std::collections::BTreeMap;

use highwater_history::{Entry, Event, NodeId, Partition, PartitionState, Stamp};

use super::RunFacts;
use super::records::NEVER;
use crate::cluster::Cluster;

#[derive(Clone, Copy)]
pub struct Absence {
    /// None where the history does not show who was in the ISR.
    pub node: Option<NodeId>,
    /// It had all that was committed before this time. Zero for a new replica, and for one that lost records.
    pub complete_until: Stamp,
    pub began: Stamp,
    /// When it had caught up.
    pub ended: Stamp,
}

#[derive(Default)]
pub struct Absences {
    /// For each partition, in order of their beginning.
    out_of_isr: BTreeMap<Partition, Vec<Absence>>,
    latest: BTreeMap<Partition, PartitionState>,
    /// Some replica ended with its last stable offset below the high watermark.
    pub one_is_frozen: bool,
}

impl Absences {
    pub fn push(&mut self, &Entry { t, ref event }: &Entry, cluster: &Cluster) {
        match event {
            Event::LastStable { offset, end, .. } => self.one_is_frozen |= offset < end,
            Event::PartitionState(now) => {
                let before = self.latest.insert(now.partition, now.clone());
                let all = self.out_of_isr.entry(now.partition).or_default();
                // A replica that was removed before it caught up has served nobody since, and is gone.
                all.retain(|it| {
                    it.ended != NEVER || it.node.is_some_and(|node| now.replicas.contains(&node))
                });
                for node in &now.replicas {
                    let was_in = |list: fn(&PartitionState) -> &Vec<NodeId>| {
                        before.as_ref().is_some_and(|it| list(it).contains(node))
                    };
                    let (was_in_sync, is_new) = (was_in(|it| &it.isr), !was_in(|it| &it.replicas));
                    if now.isr.contains(node) && !was_in_sync {
                        all.iter_mut()
                            .rfind(|it| it.node == Some(*node))
                            .into_iter()
                            .for_each(|it| it.ended = t.min(it.ended));
                    } else if !now.isr.contains(node) && (was_in_sync || is_new) {
                        let began = cluster.controller_seen_until;
                        let complete_until = if is_new { 0 } else { began };
                        all.push(Absence { node: Some(*node), complete_until, began, ended: NEVER });
                    }
                }
            }
            _ => {}
        }
    }
}

impl RunFacts {
    /// Only after [`Self::close`].
    pub fn absences(&self, partition: Partition) -> Vec<Absence> {
        let (faults, disturbances) = (&self.cluster.faults, &self.cluster.disturbances);
        if !self.cluster.leadership(partition).is_complete() {
            let of_period = |(began, ended)| Absence { node: None, complete_until: 0, began, ended };
            return disturbances.periods().into_iter().map(of_period).collect();
        }
        let mut all = self.absences.out_of_isr.get(&partition).cloned().unwrap_or_default();
        for &node in &self.logs[&partition].brokers {
            // It must fetch again what it lost, whether or not it left the ISR for that.
            for fault in faults.dropped_bytes(Some(node), 0, NEVER) {
                let back = all.iter().filter(|it| it.node == Some(node) && it.ended > fault.healed);
                let ended = back.map(|it| it.ended).min().unwrap_or(NEVER);
                let ended = ended.min(disturbances.recovery_after(fault.began));
                all.push(Absence { node: Some(node), complete_until: 0, began: fault.began, ended });
            }
        }
        all
    }
}
