//! Real Kafka under the user's own fault commands.

use std::process::Command;

use serde_json::json;

use super::inventory::Inventory;
use super::own_kafka::OwnKafka;
use super::{command, start};
use crate::harness::{Running, highwater, succeed};

const COMMANDS: &str = r#"
[kill]
apply = ["sh", "node.sh", "KILL", "{{id}}"]
undo = ["sh", "node.sh", "start", "{{id}}"]

[stop]
apply = ["sh", "node.sh", "TERM", "{{id}}"]
undo = ["sh", "node.sh", "start", "{{id}}"]
"#;

const FORCED_ELECTION: &str = r#"
format = 1
partitions = 1
acks = ["all"]
steps = [
    { until = "acknowledged", count = 50 },
    { fault = "kill", on = "follower", name = "stale" },
    { until = "out-of-isr" },
    { until = "acknowledged", count = 200 },
    { fault = "kill", on = "in-sync" },
    { heal = "stale" },
    { until = "no-leader" },
    { elect = "unclean" },
    { until = "leader" },
    { heal = "all" },
    { until = "recovered" },
    { until = "acknowledged", count = 50 },
]
"#;

#[test]
#[ignore = "needs Java and Maven"]
fn a_rolling_restart_passes_and_a_forced_unclean_election_is_caught() {
    let mut kafka = OwnKafka::prepare();
    kafka.start(3, &[], "", &[]);
    let (commands, forced) = (kafka.folder().join("commands.toml"), kafka.folder().join("forced.toml"));
    std::fs::write(&commands, COMMANDS).and_then(|()| std::fs::write(&forced, FORCED_ELECTION)).unwrap();
    let servers = kafka.address("OPEN");
    let before = Inventory::of(servers).contents();
    let with_commands = |run: &mut Command| Running::spawn(run.arg("--fault-commands").arg(&commands));

    // It is told nothing of the restarts, as during an upgrade that someone else makes.
    let mut onlooker = start(servers, "--time 8h --acks all");
    onlooker.wait_for_event("sent");
    let rolled =
        with_commands(&mut command("run", servers, "examples/external/rolling-restart.toml")).finish();
    onlooker.signal(nix::sys::signal::Signal::SIGINT);
    let onlooker = onlooker.finish();
    assert_eq!((&rolled.result["faults"], &onlooker.result["faults"]), (&json!({ "stop": 3 }), &json!({})));
    for run in [rolled, onlooker] {
        run.assert_verdict("pass");
        assert!(run.count("leader_changes") >= 3 && run.count("outages") >= 3, "{:#}", run.result);
        assert_eq!(run.result["version"], "4.1");
    }

    let random =
        with_commands(&mut command("run", servers, "--faults stop,elect --time 1s --seed 1")).finish();
    random.assert_verdict("pass");
    assert!(random.result["faults"]["elect"].as_u64() > Some(0), "{:#}", random.result);

    let run = with_commands(command("run", servers, "").arg(forced)).finish();
    run.assert_verdict("violation");
    assert!(run.count("lost_committed") >= 100, "{:#}", run.result);
    assert_eq!(run.findings("lost-write", false)[0]["cause"], "unexplained");
    Inventory::of(servers).assert_holds(&before);
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_cluster_under_exec_is_an_external_target() {
    let out = tempfile::tempdir().unwrap();
    let inner = r#""$0" run --target "external:$KAFKA_BOOTSTRAP_SERVERS" --time 5s --out "$1""#;
    let mut exec = highwater("exec --target kafka:4.1.2 -- sh -c");
    let summary = succeed(exec.args([inner, env!("CARGO_BIN_EXE_highwater")]).arg(out.path()));
    assert!(summary.contains("\nPASS "), "{summary}");
}
