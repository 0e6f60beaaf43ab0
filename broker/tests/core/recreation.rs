use highwater_wire::ResponseError::UnknownTopicId;
use highwater_wire::protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use highwater_wire::protocol::messages::fetch_request::FetchPartition;
use highwater_wire::protocol::messages::*;

use crate::client::{ALL, creatable, fetch_request, topic, values};
use crate::cluster::{BROKERS, CONTROLLER, Cluster};

impl Cluster {
    pub fn recreate(&mut self) {
        let deletion = DeleteTopicsRequest::default().with_topic_names(vec![topic()]);
        assert_eq!(self.call(CONTROLLER, 5, deletion).responses[0].error_code, 0);
        let creation = CreateTopicsRequest::default().with_topics(vec![creatable(&[])]);
        assert_eq!(self.call(CONTROLLER, 5, creation).topics[0].error_code, 0);
        self.run(20);
    }

    /// A fetch of whichever topic has the name now.
    fn fetch_request_by_id(&mut self) -> FetchRequest {
        let mut request = fetch_request(FetchPartition::default());
        request.topics[0].topic_id =
            self.call(1, 12, MetadataRequest::default().with_topics(None)).topics[0].topic_id;
        request
    }
}

#[test]
fn a_recreated_topic_starts_empty_even_on_a_broker_that_was_away() {
    for is_killed in [true, false] {
        let mut cluster = Cluster::with_topic(&[], &[]);
        cluster.produce(1, ALL, "old").unwrap();
        let for_old = cluster.fetch_request_by_id();
        if is_killed {
            cluster.kill(3)
        } else {
            cluster.isolate(3)
        }
        cluster.until_isr(&[1, 2]);
        cluster.recreate();
        assert_eq!(cluster.produce(1, ALL, "new"), Ok(0));
        if is_killed {
            cluster.restart(3)
        } else {
            cluster.cuts.clear()
        }
        cluster.until_isr(&BROKERS);
        cluster.run(200);
        let for_new = cluster.fetch_request_by_id();
        assert_eq!(values(cluster.fetch(3, 13, for_new).records), ["new"]);
        assert_eq!(cluster.fetch(3, 13, for_old).error_code, UnknownTopicId.code());
    }
}

#[test]
fn a_successor_does_not_inherit_checkpointed_offsets() {
    let mut cluster = Cluster::with_topic(&[], &[]);
    cluster.produce(1, ALL, "old").unwrap();
    let partitions = vec![DeleteRecordsPartition::default().with_offset(1)];
    let wanted = DeleteRecordsTopic::default().with_name(topic()).with_partitions(partitions);
    cluster.call(1, 2, DeleteRecordsRequest::default().with_topics(vec![wanted]));
    cluster.until("the start is checkpointed", |cluster| {
        cluster.machine(1).disk.files.contains_key("log-start-offset-checkpoint")
    });
    cluster.recreate();
    cluster.produce(1, ALL, "new").unwrap();
    cluster.kill(1);
    cluster.restart(1);
    assert_eq!(cluster.earliest(1), 0);
}

#[test]
fn a_log_is_neither_acknowledged_nor_kept_before_its_topic_id_is_on_disk() {
    let mut cluster = Cluster::start(&[]);
    cluster.machine(1).is_disk_stalled = true;
    cluster.create(creatable(&[])).unwrap();
    let write = cluster.start_produce(1, 1, "old");
    cluster.run(100);
    assert!(!cluster.answers.contains_key(&write) && cluster.machine(1).disk.segments().len() == 1);
    cluster.kill(1);
    cluster.machine(1).is_disk_stalled = false;
    cluster.until_isr(&[2, 3]);
    cluster.recreate();
    cluster.produce(2, ALL, "new").unwrap();
    cluster.restart(1);
    cluster.until_isr(&BROKERS);
    assert_eq!(cluster.consume(1), ["new"]);
}
