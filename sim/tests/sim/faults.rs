use std::cell::Cell;

use futures::future::join;
use highwater_history::{Discard, ProtocolStep};
use highwater_interfaces::{Listener, Party, WireError};
use highwater_sim::Simulation;

use crate::lab::{CONTROLLER, Lab, SECOND, at, on_seeds, plan};

#[test]
fn a_killed_node_resets_and_refuses_connections_until_it_starts() {
    on_seeds(&[], async |lab| {
        let (in_flight, killed) = join(lab.metadata(2), lab.world.cluster.kill(2)).await;
        killed.unwrap();
        assert_eq!(in_flight, Err(WireError::Disconnected("connection reset".to_owned())));
        assert_eq!(lab.metadata(2).await, Err(WireError::Disconnected("connection refused".to_owned())));
        lab.until_partition(1, |_, isr| isr == 2).await;
        lab.world.cluster.start(2).await.unwrap();
        lab.until_partition(2, |_, isr| isr == 3).await;
    });
}

#[test]
fn a_kill_keeps_the_page_cache() {
    on_seeds(&[], async |lab| {
        lab.producer(&[]).write(0..20).await;
        for node in 1..=3 {
            lab.world.cluster.kill(node).await.unwrap();
        }
        lab.restart_brokers().await;
        assert_eq!(lab.consumer(&[]).read(20).await, at(0, 0..20));
    });
}

#[test]
fn a_power_loss_takes_what_was_not_synced() {
    for (flush_every, next_offset) in [("1000000", 0), ("1", 20)] {
        on_seeds(&[("log.flush.interval.messages", flush_every)], async |lab| {
            lab.producer(&[]).write(0..20).await;
            let lost = lab.world.cluster.power_loss(vec![1, 2, 3], Discard::All, 7).await.unwrap();
            assert!(next_offset > 0 || lost.iter().all(|bytes| *bytes > 20 * 8), "{lost:?}");
            lab.restart_brokers().await;
            assert_eq!(lab.producer(&[]).write(20..21).await[0].offset, Some(next_offset));
        });
    }
}

#[test]
fn a_power_loss_is_silent_until_the_machine_is_back() {
    on_seeds(&[], async |lab| {
        let (cluster, clock) = (&lab.world.cluster, &lab.world.clock);
        let began = clock.now();
        let outage = async {
            cluster.power_loss(vec![2], Discard::All, 7).await.unwrap();
            clock.sleep(SECOND / 2).await;
            cluster.start(2).await.unwrap();
        };
        let ((answer, heard), ()) = join(async { (lab.metadata(2).await, clock.now()) }, outage).await;
        assert_eq!(answer, Err(WireError::Disconnected("connection reset".to_owned())));
        assert!(heard > began + SECOND / 2);
    });
}

#[test]
fn a_paused_node_does_nothing_and_then_answers_what_waited() {
    on_seeds(&[], async |lab| {
        let (cluster, clock) = (&lab.world.cluster, &lab.world.clock);
        cluster.pause(2).await.unwrap();
        assert_eq!(lab.metadata(2).await, Err(WireError::TimedOut));
        // Its heartbeats have stopped too.
        lab.until_partition(1, |_, isr| isr == 2).await;
        let resume = async {
            clock.sleep(SECOND / 2).await;
            cluster.resume(2).await.unwrap();
        };
        assert!(join(lab.metadata(2), resume).await.0.is_ok());
        lab.until_partition(2, |_, isr| isr == 3).await;
    });
}

#[test]
fn a_block_stops_one_direction_of_one_listener_until_every_overlapping_block_ends() {
    on_seeds(&[], async |lab| {
        let cluster = &lab.world.cluster;
        let unrelated = lab.block(Party::Clients, Party::Node(2), Listener::Replication);
        let blocks = [(); 2].map(|()| lab.block(Party::Node(2), Party::Clients, Listener::Client));
        for block in blocks {
            assert_eq!(lab.metadata(2).await, Err(WireError::TimedOut));
            assert!(cluster.traffic().blocked(block) > 0);
            cluster.traffic().unblock(block).unwrap();
        }
        assert_eq!(cluster.traffic().blocked(unrelated), 0);
        cluster.traffic().unblock(unrelated).unwrap();
        assert!(lab.metadata(2).await.is_ok());
        assert!(cluster.traffic().unblock(unrelated).is_err());
    });
}

