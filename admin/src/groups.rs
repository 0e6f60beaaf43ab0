//! Requests about coordinators and groups.

use highwater_history::{Coordinated, NodeId, Offset};
use highwater_interfaces::{Offsets, Topics};
use highwater_wire::protocol::messages::describe_share_group_offsets_request::*;
use highwater_wire::protocol::messages::offset_commit_request::*;
use highwater_wire::protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use highwater_wire::protocol::messages::*;

use crate::error::first_ok;
use crate::{AdminClient, Result, check, text};

impl AdminClient<'_> {
    /// The first such request makes Kafka create the coordinator's internal topic.
    pub async fn find_coordinator(self, of: Coordinated, key: &str) -> Result<NodeId> {
        let (key_type, oldest) = match of {
            Coordinated::Groups => (0, 0),
            Coordinated::Transactions => (1, 1),
            Coordinated::Shares => (2, 6),
            Coordinated::RemoteSegments => return Err(crate::Error::NoResult(ApiKey::FindCoordinator)),
        };
        let api = ApiKey::FindCoordinator;
        let request = FindCoordinatorRequest::default().with_key_type(key_type);
        // From v4 on, the request and its answer hold lists.
        let version = self.negotiate(api, oldest..=6).await?;
        if version < 4 {
            let answer = self.send(version..=version, request.with_key(text(key))).await?;
            return check(api, answer.error_code).map(|()| answer.node_id.0);
        }
        let answer = self.send(version..=version, request.with_coordinator_keys(vec![text(key)])).await?;
        Ok(first_ok(api, answer.coordinators, |it| it.error_code)?.node_id.0)
    }

    /// Kafka 3.7 to 3.9 offer v0 of its heartbeat, but refuse it unless a preview is turned on.
    pub async fn has_kip_848(self) -> Result<bool> {
        let (api, offered) = (ApiKey::ConsumerGroupHeartbeat, self.api_versions().await?.api_keys);
        if !offered.iter().any(|it| it.api_key == api as i16 && it.max_version >= 1) {
            return Ok(false);
        }
        // A cluster that was formatted at an older level offers the request, and refuses it.
        Ok(self.features().await?.get("group.version").is_none_or(|feature| feature.level > 0))
    }

    /// Commits for a group that has no members.
    pub async fn commit_offsets(self, group: &str, topics: &Topics, offsets: &Offsets) -> Result<()> {
        let topics = topics.by_topic(offsets.clone(), |index, offset| {
            OffsetCommitRequestPartition::default().with_partition_index(index).with_committed_offset(offset)
        });
        let topics =
            topics.map(|(name, it)| OffsetCommitRequestTopic::default().with_name(name).with_partitions(it));
        let request = OffsetCommitRequest::default().with_group_id(text(group)).with_topics(topics.collect());
        let mut answers =
            self.send(2..=8, request).await?.topics.into_iter().flat_map(|topic| topic.partitions);
        answers.try_for_each(|answer| check(ApiKey::OffsetCommit, answer.error_code))
    }

    /// The committed offset of each partition, or its own error. It asks only for stable offsets, which takes v7:
    /// otherwise Kafka may answer from a state that is not the latest.
    pub async fn committed_offsets(
        self,
        group: &str,
        topic: &str,
        indexes: Vec<i32>,
    ) -> Result<Vec<Result<(i32, Offset)>>> {
        let topic = OffsetFetchRequestTopic::default().with_name(text(topic)).with_partition_indexes(indexes);
        let request = OffsetFetchRequest::default().with_group_id(text(group)).with_topics(Some(vec![topic]));
        let response = self.send(7..=7, request.with_require_stable(true)).await?;
        check(ApiKey::OffsetFetch, response.error_code)?;
        let answers = response.topics.iter().flat_map(|topic| &topic.partitions).map(|it| {
            check(ApiKey::OffsetFetch, it.error_code).map(|()| (it.partition_index, it.committed_offset))
        });
        Ok(answers.collect())
    }

    /// The share group's start offset in each partition that has one.
    pub async fn share_group_starts(self, group: &str) -> Result<Vec<(i32, Offset)>> {
        let group =
            DescribeShareGroupOffsetsRequestGroup::default().with_group_id(text(group)).with_topics(None);
        let response =
            self.send(0..=0, DescribeShareGroupOffsetsRequest::default().with_groups(vec![group])).await?;
        let partitions =
            response.groups.iter().flat_map(|group| &group.topics).flat_map(|topic| &topic.partitions);
        let known = partitions.filter(|it| it.error_code == 0 && it.start_offset >= 0);
        Ok(known.map(|it| (it.partition_index, it.start_offset)).collect())
    }

    /// The groups that this broker coordinates.
    pub async fn list_groups(self) -> Result<Vec<String>> {
        let response = self.send(0..=4, ListGroupsRequest::default()).await?;
        check(ApiKey::ListGroups, response.error_code)?;
        Ok(response.groups.iter().map(|group| group.group_id.to_string()).collect())
    }

    pub async fn delete_group(self, group: &str) -> Result<()> {
        let response =
            self.send(0..=2, DeleteGroupsRequest::default().with_groups_names(vec![text(group)])).await?;
        first_ok(ApiKey::DeleteGroups, response.results, |it| it.error_code).map(drop)
    }

    pub async fn heartbeat(self, group: &str, member: &str) -> Result<()> {
        let request = HeartbeatRequest::default().with_group_id(text(group)).with_member_id(text(member));
        check(ApiKey::Heartbeat, self.send(0..=4, request).await?.error_code)
    }
}
