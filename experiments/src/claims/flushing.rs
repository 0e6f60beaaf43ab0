//! Beliefs about when a broker fsyncs. What a power cut leaves is what had been fsynced.

use std::time::Duration;

use anyhow::{Result, ensure};
use highwater_admin::ConfigResource;
use highwater_history::Acks;
use highwater_interfaces::DiskFault;

use super::Settled;
use super::lab::{ANSWER_TIME, LEADER, Lab, median};
use super::log::ALL;
use crate::release;

pub async fn off_by_default(lab: Lab<'_>) -> Result<Settled> {
    let log = lab.topic("plain", &[]).await?;
    log.write(ALL, 100).await?;
    lab.wait(Duration::from_secs(10)).await;
    lab.cut_power().await?;
    let left = log.high_watermark().await?;
    log.write(ALL, 100).await?;
    ensure!(lab.0.cluster.stop(LEADER, ANSWER_TIME).await?, "the broker did not shut down cleanly");
    lab.cut_power().await?;
    let kept = log.high_watermark().await? - left;
    Settled::holds_if(
        left == 0,
        format!(
            "Of 100 records that were 10 s old, a power cut left {left}. After a clean shutdown, it left {kept} of 100."
        ),
    )
}

pub async fn every_5000(lab: Lab<'_>) -> Result<Settled> {
    let log = lab.topic("plain", &[]).await?;
    let settings = log.settings().await?;
    let [messages, flush, segment] = ["flush.messages", "flush.ms", "segment.ms"]
        .map(|key| settings.get(key).map_or("unset", String::as_str));
    for _ in 0..200 {
        log.produce(ALL, &[(None, Some("record")); 100]).await??;
    }
    lab.wait(Duration::from_secs(7)).await;
    log.write(ALL, 1).await?;
    lab.cut_power().await?;
    let left = log.high_watermark().await?;
    Settled::holds_if(
        left >= 20_000 && segment == "60000",
        format!(
            "The broker reports flush.messages={messages}, flush.ms={flush} and segment.ms={segment}. Of 20,000 records that were 7 s old, a power cut left {left}."
        ),
    )
}

pub async fn ack_does_not_wait(lab: Lab<'_>) -> Result<Settled> {
    const DELAY: Duration = Duration::from_millis(200);
    let (plain, flushed) =
        (lab.topic("plain", &[]).await?, lab.topic("flushed", &[("flush.messages", "1")]).await?);
    plain.write(Acks::Leader, 1).await?;
    flushed.write(Acks::Leader, 1).await?;
    lab.0.cluster.set_disk_fault(LEADER, Some(DiskFault::Slow(DELAY))).await?;
    // The quickest of several is the one that nothing else held up.
    let quickest = |lengths: Vec<Duration>| lengths.into_iter().min().unwrap_or_default();
    let (plain, flushed) =
        (quickest(plain.write(Acks::Leader, 5).await?), quickest(flushed.write(Acks::Leader, 5).await?));
    Settled::holds_if(
        flushed < plain + DELAY / 2,
        format!(
            "On a disk where each write and each fsync takes {DELAY:?}, an acks=1 write took {plain:.0?} by default and {flushed:.0?} with flush.messages=1."
        ),
    )
}

/// The flusher runs once after each start, at a time that old releases do not let us choose. So a record must
/// survive twice.
pub async fn flush_ms_alone(lab: Lab<'_>) -> Result<Settled> {
    let log = lab.topic("timed", &[("flush.ms", "100")]).await?;
    let mut left = 0;
    for _ in 0..2 {
        let before = log.high_watermark().await?;
        log.write(ALL, 100).await?;
        lab.wait(Duration::from_secs(3)).await;
        lab.cut_power().await?;
        left = log.high_watermark().await? - before;
        if left < 100 {
            break;
        }
    }
    Settled::holds_if(
        left == 100,
        format!(
            "With flush.ms=100 and no other setting, a power cut left {left} of 100 records that were 3 s old."
        ),
    )
}

