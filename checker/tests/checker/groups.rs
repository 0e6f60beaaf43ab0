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

/// Broker 2 is elected to coordinate from outside the ISR, and all recover.
fn unclean_election(story: &mut Story) {
    story.coordinates(Coordinated::Groups, 2, 1, &[2]);
    story.coordinates(Coordinated::Groups, 2, 1, &[1, 2, 3]);
    story.push(Event::Recovered);
}

#[test]
fn an_election_excuses_the_loss_only_of_a_commit_that_its_leader_can_have_missed() {
    for (moment, is_excused) in [(0, false), (1, true), (2, false)] {
        let (mut story, values) = story();
        story.shows_settings("__consumer_offsets", 1, &[("unclean.leader.election.enable", "true")]);
        let steps: [fn(&mut Story); 3] =
            [|story| story.coordinates(Coordinated::Groups, 1, 0, &[1]), unclean_election, |_| ()];
        for (place, step) in steps.into_iter().enumerate() {
            if place == moment {
                commit(&mut story, 2, false, None);
            }
            step(&mut story);
        }
        shows(&mut story, 2, GROUP, -1);
        let expected = if is_excused {
            "permitted 1 group-offset-lost unclean-election"
        } else {
            "violation 1 group-offset-lost"
        };
        assert_eq!(findings(story, values), [expected], "moment {moment}");
    }
}

#[test]
fn the_coordinators_own_setting_decides_and_not_the_topics() {
    for (of_topic, of_coordinator) in [(false, true), (true, false)] {
        let (mut story, values) = story();
        story.header.topic.unclean_election = of_topic;
        story.shows_settings(
            "__consumer_offsets",
            1,
            &[("unclean.leader.election.enable", &of_coordinator.to_string())],
        );
        story.coordinates(Coordinated::Groups, 1, 0, &[1]);
        commit(&mut story, 2, false, None);
        unclean_election(&mut story);
        shows(&mut story, 2, GROUP, -1);
        assert_eq!(findings(story, values)[0].starts_with("permitted"), of_coordinator);
    }
}

#[test]
fn each_stray_commit_overwrites_one_later_commit() {
    let (mut story, values) = story();
    commit(&mut story, 1, false, None);
    story.push(Event::ClientError { client: MEMBER, error: "timed out".to_owned() });
    commit(&mut story, 2, false, None);
    shows(&mut story, 1, GROUP, 1);
    assert_eq!(findings(story.clone(), values), NOTHING);
    commit(&mut story, 3, false, None);
    shows(&mut story, 1, GROUP, 1);
    assert_eq!(findings(story, values), ["violation 1 group-offset-lost"]);
}

#[test]
fn a_commit_that_failed_can_land_late_but_only_once() {
    let (mut story, values) = story();
    commit(&mut story, 1, false, Some("timed out"));
    for (offset, expected) in [(2, &[][..]), (3, &["violation 1 group-offset-lost"])] {
        commit(&mut story, offset, false, None);
        (0..2).for_each(|_| shows(&mut story, 1, GROUP, 1));
        let mut story = story.clone();
        story.ends_with(&values.map(|value| (0, value)));
        assert_eq!(story.findings(Kafka), expected);
    }
}

#[test]
fn a_copy_of_a_commit_needs_an_error_of_that_time_and_dies_with_its_coordinator() {
    const LOST: &[&str] = &["violation 1 group-offset-lost"];
    for (millis, killed, expected) in [(0, 2, &[][..]), (0, 1, LOST), (3_600_000, 2, LOST)] {
        let (mut story, values) = story();
        commit(&mut story, 1, false, None);
        story.pass_millis(millis);
        story.push(Event::ClientError { client: MEMBER, error: "timed out".to_owned() });
        story.restart(FaultKind::Kill, killed);
        commit(&mut story, 2, false, None);
        shows(&mut story, 1, GROUP, 1);
        story.controller_current();
        story.ends_with(&values.map(|value| (0, value)));
        assert_eq!(story.findings(Kafka), expected, "{millis} {killed}");
    }
}

#[test]
fn an_election_did_not_take_a_commit_that_was_shown_after_it() {
    for (is_shown, expected) in
        [(false, "permitted 1 group-offset-lost unclean-election"), (true, "violation 1 group-offset-lost")]
    {
        let (mut story, values) = story();
        story.header.topic.unclean_election = true;
        story.coordinates(Coordinated::Groups, 1, 0, &[1]);
        commit(&mut story, 2, false, None);
        story.coordinates(Coordinated::Groups, 2, 1, &[2]);
        coordinates(&mut story, 2, 1);
        story.push(Event::Recovered);
        if is_shown {
            shows(&mut story, 2, GROUP, 2);
        }
        shows(&mut story, 2, GROUP, -1);
        story.controller_current();
        story.ends_with(&values.map(|value| (0, value)));
        assert_eq!(story.findings(Kafka), [expected]);
    }
}
