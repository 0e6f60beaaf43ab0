//! InitProducerId, AddPartitionsToTxn, AddOffsetsToTxn and EndTxn.

use std::collections::BTreeSet;

use highwater_wire::ResponseError::{self, *};
use highwater_wire::protocol::messages::add_partitions_to_txn_request::{
    AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction,
};
use highwater_wire::protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnResult, AddPartitionsToTxnTopicResult,
};
use highwater_wire::protocol::messages::{
    AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, AddPartitionsToTxnRequest, AddPartitionsToTxnResponse,
    EndTxnRequest, EndTxnResponse, InitProducerIdRequest, InitProducerIdResponse,
};
use highwater_wire::{Response, StrBytes};

use super::super::shard::ShardContext;
use super::super::{OFFSETS_TOPIC, shard_of};
use super::{Phase, Transaction, Transactions};
use crate::broker::Broker;
use crate::broker::forwarder::Forwarder;
use crate::context::{Caller, Context};
use crate::{TopicPartition, api};

/// From this version, AddPartitionsToTxn is for brokers, which here only verify.
const FIRST_VERSION_FOR_BROKERS: i16 = 4;

impl Broker {
    pub(in crate::broker) fn init_transactions(
        &mut self,
        ctx: &mut Context,
        caller: Caller,
        request: InitProducerIdRequest,
    ) {
        let id = request.transactional_id.clone().unwrap_or_default().0;
        let init = |all: &mut Transactions, shard_ctx: &mut ShardContext, forwarder: &mut Forwarder| {
            all.init(shard_ctx, forwarder, &id, &request)
        };
        self.transact(ctx, caller, &id, init, move |outcome| {
            let (producer_id, epoch) = outcome.unwrap_or((-1, -1));
            let response =
                InitProducerIdResponse::default().with_error_code(code(outcome, caller.version < 4));
            response.with_producer_id(producer_id.into()).with_producer_epoch(epoch)
        });
    }

    pub(in crate::broker) fn add_partitions(
        &mut self,
        ctx: &mut Context,
        caller: Caller,
        request: AddPartitionsToTxnRequest,
    ) {
        if caller.version >= FIRST_VERSION_FOR_BROKERS {
            let results = request.transactions.into_iter().map(|claim| self.verify(ctx, claim)).collect();
            return ctx
                .respond(caller, AddPartitionsToTxnResponse::default().with_results_by_transaction(results));
        }
        let (id, topics) = (request.v3_and_below_transactional_id.0, request.v3_and_below_topics);
        let producer = (request.v3_and_below_producer_id.0, request.v3_and_below_producer_epoch);
        let names: Vec<_> = names(&topics).collect();
        let unknown: Vec<_> =
            names.iter().filter(|it| self.image.key_of(&it.topic, it.partition).is_none()).cloned().collect();
        let all_exist = unknown.is_empty();
        let answer = move |outcome: Result<(), ResponseError>| {
            let code_of = |name| {
                if unknown.contains(&name) {
                    UnknownTopicOrPartition.code()
                } else {
                    code(outcome, caller.version < 2)
                }
            };
            AddPartitionsToTxnResponse::default()
                .with_results_by_topic_v3_and_below(results(&topics, code_of))
        };
        if !all_exist {
            return ctx.respond(caller, answer(Err(OperationNotAttempted)));
        }
        self.transact(ctx, caller, &id, |all, shard_ctx, _| all.add(shard_ctx, &id, producer, names), answer);
    }

