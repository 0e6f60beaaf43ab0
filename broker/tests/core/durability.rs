use highwater_wire::protocol::messages::fetch_request::FetchPartition;

use crate::client::{ALL, SEGMENT, Settings, fetch_request};
use crate::cluster::{BROKERS, Cluster};

const FLUSH_EACH: Settings = &[("flush.messages", "1")];

fn produce_many(cluster: &mut Cluster, count: usize) {
    (0..count).for_each(|_| assert!(cluster.produce(1, ALL, "record").is_ok()));
}

fn segment_syncs(cluster: &mut Cluster) -> [usize; 3] {
    BROKERS.map(|id| cluster.machine(id).disk.segment_syncs())
}

fn recovered_end(cluster: &mut Cluster, id: i32) -> Option<i64> {
    cluster
        .machine(id)
        .log
        .iter()
        .find_map(|line| line.strip_prefix("t-0: recovered up to offset ")?.split_once(',')?.0.parse().ok())
}

#[test]
fn by_default_only_a_clean_shutdown_syncs_records() {
    let mut cluster = Cluster::with_topic(&[], &[]);
    produce_many(&mut cluster, 5);
    cluster.run(31_000);
    cluster.kill(2);
    cluster.restart(2);
    assert_eq!(segment_syncs(&mut cluster), [0, 0, 0]);
    assert!(cluster.machine(1).disk.files["replication-offset-checkpoint"].data.ends_with(b" 0 5\n"));
    cluster.stop(1);
    assert_eq!(segment_syncs(&mut cluster), [1, 0, 0]);
    assert_eq!(cluster.machine(1).disk.synced.last().unwrap(), ".kafka_cleanshutdown");
    cluster.boot(1);
    assert!(!cluster.machine(1).disk.files.contains_key(".kafka_cleanshutdown"));
}

#[test]
fn losing_every_page_cache_loses_what_flush_messages_has_not_synced() {
    for (every, survivors) in [("1", 7), ("3", 6), ("100", 0)] {
        let mut cluster = Cluster::with_topic(&[], &[("flush.messages", every)]);
        produce_many(&mut cluster, 7);
        assert_eq!(segment_syncs(&mut cluster), [7 / every.parse::<usize>().unwrap(); 3]);
        BROKERS.into_iter().for_each(|id| cluster.cut_power(id));
        cluster.until_state(|state| state.leader == -1);
        BROKERS.into_iter().for_each(|id| cluster.boot(id));
        let leader = cluster.until_isr(&BROKERS).leader;
        assert_eq!(cluster.consume(leader).len(), survivors);
    }
}

#[test]
fn nothing_counts_until_its_fsync_completes() {
    for (stalled, acks) in [(1, 1), (1, ALL), (3, ALL)] {
        let mut cluster = Cluster::with_topic(&[], FLUSH_EACH);
        cluster.machine(stalled).is_disk_stalled = true;
        let pending = cluster.start_produce(1, acks, "a");
        cluster.run(300);
        assert!(!cluster.answers.contains_key(&pending));
        assert_eq!((cluster.high_watermark(1), cluster.log_end(stalled)), (Ok(0), 1));
        cluster.machine(stalled).is_disk_stalled = false;
        assert_eq!(cluster.produced(pending), Ok(0));
    }
}

#[test]
fn a_kill_before_the_fsync_leaves_the_record_unsynced_until_the_next_append() {
    let mut cluster = Cluster::with_topic(&[], FLUSH_EACH);
    cluster.machine(3).is_disk_stalled = true;
    cluster.produce(1, 1, "a").unwrap();
    cluster.run(20);
    cluster.kill(3);
    cluster.machine(3).is_disk_stalled = false;
    cluster.restart(3);
    cluster.until_isr(&BROKERS);
    let file = &cluster.machine(3).disk.files[SEGMENT];
    assert!(file.durable == 0 && !file.data.is_empty());
    cluster.produce(1, -1, "b").unwrap();
    let file = &cluster.machine(3).disk.files[SEGMENT];
    assert_eq!(file.durable, file.data.len());
}

#[test]
fn flush_ms_needs_the_scheduler() {
    for (interval, syncs) in [("100", 1), ("9223372036854775807", 0)] {
        let scheduler = [("log.initial.task.delay.ms", "0"), ("log.flush.scheduler.interval.ms", interval)];
        let mut cluster = Cluster::with_topic(&scheduler, &[("flush.ms", "50")]);
        produce_many(&mut cluster, 1);
        cluster.run(1000);
        assert_eq!(segment_syncs(&mut cluster), [syncs; 3]);
    }
}

#[test]
fn a_roll_syncs_the_closed_segment_only() {
    for limit in [("internal.segment.bytes", "200"), ("segment.ms", "1000")] {
        let mut cluster = Cluster::with_topic(&[], &[limit]);
        produce_many(&mut cluster, 2);
        cluster.run(1001);
        produce_many(&mut cluster, 1);
        assert_eq!(cluster.machine(2).disk.segments(), [SEGMENT, "t-0/00000000000000000002.log"]);
        cluster.cut_power(2);
        cluster.boot(2);
        assert_eq!(recovered_end(&mut cluster, 2), Some(2));
    }
}

#[test]
fn recovery_keeps_the_whole_batches_before_a_tear_at_any_byte() {
    let mut cluster = Cluster::with_topic(&[], &[("internal.segment.bytes", "250")]);
    produce_many(&mut cluster, 5);
    let intact = cluster.machine(3).disk.files.clone();
    let size = intact[SEGMENT].data.len();
    // A batch ends in a zero byte, so padding can make a torn one whole again.
    for (length, padded) in (0..size).flat_map(|length| [(length, length), (length, 4096)]) {
        cluster.kill(3);
        let mut torn = intact.clone();
        let data = &mut torn.get_mut(SEGMENT).unwrap().data;
        data.truncate(length);
        data.resize(padded, 0);
        let whole = data.iter().zip(&intact[SEGMENT].data).take_while(|(a, b)| a == b).count() / (size / 3);
        cluster.machine(3).disk.files = torn;
        cluster.boot(3);
        assert_eq!(recovered_end(&mut cluster, 3), Some(whole as i64), "cut at {length}, padded to {padded}");
        let disk = &cluster.machine(3).disk;
        assert_eq!((disk.segments().len(), disk.files[SEGMENT].data.len()), (1, whole * size / 3));
    }
    cluster.until_logged(3, "serving");
    cluster.until("it has caught up", |cluster| cluster.consume(3).len() == 5);
}

#[test]
fn a_broker_boots_with_any_file_missing_or_empty() {
    let mut cluster = Cluster::with_topic(&[], &[("internal.segment.bytes", "200")]);
    produce_many(&mut cluster, 5);
    cluster.stop(3);
    let intact = cluster.machine(3).disk.files.clone();
    for (path, leaves_empty_file) in intact.keys().flat_map(|path| [(path, false), (path, true)]) {
        let files = &mut cluster.machine(3).disk.files;
        files.clone_from(&intact);
        files.remove(path);
        files.extend(leaves_empty_file.then(|| (path.clone(), Default::default())));
        cluster.restart(3);
        // Without its first segment, its log starts later.
        let last = fetch_request(FetchPartition::default().with_fetch_offset(4));
        cluster.until("it has caught up", |cluster| cluster.fetch(3, 11, last.clone()).high_watermark == 5);
        cluster.kill(3);
    }
}
