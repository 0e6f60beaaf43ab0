//! Turns a run's events into metrics, in memory that does not grow. The verdict does not use them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use highwater_checker::availability::{InFlight, Outage, OutageMeter, SendInfo, Service};
use highwater_history::{Acks, Entry, Event, NodeId, Offset, Outcome, Partition, Stamp, Value};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

/// How many of the latest acknowledgements a read is compared with.
const REMEMBERED: usize = 100_000;
/// A partition is unavailable once its outage has lasted this long.
const UNAVAILABLE_AFTER: Duration = Duration::from_secs(2);
const AVAILABILITY_STEP: Duration = Duration::from_millis(100);

type ByAcks<M> = Family<[(&'static str, String); 1], M>;

fn label(acks: Acks) -> [(&'static str, String); 1] {
    [("acks", acks.to_string())]
}

fn between(earlier: Stamp, later: Stamp) -> Duration {
    Duration::from_nanos(later.saturating_sub(earlier))
}

#[derive(Clone)]
pub struct Series {
    sent: ByAcks<Counter>,
    acknowledged: ByAcks<Counter>,
    lost: ByAcks<Counter>,
    latency: ByAcks<Histogram>,
    unavailable: Gauge,
    unavailable_time: Counter<f64, AtomicU64>,
    longest_outage: Family<[(&'static str, &'static str); 1], Gauge<f64, AtomicU64>>,
    leader_changes: Counter,
}

impl Series {
    pub fn register(registry: &mut Registry) -> Self {
        let all = Self {
            sent: Family::default(),
            acknowledged: Family::default(),
            lost: Family::default(),
            latency: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 2.0, 16))),
            unavailable: Gauge::default(),
            unavailable_time: Counter::default(),
            longest_outage: Family::default(),
            leader_changes: Counter::default(),
        };
        registry.register("sent", "Records sent", all.sent.clone());
        registry.register("acknowledged", "Records acknowledged", all.acknowledged.clone());
        registry.register(
            "lost",
            "Acknowledged records at whose offset another was read later",
            all.lost.clone(),
        );
        registry.register("ack_latency_seconds", "From a send to its acknowledgement", all.latency.clone());
        registry.register(
            "unavailable_partitions",
            "Partitions that acknowledge no writes",
            all.unavailable.clone(),
        );
        registry.register(
            "unavailable_seconds",
            "Time with any partition unavailable",
            all.unavailable_time.clone(),
        );
        registry.register("longest_outage_seconds", "The longest outage so far", all.longest_outage.clone());
        registry.register("leader_changes", "Changes of leader seen", all.leader_changes.clone());
        all
    }
}

pub struct Tally {
    series: Series,
    in_flight: InFlight,
    outages: OutageMeter,
    acknowledged: BTreeMap<(Partition, Offset, Value), Acks>,
    oldest_first: VecDeque<(Partition, Offset, Value)>,
    availability_at: Stamp,
    leaders: BTreeMap<Partition, NodeId>,
}

impl Tally {
    pub fn new(series: Series) -> Self {
        Self {
            series,
            in_flight: InFlight::default(),
            outages: OutageMeter::default(),
            acknowledged: BTreeMap::new(),
            oldest_first: VecDeque::new(),
            availability_at: 0,
            leaders: BTreeMap::new(),
        }
    }

    pub fn take(&mut self, entry @ Entry { t, event }: &Entry) {
        let send = self.in_flight.push(entry);
        self.outages.push(entry, send);
        match event {
            // An alert on a rise needs the series to begin at zero.
            Event::Producer { acks, .. } => _ = self.series.lost.get_or_create(&label(*acks)).inc_by(0),
            Event::Send { .. } if let Some(acks) = send.and_then(|send| send.acks) => {
                self.series.sent.get_or_create(&label(acks)).inc();
            }
            Event::Sent { value, outcome: Outcome::Ok, offset, .. } if let Some(send) = send => {
                self.acknowledge(send, *value, *offset, *t)
            }
            Event::Poll { partition, records, .. } => {
                records.iter().for_each(|(offset, value)| self.read(*partition, *offset, *value));
            }
            Event::PartitionState(state) => {
                if let Some(leader) = state.leader
                    && self.leaders.insert(state.partition, leader).is_some_and(|earlier| earlier != leader)
                {
                    self.series.leader_changes.inc();
                }
            }
            _ => {}
        }
        self.update_availability(*t);
    }

