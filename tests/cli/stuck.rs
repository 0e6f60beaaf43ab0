//! Things that are stuck, on real processes and in the simulator.

use serde_json::Value;

use crate::campaign::Desk;
use crate::harness::{Run, Running, highwater, python};

fn scripted(desk: &Desk, steps: &str, flags: &str) -> Run {
    desk.write(
        "steps.toml",
        format!("seed = 1\npartitions = 1\nsteps = [{{ until = 'acknowledged', count = 20 }}, {steps}]"),
    );
    Run::of(&format!("{} {flags}", desk.path("steps.toml").display()))
}

/// The run's one violation, which must be of this kind and have these words in its first example.
#[track_caller]
pub fn assert_found<'a>(run: &'a Run, kind: &str, words: &str) -> &'a Value {
    run.assert_verdict("violation");
    let all = Vec::from_iter(
        run.result["findings"].as_array().unwrap().iter().filter(|it| it["permitted"] == false),
    );
    assert!(matches!(all[..], [it] if it["kind"] == kind), "{all:#?}");
    assert!(all[0]["examples"][0]["detail"].as_str().unwrap().contains(words), "{:#}", all[0]);
    assert_eq!(run.check("").result, run.result, "the stored history gives another result");
    all[0]
}

/// A target whose brokers are started by this shell script, in which `$node` starts the real one and `$again` is true
/// from a broker's second start on.
fn wrapped_brokers(desk: &Desk, script: &str) -> String {
    let prologue = r#"node="$1 node $2"; again=false; [ ! -e "$2.started" ] || again=true; : >"$2.started""#;
    desk.write("broker.sh", format!("{prologue}\n{script}"));
    let start = "[broker]\nstart = [\"{{highwater}}\", \"node\",";
    let wrapped =
        format!("[broker]\nstart = ['sh', '{}', '{{{{highwater}}}}',", desk.path("broker.sh").display());
    desk.write("target.toml", include_str!("../../examples/bundled.toml").replace(start, &wrapped));
    format!("--sandbox off --target command:{}", desk.path("target.toml").display())
}

const RESTART: &str = "{ fault = 'kill', on = 'node-2' }, { heal = 'all' }, { until = 'recovered' }";

#[test]
fn a_late_produce_hangs_its_transaction_on_a_broker_that_does_not_verify_it() {
    for target in ["sim", "bundled"] {
        let unverified = "--broker-config transaction.partition.verification.enable=false";
        let run = Run::of(&format!("late-produce --target {target} --seed 1 {unverified}"));
        let finding = assert_found(&run, "hanging-transaction", "began that transaction");
        assert_eq!((&finding["blame"], &finding["examples"][0]["partition"]), (&"broker".into(), &0.into()));
    }
}

#[test]
#[ignore = "tier: kafka"]
fn tier_kafka_before_3_6_hangs_a_transaction_after_a_late_produce() {
    assert_found(&Run::of("late-produce --target kafka:3.5.2"), "hanging-transaction", "partition 0");
}

#[test]
fn a_dead_leader_must_be_replaced_while_it_is_down() {
    let steps = "{ fault = 'kill', on = 'leader' }, { until = 'new-leader' }";
    for target in ["sim", "bundled"] {
        let run = scripted(&Desk::new(), steps, &format!("--target {target} --bug never-fences"));
        assert_found(&run, "no-recovery", "partition 0 gets no leader");
        // The fault was then healed, and the records were checked.
        assert_eq!(run.result["inconclusive"].as_array().unwrap().len(), 1, "{:#}", run.result);
    }
}

#[test]
fn no_leader_is_due_if_none_may_lead_or_the_leader_is_back() {
    let descent = "{ fault = 'kill', on = 'followers' }, { until = 'isr-is-leader' }, { fault = 'kill', on = 'leader' }";
    let revived = "{ fault = 'pause', on = 'node-1' }, { fault = 'kill', on = 'node-1', name = 'k' }, { heal = 'k' }, \
                   { until = 'new-leader' }, { wait = '2s' }, { fault = 'elect', name = 'e' }, { heal = 'e' }";
    for steps in [descent, revived] {
        let run = scripted(&Desk::new(), &format!("{steps}, {{ wait = '60s' }}"), "--target sim");
        run.assert_verdict("pass");
    }
}

#[test]
fn a_wait_for_recovery_ends_once_a_replica_is_proved_to_be_stuck() {
    let run = Run::of("acks1-failover --target sim --seed 1 --bug fetcher-gives-up");
    assert_found(&run, "no-recovery", "broker 1's replica of partition 0 does not get in sync");
    assert!(
        run.result["inconclusive"][0].as_str().unwrap().contains("given up, because"),
        "{:#}",
        run.result
    );
}

/// As on a busy machine, a join takes longer than a member would live.
#[test]
fn a_group_that_is_slow_to_form_is_not_stalled() {
    let steps = "{ wait = '40s' }, { fault = 'kill', on = 'brokers' }, { wait = '4s' }, { heal = 'all' }, \
                 { until = 'recovered' }, { wait = '60s' }";
    let flags = "--target sim --workload group --broker-config group.initial.rebalance.delay.ms=3000";
    let run = scripted(&Desk::new(), steps, flags);
    run.assert_verdict("pass");
    assert!(run.read("history.jsonl").contains(r#""type":"stalled","what":{"kind":"group","#));
}

#[test]
fn a_shutdown_that_never_ends_is_a_violation() {
    let desk = Desk::new();
    let target = wrapped_brokers(&desk, "$again && exec $node\ntrap '' TERM; $node; exec sleep 1000");
    let run = scripted(&desk, "{ fault = 'stop', on = 'node-2' }", &target);
    assert_found(&run, "no-recovery", "broker 2 does not shut down");
}

#[test]
fn a_node_that_cannot_start_is_one_finding_with_its_exception() {
    let desk = Desk::new();
    let target =
        wrapped_brokers(&desk, "$again || exec $node\necho 'java.io.IOException: torn file'; exit 1");
    let run = scripted(&desk, RESTART, &target);
    let finding = assert_found(&run, "broker-crash", "last fault: kill on [2]");
    assert_eq!(finding["count"], 1);
    let explanation = finding["explanation"].as_str().unwrap();
    assert!(explanation.contains("cannot start") && explanation.contains("torn file"), "{explanation}");
    assert!(!run.result["inconclusive"].to_string().contains("timed out"), "{:#}", run.result);
}

#[test]
fn a_dead_thread_in_a_nodes_log_is_an_unexpected_error() {
    let desk = Desk::new();
    let death = r#"printf 'Exception in thread "cleaner" java.lang.Error: gone\n'"#;
    let run = scripted(&desk, RESTART, &wrapped_brokers(&desk, &format!("! $again || {death}\nexec $node")));
    assert_found(&run, "unexpected-error", "Exception in thread \"cleaner\"");
    assert!(run.read("report.html").contains("Node 2 logged"));
}

#[test]
#[ignore = "tier: clients"]
fn tier_clients_a_consumer_that_stops_reading_is_a_stalled_client() {
    let driver = format!("{} examples/client/kafka_python_driver.py", python());
    let deaf = r#"n=0; while IFS= read -r line; do
        case $line in record*) n=$((n + 1)); [ $n -le 50 ] || continue;; esac; printf '%s\n' "$line"; done"#;
    let mut command = highwater("run --faults none --time 2s --consumers 1 --acks all --rate 50 --seed 1");
    let run =
        Running::spawn(command.args(["--client", &format!("command:{driver} | {{ {deaf}; }}")])).finish();
    assert_found(&run, "stalled-client", "has records for it");
}
