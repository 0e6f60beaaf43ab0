//! `run --dry-run`. It connects to nothing, so it serves before the user has any rights.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::{Context, Result};
use highwater_cluster::TargetSpec;
use highwater_cluster::external::{Acl, Address, Direction, RELAYED_FAULTS, Resource};
use highwater_history::{FaultKind, NodeId};
use highwater_nemesis::Length;
use serde::Serialize;

use crate::flags::Output;
use crate::run::{footprint, sift_external_faults};
use crate::scenario::{ExternalPlan, RateSetting, Spec};
use crate::target::SIMULATOR;

/// In the place of the part of a name that each run draws anew.
const RUN: &str = "DATE-TIME-ID";

#[derive(Serialize)]
struct Intent {
    bootstrap_servers: String,
    security: String,
    workload: String,
    acks: Vec<String>,
    rate: RateSetting,
    record_size: u32,
    time: Length,
    /// The topic of `--topic`.
    uses_topic: Option<String>,
    like_topic: Option<String>,
    creates_topics: Vec<String>,
    creates_groups: Vec<String>,
    faults: Vec<Fault>,
    /// What `{{node}}` stands for in the fault commands.
    nodes: BTreeMap<NodeId, String>,
    steps: Vec<String>,
    acls: Vec<Acl>,
}

#[derive(Serialize)]
struct Fault {
    kind: FaultKind,
    how: String,
}

pub fn dry_run(mut spec: Spec, output: &Output) -> Result<ExitCode> {
    if spec.target != SIMULATOR {
        spec.target.parse::<TargetSpec>()?;
    }
    let plan = spec
        .external
        .take()
        .context("--dry-run is for --target external:HOST:PORT; other runs touch nothing of yours")?;
    sift_external_faults(&mut spec, &plan)?;
    // The run itself may be made on another machine.
    if let Some(Err(missing)) = plan.commands.as_ref().map(|commands| commands.check_programs(&spec.faults)) {
        note!("warning: a run on this machine would be refused: {missing:#}");
    }
    spec.clients.name = format!("{}{RUN}", plan.prefix.as_str());
    let belongings = footprint::belongings(&spec);
    let intent = Intent {
        bootstrap_servers: Address::join(&plan.addresses),
        security: plan.security.describe(),
        workload: spec.workload.to_string(),
        acks: spec.clients.acks.iter().map(ToString::to_string).collect(),
        rate: RateSetting(spec.clients.rate),
        record_size: spec.clients.record_size,
        time: Length(spec.time),
        uses_topic: spec.scenario.topic.clone(),
        like_topic: spec.scenario.like_topic.clone(),
        creates_topics: belongings.topics,
        creates_groups: belongings.groups,
        faults: spec.faults.iter().map(|kind| Fault { kind: *kind, how: how(*kind, &plan) }).collect(),
        nodes: plan.commands.as_ref().map(|commands| commands.nodes().clone()).unwrap_or_default(),
        steps: spec.steps.iter().map(ToString::to_string).collect(),
        acls: footprint::acls(&spec, &plan.prefix),
    };
    super::print(&if output.json { super::to_json(&intent)? } else { intent.text() })?;
    Ok(ExitCode::SUCCESS)
}

/// A command's arguments are left out, since they may hold a secret.
fn how(kind: FaultKind, plan: &ExternalPlan) -> String {
    let program = |direction| plan.commands.as_ref()?.template(kind, direction).first();
    match (program(Direction::Apply).zip(program(Direction::Undo)), kind) {
        (Some((apply, undo)), _) => format!("your command ({apply}), undone by your command ({undo})"),
        _ if RELAYED_FAULTS.contains(&kind) => {
            "on this machine, between the run's clients and a broker".to_owned()
        }
        (_, FaultKind::Elect) => "a request to elect a leader for one of the run's partitions".to_owned(),
        _ => "on this machine, to one of the run's clients".to_owned(),
    }
}

impl Intent {
    fn text(&self) -> String {
        let Self { bootstrap_servers, security, workload, record_size, time, .. } = self;
        let rate = match self.rate.0 {
            highwater_workloads::Rate::PerSecond(rate) => format!("{rate} records a second"),
            highwater_workloads::Rate::Max => "as many records as the cluster takes".to_owned(),
        };
        let acks = self.acks.join(",");
        let mut lines = vec![
            ("Connect", format!("to {bootstrap_servers} over {security}")),
            (
                "Write",
                format!("{rate}, of {record_size} bytes, for at least {time} ({workload}, acks {acks})"),
            ),
        ];
        let settings = self
            .like_topic
            .as_ref()
            .map_or("the cluster's defaults".to_owned(), |model| format!("the settings of {model}"));
        lines.extend(
            self.uses_topic
                .iter()
                .map(|name| ("Use", format!("the topic {name}, and leave the run's records in it"))),
        );
        lines.extend(
            self.creates_topics
                .iter()
                .map(|name| ("Create", format!("the topic {name} from {settings}, and delete it"))),
        );
        lines.extend(
            self.creates_groups.iter().map(|name| ("Create", format!("the group {name}, and delete it"))),
        );
        lines.extend(self.faults.is_empty().then(|| ("Faults", "none".to_owned())));
        lines.extend(self.faults.iter().map(|Fault { kind, how }| ("Fault", format!("{kind}: {how}"))));
        lines.extend(self.nodes.iter().map(|(id, name)| ("Node", format!("broker {id} is {name}"))));
        lines.extend(self.steps.iter().map(|step| ("Step", step.clone())));
        let optional =
            |acl: &Acl| if acl.optional { " (optional: without it, settings are not read)" } else { "" };
        lines.extend(self.acls.iter().map(|acl| ("ACL", format!("{acl}{}", optional(acl)))));
        let plan: String = lines.iter().map(|(label, line)| format!("{label:13}{line}\n")).collect();
        let same_resource =
            |a: &Acl, b: &Acl| (a.resource, &a.name, a.prefixed) == (b.resource, &b.name, b.prefixed);
        let grants: String = self.acls.chunk_by(same_resource).map(grant).collect();
        format!(
            "{plan}\nTo grant them, give each line to kafka-acls.sh --add --allow-principal User:NAME\n{grants}"
        )
    }
}

/// For ACLs on one resource.
fn grant(acls: &[Acl]) -> String {
    let Acl { resource, name, prefixed, .. } = &acls[0];
    let operations: String = acls.iter().map(|acl| format!(" --operation {:?}", acl.operation)).collect();
    let name = if *resource == Resource::Cluster { String::new() } else { format!(" {name}") };
    let pattern = if *prefixed { " --resource-pattern-type prefixed" } else { "" };
    format!("  --{}{name}{pattern}{operations}\n", resource.name())
}
