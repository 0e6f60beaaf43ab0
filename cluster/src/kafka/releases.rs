//! The release that a cluster starts as, and the one that an upgrade gives its nodes.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use highwater_interfaces::ClusterPlan;

use super::archive::Archive;
use super::format::{self, Formatter};
use super::{Distribution, Kafka, check_plan, quorum, supported_version, tiered};
use crate::TargetSpec;
use crate::launcher::{NodeLauncher, TargetProfile};

pub struct Releases {
    pub first: Distribution,
    pub other: Option<Distribution>,
    /// It formats the cluster, so that both can run on it.
    older: Distribution,
    /// With the features that the older release gives it.
    plan: ClusterPlan,
}

impl Releases {
    pub fn obtain(spec: &TargetSpec, plan: &ClusterPlan, progress: &mut dyn FnMut(&str)) -> Result<Self> {
        let other: Option<TargetSpec> = plan.upgrade_to.as_deref().map(str::parse).transpose()?;
        ensure!(other.as_ref() != Some(spec), "--upgrade-to names {spec}, which is the target already");
        // A plan that cannot work is refused before a download, not after it.
        for spec in [spec].into_iter().chain(&other) {
            match spec {
                TargetSpec::KafkaVersion(release) => drop(check_plan(release, plan)?),
                TargetSpec::KafkaDir(_) => {}
                _ => bail!("--upgrade-to takes kafka:VERSION or kafka:DIR, not {spec}"),
            }
        }
        let first = distribution(spec, progress)?;
        let other = other.map(|spec| distribution(&spec, progress).context("--upgrade-to")).transpose()?;
        let older = match &other {
            Some(other) if supported_version(other.version())? < supported_version(first.version())? => other,
            _ => &first,
        };
        let plan = ClusterPlan { elr: Some(check_plan(older.version(), plan)?.0.elr), ..plan.clone() };
        Ok(Self { older: older.clone(), first, other, plan })
    }

    /// `kafka` is one of the two.
    pub fn resolve(
        &self,
        kafka: &Distribution,
        progress: &mut dyn FnMut(&str),
    ) -> Result<(TargetProfile, Arc<dyn NodeLauncher>)> {
        let (plan, older) = (&self.plan, self.older.version());
        let (profile, settings) = check_plan(kafka.version(), plan)?;
        let launcher = Kafka {
            distribution: kafka.clone(),
            version: supported_version(kafka.version())?,
            settings,
            formatter: Formatter::obtain(&self.older, plan, profile.elr, progress)?,
            archive: Archive::obtain(kafka, progress)?,
            extra_log_dirs: plan.extra_log_dirs,
            has_dynamic_quorum: quorum::is_dynamic(
                plan,
                format::level(plan, older, supported_version(older)?)?,
            ),
            tiered_jar: plan.tiered.then(|| tiered::plugin(kafka, progress)).transpose()?,
        };
        Ok((profile, Arc::new(launcher)))
    }
}

fn distribution(spec: &TargetSpec, progress: &mut dyn FnMut(&str)) -> Result<Distribution> {
    match spec {
        TargetSpec::KafkaVersion(release) => Distribution::release(release, progress),
        TargetSpec::KafkaDir(dir) => Distribution::folder(dir),
        _ => bail!("{spec} is not a Kafka release"),
    }
}
