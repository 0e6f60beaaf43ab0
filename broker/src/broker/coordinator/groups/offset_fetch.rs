//! OffsetFetch.

use highwater_wire::ResponseError::{self, *};
use highwater_wire::protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};
use highwater_wire::protocol::messages::{GroupId, OffsetFetchRequest, OffsetFetchResponse, TopicName};

use super::offsets::Offsets;
use crate::broker::Broker;
use crate::context::{Caller, Context};
use crate::{TopicPartition, api};

/// Before this version only partitions can carry an error, so they are listed even if the group has one.
const FIRST_VERSION_WITH_GROUP_ERRORS: i16 = 2;
const FIRST_VERSION_WITH_MANY_GROUPS: i16 = 8;

/// Topics with their partitions. None means every partition that has an offset.
type Wanted = Option<Vec<(TopicName, Vec<i32>)>>;

impl Broker {
    pub(in crate::broker) fn fetch_offsets(
        &mut self,
        ctx: &mut Context,
        caller: Caller,
        request: OffsetFetchRequest,
    ) {
        let (require_stable, none) = (request.require_stable, Offsets::default());
        let wanted = wanted_groups(request, caller.version);
        let describe = |(id, topics): &(GroupId, Wanted)| {
            let found = self.with_groups(ctx, id, |groups, _| {
                let offsets = groups.0.get(&id.0).map_or(&none, |group| &group.offsets);
                Ok(describe_topics(offsets, topics.clone(), require_stable))
            });
            let listed_anyway =
                || topics.clone().filter(|_| caller.version < FIRST_VERSION_WITH_GROUP_ERRORS);
            OffsetFetchResponseGroup::default()
                .with_group_id(id.clone())
                .with_error_code(api::code(&found))
                .with_topics(found.unwrap_or_else(|_| describe_topics(&none, listed_anyway(), false)))
        };
        let groups: Vec<_> = wanted.iter().map(describe).collect();
        let answer = move |outcomes| response(groups, outcomes, caller.version);
        let ids = wanted.iter().map(|(id, _)| id.as_str());
        self.coordinators.groups.answer_when_all_committed(
            ctx,
            &self.image,
            &mut self.replicas,
            caller,
            ids,
            answer,
        );
    }
}

fn wanted_groups(request: OffsetFetchRequest, version: i16) -> Vec<(GroupId, Wanted)> {
    // Each form has generated types of its own.
    macro_rules! wanted_of {
        ($group:expr) => {{
            let topics = $group.topics.map(|all| all.into_iter().map(|it| (it.name, it.partition_indexes)));
            ($group.group_id, topics.map(Iterator::collect))
        }};
    }
    if version < FIRST_VERSION_WITH_MANY_GROUPS {
        vec![wanted_of!(request)]
    } else {
        request.groups.into_iter().map(|group| wanted_of!(group)).collect()
    }
}

fn describe_topics(
    offsets: &Offsets,
    topics: Wanted,
    require_stable: bool,
) -> Vec<OffsetFetchResponseTopics> {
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
        let partitions = partitions
            .into_iter()
            .map(|index| describe_partition(offsets, &name(index), require_stable))
            .collect();
        OffsetFetchResponseTopics::default().with_name(topic).with_partitions(partitions)
    };
    topics.unwrap_or_else(all).into_iter().map(describe).collect()
}

fn describe_partition(
    offsets: &Offsets,
    name: &TopicPartition,
    require_stable: bool,
) -> OffsetFetchResponsePartitions {
    let answer = OffsetFetchResponsePartitions::default()
        .with_partition_index(name.partition)
        .with_committed_offset(-1);
    match offsets.get(name) {
        _ if require_stable && offsets.is_pending(name) => {
            answer.with_error_code(UnstableOffsetCommit.code())
        }
        Some(committed) => answer
            .with_committed_offset(committed.offset)
            .with_committed_leader_epoch(committed.leader_epoch)
            .with_metadata(Some(committed.metadata.clone())),
        None => answer,
    }
}

fn response(
    mut groups: Vec<OffsetFetchResponseGroup>,
    outcomes: Vec<Result<(), ResponseError>>,
    version: i16,
) -> OffsetFetchResponse {
    for (group, outcome) in groups.iter_mut().zip(outcomes).filter(|(_, outcome)| outcome.is_err()) {
        group.error_code = api::code(&outcome);
        group.topics.retain(|_| version < FIRST_VERSION_WITH_GROUP_ERRORS);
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
    let error_code = if version < FIRST_VERSION_WITH_GROUP_ERRORS { 0 } else { group.error_code };
    OffsetFetchResponse::default().with_topics(topics.collect()).with_error_code(error_code)
}
