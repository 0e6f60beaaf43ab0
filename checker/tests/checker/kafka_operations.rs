//! Upgrades, failed log folders and the remote tier.

use highwater_checker::Verdict;
use highwater_history::Coordinated::RemoteSegments;
use highwater_history::Guarantee::Kafka;
use highwater_history::{Acks, Event, FaultKind, LoggedProblem, NodeId, PartitionState, Position, Source};

use crate::story::{CONSUMER, NOTHING, Story, leaderless};
use crate::verdicts::sound_run;

const UNEXPECTED: &[&str] = &["violation 1 unexpected-error"];

fn upgrade(story: &mut Story, node: NodeId, release: &str) {
    let id = story.begin_fault(FaultKind::Upgrade, node);
    story.push(Event::Release { node, release: release.to_owned(), back: false });
    story.push(Event::Healed { id });
    story.push(Event::Recovered);
}

#[test]
fn min_isr_is_strict_while_every_broker_has_a_release_that_makes_it_so() {
    let found = &["violation 1 above-high-watermark"][..];
    for (began_strict, upgraded, release, expected) in [
        (false, &[1, 2, 3][..], "3.7.2", found),
        (false, &[101, 2, 3], "3.7.2", &NOTHING),
        (true, &[1], "3.6.2", &NOTHING),
        (true, &[101], "3.6.2", found),
    ] {
        let mut story = Story::new();
        story.header.target.strict_min_isr = began_strict;
        upgraded.iter().for_each(|node| upgrade(&mut story, *node, release));
        let value = story.write(Acks::Leader, 1, 0);
        story.read(1, 0, 0, value);
        [2, 3].into_iter().for_each(|node| story.log_end(node, 0, 0));
        story.ends_with(&[(0, value)]);
        assert_eq!(story.findings(Kafka), expected, "{upgraded:?} to {release}");
    }
}

#[test]
fn elr_protects_the_last_replica_only_if_it_was_on_when_that_broker_registered() {
    for (is_raised_first, permission) in [(true, "violation"), (false, "permitted")] {
        let raise = |story: &mut Story| {
            story.push(Event::FeatureLevel { name: "eligible.leader.replicas.version".to_owned(), level: 1 });
            story.controller_current();
        };
        let mut story = Story::new();
        story.write(Acks::All, 1, 0);
        is_raised_first.then(|| raise(&mut story));
        story.leads(1, 0, &[1]);
        story.state(leaderless(1, &[1]));
        story.restart(FaultKind::PowerLoss, 1);
        (!is_raised_first).then(|| raise(&mut story));
        story.leads(1, 2, &[1]);
        story.ends_with(&[]);
        assert_eq!(story.findings(Kafka), [format!("{permission} 1 lost-write unflushed-leader")]);
    }
}

#[test]
fn only_the_failed_folder_may_go_offline_and_only_until_it_is_healed() {
    for (node, folder, is_healed, expected) in [
        (2, "log-1", false, &NOTHING[..]),
        (2, "log-10", false, UNEXPECTED),
        (3, "log-1", false, UNEXPECTED),
        (2, "log-1", true, UNEXPECTED),
    ] {
        let story = sound_run(|story| {
            let id = story.begin_fault(FaultKind::FailLogDir, 2);
            story.push(Event::LogDirFailing { id, node: 2, folder: "log-1".to_owned() });
            let log =
                format!("[1 2] WARN Stopping serving logs in dir /data/{folder} (kafka.log.LogManager)");
            let mut events =
                [Event::Logged { node, problem: LoggedProblem::OfflineLogDir, log }, Event::Healed { id }];
            events.rotate_left(is_healed.into());
            events.into_iter().for_each(|event| story.push(event));
        });
        assert_eq!(story.findings(Kafka), expected, "{node} {folder} {is_healed}");
    }
}

