use highwater_history::Guarantee::Kafka;
use highwater_history::*;

use crate::story::{NOTHING, Story};

const EARLY: [&str; 1] = ["violation 1 early-deletion"];

fn story(rules: Subtopic) -> Story {
    let mut story = Story::new();
    story.header.topic.retention = true;
    story.push(Event::Subtopic(Subtopic { partitions: 1, ..rules }));
    story
}

/// Three records, then `meanwhile`, then a log that has only the last.
fn with_two_gone(rules: Subtopic, meanwhile: impl FnOnce(&mut Story)) -> Vec<String> {
    let mut story = story(rules);
    let values = [0, 1, 2].map(|offset| story.write(Acks::All, 1, offset));
    meanwhile(&mut story);
    story.ends_sparse(2..3, &[(2, values[2])]);
    story.findings(Kafka)
}

#[test]
fn only_what_delete_records_named_may_go() {
    let deleting = |before| {
        with_two_gone(Subtopic::default(), |story| story.push(Event::DeleteRecords { partition: 0, before }))
    };
    assert_eq!(deleting(2), NOTHING);
    assert_eq!(deleting(1), EARLY);
}

#[test]
fn only_what_has_aged_may_go_unless_a_clock_jumped() {
    let rules = || Subtopic { retention_ms: Some(1000), ..Subtopic::default() };
    assert_eq!(with_two_gone(rules(), |story| story.pass_millis(1000)), NOTHING);
    assert_eq!(with_two_gone(rules(), |story| story.pass_millis(500)), EARLY);
    assert_eq!(with_two_gone(rules(), |story| _ = story.begin_fault(FaultKind::Clock, 1)), NOTHING);
}

#[test]
fn a_replica_can_age_out_its_old_log_until_it_has_rejoined() {
    for (has_recovered, expected) in
        [(false, "permitted 1 early-deletion unclean-election"), (true, EARLY[0])]
    {
        let mut story = story(Subtopic { retention_ms: Some(1000), ..Subtopic::default() });
        story.header.topic.unclean_election = true;
        story.leads(1, 0, &[1]);
        story.restart(FaultKind::Kill, 1);
        story.leads(2, 1, &[2]);
        if has_recovered {
            story.push(Event::Recovered);
        }
        let values = [0, 1].map(|offset| story.write(Acks::All, 2, offset));
        story.push(Event::FinalRead { node: 2, partition: 0, epoch: Some(1), records: vec![(1, values[1])] });
        story.push(Event::FinalReadDone { node: 2, partition: 0, leader: true, start: 1, end: 2 });
        assert_eq!(story.findings(Kafka), [expected]);
    }
}

#[test]
fn a_log_keeps_its_retention_bytes() {
    let keeping =
        |bytes| Subtopic { retention_bytes: Some(bytes), record_bytes: Some(100), ..Subtopic::default() };
    assert_eq!(with_two_gone(keeping(100), |_| ()), NOTHING);
    assert_eq!(with_two_gone(keeping(101), |_| ()), EARLY);
}

/// Writes records with these keys, of which a negative one is a tombstone, and ends with those at these offsets.
fn compacted(keys: &[i32], kept: &[Offset], after_ms: u64) -> Vec<String> {
    let mut story =
        story(Subtopic { compacted: true, delete_retention_ms: Some(1000), ..Subtopic::default() });
    let values = Vec::from_iter((0..).zip(keys).map(|(offset, signed)| {
        story.write_shaped(offset, |send| {
            if let Event::Send { key, tombstone, .. } = send {
                (*key, *tombstone) = (Some(signed.unsigned_abs()), *signed < 0);
            }
        })
    }));
    story.pass_millis(after_ms);
    let records = Vec::from_iter(kept.iter().map(|offset| (*offset, values[*offset as usize])));
    story.ends_sparse(0..keys.len() as Offset, &records);
    story.findings(Kafka)
}

#[test]
fn compaction_keeps_the_latest_record_of_each_key() {
    assert_eq!(compacted(&[1, 2, 1], &[1, 2], 0), NOTHING);
    assert_eq!(compacted(&[1, 2, 1], &[0, 2], 0), ["violation 1 lost-write unexplained"]);
}

