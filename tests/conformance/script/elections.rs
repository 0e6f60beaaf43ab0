//! Broker 1 is killed as the last member of several ISRs. Each topic is set up to recover in another way.

use anyhow::Result;
use highwater_interfaces::Cluster;
use highwater_wire::kraft::NO_LEADER;

use super::{MIN_ISR_2, admin};
use crate::lab::Lab;
use crate::metadata_log::History;
use crate::probe::{ALL, EARLIEST, LATEST, Probe, TIMESTAMP, batch};

#[derive(Clone, Copy)]
struct Topics<'a> {
    /// Broker 2 is in the ELR.
    eligible: Probe<'a>,
    /// Broker 2 takes over with records above its high watermark.
    lagging: Probe<'a>,
    /// Stays offline until broker 1 is back.
    last_known: Probe<'a>,
    /// Allows broker 3 to lead with less data.
    unclean: Probe<'a>,
    /// Gets the same by ElectLeaders.
    forced: Probe<'a>,
    /// Loses its ELR to a change of `min.insync.replicas`.
    cleared: Probe<'a>,
}

impl<'a> Topics<'a> {
    async fn create(lab: &'a Lab) -> Result<Self> {
        Ok(Self {
            eligible: lab.create("eligible", &[1, 2, 3], MIN_ISR_2).await?,
            lagging: lab.create("lagging", &[1, 2, 3], &[("min.insync.replicas", "3")]).await?,
            last_known: lab.create("last-known", &[1, 3], &[]).await?,
            unclean: lab.create("unclean", &[1, 3], &[("unclean.leader.election.enable", "true")]).await?,
            forced: lab.create("forced", &[1, 3], &[]).await?,
            cleared: lab.create("cleared", &[1, 3], MIN_ISR_2).await?,
        })
    }

    fn all(self) -> [Probe<'a>; 6] {
        [self.eligible, self.lagging, self.last_known, self.unclean, self.forced, self.cleared]
    }

    async fn note_states(self, lab: &Lab, when: &str) -> Result<()> {
        for topic in self.all() {
            lab.note_state(&format!("{} {when}", topic.topic), topic.on(2)).await?;
        }
        Ok(())
    }
}

pub async fn run(lab: &Lab) -> Result<()> {
    lab.begin("elections");
    let topics = Topics::create(lab).await?;
    for topic in topics.all() {
        topic.write(ALL, "a").await?;
        topic.until_high_watermark(&History::read(lab, topic.topic).await?.state.replicas, 1).await?;
    }
    let third = lab.hold(1, 3)?;
    drop_broker_3(lab, topics).await?;
    let second = lab.hold(1, 2)?;
    topics.eligible.write(1, "uncommitted").await?;
    lab.until_isr(topics.eligible, &[1]).await?;
    topics.note_states(lab, "before the kill").await?;

    // Broker 3 must not join the new leader before its state has been seen.
    let between_followers = lab.hold(2, 3)?;
    lab.cluster.kill(1).await?;
    lab.informed.borrow_mut().remove(&1);
    without_broker_1(lab, topics).await?;
    lab.cluster.start(1).await?;
    lab.informed.borrow_mut().insert(1);
    lab.until_leader(topics.last_known, 1).await?;
    topics.note_states(lab, "with broker 1 back").await?;

    lab.cluster.traffic().unblock(second)?;
    lab.until_isr(topics.eligible, &[1, 2]).await?;
    lab.until_isr(topics.lagging, &[1, 2]).await?;
    [third, between_followers].into_iter().try_for_each(|hold| lab.cluster.traffic().unblock(hold))?;
    healed(lab, topics).await
}

async fn drop_broker_3(lab: &Lab, topics: Topics<'_>) -> Result<()> {
    for topic in topics.all() {
        topic.write(1, "b").await?;
    }
    lab.until_isr(topics.eligible, &[1, 2]).await?;
    topics.eligible.until_high_watermark(&[1, 2], 2).await?;
    lab.until_isr(topics.lagging, &[1, 2]).await?;
    topics.lagging.on(2).until_log_end(2).await?;
    for topic in [topics.last_known, topics.unclean, topics.forced, topics.cleared] {
        lab.until_isr(topic, &[1]).await?;
    }
    admin::alter(lab, topics.cleared.topic, "min.insync.replicas", "1").await;
    lab.until_state(topics.cleared, "the ELR is empty", |state| state.elr.is_empty()).await
}

async fn without_broker_1(lab: &Lab, topics: Topics<'_>) -> Result<()> {
    lab.until_leader(topics.eligible, 2).await?;
    lab.until_leader(topics.lagging, 2).await?;
    lab.until_leader(topics.unclean, 3).await?;
    lab.until_leader(topics.last_known, NO_LEADER).await?;
    topics.note_states(lab, "without broker 1").await?;

    let elected = topics.eligible.on(2);
    elected.produce("acks=all on the leader from the ELR", ALL, batch("refused")).await;
    elected.produce("acks=1 on the leader from the ELR", 1, batch("new")).await;
    elected.survey("leader from the ELR").await;

    let lagging = topics.lagging.on(2);
    lagging.survey("lagging watermark").await;
    lagging.version(4).list_offset("lagging watermark, in version 4", LATEST).await;
    for (label, timestamp) in [("earliest", EARLIEST), ("early time", 0), ("late time", TIMESTAMP + 1)] {
        lagging.list_offset(&format!("lagging watermark, {label}"), timestamp).await;
    }

    let offline = topics.last_known.on(3);
    offline.survey("offline partition").await;
    offline.produce("a write to an offline partition", 1, batch("refused")).await;
    offline.elect("preferred election on an offline partition", false).await;

    topics.forced.on(3).elect("unclean election on request", true).await;
    lab.until_leader(topics.forced, 3).await?;
    for topic in [topics.unclean, topics.forced] {
        topic.on(3).survey(&format!("{} on its new leader", topic.topic)).await;
        topic.on(3).produce(&format!("a write to {}", topic.topic), ALL, batch("new")).await;
    }
    Ok(())
}

async fn healed(lab: &Lab, topics: Topics<'_>) -> Result<()> {
    for topic in topics.all() {
        let replicas = &History::read(lab, topic.topic).await?.state.replicas;
        let end = if topic.topic == topics.eligible.topic { 3 } else { 2 };
        lab.until_isr(topic, replicas).await?;
        topic.until_high_watermark(replicas, end).await?;
        for broker in replicas {
            topic.on(*broker).survey(&format!("{} healed on broker {broker}", topic.topic)).await;
        }
        lab.note_history(topic).await?;
    }
    Ok(())
}
