//! Who coordinates, what offsets a group has, and whether transactions have their markers.

use anyhow::{Context, Result, ensure};
use highwater_history::{Coordinated, Event, NodeId};
use highwater_interfaces::World;
use highwater_wire::protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use highwater_wire::protocol::messages::{
    FindCoordinatorRequest, FindCoordinatorResponse, OffsetFetchRequest, OffsetFetchResponse,
};
use highwater_wire::{ApiKey, StrBytes};

use super::interval;
use crate::requests::{
    Asker, End, coordinator_candidates, ensure_no_error, is_offered, leader_of, list_offsets, retry, timeout,
};
use crate::{WorkloadPlan, client_settings, groups};

/// Asks where the workload's first group or transactional id is at home, which also creates the internal topic.
pub async fn locate(world: &World, plan: &WorkloadPlan, node: NodeId, of: Coordinated) -> Result<()> {
    let request = FindCoordinatorRequest::default().with_key_type(key_type(of));
    let (version, request) = match of {
        Coordinated::Groups => (2, request.with_key(groups::EAGER.name(plan).into())),
        Coordinated::Transactions => (2, request.with_key(client_settings::transactional_id(plan, 0).into())),
        // That topic has one partition, so any group, topic id and partition will do.
        Coordinated::Shares => {
            (6, request.with_coordinator_keys(vec!["any:AAAAAAAAAAAAAAAAAAAAAg:0".into()]))
        }
    };
    let answer: FindCoordinatorResponse = world.wire.ask(node, version, request, timeout(world)).await?;
    let (error, node) = answer
        .coordinators
        .first()
        .map_or((answer.error_code, answer.node_id.0), |it| (it.error_code, it.node_id.0));
    ensure_no_error("FindCoordinator", error)?;
    if world.journal.view().coordinators.get(&of) != Some(&node) {
        world.journal.record(Event::Coordinator { of, node });
    }
    Ok(())
}

/// Kafka's number for it.
fn key_type(of: Coordinated) -> i8 {
    match of {
        Coordinated::Groups => 0,
        Coordinated::Transactions => 1,
        Coordinated::Shares => 2,
    }
}

/// Polls for as long as the controller's records do not tell.
pub async fn watch(world: &World, plan: &WorkloadPlan, of: Coordinated) {
    for turn in 0.. {
        world.clock.sleep(interval(world) * 2).await;
        if world.journal.view().sole_coordinator(of).is_none() {
            // A broker that does not answer is under a fault, and the next one is asked instead.
            let _ = locate(world, plan, world.broker_in_turn(turn), of).await;
        }
    }
}

/// Kafka 3.7 to 3.9 offer the request too, but refuse it unless a preview is turned on.
pub async fn has_kip_848(world: &World) -> Result<bool> {
    is_offered(world, ApiKey::ConsumerGroupHeartbeat, 1).await
}

/// Only stable offsets are asked for: otherwise Kafka may answer from a state that is not the latest.
pub async fn watch_group(world: &World, group: String) {
    let topics = world.journal.view().topics.first_only();
    let topic = OffsetFetchRequestTopic::default().with_name(topics.names()[0].clone());
    let request = OffsetFetchRequest::default()
        .with_group_id(StrBytes::from(group.clone()).into())
        .with_topics(Some(vec![topic.with_partition_indexes(topics.partitions().collect())]))
        .with_require_stable(true);
    loop {
        for node in coordinator_candidates(world, Coordinated::Groups) {
            let asked = world.journal.stamp();
            let answer =
                world.wire.ask::<OffsetFetchResponse>(node, 7, request.clone(), timeout(world)).await;
            let topics =
                answer.into_iter().filter(|answer| answer.error_code == 0).flat_map(|answer| answer.topics);
            let known = topics.flat_map(|topic| topic.partitions).filter(|answer| answer.error_code == 0);
            let offsets: Vec<_> =
                known.map(|answer| (answer.partition_index, answer.committed_offset)).collect();
            if !offsets.is_empty() {
                world.journal.record(Event::GroupOffsets { node, asked, group: group.clone(), offsets });
            }
        }
        world.clock.sleep(interval(world) * 2).await;
    }
}

/// Waits until no transaction is open, though not for ever: one can hang, and the checker judges that.
pub async fn await_markers(world: &World) {
    let partitions = world.journal.view().topics.partitions();
    let all_are_stable = async || {
        for partition in partitions.clone() {
            let leader = leader_of(world, partition).context("it has no leader")?;
            let ask = async |asker, end| {
                let answers = list_offsets(world, leader, partition..partition + 1, (asker, end)).await?;
                answers.first().map(|answer| answer.offset).context("it answers with an error")
            };
            ensure!(
                ask(Asker::Consumer, End::Stable).await? == ask(Asker::Consumer, End::Latest).await?,
                "one is open"
            );
        }
        Ok(())
    };
    let _ = retry(world, world.cluster.pace().patience / 2, all_are_stable).await;
}
