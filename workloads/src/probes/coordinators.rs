//! Who coordinates, what offsets a group has, and whether transactions have their markers.

use anyhow::{Context, Result, ensure};
use highwater_admin::{AdminClient, Error, OffsetQuery};
use highwater_history::{Coordinated, Event, NodeId, Suspect};
use highwater_interfaces::World;

use super::{interval, not_checked};
use crate::requests::{
    committed_offsets, coordinator_candidates, leader_of, list_offsets, noting_errors, retry,
};
use crate::{WorkloadPlan, client_settings, groups};

/// Finds the coordinator of the workload's first group or transactional id, which also creates the internal topic.
pub async fn locate(world: &World, plan: &WorkloadPlan, node: NodeId, of: Coordinated) -> Result<()> {
    let key = match of {
        Coordinated::Groups => groups::EAGER.name(plan),
        Coordinated::Transactions => client_settings::transactional_id(plan, 0),
        // That topic has one partition, so any group, topic id and partition will do.
        Coordinated::Shares => "any:AAAAAAAAAAAAAAAAAAAAAg:0".to_owned(),
        Coordinated::RemoteSegments => anyhow::bail!("no broker coordinates {of}"),
    };
    let node = AdminClient::of(world, node).find_coordinator(of, &key).await?;
    if world.journal.view().coordinators.get(&of) != Some(&node) {
        world.journal.record(Event::Coordinator { of, node });
    }
    Ok(())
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

/// Polls the group's committed offsets.
pub async fn watch_group(world: &World, group: String) {
    loop {
        for node in coordinator_candidates(world, Coordinated::Groups) {
            let (asked, client) = (world.journal.stamp(), AdminClient::of(world, node));
            let answers = committed_offsets(world, client, &group).await;
            let known = |answers: Vec<_>| {
                Vec::from_iter(
                    answers.into_iter().filter_map(|answer| noting_errors(world, node, answer).ok()),
                )
            };
            match noting_errors(world, node, answers).map(known) {
                Ok(offsets) if !offsets.is_empty() => {
                    world.journal.record(Event::GroupOffsets { node, asked, group: group.clone(), offsets })
                }
                Err(error @ Error::Unsupported { .. }) => {
                    return not_checked(
                        world,
                        &format!("the committed offsets of {group}"),
                        error.to_string(),
                    );
                }
                _ => {}
            }
        }
        world.clock.sleep(interval(world) * 2).await;
    }
}

/// Waits until no transaction is open, though not for ever: one can hang.
pub async fn await_markers(world: &World) {
    let partitions = world.journal.view().in_use.clone();
    let all_are_stable = async || {
        for partition in partitions.clone() {
            // The watchdog has taken it over.
            if world.journal.view().stalls.current.contains_key(&Suspect::Transaction { partition }) {
                continue;
            }
            let leader = leader_of(world, partition).context("it has no leader")?;
            let ask = async |query| {
                let answers = list_offsets(world, leader, partition..partition + 1, query).await?;
                answers.first().map(|answer| answer.offset).context("it answers with an error")
            };
            ensure!(
                ask(OffsetQuery::LastStable).await? == ask(OffsetQuery::HighWatermark).await?,
                "one is open"
            );
        }
        Ok(())
    };
    let _ = retry(world, world.cluster.timeouts().max_wait / 2, all_are_stable).await;
}
