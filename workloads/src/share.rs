//! The `share` workload: members of one share group accept most records, and release some to get them again.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use highwater_history::{ClientId, Event, Offset, Partition};
use highwater_interfaces::{Consumed, ConsumerReport, ShareConsumer, View};

use crate::context::WorkloadContext;
use crate::probes::share_group;
use crate::readers::record_reports;
use crate::{client_settings, payload};

const RELEASE_ODDS: u32 = 10;

#[derive(Default)]
pub struct ShareConsumers {
    /// The offsets that some member has asked to accept.
    accepted: RefCell<BTreeMap<Partition, BTreeSet<Offset>>>,
}

impl ShareConsumers {
    /// Runs one member after another. A member leaves after a while, unless the run is ending.
    pub async fn join_and_leave(&self, ctx: &WorkloadContext<'_>) -> Result<()> {
        let clock = &ctx.world.clock;
        loop {
            let client = ctx.new_client();
            let settings = client_settings::share_consumer(ctx.plan, ctx.timeouts, client);
            let mut share_consumer = ctx.world.clients.share_consumer(&ctx.topics, &settings)?;
            ctx.record(Event::ShareConsumer { client });
            let leaves_at = clock.now() + ctx.random_duration(6, 14);
            while clock.now() < leaves_at || ctx.is_winding_down.get() {
                self.poll_and_acknowledge(ctx, client, &mut *share_consumer).await;
            }
            ctx.record(Event::Closed { client, crashed: false });
            clock.within(ctx.timeouts.session_timeout * 4, share_consumer.leave()).await;
        }
    }

    async fn poll_and_acknowledge(
        &self,
        ctx: &WorkloadContext<'_>,
        client: ClientId,
        share_consumer: &mut dyn ShareConsumer,
    ) {
        let reports = share_consumer.poll(ctx.timeouts.session_timeout / 5).await;
        let (mut shared, mut others) = (Vec::new(), Vec::new());
        for report in reports {
            match report {
                ConsumerReport::Shared { record, delivery } => shared.push((record, delivery)),
                other => others.push(other),
            }
        }
        record_reports(ctx, client, others, |_, _, _| ());
        if shared.is_empty() {
            return;
        }
        let (mut records, mut released) = (Vec::new(), Vec::new());
        for (Consumed { partition, offset, payload, .. }, delivery) in shared {
            match payload::read(&payload, ctx.plan) {
                Some(Ok(value)) => records.push((partition, offset, value, delivery)),
                Some(Err(problem)) => {
                    ctx.record(Event::Corrupt { partition, offset: Some(offset), broker: None, problem })
                }
                None => {}
            }
            // Only once, so that it stays far from the limit on deliveries.
            if delivery == 1 && ctx.one_in(RELEASE_ODDS) {
                released.push((partition, offset));
            } else {
                self.accepted.borrow_mut().entry(partition).or_default().insert(offset);
            }
        }
        ctx.record(Event::Shared { client, records });
        ctx.record(Event::ShareAck { client, released: released.clone() });
        let error = share_consumer.acknowledge(released).await.err();
        ctx.record(Event::ShareAcked { client, error });
    }

    /// Waits, though not for ever, until every record has been accepted, and then for any to come again.
    pub async fn drain(&self, ctx: &WorkloadContext<'_>) {
        let (world, since) = (ctx.world, ctx.world.journal.stamp());
        let is_done = |view: &View| {
            view.partitions_in_use().all(|(partition, known)| {
                let accepted = self.accepted.borrow().get(&partition).map_or(0, BTreeSet::len);
                known.high_watermark_since(since).is_some_and(|end| accepted as Offset >= end)
            })
        };
        world.until(ctx.timeouts.max_wait, is_done).await;
        world.clock.sleep(ctx.timeouts.session_timeout).await;
        share_group::ask_for_starts(world, ctx.plan).await;
    }
}
