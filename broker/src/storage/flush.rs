//! How much of a log is durable, and which appends still wait for their fsync.

use std::collections::VecDeque;
use std::ops::Range;

use crate::SyncId;

#[derive(Default)]
pub(super) struct Flush {
    /// Kafka's recovery point: everything below it has been synced.
    pub durable: i64,
    /// Everything below this is durable or about to be.
    pub wanted: i64,
    /// Appends that Kafka would still be blocked in, oldest first.
    pub blocked: VecDeque<Range<i64>>,
    /// The fsyncs in flight, and what is durable once all have completed.
    pub round: Vec<SyncId>,
    pub round_reaches: i64,
    /// The round is that of a new log's topic id. As in Kafka, every append waits for it.
    pub awaits_topic_id: bool,
}

impl Flush {
    pub fn durable_below(offset: i64) -> Self {
        Self { durable: offset, wanted: offset, ..Self::default() }
    }

    pub fn needs_round(&self) -> bool {
        self.round.is_empty() && self.wanted > self.durable
    }

    /// False if the fsync was not this log's.
    pub fn complete(&mut self, id: SyncId) -> bool {
        let Some(index) = self.round.iter().position(|pending| *pending == id) else { return false };
        self.round.swap_remove(index);
        if self.round.is_empty() {
            self.awaits_topic_id = false;
            self.durable = self.round_reaches;
            self.wanted = self.wanted.max(self.durable);
            self.blocked.retain(|append| append.end > self.durable);
        }
        true
    }

    /// An fsync in flight says nothing about what is later written in place of the removed records.
    pub fn truncate(&mut self, end_offset: i64) {
        for offset in [&mut self.durable, &mut self.wanted, &mut self.round_reaches] {
            *offset = end_offset.min(*offset);
        }
        self.blocked.retain_mut(|append| {
            append.end = append.end.min(end_offset);
            append.start < append.end && append.end > self.durable
        });
    }
}
