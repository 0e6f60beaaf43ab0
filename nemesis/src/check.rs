//! Refuses plans that can never be carried out.

use anyhow::{Context, Result, bail, ensure};
use highwater_history::{Coordinated, Cut, FaultKind, Partition, Replication, Target, Topic};
use highwater_interfaces::{Capabilities, Capability, ClusterInfo};

use crate::faults::{FaultType, Hits, profile, with_inner};
use crate::{Condition, Fault, FaultStep, Role, Step, UntilStep, why_unavailable};

pub fn check_random_faults(kinds: &[FaultKind], topic: &Topic) -> Result<()> {
    let moves_leaders = |kind: &&FaultKind| profile(**kind).moves_leaders;
    let can_displace = topic.replication_factor > 1 && kinds.iter().any(|kind| moves_leaders(&kind));
    let mut movers = Vec::from_iter(FaultKind::ALL.iter().filter(moves_leaders).map(|kind| kind.name()));
    let last = movers.pop().unwrap_or_default();
    ensure!(
        can_displace || !kinds.contains(&FaultKind::Elect),
        "elect gives leadership back to a preferred leader that has lost it, so it needs a replication factor of 2 or \
         more, and {} or {last} beside it in --faults",
        movers.join(", ")
    );
    Ok(())
}

/// Why the cluster's size or design rules this operation out, if it does.
pub fn why_unsuited(kind: FaultKind, target: &Target) -> Option<String> {
    match kind {
        FaultKind::Reassign | FaultKind::AddBroker | FaultKind::RetireBroker
            if target.replication != Replication::Isr =>
        {
            Some(format!("{kind} moves replicas as Kafka does, and this broker does not replicate by ISR"))
        }
        FaultKind::RetireBroker if target.has_combined_nodes() => Some(
            "retire-broker cannot be done with --combined, where every broker is a controller too".to_owned(),
        ),
        FaultKind::Reassign if target.brokers.len() < 2 => {
            Some("reassign needs two or more brokers".to_owned())
        }
        _ => None,
    }
}

/// The part of [`check_steps`] that can be done before an external cluster is contacted.
pub fn check_capabilities(steps: &[Step], capabilities: &Capabilities) -> Result<()> {
    check_each(steps, |step| match step {
        Step::Fault(FaultStep { fault, .. }) => {
            let (kind, cuts) = (fault.kind(), capabilities.cuts(fault.kind()));
            if let Some(reason) = why_unavailable(kind, capabilities) {
                bail!(reason);
            }
            if let Some(cut) = fault.cut().filter(|cut| !cuts.contains(cut)) {
                let names = Vec::from_iter(cuts.iter().map(|cut| cut.name())).join(" or ");
                bail!("on this target, the cut of a {kind} can be {names}, not {cut}");
            }
            with_inner!(fault, fault => fault.check(capabilities))
        }
        Step::Until(UntilStep { condition: Condition::IsrChange | Condition::Truncation, .. })
            if !capabilities.has(Capability::ObserveReplication) =>
        {
            bail!("only --target sim can show that moment")
        }
        Step::Raise(_) if !capabilities.has(Capability::RaiseFeatures) => {
            bail!("features can be raised only on a kafka: target")
        }
        _ => Ok(()),
    })
}

fn check_each<'a>(steps: &'a [Step], mut check: impl FnMut(&'a Step) -> Result<()>) -> Result<()> {
    (1..)
        .zip(steps)
        .try_for_each(|(number, step)| check(step).with_context(|| format!("step {number} ({step})")))
}