    pub(in crate::broker) fn add_offsets(
        &mut self,
        ctx: &mut Context,
        caller: Caller,
        request: AddOffsetsToTxnRequest,
    ) {
        let (id, producer) = (&request.transactional_id.0, (request.producer_id.0, request.producer_epoch));
        let add = |all: &mut Transactions, shard_ctx: &mut ShardContext, forwarder: &mut Forwarder| {
            let Some((_, partition)) = shard_of(shard_ctx.image, OFFSETS_TOPIC, &request.group_id) else {
                forwarder.auto_create(shard_ctx.ctx, StrBytes::from(OFFSETS_TOPIC).into());
                return Err(CoordinatorLoadInProgress);
            };
            all.add(shard_ctx, id, producer, vec![TopicPartition { topic: OFFSETS_TOPIC.into(), partition }])
        };
        self.transact(ctx, caller, id, add, move |outcome| {
            AddOffsetsToTxnResponse::default().with_error_code(code(outcome, caller.version < 2))
        });
    }

    pub(in crate::broker) fn end_transaction(
        &mut self,
        ctx: &mut Context,
        caller: Caller,
        request: EndTxnRequest,
    ) {
        let (id, commit) = (&request.transactional_id.0, request.committed);
        let end = |all: &mut Transactions, shard_ctx: &mut ShardContext, _: &mut Forwarder| {
            let transaction = all.of_producer(id, request.producer_id.0, request.producer_epoch)?;
            match transaction.phase {
                Phase::Open => {
                    all.store(shard_ctx, id, Transaction { phase: Phase::Ending { commit }, ..transaction })
                }
                phase if phase == (Phase::Ended { commit }) => Ok(()),
                phase if phase == (Phase::Ending { commit }) => Err(ConcurrentTransactions),
                _ => Err(InvalidTxnState),
            }
        };
        self.transact(ctx, caller, id, end, move |outcome| {
            EndTxnResponse::default().with_error_code(code(outcome, caller.version < 2))
        });
    }

    fn verify(
        &mut self,
        ctx: &mut Context,
        claim: AddPartitionsToTxnTransaction,
    ) -> AddPartitionsToTxnResult {
        let id = claim.transactional_id;
        let shard = self.coordinators.transactions.open(ctx, &self.image, &mut self.replicas, &id);
        let transaction =
            shard.and_then(|(all, _)| all.of_producer(&id, claim.producer_id.0, claim.producer_epoch));
        let code_of = |name| match &transaction {
            _ if !claim.verify_only => UnsupportedVersion.code(),
            Err(error) => error.code(),
            Ok(Transaction { phase: Phase::Ending { .. }, .. }) => ConcurrentTransactions.code(),
            Ok(transaction) if transaction.partitions.contains(&name) => 0,
            Ok(_) => InvalidTxnState.code(),
        };
        AddPartitionsToTxnResult::default()
            .with_topic_results(results(&claim.topics, code_of))
            .with_transactional_id(id)
    }

    /// A refusal goes out at once, and a success when it is committed.
    fn transact<T: 'static, R: Into<Response>>(
        &mut self,
        ctx: &mut Context,
        caller: Caller,
        id: &str,
        work: impl FnOnce(&mut Transactions, &mut ShardContext, &mut Forwarder) -> Result<T, ResponseError>,
        answer: impl FnOnce(Result<T, ResponseError>) -> R + 'static,
    ) {
        let shard = self.coordinators.transactions.open(ctx, &self.image, &mut self.replicas, id);
        let shard = if id.is_empty() { Err(InvalidRequest) } else { shard };
        match shard
            .and_then(|(all, mut shard_ctx)| Ok((work(all, &mut shard_ctx, &mut self.forwarder)?, shard_ctx)))
        {
            Ok((done, mut shard_ctx)) => {
                shard_ctx.answer_when_committed(caller, |committed| answer(committed.map(|()| done)))
            }
            Err(error) => ctx.respond(caller, answer(Err(error))),
        }
    }
}

