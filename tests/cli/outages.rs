//! Outages, `--max-outage` and `--timeouts`. These run on the simulator, whose clock makes their lengths exact.

use serde_json::{Value, json};

use crate::campaign::Desk;
use crate::harness::{Run, highwater, text};
use crate::stuck::assert_found;

const FAIL_OVER: &str = "target = 'sim'\nseed = 1\npartitions = 1\nacks = ['all']\nrate = 50
steps = [{ until = 'acknowledged', count = 50 }, { fault = 'kill', on = 'leader' }, { until = 'fresh-ack' }]";
const SLOW_SESSION: &str =
    "--broker-config broker.session.timeout.ms=18000 --broker-config broker.heartbeat.interval.ms=500";

fn fail_over(flags: &str) -> Run {
    let desk = Desk::new();
    desk.write("fail-over.toml", FAIL_OVER);
    Run::of(&format!("{} {flags}", desk.path("fail-over.toml").display()))
}

fn whole_seconds(millis: &Value) -> u64 {
    (millis.as_u64().unwrap() + 500) / 1_000
}

#[test]
fn a_killed_leader_costs_one_session_timeout_of_writes_and_reads() {
    for (flags, seconds, is_shortened) in [
        (SLOW_SESSION, 17..=19, true),
        ("--timeouts kafka", 7..=10, false),
        ("--timeouts short", 0..=1, true),
    ] {
        let run = fail_over(flags);
        run.assert_verdict("pass");
        let measured = &run.result["availability"];
        for figure in [
            "/longest_outage_ms",
            "/total_outage_ms",
            "/faults/0/without_writes_ms",
            "/faults/0/without_reads_ms",
        ] {
            assert!(
                seconds.contains(&whole_seconds(measured.pointer(figure).unwrap())),
                "{flags}: {measured:#}"
            );
        }
        assert_eq!(measured["on_shortened_timeouts"], is_shortened);
        let page = run.read("report.html");
        assert!(page.contains("writes stopped for") && page.contains("kill on node 1"));
        assert_eq!(page.contains("measured on shortened timeouts"), is_shortened);
    }
}

#[test]
fn the_limit_decides_a_run_its_replay_and_a_later_check() {
    let run = fail_over(&format!("{SLOW_SESSION} --max-outage 15s"));
    assert_found(&run, "outage", "the limit is 15.00s (last fault: kill on [1]");
    run.check("--max-outage 25s").assert_verdict("pass");
    assert_eq!(run.again("replay").result["replay"]["recurred"][0]["kind"], "outage");
    assert_eq!(run.again("shrink").result["shrink"]["faults"], 1);
    fail_over(&format!("{SLOW_SESSION} --max-outage 25s")).assert_verdict("pass");
}

#[test]
fn a_campaign_adds_up_its_outages_and_holds_each_run_to_the_limit() {
    let flags = "--target sim --faults kill --workload log --seed 1 --runs 3 --timeouts kafka";
    let result = Desk::new().campaign(&format!("{flags} --max-outage 1s")).is("violation");
    assert_eq!(result["findings"][0]["kind"], json!("outage"));
    let [longest, total] =
        ["longest_outage_ms", "total_outage_ms"].map(|key| result["availability"][key].as_u64());
    assert!(Some(1_000) < longest && longest < total, "{:#}", result["availability"]);
}

#[test]
fn a_limit_or_a_choice_of_timeouts_that_cannot_be_kept_is_refused() {
    for (flags, cause) in [
        ("--max-outage 100ms", "--max-outage must be from 250ms"),
        ("--timeouts long", "choose from short, kafka"),
        ("--timeouts kafka --target command:examples/bundled.toml", "leave --timeouts out"),
        ("--timeouts short --target external:127.0.0.1:1", "--timeouts short"),
    ] {
        let output = highwater(&format!("run {flags}")).output().unwrap();
        assert!(
            output.status.code() == Some(2) && text(&output.stderr).contains(cause),
            "{}",
            text(&output.stderr)
        );
    }
}
