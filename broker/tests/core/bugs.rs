//! For each planted bug of the `log` workload, a short story that goes wrong with the bug and only with it.

use highwater_broker::BUGS;
use highwater_wire::Response;
use highwater_wire::batch::BatchBuilder;
use highwater_wire::protocol::messages::fetch_request::FetchPartition;

use crate::client::{ALL, Settings, batch_of, fetch_request, produce_request, values};
use crate::cluster::Cluster;
use crate::replication::{hold_an_expansion, hold_isr_changes};
use crate::settings::{EVERY_BROKER, QUICK_RETENTION, TOPIC};

/// Says whether it went wrong.
type Story = fn(Settings) -> bool;

const STORIES: &[(&str, Story)] = &[
    ("read-past-hw", |bug| symptoms_of_an_unreplicated_record(bug) == (false, true, false)),
    ("early-hw", |bug| symptoms_of_an_unreplicated_record(bug) == (true, true, true)),
    ("ack-before-replication", |bug| symptoms_of_an_unreplicated_record(bug) == (true, false, false)),
    ("hw-below-min-isr", a_lone_leader_serves_its_own_writes),
    ("truncate-to-hw", a_follower_drops_a_committed_record),
    ("epoch-end-unmatched", replicas_differ_after_taking_turns),
    ("unfenced-fetch", a_follower_from_an_earlier_epoch_is_served),
    ("join-on-stale-hw", an_empty_follower_is_proposed_to_a_new_leaders_isr),
    ("isr-expands-late", a_write_commits_without_the_replica_that_is_joining),
    ("isr-shrinks-early", a_write_commits_without_the_replica_that_is_leaving),
    ("stale-isr-expansion", a_new_process_joins_on_the_old_ones_merit),
    ("hw-before-truncation", a_deposed_leader_serves_its_doomed_record),
    ("stale-end-offset", the_latest_offset_moves_back),
    ("ack-on-step-down", a_deposed_leader_acknowledges_its_doomed_record),
    ("commit-exposes-tail", a_commit_exposes_the_record_behind_it),
    ("offset-zero-on-error", a_timeout_is_answered_with_offset_zero),
    ("fetch-drops-records", a_small_fetch_skips_a_record),
    ("inherit-session", an_emptied_leader_goes_on_leading),
    ("skip-fsync", an_acknowledged_record_is_not_on_disk),
    ("reassign-ends-early", a_partition_is_handed_to_an_empty_replica),
    ("reassign-below-min-isr", a_reassignment_leaves_one_replica_in_sync),
    ("stale-topic-log", a_successor_has_the_deleted_topics_record),
    ("retention-reset", a_record_expires_after_an_unrelated_change),
    ("stale-log-settings", a_write_is_acknowledged_below_a_raised_minimum),
    ("fetcher-gives-up", a_replica_that_truncated_fetches_no_more),
    ("never-fences", a_dead_broker_stays_the_leader),
];

