//! Clients that stay open while brokers, partitions, topics and members come and go.

use highwater_history::{NodeId, Partition};
use highwater_interfaces::{ConsumerReport, Member, NodePlan, ProcessRoles, Topics, TxnCall};
use highwater_wire::Call;
use highwater_wire::protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use highwater_wire::protocol::messages::create_partitions_request::CreatePartitionsTopic;
use highwater_wire::protocol::messages::*;

use crate::lab::{CONTROLLER, Lab, Reader, SECOND, TOPIC, Writer, at, client_settings, on_seeds, topics};

const MEMBER: &[(&str, &str)] =
    &[("group.id", "g"), ("heartbeat.interval.ms", "200"), ("session.timeout.ms", "6000")];

impl Lab {
    async fn order<C: Call>(&self, version: i16, request: C) -> C::Response {
        self.world.wire.ask(CONTROLLER, version, request, 5 * SECOND).await.unwrap()
    }

    async fn move_to(&self, node: NodeId) {
        let partitions = vec![ReassignablePartition::default().with_replicas(Some(vec![node.into()]))];
        let topic =
            ReassignableTopic::default().with_name(TopicName(TOPIC.into())).with_partitions(partitions);
        self.order(0, AlterPartitionReassignmentsRequest::default().with_topics(vec![topic])).await;
        self.until_partition(node, |leader, isr| (leader, isr) == (node, 1)).await;
    }

    async fn delete_topic(&self) {
        self.order(5, DeleteTopicsRequest::default().with_topic_names(vec![TopicName(TOPIC.into())])).await;
        self.until_metadata(1, |it| it.topics.iter().all(|topic| topic.is_internal)).await;
    }

    fn member(&self, topics: &Topics, own: &[(&str, &str)]) -> Box<dyn Member> {
        self.world.clients.member(topics, &client_settings(&[MEMBER, own].concat())).unwrap()
    }
}

async fn next_record(member: &mut dyn Member) -> Partition {
    loop {
        for report in member.poll(SECOND).await {
            if let ConsumerReport::Record(record) = report {
                return record.partition;
            }
        }
    }
}

#[test]
fn clients_outlive_every_broker_that_they_began_with() {
    on_seeds(&[], async |lab| {
        let (cluster, mut writer, mut reader) = (&lab.world.cluster, lab.producer(&[]), lab.consumer(&[]));
        writer.write(0..3).await;
        cluster.add_node(NodePlan::new(4, ProcessRoles::Broker)).await.unwrap();
        lab.until_metadata(4, |metadata| metadata.brokers.len() == 4).await;
        lab.move_to(4).await;
        for node in 1..=3 {
            cluster.remove_node(node).await.unwrap();
        }
        writer.write(3..6).await;
        lab.producer(&[("enable.idempotence", "true")]).write(6..9).await;
        assert_eq!(reader.read(9).await, at(0, 0..9));
        assert!(cluster.start(1).await.is_err() && cluster.remove_node(4).await.is_err());
        assert!(cluster.add_node(NodePlan::new(1, ProcessRoles::Broker)).await.is_err());
        assert!(cluster.add_node(NodePlan::new(5, ProcessRoles::Controller)).await.is_err());
    });
}

#[test]
fn clients_take_up_an_added_partition() {
    on_seeds(&[], async |lab| {
        let (mut topics, clients) = (topics(), &lab.world.clients);
        let (producer, reports) = clients.producer(&topics, &client_settings(&[])).unwrap();
        let mut writer = Writer { producer, reports, errors: Vec::new() };
        let mut reader = Reader(clients.consumer(&topics, &client_settings(&[])).unwrap());
        let mut member = lab.member(&topics, &[]);
        writer.write(0..1).await;
        assert_eq!(next_record(&mut *member).await, 0);
        member.commit([(0, 1)].into()).await.unwrap();
        topics.grow("other", 2);
        topics.grow(TOPIC, 1);
        let write = |writer: &Writer| writer.try_send(3, 1, &1_u64.to_be_bytes());
        assert_eq!(write(&writer), Err("Local: Unknown partition".to_owned()));
        let wanted = CreatePartitionsTopic::default().with_name(TopicName(TOPIC.into())).with_count(2);
        lab.order(3, CreatePartitionsRequest::default().with_topics(vec![wanted.with_assignments(None)]))
            .await;
        while write(&writer).is_err() {
            lab.world.clock.sleep(SECOND / 10).await;
        }
        assert_eq!(next_record(&mut *member).await, 3);
        assert_eq!(reader.read(2).await, [(0, 0), (0, 1)]);
    });
}

#[test]
fn clients_go_on_in_a_recreated_topic() {
    on_seeds(&[], async |lab| {
        let (mut writer, mut reader) = (lab.producer(&[]), lab.consumer(&[]));
        lab.move_to(2).await;
        writer.write(0..5).await;
        reader.read(5).await;
        lab.delete_topic().await;
        lab.world.clock.sleep(5 * SECOND).await;
        lab.create_topic().await;
        writer.write(5..7).await;
        assert_eq!(reader.read(2).await, at(0, 5..7));
    });
}

#[test]
fn a_transaction_ends_although_its_topic_was_deleted() {
    on_seeds(&[], async |lab| {
        let mut writer = lab.producer(&[("transactional.id", "t")]);
        for call in [TxnCall::Init, TxnCall::Begin] {
            writer.producer.transact(call, 30 * SECOND).await.unwrap();
        }
        writer.write(0..1).await;
        lab.delete_topic().await;
        // A new epoch is given only once the transaction has ended.
        for call in [TxnCall::Commit, TxnCall::Init] {
            writer.producer.transact(call, 30 * SECOND).await.unwrap();
        }
    });
}

#[test]
fn a_static_members_new_process_takes_its_partitions_and_fences_the_old_one() {
    on_seeds(&[], async |lab| {
        let open = || lab.member(&topics(), &[("group.instance.id", "one")]);
        lab.producer(&[]).write(0..1).await;
        let mut first = open();
        next_record(&mut *first).await;
        let mut second = open();
        next_record(&mut *second).await;
        let is_fenced =
            |report: &ConsumerReport| matches!(report, ConsumerReport::Error(it) if it.contains("fenced"));
        while !first.poll(SECOND).await.iter().any(is_fenced) {}
        assert!(first.commit([(0, 1)].into()).await.is_err());
        second.commit([(0, 1)].into()).await.unwrap();
    });
}