#[test]
fn a_held_request_arrives_after_its_sender_gave_up() {
    on_seeds(&[], async |lab| {
        let mut writer = lab.producer(&[("message.timeout.ms", "1000")]);
        writer.write(0..1).await;
        let block = lab.block(Party::Clients, Party::Node(1), Listener::Client);
        writer.send(1..2);
        assert_eq!(writer.deliveries(1).await[0].error.as_deref(), Some("Local: Message timed out"));
        drop(writer);
        lab.world.cluster.traffic().unblock(block).unwrap();
        assert_eq!(lab.consumer(&[]).read(2).await, at(0, 0..2));
    });
}

#[test]
fn a_plan_can_stop_an_isr_change_in_flight() {
    let patient = [("broker.session.timeout.ms", "30000")];
    on_seeds(&patient, async |lab| {
        lab.cut_off_followers();
        lab.producer(&[("acks", "1")]).write(0..1).await;
        lab.world.journal.until(|view| view.last_steps.contains_key(&ProtocolStep::IsrProposed)).await;
        let block = lab.block(Party::Node(1), Party::Node(CONTROLLER), Listener::Controller);
        lab.world.clock.sleep(SECOND).await;
        assert_eq!(lab.metadata(2).await.unwrap().topics[0].partitions[0].isr_nodes.len(), 3);
        lab.world.cluster.traffic().unblock(block).unwrap();
        lab.until_partition(2, |_, isr| isr < 3).await;
    });
}

#[test]
fn a_broker_that_cannot_register_exits() {
    let sim = Simulation::new(&plan(&[("initial.broker.registration.timeout.ms", "2000")]), 1).unwrap();
    let cluster = sim.cluster();
    sim.block_on(cluster.kill(CONTROLLER)).unwrap();
    sim.block_on(sim.clock().sleep(3 * SECOND));
    let exits = cluster.take_exits();
    assert_eq!(exits.len(), 3);
    assert!(
        exits.iter().all(|exit| exit.registration_timeout && exit.log.contains("   2.000000 ")),
        "{exits:?}"
    );
    assert_eq!(cluster.take_exits(), []);
    sim.block_on(cluster.start(1)).unwrap();
}

#[test]
fn a_fault_that_cannot_apply_is_an_error() {
    let sim = Simulation::new(&plan(&[]), 1).unwrap();
    let cluster = sim.cluster();
    assert_eq!(sim.block_on(cluster.kill(9)).unwrap_err().to_string(), "there is no node 9");
    assert!(sim.block_on(cluster.power_loss(vec![1, 9], Discard::All, 0)).is_err());
    assert_eq!(sim.block_on(cluster.start(1)).unwrap_err().to_string(), "node 1 is already running");
    sim.block_on(cluster.kill(1)).unwrap();
    assert_eq!(sim.block_on(cluster.pause(1)).unwrap_err().to_string(), "node 1 is not running");
}

#[test]
fn connections_break_by_chance_only_while_a_fault_is_in_force() {
    let failures = async |lab: &Lab| {
        let mut failures = 0;
        for _ in 0..1000 {
            failures += u32::from(lab.metadata(1).await.is_err());
        }
        failures
    };
    let under_fault = Cell::new(0);
    on_seeds(&[], async |lab| {
        assert_eq!(failures(lab).await, 0);
        lab.block(Party::Clients, Party::Node(3), Listener::Client);
        under_fault.set(under_fault.get() + failures(lab).await);
    });
    assert!(under_fault.get() > 0);
}
