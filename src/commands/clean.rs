use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use highwater_cluster::docker::Engine;
use highwater_cluster::external::{Address, ExternalAdmin, FaultCommands, Prefix, RecordedFault, Recovery};
use highwater_cluster::{TargetSpec, block_on};
use highwater_runner::plan::read_credentials;
use highwater_runner::scenario::Workload;
use highwater_secrets::{abandoned_folders, remove_abandoned_folders};
use serde::Serialize;

use crate::flags::{ConnectionFlags, Output};

#[derive(clap::Args)]
#[command(
    after_help = "Exit codes: 0 done, 2 bad usage or input, 3 something could not be removed, or a fault is left."
)]
pub struct CleanArgs {
    /// external:HOST:PORT[,...] or docker [default: remove the private files that killed runs left on this
    /// machine, and name their faults].
    #[arg(long)]
    target: Option<String>,
    /// List what would be undone and removed, and change nothing.
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: ConnectionFlags,
    /// The one that the runs had [default: highwater-].
    #[arg(long, value_name = "PREFIX")]
    topic_prefix: Option<String>,
    /// Undo faults with this file's commands [default: the file that each run had, if its command is unchanged].
    #[arg(long, value_name = "FILE")]
    fault_commands: Option<PathBuf>,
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

/// All that was found, as far as the search got.
#[derive(Default, Serialize)]
struct Findings {
    faults: Vec<RecordedFault>,
    runs: Vec<Found>,
    /// On this machine. They may hold secrets.
    private_folders: Vec<PathBuf>,
}

pub fn clean(args: &CleanArgs) -> Result<ExitCode> {
    // The engine is asked for every run's containers, so no image need be named.
    let target = args.target.as_deref().map(|it| if it == "docker" { "docker:any" } else { it });
    let target = target.map(str::parse).transpose()?;
    let mut findings = Findings::default();
    let outcome = match &target {
        Some(TargetSpec::External(addresses)) => block_on(args.clean_cluster(addresses, &mut findings)),
        Some(TargetSpec::Docker(_)) => block_on(args.clean_engine()).map(|runs| findings.runs = runs),
        None => args
            .check_no_flag_of_a_cluster()
            .and_then(|()| RecordedFault::all_that_are_left())
            .map(|faults| findings.faults = faults),
        Some(_) => {
            bail!("clean takes --target external:HOST:PORT or docker; for other runs, leave --target out")
        }
    };
    findings.private_folders = if args.dry_run { abandoned_folders() } else { remove_abandoned_folders() };
    let Findings { faults, runs, private_folders } = &findings;
    // What became of the faults is told even if the cluster then does not answer.
    if outcome.is_ok() || !faults.is_empty() {
        let lines = faults.iter().map(|fault| fault.describe() + "\n").chain(runs.iter().map(Found::text));
        let done = if args.dry_run { "Would remove" } else { "Removed" };
        let lines = lines.chain(private_folders.iter().map(|path| format!("{done} {}\n", path.display())));
        super::print(&match lines.collect::<String>() {
            _ if args.output.json => super::to_json(&findings)?,
            text if text.is_empty() => "Nothing was left.\n".to_owned(),
            text => text,
        })?;
    }
    outcome?;
    let failed = faults.iter().any(RecordedFault::is_left) || runs.iter().any(|run| run.error.is_some());
    Ok(if failed { ExitCode::from(highwater_runner::EXIT_INCONCLUSIVE) } else { ExitCode::SUCCESS })
}

impl CleanArgs {
    async fn clean_cluster(&self, addresses: &[Address], findings: &mut Findings) -> Result<()> {
        let prefix = Prefix::new(self.topic_prefix.as_deref())?;
        let commands = self.fault_commands.as_deref().map(FaultCommands::read).transpose()?;
        let ConnectionFlags { client_properties, token_command } = &self.connection;
        let recovery = Recovery {
            addresses,
            security: read_credentials(client_properties.as_deref(), token_command.as_deref())?.0,
            commands: commands.as_ref(),
            dry_run: self.dry_run,
            tell: &|line| note!("{line}"),
        };
        findings.faults = recovery.undo().await?;
        let remote = recovery.reach(&findings.faults).await?;
        let admin = ExternalAdmin::new(&remote);
        let topics: Vec<_> =
            Workload::USUAL.iter().flat_map(|workload| workload.topic_suffixes()).copied().collect();
        let groups: Vec<_> = Workload::USUAL.iter().flat_map(|workload| workload.group_suffixes()).collect();
        for left in admin.leftovers(&prefix, &topics, &groups).await? {
            let (topics, groups) = (left.resources.topics.clone(), left.resources.groups.clone());
            let found = Found { run: left.run, topics, groups, in_use: left.in_use, ..Found::default() };
            findings.runs.push(self.remove(found, admin.remove(&left.resources)).await);
        }
        Ok(())
    }

    fn check_no_flag_of_a_cluster(&self) -> Result<()> {
        ensure!(
            !self.connection.is_given() && self.topic_prefix.is_none() && self.fault_commands.is_none(),
            "--client-properties, --token-command, --topic-prefix and --fault-commands are for --target external:HOST:PORT"
        );
        Ok(())
    }

    async fn clean_engine(&self) -> Result<Vec<Found>> {
        self.check_no_flag_of_a_cluster()?;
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
