//! Sets the share group up, and asks how far it has got.

use anyhow::{Context, Result, ensure};
use highwater_admin::{AdminClient, ConfigResource};
use highwater_history::{Coordinated, Event, NodeId};
use highwater_interfaces::{SHARE_SUFFIX, World};

use crate::WorkloadPlan;
use crate::requests::{coordinator_candidates, retry};

const RESET: &str = "share.auto.offset.reset";

pub fn name(plan: &WorkloadPlan) -> String {
    format!("{}{SHARE_SUFFIX}", plan.name)
}

/// Returns once every broker would start this share group at the beginning of a partition, rather than at its end.
pub async fn start_share_group_at_earliest(world: &World, group: &str) -> Result<()> {
    let (brokers, max_wait) = (&world.cluster.target().brokers, world.cluster.timeouts().max_wait);
    let attempt = async || {
        AdminClient::of(world, brokers[0])
            .set_config(ConfigResource::Group, group, RESET, "earliest")
            .await?;
        for node in brokers {
            let value = setting_of(world, *node, ConfigResource::Group, group, RESET).await?;
            ensure!(value == "earliest", "broker {node} has {RESET}={value}");
        }
        Ok(())
    };
    retry(world, max_wait, attempt).await.context("the share group could not be set up")
}

pub async fn set_up(world: &World, plan: &WorkloadPlan) -> Result<()> {
    start_share_group_at_earliest(world, &name(plan)).await?;
    let node = world.cluster.target().brokers[0];
    let of_broker = async |key| {
        let ask = async || setting_of(world, node, ConfigResource::Broker, &node.to_string(), key).await;
        retry(world, world.cluster.timeouts().max_wait, ask).await
    };
    let lock_ms = of_broker("group.share.record.lock.duration.ms").await?.parse()?;
    let delivery_limit = of_broker("group.share.delivery.count.limit").await?.parse()?;
    world.journal.record(Event::ShareGroup { lock_ms, delivery_limit });
    Ok(())
}

async fn setting_of(
    world: &World,
    node: NodeId,
    kind: ConfigResource,
    name: &str,
    key: &str,
) -> Result<String> {
    let value = AdminClient::of(world, node).configs(kind, name).await?.values().remove(key);
    value.with_context(|| format!("broker {node} does not tell {key}"))
}

pub async fn watch(world: &World, plan: &WorkloadPlan) {
    loop {
        world.clock.sleep(world.cluster.timeouts().session_timeout / 2).await;
        ask_for_starts(world, plan).await;
    }
}

/// A request that fails is ignored.
pub async fn ask_for_starts(world: &World, plan: &WorkloadPlan) {
    for node in coordinator_candidates(world, Coordinated::Groups) {
        let starts = AdminClient::of(world, node).share_group_starts(&name(plan)).await.unwrap_or_default();
        let topics = world.journal.view().topics.first_only();
        let numbered = |(index, start)| Some((topics.number(&topics.names()[0], index)?, start));
        let starts = Vec::from_iter(starts.into_iter().filter_map(numbered));
        if !starts.is_empty() {
            world.journal.record(Event::ShareStarts { starts });
        }
    }
}
