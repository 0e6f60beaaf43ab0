//! Everything that can refuse a run, before anything starts.

use anyhow::{Context, Result, bail, ensure};
use highwater_cluster::{ResolvedTarget, TargetSpec};
use highwater_history::{Event, FORMAT, Header, Target};
use highwater_nemesis::check_steps;
use highwater_sim::Simulation;

use crate::scenario::{SIMULATOR, SandboxMode, Spec, Switch};

pub enum Backend {
    Processes(Box<ResolvedTarget>),
    Simulator(Simulation),
}

/// A run that is known to be possible on this machine.
pub struct Prepared {
    pub spec: Spec,
    pub backend: Backend,
    pub header: Header,
    /// Default faults that cannot be made here, as `NotChecked` events.
    pub gaps: Vec<Event>,
}

/// Fetches what the target needs, but enters no namespace and leaves no thread behind.
pub fn prepare(mut spec: Spec) -> Result<Prepared> {
    let mut gaps = Vec::new();
    let (backend, target) = if spec.target == SIMULATOR {
        prepare_simulator(&spec)?
    } else {
        prepare_processes(&mut spec, &mut gaps)?
    };
    let topic = spec.topic.as_asked();
    check_steps(&spec.steps, &target, &topic)?;
    spec.scenario.elr = spec.scenario.elr.or(target.elr.then_some(Switch(true)));
    let header = Header {
        format: FORMAT,
        guarantee: spec.guarantee,
        seed: spec.seed,
        scenario: spec.scenario.name.clone(),
        workload: spec.workload.to_string(),
        target,
        topic,
        faults: spec.faults.iter().copied().filter(|kind| spec.counts_on(*kind)).collect(),
        faults_required: !spec.scenario.optional_faults,
    };
    Ok(Prepared { spec, backend, header, gaps })
}

fn prepare_simulator(spec: &Spec) -> Result<(Backend, Target)> {
    check_bundled_topic(spec)?;
    for (key, value) in &spec.log.client_config {
        highwater_sim::check_client_setting(key, value)?;
    }
    let simulation = Simulation::new(&spec.cluster, spec.seed)?;
    let target = simulation.cluster().target().clone();
    Ok((Backend::Simulator(simulation), target))
}

fn prepare_processes(spec: &mut Spec, gaps: &mut Vec<Event>) -> Result<(Backend, Target)> {
    let target: TargetSpec = spec.target.parse()?;
    if target == TargetSpec::Bundled {
        check_bundled_topic(spec)?;
    }
    let compacted = spec.topic.config.get("cleanup.policy").is_some_and(|policy| policy.contains("compact"));
    ensure!(!compacted, "cleanup.policy=compact needs records with keys, and the log workload has none");
    for (key, value) in &spec.log.client_config {
        highwater_clients::check_client_setting(key, value)?;
    }
    let resolved = highwater_cluster::resolve(&target, &spec.cluster, &mut |line| eprintln!("{line}"))?;
    if !spec.log.client_config.is_empty() {
        let pace = resolved.pace();
        highwater_clients::check_combinations(
            spec.log.producer_settings(pace),
            spec.log.consumer_settings(pace),
        )?;
    }
    let sandboxed = use_sandbox(spec.sandbox)?;
    spec.scenario.sandbox = Some(if sandboxed { SandboxMode::On } else { SandboxMode::Off });
    for kind in std::mem::take(&mut spec.faults) {
        match resolved.cannot_make(kind, sandboxed) {
            None => spec.faults.push(kind),
            Some(why) if spec.scenario.optional_faults && spec.steps.is_empty() => {
                gaps.push(Event::NotChecked { what: kind.to_string(), why })
            }
            Some(why) => bail!(why),
        }
    }
    let described = resolved.describe(sandboxed);
    Ok((Backend::Processes(Box::new(resolved)), described))
}

fn check_bundled_topic(spec: &Spec) -> Result<()> {
    let mut settings = spec.topic.config.iter();
    settings
        .try_for_each(|(key, value)| highwater_broker::check_topic_setting(key, value))
        .context("--topic-config")
}

fn use_sandbox(mode: SandboxMode) -> Result<bool> {
    if mode == SandboxMode::Off {
        return Ok(false);
    }
    let missing = highwater_sandbox::probe().into_iter().find(|capability| !capability.available);
    match (missing, mode) {
        (Some(missing), SandboxMode::On) => bail!(
            "the sandbox needs {}, but {}\nTo enable that, run: {}\nOr use --sandbox off.",
            missing.name,
            missing.problem.unwrap_or_default(),
            missing.fix.unwrap_or_default()
        ),
        (missing, _) => Ok(missing.is_none()),
    }
}