#[test]
fn each_story_goes_wrong_with_its_bug_and_not_without() {
    let listed = BUGS.iter().filter(|bug| bug.workload == "log").map(|bug| bug.name);
    assert_eq!(Vec::from_iter(listed), Vec::from_iter(STORIES.iter().map(|(name, _)| *name)));
    let is_told_badly =
        |(name, story): &&(&'static str, Story)| story(&[]) || !story(&[("highwater.bug", name)]);
    let badly_told: Vec<_> = STORIES.iter().filter(is_told_badly).map(|(name, _)| name).collect();
    assert!(badly_told.is_empty(), "{badly_told:?}");
}

/// Whether it is acknowledged, readable and below the high watermark.
fn symptoms_of_an_unreplicated_record(bug: Settings) -> (bool, bool, bool) {
    let mut cluster = Cluster::with_topic(bug, &[]);
    cluster.cut(1, &[2, 3]);
    let write = cluster.start_produce(1, ALL, "a");
    cluster.run(100);
    (cluster.answers.contains_key(&write), !cluster.consume(1).is_empty(), cluster.high_watermark(1) == Ok(1))
}

fn a_lone_leader_serves_its_own_writes(bug: Settings) -> bool {
    let mut cluster = Cluster::with_topic(bug, &[]);
    cluster.cut(1, &[2, 3]);
    cluster.produce(1, 1, "a").unwrap();
    cluster.until_isr(&[1]);
    cluster.consume(1) == ["a"]
}

/// Broker 1 dies before its followers hear that their one record is committed. Broker 2 then leads, cut off from 3.
fn fail_over_with_a_stale_watermark(cluster: &mut Cluster) {
    cluster.produce(1, ALL, "a").unwrap();
    cluster.kill(1);
    cluster.cut(2, &[3]);
    cluster.until_state(|state| state.leader == 2);
}

fn a_follower_drops_a_committed_record(bug: Settings) -> bool {
    let mut cluster = Cluster::with_topic(bug, &[]);
    fail_over_with_a_stale_watermark(&mut cluster);
    cluster.log_end(3) == 0
}

fn the_latest_offset_moves_back(bug: Settings) -> bool {
    let mut cluster = Cluster::with_topic(bug, &[]);
    fail_over_with_a_stale_watermark(&mut cluster);
    cluster.high_watermark(2) == Ok(0)
}

fn an_empty_follower_is_proposed_to_a_new_leaders_isr(bug: Settings) -> bool {
    let mut cluster = Cluster::with_topic(bug, &[]);
    cluster.kill(3);
    cluster.until_isr(&[1, 2]);
    fail_over_with_a_stale_watermark(&mut cluster);
    // Its fetches arrive, and their answers do not.
    cluster.cuts.remove(&(3, 2));
    cluster.restart(3);
    cluster.run(2000);
    cluster.machine(2).has_logged("t-0: proposing")
}

fn replicas_differ_after_taking_turns(bug: Settings) -> bool {
    let unclean = [("min.insync.replicas", "1"), ("unclean.leader.election.enable", "true")];
    let mut cluster = Cluster::with_topic(bug, &unclean);
    [2, 3].into_iter().for_each(|id| cluster.kill(id));
    for (leader, value, next) in [(1, "a", 2), (2, "b", 1)] {
        cluster.produce(leader, ALL, value).unwrap();
        cluster.kill(leader);
        cluster.until_state(|state| state.leader == -1);
        cluster.restart(next);
        cluster.until_state(|state| state.leader == next);
    }
    cluster.restart(2);
    cluster.until_isr(&[1, 2]);
    cluster.run(300);
    cluster.consume(1) != cluster.consume(2)
}

fn a_follower_from_an_earlier_epoch_is_served(bug: Settings) -> bool {
    let mut cluster = Cluster::with_topic(bug, &[]);
    fail_over_with_a_stale_watermark(&mut cluster);
    let stale = fetch_request(FetchPartition::default().with_current_leader_epoch(0));
    cluster.fetch(2, 11, stale.with_replica_id(3.into())).error_code == 0
}

fn a_write_commits_without_the_replica_that_is_joining(bug: Settings) -> bool {
    let mut cluster = hold_an_expansion(bug);
    cluster.cut(1, &[3]);
    cluster.produce(1, ALL, "a").is_ok()
}

fn a_write_commits_without_the_replica_that_is_leaving(bug: Settings) -> bool {
    let mut cluster = Cluster::with_topic(bug, &[]);
    hold_isr_changes(&mut cluster);
    cluster.cut(1, &[3]);
    cluster.produce(1, ALL, "a").is_ok()
}

fn a_new_process_joins_on_the_old_ones_merit(bug: Settings) -> bool {
    let mut cluster = hold_an_expansion(bug);
    cluster.cut_power(3);
    cluster.cut(1, &[3]);
    cluster.restart(3);
    cluster.hold = None;
    cluster.run(50);
    cluster.state().isr.contains(&3)
}

fn a_deposed_leader_serves_its_doomed_record(bug: Settings) -> bool {
    let mut cluster = Cluster::with_topic(bug, &[]);
    cluster.isolate(1);
    cluster.run(200);
    cluster.produce(1, 1, "doomed").unwrap();
    cluster.until_state(|state| state.leader == 2);
    cluster.produce(2, ALL, "b").unwrap();
    let patient = fetch_request(FetchPartition::default()).with_max_wait_ms(10_000).with_min_bytes(1);
    let poll = cluster.send(1, 11, patient);
    cluster.cuts.clear();
    let Some(Response::Fetch(mut response)) = cluster.answer(poll) else { panic!("no fetch response") };
    values(response.responses.remove(0).partitions.remove(0).records) == ["doomed"]
}

fn a_deposed_leader_acknowledges_its_doomed_record(bug: Settings) -> bool {
    let mut cluster = Cluster::with_topic(bug, &[]);
    cluster.isolate(1);
    let write = cluster.start_produce(1, ALL, "doomed");
    cluster.until_state(|state| state.leader == 2);
    cluster.cuts.clear();
    cluster.produced(write).is_ok()
}

fn a_commit_exposes_the_record_behind_it(bug: Settings) -> bool {
    let mut cluster = Cluster::with_topic(bug, &[]);
    cluster.run(50);
    let write = cluster.start_produce(1, ALL, "a");
    cluster.run(1);
    cluster.start_produce(1, 1, "b");
    cluster.run(1);
    // The followers have "a" by now, and will not get "b".
    cluster.cuts.extend([(1, 2), (1, 3)]);
    cluster.produced(write).unwrap();
    cluster.consume(1) == ["a", "b"]
}

fn a_timeout_is_answered_with_offset_zero(bug: Settings) -> bool {
    let mut cluster = Cluster::with_topic(bug, &[]);
    cluster.produce(1, ALL, "a").unwrap();
    cluster.cut(1, &[2, 3]);
    cluster.produce(1, ALL, "b") == Ok(0)
}

fn a_small_fetch_skips_a_record(bug: Settings) -> bool {
    let mut cluster = Cluster::with_topic(bug, &[]);
    for value in ["a", "b"] {
        cluster.produce(1, ALL, value).unwrap();
    }
    values(cluster.fetch(1, 11, fetch_request(FetchPartition::default()).with_max_bytes(1)).records) == ["b"]
}

fn an_emptied_leader_goes_on_leading(bug: Settings) -> bool {
    let mut cluster = Cluster::with_topic(bug, &[]);
    cluster.produce(1, ALL, "a").unwrap();
    cluster.cut_power(1);
    cluster.restart(1);
    cluster.state().leader == 1 && cluster.log_end(1) == 0
}

fn an_acknowledged_record_is_not_on_disk(bug: Settings) -> bool {
    let mut cluster = Cluster::with_topic(bug, &[("flush.messages", "1")]);
    cluster.produce(1, ALL, "a").unwrap();
    cluster.machine(1).disk.segment_syncs() == 0
}

fn a_partition_is_handed_to_an_empty_replica(bug: Settings) -> bool {
    let mut cluster = Cluster::with_spare_broker(bug, &[]);
    cluster.reassign(&[3]).unwrap();
    cluster.until_isr(&[3]);
    cluster.log_end(3) == 0
}

fn a_reassignment_leaves_one_replica_in_sync(bug: Settings) -> bool {
    let mut cluster = Cluster::with_topic(bug, &[]);
    cluster.kill(2);
    cluster.until_isr(&[1, 3]);
    cluster.reassign(&[1, 2]).unwrap();
    cluster.state().isr == [1]
}

fn a_successor_has_the_deleted_topics_record(bug: Settings) -> bool {
    let mut cluster = Cluster::with_topic(bug, &[]);
    cluster.produce(1, ALL, "old").unwrap();
    cluster.kill(3);
    cluster.until_isr(&[1, 2]);
    cluster.recreate();
    cluster.produce(1, ALL, "new").unwrap();
    cluster.restart(3);
    cluster.until_isr(&[1, 2, 3]);
    cluster.run(200);
    cluster.consume(3) == ["old"]
}

fn a_record_expires_after_an_unrelated_change(bug: Settings) -> bool {
    let mut cluster =
        Cluster::with_topic(&[bug, &QUICK_RETENTION, &[("log.retention.hours", "720")]].concat(), &[]);
    let eight_days_ago = cluster.now.as_millis() as i64 - 8 * 86_400_000;
    cluster.call(1, 7, produce_request(ALL, batch_of(BatchBuilder::new(eight_days_ago), "a")));
    cluster.run(100);
    assert_eq!(cluster.consume(1), ["a"]);
    cluster.alter(EVERY_BROKER, "message.max.bytes", "2000000").unwrap();
    cluster.run(100);
    cluster.earliest(1) == 1
}

fn a_write_is_acknowledged_below_a_raised_minimum(bug: Settings) -> bool {
    let mut cluster = Cluster::with_topic(bug, &[]);
    cluster.kill(3);
    cluster.until_isr(&[1, 2]);
    cluster.alter(TOPIC, "min.insync.replicas", "3").unwrap();
    cluster.produce(1, ALL, "a").is_ok()
}

fn a_replica_that_truncated_fetches_no_more(bug: Settings) -> bool {
    let mut cluster = Cluster::with_topic(bug, &[]);
    cluster.produce(1, ALL, "a").unwrap();
    cluster.cut(1, &[2, 3]);
    cluster.produce(1, 1, "doomed").unwrap();
    cluster.kill(1);
    cluster.until_state(|state| state.leader == 2);
    cluster.run(100);
    cluster.produce(2, ALL, "b").unwrap();
    cluster.cuts.clear();
    cluster.restart(1);
    cluster.run(5000);
    cluster.log_end(1) == 1
}

fn a_dead_broker_stays_the_leader(bug: Settings) -> bool {
    let mut cluster = Cluster::with_topic(bug, &[]);
    cluster.kill(1);
    cluster.run(20_000);
    cluster.state().leader == 1
}
