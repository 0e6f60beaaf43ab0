use highwater_history::Guarantee::{Committed, Kafka};
use highwater_history::{Acks, Event, FaultKind, Outcome};

use crate::story::{NOTHING, Story};

/// One record is stored twice, and another overtakes it.
fn resent(mut story: Story, mut log: Vec<(i32, u64)>) -> Vec<String> {
    let (first, second, base) = (story.send(Acks::All), story.send(Acks::All), log.len() as i64);
    story.ack(second, 1, base + 1);
    story.ack(first, 1, base + 2);
    log.extend([(0, first), (0, second), (0, first)]);
    story.ends_with(&log);
    story.findings(Committed)
}

const PERMITTED: [&str; 2] = ["permitted 1 duplicate", "permitted 1 nonmonotonic-send"];
const FORBIDDEN: [&str; 2] = ["violation 1 duplicate", "violation 1 nonmonotonic-send"];

fn after_a_healed_fault() -> Story {
    let mut story = Story::new();
    let id = story.begin_fault(FaultKind::Pause, 1);
    story.push(Event::Healed { id });
    story.push(Event::Recovered);
    story
}

#[test]
fn a_producer_may_resend_until_it_has_got_through_after_a_fault() {
    assert_eq!(resent(after_a_healed_fault(), Vec::new()), PERMITTED);
    let mut story = after_a_healed_fault();
    let calm = story.write(Acks::All, 1, 0);
    assert_eq!(resent(story, vec![(0, calm)]), FORBIDDEN);
}

#[test]
fn its_own_lost_connection_is_reason_enough_but_a_consumers_is_not() {
    for (client, expected) in [(Acks::All as u32, PERMITTED), (crate::story::CONSUMER, FORBIDDEN)] {
        let mut story = Story::new();
        let calm = story.write(Acks::All, 1, 0);
        story.push(Event::ClientError { client, error: "disconnected".to_owned() });
        assert_eq!(resent(story, vec![(0, calm)]), expected);
    }
}

fn producer(idempotent: bool, request_timeout_ms: Option<u64>) -> Event {
    Event::Producer {
        client: Acks::All as u32,
        acks: Acks::All,
        idempotent,
        request_timeout_ms,
        max_in_flight: None,
        newest_first: false,
    }
}

#[test]
fn so_is_a_delivery_that_outlasted_the_request_timeout() {
    for (timeout, expected) in [(0, PERMITTED), (1_000, FORBIDDEN)] {
        let mut story = Story::new();
        story.push(producer(false, Some(timeout)));
        let calm = story.write(Acks::All, 1, 0);
        assert_eq!(resent(story, vec![(0, calm)]), expected);
    }
}

#[test]
fn an_idempotent_producer_that_gave_up_on_a_record_may_resend_only_in_a_new_epoch() {
    let mut story = after_a_healed_fault();
    story.push(producer(true, None));
    let overtaken = ["violation 1 duplicate", "violation 1 nonmonotonic-send KAFKA-15591"];
    assert_eq!(resent(story.clone(), Vec::new()), overtaken);
    let mut known = story.clone();
    let first = known.write(Acks::All, 1, 0);
    assert_eq!(resent(known, vec![(0, first)]), FORBIDDEN);

    let (abandoned, twice) = (story.send(Acks::All), story.send(Acks::All));
    let error = Some("MessageTimedOut".to_owned());
    story.push(Event::Sent {
        value: abandoned,
        outcome: Outcome::Unknown,
        offset: None,
        broker: None,
        error,
    });
    story.ack(twice, 1, 1);
    for (shows_epoch, expected) in
        [(false, "violation 1 duplicate"), (true, "permitted 1 duplicate new-producer-epoch")]
    {
        let mut story = story.clone();
        if shows_epoch {
            story.push(Event::FinalProducerEpoch { partition: 0, offset: 1 });
        }
        story.ends_with(&[(0, twice), (0, twice)]);
        assert_eq!(story.findings(Committed), [expected]);
    }
}

