//! Targets and plans that are refused before anything starts, and what accepted ones promise.

use std::os::unix::fs::symlink;
use std::process::Command;
use std::time::Duration;

use highwater_cluster::TargetSpec;
use highwater_history::FaultKind;
use highwater_interfaces::ClusterPlan;

use crate::lab::{assert_refused, plan, resolved};

crate::tests![
    targets_print_as_they_were_typed,
    bad_targets_name_the_fix,
    bad_plans_name_the_cause,
    folders_without_one_kafka_are_explained,
    missing_tools_are_named_with_the_fix,
    the_bundled_broker_emulates_what_needs_a_sandbox,
];

fn targets_print_as_they_were_typed() {
    for (text, spec) in [
        ("bundled", TargetSpec::Bundled),
        ("kafka:4.1.2", TargetSpec::KafkaVersion("4.1.2".to_owned())),
        ("kafka:./4.1.2", TargetSpec::KafkaDir("./4.1.2".into())),
        ("kafka:4.1.2-rc/../x", TargetSpec::KafkaDir("4.1.2-rc/../x".into())),
        ("command:a:b c.toml", TargetSpec::Command("a:b c.toml".into())),
    ] {
        assert_eq!(text.parse::<TargetSpec>().unwrap(), spec);
        assert_eq!(spec.to_string(), text);
    }
}

fn bad_targets_name_the_fix() {
    for (target, expected) in [
        ("kafka", "as in kafka:4.1.2"),
        ("kafka:4.1", "three numbers"),
        ("kafka:latest", "neither a folder nor a version"),
        ("kafka:2.8.2", "too old"),
        ("command:", "needs a file"),
        ("command:missing.toml", "missing.toml: cannot read it"),
        ("docker:", "needs an image"),
        ("external:localhost", "has no port"),
        ("bundled:1", "unknown target"),
    ] {
        assert_refused(resolved(target, &plan(&[])), expected);
    }
}

fn bad_plans_name_the_cause() {
    let bug = |name: &str| ClusterPlan { bug: Some(name.to_owned()), ..plan(&[]) };
    for (target, plan, expected) in [
        ("kafka:3.9.2", ClusterPlan { elr: Some(true), ..plan(&[]) }, "use --elr off"),
        ("kafka:4.1.2", bug("early-hw"), "drop --bug"),
        ("kafka:4.1.2", plan(&[("log.dirs", "/data")]), "log.dirs cannot be set"),
        ("kafka:4.1.2", plan(&[("broker.session.timeout.ms", "9s")]), "number of milliseconds"),
        ("kafka:4.1.2", plan(&[("broker.session.timeout.ms", "300")]), "must be below"),
        ("kafka:4.1.2", plan(&[("replica.lag.time.max.ms", "100")]), "must not exceed replica.lag"),
        ("bundled", bug("late-hw"), "--bug: there is no bug `late-hw`"),
        ("bundled", plan(&[("no.such.thing", "1")]), "--broker-config no.such.thing"),
        ("bundled", plan(&[("highwater.elr", "false")]), "use --elr"),
        ("bundled", ClusterPlan { controllers: 3, ..plan(&[]) }, "has one controller"),
        ("bundled", ClusterPlan { brokers: 0, ..plan(&[]) }, "--brokers must be from 1"),
        ("bundled", ClusterPlan { brokers: 101, ..plan(&[]) }, "--brokers must be from 1"),
    ] {
        assert_refused(resolved(target, &plan), expected);
    }
}

fn folders_without_one_kafka_are_explained() {
    let dir = tempfile::tempdir().unwrap();
    let target = format!("kafka:{}", dir.path().display());
    assert_refused(resolved(&target, &plan(&[])), "holds no Kafka");
    std::fs::write(dir.path().join("gradlew"), "").unwrap();
    assert_refused(resolved(&target, &plan(&[])), "run `./gradlew jar`");
    std::fs::create_dir(dir.path().join("libs")).unwrap();
    for jar in ["libs/kafka_2.13-3.9.2.jar", "libs/kafka_2.13-4.1.2.jar"] {
        std::fs::write(dir.path().join(jar), "").unwrap();
    }
    assert_refused(resolved(&target, &plan(&[])), "several builds of Kafka (3.9.2, 4.1.2)");
}

fn missing_tools_are_named_with_the_fix() {
    let dir = tempfile::tempdir().unwrap();
    let this_program = std::env::current_exe().unwrap();
    let refusal = |java_version: &str| {
        let mut resolve = Command::new(&this_program);
        resolve.args(["resolve", "kafka:4.1.2"]).env_clear().env("FAKE_JAVA", java_version);
        let output = resolve.env("PATH", dir.path()).env("HIGHWATER_CACHE", dir.path()).output().unwrap();
        assert!(!output.status.success());
        String::from_utf8(output.stderr).unwrap()
    };
    assert!(refusal("").contains("needs Java 17 or later, and `java` cannot be run; install"));
    symlink(&this_program, dir.path().join("java")).unwrap();
    assert!(refusal("11.0.2").contains("needs Java 17 or later, and `java` is Java 11; install"));
    assert!(refusal("21").contains("needs Maven, and `mvn` cannot be run; install"));
}

fn the_bundled_broker_emulates_what_needs_a_sandbox() {
    let target = resolved("bundled", &plan(&[("replica.lag.time.max.ms", "900")])).unwrap();
    use highwater_interfaces::Capability::*;
    for capability in [
        ControlProcesses,
        CutPower,
        ReplaceDisks,
        DegradeDisks,
        ShiftClocks,
        BlockClientTraffic,
        BlockNodeTraffic,
        InterceptRequests,
    ] {
        assert!(target.capabilities(false).has(capability), "{capability:?}");
    }
    use FaultKind::{Delay, DiskFull, Partition, PowerLoss, SlowDisk};
    assert_eq!(target.info(false).target.emulated, [PowerLoss, Partition, DiskFull, SlowDisk, Delay]);
    let described = target.info(true).target;
    assert!(described.emulated.is_empty() && described.elr && described.strict_min_isr);
    assert_eq!((described.brokers, described.controllers), (vec![1, 2, 3], vec![101]));
    assert_eq!(described.shortened_timeouts["replica.lag.time.max.ms"], "900");
    assert_eq!(target.info(false).timeouts.replica_lag, Duration::from_millis(900));
}
