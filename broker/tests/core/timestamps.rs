//! Lookups and retention by the timestamps that producers choose.

use highwater_wire::batch::BatchBuilder;

use crate::client::{ALL, batch_of, list_offsets_request, produce_request};
use crate::cluster::Cluster;
use crate::compaction::UNVERIFIED;
use crate::settings::QUICK_RETENTION;

const MAX_TIMESTAMP: i64 = -3;

impl Cluster {
    fn write_at(&mut self, acks: i16, timestamp: i64) {
        let answer = self.call(1, 7, produce_request(acks, batch_of(BatchBuilder::new(timestamp), "a")));
        assert_eq!(answer.responses[0].partition_responses[0].error_code, 0);
    }

    fn look_up(&mut self, timestamp: i64, isolation_level: i8) -> i64 {
        let request = list_offsets_request(-1, timestamp).with_isolation_level(isolation_level);
        self.call(1, 7, request).topics[0].partitions[0].offset
    }
}

#[test]
fn a_lookup_gives_the_first_readable_record_at_or_after_the_time() {
    let mut cluster = Cluster::with_topic(&[UNVERIFIED], &[("internal.segment.bytes", "150")]);
    [20, 10, 40, 30, 40].into_iter().for_each(|timestamp| cluster.write_at(ALL, timestamp));
    assert_eq!([0, 10, 21, 30, 41, MAX_TIMESTAMP].map(|time| cluster.look_up(time, 1)), [0, 0, 2, 2, -1, 2]);
    cluster.write_in_transaction(0, "key");
    for time in [41, MAX_TIMESTAMP] {
        assert_eq!([0, 1].map(|level| cluster.look_up(time, level)), [5, -1]);
    }
    cluster.end_transaction(false);
    assert_eq!([41, MAX_TIMESTAMP].map(|time| cluster.look_up(time, 1)), [5, 6]);
}

#[test]
fn a_future_timestamp_holds_retention_up_until_it_is_truncated() {
    let mut cluster = Cluster::with_topic(&QUICK_RETENTION, &[("retention.ms", "500")]);
    let now = cluster.now.as_millis() as i64;
    cluster.write_at(ALL, now - 1000);
    cluster.until("the old record goes", |cluster| cluster.earliest(1) == 1);
    cluster.write_at(ALL, now);
    cluster.cut(1, &[2, 3]);
    cluster.write_at(1, now + 60_000);
    cluster.kill(1);
    cluster.until_state(|state| state.leader == 2);
    cluster.boot(1);
    cluster.run(1000);
    assert_eq!((cluster.earliest(1), cluster.earliest(2)), (1, 2));
    cluster.produce(2, ALL, "b").unwrap();
    cluster.cuts.clear();
    cluster.until("broker 1 holds only an empty segment", |cluster| {
        let disk = &cluster.machine(1).disk;
        disk.segments().iter().all(|path| disk.files[path].data.is_empty())
    });
}
