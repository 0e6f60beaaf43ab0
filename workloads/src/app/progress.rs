//! How far a service has got. It only tells the run when to go on; the checker judges from the history.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use highwater_history::{Partition, Value};

#[derive(Default)]
pub struct Progress {
    /// The inputs that may be in the log and have not come out.
    pub awaited: BTreeMap<Value, Partition>,
    /// The latest input of each partition that has.
    newest: BTreeMap<Partition, Value>,
    /// The latest input that the service has begun to write about, in a transaction or not.
    pub touched: Option<Value>,
    pub last_arrival: Duration,
    /// Until a pure producer's ledger and topic are seen to agree on an id, those in each.
    unmatched: [BTreeSet<String>; 2],
    pub ledger_agrees: bool,
    pub outputs_without_id: bool,
}

#[derive(Clone, Copy)]
pub enum Place {
    Ledger,
    Topic,
}

impl Progress {
    pub fn touch(&mut self, id: &str) {
        self.touched = self.touched.max(id.parse().ok());
    }

    pub fn arrive(&mut self, id: &str, now: Duration) {
        self.touch(id);
        self.last_arrival = now;
        if let Some((value, partition)) = id.parse().ok().and_then(|value| self.awaited.remove_entry(&value))
        {
            self.newest.entry(partition).and_modify(|newest| *newest = value.max(*newest)).or_insert(value);
        }
    }

    pub fn compare(&mut self, id: &str, place: Place) {
        if !self.ledger_agrees {
            self.unmatched[place as usize].insert(id.to_owned());
            self.ledger_agrees = self.unmatched.iter().all(|ids| ids.contains(id));
        }
    }

    pub fn has_reached(&self, partition: Partition, value: Value) -> bool {
        self.newest.get(&partition).is_some_and(|newest| *newest >= value)
    }

    pub fn has_reached_any(&self) -> bool {
        !self.newest.is_empty()
    }

    pub fn has_ids_in(&self, place: Place) -> bool {
        !self.unmatched[place as usize].is_empty()
    }
}
