//! Everything that can refuse a run, before anything starts.

use anyhow::{Context, Result, bail, ensure};
use highwater_cluster::{ResolvedTarget, TargetSpec};
use highwater_history::{Event, FORMAT, FaultKind, Header, Target};
use highwater_nemesis::{check_random_faults, check_steps};
use highwater_sim::Simulation;

use crate::scenario::{SIMULATOR, SandboxMode, Spec, Switch, Workload};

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
    let topic = spec.topic.as_asked(spec.workload);
    let compacted = spec.topic.config.get("cleanup.policy").is_some_and(|policy| policy.contains("compact"));
    ensure!(
        !compacted || spec.workload == Workload::Retention,
        "cleanup.policy=compact is checked by --workload retention, not by {}",
        spec.workload
    );
    if spec.steps.is_empty()
        && let Err(error) = check_random_faults(&spec.faults, &topic)
    {
        ensure!(spec.scenario.optional_faults || spec.faults == FaultKind::ALL, error);
        gaps.push(Event::NotChecked { what: FaultKind::Elect.to_string(), why: error.to_string() });
    }
    let asks_for_all = spec.faults == FaultKind::ALL;
    spec.faults.retain(|kind| *kind != FaultKind::Elect || gaps.is_empty());
    let (backend, target) = if spec.target == SIMULATOR {
        prepare_simulator(&spec)?
    } else {
        prepare_processes(&mut spec, asks_for_all, &mut gaps)?
    };
    check_steps(&spec.steps, &target, &topic, spec.workload.coordinators())?;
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
    for (key, value) in &spec.clients.client_config {
        highwater_sim::check_client_setting(key, value)?;
    }
    let simulation = Simulation::new(&spec.cluster, spec.seed)?;
    let target = simulation.cluster().target().clone();
    Ok((Backend::Simulator(simulation), target))
}

fn prepare_processes(
    spec: &mut Spec,
    asks_for_all: bool,
    gaps: &mut Vec<Event>,
) -> Result<(Backend, Target)> {
    let target: TargetSpec = spec.target.parse()?;
    if target == TargetSpec::Bundled {
        check_bundled_topic(spec)?;
    }

    for (key, value) in &spec.clients.client_config {
        highwater_clients::check_client_setting(key, value)?;
    }
    let resolved = highwater_cluster::resolve(&target, &spec.cluster, &mut |line| eprintln!("{line}"))?;
    if !spec.scenario.client_config.is_empty() {
        let (producers, consumers) = spec.clients.sample_settings(resolved.pace());
        highwater_clients::check_combinations(producers.into_iter(), consumers.into_iter())?;
    }
    let sandboxed = use_sandbox(spec.sandbox)?;
    spec.scenario.sandbox = Some(if sandboxed { SandboxMode::On } else { SandboxMode::Off });
    for kind in std::mem::take(&mut spec.faults) {
        match resolved.cannot_make(kind, sandboxed) {
            None => spec.faults.push(kind),
            // "all" takes in the clock only where the target allows it.
            Some(why)
                if spec.steps.is_empty()
                    && (spec.scenario.optional_faults || (asks_for_all && kind == FaultKind::Clock)) =>
            {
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
