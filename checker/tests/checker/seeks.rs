use highwater_checker::Verdict;
use highwater_history::Guarantee::Kafka;
use highwater_history::*;

use crate::story::{CONSUMER, NOTHING, Story};

const WRONG: [&str; 1] = ["violation 1 wrong-timestamp-offset"];
const TIMESTAMPS: [i64; 4] = [100, 300, 200, 400];

fn around_four_records(meanwhile: impl FnOnce(&mut Story, &[Value])) -> Story {
    let mut story = Story::new();
    let values = [0, 1, 2, 3].map(|offset| story.write(Acks::All, 1, offset));
    meanwhile(&mut story, &values);
    story.push(Event::FinalTimestamps { partition: 0, timestamps: (0..).zip(TIMESTAMPS).collect() });
    story.ends_with(&values.map(|value| (0, value)));
    story
}

fn seek(story: &mut Story, offset: Offset) {
    story.push(Event::SideClient { client: CONSUMER });
    story.push(Event::Consumer { client: CONSUMER, read_committed: false, group: None });
    story.push(Event::Seek { client: CONSUMER, partition: 0, offset });
}

#[test]
fn a_seek_must_be_given_the_record_at_its_offset() {
    for (given, expected) in
        [(2, &[][..]), (3, &["violation 1 poll-skip"]), (1, &["violation 1 nonmonotonic-poll"])]
    {
        let story = around_four_records(|story, values| {
            seek(story, 2);
            story.read(1, 0, given, values[given as usize]);
        });
        assert_eq!(story.findings(Kafka), expected);
    }
}

#[test]
fn a_seek_does_not_stand_in_for_readers_that_got_nothing() {
    let story = around_four_records(|story, values| {
        story.push(Event::Consumer { client: CONSUMER + 1, read_committed: false, group: None });
        seek(story, 2);
        story.read(1, 0, 2, values[2]);
    });
    let result = story.check(Kafka);
    assert_eq!(
        (result.verdict, &*result.inconclusive[0]),
        (Verdict::Inconclusive, "no consumer was given a record")
    );
}

fn look_up(story: &mut Story, timestamp: i64, latest: Offset, found: Option<(Offset, i64)>) {
    let asked = story.stamp();
    story.push(Event::TimeLookup { node: 1, partition: 0, asked, timestamp, latest, found });
}

fn looking_up(timestamp: i64, latest: Offset, found: Option<(Offset, i64)>) -> Vec<String> {
    around_four_records(|story, _| look_up(story, timestamp, latest, found)).findings(Kafka)
}

#[test]
fn a_lookup_finds_the_first_record_that_is_late_enough() {
    assert_eq!(looking_up(200, 4, Some((1, 300))), NOTHING);
    assert_eq!(looking_up(300, 4, Some((1, 300))), NOTHING);
    assert_eq!(looking_up(200, 4, Some((2, 200))), WRONG);
    assert_eq!(looking_up(301, 4, Some((1, 300))), WRONG);
    assert_eq!(looking_up(301, 4, Some((2, 400))), WRONG);
}

#[test]
fn a_lookup_may_find_nothing_only_if_no_such_record_was_readable() {
    assert_eq!(looking_up(400, 3, None), NOTHING);
    assert_eq!(looking_up(400, 4, None), WRONG);
}

#[test]
fn a_lookup_may_have_seen_a_log_that_an_unclean_election_then_cut() {
    for (is_earlier, expected) in
        [(true, "permitted 1 wrong-timestamp-offset unclean-election"), (false, WRONG[0])]
    {
        let mut story = Story::new();
        story.header.topic.unclean_election = true;
        let elect = |story: &mut Story| {
            story.leads(1, 0, &[1]);
            story.leads(2, 1, &[2]);
            story.leads(2, 1, &[1, 2, 3]);
            story.push(Event::Recovered);
        };
        if !is_earlier {
            elect(&mut story);
        }
        look_up(&mut story, 100, 1, Some((0, 100)));
        if is_earlier {
            elect(&mut story);
        }
        let value = story.write(Acks::All, 2, 0);
        story.push(Event::FinalTimestamps { partition: 0, timestamps: vec![(0, 500)] });
        story.stored(2, true, &[(1, value)]);
        assert_eq!(story.findings(Kafka), [expected]);
    }
}
