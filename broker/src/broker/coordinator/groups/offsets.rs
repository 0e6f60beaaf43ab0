//! OffsetCommit, TxnOffsetCommit and OffsetFetch.

use std::collections::BTreeMap;

use highwater_wire::Response;
use highwater_wire::ResponseError::{self, *};
use highwater_wire::StrBytes;
use highwater_wire::batch::Marker;
use highwater_wire::protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use highwater_wire::protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};
use highwater_wire::protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use highwater_wire::protocol::messages::{
    GroupId, OffsetCommitRequest, OffsetCommitResponse, OffsetFetchRequest, OffsetFetchResponse, TopicName,
    TxnOffsetCommitRequest, TxnOffsetCommitResponse,
};

use super::super::shard::Desk;
use super::{Groups, Phase, records};
use crate::broker::Broker;
use crate::broker::verification::Verified;
use crate::bug::Bug;
use crate::context::{Caller, Context};
use crate::{TopicPartition, api};

/// Kafka's default `offset.metadata.max.bytes`.
const MAX_METADATA_BYTES: usize = 4096;
const FIRST_VERSION_WITH_MANY_GROUPS: i16 = 8;
const FIRST_VERSION_TO_MISS_A_GROUP: i16 = 9;

#[derive(Clone)]
pub(super) struct Committed {
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: StrBytes,
    /// Its own offset in the coordinator's log.
    pub written_at: i64,
}

/// One group's.
#[derive(Default)]
pub(super) struct Offsets {
    stable: BTreeMap<TopicPartition, Committed>,
    /// By the producer whose transaction they wait for.
    pending: BTreeMap<i64, BTreeMap<TopicPartition, Committed>>,
}

impl Offsets {
    pub fn names(&self) -> impl Iterator<Item = &TopicPartition> {
        self.stable.keys()
    }

    pub fn insert(&mut self, producer: Option<i64>, name: TopicPartition, committed: Committed) {
        producer.map_or(&mut self.stable, |id| self.pending.entry(id).or_default()).insert(name, committed);
    }

    /// What was written later wins, whichever transaction ends first.
    pub fn end_transaction(&mut self, marker: Marker) {
        for (name, committed) in
            self.pending.remove(&marker.producer_id).filter(|_| marker.commit).unwrap_or_default()
        {
            if self.stable.get(&name).is_none_or(|other| other.written_at < committed.written_at) {
                self.stable.insert(name, committed);
            }
        }
    }

    fn describe(&self, name: &TopicPartition, require_stable: bool) -> OffsetFetchResponsePartitions {
        let answer = OffsetFetchResponsePartitions::default()
            .with_partition_index(name.partition)
            .with_committed_offset(-1);
        match self.stable.get(name) {
            _ if require_stable && self.pending.values().any(|offsets| offsets.contains_key(name)) => {
                answer.with_error_code(UnstableOffsetCommit.code())
            }
            Some(committed) => answer
                .with_committed_offset(committed.offset)
                .with_committed_leader_epoch(committed.leader_epoch)
                .with_metadata(Some(committed.metadata.clone())),
            None => answer,
        }
    }
}

/// A commit in either API.
struct Commit {
    group: GroupId,
    member: StrBytes,
    generation: i32,
    /// The producer's id and epoch, if it is part of a transaction.
    producer: Option<(i64, i16, Verified)>,
    offsets: Vec<(TopicPartition, Committed)>,
}

/// Each topic's partitions with their error codes.
type Outcomes = Vec<(TopicName, Vec<(i32, i16)>)>;

fn entry(
    topic: &TopicName,
    partition: i32,
    offset: i64,
    leader_epoch: i32,
    metadata: &Option<StrBytes>,
) -> (TopicPartition, Committed) {
    let metadata = metadata.clone().unwrap_or_default();
    (
        TopicPartition { topic: topic.0.clone(), partition },
        Committed { offset, leader_epoch, metadata, written_at: -1 },
    )
}

