use highwater_broker::{Inbound, Input};
use highwater_wire::ResponseError::*;
use highwater_wire::protocol::messages::fetch_request::FetchPartition;
use highwater_wire::{Request, Response};

use crate::client::{ALL, SEGMENT, Settings, batch_of, fetch_request, produce_request, values};
use crate::cluster::{BROKERS, CONTROLLER, Cluster};

fn assert_replicas_match(cluster: &mut Cluster) {
    let [first, second, third] = BROKERS.map(|id| cluster.machine(id).disk.files[SEGMENT].data.clone());
    assert_eq!((&first, &second), (&second, &third));
}

#[test]
fn acks_all_is_answered_once_every_replica_has_written() {
    let mut cluster = Cluster::with_topic(&[], &[]);
    assert_eq!(cluster.produce(1, ALL, "a"), Ok(0));
    assert_replicas_match(&mut cluster);
    assert_eq!(cluster.produce(2, ALL, "b"), Err(NotLeaderOrFollower));
    assert_eq!(cluster.consume(1), ["a"]);
    cluster.until("the follower learns the watermark", |cluster| cluster.consume(2) == ["a"]);
}

#[test]
fn a_long_poll_returns_when_the_record_commits() {
    let mut cluster = Cluster::with_topic(&[], &[]);
    let poll = cluster.send(
        1,
        11,
        fetch_request(FetchPartition::default()).with_max_wait_ms(60_000).with_min_bytes(1),
    );
    cluster.cut(1, &[3]);
    cluster.produce(1, 1, "a").unwrap();
    cluster.run(100);
    assert!(!cluster.answers.contains_key(&poll));
    cluster.cuts.clear();
    let Some(Response::Fetch(mut response)) = cluster.answer(poll) else { panic!("no fetch response") };
    assert_eq!(values(response.responses.remove(0).partitions.remove(0).records), ["a"]);
}

#[test]
fn the_isr_shrinks_for_a_lagging_follower_and_expands_again() {
    let mut cluster = Cluster::with_topic(&[], &[]);
    cluster.produce(1, ALL, "a").unwrap();
    cluster.cut(1, &[3]);
    cluster.run(3000);
    assert_eq!(cluster.state().isr, [1, 2, 3], "a follower of an idle partition lacks nothing");
    assert_eq!(cluster.produce(1, ALL, "b"), Ok(1));
    assert_eq!(cluster.state().isr, [1, 2]);
    cluster.cuts.clear();
    assert_eq!(cluster.until_isr(&[1, 2, 3]).leader_epoch, 0);
    assert_replicas_match(&mut cluster);
}

#[test]
fn the_high_watermark_stands_still_below_min_isr() {
    let mut cluster = Cluster::with_topic(&[], &[]);
    cluster.produce(1, ALL, "a").unwrap();
    cluster.cut(1, &[2, 3]);
    assert_eq!(cluster.produce(1, ALL, "b"), Err(RequestTimedOut));
    assert_eq!(cluster.state().isr, [1]);
    assert_eq!(cluster.produce(1, ALL, "c"), Err(NotEnoughReplicas));
    assert_eq!(cluster.produce(1, 1, "d"), Ok(2));
    assert_eq!((cluster.high_watermark(1), cluster.log_end(1), cluster.log_end(2)), (Ok(1), 3, 1));
    assert_eq!(cluster.consume(1), ["a"]);
    cluster.cuts.clear();
    cluster.until("everything commits", |cluster| cluster.consume(1) == ["a", "b", "d"]);
}

#[test]
fn an_isolated_leader_commits_nothing_and_truncates_on_its_return() {
    let mut cluster = Cluster::with_topic(&[], &[]);
    cluster.produce(1, ALL, "a").unwrap();
    cluster.isolate(1);
    cluster.run(200);
    assert_eq!(cluster.produce(1, 1, "doomed"), Ok(1));
    let pending = cluster.start_produce(1, ALL, "doomed too");
    cluster.until_state(|state| state.leader == 2);
    assert_eq!(cluster.produce(2, ALL, "b"), Ok(1));
    cluster.run(1500);
    assert_eq!(cluster.consume(1), ["a"]);
    cluster.cuts.clear();
    assert_eq!(cluster.produced(pending), Err(NotLeaderOrFollower));
    cluster.until_logged(1, "t-0: truncated from offset 3 to 1;");
    cluster.until_isr(&[1, 2, 3]);
    assert_replicas_match(&mut cluster);
}