impl Transactions {
    fn init(
        &mut self,
        shard_ctx: &mut ShardContext,
        forwarder: &mut Forwarder,
        id: &StrBytes,
        request: &InitProducerIdRequest,
    ) -> Result<(i64, i16), ResponseError> {
        let timeout_ms = request.transaction_timeout_ms;
        if !(1..=shard_ctx.ctx.config.number("transaction.max.timeout.ms")).contains(&timeout_ms.into()) {
            return Err(InvalidTransactionTimeout);
        }
        // A producer that is already running says who it is, and may only renew its own epoch.
        let claimed = Some((request.producer_id.0, request.producer_epoch)).filter(|(id, _)| *id >= 0);
        let previous_epoch = claimed.map_or(-1, |(_, epoch)| epoch);
        let known = self.by_id.get(id);
        let is_repeated = known.is_some_and(|it| claimed == Some((it.producer_id, it.previous_epoch)));
        let (producer_id, epoch) = match known {
            Some(it)
                if !is_repeated && claimed.is_some_and(|claimed| claimed != (it.producer_id, it.epoch)) =>
            {
                return Err(ProducerFenced);
            }
            Some(Transaction { phase: Phase::Ending { .. }, .. }) => return Err(ConcurrentTransactions),
            Some(it) if is_repeated => return Ok((it.producer_id, it.epoch)),
            Some(Transaction { phase: Phase::Open, .. }) => {
                return self.abort_and_fence(shard_ctx, id, previous_epoch).and(Err(ConcurrentTransactions));
            }
            // The last epoch is kept for fencing.
            Some(it) if it.epoch < i16::MAX - 1 => (it.producer_id, it.epoch + 1),
            _ => (forwarder.take_producer_id(shard_ctx.ctx).ok_or(CoordinatorLoadInProgress)?, 0),
        };
        let (phase, partitions) = (Phase::Empty, BTreeSet::new());
        let fresh = Transaction {
            producer_id,
            epoch,
            previous_epoch,
            timeout_ms,
            phase,
            began_ms: -1,
            partitions,
            stored_below: -1,
            is_inherited: false,
        };
        self.store(shard_ctx, id, fresh).map(|()| (producer_id, epoch))
    }

    fn add(
        &mut self,
        shard_ctx: &mut ShardContext,
        id: &StrBytes,
        (producer_id, epoch): (i64, i16),
        names: Vec<TopicPartition>,
    ) -> Result<(), ResponseError> {
        let mut transaction = self.of_producer(id, producer_id, epoch)?;
        match transaction.phase {
            Phase::Ending { .. } => return Err(ConcurrentTransactions),
            Phase::Open if names.iter().all(|name| transaction.partitions.contains(name)) => return Ok(()),
            Phase::Open => {}
            Phase::Empty | Phase::Ended { .. } => {
                (transaction.phase, transaction.began_ms) = (Phase::Open, shard_ctx.ctx.now_ms())
            }
        }
        transaction.partitions.extend(names);
        self.store(shard_ctx, id, transaction)
    }
}

/// Old clients expect INVALID_PRODUCER_EPOCH in place of PRODUCER_FENCED.
fn code<T>(outcome: Result<T, ResponseError>, is_old: bool) -> i16 {
    api::code(
        &outcome
            .map_err(|error| if is_old && error == ProducerFenced { InvalidProducerEpoch } else { error }),
    )
}

fn names(topics: &[AddPartitionsToTxnTopic]) -> impl Iterator<Item = TopicPartition> {
    topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|&partition| TopicPartition { topic: topic.name.0.clone(), partition })
    })
}

fn results(
    topics: &[AddPartitionsToTxnTopic],
    code_of: impl Fn(TopicPartition) -> i16,
) -> Vec<AddPartitionsToTxnTopicResult> {
    let result = |name: TopicPartition| {
        AddPartitionsToTxnPartitionResult::default()
            .with_partition_index(name.partition)
            .with_partition_error_code(code_of(name))
    };
    let topic_result = |topic: &AddPartitionsToTxnTopic| {
        let results = names(std::slice::from_ref(topic)).map(result).collect();
        AddPartitionsToTxnTopicResult::default()
            .with_name(topic.name.clone())
            .with_results_by_partition(results)
    };
    topics.iter().map(topic_result).collect()
}
