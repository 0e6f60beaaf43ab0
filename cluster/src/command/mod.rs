//! The `command:` target: any Kafka-compatible broker, run as a file describes.

mod file;
mod placeholders;
mod template;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use highwater_interfaces::ProcessRoles::{Broker, Combined, Controller};
use highwater_interfaces::{ClusterPlan, NodePlan, Timeouts};

use self::file::{CommandFile, Recipe};
use self::placeholders::Values;
use crate::launcher::{Argv, Launch, NodeLauncher, TargetProfile};
use crate::layout::{Layout, Member, Site};
use crate::programs::check_runnable;
use crate::properties::Settings;

/// The run passes these to every target, and sets them on its topic as well, so a file may ignore them.
const TOPIC_DEFAULTS: [&str; 3] = ["num.partitions", "default.replication.factor", "min.insync.replicas"];

struct Commands {
    file: CommandFile,
    /// The file's folder, in which its commands run.
    dir: PathBuf,
    executable: PathBuf,
    elr: bool,
    settings: Settings,
    /// The placeholders that the file uses.
    used: BTreeSet<String>,
}

pub fn resolve(
    path: &Path,
    plan: &ClusterPlan,
    executable: PathBuf,
) -> Result<(TargetProfile, Arc<dyn NodeLauncher>)> {
    let commands = Commands::load(path, plan, executable).with_context(|| path.display().to_string())?;
    let file = &commands.file;
    let profile = TargetProfile {
        version: file.kafka_version.clone(),
        replication: file.replication,
        elr: commands.elr,
        has_controllers: file.controller.is_some(),
        relayable: file.relay,
        notes_fsyncs: false,
        conditions: None,
        timeouts: Timeouts::assumed(
            file.timeouts.session_timeout,
            file.timeouts.replica_lag,
            file.timeouts.max_wait,
        ),
        shortened_timeouts: Settings::new(),
        services: file.services.iter().filter_map(|service| service.name.clone()).collect(),
    };
    Ok((profile, Arc::new(commands)))
}

impl Commands {
    fn load(path: &Path, plan: &ClusterPlan, executable: PathBuf) -> Result<Self> {
        let file = CommandFile::read(path)?;
        let mut dir = std::path::absolute(path)?;
        dir.pop();
        let elr = plan.elr.unwrap_or(file.elr);
        let settings = plan.broker_config.clone();
        let mut commands = Self { file, dir, executable, elr, settings, used: BTreeSet::new() };
        commands.used = commands.rehearse()?;
        let Self { file, used, .. } = &commands;
        ensure!(
            plan.controllers == 1 || file.controller.is_some(),
            "it has no [controller] table, so --controllers does not apply"
        );
        ensure!(
            elr == file.elr || used.contains("elr"),
            "it says elr = {} and has no {{{{elr}}}} placeholder, so --elr cannot change that",
            file.elr
        );
        let is_placed = |key: &String| used.contains("settings") || used.contains(&format!("setting.{key}"));
        let unplaced =
            plan.broker_config.keys().find(|key| !is_placed(key) && !TOPIC_DEFAULTS.contains(&key.as_str()));
        if let Some(key) = unplaced {
            bail!("--broker-config {key} would be ignored; put {{{{settings}}}} in the file's config");
        }
        Ok(commands)
    }

    /// Fills every template for a stand-in cluster, so that a mistake shows before anything starts. Returns the
    /// placeholders that the file uses.
    fn rehearse(&self) -> Result<BTreeSet<String>> {
        let services =
            self.file.services.iter().filter_map(|service| service.name.clone().map(Member::Service));
        let roles: &[_] = if self.file.controller.is_some() { &[Controller, Broker] } else { &[Combined] };
        let nodes = (1..).zip(roles).map(|(id, roles)| Member::Node(NodePlan::new(id, *roles)));
        let layout = Layout::stand_in(services.chain(nodes), &self.dir);
        let mut used = BTreeSet::new();
        for (site, (table, recipe)) in layout.sites.iter().zip(self.file.recipes()) {
            let values = Values { commands: self, layout: &layout, site, config_file: None };
            recipe
                .config
                .iter()
                .try_for_each(|config| values.fill(config, &mut used).map(drop))
                .context(table)?;
            let values =
                Values { config_file: recipe.config.as_ref().map(|_| Path::new("config")), ..values };
            let mut words = recipe.commands().flatten().chain(recipe.env.values());
            words.try_for_each(|word| values.fill(word, &mut used).map(drop)).context(table)?;
            for argv in recipe.commands() {
                self.check_program(&values.fill(&argv[0], &mut used)?, &argv[0], recipe).context(table)?;
            }
        }
        Ok(used)
    }

    fn check_program(&self, program: &str, written: &str, recipe: &Recipe) -> Result<()> {
        // A prepare step may install the program, in a folder that is not known yet.
        if written.contains("{{data_dir") || written.contains("{{node_dir") || recipe.env.contains_key("PATH")
        {
            return Ok(());
        }
        check_runnable(program, &self.dir)
    }

    fn recipe(&self, member: &Member) -> Result<&Recipe> {
        match member {
            Member::Node(_) if member.is_broker() => Some(&self.file.broker),
            Member::Node(_) => self.file.controller.as_ref(),
            Member::Service(name) => {
                self.file.services.iter().find(|service| service.name.as_ref() == Some(name))
            }
        }
        .with_context(|| format!("the file does not describe {member}"))
    }
}

impl NodeLauncher for Commands {
    fn inserted_values(&self) -> Vec<(String, String)> {
        self.settings.clone().into_iter().collect()
    }

    fn config(&self, layout: &Layout, site: &Site) -> Result<Option<(String, String)>> {
        let recipe = self.recipe(&site.member)?;
        let Some(config) = &recipe.config else { return Ok(None) };
        let text =
            Values { commands: self, layout, site, config_file: None }.fill(config, &mut BTreeSet::new())?;
        Ok(Some((recipe.config_name.clone().unwrap_or_else(|| "server.properties".to_owned()), text)))
    }

    fn launch(&self, layout: &Layout, site: &Site, config_file: &Path) -> Result<Launch> {
        let recipe = self.recipe(&site.member)?;
        let values = Values { commands: self, layout, site, config_file: Some(config_file) };
        let fill = |word: &String| values.fill(word, &mut BTreeSet::new());
        let argv = |words: &Vec<String>| -> Result<Argv> {
            let mut argv: Argv = words.iter().map(|word| Ok(fill(word)?.into())).collect::<Result<_>>()?;
            if argv[0].as_encoded_bytes().contains(&b'/') {
                argv[0] = self.dir.join(&argv[0]).into();
            }
            Ok(argv)
        };
        Ok(Launch {
            prepare: recipe.prepare.iter().map(argv).collect::<Result<_>>()?,
            start: argv(&recipe.start)?,
            ready: recipe.ready.as_ref().map(argv).transpose()?,
            env: recipe
                .env
                .iter()
                .map(|(name, value)| Ok((name.into(), fill(value)?.into())))
                .collect::<Result<_>>()?,
            working_dir: Some(self.dir.clone()),
        })
    }
}
