//! Reading the file of a `command:` target.

use anyhow::Result;
use highwater_cluster::ResolvedTarget;
use highwater_history::{FaultKind, Replication};
use highwater_interfaces::Capability;
use highwater_interfaces::ClusterPlan;

use crate::lab::{assert_refused, example, plan, resolved_text};

crate::tests![
    the_least_file_promises_nothing,
    promises_follow_the_version,
    files_saved_on_windows_read_the_same,
    mistakes_are_named,
    flags_that_the_file_would_ignore_are_refused,
    a_syntax_error_does_not_quote_a_secret,
];

const LEAST: &str = "replication = \"other\"\n[broker]\nstart = [\"sleep\", \"1\"]\n";

fn read(text: impl AsRef<[u8]>, plan: &ClusterPlan) -> Result<ResolvedTarget> {
    resolved_text(text, plan, tempfile::tempdir()?.path())
}

fn the_least_file_promises_nothing() {
    let target = read(LEAST, &plan(&[("num.partitions", "3")])).unwrap();
    let described = target.info(false).target;
    assert_eq!((described.replication, described.version), (Replication::Other, None));
    assert!(described.controllers.is_empty() && described.emulated.is_empty());
    assert!(!described.strict_min_isr && !described.elr);
    for (needed, fault) in
        [(Capability::CutPower, FaultKind::PowerLoss), (Capability::BlockNodeTraffic, FaultKind::Partition)]
    {
        let reason = target.capabilities(false).why_missing(needed, fault).unwrap();
        assert!(reason.starts_with(fault.name()) && reason.contains("--sandbox on"), "{reason}");
        assert!(target.capabilities(true).has(needed));
    }
}

fn promises_follow_the_version() {
    for (version, strict_min_isr, automatic_unclean_election) in [
        ("3.6.2", false, false),
        ("3.7", true, false),
        ("3.9.2", true, true),
        ("3.10", true, true),
        ("7.6.1-ccs", false, false),
    ] {
        let facts =
            read(format!("kafka_version = {version:?}\n{LEAST}"), &plan(&[])).unwrap().info(true).target;
        let promised = (facts.strict_min_isr, facts.automatic_unclean_election);
        assert_eq!(promised, (strict_min_isr, automatic_unclean_election), "{version}");
    }
}

fn files_saved_on_windows_read_the_same() {
    let text = format!("\u{feff}{}", example("bundled.toml").replace('\n', "\r\n"));
    let target = read(&text, &plan(&[])).unwrap();
    assert_eq!(
        target.info(false).timeouts,
        read(example("bundled.toml"), &plan(&[])).unwrap().info(false).timeouts
    );
    assert!(target.info(true).target.elr);
    assert_refused(
        read(text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), &plan(&[])),
        "not UTF-8",
    );
}

fn mistakes_are_named() {
    let service = "[[service]]\nname = \"s3\"\nstart = [\"sleep\"]\n";
    for (text, expected) in [
        (String::new(), "missing field `replication`"),
        (LEAST.replace("other", "raft"), "`isr` or `other`"),
        (format!("{LEAST}stop = []"), "line 4: unknown field `stop`"),
        (LEAST.replace("[\"sleep\", \"1\"]", "\"sleep 1\""), "line 3: expected a list such as"),
        (LEAST.replace("\"sleep\", \"1\"", ""), "[broker]: a command is empty"),
        (LEAST.replace("sleep\", \"1", "sleep 1"), "no shell runs it"),
        (LEAST.replace("sleep", "./absent"), "`./absent` is not an executable file"),
        (LEAST.replace('1', "{{prot}}"), "no placeholder {{prot}} here; choose from"),
        (LEAST.replace('1', "{{config_file}}"), "no placeholder {{config_file}}"),
        (LEAST.replace('1', "{{service.s3.port}}"), "no placeholder {{service.s3.port}}"),
        (LEAST.replace('1', "{{id"), "has no `}}`"),
        (LEAST.replace('1', "{{env.HIGHWATER_UNSET}}"), "set the environment variable HIGHWATER_UNSET"),
        (format!("{LEAST}config = \"\"\nconfig_name = \"../x\""), "plain file name"),
        (format!("{LEAST}[pace]\npatience = 30"), "such as \"600ms\""),
        (format!("{LEAST}{service}{service}"), "two services are named"),
        (format!("{LEAST}{}", service.replace("s3", "../s3")), "must be letters"),
        (
            format!("{LEAST}{}", service.replace("\"]", "\", \"{{id}}\"]")),
            "[[service]]: there is no placeholder {{id}}",
        ),
        (format!("elr = true\n{LEAST}"), "needs replication = \"isr\""),
        (format!("metadata_log = true\n{LEAST}"), "needs a [controller]"),
        (format!("kafka_version = \"new\"\n{LEAST}"), "not a version"),
    ] {
        assert!(assert_refused(read(text, &plan(&[])), expected).contains("target.toml: "));
    }
}

fn flags_that_the_file_would_ignore_are_refused() {
    let flush = plan(&[("log.flush.interval.messages", "1")]);
    assert_refused(read(LEAST, &flush), "log.flush.interval.messages would be ignored");
    assert!(read(LEAST.replace('1', "{{setting.log.flush.interval.messages}}"), &flush).is_ok());
    assert_refused(read(LEAST, &ClusterPlan { controllers: 3, ..plan(&[]) }), "no [controller] table");
    assert_refused(read(LEAST, &ClusterPlan { elr: Some(true), ..plan(&[]) }), "--elr cannot change");
    let without_elr = read(example("bundled.toml"), &ClusterPlan { elr: Some(false), ..plan(&[]) });
    assert!(!without_elr.unwrap().info(true).target.elr);
}

fn a_syntax_error_does_not_quote_a_secret() {
    let message = assert_refused(read(format!("{LEAST}env.PASSWORD = \"hunter22"), &plan(&[])), "line 4");
    assert!(!message.contains("hunter22"), "{message}");
}
