//! What is asked of an external cluster before a run makes anything there.

use anyhow::{Context, Result, ensure};
use highwater_cluster::external::{self, ExternalAdmin, RecordedFault, Recovery, Remote, Shape};
use highwater_cluster::{Backend, ExternalBackend, TargetSpec, block_on};
use highwater_history::Topic;
use highwater_nemesis::{check_capabilities, why_unavailable};
use highwater_workloads::{TopicPlan, WorkloadPlan};

use super::external::{ExternalDraft, TopicChoice};
use super::limits::MAX_PARTITIONS;
use super::{FaultPlan, check_cleanup_policy};

/// More partitions would spread a modest rate too thin, and load the cluster to no purpose.
const MOST_COPIED_PARTITIONS: u32 = 24;

impl ExternalDraft {
    /// Also leaves out the faults that cannot be made, and tells the clients where their records begin in a topic that
    /// exists.
    pub(super) fn inspect(
        self,
        target: &TargetSpec,
        clients: &mut WorkloadPlan,
        faults: &mut FaultPlan,
    ) -> Result<(Box<dyn Backend>, TopicPlan)> {
        self.keep_possible(faults)?;
        self.commands.iter().try_for_each(|commands| commands.check_programs(&faults.kinds))?;
        let (remote, survey, topic) = block_on(async {
            let remote = self.reach_without_faults().await?;
            self.commands.iter().try_for_each(|commands| remote.check_commands(commands, &faults.kinds))?;
            let admin = ExternalAdmin::new(&remote);
            let survey = admin.survey(target.to_string()).await?;
            admin.check_acls(&self.acls(clients.workload, &faults.kinds), &clients.name).await?;
            let topic = self.topic.inspect(&admin, clients).await?;
            drop(admin);
            Ok((remote, survey, topic))
        })?;
        let partitions = topic.partitions;
        ensure!(
            partitions <= MAX_PARTITIONS,
            "the topic has {partitions} partitions, and the limit is {MAX_PARTITIONS}"
        );
        check_cleanup_policy(&topic, clients.workload)?;
        self.keep_possible_elections(faults, &topic.as_asked(clients.workload))?;
        let resources = self.resources(clients.workload, &faults.kinds, &clients.name);
        Ok((Box::new(ExternalBackend::new(remote, survey, self.commands, resources)), topic))
    }

    pub(super) fn keep_possible(&self, faults: &mut FaultPlan) -> Result<()> {
        let capabilities = external::capabilities(self.commands.as_ref());
        faults.keep_possible(|kind| why_unavailable(kind, &capabilities))?;
        check_capabilities(faults.steps(), &capabilities)
    }

    pub(super) fn keep_possible_elections(&self, faults: &mut FaultPlan, topic: &Topic) -> Result<()> {
        let has_command = |kind| self.commands.as_ref().is_some_and(|commands| commands.makes(kind));
        faults
            .keep_possible_elections(topic, has_command)
            .context("here only --fault-commands can displace a leader")
    }

    /// A fault that an earlier run left would come on top of this run's, and its verdict would not know of it.
    async fn reach_without_faults(&self) -> Result<Remote> {
        let recovery = Recovery {
            addresses: &self.addresses,
            security: self.security.clone(),
            commands: None,
            dry_run: false,
            tell: &|line| note!("{line}"),
        };
        let found = recovery.undo().await?;
        found.iter().filter(|fault| !fault.is_left()).for_each(|fault| note!("{}", fault.describe()));
        let left: Vec<_> =
            found.iter().filter(|fault| fault.is_left()).map(RecordedFault::describe).collect();
        ensure!(left.is_empty(), left.join("\n"));
        recovery.reach(&found).await
    }
}

impl TopicChoice {
    async fn inspect(&self, admin: &ExternalAdmin<'_>, clients: &mut WorkloadPlan) -> Result<TopicPlan> {
        let (name, Shape { partitions, replication_factor }, config) = match self {
            Self::Existing(name) => {
                let shape = admin.shape_of(name).await?;
                check_not_compacted(admin, name, clients.keys > 0).await?;
                clients.shared_from = Some(admin.ends(name).await?);
                (name, shape, Default::default())
            }
            Self::New { like, partitions, replication_factor, config: asked } => {
                let (mut partitions, mut replicas, mut config) =
                    (*partitions, *replication_factor, asked.0.clone());
                if let Some(model) = like {
                    let shape = admin.shape_of(model).await?;
                    partitions.get_or_insert(shape.partitions.min(MOST_COPIED_PARTITIONS));
                    replicas.get_or_insert(shape.replication_factor);
                    config = admin.topic_settings(model).await?.own.into_iter().chain(config).collect();
                }
                (
                    &clients.name,
                    admin.shape_if_created(&clients.name, partitions, replicas, &config).await?,
                    config,
                )
            }
        };
        Ok(TopicPlan { name: name.clone(), twin: None, partitions, replication_factor, config })
    }
}

async fn check_not_compacted(admin: &ExternalAdmin<'_>, name: &str, has_keys: bool) -> Result<()> {
    match admin.topic_settings(name).await.ok().and_then(|mut all| all.effective.remove("cleanup.policy")) {
        Some(policy) => ensure!(
            !policy.contains("compact"),
            "--topic {name} is compacted, and compaction would be taken for loss; use a topic with cleanup.policy=delete"
        ),
        // A compacted topic refuses records that have no key.
        None => ensure!(
            !has_keys,
            "--keys needs to know that {name} is not compacted, which takes the ACL DescribeConfigs on it"
        ),
    }
    Ok(())
}
