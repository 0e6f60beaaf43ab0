use highwater_wire::ResponseError::{self, *};
use highwater_wire::batch::batches;
use highwater_wire::protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use highwater_wire::protocol::messages::fetch_request::FetchPartition;
use highwater_wire::protocol::messages::*;

use crate::client::{ALL, Settings, checked, fetch_request, produce_request};
use crate::cluster::{CONTROLLER, Cluster};

/// With no replicas, it cancels.
pub fn reassign_request(topic: &'static str, replicas: Option<&[i32]>) -> AlterPartitionReassignmentsRequest {
    let replicas = replicas.map(|ids| ids.iter().copied().map(BrokerId).collect());
    let partitions = vec![ReassignablePartition::default().with_replicas(replicas)];
    let topic = ReassignableTopic::default().with_name(TopicName(topic.into())).with_partitions(partitions);
    AlterPartitionReassignmentsRequest::default().with_topics(vec![topic])
}

impl Cluster {
    /// The topic has one record, and is on brokers 1 and 2.
    pub fn with_spare_broker(node_settings: Settings, topic_settings: Settings) -> Self {
        let mut cluster = Self::with_topic(node_settings, topic_settings);
        cluster.reassign(&[1, 2]).unwrap();
        cluster.produce(1, ALL, "a").unwrap();
        cluster
    }

    pub fn reassign(&mut self, replicas: &[i32]) -> Result<(), ResponseError> {
        self.alter_reassignment(reassign_request("t", Some(replicas)))
    }

    fn cancel(&mut self) -> Result<(), ResponseError> {
        self.alter_reassignment(reassign_request("t", None))
    }

    fn alter_reassignment(
        &mut self,
        request: AlterPartitionReassignmentsRequest,
    ) -> Result<(), ResponseError> {
        let answer = self.call(CONTROLLER, 1, request);
        self.run(10);
        checked(answer.responses[0].partitions[0].error_code, ())
    }

    /// The replicas, those that are being added, and those that are being removed.
    fn listed(&mut self) -> Option<[Vec<i32>; 3]> {
        let request = ListPartitionReassignmentsRequest::default().with_topics(None);
        let listed = self.call(2, 0, request).topics.pop()?.partitions.remove(0);
        let lists = [listed.replicas, listed.adding_replicas, listed.removing_replicas];
        Some(lists.map(|ids| ids.iter().map(|id| id.0).collect()))
    }
}

#[test]
fn a_leader_that_is_moved_away_hands_over_once_the_new_replica_has_caught_up() {
    let mut cluster = Cluster::with_spare_broker(&[], &[]);
    let epoch = cluster.state().leader_epoch;
    cluster.cut(3, &[1]);
    cluster.reassign(&[3, 2]).unwrap();
    assert_eq!(cluster.produce(1, ALL, "b"), Ok(1));
    assert_eq!(cluster.listed(), Some([vec![3, 2, 1], vec![3], vec![1]]));
    assert_eq!(cluster.state().leader_epoch, epoch);
    cluster.cuts.clear();
    let state = cluster.until_isr(&[2, 3]);
    assert_eq!((state.replicas, state.leader, state.leader_epoch), (vec![3, 2], 3, epoch + 1));
    assert_eq!((cluster.listed(), cluster.has_log(1)), (None, false));
    assert_eq!(cluster.produce(1, ALL, "c"), Err(NotLeaderOrFollower));
    assert_eq!(cluster.produce(3, ALL, "c"), Ok(2));
    assert_eq!(cluster.consume(3), ["a", "b", "c"]);
}

#[test]
fn only_removing_a_replica_starts_a_leader_epoch() {
    let mut cluster = Cluster::with_spare_broker(&[], &[]);
    let first = cluster.state().leader_epoch;
    for (target, epochs) in [(&[2, 1][..], 0), (&[2, 1, 3], 0), (&[1, 3], 1), (&[1, 2], 2), (&[1], 3)] {
        cluster.reassign(target).unwrap();
        let state = cluster.until_isr(target);
        assert_eq!((&state.replicas[..], state.leader, state.leader_epoch), (target, 1, first + epochs));
        assert_eq!((state.is_reassigning(), state.elr), (false, vec![]));
        cluster.produce(1, ALL, "b").unwrap();
    }
}

#[test]
fn a_running_reassignment_is_cancelled_or_replaced() {
    let mut cluster = Cluster::with_spare_broker(&[], &[]);
    cluster.cut(3, &[1]);
    cluster.reassign(&[3, 2]).unwrap();
    assert!(cluster.has_log(3));
    assert_eq!((cluster.cancel(), cluster.cancel()), (Ok(()), Err(NoReassignmentInProgress)));
    assert_eq!((cluster.state().replicas, cluster.has_log(3)), (vec![2, 1], false));
    cluster.reassign(&[3, 2]).unwrap();
    cluster.reassign(&[1, 3]).unwrap();
    assert_eq!(cluster.listed(), Some([vec![1, 3, 2], vec![3], vec![2]]));
    cluster.reassign(&[1, 2]).unwrap();
    assert_eq!((cluster.state().replicas, cluster.listed()), (vec![1, 2], None));
}

