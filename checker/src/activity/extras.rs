//! Whether the workload's extras really happened.

use std::collections::BTreeMap;

use highwater_history::{Entry, Event, Extra};

/// How often each extra of the run was done.
#[derive(Default)]
pub struct Extras(pub BTreeMap<Extra, u64>);

impl Extras {
    pub fn push(&mut self, entry: &Entry) {
        match &entry.event {
            Event::Extras { extras } => extras.iter().for_each(|extra| _ = self.0.entry(*extra).or_default()),
            Event::ExtraDone { extra } => *self.0.entry(*extra).or_default() += 1,
            _ => {}
        }
    }
}

/// Each of these that never happened, with what that means.
pub fn missing(counts: &BTreeMap<Extra, u64>) -> impl Iterator<Item = String> {
    counts.iter().filter(|(_, count)| **count == 0).map(|(extra, _)| {
        let what = match extra {
            Extra::OldTimestamps | Extra::FutureTimestamps => "no such record was acknowledged",
            Extra::LargeBatches => "no such batch was acknowledged",
            Extra::Seeks => "no seek was given a record",
            Extra::GivingUp => "no producer gave up on a record",
            Extra::OverdueTransactions => "no producer outlasted its transaction",
            Extra::LargeMetadata => "no commit had just one of its offsets refused",
            Extra::StaticMembers => "no such member was assigned a partition",
            Extra::Compaction => "no record was removed",
            Extra::EachLeader => "no replica was read as the leader",
            _ => "it never happened",
        };
        format!("{extra}: {what}")
    })
}
