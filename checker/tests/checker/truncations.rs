//! How far an election that loses records reaches.

use highwater_history::Guarantee::Kafka;
use highwater_history::*;

use crate::story::Story;

fn elects(story: &mut Story, terms: &[(NodeId, Epoch, &[NodeId])]) {
    for (leader, epoch, isr) in terms {
        story.controller_current();
        story.leads(*leader, *epoch, isr);
    }
}

fn elects_uncleanly(story: &mut Story) {
    elects(story, &[(1, 0, &[1]), (2, 1, &[2]), (2, 1, &[1, 2, 3])]);
    story.push(Event::Recovered);
}

#[test]
fn it_moves_no_consumer_that_has_read_since_the_recovery() {
    for (reads_first, expected) in
        [(true, "permitted 1 nonmonotonic-poll unclean-election"), (false, "violation 1 nonmonotonic-poll")]
    {
        let mut story = Story::new();
        story.header.topic.unclean_election = true;
        let value = story.write(Acks::All, 1, 0);
        if reads_first {
            story.read(1, 0, 0, value);
        }
        elects_uncleanly(&mut story);
        (usize::from(reads_first)..2).for_each(|_| story.read(2, 0, 0, value));
        story.ends_with(&[(0, value)]);
        assert_eq!(story.findings(Kafka), [expected]);
    }
}

#[test]
fn a_leader_that_slept_through_an_election_can_bring_back_its_old_tail() {
    for (offset, is_violation) in [(1, false), (0, true)] {
        let mut story = Story::new();
        story.header.topic.unclean_election = true;
        let (read, tail) = (story.write(Acks::All, 1, 0), story.write(Acks::Leader, 1, 1));
        story.read(1, 0, 0, read);
        elects(&mut story, &[(2, 1, &[2])]);
        let rival = story.send(Acks::All);
        elects(&mut story, &[(1, 2, &[1])]);
        story.push(Event::ReplicaRead { node: 2, partition: 0, records: vec![(offset, rival)] });
        let next = story.write(Acks::All, 1, 2);
        story.ends_with(&[(0, read), (0, tail), (2, next)]);
        assert_eq!(story.findings(Kafka) == ["violation 1 above-high-watermark"], is_violation);
    }
}

#[test]
fn an_order_to_elect_holds_past_a_clean_election_but_not_past_a_recovery() {
    for (recovers, expected) in [
        (false, &["permitted 1 lost-write unclean-election"][..]),
        (true, &["violation 1 lost-write unclean-election", "violation 1 invalid-metadata"]),
    ] {
        let mut story = Story::new();
        let kept = story.write(Acks::All, 1, 0);
        story.leads(1, 0, &[1, 2]);
        story.write(Acks::All, 1, 1);
        story.push(Event::ForcedElection { partition: 0 });
        if recovers {
            story.push(Event::Recovered);
        }
        elects(&mut story, &[(2, 1, &[2]), (3, 2, &[3])]);
        story.ends_with(&[(0, kept)]);
        assert_eq!(story.findings(Kafka), expected);
    }
}
