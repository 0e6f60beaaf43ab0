//! Compaction of transactions.

use highwater_wire::batch::batches;
use highwater_wire::protocol::messages::fetch_request::FetchPartition;
use highwater_wire::protocol::messages::write_txn_markers_request::{
    WritableTxnMarker, WritableTxnMarkerTopic,
};
use highwater_wire::protocol::messages::*;

use crate::client::{ALL, fetch_request, produce_request, topic};
use crate::cluster::Cluster;

pub const UNVERIFIED: (&str, &str) = ("transaction.partition.verification.enable", "false");

impl Cluster {
    /// A record in producer 7's transaction.
    pub fn write_in_transaction(&mut self, sequence: i32, key: &str) {
        let mut batch = self.builder().producer(7, 0, sequence).transactional();
        batch.push(Some(key.as_bytes()), Some(b"value"));
        let request = produce_request(ALL, batch.finish().into_bytes());
        let answer = self.call(1, 7, request.with_transactional_id(Some(TransactionalId("id".into()))));
        assert_eq!(answer.responses[0].partition_responses[0].error_code, 0);
    }

    pub fn end_transaction(&mut self, commit: bool) {
        let topics =
            vec![WritableTxnMarkerTopic::default().with_name(topic()).with_partition_indexes(vec![0])];
        let marker = WritableTxnMarker::default().with_producer_id(7.into()).with_transaction_result(commit);
        self.call(1, 1, WriteTxnMarkersRequest::default().with_markers(vec![marker.with_topics(topics)]));
    }

    /// The offsets of the records and markers, and those at which aborted transactions start.
    fn kept(&mut self, from: i32) -> (Vec<i64>, Vec<i64>) {
        let answer = self.fetch(from, 11, fetch_request(FetchPartition::default()).with_isolation_level(1));
        let records = batches(answer.records.unwrap()).flatten().flat_map(|batch| batch.records().unwrap());
        let aborted = answer.aborted_transactions.unwrap().into_iter().map(|it| it.first_offset);
        (records.map(|record| record.unwrap().offset).collect(), aborted.collect())
    }
}

#[test]
fn aborted_records_go_first_and_spent_markers_later() {
    let compacted = [
        ("cleanup.policy", "compact"),
        ("internal.segment.bytes", "100"),
        ("min.cleanable.dirty.ratio", "0"),
        ("delete.retention.ms", "2000"),
    ];
    let mut cluster = Cluster::with_topic(&[UNVERIFIED, ("log.cleaner.backoff.ms", "50")], &compacted);
    cluster.reassign(&[1, 2]).unwrap();
    for (sequence, (key, commit)) in (0..).zip([("a", true), ("a", true), ("a", false)]) {
        cluster.write_in_transaction(sequence, key);
        cluster.end_transaction(commit);
    }
    // Enough that the producer's state no longer needs the earlier batches.
    (3..8).for_each(|sequence| cluster.write_in_transaction(sequence, "b"));
    for sequence in [8, 9] {
        cluster.end_transaction(true);
        cluster.run(200);
        cluster.write_in_transaction(sequence, "b");
    }
    cluster.end_transaction(true);
    cluster.run(200);
    assert_eq!(cluster.kept(1), (vec![1, 2, 3, 5, 11, 13, 14, 15], vec![4]));
    cluster.run(2000);
    cluster.kill(2);
    cluster.restart(2);
    cluster.reassign(&[1, 2, 3]).unwrap();
    cluster.until_isr(&[1, 2, 3]);
    cluster.run(200);
    for replica in [1, 2, 3] {
        assert_eq!(cluster.kept(replica), (vec![2, 3, 11, 13, 14, 15], vec![]), "broker {replica}");
    }
}
