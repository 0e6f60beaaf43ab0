//! Reassignments, new partitions, recreated topics and changes of settings that the run itself makes.

use highwater_checker::{Checker, Verdict};
use highwater_history::Guarantee::Committed;
use highwater_history::*;

use crate::story::{NOTHING, Story, leaderless};

const RECREATED: &str = "t-recreated";
const MEMBER: ClientId = 20;

fn create(story: &mut Story, topic: &str, partition: Partition) {
    story.push(Event::PartitionsOrdered { topic: topic.to_owned(), first: partition, count: 1 });
    story.state(PartitionState { partition, leader: Some(1), ..leaderless(0, &[1, 2, 3]) });
}

/// Partition 1 goes, and partition 2 takes its name.
fn recreate(story: &mut Story) {
    story.push(Event::DeletionOrdered { topic: RECREATED.to_owned(), id: "first".to_owned() });
    create(story, RECREATED, 2);
}

fn send_to(story: &mut Story, partition: Partition) -> Value {
    let value = story.send(Acks::All);
    story.entries.last_mut().unwrap().event = Event::send(Acks::All as ClientId, partition, value);
    value
}

fn write_to(story: &mut Story, partition: Partition, offset: Offset) -> Value {
    let value = send_to(story, partition);
    story.ack(value, 1, offset);
    value
}

/// Partition 0 has one record.
fn end_with(story: &mut Story, partition: Partition, log: &[Value]) {
    let (node, records) = (1, Vec::from_iter((0..).zip(log.iter().copied())));
    let kept = story.write(Acks::All, 1, 0);
    story.push(Event::FinalRead { node, partition, epoch: Some(0), records });
    story.push(Event::FinalReadDone { node, partition, leader: true, start: 0, end: log.len() as Offset });
    story.ends_with(&[(0, kept)]);
}

fn with_topic_to_recreate() -> Story {
    let mut story = Story::new();
    story.is_highwaters();
    create(&mut story, RECREATED, 1);
    story
}

fn has(story: &mut Story, leader: NodeId, epoch: Epoch, replicas: &[NodeId], isr: &[NodeId]) {
    story.state(PartitionState {
        leader: Some(leader),
        replicas: replicas.to_vec(),
        ..leaderless(epoch, isr)
    });
}

#[test]
fn the_records_of_a_topic_that_the_run_deletes_are_not_lost() {
    let mut story = with_topic_to_recreate();
    write_to(&mut story, 1, 0);
    recreate(&mut story);
    let fresh = write_to(&mut story, 2, 0);
    let mut emptied = story.clone();
    end_with(&mut story, 2, &[fresh]);
    assert_eq!((story.check(Committed).verdict, story.findings(Committed).len()), (Verdict::Pass, 0));
    end_with(&mut emptied, 2, &[]);
    assert_eq!(emptied.findings(Committed), ["violation 1 lost-write unexplained"]);
}

#[test]
fn only_a_write_that_may_have_come_late_can_be_in_the_successor() {
    for (was_acknowledged, expected) in [(true, &["violation 1 phantom-read"][..]), (false, &[])] {
        let mut story = with_topic_to_recreate();
        let old = if was_acknowledged { write_to(&mut story, 1, 0) } else { send_to(&mut story, 1) };
        recreate(&mut story);
        let fresh = write_to(&mut story, 2, 1);
        end_with(&mut story, 2, &[old, fresh]);
        assert_eq!(story.findings(Committed), expected);
    }
}

#[test]
fn a_group_keeps_an_offset_of_a_deleted_topic_only_if_its_coordinator_was_disturbed() {
    for (commits, is_disturbed, expected) in [
        (&[1][..], true, "permitted 1 poll-skip stale-offset"),
        (&[1], false, "violation 1 poll-skip"),
        (&[2], true, "violation 1 poll-skip"),
        (&[1, 2], true, "violation 1 poll-skip"),
    ] {
        let mut story = with_topic_to_recreate();
        story.push(Event::Consumer { client: MEMBER, read_committed: false, group: Some("g".to_owned()) });
        for &offset in commits {
            let (group, offsets) = ("g".to_owned(), vec![(1, offset)]);
            story.push(Event::OffsetCommit { client: MEMBER, group, offsets, reset: false });
            story.push(Event::OffsetCommitted { client: MEMBER, error: None });
        }
        if is_disturbed {
            story.restart(FaultKind::Kill, 2);
        }
        recreate(&mut story);
        let log = [0, 1].map(|offset| write_to(&mut story, 2, offset));
        let (broker, epoch, records) = (Some(1), Some(0), vec![(1, log[1])]);
        story.push(Event::Poll { client: MEMBER, partition: 2, broker, epoch, records });
        end_with(&mut story, 2, &log);
        assert_eq!(story.findings(Committed), [expected]);
    }
}

