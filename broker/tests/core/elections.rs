use highwater_wire::ResponseError::*;
use highwater_wire::kraft::RecoveryState;
use highwater_wire::protocol::messages::ElectLeadersRequest;
use highwater_wire::protocol::messages::elect_leaders_request::TopicPartitions;

use crate::client::{ALL, Settings, checked, topic};
use crate::cluster::{BROKERS, CONTROLLER, Cluster};

fn elect(
    cluster: &mut Cluster,
    through: i32,
    election_type: i8,
) -> Result<(), highwater_wire::ResponseError> {
    let partitions = vec![TopicPartitions::default().with_topic(topic()).with_partitions(vec![0])];
    let request = ElectLeadersRequest::default()
        .with_election_type(election_type)
        .with_topic_partitions(Some(partitions));
    checked(cluster.call(through, 2, request).replica_election_results[0].partition_result[0].error_code, ())
}

/// Broker 3 has "a". Brokers 1 and 2 also have "b", and 1 is the last in the ISR.
fn shrink_to_the_leader(node_settings: Settings, topic_settings: Settings) -> Cluster {
    let mut cluster = Cluster::with_topic(node_settings, topic_settings);
    cluster.produce(1, ALL, "a").unwrap();
    cluster.isolate(3);
    cluster.produce(1, ALL, "b").unwrap();
    cluster.isolate(2);
    cluster.until_isr(&[1]);
    cluster
}

#[test]
fn a_restarted_broker_waits_for_its_old_session_and_leaves_the_isr_first() {
    let mut cluster = Cluster::with_topic(&[("highwater.elr", "false")], &[]);
    cluster.produce(1, ALL, "a").unwrap();
    cluster.cut_power(1);
    cluster.restart(1);
    assert!(
        cluster
            .machine(1)
            .has_logged(&format!("registration refused, will retry: {DuplicateBrokerRegistration}"))
    );
    assert!(cluster.machine(CONTROLLER).has_logged("fenced broker 1"));
    assert!(!cluster.machine(1).has_logged("t-0: leader in"));
    assert_eq!(cluster.until_isr(&[1, 2, 3]).leader, 2);
    assert_eq!(cluster.consume(2), ["a"]);
    assert_eq!(elect(&mut cluster, 3, 0), Ok(()));
    assert_eq!(elect(&mut cluster, 3, 0), Err(ElectionNotNeeded));
    assert_eq!(cluster.state().leader, 1);
}

#[test]
fn without_the_elr_the_last_replica_standing_leads_whatever_it_lost() {
    let mut cluster = shrink_to_the_leader(&[("highwater.elr", "false")], &[]);
    cluster.cut_power(1);
    let offline = cluster.until_state(|state| state.leader == -1);
    assert_eq!((offline.isr, offline.elr, offline.last_known_elr), (vec![1], vec![], vec![]));
    cluster.restart(1);
    cluster.cuts.clear();
    let state = cluster.until_isr(&[1, 2, 3]);
    assert_eq!((state.leader, BROKERS.map(|id| cluster.log_end(id))), (1, [0, 0, 0]));
}

#[test]
fn with_the_elr_the_partition_waits_for_a_replica_that_lost_nothing() {
    let mut cluster = shrink_to_the_leader(&[], &[]);
    assert_eq!(cluster.state().elr, [2]);
    cluster.cut_power(1);
    assert_eq!(cluster.until_state(|state| state.leader == -1).elr, [1, 2]);
    cluster.restart(1);
    let offline = cluster.state();
    assert_eq!(
        (offline.leader, offline.isr, offline.elr, offline.last_known_elr),
        (-1, vec![], vec![2], vec![1])
    );
    cluster.cuts.clear();
    let state = cluster.until_isr(&[1, 2, 3]);
    assert_eq!((state.leader, state.elr, state.last_known_elr), (2, vec![], vec![]));
    assert_eq!(cluster.consume(2), ["a", "b"]);
}

#[test]
fn an_emptied_elr_falls_back_to_the_last_known_leader() {
    let mut cluster = Cluster::with_topic(&[], &[]);
    for (killed, isr) in [(3, &[1, 2][..]), (2, &[1]), (1, &[])] {
        cluster.kill(killed);
        cluster.until_isr(isr);
    }
    cluster.restart(2);
    assert_eq!(cluster.state().leader, -1);
    cluster.cut(1, &[2, 3]);
    cluster.restart(1);
    let state = cluster.state();
    assert_eq!((state.leader, state.isr, state.recovery), (1, vec![1], RecoveryState::Recovering));
    cluster.until_logged(CONTROLLER, "t-0: elected broker 1 uncleanly");
    cluster.cuts.clear();
    assert_eq!(cluster.until_isr(&[1, 2]).recovery, RecoveryState::Recovered);
}

#[test]
fn a_clean_shutdown_keeps_a_broker_in_the_elr() {
    let mut cluster = shrink_to_the_leader(&[], &[]);
    cluster.stop(1);
    cluster.cut_power(1);
    cluster.restart(1);
    let state = cluster.state();
    assert_eq!((state.leader, state.elr, state.recovery), (1, vec![2], RecoveryState::Recovered));
    assert_eq!(cluster.consume(1), ["a", "b"]);
}

#[test]
fn a_controlled_shutdown_hands_over_before_the_broker_stops() {
    let mut cluster = Cluster::with_topic(&[], &[]);
    cluster.stop(1);
    assert!(cluster.machine(2).has_logged("t-0: leader in"));
    assert!(cluster.machine(CONTROLLER).has_logged("fenced broker 1"));
    assert_eq!(cluster.produce(2, ALL, "a"), Ok(0));
}

#[test]
fn an_unclean_election_needs_the_setting_or_a_request() {
    for (setting, is_automatic) in [("true", true), ("false", false)] {
        let mut cluster = shrink_to_the_leader(&[], &[("unclean.leader.election.enable", setting)]);
        cluster.kill(1);
        cluster.until_state(|state| state.leader == -1);
        cluster.machine(CONTROLLER).log.clear();
        cluster.cuts.remove(&(3, CONTROLLER));
        cluster.cuts.remove(&(CONTROLLER, 3));
        cluster.until_logged(CONTROLLER, "unfenced broker 3");
        assert_eq!(elect(&mut cluster, 3, 1), if is_automatic { Err(ElectionNotNeeded) } else { Ok(()) });
        let state = cluster.state();
        assert_eq!((state.leader, state.elr, state.recovery), (3, vec![], RecoveryState::Recovering));
        cluster.cuts.clear();
        cluster.until_isr(&[2, 3]);
        assert_eq!(cluster.consume(3), ["a"]);
    }
}
