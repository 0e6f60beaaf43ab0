//! `run --dry-run`. It connects to nothing, so it serves before the user has any rights.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use highwater_cluster::external::{Acl, Address, Direction, RELAYED_FAULTS, Resource};
use highwater_history::{FaultKind, NodeId};
use highwater_nemesis::Length;
use highwater_workloads::TopicPlan;
use serde::Serialize;

use super::draft::{ClusterDraft, Draft};
use super::external::{ExternalDraft, TopicChoice};
use crate::scenario::RateSetting;

/// In the place of the part of a name that each run draws anew.
const RUN: &str = "DATE-TIME-ID";

/// What a run would do to an external cluster, and the rights that it would need.
#[derive(Serialize)]
pub struct DryRun {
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

impl Draft {
    pub fn dry_run(mut self) -> Result<DryRun> {
        self.keep_faults_for_clients()?;
        let Self { cluster: ClusterDraft::External(external), clients, mut faults, .. } = self else {
            bail!("--dry-run is for --target external:HOST:PORT; other runs touch nothing of yours");
        };
        let (uses_topic, like_topic, replicas) = match &external.topic {
            TopicChoice::Existing(name) => (Some(name.clone()), None, None),
            TopicChoice::New { like, replication_factor, .. } => (None, like.clone(), *replication_factor),
        };
        let name = format!("{}{RUN}", external.prefix.as_str());
        let resources = external.resources(clients.workload, &faults.kinds, &name);
        // Only the cluster can tell that its topic has no followers.
        let replication_factor = replicas.unwrap_or(2);
        let topic =
            TopicPlan { name, twin: None, partitions: 1, replication_factor, config: BTreeMap::new() };
        external.keep_possible(&mut faults)?;
        external.keep_possible_elections(&mut faults, &topic.as_asked(clients.workload))?;
        let commands = external.commands.as_ref();
        // The run itself may be made on another machine.
        if let Some(Err(missing)) = commands.map(|commands| commands.check_programs(&faults.kinds)) {
            note!("warning: a run on this machine would be refused: {missing:#}");
        }
        Ok(DryRun {
            bootstrap_servers: Address::join(&external.addresses),
            security: external.security.describe(),
            workload: clients.workload.to_string(),
            acks: clients.acks.iter().map(ToString::to_string).collect(),
            rate: RateSetting(clients.rate),
            record_size: clients.record_size,
            time: Length(faults.time),
            uses_topic,
            like_topic,
            creates_topics: resources.topics,
            creates_groups: resources.groups,
            faults: faults
                .kinds
                .iter()
                .map(|kind| Fault { kind: *kind, how: how(*kind, &external) })
                .collect(),
            nodes: commands.map(|commands| commands.nodes().clone()).unwrap_or_default(),
            steps: faults.steps().iter().map(ToString::to_string).collect(),
            acls: external.acls(clients.workload, &faults.kinds),
        })
    }
}

/// A command's arguments are left out, since they may hold a secret.
fn how(kind: FaultKind, plan: &ExternalDraft) -> String {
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

impl DryRun {
    pub fn text(&self) -> String {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::Scenario;

    fn faults_of_dry_run(settings: &str) -> Result<Vec<FaultKind>> {
        let text = format!("target = 'external:127.0.0.1:1'\n{settings}");
        let dry_run = Scenario::parse(text.as_bytes())?.draft()?.dry_run()?;
        Ok(dry_run.faults.iter().map(|fault| fault.kind).collect())
    }

    #[test]
    fn a_dry_run_promises_no_fault_that_its_client_rules_out() {
        assert_eq!(faults_of_dry_run("faults = 'partition'").unwrap(), [FaultKind::Partition]);
        let refusal = faults_of_dry_run("faults = 'partition'\nclient = 'java'").unwrap_err();
        assert!(refusal.to_string().contains("only librdkafka"), "{refusal}");
    }
}
