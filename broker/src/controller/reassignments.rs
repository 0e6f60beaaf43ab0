//! Starting, replacing, cancelling and listing reassignments. Any change to a partition can end one.

use highwater_wire::ResponseError::*;
use highwater_wire::kraft::PartitionState;
use highwater_wire::protocol::messages::alter_partition_reassignments_request::ReassignablePartition;
use highwater_wire::protocol::messages::alter_partition_reassignments_response::{
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use highwater_wire::protocol::messages::list_partition_reassignments_response::{
    OngoingPartitionReassignment, OngoingTopicReassignment,
};
use highwater_wire::protocol::messages::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse,
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse, TopicName,
};

use super::Controller;
use super::election::{Election, Goal};
use super::partitions::election_for;
use crate::api::{self, Refusal};
use crate::context::Context;
use crate::image::Topic;

impl Controller {
    pub(super) fn alter_reassignments(
        &mut self,
        ctx: &Context,
        request: AlterPartitionReassignmentsRequest,
    ) -> AlterPartitionReassignmentsResponse {
        let may_resize = request.allow_replication_factor_change;
        let topics = request.topics.into_iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|wanted| {
                let (code, message) = api::status(&self.reassign(ctx, &topic.name, wanted, may_resize));
                let answer =
                    ReassignablePartitionResponse::default().with_partition_index(wanted.partition_index);
                answer.with_error_code(code).with_error_message(message)
            });
            ReassignableTopicResponse::default().with_partitions(partitions.collect()).with_name(topic.name)
        });
        AlterPartitionReassignmentsResponse::default()
            .with_allow_replication_factor_change(may_resize)
            .with_error_message(None)
            .with_responses(topics.collect())
    }

    fn reassign(
        &mut self,
        ctx: &Context,
        name: &str,
        wanted: &ReassignablePartition,
        may_resize: bool,
    ) -> Result<(), Refusal> {
        let (id, topic, state) = self.partition_named(name, wanted.partition_index)?;
        let goal = match wanted.replicas.as_deref().map(api::plain_ids) {
            Some(target) => {
                self.check_replicas(&target)?;
                let keeps_size = target.len() == without(&state.replicas, &state.removing).len();
                let message = "The request does not allow the replication factor to change.";
                Refusal::unless(may_resize || keeps_size, InvalidReplicationFactor, message)?;
                moved(state, target)
            }
            None => reverted(topic, state)?,
        };
        self.change(ctx, (id, wanted.partition_index), goal);
        Ok(())
    }

    pub(super) fn list_reassignments(
        &self,
        request: &ListPartitionReassignmentsRequest,
    ) -> ListPartitionReassignmentsResponse {
        let is_wanted = |topic: &Topic, index| {
            request.topics.as_ref().is_none_or(|wanted| {
                wanted.iter().any(|it| it.name.0 == topic.name && it.partition_indexes.contains(&index))
            })
        };
        let topics = self.image.topics.values().map(|topic| {
            let all = (0..).zip(&topic.partitions);
            let listed = all.filter(|(index, state)| state.is_reassigning() && is_wanted(topic, *index));
            let partitions = listed.map(|(index, state)| {
                OngoingPartitionReassignment::default()
                    .with_partition_index(index)
                    .with_replicas(api::broker_ids(&state.replicas))
                    .with_adding_replicas(api::broker_ids(&state.adding))
                    .with_removing_replicas(api::broker_ids(&state.removing))
            });
            let named = OngoingTopicReassignment::default().with_name(TopicName(topic.name.clone()));
            named.with_partitions(partitions.collect())
        });
        let topics = topics.filter(|topic| !topic.partitions.is_empty()).collect();
        ListPartitionReassignmentsResponse::default().with_error_message(None).with_topics(topics)
    }
}

fn moved(state: &PartitionState, target: Vec<i32>) -> Goal {
    let (mut adding, mut removing) = (without(&target, &state.replicas), without(&state.replicas, &target));
    adding.sort_unstable();
    removing.sort_unstable();
    // As in Kafka, a list of a running reassignment stands unless the new one has something to put in it.
    let or_running = |new: Vec<i32>, running: &Vec<i32>| if new.is_empty() { running.clone() } else { new };
    Goal {
        replicas: [target, removing.clone()].concat(),
        adding: or_running(adding, &state.adding),
        removing: or_running(removing, &state.removing),
        ..Goal::new(state, Election::Online)
    }
}

/// The replicas keep the order that the reassignment gave them.
fn reverted(topic: &Topic, state: &PartitionState) -> Result<Goal, Refusal> {
    Refusal::unless(state.is_reassigning(), NoReassignmentInProgress, "No reassignment is running.")?;
    let (replicas, mut isr) = (without(&state.replicas, &state.adding), without(&state.isr, &state.adding));
    if isr.is_empty() {
        let message = "None of the earlier replicas is in sync, so this would need an unclean election.";
        Refusal::unless(topic.config.unclean_election, InvalidReplicaAssignment, message)?;
        isr.extend(replicas.first());
    }
    Ok(Goal {
        replicas,
        isr,
        adding: Vec::new(),
        removing: Vec::new(),
        ..Goal::new(state, election_for(topic))
    })
}

fn without(ids: &[i32], others: &[i32]) -> Vec<i32> {
    ids.iter().copied().filter(|id| !others.contains(id)).collect()
}
