//! A cluster whose settings, replicas and brokers change while the run goes on.

use highwater_checker::Verdict;
use highwater_history::Guarantee::{Committed, Kafka};
use highwater_history::*;

use crate::story::{NOTHING, Story, leaderless};

const UNCLEAN: &str = "unclean.leader.election.enable";
const MIN_ISR: &str = "min.insync.replicas";
const ABOVE: [&str; 1] = ["violation 1 above-high-watermark"];

fn lose_to_unclean_election(story: &mut Story) {
    story.leads(1, 0, &[1]);
    story.write(Acks::All, 1, 0);
    story.controller_current();
    story.leads(2, 1, &[2]);
    story.controller_current();
}

#[test]
fn an_election_is_judged_by_the_setting_of_its_own_time() {
    for (at_first, expected) in [(true, Verdict::Pass), (false, Verdict::Violation)] {
        let mut story = Story::new();
        story.header.topic.unclean_election = at_first;
        lose_to_unclean_election(&mut story);
        let mut by_broker = story.clone();
        by_broker.shows_settings("t", 1, &[(UNCLEAN, &(!at_first).to_string())]);
        story.push(Event::Topic(Topic { unclean_election: !at_first, ..story.header.topic.clone() }));
        for mut story in [story, by_broker] {
            story.ends_with(&[]);
            assert_eq!(story.check(Kafka).verdict, expected);
        }
    }
}

#[test]
fn a_change_that_was_polled_may_have_come_at_any_time_since_the_look_before() {
    let mut story = Story::new();
    let last_look = story.stamp();
    lose_to_unclean_election(&mut story);
    story.has_had_settings(last_look, "t", 1, &[(UNCLEAN, "true")]);
    story.ends_with(&[]);
    assert_eq!(story.findings(Kafka), ["permitted 1 lost-write unclean-election"]);
}

#[test]
fn one_order_allows_one_unclean_election() {
    let mut story = Story::new();
    story.push(Event::ForcedElection { partition: 0 });
    story.leads(1, 0, &[1]);
    story.leads(2, 1, &[2]);
    let kept = story.write(Acks::All, 2, 0);
    story.write(Acks::All, 2, 1);
    story.leads(3, 2, &[3]);
    story.ends_with(&[(1, kept)]);
    assert_eq!(
        story.findings(Kafka),
        ["violation 1 lost-write unclean-election", "violation 1 invalid-metadata"]
    );
}

fn is_polled(story: &mut Story, epoch: Epoch, replicas: &[NodeId], isr: &[NodeId]) {
    let (leader, source, since) = (Some(1), Source::Metadata, Some(story.stamp()));
    story.state(PartitionState {
        leader,
        replicas: replicas.to_vec(),
        source,
        since,
        ..leaderless(epoch, isr)
    });
}

/// A record is read, which broker 2 then says that it lacks.
fn read_with_one_copy(before: impl FnOnce(&mut Story), after: impl FnOnce(&mut Story)) -> Vec<String> {
    let mut story = Story::new();
    is_polled(&mut story, 0, &[1, 2], &[1, 2]);
    story.push(Event::Recovered);
    before(&mut story);
    let value = story.write(Acks::All, 1, 0);
    story.read(1, 0, 0, value);
    after(&mut story);
    story.log_end(2, 0, 0);
    story.ends_with(&[(0, value)]);
    story.findings(Committed)
}

#[test]
fn copies_are_counted_against_the_replicas_of_the_time() {
    let nothing = |_: &mut Story| ();
    let shrink = |story: &mut Story| is_polled(story, 0, &[1], &[1]);
    let grow = |story: &mut Story| is_polled(story, 0, &[1, 2], &[1]);
    let there_and_back = |story: &mut Story| [shrink, grow].into_iter().for_each(|step| step(story));
    assert_eq!(read_with_one_copy(nothing, nothing), ABOVE);
    assert_eq!(read_with_one_copy(shrink, grow), NOTHING);
    assert_eq!(read_with_one_copy(nothing, there_and_back), NOTHING, "it may have had it, and deleted it");
    assert_eq!(read_with_one_copy(there_and_back, nothing), NOTHING, "the leader may not know of it yet");
    let back_in_sync = |story: &mut Story| {
        there_and_back(story);
        is_polled(story, 0, &[1, 2], &[1, 2]);
    };
    assert_eq!(read_with_one_copy(back_in_sync, nothing), ABOVE);
}

