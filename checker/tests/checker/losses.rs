use highwater_checker::Verdict;
use highwater_history::Guarantee::{Acknowledged, Committed, Kafka};
use highwater_history::{Acks, Event, FaultKind, Outcome, PartitionState, Replication, Source};

use crate::story::{NOTHING, Story, leaderless};

/// Broker 1 acknowledges a record, and broker 2 takes over and writes another at its offset.
fn fail_over(acks: Acks, meanwhile: impl FnOnce(&mut Story)) -> Story {
    let mut story = Story::new();
    story.high_watermark(1, 0, 0);
    story.write(acks, 1, 0);
    meanwhile(&mut story);
    story.leads(2, 1, &[2, 3]);
    let next = story.write(Acks::All, 2, 0);
    story.ends_with(&[(1, next)]);
    story
}

/// The ISR shrinks to broker 1, which loses power and `count` committed records, and leads again.
fn last_replica_standing(count: i64) -> Story {
    let mut story = Story::new();
    for offset in 0..count {
        story.write(Acks::All, 1, offset);
    }
    story.leads(1, 0, &[1]);
    story.restart(FaultKind::PowerLoss, 1);
    story.state(leaderless(1, &[1]));
    story.leads(1, 2, &[1]);
    story.ends_with(&[]);
    story
}

#[test]
fn an_uncommitted_record_may_go_in_a_fail_over_unless_acks_are_the_guarantee() {
    let story = fail_over(Acks::Leader, |_| {});
    let loss = "1 lost-write leader-change +inconsistent-offsets";
    assert_eq!(story.findings(Committed), [format!("permitted {loss}")]);
    assert_eq!(story.findings(Kafka), [format!("permitted {loss}")]);
    assert_eq!(story.findings(Acknowledged), [format!("violation {loss}")]);
    let counts = story.check(Committed).counts;
    assert_eq!((counts.lost, counts.lost_committed), (1, 0));
}

#[test]
fn a_committed_record_may_not() {
    let by_ack = fail_over(Acks::All, |_| {});
    let by_watermark = fail_over(Acks::Leader, |story| story.high_watermark(1, 0, 1));
    let by_read = fail_over(Acks::Leader, |story| story.read(1, 0, 0, 1));
    for story in [by_ack, by_watermark, by_read] {
        assert!(story.findings(Kafka)[0].starts_with("violation 1 lost-write leader-change"));
        assert_eq!(story.check(Kafka).counts.lost_committed, 1);
    }
}

#[test]
fn another_leaders_watermark_commits_nothing() {
    let mut story = Story::new();
    story.high_watermark(1, 0, 0);
    story.leads(2, 1, &[2, 3]);
    story.high_watermark(2, 1, 0);
    story.write(Acks::Leader, 1, 0);
    let kept = story.write(Acks::All, 2, 0);
    story.high_watermark(2, 1, 1);
    story.ends_with(&[(1, kept)]);
    assert_eq!(story.check(Committed).verdict, Verdict::Pass);
}

#[test]
fn acks_1_is_no_excuse_without_an_event() {
    let mut story = Story::new();
    story.write(Acks::Leader, 1, 0);
    story.ends_with(&[]);
    assert_eq!(story.findings(Kafka), ["violation 1 lost-write unexplained"]);
}

#[test]
fn a_kill_of_the_only_leader_is_no_excuse() {
    let mut story = Story::new();
    story.write(Acks::Leader, 1, 0);
    story.restart(FaultKind::Kill, 1);
    story.state(leaderless(1, &[1]));
    story.leads(1, 2, &[1]);
    story.ends_with(&[]);
    assert_eq!(story.findings(Kafka), ["violation 1 lost-write unexplained"]);
}

#[test]
fn a_fail_over_cannot_take_a_record_and_spare_a_later_one() {
    let mut story = Story::new();
    story.write(Acks::Leader, 1, 0);
    let later = story.send(Acks::Leader);
    story.leads(2, 1, &[2, 3]);
    story.ends_with(&[(0, later)]);
    assert_eq!(story.findings(Kafka), ["violation 1 lost-write unexplained +inconsistent-offsets"]);
}

