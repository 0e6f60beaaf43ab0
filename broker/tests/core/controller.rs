use highwater_broker::{Inbound, Input};
use highwater_wire::ResponseError::*;
use highwater_wire::kraft::MetadataRecord;
use highwater_wire::protocol::messages::{CreateTopicsRequest, InitProducerIdRequest};
use highwater_wire::{Request, Response};

use crate::client::{ALL, checked, creatable, metadata_log_request, values};
use crate::cluster::{CONTROLLER, Cluster};

#[test]
fn nobody_hears_of_a_change_before_it_is_durable() {
    let mut cluster = Cluster::start(&[]);
    let end = cluster.fetch(CONTROLLER, 13, metadata_log_request(1, 0)).high_watermark;
    cluster.machine(CONTROLLER).is_disk_stalled = true;
    let creation =
        cluster.send(CONTROLLER, 5, CreateTopicsRequest::default().with_topics(vec![creatable(&[])]));
    let poll = cluster.send(CONTROLLER, 13, metadata_log_request(1, end).with_max_wait_ms(60_000));
    cluster.run(200);
    assert!(!cluster.answers.contains_key(&creation) && !cluster.answers.contains_key(&poll));
    assert_eq!(cluster.latest(1, -2), Err(UnknownTopicOrPartition));
    cluster.machine(CONTROLLER).is_disk_stalled = false;
    let Some(Response::Fetch(mut response)) = cluster.answer(poll) else { panic!("no fetch response") };
    let records = values(response.responses.remove(0).partitions.remove(0).records);
    assert!(
        matches!(MetadataRecord::decode(&records[0]), Ok(MetadataRecord::Topic { name, .. }) if name == "t")
    );
    assert!(cluster.answer(creation).is_some());
}

#[test]
fn a_reader_of_the_log_is_told_the_current_epoch() {
    let mut cluster = Cluster::start(&[]);
    cluster.kill(CONTROLLER);
    cluster.restart(CONTROLLER);
    for (epoch, expected) in [
        (-1, Err(InvalidRequest)),
        (0, Err(FencedLeaderEpoch)),
        (1, Err(FencedLeaderEpoch)),
        (2, Ok(())),
        (3, Err(UnknownLeaderEpoch)),
    ] {
        let answer = cluster.fetch(CONTROLLER, 13, metadata_log_request(epoch, 0));
        assert_eq!(checked(answer.error_code, ()), expected);
        assert_eq!((answer.current_leader.leader_id.0, answer.current_leader.leader_epoch), (CONTROLLER, 2));
    }
}

#[test]
fn the_controller_survives_a_power_loss_and_restarts_the_sessions() {
    let mut cluster = Cluster::with_topic(&[], &[]);
    let producer_id = |cluster: &mut Cluster, broker| {
        let answer = cluster.call(broker, 4, InitProducerIdRequest::default().with_transactional_id(None));
        checked(answer.error_code, answer.producer_id.0)
    };
    assert_eq!([1, 1].map(|broker| producer_id(&mut cluster, broker)), [Ok(0), Ok(1)]);
    let before = cluster.state();
    cluster.cut_power(CONTROLLER);
    assert_eq!(cluster.produce(1, ALL, "a"), Ok(0), "writes need no controller");
    assert_eq!(producer_id(&mut cluster, 2), Err(CoordinatorLoadInProgress));
    cluster.kill(1);
    cluster.restart(CONTROLLER);
    assert_eq!(cluster.state(), before);
    assert_eq!(cluster.until_isr(&[2, 3]).leader, 2);
    assert_eq!(producer_id(&mut cluster, 2), Ok(1000));
    assert_eq!(cluster.produce(2, ALL, "b"), Ok(1));
}

#[test]
fn a_broker_recovers_from_a_dead_process_registering_late() {
    let mut cluster = Cluster::with_topic(&[], &[]);
    cluster.kill(3);
    cluster.until_isr(&[1, 2]);
    let is_registration = |inbound: &Inbound| matches!(*inbound.request, Request::BrokerRegistration(_));
    cluster.hold =
        Some(Box::new(move |message| matches!(&message.input, Input::Request(it) if is_registration(it))));
    cluster.boot(3);
    cluster.kill(3);
    let first_free = cluster.connect(1);
    cluster.hold = Some(Box::new(
        move |message| matches!(&message.input, Input::Request(it) if is_registration(it) && it.connection < first_free),
    ));
    cluster.restart(3);
    cluster.until_isr(&[1, 2, 3]);
    cluster.isolate(3);
    cluster.until_isr(&[1, 2]);
    cluster.hold = None;
    cluster.cuts.clear();
    cluster.until_isr(&[1, 2, 3]);
    assert_eq!(cluster.machine(3).log.iter().filter(|line| line.starts_with("registered with")).count(), 2);
}

#[test]
fn a_broker_that_cannot_register_exits_with_the_reason() {
    let mut cluster = Cluster::start(&[("initial.broker.registration.timeout.ms", "2000")]);
    cluster.kill(CONTROLLER);
    cluster.kill(1);
    cluster.boot(1);
    cluster.until("it exits", |cluster| cluster.machine(1).exit.is_some());
    assert!(cluster.machine(1).exit.take().unwrap().unwrap_err().contains("could not register"));
}
