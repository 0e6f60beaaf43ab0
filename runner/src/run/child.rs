//! A run in a process of its own, for commands that make many. A run may enter namespaces, and cannot leave them.

use std::io::{Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use highwater_checker::RunResult;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use crate::Plan;
use crate::interrupt::Interrupt;
use crate::scenario::{Scenario, Secrets};
use crate::store::RunFolder;

const RELEASE: &str = env!("CARGO_PKG_VERSION");
/// Short, because a simulated run takes only a tenth of a second.
const POLL: Duration = Duration::from_millis(2);
/// Far more than healing and reading take. A run that hangs must not outlast a time limit for ever.
const TIME_TO_STOP: Duration = Duration::from_secs(300);

/// The JSON on the child's stdin.
#[derive(Serialize, Deserialize)]
struct Request {
    release: String,
    scenario: String,
    secrets: Secrets,
    experiment: Option<String>,
}

/// The JSON on its stdout: the result, or why the run was refused.
type Reply = Result<Box<RunResult>, String>;

/// Carries out the experiment of this name in place of the plan's workload.
pub type Experimenter = fn(&str, Plan, &RunFolder, &Interrupt) -> Result<RunResult>;

/// How a run in another process ended.
pub enum Ended {
    Judged(Box<RunResult>),
    /// Its settings were at fault, or this machine cannot make it. Another seed would fare no better.
    Refused(anyhow::Error),
    /// Its process died without a verdict.
    Died(anyhow::Error),
}

impl Ended {
    /// For callers to whom a refusal and a death are the same.
    pub fn into_result(self) -> Result<RunResult> {
        match self {
            Self::Judged(result) => Ok(*result),
            Self::Refused(error) | Self::Died(error) => Err(error),
        }
    }
}

/// Makes the run into `folder`, which must not hold one. Once `should_stop`, it heals and checks what there is.
/// It also ends if this process does.
pub fn run_in_child(
    scenario: &Scenario,
    experiment: Option<&str>,
    folder: &Path,
    should_stop: &dyn Fn() -> bool,
) -> Result<Ended> {
    let request = serde_json::to_vec(&Request {
        release: RELEASE.to_owned(),
        scenario: scenario.to_toml()?,
        secrets: scenario.secrets(),
        experiment: experiment.map(str::to_owned),
    })?;
    // Files rather than pipes, which would fill while nobody reads them.
    let (mut stdout, mut stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let mut child = Command::new(highwater_sandbox::helper_program()?)
        .args(["run-child", "--parent", &std::process::id().to_string(), "--"])
        .arg(folder)
        .stdin(Stdio::piped())
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?)
        // Ctrl-C reaches it once, from here. A second signal would end it without a verdict.
        .process_group(0)
        .spawn()
        .context("cannot start a run")?;
    // If the child is already gone, its status says why.
    let _ = child.stdin.take().context("the run has no stdin")?.write_all(&request);
    let mut told_to_stop = None;
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if told_to_stop.is_none() && should_stop() {
            told_to_stop = Some(Instant::now());
            kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGTERM)?;
        } else if told_to_stop.is_some_and(|told| told.elapsed() > TIME_TO_STOP) {
            child.kill()?;
        }
        std::thread::sleep(POLL);
    };
    Ok(match serde_json::from_str::<Reply>(&read_back(&mut stdout)?) {
        Ok(Ok(result)) => Ended::Judged(result),
        Ok(Err(refusal)) => Ended::Refused(anyhow!(refusal)),
        Err(_) => {
            let said = format!("the run ended without a verdict ({status})\n{}", read_back(&mut stderr)?);
            Ended::Died(anyhow!("{}", said.trim_end()))
        }
    })
}

/// The child's side of [`run_in_child`].
pub fn serve_parent(parent: u32, folder: &Path, experimenter: Experimenter) -> Result<()> {
    let run = || {
        let interrupt = Interrupt::on_signals()?.ending_with(parent);
        let request: Request = serde_json::from_reader(std::io::stdin().lock())?;
        let release = request.release;
        ensure!(
            release == RELEASE,
            "the highwater program is of release {RELEASE}, and its caller of {release}"
        );
        let plan = Scenario::parse(request.scenario.as_bytes())?.with_secrets(request.secrets).plan()?;
        let folder = RunFolder::at(folder)?;
        match request.experiment {
            Some(name) => experimenter(&name, plan, &folder, &interrupt),
            None => plan.run_and_store(&folder, &interrupt),
        }
    };
    let reply: Reply = run().map(Box::new).map_err(|error| format!("{error:#}"));
    Ok(std::io::stdout().write_all(&serde_json::to_vec(&reply)?)?)
}

fn read_back(file: &mut std::fs::File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
