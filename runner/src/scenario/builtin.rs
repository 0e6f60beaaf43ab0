//! The scenarios that are compiled into the binary.

use super::Scenario;

macro_rules! builtins {
    ($($name:literal),+ $(,)?) => {
        &[$(($name, include_str!(concat!("../../../scenarios/", $name, ".toml")))),+]
    };
}

const BUILTINS: &[(&str, &str)] = builtins![
    "acks1-failover",
    "all-killed",
    "all-power-loss",
    "controller-power-loss",
    "forgotten-retention",
    "empty-remote-index",
    "held-followers",
    "large-metadata",
    "last-replica-standing",
    "late-endtxn",
    "late-produce",
    "leaderless-marker",
    "lost-ack",
    "min-isr-while-offline",
    "missed-marker",
    "missed-tombstone",
    "mixed-release-markers",
    "old-level-reassignment",
    "recreated-while-down",
    "replace-brokers",
    "replaced-disk",
    "replica-from-tier",
    "retention-at-start",
    "rolling-upgrade",
    "shared-new-partition",
    "shrunk-isr",
    "smaller-segments",
    "torn-checkpoint",
    "tiered-power-loss",
    "torn-remote-index",
    "unclean-election",
];

pub fn names() -> Vec<&'static str> {
    BUILTINS.iter().map(|(name, _)| *name).collect()
}

pub fn find(name: &str) -> Option<Scenario> {
    let (_, text) = BUILTINS.iter().find(|(known, _)| *known == name)?;
    let scenario = Scenario::parse(text.as_bytes()).expect("a test parses every built-in scenario");
    Some(Scenario { name: Some(name.to_owned()), ..scenario })
}

/// Each name with its description, for `--help`.
pub fn listing() -> String {
    let line = |name| {
        format!("  {name}\n      {}\n", find(name).and_then(|found| found.description).unwrap_or_default())
    };
    names().into_iter().map(line).collect()
}