#[test]
fn a_consumer_may_neither_skip_nor_go_back() {
    for (offsets, expected) in [
        (&[0, 1, 2][..], &NOTHING[..]),
        (&[0, 2], &["violation 1 poll-skip"]),
        (&[1, 2], &["violation 1 poll-skip"]),
        (&[0, 1, 1, 2], &["violation 1 nonmonotonic-poll"]),
    ] {
        let mut story = Story::new();
        let log: Vec<_> = (0..3).map(|offset| (0, story.write(Acks::All, 1, offset))).collect();
        for offset in offsets {
            story.read(1, 0, *offset, log[*offset as usize].1);
        }
        story.ends_with(&log);
        assert_eq!(story.findings(Committed), expected, "{offsets:?}");
    }
}

#[test]
fn a_gap_that_holds_no_record_is_no_skip_however_wide() {
    let mut story = Story::new();
    let records = [0, i64::MAX - 1].map(|offset| (offset, story.write(Acks::All, 1, offset)));
    records.iter().for_each(|(offset, value)| story.read(1, 0, *offset, *value));
    story.push(Event::FinalRead { node: 1, partition: 0, epoch: Some(0), records: records.to_vec() });
    story.push(Event::FinalReadDone { node: 1, partition: 0, leader: true, start: 0, end: i64::MAX });
    assert_eq!(story.findings(Committed), NOTHING);
}

#[test]
fn an_idempotent_producer_that_had_reason_to_resend_may_do_so_only_in_a_new_epoch() {
    for (disconnects, new_epoch_at, expected) in [
        (true, 2, "permitted 1 duplicate new-producer-epoch"),
        (true, 1, "violation 1 duplicate"),
        (false, 2, "violation 1 duplicate"),
    ] {
        let mut story = Story::new();
        story.push(producer(true, None));
        let calm = story.write(Acks::All, 1, 0);
        if disconnects {
            story.push(Event::ClientError { client: Acks::All as u32, error: "disconnected".to_owned() });
        }
        let twice = story.write(Acks::All, 1, 2);
        story.push(Event::FinalProducerEpoch { partition: 0, offset: new_epoch_at });
        story.ends_with(&[(0, calm), (0, twice), (0, twice)]);
        assert_eq!(story.findings(Committed), [expected]);
    }
}

#[test]
fn another_producers_new_epoch_excuses_no_duplicate() {
    let mut story = after_a_healed_fault();
    story.push(producer(true, None));
    let twice = story.send(Acks::All);
    let other = story.write(Acks::Leader, 1, 1);
    story.ack(twice, 1, 2);
    story.push(Event::FinalProducerEpoch { partition: 0, offset: 1 });
    story.ends_with(&[(0, twice), (0, other), (0, twice)]);
    assert_eq!(story.findings(Committed), ["violation 1 duplicate"]);
}

#[test]
fn only_what_befell_its_own_partition_or_itself_gives_a_producer_reason_to_resend() {
    type Happening = fn(&mut Story);
    let cases: [(Happening, _); 6] = [
        (|_| (), FORBIDDEN),
        (|story| _ = story.begin_fault(FaultKind::Pause, 4), FORBIDDEN),
        (|story| _ = story.begin_fault(FaultKind::Pause, 3), PERMITTED),
        (
            |story| story.push(Event::ClientError { client: Acks::Leader as u32, error: String::new() }),
            FORBIDDEN,
        ),
        (|story| story.leads(1, 0, &[1]), PERMITTED),
        (|story| story.shows_settings("t", 1, &[("min.insync.replicas", "3")]), PERMITTED),
    ];
    for (number, (event, expected)) in cases.into_iter().enumerate() {
        let mut story = Story::new();
        story.shows_settings("t", 1, &[("min.insync.replicas", "2")]);
        event(&mut story);
        assert_eq!(resent(story, Vec::new()), expected, "case {number}");
    }
}

#[test]
fn its_own_error_is_a_reason_only_until_it_has_got_through_again() {
    let mut story = Story::new();
    story.push(Event::ClientError { client: Acks::All as u32, error: "disconnected".to_owned() });
    let calm = story.write(Acks::All, 1, 0);
    assert_eq!(resent(story, vec![(0, calm)]), FORBIDDEN);
}

