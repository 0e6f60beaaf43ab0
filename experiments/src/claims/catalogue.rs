//! Every belief, with the experiment that settles it. No outcome is written down here.

use highwater_history::Acks;
use highwater_history::FaultKind::{Partition, Pause, PowerLoss, SlowDisk, Stop};
use highwater_workloads::Workload;

use super::Method::Scenarios;
use super::{Claim, Method, Rig, clients, defaults, flushing, java, removal, replication, scenarios as by};
use crate::verify::Hazard::{AllKilled, AllPowerLoss, LeaderIsolated, LeaderKilled, LoneLeaderDestroyed};

const ONE_BROKER: Rig = Rig {
    brokers: 1,
    faults: &[],
    broker_config: &[],
    set_up_for: Workload::Log,
    needs_reality: false,
    needs_kafka: false,
    has_java_client: false,
};
const POWER_CUTS: Rig = Rig { faults: &[PowerLoss, Stop], broker_config: &[FLUSHER_AT_ONCE], ..ONE_BROKER };
const BUSY_FLUSHER: Rig =
    Rig { broker_config: &[FLUSHER_AT_ONCE, ("log.flush.scheduler.interval.ms", "100")], ..POWER_CUTS };
const SLOW_DISK: Rig = Rig { faults: &[PowerLoss, SlowDisk], needs_reality: true, ..ONE_BROKER };
const REAL_CLIENT: Rig = Rig { needs_reality: true, ..ONE_BROKER };
const THREE_BROKERS: Rig = Rig { brokers: 3, faults: &[Partition], ..ONE_BROKER };
/// A follower that is cut off stays in the ISR.
const PATIENT_LEADER: Rig = Rig { broker_config: &[("replica.lag.time.max.ms", "60000")], ..THREE_BROKERS };
const KAFKA_PAIR: Rig = Rig { brokers: 2, faults: &[Stop], needs_kafka: true, ..ONE_BROKER };
const FLUSHER_AT_ONCE: (&str, &str) = ("log.initial.task.delay.ms", "0");
const JAVA_CLIENT: Rig = Rig { has_java_client: true, ..REAL_CLIENT };
/// A member can hold its records while another joins.
const SHARE_GROUP: Rig = Rig {
    set_up_for: Workload::Share,
    broker_config: &[("group.share.record.lock.duration.ms", "60000")],
    ..JAVA_CLIENT
};

macro_rules! lab {
    ($rig:expr, $experiment:path) => {
        Method::Lab($rig, |lab| Box::pin($experiment(lab)))
    };
}

macro_rules! claims {
    ($($id:literal: $belief:literal => $method:expr,)*) => {
        &[$(Claim { id: $id, belief: $belief, method: $method }),*]
    };
}