#[test]
fn the_last_replica_standing_is_kafkas_design_only_without_elr() {
    let mut story = last_replica_standing(1);
    assert_eq!(story.findings(Committed), ["violation 1 lost-write unflushed-leader"]);
    assert_eq!(story.findings(Kafka), ["permitted 1 lost-write unflushed-leader"]);
    let explanation = &story.check(Committed).findings[0].explanation;
    assert!(explanation.contains("broker 1") && explanation.contains("flush.messages=1"), "{explanation}");
    story.header.target.elr = true;
    assert_eq!(story.findings(Kafka), ["violation 1 lost-write unflushed-leader"]);
}

#[test]
fn flush_messages_bounds_what_a_power_loss_may_take() {
    let mut story = last_replica_standing(5);
    story.header.topic.flush_messages = Some(1);
    assert_eq!(story.findings(Kafka), ["violation 5 lost-write unflushed-leader"]);
    story.header.topic.flush_messages = Some(4);
    let split = ["violation 2 lost-write unflushed-leader", "permitted 3 lost-write unflushed-leader"];
    assert_eq!(story.findings(Kafka), split);
}

#[derive(Clone, Copy, Debug)]
enum When {
    BeforeTheSend,
    DuringTheWrite,
    AfterTheLoss,
}

/// Broker 1 flushes every write, and loses one all the same. Broker 3 was down while it was under way.
fn flushed_record_is_lost(when: When, upset: impl Fn(&mut Story)) -> Vec<String> {
    let mut story = Story::new();
    story.header.topic.flush_messages = Some(1);
    let upset_if = |story: &mut Story, is_now: bool| is_now.then(|| upset(story));
    upset_if(&mut story, matches!(when, When::BeforeTheSend));
    let value = story.send(Acks::All);
    story.restart(FaultKind::Kill, 3);
    upset_if(&mut story, matches!(when, When::DuringTheWrite));
    story.ack(value, 1, 0);
    story.leads(1, 0, &[1]);
    story.restart(FaultKind::PowerLoss, 1);
    story.state(leaderless(1, &[1]));
    story.leads(1, 2, &[1]);
    upset_if(&mut story, matches!(when, When::AfterTheLoss));
    story.ends_with(&[]);
    story.findings(Kafka)
}

#[test]
fn only_a_death_of_that_broker_during_the_write_excuses_a_missing_fsync() {
    let (permitted, violation) =
        (["permitted 1 lost-write unflushed-leader"], ["violation 1 lost-write unflushed-leader"]);
    let dies = |story: &mut Story, kind, node| {
        let id = story.begin_unconfirmed_fault(kind, node);
        if kind != FaultKind::Stop {
            story.push(Event::FaultEffect { id, discarded_bytes: Vec::new() });
        }
        story.push(Event::Healed { id });
    };
    for kind in [FaultKind::Kill, FaultKind::DiskFull, FaultKind::Stop] {
        let findings = |when, node| flushed_record_is_lost(when, |story| dies(story, kind, node));
        assert_eq!(findings(When::DuringTheWrite, 1), permitted, "{kind:?}");
        for (when, node) in [(When::BeforeTheSend, 1), (When::AfterTheLoss, 1), (When::DuringTheWrite, 2)] {
            assert_eq!(findings(when, node), violation, "{kind:?} of {node}, {when:?}");
        }
    }
    let ends_by_itself = |story: &mut Story| story.restart(FaultKind::Stop, 1);
    assert_eq!(flushed_record_is_lost(When::DuringTheWrite, ends_by_itself), violation);
}

