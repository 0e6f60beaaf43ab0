//! Who is at fault for what no rule permits. A client library's report proves nothing against a broker: a library that
//! reuses a sequence number, or fails to filter an aborted batch, looks just the same from outside.

use super::losses::Account;
use super::ruling::{Allowed, Ruling};
use crate::anomalies::loss::Loss;
use crate::anomalies::{Anomaly, Subject};
use crate::facts::Facts;
use crate::{Blame, Cause};

const NO_EVENT: &str = "Nothing in the history explains it.";
const UNSEEN: &str =
    "Nothing in the history explains it, though it lacks the elections of an external cluster.";
const IDEMPOTENT: &str = "The producer was idempotent and kept its epoch, so Kafka's design forbids that.";
const REPEATED_SEQUENCE: &str =
    "The log holds a batch with sequence numbers that its producer had already used.";
const ONE_AT_A_TIME: &str =
    "The producer was set to have one request in flight, which must keep its records in order.";
const NO_REASON: &str =
    "No fault, change of leader or client error gave the producer a reason to send them again.";

pub fn without_excuse<'a>(facts: &Facts, anomaly: &Anomaly) -> Ruling<'a> {
    let unexplained = |blame| {
        if facts.header.target.external {
            Ruling::new(Allowed::Never, Blame::Unknown, UNSEEN)
        } else {
            Ruling::defect(blame, NO_EVENT)
        }
    };
    match &anomaly.subject {
        Subject::Brokers | Subject::ReplicaRead { .. } => Ruling::defect(Blame::Broker, ""),
        Subject::Exit { .. } | Subject::NoRecovery | Subject::Hanging { .. } => {
            Ruling::new(Allowed::Never, Blame::Broker, "")
        }
        Subject::Reports => Ruling::defect(Blame::Unknown, ""),
        Subject::Service { advice, .. } => Ruling::new(Allowed::Never, Blame::Service, *advice),
        Subject::EndOffset { .. }
        | Subject::Deletion(_)
        | Subject::GroupOffset { last_shown: Some(_), .. }
        | Subject::GroupOffset { expected: None, .. } => unexplained(Blame::Broker),
        Subject::Resend { record, overtaken_by, between } => {
            let record = &facts.records[*record];
            let repeats = &facts.partitions[&record.partition].log.sequence_repeats;
            let repeat = repeats.range(..=between.end).next_back().filter(|offset| **offset > between.start);
            let has_one_in_flight =
                record.producer.is_some_and(|it| facts.records.settings_of(it).max_in_flight == Some(1));
            match (record.is_idempotent(), repeat) {
                (true, Some(_)) => Ruling::defect(Blame::Broker, REPEATED_SEQUENCE),
                (true, None) => Ruling::defect(Blame::Unknown, IDEMPOTENT),
                _ if overtaken_by.is_some() && has_one_in_flight => {
                    Ruling::defect(Blame::Unknown, ONE_AT_A_TIME)
                }
                _ => Ruling::defect(Blame::Unknown, NO_REASON),
            }
        }
        _ => unexplained(Blame::Unknown),
    }
}

/// For a loss that Kafka's design does not allow. The broker is at fault only if it really had those bytes.
pub fn of_loss(facts: &Facts, loss: &Loss, account: &Account) -> Blame {
    // A library that reuses a sequence number is given the offset of another record of its own.
    let is_own = |successor| facts.records[successor].stream() == loss.record.stream();
    let may_be_deduplicated = loss.record.is_idempotent() && loss.successor.is_some_and(is_own);
    let was_cut = account.cause == Cause::UncleanElection
        || (account.cause != Cause::Unexplained && !may_be_deduplicated);
    if !account.is_open(facts) && (loss.read_at.is_some() || was_cut) {
        Blame::Broker
    } else {
        Blame::Unknown
    }
}
