//! A cluster that Highwater did not start, whose elections and faults the history lacks.

use highwater_history::*;

use crate::story::{NOTHING, Story, leaderless};

fn external() -> Story {
    let mut story = Story::new();
    story.header.target.external = true;
    story
}

fn is_seen_to_lead(story: &mut Story, leader: NodeId, isr: &[NodeId]) {
    story.state(PartitionState { leader: Some(leader), source: Source::Metadata, ..leaderless(1, isr) });
}

#[test]
fn a_committed_loss_is_never_given_a_cause() {
    let mut story = external();
    story.header.topic.unclean_election = true;
    let kept = story.write(Acks::All, 1, 0);
    story.leads(1, 0, &[1, 3]);
    story.write(Acks::All, 1, 1);
    is_seen_to_lead(&mut story, 2, &[2]);
    story.stored(2, true, &[(0, kept)]);
    story.push(Event::End { ending: Ending::Finished });
    assert_eq!(story.findings(Guarantee::Committed), ["violation 1 lost-write unexplained"]);
    assert!(!story.check(Guarantee::Committed).findings[0].explanation.contains("defect"));

    story.header.target.external = false;
    assert_eq!(story.findings(Guarantee::Committed), ["violation 1 lost-write unclean-election"]);
}

#[test]
fn a_failover_may_take_what_was_not_committed() {
    let mut story = external();
    let kept = story.write(Acks::All, 1, 0);
    story.write(Acks::Leader, 1, 1);
    is_seen_to_lead(&mut story, 2, &[2, 3]);
    story.stored(2, true, &[(0, kept)]);
    story.push(Event::End { ending: Ending::Finished });
    assert_eq!(story.findings(Guarantee::Committed), ["permitted 1 lost-write leader-change"]);
    assert_eq!(story.findings(Guarantee::Acknowledged), ["violation 1 lost-write leader-change"]);
}

#[test]
fn an_outage_is_a_reason_to_send_again() {
    let duplicated = |has_outage: bool| {
        let mut story = external();
        let calm = story.write(Acks::All, 1, 0);
        let value = story.send(Acks::All);
        if has_outage {
            let since = story.stamp();
            story.push(Event::Unreachable { node: 1, since, error: "refused".to_owned() });
            story.push(Event::Reachable { node: 1 });
        }
        story.ack(value, 1, 2);
        story.ends_with(&[(0, calm), (0, value), (0, value)]);
        (story.check(Guarantee::Committed).counts.outages, story.findings(Guarantee::Committed).remove(0))
    };
    assert!(matches!(duplicated(true), (1, finding) if finding.starts_with("permitted 1 duplicate")));
    assert!(matches!(duplicated(false), (0, finding) if finding.starts_with("violation 1 duplicate")));
}

#[test]
fn a_later_account_of_the_target_replaces_the_headers() {
    let mut story = Story::new();
    let target = Target { version: Some("4.1".to_owned()), ..story.header.target.clone() };
    story.push(Event::Target(Box::new(target)));
    let value = story.write(Acks::All, 1, 0);
    story.ends_with(&[(0, value)]);
    assert_eq!(story.findings(Guarantee::Committed), NOTHING);
    assert_eq!(story.check(Guarantee::Committed).version.as_deref(), Some("4.1"));
}
