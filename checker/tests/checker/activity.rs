//! A run passes only if its clients got to do what the workload is there to test.

use highwater_checker::Verdict;
use highwater_history::Guarantee::Committed;
use highwater_history::*;

use crate::story::{CONSUMER, Story};

/// One record is written and read, and after `meanwhile` the run ends. Returns why it is inconclusive.
fn doubts(meanwhile: impl FnOnce(&mut Story)) -> Vec<String> {
    let mut story = Story::new();
    let value = story.write(Acks::All, 1, 0);
    story.read(1, 0, 0, value);
    meanwhile(&mut story);
    story.ends_with(&[(0, value)]);
    let result = story.check(Committed);
    assert_eq!(
        result.verdict,
        if result.inconclusive.is_empty() { Verdict::Pass } else { Verdict::Inconclusive }
    );
    result.inconclusive
}

fn fails(story: &mut Story, client: ClientId, error: &str) {
    story.push(Event::ClientError { client, error: error.to_owned() });
}

fn member(story: &mut Story, client: ClientId, group: &str, commits: bool) {
    story.push(Event::Consumer { client, read_committed: false, group: Some(group.to_owned()) });
    if commits {
        story.push(Event::Rebalanced { client, assigned: true, partitions: vec![0] });
        story.push(Event::OffsetCommit {
            client,
            group: group.to_owned(),
            offsets: vec![(0, 0)],
            reset: false,
        });
        story.push(Event::OffsetCommitted { client, error: None });
    }
}

#[test]
fn every_group_must_join_and_its_error_is_the_one_that_no_fault_explains() {
    assert_eq!(doubts(|story| member(story, 20, "sound", true)), [""; 0]);
    let refused = doubts(|story| {
        member(story, 20, "sound", true);
        member(story, 21, "refused", false);
        fails(story, 21, "Invalid session timeout");
        story.restart(FaultKind::Kill, 1);
        story.push(Event::Recovered);
        (0..9).for_each(|_| fails(story, 21, "Connection refused"));
        fails(story, 21, "Invalid session timeout");
    });
    let expected = r#"no member of the group "refused" was ever assigned a partition; its members kept getting "Invalid session timeout""#;
    assert_eq!(refused, [expected]);
}

