//! What each kind of target must tell the code that runs it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use highwater_history::Replication;
use highwater_interfaces::{NodePlan, Timeouts};

use crate::conditions::ConditionsReader;
use crate::layout::{Layout, Site};

/// What a resolved target is and promises.
#[derive(Clone)]
pub struct TargetProfile {
    /// The Kafka release that it is or behaves as.
    pub version: Option<String>,
    pub replication: Replication,
    pub elr: bool,
    pub has_controllers: bool,
    /// Its nodes talk to each other as Kafka's do, so a relay can tell who is calling.
    pub relayable: bool,
    /// It records its fsyncs, so disk faults can be emulated without the sandbox's disk.
    pub notes_fsyncs: bool,
    /// How its nodes can be told of a shifted clock, if the plan needs that and they can.
    pub conditions: Option<ConditionsReader>,
    pub timeouts: Timeouts,
    pub shortened_timeouts: BTreeMap<String, String>,
    /// The names of the helper services, in starting order.
    pub services: Vec<String>,
}

pub type Argv = Vec<OsString>;

/// How to run one node or service.
#[derive(Clone, Default)]
pub struct Launch {
    /// Run once, in order, before the first start.
    pub prepare: Vec<Argv>,
    pub start: Argv,
    /// Repeated until it succeeds, in place of the usual readiness check.
    pub ready: Option<Argv>,
    pub env: Vec<(OsString, OsString)>,
    pub working_dir: Option<PathBuf>,
}

/// Configures and starts the processes of one kind of target.
pub trait NodeLauncher: Send + Sync {
    /// Fills an empty data folder, before its machine exists.
    fn format(&self, _node: &NodePlan, _cluster_id: &str, _data_dir: &Path) -> Result<()> {
        Ok(())
    }

    /// Named values that may end up anywhere in a configuration or a log. Those that are not harmless are hidden.
    fn inserted_values(&self) -> Vec<(String, String)> {
        Vec::new()
    }

    /// The name and text of the configuration file.
    fn config(&self, layout: &Layout, site: &Site) -> Result<Option<(String, String)>>;

    fn launch(&self, layout: &Layout, site: &Site, config_file: &Path) -> Result<Launch>;

    /// Called when a cluster that became ready has stopped, while its scratch folders still exist.
    fn learn_from(&self, _layout: &Layout) {}
}
