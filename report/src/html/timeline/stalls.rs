//! The periods in which records waited for their delivery reports, and none was acknowledged.

use std::collections::BTreeMap;

use highwater_history::{ClientId, Outcome, Stamp};
use serde_json::{Value as Json, json};

use super::length;
use super::track::Track;
use crate::html::words::seconds;

/// A shorter wait is not a stall. `assets/timeline.html` states the figure.
const STALL: Stamp = 250_000_000;

/// The stalls of one partition and one acks setting.
pub struct Stalls {
    /// How many reports each producer awaits. One that awaits none has no entry.
    waiting: BTreeMap<ClientId, u64>,
    since: Stamp,
    /// Each sample is at the end of a stall, and holds the stall's start.
    pub past: Track<Stamp>,
}

impl Stalls {
    pub fn new(capacity: usize) -> Self {
        Self { waiting: BTreeMap::new(), since: 0, past: Track::new(capacity) }
    }

    pub fn sent(&mut self, t: Stamp, producer: ClientId) {
        if self.waiting.is_empty() {
            self.since = t;
        }
        *self.waiting.entry(producer).or_default() += 1;
    }

    pub fn reported(&mut self, t: Stamp, producer: ClientId, outcome: Outcome) {
        let Some(records) = self.waiting.get_mut(&producer) else { return };
        *records -= 1;
        if *records == 0 {
            self.waiting.remove(&producer);
        }
        if outcome == Outcome::Ok || self.waiting.is_empty() {
            self.end(t);
        }
    }

    /// Nobody waits for the records of a producer that is gone.
    pub fn abandon(&mut self, t: Stamp, is_gone: impl Fn(ClientId) -> bool) {
        let was_waiting = !self.waiting.is_empty();
        self.waiting.retain(|producer, _| !is_gone(*producer));
        if was_waiting && self.waiting.is_empty() {
            self.end(t);
        }
    }

    pub fn into_json(mut self, end: Stamp) -> Json {
        self.abandon(end, |_| true);
        self.past.finish().map(|(_, stall)| json!([seconds(stall.item), seconds(stall.t)])).collect()
    }

    fn end(&mut self, t: Stamp) {
        if t - self.since >= STALL {
            self.past.push(t, length(self.since, t), self.since);
        }
        self.since = t;
    }
}
