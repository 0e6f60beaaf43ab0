//! Formatted data folders. Kafka's own tool makes one for each role, once, and nodes get copies with their own
//! ids: that saves a JVM for every node of every run.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use highwater_history::Version;
use highwater_interfaces::{NodePlan, ProcessRoles};

use super::{Distribution, cache};
use crate::layout::{Layout, Member, Site, log_dirs, random_id};
use crate::logs;
use crate::properties::{self, Settings};

const IDENTITY_FILE: &str = "meta.properties";
const BROKER: Member = Member::Node(NodePlan::new(1, ProcessRoles::Broker));
const CONTROLLER: Member = Member::Node(NodePlan::new(2, ProcessRoles::Controller));

pub struct Formatted(PathBuf);

impl Formatted {
    pub fn obtain(
        kafka: &Distribution,
        version: Version,
        elr: bool,
        progress: &mut dyn FnMut(&str),
    ) -> Result<Self> {
        let dir = kafka.derived_dir()?.join(if elr { "formatted-elr-on" } else { "formatted-elr-off" });
        cache::folder(&dir, progress, |partial, progress| {
            progress(&format!("formatting storage for Kafka {} (once)", kafka.version()));
            let layout = Layout::stand_in([CONTROLLER, BROKER], partial);
            layout.sites.iter().try_for_each(|site| run_tool(kafka, version, elr, &layout, site))
        })?;
        Ok(Self(dir))
    }

    pub fn copy_to(&self, node: &NodePlan, cluster_id: &str, data_dir: &Path) -> Result<()> {
        let model = if node.roles.is_controller() { CONTROLLER } else { BROKER }.data_dir(&self.0);
        let dirs = log_dirs(node, data_dir);
        copy_tree(&model, dirs.first().context("a node needs a log folder")?)?;
        for dir in dirs {
            let identity: String = (fs::read_to_string(model.join(IDENTITY_FILE))?.lines())
                .map(|line| match line.split_once('=') {
                    Some((key @ "cluster.id", _)) => format!("{key}={cluster_id}\n"),
                    Some((key @ "node.id", _)) => format!("{key}={}\n", node.id),
                    Some((key @ "directory.id", _)) => format!("{key}={}\n", random_id()),
                    _ => format!("{line}\n"),
                })
                .collect();
            fs::create_dir_all(&dir)?;
            fs::write(dir.join(IDENTITY_FILE), identity)?;
        }
        Ok(())
    }
}

fn run_tool(kafka: &Distribution, version: Version, elr: bool, layout: &Layout, site: &Site) -> Result<()> {
    let (name, text) = properties::server_file(&Settings::new(), layout, site, false)?;
    let config = site.dir.join(name);
    fs::create_dir_all(&site.dir)?;
    fs::write(&config, text)?;
    let mut tool = kafka.tool("kafka.tools.StorageTool");
    tool.args(["format", "--cluster-id", &layout.cluster_id, "--config"]).arg(config);
    if version.has_elr() {
        tool.arg("--feature").arg(format!("eligible.leader.replicas.version={}", u8::from(elr)));
    }
    let output = tool.output().context("cannot run Kafka's storage tool")?;
    ensure!(
        output.status.success(),
        "Kafka {} could not format a data folder:\n{}",
        kafka.version(),
        logs::relevant_end(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat()))
    );
    Ok(())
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
