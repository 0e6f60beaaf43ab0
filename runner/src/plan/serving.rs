//! The plan of a cluster that serves a user's command in place of a workload.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use highwater_history::FaultKind;

use super::Plan;
use super::draft::{ClusterDraft, StartedDraft, make_default};
use super::operations::NO_NEW_ADDRESSES;
use crate::scenario::{FaultList, Length, SandboxMode, Scenario};

const UNTIL_THE_COMMAND_ENDS: Length = Length(Duration::from_secs(365 * 24 * 3600));
const NEED_OWN_CLIENTS: [FaultKind; 4] =
    [FaultKind::Request, FaultKind::ClientCrash, FaultKind::AddPartitions, FaultKind::RecreateTopic];

/// The broker settings that give the command's own topics each topic setting.
const BROKER_DEFAULTS: &[(&str, &str)] = &[
    ("compression.type", "compression.type"),
    ("flush.messages", "log.flush.interval.messages"),
    ("flush.ms", "log.flush.interval.ms"),
    ("max.message.bytes", "message.max.bytes"),
    ("message.timestamp.type", "log.message.timestamp.type"),
    ("min.insync.replicas", "min.insync.replicas"),
    ("retention.bytes", "log.retention.bytes"),
    ("retention.ms", "log.retention.ms"),
    ("segment.bytes", "log.segment.bytes"),
    ("segment.ms", "log.roll.ms"),
    ("unclean.leader.election.enable", "unclean.leader.election.enable"),
];

impl Scenario {
    /// There are no faults unless it asks for them, and its topic's settings become the defaults of new topics.
    pub fn plan_to_serve(mut self) -> Result<Plan> {
        ensure!(
            !self.target().is_simulated(),
            "a command cannot connect to a simulation; use --target bundled"
        );
        if self.faults.get_or_insert(FaultList(Vec::new())).0.is_empty()
            && self.sandbox != Some(SandboxMode::On)
        {
            self.sandbox = Some(SandboxMode::Off);
        }
        self.time.get_or_insert(UNTIL_THE_COMMAND_ENDS);
        let mut draft = self.draft()?;
        let ClusterDraft::Started(StartedDraft { cluster, topic, .. }) = &mut draft.cluster else {
            bail!("exec starts a cluster for its command, and an external one is already running");
        };
        make_default(topic, cluster);
        for (key, value) in &topic.config {
            let (_, broker_key) = BROKER_DEFAULTS.iter().find(|(topic_key, _)| topic_key == key).with_context(|| {
                format!("exec cannot make {key} the default of new topics; set the broker's own name for it with --broker-config")
            })?;
            cluster.broker_config.insert((*broker_key).to_owned(), value.clone());
        }
        draft.faults.keep_possible(|kind| {
            let why = "acts only on Highwater's own clients, and exec has none; leave it out of --faults";
            match kind {
                FaultKind::AddBroker | FaultKind::RetireBroker => Some(format!("{kind} {NO_NEW_ADDRESSES}")),
                _ => NEED_OWN_CLIENTS.contains(&kind).then(|| format!("{kind} {why}")),
            }
        })?;
        draft.plan()
    }
}