#[test]
fn a_failed_folder_excuses_no_loss_of_a_committed_record() {
    let mut story = Story::new();
    story.write(Acks::All, 1, 0);
    story.leads(1, 0, &[1]);
    story.restart(FaultKind::FailLogDir, 1);
    story.state(leaderless(1, &[1]));
    story.leads(1, 2, &[1]);
    story.ends_with(&[]);
    assert_eq!(story.findings(Kafka), ["violation 1 lost-write unexplained"]);
}

#[test]
fn a_tiered_run_passes_only_if_a_consumer_and_the_final_read_got_remote_records() {
    // The broker's disk gives up its first record before the consumer is opened, after that, or never.
    for (offloaded_at, remote_reads, reason) in [
        (0, 2, None),
        (1, 1, Some("no read_committed consumer got a record from the remote tier")),
        (2, 0, Some("the final read got no record from the remote tier")),
    ] {
        let mut story = Story::new();
        story.header.target.tiered = true;
        let values = [0, 1].map(|offset| story.write(Acks::All, 1, offset));
        let offload = |story: &mut Story, moment| {
            let starts = vec![Position { partition: 0, offset: 1, epoch: None }];
            (moment == offloaded_at).then(|| story.push(Event::LocalStarts { node: 1, starts }))
        };
        offload(&mut story, 0);
        story.push(Event::Consumer { client: CONSUMER, read_committed: true, group: None });
        offload(&mut story, 1);
        (0..).zip(values).for_each(|(offset, value)| story.read(1, 0, offset, value));
        story.ends_with(&values.map(|value| (0, value)));
        let result = story.check(Kafka);
        assert_eq!(result.counts.remote_reads, remote_reads);
        assert_eq!(result.inconclusive, Vec::from_iter(reason));
        assert_eq!(result.verdict == Verdict::Pass, reason.is_none());
    }
}

#[test]
fn a_log_may_start_late_only_after_an_election_that_cut_the_topic_of_remote_segments() {
    for (fault, has_retention, local_start, expected) in [
        (FaultKind::PowerLoss, true, 0, "violation 1 early-deletion"),
        (FaultKind::PowerLoss, false, 0, "violation 1 lost-write unexplained"),
        (FaultKind::PowerLoss, true, 1, "permitted 1 early-deletion unflushed-leader"),
        (FaultKind::PowerLoss, false, 1, "permitted 1 lost-write forgotten-segments"),
        (FaultKind::Kill, true, 1, "violation 1 early-deletion"),
        (FaultKind::Kill, false, 1, "violation 1 lost-write unexplained"),
    ] {
        let mut story = Story::new();
        (story.header.target.tiered, story.header.topic.retention) = (true, has_retention);
        story.is_highwaters();
        story.coordinates(RemoteSegments, 2, 0, &[2]);
        let [_, kept] = [0, 1].map(|offset| story.write(Acks::All, 1, offset));
        let starts = vec![Position { partition: 0, offset: local_start, epoch: None }];
        story.push(Event::LocalStarts { node: 1, starts });
        story.push(Event::InternalState { of: RemoteSegments, state: leaderless(1, &[2]) });
        story.restart(fault, 2);
        story.coordinates(RemoteSegments, 2, 2, &[2]);
        story.ends_sparse(1..2, &[(1, kept)]);
        let findings = story.findings(Kafka);
        assert!(findings.len() == 1 && findings[0].starts_with(expected), "{findings:?}");
    }
}

#[test]
fn a_snapshot_is_not_judged_by_the_state_from_before_the_records_that_were_missed() {
    for (is_marked, expected) in [(true, &NOTHING[..]), (false, &["violation 1 invalid-metadata"])] {
        let story = sound_run(|story| {
            story.push(Event::Fenced { node: 1, fenced: false });
            let state = PartitionState { leader: Some(2), ..leaderless(3, &[2, 3]) };
            is_marked.then(|| story.state(PartitionState { source: Source::Metadata, ..state.clone() }));
            story.push(Event::Fenced { node: 1, fenced: true });
            story.state(state);
        });
        assert_eq!(story.findings(Kafka), expected);
    }
}