impl Broker {
    pub(in crate::broker) fn commit_offsets(
        &mut self,
        ctx: &mut Context,
        caller: Caller,
        request: OffsetCommitRequest,
    ) {
        let offsets = request.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|it| {
                entry(
                    &topic.name,
                    it.partition_index,
                    it.committed_offset,
                    it.committed_leader_epoch,
                    &it.committed_metadata,
                )
            })
        });
        let (offsets, generation) = (offsets.collect(), request.generation_id_or_member_epoch);
        let commit = Commit {
            group: request.group_id,
            member: request.member_id,
            generation,
            producer: None,
            offsets,
        };
        self.commit(ctx, caller, commit, |outcomes| {
            let partition = |(index, code)| {
                OffsetCommitResponsePartition::default().with_partition_index(index).with_error_code(code)
            };
            let topics = outcomes.into_iter().map(|(name, partitions)| {
                OffsetCommitResponseTopic::default()
                    .with_name(name)
                    .with_partitions(partitions.into_iter().map(partition).collect())
            });
            OffsetCommitResponse::default().with_topics(topics.collect()).into()
        });
    }

    pub(in crate::broker) fn commit_offsets_in_transaction(
        &mut self,
        ctx: &mut Context,
        caller: Caller,
        request: TxnOffsetCommitRequest,
        verified: Verified,
    ) {
        let offsets = request.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|it| {
                entry(
                    &topic.name,
                    it.partition_index,
                    it.committed_offset,
                    it.committed_leader_epoch,
                    &it.committed_metadata,
                )
            })
        });
        let commit = Commit {
            offsets: offsets.collect(),
            group: request.group_id,
            member: request.member_id,
            generation: request.generation_id,
            producer: Some((request.producer_id.0, request.producer_epoch, verified)),
        };
        self.commit(ctx, caller, commit, |outcomes| {
            let partition = |(index, code)| {
                TxnOffsetCommitResponsePartition::default().with_partition_index(index).with_error_code(code)
            };
            let topics = outcomes.into_iter().map(|(name, partitions)| {
                TxnOffsetCommitResponseTopic::default()
                    .with_name(name)
                    .with_partitions(partitions.into_iter().map(partition).collect())
            });
            TxnOffsetCommitResponse::default().with_topics(topics.collect()).into()
        });
    }

    fn commit(
        &mut self,
        ctx: &mut Context,
        caller: Caller,
        mut commit: Commit,
        respond: fn(Outcomes) -> Response,
    ) {
        let mut checked: Vec<(TopicPartition, Result<(), ResponseError>)> = Vec::new();
        commit.offsets.retain(|(name, committed)| {
            let outcome = match self.image.key_of(&name.topic, name.partition) {
                None => Err(UnknownTopicOrPartition),
                Some(_) if committed.metadata.len() > MAX_METADATA_BYTES => Err(OffsetMetadataTooLarge),
                Some(_) => Ok(()),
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
        let stored = self.with_groups(ctx, &commit.group, |groups, desk| {
            groups.check_committer(desk, &commit, caller.version)?;
            groups.store_offsets(desk, &commit)?;
            desk.answer_when_committed(caller, answer.clone());
            Ok(())
        });
        if stored.is_err() {
            ctx.respond(caller, answer(stored));
        }
    }

    pub(in crate::broker) fn fetch_offsets(
        &mut self,
        ctx: &mut Context,
        caller: Caller,
        request: OffsetFetchRequest,
    ) {
        let mut wanted: Vec<(GroupId, Option<Vec<_>>)> = Vec::new();
        if caller.version < FIRST_VERSION_WITH_MANY_GROUPS {
            let topics = request
                .topics
                .map(|topics| topics.into_iter().map(|it| (it.name, it.partition_indexes)).collect());
            wanted.push((request.group_id, topics));
        }
        for group in request.groups {
            let topics = group
                .topics
                .map(|topics| topics.into_iter().map(|it| (it.name, it.partition_indexes)).collect());
            wanted.push((group.group_id, topics));
        }
        let describe = |(id, topics): &(GroupId, Option<Vec<_>>)| {
            let found = self.with_groups(ctx, id, |groups, _| {
                Ok(groups.describe_offsets(id, topics.clone(), request.require_stable))
            });
            let group = OffsetFetchResponseGroup::default()
                .with_group_id(id.clone())
                .with_error_code(api::code(&found));
            // Before version 2 only partitions can carry an error, so they are listed even then.
            let unknown = || {
                Groups(BTreeMap::new()).describe_offsets(
                    id,
                    topics.clone().filter(|_| caller.version < 2),
                    false,
                )
            };
            group.with_topics(found.unwrap_or_else(|_| unknown()))
        };
        let groups: Vec<_> = wanted.iter().map(describe).collect();
        let answer = move |outcome| fetch_response(groups, outcome, caller.version);
        let first = wanted.first().map_or("", |(id, _)| id.as_str());
        match self.coordinators.groups.open(ctx, &self.image, &mut self.replicas, first) {
            Ok((_, mut desk)) => desk.answer_when_committed(caller, answer),
            Err(_) => ctx.respond(caller, answer(Ok(()))),
        }
    }
}

impl Groups {
    fn check_committer(&mut self, desk: &Desk, commit: &Commit, version: i16) -> Result<(), ResponseError> {
        if let Some((id, epoch, verified)) = commit.producer {
            let retriable =
                |error| if error == NotEnoughReplicas { CoordinatorLoadInProgress } else { error };
            verified.admits(desk.partition, id).map_err(retriable)?;
            if desk.partition.log.is_fenced(id, epoch) {
                return Err(InvalidProducerEpoch);
            }
        }
        let is_outsider = commit.generation < 0 && commit.member.is_empty();
        let Some(group) = self.0.get_mut(&commit.group.0) else {
            let missing =
                if version >= FIRST_VERSION_TO_MISS_A_GROUP { GroupIdNotFound } else { IllegalGeneration };
            return if commit.generation < 0 { Ok(()) } else { Err(missing) };
        };
        if (commit.generation < 0 && group.phase == Phase::Empty)
            || (is_outsider && commit.producer.is_some())
        {
            return Ok(());
        }
        group.member(&commit.member, commit.generation)?.heard(desk.ctx);
        let awaits_assignment = matches!(group.phase, Phase::Completing { .. }) && commit.producer.is_none();
        if awaits_assignment { Err(RebalanceInProgress) } else { Ok(()) }
    }

    fn store_offsets(&mut self, desk: &mut Desk, commit: &Commit) -> Result<(), ResponseError> {
        let (mut batch, first_offset) = (desk.batch(), desk.partition.log.end_offset());
        if let Some((id, epoch, _)) = commit.producer {
            batch = batch.producer(id, epoch, -1).transactional();
        }
        for (name, committed) in &commit.offsets {
            records::push_offset(&mut batch, &commit.group, name, Some(committed));
        }
        let is_dropped = commit.producer.is_none() && desk.ctx.has_bug(Bug::DropOffsetCommit);
        if batch.record_count() > 0 && !is_dropped {
            desk.write(batch)?;
        }
        for ((name, committed), written_at) in commit.offsets.iter().cloned().zip(first_offset..) {
            let offsets = &mut self.get_or_create(&commit.group).offsets;
            offsets.insert(commit.producer.map(|(id, ..)| id), name, Committed { written_at, ..committed });
        }
        Ok(())
    }

    /// With no topics, those of all.
    fn describe_offsets(
        &self,
        id: &GroupId,
        topics: Option<Vec<(TopicName, Vec<i32>)>>,
        require_stable: bool,
    ) -> Vec<OffsetFetchResponseTopics> {
        let none = Offsets::default();
        let offsets = self.0.get(&id.0).map_or(&none, |group| &group.offsets);
        let all = || {
            let names: Vec<_> = offsets.names().collect();
            let topics = names.chunk_by(|one, other| one.topic == other.topic);
            topics
                .map(|names| {
                    (TopicName(names[0].topic.clone()), names.iter().map(|name| name.partition).collect())
                })
                .collect()
        };
        let describe = |(topic, partitions): (TopicName, Vec<i32>)| {
            let name = |partition| TopicPartition { topic: topic.0.clone(), partition };
            let partitions =
                partitions.into_iter().map(|index| offsets.describe(&name(index), require_stable)).collect();
            OffsetFetchResponseTopics::default().with_name(topic).with_partitions(partitions)
        };
        topics.unwrap_or_else(all).into_iter().map(describe).collect()
    }
}

fn fetch_response(
    mut groups: Vec<OffsetFetchResponseGroup>,
    outcome: Result<(), ResponseError>,
    version: i16,
) -> OffsetFetchResponse {
    for group in groups.iter_mut().filter(|_| outcome.is_err()) {
        group.error_code = api::code(&outcome);
        group.topics.retain(|_| version < 2);
    }
    if version >= FIRST_VERSION_WITH_MANY_GROUPS {
        return OffsetFetchResponse::default().with_groups(groups);
    }
    let group = groups.pop().unwrap_or_default();
    let older = |it: OffsetFetchResponsePartitions| {
        OffsetFetchResponsePartition::default()
            .with_partition_index(it.partition_index)
            .with_committed_offset(it.committed_offset)
            .with_committed_leader_epoch(it.committed_leader_epoch)
            .with_metadata(it.metadata)
            .with_error_code(if group.error_code == 0 { it.error_code } else { group.error_code })
    };
    let topics = group.topics.into_iter().map(|topic| {
        OffsetFetchResponseTopic::default()
            .with_name(topic.name)
            .with_partitions(topic.partitions.into_iter().map(older).collect())
    });
    OffsetFetchResponse::default().with_topics(topics.collect()).with_error_code(if version < 2 {
        0
    } else {
        group.error_code
    })
}
