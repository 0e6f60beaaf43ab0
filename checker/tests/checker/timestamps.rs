use highwater_checker::Verdict;
use highwater_history::Guarantee::Kafka;
use highwater_history::*;

use crate::story::{NOTHING, Story};

const DAY_MS: i64 = 24 * 3600 * 1000;
const EARLY: [&str; 1] = ["violation 1 early-deletion"];

/// Writes a record for each of these days from now, and one more of the present. A while later, the log starts at
/// `start`.
fn story(retention_ms: i64, days: &[i64], start: Offset, meanwhile: impl FnOnce(&mut Story)) -> Story {
    let mut story = Story::new();
    story.header.topic.retention = true;
    let retention_ms = Some(retention_ms.unsigned_abs());
    story.push(Event::Subtopic(Subtopic {
        name: "t".into(),
        partitions: 1,
        retention_ms,
        ..Subtopic::default()
    }));
    let records = Vec::from_iter((0..).zip(days.iter().chain(&[0])).map(|(offset, days)| {
        let value = story.send(Acks::All);
        if *days != 0 {
            story.push(Event::Stamped { value, ahead_ms: days * DAY_MS });
        }
        story.ack(value, 1, offset);
        (offset, value)
    }));
    meanwhile(&mut story);
    story.pass_millis(2000);
    story.ends_sparse(start..records.len() as Offset, &records[start as usize..]);
    story
}

fn deleting(retention_ms: i64, days: &[i64]) -> Vec<String> {
    story(retention_ms, days, days.len() as Offset, |_| ()).findings(Kafka)
}

#[test]
fn a_record_may_go_only_if_its_own_timestamp_is_beyond_the_retention() {
    assert_eq!(deleting(7 * DAY_MS, &[-8]), NOTHING);
    assert_eq!(deleting(7 * DAY_MS, &[-6]), EARLY);
    assert_eq!(deleting(41 * DAY_MS, &[-60]), NOTHING);
    assert_eq!(deleting(41 * DAY_MS, &[-60, -8]), EARLY);
    assert_eq!(deleting(1000, &[0]), NOTHING);
    assert_eq!(deleting(1000, &[2]), EARLY);
}

#[test]
fn an_old_record_does_not_take_a_younger_one_before_it_along() {
    assert_eq!(deleting(7 * DAY_MS, &[0, -8]), EARLY);
    assert_eq!(deleting(7 * DAY_MS, &[-6, -8]), EARLY);
    assert_eq!(deleting(1000, &[2, 0]), EARLY);
    let ordered = |story: &mut Story| story.push(Event::DeleteRecords { partition: 0, before: 1 });
    assert_eq!(story(7 * DAY_MS, &[0, -8], 2, ordered).findings(Kafka), NOTHING);
}

#[test]
fn an_old_record_is_judged_by_the_retention_that_brokers_show() {
    for (days, expected) in [(7, &NOTHING[..]), (9, &EARLY)] {
        let shorten = |story: &mut Story| {
            story.shows_settings("t", 1, &[("retention.ms", &(days * DAY_MS).to_string())])
        };
        assert_eq!(story(41 * DAY_MS, &[-8], 1, shorten).findings(Kafka), expected);
    }
}

#[test]
fn a_moved_clock_does_not_use_up_a_week() {
    let jump = |story: &mut Story| _ = story.begin_fault(FaultKind::Clock, 1);
    assert_eq!(story(7 * DAY_MS, &[-8, 0], 2, jump).findings(Kafka), EARLY);
}

#[test]
fn a_scenario_passes_only_if_its_extras_happened() {
    for (scenario, times, verdict) in
        [(None, 0, Verdict::Pass), (Some("s"), 0, Verdict::Inconclusive), (Some("s"), 2, Verdict::Pass)]
    {
        let extra = Extra::OldTimestamps;
        let mut story = story(7 * DAY_MS, &[-8], 1, |story| {
            story.push(Event::Extras { extras: vec![extra] });
            (0..times).for_each(|_| story.push(Event::ExtraDone { extra }));
        });
        story.header.scenario = scenario.map(str::to_owned);
        let result = story.check(Kafka);
        let is_told =
            result.not_checked.iter().chain(&result.inconclusive).any(|it| it.starts_with("old-timestamps"));
        assert_eq!((result.verdict, result.counts.extras[&extra], is_told), (verdict, times, times == 0));
    }
}
