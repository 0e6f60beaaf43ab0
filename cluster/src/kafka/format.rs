//! Formatted data folders. Kafka's own tool makes one for each role, once, and nodes get copies with their own
//! ids: that saves a JVM for every node of every run.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use highwater_history::Version;
use highwater_interfaces::{ClusterPlan, NodePlan, ProcessRoles};

use super::{Distribution, cache, supported_version};
use crate::launcher::Argv;
use crate::layout::{Layout, Member, Site, random_id};
use crate::logs;
use crate::properties::{self, Settings};

const IDENTITY_FILE: &str = "meta.properties";
const BROKER: Member = Member::Node(NodePlan::new(1, ProcessRoles::Broker));
const CONTROLLER: Member = Member::Node(NodePlan::new(2, ProcessRoles::Controller));

/// The release line whose `metadata.version` the cluster is formatted at, if this release formats it.
pub fn level(plan: &ClusterPlan, release: &str, version: Version) -> Result<Version> {
    let Some(given) = &plan.metadata_version else { return Ok(version) };
    let (line, step) = given.split_once("-IV").unwrap_or((given, "0"));
    let level = Version::parse(line).filter(|it| it.to_string() == line && it.patch.is_none());
    let level = level.filter(|_| step.bytes().all(|byte| byte.is_ascii_digit()) && !step.is_empty());
    let level =
        level.with_context(|| format!("--metadata-version must be such as 3.6 or 3.6-IV2, not {given:?}"))?;
    ensure!(level >= Version::OLDEST, "--metadata-version must be {} or later, not {given}", Version::OLDEST);
    ensure!(level <= version, "--metadata-version {given} is newer than Kafka {release}");
    Ok(level)
}

/// Where on its disk a node keeps its logs.
pub struct Folders {
    metadata: PathBuf,
    logs: Vec<PathBuf>,
}

impl Folders {
    /// With several log folders the metadata log gets one of its own, since a broker exits if that one fails.
    pub fn of(node: &NodePlan, extra_log_dirs: u32, data_dir: &Path) -> Self {
        if extra_log_dirs == 0 || !node.roles.is_broker() {
            return Self { metadata: data_dir.to_owned(), logs: vec![data_dir.to_owned()] };
        }
        let logs = (1..=1 + extra_log_dirs).map(|number| data_dir.join(format!("log-{number}")));
        Self { metadata: data_dir.join("metadata"), logs: logs.collect() }
    }

    pub fn name_in(&self, settings: &mut Settings) {
        let logs = Vec::from_iter(self.logs.iter().map(|dir| dir.display().to_string()));
        settings.insert("log.dirs".to_owned(), logs.join(","));
        if !self.logs.contains(&self.metadata) {
            settings.insert("metadata.log.dir".to_owned(), self.metadata.display().to_string());
        }
    }
}

pub struct Formatter {
    kafka: Distribution,
    /// The storage tool's, for the level and the features.
    options: Vec<String>,
    /// What it has made for each role.
    models: PathBuf,
}

impl Formatter {
    pub fn obtain(
        kafka: &Distribution,
        plan: &ClusterPlan,
        elr: bool,
        progress: &mut dyn FnMut(&str),
    ) -> Result<Self> {
        let mut name = format!("formatted-elr-{}", if elr { "on" } else { "off" });
        let mut options = Vec::new();
        if level(plan, kafka.version(), supported_version(kafka.version())?)?.has_elr() {
            options.extend([
                "--feature".to_owned(),
                format!("eligible.leader.replicas.version={}", u8::from(elr)),
            ]);
        }
        if let Some(level) = &plan.metadata_version {
            name += &format!("-at-{level}");
            options.extend(["--release-version".to_owned(), level.clone()]);
        }
        let formatter = Self { kafka: kafka.clone(), options, models: kafka.derived_dir()?.join(name) };
        cache::folder(&formatter.models, progress, |partial, progress| {
            progress(&format!("formatting storage for Kafka {} (once)", kafka.version()));
            let layout = Layout::stand_in([CONTROLLER, BROKER], partial);
            layout.sites.iter().try_for_each(|site| formatter.make_model(&layout, site))
        })?;
        Ok(formatter)
    }

    /// Formats the folders that this configuration names.
    pub fn command(&self, cluster_id: &str, config: &Path) -> Argv {
        let mut tool = self.kafka.tool("kafka.tools.StorageTool");
        tool.args(["format", "--cluster-id", cluster_id, "--config"]).arg(config).args(&self.options);
        [tool.get_program()].into_iter().chain(tool.get_args()).map(OsString::from).collect()
    }

    pub fn copy_to(&self, node: &NodePlan, cluster_id: &str, folders: &Folders) -> Result<()> {
        let model = if node.roles.is_controller() { CONTROLLER } else { BROKER }.data_dir(&self.models);
        copy_tree(&model, &folders.metadata)?;
        for dir in folders.logs.iter().chain([&folders.metadata]) {
            let identity: String = (fs::read_to_string(model.join(IDENTITY_FILE))?.lines())
                .map(|line| match line.split_once('=') {
                    Some((key @ "cluster.id", _)) => format!("{key}={cluster_id}\n"),
                    Some((key @ "node.id", _)) => format!("{key}={}\n", node.id),
                    Some((key @ "directory.id", _)) => format!("{key}={}\n", random_id()),
                    _ => format!("{line}\n"),
                })
                .collect();
            fs::create_dir_all(dir)?;
            fs::write(dir.join(IDENTITY_FILE), identity)?;
        }
        Ok(())
    }

    fn make_model(&self, layout: &Layout, site: &Site) -> Result<()> {
        let settings = properties::server_settings(&Settings::new(), layout, site, false)?;
        let (name, text) = properties::server_file(&settings);
        let config = site.dir.join(name);
        fs::create_dir_all(&site.dir)?;
        fs::write(&config, text)?;
        let argv = self.command(&layout.cluster_id, &config);
        let output =
            Command::new(&argv[0]).args(&argv[1..]).output().context("cannot run Kafka's storage tool")?;
        ensure!(
            output.status.success(),
            "Kafka {} could not format a data folder:\n{}",
            self.kafka.version(),
            logs::relevant_end(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat()))
        );
        Ok(())
    }
}

fn copy_tree(from: &Path, to: &Path) -> std::io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let copy = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            copy_tree(&entry.path(), &copy)?;
        } else {
            fs::copy(entry.path(), copy)?;
        }
    }
    Ok(())
}