#[test]
fn of_two_unclean_elections_the_one_of_another_broker_is_blamed() {
    let mut story = Story::new();
    story.header.topic.unclean_election = true;
    story.write(Acks::All, 1, 0);
    story.state(leaderless(1, &[3]));
    story.leads(1, 2, &[1]);
    story.leads(2, 3, &[2]);
    story.ends_with(&[]);
    let explanation = &story.check(Kafka).findings[0].explanation;
    assert!(explanation.contains("broker 2 was elected"), "{explanation}");
}

#[test]
fn a_last_known_leader_excuses_a_loss_only_if_it_lost_bytes() {
    for (fault, expected) in [
        (FaultKind::PowerLoss, "permitted 1 lost-write unflushed-leader"),
        (FaultKind::Kill, "violation 1 lost-write leader-change"),
    ] {
        let mut story = Story::new();
        story.header.target.elr = true;
        story.header.topic.unclean_election = true;
        story.write(Acks::All, 1, 0);
        story.restart(fault, 2);
        story.state(PartitionState { last_known_elr: vec![2], ..leaderless(1, &[]) });
        story.leads(2, 2, &[2]);
        story.ends_with(&[]);
        assert_eq!(story.findings(Kafka), [expected]);
    }
}

#[test]
fn a_power_loss_is_no_excuse_once_the_replica_has_caught_up() {
    let mut story = Story::new();
    story.write(Acks::All, 1, 0);
    story.leads(1, 0, &[1, 3]);
    story.restart(FaultKind::PowerLoss, 2);
    story.leads(1, 0, &[1, 2, 3]);
    story.state(leaderless(1, &[2]));
    story.leads(2, 2, &[2]);
    story.ends_with(&[]);
    assert_eq!(story.findings(Kafka), ["violation 1 lost-write leader-change"]);
}

fn unclean_election() -> Story {
    let mut story = Story::new();
    story.leads(1, 0, &[1, 2]);
    let lost = story.write(Acks::All, 1, 0);
    story.read(1, 0, 0, lost);
    story.high_watermark(1, 0, 1);
    story.leads(3, 1, &[3]);
    story.high_watermark(3, 1, 0);
    let next = story.write(Acks::All, 3, 0);
    story.read(3, 1, 0, next);
    story.ends_with(&[(1, next)]);
    story
}

#[test]
fn an_unclean_election_takes_only_what_its_leader_can_have_lacked() {
    for (fault, expected) in [
        (
            FaultKind::Kill,
            &["violation 1 lost-write leader-change", "permitted 1 lost-write unclean-election"][..],
        ),
        (FaultKind::PowerLoss, &["permitted 2 lost-write unclean-election"]),
    ] {
        let mut story = Story::new();
        story.header.topic.unclean_election = true;
        story.write(Acks::All, 1, 0);
        story.controller_current();
        story.restart(fault, 3);
        story.leads(1, 0, &[1, 2]);
        story.write(Acks::All, 1, 1);
        story.leads(3, 1, &[3]);
        story.ends_with(&[]);
        assert_eq!(story.findings(Kafka), expected, "{fault:?}");
    }
}

#[test]
fn an_unclean_election_is_one_finding_with_its_consequences() {
    let mut story = unclean_election();
    assert_eq!(story.check(Kafka).verdict, Verdict::Violation, "unclean elections are off");
    story.header.topic.unclean_election = true;
    let consequences = "+inconsistent-offsets +end-offset-regressed +nonmonotonic-send +nonmonotonic-poll";
    let expected = [
        format!("permitted 1 lost-write unclean-election {consequences}"),
        "permitted 1 lost-read unclean-election".to_owned(),
    ];
    assert_eq!(story.findings(Kafka), expected);
}

#[test]
fn an_unclean_election_is_not_blamed_for_what_no_disk_held() {
    for (emptied, cause) in [(&[2, 3][..], "unclean-election"), (&[1, 2, 3], "disk-loss")] {
        let mut story = Story::new();
        // It holds no replica, so its disk is of no account.
        story.header.target.brokers.push(4);
        story.header.topic.unclean_election = true;
        story.leads(1, 0, &[1, 2]);
        story.write(Acks::All, 1, 0);
        emptied.iter().for_each(|node| story.restart(FaultKind::DiskLoss, *node));
        story.leads(3, 1, &[3]);
        story.ends_with(&[]);
        assert_eq!(story.findings(Kafka), [format!("permitted 1 lost-write {cause}")]);
    }
}

