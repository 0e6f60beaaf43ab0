//! Rules for the duplicates and reordering that a producer's retries can cause.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Range;

use highwater_history::{Acks, ClientId, Offset, Partition, Stamp};

use super::Judge;
use super::ruling::{Allowed, Outcome, Ruling};
use crate::anomalies::loss::Loss;
use crate::anomalies::{Anomaly, Subject};
use crate::cluster::disturbances::EventTimes;
use crate::cluster::leadership::SEARCH_LIMIT;
use crate::facts::RunFacts;
use crate::facts::records::{NEVER, Record, RecordId};
use crate::{Blame, Cause};

/// librdkafka does not report the same error again for this long.
const REPEATS_ARE_SILENT_FOR: Stamp = 30_000_000_000;

const NEWEST_FIRST: &str =
    "The producer was set to send its newest records first; queuing.strategy=fifo prevents this.";
const RETRIED: &str = "The producer retried them after a fault, a timeout or a leader change; enable.idempotence=true \
    prevents this.";
const OVERTAKEN: &str = "This was the producer's first batch for the partition, and a broker accepts any sequence \
    number from a producer that it does not know. This is KAFKA-15591; max.in.flight.requests.per.connection=1 \
    prevents it.";
const ASSUMED: &str = "The client took the acknowledgement of a later batch as one of these records too.";
const NEW_EPOCH: &str = "The producer retried them under a new producer epoch, and brokers do not deduplicate across \
    epochs. A client starts a new epoch when a batch is rejected as out of order while an earlier batch's outcome is \
    unknown; max.in.flight.requests.per.connection=1 prevents this.";
const GAVE_UP: &str = "The producer gave up on other records, which started a new producer epoch, and then retried \
    these. Brokers do not deduplicate across epochs; message.timeout.ms=0, or in Java the largest delivery.timeout.ms, \
    prevents this.";

pub fn newest_first<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let Subject::Resend { record, overtaken_by: Some(later), .. } = anomaly.subject else { return None };
    let (records, record) = (&judge.facts.records, &judge.facts.records[record]);
    let was_queued = records[later].sent_at < record.delivered_at;
    (was_queued && records.settings_of(record.producer?).newest_first).then(|| {
        Ruling::new(Allowed::Always, Blame::Settings, NEWEST_FIRST).because(Cause::NewestFirst).into()
    })
}

/// A producer without idempotence had a reason to retry the record.
pub fn retry<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let Subject::Resend { record, overtaken_by, .. } = anomaly.subject else { return None };
    let (facts, record) = (judge.facts, &judge.facts.records[record]);
    let may_be_overtaken =
        |later: RecordId| !keeps_order(facts, record) && facts.records[later].sent_at < record.delivered_at;
    (!record.is_idempotent()
        && overtaken_by.is_none_or(may_be_overtaken)
        && had_reason_to_resend(judge, record))
    .then(|| Ruling::new(Allowed::Always, Blame::Settings, RETRIED).into())
}

/// KAFKA-15591: an idempotent producer retried a record before the partition had acknowledged any of its records.
pub fn overtaken_first_batch<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let Subject::Resend { record, overtaken_by: Some(_), .. } = anomaly.subject else { return None };
    let (facts, record) = (judge.facts, &judge.facts.records[record]);
    let is_first = record.is_idempotent()
        && !keeps_order(facts, record)
        && !facts.records.producer_gave_up_meanwhile(record)
        && judge.acknowledgements.first_after(facts, record, 0) >= record.delivered_at;
    (is_first && had_reason_to_resend(judge, record)).then(|| {
        Ruling::new(Allowed::UnderKafka, Blame::Broker, OVERTAKEN).because(Cause::OvertakenFirstBatch).into()
    })
}

/// KAFKA-15591 as a loss: the broker stored a later batch as the producer's first. Since a broker should refuse a gap
/// in the sequence, librdkafka then reports the earlier ones as delivered, with no offset (`rd_kafka_dr_implicit_ack`).
pub fn skipped_first_batch<'a>(judge: &Judge<'a>, loss: &Loss) -> Option<Ruling<'a>> {
    let (facts, record) = (judge.facts, loss.record);
    if loss.offset.is_some() || !record.is_idempotent() || keeps_order(facts, record) {
        return None;
    }
    let first = &facts.records[judge.acknowledgements.first_with_offset(facts, record)?];
    let was_skipped = record.sent_at < first.sent_at
        && first.sent_at < record.delivered_at
        && facts.logs[&record.partition].producer_epoch_starts.contains(&first.acknowledged_offset()?);
    (was_skipped && had_reason_to_resend(judge, record)).then(|| {
        Ruling::new(Allowed::UnderKafka, Blame::Broker, format!("{ASSUMED} {OVERTAKEN}"))
            .because(Cause::OvertakenFirstBatch)
    })
}

/// The final log shows this producer starting a new epoch between the two offsets, and it had a reason to.
pub fn new_producer_epoch<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let Subject::Resend { record, ref between, .. } = anomaly.subject else { return None };
    let (facts, record) = (judge.facts, &judge.facts.records[record]);
    let ruling = match () {
        _ if !record.is_idempotent() || !began_new_epoch(facts, record, between) => return None,
        _ if facts.records.producer_gave_up_meanwhile(record) => {
            Ruling::new(Allowed::Always, Blame::Settings, GAVE_UP)
        }
        _ if had_reason_to_resend(judge, record) => Ruling::new(Allowed::Always, Blame::Settings, NEW_EPOCH),
        _ => return None,
    };
    Some(ruling.because(Cause::NewProducerEpoch).into())
}

