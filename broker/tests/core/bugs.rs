use highwater_broker::BUGS;

use crate::client::{ALL, Settings};
use crate::cluster::Cluster;

/// With no follower holding a record: whether it is acknowledged, readable and below the high watermark.
fn symptoms(settings: Settings) -> (bool, bool, bool) {
    let mut cluster = Cluster::with_topic(settings, &[]);
    cluster.cut(1, &[2, 3]);
    let write = cluster.start_produce(1, ALL, "a");
    cluster.run(100);
    (cluster.answers.contains_key(&write), !cluster.consume(1).is_empty(), cluster.high_watermark(1) == Ok(1))
}

#[test]
fn each_replication_bug_has_its_own_symptoms() {
    assert_eq!(symptoms(&[]), (false, false, false));
    let found: Vec<_> = BUGS
        .iter()
        .filter(|bug| bug.workload == "log")
        .map(|bug| (bug.name, symptoms(&[("highwater.bug", bug.name)])))
        .collect();
    let expected = [
        ("read-past-hw", (false, true, false)),
        ("early-hw", (true, true, true)),
        ("ack-before-replication", (true, false, false)),
    ];
    assert_eq!(found, expected);
}
