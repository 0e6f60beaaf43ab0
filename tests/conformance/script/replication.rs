//! A leader that loses its followers, and one that loses its place.

use anyhow::Result;
use highwater_interfaces::Cluster;
use highwater_wire::batch::BatchBuilder;

use super::MIN_ISR_2;
use crate::lab::{CONTROLLER, Lab};
use crate::probe::{ALL, DEBUGGER, EARLIEST, LATEST, Probe, TIMESTAMP, batch, filled};

/// Followers are held one at a time. Held together, they could leave the ISR in one step or in two.
pub async fn held_followers(lab: &Lab) -> Result<()> {
    lab.begin("held followers");
    let topic = lab.create("held", &[1, 2, 3], MIN_ISR_2).await?;
    topic.write(ALL, "a b").await?;
    topic.until_high_watermark(&[1, 2, 3], 2).await?;

    let third = lab.hold(1, 3)?;
    above_the_high_watermark(topic).await?;
    topic.produce("acks=all across the shrink to the minimum", ALL, batch("e")).await;
    lab.until_isr(topic, &[1, 2]).await?;
    lab.note_state("at the minimum", topic).await?;
    topic.until_high_watermark(&[1, 2], 5).await?;
    topic.on(3).survey("dropped follower").await;

    let second = lab.hold(1, 2)?;
    // The watermark stops with the shrink, so this write gets no NOT_ENOUGH_REPLICAS_AFTER_APPEND: it waits.
    let waiting = topic.while_unanswered((ALL, "f"), 6, below_the_minimum(lab, topic)).await?;
    lab.cluster.traffic().unblock(second)?;
    lab.note("acks=all across the shrink below the minimum", waiting.await);
    lab.until_isr(topic, &[1, 2]).await?;
    lab.cluster.traffic().unblock(third)?;
    lab.until_isr(topic, &[1, 2, 3]).await?;
    topic.until_high_watermark(&[1, 2, 3], 7).await?;
    topic.on(3).survey("returned follower").await;
    lab.note_history(topic).await
}

/// All of this happens within the lag limit, while the ISR is still whole.
async fn above_the_high_watermark(topic: Probe<'_>) -> Result<()> {
    topic.produce("acks=1 with one held", 1, filled(BatchBuilder::new(TIMESTAMP + 100), "c")).await;
    topic.survey("leader with one held").await;
    topic.timeout_ms(100).produce("acks=all with one held", ALL, batch("d")).await;
    topic.on(2).until_log_end(4).await?;
    for (label, offset) in [
        ("at the watermark", 2),
        ("above the watermark", 3),
        ("at the log end", 4),
        ("beyond the log end", 5),
    ] {
        topic.fetch(&format!("fetch {label}"), offset).await;
        topic.on(2).fetch(&format!("fetch {label}, on a follower"), offset).await;
    }
    topic.as_replica(DEBUGGER).fetch("fetch as replica -2", 0).await;
    topic.list_offset("time of an uncommitted record", TIMESTAMP + 100).await;
    topic
        .as_replica(DEBUGGER)
        .list_offset("time of an uncommitted record, as replica -2", TIMESTAMP + 100)
        .await;
    topic.list_offset("largest timestamp, uncommitted", -3).await;
    topic.end_of_epoch("end of the open epoch", 0).await;
    Ok(())
}

async fn below_the_minimum(lab: &Lab, topic: Probe<'_>) -> Result<()> {
    lab.until_isr(topic, &[1]).await?;
    topic.until_below_min_isr().await?;
    lab.note_state("below the minimum", topic).await?;
    topic.produce("acks=all below the minimum", ALL, batch("refused")).await;
    topic.produce("acks=1 below the minimum", 1, batch("g")).await;
    topic.survey("leader below the minimum").await;
    Ok(())
}

pub async fn fail_over(lab: &Lab) -> Result<()> {
    lab.begin("fail-over");
    let topic = lab.create("fail-over", &[1, 2, 3], MIN_ISR_2).await?;
    let numbered = || filled(BatchBuilder::new(TIMESTAMP).producer(7, 0, 0), "a b");
    topic.produce("an idempotent write", ALL, numbered()).await;
    topic.until_high_watermark(&[1, 2, 3], 2).await?;

    let holds = [lab.hold(1, CONTROLLER)?, lab.hold(1, 2)?, lab.hold(1, 3)?];
    lab.informed.borrow_mut().remove(&1);
    topic.produce("acks=1 on the isolated leader", 1, batch("lost lost")).await;
    let takeover = async {
        lab.until_leader(topic, 2).await?;
        lab.note_state("after the election", topic.on(2)).await?;
        topic.survey("deposed leader").await;
        topic.metadata("deposed leader, in Metadata").await;
        topic.in_epoch(1).fetch("deposed leader, fetch in the new epoch", 0).await;
        new_leader(topic.on(2)).await;
        topic.on(2).produce("the idempotent write again", ALL, numbered()).await;
        topic.on(2).elect("preferred election without the first replica", false).await;
        Ok(())
    };
    let waiting = topic.while_unanswered((ALL, "lost"), 5, takeover).await?;

    holds.into_iter().try_for_each(|hold| lab.cluster.traffic().unblock(hold))?;
    lab.informed.borrow_mut().insert(1);
    lab.note("acks=all on the isolated leader", waiting.await);
    lab.until_isr(topic, &[1, 2, 3]).await?;
    topic.until_high_watermark(&[1, 2, 3], 3).await?;
    topic.survey("old leader as follower").await;

    topic.elect("preferred election", false).await;
    lab.until_leader(topic, 1).await?;
    topic.elect("preferred election again", false).await;
    topic.elect("unclean election with a leader", true).await;
    topic.produce("a write in epoch 2", ALL, batch("back")).await;
    topic.survey("old leader back").await;
    lab.note_history(topic).await
}

async fn new_leader(leader: Probe<'_>) {
    leader.survey("new leader").await;
    leader.end_of_epoch("end of epoch 1 before any write", 1).await;
    leader.produce("a write in epoch 1", ALL, batch("new")).await;
    leader.list_offset("earliest offset", EARLIEST).await;
    for epoch in [0, 1, 2] {
        leader.in_epoch(epoch).fetch(&format!("Fetch in epoch {epoch}"), 0).await;
        leader.in_epoch(epoch).list_offset(&format!("ListOffsets in epoch {epoch}"), LATEST).await;
        leader.in_epoch(epoch).end_of_epoch(&format!("OffsetForLeaderEpoch in epoch {epoch}"), 0).await;
        leader.end_of_epoch(&format!("end of epoch {epoch}"), epoch).await;
    }
    leader.on(3).in_epoch(0).fetch("Fetch in epoch 0, on a follower", 0).await;
    leader.after_epoch(0).fetch("fetch from a diverged log", 4).await;
    leader.after_epoch(0).fetch("fetch from a shorter log", 2).await;
}
