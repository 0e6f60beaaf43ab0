//! With every append synced, no mix of faults may lose or change a committed record.

use std::collections::BTreeMap;

use highwater_wire::Response;
use highwater_wire::protocol::messages::fetch_request::FetchPartition;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::client::{ALL, fetch_request, values};
use crate::cluster::{BROKERS, CONTROLLER, Cluster};

const NODES: [i32; 4] = [1, 2, 3, CONTROLLER];
const SEEDS: u64 = 6;

fn apply_fault(cluster: &mut Cluster, random: &mut ChaCha8Rng) {
    let [node, peer] = [(); 2].map(|()| NODES[random.random_range(0..NODES.len())]);
    match random.random_range(0..9) {
        0 => cluster.kill(node),
        1 => {
            cluster.kill(node);
            cluster.machine(node).disk.lose_power(|unsynced| random.random_range(0..=unsynced));
        }
        2 => cluster.isolate(node),
        3 if node != peer => drop(cluster.cuts.insert((node, peer))),
        4 => cluster.machine(node).is_disk_stalled = true,
        _ => heal(cluster),
    }
}

fn heal(cluster: &mut Cluster) {
    cluster.cuts.clear();
    for id in NODES {
        assert_eq!(cluster.machine(id).exit, None);
        cluster.machine(id).is_disk_stalled = false;
        if cluster.machine(id).node.is_none() {
            cluster.boot(id);
        }
    }
}

/// Returns how many writes were acknowledged under acks=all.
fn run(seed: u64) -> usize {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let elr = ("highwater.elr", if seed.is_multiple_of(2) { "true" } else { "false" });
    let mut cluster =
        Cluster::with_topic(&[elr], &[("flush.messages", "1"), ("internal.segment.bytes", "1000")]);
    let (mut writes, mut reads) = (BTreeMap::new(), Vec::new());
    for round in 0..25 {
        apply_fault(&mut cluster, &mut random);
        for turn in 0..random.random_range(1..15) {
            for broker in BROKERS {
                let (value, acks) =
                    (format!("{round}.{turn}.{broker}"), if random.random() { ALL } else { 1 });
                let connection = cluster.start_produce(broker, acks, &value);
                writes.extend((acks == ALL).then_some((connection, value)));
            }
            cluster.run(random.random_range(1..150));
        }
        reads
            .extend(BROKERS.map(|broker| cluster.send(broker, 11, fetch_request(FetchPartition::default()))));
    }
    heal(&mut cluster);
    cluster.run(3000);
    let leader = cluster.until_isr(&BROKERS).leader;
    let log = cluster.consume(leader);
    cluster.until("the replicas agree", |cluster| BROKERS.iter().all(|id| cluster.consume(*id) == log));
    for read in reads {
        if let Some(Response::Fetch(mut response)) = cluster.answer(read) {
            let seen = values(response.responses.remove(0).partitions.remove(0).records);
            assert!(log.starts_with(&seen), "seed {seed}: a consumer saw records that did not last");
        }
    }
    let acknowledged = writes
        .into_iter()
        .filter_map(|(connection, value)| Some((cluster.produced(connection).ok()?, value)));
    acknowledged.inspect(|(offset, value)| assert_eq!(log[*offset as usize], value, "seed {seed}")).count()
}

#[test]
fn committed_records_survive() {
    assert!((0..SEEDS).map(run).sum::<usize>() > 100, "too few writes succeeded to prove anything");
}
