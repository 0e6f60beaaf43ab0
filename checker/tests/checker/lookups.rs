use highwater_history::Guarantee::Acknowledged;
use highwater_history::{Acks, Event, Offset, Subtopic};

use crate::story::{CONSUMER, Story};

const EXCUSED: [&str; 1] = ["permitted 1 nonmonotonic-poll repeated-lookup"];
const ACCUSED: [&str; 1] = ["violation 1 nonmonotonic-poll"];

fn elect(story: &mut Story) {
    story.leads(2, 1, &[1, 2, 3]);
}

fn reset(story: &mut Story, place: &str) {
    let error = format!("[thrd:main]: {place}: offset reset (at offset 3, broker 2) to offset BEGINNING");
    story.push(Event::ClientError { client: CONSUMER, error });
}

/// The consumer reads three records and, after `meanwhile`, one of them again.
fn going_back_to(offset: Offset, meanwhile: impl FnOnce(&mut Story)) -> Vec<String> {
    let mut story = Story::new();
    let log: Vec<_> = (0..3).map(|offset| (0, story.write(Acks::All, 1, offset))).collect();
    (0..).zip(&log).for_each(|(offset, (_, value))| story.read(1, 0, offset, *value));
    meanwhile(&mut story);
    story.read(1, 0, offset, log[offset as usize].1);
    story.ends_with(&log);
    story.findings(Acknowledged)
}

fn after_an_election(meanwhile: impl FnOnce(&mut Story)) -> Vec<String> {
    going_back_to(0, |story| {
        elect(story);
        meanwhile(story);
    })
}

#[test]
fn librdkafka_may_start_again_after_an_election_and_only_at_the_beginning() {
    assert_eq!(going_back_to(0, elect), EXCUSED);
    assert_eq!(going_back_to(1, elect), ACCUSED);
    assert_eq!(going_back_to(0, |_| ()), ACCUSED);
}

#[test]
fn no_other_client_may() {
    assert_eq!(after_an_election(|story| story.push(Event::Library { name: "java".to_owned() })), ACCUSED);
    assert_eq!(after_an_election(|story| story.header.target.simulated = true), ACCUSED);
}

#[test]
fn a_broker_that_refused_the_offset_in_that_partition_is_not_excused() {
    for (place, expected) in [("t [0]", ACCUSED), ("t [1]", EXCUSED), ("other [0]", EXCUSED)] {
        let findings = after_an_election(|story| {
            let other = Subtopic { name: "other".to_owned(), first: 2, partitions: 1, ..Subtopic::default() };
            story.push(Event::Subtopic(other));
            reset(story, place);
        });
        assert_eq!(findings, expected, "{place}");
    }
}

#[test]
fn the_lookup_that_follows_a_deletion_can_be_repeated_too() {
    for (is_refused_again, expected) in [(false, EXCUSED), (true, ACCUSED)] {
        let mut story = Story::new();
        story.header.topic.retention = true;
        story.push(Event::Subtopic(Subtopic { name: "t".to_owned(), partitions: 1, ..Subtopic::default() }));
        let log: Vec<_> = (0..4).map(|offset| (offset, story.write(Acks::All, 1, offset))).collect();
        story.read(1, 0, 0, log[0].1);
        story.push(Event::DeleteRecords { partition: 0, before: 2 });
        reset(&mut story, "t [0]");
        elect(&mut story);
        log[2..].iter().for_each(|(offset, value)| story.read(2, 0, *offset, *value));
        if is_refused_again {
            reset(&mut story, "t [0]");
        }
        story.read(2, 0, 2, log[2].1);
        story.ends_sparse(2..4, &log[2..]);
        assert_eq!(story.findings(Acknowledged), expected);
    }
}
