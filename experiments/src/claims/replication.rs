//! Beliefs about what a write waits for, and when it can be read.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use highwater_history::Acks;
use highwater_interfaces::BlockId;
use highwater_report::claims::Outcome;
use highwater_wire::ResponseError;

use super::Settled;
use super::lab::{LEADER, Lab, median};
use super::log::{ALL, Log, REPLICATION_TIME};
use crate::release;

pub const MIN_ISR_2: &[(&str, &str)] = &[("min.insync.replicas", "2")];
const EVERYONE: &[i32] = &[1, 2, 3];

pub async fn waits_for_whole_isr(lab: Lab<'_>) -> Result<Settled> {
    let (was_acknowledged, evidence) = write_without_one_follower(lab).await?;
    Settled::holds_if(!was_acknowledged, evidence)
}

pub async fn min_isr_is_a_quorum(lab: Lab<'_>) -> Result<Settled> {
    let (was_acknowledged, evidence) = write_without_one_follower(lab).await?;
    Settled::holds_if(was_acknowledged, evidence)
}

async fn write_without_one_follower(lab: Lab<'_>) -> Result<(bool, String)> {
    let log = replicated_topic(lab).await?;
    let hold = lab.hold(&[3])?;
    let answer = log.produce(ALL, &[(None, Some("held"))]).await?;
    let ends = (log.end_on(2).await?, log.end_on(3).await?);
    ensure!(
        ends == (2, 1) && log.isr().await? == EVERYONE,
        "the followers did not stay as they were meant to"
    );
    ensure!(
        matches!(answer, Ok(_) | Err(ResponseError::RequestTimedOut)),
        "the write was refused: {answer:?}"
    );
    lab.0.cluster.traffic().unblock(hold)?;
    lab.until("a write is acknowledged again", async || log.write(ALL, 1).await).await?;
    let outcome = if answer.is_ok() {
        "acknowledged".to_owned()
    } else {
        format!("not acknowledged in {REPLICATION_TIME:?}")
    };
    let evidence = format!(
        "With min.insync.replicas=2, an acks=all write that two of the three in-sync replicas had was {outcome}. Once the third could fetch again, the next one was."
    );
    Ok((answer.is_ok(), evidence))
}

pub async fn visible_early(lab: Lab<'_>) -> Result<Settled> {
    let log = replicated_topic(lab).await?;
    let hold = lab.hold(&[3])?;
    write_under_low_acks(&log).await?;
    log.until_end_on(2, 3).await?;
    let readable = readable_after_a_while(&log).await?;
    ensure!(
        log.end_on(3).await? == 1 && log.isr().await? == EVERYONE,
        "the held follower did not stay behind and in the ISR"
    );
    lab.0.cluster.traffic().unblock(hold)?;
    until_readable(&log).await?;
    Settled::holds_if(
        readable > 0,
        format!(
            "While one in-sync follower lacked them, {readable} of 2 records written under acks=0 and 1 could be read. Once it had them, both could."
        ),
    )
}

pub async fn watermark_stands_still(lab: Lab<'_>) -> Result<Settled> {
    let (readable, evidence) = write_to_lone_leader(lab).await?;
    if release(lab.0.cluster.target()).is_some_and(|version| !version.has_strict_min_isr()) {
        return Ok(Settled {
            outcome: Outcome::NotApplicable,
            evidence: format!("This release is older than 3.7. {evidence}"),
        });
    }
    Settled::holds_if(readable == 0, evidence)
}

pub async fn min_isr_ignores_low_acks(lab: Lab<'_>) -> Result<Settled> {
    let (readable, evidence) = write_to_lone_leader(lab).await?;
    Settled::holds_if(readable == 2, evidence)
}

async fn write_to_lone_leader(lab: Lab<'_>) -> Result<(usize, String)> {
    let log = replicated_topic(lab).await?;
    let hold = drop_followers(&log).await?;
    write_under_low_acks(&log).await?;
    let readable = readable_after_a_while(&log).await?;
    lab.0.cluster.traffic().unblock(hold)?;
    until_readable(&log).await?;
    let evidence = format!(
        "With min.insync.replicas=2 and the ISR down to the leader, it took a record under acks=0 and one under acks=1. {readable} of the 2 could be read until a follower was back."
    );
    Ok((readable, evidence))
}

