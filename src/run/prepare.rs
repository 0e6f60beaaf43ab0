//! Everything that can refuse a run, before anything starts.

use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use highwater_cluster::external::{self, Remote, Survey};
use highwater_cluster::{ResolvedTarget, TargetSpec, docker};
use highwater_history::{Event, FORMAT, FaultKind, Header, Target};
use highwater_interfaces::Pace;
use highwater_nemesis::{check_capabilities, check_random_faults, check_steps, why_unavailable};
use highwater_sim::Simulation;

use super::driver::Driver;
use super::inquiry::inquire;
use super::metrics::Metrics;
use crate::scenario::{ExternalPlan, SandboxMode, Spec, Switch, Workload};
use crate::target::SIMULATOR;

pub enum Backend {
    Processes(Box<ResolvedTarget>),
    Simulator(Simulation),
    Docker(Box<docker::Image>),
    External(Box<External>),
}

pub struct External {
    pub plan: ExternalPlan,
    pub remote: Rc<Remote>,
    pub survey: Survey,
}

/// A run that is known to be possible on this machine.
pub struct Prepared {
    pub spec: Spec,
    pub backend: Backend,
    /// None for librdkafka.
    pub driver: Option<Driver>,
    pub header: Header,
    /// Default faults that cannot be made here, and what the cluster does not show, as `NotChecked` events.
    pub gaps: Vec<Event>,
    pub metrics: Option<Metrics>,
}

impl Prepared {
    /// Those that are not about what an external cluster hides.
    pub fn gaps_in_faults(&self) -> impl Iterator<Item = &Event> {
        self.gaps
            .iter()
            .filter(|gap| !matches!(&self.backend, Backend::External(it) if it.survey.gaps.contains(gap)))
    }
}

/// Fetches what the target needs, but enters no namespace and, where one may follow, leaves no thread behind.
pub fn prepare(spec: Spec) -> Result<Prepared> {
    highwater_secrets::remove_abandoned_folders();
    spec.scenario.clone().without_secrets(check_and_fetch(spec))
}

fn check_and_fetch(mut spec: Spec) -> Result<Prepared> {
    let mut faults = FaultSieve::new(&spec);
    let external = spec.external.take();
    faults.sift_for_clients(&mut spec, external.is_some())?;
    let (backend, target) = match external {
        Some(plan) => prepare_external(&mut spec, plan, &mut faults)?,
        None => {
            check_topic(&spec)?;
            faults.sift_elections(&mut spec, |_| true)?;
            prepare_own(&mut spec, &mut faults)?
        }
    };
    let driver = Driver::obtain(&spec, &backend)?;
    let topic = spec.topic.as_asked(spec.workload);
    let capabilities = match &backend {
        Backend::Processes(resolved) => resolved.capabilities(target.sandboxed),
        Backend::Simulator(simulation) => simulation.cluster().capabilities(),
        Backend::Docker(image) => image.capabilities(),
        Backend::External(it) => external::capabilities(it.plan.commands.as_ref()),
    };
    check_steps(&spec.steps, &target, &capabilities, &topic, spec.workload.coordinators())?;
    spec.scenario.elr = spec.scenario.elr.or((target.elr && !target.external).then_some(Switch(true)));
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
    Ok(Prepared { spec, backend, driver, header, gaps: faults.gaps, metrics: None })
}

/// Takes out the faults that cannot be made, or refuses the run if the user counts on one.
struct FaultSieve {
    asks_for_all: bool,
    gaps: Vec<Event>,
}

impl FaultSieve {
    fn new(spec: &Spec) -> Self {
        Self { asks_for_all: spec.faults == FaultKind::ALL, gaps: Vec::new() }
    }

