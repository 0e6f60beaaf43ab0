//! Beliefs about what takes records out of a log.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use highwater_history::Offset;
use highwater_interfaces::ConsumerReport;

use super::Settled;
use super::clients::settings;
use super::lab::{LEADER, Lab};
use super::log::{ALL, Log};

const RECORDS: usize = 100;

pub async fn reading_removes_nothing(lab: Lab<'_>) -> Result<Settled> {
    let log = lab.topic("shared", &[]).await?;
    log.write(ALL, RECORDS).await?;
    let first = consume(&log, "first", &[RECORDS as Offset]).await?;
    let second = consume(&log, "second", &[RECORDS as Offset, 0]).await?;
    let again = consume(&log, "second", &[]).await?;
    let (start, are_equal) = (log.start().await?, first == second && second == again);
    Settled::holds_if(
        are_equal && first.len() == RECORDS && start == 0,
        format!(
            "Of {RECORDS} records, one group read and committed {}. Another then read {}, and {} after a reset; the three sequences were {}. The log still starts at {start}.",
            first.len(),
            second.len(),
            again.len(),
            if are_equal { "equal" } else { "not equal" }
        ),
    )
}

/// Reads up to the last record as a group's one member, and then commits each of these offsets.
async fn consume(log: &Log<'_>, group: &str, commits: &[Offset]) -> Result<Vec<(Offset, Vec<u8>)>> {
    let world = log.lab.0;
    let config = [("group.id", group), ("enable.auto.commit", "false"), ("auto.offset.reset", "earliest")];
    let mut member = world.clients.member(&log.topics(), &settings(&config))?;
    let (mut read, deadline) =
        (Vec::<(Offset, Vec<u8>)>::new(), world.clock.now() + world.cluster.timeouts().max_wait);
    while read.last().is_none_or(|(offset, _)| offset + 1 < RECORDS as Offset) && world.clock.now() < deadline
    {
        for report in member.poll(Duration::from_millis(100)).await {
            if let ConsumerReport::Record(record) = report {
                read.push((record.offset, record.payload.to_vec()));
            }
        }
    }
    ensure!(member.membership().is_some(), "the group {group} never formed");
    for offset in commits {
        member.commit([(0, *offset)].into()).await.map_err(|error| anyhow!("a commit failed: {error}"))?;
    }
    member.leave().await;
    Ok(read)
}

pub async fn three_ways(lab: Lab<'_>) -> Result<Settled> {
    let aged = lab.topic("aged", &[("retention.ms", "1000"), ("segment.ms", "100")]).await?;
    let config =
        [("cleanup.policy", "compact"), ("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0.01")];
    let (compacted, trimmed) = (lab.topic("compacted", &config).await?, lab.topic("trimmed", &[]).await?);
    aged.write(ALL, RECORDS).await?;
    trimmed.write(ALL, RECORDS).await?;
    for value in [Some("old"), None] {
        compacted.produce(ALL, &[(Some("key"), value)]).await??;
    }
    lab.client(LEADER).delete_records(trimmed.name, 0, 50).await?;

    // Only closed segments are cleaned, and only a later record closes one.
    let is_cleaned = async || {
        lab.wait(Duration::from_millis(200)).await;
        aged.write(ALL, 1).await?;
        compacted.produce(ALL, &[(Some("other"), Some("new"))]).await??;
        let first = compacted.read().await?.first().map(|record| record.offset).filter(|offset| *offset > 0);
        Some(aged.start().await?).filter(|start| *start > 0).zip(first).context("they have not")
    };
    let (aged_start, first_kept) = lab.until("retention and compaction have run", is_cleaned).await?;
    let trimmed_start = trimmed.start().await?;
    Settled::holds_if(
        trimmed_start == 50,
        format!(
            "No consumer group existed. With retention.ms=1000 the log's start moved to {aged_start}. After a tombstone, compaction removed the value at \
             offset 0, and the first record left kept its offset of {first_kept}. DeleteRecords(50) moved the start to {trimmed_start}."
        ),
    )
}
