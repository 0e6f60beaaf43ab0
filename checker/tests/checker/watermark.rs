use highwater_history::Guarantee::Kafka;
use highwater_history::{Acks, Event, FaultKind, Replication};

use crate::story::{NOTHING, Story, at};

const FOUND: [&str; 1] = ["violation 1 above-high-watermark"];

/// Broker 1 takes a record at offset 0 and serves it, and then `probes` happen.
fn read_then(probes: impl FnOnce(&mut Story)) -> Story {
    let mut story = Story::new();
    story.high_watermark(1, 0, 0);
    let value = story.write(Acks::Leader, 1, 0);
    story.read(1, 0, 0, value);
    probes(&mut story);
    story.ends_with(&[(0, value)]);
    story
}

fn both_followers_short(story: &mut Story) {
    story.log_end(2, 0, 0);
    story.log_end(3, 0, 0);
}

#[test]
fn a_leader_that_contradicts_itself_is_found() {
    assert_eq!(read_then(|story| story.high_watermark(1, 0, 0)).findings(Kafka), FOUND);
    assert_eq!(read_then(|story| story.high_watermark(1, 0, 1)).findings(Kafka), NOTHING);
}

#[test]
fn an_answer_that_was_asked_for_before_the_read_proves_nothing() {
    let mut story = Story::new();
    story.high_watermark(1, 0, 0);
    let value = story.write(Acks::Leader, 1, 0);
    let asked = story.stamp();
    story.read(1, 0, 0, value);
    story.push(Event::HighWatermarks { node: 1, asked, marks: at(0, 0) });
    for node in [2, 3] {
        story.push(Event::LogEnds { node, asked, ends: at(0, 0) });
    }
    story.controller_current();
    story.ends_with(&[(0, value)]);
    assert_eq!(story.findings(Kafka), NOTHING);
}

#[test]
fn a_watermark_may_be_lower_in_another_epoch_or_process() {
    let new_epoch = read_then(|story| {
        story.leads(1, 1, &[1, 2, 3]);
        story.high_watermark(1, 1, 0);
    });
    let new_process = read_then(|story| {
        story.restart(FaultKind::Kill, 1);
        story.high_watermark(1, 0, 0);
    });
    assert_eq!(new_epoch.findings(Kafka), NOTHING);
    assert_eq!(new_process.findings(Kafka), NOTHING);
}

#[test]
fn too_few_copies_are_a_violation_from_3_7_and_only_counted_before() {
    let mut story = read_then(both_followers_short);
    assert_eq!(story.findings(Kafka), FOUND);
    story.header.target.strict_min_isr = false;
    assert_eq!(story.findings(Kafka), NOTHING);
    assert_eq!(story.check(Kafka).counts.read_under_replicated, 1);
}

#[test]
fn copies_are_not_counted_for_a_broker_without_an_isr() {
    let mut story = read_then(both_followers_short);
    story.header.target.replication = Replication::Other;
    assert_eq!(story.findings(Kafka), NOTHING);
}

#[test]
fn a_replica_that_lost_power_may_have_had_the_record() {
    let story = read_then(|story| {
        story.restart(FaultKind::PowerLoss, 2);
        both_followers_short(story);
    });
    assert_eq!(story.findings(Kafka), NOTHING);
}

#[test]
fn a_replica_that_followed_an_unclean_leader_may_have_had_it_too() {
    let story = read_then(|story| {
        story.leads(1, 0, &[1, 2]);
        story.push(Event::ForcedElection { partition: 0 });
        story.leads(3, 1, &[3]);
        story.log_end(2, 1, 0);
        story.log_end(3, 1, 0);
    });
    assert_eq!(story.findings(Kafka), NOTHING);
}

#[test]
fn one_short_replica_is_proof_only_if_it_is_known_to_have_stayed_in_sync() {
    let stayed = read_then(|story| {
        story.log_end(2, 0, 0);
        story.controller_current();
    });
    let not_known = read_then(|story| story.log_end(2, 0, 0));
    let may_have_left_before_the_read = read_then(|story| {
        story.log_end(2, 0, 0);
        story.leads(1, 0, &[1, 3]);
        story.controller_current();
    });
    assert_eq!(stayed.findings(Kafka), FOUND);
    assert_eq!(not_known.findings(Kafka), NOTHING);
    assert_eq!(may_have_left_before_the_read.findings(Kafka), NOTHING);
}

#[test]
fn the_end_offset_may_be_lower_only_on_a_deposed_leader() {
    for ((node, epoch), expected) in [
        ((1, 0), &NOTHING[..]),
        ((1, 1), &NOTHING),
        ((2, 1), &["violation 1 end-offset-regressed"]),
        ((3, 2), &["violation 1 end-offset-regressed"]),
    ] {
        let mut story = Story::new();
        story.leads(2, 1, &[2, 3]);
        story.high_watermark(2, 1, 5);
        story.leads(3, 2, &[3]);
        story.high_watermark(node, epoch, 4);
        assert_eq!(story.findings(Kafka), expected);
    }
}

/// Broker 1 is deposed with a record that nobody else has, and a probe is then served one of the two at its offset.
fn deposed_leader_serves(its_own: bool, next_isr: &[i32]) -> Story {
    let mut story = Story::new();
    let doomed = story.write(Acks::Leader, 1, 0);
    story.leads(1, 0, next_isr);
    story.leads(2, 1, &[2, 3]);
    let kept = story.write(Acks::All, 2, 0);
    let records = vec![(0, if its_own { doomed } else { kept })];
    story.push(Event::ReplicaRead { node: 1, partition: 0, records });
    story.ends_with(&[(1, kept)]);
    story
}

#[test]
fn what_a_replica_serves_must_be_in_the_final_log() {
    let lost = "permitted 1 lost-write leader-change";
    let found = |story: Story| story.findings(Kafka).iter().any(|finding| finding == FOUND[0]);
    assert!(found(deposed_leader_serves(true, &[1, 2, 3])));
    let findings = deposed_leader_serves(false, &[1, 2, 3]).findings(Kafka);
    assert!(findings.len() == 1 && findings[0].starts_with(lost), "{findings:?}");

    let mut unclean = deposed_leader_serves(true, &[1]);
    unclean.header.topic.unclean_election = true;
    assert!(!found(unclean), "the record may have been committed");
}
