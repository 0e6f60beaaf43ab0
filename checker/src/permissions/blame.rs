//! Who is to blame for an anomaly that no rule permits. A client library's report proves nothing against a broker: a
//! library that reuses a sequence number, or fails to filter an aborted batch, looks just like a faulty broker.

use highwater_history::ErrorCode;

use super::losses::LossExplanation;
use super::ruling::{Allowed, Ruling};
use crate::anomalies::loss::Loss;
use crate::anomalies::{Anomaly, Subject};
use crate::facts::RunFacts;
use crate::{Blame, Cause, Kind};

const NO_EVENT: &str = "Nothing in the history explains it.";
const UNSEEN: &str =
    "Nothing in the history explains it, but an external cluster does not show its elections.";
const IDEMPOTENT: &str = "The producer was idempotent and did not change its producer epoch, so Kafka's design forbids \
    this.";
const REPEATED_SEQUENCE: &str =
    "The log holds a batch with sequence numbers that its producer had already used.";
const ONE_AT_A_TIME: &str =
    "The producer had max.in.flight.requests.per.connection=1, which must keep its records in order.";
const NO_REASON: &str = "No fault, leader change or client error gave the producer a reason to retry them.";
const PROVED: &str = "The same nodes did fresh work of that kind again and again, for longer than any timeout that \
    could explain the wait, so it is stuck and not slow.";
const FAILOVER: &str = "A broker that dies is replaced after broker.session.timeout.ms, and a follower that is cut off \
    is dropped after replica.lag.time.max.ms. With too few replicas left, writes stop until the fault ends.";

pub fn of_unexplained<'a>(facts: &RunFacts, anomaly: &Anomaly) -> Ruling<'a> {
    let unexplained = |blame| {
        if facts.header.target.external {
            Ruling::new(Allowed::Never, Blame::Unknown, UNSEEN)
        } else {
            Ruling::defect(blame, NO_EVENT)
        }
    };
    match &anomaly.subject {
        Subject::Brokers
        | Subject::Inherited(_)
        | Subject::OnReplica { .. }
        | Subject::Frozen { .. }
        | Subject::ReplicaRead { .. }
        | Subject::UncleanElection { .. } => Ruling::defect(Blame::Broker, ""),
        Subject::NoRecovery | Subject::Stranded { .. } | Subject::Hanging { .. } => {
            Ruling::new(Allowed::Never, Blame::Broker, "")
        }
        Subject::Exit { error, .. } | Subject::Logged { error, .. } => {
            let quoted = error.map(|error| format!("Its log says: {error}"));
            Ruling::new(Allowed::Never, Blame::Broker, quoted.unwrap_or_default())
        }
        Subject::Stalled { .. } => {
            let blame = if anomaly.kind == Kind::StalledClient { Blame::Unknown } else { Blame::Broker };
            Ruling::new(Allowed::Never, blame, PROVED)
        }
        // A library's own mistake, such as a wrong checksum, can earn it any other code.
        Subject::ErrorCode { code, .. } => {
            let blame = if *code == ErrorCode::UnknownServerError { Blame::Broker } else { Blame::Unknown };
            Ruling::new(Allowed::Never, blame, format!("The first was {code}."))
        }
        Subject::Outage => Ruling::new(Allowed::Never, Blame::Unknown, FAILOVER),
        Subject::Reports => Ruling::defect(Blame::Unknown, ""),
        Subject::Service { advice, .. } => Ruling::new(Allowed::Never, Blame::Service, *advice),
        Subject::EndOffset { .. }
        | Subject::Deletion(_)
        | Subject::Resurrected { .. }
        | Subject::TimeLookup { .. }
        | Subject::GroupOffset { last_shown: Some(_), .. }
        | Subject::GroupOffset { expected: None, .. } => unexplained(Blame::Broker),
        Subject::Resend { record, overtaken_by, between } => {
            let record = &facts.records[*record];
            let repeats = &facts.logs[&record.partition].sequence_repeats;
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

/// The blame for a loss that Kafka's design forbids. It is the broker's only if the broker really had the record.
pub fn of_loss(facts: &RunFacts, loss: &Loss, explanation: &LossExplanation) -> Blame {
    // If a library reuses a sequence number, the broker acknowledges it with the offset of the earlier record.
    let is_own = |successor| facts.records[successor].stream() == loss.record.stream();
    let may_be_deduplicated = loss.record.is_idempotent() && loss.successor.is_some_and(is_own);
    let was_truncated = explanation.cause == Cause::UncleanElection
        || (explanation.cause != Cause::Unexplained && !may_be_deduplicated);
    if !explanation.is_undecidable(facts) && (loss.read_at.is_some() || was_truncated) {
        Blame::Broker
    } else {
        Blame::Unknown
    }
}
