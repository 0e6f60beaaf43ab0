use highwater_history::Guarantee::{Committed, Kafka};
use highwater_history::{Acks, Event, FaultKind, Outcome};

use crate::story::{NOTHING, Story};

/// A story with a fault in it, so that only epochs can tell one copy from another.
fn faulted() -> Story {
    let mut story = Story::new();
    story.restart(FaultKind::Kill, 3);
    story
}

#[test]
fn a_record_sent_after_an_acknowledgement_cannot_be_stored_before_it() {
    for mut story in [Story::new(), faulted()] {
        let first = story.write(Acks::All, 1, 1);
        let second = story.write(Acks::Leader, 1, 0);
        story.ends_with(&[(0, second), (0, first)]);
        assert_eq!(story.findings(Kafka), ["violation 1 G0-realtime"]);
        let cycle = story.check(Kafka).findings.remove(0).examples.remove(0).cycle;
        let steps: Vec<_> = cycle.iter().map(|step| (&*step.operation, step.edge.name())).collect();
        assert_eq!(steps, [("the send of record 1", "realtime"), ("the send of record 2", "ww")]);
    }
}

#[test]
fn nor_before_one_that_had_been_read() {
    let mut story = faulted();
    let first = story.send(Acks::None);
    story.read(1, 0, 1, first);
    let second = story.write(Acks::All, 1, 0);
    story.ends_with(&[(0, second), (0, first)]);
    assert_eq!(story.findings(Kafka), ["violation 1 poll-skip", "violation 1 G1c-realtime"]);
}

#[test]
fn sends_that_overlap_may_land_in_either_order() {
    let mut story = Story::new();
    let (first, second) = (story.send(Acks::All), story.send(Acks::Leader));
    story.ack(first, 1, 1);
    story.ack(second, 1, 0);
    story.ends_with(&[(0, second), (0, first)]);
    assert_eq!(story.findings(Committed), NOTHING);
}

#[test]
fn a_send_without_an_acknowledgement_may_land_at_any_later_time() {
    for (acks, outcome) in [(Acks::None, Outcome::Ok), (Acks::Leader, Outcome::Unknown)] {
        let mut story = Story::new();
        let value = story.send(acks);
        story.push(Event::Sent { value, outcome, offset: Some(1), broker: Some(1), error: None });
        let second = story.write(Acks::All, 1, 0);
        story.ends_with(&[(0, second), (0, value)]);
        assert_eq!(story.findings(Committed), NOTHING);
    }
}

#[test]
fn a_record_that_was_cut_may_come_back_at_the_same_offset() {
    let mut story = Story::new();
    let first = story.write(Acks::Leader, 1, 1);
    story.restart(FaultKind::Kill, 1);
    story.leads(2, 1, &[2, 3]);
    let second = story.write(Acks::All, 2, 0);
    story.ends_with(&[(1, second), (1, first)]);
    assert_eq!(story.findings(Committed), NOTHING);
}
