//! `exec` starts two processes. One holds the cluster and may enter the sandbox. The other stays in the user's own
//! namespaces and runs the command, which so keeps its network and its user id.

mod command;
mod served;

use std::cell::Cell;
use std::ffi::OsString;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use highwater_runner::interrupt::Interrupt;
use highwater_runner::run::{Activity, RunOptions};
use highwater_runner::store::RunFolder;

use self::command::Children;
use self::served::Served;
use crate::flags::{ClusterFlags, FaultFlags};

#[derive(clap::Args)]
#[command(
    after_help = "There are no faults unless --faults asks for them. Stdout and the exit code are CMD's, but 0 \
                  becomes 3 if none of those faults took effect, or the cluster broke down."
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

pub fn exec(args: &ExecArgs) -> Result<ExitCode> {
    let mut cluster = Command::new(std::env::current_exe()?)
        .arg("exec-cluster")
        .args(std::env::args_os().skip(2))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        // Ctrl-C is for the command. The cluster ends when its stdin closes, however this process ends.
        .process_group(0)
        .spawn()
        .context("cannot start the cluster")?;
    let announcement =
        BufReader::new(cluster.stdout.take().context("the cluster has no stdout")?).lines().next();
    let mut children = Children::beside(Some(&cluster))?;
    let command_code = announcement.map(|servers| children.run(&args.command, &servers?));
    drop(cluster.stdin.take());
    let cluster_code = children.wait_for(&cluster);
    // The command's success counts only on the cluster that was asked for.
    Ok(command_code.transpose()?.filter(|code| *code != 0).unwrap_or(cluster_code).into())
}

pub fn supervise_exec(words: &[OsString]) -> Result<ExitCode> {
    Ok(Children::beside(None)?.supervise(words)?.into())
}

/// Prints the bootstrap servers on stdout, and holds the cluster until stdin closes.
pub fn exec_cluster(args: ExecArgs) -> Result<ExitCode> {
    let plan = args.cluster.into_scenario()?.overlaid(&args.faults.into_scenario()).plan_to_serve()?;
    for (kind, why) in &plan.faults().left_out {
        note!("highwater: left out {kind}: {why}");
    }
    let asked = plan.faults().kinds.clone();
    if !asked.is_empty() {
        note!("highwater: seed {}", plan.header().seed);
    }
    let scratch = tempfile::Builder::new().prefix("highwater-exec-").tempdir()?;
    let folder = RunFolder::at(args.out.as_deref().unwrap_or(scratch.path()))?;
    let interrupt = Interrupt::on_signals()?;
    let (announced, ended) = (Cell::new(false), Arc::new(OnceLock::new()));
    let announce = |servers: &str, now: Duration| {
        let (began, interrupt, ended) = (Instant::now(), interrupt.clone(), ended.clone());
        announced.set(super::print(&format!("{servers}\n")).is_ok());
        std::thread::spawn(move || {
            // An error means the same as the end of input: nobody is waiting for the cluster.
            let _ = std::io::stdin().read(&mut [0]);
            ended.get_or_init(|| now + began.elapsed());
            interrupt.raise();
        });
    };
    let result = plan.run_here(&RunOptions::new(Activity::Serve(&announce), &folder, &interrupt))?;
    if !announced.get() {
        note!(
            "error: the cluster did not come up: {}",
            result.inconclusive.first().map_or("", |reason| reason)
        );
        return Ok(ExitCode::from(highwater_runner::EXIT_INCONCLUSIVE));
    }
    for finding in &result.findings {
        note!("highwater: {}: {}", finding.kind, finding.explanation);
    }
    Ok(Served::read(folder.path(), ended.get().copied())?.conclude(&asked))
}
