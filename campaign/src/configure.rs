//! From a matrix and flags to configurations that are known to run on this machine.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use highwater_history::FaultKind;
use highwater_runner::note;
use highwater_runner::scenario::trust;
use highwater_runner::scenario::{Scenario, Workload};
use highwater_runner::stderr::say;

use super::matrix::Combination;
use super::plan::Configuration;

#[derive(Default)]
pub struct Configured {
    pub configurations: Vec<Configuration>,
    /// One for each configuration, with its secrets.
    pub scenarios: Vec<Scenario>,
    pub not_checked: Vec<String>,
    /// How many were left out for being the same as another.
    merged: usize,
}

/// Refuses whatever a run would refuse before it starts, and fetches what the targets need.
pub fn configure(combinations: &[Combination], flags: &Scenario, seed: u64) -> Result<Configured> {
    let mut configured = Configured::default();
    for combination in combinations {
        let mut overlay = combination.overlay.overlaid(flags);
        overlay.seed = None;
        let (mut supported, mut refusals) = (0, Vec::new());
        for workload in workloads(&combination.base, &overlay)? {
            overlay.workload = Some(workload);
            let mut scenario = combination.base.overlaid(&overlay);
            scenario.seed = None;
            scenario.resolve_bug_none();
            match describe(combination, &overlay, &scenario, seed) {
                Ok(configuration) => {
                    supported += 1;
                    configured.add(configuration, scenario)?;
                }
                Err(refusal) => refusals.push(refusal),
            }
        }
        if supported == 0 {
            return Err(refusals.swap_remove(0));
        }
        configured.not_checked.extend(refusals.iter().map(|refusal| format!("{refusal:#}")));
    }
    if configured.merged > 0 {
        let (left, all) = (configured.scenarios.len(), configured.scenarios.len() + configured.merged);
        note!("note: only {left} of {all} configurations differ; a flag may override what told them apart");
    }
    Ok(configured)
}

/// Steps are written for one workload. Random faults suit any.
fn workloads(base: &Scenario, overlay: &Scenario) -> Result<Vec<Workload>> {
    Ok(match overlay.given_workload().or(base.given_workload()) {
        Some(workload) => vec![workload],
        None if base.steps()?.is_empty() => Workload::USUAL.to_vec(),
        None => vec![Workload::Log],
    })
}

fn describe(
    combination: &Combination,
    overlay: &Scenario,
    scenario: &Scenario,
    seed: u64,
) -> Result<Configuration> {
    let flags = overlay.as_flags()?;
    let name = name(scenario, &combination.settings, &flags)?;
    let refused = || format!("cannot run {name}");
    let plan = scenario.with_seed(seed).plan().with_context(refused)?;
    // No other machine would help with these: `all` means an operation only where it applies, and a combined node's
    // disk is a voter's.
    let is_ruled_out = |kind: FaultKind| {
        kind.is_operation() || (kind == FaultKind::DiskLoss && plan.header().target.has_combined_nodes())
    };
    if let Some((_, why)) = plan.faults().left_out.iter().find(|(kind, _)| !is_ruled_out(*kind)) {
        bail!("{}: {why}. Or name the faults to make, with --faults", refused());
    }
    if plan.acknowledges_nothing() {
        say("warning:", &format!("nothing is acknowledged under acks=0, so {name} cannot pass"));
    }
    let source = combination.source.as_deref().map(as_argument);
    let flags = flags.into_iter().flat_map(|(flag, value)| match &*value {
        // A switch takes its value only in this form.
        "true" | "false" => vec![format!("--{flag}={value}")],
        _ => vec![format!("--{flag}"), value],
    });
    // The campaign was given it, or it would have been refused.
    let trust = (!trust::demands(scenario, overlay).is_empty()).then(|| "--trust".to_owned());
    Ok(Configuration {
        name,
        target: scenario.target().to_string(),
        workload: plan.workload().to_string(),
        guarantee: plan.header().guarantee.to_string(),
        expect: combination.expect,
        arguments: source.into_iter().chain(trust).chain(flags).collect(),
        scenario: scenario.to_toml()?,
    })
}

/// A path that cannot be taken for a flag.
pub fn as_argument(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.starts_with('-') { format!("./{text}") } else { text.into_owned() }
}

/// Such as `all-killed on kafka:4.1.2 (log, elr=off)`. A setting shows the value that is in force.
fn name(scenario: &Scenario, settings: &Scenario, flags: &[(String, String)]) -> Result<String> {
    let as_word = |(flag, value): &(String, String)| {
        if flag.ends_with("-config") { value.clone() } else { format!("{flag}={value}") }
    };
    let key = |word: &str| word.split('=').next().unwrap_or_default().to_owned();
    let mut details = Vec::from_iter(scenario.workload.map(|workload| workload.to_string()));
    let mut shown = vec!["bug".to_owned()];
    match &settings.name {
        Some(name) => details.push(name.clone()),
        None => shown.extend(settings.as_flags()?.iter().map(|flag| key(&as_word(flag)))),
    }
    shown.retain(|key| key != "target" && key != "workload");
    details.extend(flags.iter().map(as_word).filter(|word| shown.contains(&key(word))));
    let has_faults = scenario.faults.as_ref().is_none_or(|faults| !faults.0.is_empty());
    let plan = scenario.name.as_deref().unwrap_or(if has_faults { "random faults" } else { "no faults" });
    Ok(format!("{plan} on {} ({})", scenario.target(), details.join(", ")))
}

impl Configured {
    /// A flag that overrides an axis makes its entries the same, and then one of them is enough.
    fn add(&mut self, mut configuration: Configuration, scenario: Scenario) -> Result<()> {
        if let Some(twin) = self.scenarios.iter().position(|known| *known == scenario) {
            ensure!(
                self.configurations[twin].expect == configuration.expect,
                "{} comes twice, with different expected verdicts; does a flag override what told them apart?",
                configuration.name
            );
            self.merged += 1;
            return Ok(());
        }
        if self.configurations.iter().any(|known| known.name == configuration.name) {
            configuration.name += &format!(" #{}", self.configurations.len() + 1);
        }
        self.configurations.push(configuration);
        self.scenarios.push(scenario);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bug_none_takes_a_scenarios_bug_out_of_its_runs_and_of_their_command() {
        let planted = Combination {
            source: None,
            base: Scenario::parse(b"target = 'sim'\nworkload = 'log'\nbug = 'early-hw'").unwrap(),
            overlay: Scenario::default(),
            settings: Scenario::default(),
            expect: None,
        };
        let flags = Scenario { bug: Some("none".to_owned()), ..Scenario::default() };
        let configured = configure(&[planted], &flags, 1).unwrap();
        assert_eq!(configured.scenarios[0].bug, None);
        assert!(configured.configurations[0].arguments.join(" ").contains("--bug none"));
    }
}
