//! Kubernetes, its operators, Helm's values and the tools that define topics.

use highwater_settings::{Options, Reading};

use crate::reading::*;

fn plainly(names: &str) -> Reading {
    of_fixtures(names, &Options::default())
}

fn fixture_with(name: &str, old: &str, new: &str) -> Result<Reading, String> {
    let text = std::fs::read_to_string(fixture(name)).unwrap();
    assert!(text.contains(old), "{old}");
    of_text(name, &text.replace(old, new))
}

#[test]
fn a_statefulset_takes_its_variables_from_its_configmaps() {
    let reading = plainly("statefulset.yaml");
    assert_settings(&reading, "replication.factor=3@5 min.insync.replicas=2@6");
    assert_warnings(&reading, &[]);
    assert_eq!((version(&reading).as_deref(), &reading.ephemeral), (Some("3.9.1"), &None));
    let quorum = reading.quorum.unwrap();
    assert_eq!((reading.brokers.unwrap().0, quorum.voters, quorum.is_combined), (4, 4, true));
}

#[test]
fn a_pod_keeps_only_what_is_on_a_lasting_volume() {
    for (old, new) in [
        ("/srv/data/log", "/var/log/kafka"),
        ("          volumeMounts: [{name: data, mountPath: /srv/data}]\n", ""),
        ("  volumeClaimTemplates: [{metadata: {name: data}}]", "      volumes: [{name: data, emptyDir: {}}]"),
    ] {
        assert!(fixture_with("statefulset.yaml", old, new).unwrap().ephemeral.is_some(), "{new}");
    }
}

#[test]
fn a_configmap_that_a_broker_needs_must_be_given() {
    let error = fixture_with(
        "statefulset.yaml",
        "{configMapRef: {name: ledger-env}}",
        "{configMapRef: {name: other}}",
    );
    assert!(error.unwrap_err().contains("statefulset.yaml:18: this ConfigMap is not in the given files"));
}

#[test]
fn a_file_in_a_configmap_is_read_with_its_broker_or_alone() {
    let map = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndata:\n  server.properties: |\n    # ours\n    \
               min.insync.replicas=2\n    default.replication.factor=2\n  application.yml: |\n    spring:\n      kafka.producer.acks: 0\n";
    let pod = "---\napiVersion: v1\nkind: Pod\nspec:\n  volumes: [{name: v, configMap: {name: c}}]\n  containers:\n  - image: own/bus\n    \
               args: [kafka-server-start.sh, /etc/server.properties, --override, default.replication.factor=3]";
    assert_settings(
        &of_text("k.yaml", map).unwrap(),
        "replication.factor=2@8 min.insync.replicas=2@7 acks=0@11",
    );
    assert_settings(
        &of_text("k.yaml", &format!("{map}{pod}")).unwrap(),
        "replication.factor=3@19 min.insync.replicas=2@7",
    );
}

#[test]
fn bitnamis_chart_has_sections_and_provisions_one_replica_by_default() {
    let of_topic = |name| of_fixtures("bitnami-values.yaml", &for_topic(name));
    assert_settings(&of_topic("invoices"), "replication.factor=3@16 min.insync.replicas=2@12");
    assert_settings(&of_topic("audit"), "replication.factor=1 flush.messages=1@18");
    assert_eq!(of_topic("audit").brokers.unwrap().0, 4);
    let volatile = fixture_with(
        "bitnami-values.yaml",
        "  replicaCount: 4",
        "  replicaCount: 4\n  persistence: {enabled: false}",
    );
    assert_eq!(volatile.unwrap().ephemeral.as_deref(), Some("bitnami-values.yaml:11"));
    // The chart that has Kafka 4 ignores extraConfig.
    assert!(
        fixture_with("bitnami-values.yaml", "3.8.0", "4.0.0")
            .unwrap_err()
            .contains("yaml:6: min.insync.replicas")
    );
}

#[test]
fn bitnamis_older_chart_has_names_and_defaults_of_its_own() {
    let values = "kafka:\n  replicaCount: 3\n  defaultReplicationFactor: 3\n  offsetsTopicReplicationFactor: 3\n  \
                  extraEnvVars: [{name: KAFKA_CFG_MIN_INSYNC_REPLICAS, value: '2'}]";
    let reading = of_text("values.yaml", values).unwrap();
    assert_settings(
        &reading,
        "replication.factor=3@3 min.insync.replicas=2@5 flush.messages=10000 flush.ms=1000",
    );
    assert!(reading.zookeeper);
}

#[test]
fn confluents_operator_has_defaults_that_follow_its_brokers() {
    assert_settings(
        &plainly("confluent-operator.yaml"),
        "replication.factor=2@17 min.insync.replicas=2 unclean.leader.election.enable=true@18 flush.messages=1@9",
    );
    assert_settings(
        &fixture_with("confluent-operator.yaml", "replicas: 3", "replicas: 2").unwrap(),
        "min.insync.replicas=1",
    );
}

