//! What decides the verdict beside the loss of records.

use highwater_checker::Verdict;
use highwater_history::{Acks, named_enum};
use highwater_report::verify::{ConfigurationResult, GateResult};
use highwater_settings::{LiveTopic, Reading};

use super::plan::HazardPlan;
use super::trial::NOTHING_ACKNOWLEDGED;
use super::{Hazard, Setup};

named_enum! {
    /// Those that count only if `--require` names them.
    pub enum Gate as "gate" {
        Availability = "availability",
        InternalTopics = "internal-topics",
    }
}

/// The two that always count, and those that were asked for.
pub fn judge(
    asked: &[Gate],
    plan: &HazardPlan,
    verified: &ConfigurationResult,
    (reading, live): (&Reading, Option<&LiveTopic>),
) -> Vec<(&'static str, GateResult)> {
    let by_settings = writable(&plan.setup);
    let writable = if by_settings.verdict == Verdict::Pass { took_writes(verified) } else { by_settings };
    let mut gates = vec![("writable", writable), ("complete", complete(&plan.missing))];
    for gate in Gate::ALL.iter().filter(|gate| asked.contains(gate)) {
        let result = match gate {
            Gate::Availability => availability(verified),
            Gate::InternalTopics => internal_topics(reading, live),
        };
        gates.push((gate.name(), result));
    }
    gates
}

/// The experiment cannot tell: it has a broker for each replica, and may run a later Kafka than the user's.
pub fn writable(setup: &Setup) -> GateResult {
    let (replicas, min_isr) = (setup.durability.replication_factor, setup.durability.min_insync_replicas);
    if let Some(brokers) = setup.brokers.filter(|brokers| *brokers < replicas) {
        return GateResult::violation(format!(
            "Nothing can be written: a topic with {replicas} replicas needs {replicas} brokers, and the files have \
             {brokers}."
        ));
    }
    let refusal = format!(
        "before 3.7, Kafka refuses every acks=all write if min.insync.replicas ({min_isr}) is above the replication \
         factor ({replicas})"
    );
    match setup.caps_min_isr {
        _ if min_isr <= replicas || !setup.waits_for_replicas() => GateResult::PASS,
        Some(true) => GateResult::PASS,
        Some(false) => GateResult::violation(format!("Nothing can be written: {refusal}.")),
        None => GateResult::inconclusive(format!(
            "It may be that nothing can be written: {refusal}. --kafka-version gives your version."
        )),
    }
}

fn took_writes(verified: &ConfigurationResult) -> GateResult {
    let empty = verified
        .hazards
        .iter()
        .filter(|(_, hazard)| hazard.explanation.as_deref() == Some(NOTHING_ACKNOWLEDGED));
    match list(empty.map(|(name, _)| *name)) {
        Some(names) => GateResult::inconclusive(format!("Nothing was acknowledged under {names}.")),
        None => GateResult::PASS,
    }
}

fn complete(missing: &[Hazard]) -> GateResult {
    match list(missing.iter().map(|hazard| hazard.name())) {
        Some(names) => GateResult::inconclusive(format!("Required, and not run: {names}.")),
        None => GateResult::PASS,
    }
}

fn availability(verified: &ConfigurationResult) -> GateResult {
    let those_where = |available| {
        let routine = Hazard::ALL.iter().filter(|hazard| hazard.is_routine()).map(|hazard| hazard.name());
        list(routine.filter(|name| verified.hazard(name).and_then(|hazard| hazard.available) == available))
    };
    match (those_where(Some(false)), those_where(None)) {
        (Some(names), _) => GateResult::violation(format!(
            "Writes stop under {names}. They go on with three replicas, min.insync.replicas=2 and three controllers."
        )),
        (_, Some(names)) => {
            GateResult::inconclusive(format!("No run shows whether writes go on under {names}."))
        }
        _ => GateResult::PASS,
    }
}

fn internal_topics(reading: &Reading, live: Option<&LiveTopic>) -> GateResult {
    if !reading.weak_internal_topics.is_empty() {
        GateResult::violation(format!("{}.", reading.weak_internal_topics.join(". ")))
    } else if !reading.unknown_internal_topics.is_empty() {
        GateResult::inconclusive(format!("{}.", reading.unknown_internal_topics.join(". ")))
    } else if live.is_some_and(|live| live.broker_settings.is_none()) {
        GateResult::inconclusive(
            "The settings of the internal topics could not be read, which takes the ACL DescribeConfigs on the cluster."
                .to_owned(),
        )
    } else {
        GateResult::PASS
    }
}

/// What the settings alone show that a gate would find.
pub fn warnings(reading: &Reading, asked: &[Gate], will_run: bool) -> Vec<String> {
    let offer = |gate| (!asked.contains(&gate)).then(|| format!("--require {gate} fails on"));
    let mut warnings = Vec::new();
    for configuration in &reading.configurations {
        let setup = Setup::new(reading, configuration);
        let warning = match writable(&setup).reason {
            // A run gives the reason with its verdict.
            Some(reason) => (!will_run).then_some(reason),
            None => stops_at_a_restart(&setup).map(|(setting, why)| {
                let offer =
                    offer(Gate::Availability).map(|offer| format!("; {offer} that")).unwrap_or_default();
                let source = &configuration.settings[setting].source;
                format!("{source}: {why}, so one broker's restart stops writes{offer}")
            }),
        };
        warnings.extend(warning.filter(|warning| !warnings.contains(warning)));
    }
    if !reading.weak_internal_topics.is_empty() {
        warnings.extend(offer(Gate::InternalTopics).map(|offer| format!("{offer} weak internal topics")));
    }
    warnings
}

/// The setting that makes it so, and why.
fn stops_at_a_restart(setup: &Setup) -> Option<(&'static str, String)> {
    let (replicas, min_isr) = (setup.durability.replication_factor, setup.durability.min_insync_replicas);
    match replicas {
        1 => Some(("replication.factor", "there is one replica".to_owned())),
        _ if setup.waits_for_replicas() && min_isr >= replicas => Some((
            "min.insync.replicas",
            format!("min.insync.replicas={min_isr} needs all {replicas} replicas"),
        )),
        _ => None,
    }
}

/// Whether writes would stop, always or at each restart, where they do not now.
pub fn is_harmed_by_acks_all(setup: &Setup) -> bool {
    let mut after = setup.clone();
    after.producer.acks = Acks::All;
    let state = |setup| (writable(setup).verdict, stops_at_a_restart(setup).is_some());
    state(setup) != state(&after)
}

fn list<'a>(names: impl Iterator<Item = &'a str>) -> Option<String> {
    Some(Vec::from_iter(names).join(", ")).filter(|list| !list.is_empty())
}
