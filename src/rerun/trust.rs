//! A run folder can come from anyone, so nothing in it may choose a program to run.

use anyhow::{Result, ensure};
use highwater_cluster::TargetSpec;

use crate::scenario::{ClientChoice, Scenario};
use crate::target::{SIMULATOR, is_external};

/// Settings whose values are words from a fixed list.
const WORD_SETTINGS: &[&str] = &[
    "auto.offset.reset",
    "cleanup.policy",
    "compression.codec",
    "compression.type",
    "debug",
    "isolation.level",
    "log.cleanup.policy",
    "log.message.timestamp.type",
    "message.timestamp.type",
    "partitioner",
];

/// The last part of a name under which even a number would be taken for a file, a class or a command.
const NAMES_SOMETHING: &[&str] = &[
    "class",
    "classes",
    "cmd",
    "dir",
    "dirs",
    "file",
    "location",
    "name",
    "path",
    "paths",
    "providers",
    "reporters",
];

/// Refuses a target or a setting that could load code, unless the user has `given` it on the command line.
pub fn check(scenario: &Scenario, given: &Scenario) -> Result<()> {
    let mut refusals = Vec::new();
    if let (Some(target), None) = (&scenario.target, &given.target)
        && target != SIMULATOR
        && !matches!(target.parse()?, TargetSpec::Bundled | TargetSpec::KafkaVersion(_))
    {
        let danger = if is_external(target) {
            "sends records and credentials to an address that the run folder names"
        } else {
            "starts programs that the run folder names"
        };
        refusals.push(format!(
            "its target is {target:?}, which {danger}. If you trust that, pass that target again with --target"
        ));
    }
    for (flag, is_stored, is_given) in [
        ("--client-properties", scenario.client_properties.is_some(), given.client_properties.is_some()),
        ("--token-command", scenario.token_command.is_some(), given.token_command.is_some()),
        ("--fault-commands", scenario.fault_commands.is_some(), given.fault_commands.is_some()),
        ("--app", scenario.app.is_some(), given.app.is_some()),
        ("--template", scenario.template.is_some(), given.template.is_some()),
        ("--client", matches!(scenario.client, Some(ClientChoice::Command(_))), given.client.is_some()),
        ("--topic", scenario.topic.is_some(), given.topic.is_some()),
    ] {
        if is_stored && !is_given {
            refusals.push(format!(
                "it sets {flag}, which a run folder may not choose. Read its value in scenario.toml and, if you trust \
                 it, pass it again"
            ));
        }
    }
    let drawn = scenario.drawn.clone().unwrap_or_default();
    for (flag, stored, given) in [
        ("--topic-config", &scenario.topic_config, &given.topic_config),
        ("--broker-config", &scenario.broker_config, &given.broker_config),
        ("--broker-config", &drawn.broker_config, &given.broker_config),
        ("--client-config", &scenario.client_config, &given.client_config),
        ("--client-config", &drawn.client_config, &given.client_config),
    ] {
        for (key, _) in
            stored.0.iter().filter(|(key, value)| !given.0.contains_key(*key) && !is_inert(key, value))
        {
            refusals.push(format!(
                "it sets {key:?}, and such a setting can name a file, a class or a library to load. Read its value in \
                 scenario.toml and, if you trust it, pass it again with {flag}"
            ));
        }
    }
    ensure!(refusals.is_empty(), "{}", refusals.join("\nAlso, "));
    Ok(())
}

/// Kafka and librdkafka have many settings that load code and keep adding more, so this lists what is safe instead.
fn is_inert(key: &str, value: &str) -> bool {
    let only = |text: &str, others: &str| {
        text.chars().all(|char| char.is_ascii_alphanumeric() || others.contains(char))
    };
    let is_quantity =
        value.parse::<f64>().is_ok_and(f64::is_finite) || value.to_ascii_lowercase().parse::<bool>().is_ok();
    let names_something = key.rsplit(['.', '_']).next().is_some_and(|last| NAMES_SOMETHING.contains(&last));
    only(key, "._")
        && if WORD_SETTINGS.contains(&key) { only(value, "_,") } else { is_quantity && !names_something }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_refusal_names_all_that_must_be_given_again() {
        let stored =
            Scenario::parse(b"target = 'external:a:1'\nclient-properties = 'c'\ntopic = 't'").unwrap();
        let refusal = check(&stored, &Scenario::default()).unwrap_err().to_string();
        assert!(
            ["--target", "--client-properties", "--topic"].iter().all(|flag| refusal.contains(flag)),
            "{refusal}"
        );
    }

    #[test]
    fn only_quantities_and_known_words_are_taken_on_trust() {
        for (key, value) in [
            ("flush.messages", "1"),
            ("enable.idempotence", "True"),
            ("compression.type", "zstd"),
            ("retention.ms", "-1"),
        ] {
            assert!(is_inert(key, value), "{key}");
        }
        for (key, value) in [
            ("plugin.library.paths", "./theirs.so"),
            ("plugin.library.paths", "1"),
            ("metric.reporters", "their.Reporter"),
            ("compression.type", "${file:/etc/passwd:root}"),
            ("a\nmetric.reporters=x\nb", "1"),
        ] {
            assert!(!is_inert(key, value), "{key}");
        }
    }
}
