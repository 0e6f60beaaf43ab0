use highwater_history::Guarantee::Kafka;
use highwater_history::{Acks, Event, Outcome};

use crate::story::{NOTHING, Story};

#[test]
fn a_record_that_nobody_sent_is_one_phantom() {
    let mut story = Story::new();
    story.read(1, 0, 0, 777);
    story.ends_with(&[(0, 777)]);
    assert_eq!(story.findings(Kafka), ["violation 1 phantom-read"]);
}

#[test]
fn so_is_a_record_in_the_wrong_partition() {
    let mut story = Story::new();
    story.header.topic.partitions = 2;
    story.push(Event::send(0, 1, 5));
    story.ends_with(&[(0, 5)]);
    assert_eq!(story.findings(Kafka), ["violation 1 phantom-read"]);
}

#[test]
fn a_record_may_appear_after_an_unknown_outcome_but_not_after_a_definite_failure() {
    for (outcome, expected) in [(Outcome::Unknown, &NOTHING[..]), (Outcome::Failed, &["violation 1 G1a"])] {
        let mut story = Story::new();
        let value = story.send(Acks::All);
        story.push(Event::Sent {
            value,
            outcome,
            offset: None,
            broker: None,
            error: Some("error".to_owned()),
        });
        story.ends_with(&[(0, value)]);
        assert_eq!(story.findings(Kafka), expected);
    }
}

#[test]
fn corruption_is_a_violation() {
    let mut story = Story::new();
    story.push(Event::Corrupt {
        partition: 0,
        offset: Some(3),
        broker: Some(1),
        problem: "bad CRC".to_owned(),
    });
    assert_eq!(story.findings(Kafka), ["violation 1 corrupt-record"]);
}

#[test]
fn replicas_must_agree_and_only_one_out_of_sync_may_be_short() {
    let mut story = Story::new();
    let [first, second, other] = [(); 3].map(|()| story.send(Acks::All));
    story.stored(1, true, &[(0, first), (0, second)]);
    story.stored(2, false, &[(0, first)]);
    assert_eq!(story.findings(Kafka), ["violation 1 replica-divergence"]);
    story.leads(1, 0, &[1, 3]);
    assert_eq!(story.findings(Kafka), NOTHING);
    story.stored(3, false, &[(0, first), (0, other)]);
    assert_eq!(story.findings(Kafka), ["violation 1 replica-divergence"]);
}

#[test]
fn an_in_sync_follower_may_start_later_only_where_records_may_be_deleted() {
    for (retention, expected) in [(false, &["violation 1 replica-divergence"][..]), (true, &[])] {
        let mut story = Story::new();
        story.header.topic.retention = retention;
        let value = story.write(Acks::All, 1, 0);
        story.push(Event::FinalReadDone { node: 2, partition: 0, leader: false, start: 1, end: 1 });
        story.ends_with(&[(0, value)]);
        assert_eq!(story.findings(Kafka), expected);
    }
}
