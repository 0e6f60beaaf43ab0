use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use highwater_cluster::docker::Engine;
use highwater_cluster::external::{Address, Admin, Prefix};
use highwater_cluster::{TargetSpec, block_on};
use serde::Serialize;

use crate::flags::{ConnectionFlags, Output};
use crate::scenario::Workload;
use crate::target::external_addresses;

#[derive(clap::Args)]
#[command(after_help = "Exit codes: 0 done, 2 bad usage or input, 3 something could not be removed.")]
pub struct CleanArgs {
    /// external:HOST:PORT[,...] or docker.
    #[arg(long)]
    target: String,
    /// List what would be removed, and remove nothing.
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: ConnectionFlags,
    /// The one that the runs had [default: highwater-].
    #[arg(long, value_name = "PREFIX")]
    topic_prefix: Option<String>,
}

/// What one run left.
#[derive(Default, Serialize)]
struct Found {
    run: String,
    topics: Vec<String>,
    groups: Vec<String>,
    containers: Vec<String>,
    networks: Vec<String>,
    removed: bool,
    /// Why it was left alone.
    in_use: Option<String>,
    error: Option<String>,
}

pub fn clean(args: &CleanArgs) -> Result<ExitCode> {
    let is_docker = args.target == "docker" || matches!(args.target.parse(), Ok(TargetSpec::Docker(_)));
    let found = match external_addresses(&args.target)? {
        Some(addresses) => block_on(args.clean_cluster(&addresses))?,
        None if is_docker => block_on(args.clean_engine())?,
        None => {
            bail!("clean takes --target external:HOST:PORT or docker; other targets leave nothing behind")
        }
    };
    super::print(&match found.as_slice() {
        runs if args.output.json => super::to_json(&serde_json::json!({ "runs": runs }))?,
        [] => "Nothing was left.\n".to_owned(),
        runs => runs.iter().map(Found::text).collect(),
    })?;
    let failed = found.iter().any(|run| run.error.is_some());
    Ok(if failed { ExitCode::from(crate::EXIT_INCONCLUSIVE) } else { ExitCode::SUCCESS })
}

impl CleanArgs {
    async fn clean_cluster(&self, addresses: &[Address]) -> Result<Vec<Found>> {
        let prefix = Prefix::new(self.topic_prefix.as_deref())?;
        let remote = self.connection.reach(addresses).await?;
        let admin = Admin::new(&remote);
        let topics: Vec<_> =
            Workload::USUAL.iter().flat_map(|workload| workload.topic_suffixes()).copied().collect();
        let groups: Vec<_> = Workload::USUAL.iter().flat_map(|workload| workload.group_suffixes()).collect();
        let mut all = Vec::new();
        for left in admin.leftovers(&prefix, &topics, &groups).await? {
            let (topics, groups) = (left.belongings.topics.clone(), left.belongings.groups.clone());
            let found = Found { run: left.run, topics, groups, in_use: left.in_use, ..Found::default() };
            all.push(self.remove(found, admin.remove(&left.belongings)).await);
        }
        Ok(all)
    }

    async fn clean_engine(&self) -> Result<Vec<Found>> {
        ensure!(
            !self.connection.is_given() && self.topic_prefix.is_none(),
            "--client-properties, --token-command and --topic-prefix are for --target external:HOST:PORT"
        );
        let engine = Engine::connect().await?;
        let mut all = Vec::new();
        for (run, left) in engine.leftovers().await? {
            let (containers, networks) = (left.containers.clone(), left.networks.clone());
            let in_use = left.in_use.then(|| "its process is still running".to_owned());
            let found = Found { run, containers, networks, in_use, ..Found::default() };
            all.push(self.remove(found, engine.remove(&left)).await);
        }
        Ok(all)
    }

    async fn remove(&self, found: Found, removal: impl Future<Output = Result<()>>) -> Found {
        if self.dry_run || found.in_use.is_some() {
            return found;
        }
        let error = removal.await.err().map(|error| format!("{error:#}"));
        Found { removed: error.is_none(), error, ..found }
    }
}

impl Found {
    fn text(&self) -> String {
        match (&self.in_use, &self.error) {
            (Some(why), _) => return format!("Left the run {} alone: {why}\n", self.run),
            (_, Some(error)) => return format!("Could not remove all of the run {}:\n{error}\n", self.run),
            _ => {}
        }
        let verb = if self.removed { "Removed" } else { "Would remove" };
        let kinds = [
            ("topic", &self.topics),
            ("group", &self.groups),
            ("container", &self.containers),
            ("network", &self.networks),
        ];
        kinds
            .iter()
            .flat_map(|(kind, names)| names.iter().map(move |name| format!("{verb} the {kind} {name}\n")))
            .collect()
    }
}
