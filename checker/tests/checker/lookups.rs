//! librdkafka's second lookup of the start of a log, which an election brings about.

use highwater_history::Guarantee::Acknowledged;
use highwater_history::{Acks, Event, Offset, Reader, Subtopic, Writer};

use crate::story::{CONSUMER, Story};

const EXCUSED: [&str; 1] = ["permitted 1 nonmonotonic-poll repeated-lookup"];
const ACCUSED: [&str; 1] = ["violation 1 nonmonotonic-poll"];

fn elect(story: &mut Story) {
    story.controller_current();
    story.leads(2, 1, &[1, 2, 3]);
}

fn open(story: &mut Story) {
    story.push(Event::Consumer { client: CONSUMER, read_committed: false, group: None });
}

fn is_overtaken(story: &mut Story) {
    open(story);
    elect(story);
}

fn reset(story: &mut Story, topic: &str, index: i32) {
    story.push(Event::OffsetReset { client: CONSUMER, topic: topic.to_owned(), index });
}

/// After `before`, the consumer reads three records and, after `meanwhile`, goes back to each of these offsets.
fn going_back(
    before: impl FnOnce(&mut Story),
    meanwhile: impl FnOnce(&mut Story),
    offsets: &[Offset],
) -> Story {
    let mut story = Story::new();
    story.is_highwaters();
    let log: Vec<_> = (0..3).map(|offset| (0, story.write(Acks::All, 1, offset))).collect();
    before(&mut story);
    (0..).zip(&log).for_each(|(offset, (_, value))| story.read(1, 0, offset, *value));
    meanwhile(&mut story);
    offsets.iter().for_each(|offset| story.read(1, 0, *offset, log[*offset as usize].1));
    story.ends_with(&log);
    story
}

fn starting_again(before: impl FnOnce(&mut Story), meanwhile: impl FnOnce(&mut Story)) -> Vec<String> {
    going_back(before, meanwhile, &[0]).findings(Acknowledged)
}

#[test]
fn librdkafka_may_start_again_once_and_only_at_the_beginning() {
    let findings = |offsets| going_back(is_overtaken, |_| (), offsets).findings(Acknowledged);
    assert_eq!(findings(&[0]), EXCUSED);
    assert_eq!(findings(&[1]), ACCUSED);
    assert_eq!(findings(&[0, 0]), [ACCUSED, EXCUSED].concat());
}

#[test]
fn only_an_election_during_its_lookup_counts() {
    assert_eq!(starting_again(open, |_| ()), ACCUSED);
    assert_eq!(starting_again(open, elect), ACCUSED);
    let long_before = |story: &mut Story| {
        elect(story);
        story.push(Event::Recovered);
        open(story);
    };
    assert_eq!(starting_again(long_before, |_| ()), ACCUSED);
}

#[test]
fn no_other_client_may() {
    assert_eq!(
        starting_again(is_overtaken, |story| story.push(Event::Library { name: "java".to_owned() })),
        ACCUSED
    );
    assert_eq!(starting_again(is_overtaken, |story| story.header.target.simulated = true), ACCUSED);
    let of_another_tool =
        |story: &mut Story| story.entries.retain(|entry| !matches!(entry.event, Event::Subtopic(_)));
    assert_eq!(starting_again(is_overtaken, of_another_tool), ACCUSED);
}

#[test]
fn a_broker_that_refused_the_offset_in_that_partition_is_not_excused() {
    for (topic, index, expected) in [("t", 0, ACCUSED), ("t", 1, EXCUSED), ("other", 0, EXCUSED)] {
        let findings = starting_again(is_overtaken, |story| {
            let other = Subtopic { name: "other".to_owned(), first: 2, partitions: 1, ..Subtopic::default() };
            story.push(Event::Subtopic(other));
            reset(story, topic, index);
        });
        assert_eq!(findings, expected, "{topic} {index}");
    }
}

#[test]
fn a_reset_that_was_stored_as_a_line_of_librdkafkas_log_opens_as_the_event() {
    let error = "[thrd:main]: t [0]: offset reset (at offset 3, broker 2) to offset BEGINNING".to_owned();
    let mut story =
        going_back(is_overtaken, |story| story.push(Event::ClientError { client: CONSUMER, error }), &[0]);
    assert_eq!(story.findings(Acknowledged), EXCUSED, "the checker reads no text");
    let mut file = Vec::new();
    let mut writer = Writer::new(&mut file, &story.header).unwrap();
    story.entries.iter().for_each(|entry| writer.write(entry).unwrap());
    story.entries = Reader::new(&file[..]).unwrap().1.map(Result::unwrap).collect();
    assert_eq!(story.findings(Acknowledged), ACCUSED);
}

#[test]
fn the_lookup_that_follows_a_deletion_can_be_repeated_too() {
    for (is_refused_again, expected) in [(false, EXCUSED), (true, ACCUSED)] {
        let mut story = Story::new();
        story.header.topic.retention = true;
        story.is_highwaters();
        let log: Vec<_> = (0..4).map(|offset| (offset, story.write(Acks::All, 1, offset))).collect();
        story.read(1, 0, 0, log[0].1);
        story.push(Event::DeleteRecords { partition: 0, before: 2 });
        reset(&mut story, "t", 0);
        elect(&mut story);
        log[2..].iter().for_each(|(offset, value)| story.read(2, 0, *offset, *value));
        if is_refused_again {
            reset(&mut story, "t", 0);
        }
        story.read(2, 0, 2, log[2].1);
        story.ends_sparse(2..4, &log[2..]);
        assert_eq!(story.findings(Acknowledged), expected);
    }
}
