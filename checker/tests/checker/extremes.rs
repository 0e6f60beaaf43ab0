//! Histories that no run writes, but that another tool or a damaged file can.

use highwater_checker::{Checker, Verdict};
use highwater_history::Guarantee::{Committed, Kafka};
use highwater_history::*;

use crate::story::{CONSUMER, Story, at, leaderless};

fn refusal(story: &Story) -> String {
    let mut checker = Checker::new(story.header.clone());
    story.entries.iter().find_map(|entry| checker.push(entry).err()).expect("it is refused").to_string()
}

#[test]
fn the_documented_example_passes() {
    let page = include_str!("../../../docs/formats.md");
    let example = page.split("```jsonl\n").nth(1).unwrap().split("```").next().unwrap();
    let check = |text: &str| {
        let (header, entries) = Reader::new(text.as_bytes()).unwrap();
        let mut checker = Checker::new(header);
        entries.for_each(|entry| checker.push(&entry.unwrap()).unwrap());
        checker.finish()
    };
    let result = check(example);
    assert_eq!((result.verdict, result.findings.len(), result.not_checked.len()), (Verdict::Pass, 0, 0));
    // As the page says.
    let lost = check(&example.replace("[[0,10],[1,11]]", "[[0,10]]"));
    assert_eq!((lost.verdict, lost.counts.lost), (Verdict::Violation, 1));
    for length in example.find('\n').unwrap()..example.trim_end().len() {
        assert_eq!(check(&example[..length]).verdict, Verdict::Inconclusive, "cut at {length}");
    }
}

#[test]
fn the_largest_numbers_cost_nothing() {
    let mut story = Story::new();
    story.header.topic.partitions = u32::MAX;
    let (partition, epoch, records) = (Partition::MAX, Some(Epoch::MAX), vec![(Offset::MAX, Value::MAX)]);
    story.state(PartitionState { partition, leader: Some(1), ..leaderless(Epoch::MAX, &[1]) });
    story.push(Event::send(Acks::All as ClientId, partition, Value::MAX));
    story.ack(Value::MAX, 1, Offset::MAX);
    story.push(Event::Poll { client: CONSUMER, partition, broker: Some(1), epoch, records: records.clone() });
    story.push(Event::FinalRead { node: 1, partition, epoch, records });
    story.push(Event::FinalReadDone {
        node: 1,
        partition,
        leader: true,
        start: Offset::MIN,
        end: Offset::MAX,
    });
    story.entries.push(Entry { t: Stamp::MAX - 1, event: Event::End { ending: Ending::Finished } });
    let result = story.check(Committed);
    assert_eq!(result.findings, []);
    assert_eq!(result.inconclusive, ["the final read is incomplete: it covers 1 of 4294967295 partitions"]);
}

#[test]
fn impossible_stamps_and_shapes_are_refused() {
    let too_many = PartitionState { replicas: (1..=33).collect(), ..leaderless(1, &[1]) };
    let shrunk = Topic { partitions: 0, ..Story::new().header.topic };
    for (t, event, cause) in [
        (1, Event::Recovered, "\"t\" must rise"),
        (Stamp::MAX, Event::Recovered, "\"t\" must rise"),
        (99, Event::LogEnds { node: 1, asked: 100, ends: at(0, 0) }, "cannot come after its answer"),
        (99, Event::ControllerCurrent { asked: 100 }, "cannot come after its answer"),
        (99, Event::PartitionState(too_many), "limit of 32 replicas"),
        (99, Event::Topic(shrunk), "partition 0 does not exist"),
    ] {
        let mut story = Story::new();
        story.entries.push(Entry { t, event });
        assert!(refusal(&story).contains(cause), "{}", refusal(&story));
    }
}

#[test]
fn a_copy_that_was_read_in_several_epochs_is_lost_once() {
    let mut story = Story::new();
    let (gone, kept) = (story.send(Acks::All), story.write(Acks::All, 1, 0));
    for (client, (epoch, value)) in (CONSUMER..).zip([(0, gone), (1, kept), (2, gone)]) {
        story.push(Event::Poll {
            client,
            partition: 0,
            broker: None,
            epoch: Some(epoch),
            records: vec![(0, value)],
        });
    }
    story.ends_with(&[(1, kept)]);
    assert_eq!(story.findings(Committed), ["violation 1 lost-read unexplained +inconsistent-offsets"]);
}

/// Only the last election can take a committed record, and Kafka's design allows it to.
#[test]
fn elections_beyond_the_search_limit_can_excuse_but_never_accuse() {
    for elections in [10, 1000] {
        let mut story = Story::new();
        story.header.topic.unclean_election = true;
        story.leads(1, 0, &[1, 2]);
        story.write(Acks::All, 1, 0);
        story.controller_current();
        (1..elections).for_each(|epoch| story.leads(2, epoch, &[1, 2]));
        story.leads(3, elections, &[3]);
        story.ends_with(&[]);
        assert_eq!(story.findings(Kafka), ["permitted 1 lost-write unclean-election"]);
        assert_eq!(story.findings(Committed), ["violation 1 lost-write unclean-election"]);
    }
}

#[test]
fn any_node_may_be_a_broker_if_the_header_names_none() {
    for (restarted, findings) in [(101, 1), (3, 0)] {
        let mut story = Story::new();
        story.header.target.brokers.clear();
        let value = story.write(Acks::Leader, 1, 0);
        story.restart(FaultKind::Kill, restarted);
        story.read(1, 0, 0, value);
        [2, 3].into_iter().for_each(|node| story.log_end(node, 0, 0));
        story.ends_with(&[(0, value)]);
        assert_eq!(story.findings(Committed).len(), findings);
    }
}
