use futures::future::join3;
use highwater_history::Discard;
use highwater_interfaces::{Listener, Party};

use crate::lab::{Lab, SECOND, plan, run};

const RECORDS: u64 = 400;

async fn every_fault(lab: &Lab) {
    let (cluster, clock) = (&lab.world.cluster, &lab.world.clock);
    cluster.pause(1).await.unwrap();
    clock.sleep(SECOND).await;
    cluster.resume(1).await.unwrap();
    let block = lab.block(Party::Node(2), Party::Node(3), Listener::Replication);
    clock.sleep(2 * SECOND).await;
    cluster.kill(3).await.unwrap();
    cluster.power_loss(vec![2], Discard::Torn, 7).await.unwrap();
    clock.sleep(SECOND).await;
    cluster.traffic().unblock(block).unwrap();
    cluster.start(2).await.unwrap();
    cluster.start(3).await.unwrap();
}

/// All that can be seen of a run under faults, with the time of each observation.
fn transcript(seed: u64) -> String {
    let observed = run(&plan(&[("min.insync.replicas", "2")]), seed, async |lab| {
        let clock = &lab.world.clock;
        let (mut writer, mut reader) = (lab.producer(&[("request.timeout.ms", "300")]), lab.consumer(&[]));
        let write = async {
            for value in 0..RECORDS {
                writer.send(value..value + 1);
                clock.sleep(SECOND / 50).await;
            }
            (writer.deliveries(RECORDS as usize).await, clock.now())
        };
        let read = async { (reader.read(RECORDS as usize).await, clock.now()) };
        let (written, read, ()) = join3(write, read, every_fault(lab)).await;
        let mut reported: Vec<_> = written.0.iter().map(|delivery| delivery.value).collect();
        reported.sort_unstable();
        assert!(reported.into_iter().eq(0..RECORDS), "each record has one delivery");
        (written, read, writer.errors, lab.history.take())
    });
    format!("{observed:?}")
}

#[test]
fn one_seed_gives_one_run_and_another_seed_another() {
    for seed in 0..4 {
        let first = transcript(seed);
        assert!(first == transcript(seed), "seed {seed} gave two runs");
        assert!(first != transcript(seed + 4), "seed {seed} made no difference");
    }
}