#[test]
fn a_record_that_came_back_with_its_author_can_be_lost_to_the_election_after() {
    for (read_after_return, expected) in
        [(true, "permitted 1 lost-read unclean-election"), (false, "violation 1 lost-read leader-change")]
    {
        let mut story = Story::new();
        story.header.topic.unclean_election = true;
        let revived = story.send(Acks::All);
        if !read_after_return {
            story.read(1, 0, 0, revived);
        }
        story.leads(2, 1, &[2]);
        let rival = story.write(Acks::Leader, 2, 0);
        story.controller_current();
        story.leads(1, 2, &[1]);
        if read_after_return {
            story.read(1, 0, 0, revived);
        }
        story.leads(2, 3, &[2]);
        story.ends_with(&[(1, rival)]);
        let findings = story.findings(Kafka);
        assert!(findings.len() == 1 && findings[0].starts_with(expected), "{findings:?}");
    }
}

#[test]
fn a_later_unclean_election_does_not_excuse_an_earlier_loss() {
    let mut story = Story::new();
    story.header.topic.unclean_election = true;
    story.write(Acks::All, 1, 0);
    story.leads(2, 1, &[2, 3]);
    let next = story.write(Acks::All, 2, 0);
    story.leads(1, 2, &[1]);
    story.ends_with(&[(1, next)]);
    assert!(story.findings(Kafka)[0].starts_with("violation 1 lost-write leader-change"));
}

#[test]
fn no_prefix_of_a_history_that_kafka_allows_is_a_violation_or_a_pass() {
    let mut unclean = unclean_election();
    unclean.header.topic.unclean_election = true;
    // The controller's record of the election can come after the reads that show its effect.
    let mut seen_late = unclean.clone();
    seen_late
        .entries
        .retain(|entry| !matches!(&entry.event, Event::PartitionState(state) if state.epoch == 1));
    for mut story in [unclean, seen_late, last_replica_standing(3), fail_over(Acks::Leader, |_| {})] {
        assert_eq!(story.check(Kafka).verdict, Verdict::Pass);
        while story.entries.pop().is_some() {
            assert_eq!(story.check(Kafka).verdict, Verdict::Inconclusive, "{:?}", story.findings(Kafka));
        }
    }
}

#[test]
fn polled_metadata_cannot_show_that_an_election_was_clean() {
    let mut story = Story::new();
    story.write(Acks::All, 1, 0);
    story.restart(FaultKind::PowerLoss, 2);
    story.state(PartitionState { leader: Some(3), source: Source::Metadata, ..leaderless(4, &[1, 2, 3]) });
    story.ends_with(&[]);
    assert_eq!(story.findings(Kafka), ["permitted 1 lost-write unflushed-leader"]);
}

#[test]
fn no_isr_rule_excuses_a_broker_that_has_none() {
    let mut story = last_replica_standing(1);
    story.header.target.replication = Replication::Other;
    assert_eq!(story.findings(Kafka), ["violation 1 lost-write unflushed-leader"]);
    let explanation = &story.check(Kafka).findings[0].explanation;
    assert!(explanation.contains("took 100 unflushed bytes from broker 1"), "{explanation}");
}

