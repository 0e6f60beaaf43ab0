//! The consumers that read every partition from its beginning, and the recording of what any consumer reports.

use std::cell::Cell;

use anyhow::Result;
use futures::StreamExt;
use highwater_history::{ClientId, Event, NodeId, Offset, Partition, Value};
use highwater_interfaces::{ClientSettings, Consumed, Consumer, ConsumerReport, Topics};

use crate::context::WorkloadContext;
use crate::{client_settings, payload};

const MAX_POLL_RECORDS: usize = 1_000;

/// Keeps a consumer in this slot, with its id in `present`. Every second slot fetches from followers.
pub async fn run_slot(
    ctx: &WorkloadContext<'_>,
    slot: usize,
    present: &Cell<Option<ClientId>>,
) -> Result<()> {
    let world = ctx.world;
    loop {
        // An external cluster's racks are not named after its brokers.
        let (brokers, has_racks) = (world.brokers(), !world.cluster.target().external);
        let near =
            (slot % 2 == 1 && has_racks).then(|| brokers[ctx.between(1, brokers.len() as u32) as usize - 1]);
        let (client, assigned) = (ctx.new_client(), ctx.topics.partitions().len());
        let Consumer { reports, handle: _open } = open_reader(ctx, client, &ctx.topics, near)?;
        present.set(Some(client));
        let mut crash = ctx.crash_signal();
        let mut polls = reports.ready_chunks(MAX_POLL_RECORDS).take_until(crash.next());
        // It makes way for one that also has the partitions which were added since.
        let is_outgrown = || world.journal.view().in_use.len() > assigned;
        while let Some(reports) = polls.next().await {
            record_reports(ctx, client, reports, |_, _, _| ());
            if is_outgrown() {
                break;
            }
        }
        ctx.record(Event::Closed { client, crashed: polls.is_stopped() });
    }
}

/// With a broker, it fetches from that one where it can.
pub fn open_reader(
    ctx: &WorkloadContext,
    client: ClientId,
    topics: &Topics,
    near: Option<NodeId>,
) -> Result<Consumer> {
    let settings = client_settings::consumer(ctx.plan, ctx.timeouts, client, near);
    let consumer = ctx.world.clients.consumer(topics, &settings)?;
    ctx.record(Event::Consumer { client, read_committed: reads_committed(&settings), group: None });
    Ok(consumer)
}

pub fn reads_committed(settings: &ClientSettings) -> bool {
    settings.get("isolation.level").is_some_and(|level| level.eq_ignore_ascii_case("read_committed"))
}

/// Also shows each record to `take`.
pub fn record_reports(
    ctx: &WorkloadContext,
    client: ClientId,
    reports: Vec<ConsumerReport>,
    mut take: impl FnMut(Partition, Offset, Value),
) {
    let mut pending: Option<Event> = None;
    for report in reports {
        let event = match report {
            ConsumerReport::Record(Consumed { partition, offset, broker, epoch, payload }) => {
                match payload::read(&payload, ctx.plan) {
                    None => continue,
                    Some(Ok(value)) => {
                        take(partition, offset, value);
                        if let Some(Event::Poll { partition: same, broker: from, epoch: of, records, .. }) =
                            &mut pending
                            && (*same, *from, *of) == (partition, broker, epoch)
                        {
                            records.push((offset, value));
                            continue;
                        }
                        Event::Poll { client, partition, broker, epoch, records: vec![(offset, value)] }
                    }
                    Some(Err(problem)) => Event::Corrupt { partition, offset: Some(offset), broker, problem },
                }
            }
            // Only a share group's members get these, and they record them themselves.
            ConsumerReport::Shared { .. } => continue,
            ConsumerReport::Assigned(partitions) => Event::Rebalanced { client, assigned: true, partitions },
            ConsumerReport::Revoked(partitions) => Event::Rebalanced { client, assigned: false, partitions },
            ConsumerReport::Reset { topic, index } => Event::OffsetReset { client, topic, index },
            ConsumerReport::Corrupt { partition: Some(partition), problem } => {
                Event::Corrupt { partition, offset: None, broker: None, problem }
            }
            // The final read meets the same batch, and knows its partition.
            ConsumerReport::Corrupt { partition: None, problem: error } | ConsumerReport::Error(error) => {
                Event::ClientError { client, error }
            }
        };
        pending.replace(event).into_iter().for_each(|finished| ctx.record(finished));
    }
    pending.into_iter().for_each(|event| ctx.record(event));
}
