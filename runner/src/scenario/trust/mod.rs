//! A scenario, a campaign file or a run folder can come from anyone, so only the command line may choose a program
//! to run or a cluster to contact.

mod settings;

use anyhow::{Result, ensure};

pub(crate) use settings::is_inert;

use super::{ClientChoice, Scenario};

/// Something that a file sets, and that needs the command line's consent.
#[derive(PartialEq)]
pub struct Demand {
    /// The flag that would set the same, without its dashes.
    pub flag: &'static str,
    /// The name of the setting, if the flag takes `K=V`.
    pub key: Option<String>,
    /// It shows no value but a target, since others may hold a secret.
    refusal: String,
}

/// Refuses what the scenarios of a file demand. Each has the flags that were `given` laid over it already.
pub fn check_file<'a>(scenarios: impl IntoIterator<Item = &'a Scenario>, given: &Scenario) -> Result<()> {
    let mut all = Vec::new();
    for demand in scenarios.into_iter().flat_map(|scenario| demands(scenario, given)) {
        if !all.contains(&demand) {
            all.push(demand);
        }
    }
    refuse(&all, "Or add --trust, which allows all that the file and those that it names ask for")
}

/// The same for a run folder.
pub fn check_folder(scenario: &Scenario, given: &Scenario) -> Result<()> {
    refuse(&demands(scenario, given), "The values are in its scenario.toml")
}

fn refuse(demands: &[Demand], closing: &str) -> Result<()> {
    let lines: String = demands.iter().map(|demand| format!("\n  {}", demand.refusal)).collect();
    ensure!(
        demands.is_empty(),
        "only the command line may choose a program to run or a cluster to contact. Read it and, if you trust it, \
         allow each of these:{lines}\n{closing}"
    );
    Ok(())
}

/// What `scenario` asks for beyond what was `given` on the command line.
pub fn demands(scenario: &Scenario, given: &Scenario) -> Vec<Demand> {
    let mut demands = Vec::new();
    if let (Some(target), None) = (&scenario.target, &given.target)
        && let Some(effect) = target.side_effect()
    {
        let target = target.to_string();
        let refusal = format!("the target {target:?} {effect}; pass that target again with --target");
        demands.push(Demand { flag: "target", key: None, refusal });
    }
    for (flag, effect, is_set) in CHOICES {
        if is_set(scenario) && !is_set(given) {
            demands.push(Demand {
                flag,
                key: None,
                refusal: format!("{flag} {effect}; pass it again with --{flag}"),
            });
        }
    }
    let drawn = scenario.drawn.clone().unwrap_or_default();
    for (flag, set, given) in [
        ("topic-config", &scenario.topic_config, &given.topic_config),
        ("broker-config", &scenario.broker_config, &given.broker_config),
        ("broker-config", &drawn.broker_config, &given.broker_config),
        ("client-config", &scenario.client_config, &given.client_config),
        ("client-config", &drawn.client_config, &given.client_config),
    ] {
        let doubtful = set.0.iter().filter(|(key, value)| !settings::is_inert(key, value));
        demands.extend(doubtful.filter(|(key, _)| !given.0.contains_key(*key)).map(|(key, _)| Demand {
            flag,
            key: Some(key.clone()),
            refusal: format!(
                "the setting {key:?} may name a file, a class, a command or an address; pass it again with --{flag}"
            ),
        }));
    }
    demands
}

/// A flag, what it lets a file do, and whether a scenario has it do so.
type Choice = (&'static str, &'static str, fn(&Scenario) -> bool);

const CHOICES: &[Choice] = &[
    ("client-properties", "sends credentials, and can name a server that gets them", |it| {
        it.client_properties.is_some()
    }),
    ("token-command", "runs a command", |it| it.token_command.is_some()),
    ("fault-commands", "runs commands", |it| it.fault_commands.is_some()),
    ("app", "runs a command", |it| it.app.is_some()),
    ("template", "sends a file of yours to the service", |it| it.template.is_some()),
    ("client", "runs a command", |it| matches!(it.client, Some(ClientChoice::Command(_)))),
    ("upgrade-to", "starts programs from a folder", |it| {
        it.upgrade_to.as_ref().is_some_and(|target| target.side_effect().is_some())
    }),
    ("topic", "writes to a topic that exists", |it| it.topic.is_some()),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_refusal_names_all_that_must_be_given_again() {
        let stored =
            Scenario::parse(b"target = 'external:a:1'\nclient-properties = 'c'\ntopic = 't'").unwrap();
        let refusal = check_folder(&stored, &Scenario::default()).unwrap_err().to_string();
        assert!(
            ["--target", "--client-properties", "--topic"].iter().all(|flag| refusal.contains(flag)),
            "{refusal}"
        );
    }

    #[test]
    fn no_built_in_scenario_needs_trust() {
        use crate::scenario::builtin;
        for name in builtin::names() {
            check_folder(&builtin::find(name).unwrap(), &Scenario::default()).unwrap();
        }
    }
}