#[test]
fn a_group_that_read_owes_a_commit_unless_it_crashed_before_it_could_ask() {
    let reads_and = |asks: bool, crashed: bool| {
        doubts(|story| {
            member(story, 20, "sound", true);
            member(story, 21, "late", false);
            story.push(Event::Rebalanced { client: 21, assigned: true, partitions: vec![0] });
            let poll = story.entries.iter().find_map(|entry| match &entry.event {
                Event::Poll { records, .. } => Some(records.clone()),
                _ => None,
            });
            story.push(Event::Poll {
                client: 21,
                partition: 0,
                broker: None,
                epoch: None,
                records: poll.unwrap(),
            });
            if asks {
                story.push(Event::OffsetCommit {
                    client: 21,
                    group: "late".to_owned(),
                    offsets: vec![(0, 1)],
                    reset: false,
                });
                story.push(Event::OffsetCommitted { client: 21, error: Some("Not coordinator".to_owned()) });
            }
            story.push(Event::Closed { client: 21, crashed });
        })
    };
    assert_eq!(reads_and(false, true), [""; 0]);
    assert_eq!(reads_and(false, false), [r#"the group "late" never committed an offset"#]);
    assert_eq!(
        reads_and(true, true),
        [r#"the group "late" never committed an offset; its members kept getting "Not coordinator""#]
    );
}

#[test]
fn every_group_must_commit() {
    let idle = doubts(|story| {
        member(story, 20, "sound", true);
        member(story, 21, "idle", false);
        story.push(Event::Rebalanced { client: 21, assigned: true, partitions: vec![0] });
    });
    assert_eq!(idle, [r#"the group "idle" never committed an offset"#]);
}

#[test]
fn a_group_must_not_fail_for_long_after_all_is_well() {
    let failing_for = |seconds: u64| {
        doubts(|story| {
            member(story, 20, "g", true);
            story.push(Event::Poll {
                client: 20,
                partition: 0,
                broker: None,
                epoch: None,
                records: vec![(0, 1)],
            });
            for _ in 0..10 {
                story.pass_millis(seconds * 100);
                fails(story, 20, "Group authorization failed");
            }
        })
    };
    assert_eq!(failing_for(1), [""; 0]);
    assert!(failing_for(60).concat().ends_with(r#"its members kept getting "Group authorization failed""#));
}

#[test]
fn producers_must_still_get_records_through_at_the_end() {
    let sending = |count, error: Option<&str>| {
        doubts(|story| {
            for _ in 0..count {
                let (value, error) = (story.send(Acks::All), error.map(str::to_owned));
                if error.is_some() {
                    story.push(Event::Sent {
                        value,
                        outcome: Outcome::Unknown,
                        offset: None,
                        broker: None,
                        error,
                    });
                }
            }
        })
    };
    assert_eq!(sending(2, Some("MessageTimedOut")), [""; 0]);
    let stopped = "nothing was acknowledged under acks=all after 0.00s";
    assert_eq!(
        sending(20, Some("MessageTimedOut")),
        [format!(r#"{stopped}; the producers kept getting "MessageTimedOut""#)]
    );
    assert_eq!(sending(20, None), [stopped]);
}

#[test]
fn a_transaction_that_fails_at_the_end_is_one_setback() {
    let (client, says_writing_stopped) =
        (Acks::All as ClientId, |it: &String| it.starts_with("nothing was acknowledged"));
    let failing = |transactions, records| {
        doubts(|story| {
            for _ in 0..transactions {
                story.push(Event::TxnBegin { client, reader: None });
                for _ in 0..records {
                    let (value, error) = (story.send(Acks::All), Some("Purged in queue".to_owned()));
                    story.push(Event::Sent {
                        value,
                        outcome: Outcome::Unknown,
                        offset: None,
                        broker: None,
                        error,
                    });
                }
            }
        })
    };
    assert!(!failing(1, 20).iter().any(says_writing_stopped));
    assert!(failing(20, 1).iter().any(says_writing_stopped));
}

#[test]
fn faults_that_strike_once_every_producer_has_ended_test_nothing() {
    let reasons = doubts(|story| {
        fails(story, Acks::All as ClientId, "Fatal error");
        Acks::ALL
            .iter()
            .for_each(|acks| story.push(Event::Closed { client: *acks as ClientId, crashed: false }));
        story.restart(FaultKind::Kill, 1);
    });
    assert!(
        reasons.concat().starts_with("every producer had stopped") && reasons[0].contains("Fatal error"),
        "{reasons:?}"
    );
}

#[test]
fn nor_do_whole_rounds_of_faults_without_a_write() {
    let after_rounds = |count| {
        doubts(|story| {
            story.header.faults = vec![FaultKind::Kill];
            for _ in 0..count {
                story.restart(FaultKind::Kill, 1);
                story.push(Event::Recovered);
            }
        })
    };
    assert_eq!(after_rounds(1), [""; 0]);
    assert!(after_rounds(3).concat().starts_with("nothing was acknowledged after"));
}

#[test]
fn consumers_must_be_given_something() {
    let mut story = Story::new();
    story.push(Event::Consumer { client: CONSUMER, read_committed: false, group: None });
    fails(&mut story, CONSUMER, "Topic authorization failed");
    let value = story.write(Acks::All, 1, 0);
    story.ends_with(&[(0, value)]);
    let expected =
        r#"no consumer was given a record; the consumers kept getting "Topic authorization failed""#;
    assert_eq!(story.check(Committed).inconclusive, [expected]);
}

/// Something goes wrong once a second for a minute.
fn for_a_minute(story: &mut Story, mut setback: impl FnMut(&mut Story)) {
    for _ in 0..60 {
        story.pass_millis(1_000);
        setback(story);
    }
}

#[test]
fn reading_does_not_make_up_for_refused_commits() {
    let reasons = doubts(|story| {
        member(story, 20, "g", true);
        for_a_minute(story, |story| {
            story.push(Event::Poll {
                client: 20,
                partition: 0,
                broker: None,
                epoch: None,
                records: vec![(0, 1)],
            });
            story.push(Event::OffsetCommit {
                client: 20,
                group: "g".to_owned(),
                offsets: vec![(0, 1)],
                reset: false,
            });
            story.push(Event::OffsetCommitted { client: 20, error: Some("Denied".to_owned()) });
        });
    });
    assert_eq!(
        reasons,
        [r#"the group "g" committed no offset after 0.00s; its members kept getting "Denied""#]
    );
}

#[test]
fn nor_do_aborts_for_failed_transactions_even_after_an_election_that_came_before_them_all() {
    let client = Acks::All as ClientId;
    let transact = |story: &mut Story, commit| {
        story.push(Event::TxnBegin { client, reader: None });
        story.push(Event::TxnEnding { client, commit });
        story.push(Event::TxnEnded { client, error: None });
    };
    let reasons = doubts(|story| {
        story.header.topic.unclean_election = true;
        for (leader, epoch, isr) in [(1, 0, &[1][..]), (2, 1, &[2]), (2, 1, &[1, 2, 3])] {
            story.coordinates(Coordinated::Transactions, leader, epoch, isr);
        }
        story.push(Event::Recovered);
        transact(story, true);
        for_a_minute(story, |story| {
            fails(story, client, "Invalid state");
            transact(story, false);
        });
    });
    assert!(reasons.concat().starts_with("no transaction was committed after"), "{reasons:?}");
}

#[test]
fn clients_must_not_all_be_gone_for_most_of_a_run() {
    let crash = |story: &mut Story, client| story.push(Event::Closed { client, crashed: true });
    let without_producers = |millis| {
        doubts(|story| {
            Acks::ALL.iter().for_each(|acks| crash(story, *acks as ClientId));
            story.pass_millis(millis);
        })
    };
    assert_eq!(without_producers(1_000), [""; 0]);
    assert!(without_producers(60_000).concat().starts_with("every producer had stopped in the first half"));
    let without_readers = doubts(|story| {
        story.push(Event::Consumer { client: CONSUMER, read_committed: false, group: None });
        crash(story, CONSUMER);
        story.restart(FaultKind::Kill, 2);
    });
    assert_eq!(without_readers, ["every consumer outside a group had stopped before the last fault"]);
}

#[test]
fn one_partition_must_not_refuse_everything_while_another_works() {
    let mut story = Story::new();
    story.header.topic.partitions = 2;
    story.write(Acks::All, 1, 0);
    let mut offsets = 0..;
    for_a_minute(&mut story, |story| {
        story.send(Acks::All);
        story.write_shaped(offsets.next().unwrap(), |send| {
            if let Event::Send { partition, .. } = send {
                *partition = 1;
            }
        });
    });
    assert_eq!(story.check(Committed).inconclusive[0], "records stopped being acknowledged on partition 0");
}
