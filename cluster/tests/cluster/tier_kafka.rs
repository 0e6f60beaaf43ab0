//! Needs Java and Maven. `HIGHWATER_TEST_KAFKA` picks another target than `kafka:4.1.2`.

use highwater_cluster::{Distribution, ResolvedTarget};
use highwater_history::FaultKind;
use highwater_interfaces::{Cluster, ClusterPlan};

use crate::faults;
use crate::lab::{Lab, assert_refused, block_on, example, plan, resolved, resolved_text};

crate::tests![
    takes_each_fault,
    a_quorum_outlives_one_controller,
    combined_nodes_with_two_log_folders_change_release,
    a_bad_setting_is_reported_from_the_log,
    a_secret_that_the_file_escapes_is_redacted_from_the_log,
    an_unknown_version_is_named,
    the_example_runs_from_a_release_folder,
];

const LATER: &str = "4.4.0";

fn kafka(plan: &ClusterPlan) -> ResolvedTarget {
    resolved(&std::env::var("HIGHWATER_TEST_KAFKA").unwrap_or("kafka:4.1.2".to_owned()), plan).unwrap()
}

fn takes_each_fault() {
    let target = kafka(&plan(&[("min.insync.replicas", "2")]));
    assert_eq!(target.info(false).target.emulated, [FaultKind::Partition, FaultKind::Delay]);
    faults::apply_each(&target, None);
}

fn a_quorum_outlives_one_controller() {
    let target = kafka(&ClusterPlan { controllers: 3, elr: Some(false), ..plan(&[]) });
    block_on(async {
        let lab = Lab::start(&target, None).await.unwrap();
        assert_eq!(lab.cluster.target().controllers, [101, 102, 103]);
        lab.create_topic().await;
        lab.cluster.kill(101).await.unwrap();
        faults::kill(&lab).await;
        lab.cluster.shutdown().await.unwrap();
        assert!(
            lab.read("logs/node-1.log").contains("] INFO [KafkaRaftServer nodeId=1] Kafka Server started")
        );
    });
}

fn combined_nodes_with_two_log_folders_change_release() {
    let upgrade_to = Some(format!("kafka:{LATER}"));
    let plan = ClusterPlan { combined: true, extra_log_dirs: 1, upgrade_to, ..plan(&[]) };
    assert_refused(resolved("bundled", &plan), "needs a kafka: target");
    let target = resolved("kafka:4.1.2", &plan).unwrap();
    block_on(async {
        let lab = Lab::start(&target, None).await.unwrap();
        lab.create_topic().await;
        lab.cluster.set_upgraded(3, true).await.unwrap();
        faults::kill(&lab).await;
        lab.cluster.shutdown().await.unwrap();
        let [upgraded, other] = ["logs/node-3.log", "logs/node-1.log"].map(|path| lab.read(path));
        let later = format!("Kafka version: {LATER}");
        assert!(
            upgraded.contains("Kafka version: 4.1.2") && upgraded.contains(&later) && !other.contains(&later)
        );
        assert!(other.contains("process.roles = [broker, controller]") && other.contains("data/log-2"));
    });
}

fn a_bad_setting_is_reported_from_the_log() {
    let target = kafka(&ClusterPlan { brokers: 1, ..plan(&[("num.io.threads", "many")]) });
    assert_refused(
        block_on(Lab::start(&target, None)),
        "Invalid value many for configuration num.io.threads",
    );
}

fn a_secret_that_the_file_escapes_is_redacted_from_the_log() {
    // Kafka quotes the value of a setting that it refuses.
    let settings = [("store.password", r"back\slash"), ("num.io.threads", r"back\slash")];
    let target = kafka(&ClusterPlan { brokers: 1, ..plan(&settings) });
    assert_refused(
        block_on(Lab::start(&target, None)),
        "Invalid value [redacted] for configuration num.io.threads",
    );
}

fn an_unknown_version_is_named() {
    assert_refused(resolved("kafka:4.1.99", &plan(&[])), "there is no Kafka 4.1.99");
}

fn the_example_runs_from_a_release_folder() {
    let release = Distribution::release("4.1.2", &mut |_| ()).unwrap();
    let jar = std::env::split_paths(release.classpath()).next().unwrap();
    let home = jar.ancestors().nth(2).unwrap().to_str().unwrap();
    let described = resolved(&format!("kafka:{home}"), &plan(&[])).unwrap().info(true).target;
    assert_eq!((described.version.as_deref(), described.elr), (Some("4.1.2"), true));

    let dir = tempfile::tempdir().unwrap();
    let text = example("kafka-combined.toml").replace("{{env.KAFKA_HOME}}", home);
    let target = resolved_text(text, &plan(&[]), dir.path()).unwrap();
    block_on(async {
        let lab = Lab::start(&target, None).await.unwrap();
        assert!(lab.cluster.target().controllers.is_empty());
        lab.create_topic().await;
        lab.write(&[1]).await;
        lab.cluster.shutdown().await.unwrap();
    });
}