/// The threshold is lowered after the last append, so that only the flusher could act on it.
pub async fn scheduler_counts(lab: Lab<'_>) -> Result<Settled> {
    let timed = lab.topic("timed", &[("flush.ms", "100")]).await?;
    let counted = lab.topic("counted", &[("flush.ms", "3600000"), ("flush.messages", "1000")]).await?;
    counted.write(ALL, 25).await?;
    timed.write(ALL, 25).await?;
    lab.client(LEADER).set_config(ConfigResource::Topic, counted.name, "flush.messages", "10").await?;
    // Before 3.8 nothing can bring the flusher's first run forward.
    let can_hurry = release(lab.0.cluster.target()).is_some_and(|version| !version.is_before(3, 8));
    lab.wait(Duration::from_secs(if can_hurry { 3 } else { 33 })).await;
    lab.cut_power().await?;
    let (by_time, by_count) = (timed.high_watermark().await?, counted.high_watermark().await?);
    ensure!(by_time == 25, "the flusher did not run");
    Settled::holds_if(
        by_count > 0,
        format!(
            "With the flusher running every 100 ms, a power cut left all 25 records that were past flush.ms, and {by_count} of 25 that were past a lowered flush.messages=10."
        ),
    )
}

pub async fn costs_throughput(lab: Lab<'_>) -> Result<Settled> {
    const DELAY: Duration = Duration::from_millis(10);
    const RECORDS: usize = 250;
    let logs = [
        lab.topic("never", &[]).await?,
        lab.topic("hundred", &[("flush.messages", "100")]).await?,
        lab.topic("each", &[("flush.messages", "1")]).await?,
    ];
    lab.0.cluster.set_disk_fault(LEADER, Some(DiskFault::Slow(DELAY))).await?;
    // In turn, so that a busy moment slows all three alike.
    let mut lengths = [const { Vec::new() }; 3];
    for _ in 0..RECORDS {
        for (log, lengths) in logs.iter().zip(&mut lengths) {
            lengths.extend(log.write(ALL, 1).await?);
        }
    }
    let [unflushed, _, flushed] = lengths.map(|lengths| 1.0 / median(lengths).as_secs_f64());
    lab.0.cluster.set_disk_fault(LEADER, None).await?;
    lab.cut_power().await?;
    let mut lost = [RECORDS as i64; 3];
    for (log, lost) in logs.iter().zip(&mut lost) {
        *lost -= log.high_watermark().await?;
    }
    let [never, hundred, each] = lost;
    Settled::holds_if(
        each < hundred && hundred < never && flushed < unflushed * 0.9,
        format!(
            "Of {RECORDS} records, a power cut took {never} by default, {hundred} with flush.messages=100 and {each} with 1. On a disk where each \
             write and fsync takes {DELAY:?}, one writer made {unflushed:.0} writes a second by default and {flushed:.0} with 1."
        ),
    )
}

pub async fn segment_ms_flushes(lab: Lab<'_>) -> Result<Settled> {
    let config = [("segment.ms", "1000")];
    let (idle, busy) = (lab.topic("idle", &config).await?, lab.topic("busy", &config).await?);
    idle.write(ALL, 1).await?;
    for _ in 0..2 {
        busy.write(ALL, 1).await?;
        lab.wait(Duration::from_secs(3)).await;
    }
    lab.cut_power().await?;
    let (idle, busy) = (idle.high_watermark().await?, busy.high_watermark().await?);
    Settled::holds_if(
        idle == 1,
        format!(
            "With segment.ms=1000, a power cut left {idle} of 1 record that was 6 s old. Where a second record came after 3 s and rolled the segment, it left {busy} of 2."
        ),
    )
}

pub async fn segment_ms_names(lab: Lab<'_>) -> Result<Settled> {
    let of_broker = lab.broker_configs(LEADER).await?;
    let mut known = Vec::new();
    for name in ["log.segment.ms", "kafka.segment.ms", "segment.ms", "log.roll.ms"] {
        let for_topics = lab.create_topic(name, &[(name, "1000")]).await?;
        known.extend((for_topics || of_broker.has(name)).then_some(name));
    }
    ensure!(!known.is_empty(), "the cluster knows not even segment.ms");
    Settled::holds_if(
        known.starts_with(&["log.segment.ms", "kafka.segment.ms"]),
        format!(
            "Of log.segment.ms, kafka.segment.ms, segment.ms and log.roll.ms, the broker lists or a topic takes: {}.",
            known.join(", ")
        ),
    )
}