pub static CLAIMS: &[Claim] = claims! {
    "flush-default-off":
        "Out of the box, neither a count of records nor a timer makes Kafka fsync."
        => lab!(POWER_CUTS, flushing::off_by_default),
    "flush-default-5000":
        "Out of the box, Kafka fsyncs every 5,000 records or 5 s, and starts a segment each minute."
        => lab!(POWER_CUTS, flushing::every_5000),
    "ack-means-on-disk":
        "A record that was acknowledged under acks=all, or consumed, is on a disk."
        => Scenarios(|base| by::hazard(base, AllPowerLoss, |_| ()), by::nothing_is_lost),
    "flush-one-survives":
        "With flush.messages=1 and acks=all, acknowledged records outlive a power loss on all brokers."
        => Scenarios(
            |base| by::hazard(base, AllPowerLoss, |setup| setup.durability.flush_messages = Some(1)),
            by::nothing_is_lost,
        ),
    "flush-ack-independent":
        "How often a log is flushed has no bearing on when a write is acknowledged."
        => lab!(SLOW_DISK, flushing::ack_does_not_wait),
    "flush-ms-alone":
        "flush.ms, with no other setting, makes Kafka fsync at that interval."
        => lab!(POWER_CUTS, flushing::flush_ms_alone),
    "flush-scheduler-counts":
        "The background flusher enforces flush.messages as well as flush.ms."
        => lab!(BUSY_FLUSHER, flushing::scheduler_counts),
    "flush-costs-throughput":
        "The more often a log is flushed, the less a power loss takes and the slower writes are."
        => lab!(SLOW_DISK, flushing::costs_throughput),
    "segment-ms-flushes":
        "No record stays unflushed for longer than segment.ms."
        => lab!(POWER_CUTS, flushing::segment_ms_flushes),
    "log-segment-ms-exists":
        "Kafka has settings named log.segment.ms and kafka.segment.ms."
        => lab!(ONE_BROKER, flushing::segment_ms_names),
    "segment-ms-orders":
        "A short segment.ms gives better ordering, or gets records replicated and read sooner."
        => lab!(THREE_BROKERS, replication::segment_ms_helps),
    "kill-loses-buffer":
        "When a broker's process crashes, its unflushed records go with it."
        => Scenarios(|base| by::hazard(base, AllKilled, |_| ()), by::something_is_lost),
    "acks0-silent":
        "Under acks=0 a producer gets no answer and no offset, so it never hears of a loss."
        => lab!(REAL_CLIENT, clients::acks_0_is_silent),
    "acks1-loses":
        "A change of leader can erase records that were acknowledged under acks=1."
        => Scenarios(
            |base| by::hazard(base, LeaderIsolated, |setup| setup.producer.acks = Acks::Leader),
            by::something_is_lost,
        ),
    "acks-all-full-isr":
        "An acks=all write waits for each member of the ISR."
        => lab!(PATIENT_LEADER, replication::waits_for_whole_isr),
    "min-isr-is-quorum":
        "A write is acknowledged as soon as min.insync.replicas replicas have it."
        => lab!(PATIENT_LEADER, replication::min_isr_is_a_quorum),
    "min-isr-rejects":
        "With the ISR below its minimum, acks=all writes are refused, and retried until they time out."
        => lab!(THREE_BROKERS, clients::refused_until_timeout),
    "min-isr-equals-rf":
        "If min.insync.replicas is the replication factor, one broker down stops acks=all writes."
        => Scenarios(
            |base| by::hazard(base, LeaderKilled, |setup| setup.durability.min_insync_replicas = 3),
            by::writes_stop,
        ),
    "min-isr-one-loses":
        "With min.insync.replicas=1, a lone leader can acknowledge acks=all writes that are then lost."
        => Scenarios(
            |base| by::hazard(base, LoneLeaderDestroyed, |setup| setup.durability.min_insync_replicas = 1),
            by::something_is_lost,
        ),
    "min-isr-from-brokers":
        "A topic that sets no min.insync.replicas gets the value in the brokers' files."
        => lab!(KAFKA_PAIR, defaults::min_isr_from_brokers),
    "rf3-survives-one":
        "Three replicas, min.insync.replicas=2 and acks=all lose nothing when one broker fails."
        => Scenarios(by::one_power_loss, by::nothing_is_lost),
    "replication-replaces-fsync":
        "With those settings, a record is lost only if every broker that has it loses its page cache."
        => Scenarios(by::one_power_loss_and_kills, by::nothing_is_lost),
    "committed-survives":
        "Committed records are safe while at every moment some in-sync replica is up."
        => Scenarios(by::rolling_power_loss, by::nothing_is_lost),
    "low-acks-visible-early":
        "Under acks=0 or 1, a consumer may get a record that in-sync followers still lack."
        => lab!(PATIENT_LEADER, replication::visible_early),
    "shrunk-isr-visible":
        "When the leader is the whole ISR, consumers get records that nobody else has."
        => Scenarios(|base| by::built_in(base, "shrunk-isr"), by::unreplicated_records_are_read),
    "strict-min-isr-hw":
        "Since Kafka 3.7, the high watermark does not move while the ISR is below its minimum."
        => lab!(THREE_BROKERS, replication::watermark_stands_still),
    "min-isr-ignores-low-acks":
        "min.insync.replicas makes no difference to records written under acks=0 or 1."
        => lab!(THREE_BROKERS, replication::min_isr_ignores_low_acks),
    "producer-defaults":
        "Java producers have had acks=all and idempotence by default since Kafka 3.0, and a linger of 5 ms since 4.0."
        => lab!(JAVA_CLIENT, java::producer_defaults),
    "idempotence-needs-all":
        "Idempotence goes only with acks=all, so a producer with acks=0 or 1 must turn it off explicitly."
        => lab!(REAL_CLIENT, clients::idempotence_must_be_turned_off),
    "idempotence-dedups":
        "When an idempotent producer sends a record again, it is still stored only once."
        => Scenarios(by::lost_ack_with_and_without, by::only_idempotence_dedups),
    "txn-atomic":
        "A transaction over several partitions is committed whole or not at all."
        => Scenarios(|base| by::built_in(base, "late-endtxn"), by::nothing_is_torn),
    "batch-linger":
        "A producer gathers records into a batch until batch.size or linger.ms, and the batch is compressed and stored whole."
        => lab!(REAL_CLIENT, clients::batches),
    "buffer-full-blocks":
        "When a producer's buffer is full, send waits for max.block.ms and then throws."
        => lab!(Rig { faults: &[Pause], ..JAVA_CLIENT }, java::full_buffer),
    "consume-keeps-records":
        "Consuming removes nothing, so each group reads on its own and can read again."
        => lab!(Rig { set_up_for: Workload::Group, ..ONE_BROKER }, removal::reading_removes_nothing),
    "deletion-paths":
        "Retention, compaction and DeleteRecords each remove records, whether or not anyone has read them."
        => lab!(Rig { set_up_for: Workload::Retention, ..ONE_BROKER }, removal::three_ways),
    "share-groups":
        "In a share group, consumers read one partition together and acknowledge records one by one."
        => lab!(SHARE_GROUP, java::share_groups),
};
