//! Before a write opens a transaction in a partition, its leader asks the coordinator whether the partition is in
//! that transaction (KIP-890). Otherwise a late write could open one that nobody will ever end.

use std::collections::VecDeque;

use highwater_wire::ResponseError::{self, *};
use highwater_wire::batch::borrowed_batches;
use highwater_wire::protocol::messages::add_partitions_to_txn_request::{
    AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction,
};
use highwater_wire::protocol::messages::{
    AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, ProduceRequest, TopicName, TransactionalId,
};
use highwater_wire::{Request, StrBytes};

use super::Broker;
use super::coordinator::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC, shard_of};
use super::inter_broker_sender::InterBrokerSender;
use super::partition::Partition;
use super::produce::FIRST_VERSION_WITH_TOPIC_IDS;
use crate::Time;
use crate::context::{Caller, Context};
use crate::image::PartitionKey;

const VERSION: i16 = 4;

/// What the coordinator said, if it was asked.
#[derive(Clone, Copy)]
pub(super) struct Verified(Option<Result<(), ResponseError>>);

impl Verified {
    /// A coordinator that cannot be reached gives `NotEnoughReplicas`, which every producer retries.
    pub fn admits(self, partition: &Partition, producer_id: i64) -> Result<(), ResponseError> {
        let is_open = || partition.log.transactions.is_open(producer_id);
        self.0.unwrap_or_else(|| if is_open() { Ok(()) } else { Err(InvalidTxnState) })
    }
}

pub(super) struct Verifier {
    pub sender: InterBrokerSender<Waiting>,
    queue: VecDeque<Waiting>,
}

pub(super) struct Waiting {
    caller: Caller,
    request: Request,
    claim: Claim,
    expires: Time,
}

/// A producer's claim that these partitions are in its transaction.
struct Claim {
    id: TransactionalId,
    producer_id: i64,
    epoch: i16,
    /// Each with its leader epoch and log end when the write came.
    partitions: Vec<(PartitionKey, i32, i64)>,
}

impl Verifier {
    pub fn new() -> Self {
        Self { sender: InterBrokerSender::new("txn-verifier"), queue: VecDeque::new() }
    }

    pub fn deadline(&self, now: Time) -> Option<Time> {
        self.queue.iter().map(|waiting| waiting.expires).chain(self.sender.deadline(now)).min()
    }
}

impl Broker {
    /// Takes a Produce or a TxnOffsetCommit.
    pub(super) fn write_when_verified(&mut self, ctx: &mut Context, caller: Caller, request: Request) {
        let Some(claim) = self.claim_of(&request, caller.version) else {
            return self.write(ctx, caller, request, Verified(None));
        };
        if !ctx.config.flag("transaction.partition.verification.enable") {
            return self.write(ctx, caller, request, Verified(Some(Ok(()))));
        }
        let expires = ctx.after(ctx.config.millis("replica.socket.timeout.ms"));
        self.verifier.queue.push_back(Waiting { caller, request, claim, expires });
    }

    pub(super) fn advance_verifications(&mut self, ctx: &mut Context) {
        while let Some((_, waiting, answer)) = self.verifier.sender.poll(ctx) {
            let verdict = verdict(answer).and_then(|()| self.check_still_holds(&waiting.claim));
            self.write(ctx, waiting.caller, waiting.request, Verified(Some(verdict)));
        }
        for waiting in std::mem::take(&mut self.verifier.queue) {
            let shard = shard_of(&self.image, TRANSACTIONS_TOPIC, &waiting.claim.id);
            let coordinator = shard.and_then(|key| self.image.partition(key)).map(|state| state.leader);
            match coordinator.filter(|broker| self.verifier.sender.can_send(ctx, &self.image, *broker)) {
                Some(broker) => {
                    let verify_request = (VERSION, self.verify_request(&waiting.claim).into());
                    self.verifier.sender.send(ctx, &self.image, broker, verify_request, waiting);
                }
                None if waiting.expires > ctx.now => self.verifier.queue.push_back(waiting),
                None => {
                    self.write(ctx, waiting.caller, waiting.request, Verified(Some(Err(NotEnoughReplicas))))
                }
            }
        }
    }

