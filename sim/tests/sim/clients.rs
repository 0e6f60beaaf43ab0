use futures::StreamExt;
use highwater_history::{Discard, ProtocolStep};
use highwater_interfaces::{Delivery, Listener, Party, ProducerReport};

use crate::lab::{SECOND, at, on_seeds};

#[test]
fn deliveries_name_the_offset_and_the_broker_except_under_acks_0() {
    on_seeds(&[], async |lab| {
        for (value, acks, offset) in [(0, "all", Some(0)), (1, "1", Some(1)), (2, "0", None)] {
            let deliveries = lab.producer(&[("acks", acks)]).write(value..value + 1).await;
            assert_eq!(deliveries, [Delivery { value, offset, broker: Some(1), error: None }]);
        }
        assert_eq!(lab.consumer(&[("check.crcs", "true")]).read(3).await, at(0, 0..3));
    });
}

#[test]
fn a_batch_leaves_when_it_is_full_or_has_lingered() {
    on_seeds(&[], async |lab| {
        let mut writer = lab.producer(&[("linger.ms", "5000"), ("batch.num.messages", "4")]);
        let lingered = lab.world.clock.now() + 5 * SECOND;
        writer.send(0..5);
        writer.deliveries(4).await;
        assert!(lab.world.clock.now() < lingered);
        assert_eq!(writer.deliveries(1).await[0].offset, Some(4));
        assert!(lab.world.clock.now() > lingered);
    });
}

#[test]
fn clients_carry_on_through_a_leader_change() {
    on_seeds(&[], async |lab| {
        let mut writer = lab.producer(&[("batch.num.messages", "5")]);
        let mut reader = lab.consumer(&[("max.partition.fetch.bytes", "1")]);
        writer.write(0..20).await;
        assert_eq!(reader.read(20).await, at(0, 0..20));
        lab.world.cluster.kill(1).await.unwrap();
        lab.until_partition(2, |leader, _| leader > 1).await;
        lab.world.cluster.start(1).await.unwrap();
        let deliveries = writer.write(20..40).await;
        assert!(deliveries.iter().all(|delivery| delivery.broker != Some(1)));
        assert!(writer.errors.contains(&"broker 1: connection reset".to_owned()), "{:?}", writer.errors);
        assert_eq!(reader.read(20).await, at(20, 20..40));
    });
}

#[test]
fn a_lost_response_makes_a_duplicate() {
    on_seeds(&[], async |lab| {
        let (mut writer, mut reader) = (lab.producer(&[]), lab.consumer(&[]));
        writer.write(0..1).await;
        let block = lab.block(Party::Node(1), Party::Clients, Listener::Client);
        writer.send(1..2);
        lab.world.clock.sleep(SECOND / 4).await;
        lab.world.cluster.power_loss(vec![1], Discard::All, 7).await.unwrap();
        lab.world.cluster.traffic().unblock(block).unwrap();
        lab.world.cluster.start(1).await.unwrap();
        assert_eq!(writer.deliveries(1).await[0].offset, Some(2));
        assert_eq!(reader.read(3).await, [(0, 0), (1, 1), (2, 1)]);
    });
}

#[test]
fn a_retry_lands_behind_a_later_request_unless_only_one_is_in_flight() {
    let slow_to_drop_followers = [("replica.lag.time.max.ms", "30000")];
    for (in_flight, expected) in [("5", [0, 1, 0]), ("1", [0, 0, 0])] {
        on_seeds(&slow_to_drop_followers, async |lab| {
            let blocks = lab.cut_off_followers();
            let settings =
                [("max.in.flight", in_flight), ("batch.num.messages", "1"), ("request.timeout.ms", "200")];
            let mut writer = lab.producer(&settings);
            writer.send(0..2);
            lab.world.clock.sleep(3 * SECOND).await;
            blocks.into_iter().for_each(|block| lab.world.cluster.traffic().unblock(block).unwrap());
            writer.deliveries(2).await;
            let values: Vec<_> =
                lab.consumer(&[]).read(3).await.into_iter().map(|(_, value)| value).collect();
            assert_eq!(values, expected);
        });
    }
}

