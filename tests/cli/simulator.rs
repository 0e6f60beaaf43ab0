use crate::harness::Run;
use crate::random_faults::BUGS;
use crate::search::SEARCH;

fn history(run: &Run) -> Vec<u8> {
    std::fs::read(run.path("history.jsonl")).unwrap()
}

#[test]
fn one_seed_gives_one_history() {
    let [first, again, other] = [7, 7, 8].map(|seed| Run::of(&format!("{SEARCH} --seed {seed}")));
    assert!(history(&first) == history(&again));
    assert_ne!(first.result["counts"], other.result["counts"]);
    assert_eq!(first.result["simulated"], true);
}

#[test]
fn the_stored_scenario_replays_it_exactly() {
    for arguments in [SEARCH, "all-power-loss --target sim"] {
        let run = Run::of(&format!("{arguments} --seed 3"));
        let replay = Run::of(run.path("scenario.toml").to_str().unwrap());
        assert!(history(&run) == history(&replay), "{arguments}");
    }
}

#[test]
fn a_correct_broker_raises_no_alarm() {
    let settings = [
        "",
        "--elr off",
        "--topic-config unclean.leader.election.enable=true",
        "--topic-config flush.messages=1",
        "--topic-config flush.messages=20 --elr off",
        "--topic-config min.insync.replicas=1",
        "--replication-factor 1",
        "--brokers 5 --partitions 2",
    ];
    let mut lost_committed = 0;
    for (seed, setting) in (1..=80).zip(settings.iter().cycle()) {
        eprintln!("seed {seed} {setting}");
        let run = Run::of(&format!("{SEARCH} --seed {seed} {setting}"));
        run.assert_verdict("pass");
        lost_committed += run.count("lost_committed");
    }
    assert!(lost_committed > 0, "the faults never reached a loss that Kafka permits");
}

#[test]
fn each_planted_bug_is_found_even_where_kafkas_design_is_the_guarantee() {
    for (bug, kind) in BUGS {
        let run = Run::of(&format!("--target sim --guarantee kafka --faults all --seed 1 --bug {bug}"));
        run.assert_verdict("violation");
        assert!(!run.findings(kind, false).is_empty(), "{bug}: {:#}", run.result);
    }
}

#[test]
fn settings_that_slow_a_correct_broker_down_are_no_violation() {
    for flags in [
        "--seed 3 --broker-config replica.fetch.max.bytes=100 --rate 3000 --time 0s",
        "--seed 3 --faults none --time 3s --client-config request.timeout.ms=5",
        "--seed 4 --overlap 3 --broker-config initial.broker.registration.timeout.ms=3000",
    ] {
        let run = Run::of(&format!("--target sim --guarantee kafka {flags}"));
        assert!(matches!(run.code, Some(0 | 3)), "{flags}: {:#}", run.result);
    }
}

#[test]
fn a_named_fault_that_was_skipped_is_made_up() {
    for seed in [5, 7, 23] {
        Run::of(&format!("{SEARCH} --faults all --rate 50 --time 0s --seed {seed}")).assert_verdict("pass");
    }
}

#[test]
fn a_seed_draws_what_the_flags_leave_open() {
    let drawn = |flags: &str, key: &str| {
        let values = (1..=8).map(|seed| {
            let run = Run::of(&format!("--target sim --time 0s --seed {seed} {flags}"));
            let scenario = std::fs::read_to_string(run.path("scenario.toml")).unwrap();
            scenario.lines().find(|line| line.starts_with(key)).map(str::to_owned)
        });
        values.collect::<std::collections::BTreeSet<_>>().len()
    };
    let fixed = "--faults kill --rate 70 --broker-config broker.session.timeout.ms=900";
    for key in ["faults", "rate", "\"broker.session.timeout.ms"] {
        assert!(drawn("", key) > 1, "{key} never varies");
        assert_eq!(drawn(fixed, key), 1, "{key} varies though a flag fixes it");
    }
}

#[test]
fn a_fault_can_fire_while_an_isr_change_is_in_flight() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("in-flight.toml");
    let steps = "{ fault = 'partition', on = 'follower', cut = 'replication' }, { until = 'isr-change' }, \
                 { fault = 'kill', on = 'trigger' }";
    std::fs::write(&file, format!("target = 'sim'\nseed = 1\npartitions = 1\nsteps = [{steps}]")).unwrap();
    let run = Run::of(file.to_str().unwrap());
    run.assert_verdict("pass");
    let history = String::from_utf8(history(&run)).unwrap();
    let between = history
        .split_once("isr-proposed")
        .unwrap()
        .1
        .split_once(r#""role":"trigger","nodes":[1]"#)
        .unwrap()
        .0;
    assert!(!between.contains("partition-state"), "the change was decided before the kill");
}

#[test]
fn an_election_is_made_only_beside_a_fault_that_displaces_leaders() {
    let run = Run::of("--target sim --faults kill,elect --seed 1");
    run.assert_verdict("pass");
    assert!(run.result["faults"]["elect"].as_u64() > Some(0), "{:#}", run.result);
    for flags in ["--faults elect", "--faults delay,elect", "--faults kill,elect --replication-factor 1"] {
        let refused = Run::of(&format!("--target sim {flags}"));
        assert!(
            refused.code == Some(2) && refused.stderr.contains("elect gives"),
            "{flags}: {}",
            refused.stderr
        );
    }
}

#[test]
fn the_highest_rate_is_bounded_although_the_network_is_not() {
    let run = Run::of("all-killed --target sim --seed 1 --rate max");
    run.assert_verdict("pass");
    let per_second = run.count("sent") as f64 / run.result["seconds"].as_f64().unwrap();
    assert!((2_000.0..=20_000.0).contains(&per_second), "{per_second} records a simulated second");
}

#[test]
fn a_loss_on_the_only_replica_is_not_blamed_on_others() {
    let run = Run::of("--target sim --seed 1 --brokers 1 --faults power-loss --time 2s");
    let explanation = run.findings("lost-write", false)[0]["explanation"].to_string();
    assert!(
        explanation.contains("It had the only replica") && !explanation.contains("other replicas"),
        "{explanation}"
    );
}
