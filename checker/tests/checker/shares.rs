use highwater_checker::Verdict;
use highwater_history::Guarantee::Kafka;
use highwater_history::*;

use crate::story::{NOTHING, Story};

const FIRST: ClientId = 20;
const SECOND: ClientId = 21;

/// Two members, and two records at the offsets 0 and 1.
fn story() -> (Story, [Value; 2]) {
    let mut story = Story::new();
    story.header.workload = "share".to_owned();
    story.push(Event::ShareGroup { lock_ms: 5_000, delivery_limit: 5 });
    [FIRST, SECOND].into_iter().for_each(|client| story.push(Event::ShareConsumer { client }));
    let values = [0, 1].map(|offset| story.write(Acks::All, 1, offset));
    (story, values)
}

fn deliver(
    story: &mut Story,
    client: ClientId,
    (offset, value): (Offset, Value),
    delivery: u32,
    accepts: bool,
) {
    story.push(Event::Shared { client, records: vec![(0, offset, value, delivery)] });
    story.push(Event::ShareAck { client, released: Vec::from_iter((!accepts).then_some((0, offset))) });
    story.push(Event::ShareAcked { client, error: None });
}

fn end(story: &mut Story, values: [Value; 2], start: Offset) {
    story.push(Event::ShareStarts { starts: vec![(0, start)] });
    story.controller_current();
    story.ends_with(&values.map(|value| (0, value)));
}

#[test]
fn a_released_record_that_comes_again_and_is_accepted_passes() {
    let (mut story, values) = story();
    deliver(&mut story, FIRST, (0, values[0]), 1, false);
    deliver(&mut story, FIRST, (1, values[1]), 1, true);
    deliver(&mut story, SECOND, (0, values[0]), 2, true);
    end(&mut story, values, 2);
    let result = story.check(Kafka);
    assert_eq!((result.verdict, result.counts.accepted, result.counts.released), (Verdict::Pass, 2, 1));
    assert_eq!(story.findings(Kafka), NOTHING);
}

#[test]
fn a_record_is_dropped_only_once_the_group_has_passed_it() {
    for (was_released, start, faults, verdict, findings) in [
        (false, 2, 0, Verdict::Violation, "violation 1 undelivered"),
        (true, 2, 0, Verdict::Violation, "violation 1 lost-release"),
        (true, 2, 1, Verdict::Violation, "violation 1 lost-release"),
        (true, 2, 2, Verdict::Pass, "permitted 1 lost-release"),
        (false, 0, 0, Verdict::Inconclusive, ""),
        (true, 0, 0, Verdict::Inconclusive, ""),
    ] {
        let (mut story, values) = story();
        if was_released {
            deliver(&mut story, FIRST, (0, values[0]), 1, false);
        }
        deliver(&mut story, FIRST, (1, values[1]), 1, true);
        (0..faults).for_each(|_| story.restart(FaultKind::Kill, 2));
        end(&mut story, values, start);
        assert_eq!(
            (story.check(Kafka).verdict, story.findings(Kafka).concat()),
            (verdict, findings.to_owned())
        );
    }
}

#[test]
fn an_accepted_record_comes_again_only_if_two_members_could_hold_it() {
    type Change = fn(&mut Story);
    let nothing: Change = |_| ();
    let fail_over: Change = |story| {
        story.controller_current();
        story.leads(2, 1, &[2, 3]);
    };
    let lost_connection: Change =
        |story| story.push(Event::ClientError { client: SECOND, error: String::new() });
    for (before_acceptance, after, delivery, findings) in [
        (nothing, nothing, 3, "violation 1 redelivered"),
        (nothing, fail_over, 2, "violation 1 redelivered"),
        (nothing, nothing, 1, ""),
        (fail_over, nothing, 2, "permitted 1 redelivered"),
        (lost_connection, nothing, 2, "permitted 1 redelivered"),
        (|story| story.pass_millis(5_000), nothing, 3, "permitted 1 redelivered"),
    ] {
        let (mut story, values) = story();
        before_acceptance(&mut story);
        deliver(&mut story, FIRST, (0, values[0]), 2, true);
        deliver(&mut story, FIRST, (1, values[1]), 1, true);
        after(&mut story);
        deliver(&mut story, SECOND, (0, values[0]), delivery, true);
        end(&mut story, values, 2);
        assert_eq!(story.findings(Kafka).concat(), findings);
    }
}

#[test]
fn a_record_may_come_again_if_its_acceptance_was_not_confirmed() {
    let (mut story, values) = story();
    story.push(Event::Shared { client: FIRST, records: vec![(0, 0, values[0], 1)] });
    story.push(Event::ShareAck { client: FIRST, released: Vec::new() });
    story.push(Event::ShareAcked { client: FIRST, error: Some("timed out".to_owned()) });
    deliver(&mut story, SECOND, (0, values[0]), 2, true);
    deliver(&mut story, SECOND, (1, values[1]), 1, true);
    end(&mut story, values, 2);
    assert_eq!((story.check(Kafka).verdict, story.findings(Kafka).len()), (Verdict::Pass, 0));
}
