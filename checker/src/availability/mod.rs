//! How long clients went without writes and reads, and how long their writes took.

mod in_flight;
mod latencies;
mod meter;

use std::collections::BTreeMap;
use std::time::Duration;

use highwater_history::{Acks, Entry, Event, FaultKind, NodeId, Outcome, Stamp};
use serde::{Deserialize, Serialize};

pub use in_flight::{InFlight, SendInfo};
pub use latencies::Latencies;
pub use meter::{Outage, OutageMeter, SHORTEST_OUTAGE, Service};

use crate::facts::RunFacts;
use crate::facts::records::NEVER;
use crate::findings::seconds;

/// The `availability` of `result.json`. An outage is one of writes, unless its name says reads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Availability {
    pub longest_outage_ms: u64,
    /// The time in which there was any outage.
    pub total_outage_ms: u64,
    /// None if no consumer was given a record.
    pub longest_read_outage_ms: Option<u64>,
    pub total_read_outage_ms: Option<u64>,
    /// The limit that the run was held to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_outage_ms: Option<u64>,
    /// Outages last longer under Kafka's own timeouts.
    pub on_shortened_timeouts: bool,
    /// From a send to its acknowledgement.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub latency_ms: BTreeMap<Acks, Percentiles>,
    /// Each fault that took effect, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<FaultOutage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Percentiles {
    pub p50: f64,
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
}

/// What one fault cost, from its start until the first fault that began after it was healed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FaultOutage {
    pub kind: FaultKind,
    pub nodes: Vec<NodeId>,
    /// When it began.
    pub seconds: f64,
    pub without_writes_ms: u64,
    pub without_reads_ms: Option<u64>,
}

impl Availability {
    /// The figures that can be added up over several runs.
    pub fn totals(&self) -> Self {
        Self { latency_ms: BTreeMap::new(), faults: Vec::new(), ..*self }
    }

    pub fn add_run(&mut self, run: &Self) {
        self.longest_outage_ms = self.longest_outage_ms.max(run.longest_outage_ms);
        self.total_outage_ms = self.total_outage_ms.saturating_add(run.total_outage_ms);
        self.longest_read_outage_ms = self.longest_read_outage_ms.max(run.longest_read_outage_ms);
        let reads = self.total_read_outage_ms.into_iter().chain(run.total_read_outage_ms);
        self.total_read_outage_ms = reads.reduce(u64::saturating_add);
        self.on_shortened_timeouts |= run.on_shortened_timeouts;
    }
}

/// Measures a run while its history is checked.
#[derive(Default)]
pub(crate) struct Measuring {
    meter: OutageMeter,
    latencies: BTreeMap<Acks, Latencies>,
}

/// A time in which there was always some outage, and the longest of those.
pub(crate) struct Episode {
    from: Stamp,
    to: Stamp,
    pub longest: Outage,
    /// The length of all earlier episodes.
    before: Stamp,
}

impl Measuring {
    /// Call this after `facts` has taken the same entry.
    pub fn push(&mut self, facts: &RunFacts, entry: &Entry) {
        let send = match entry.event {
            Event::Send { value, .. } | Event::Sent { value, .. } => {
                facts.records.find(value).and_then(|id| {
                    let record = &facts.records[id];
                    Some(SendInfo {
                        t: record.sent_at,
                        client: record.client()?,
                        partition: record.partition,
                        acks: record.acks(),
                    })
                })
            }
            _ => None,
        };
        if let Event::Sent { outcome: Outcome::Ok, .. } = entry.event
            && let Some(SendInfo { t, acks: Some(acks @ (Acks::Leader | Acks::All)), .. }) = send
        {
            self.latencies.entry(acks).or_default().add(Duration::from_nanos(entry.t - t));
        }
        self.meter.push(entry, send);
    }

    /// Also returns the episodes without writes.
    pub fn finish(mut self, facts: &RunFacts) -> (Availability, Vec<Episode>) {
        self.meter.finish();
        let (reads, writes): (Vec<_>, Vec<_>) =
            self.meter.take_ended().partition(|outage| outage.of.is_read());
        let (writes, reads) = (episodes(writes), self.meter.has_reads().then(|| episodes(reads)));
        let longest =
            |all: &[Episode]| all.iter().map(|it| it.longest.length().as_millis() as u64).max().unwrap_or(0);
        let percentiles = |(acks, latencies): (&Acks, &Latencies)| {
            let [p50, p99, p999, max] = [0.5, 0.99, 0.999, 1.0].map(|share| latencies.percentile_ms(share));
            (*acks, Percentiles { p50, p99, p999, max })
        };
        let faults = facts.cluster.faults.iter().filter(|fault| fault.confirmed != NEVER).map(|fault| {
            let until = facts.cluster.faults.first_after(fault.healed).map_or(NEVER, |next| next.began);
            FaultOutage {
                kind: fault.kind,
                nodes: fault.nodes.clone(),
                seconds: seconds(fault.began),
                without_writes_ms: millis_within(&writes, fault.began, until),
                without_reads_ms: reads.as_ref().map(|reads| millis_within(reads, fault.began, until)),
            }
        });
        let availability = Availability {
            longest_outage_ms: longest(&writes),
            total_outage_ms: millis_within(&writes, 0, NEVER),
            longest_read_outage_ms: reads.as_deref().map(longest),
            total_read_outage_ms: reads.as_ref().map(|reads| millis_within(reads, 0, NEVER)),
            max_outage_ms: facts.header.max_outage_ms,
            on_shortened_timeouts: facts.header.target.fails_over_early(),
            latency_ms: self.latencies.iter().map(percentiles).collect(),
            faults: faults.collect(),
        };
        (availability, writes)
    }
}

fn episodes(mut outages: Vec<Outage>) -> Vec<Episode> {
    outages.sort_by_key(|outage| outage.from);
    let mut all = Vec::<Episode>::new();
    for outage @ Outage { from, to, .. } in outages {
        match all.last_mut() {
            Some(last) if from <= last.to => {
                last.to = last.to.max(to);
                last.longest = std::cmp::max_by_key(outage, last.longest, Outage::length);
            }
            last => {
                let before = last.map_or(0, |last| last.before + (last.to - last.from));
                all.push(Episode { from, to, longest: outage, before });
            }
        }
    }
    all
}

fn millis_within(episodes: &[Episode], from: Stamp, to: Stamp) -> u64 {
    let up_to = |t: Stamp| {
        let begun = &episodes[..episodes.partition_point(|episode| episode.from < t)];
        begun.last().map_or(0, |last| last.before + (last.to.min(t) - last.from))
    };
    up_to(to).saturating_sub(up_to(from)) / 1_000_000
}
