//! The bundled cluster in the part of a user's own.

use std::io::{BufRead, BufReader, Read, Write};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::inventory::Inventory;
use super::{assert_refused, command, hold, start};
use crate::harness::{Running, highwater, succeed, text, wait_until};
use crate::stuck::assert_found;

#[test]
fn every_workload_passes_and_leaves_the_cluster_as_it_was() {
    let cluster = hold("");
    let inventory = Inventory::of(&cluster.servers);
    let before = inventory.contents();
    for (workload, time) in [("log", 2), ("idempotent", 2), ("group", 12), ("txn", 5), ("exactly-once", 12)] {
        let run = start(&cluster.servers, &format!("--time {time}s --workload {workload}")).finish();
        run.assert_verdict("pass");
        assert_eq!(run.result["faults"], json!({}));
        assert_eq!(run.check("").result["counts"], run.result["counts"]);
        inventory.assert_holds(&before);
    }
}

#[test]
fn a_campaign_runs_on_a_cluster_that_hides_its_version() {
    let cluster = hold("");
    let flags = "--workload log --faults none --time 1s --runs 1";
    Running::spawn(&mut command("campaign", &cluster.servers, flags)).finish().assert_verdict("pass");
}

#[test]
fn a_calm_run_says_so_and_takes_the_clusters_defaults_and_the_files_acks() {
    let cluster = hold("--partitions 2 --replication-factor 2 --topic-config min.insync.replicas=1");
    let folder = tempfile::tempdir().unwrap();
    let (file, out) = (folder.path().join("client.properties"), folder.path().join("run"));
    std::fs::write(&file, "acks=1\ngroup.id=billing\n").unwrap();
    let mut run = command("run", &cluster.servers, "--time 1s --client-properties");
    let output = run.arg(file).arg("--out").arg(&out).output().unwrap();
    let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
    assert!(stdout.contains("PASS         No fault or leader change was seen."), "{stdout}{stderr}");
    assert!(stderr.contains("not used: group.id"), "{stderr}");

    let result: Value = serde_json::from_slice(&std::fs::read(out.join("result.json")).unwrap()).unwrap();
    let shape = ["partitions", "replication_factor", "min_insync_replicas"].map(|key| &result["topic"][key]);
    assert_eq!(shape, [2, 2, 1]);
    assert_eq!(Vec::from_iter(result["counts"]["by_acks"].as_object().unwrap().keys()), ["1"]);
}

#[test]
fn a_read_above_the_high_watermark_is_caught() {
    let cluster = hold("--bug read-past-hw");
    let run = start(&cluster.servers, "--time 10s --rate 2000").finish();
    run.assert_verdict("violation");
    assert!(!run.findings("above-high-watermark", false).is_empty(), "{:#}", run.result);
}

#[test]
fn faults_between_clients_and_brokers_need_no_commands() {
    let cluster = hold("");
    let run =
        start(&cluster.servers, "--time 1s --faults partition,delay,request,client-crash --seed 1").finish();
    run.assert_verdict("pass");
    assert_eq!(run.result["faults"].as_object().unwrap().len(), 4, "{:#}", run.result);

    // Such a partition moves no leader.
    let refused = start(&cluster.servers, "--faults partition,elect").finish();
    assert_refused(&refused, &["only --fault-commands can displace a leader"]);
}

#[test]
fn operations_are_done_only_when_named_and_only_to_the_runs_own_topics() {
    let cluster = hold("--brokers 4");
    let inventory = Inventory::of(&cluster.servers);
    inventory.create_topic("given", 1, 3, &[]);
    let before = inventory.contents();
    let named = ["reassign", "add-partitions", "recreate-topic", "alter-config"];
    let run = start(&cluster.servers, &format!("--time 1s --seed 1 --faults {}", named.join(","))).finish();
    run.assert_verdict("pass");
    assert_eq!(run.result["faults"].as_object().unwrap().len(), named.len(), "{:#}", run.result);
    inventory.assert_holds(&before);

    let planned = succeed(&mut command("run", &cluster.servers, "--faults all --dry-run"));
    assert!(planned.contains("partition") && !named.iter().any(|kind| planned.contains(kind)), "{planned}");

    assert_refused(&start(&cluster.servers, "--topic given --faults reassign").finish(), &["the run's own"]);
    assert_refused(
        &start(&cluster.servers, "--faults all --extras each-leader").finish(),
        &["--faults reassign"],
    );
    assert_refused(&start(&cluster.servers, "--faults add-broker").finish(), &["add-broker"]);
}