#[test]
fn a_pass_needs_each_added_partition_written_and_read_back() {
    let mut unwritten = Story::new();
    unwritten.is_highwaters();
    create(&mut unwritten, "t", 1);
    let mut unread = unwritten.clone();
    end_with(&mut unwritten, 1, &[]);
    assert_eq!(
        unwritten.check(Committed).inconclusive,
        ["no record was acknowledged on the new partition 1"]
    );
    write_to(&mut unread, 1, 0);
    unread.ends_with(&[]);
    assert_eq!(
        unread.check(Committed).inconclusive,
        ["the final read is incomplete: it covers 1 of 2 partitions"]
    );
}

#[test]
fn new_partitions_must_take_the_next_numbers() {
    for (first, count) in [(0, 1), (2, 1), (1, u32::MAX), (-1, 1)] {
        let event = Event::PartitionsOrdered { topic: "t".to_owned(), first, count };
        let error = Checker::new(Story::new().header).push(&Entry { t: 1, event }).unwrap_err();
        assert!(error.to_string().ends_with("from 1 on"), "{error}");
    }
}

#[test]
fn a_setting_that_was_ordered_may_be_in_force_until_the_next_recovery() {
    for (has_recovered, expected) in [(false, Verdict::Pass), (true, Verdict::Violation)] {
        let mut story = Story::new();
        story.leads(1, 0, &[1]);
        let values = [("min.insync.replicas".to_owned(), "1".to_owned())].into();
        story.push(Event::SettingsOrdered { topic: "t".to_owned(), values });
        if has_recovered {
            story.push(Event::Recovered);
        }
        let value = story.write(Acks::All, 1, 0);
        story.read(1, 0, 0, value);
        [2, 3].into_iter().for_each(|follower| story.log_end(follower, 0, 0));
        story.ends_with(&[(0, value)]);
        assert_eq!(story.check(Committed).verdict, expected);
    }
}

#[test]
fn a_new_replica_may_lead_at_once_only_if_the_reassignment_removes_the_leader() {
    for (replicas, expected) in
        [(&[4, 2, 3][..], &[][..]), (&[4, 2, 3, 1], &["violation 1 invalid-metadata"])]
    {
        let mut story = Story::new();
        has(&mut story, 1, 0, &[4, 2, 3, 1], &[1, 2, 3]);
        has(&mut story, 4, 1, replicas, &[2, 3, 4]);
        assert_eq!(story.findings(Committed), expected);
    }
}

#[test]
fn a_reassignment_must_not_take_the_isr_below_its_minimum() {
    let mut ended = Story::new();
    has(&mut ended, 1, 0, &[1, 2, 3], &[1, 2]);
    has(&mut ended, 1, 1, &[1, 3], &[1]);
    assert_eq!(ended.findings(Committed), ["violation 1 invalid-metadata"]);

    let mut cancelled = Story::new();
    has(&mut cancelled, 1, 0, &[1, 2, 4, 3], &[1, 4]);
    has(&mut cancelled, 1, 1, &[1, 2, 3], &[1]);
    assert_eq!(cancelled.findings(Committed), NOTHING);

    let mut swapped = Story::new();
    has(&mut swapped, 1, 0, &[4, 2, 3, 1], &[1]);
    has(&mut swapped, 4, 1, &[4, 2, 3], &[4]);
    assert_eq!(swapped.findings(Committed), NOTHING);
}

#[test]
fn only_a_new_minimum_explains_a_controller_that_forgets_whom_it_could_elect() {
    for (key, expected) in [
        ("min.insync.replicas", "permitted 1 no-recovery elr-cleared"),
        ("segment.ms", "violation 1 no-recovery"),
    ] {
        let mut story = Story::new();
        story.state(PartitionState { elr: vec![1], last_known_elr: vec![1], ..leaderless(1, &[]) });
        let values = [(key.to_owned(), "1".to_owned())].into();
        story.push(Event::SettingsOrdered { topic: "t".to_owned(), values });
        story.state(leaderless(1, &[]));
        story.push(Event::ForcedElection { partition: 0 });
        assert_eq!(story.findings(Guarantee::Kafka), [expected]);
    }
}

#[test]
fn a_replica_that_was_moved_away_and_back_has_none_of_its_records() {
    for (meanwhile, expected) in [
        (&[2, 3][..], "permitted 1 lost-write unclean-election"),
        (&[1, 2, 3], "violation 1 lost-write leader-change"),
    ] {
        let mut story = Story::new();
        story.header.topic.unclean_election = true;
        story.write(Acks::All, 1, 0);
        story.push(Event::ControllerCurrent { asked: story.entries.last().unwrap().t });
        has(&mut story, 2, 1, meanwhile, &[2, 3]);
        story.state(leaderless(2, &[2]));
        story.leads(1, 3, &[1]);
        story.ends_with(&[]);
        assert_eq!(story.findings(Guarantee::Kafka), [expected]);
    }
}