#[test]
fn truncation_finds_the_divergence_behind_epochs_that_the_other_never_saw() {
    let settings = [("min.insync.replicas", "1"), ("unclean.leader.election.enable", "true")];
    let mut cluster = Cluster::with_topic(&[], &settings);
    cluster.produce(1, ALL, "shared").unwrap();
    BROKERS.into_iter().for_each(|id| cluster.kill(id));
    for (leader, value) in [(1, "a"), (2, "b"), (1, "c"), (2, "d")] {
        cluster.until_state(|state| state.leader == -1);
        cluster.restart(leader);
        cluster.until_state(|state| state.leader == leader);
        cluster.produce(leader, ALL, value).unwrap();
        cluster.kill(leader);
    }
    cluster.restart(2);
    [1, 3].into_iter().for_each(|id| cluster.boot(id));
    cluster.until_isr(&[1, 2, 3]);
    assert_eq!(cluster.consume(2), ["shared", "b", "d"]);
    assert_replicas_match(&mut cluster);
}

#[test]
fn a_new_leader_withholds_the_latest_offset_until_its_watermark_reaches_its_epoch() {
    let mut cluster = Cluster::with_topic(&[], &[]);
    cluster.produce(1, ALL, "a").unwrap();
    cluster.kill(1);
    cluster.cut(2, &[3]);
    cluster.until_state(|state| state.leader == 2);
    assert_eq!((cluster.high_watermark(2), cluster.log_end(2)), (Err(OffsetNotAvailable), 1));
    cluster.cuts.clear();
    cluster.until("the watermark catches up", |cluster| cluster.high_watermark(2) == Ok(1));
}

pub fn hold_isr_changes(cluster: &mut Cluster) {
    cluster.hold = Some(Box::new(
        |message| matches!(&message.input, Input::Request(it) if matches!(*it.request, Request::AlterPartition(_))),
    ));
}

/// Gets broker 1 to propose that broker 3 joins, and holds the request back.
pub fn hold_an_expansion(settings: Settings) -> Cluster {
    let mut cluster = Cluster::with_topic(settings, &[]);
    cluster.kill(3);
    cluster.until_isr(&[1, 2]);
    hold_isr_changes(&mut cluster);
    cluster.restart(3);
    cluster.until_logged(1, "t-0: proposing");
    cluster
}

#[test]
fn a_replica_counts_from_the_moment_it_is_proposed() {
    let mut cluster = hold_an_expansion(&[]);
    cluster.cut(1, &[3]);
    assert_eq!(cluster.produce(1, ALL, "a"), Err(RequestTimedOut));
    assert_eq!((cluster.state().isr, cluster.log_end(2)), (vec![1, 2], 1));
}

#[test]
fn a_delayed_proposal_cannot_admit_a_replica_that_the_leader_gave_up_on() {
    let mut cluster = hold_an_expansion(&[]);
    cluster.isolate(3);
    cluster.until_logged(CONTROLLER, "fenced broker 3");
    cluster.run(1000);
    let first_free = cluster.connect(1);
    cluster.hold = Some(Box::new(move |message| {
        let is_early = |inbound: &Inbound| {
            matches!(*inbound.request, Request::AlterPartition(_)) && inbound.connection < first_free
        };
        matches!(&message.input, Input::Request(inbound) if is_early(inbound))
    }));
    assert_eq!(cluster.produce(1, ALL, "a"), Ok(0));
    cluster.machine(CONTROLLER).log.clear();
    cluster.cuts.retain(|(from, to)| *from != CONTROLLER && *to != CONTROLLER);
    cluster.until_logged(CONTROLLER, "unfenced broker 3");
    cluster.hold = None;
    cluster.run(100);
    assert_eq!(cluster.state().isr, [1, 2]);
}

#[test]
fn an_idempotent_retry_gets_its_first_offset_even_from_the_next_leader() {
    let mut cluster = Cluster::with_topic(&[], &[]);
    let produce = |cluster: &mut Cluster, leader, epoch, sequence| {
        let batch = batch_of(cluster.builder().producer(7, epoch, sequence), "x");
        let connection = cluster.send(leader, 7, produce_request(ALL, batch));
        cluster.produced(connection)
    };
    for sequence in 10..16 {
        assert_eq!(produce(&mut cluster, 1, 1, sequence), Ok(i64::from(sequence) - 10));
    }
    cluster.kill(1);
    cluster.until_state(|state| state.leader == 2);
    assert_eq!(produce(&mut cluster, 2, 1, 11), Ok(1));
    assert_eq!(produce(&mut cluster, 2, 1, 10), Err(OutOfOrderSequenceNumber), "only five are remembered");
    assert_eq!(produce(&mut cluster, 2, 1, 17), Err(OutOfOrderSequenceNumber));
    assert_eq!(produce(&mut cluster, 2, 0, 16), Err(InvalidProducerEpoch));
    assert_eq!(produce(&mut cluster, 2, 2, 16), Err(OutOfOrderSequenceNumber));
    assert_eq!(produce(&mut cluster, 2, 2, 0), Ok(6));
}
