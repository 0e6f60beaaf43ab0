//! OffsetCommit and TxnOffsetCommit.

use highwater_wire::ResponseError::{self, *};
use highwater_wire::protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use highwater_wire::protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use highwater_wire::protocol::messages::{
    GroupId, OffsetCommitRequest, OffsetCommitResponse, TopicName, TxnOffsetCommitRequest,
    TxnOffsetCommitResponse,
};
use highwater_wire::{Response, StrBytes};

use super::super::shard::ShardContext;
use super::offsets::Committed;
use super::{Groups, Phase, records};
use crate::broker::Broker;
use crate::broker::verification::Verified;
use crate::bug::Bug;
use crate::context::{Caller, Context};
use crate::{TopicPartition, api};

/// Kafka's default `offset.metadata.max.bytes`.
const MAX_METADATA_BYTES: usize = 4096;
const FIRST_VERSION_WITH_GROUP_ID_NOT_FOUND: i16 = 9;

/// A commit in either API.
struct Commit {
    group: GroupId,
    member: StrBytes,
    instance: Option<StrBytes>,
    generation: i32,
    /// The producer's id and epoch, if it is part of a transaction.
    producer: Option<(i64, i16, Verified)>,
    offsets: Vec<(TopicPartition, Committed)>,
}

/// Each topic's partitions with their error codes.
type Outcomes = Vec<(TopicName, Vec<(i32, i16)>)>;

// The two APIs have the same fields, in generated types that share no trait.
macro_rules! offsets_of {
    ($request:expr) => {{
        let offsets = $request.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|it| {
                let committed = Committed {
                    topic_id: Default::default(),
                    offset: it.committed_offset,
                    leader_epoch: it.committed_leader_epoch,
                    metadata: it.committed_metadata.clone().unwrap_or_default(),
                    written_at: -1,
                };
                (TopicPartition { topic: topic.name.0.clone(), partition: it.partition_index }, committed)
            })
        });
        offsets.collect()
    }};
}

macro_rules! responder {
    ($response:ident, $topic:ident, $partition:ident) => {
        |outcomes: Outcomes| {
            let partition =
                |(index, code)| $partition::default().with_partition_index(index).with_error_code(code);
            let topics = outcomes.into_iter().map(|(name, partitions)| {
                let partitions = partitions.into_iter().map(partition).collect();
                $topic::default().with_name(name).with_partitions(partitions)
            });
            Response::from($response::default().with_topics(topics.collect()))
        }
    };
}

impl Broker {
    pub(in crate::broker) fn commit_offsets(
        &mut self,
        ctx: &mut Context,
        caller: Caller,
        request: OffsetCommitRequest,
    ) {
        let commit = Commit {
            offsets: offsets_of!(request),
            group: request.group_id,
            member: request.member_id,
            instance: request.group_instance_id,
            generation: request.generation_id_or_member_epoch,
            producer: None,
        };
        let respond =
            responder!(OffsetCommitResponse, OffsetCommitResponseTopic, OffsetCommitResponsePartition);
        self.commit(ctx, caller, commit, respond);
    }

    pub(in crate::broker) fn commit_offsets_in_transaction(
        &mut self,
        ctx: &mut Context,
        caller: Caller,
        request: TxnOffsetCommitRequest,
        verified: Verified,
    ) {
        let commit = Commit {
            offsets: offsets_of!(request),
            group: request.group_id,
            member: request.member_id,
            instance: request.group_instance_id,
            generation: request.generation_id,
            producer: Some((request.producer_id.0, request.producer_epoch, verified)),
        };
        let respond = responder!(
            TxnOffsetCommitResponse,
            TxnOffsetCommitResponseTopic,
            TxnOffsetCommitResponsePartition
        );
        self.commit(ctx, caller, commit, respond);
    }