    /// "all" takes in the faults that are `dispensable` only where the target allows them.
    fn sift(
        &mut self,
        spec: &mut Spec,
        dispensable: &[FaultKind],
        why_not: impl Fn(FaultKind) -> Option<String>,
    ) -> Result<()> {
        for kind in std::mem::take(&mut spec.faults) {
            let is_optional =
                spec.scenario.optional_faults || (self.asks_for_all && dispensable.contains(&kind));
            match why_not(kind) {
                None => spec.faults.push(kind),
                Some(why) if spec.steps.is_empty() && is_optional => {
                    self.gaps.push(Event::NotChecked { what: kind.to_string(), why })
                }
                Some(why) => bail!(why),
            }
        }
        Ok(())
    }

    fn sift_for_clients(&mut self, spec: &mut Spec, is_external: bool) -> Result<()> {
        let (is_app, lacks_relay) = (spec.workload == Workload::App, is_external && spec.clients.is_driven);
        self.sift(spec, FaultKind::ALL, |kind| match kind {
            FaultKind::Request if is_app => {
                Some("a request fault catches only Highwater's own clients, and --app has none".to_owned())
            }
            _ if lacks_relay && external::RELAYED_FAULTS.contains(&kind) => Some(format!(
                "{kind} on an external cluster needs a relay that only librdkafka can use; leave --client out"
            )),
            _ => None,
        })
    }

    /// An election needs another fault, among those that `reach_brokers`, to have displaced a leader.
    fn sift_elections(&mut self, spec: &mut Spec, reach_brokers: impl Fn(FaultKind) -> bool) -> Result<()> {
        let counts =
            |kind: &FaultKind| spec.steps.is_empty() && (*kind == FaultKind::Elect || reach_brokers(*kind));
        let kinds: Vec<_> = spec.faults.iter().copied().filter(counts).collect();
        let why = check_random_faults(&kinds, &spec.topic.as_asked(spec.workload)).err();
        self.sift(spec, FaultKind::ALL, |kind| {
            why.as_ref().filter(|_| kind == FaultKind::Elect).map(ToString::to_string)
        })
    }

    fn sift_external(&mut self, spec: &mut Spec, plan: &ExternalPlan) -> Result<()> {
        let commands = plan.commands.as_ref();
        let capabilities = external::capabilities(commands);
        self.sift(spec, FaultKind::ALL, |kind| why_unavailable(kind, &capabilities))?;
        check_capabilities(&spec.steps, &capabilities)
    }

    fn sift_external_elections(&mut self, spec: &mut Spec, plan: &ExternalPlan) -> Result<()> {
        let commanded = |kind| plan.commands.as_ref().is_some_and(|commands| commands.makes(kind));
        self.sift_elections(spec, commanded).context("here only --fault-commands can displace a leader")
    }
}

/// Leaves the faults that a run would make, without asking the cluster anything.
pub fn sift_external_faults(spec: &mut Spec, plan: &ExternalPlan) -> Result<()> {
    // Only the cluster can tell that its topic has no followers.
    spec.topic.replication_factor = spec.scenario.replication_factor.unwrap_or(2);
    let mut faults = FaultSieve::new(spec);
    faults.sift_for_clients(spec, true)?;
    faults.sift_external(spec, plan)?;
    faults.sift_external_elections(spec, plan)
}

fn check_topic(spec: &Spec) -> Result<()> {
    let compacted = spec.topic.config.get("cleanup.policy").is_some_and(|policy| policy.contains("compact"));
    ensure!(
        !compacted || spec.workload == Workload::Retention,
        "cleanup.policy=compact is checked by --workload retention, not by {}",
        spec.workload
    );
    Ok(())
}

fn prepare_external(
    spec: &mut Spec,
    plan: ExternalPlan,
    faults: &mut FaultSieve,
) -> Result<(Backend, Target)> {
    check_client_settings(spec)?;
    faults.sift_external(spec, &plan)?;
    plan.commands.iter().try_for_each(|commands| commands.check_programs(&spec.faults))?;
    let (remote, survey) = inquire(spec, &plan)?;
    check_topic(spec)?;
    faults.sift_external_elections(spec, &plan)?;
    check_client_combinations(spec, survey.pace)?;
    faults.gaps.extend(survey.gaps.iter().cloned());
    let target = survey.target.clone();
    Ok((Backend::External(Box::new(External { plan, remote: Rc::new(remote), survey })), target))
}

