//! Crashes, logged exceptions and error codes.

use highwater_history::Guarantee::Kafka;
use highwater_history::{Acks, ClientId, Coordinated, Event, FaultKind, LoggedProblem, NodeId};

use crate::story::{CONSUMER, NOTHING, Story};
use crate::verdicts::sound_run;

const UNEXPECTED: &[&str] = &["violation 1 unexpected-error"];
const TRACE: &str = "[1 2] ERROR Fatal\njava.lang.RuntimeException: no start\nCaused by: java.io.IOException: torn\n[1 2] INFO";
const PRODUCER: ClientId = 20;

fn exit(node: NodeId) -> Event {
    Event::Exited {
        node,
        status: "exit code 1".to_owned(),
        registration_timeout: false,
        log: TRACE.to_owned(),
    }
}

fn logged(node: NodeId) -> Event {
    Event::Logged { node, problem: LoggedProblem::UncaughtException, log: TRACE.to_owned() }
}

fn error(client: ClientId, error: &str) -> Event {
    Event::ClientError { client, error: error.to_owned() }
}

#[test]
fn a_node_that_cannot_start_is_one_finding_with_its_exception_and_its_own_fault() {
    let story = sound_run(|story| {
        story.restart(FaultKind::PowerLoss, 2);
        story.restart(FaultKind::Kill, 3);
        (0..29).flat_map(|_| [logged(2), exit(2)]).for_each(|event| story.push(event));
    });
    assert_eq!(story.findings(Kafka), ["violation 1 broker-crash"]);
    let finding = &story.check(Kafka).findings[0];
    assert!(
        finding.explanation.ends_with("every time. Its log says: java.io.IOException: torn"),
        "{finding:?}"
    );
    assert!(finding.examples[0].detail.contains("28 times more: exit code 1 (last fault: power-loss on [2]"));
}

#[test]
fn a_crash_is_explained_by_its_fatal_exception_and_not_by_an_earlier_one() {
    let log = format!("[1 2] ERROR Request failed\nkafka.NotControllerException: moved\n{TRACE}");
    let status = "exit code 1".to_owned();
    let exit = Event::Exited { node: 2, status, registration_timeout: false, log };
    let story = sound_run(|story| story.push(exit.clone()));
    let explanation = &story.check(Kafka).findings[0].explanation;
    assert!(explanation.ends_with("Its log says: java.io.IOException: torn"), "{explanation}");
}

#[test]
fn a_node_that_came_back_in_between_has_crashed_twice() {
    let story =
        sound_run(|story| [exit(2), Event::Recovered, exit(2)].into_iter().for_each(|it| story.push(it)));
    assert_eq!(story.findings(Kafka), ["violation 2 broker-crash"]);
}

#[test]
fn only_a_fault_that_ends_its_own_process_explains_what_a_node_logs() {
    for (kind, node, expected) in [
        (FaultKind::DiskFull, 2, &NOTHING[..]),
        (FaultKind::Stop, 2, &NOTHING),
        (FaultKind::DiskFull, 3, UNEXPECTED),
        (FaultKind::SlowDisk, 2, UNEXPECTED),
    ] {
        let story = sound_run(|story| {
            let id = story.begin_fault(kind, node);
            story.push(logged(2));
            story.push(Event::Healed { id });
        });
        assert_eq!(story.findings(Kafka), expected, "{kind} {node}");
    }
}

#[test]
fn an_unknown_server_error_needs_a_full_disk_or_a_shutdown_that_the_cluster_has_not_got_over() {
    for (kind, recovers, expected) in [
        (FaultKind::DiskFull, false, &NOTHING[..]),
        (FaultKind::DiskFull, true, UNEXPECTED),
        (FaultKind::Kill, false, UNEXPECTED),
    ] {
        let story = sound_run(|story| {
            story.restart(kind, 2);
            if recovers {
                story.push(Event::Recovered);
            }
            story.pass_millis(6_000);
            (0..3).for_each(|_| story.push(error(CONSUMER, "Broker: Unknown broker error")));
        });
        assert_eq!(story.findings(Kafka), expected, "{kind} {recovers}");
    }
}

#[test]
fn no_fault_explains_a_record_that_is_refused_as_corrupt_or_invalid() {
    for code in ["CORRUPT_MESSAGE", "InvalidRecordException"] {
        let story = sound_run(|story| {
            story.restart(FaultKind::PowerLoss, 2);
            story.push(error(Acks::All as ClientId, code));
        });
        assert_eq!(story.findings(Kafka), UNEXPECTED);
    }
}

#[test]
fn a_fatal_transaction_error_needs_a_rival_a_timeout_or_a_disturbance() {
    fn open(story: &mut Story, client: ClientId, id: &str) {
        story.push(Event::producer(client, Acks::All, true));
        story.push(Event::TxnProducer { client, id: id.to_owned(), timeout_ms: 1_000 });
        story.push(Event::TxnReady { client });
    }
    type Meanwhile = fn(&mut Story);
    let cases: [(&str, Meanwhile, &[&str]); 9] = [
        ("ProducerFenced", |_| {}, UNEXPECTED),
        ("ProducerFenced", |story| open(story, PRODUCER + 1, "own"), &NOTHING),
        ("ProducerFenced", |story| open(story, PRODUCER + 1, "other"), UNEXPECTED),
        ("ProducerFenced", |story| story.pass_millis(1_000), &NOTHING),
        // Transaction protocol 2 gives this for the commit of a transaction that it has aborted for its age.
        ("InvalidTxnState", |story| story.pass_millis(1_000), &NOTHING),
        ("InvalidTxnState", |_| {}, UNEXPECTED),
        ("InvalidProducerIdMapping", |story| story.pass_millis(1_000), UNEXPECTED),
        ("InvalidTxnState", |story| story.restart(FaultKind::Kill, 2), &NOTHING),
        ("InvalidTxnState", |story| story.push(error(PRODUCER, "timed out")), &NOTHING),
    ];
    for (case, (code, meanwhile, expected)) in cases.into_iter().enumerate() {
        let story = sound_run(|story| {
            open(story, PRODUCER, "own");
            story.push(Event::TxnBegin { client: PRODUCER, reader: None });
            meanwhile(story);
            story.push(error(PRODUCER, code));
        });
        assert_eq!(story.findings(Kafka), expected, "case {case}");
    }
}

#[test]
fn the_code_that_a_share_consumer_makes_up_is_not_the_brokers() {
    for (code, expected) in [("UnknownServerException", &NOTHING[..]), ("CorruptRecordException", UNEXPECTED)]
    {
        let acked = Event::ShareAcked { client: CONSUMER, error: Some(code.to_owned()) };
        assert_eq!(sound_run(|story| story.push(acked)).findings(Kafka), expected);
    }
}

#[test]
fn a_coordinator_that_lost_its_state_may_hand_out_an_old_epoch() {
    for (isr, expected) in
        [(&[1][..], &["permitted 1 unexpected-error unclean-election"][..]), (&[1, 2], UNEXPECTED)]
    {
        let story = sound_run(|story| {
            story.coordinates(Coordinated::Transactions, 1, 0, isr);
            story.coordinates(Coordinated::Transactions, 2, 1, &[2]);
            story.push(Event::Recovered);
            story.push(Event::TxnProducer { client: PRODUCER, id: "own".to_owned(), timeout_ms: 1_000 });
            story.push(Event::TxnReady { client: PRODUCER });
            story.push(error(PRODUCER, "InvalidProducerEpoch"));
        });
        assert_eq!(story.findings(Kafka), expected);
    }
}