#[test]
fn a_fail_over_that_outlasts_its_fault_excuses_a_broker_without_an_isr() {
    let findings = |acks, before: Option<i32>, after: Option<i32>| {
        let mut story = Story::new();
        story.header.target.replication = Replication::Other;
        let id = story.begin_fault(FaultKind::Partition, 1);
        if let Some(epoch) = before {
            story.leads(2, epoch, &[2, 3]);
        }
        story.push(Event::Healed { id });
        story.write(acks, 1, 0);
        if let Some(epoch) = after {
            story.leads(2, epoch, &[2, 3]);
        }
        story.ends_with(&[]);
        story.findings(Committed)
    };
    for (before, after) in [(Some(1), None), (None, Some(1))] {
        assert_eq!(findings(Acks::Leader, before, after), ["permitted 1 lost-write leader-change"]);
        assert_eq!(findings(Acks::All, before, after), ["violation 1 lost-write unexplained"]);
    }
    assert_eq!(findings(Acks::Leader, None, None), ["violation 1 lost-write unexplained"]);
}

#[test]
fn a_fail_over_that_cannot_be_ruled_out_excuses_a_broker_without_an_isr() {
    let findings = |broker, afterwards: fn(&mut Story)| {
        let mut story = Story::new();
        story.header.target.replication = Replication::Other;
        let value = story.send(Acks::Leader);
        story.push(Event::Sent { value, outcome: Outcome::Ok, offset: Some(0), broker, error: None });
        afterwards(&mut story);
        story.ends_with(&[]);
        story.findings(Committed)
    };
    let [excused, accused] =
        [["permitted 1 lost-write leader-change"], ["violation 1 lost-write unexplained"]];
    assert_eq!(findings(None, |story| story.leads(2, 1, &[2, 3])), excused);
    assert_eq!(findings(None, |_| ()), accused);

    fn shrink_and_grow(story: &mut Story) {
        story.leads(1, 0, &[1, 2]);
        story.leads(1, 0, &[1, 2, 3]);
    }
    assert_eq!(findings(Some(1), shrink_and_grow), accused);
    assert_eq!(findings(Some(1), |story| (0..100).for_each(|_| shrink_and_grow(story))), excused);
}

#[test]
fn acks_0_may_always_go_missing_and_an_unknown_outcome_is_no_loss() {
    let mut story = Story::new();
    for (acks, error) in [(Acks::None, None), (Acks::All, Some("MessageTimedOut".to_owned()))] {
        let value = story.send(acks);
        story.push(Event::Sent { value, outcome: Outcome::Unknown, offset: None, broker: None, error });
    }
    story.ends_with(&[]);
    assert_eq!(story.findings(Acknowledged), ["permitted 1 lost-write never-sent"]);
    assert_eq!(story.check(Acknowledged).counts.lost, 0);
}

#[test]
fn a_wrong_offset_in_an_acknowledgement_is_not_a_loss() {
    let mut story = Story::new();
    let first = story.write(Acks::Leader, 1, 0);
    let second = story.write(Acks::All, 1, 0);
    story.ends_with(&[(0, first), (0, second)]);
    assert_eq!(story.findings(Committed), ["violation 1 inconsistent-offsets"]);
}

#[test]
fn only_retention_may_move_the_start_of_the_log() {
    let mut story = Story::new();
    story.write(Acks::All, 1, 0);
    story.push(Event::FinalReadDone { node: 1, partition: 0, leader: true, start: 1, end: 1 });
    assert_eq!(story.findings(Committed), ["violation 1 lost-write unexplained"]);
    story.header.topic.retention = true;
    assert_eq!(story.findings(Committed), NOTHING);
}

#[test]
fn retention_hides_neither_a_loss_that_readers_saw_nor_its_consequences() {
    let mut story = unclean_election();
    story.header.topic.unclean_election = true;
    let before = story.findings(Kafka);
    story.header.topic.retention = true;
    story.entries.retain(|entry| !matches!(entry.event, Event::FinalRead { .. }));
    story.push(Event::FinalReadDone { node: 1, partition: 0, leader: true, start: 1, end: 1 });
    assert_eq!(story.findings(Kafka), before);
    story.entries.retain(|entry| !matches!(entry.event, Event::Poll { .. } | Event::HighWatermarks { .. }));
    assert_eq!(story.findings(Kafka), NOTHING);
}