pub async fn segment_ms_helps(lab: Lab<'_>) -> Result<Settled> {
    const RECORDS: usize = 100;
    let logs = [lab.topic("short", &[("segment.ms", "100")]).await?, lab.topic("long", &[]).await?];
    let mut lengths = [const { Vec::new() }; 2];
    for number in 0..RECORDS {
        for (log, lengths) in logs.iter().zip(&mut lengths) {
            let write_and_read = async {
                let offset = log.produce(ALL, &[(None, Some(&number.to_string()))]).await??;
                lab.until("the record is readable", async || {
                    log.fetch(offset).await?.pop().context("it is not")
                })
                .await
            };
            lengths.push(lab.timed(write_and_read).await?.1);
        }
        lab.wait(Duration::from_millis(20)).await;
    }
    let mut in_place = [0; 2];
    for (log, in_place) in logs.iter().zip(&mut in_place) {
        let records = log.read().await?;
        *in_place = records
            .iter()
            .filter(|record| record.value.as_deref() == Some(record.offset.to_string().as_bytes()))
            .count();
    }
    let ([short, long], [short_in_place, long_in_place]) = (lengths.map(median), in_place);
    // Waiting for a segment to close would cost a good part of its 100 ms. Less is noise.
    let is_sooner = short * 2 < long && long - short > Duration::from_millis(20);
    Settled::holds_if(
        is_sooner || short_in_place > long_in_place,
        format!(
            "From sending a record to reading it, replicated, took {short:.1?} with segment.ms=100 and {long:.1?} with the default of 7 days (medians). \
             {short_in_place} and {long_in_place} of {RECORDS} records were in order."
        ),
    )
}

/// It holds one record, on all three replicas.
pub async fn replicated_topic(lab: Lab<'_>) -> Result<Log<'_>> {
    let log = lab.topic("replicated", MIN_ISR_2).await?;
    log.write(ALL, 1).await?;
    log.until_end_on(3, 1).await?;
    Ok(log)
}

/// Takes the ISR down to the leader, which gains one record.
pub async fn drop_followers(log: &Log<'_>) -> Result<BlockId> {
    let hold = log.lab.hold(&[2, 3])?;
    // A follower that has every record is never dropped.
    log.write(Acks::Leader, 1).await?;
    log.until_isr(&[LEADER]).await?;
    // Kafka shows a new ISR in Metadata before its partition acts on it. It counts the replicas before it checks the CRC.
    let has_noticed = async || {
        let answer = log.produce_corrupt().await?;
        (answer == Err(ResponseError::NotEnoughReplicas)).then_some(()).context("it does not")
    };
    // A leader that never refuses is for the experiment to find.
    let _ = log.lab.until("the leader counts too few replicas", has_noticed).await;
    Ok(hold)
}

async fn write_under_low_acks(log: &Log<'_>) -> Result<()> {
    let end = log.end_on(LEADER).await?;
    log.produce(Acks::Leader, &[(Some("low"), Some("acks=1"))])
        .await?
        .context("an acks=1 write was refused")?;
    // No answer ever comes, so only the log can tell.
    let batch = log.batch(&[(Some("low"), Some("acks=0"))]).into();
    let client = log.lab.client(LEADER).with_timeout(Duration::from_secs(1));
    let _ = client.produce(log.name, 0, batch, Acks::None, REPLICATION_TIME).await;
    log.until_end_on(LEADER, end + 2).await
}

async fn readable(log: &Log<'_>) -> Result<usize> {
    Ok(log.read().await?.iter().filter(|record| record.key.is_some()).count())
}

async fn readable_after_a_while(log: &Log<'_>) -> Result<usize> {
    log.lab.wait(Duration::from_secs(1)).await;
    readable(log).await
}

async fn until_readable(log: &Log<'_>) -> Result<()> {
    log.lab
        .until("the records are readable", async || {
            (readable(log).await? == 2).then_some(()).context("they are not")
        })
        .await
}
