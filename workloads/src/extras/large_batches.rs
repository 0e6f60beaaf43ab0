//! `large-batches`: batches of exactly the largest size that the topic takes, and now and then of one byte more.

use anyhow::{Context, Result};
use highwater_history::{Extra, Partition};
use highwater_wire::batch::BatchBuilder;

use super::{Destination, pause, random_partition};
use crate::context::WorkloadContext;
use crate::payload;
use crate::raw_write::{RawWriter, now_ms};

/// A topic may allow far more than clients and followers can fetch in one piece.
const LARGEST: i64 = 8 << 20;
const TOO_LARGE_ODDS: u32 = 4;
/// The pauses grow by a session timeout after this many, so that a long run does not fill the disk.
const BATCHES_PER_STEP: u32 = 8;

/// The first is written at once, since the faults may leave no other chance.
pub async fn run(ctx: &WorkloadContext<'_>) {
    for turn in 0.. {
        let is_too_large = turn % TOO_LARGE_ODDS == TOO_LARGE_ODDS - 1;
        if write(ctx, random_partition(ctx), is_too_large).await.is_ok() {
            ctx.did(Extra::LargeBatches);
        }
        let least = turn / BATCHES_PER_STEP;
        if !pause(ctx, least, least + 1).await {
            return;
        }
    }
}

async fn write(ctx: &WorkloadContext<'_>, partition: Partition, is_too_large: bool) -> Result<()> {
    let destination = Destination::of(ctx, partition).await?;
    let limits = ["max.message.bytes", "segment.bytes"].into_iter().filter_map(|key| destination.number(key));
    let size = limits.min().context("it has no limit")?.min(LARGEST) as usize + usize::from(is_too_large);
    let mut writer = RawWriter::on_the_side(ctx, partition);
    let (value, timestamp, mut bytes) = (writer.next_value(), now_ms(ctx.world), Vec::new());
    let mut padded_to = |length| {
        let mut batch = BatchBuilder::new(timestamp);
        payload::encode(&mut bytes, &ctx.plan.name, partition, value, length);
        batch.push(None, Some(&bytes));
        batch
    };
    // The framing depends on the payload's length, so it is measured twice.
    let length = (0..2).fold(size, |length, _| (length + size).saturating_sub(padded_to(length).size()));
    let outcome = writer.write(destination.leader, padded_to(length)).await;
    writer.close();
    Ok(outcome?)
}
