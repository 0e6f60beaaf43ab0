//! Finds out whether a partition takes writes, when a step asks. A client library cannot tell: it hides a refusal
//! behind retries, and may itself be stuck on a former leader.

use std::time::Duration;

use highwater_history::{Acks, Event, Partition};
use highwater_interfaces::WriteOrder;
use highwater_wire::ResponseError::{NotEnoughReplicas, NotEnoughReplicasAfterAppend};
use highwater_wire::batch::BatchBuilder;

use crate::context::WorkloadContext;
use crate::late_write::write_late;
use crate::payload;
use crate::raw_write::{RawWriter, now_ms};
use crate::requests::leader_of;

/// Lets the workload's own producers get records in between.
const PAUSE: Duration = Duration::from_millis(10);

pub async fn write_on_request(ctx: &WorkloadContext<'_>) {
    let orders = &ctx.world.orders;
    loop {
        orders.until(|orders| orders.writes.is_some()).await;
        let Some(order @ WriteOrder { partition, count, is_late, .. }) = orders.get().writes else {
            continue;
        };
        // A step that timed out may have been followed by another.
        let is_current = || orders.get().writes == Some(order) && !ctx.is_winding_down.get();
        let refusal = if !is_late {
            write(ctx, partition, count, &is_current).await.map(str::to_owned)
        } else if let Ok(refusal) = write_late(ctx, partition).await {
            refusal
        } else if is_current() {
            ctx.world.clock.sleep(PAUSE).await;
            continue;
        } else {
            None
        };
        if is_current() {
            orders.change(|orders| orders.writes = None);
            ctx.record(Event::WritesTried { partition, refusal });
        } else if ctx.is_winding_down.get() {
            return;
        }
    }
}

/// Returns why the partition takes no writes, if so.
async fn write(
    ctx: &WorkloadContext<'_>,
    partition: Partition,
    mut count: u64,
    should_continue: &dyn Fn() -> bool,
) -> Option<&'static str> {
    let acks = if ctx.plan.acks.contains(&Acks::All) { Acks::All } else { Acks::Leader };
    let (mut writer, mut refusal) = (RawWriter::new(ctx, partition, acks), None);
    while count > 0 && refusal.is_none() && should_continue() {
        let Some(leader) = leader_of(ctx.world, partition) else {
            refusal = Some("no leader");
            break;
        };
        let value = writer.next_value();
        let (mut batch, mut bytes) = (BatchBuilder::new(now_ms(ctx.world)), Vec::new());
        payload::encode(&mut bytes, &ctx.plan.name, partition, value, ctx.plan.record_size as usize);
        batch.push(None, Some(&bytes));
        match writer.write(leader, batch).await.map_err(|error| error.code()) {
            Ok(()) => count -= 1,
            Err(Some(NotEnoughReplicas | NotEnoughReplicasAfterAppend)) => {
                refusal = Some("too few in-sync replicas")
            }
            // Other errors may be transient, and so say nothing about the partition.
            Err(_) => {}
        }
        ctx.world.clock.sleep(PAUSE).await;
    }
    writer.close();
    refusal
}
