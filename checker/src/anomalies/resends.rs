//! `duplicate` and `nonmonotonic-send`: what a producer causes by sending a record again.
//!
//! Without idempotence Kafka permits both, but only a retry brings them about. So they are excused only for a
//! record that was under way while something was wrong.

use std::collections::BTreeMap;

use highwater_history::Stamp;

use super::loss::Losses;
use crate::facts::Facts;
use crate::facts::records::{NEVER, Record};
use crate::findings::{Findings, Key};
use crate::{Example, Kind};

pub fn judge(facts: &Facts, losses: &Losses, findings: &mut Findings) {
    judge_duplicates(facts, findings);
    judge_send_order(facts, losses, findings);
}

fn judge_duplicates(facts: &Facts, findings: &mut Findings) {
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
                    || Example::at(*partition, offsets[1], record.value, format!("also at {}", offsets[0]));
                report(
                    facts,
                    findings,
                    Kind::Duplicate,
                    "Records are in the log more than once.",
                    record,
                    example,
                );
            }
        }
    }
}

fn judge_send_order(facts: &Facts, losses: &Losses, findings: &mut Findings) {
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
            let detail = || format!("sent after record {}, which is at {earlier_offset}", earlier.value);
            let example = || Example::at(record.partition, offset, record.value, detail());
            let what = "Records are in the log in another order than their producer sent them.";
            report(facts, findings, Kind::NonmonotonicSend, what, earlier, example);
        }
    }
}

fn report(
    facts: &Facts,
    findings: &mut Findings,
    kind: Kind,
    what: &str,
    resent: &Record,
    example: impl FnOnce() -> Example,
) {
    let idempotent = resent.producer.is_some_and(|producer| producer.idempotent);
    // librdkafka starts a new producer epoch when it gives up on a record, and no broker deduplicates across epochs.
    let permitted = if idempotent {
        facts.records.producer_gave_up_meanwhile(resent)
    } else {
        may_have_been_retried(facts, resent) || facts.records.may_have_timed_out(resent)
    };
    let why = match (permitted, idempotent) {
        (true, false) => {
            "The producer sent them again after a fault, a timeout or a change of leader; enable.idempotence=true \
             prevents this."
        }
        (true, true) => {
            "The producer gave up on other records meanwhile, which makes it forget what it had sent; \
             message.timeout.ms=0 prevents this."
        }
        (false, true) => "The producer was idempotent, so Kafka's design forbids that.",
        (false, false) => {
            "No fault, change of leader or client error gave the producer a reason to send them again."
        }
    };
    findings.add(Key { kind, cause: None, permitted }, || format!("{what} {why}"), example);
}

/// A producer's view of the cluster can stay stale after the cluster recovers. So for each producer and partition,
/// a disturbance lasts until a record sent after the recovery has been acknowledged.
fn may_have_been_retried(facts: &Facts, record: &Record) -> bool {
    let disturbance =
        facts.course.disturbances.iter().rfind(|disturbance| disturbance.began < record.delivered_at);
    disturbance
        .is_some_and(|disturbance| record.sent_at < first_calm_ack(facts, record, disturbance.recovered))
}

fn first_calm_ack(facts: &Facts, like: &Record, recovered: Stamp) -> Stamp {
    let later = facts.records.sent_after(recovered).iter().take_while(|record| record.sent_at < like.sent_at);
    let mut same_stream = later.filter(|record| record.stream() == like.stream());
    same_stream.find(|record| record.is_acknowledged()).map_or(NEVER, |record| record.delivered_at)
}
