//! `unexpected-error`: a client or a probe got an error code that a healthy cluster does not give.

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{ClientId, Entry, ErrorCode, Event, Stamp};

use super::{Anomaly, FailedProducer, Subject};
use crate::facts::RunFacts;
use crate::findings::time;
use crate::permissions::Judge;
use crate::{Example, Kind};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Receiver {
    Client(ClientId),
    Probe,
}

struct Received {
    code: ErrorCode,
    at: Stamp,
    /// Set for a transaction's fatal error.
    producer: Option<FailedProducer>,
    detail: String,
}

struct TxnProducer {
    id: String,
    timeout: Stamp,
    /// When the earliest producer was opened whose InitProducerId may arrive after this one's.
    contended_since: Stamp,
    has_unready_predecessor: bool,
    is_ready: bool,
    has_failed: bool,
}

#[derive(Default)]
pub struct ErrorCodes {
    received: Vec<Received>,
    /// One report for each receiver and code is enough, until a fault begins or the cluster recovers.
    seen: BTreeSet<(Receiver, ErrorCode)>,
    producers: BTreeMap<ClientId, TxnProducer>,
    latest_by_id: BTreeMap<String, ClientId>,
    /// Most errors repeat the one before.
    last_harmless: String,
}

impl ErrorCodes {
    pub fn push(&mut self, facts: &RunFacts, &Entry { t, ref event }: &Entry) {
        match event {
            Event::Sent { value, error: Some(error), .. } if *error != self.last_harmless => {
                let client = facts.records.find(*value).and_then(|id| facts.records[id].client());
                client.into_iter().for_each(|client| self.take(facts, t, Receiver::Client(client), error));
            }
            // Java's share consumer makes that code up when a connection closes.
            Event::ShareAcked { error: Some(error), .. }
                if ErrorCode::named_in(error) == Some(ErrorCode::UnknownServerError) => {}
            Event::ClientError { client, error }
            | Event::TxnEnded { client, error: Some(error) }
            | Event::OffsetCommitted { client, error: Some(error) }
            | Event::ShareAcked { client, error: Some(error) } => {
                self.take(facts, t, Receiver::Client(*client), error)
            }
            Event::ProbeError { node, error } => {
                self.take(facts, t, Receiver::Probe, &format!("broker {node}: {error}"))
            }
            Event::TxnProducer { client, id, timeout_ms } => {
                let before = self.latest_by_id.insert(id.clone(), *client);
                let unready = before.and_then(|it| self.producers.get(&it)).filter(|it| !it.is_ready);
                let producer = TxnProducer {
                    id: id.clone(),
                    timeout: timeout_ms.saturating_mul(1_000_000),
                    contended_since: unready.map_or(t, |it| it.contended_since),
                    has_unready_predecessor: unready.is_some(),
                    is_ready: false,
                    has_failed: false,
                };
                self.producers.insert(*client, producer);
            }
            Event::TxnReady { client } => {
                _ = self.producers.entry(*client).and_modify(|it| it.is_ready = true)
            }
            Event::Fault { .. } | Event::Recovered => self.seen.clear(),
            _ => {}
        }
    }

    fn take(&mut self, facts: &RunFacts, at: Stamp, receiver: Receiver, error: &str) {
        let Some(code) = ErrorCode::named_in(error) else { return error.clone_into(&mut self.last_harmless) };
        let producer = match receiver {
            Receiver::Client(client) if is_fatal_to_transactions(facts, client, code) => {
                // Without the producer's transactional id, nothing can be said about who may have fenced it.
                let Some(producer) = self.first_failure(facts, client, at) else { return };
                Some(producer)
            }
            _ => None,
        };
        if self.seen.insert((receiver, code)) {
            let who = if let Receiver::Client(client) = receiver {
                format!("client {client}")
            } else {
                "a probe".into()
            };
            let last_fault = facts.cluster.faults.describe_last(None, at);
            let detail = format!("{who} got {code} at {}{last_fault}: {error}", time(at));
            self.received.push(Received { code, at, producer, detail });
        }
    }

    /// Its later errors only repeat the first.
    fn first_failure(&mut self, facts: &RunFacts, client: ClientId, at: Stamp) -> Option<FailedProducer> {
        let producer = self.producers.get_mut(&client).filter(|it| !it.has_failed)?;
        producer.has_failed = true;
        let began =
            facts.transactions.of_client(client).last().map(|index| facts.transactions.all[*index].began);
        Some(FailedProducer {
            client,
            since: producer.contended_since,
            has_rival: producer.has_unready_predecessor || self.latest_by_id[&producer.id] != client,
            is_overdue: began.is_some_and(|began| at - began >= producer.timeout),
        })
    }

    pub fn find(self, judge: &mut Judge) {
        for Received { code, at, producer, detail } in self.received {
            let (what, subject) = (
                "A request was answered with an error code that no fault and no setting explains.",
                Subject::ErrorCode { code, at, producer },
            );
            let anomaly =
                Anomaly { kind: Kind::UnexpectedError, what, partition: None, subject, copy_of: None };
            judge.report(anomaly, || Example { detail, ..Example::default() });
        }
    }
}

fn is_fatal_to_transactions(facts: &RunFacts, client: ClientId, code: ErrorCode) -> bool {
    match code {
        ErrorCode::InvalidTxnState | ErrorCode::InvalidProducerIdMapping | ErrorCode::ProducerFenced => true,
        // Kafka 3.6 gives it for a write that is not part of an open transaction.
        ErrorCode::InvalidRecord => !facts.transactions.of_client(client).is_empty(),
        ErrorCode::UnknownServerError | ErrorCode::CorruptMessage => false,
    }
}
