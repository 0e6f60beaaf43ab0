//! Fits a stored scenario to another target than it ran on.

use anyhow::Result;
use highwater_nemesis::{Condition, Fault, FaultStep, Role, Step};
use highwater_runner::{Scenario, TargetSpec};

/// Leaves out what `target` cannot have, and says so.
pub fn move_to(scenario: &Scenario, target: &TargetSpec, notes: &mut Vec<String>) -> Result<Scenario> {
    let mut moved = scenario.clone();
    moved.sandbox = None;
    if target.runs_bundled_broker() {
        if moved.controllers.take().is_some_and(|count| count > 1) {
            notes.push("the bundled cluster has one controller".to_owned());
        }
    } else if let Some(bug) = moved.bug.take() {
        notes.push(format!("the bug {bug:?} can be planted only in the bundled broker, so it is left out"));
    }
    if target.is_simulated() && moved.is_driven() {
        moved.client = None;
        notes.push("sim has only its own model of librdkafka, which takes the client's place".to_owned());
    }
    let mut dropped = Vec::from_iter(moved.fit_to(target).into_iter().map(str::to_owned));
    // Every setting that the bundled broker and the simulated clients implement is stored.
    if target.runs_bundled_broker() {
        dropped.extend(
            moved.broker_config.drop_withheld().into_iter().chain(moved.topic_config.drop_withheld()),
        );
    }
    if target.is_simulated() {
        dropped.extend(moved.client_config.drop_withheld());
    }
    if !dropped.is_empty() {
        notes.push(format!("{target} does not take {}, so the run goes without", dropped.join(", ")));
    }
    let steps = scenario.steps()?;
    if !target.is_simulated() && steps.iter().any(|step| usual_trigger(step).is_some()) {
        notes.push(
            "only sim shows ISR changes in flight and truncations, so no step waits for one or catches it"
                .to_owned(),
        );
        moved = moved.with_steps(&without_protocol_triggers(&steps));
    }
    Ok(moved)
}

/// Who takes the protocol step that this step waits for, if only the simulator can show it.
fn usual_trigger(step: &Step) -> Option<Role> {
    match step {
        Step::Until(until) if until.condition == Condition::IsrChange => Some(Role::Leader),
        Step::Until(until) if until.condition == Condition::Truncation => Some(Role::Follower),
        Step::Fault(FaultStep { fault: Fault::Request(request), .. }) if request.0.is_between_nodes() => {
            Some(Role::Leader)
        }
        _ => None,
    }
}

fn without_protocol_triggers(steps: &[Step]) -> Vec<Step> {
    let (mut stand_in, mut left_out) = (None, Vec::new());
    let portable = steps.iter().filter_map(|step| match step {
        Step::Until(until) if until.condition.is_trigger() => {
            stand_in = usual_trigger(step);
            stand_in.is_none().then(|| step.clone())
        }
        Step::Fault(fault) if usual_trigger(step).is_some() => {
            stand_in = usual_trigger(step);
            left_out.extend(fault.name.clone());
            None
        }
        Step::Heal(Some(name)) if left_out.contains(name) => {
            left_out.retain(|other| other != name);
            None
        }
        Step::Fault(fault) if fault.on == Role::Trigger => {
            Some(Step::Fault(FaultStep { on: stand_in.unwrap_or(Role::Trigger), ..fault.clone() }))
        }
        _ => Some(step.clone()),
    });
    portable.collect()
}