    fn write(&mut self, ctx: &mut Context, caller: Caller, request: Request, verified: Verified) {
        match request {
            Request::Produce(request) => self.produce(ctx, caller, request, verified),
            Request::TxnOffsetCommit(request) => {
                self.commit_offsets_in_transaction(ctx, caller, request, verified)
            }
            other => crate::api::refuse(ctx, caller, &other),
        }
    }

    /// None unless the request would open a transaction in a partition that this broker leads.
    fn claim_of(&self, request: &Request, version: i16) -> Option<Claim> {
        let (id, (producer_id, epoch), keys) = match request {
            Request::Produce(request) => {
                let id = request.transactional_id.as_ref()?;
                let (keys, producers): (Vec<_>, Vec<_>) =
                    self.transactional_batches(request, version).unzip();
                (id, *producers.first()?, keys)
            }
            Request::TxnOffsetCommit(request) => {
                let key = shard_of(&self.image, OFFSETS_TOPIC, &request.group_id)?;
                (&request.transactional_id, (request.producer_id.0, request.producer_epoch), vec![key])
            }
            _ => return None,
        };
        let here = keys.into_iter().filter_map(|key| Some((key, self.replicas.partitions.get(&key)?)));
        let led: Vec<_> = here.filter(|(_, partition)| partition.leadership.is_some()).collect();
        let partitions =
            led.iter().map(|(key, it)| (*key, it.state.leader_epoch, it.log.end_offset())).collect();
        let opens = led.iter().any(|(_, partition)| !partition.log.transactions.is_open(producer_id));
        opens.then(|| Claim { id: id.clone(), producer_id, epoch, partitions })
    }

    fn transactional_batches<'a>(
        &'a self,
        request: &'a ProduceRequest,
        version: i16,
    ) -> impl Iterator<Item = (PartitionKey, (i64, i16))> {
        request.topic_data.iter().flat_map(move |topic| {
            let named = || self.image.topic_named(&topic.name).map(|(id, _)| id);
            let id = if version < FIRST_VERSION_WITH_TOPIC_IDS { named() } else { Some(topic.topic_id) };
            topic.partition_data.iter().filter_map(move |data| {
                let batch = borrowed_batches(data.records.as_ref()?).next()?.ok()?;
                let producer = (batch.producer_id(), batch.producer_epoch());
                batch.is_transactional().then_some(((id?, data.index), producer))
            })
        })
    }

    fn verify_request(&self, claim: &Claim) -> AddPartitionsToTxnRequest {
        let topics = claim.partitions.iter().map(|((topic, index), ..)| {
            let name =
                self.image.topics.get(topic).map_or_else(StrBytes::default, |topic| topic.name.clone());
            AddPartitionsToTxnTopic::default().with_name(TopicName(name)).with_partitions(vec![*index])
        });
        let transaction = AddPartitionsToTxnTransaction::default()
            .with_transactional_id(claim.id.clone())
            .with_producer_id(claim.producer_id.into())
            .with_producer_epoch(claim.epoch)
            .with_verify_only(true)
            .with_topics(topics.collect());
        AddPartitionsToTxnRequest::default().with_transactions(vec![transaction])
    }

    /// The transaction may have ended while the coordinator's response was in flight.
    fn check_still_holds(&self, claim: &Claim) -> Result<(), ResponseError> {
        claim.partitions.iter().try_for_each(|(key, leader_epoch, end_offset)| {
            let partition =
                self.replicas.partitions.get(key).filter(|it| it.state.leader_epoch == *leader_epoch);
            let marker = partition.ok_or(NotEnoughReplicas)?.log.transactions.last_marker(claim.producer_id);
            if marker.is_some_and(|(offset, _)| offset >= *end_offset) {
                Err(InvalidTxnState)
            } else {
                Ok(())
            }
        })
    }
}

fn verdict(answer: Option<AddPartitionsToTxnResponse>) -> Result<(), ResponseError> {
    let transactions = answer.ok_or(NotEnoughReplicas)?.results_by_transaction;
    let topics = transactions.iter().flat_map(|transaction| &transaction.topic_results);
    let mut results = topics.flat_map(|topic| &topic.results_by_partition);
    match results.find_map(|result| ResponseError::try_from_code(result.partition_error_code)) {
        None => Ok(()),
        Some(ProducerFenced) => Err(InvalidProducerEpoch),
        Some(error @ (InvalidTxnState | InvalidProducerIdMapping)) => Err(error),
        Some(_) => Err(NotEnoughReplicas),
    }
}
