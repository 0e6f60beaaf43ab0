//! Refuses plans that can never be carried out.

use anyhow::{Result, bail, ensure};
use highwater_history::{Coordinated, Cut, FaultKind, Partition, Target, Topic};

use crate::random::MOVES_LEADERS;
use crate::{Condition, FaultStep, Role, Step, UntilStep};

pub fn check_random_faults(kinds: &[FaultKind], topic: &Topic) -> Result<()> {
    let can_displace = topic.replication_factor > 1 && kinds.iter().any(|kind| MOVES_LEADERS.contains(kind));
    ensure!(
        can_displace || !kinds.contains(&FaultKind::Elect),
        "elect gives leadership back to a preferred leader that has lost it, so it needs a replication factor of 2 or \
         more, and kill, pause, power-loss, partition, stop, disk-loss or disk-full beside it in --faults"
    );
    Ok(())
}

/// `coordinators` are those that the workload uses.
pub fn check_steps(
    steps: &[Step],
    target: &Target,
    topic: &Topic,
    coordinators: &[Coordinated],
) -> Result<()> {
    let uses = |of: Coordinated| {
        ensure!(coordinators.contains(&of), "this workload has no {of}; choose another with --workload");
        Ok(())
    };
    let mut in_force: Vec<Option<&str>> = Vec::new();
    let mut named: Vec<Option<&str>> = Vec::new();
    let mut triggered = false;
    for (number, step) in (1..).zip(steps) {
        let mut check = || {
            match step {
                Step::Fault(fault) => {
                    check_fault(fault, target, topic, triggered)?;
                    fault.on.coordinated().map_or(Ok(()), uses)?;
                    triggered |= fault.kind == FaultKind::Request;
                    let name = fault.name.as_deref();
                    ensure!(
                        name.is_none() || !in_force.contains(&name),
                        "a fault of that name is still in force"
                    );
                    in_force.push(name);
                    named.push(name);
                }
                Step::Heal(None) => in_force.clear(),
                Step::Heal(Some(name)) => {
                    ensure!(in_force.contains(&Some(name)), "no fault named {name:?} is in force");
                    in_force.retain(|other| *other != Some(name));
                }
                Step::Until(until) => {
                    check_until(until, target, topic, &named)?;
                    if until.condition == Condition::MidTransaction {
                        uses(Coordinated::Transactions)?;
                    }
                    let waits_in_vain = until.condition == Condition::Recovered && !in_force.is_empty();
                    ensure!(
                        !waits_in_vain,
                        "the cluster cannot recover under a fault; add heal = \"all\" before it"
                    );
                    triggered |= until.condition.is_trigger();
                }
                Step::Elect(_, partition) => check_partition(*partition, topic)?,
                Step::Wait(_) => {}
            }
            Ok(())
        };
        check().map_err(|error| error.context(format!("step {number} ({step})")))?;
    }
    Ok(())
}

fn check_fault(fault: &FaultStep, target: &Target, topic: &Topic, triggered: bool) -> Result<()> {
    let no_controller = target.controllers.is_empty();
    let hits_controller = matches!(fault.on, Role::Controller | Role::Controllers | Role::All)
        || matches!(fault.on, Role::Node(node) if target.controllers.contains(&node));
    ensure!(
        target.simulated || fault.kind != FaultKind::Request || !fault.trap.is_between_nodes(),
        "only --target sim can catch {:?}",
        fault.trap.api
    );
    match fault.on {
        _ if hits_controller && fault.is_for_brokers() => {
            bail!("{} can be aimed only at brokers", fault.kind)
        }
        Role::Follower | Role::Followers if topic.replication_factor < 2 => {
            bail!("a replication factor of 1 leaves no follower")
        }
        Role::Controller | Role::Controllers if no_controller => {
            bail!("this target has no separate controller")
        }
        _ if fault.cut == Cut::Controller && no_controller => bail!("this target has no separate controller"),
        Role::Controller | Role::Controllers if fault.cut == Cut::Replication => {
            bail!("a controller has no replication traffic to cut")
        }
        Role::Controller | Role::Controllers if fault.cut == Cut::Clients => {
            bail!("a controller has no clients to be cut off from")
        }
        Role::Trigger if !triggered => {
            bail!("no earlier step waits for an election, isr-change or truncation, or catches a request")
        }
        Role::Node(node) if !target.brokers.contains(&node) && !target.controllers.contains(&node) => {
            bail!(
                "there is no node {node}: the brokers are {:?}, the controllers {:?}",
                target.brokers,
                target.controllers
            )
        }
        _ => check_partition(fault.partition, topic),
    }
}

fn check_until(until: &UntilStep, target: &Target, topic: &Topic, named: &[Option<&str>]) -> Result<()> {
    match &until.of {
        Some(name) => ensure!(named.contains(&Some(name)), "no earlier fault is named {name:?}"),
        None => ensure!(!until.condition.is_about_a_fault() || !named.is_empty(), "no fault comes before it"),
    }
    let is_internal = matches!(until.condition, Condition::IsrChange | Condition::Truncation);
    ensure!(!is_internal || target.simulated, "only --target sim can show that moment");
    check_partition(until.partition, topic)
}

fn check_partition(partition: Partition, topic: &Topic) -> Result<()> {
    let exists = u32::try_from(partition).is_ok_and(|index| index < topic.partitions);
    ensure!(exists, "there is no partition {partition}: the topic has {}", topic.partitions);
    Ok(())
}
