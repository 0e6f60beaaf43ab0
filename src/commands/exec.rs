//! `exec` is two processes. One holds the cluster and may enter the sandbox. The other stays in the user's own
//! namespaces and runs the command, which so keeps its network and its user id.

use std::ffi::OsString;
use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use highwater_checker::RunResult;
use highwater_nemesis::Length;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

use crate::flags::{ClusterFlags, FaultFlags};
use crate::interrupt::Interrupt;
use crate::run::{Activity, RunFolder, prepare, stage};
use crate::scenario::{FaultList, SandboxMode, Scenario, Spec};
use crate::target::is_external;

const UNTIL_THE_COMMAND_ENDS: Length = Length(Duration::from_secs(365 * 24 * 3600));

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

#[derive(clap::Args)]
#[command(
    after_help = "There are no faults unless --faults asks for them. Stdout and the exit code are CMD's."
)]
pub struct ExecArgs {
    /// Keep the nodes' logs in this folder.
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// The command and its arguments.
    #[arg(value_name = "CMD", required = true, last = true)]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub faults: FaultFlags,
    #[command(flatten)]
    pub cluster: ClusterFlags,
}

#[tokio::main(flavor = "current_thread")]
pub async fn exec(args: &ExecArgs) -> Result<ExitCode> {
    let mut cluster = Command::new(std::env::current_exe()?)
        .arg("exec-cluster")
        .args(std::env::args_os().skip(2))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        // Ctrl-C is for the command. The cluster ends when its stdin closes, however this process ends.
        .process_group(0)
        .spawn()
        .context("cannot start the cluster")?;
    let announcement = BufReader::new(cluster.stdout.take().context("the cluster has no stdout")?);
    let exit_code = match announcement.lines().next_line().await? {
        Some(servers) => Some(run_command(args, &servers).await),
        None => None,
    };
    let cluster_status = cluster.wait().await?;
    exit_code.unwrap_or_else(|| Ok(shell_exit_code(cluster_status)))
}

async fn run_command(args: &ExecArgs, servers: &str) -> Result<ExitCode> {
    let (program, arguments) = args.command.split_first().context("no command was given")?;
    // The terminal sends Ctrl-C to the command too, which decides what it means.
    let _interrupts = signal(SignalKind::interrupt())?;
    let mut terminations = signal(SignalKind::terminate())?;
    let mut child = match Command::new(program)
        .args(arguments)
        .env("KAFKA_BOOTSTRAP_SERVERS", servers)
        .spawn()
    {
        Ok(child) => child,
        Err(error) => {
            note!("error: cannot run {}: {error}", program.display());
            return Ok(ExitCode::from(if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 }));
        }
    };
    loop {
        tokio::select! {
            status = child.wait() => return Ok(shell_exit_code(status?)),
            _ = terminations.recv() => if let Some(id) = child.id() {
                kill(Pid::from_raw(id.cast_signed()), Signal::SIGTERM)?;
            }
        }
    }
}

fn shell_exit_code(status: ExitStatus) -> ExitCode {
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

/// Prints the bootstrap servers on stdout, and holds the cluster until stdin closes.
pub fn exec_cluster(args: ExecArgs) -> Result<ExitCode> {
    let mut scenario = Scenario::default();
    args.cluster.apply(&mut scenario)?;
    ensure!(
        !scenario.target.as_deref().is_some_and(is_external),
        "exec starts a cluster for its command, and an external one is already running"
    );
    args.faults.apply(&mut scenario);
    let prepared = prepare(serving_spec(scenario)?)?;
    if !prepared.spec.faults.is_empty() {
        note!("highwater: seed {}", prepared.spec.seed);
    }
    let scratch = tempfile::Builder::new().prefix("highwater-exec-").tempdir()?;
    let folder = RunFolder::at(args.out.as_deref().unwrap_or(scratch.path()))?;
    let interrupt = Interrupt::on_signals()?;
    let announced = std::cell::Cell::new(false);
    let announce = |servers: &str| {
        announced.set(super::print(&format!("{servers}\n")).is_ok());
        let interrupt = interrupt.clone();
        std::thread::spawn(move || {
            // An error means the same as the end of input: nobody is waiting for the cluster.
            let _ = std::io::stdin().read(&mut [0]);
            interrupt.raise();
        });
    };
    let result = stage(prepared, Activity::Serve(&announce), &folder, &interrupt)?;
    if !announced.get() {
        note!(
            "error: the cluster did not come up: {}",
            result.inconclusive.first().map_or("", |reason| reason)
        );
        return Ok(ExitCode::from(crate::EXIT_INCONCLUSIVE));
    }
    report_faults(&result);
    Ok(ExitCode::SUCCESS)
}

fn serving_spec(mut scenario: Scenario) -> Result<Spec> {
    ensure!(!scenario.is_simulated(), "a command cannot connect to a simulation; use --target bundled");
    if scenario.faults.get_or_insert(FaultList(Vec::new())).0.is_empty()
        && scenario.sandbox != Some(SandboxMode::On)
    {
        scenario.sandbox = Some(SandboxMode::Off);
    }
    scenario.time.get_or_insert(UNTIL_THE_COMMAND_ENDS);
    let mut spec = scenario.into_spec()?;
    let defaults = &mut spec.cluster.broker_config;
    defaults.entry("num.partitions".to_owned()).or_insert(spec.topic.partitions.to_string());
    defaults
        .entry("default.replication.factor".to_owned())
        .or_insert(spec.topic.replication_factor.to_string());
    for (key, value) in &spec.topic.config {
        let Some((_, broker_key)) = BROKER_DEFAULTS.iter().find(|(topic_key, _)| topic_key == key) else {
            bail!(
                "exec cannot make {key} the default of new topics; set the broker's own name for it with --broker-config"
            );
        };
        defaults.insert((*broker_key).to_owned(), value.clone());
    }
    Ok(spec)
}

fn report_faults(result: &RunResult) {
    let faults: Vec<_> = result.faults.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    if !faults.is_empty() {
        note!("highwater: applied {}", faults.join(", "));
    }
    for finding in &result.findings {
        note!("highwater: {}: {}", finding.kind, finding.explanation);
    }
}
