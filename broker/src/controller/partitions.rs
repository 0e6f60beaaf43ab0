//! Changes to partitions: elections, and the ISR changes that leaders ask for.

use highwater_wire::kraft::{MetadataRecord, NO_LEADER, PartitionChange, PartitionState, RecoveryState};
use highwater_wire::protocol::messages::elect_leaders_request::TopicPartitions;
use highwater_wire::protocol::messages::elect_leaders_response::{PartitionResult, ReplicaElectionResult};
use highwater_wire::protocol::messages::{
    AlterPartitionRequest, AlterPartitionResponse, ElectLeadersRequest, ElectLeadersResponse, TopicName,
    alter_partition_request as asked, alter_partition_response as answered,
};
use highwater_wire::{ResponseError, Uuid};

use super::Controller;
use super::election::{Election, Goal, Rules};
use crate::api::{self, Refusal};
use crate::bug::Bug;
use crate::context::Context;
use crate::image::{PartitionKey, Topic};

impl Controller {
    /// Takes a broker out of every ISR and leadership, and out of every ELR if it may have lost data.
    pub(super) fn remove_from_partitions(&mut self, ctx: &Context, broker: i32, lost_data: bool) {
        self.change_each(ctx, |topic, state| {
            let is_affected = state.isr.contains(&broker) || (lost_data && state.elr.contains(&broker));
            is_affected.then(|| {
                let mut goal =
                    Goal { leaving: Some(broker), lost_data, ..Goal::new(state, election_for(topic)) };
                goal.isr.retain(|member| *member != broker);
                goal
            })
        });
    }

    pub(super) fn elect_for_offline_partitions(&mut self, ctx: &Context) {
        self.change_each(ctx, |topic, state| {
            (state.leader == NO_LEADER).then(|| Goal::new(state, election_for(topic)))
        });
    }

    pub(super) fn run_periodic_elections(&mut self, ctx: &Context) {
        if self.unclean_elections.fire(ctx.now) {
            self.elect_for_offline_partitions(ctx);
        }
        if self.rebalance.as_mut().is_some_and(|timer| timer.fire(ctx.now)) {
            self.change_each(ctx, |_, state| Some(Goal::new(state, Election::Preferred)));
        }
    }

    pub(super) fn elect_leaders(
        &mut self,
        ctx: &Context,
        request: ElectLeadersRequest,
    ) -> ElectLeadersResponse {
        let election = match request.election_type {
            0 => Election::Preferred,
            1 => Election::Unclean,
            _ => {
                return ElectLeadersResponse::default().with_error_code(ResponseError::InvalidRequest.code());
            }
        };
        let is_for_all = request.topic_partitions.is_none();
        let whole = |topic: &Topic| {
            let indexes = (0..topic.partitions.len() as i32).collect();
            TopicPartitions::default().with_topic(TopicName(topic.name.clone())).with_partitions(indexes)
        };
        let topics =
            request.topic_partitions.unwrap_or_else(|| self.image.topics.values().map(whole).collect());
        let results = topics.into_iter().map(|TopicPartitions { topic, partitions, .. }| {
            let results = partitions.into_iter().filter_map(|index| {
                let (code, message) = api::status(&self.elect_leader(ctx, &topic, index, election));
                let result = PartitionResult::default().with_partition_id(index);
                let is_reported = !is_for_all || code != ResponseError::ElectionNotNeeded.code();
                is_reported.then(|| result.with_error_code(code).with_error_message(message))
            });
            ReplicaElectionResult::default().with_partition_result(results.collect()).with_topic(topic)
        });
        ElectLeadersResponse::default().with_replica_election_results(results.collect())
    }

    fn elect_leader(
        &mut self,
        ctx: &Context,
        name: &str,
        index: i32,
        election: Election,
    ) -> Result<(), Refusal> {
        let (id, _, state) = self.partition_named(name, index)?;
        let (is_needed, failure) = match election {
            Election::Preferred => {
                (state.leader != state.replicas[0], ResponseError::PreferredLeaderNotAvailable)
            }
            _ => (state.leader == NO_LEADER, ResponseError::EligibleLeadersNotAvailable),
        };
        Refusal::unless(is_needed, ResponseError::ElectionNotNeeded, "No election is needed.")?;
        let changed = self.change(ctx, (id, index), Goal::new(state, election));
        Refusal::unless(changed, failure, "No suitable replica is available.")
    }

    pub(super) fn partition_named(
        &self,
        name: &str,
        index: i32,
    ) -> Result<(Uuid, &Topic, &PartitionState), Refusal> {
        let (id, topic) = self.image.topic_named(name).ok_or_else(|| Refusal::unknown_topic(name))?;
        let unknown = || Refusal::new(ResponseError::UnknownTopicOrPartition, "There is no such partition.");
        Ok((id, topic, topic.partition(index).ok_or_else(unknown)?))
    }

