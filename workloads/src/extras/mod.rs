//! The extras that have a client of their own. Such a side client works beside the workload's steady ones, and what it
//! gets done never stands in for their progress.

mod large_batches;
mod large_metadata;
mod overdue;
mod seeks;
mod timestamps;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use highwater_admin::{AdminClient, ConfigResource};
use highwater_history::{Event, Extra, NodeId, Partition, TopicSettings};

use crate::context::WorkloadContext;
use crate::requests::leader_of;
pub use large_metadata::group as large_metadata_group;

/// What must be done before any other client starts.
pub async fn prepare(ctx: &WorkloadContext<'_>) {
    if !ctx.plan.extras.is_empty() {
        ctx.record(Event::Extras { extras: ctx.plan.extras.clone() });
    }
    if ctx.plan.has(Extra::OldTimestamps) {
        timestamps::backfill(ctx).await;
    }
}

/// Each works until the workload winds down, and fails only if its client cannot be made.
pub fn side_clients<'a>(ctx: &'a WorkloadContext<'a>) -> Vec<LocalBoxFuture<'a, Result<()>>> {
    let client = |extra: &Extra| match extra {
        Extra::OldTimestamps => Some(timestamps::write_old(ctx).map(Ok).boxed_local()),
        Extra::FutureTimestamps => Some(timestamps::write_future(ctx).map(Ok).boxed_local()),
        Extra::LargeBatches => Some(large_batches::run(ctx).map(Ok).boxed_local()),
        Extra::LargeMetadata => Some(large_metadata::run(ctx).map(Ok).boxed_local()),
        Extra::OverdueTransactions => Some(overdue::run(ctx).boxed_local()),
        Extra::Seeks => Some(seeks::run(ctx).map(Ok).boxed_local()),
        _ => None,
    };
    ctx.plan.extras.iter().filter_map(client).collect()
}

/// Waits for a random time, in session timeouts. False once nothing new is to be written.
async fn pause(ctx: &WorkloadContext<'_>, least: u32, most: u32) -> bool {
    ctx.world.clock.sleep(ctx.random_duration(least, most)).await;
    !ctx.is_winding_down.get()
}

fn random_partition(ctx: &WorkloadContext) -> Partition {
    let all = ctx.partitions();
    all[ctx.between(1, all.len() as u32) as usize - 1]
}

/// A partition's leader, and the settings that it has for the topic now.
struct Destination {
    leader: NodeId,
    settings: BTreeMap<String, String>,
}

impl Destination {
    /// Fails for a compacted topic, which takes no record without a key.
    async fn of(ctx: &WorkloadContext<'_>, partition: Partition) -> Result<Self> {
        let leader = leader_of(ctx.world, partition).context("it has no leader")?;
        let (topic, _) = ctx.topics.locate(partition);
        let settings =
            AdminClient::of(ctx.world, leader).configs(ConfigResource::Topic, topic).await?.values();
        // Nor would it keep one that it took while compaction was turned off.
        let is_compacted = TopicSettings::of(&settings).compacted || ctx.began_compacted(partition);
        anyhow::ensure!(!is_compacted, "it is compacted");
        Ok(Self { leader, settings })
    }

    fn number(&self, key: &str) -> Option<i64> {
        self.settings.get(key)?.trim().parse().ok()
    }
}
