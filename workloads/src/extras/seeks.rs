//! `seeks`: readers that start in the middle of a log, at a random offset or at the one that a timestamp leads to.

use anyhow::{Context, Result};
use highwater_admin::{AdminClient, Fetch, OffsetQuery};
use highwater_history::{Epoch, Event, Extra, NodeId, Offset, Partition};
use highwater_interfaces::{Consumed, ConsumerReport};

use super::random_partition;
use crate::context::WorkloadContext;
use crate::raw_write::now_ms;
use crate::readers::record_reports;
use crate::requests::noting_errors;

const RECORDS_PER_SEEK: usize = 20;
const SEEKS_PER_SESSION: u32 = 4;
const DAY_MS: i64 = 24 * 3600 * 1000;

struct Seeker<'a> {
    ctx: &'a WorkloadContext<'a>,
    started_ms: i64,
    /// Of the last record that it was given. Only a timestamp that a record really has tests the boundary.
    last_timestamp: Option<i64>,
    reads_committed: bool,
}

pub async fn run<'a>(ctx: &'a WorkloadContext<'a>) {
    let reads_committed = !ctx.plan.workload.coordinators().is_empty();
    let mut seeker = Seeker { ctx, started_ms: now_ms(ctx.world), last_timestamp: None, reads_committed };
    while !ctx.is_winding_down.get() {
        // A broker under a fault refuses or does not answer, and the next seek goes elsewhere.
        let _ = seeker.seek(random_partition(ctx)).await;
        ctx.world.clock.sleep(ctx.timeouts.session_timeout / SEEKS_PER_SESSION).await;
    }
}

impl Seeker<'_> {
    async fn seek(&mut self, partition: Partition) -> Result<()> {
        let (ctx, world, (topic, index)) = (self.ctx, self.ctx.world, self.ctx.topics.locate(partition));
        let state = world.journal.view().state(partition).cloned().context("its state is unknown")?;
        let node = state.leader.context("it has no leader")?;
        let (asked, leader) = (world.journal.stamp(), AdminClient::of(world, node));
        let query = if self.reads_committed { OffsetQuery::LastStable } else { OffsetQuery::HighWatermark };
        let latest = leader.position(topic, index, query).await?;
        let offset = if ctx.one_in(2) {
            let start = leader.offset(topic, index, OffsetQuery::LogStart).await?;
            start + Offset::from(ctx.between(0, u32::try_from(latest.offset - start)?))
        } else {
            let timestamp = self.random_timestamp();
            let answer =
                leader.offset_for_time(topic, index, timestamp, latest.epoch, self.reads_committed).await;
            let found = noting_errors(world, node, answer)?;
            ctx.record(Event::TimeLookup { node, partition, asked, timestamp, latest: latest.offset, found });
            found.context("no record is that late")?.0
        };
        let followers = Vec::from_iter(state.isr.iter().filter(|other| **other != node));
        let follower = followers.get(ctx.between(0, followers.len() as u32 * 2) as usize);
        self.read(follower.map_or(node, |it| **it), partition, offset, latest.epoch).await
    }

    fn random_timestamp(&self) -> i64 {
        let (ctx, draw) =
            (self.ctx, |most: i64| i64::from(self.ctx.between(0, most.clamp(0, u32::MAX.into()) as u32)));
        match (self.last_timestamp, ctx.between(1, 8)) {
            (Some(last), 1..=3) => last - 1 + draw(2),
            // Among old and future timestamps, or beyond all.
            (_, 4) => self.started_ms - 9 * DAY_MS + draw(12 * DAY_MS),
            _ => self.started_ms + draw(now_ms(ctx.world) - self.started_ms),
        }
    }

    /// Each seek is a consumer of its own, so the checks of any consumer apply to it.
    async fn read(
        &mut self,
        node: NodeId,
        partition: Partition,
        offset: Offset,
        epoch: Option<Epoch>,
    ) -> Result<()> {
        let (ctx, client, reads_committed) = (self.ctx, self.ctx.new_client(), self.reads_committed);
        ctx.record(Event::SideClient { client });
        ctx.record(Event::Consumer { client, read_committed: reads_committed, group: None });
        ctx.record(Event::Seek { client, partition, offset });
        // A small fetch ends in the middle of a transaction, and the list of aborted ones must still cover it.
        let ((topic, index), max_bytes) = (ctx.topics.locate(partition), 1 << ctx.between(6, 14));
        let fetch = Fetch { epoch, reads_committed, max_bytes, ..Fetch::new(topic, index, offset) };
        let answer = noting_errors(ctx.world, node, AdminClient::of(ctx.world, node).consume(fetch).await);
        let given = answer.iter().flat_map(|it| &it.records).take(RECORDS_PER_SEEK).map(|(epoch, record)| {
            self.last_timestamp = Some(record.timestamp).filter(|it| *it > 0);
            let payload = record.value.clone().or(record.header.clone()).unwrap_or_default();
            let (offset, broker) = (record.offset, Some(node));
            ConsumerReport::Record(Consumed { partition, offset, broker, epoch: *epoch, payload })
        });
        let reports = Vec::from_iter(given);
        if !reports.is_empty() {
            ctx.did(Extra::Seeks);
        }
        record_reports(ctx, client, reports, |_, _, _| ());
        ctx.record(Event::Closed { client, crashed: false });
        Ok(answer.map(drop)?)
    }
}