    pub(super) fn alter_partitions(
        &mut self,
        ctx: &Context,
        request: &AlterPartitionRequest,
    ) -> AlterPartitionResponse {
        if let Err(error) = self.check_broker_epoch(request.broker_id.0, request.broker_epoch) {
            return AlterPartitionResponse::default().with_error_code(error.code());
        }
        let topics = request.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|proposal| {
                let key = (topic.topic_id, proposal.partition_index);
                let answer = answered::PartitionData::default().with_partition_index(key.1);
                match self.alter_partition(ctx, request.broker_id.0, key, proposal) {
                    Ok(state) => answer
                        .with_leader_id(state.leader.into())
                        .with_leader_epoch(state.leader_epoch)
                        .with_isr(api::broker_ids(&state.isr))
                        .with_leader_recovery_state(state.recovery as i8)
                        .with_partition_epoch(state.partition_epoch),
                    Err(error) => answer.with_error_code(error.code()),
                }
            });
            answered::TopicData::default().with_topic_id(topic.topic_id).with_partitions(partitions.collect())
        });
        AlterPartitionResponse::default().with_topics(topics.collect())
    }

    fn alter_partition(
        &mut self,
        ctx: &Context,
        sender: i32,
        key: PartitionKey,
        proposal: &asked::PartitionData,
    ) -> Result<&PartitionState, ResponseError> {
        let topic = self.image.topics.get(&key.0).ok_or(ResponseError::UnknownTopicId)?;
        let state = topic.partition(key.1).ok_or(ResponseError::UnknownTopicOrPartition)?;
        let with_epochs =
            proposal.new_isr_with_epochs.iter().map(|member| (member.broker_id.0, member.broker_epoch));
        let members: Vec<_> = with_epochs.chain(proposal.new_isr.iter().map(|id| (id.0, -1))).collect();
        let isr: Vec<_> = members.iter().map(|(id, _)| *id).collect();
        let recovery = check_proposal(state, sender, proposal, &isr)?;
        let is_current = |id, epoch| {
            epoch == -1 || self.check_broker_epoch(id, epoch).is_ok() || ctx.has_bug(Bug::StaleIsrExpansion)
        };
        if !members.iter().all(|&(id, epoch)| self.image.is_active(id) && is_current(id, epoch)) {
            return Err(ResponseError::IneligibleReplica);
        }
        let goal = Goal { isr: isr.clone(), recovery, ..Goal::new(state, election_for(topic)) };
        if !self.change(ctx, key, goal) {
            // A leader proposes its current ISR to bump the partition epoch, which invalidates a delayed proposal.
            let change = PartitionChange { isr: Some(isr), ..PartitionChange::default() };
            self.write(ctx, MetadataRecord::PartitionChange { topic_id: key.0, partition: key.1, change });
        }
        // The change may have ended a reassignment that removes the sender.
        self.image
            .partition(key)
            .filter(|state| state.leader == sender)
            .ok_or(ResponseError::NewLeaderElected)
    }

    fn change_each(&mut self, ctx: &Context, goal: impl Fn(&Topic, &PartitionState) -> Option<Goal>) {
        let targets =
            self.image.partitions().filter_map(|(key, topic, state)| Some((key, goal(topic, state)?)));
        for (key, goal) in targets.collect::<Vec<_>>() {
            self.change(ctx, key, goal);
        }
    }

    /// False if the partition is already as near to the target as it can be.
    pub(super) fn change(&mut self, ctx: &Context, (topic_id, partition): PartitionKey, goal: Goal) -> bool {
        let topic = &self.image.topics[&topic_id];
        let mut state = topic.partitions[partition as usize].clone();
        let rules = Rules {
            elr_is_enabled: self.elr_is_enabled(),
            min_isr: topic.config.min_isr,
            bug: ctx.config.bug,
            is_active: &|broker| self.image.is_active(broker),
        };
        let (change, unclean) = goal.plan(&state, &rules);
        if change == PartitionChange::default() {
            return false;
        }
        state.apply(&change);
        let PartitionState { leader, leader_epoch: epoch, isr, elr, replicas, adding, removing, .. } = state;
        let reassigns = change.replicas.is_some() || change.adding.is_some() || change.removing.is_some();
        let name = topic.partition_name(partition);
        let (elects, moves_members) = (change.leader.is_some(), change.isr.is_some() || change.elr.is_some());
        self.write(ctx, MetadataRecord::PartitionChange { topic_id, partition, change });
        if reassigns {
            self.log.hold_line(format!(
                "{name}: replicas {replicas:?}, adding {adding:?}, removing {removing:?}"
            ));
        }
        if elects && leader == NO_LEADER {
            self.log.hold_line(format!("{name}: offline in epoch {epoch}"));
        } else if elects {
            // As in Kafka, electing the last known leader counts as unclean.
            let how = if unclean { " uncleanly" } else { "" };
            self.log.hold_line(format!("{name}: elected broker {leader}{how} in epoch {epoch}"));
        }
        if moves_members {
            self.log.hold_line(format!("{name}: ISR {isr:?}, ELR {elr:?}"));
        }
        true
    }
}

pub(super) fn election_for(topic: &Topic) -> Election {
    if topic.config.unclean_election { Election::Unclean } else { Election::Online }
}

/// Kafka's checks in Kafka's order. Returns the recovery state that the leader asks for.
fn check_proposal(
    state: &PartitionState,
    sender: i32,
    proposal: &asked::PartitionData,
    isr: &[i32],
) -> Result<RecoveryState, ResponseError> {
    let is_valid_isr =
        isr.contains(&sender) && state.replicas.iter().filter(|id| isr.contains(id)).count() == isr.len();
    if proposal.leader_epoch > state.leader_epoch || proposal.partition_epoch > state.partition_epoch {
        return Err(ResponseError::NotController);
    }
    match proposal.leader_recovery_state {
        _ if proposal.leader_epoch < state.leader_epoch => Err(ResponseError::FencedLeaderEpoch),
        _ if sender != state.leader => Err(ResponseError::InvalidRequest),
        _ if proposal.partition_epoch < state.partition_epoch => Err(ResponseError::InvalidUpdateVersion),
        0 if is_valid_isr => Ok(RecoveryState::Recovered),
        1 if isr == [sender] && state.recovery == RecoveryState::Recovering => Ok(RecoveryState::Recovering),
        _ => Err(ResponseError::InvalidRequest),
    }
}
