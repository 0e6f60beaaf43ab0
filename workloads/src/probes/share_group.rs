//! Sets the share group up, and asks how far it has got.

use anyhow::{Context, Result, ensure};
use highwater_history::{Coordinated, Event, NodeId};
use highwater_interfaces::World;
use highwater_wire::StrBytes;
use highwater_wire::protocol::messages::describe_configs_request::DescribeConfigsResource;
use highwater_wire::protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup;
use highwater_wire::protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use highwater_wire::protocol::messages::{
    DescribeConfigsRequest, DescribeConfigsResponse, DescribeShareGroupOffsetsRequest,
    DescribeShareGroupOffsetsResponse, IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse,
};

use crate::WorkloadPlan;
use crate::requests::{coordinator_candidates, ensure_no_error, retry, timeout};

const BROKER_RESOURCE: i8 = 4;
const GROUP_RESOURCE: i8 = 32;
const RESET: &str = "share.auto.offset.reset";

pub fn name(plan: &WorkloadPlan) -> String {
    format!("{}-share", plan.name)
}

/// Returns once every broker would start this share group at the beginning of a partition, rather than at its end.
pub async fn start_share_group_at_earliest(world: &World, group: &str) -> Result<()> {
    let (brokers, patience) = (&world.cluster.target().brokers, world.cluster.pace().patience);
    let setting = AlterableConfig::default().with_name(RESET.into()).with_value(Some("earliest".into()));
    let resource = AlterConfigsResource::default()
        .with_resource_type(GROUP_RESOURCE)
        .with_resource_name(group.to_owned().into())
        .with_configs(vec![setting]);
    let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
    let attempt = async || {
        let answer: IncrementalAlterConfigsResponse =
            world.wire.ask(brokers[0], 1, request.clone(), timeout(world)).await?;
        let error = answer.responses.first().context("no group is in the answer")?.error_code;
        ensure_no_error("IncrementalAlterConfigs", error)?;
        for node in brokers {
            let value = setting_of(world, *node, (GROUP_RESOURCE, group.to_owned()), RESET).await?;
            ensure!(value == "earliest", "broker {node} has {RESET}={value}");
        }
        Ok(())
    };
    retry(world, patience, attempt).await.context("the share group could not be set up")
}

pub async fn set_up(world: &World, plan: &WorkloadPlan) -> Result<()> {
    start_share_group_at_earliest(world, &name(plan)).await?;
    let node = world.cluster.target().brokers[0];
    let of_broker = async |key| {
        let ask = async || setting_of(world, node, (BROKER_RESOURCE, node.to_string()), key).await;
        retry(world, world.cluster.pace().patience, ask).await
    };
    let lock_ms = of_broker("group.share.record.lock.duration.ms").await?.parse()?;
    let delivery_limit = of_broker("group.share.delivery.count.limit").await?.parse()?;
    world.journal.record(Event::ShareGroup { lock_ms, delivery_limit });
    Ok(())
}

async fn setting_of(
    world: &World,
    node: NodeId,
    (kind, name): (i8, String),
    key: &'static str,
) -> Result<String> {
    let resource = DescribeConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(name.into())
        .with_configuration_keys(Some(vec![key.into()]));
    let request = DescribeConfigsRequest::default().with_resources(vec![resource]);
    let answer: DescribeConfigsResponse = world.wire.ask(node, 1, request, timeout(world)).await?;
    let mut entries = answer.results.iter().flat_map(|result| &result.configs);
    let value = entries.find(|entry| entry.name.as_str() == key).and_then(|entry| entry.value.as_ref());
    Ok(value.with_context(|| format!("broker {node} does not tell {key}"))?.to_string())
}

pub async fn watch(world: &World, plan: &WorkloadPlan) {
    loop {
        world.clock.sleep(timeout(world) / 2).await;
        ask_for_starts(world, plan).await;
    }
}

/// No answer proves nothing.
pub async fn ask_for_starts(world: &World, plan: &WorkloadPlan) {
    let group = DescribeShareGroupOffsetsRequestGroup::default()
        .with_group_id(StrBytes::from(name(plan)).into())
        .with_topics(None);
    let request = DescribeShareGroupOffsetsRequest::default().with_groups(vec![group]);
    for node in coordinator_candidates(world, Coordinated::Groups) {
        let answer =
            world.wire.ask::<DescribeShareGroupOffsetsResponse>(node, 0, request.clone(), timeout(world));
        let topics = answer.await.into_iter().flat_map(|answer| answer.groups).flat_map(|group| group.topics);
        let known =
            topics.flat_map(|topic| topic.partitions).filter(|it| it.error_code == 0 && it.start_offset >= 0);
        let starts: Vec<_> = known.map(|it| (it.partition_index, it.start_offset)).collect();
        if !starts.is_empty() {
            world.journal.record(Event::ShareStarts { starts });
        }
    }
}