/// librdkafka limits requests per connection, and queues the next one before it knows the outcome of the last.
fn keeps_order(facts: &RunFacts, record: &Record) -> bool {
    record.producer.is_some_and(|it| facts.records.settings_of(it).max_in_flight == Some(1))
        && !is_librdkafka(facts)
}

/// The simulator's clients imitate librdkafka.
fn is_librdkafka(facts: &RunFacts) -> bool {
    facts.has_built_in_client() || facts.header.target.simulated
}

/// A producer retries only records that still await a response, so the epoch must have begun before that response.
fn began_new_epoch(facts: &RunFacts, record: &Record, between: &Range<Offset>) -> bool {
    let log = &facts.logs[&record.partition];
    // Compaction can remove the first record of a batch.
    let is_own = |start: &Offset| {
        log.final_record_at(*start).map_or(facts.cluster.settings.may_compact, |id| {
            facts.records[id].client() == record.client() && facts.records[id].sent_at < record.delivered_at
        })
    };
    let starts =
        log.producer_epoch_starts.range(..=between.end).rev().take_while(|start| **start > between.start);
    starts.take(SEARCH_LIMIT).any(is_own)
}

/// A producer's metadata can stay stale after a disturbance. So for each producer and partition, a disturbance lasts
/// until a record that was sent after the recovery has been acknowledged.
pub fn had_reason_to_resend(judge: &Judge, record: &Record) -> bool {
    let (facts, until) = (judge.facts, record.delivered_at);
    let (disturbances, log) = (&facts.cluster.disturbances, facts.cluster.log(record.partition));
    // With polled metadata, the effect on this partition of a fault on another node can go unseen.
    let replicas = log.assignments.during(record.sent_at, until).filter(|_| log.leadership.is_complete());
    let of_nodes = match &replicas {
        Some(replicas) => {
            Vec::from_iter(replicas.at_some_time.iter().filter_map(|node| disturbances.by_node.get(node)))
        }
        None => vec![&disturbances.of_any_node],
    };
    let sightings = of_nodes
        .into_iter()
        .chain(disturbances.by_partition.get(&record.partition))
        .chain([&disturbances.of_settings]);
    let of_cluster = sightings
        .filter_map(|it: &EventTimes| it.last_before(until))
        .max()
        .map(|at| disturbances.recovery_after(at));
    let silence = if facts.has_built_in_client() { REPEATS_ARE_SILENT_FOR } else { 0 };
    let own = record.client().and_then(|client| facts.clients.errors(client, 0, until).last());
    let end = of_cluster.max(own.map(|at| at.saturating_add(silence)));
    // In librdkafka, request.timeout.ms is only how long the broker waits for its followers.
    let can_time_out =
        record.acks() == Some(Acks::All) || (record.acks() == Some(Acks::Leader) && !is_librdkafka(facts));
    (can_time_out && facts.records.may_have_timed_out(record))
        || end.is_some_and(|end| record.sent_at < judge.acknowledgements.first_after(facts, record, end))
}

/// The records that were sent successfully, for each producer and partition in the order of sending.
#[derive(Default)]
pub struct Acknowledgements {
    all: OnceCell<BTreeMap<Stream, Vec<RecordId>>>,
    first_with_offset: OnceCell<BTreeMap<Stream, RecordId>>,
}

type Stream = Option<(ClientId, Partition)>;

impl Acknowledgements {
    fn of_stream(&self, facts: &RunFacts, record: &Record) -> &[RecordId] {
        let by_stream = self.all.get_or_init(|| {
            let mut by_stream = BTreeMap::<_, Vec<_>>::new();
            for (id, record) in facts.records.iter().filter(|(_, it)| it.is_acknowledged() || it.handed_over)
            {
                by_stream.entry(record.stream()).or_default().push(id);
            }
            by_stream
        });
        by_stream.get(&record.stream()).map_or(&[], Vec::as_slice)
    }

    /// The first record of `record`'s producer and partition whose acknowledgement named an offset.
    fn first_with_offset(&self, facts: &RunFacts, record: &Record) -> Option<RecordId> {
        let by_stream = self.first_with_offset.get_or_init(|| {
            let mut by_stream = BTreeMap::new();
            for (id, record) in facts.records.iter().filter(|(_, it)| it.acknowledged_offset().is_some()) {
                by_stream.entry(record.stream()).or_insert(id);
            }
            by_stream
        });
        by_stream.get(&record.stream()).copied()
    }

    /// When `record`'s producer first succeeded with a record that it sent to the same partition after `t`.
    pub fn first_after(&self, facts: &RunFacts, record: &Record, t: Stamp) -> Stamp {
        let all = self.of_stream(facts, record);
        let first = all.get(all.partition_point(|id| facts.records[*id].sent_at <= t));
        first.map_or(NEVER, |id| facts.records[*id].delivered_at)
    }

    /// The send time of the producer's last record for that partition that had succeeded before `record` was sent.
    pub fn last_sent_before(&self, facts: &RunFacts, record: &Record) -> Stamp {
        let all = self.of_stream(facts, record);
        let earlier = &all[..all.partition_point(|id| facts.records[*id].delivered_at < record.sent_at)];
        earlier.last().map_or(0, |id| facts.records[*id].sent_at)
    }
}