#[test]
fn a_resource_is_known_by_its_api_version() {
    for version in ["apiVersion: kafka.banzaicloud.io/v1alpha1\n", ""] {
        let topic = format!("{version}kind: KafkaTopic\nmetadata: {{name: t}}\nspec: {{partitions: 1}}");
        let error = of_files(
            &[("server.properties", b"node.id=1"), ("t.yaml", topic.as_bytes())],
            &Options::default(),
        );
        assert!(error.unwrap_err().starts_with("t.yaml"), "{version}");
    }
}

#[test]
fn jikkous_configmaps_outweigh_a_topics_own_settings() {
    assert_settings(&plainly("jikkou.yaml"), "replication.factor=3@6 min.insync.replicas=2@13");
    assert!(fixture_with("jikkou.yaml", "[durable]", "[other]").unwrap_err().contains("jikkou.yaml:8"));
}

#[test]
fn topicctl_and_julie_define_topics() {
    let topicctl = "meta: {name: a}\nspec: {partitions: 1, replicationFactor: 3}\n---\nmeta: {name: b}\n\
                    spec: {partitions: 1, replicationFactor: 2, settings: {flush.messages: 1}}";
    let reading = of_files(&[("t.yaml", topicctl.as_bytes())], &for_topic("b")).unwrap();
    assert_settings(&reading, "replication.factor=2@5 flush.messages=1@5");

    let topology = "context: shop\nsource: web\nprojects:\n- name: billing\n  topics:\n  - name: invoices\n    plan: gold\n    \
                    config: {replication.factor: '3', num.partitions: '6'}";
    let plans = "plans:\n  gold: {config: {replication.factor: '5', min.insync.replicas: '2'}}\n  tin: {config: {min.insync.replicas: '1'}}";
    let files = [("topology.yaml", topology.as_bytes()), ("plans.yaml", plans.as_bytes())];
    let reading = of_files(&files, &for_topic("shop.web.billing.invoices")).unwrap();
    assert_settings(&reading, "replication.factor=3@8 min.insync.replicas=2@2");
    assert_warnings(&reading, &[]);
    assert!(of_text("topology.yaml", topology).unwrap_err().contains("topology.yaml:7: this plan"));
}

#[test]
fn a_log_under_tmp_and_a_lone_ephemeral_controller_do_not_last() {
    let is_ephemeral = |text| of_text("server.properties", text).unwrap().ephemeral.is_some();
    assert!(is_ephemeral("node.id=1\nlog.dirs=/data/a,/tmp/b"));
    assert!(!is_ephemeral("node.id=1\nlog.dirs=/tmpfiles/a"));
    assert!(is_ephemeral("process.roles=controller\nlog.dirs=/tmp/a\ncontroller.quorum.voters=1@a:1"));
    assert!(!is_ephemeral(
        "process.roles=controller\nlog.dirs=/tmp/a\ncontroller.quorum.voters=1@a:1,2@b:1,3@c:1"
    ));
    let text = std::fs::read_to_string(fixture("strimzi-kraft.yaml")).unwrap().replacen(
        "replicas: 3",
        "replicas: 1",
        1,
    );
    assert_eq!(of_text("k.yaml", &text).unwrap().ephemeral.as_deref(), Some("k.yaml:9"));
}

#[test]
fn with_elr_the_controllers_give_the_minimum() {
    let broker = ("b.properties", &b"process.roles=broker\nnode.id=1\nmin.insync.replicas=2"[..]);
    let controller = ("c.properties", &b"process.roles=controller\nnode.id=9"[..]);
    let cluster_wide = (
        "pasted",
        &b"Default configs for brokers in the cluster are:\n  min.insync.replicas=3 sensitive=false"[..],
    );
    let read = |files: &[_], elr| of_files(files, &Options { elr: Some(elr), ..Options::default() }).unwrap();
    assert_settings(&read(&[broker, controller], false), "min.insync.replicas=2@3");
    assert_settings(&read(&[broker, controller], true), "min.insync.replicas=1");
    assert_settings(&read(&[broker, controller, cluster_wide], true), "min.insync.replicas=3@2");
}

