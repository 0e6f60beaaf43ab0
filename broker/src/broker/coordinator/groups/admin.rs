//! ListGroups, DescribeGroups and DeleteGroups.

use highwater_wire::ResponseError::*;
use highwater_wire::StrBytes;
use highwater_wire::protocol::messages::delete_groups_response::DeletableGroupResult;
use highwater_wire::protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use highwater_wire::protocol::messages::list_groups_response::ListedGroup;
use highwater_wire::protocol::messages::{
    DeleteGroupsRequest, DeleteGroupsResponse, DescribeGroupsRequest, DescribeGroupsResponse, GroupId,
    ListGroupsRequest, ListGroupsResponse,
};

use super::{Group, Phase};
use crate::api;
use crate::broker::Broker;
use crate::context::{Caller, Context};

const GROUP_TYPE: &str = "classic";
const FIRST_VERSION_WITH_GROUP_ID_NOT_FOUND: i16 = 6;

impl Broker {
    pub(in crate::broker) fn list_groups(
        &mut self,
        ctx: &mut Context,
        caller: Caller,
        request: ListGroupsRequest,
    ) {
        let lets_pass = |filter: &[StrBytes], word| {
            filter.is_empty() || filter.iter().any(|it| it.eq_ignore_ascii_case(word))
        };
        let all = self.coordinators.groups.states().flat_map(|(_, groups)| groups.0.values());
        let wanted = all.filter(|group| {
            lets_pass(&request.states_filter, group.state()) && lets_pass(&request.types_filter, GROUP_TYPE)
        });
        let listed = wanted.map(|group| {
            ListedGroup::default()
                .with_group_id(GroupId(group.id.clone()))
                .with_protocol_type(group.protocol_type.clone())
                .with_group_state(group.state().into())
                .with_group_type(GROUP_TYPE.into())
        });
        ctx.respond(caller, ListGroupsResponse::default().with_groups(listed.collect()));
    }

    pub(in crate::broker) fn describe_groups(
        &mut self,
        ctx: &mut Context,
        caller: Caller,
        request: DescribeGroupsRequest,
    ) {
        let describe = |id: GroupId| {
            let found = self.with_groups(ctx, &id, |groups, _| {
                groups.0.get(&id.0).map(Group::describe).ok_or(GroupIdNotFound)
            });
            let dead = DescribedGroup::default().with_group_state("Dead".into());
            let described = found.unwrap_or_else(|error| match error {
                GroupIdNotFound if caller.version < FIRST_VERSION_WITH_GROUP_ID_NOT_FOUND => dead,
                GroupIdNotFound => dead.with_error_code(error.code()),
                _ => DescribedGroup::default().with_error_code(error.code()),
            });
            described.with_group_id(id)
        };
        let groups = request.groups.into_iter().map(describe).collect();
        ctx.respond(caller, DescribeGroupsResponse::default().with_groups(groups));
    }

    pub(in crate::broker) fn delete_groups(
        &mut self,
        ctx: &mut Context,
        caller: Caller,
        request: DeleteGroupsRequest,
    ) {
        let delete = |id: &GroupId| {
            let deleted = self.with_groups(ctx, id, |groups, shard_ctx| {
                let group = groups.0.get(&id.0).ok_or(GroupIdNotFound)?;
                if group.phase != Phase::Empty {
                    return Err(NonEmptyGroup);
                }
                group.store_deletion(shard_ctx).map(|()| drop(groups.0.remove(&id.0)))
            });
            (id.clone(), deleted)
        };
        let outcomes: Vec<_> = request.groups_names.iter().map(delete).collect();
        let answer = move |committed: Vec<_>| {
            let results = outcomes.into_iter().zip(committed).map(|((id, deleted), committed)| {
                DeletableGroupResult::default()
                    .with_group_id(id)
                    .with_error_code(api::code(&deleted.and(committed)))
            });
            DeleteGroupsResponse::default().with_results(results.collect())
        };
        let ids = request.groups_names.iter().map(|id| id.as_str());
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

impl Group {
    fn state(&self) -> &'static str {
        match self.phase {
            Phase::Empty => "Empty",
            Phase::Preparing { .. } => "PreparingRebalance",
            Phase::Completing { .. } => "CompletingRebalance",
            Phase::Stable => "Stable",
        }
    }

    /// Subscriptions and assignments are shown only while the group is stable.
    fn describe(&self) -> DescribedGroup {
        let is_stable = self.phase == Phase::Stable;
        let members = self.members.iter().map(|(id, member)| {
            let described = DescribedGroupMember::default()
                .with_member_id(id.clone())
                .with_group_instance_id(member.instance.clone())
                .with_client_id(member.client_id.clone());
            match member.subscription(&self.protocol).filter(|_| is_stable) {
                Some(subscription) => described
                    .with_member_metadata(subscription.clone())
                    .with_member_assignment(member.assignment.clone()),
                None => described,
            }
        });
        DescribedGroup::default()
            .with_group_state(self.state().into())
            .with_protocol_type(self.protocol_type.clone())
            .with_protocol_data(if is_stable { self.protocol.clone() } else { StrBytes::default() })
            .with_members(members.collect())
    }
}
