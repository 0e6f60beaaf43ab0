//! What the controller may write to its log.

use highwater_history::Guarantee::Kafka;
use highwater_history::{Event, MetadataCounter, NodeId, PartitionState};

use crate::story::{Story, leaderless};
use crate::verdicts::sound_run;

fn fence(story: &mut Story, node: NodeId, fenced: bool) {
    story.push(Event::Fenced { node, fenced });
}

fn count(story: &mut Story, counter: MetadataCounter, values: [i64; 2]) {
    values.into_iter().for_each(|number| story.push(Event::MetadataCounter { counter, node: None, number }));
}

/// What is found in a log in which every broker has been unfenced.
fn problems(decide: fn(&mut Story)) -> Vec<String> {
    let story = sound_run(|story| {
        (1..=3).for_each(|node| fence(story, node, false));
        decide(story);
    });
    let findings = story.check(Kafka).findings;
    assert!(findings.iter().all(|it| it.kind.name() == "invalid-metadata" && !it.permitted), "{findings:?}");
    findings.into_iter().flat_map(|finding| finding.examples).map(|example| example.detail).collect()
}

#[test]
fn each_broken_rule_is_found() {
    type Decide = fn(&mut Story);
    let cases: [(&str, Decide); 12] = [
        ("is not in the ISR", |story| story.leads(1, 0, &[2, 3])),
        ("has no replica", |story| story.leads(1, 0, &[1, 4])),
        ("listed twice", |story| story.state(PartitionState { elr: vec![1], ..leaderless(1, &[1]) })),
        ("went back from 0", |story| story.leads(1, -1, &[1, 2, 3])),
        ("without a new leader epoch", |story| story.leads(2, 0, &[1, 2, 3])),
        ("stayed the leader", |story| fence(story, 1, true)),
        ("inherited the leadership", |story| story.push(Event::Registered { node: 1 })),
        ("quorum-epoch went from 3 to 2", |story| count(story, MetadataCounter::QuorumEpoch, [3, 2])),
        ("next-producer-id went", |story| count(story, MetadataCounter::NextProducerId, [1_000, 1_000])),
        ("fenced broker 2 was elected", |story| {
            fence(story, 2, true);
            story.leads(2, 1, &[1, 2, 3]);
        }),
        ("fenced broker 3 joined", |story| {
            story.leads(1, 0, &[1, 2]);
            story.push(Event::Registered { node: 3 });
            story.leads(1, 0, &[1, 2, 3]);
        }),
        ("neither the ISR nor the ELR", |story| {
            story.leads(1, 0, &[1, 2]);
            story.leads(3, 1, &[3]);
        }),
    ];
    for (words, decide) in cases {
        let found = problems(decide);
        assert!(matches!(&found[..], [only] if only.contains(words)), "{words}: {found:?}");
    }
}

#[test]
fn what_kafkas_controller_does_is_not() {
    let found = problems(|story| {
        // The same process registers again, as it does after an upgrade of the metadata version.
        story.push(Event::Registered { node: 1 });
        fence(story, 1, false);
        count(story, MetadataCounter::BrokerEpoch, [5, 5]);
        story.leads(2, 1, &[2, 3]);
        fence(story, 1, true);
        fence(story, 1, false);
        story.push(Event::ForcedElection { partition: 0 });
        story.leads(1, 2, &[1]);
    });
    assert_eq!(found, [""; 0]);
}