#[test]
fn and_against_the_min_isr_of_the_time_on_every_broker() {
    let set = |story: &mut Story, nodes: &[NodeId], count| {
        nodes.iter().for_each(|node| story.shows_settings("t", *node, &[(MIN_ISR, count)]))
    };
    assert_eq!(read_with_one_copy(|story| set(story, &[1, 2], "1"), |_| ()), NOTHING);
    assert_eq!(read_with_one_copy(|_| (), |story| (story.stamp(), set(story, &[1, 2], "1")).1), ABOVE);
    for (raised_on, expected) in [(&[1, 2][..], &ABOVE[..]), (&[2], &[])] {
        let lower_and_raise = |story: &mut Story| {
            set(story, &[1, 2], "1");
            set(story, raised_on, "2");
        };
        assert_eq!(read_with_one_copy(lower_and_raise, |_| ()), expected);
    }
}

/// Two records, of which the first is gone after a second, with `change` before that and `afterwards` after.
fn with_one_deleted(change: impl FnOnce(&mut Story), afterwards: impl FnOnce(&mut Story)) -> Vec<String> {
    let mut story = Story::new();
    story.is_highwaters();
    let [_, kept] = [0, 1].map(|offset| story.write(Acks::All, 1, offset));
    story.pass_millis(1000);
    change(&mut story);
    story.ends_sparse(1..2, &[(1, kept)]);
    afterwards(&mut story);
    story.findings(Committed)
}

#[test]
fn retention_that_is_shortened_during_a_run_may_delete_what_it_names() {
    let shorten =
        |millis| move |story: &mut Story| story.has_had_settings(20, "t", 1, &[("retention.ms", millis)]);
    assert_eq!(with_one_deleted(|_| (), |_| ()), ["violation 1 lost-write unexplained"]);
    assert_eq!(with_one_deleted(shorten("500"), |_| ()), NOTHING);
    assert_eq!(with_one_deleted(shorten("5000"), |_| ()), ["violation 1 early-deletion"]);
    assert_eq!(with_one_deleted(shorten("5000"), shorten("500")), NOTHING, "it was seen late");
}

#[test]
fn what_others_wrote_before_the_run_may_be_gone() {
    let mut story = Story::new();
    story.header.topic.retention = true;
    story.push(Event::Subtopic(Subtopic {
        partitions: 1,
        retention_ms: Some(60_000),
        ..Subtopic::default()
    }));
    let log_starts = |story: &mut Story, offset| {
        let asked = story.stamp();
        story.push(Event::LogStarts { node: 1, asked, starts: crate::story::at(0, offset) });
    };
    log_starts(&mut story, 40);
    let value = story.write(Acks::All, 1, 50);
    log_starts(&mut story, 50);
    story.ends_sparse(50..51, &[(50, value)]);
    assert_eq!(story.findings(Committed), NOTHING);
    log_starts(&mut story, 51);
    assert_eq!(story.findings(Committed), ["violation 1 early-deletion"]);
}

#[test]
fn a_topic_that_is_deleted_or_comes_to_be_compacted_proves_nothing() {
    let deleted = |story: &mut Story| story.push(Event::TopicDeleted { topic: "t".to_owned() });
    let compacted = |story: &mut Story| story.shows_settings("t", 1, &[("cleanup.policy", "compact")]);
    for (change, reason) in
        [(deleted as fn(&mut Story), "deleted the topic t"), (compacted, "compaction was turned on")]
    {
        let mut story = Story::new();
        story.is_highwaters();
        let [_, kept] = [0, 1].map(|offset| story.write(Acks::All, 1, offset));
        change(&mut story);
        story.ends_sparse(0..2, &[(1, kept)]);
        let result = story.check(Committed);
        assert_eq!(result.verdict, Verdict::Inconclusive, "{:?}", result.findings);
        assert!(result.inconclusive.concat().contains(reason), "{:?}", result.inconclusive);
    }
}

#[test]
fn the_result_tells_each_change_once() {
    let mut story = Story::new();
    [1, 2].into_iter().for_each(|node| story.shows_settings("t", node, &[(MIN_ISR, "2")]));
    story.push(Event::BrokerJoined { node: 4 });
    is_polled(&mut story, 1, &[1, 2, 4], &[1, 2, 4]);
    [1, 2]
        .into_iter()
        .for_each(|node| story.shows_settings("t", node, &[(MIN_ISR, "1"), ("segment.ms", "9")]));
    story.push(Event::PartitionsAdded { topic: "t".to_owned(), partitions: 5 });
    story.push(Event::BrokerLeft { node: 3 });
    let result = story.check(Committed);
    let expected = [
        "broker 4 joined",
        "partition 0 was reassigned from brokers [1, 2, 3] to [1, 2, 4]",
        "settings of t changed to min.insync.replicas=1 and segment.ms=9",
        "t grew to 5 partitions",
        "broker 3 left",
    ];
    assert_eq!(Vec::from_iter(result.changes.iter().map(|change| &change.detail)), expected);
    assert_eq!((result.counts.outages, result.counts.isr_shrinks), (0, 0));
}
