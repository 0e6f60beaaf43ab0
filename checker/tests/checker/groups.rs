use highwater_history::Guarantee::Kafka;
use highwater_history::*;

use crate::story::{NOTHING, Story, leaderless};

const MEMBER: ClientId = 20;
const SUCCESSOR: ClientId = 21;
const GROUP: &str = "g";

/// Three records, and broker 1 as the coordinator.
fn story() -> (Story, [Value; 3]) {
    let mut story = Story::new();
    coordinates(&mut story, 1, 0);
    for client in [MEMBER, SUCCESSOR] {
        story.push(Event::Consumer { client, read_committed: false, group: Some(GROUP.to_owned()) });
    }
    let values = [0, 1, 2].map(|offset| story.write(Acks::All, 1, offset));
    (story, values)
}

fn coordinates(story: &mut Story, node: NodeId, epoch: Epoch) {
    let state = PartitionState { leader: Some(node), ..leaderless(epoch, &[1, 2, 3]) };
    story.push(Event::InternalState { of: Coordinated::Groups, state });
    story.controller_current();
}

fn commit(story: &mut Story, offset: Offset, reset: bool, error: Option<&str>) {
    story.push(Event::OffsetCommit {
        client: MEMBER,
        group: GROUP.to_owned(),
        offsets: vec![(0, offset)],
        reset,
    });
    story.push(Event::OffsetCommitted { client: MEMBER, error: error.map(str::to_owned) });
}

fn shows(story: &mut Story, node: NodeId, group: &str, offset: Offset) {
    let asked = story.stamp();
    story.push(Event::GroupOffsets { node, asked, group: group.to_owned(), offsets: vec![(0, offset)] });
}

fn read(story: &mut Story, client: ClientId, offset: Offset, value: Value) {
    story.push(Event::Poll {
        client,
        partition: 0,
        broker: Some(1),
        epoch: Some(0),
        records: vec![(offset, value)],
    });
}

fn findings(mut story: Story, values: [Value; 3]) -> Vec<String> {
    story.controller_current();
    story.ends_with(&values.map(|value| (0, value)));
    story.findings(Kafka)
}

#[test]
fn a_coordinator_shows_the_last_acknowledged_offset_or_one_that_may_have_followed() {
    for (shown, is_lost) in [(-1, true), (1, true), (2, false), (3, false)] {
        let (mut story, values) = story();
        commit(&mut story, 1, false, None);
        commit(&mut story, 2, false, None);
        commit(&mut story, 3, false, Some("timed out"));
        shows(&mut story, 1, GROUP, shown);
        assert_eq!(
            findings(story, values),
            &["violation 1 group-offset-lost"][..usize::from(is_lost)],
            "{shown}"
        );
    }
}

#[test]
fn a_deposed_coordinator_may_show_an_old_offset_and_its_successor_may_not() {
    for (node, is_lost) in [(1, false), (2, true)] {
        let (mut story, values) = story();
        coordinates(&mut story, 2, 1);
        commit(&mut story, 2, false, None);
        shows(&mut story, node, GROUP, -1);
        assert_eq!(
            findings(story, values),
            &["violation 1 group-offset-lost"][..usize::from(is_lost)],
            "{node}"
        );
    }
}

#[test]
fn one_group_does_not_show_anothers_offset() {
    let (mut story, values) = story();
    commit(&mut story, 2, false, None);
    shows(&mut story, 1, "other", 2);
    assert_eq!(findings(story, values), ["violation 1 group-offset-lost"]);
}

#[test]
fn a_successor_may_read_again_but_not_pass_over_what_no_member_had() {
    for (from, skips) in [(0, false), (1, false), (2, true)] {
        let (mut story, values) = story();
        read(&mut story, MEMBER, 0, values[0]);
        read(&mut story, SUCCESSOR, from, values[from as usize]);
        assert_eq!(findings(story, values), &["violation 1 poll-skip"][..usize::from(skips)], "{from}");
    }
}

#[test]
fn a_reset_gives_the_same_records_again() {
    let replayed_from = |from: Offset| {
        let (mut story, values) = story();
        (0..).zip(values).for_each(|(offset, value)| read(&mut story, MEMBER, offset, value));
        commit(&mut story, 1, true, None);
        read(&mut story, SUCCESSOR, from, values[from as usize]);
        findings(story, values)
    };
    assert_eq!(replayed_from(1), NOTHING);
    assert_eq!(replayed_from(2), ["violation 1 poll-skip"]);
}