#[test]
fn a_bad_reassignment_is_refused() {
    let mut cluster = Cluster::with_spare_broker(&[], &[]);
    for target in [&[][..], &[1, 1], &[1, 4]] {
        assert_eq!(cluster.reassign(target), Err(InvalidReplicaAssignment));
    }
    assert_eq!(cluster.alter_reassignment(reassign_request("u", Some(&[1]))), Err(UnknownTopicOrPartition));
    let resizing = reassign_request("t", Some(&[1])).with_allow_replication_factor_change(false);
    assert_eq!(cluster.alter_reassignment(resizing), Err(InvalidReplicationFactor));
}

#[test]
fn a_cancellation_never_leaves_the_partition_to_a_replica_that_is_behind() {
    let mut cluster = Cluster::with_spare_broker(&[], &[]);
    cluster.kill(2);
    cluster.until_isr(&[1]);
    cluster.reassign(&[2, 3]).unwrap();
    cluster.until_isr(&[1, 3]);
    cluster.kill(1);
    cluster.until_isr(&[3]);
    assert_eq!(cluster.cancel(), Err(InvalidReplicaAssignment));
    cluster.restart(1);
    cluster.until_isr(&[1, 3]);
    cluster.cancel().unwrap();
    let state = cluster.state();
    assert_eq!((state.leader, state.isr, state.elr), (1, vec![1], vec![]));
}

#[test]
fn a_broker_that_was_down_removes_the_log_that_it_lost_and_later_starts_empty() {
    let mut cluster = Cluster::with_spare_broker(&[], &[]);
    cluster.kill(2);
    cluster.reassign(&[1, 3]).unwrap();
    cluster.until_isr(&[1, 3]);
    assert!(cluster.has_log(2));
    cluster.restart(2);
    assert!(!cluster.has_log(2));
    cluster.cut(2, &[1]);
    cluster.reassign(&[1, 2]).unwrap();
    assert_eq!(cluster.log_end(2), 0);
    cluster.cuts.clear();
    cluster.until_isr(&[1, 2]);
    assert_eq!(cluster.log_end(2), 1);
}

#[test]
fn a_new_replica_copies_a_log_that_was_trimmed_and_compacted() {
    let timers = [
        ("log.initial.task.delay.ms", "0"),
        ("log.retention.check.interval.ms", "50"),
        ("log.cleaner.backoff.ms", "50"),
    ];
    let limits =
        [("internal.segment.bytes", "200"), ("cleanup.policy", "compact,delete"), ("retention.ms", "2000")];
    let mut cluster = Cluster::with_topic(&timers, &limits);
    cluster.reassign(&[1, 2]).unwrap();
    for pause in [2500, 200] {
        for key in b"abababcb" {
            let mut batch = cluster.builder();
            batch.push(Some(&[*key]), Some(b"value"));
            cluster.call(1, 7, produce_request(ALL, batch.finish().into_bytes()));
        }
        cluster.run(pause);
    }
    let offsets = |cluster: &mut Cluster, id| {
        let request = fetch_request(FetchPartition::default().with_fetch_offset(cluster.earliest(id)));
        let all = batches(cluster.fetch(id, 11, request).records.unwrap()).flatten();
        Vec::from_iter(all.flat_map(|batch| batch.records().unwrap()).map(|record| record.unwrap().offset))
    };
    assert_eq!(offsets(&mut cluster, 1), [12, 13, 14, 15]);
    cluster.reassign(&[3]).unwrap();
    cluster.until_isr(&[3]);
    cluster.kill(3);
    cluster.restart(3);
    assert_eq!((cluster.earliest(3), offsets(&mut cluster, 3)), (8, vec![12, 13, 14, 15]));
}

#[test]
fn an_unregistered_broker_leaves_the_isr_and_takes_no_replica() {
    let mut cluster = Cluster::with_topic(&[], &[]);
    cluster.kill(1);
    for expected in [0, BrokerIdNotRegistered.code()] {
        let request = UnregisterBrokerRequest::default().with_broker_id(1.into());
        assert_eq!(cluster.call(2, 0, request).error_code, expected);
    }
    assert_eq!((cluster.state().leader, cluster.state().isr), (2, vec![2, 3]));
    assert_eq!(cluster.reassign(&[1, 2]), Err(InvalidReplicaAssignment));
    cluster.run(1000);
    assert_eq!(cluster.produce(2, ALL, "a"), Ok(0));
    cluster.restart(1);
    cluster.until_isr(&[1, 2, 3]);
}
