//! Outages, and the limit on them.

use highwater_checker::availability::Availability;
use highwater_history::Guarantee::Committed;
use highwater_history::{Acks, Event, FaultKind, Outcome};

use crate::story::{NOTHING, Story};

/// After one record has been written and read.
fn warm() -> Story {
    let mut story = Story::new();
    let value = story.write(Acks::All, 1, 0);
    story.read(1, 0, 0, value);
    story
}

fn measured(story: &Story) -> Availability {
    story.check(Committed).availability.unwrap()
}

/// The write is acknowledged after `millis`, and read half a second later.
fn write_under(story: &mut Story, kind: FaultKind, offset: i64, millis: u64) {
    let id = story.begin_fault(kind, 1);
    let value = story.send(Acks::All);
    story.pass_millis(millis);
    story.push(Event::Healed { id });
    story.ack(value, 1, offset);
    story.pass_millis(500);
    story.read(1, 0, offset, value);
}

#[test]
fn each_fault_gets_its_own_time_without_writes_and_reads() {
    let mut story = warm();
    write_under(&mut story, FaultKind::Pause, 1, 18_000);
    story.pass_millis(60_000);
    write_under(&mut story, FaultKind::Delay, 2, 2_000);
    let it = measured(&story);
    assert_eq!((it.longest_outage_ms, it.total_outage_ms), (18_000, 20_000));
    assert_eq!((it.longest_read_outage_ms, it.total_read_outage_ms), (Some(18_500), Some(21_000)));
    let each =
        Vec::from_iter(it.faults.iter().map(|it| (it.kind, it.without_writes_ms, it.without_reads_ms)));
    assert_eq!(each, [(FaultKind::Pause, 18_000, Some(18_500)), (FaultKind::Delay, 2_000, Some(2_500))]);
    assert_eq!(it.latency_ms[&Acks::All].max, 18_000.0);
}

#[test]
fn only_an_outage_above_the_limit_is_a_violation() {
    let mut story = warm();
    write_under(&mut story, FaultKind::Pause, 1, 18_000);
    for (limit, expected) in
        [(None, &NOTHING[..]), (Some(18_001), &NOTHING), (Some(17_999), &["violation 1 outage"])]
    {
        story.header.max_outage_ms = limit;
        assert_eq!(story.findings(Committed), expected);
    }
}

#[test]
fn writes_that_are_refused_at_once_are_an_outage_although_others_succeed() {
    let mut story = warm();
    for offset in 1..=10 {
        let (value, error) = (story.send(Acks::All), Some("NotEnoughReplicas".to_owned()));
        story.push(Event::Sent { value, outcome: Outcome::Unknown, offset: None, broker: None, error });
        story.write(Acks::Leader, 1, offset);
        story.pass_millis(100);
    }
    let mut never_ends = story.clone();
    story.write(Acks::All, 1, 11);
    assert_eq!(measured(&story).longest_outage_ms, 1_000);
    never_ends.pass_millis(60_000);
    never_ends.ends_with(&[]);
    assert_eq!(measured(&never_ends).longest_outage_ms, 900);
}

#[test]
fn a_start_an_idle_time_and_a_crashed_producer_are_no_outage() {
    let mut story = Story::new();
    let first = story.send(Acks::All);
    story.pass_millis(5_000);
    story.ack(first, 1, 0);
    story.pass_millis(5_000);
    story.send(Acks::All);
    story.push(Event::Closed { client: Acks::All as u32, crashed: true });
    story.pass_millis(5_000);
    story.push(Event::producer(Acks::All as u32, Acks::All, false));
    story.write(Acks::All, 1, 1);
    let it = measured(&story);
    assert_eq!((it.total_outage_ms, it.total_read_outage_ms), (0, None));
}

#[test]
fn a_commit_that_waits_is_an_outage_and_an_aborted_transaction_is_none() {
    let (mut story, client) = (warm(), Acks::All as u32);
    for (offset, commit, millis) in [(1, true, 0), (2, false, 9_000), (3, true, 4_000)] {
        story.push(Event::TxnBegin { client, reader: None });
        let value = story.write(Acks::All, 1, offset);
        story.push(Event::TxnEnding { client, commit });
        story.pass_millis(millis);
        story.push(Event::TxnEnded { client, error: None });
        if commit {
            story.read(1, 0, offset, value);
        }
    }
    let it = measured(&story);
    assert_eq!((it.total_outage_ms, it.total_read_outage_ms), (4_000, Some(4_000)));
}

#[test]
fn the_time_in_which_nobody_tries_after_a_failure_is_no_outage() {
    let mut story = warm();
    let (value, error) = (story.send(Acks::All), Some("timed out".to_owned()));
    story.pass_millis(1_000);
    story.push(Event::Sent { value, outcome: Outcome::Failed, offset: None, broker: None, error });
    story.pass_millis(30_000);
    let value = story.write(Acks::All, 1, 1);
    story.read(1, 0, 1, value);
    let it = measured(&story);
    assert_eq!((it.total_outage_ms, it.total_read_outage_ms), (1_000, Some(1_000)));
}

#[test]
fn a_transactional_producer_that_cannot_start_is_an_outage() {
    let mut story = warm();
    let opened = |client| Event::TxnProducer { client, id: "a".to_owned(), timeout_ms: 1_000 };
    [opened(20), Event::TxnReady { client: 20 }].into_iter().for_each(|it| story.push(it));
    story.pass_millis(60_000);
    for (client, end) in
        [(21, Event::Closed { client: 21, crashed: false }), (22, Event::TxnReady { client: 22 })]
    {
        story.push(opened(client));
        story.pass_millis(5_000);
        story.push(end);
    }
    story.pass_millis(60_000);
    assert_eq!(measured(&story).longest_outage_ms, 10_000);
}
