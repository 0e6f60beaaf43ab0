//! Under tiered storage: which reads can have come only from the remote tier.

use std::collections::BTreeMap;

use highwater_history::{ClientId, Event, NodeId, Offset, Partition, ReadRecord, Target};

/// For each partition, the first offset that each broker still has on its own disk.
type LocalStarts = BTreeMap<Partition, BTreeMap<NodeId, Offset>>;

#[derive(Default)]
pub struct Tiers {
    is_on: bool,
    local_starts: LocalStarts,
    highest_local_starts: BTreeMap<Partition, Offset>,
    /// For each open consumer, those that were known before it could fetch, and whether it reads only committed records.
    consumers: BTreeMap<ClientId, (LocalStarts, bool)>,
    /// For each isolation level that a consumer had, how many records such consumers got from the remote tier.
    consumed: BTreeMap<bool, u64>,
    /// The same for the final read.
    read_back: u64,
}

impl Tiers {
    pub fn new(target: &Target) -> Self {
        Self { is_on: target.tiered, ..Self::default() }
    }

    pub fn push(&mut self, event: &Event) {
        match event {
            _ if !self.is_on => {}
            Event::LocalStarts { node, starts } => {
                for start in starts {
                    self.local_starts.entry(start.partition).or_default().insert(*node, start.offset);
                    let highest = self.highest_local_starts.entry(start.partition).or_default();
                    *highest = start.offset.max(*highest);
                }
            }
            Event::Consumer { client, read_committed, group: None } => {
                self.consumers.insert(*client, (self.local_starts.clone(), *read_committed));
                self.consumed.entry(*read_committed).or_default();
            }
            Event::Closed { client, .. } => drop(self.consumers.remove(client)),
            Event::Poll { client, partition, broker, records, .. } => {
                if let Some((starts, read_committed)) = self.consumers.get(client) {
                    *self.consumed.entry(*read_committed).or_default() +=
                        remote(starts, *partition, *broker, records);
                }
            }
            Event::FinalRead { node, partition, records, .. } => {
                self.read_back += remote(&self.local_starts, *partition, Some(*node), records)
            }
            _ => {}
        }
    }

    /// Whether some broker has had this offset only in the remote tier, in this partition or else in any.
    pub fn has_offloaded(&self, partition: Option<Partition>, offset: Offset) -> bool {
        let mut meant =
            self.highest_local_starts.iter().filter(|(it, _)| partition.is_none_or(|one| one == **it));
        meant.any(|(_, start)| offset < *start)
    }

    /// How many records consumers and the final read got from the remote tier.
    pub fn remote_reads(&self) -> u64 {
        self.consumed.values().sum::<u64>() + self.read_back
    }

    /// Why the run has not tested tiered storage, if it was meant to.
    pub fn untested(&self) -> Option<String> {
        let idle = self.consumed.iter().find(|(_, count)| **count == 0);
        let who = match idle {
            _ if !self.is_on => return None,
            _ if self.read_back == 0 => "the final read got no record",
            Some((true, _)) => "no read_committed consumer got a record",
            Some((false, _)) => "no consumer got a record",
            None => return None,
        };
        Some(format!("{who} from the remote tier"))
    }
}

/// If it is unknown which broker served them, only the records count that no broker had on its disk.
fn remote(starts: &LocalStarts, partition: Partition, broker: Option<NodeId>, records: &[ReadRecord]) -> u64 {
    let start = starts.get(&partition).and_then(|it| broker.map_or(it.values().min(), |node| it.get(&node)));
    records.iter().filter(|(offset, _)| Some(offset) < start).count() as u64
}