fn prepare_own(spec: &mut Spec, faults: &mut FaultSieve) -> Result<(Backend, Target)> {
    if spec.target == SIMULATOR {
        return prepare_simulator(spec);
    }
    let target: TargetSpec = spec.target.parse()?;
    if target == TargetSpec::Bundled {
        check_bundled_topic(spec)?;
    }
    check_client_settings(spec)?;
    match &target {
        TargetSpec::Docker(image) => prepare_docker(spec, image, faults),
        _ => prepare_processes(spec, &target, faults),
    }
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

fn prepare_docker(spec: &mut Spec, image: &str, faults: &mut FaultSieve) -> Result<(Backend, Target)> {
    ensure!(spec.sandbox != SandboxMode::On, "containers do not run in the sandbox; leave --sandbox out");
    ensure!(
        spec.scenario.writeback.is_none(),
        "--writeback matters only to power loss, which containers do not have"
    );
    let image = docker::Image::new(image, &spec.cluster)?;
    check_client_combinations(spec, image.pace)?;
    faults.sift(spec, FaultKind::ALL, |kind| why_unavailable(kind, &image.capabilities()))?;
    check_capabilities(&spec.steps, &image.capabilities())?;
    highwater_cluster::block_on(docker::Engine::connect())?;
    let target = image.target.clone();
    Ok((Backend::Docker(Box::new(image)), target))
}

fn prepare_processes(
    spec: &mut Spec,
    target: &TargetSpec,
    faults: &mut FaultSieve,
) -> Result<(Backend, Target)> {
    let resolved = highwater_cluster::resolve(target, &spec.cluster, &mut |line| note!("{line}"))?;
    check_client_combinations(spec, resolved.pace())?;
    let sandboxed = use_sandbox(spec.sandbox)?;
    spec.scenario.sandbox = Some(if sandboxed { SandboxMode::On } else { SandboxMode::Off });
    faults
        .sift(spec, &[FaultKind::Clock], |kind| why_unavailable(kind, &resolved.capabilities(sandboxed)))?;
    let described = resolved.describe(sandboxed);
    Ok((Backend::Processes(Box::new(resolved)), described))
}

fn check_client_settings(spec: &Spec) -> Result<()> {
    let mut settings = spec.clients.client_config.iter().filter(|_| !spec.clients.is_driven);
    settings.try_for_each(|(key, value)| highwater_clients::check_client_setting(key, value))
}

fn check_client_combinations(spec: &Spec, pace: Pace) -> Result<()> {
    let has_no_settings = spec.scenario.client_config.is_empty() && spec.scenario.client_properties.is_none();
    if has_no_settings || spec.clients.is_driven {
        return Ok(());
    }
    let (producers, consumers) = spec.clients.sample_settings(pace);
    highwater_clients::check_combinations(producers.into_iter(), consumers.into_iter())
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::Scenario;

    fn faults_of_dry_run(settings: &str) -> Result<Vec<FaultKind>> {
        let text = format!("target = 'external:127.0.0.1:1'\n{settings}");
        let mut spec = Scenario::parse(text.as_bytes())?.into_spec()?;
        let plan = spec.external.take().unwrap();
        sift_external_faults(&mut spec, &plan).map(|()| spec.faults)
    }

    #[test]
    fn a_dry_run_promises_no_fault_that_its_client_rules_out() {
        assert_eq!(faults_of_dry_run("faults = 'partition'").unwrap(), [FaultKind::Partition]);
        let refusal = faults_of_dry_run("faults = 'partition'\nclient = 'java'").unwrap_err();
        assert!(refusal.to_string().contains("only librdkafka"), "{refusal}");
    }
}