#[test]
fn a_given_topic_is_kept_and_others_records_in_it_are_ignored() {
    let cluster = hold("");
    let inventory = Inventory::of(&cluster.servers);
    inventory.create_topic("given", 1, 3, &[]);
    inventory.write("given", &["from before"]);
    let before = inventory.contents();

    // Each of two runs is a stranger to the other.
    let [mut first, second] = [(); 2].map(|()| start(&cluster.servers, "--time 3s --topic given --acks all"));
    first.wait_for_event("sent");
    inventory.write("given", &["0", "1", "", "in between"]);
    let runs = [first.finish(), second.finish()];
    for run in &runs {
        run.assert_verdict("pass");
        assert_eq!(run.count("consumed"), run.count("acknowledged"));
    }
    assert_eq!(
        inventory.end_offset("given"),
        5 + runs.iter().map(|run| run.count("acknowledged")).sum::<u64>()
    );
    inventory.assert_holds(&before);

    assert_refused(&start(&cluster.servers, "--topic absent").finish(), &["absent"]);
    inventory.assert_holds(&before);
}

#[test]
fn a_given_topic_may_have_lost_its_start_before_the_run() {
    let cluster = hold("");
    let inventory = Inventory::of(&cluster.servers);
    inventory.create_topic("given", 1, 3, &[("retention.ms", "3600000")]);
    inventory.write("given", &["gone", "too", "kept"]);
    inventory.delete_records("given", 2);
    let run = start(&cluster.servers, "--time 1s --topic given").finish();
    run.assert_verdict("pass");
    assert!(!run.result["not_checked"].to_string().contains("replica-divergence"), "{:#}", run.result);
}

