//! `old-timestamps` and `future-timestamps`. The records come from a producer without idempotence, because Kafka forgets
//! a producer by the age of its records' timestamps.

use anyhow::Result;
use futures::future::join_all;
use highwater_history::{Event, Extra, Partition};
use highwater_wire::batch::BatchBuilder;

use super::{Destination, pause, random_partition};
use crate::context::WorkloadContext;
use crate::payload;
use crate::raw_write::{RawWriter, now_ms};
use crate::requests::retry;

const DAY_MS: i64 = 24 * 3600 * 1000;
/// Each is more than Kafka's default `segment.ms` older than the next and than the present, and so gets a segment of
/// its own. Retention removes only whole segments.
const BACKFILL_DAYS: [i64; 2] = [60, 8];
/// On both sides of Kafka's default retention.
const OLD_DAYS: [i64; 3] = [60, 8, 6];
const FUTURE_DAYS: i64 = 2;
const RECORDS_PER_BATCH: usize = 3;

/// Begins each log with old records. Only there can retention reach them before it reaches younger ones.
pub async fn backfill(ctx: &WorkloadContext<'_>) {
    let fill = async |partition| {
        for days in BACKFILL_DAYS {
            // Whatever is not written is not counted either.
            let _ = retry(ctx.world, ctx.timeouts.session_timeout / 2, async || {
                write(ctx, partition, -days * DAY_MS).await
            })
            .await;
        }
    };
    join_all(ctx.partitions().into_iter().map(fill)).await;
}

/// Mixes old records in among the others.
pub async fn write_old(ctx: &WorkloadContext<'_>) {
    // A record of the present must close the backfill's last segment.
    ctx.world
        .until(ctx.timeouts.max_wait, |view| view.writers_passed(None) && view.clients_passed(None))
        .await;
    while pause(ctx, 0, 1).await {
        let days = OLD_DAYS[ctx.between(1, OLD_DAYS.len() as u32) as usize - 1];
        // Its outcome is in the history.
        let _ = write(ctx, random_partition(ctx), -days * DAY_MS).await;
    }
}

/// They are few, since retention by time never gets past the first in a log.
pub async fn write_future(ctx: &WorkloadContext<'_>) {
    while pause(ctx, 1, 4).await {
        let _ = write(ctx, random_partition(ctx), FUTURE_DAYS * DAY_MS).await;
    }
}

async fn write(ctx: &WorkloadContext<'_>, partition: Partition, ahead_ms: i64) -> Result<()> {
    let destination = Destination::of(ctx, partition).await?;
    // Such a topic replaces a record's timestamp.
    let timestamp_type = destination.settings.get("message.timestamp.type");
    anyhow::ensure!(timestamp_type.is_none_or(|it| it != "LogAppendTime"), "it takes no timestamps");
    let ahead_ms = ahead_ms.min(destination.number("message.timestamp.after.max.ms").unwrap_or(i64::MAX) / 2);
    let mut writer = RawWriter::on_the_side(ctx, partition);
    let values = [(); RECORDS_PER_BATCH].map(|()| writer.next_value());
    values.iter().for_each(|&value| ctx.record(Event::Stamped { value, ahead_ms }));
    let (mut batch, mut bytes) = (BatchBuilder::new(now_ms(ctx.world) + ahead_ms), Vec::new());
    for value in values {
        payload::encode(&mut bytes, &ctx.plan.name, partition, value, ctx.plan.record_size as usize);
        batch.push(None, Some(&bytes));
    }
    let outcome = writer.write(destination.leader, batch).await;
    writer.close();
    outcome?;
    ctx.did(if ahead_ms < 0 { Extra::OldTimestamps } else { Extra::FutureTimestamps });
    Ok(())
}
