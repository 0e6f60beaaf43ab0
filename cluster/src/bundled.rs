//! The `bundled` target: this program's own broker, one process a node.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use highwater_broker::{check_broker_setting, check_bug};
use highwater_history::Replication;
use highwater_interfaces::{ClusterPlan, Timeouts};

use crate::conditions::ConditionsReader;
use crate::launcher::{Launch, NodeLauncher, TargetProfile};
use crate::layout::{Layout, Site};
use crate::properties::{self, Settings};

const BEHAVES_AS: &str = "4.1";
const SLACK: Duration = Duration::from_secs(10);

struct Bundled {
    executable: PathBuf,
    settings: Settings,
}

pub fn resolve(plan: &ClusterPlan, executable: PathBuf) -> Result<(TargetProfile, Arc<dyn NodeLauncher>)> {
    ensure!(
        plan.controllers == 1,
        "the bundled cluster has one controller; drop --controllers, or use --target kafka:VERSION for a quorum"
    );
    let elr = plan.elr.unwrap_or(true);
    let mut settings = plan.node_settings(ClusterPlan::BUNDLED_TIMEOUTS);
    settings.insert("highwater.elr".to_owned(), elr.to_string());
    for (key, value) in &settings {
        check_broker_setting(key, value).map_err(|error| anyhow!("--broker-config {error}"))?;
    }
    if let Some(bug) = &plan.bug {
        check_bug(bug).map_err(|problem| anyhow!("--bug: {problem}"))?;
        settings.insert("highwater.bug".to_owned(), bug.clone());
    }
    Timeouts::check(&settings)?;
    let profile = TargetProfile {
        version: Some(BEHAVES_AS.to_owned()),
        replication: Replication::Isr,
        elr,
        has_controllers: true,
        relayable: true,
        notes_fsyncs: true,
        conditions: Some(ConditionsReader::BundledBroker),
        timeouts: Timeouts::of_bundled(&settings, SLACK),
        shortened_timeouts: plan.shortened_timeouts(ClusterPlan::BUNDLED_TIMEOUTS),
        services: Vec::new(),
    };
    Ok((profile, Arc::new(Bundled { executable, settings })))
}

impl NodeLauncher for Bundled {
    fn config(&self, layout: &Layout, site: &Site) -> Result<Option<(String, String)>> {
        Ok(Some(properties::server_file(&properties::server_settings(&self.settings, layout, site, false)?)))
    }

    fn launch(&self, _: &Layout, _: &Site, config_file: &Path) -> Result<Launch> {
        let start = vec![self.executable.clone().into(), "node".into(), config_file.into()];
        Ok(Launch { start, ..Launch::default() })
    }
}
