//! `duplicate` and `nonmonotonic-send`: what a producer causes by sending a record again.
//!
//! Without idempotence Kafka permits both, but only a retry brings them about. So they are excused only for a
//! record that was under way while something was wrong.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Range;

use highwater_history::{ClientId, Guarantee, Offset, Partition, Stamp};

use super::Anomaly;
use super::loss::Losses;
use crate::facts::Facts;
use crate::facts::records::{NEVER, Record, RecordId};
use crate::findings::Findings;
use crate::{Cause, Example, Kind};

const NEW_EPOCH: &str = "The producer sent them again under a new producer epoch, and no broker deduplicates across \
    epochs. A client starts one when a batch is refused as out of order behind one whose outcome is unknown; \
    max.in.flight.requests.per.connection=1 prevents this.";
const OVERTAKEN: &str = "It was the first that the producer sent there, and a broker takes any sequence from a producer \
    that it does not know. That is KAFKA-15591; max.in.flight.requests.per.connection=1 prevents it.";
const RETRIED: &str = "The producer sent them again after a fault, a timeout or a change of leader; \
    enable.idempotence=true prevents this.";
const GAVE_UP: &str = "The producer gave up on other records meanwhile, which makes it forget what it had sent; \
    message.timeout.ms=0, or in Java the largest delivery.timeout.ms, prevents this.";
const IDEMPOTENT: &str = "The producer was idempotent, so Kafka's design forbids that.";
const NO_REASON: &str =
    "No fault, change of leader or client error gave the producer a reason to send them again.";

pub fn judge(facts: &Facts, losses: &Losses, findings: &mut Findings) {
    let retries = Retries::new(facts);
    judge_duplicates(facts, &retries, losses, findings);
    judge_send_order(facts, &retries, losses, findings);
}

fn judge_duplicates(facts: &Facts, retries: &Retries, losses: &Losses, findings: &mut Findings) {
    for (partition, known) in &facts.partitions {
        let Some((_, replica)) = known.log.final_log() else { continue };
        let mut offsets_of = BTreeMap::<_, Vec<_>>::new();
        for (offset, stored) in replica.records.iter() {
            if facts.records[stored.record].final_copies > 1 {
                offsets_of.entry(stored.record).or_default().push(offset);
            }
        }
        for (id, offsets) in offsets_of {
            let record = &facts.records[id];
            if offsets.len() > 1 && record.was_sent_to(*partition) {
                let example =
                    Example::at(*partition, offsets[1], record.value, format!("also at {}", offsets[0]));
                let anomaly = Anomaly {
                    kind: Kind::Duplicate,
                    what: "Records are in the log more than once.",
                    example,
                };
                report(retries, losses, findings, anomaly, record, offsets[0]..offsets[1]);
            }
        }
    }
}

fn judge_send_order(facts: &Facts, retries: &Retries, losses: &Losses, findings: &mut Findings) {
    let mut last = BTreeMap::new();
    for (id, record) in facts.records.iter() {
        let Some(offset) = record.acknowledged_offset() else { continue };
        let Some((earlier_id, earlier_offset)) = last.insert(record.stream(), (id, offset)) else { continue };
        if offset > earlier_offset {
            continue;
        }
        if let Some(loss) = losses.of_copy(earlier_id, earlier_offset).or(losses.of_copy(id, offset)) {
            findings.echo(loss, Kind::NonmonotonicSend);
        } else if facts.partitions[&record.partition].log.final_start().is_some_and(|start| start <= offset) {
            // Where the final read does not reach, a truncation that nobody saw would look the same.
            let earlier = &facts.records[earlier_id];
            let detail = format!("sent after record {}, which is at {earlier_offset}", earlier.value);
            let anomaly = Anomaly {
                kind: Kind::NonmonotonicSend,
                what: "Records are in the log in another order than their producer sent them.",
                example: Example::at(record.partition, offset, record.value, detail),
            };
            if retries.was_overtaken_at_its_start(earlier) {
                let permitted = facts.header.guarantee == Guarantee::Kafka;
                anomaly.report(findings, Some(Cause::OvertakenFirstBatch), permitted, OVERTAKEN);
            } else {
                report(retries, losses, findings, anomaly, earlier, offset..earlier_offset);
            }
        }
    }
}

