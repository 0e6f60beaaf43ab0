//! What each transactional producer has done so far, for a story to copy when it comes to one of its records.

use std::collections::{BTreeMap, VecDeque};

use highwater_history::{ClientId, Entry, Event, FaultId, Interception, NodeId, Partition, Stamp, Value};

use crate::html::words::quoted;

/// How many records of one transaction are kept. Further ones are only counted.
pub const MAX_RECORDS: usize = 2_000;
const MAX_PRODUCERS: usize = 256;
const MAX_RETRIED: usize = 16;

/// A request that a fault kept from its broker until the fault was healed.
#[derive(Clone, Copy)]
pub struct Held {
    pub fault: FaultId,
    pub t: Stamp,
    pub node: NodeId,
    pub released: Option<Stamp>,
}

/// A producer's call to commit or abort.
#[derive(Clone)]
pub struct EndCall {
    pub asked: Stamp,
    pub commit: bool,
    pub held: Option<Held>,
    /// The first error or coordinator move that may have made the producer retry.
    pub retry_cause: Option<(Stamp, String)>,
    pub acknowledged: Option<Stamp>,
}

impl EndCall {
    pub fn follow_release(&mut self, entry: &Entry) {
        if let (Event::Healed { id }, Some(held)) = (&entry.event, &mut self.held)
            && *id == held.fault
        {
            held.released.get_or_insert(entry.t);
        }
    }

    fn may_be_in_flight(&self) -> bool {
        self.held.is_some() || self.retry_cause.is_some()
    }
}

#[derive(Default)]
pub struct Producer {
    /// When its latest transaction began.
    pub began: Stamp,
    pub records: Vec<(Value, Partition, Stamp)>,
    pub sent: u64,
    /// The earlier calls that it may have retried, then its latest call.
    calls: VecDeque<EndCall>,
}

impl Producer {
    /// The calls whose EndTxn request may still be on its way to a coordinator.
    pub fn retried_calls(&self) -> Vec<EndCall> {
        self.calls.iter().filter(|call| call.may_be_in_flight()).cloned().collect()
    }
}

#[derive(Default)]
pub struct Producers(BTreeMap<ClientId, Producer>);

impl Producers {
    pub fn get(&self, client: ClientId) -> Option<&Producer> {
        self.0.get(&client)
    }

    pub fn push(&mut self, entry: &Entry) {
        let t = entry.t;
        match entry.event {
            Event::TxnBegin { client, .. }
                if self.0.len() < MAX_PRODUCERS || self.0.contains_key(&client) =>
            {
                let producer = self.0.entry(client).or_default();
                (producer.began, producer.sent) = (t, 0);
                producer.records.clear();
            }
            Event::Send { client, partition, value, .. } if let Some(producer) = self.0.get_mut(&client) => {
                producer.sent += 1;
                producer
                    .records
                    .extend((producer.records.len() < MAX_RECORDS).then_some((value, partition, t)));
            }
            Event::TxnEnding { client, commit }
                if let Some(Producer { calls, .. }) = self.0.get_mut(&client) =>
            {
                calls.retain(EndCall::may_be_in_flight);
                if calls.len() == MAX_RETRIED {
                    calls.pop_front();
                }
                calls.push_back(EndCall {
                    asked: t,
                    commit,
                    held: None,
                    retry_cause: None,
                    acknowledged: None,
                });
            }
            Event::TxnEnded { client, error: None } if let Some(call) = self.unanswered(client) => {
                call.acknowledged = Some(t);
            }
            Event::ClientError { client, ref error } if let Some(call) = self.unanswered(client) => {
                call.retry_cause.get_or_insert_with(|| (t, quoted(error)));
            }
            Event::Coordinator { node, .. } => {
                let calls = self.0.values_mut().filter_map(|producer| producer.calls.back_mut());
                for call in calls.filter(|call| call.acknowledged.is_none()) {
                    call.retry_cause
                        .get_or_insert_with(|| (t, format!("a coordinator moved to broker {node}")));
                }
            }
            Event::Intercepted { id, node, client: Some(client), ref api, response: false, action }
                if api == "EndTxn"
                    && action == Interception::Hold
                    && let Some(call) = self.unanswered(client) =>
            {
                call.held = Some(Held { fault: id, t, node, released: None });
            }
            Event::Healed { .. } => {
                self.0.values_mut().flat_map(|it| &mut it.calls).for_each(|call| call.follow_release(entry));
            }
            Event::Closed { client, .. } => _ = self.0.remove(&client),
            _ => {}
        }
    }

    fn unanswered(&mut self, client: ClientId) -> Option<&mut EndCall> {
        self.0.get_mut(&client)?.calls.back_mut().filter(|call| call.acknowledged.is_none())
    }
}
