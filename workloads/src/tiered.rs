//! Under tiered storage, consumers that read the start of each log once it has left the brokers' own disks.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::StreamExt;
use futures::future::join_all;
use highwater_admin::OffsetQuery::{ReplicaLocalStart, ReplicaLogStart};
use highwater_history::{Event, NodeId, Offset, Partition};
use highwater_interfaces::{Consumer, World};

use crate::context::WorkloadContext;
use crate::requests::{list_offsets, retry};
use crate::{client_settings, readers};

const MAX_POLL_RECORDS: usize = 1_000;

/// Reads under the faults. Each pass is longer than the one before, so the pauses grow too.
pub async fn read_repeatedly(ctx: &WorkloadContext<'_>) -> Result<()> {
    for sessions in 2.. {
        ctx.world.clock.sleep(ctx.timeouts.session_timeout * sessions).await;
        if ctx.is_winding_down.get() {
            break;
        }
        read(ctx, offloaded(ctx.world).await).await?;
    }
    Ok(())
}

/// Waits until records have left the brokers' disks, so that the final read must take them from the remote tier too.
pub async fn read_at_the_end(ctx: &WorkloadContext<'_>) {
    let is_offloaded = async || Some(offloaded(ctx.world).await).filter(|ends| !ends.is_empty()).ok_or(());
    let ends = retry(ctx.world, ctx.timeouts.max_wait, is_offloaded).await.unwrap_or_default();
    if ctx.plan.app.is_none() {
        // The workload's readers have the same settings. Without this read, the checker refuses a pass.
        let _ = read(ctx, ends).await;
    }
}

/// Where the part of each log ends that its leader has only in the remote tier.
async fn offloaded(world: &World) -> BTreeMap<Partition, Offset> {
    join_all(world.brokers().into_iter().map(|node| offloaded_by(world, node)))
        .await
        .into_iter()
        .flatten()
        .collect()
}

async fn offloaded_by(world: &World, node: NodeId) -> Vec<(Partition, Offset)> {
    let ask = async |query| {
        let partitions = world.journal.view().topics.partitions();
        list_offsets(world, node, partitions, query).await.unwrap_or_default()
    };
    let (mut starts, firsts) = (ask(ReplicaLocalStart).await, ask(ReplicaLogStart).await);
    starts
        .retain(|local| firsts.iter().any(|it| it.partition == local.partition && it.offset < local.offset));
    if !starts.is_empty() {
        world.journal.record(Event::LocalStarts { node, starts: starts.clone() });
    }
    starts.retain(|local| {
        world.journal.view().state(local.partition).is_some_and(|it| it.leader == Some(node))
    });
    starts.iter().map(|local| (local.partition, local.offset)).collect()
}

/// One new consumer reads from the beginning until it has passed these offsets, or has been given nothing for a while.
async fn read(ctx: &WorkloadContext<'_>, mut ends: BTreeMap<Partition, Offset>) -> Result<()> {
    ends.retain(|partition, _| ctx.topics.contains(*partition));
    if ends.is_empty() {
        return Ok(());
    }
    let (client, clock) = (ctx.new_client(), &ctx.world.clock);
    let settings = client_settings::consumer(ctx.plan, ctx.timeouts, client, None);
    let Consumer { reports, handle: _open } = ctx.world.clients.consumer(&ctx.topics, &settings)?;
    ctx.record(Event::Consumer { client, read_committed: readers::reads_committed(&settings), group: None });
    let (mut polls, patience) = (reports.ready_chunks(MAX_POLL_RECORDS), ctx.timeouts.session_timeout * 4);
    let mut deadline = clock.now() + patience;
    while !ends.is_empty()
        && let Some(Some(reports)) = clock.within(deadline.saturating_sub(clock.now()), polls.next()).await
    {
        readers::record_reports(ctx, client, reports, |partition, offset, _| {
            if let Some(end) = ends.get(&partition).copied() {
                deadline = clock.now() + patience;
                ends.retain(|other, _| *other != partition || offset + 1 < end);
            }
        });
    }
    ctx.record(Event::Closed { client, crashed: false });
    Ok(())
}