#[test]
fn elr_is_assumed_where_the_cluster_is_formatted_on_4_1() {
    let versions = "3.9.0\n    metadataVersion: 3.9-IV0";
    let has_elr = |new| fixture_with("strimzi-kraft.yaml", versions, new).unwrap().elr.is_on;
    assert!(has_elr("4.1.0"));
    assert!(!has_elr("4.0.0"));
    assert!(!has_elr("4.1.0\n    metadataVersion: 4.0-IV3"));
    let compose = "services:\n  b: {image: 'apache/kafka:4.1.2', environment: {KAFKA_PROCESS_ROLES: broker, KAFKA_MIN_INSYNC_REPLICAS: 2}}\n  \
                   c: {image: 'apache/kafka:4.1.2', environment: {KAFKA_PROCESS_ROLES: controller}}";
    assert_settings(&of_text("compose.yml", compose).unwrap(), "min.insync.replicas=1");
    assert_settings(
        &of_text("compose.yml", &compose.replace("4.1.2", "latest")).unwrap(),
        "min.insync.replicas=1",
    );
    assert_settings(
        &of_text("compose.yml", &compose.replace("4.1.2", "4.0.0")).unwrap(),
        "min.insync.replicas=2@2",
    );
}

fn stateful_set(namespace: &str, container: &str, volumes: &str) -> String {
    format!(
        "apiVersion: apps/v1\nkind: StatefulSet\nmetadata: {{name: k, namespace: {namespace}}}\n\
         spec: {{template: {{spec: {{containers: [{{name: k, {container}}}], volumes: [{volumes}]}}}}}}\n---\n"
    )
}

#[test]
fn a_stateful_set_is_patched_only_within_its_namespace() {
    let min_isr = |value| format!("env: [{{name: KAFKA_MIN_INSYNC_REPLICAS, value: '{value}'}}]");
    let base = stateful_set("live", &format!("image: 'apache/kafka:3.9.0', {}", min_isr(2)), "");
    for (namespace, image, expected) in [("live", "", "3"), ("test", "image: 'apache/kafka:3.9.0', ", "2")] {
        let text = base.clone() + &stateful_set(namespace, &format!("{image}{}", min_isr(3)), "");
        assert_eq!(values_of("min.insync.replicas", &[("k.yaml", &text)]), expected);
    }
}

#[test]
fn a_config_map_counts_only_where_the_broker_reads_it() {
    let map = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndata: {server.properties: \"node.id=1\\nmin.insync.replicas=2\"}";
    for (path, expected) in [("/mnt/shared/config", "2"), ("/config", "1")] {
        let container =
            format!("image: 'apache/kafka:3.9.0', volumeMounts: [{{name: c, mountPath: {path}}}]");
        let text = stateful_set("a", &container, "{name: c, configMap: {name: c}}") + map;
        assert_eq!(values_of("min.insync.replicas", &[("k.yaml", &text)]), expected);
    }
}

#[test]
fn bitnamis_values_are_those_of_one_version_of_the_chart() {
    let mixed = "extraConfig: min.insync.replicas=2\noverrideConfiguration: {num.partitions: 3}";
    assert!(of_text("values.yaml", mixed).unwrap_err().starts_with("values.yaml:1: min.insync.replicas"));
    for (folder, is_ephemeral) in [("/tmp/kafka", true), ("/bitnami/kafka/other", false)] {
        let reading = of_text("values.yaml", &format!("extraConfig: log.dirs={folder}")).unwrap();
        assert_eq!(reading.ephemeral.is_some(), is_ephemeral);
    }
}

#[test]
fn a_controllers_storage_is_where_its_metadata_is() {
    for (roles, folders, is_ephemeral) in [
        ("controller", "log.dirs=/data\nmetadata.log.dir=/tmp/a", true),
        ("controller", "log.dirs=/tmp/a\nmetadata.log.dir=/data", false),
        ("broker,controller", "log.dirs=/data\nmetadata.log.dir=/tmp/a", true),
    ] {
        let text = format!("process.roles={roles}\ncontroller.quorum.voters=1@a:1\n{folders}");
        assert_eq!(of_text("node.properties", &text).unwrap().ephemeral.is_some(), is_ephemeral, "{text}");
    }
}

#[test]
fn min_isr_is_not_guessed_for_controllers_that_no_file_describes() {
    let broker = [(
        "server.properties",
        &b"process.roles=broker\nmin.insync.replicas=2\ndefault.replication.factor=3"[..],
    )];
    let error = of_files(&broker, &Options { elr: Some(true), ..Options::default() }).unwrap_err();
    assert!(error.starts_with("server.properties:2: ") && error.contains("--set"), "{error}");
    let recent = Options { kafka_version: Some("4.1.0".parse().unwrap()), ..Options::default() };
    assert_warnings(&of_files(&broker, &recent).unwrap(), &["use --elr on to verify that"]);
}

#[test]
fn a_cluster_that_is_scaled_to_nothing_has_no_brokers() {
    let compose = "services:\n  k: {image: apache/kafka, deploy: {replicas: 0}}";
    assert_eq!(of_text("compose.yml", compose).unwrap().brokers.unwrap().0, 0);
}
