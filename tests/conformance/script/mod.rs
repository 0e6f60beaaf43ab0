//! The requests and faults that both targets get. Each part starts and ends with a healthy cluster.

mod admin;
mod cleanup;
mod elections;
mod groups;
mod reading;
mod reassignment;
mod replication;
mod settings;
mod timestamps;
mod transactions;
mod writing;

use anyhow::Result;

use crate::lab::{Lab, Settings};

/// The same on both targets. The timeouts leave a busy machine the time to observe a state before it changes.
pub const BROKER_SETTINGS: Settings = &[
    ("broker.heartbeat.interval.ms", "500"),
    ("broker.session.timeout.ms", "9000"),
    ("controller.quorum.fetch.timeout.ms", "4000"),
    ("controller.quorum.request.timeout.ms", "4000"),
    ("controller.socket.timeout.ms", "4000"),
    ("default.replication.factor", "3"),
    ("group.initial.rebalance.delay.ms", "0"),
    ("log.cleaner.backoff.ms", "500"),
    ("log.initial.task.delay.ms", "500"),
    ("log.retention.check.interval.ms", "500"),
    ("log.retention.ms", "-1"),
    ("num.partitions", "2"),
    ("offsets.topic.num.partitions", "1"),
    ("replica.lag.time.max.ms", "6000"),
    ("replica.socket.timeout.ms", "6000"),
    ("transaction.abort.timed.out.transaction.cleanup.interval.ms", "500"),
    ("transaction.state.log.num.partitions", "1"),
];

const MIN_ISR_2: Settings = &[("min.insync.replicas", "2")];

/// What a transcript must show for the script to have reached the states that it is meant to compare.
pub const LANDMARKS: &[(&str, &str)] = &[
    ("produce: the log", "records=[0/0:a 1/0:b 2/0:c 3/0:d"),
    ("produce: acks=0 to a follower", "closed"),
    ("produce: acks=2", "InvalidRequiredAcks"),
    ("bad batches: wrong CRC", "CorruptMessage"),
    ("bad batches: oversize", "MessageTooLarge"),
    ("idempotence: duplicate", "ok offset=0"),
    ("idempotence: gap", "OutOfOrderSequenceNumber"),
    ("fetch: beyond the log end", "OffsetOutOfRange"),
    ("misdirected: ListOffsets, follower", "NotLeaderOrFollower"),
    ("misdirected: Fetch, future epoch", "UnknownLeaderEpoch"),
    ("topics: create existing", "TopicAlreadyExists"),
    ("auto-creation: replicas of each partition", "[3, 3]"),
    ("configs: min.insync.replicas", "value=2 source=1"),
    ("held followers: acks=all with one held", "RequestTimedOut"),
    ("held followers: leader with one held, latest offset", "ok offset=2"),
    ("held followers: leader with one held, log end", "ok offset=3"),
    ("held followers: below the minimum", "isr=[1] elr=[2]"),
    ("held followers: acks=all below the minimum", "NotEnoughReplicas"),
    ("held followers: leader below the minimum, latest offset", "ok offset=5"),
    ("held followers: leader below the minimum, log end", "ok offset=7"),
    ("fail-over: deposed leader, log end", "ok offset=5"),
    ("fail-over: Fetch in epoch 0", "FencedLeaderEpoch"),
    ("fail-over: old leader as follower, fetch", "records=[0/0:a 1/0:b 2/1:new]"),
    ("elections: eligible without broker 1", "leader=2 epoch=1 isr=[2] elr=[1]"),
    ("elections: last-known without broker 1", "leader=-1 epoch=1 isr=[] elr=[1] last_known=[1]"),
    ("elections: last-known with broker 1 back", "leader=1 epoch=2 isr=[1] elr=[] last_known=[] Recovering"),
    ("elections: unclean without broker 1", "leader=3 epoch=1 isr=[3] elr=[] last_known=[] Recovering"),
    ("elections: unclean healed on broker 1, fetch", "records=[0/0:a 1/1:new]"),
    ("elections: lagging watermark, latest offset", "OffsetNotAvailable"),
    ("elections: metadata record 4 of eligible", "sets elr+isr+leader"),
    ("reassignment: listed while broker 3 is held", "[3, 2, 1] adding [3] removing [1]"),
    ("reassignment: after the move", "leader=3"),
    ("reassignment: new leader, fetch", "records=[0/0:a]"),
    ("settings: from the broker", "value=300 source=2"),
    ("settings: write above the broker's limit", "MessageTooLarge"),
    ("timestamps: at 25", "ok offset=2"),
    ("static members: heartbeat of the replaced", "FencedInstanceId"),
    ("recreated topic: offset before", "offset=1"),
    ("retirement: afterwards", "leader=1 epoch=1 isr=[1]"),
    ("groups: second member's share", "ok share=odd"),
    ("groups: commit of the generation before", "IllegalGeneration"),
    ("groups: offset of the empty group", "offset=7"),
    ("transactions: open, stable offset", "ok offset=0"),
    ("transactions: aborted, read_committed", "aborted=[4]"),
    ("transactions: commit of the fenced", "ProducerFenced"),
    ("transactions: aborted offset afterwards", "offset=3"),
    ("cleanup: fetch below the start", "OffsetOutOfRange"),
    ("cleanup: compacted, at 2", "records=[2/0:z1]"),
    ("cleanup: compacted, at 3", "records=[3/0:x2 4/0:]"),
];

pub async fn run(lab: &Lab) -> Result<()> {
    crate::metadata_log::note_refusals(lab).await?;
    writing::run(lab).await?;
    reading::run(lab).await?;
    admin::run(lab).await?;
    replication::held_followers(lab).await?;
    replication::fail_over(lab).await?;
    elections::run(lab).await?;
    reassignment::run(lab).await?;
    settings::run(lab).await?;
    timestamps::run(lab).await?;
    // Last, because the coordinators' topics would take part in every election above.
    groups::run(lab).await?;
    groups::static_members(lab).await?;
    groups::recreated_topic(lab).await?;
    transactions::run(lab).await?;
    cleanup::run(lab).await?;
    reassignment::retire_broker_3(lab).await
}