#[test]
fn a_record_may_have_been_compacted_for_one_that_was_then_lost() {
    for (is_acknowledged, successor_key) in [(true, 1), (false, 1), (true, 2), (false, 2)] {
        let mut story = story(Subtopic { compacted: true, ..Subtopic::default() });
        story.header.topic.unclean_election = true;
        let mut keyed = |offset, number| {
            let value = story.send(Acks::All);
            if let Event::Send { key, .. } = &mut story.entries.last_mut().unwrap().event {
                *key = Some(number);
            }
            if is_acknowledged || offset < 2 {
                story.ack(value, 1, offset);
            }
            value
        };
        let [_, kept, _] = [keyed(0, 1), keyed(1, 3), keyed(2, successor_key)];
        story.leads(1, 0, &[1]);
        story.leads(2, 1, &[2]);
        let next = story.write(Acks::All, 2, 2);
        for (epoch, record) in [(0, (1, kept)), (1, (2, next))] {
            story.push(Event::FinalRead { node: 2, partition: 0, epoch: Some(epoch), records: vec![record] });
        }
        story.push(Event::FinalReadDone { node: 2, partition: 0, leader: true, start: 0, end: 3 });
        let findings = story.findings(Kafka);
        assert_eq!(findings.iter().any(|it| it.starts_with("violation")), successor_key == 2, "{findings:?}");
    }
}

#[test]
fn a_tombstone_may_go_after_its_retention_and_with_what_it_deleted() {
    assert_eq!(compacted(&[1, -1, 2], &[2], 1000), NOTHING);
    assert_eq!(compacted(&[1, -1, 2], &[2], 500), ["violation 1 lost-write unexplained"]);
    assert_eq!(compacted(&[1, -1, 2], &[0, 2], 1000), ["violation 1 resurrected-key"]);
}

#[test]
fn a_record_written_twice_counts_towards_the_bytes_that_are_left() {
    let mut story =
        story(Subtopic { retention_bytes: Some(100), record_bytes: Some(100), ..Subtopic::default() });
    let twice = story.write(Acks::All, 1, 1);
    story.ends_sparse(1..2, &[(1, twice)]);
    assert_eq!(story.findings(Kafka), NOTHING);
}

#[test]
fn a_follower_may_drop_a_key_and_its_tombstone_before_the_leader_does() {
    let mut story =
        story(Subtopic { compacted: true, delete_retention_ms: Some(1000), ..Subtopic::default() });
    let records = [0, 1].map(|offset| {
        let value = story.write_shaped(offset, |send| {
            if let Event::Send { key, tombstone, .. } = send {
                (*key, *tombstone) = (Some(1), offset == 1);
            }
        });
        (offset, value)
    });
    story.pass_millis(1000);
    story.push(Event::FinalReadDone { node: 2, partition: 0, leader: false, start: 0, end: 2 });
    story.ends_sparse(0..2, &records);
    assert_eq!(story.findings(Kafka), NOTHING);
}

/// Broker 2 writes a rival at offset 0 and broker 1 returns, with a log whose start is then deleted.
fn with_a_rival_below_the_start(rival_is_elected_cleanly: bool, read_after_return: bool) -> Vec<String> {
    let mut story = story(Subtopic::default());
    story.header.topic.unclean_election = true;
    let [first, second] = [0, 1].map(|_| story.send(Acks::All));
    if !read_after_return {
        story.read(1, 0, 0, first);
    }
    if !rival_is_elected_cleanly {
        story.leads(1, 0, &[1]);
    }
    story.leads(2, 1, &[2]);
    let rival = story.write(Acks::Leader, 2, 0);
    story.read(2, 1, 0, rival);
    story.controller_current();
    story.leads(1, 2, &[1]);
    if read_after_return {
        story.read(1, 0, 0, first);
    }
    story.push(Event::DeleteRecords { partition: 0, before: 1 });
    story.ends_sparse(1..2, &[(1, second)]);
    story.findings(Kafka)
}

#[test]
fn an_unclean_election_explains_a_rival_at_an_offset_that_is_since_deleted() {
    for (clean, read_after_return, expected) in [
        (false, false, "permitted 1 lost-read unclean-election"),
        (true, true, "permitted 1 lost-read unclean-election"),
        (true, false, "violation 1 lost-read leader-change"),
    ] {
        let findings = with_a_rival_below_the_start(clean, read_after_return);
        assert!(findings.len() == 1 && findings[0].starts_with(expected), "{findings:?}");
    }
}