#[test]
fn a_record_times_out_in_flight_or_in_the_queue() {
    on_seeds(&[("broker.session.timeout.ms", "30000")], async |lab| {
        let mut writer = lab.producer(&[("message.timeout.ms", "500")]);
        writer.write(0..1).await;
        lab.world.cluster.pause(1).await.unwrap();
        for value in [1, 2] {
            let deadline = lab.world.clock.now() + SECOND / 2;
            writer.send(value..value + 1);
            let error = Some("Local: Message timed out".to_owned());
            assert_eq!(writer.deliveries(1).await, [Delivery { value, offset: None, broker: None, error }]);
            assert_eq!(lab.world.clock.now(), deadline);
        }
        assert_eq!(writer.errors, ["broker 1: a request timed out"]);
    });
}

#[test]
fn closing_a_producer_reports_every_record_once() {
    on_seeds(&[], async |lab| {
        let mut writer = lab.producer(&[("max.in.flight", "2"), ("batch.num.messages", "1")]);
        writer.write(0..1).await;
        lab.world.cluster.pause(1).await.unwrap();
        writer.send(1..6);
        lab.world.clock.sleep(SECOND / 10).await;
        drop(writer.producer);
        let failed = writer.reports.filter_map(async |report| match report {
            ProducerReport::Delivery(delivery) => delivery.error.and(Some(delivery.value)),
            _ => None,
        });
        assert_eq!(failed.collect::<Vec<_>>().await, [1, 2, 3, 4, 5]);
    });
}

#[test]
fn a_record_that_cannot_be_queued_is_refused() {
    on_seeds(&[], async |lab| {
        let mut writer =
            lab.producer(&[("queue.buffering.max.messages", "1"), ("message.max.bytes", "1000")]);
        writer.write(0..1).await;
        assert_eq!(writer.try_send(1, 1, b""), Err("Local: Unknown partition".to_owned()));
        assert_eq!(writer.try_send(0, 1, &[0; 1001]), Err("Broker: Message size too large".to_owned()));
        writer.send(1..2);
        assert_eq!(writer.try_send(0, 2, b""), Err("Local: Queue full".to_owned()));
    });
}

#[test]
fn a_consumer_goes_back_to_where_the_log_was_cut() {
    on_seeds(&[("unclean.leader.election.enable", "true")], async |lab| {
        let cluster = &lab.world.cluster;
        let (mut writer, mut reader) = (lab.producer(&[]), lab.consumer(&[]));
        writer.write(0..5).await;
        for follower in [2, 3] {
            cluster.kill(follower).await.unwrap();
        }
        writer.write(5..10).await;
        assert_eq!(reader.read(10).await, at(0, 0..10));
        cluster.kill(1).await.unwrap();
        cluster.start(2).await.unwrap();
        lab.until_partition(2, |leader, _| leader == 2).await;
        cluster.start(3).await.unwrap();
        cluster.start(1).await.unwrap();
        writer.write(10..20).await;
        assert_eq!(reader.read(10).await, at(5, 10..20));
        lab.world.journal.until(|view| view.last_steps.contains_key(&ProtocolStep::Truncated)).await;
    });
}

#[test]
fn a_consumer_starts_again_when_its_records_are_all_gone() {
    on_seeds(&[], async |lab| {
        let (mut writer, mut reader) = (lab.producer(&[]), lab.consumer(&[]));
        writer.write(0..10).await;
        reader.read(10).await;
        lab.world.cluster.power_loss(vec![1, 2, 3], Discard::All, 7).await.unwrap();
        lab.restart_brokers().await;
        writer.write(10..13).await;
        assert_eq!(reader.read(3).await, at(0, 10..13));
    });
}
