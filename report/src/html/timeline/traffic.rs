//! Throughput and latency over all partitions, in buckets of time.

use std::collections::VecDeque;
use std::time::Duration;

use highwater_checker::availability::{Latencies, SendInfo};
use highwater_history::{Acks, Event, Outcome, Stamp};
use serde_json::{Value as Json, json};

use crate::html::words::seconds;

/// Events are counted in buckets this wide, which are then merged unless their detail is wanted.
const FINE: Stamp = 200_000_000;
const MAX_MERGED: u64 = 3_000;
const MAX_PINNED: usize = 2_000;
/// The fine buckets kept on each side of a moment.
const DETAIL: usize = 25;

struct Bucket {
    from: Stamp,
    to: Stamp,
    pinned: bool,
    sent: u64,
    /// Sends that failed, or whose outcome is unknown. Under acks=0 an unknown outcome is normal, and not counted.
    errors: u64,
    acknowledged: Latencies,
}

pub struct Traffic {
    merged_width: Stamp,
    settled: Vec<Bucket>,
    recent: VecDeque<Bucket>,
    pinned: usize,
    pin_next: usize,
}

impl Traffic {
    pub fn new(run_seconds: f64) -> Self {
        let fine_per_merged = ((run_seconds * 1e9) as Stamp / FINE).div_ceil(MAX_MERGED).max(1);
        let (settled, recent) = Default::default();
        Self { merged_width: fine_per_merged * FINE, settled, recent, pinned: 0, pin_next: 0 }
    }

    pub fn push(&mut self, t: Stamp, event: &Event, sending: Option<SendInfo>) {
        let Some(sending) = sending else { return };
        let bucket = self.bucket_at(t);
        match event {
            // Nothing is acknowledged under acks=0, whatever a client calls its outcome.
            Event::Sent { outcome: Outcome::Ok, .. } if sending.acks != Some(Acks::None) => {
                bucket.acknowledged.add(Duration::from_nanos(t.saturating_sub(sending.t)))
            }
            Event::Sent { outcome, error, .. } => {
                let expected =
                    sending.acks == Some(Acks::None) && *outcome != Outcome::Failed && error.is_none();
                bucket.errors += u64::from(!expected);
            }
            _ => bucket.sent += 1,
        }
    }

    pub fn keep_detail(&mut self) {
        self.pin_next = DETAIL;
        for bucket in self.recent.iter_mut().filter(|bucket| !bucket.pinned).take(MAX_PINNED - self.pinned) {
            bucket.pinned = true;
            self.pinned += 1;
        }
    }

    /// Each as `[from, to, sent, acknowledged, errors, median, slowest]`, with latencies in milliseconds.
    pub fn into_json(mut self) -> Json {
        while !self.recent.is_empty() {
            self.settle_oldest();
        }
        let row = |bucket: &Bucket| {
            let acknowledged = bucket.acknowledged.count();
            let [median, slowest] = [0.5, 1.0].map(|share| bucket.acknowledged.percentile_ms(share));
            let (from, to) = (seconds(bucket.from), seconds(bucket.to));
            json!([from, to, bucket.sent, acknowledged, bucket.errors, median, slowest])
        };
        self.settled.iter().map(row).collect()
    }

    fn bucket_at(&mut self, t: Stamp) -> &mut Bucket {
        let from = t - t % FINE;
        if self.recent.back().is_none_or(|last| last.from != from) {
            let pinned = self.pin_next > 0 && self.pinned < MAX_PINNED;
            self.pin_next = self.pin_next.saturating_sub(1);
            self.pinned += usize::from(pinned);
            let (to, acknowledged) = (from.saturating_add(FINE), Latencies::default());
            self.recent.push_back(Bucket { from, to, pinned, sent: 0, errors: 0, acknowledged });
            if self.recent.len() > DETAIL {
                self.settle_oldest();
            }
        }
        let last = self.recent.len() - 1;
        &mut self.recent[last]
    }

    fn settle_oldest(&mut self) {
        let Some(bucket) = self.recent.pop_front() else { return };
        // Past the length that the result gave, everything shares the last bucket.
        let slot = |bucket: &Bucket| (bucket.from / self.merged_width).min(MAX_MERGED);
        match self.settled.last_mut() {
            Some(last) if !last.pinned && !bucket.pinned && slot(last) == slot(&bucket) => {
                last.to = bucket.to;
                last.sent += bucket.sent;
                last.errors += bucket.errors;
                last.acknowledged.merge(&bucket.acknowledged);
            }
            _ => self.settled.push(bucket),
        }
    }
}
