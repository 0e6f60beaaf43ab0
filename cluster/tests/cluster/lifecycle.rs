//! Starting and stopping clusters of ordinary processes.

use std::fs;
use std::path::Path;

use highwater_cluster::ProcessCluster;
use highwater_history::Replication;
use highwater_interfaces::Cluster;

use crate::faults;
use crate::lab::{Lab, assert_refused, block_on, example, plan, resolved, resolved_text, until};

crate::tests![
    the_bundled_broker_takes_each_fault,
    the_example_takes_each_fault,
    two_clusters_keep_apart_and_leave_only_logs_and_configs,
    services_start_first_and_checks_hold_the_start,
    a_node_that_will_not_start_is_quoted_without_its_secrets,
    an_exit_is_reported_once_even_if_a_kill_follows,
];

fn the_bundled_broker_takes_each_fault() {
    faults::apply_each(&resolved("bundled", &plan(&[])).unwrap(), None);
}

fn the_example_takes_each_fault() {
    let dir = tempfile::tempdir().unwrap();
    faults::apply_each(&resolved_text(example("bundled.toml"), &plan(&[]), dir.path()).unwrap(), None);
}

/// Every file below `dir`, with its text.
fn files(dir: &Path) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for entry in fs::read_dir(dir).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.path().is_dir() {
            found.extend(
                files(&entry.path()).into_iter().map(|(path, text)| (format!("{name}/{path}"), text)),
            );
        } else {
            found.push((name, fs::read_to_string(entry.path()).unwrap()));
        }
    }
    found.sort();
    found
}

fn two_clusters_keep_apart_and_leave_only_logs_and_configs() {
    let target = resolved("bundled", &plan(&[])).unwrap();
    block_on(async {
        let (first, second) = tokio::try_join!(Lab::start(&target, None), Lab::start(&target, None)).unwrap();
        first.create_topic().await;
        let again = ProcessCluster::start(&target, None, first.run.path(), None).await;
        assert_refused(again, "holds another run's data");
        first.write(&[1]).await;
        first.cluster.shutdown().await.unwrap();
        assert!(first.metadata(1).await.is_err());
        assert!(second.metadata(1).await.unwrap().topics.is_empty());
        second.cluster.shutdown().await.unwrap();

        let kept: Vec<String> = files(first.run.path()).into_iter().map(|(path, _)| path).collect();
        let ids = [1, 101, 2, 3];
        let expected = [
            ids.map(|id| format!("logs/node-{id}.log")),
            ids.map(|id| format!("nodes/{id}/server.properties")),
        ];
        assert_eq!(kept, expected.concat());
    });
}

fn services_start_first_and_checks_hold_the_start() {
    let additions = r#"
prepare = [["sh", "-c", "echo \"$1\" > seen-{{id}}", "-", "$HOME; {{service.store.port}}"]]
ready = ["sh", "-c", "test -e asked-{{id}} && touch ready-{{id}} || ! touch asked-{{id}}"]

[[service]]
name = "store"
config = "port={{port}}"
config_name = "port"
start = ["{{highwater}}", "listen", "{{host}}:{{port}}"]
"#;
    let text = example("bundled.toml").replace("\"isr\"", "\"other\"").replace("elr = true", "") + additions;
    let dir = tempfile::tempdir().unwrap();
    let target = resolved_text(text, &plan(&[]), dir.path()).unwrap();
    block_on(async {
        let lab = Lab::start(&target, None).await.unwrap();
        assert_eq!(lab.cluster.target().replication, Replication::Other);
        let port = lab.read("services/store/port").replace("port=", "");
        assert_eq!(fs::read_to_string(dir.path().join("seen-2")).unwrap(), format!("$HOME; {port}\n"));
        assert!(dir.path().join("ready-3").exists());
        assert!(std::net::TcpStream::connect(format!("127.0.0.1:{port}")).is_ok());
        lab.cluster.shutdown().await.unwrap();
    });
}

fn a_node_that_will_not_start_is_quoted_without_its_secrets() {
    let text = r#"replication = "other"
[broker]
config = "s3_secret_key: from-the-file\nurl: s3://{{setting.store.password}}@store\n{{settings}}"
env.API_TOKEN = "from-the-environment"
start = ["sh", "-c", "cat \"$1\"; echo \" $API_TOKEN\"; cp \"$1\" seen; echo \"$1\" > path; exit 7", "-", "{{config_file}}"]
"#;
    let (dir, run) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let mut plan = plan(&[
        ("sasl.jaas.config", "Login password=\"from-the-flag\";"),
        ("store.password", "from-the-url"),
        ("retries", "5"),
    ]);
    plan.brokers = 1;
    let target = resolved_text(text, &plan, dir.path()).unwrap();
    let started = block_on(ProcessCluster::start(&target, None, run.path(), None));
    let message = assert_refused(started, "broker 1 did not start: it ended with exit code 7");
    assert!(message.contains("retries=5") && !message.contains("from-the"), "{message}");

    let seen = fs::read_to_string(dir.path().join("seen")).unwrap();
    assert!(seen.contains("from-the-file") && seen.contains("from-the-flag"));
    assert!(!Path::new(fs::read_to_string(dir.path().join("path")).unwrap().trim()).exists());
    let kept = files(run.path());
    assert_eq!(kept.len(), 2);
    assert!(
        kept.iter().all(|(_, text)| text.contains("retries=5") && !text.contains("from-the")),
        "{kept:?}"
    );
}

fn an_exit_is_reported_once_even_if_a_kill_follows() {
    // Each node works on its first start, and gives up on its second as Kafka does.
    let script = "test -e $2.ran && { echo ERROR unable to register with the controller quorum; exit 1; }; \
                  touch $2.ran; exec \\\"$0\\\" node \\\"$1\\\"";
    let start =
        format!(r#"["sh", "-c", "{script}", "{{{{highwater}}}}", "{{{{config_file}}}}", "{{{{id}}}}"]"#);
    let text = example("bundled.toml").replace(r#"["{{highwater}}", "node", "{{config_file}}"]"#, &start);
    let dir = tempfile::tempdir().unwrap();
    let target = resolved_text(text, &plan(&[]), dir.path()).unwrap();
    block_on(async {
        let lab = Lab::start(&target, None).await.unwrap();
        let cluster: &dyn Cluster = &*lab.cluster;
        assert_refused(cluster.start(2).await, "broker 2 is already running");
        cluster.kill(2).await.unwrap();
        cluster.start(2).await.unwrap();
        // A start succeeds only once the process before it has ended by itself.
        until("it has exited", async || cluster.start(2).await.is_ok()).await;
        cluster.kill(2).await.unwrap();
        let exit = cluster.take_exits().remove(0);
        assert_eq!((exit.node, exit.status.as_str(), exit.registration_timeout), (2, "exit code 1", true));
        assert_eq!(exit.log, "ERROR unable to register with the controller quorum");
        assert_eq!(cluster.take_exits(), []);
        lab.cluster.shutdown().await.unwrap();
    });
}