/// `coordinators` are those that the workload uses.
pub fn check_steps(
    steps: &[Step],
    ClusterInfo { target, capabilities, .. }: &ClusterInfo,
    topic: &Topic,
    coordinators: &[Coordinated],
) -> Result<()> {
    check_capabilities(steps, capabilities)?;
    let uses = |of: Coordinated| {
        ensure!(coordinators.contains(&of), "this workload has no {of}; choose another with --workload");
        Ok(())
    };
    let mut in_force: Vec<Option<&str>> = Vec::new();
    let mut topic = topic.clone();
    let mut named: Vec<Option<&str>> = Vec::new();
    let (mut triggered, mut may_have_joined) = (false, false);
    check_each(steps, |step| {
        match step {
            Step::Fault(fault) => {
                check_fault(fault, target, &topic, [triggered, may_have_joined])?;
                may_have_joined |= profile(fault.kind()).needs == Some(Capability::ChangeNodes);
                fault.on.coordinated().map_or(Ok(()), uses)?;
                if let Fault::AddPartitions(added) = &fault.fault {
                    topic.partitions += added.by;
                }
                triggered |= profile(fault.kind()).sets_trigger;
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
                ensure!(
                    in_force.contains(&Some(name)),
                    "no fault named {name:?} is in force; give the fault's step that name, or use heal = \"all\""
                );
                in_force.retain(|other| *other != Some(name));
            }
            Step::Until(until) => {
                check_until(until, &topic, &named)?;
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
            Step::Elect(_, partition) => check_partition(*partition, &topic)?,
            Step::Wait(_) | Step::Raise(_) => {}
        }
        Ok(())
    })
}

fn check_fault(
    fault: &FaultStep,
    target: &Target,
    topic: &Topic,
    [triggered, may_have_joined]: [bool; 2],
) -> Result<()> {
    let no_controller = target.controllers.is_empty();
    let hits_controller =
        matches!(fault.on, Role::Controller | Role::StandbyController | Role::Controllers | Role::All)
            || matches!(fault.on, Role::Node(node) if target.controllers.contains(&node));
    let is_combined = target.has_combined_nodes();
    let cut = fault.fault.cut();
    with_inner!(&fault.fault, inner => inner.check_target(fault, target))?;
    match fault.on {
        _ if hits_controller && !is_combined && profile(fault.kind()).hits == Hits::OnlyBrokers => {
            bail!("{} can be aimed only at brokers", fault.kind())
        }
        Role::Follower | Role::Followers if topic.replication_factor < 2 => {
            bail!("a replication factor of 1 leaves no follower")
        }
        Role::StandbyController if target.controllers.len() < 2 => {
            bail!(
                "this cluster has no second controller; use --controllers 3 or --combined on a kafka: target"
            )
        }
        Role::Controller | Role::Controllers if no_controller => {
            bail!("this target has no separate controller")
        }
        _ if cut == Some(Cut::Controller) && no_controller => bail!("this target has no separate controller"),
        Role::Controller | Role::StandbyController | Role::Controllers
            if cut == Some(Cut::Replication) && !is_combined =>
        {
            bail!("a controller has no replication traffic to cut")
        }
        Role::Controller | Role::StandbyController | Role::Controllers
            if cut == Some(Cut::Clients) && !is_combined =>
        {
            bail!("a controller has no clients to be cut off from")
        }
        Role::Trigger if !triggered => {
            bail!("no earlier step waits for an election, isr-change or truncation, or catches a request")
        }
        Role::Node(node) if may_have_joined && node > 0 => Ok(()),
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

fn check_until(until: &UntilStep, topic: &Topic, named: &[Option<&str>]) -> Result<()> {
    match &until.of {
        Some(name) => ensure!(named.contains(&Some(name)), "no earlier fault is named {name:?}"),
        None => ensure!(!until.condition.is_about_a_fault() || !named.is_empty(), "no fault comes before it"),
    }
    check_partition(until.partition, topic)
}

fn check_partition(partition: Partition, topic: &Topic) -> Result<()> {
    let exists = u32::try_from(partition).is_ok_and(|index| index < topic.partitions);
    ensure!(exists, "there is no partition {partition}: the topic has {}", topic.partitions);
    Ok(())
}