    fn commit(
        &mut self,
        ctx: &mut Context,
        caller: Caller,
        mut commit: Commit,
        respond: fn(Outcomes) -> Response,
    ) {
        let mut checked: Vec<(TopicPartition, Result<(), ResponseError>)> = Vec::new();
        commit.offsets.retain_mut(|(name, committed)| {
            let outcome = match self.image.key_of(&name.topic, name.partition) {
                None => Err(UnknownTopicOrPartition),
                Some(_) if committed.metadata.len() > MAX_METADATA_BYTES => Err(OffsetMetadataTooLarge),
                Some((topic_id, _)) => {
                    committed.topic_id = topic_id;
                    Ok(())
                }
            };
            checked.push((name.clone(), outcome));
            outcome.is_ok()
        });
        let answer = move |outcome: Result<(), ResponseError>| {
            let topics =
                checked.chunk_by(|(one, _), (other, _)| one.topic == other.topic).map(|partitions| {
                    let codes =
                        partitions.iter().map(|(name, own)| (name.partition, api::code(&own.and(outcome))));
                    (TopicName(partitions[0].0.topic.clone()), codes.collect())
                });
            respond(topics.collect())
        };
        let stored = self.with_groups(ctx, &commit.group, |groups, shard_ctx| {
            groups.check_committer(shard_ctx, &commit, caller.version)?;
            groups.store_offsets(shard_ctx, &commit)?;
            shard_ctx.answer_when_committed(caller, answer.clone());
            Ok(())
        });
        if stored.is_err() {
            ctx.respond(caller, answer(stored));
        }
    }
}

impl Groups {
    fn check_committer(
        &mut self,
        shard_ctx: &ShardContext,
        commit: &Commit,
        version: i16,
    ) -> Result<(), ResponseError> {
        if let Some((id, epoch, verified)) = commit.producer {
            let retriable =
                |error| if error == NotEnoughReplicas { CoordinatorLoadInProgress } else { error };
            verified.admits(shard_ctx.partition, id).map_err(retriable)?;
            if shard_ctx.partition.log.is_fenced(id, epoch) {
                return Err(InvalidProducerEpoch);
            }
        }
        let is_non_member = commit.generation < 0 && commit.member.is_empty() && commit.instance.is_none();
        let Some(group) = self.0.get_mut(&commit.group.0) else {
            let missing = if version >= FIRST_VERSION_WITH_GROUP_ID_NOT_FOUND {
                GroupIdNotFound
            } else {
                IllegalGeneration
            };
            return if commit.generation < 0 { Ok(()) } else { Err(missing) };
        };
        if (commit.generation < 0 && group.phase == Phase::Empty)
            || (is_non_member && commit.producer.is_some())
        {
            return Ok(());
        }
        group.member(&commit.member, &commit.instance, commit.generation)?.renew_session(shard_ctx.ctx);
        let awaits_assignment = matches!(group.phase, Phase::Completing { .. }) && commit.producer.is_none();
        if awaits_assignment { Err(RebalanceInProgress) } else { Ok(()) }
    }

    fn store_offsets(&mut self, shard_ctx: &mut ShardContext, commit: &Commit) -> Result<(), ResponseError> {
        let (mut batch, first_offset) = (shard_ctx.batch(), shard_ctx.partition.log.end_offset());
        if let Some((id, epoch, _)) = commit.producer {
            batch = batch.producer(id, epoch, -1).transactional();
        }
        for (name, committed) in &commit.offsets {
            records::push_offset(&mut batch, &commit.group, name, Some(committed));
        }
        let is_dropped = commit.producer.is_none() && shard_ctx.ctx.has_bug(Bug::DropOffsetCommit);
        if batch.record_count() > 0 && !is_dropped {
            shard_ctx.write(batch)?;
        }
        for ((name, committed), written_at) in commit.offsets.iter().cloned().zip(first_offset..) {
            let offsets = &mut self.get_or_create(&commit.group).offsets;
            offsets.insert(commit.producer.map(|(id, ..)| id), name, Committed { written_at, ..committed });
        }
        Ok(())
    }
}