    fn acknowledge(&mut self, send: SendInfo, value: Value, offset: Option<Offset>, at: Stamp) {
        let SendInfo { t: sent_at, partition, acks: Some(acks @ (Acks::Leader | Acks::All)), .. } = send
        else {
            return;
        };
        self.series.acknowledged.get_or_create(&label(acks)).inc();
        self.series.latency.get_or_create(&label(acks)).observe(between(sent_at, at).as_secs_f64());
        let Some(offset) = offset else { return };
        self.acknowledged.insert((partition, offset, value), acks);
        self.oldest_first.push_back((partition, offset, value));
        if self.oldest_first.len() > REMEMBERED {
            self.oldest_first.pop_front().and_then(|oldest| self.acknowledged.remove(&oldest));
        }
    }

    fn read(&mut self, partition: Partition, offset: Offset, value: Value) {
        let at_offset = (partition, offset, Value::MIN)..=(partition, offset, Value::MAX);
        for (_, acks) in
            self.acknowledged.extract_if(at_offset, |(.., acknowledged), _| *acknowledged != value)
        {
            self.series.lost.get_or_create(&label(acks)).inc();
        }
    }

    fn update_availability(&mut self, now: Stamp) {
        let elapsed = between(self.availability_at, now);
        if elapsed < AVAILABILITY_STEP {
            return;
        }
        self.availability_at = now;
        let ongoing = Vec::from_iter(self.outages.ongoing());
        for outage in self.outages.take_ended().chain(ongoing.iter().copied()) {
            let of = [("of", if outage.of.is_read() { "reads" } else { "writes" })];
            let longest = self.series.longest_outage.get_or_create(&of);
            longest.set(longest.get().max(outage.length().as_secs_f64()));
        }
        let partition = |outage: &Outage| match outage.of {
            Service::Writes(partition, _) if between(outage.from, now) >= UNAVAILABLE_AFTER => {
                Some(partition)
            }
            _ => None,
        };
        let unavailable = BTreeSet::from_iter(ongoing.iter().filter_map(partition));
        if self.series.unavailable.set(unavailable.len() as i64) > 0 {
            self.series.unavailable_time.inc_by(elapsed.as_secs_f64());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each event with its time in seconds, after those of one producer that has sent the value 1.
    fn metrics_after(events: &[(u64, serde_json::Value)]) -> String {
        let mut registry = Registry::default();
        let mut tally = Tally::new(Series::register(&mut registry));
        let opening = [
            (0, json!({"type": "producer", "client": 0, "acks": "all"})),
            (0, json!({"type": "fault", "id": 0, "kind": "kill", "nodes": [1]})),
            (0, json!({"type": "send", "client": 0, "partition": 0, "value": 1})),
        ];
        for (seconds, event) in opening.iter().chain(events) {
            tally.take(&Entry {
                t: seconds * 1_000_000_000,
                event: serde_json::from_value(event.clone()).unwrap(),
            });
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
        text
    }

    fn acknowledged() -> serde_json::Value {
        json!({"type": "sent", "value": 1, "outcome": "ok", "offset": 5})
    }

    fn read(value: u64) -> serde_json::Value {
        json!({"type": "poll", "client": 1, "partition": 0, "records": [[5, value]]})
    }

    #[test]
    fn a_record_is_lost_once_when_another_is_read_in_its_place() {
        let kept = metrics_after(&[(1, acknowledged()), (1, read(1))]);
        assert!(
            kept.contains("lost_total{acks=\"all\"} 0")
                && kept.contains("acknowledged_total{acks=\"all\"} 1")
        );
        assert!(kept.contains("ack_latency_seconds_sum{acks=\"all\"} 1.0"), "{kept}");
        let lost = metrics_after(&[(1, acknowledged()), (1, read(1)), (2, read(2)), (2, read(2))]);
        assert!(lost.contains("lost_total{acks=\"all\"} 1"), "{lost}");
    }

    #[test]
    fn a_partition_is_unavailable_until_it_acknowledges() {
        assert!(metrics_after(&[(3, read(9))]).contains("unavailable_partitions 1"));
        let back = metrics_after(&[(3, read(9)), (7, acknowledged())]);
        assert!(
            back.contains("unavailable_partitions 0") && back.contains("unavailable_seconds_total 4.0"),
            "{back}"
        );
        assert!(back.contains("longest_outage_seconds{of=\"writes\"} 7.0"), "{back}");
    }
}