fn set_to(max_in_flight: Option<u32>, newest_first: bool) -> Event {
    let (client, acks) = (Acks::All as u32, Acks::All);
    Event::Producer { client, acks, idempotent: false, request_timeout_ms: None, max_in_flight, newest_first }
}

#[test]
fn one_request_in_flight_keeps_order_in_any_library_but_librdkafka() {
    for (library, expected) in [(Some("other"), "violation"), (None, "permitted")] {
        let mut story = after_a_healed_fault();
        story.is_highwaters();
        library.iter().for_each(|name| story.push(Event::Library { name: (*name).to_owned() }));
        story.push(set_to(Some(1), false));
        let findings = resent(story, Vec::new());
        assert!(findings.contains(&format!("{expected} 1 nonmonotonic-send")), "{findings:?}");
        assert!(findings.contains(&"permitted 1 duplicate".to_owned()), "{findings:?}");
    }
}

#[test]
fn a_producer_that_sends_its_newest_first_may_reorder_only_what_it_still_held() {
    for (was_held, expected) in
        [(true, "permitted 1 nonmonotonic-send newest-first"), (false, "violation 1 nonmonotonic-send")]
    {
        let mut story = Story::new();
        story.push(set_to(None, true));
        let first = story.send(Acks::All);
        if !was_held {
            story.ack(first, 1, 1);
        }
        let second = story.write(Acks::All, 1, 0);
        if was_held {
            story.ack(first, 1, 1);
        }
        story.ends_with(&[(0, second), (0, first)]);
        assert!(story.findings(Committed).contains(&expected.to_owned()), "{:?}", story.findings(Committed));
    }
}

#[test]
fn a_new_producer_epoch_explains_one_copy_of_a_record_that_was_still_unanswered() {
    const VIOLATION: &str = "violation 1 duplicate";
    for (copies, is_late, expected) in
        [(1, false, "permitted 1 duplicate new-producer-epoch"), (2, false, VIOLATION), (1, true, VIOLATION)]
    {
        let mut story = after_a_healed_fault();
        story.push(Event::producer(Acks::All as u32, Acks::All, true));
        let twice = story.send(Acks::All);
        let early = (!is_late).then(|| story.send(Acks::Leader));
        story.ack(twice, 1, 0);
        let between = early.unwrap_or_else(|| story.send(Acks::All));
        story.ack(between, 1, 1);
        story.push(Event::FinalProducerEpoch { partition: 0, offset: if is_late { 1 } else { 2 } });
        story.ends_with(&[[(0, twice), (0, between)].as_slice(), &vec![(0, twice); copies]].concat());
        assert_eq!(story.findings(Committed), [expected], "{copies} {is_late}");
    }
}

#[test]
fn a_first_batch_that_was_skipped_and_reported_as_delivered_is_a_known_defect_and_no_other_loss_is() {
    let findings = |mut story: Story, is_known: bool, offset: Option<i64>, begins_epoch: bool| {
        story.push(producer(true, None));
        let mut log = Vec::from_iter(is_known.then(|| (0, story.write(Acks::All, 1, 0))));
        let (skipped, stored, at) = (story.send(Acks::All), story.send(Acks::All), log.len() as i64);
        story.push(Event::Sent { value: skipped, outcome: Outcome::Ok, offset, broker: None, error: None });
        story.ack(stored, 1, at);
        if begins_epoch {
            story.push(Event::FinalProducerEpoch { partition: 0, offset: 0 });
        }
        log.push((0, stored));
        story.ends_with(&log);
        [Committed, Kafka].map(|guarantee| story.findings(guarantee).join(", "))
    };
    assert_eq!(
        findings(after_a_healed_fault(), false, None, true),
        ["violation 1 lost-write KAFKA-15591", "permitted 1 lost-write KAFKA-15591"]
    );
    for [_, under_kafka] in [
        findings(Story::new(), false, None, true),
        findings(after_a_healed_fault(), true, None, true),
        findings(after_a_healed_fault(), false, Some(0), true),
        findings(after_a_healed_fault(), false, None, false),
    ] {
        assert!(under_kafka.starts_with("violation 1 lost-write unexplained"), "{under_kafka}");
    }
}