#[test]
fn a_change_of_settings_is_told_and_a_deleted_topic_ends_the_run() {
    let cluster = hold("");
    let inventory = Inventory::of(&cluster.servers);
    inventory.create_topic("given", 1, 3, &[]);
    let mut run = start(&cluster.servers, "--time 8h --topic given");
    run.wait_for_event("settings");
    inventory.set_settings("given", &[("min.insync.replicas", "3")]);
    let history = run.folder().join("history.jsonl");
    wait_until("the change", || {
        std::fs::read_to_string(&history).unwrap().contains(r#""min.insync.replicas":"3""#)
    });
    inventory.delete_topic("given");
    let run = run.finish();
    run.assert_verdict("inconclusive");
    let changes =
        Vec::from_iter(run.result["changes"].as_array().unwrap().iter().map(|change| &change["detail"]));
    assert_eq!(changes, ["settings of given changed to min.insync.replicas=3", "given was deleted"]);
}

#[test]
fn a_live_topics_settings_are_copied() {
    let cluster = hold("");
    Inventory::of(&cluster.servers).create_topic(
        "orders",
        5,
        2,
        &[("min.insync.replicas", "1"), ("flush.messages", "7")],
    );
    let run = start(&cluster.servers, "--time 1s --like-topic orders").finish();
    run.assert_verdict("pass");
    let topic = &run.result["topic"];
    assert_eq!(
        ["partitions", "replication_factor", "min_insync_replicas", "flush_messages"].map(|key| &topic[key]),
        [5, 2, 1, 7]
    );
    assert!(topic["name"].as_str().unwrap().starts_with("highwater-"));

    let flags =
        format!("verify --from external:{} --topic orders --hazards lone-leader-destroyed", cluster.servers);
    let verified = Running::spawn(crate::harness::without_java(&mut highwater(&flags))).finish();
    assert_eq!(verified.code, Some(1), "{:#}\n{}", verified.result, verified.stderr);
    assert!(verified.result.to_string().contains(&format!("external:{}", cluster.servers)));
}

#[test]
fn ctrl_c_checks_what_was_written_and_removes_it() {
    let cluster = hold("");
    let inventory = Inventory::of(&cluster.servers);
    let before = inventory.contents();
    let mut running = start(&cluster.servers, "--time 8h --workload group");
    running.wait_for_event("offset-committed");
    assert!(inventory.contents().len() >= before.len() + 2);
    running.signal(Signal::SIGINT);
    let run = running.finish();
    assert_eq!(run.result["interrupted"], true, "{}", run.stderr);
    assert!(run.count("acknowledged") > 0);
    inventory.assert_holds(&before);
}

#[test]
fn clean_removes_what_a_killed_run_left_and_nothing_else() {
    let cluster = hold("");
    let inventory = Inventory::of(&cluster.servers);
    for name in
        ["highwater-notes", "highwater-20200101-000000-0123abcd-mine", "other-20200101-000000-0123abcd"]
    {
        inventory.create_topic(name, 1, 1, &[]);
    }
    let before = inventory.contents();
    let clean = |flags: &str| {
        let output = command("clean --json", &cluster.servers, flags).output().unwrap();
        assert!(output.status.success(), "{}", text(&output.stderr));
        serde_json::from_slice::<Value>(&output.stdout).unwrap()["runs"].take()
    };

    let mut running = start(&cluster.servers, "--time 8h --workload group");
    running.wait_for_event("offset-committed");
    let during = inventory.contents();
    let spared = clean("");
    assert!(spared[0]["in_use"].is_string() && spared[0]["removed"] == false, "{spared:#}");
    running.child.kill().unwrap();
    running.finish();

    wait_until("the group's members to time out", || clean("--dry-run")[0]["in_use"].is_null());
    assert_eq!(inventory.contents(), during);
    let removed = clean("");
    assert!(removed[0]["removed"] == true && removed[1].is_null(), "{removed:#}");
    inventory.assert_holds(&before);
}

#[test]
fn metrics_are_served_while_it_runs() {
    let cluster = hold("");
    let mut running = start(&cluster.servers, "--time 8h --metrics 0 --acks all");
    let mut lines = BufReader::new(running.child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let address = lines
        .find_map(|line| Some(line.split_once("http://")?.1.strip_suffix("/metrics")?.to_owned()))
        .unwrap();
    let value = |series: &str| {
        let (mut stream, mut page) = (std::net::TcpStream::connect(&address).unwrap(), String::new());
        stream
            .write_all(b"GET /metrics HTTP/1.0\r\n\r\n")
            .and_then(|()| stream.read_to_string(&mut page))
            .unwrap();
        page.lines().find_map(|line| line.strip_prefix(series)?.rsplit(' ').next()?.parse::<f64>().ok())
    };
    wait_until("an acknowledgement", || value("highwater_acknowledged_total{acks=\"all\"}") > Some(0.0));
    assert!(value("highwater_ack_latency_seconds_count") > Some(0.0));
    assert_eq!(value("highwater_lost_total{acks=\"all\"}"), Some(0.0));
    assert!(value("highwater_unavailable_partitions").is_some());
    running.signal(Signal::SIGTERM);
    lines.for_each(drop);
    assert_eq!(running.finish().result["interrupted"], true);
}

#[test]
fn a_hanging_transaction_is_proved_with_controls_that_leave_nothing_behind() {
    // A proof outlasts the timeouts, so these are shorter than in the other tests.
    let settings = [
        "transaction.partition.verification.enable=false",
        "broker.session.timeout.ms=4000",
        "replica.lag.time.max.ms=4000",
    ];
    let cluster = hold(&settings.map(|it| format!("--broker-config {it}")).join(" "));
    let inventory = Inventory::of(&cluster.servers);
    let before = inventory.contents();
    let run = start(&cluster.servers, "late-produce --seed 1").finish();
    assert_found(&run, "hanging-transaction", "controls in a row succeeded");
    inventory.assert_holds(&before);
}