/// `between` runs from the first of the two offsets in question to the second.
fn report(
    retries: &Retries,
    losses: &Losses,
    findings: &mut Findings,
    anomaly: Anomaly,
    resent: &Record,
    between: Range<Offset>,
) {
    if !resent.producer.is_some_and(|producer| producer.idempotent) {
        let permitted = retries.had_reason_to_resend(resent);
        anomaly.report(findings, None, permitted, if permitted { RETRIED } else { NO_REASON });
    } else if retries.facts.records.producer_gave_up_meanwhile(resent) {
        // librdkafka starts a new producer epoch when it gives up on a record, and no broker deduplicates across epochs.
        anomaly.report(findings, None, true, GAVE_UP);
    } else if retries.began_new_epoch(resent, between) {
        anomaly.report(findings, Some(Cause::NewProducerEpoch), true, NEW_EPOCH);
    } else {
        // A broker knows a producer's sequence only from its log.
        let unexplained = losses.report_if_state_was_lost(findings, [resent.partition], &[], anomaly);
        if let Some(anomaly) = unexplained {
            anomaly.report(findings, None, false, IDEMPOTENT);
        }
    }
}

/// Tells when a producer had reason to send a record again.
struct Retries<'a> {
    facts: &'a Facts,
    /// For each disturbance, the earliest beginning of it and all later ones.
    earliest_from: Vec<Stamp>,
    /// Each stream's acknowledged records, in the order of sending.
    acknowledged: OnceCell<BTreeMap<Stream, Vec<RecordId>>>,
}

type Stream = Option<(ClientId, Partition)>;

impl<'a> Retries<'a> {
    fn new(facts: &'a Facts) -> Self {
        let mut earliest_from: Vec<Stamp> = facts.course.disturbances.iter().map(|it| it.began).collect();
        for index in (1..earliest_from.len()).rev() {
            earliest_from[index - 1] = earliest_from[index - 1].min(earliest_from[index]);
        }
        Self { facts, earliest_from, acknowledged: OnceCell::new() }
    }

    fn had_reason_to_resend(&self, record: &Record) -> bool {
        self.may_have_retried(record) || self.facts.records.may_have_timed_out(record)
    }

    /// A producer's view of the cluster can stay stale after the cluster recovers. So for each producer and
    /// partition, a disturbance lasts until a record sent after the recovery has been acknowledged.
    fn may_have_retried(&self, record: &Record) -> bool {
        let begun = self.earliest_from.partition_point(|began| *began < record.delivered_at);
        let disturbance = self.facts.course.disturbances[..begun].last();
        disturbance.is_some_and(|it| record.sent_at < self.first_calm_ack(record.stream(), it.recovered))
    }

    fn began_new_epoch(&self, record: &Record, between: Range<Offset>) -> bool {
        let starts = &self.facts.partitions[&record.partition].log.producer_epoch_starts;
        starts.range(..=between.end).next_back().is_some_and(|start| *start > between.start)
            && self.had_reason_to_resend(record)
    }

    /// Whether it is an idempotent producer's, sent before the partition had acknowledged anything from that producer.
    fn was_overtaken_at_its_start(&self, record: &Record) -> bool {
        record.producer.is_some_and(|it| it.idempotent)
            && !self.facts.records.producer_gave_up_meanwhile(record)
            && self.first_calm_ack(record.stream(), 0) >= record.delivered_at
    }

    fn first_calm_ack(&self, stream: Stream, recovered: Stamp) -> Stamp {
        let records = &self.facts.records;
        let by_stream = self.acknowledged.get_or_init(|| {
            let mut by_stream = BTreeMap::<_, Vec<_>>::new();
            for (id, record) in records.iter().filter(|(_, record)| record.is_acknowledged()) {
                by_stream.entry(record.stream()).or_default().push(id);
            }
            by_stream
        });
        let acknowledged = by_stream.get(&stream).map_or(&[][..], Vec::as_slice);
        let first = acknowledged.get(acknowledged.partition_point(|id| records[*id].sent_at <= recovered));
        first.map_or(NEVER, |id| records[*id].delivered_at)
    }
}
