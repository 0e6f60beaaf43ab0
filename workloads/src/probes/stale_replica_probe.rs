//! Reads from replicas that are out of the ISR, as a consumer that has missed an election would. Those are the ones
//! that may hold records which were never committed.

use anyhow::Result;
use highwater_history::{Event, NodeId, Offset, Partition};
use highwater_interfaces::{View, World};
use highwater_wire::batch::batches;

use super::interval;
use crate::requests::await_records;
use crate::{WorkloadPlan, payload};

/// Each partition costs a request in flight for each of its replicas.
pub const MAX_PARTITIONS: usize = 3;

pub async fn watch(world: &World, plan: &WorkloadPlan, node: NodeId, partition: Partition) {
    let is_out_of_sync = |view: &View| {
        view.state(partition)
            .is_some_and(|state| state.replicas.contains(&node) && !state.isr.contains(&node))
    };
    loop {
        world.clock.sleep(interval(world)).await;
        // The first answer tells the replica's high watermark. Only what it exposes from there on is of interest.
        let mut watermark = None;
        while is_out_of_sync(&world.journal.view()) {
            let Ok(moved_to) = read(world, plan, node, partition, watermark).await else { break };
            if watermark.replace(moved_to).is_some_and(|before| before != moved_to) || moved_to < 0 {
                break;
            }
        }
    }
}

/// Returns the replica's high watermark.
async fn read(
    world: &World,
    plan: &WorkloadPlan,
    node: NodeId,
    partition: Partition,
    from: Option<Offset>,
) -> Result<Offset> {
    let (data, watermark) = await_records(world, node, partition, from.unwrap_or(0)).await?;
    let Some(from) = from else { return Ok(watermark) };
    let mut records = Vec::new();
    for batch in batches(data) {
        let batch = batch?;
        if batch.is_control() || !batch.crc_is_valid() {
            continue;
        }
        for record in batch.records()? {
            let record = record?;
            let value = payload::read(&record.value.or(record.header).unwrap_or_default(), plan);
            if let Some(Ok(value)) = value.filter(|_| record.offset >= from) {
                records.push((record.offset, value));
            }
        }
    }
    if !records.is_empty() {
        world.journal.record(Event::ReplicaRead { node, partition, records });
    } else {
        // A broker need not wait before it answers with nothing.
        world.clock.sleep(interval(world) / 20).await;
    }
    Ok(watermark)
}
